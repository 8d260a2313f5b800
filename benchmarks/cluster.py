"""A Dask scheduler and workers on the loopback interface, for benchmarks and tests."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

_STARTUP_TIMEOUT_SECONDS = 60
_POLLS_PER_SECOND = 10


@contextmanager
def run_local_cluster(worker_count=2, worker_setup=""):
    """Yield the scheduler's address and the worker processes, and kill all processes on exit.

    Each worker executes the Python source `worker_setup` before it starts.
    """
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def start_dask_process(*arguments, setup=""):
            script = f"{setup}\nfrom dask.__main__ import main; main()"
            command = [sys.executable, "-c", script, *arguments, "--host", "127.0.0.1"]
            command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler_file = directory / "scheduler.json"
        start_dask_process("scheduler", "--port", "0", "--scheduler-file", str(scheduler_file))
        worker_options = ["--scheduler-file", str(scheduler_file), "--nthreads", "1", "--no-nanny"]
        worker_options += ["--local-directory", str(directory)]
        worker_processes = [
            start_dask_process("worker", *worker_options, setup=worker_setup)
            for _ in range(worker_count)
        ]
        address = _wait_for_scheduler_address(scheduler_file)

        from distributed import Client

        with Client(address, timeout=_STARTUP_TIMEOUT_SECONDS, set_as_default=False) as client:
            if worker_count:
                client.wait_for_workers(worker_count, timeout=_STARTUP_TIMEOUT_SECONDS)
        yield address, worker_processes


def _wait_for_scheduler_address(scheduler_file):
    """Return the address in `scheduler_file`, once the scheduler has written the whole file."""
    for _ in range(_STARTUP_TIMEOUT_SECONDS * _POLLS_PER_SECOND):
        if scheduler_file.exists() and scheduler_file.read_text().endswith("}"):
            break
        time.sleep(1 / _POLLS_PER_SECOND)
    return json.loads(scheduler_file.read_text())["address"]
