"""Support for tests that run mnbcli as a subprocess, with real pipes, workers and signals."""

import csv
import io
import subprocess
import sys
import time

import psutil

from tests.helpers import PIPED_STDIO, load_samples, make_csv, start_cli, write_file

# Large enough to start worker processes.
LARGE_INPUT = "".join(text + "\n" for text, _ in load_samples()).encode() * 1500
LARGE_INPUT_LINE_COUNT = LARGE_INPUT.count(b"\n")
MULTILINE_ROW_COUNT = 3000
SILENT_SUCCESS = (0, b"", b"")  # (exit status, stdout, stderr)
TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.01


def wait_until(condition):
    """Poll until `condition()` is true, and raise TimeoutError after `TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was still false after {TIMEOUT_SECONDS} seconds.")
        time.sleep(POLL_INTERVAL_SECONDS)


def are_terminated(processes):
    """Return whether all of the psutil `processes` have exited."""
    return all(
        not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        for process in processes
    )


def start_cli_with_workers(*arguments, **popen_options):
    """Start a command that reads `lines.txt` and then blocks on stdin.

    Return (process, workers) once both of its worker processes are running.
    """
    path = write_file("lines.txt", LARGE_INPUT)
    process = start_cli(
        *arguments, path, "-", "--input-format", "lines", "-j", "2", **popen_options
    )
    parent = psutil.Process(process.pid)
    wait_until(lambda: len(parent.children()) == 2)
    return process, parent.children()


def start_patched_cli(setup_code, *arguments):
    """Start mnbcli as a subprocess that first executes the Python source `setup_code`."""
    script = f"{setup_code}\nfrom mnbcli.__main__ import main; main()"
    return subprocess.Popen([sys.executable, "-c", script, *arguments], **PIPED_STDIO)


def write_multiline_csv():
    """Write a CSV file in which every record spans 41 lines, and return its path."""
    text = "team\n" * 40 + 'a "b"'
    return write_file("a.csv", make_csv([(text, "x")] * MULTILINE_ROW_COUNT))


def parse_complete_records(output):
    """Return the rows of the CSV bytes `output`, and fail if the last record is truncated."""
    assert output.endswith(b"\n")
    return list(csv.reader(io.StringIO(output.decode(), newline=""), strict=True))
