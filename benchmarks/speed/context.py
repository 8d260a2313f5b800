"""The settings, standard workloads and comparison helpers that the speed benchmarks share."""

import subprocess
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.datasets import read_rows, shuffle_rows, write_csv
from benchmarks.harness import (
    CommandError,
    build_baseline_command,
    build_mnbcli_command,
    compute_upper_median,
)
from benchmarks.markdown import format_ratio, format_seconds
from benchmarks.reporting import ResultTable

MODEL_NAME = "mnbcli"
MODEL_PATH = f"{MODEL_NAME}.joblib"
COMPARISON_COLUMNS = "mnbcli, s", "scikit-learn, s", "speedup"
MEMORY_COLUMNS = "peak RSS, MB", "total PSS, MB", "scikit-learn RSS, MB"
PACKAGE_VERSION_SCRIPT = """
import importlib.metadata, platform, sys
print(importlib.metadata.version(sys.argv[1]), "on Python", platform.python_version())
"""


class Workload(NamedTuple):
    """Shuffled copies of some corpora, of which the first `fraction` of the rows is used."""

    corpus_names: tuple
    repeat_count: int = 1
    fraction: float = 1


# "long" and "short" are the document lengths.
WORKLOADS = {
    "long": Workload(("20news",), repeat_count=3),
    "short": Workload(("agnews-7600", "trec6"), repeat_count=50),
    "imdb": Workload(("imdb",)),
    "imdb-half": Workload(("imdb",), fraction=1 / 2),
    "imdb-quarter": Workload(("imdb",), fraction=1 / 4),
    "sms-spam": Workload(("sms-spam",)),
    "clinc150": Workload(("clinc150",)),
    "clinc150-tenfold": Workload(("clinc150",), repeat_count=10),
}
_read_cached_rows = cache(read_rows)


def query_version(*arguments):
    """Return the first line of the command's stdout, or "(unknown version)" if it fails."""
    try:
        return subprocess.check_output(arguments, text=True).splitlines()[0]
    except OSError, subprocess.CalledProcessError, IndexError:
        return "(unknown version)"


def describe_fasttext():
    """Return fastText's name and version. It has no option to print the version."""
    version = query_version("dpkg-query", "--show", "--showformat=${Version}", "fasttext")
    return f"fastText {version}"


@dataclass(frozen=True)
class SpeedContext:
    """The settings and state of a run. `is_quick` skips the slowest cases of a benchmark."""

    corpora_directory: Path
    baseline_python: str
    round_count: int
    is_quick: bool
    baseline_measurements: dict = field(default_factory=dict)

    def read_workload(self, workload_name):
        """Return the rows of the entry `workload_name` of `WORKLOADS`."""
        workload = WORKLOADS[workload_name]
        rows = _read_cached_rows(self.corpora_directory, *workload.corpus_names)
        rows = shuffle_rows(rows, workload.repeat_count)
        return rows[: int(len(rows) * workload.fraction)]

    def write_workload(self, workload_name, extension=".csv", write_rows=write_csv):
        """Write a workload with `write_rows`, unless its file exists, and return the path."""
        path = f"{workload_name}{extension}"
        if not Path(path).exists():
            write_rows(path, self.read_workload(workload_name))
        return path

    def write_training_csv(self, corpus_name):
        """Write the training split of a corpus as CSV, unless it exists, and return the path."""
        path = f"{corpus_name}-train.csv"
        if not Path(path).exists():
            write_csv(path, read_rows(self.corpora_directory, corpus_name, splits=["train"]))
        return path

    def describe_baseline_package(self, package_name):
        """Return the name and version of a package in the baselines' environment."""
        version = query_version(self.baseline_python, "-c", PACKAGE_VERSION_SCRIPT, package_name)
        return f"{package_name} {version}"

    def create_table(self, title, *column_names):
        """Return a table of medians over `round_count` runs of mnbcli alone."""
        return ResultTable(title, *column_names, run_counts=str(self.round_count))

    def create_comparison_table(self, title, *column_names, baseline_versions=None):
        """Return a table for the results of `measure_comparison`, by default with scikit-learn."""
        if baseline_versions is None:
            baseline_versions = [self.describe_baseline_package("scikit-learn")]
        run_counts = f"{self.round_count} of mnbcli, 1 of each baseline"
        return ResultTable(
            title, *column_names, run_counts=run_counts, baseline_versions=baseline_versions
        )

    def build_baseline_command(self, command_line, model_name, stdin_path=None):
        """Return the command that runs the scikit-learn baseline with the model `model_name`."""
        model_path = f"{model_name}-baseline.joblib"
        return build_baseline_command(self.baseline_python, command_line, stdin_path, model_path)

    def build_command_pair(self, command_line, model_name, stdin_path=None, baseline_options=""):
        """Return the mnbcli command and the baseline command for `command_line`."""
        baseline_line = f"{command_line} {baseline_options}"
        return (
            build_mnbcli_command(f"{command_line} -m {model_name}.joblib", stdin_path),
            self.build_baseline_command(baseline_line, model_name, stdin_path),
        )

    def measure_baseline(self, command):
        """Return the `Measurement` of `command`, which runs only once per working directory.

        A file that a baseline reads must therefore not be overwritten with other content.
        """
        key = Path.cwd(), command.stdin_path, *command.arguments
        if key not in self.baseline_measurements:
            self.baseline_measurements[key] = command.measure()
        return self.baseline_measurements[key]

    def measure_comparison(self, mnbcli_commands, baseline_commands):
        """Return the median time of each of `mnbcli_commands`, then the time of each baseline.

        The baselines run once, after the middle round of mnbcli. A baseline that is None is
        skipped, and its time is None.
        """
        rounds = []
        for round_index in range(self.round_count):
            rounds.append([command.measure_seconds() for command in mnbcli_commands])
            if round_index == (self.round_count - 1) // 2:
                baseline_timings = [
                    self.measure_baseline(command).seconds if command else None
                    for command in baseline_commands
                ]
        return [*map(compute_upper_median, zip(*rounds, strict=True)), *baseline_timings]

    def add_comparison(self, table, name, mnbcli_command, baseline_command, *, has_memory=False):
        """Time both commands, and add a row of `COMPARISON_COLUMNS` to `table`.

        If `has_memory`, the row also has the `MEMORY_COLUMNS`.
        """
        try:
            timings = self.measure_comparison([mnbcli_command], [baseline_command])
        except CommandError as error:
            table.add_failed_row(name, error)
            return
        mnbcli_seconds, baseline_seconds = timings
        cells = [*map(format_seconds, timings), format_ratio(baseline_seconds, mnbcli_seconds)]
        if has_memory:
            memory = mnbcli_command.measure_memory()
            baseline_rss = self.measure_baseline(baseline_command).peak_rss
            cells += [memory.largest_rss, memory.total_pss, baseline_rss]
        table.add_row(name, *cells)
