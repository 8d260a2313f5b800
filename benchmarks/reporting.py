"""Running benchmarks, and writing their tables into a page of the manual."""

import os
import platform
import re
import sys
import textwrap
import time
import traceback
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import mnbcli
from benchmarks.harness import CommandError
from benchmarks.markdown import FAILED_VALUE, format_header, format_row, print_row

DOCS_DIRECTORY = Path(__file__).resolve().parent.parent / "docs"
LINE_LENGTH = 100
# A table, and the caption below it if there is one.
_TABLE_PATTERN = re.compile(r"(?m)(?:^\|.*\n)+(?:\n\*Measured on (?:.+\n)+)?")
_HEADING_PATTERN = re.compile(r"(?m)^#+ ")


class ResultTable:
    """A table that prints each row as it is added. `title` is its heading in the manual.

    `run_counts` describes the number of runs per figure, and `baseline_versions` names the other
    programs that were measured.
    """

    def __init__(self, title, *column_names, run_counts, baseline_versions=()):
        self.title = title
        self.column_names = column_names
        self.run_counts = run_counts
        self.baseline_versions = baseline_versions
        self.rows = []
        print(f"\n### {title}\n\n{format_header(column_names)}", flush=True)

    def add_row(self, *cells):
        """Append and print a row."""
        self.rows.append(cells)
        print_row(*cells)

    def add_failed_row(self, name, error):
        """Print `error` to stderr, and add a row that reports the failure of the case `name`."""
        print(error, file=sys.stderr)
        self.add_row(name, FAILED_VALUE, *[""] * (len(self.column_names) - 2))

    def has_failed_row(self):
        """Return whether any case failed."""
        return any(FAILED_VALUE in row for row in self.rows)

    def format_markdown(self):
        """Return the table, and a caption with the date, machine, versions and run counts."""
        versions = [
            f"mnbcli {mnbcli.__version__} on Python {platform.python_version()} "
            f"with numpy {version('numpy')} and scipy {version('scipy')}",
            *self.baseline_versions,
        ]
        caption = (
            f"*Measured on {datetime.now(UTC).date()} with {describe_machine()}. "
            f"Versions: {'; '.join(versions)}. Runs: {self.run_counts}.*"
        )
        caption_lines = textwrap.wrap(caption, LINE_LENGTH, break_on_hyphens=False)
        lines = [format_header(self.column_names), *map(format_row, self.rows), "", *caption_lines]
        return "\n".join(lines) + "\n"


def describe_machine():
    """Return the core count, the processor model and the operating system."""
    cpuinfo_path = Path("/proc/cpuinfo")
    cpuinfo = cpuinfo_path.read_text() if cpuinfo_path.exists() else ""
    match = re.search(r"model name\s*: (.*)", cpuinfo)
    processor = match[1] if match else platform.machine()
    return f"{os.process_cpu_count()} cores of {processor}, {platform.system()}"


def replace_table(page, title, table_markdown):
    """Return `page` with `table_markdown` in place of the table and caption under `title`.

    If that section has no table, append one to it. Raise ValueError if there is no such section.
    """
    heading = re.search(rf"(?m)^#+ {re.escape(title)}\n", page)
    if heading is None:
        raise ValueError(f"the page has no heading {title!r}")
    next_heading = _HEADING_PATTERN.search(page, heading.end())
    section_end = next_heading.start() if next_heading else len(page)
    if old_table := _TABLE_PATTERN.search(page, heading.end(), section_end):
        return page[: old_table.start()] + table_markdown + page[old_table.end() :]
    separator = "\n" if next_heading else ""
    return f"{page[:section_end].rstrip()}\n\n{table_markdown}{separator}{page[section_end:]}"


def run_benchmarks(benchmarks, page_path):
    """Call each of {name: function}, and write the table that it returns into `page_path`.

    A function returns None if it is skipped. If `page_path` is None, the tables are only printed.
    A failure does not stop the remaining functions. Exit with their names if any failed.
    """
    failed_names = []
    run_start_time = time.perf_counter()
    for name, benchmark in benchmarks.items():
        start_time = time.perf_counter()
        try:
            table = benchmark()
            if table and page_path:
                page = page_path.read_text(encoding="utf-8")
                page = replace_table(page, table.title, table.format_markdown())
                page_path.write_text(page, encoding="utf-8")
            if table and table.has_failed_row():
                failed_names.append(name)
        except Exception, CommandError:
            traceback.print_exc()
            failed_names.append(name)
        end_time = time.perf_counter()
        total_minutes = (end_time - run_start_time) / 60
        print(
            f"\n{name}: {end_time - start_time:.0f} s. Total: {total_minutes:.1f} min.", flush=True
        )
    if failed_names:
        sys.exit(f"Failed: {' '.join(failed_names)}")
