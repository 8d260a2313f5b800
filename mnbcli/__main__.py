"""The entry point of the `mnbcli` command and of `python -m mnbcli`."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

from mnbcli.utils import signals
from mnbcli.utils.imports import import_with_lazy_dependencies
lazy from mnbcli.cli.main import run_command_line

# Garbage collection is wasted on imports, and on the rows of a batch, which contain no cycles.
_GC_THRESHOLD = 200_000


def main() -> NoReturn:
    """Run the command in `sys.argv`, and terminate the process with its exit status."""
    signals.install_handlers()
    # The worker processes use the cores, and starting BLAS threads would only slow numpy's import.
    for library in ("OPENBLAS", "OMP", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    gc.set_threshold(_GC_THRESHOLD)
    try:
        try:
            _import_libraries()
            exit_status = run_command_line(sys.argv[1:])
        finally:
            signals.ignore_stop_signals()
    except signals.SignalInterrupt as interrupt:
        exit_status = interrupt.exit_status
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        exit_status = signals.get_exit_status() or _report_unexpected_error(error)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    # All files are closed and all workers have exited, so interpreter shutdown can be skipped.
    os._exit(exit_status)


def _import_libraries() -> None:
    """Import numpy, scipy.sparse and joblib, with all their transitive imports lazy.

    Most of those are never used, and deferring them saves 0.25 s.
    """
    for library in ("numpy", "scipy.sparse", "joblib"):
        import_with_lazy_dependencies(library)


def _report_unexpected_error(error: Exception) -> int:
    """Write `error` to stderr without a traceback, and return the exit status."""
    with suppress(OSError):
        hint = "This is a bug or a broken installation. Set PYTHONDEVMODE=1 for a traceback."
        os.write(2, f"Error: unexpected {error!a:.200}.\n{hint}\n".encode())
    return 1


if __name__ == "__main__":
    main()
