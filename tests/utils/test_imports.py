"""Deferred library imports do not affect the application that calls the API."""

import subprocess
import sys

from tests.helpers import write_file

PREAMBLE = """
import sys, threading
sys.path.insert(0, ".")
from mnbcli.utils.imports import import_with_lazy_dependencies
"""


def run_script(script):
    """Run `script` after `PREAMBLE` in a new interpreter, and return the words that it prints."""
    return subprocess.check_output([sys.executable, "-c", PREAMBLE + script], text=True).split()


def test_only_imports_of_the_calling_thread_are_deferred():
    write_file("library_dependency.py", "")
    write_file("application_dependency.py", "")
    write_file("application.py", "import application_dependency")
    write_file(
        "library.py",
        "import importlib, threading, library_dependency\n"
        "thread = threading.Thread(target=importlib.import_module, args=['application'])\n"
        "thread.start()\n"
        "thread.join()\n",
    )
    output = run_script("""
import_with_lazy_dependencies("library")
print("library_dependency" in sys.modules, "application_dependency" in sys.modules)
print(sys.get_lazy_imports(), sys.get_lazy_imports_filter())
""")
    assert output == ["False", "True", "normal", "None"]


def test_scipy_remains_usable_after_a_deferred_import():
    output = run_script("""
import numpy as np, scipy.sparse
import_with_lazy_dependencies("scipy.sparse.csgraph")
import_with_lazy_dependencies("scipy.optimize")
from scipy.optimize import linprog, minimize
from scipy.sparse.csgraph import laplacian
print(round(minimize(lambda x: (x[0] - 3) ** 2, [0]).x[0]))
print(round(linprog([1], bounds=(2, 5)).x[0]), laplacian(np.ones((2, 2), int))[0, 1])
""")
    assert output == ["3", "2", "-1"]
