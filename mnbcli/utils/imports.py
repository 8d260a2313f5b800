"""Importing a large library without loading the parts of it that are never used."""

import sys
import threading
from functools import cache
from importlib import import_module
from types import ModuleType

_IMPORT_MODE_LOCK = threading.Lock()


@cache
def import_with_lazy_dependencies(module_name: str) -> ModuleType:
    """Import and return `module_name`, making every import that it executes lazy.

    Python's import mode is process-wide. It is restored afterwards, and a filter keeps the imports
    of an application's other threads eager in the meantime.
    """
    importing_thread = threading.get_ident()

    def should_defer_import(importer_name: str | None, *_: object) -> bool:
        # mnbcli's own lazy imports name optional libraries, so they must stay lazy in any thread.
        is_mnbcli_import = str(importer_name).partition(".")[0] == "mnbcli"
        return is_mnbcli_import or threading.get_ident() == importing_thread

    with _IMPORT_MODE_LOCK:
        previous_mode = sys.get_lazy_imports()
        previous_filter = sys.get_lazy_imports_filter()
        sys.set_lazy_imports_filter(should_defer_import)
        sys.set_lazy_imports("all")
        try:
            return import_module(module_name)
        finally:
            sys.set_lazy_imports(previous_mode)
            sys.set_lazy_imports_filter(previous_filter)
