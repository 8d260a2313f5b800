"""The examples in the manual run and print what it shows, and its links resolve."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from docs import generate
from tests.helpers import PROJECT_ROOT, SAMPLE_DATA_DIRECTORY

PAGES = [PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").glob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(sh|console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# A command after "$ ", and the lines of output below it.
CONSOLE_COMMAND_PATTERN = re.compile(r"^\$ (.*)\n((?:[^$].*\n)*)", re.MULTILINE)
# The path and the anchor of a link within the project.
LINK_PATTERN = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")
PAGES_WITH_EXAMPLES = [page for page in PAGES if CODE_BLOCK_PATTERN.search(page.read_text())]


@pytest.fixture(autouse=True)
def checkout_environment(isolated_directory, monkeypatch):
    """Provide `sample_data/` and the `mnbcli` command, as in an installed checkout."""
    os.symlink(SAMPLE_DATA_DIRECTORY, "sample_data")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def run_example(*command):
    """Return the stdout of `command`, which must exit with 0 and write nothing to stderr."""
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (result.returncode, result.stderr) == (0, ""), command
    return result.stdout


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_page_examples_run(page):
    for language, code in CODE_BLOCK_PATTERN.findall(page.read_text()):
        if language == "console":
            for command_line, expected in CONSOLE_COMMAND_PATTERN.findall(code):
                assert run_example("sh", "-ec", command_line) == expected
        elif language == "sh":
            run_example("sh", "-ec", code)
        else:
            run_example(sys.executable, "-c", code)


def test_help_examples_run():
    for _, help_text in generate.iter_help_texts():
        example = help_text.partition("Example:")[2]
        assert "mnbcli" in example
        run_example("sh", "-ec", example)


def test_command_reference_matches_help():
    reference = (PROJECT_ROOT / "docs/commands.md").read_text()
    assert reference.split() == generate.build_command_reference().split(), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in LINK_PATTERN.findall(page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(errors="replace"), re.MULTILINE)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
