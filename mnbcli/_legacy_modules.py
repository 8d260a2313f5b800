"""An import finder for the module paths that pickles of versions 0.2.0 and 0.3.0 name.

`import mnbcli` installs it, and it imports nothing more until such a pickle is loaded.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

lazy from mnbcli.model.serialization import legacy_pickles

# No current module may have one of these names: it would take precedence.
_LEGACY_ROOT_MODULES = ("batch", "cells", "counts", "modelfile", "models", "text")


class _LegacyModuleFinder:
    """A finder and loader of the modules in `legacy_pickles.LEGACY_GLOBALS`."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        """Return a spec if `name` is a legacy module path, and otherwise None."""
        package, _, submodule = name.partition(".")
        if package != "mnbcli" or submodule.partition(".")[0] not in _LEGACY_ROOT_MODULES:
            return None
        if name not in legacy_pickles.LEGACY_GLOBALS:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Return None, which requests the default module object."""
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Populate `module` with the stand-ins for its classes and functions."""
        vars(module).update(legacy_pickles.LEGACY_GLOBALS[module.__name__])


sys.meta_path.append(_LegacyModuleFinder())
