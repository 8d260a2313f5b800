"""The benchmarks write their tables into a page of the manual."""

import sys
from pathlib import Path

import pytest

from benchmarks.harness import Command, CommandError
from benchmarks.reporting import ResultTable, replace_table, run_benchmarks

OLD_TABLE = "| a | b |\n|---|--:|\n| old | 1 |\n"
NEW_TABLE = "| a |\n|---|\n| new \\1 |\n\n*Measured on two\nlines.*\n"
PAGE_TEMPLATE = "### First (%)\n\nBefore.\n\n{}\nAfter.\n\n### Second\n\n{}"
PAGE = PAGE_TEMPLATE.format(OLD_TABLE, OLD_TABLE)


def test_replace_table_changes_only_its_section():
    assert replace_table(PAGE, "First (%)", NEW_TABLE) == PAGE_TEMPLATE.format(NEW_TABLE, OLD_TABLE)
    assert replace_table(PAGE, "Second", NEW_TABLE) == PAGE_TEMPLATE.format(OLD_TABLE, NEW_TABLE)


def test_replace_table_removes_the_old_caption():
    assert replace_table(PAGE_TEMPLATE.format(NEW_TABLE, OLD_TABLE), "First (%)", OLD_TABLE) == PAGE


def test_replace_table_appends_to_a_section_without_a_table():
    page = f"### Empty\n\nText.\n\n{PAGE}"
    assert replace_table(page, "Empty", NEW_TABLE) == f"### Empty\n\nText.\n\n{NEW_TABLE}\n{PAGE}"


def test_replace_table_rejects_an_unknown_title():
    with pytest.raises(ValueError, match="'First'"):
        replace_table(PAGE, "First", NEW_TABLE)


def test_failed_benchmark_does_not_stop_the_others():
    def measure_second_table():
        table = ResultTable("Second", "case", "seconds", run_counts="3")
        table.add_row("new", 2)
        return table

    page_path = Path("page.md")
    page_path.write_text(PAGE)
    benchmarks = {
        "command": Command(["false"]).run,
        "exception": lambda: 1 / 0,
        "skipped": lambda: None,
        "second": measure_second_table,
    }
    with pytest.raises(SystemExit, match=r"^Failed: command exception$"):
        run_benchmarks(benchmarks, page_path)
    new_table = "| case | seconds |\n|---|--:|\n| new | 2 |\n\n*Measured on "
    assert page_path.read_text().startswith(PAGE_TEMPLATE.format(OLD_TABLE, new_table))


def test_command_is_killed_after_its_timeout():
    command = Command([sys.executable, "-c", "import signal; signal.pause()"], timeout_seconds=0)
    with pytest.raises(CommandError, match="status -9"):
        command.run()
