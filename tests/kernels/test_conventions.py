"""The kernel conventions of docs/architecture.md."""

import ast
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES

import pytest

from tests.helpers import PROJECT_ROOT

KERNEL_PATHS = sorted((PROJECT_ROOT / "mnbcli/kernels").glob("[a-z]*.py"))


@pytest.mark.parametrize("path", KERNEL_PATHS, ids=lambda path: path.stem)
def test_kernel_is_compiled(path):
    module = import_module(f"mnbcli.kernels.{path.stem}")
    assert module.__file__.endswith(tuple(EXTENSION_SUFFIXES))


@pytest.mark.parametrize("path", KERNEL_PATHS, ids=lambda path: path.stem)
def test_nogil_function_reports_errors_without_acquiring_the_gil(path):
    violations = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.FunctionDef):
            decorators = " ".join(map(ast.unparse, node.decorator_list))
            if "cython.nogil" in decorators and "check=False" not in decorators:
                violations.append(node.name)
    assert violations == []
