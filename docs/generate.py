"""Generate the command reference from --help, and the README's screenshot from real output."""

import io
import os
import pty
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import click
from rich.console import Console
from rich.text import Text

from mnbcli.cli.main import COMMAND_LOADERS, cli

DOCS_DIRECTORY = Path(__file__).resolve().parent
HELP_WIDTH = 96
SCREENSHOT_WIDTH = 92
SCREENSHOT_COMMANDS = (
    "mnbcli train sample_data/articles.csv",
    "mnbcli predict < sample_data/unlabelled.txt",
    'mnbcli explain --words 3 --text "The coach praised the school team"',
)


def iter_help_texts():
    """Yield the name and the --help text of the program and of each subcommand."""
    root_context = click.Context(
        cli, info_name="mnbcli", terminal_width=HELP_WIDTH, **cli.context_settings
    )
    yield "mnbcli", root_context.get_help()
    for name in COMMAND_LOADERS:
        command = cli.get_command(root_context, name)
        yield name, click.Context(command, root_context, name).get_help()


def build_command_reference():
    """Return the Markdown of commands.md."""
    sections = (f"## {name}\n\n```text\n{text}\n```\n" for name, text in iter_help_texts())
    return "\n".join(["# Commands\n\n`make docs` writes this page from `--help`.\n", *sections])


def run_in_terminal(command_line, working_directory):
    """Run the shell command `command_line` in a pseudo-terminal, and return its styled output."""
    master_descriptor, slave_descriptor = pty.openpty()
    search_path = f"{Path(sys.executable).parent}:{os.defpath}"
    environment = {"TERM": "xterm", "COLUMNS": str(SCREENSHOT_WIDTH), "PATH": search_path}
    output = b""
    with subprocess.Popen(
        command_line,
        shell=True,
        stdout=slave_descriptor,
        stderr=slave_descriptor,
        env=environment,
        cwd=working_directory,
    ):
        os.close(slave_descriptor)
        # On Linux, the read fails with EIO once the command has closed the terminal.
        with suppress(OSError):
            while chunk := os.read(master_descriptor, 2**16):
                output += chunk
    return Text.from_ansi(output.decode().replace("\r\n", "\n").rstrip())


def render_screenshot():
    """Return an SVG image of a terminal in which `SCREENSHOT_COMMANDS` have been run."""
    console = Console(record=True, width=SCREENSHOT_WIDTH, file=io.StringIO())
    with tempfile.TemporaryDirectory() as working_directory:
        os.symlink(DOCS_DIRECTORY.parent / "sample_data", f"{working_directory}/sample_data")
        for command_line in SCREENSHOT_COMMANDS:
            console.print(Text(f"$ {command_line}", "bold yellow"))
            if output := run_in_terminal(command_line, working_directory):
                console.print(output, "")
    svg = console.export_svg(title="mnbcli").replace("<svg ", '<svg xml:space="preserve" ', 1)
    # The image must not fetch fonts.
    return re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)


if __name__ == "__main__":
    (DOCS_DIRECTORY / "commands.md").write_text(build_command_reference(), encoding="utf-8")
    (DOCS_DIRECTORY / "terminal.svg").write_text(render_screenshot(), encoding="utf-8")
