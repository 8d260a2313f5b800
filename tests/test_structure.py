"""The import rules of docs/architecture.md, and the modules that a cold `predict` loads."""

import ast
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter

import pytest

from tests.helpers import PROJECT_ROOT

PACKAGE_DIRECTORY = PROJECT_ROOT / "mnbcli"
# A package may import those that it lists, and whatever they may import.
PACKAGE_DEPENDENCIES = {
    "kernels": [],
    "utils": ["kernels"],
    "features": ["utils"],
    "io": ["features"],
    "model": ["features"],
    "training": ["model"],
    "semi_supervised": ["training"],
    "analysis": ["training"],
    "render": ["analysis", "io"],
    "workflows": ["io", "analysis", "semi_supervised"],
    "api": ["workflows"],
    "cli": ["workflows", "render"],
}
TOP_LEVEL_MODULE_DEPENDENCIES = {
    "_legacy_modules": ["model"],
    "__init__": ["api", "_legacy_modules"],
    "__main__": ["cli"],
    "sklearn": ["api"],
}
DEPENDENCIES = PACKAGE_DEPENDENCIES | TOP_LEVEL_MODULE_DEPENDENCIES
# Only the modules with these path prefixes may import each library.
LIBRARY_IMPORTERS = {
    "click": ("cli/",),
    "rich": ("render/views/", "cli/messages.py"),
    "sklearn": ("sklearn.py",),
    "joblib": ("model/serialization/",),
    "distributed": ("utils/parallel/dask_executor.py",),
    "pyarrow": ("io/formats/parquet",),
    "xlsxwriter": ("io/formats/workbook/",),
    "ctranslate2": ("semi_supervised/encoder.py",),
    "pypdfium2": ("io/formats/documents.py",),
}
LIBRARIES_UNUSED_BY_PREDICT = """
    rich joblib.numpy_pickle numpy.testing numpy.random scipy.optimize scipy.sparse.csgraph
    xlsxwriter docx odfdo pyarrow email tempfile
""".split()  # noqa: SIM905
MODULES_UNUSED_BY_PREDICT = ["mnbcli.analysis", "mnbcli.training", "mnbcli.cli.train"]


@cache
def parse_source_files():
    """Return {path relative to the package: syntax tree} for every source file."""
    return {
        path.relative_to(PACKAGE_DIRECTORY).as_posix(): ast.parse(path.read_text())
        for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
    }


def get_module_name(path):
    """Return the dotted module name of the source file `path`."""
    return f"mnbcli/{path}".removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def get_layer(path):
    """Return the top-level package or module that contains the source file `path`."""
    return path.partition("/")[0].removesuffix(".py")


def get_importable_layers(layer):
    """Return `layer` and its transitive dependencies."""
    return {layer}.union(*map(get_importable_layers, DEPENDENCIES[layer]))


def iter_imported_names(tree):
    """Yield the dotted name of everything that `tree` imports, except `mnbcli.__version__`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name for name in names if name != "mnbcli.__version__")


def test_every_package_has_an_import_rule():
    assert set(map(get_layer, parse_source_files())) == set(DEPENDENCIES)


@pytest.mark.parametrize("layer", DEPENDENCIES)
def test_package_imports_only_its_dependencies(layer):
    importable_layers = get_importable_layers(layer)
    violations = [
        (path, name)
        for path, tree in parse_source_files().items()
        if get_layer(path) == layer
        for name in iter_imported_names(tree)
        if name.startswith("mnbcli.") and name.split(".")[1] not in importable_layers
    ]
    assert violations == []


@pytest.mark.parametrize("library", LIBRARY_IMPORTERS)
def test_library_is_imported_only_by_its_adapter(library):
    importers = [
        path
        for path, tree in parse_source_files().items()
        if any(name.partition(".")[0] == library for name in iter_imported_names(tree))
    ]
    assert importers
    assert [path for path in importers if not path.startswith(LIBRARY_IMPORTERS[library])] == []


def test_architecture_page_shows_the_import_rules():
    page = (PROJECT_ROOT / "docs/architecture.md").read_text()
    table_rows = re.findall(r"(?m)^\| `(\w+)/` \|.*\|(.*)\|$", page)
    documented = {package: re.findall(r"`(\w+)`", cell) for package, cell in table_rows}
    assert documented == PACKAGE_DEPENDENCIES


def test_only_cli_and_views_hard_code_option_names():
    """Other packages call `format_option`, so that the API can name the parameter instead."""
    violations = [
        path
        for path, tree in parse_source_files().items()
        if not path.startswith(("cli/", "render/views/"))
        for node in ast.walk(tree)
        if isinstance(node, ast.JoinedStr) and " --" in ast.unparse(node)
    ]
    assert violations == []


def test_import_graph_is_acyclic():
    trees = {get_module_name(path): tree for path, tree in parse_source_files().items()}
    graph = {
        module_name: {
            name if name in trees else name.rpartition(".")[0]
            for name in iter_imported_names(tree)
            if name.partition(".")[0] == "mnbcli"
        }
        for module_name, tree in trees.items()
    }
    assert set(TopologicalSorter(graph).static_order()) == set(trees)


def test_public_class_names_are_unique():
    name_counts = Counter(
        node.name
        for tree in parse_source_files().values()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in name_counts.items() if count > 1] == []


def test_cold_predict_loads_no_unused_modules(trained):
    # A module that has moved would otherwise make the last assertion pass vacuously.
    assert set(MODULES_UNUSED_BY_PREDICT) <= set(map(get_module_name, parse_source_files()))
    script = (
        "import os, sys; from mnbcli.__main__ import main;"
        "os._exit = lambda status: print(*sys.modules); main()"
    )
    command = [sys.executable, "-c", script, "predict"]
    loaded_modules = set(subprocess.check_output(command, input="a goal", text=True).split())
    assert "mnbcli.workflows.predict" in loaded_modules
    assert loaded_modules.isdisjoint(LIBRARIES_UNUSED_BY_PREDICT + MODULES_UNUSED_BY_PREDICT)
