"""The imports, optional dependencies and static types of the `mnbcli` package."""

import os
import re
import subprocess
import sys

import mnbcli
from tests.helpers import PROJECT_ROOT, write_file

# mypy skips the function bodies of modules whose errors it ignores. With that, and without
# third-party packages or a cache, it analyses only the signatures and classes of mnbcli.
MYPY_CONFIG = f"""
[mypy]
strict = True
ignore_errors = True
no_site_packages = True
cache_dir = {os.devnull}

[mypy-client]
ignore_errors = False
"""


def test_import_loads_no_large_dependency():
    script = (
        "import sys, mnbcli; print(sorted({'numpy', 'click', 'rich', 'joblib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[]\n"


def test_every_exported_name_resolves():
    assert all(getattr(mnbcli, name) for name in mnbcli.__all__)


def test_api_requires_neither_scikit_learn_nor_pandas():
    script = (
        "import sys; sys.modules.update(sklearn=None, pandas=None); import mnbcli;"
        "print(mnbcli.predict(mnbcli.train(['a', 'b'], [1, 2]), ['b']).labels)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"['2']\n"


def test_mypy_checks_result_attributes():
    """A result of type Any would make mypy accept a misspelt attribute."""
    valid_lines = [
        "mnbcli.predict(model, texts)[0].label",
        "mnbcli.predict(model, texts)[:2][0].labels",
        "mnbcli.explain(model, 'a').words",
        "mnbcli.audit(texts)[0].suggested",
        "mnbcli.evaluate(model, texts).accuracy",
        "mnbcli.label(texts, next=1)[0].first",
    ]
    invalid_lines = [line + "x" for line in valid_lines]
    setup_lines = ["import mnbcli", "model = mnbcli.load('m')", "texts = ['a']"]
    lines = setup_lines + valid_lines + invalid_lines
    write_file("client.py", "\n".join(lines))
    write_file("mypy.ini", MYPY_CONFIG)

    result = subprocess.run(
        [sys.executable, "-m", "mypy", "--config-file=mypy.ini", "client.py"],
        env=os.environ | {"MYPYPATH": str(PROJECT_ROOT)},
        capture_output=True,
        text=True,
    )
    line_numbers = re.findall(r"client\.py:(\d+): error", result.stdout)
    rejected_lines = {lines[int(line_number) - 1] for line_number in line_numbers}
    assert rejected_lines == set(invalid_lines), result.stdout + result.stderr
