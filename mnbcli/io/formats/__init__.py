"""File formats. Each has a module or subpackage here, and an entry in `registry`."""
