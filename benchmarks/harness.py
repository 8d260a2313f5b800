"""Measuring the wall-clock time and peak memory of whole processes."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

MNBCLI_EXECUTABLE = str(Path(sys.executable).with_name("mnbcli"))
BASELINE_SCRIPT = str(Path(__file__).with_name("sklearn_baseline.py").resolve())
BASELINE_MODEL_PATH = "baseline.joblib"

# These variables would slow down every Python process, or the BLAS of a baseline.
_EXCLUDED_VARIABLES = (
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONUNBUFFERED",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
)
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in _EXCLUDED_VARIABLES}

_STDOUT_PATH = Path("stdout")
_STDERR_PATH = Path("stderr")
_MEMORY_SAMPLING_INTERVAL_SECONDS = 0.005
_RSS_SAMPLING_INTERVAL_SECONDS = 0.05


class CommandError(SystemExit):
    """A command failed or timed out. Unless it is caught, the program exits with its message."""


class Measurement(NamedTuple):
    """The wall-clock time of a run, and the sum of the peak RSS of its processes in MB."""

    seconds: float
    peak_rss: int


class PeakMemory(NamedTuple):
    """The peak RSS of the largest process and the peak total PSS of all processes, in MB."""

    largest_rss: int
    total_pss: int


class Command(NamedTuple):
    """A command whose stdout and stderr are redirected to files in the working directory.

    `stdin_path`, if set, is piped to the command through `cat`.
    """

    arguments: list
    stdin_path: str | None = None
    timeout_seconds: float = 600

    def run(self):
        """Run the command. Raise `CommandError` if it fails."""
        self.measure()

    def measure_seconds(self):
        """Run the command and return its wall-clock time."""
        return self.measure().seconds

    def measure(self):
        """Run the command and return its `Measurement`. Raise `CommandError` if it fails."""
        has_exited = threading.Event()
        with ExitStack() as stack, ThreadPoolExecutor(1) as executor:
            # Truncating the large output of the previous run must not count towards this one.
            _STDOUT_PATH.unlink(missing_ok=True)
            # Saving a model calls fsync, which would wait for the dirty pages of earlier runs.
            os.sync()
            start_time = time.perf_counter()
            process = self._start_process(stack)
            peak_rss = executor.submit(_monitor_process, process, has_exited, self.timeout_seconds)
            try:
                exit_status = process.wait()
                elapsed_seconds = time.perf_counter() - start_time
            finally:
                has_exited.set()
        if exit_status:
            raise CommandError(
                f"{self.arguments} failed with status {exit_status} after {elapsed_seconds:.0f} s "
                f"(the timeout is {self.timeout_seconds} s):\n{_STDERR_PATH.read_text()}"
            )
        return Measurement(elapsed_seconds, peak_rss.result())

    def capture_output(self):
        """Run the command and return its stdout."""
        self.run()
        return _STDOUT_PATH.read_text()

    def measure_memory(self):
        """Run the command and return the `PeakMemory` of it and its children. Linux only.

        Sampling PSS slows the command down, so this run is not timed.
        """
        largest_rss_kb = 0
        total_pss_kb = 0
        with ExitStack() as stack:
            process = self._start_process(stack)
            while process.poll() is None:
                # A process can exit between two reads.
                with suppress(OSError):
                    pids = [process.pid, *_list_child_pids(process.pid)]
                    rss_kb = max(_read_proc_field(pid, "status", "VmHWM") for pid in pids)
                    largest_rss_kb = max(largest_rss_kb, rss_kb)
                    pss_kb = sum(_read_proc_field(pid, "smaps_rollup", "Pss") for pid in pids)
                    total_pss_kb = max(total_pss_kb, pss_kb)
                time.sleep(_MEMORY_SAMPLING_INTERVAL_SECONDS)
        return PeakMemory(round(largest_rss_kb / 1024), round(total_pss_kb / 1024))

    def _start_process(self, stack):
        stdin = subprocess.DEVNULL
        if self.stdin_path:
            cat_process = subprocess.Popen(["cat", self.stdin_path], stdout=subprocess.PIPE)
            stdin = stack.enter_context(cat_process).stdout
        return subprocess.Popen(
            self.arguments,
            stdin=stdin,
            stdout=stack.enter_context(_STDOUT_PATH.open("wb")),
            stderr=stack.enter_context(_STDERR_PATH.open("wb")),
            env=ENVIRONMENT,
        )


def _monitor_process(process, has_exited, timeout_seconds):
    """Return the sum of the peak RSS of `process` and its children in MB, or 0 without /proc.

    Kill them after `timeout_seconds`. Unlike PSS, the peak RSS is a counter that is cheap to read.
    """
    deadline = time.monotonic() + timeout_seconds
    peak_rss_kb = 0
    while not has_exited.wait(_RSS_SAMPLING_INTERVAL_SECONDS):
        pids = [process.pid]
        # A process can exit between two reads.
        with suppress(OSError):
            pids += map(int, _list_child_pids(process.pid))
            rss_kb = sum(_read_proc_field(pid, "status", "VmHWM") for pid in pids)
            peak_rss_kb = max(peak_rss_kb, rss_kb)
        if time.monotonic() > deadline:
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            break
    return round(peak_rss_kb / 1024)


def _list_child_pids(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def _read_proc_field(pid, file_name, field_name):
    """Return the value of `field_name` in /proc/`pid`/`file_name`, or 0 if it is absent."""
    lines = Path(f"/proc/{pid}/{file_name}").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{field_name}:"))


def build_mnbcli_command(command_line, stdin_path=None):
    """Return the command that runs mnbcli with the space-separated `command_line`."""
    return Command([MNBCLI_EXECUTABLE, *command_line.split()], stdin_path)


def build_baseline_command(
    baseline_python, command_line, stdin_path=None, model_path=BASELINE_MODEL_PATH
):
    """Return the command that runs sklearn_baseline.py with the space-separated `command_line`."""
    arguments = [*command_line.split(), "-m", model_path]
    return Command([baseline_python, BASELINE_SCRIPT, *arguments], stdin_path)


def compute_upper_median(values):
    """Return the median of `values`, or the larger middle value if their number is even."""
    sorted_values = sorted(values)
    return sorted_values[len(sorted_values) // 2]


def measure_median_seconds(commands, round_count):
    """Return the median time of each of `commands` over `round_count` rounds.

    The runs are interleaved, so that variation in machine load affects all commands equally.
    A command that is None is skipped, and its time is None.
    """
    timings = [[] for _ in commands]
    for _ in range(round_count):
        for command, command_timings in zip(commands, timings, strict=True):
            if command is not None:
                command_timings.append(command.measure_seconds())
    return [compute_upper_median(seconds) if seconds else None for seconds in timings]


def measure_resource_cells(commands):
    """Return two table cells for each of `commands`: its seconds and its total PSS in MB."""
    cells = []
    for command in commands:
        cells += [f"{command.measure_seconds():.1f}", command.measure_memory().total_pss]
    return cells


@contextmanager
def enter_temporary_directory():
    """Use a new temporary directory as the working directory, and delete it on exit."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        yield


def create_argument_parser(description, *, uses_baselines=True):
    """Return a parser with --corpora and, if `uses_baselines`, --baseline-python."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--corpora",
        type=_parse_corpora_directory,
        required=True,
        help="the directory of corpora that docs/benchmarks.md describes",
    )
    if uses_baselines:
        # Resolving symbolic links would select the interpreter outside its virtual environment.
        parser.add_argument(
            "--baseline-python",
            type=os.path.abspath,
            required=True,
            help="the interpreter of the environment in which the baselines are installed",
        )
    return parser


def _parse_corpora_directory(path):
    if not Path(path, "20news").is_dir():
        raise argparse.ArgumentTypeError(
            f"{path!r} has no subdirectory 20news. "
            "Pass CORPORA=DIRECTORY, as docs/benchmarks.md describes."
        )
    return Path(path).resolve()
