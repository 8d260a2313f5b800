"""Output to stderr: warnings and errors always; summaries and progress only to a terminal."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

lazy from rich.console import Console, RenderableType
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn

from mnbcli.utils.errors import MnbError
from mnbcli.utils.escaping import escape_control_characters
from mnbcli.utils.message_format import render_cli_message
lazy from mnbcli.io.sink import Sink
lazy from mnbcli.render.views.display import TerminalDisplay

STDERR_DESCRIPTOR = 2
_PROGRESS_DELAY_SECONDS = 0.4  # the delay before the progress bar first appears
_REDRAW_INTERVAL_SECONDS = 0.1


def write_stderr(message: str) -> None:
    """Write `message` as a line, with its placeholders rendered and control characters escaped."""
    line = escape_control_characters(render_cli_message(message) + "\n")
    with suppress(OSError):
        os.write(STDERR_DESCRIPTOR, line.encode())


class Messages:
    """The warnings, hints, summary and progress bar of one run."""

    def __init__(self, quiet: bool) -> None:
        self.is_interactive = os.isatty(STDERR_DESCRIPTOR) and not quiet
        self.is_progress_enabled = self.is_interactive
        self._emitted_warnings: set[str] = set()
        self._progress_bar: Progress | None = None
        self._next_redraw_time = time.monotonic() + _PROGRESS_DELAY_SECONDS

    def warn(self, message: str) -> None:
        """Write `message` as a warning, unless it has already been written."""
        if message not in self._emitted_warnings:
            self._emitted_warnings.add(message)
            self.clear_progress()
            write_stderr(f"Warning: {message}")

    def log_info(self, message: str) -> None:
        """Write `message` if the run is interactive."""
        if self.is_interactive:
            self.clear_progress()
            write_stderr(message)

    def show_summary(self, render_view: Callable[[int], Iterable[RenderableType]]) -> None:
        """Show the result of `render_view(terminal_width)`."""
        self.clear_progress()
        # The results are already saved, so a closed terminal must not fail the run.
        with suppress(MnbError, OSError):
            display = TerminalDisplay(Sink(STDERR_DESCRIPTOR, "to stderr"))
            display.show_renderables(render_view(display.width))

    def report_progress(self, description: str, fraction: float | None) -> None:
        """Update the progress bar, at a limited rate. `fraction` is None if it is unknown."""
        if self.is_progress_enabled and time.monotonic() >= self._next_redraw_time:
            self._next_redraw_time = time.monotonic() + _REDRAW_INTERVAL_SECONDS
            self._draw_progress_bar(description, fraction)

    def clear_progress(self) -> None:
        """Erase the progress bar, if it is visible."""
        if self._progress_bar is not None:
            self._progress_bar.stop()
            self._progress_bar = None

    def _draw_progress_bar(self, description: str, fraction: float | None) -> None:
        if self._progress_bar is None:
            # auto_refresh would start a thread, and workers are forked from this process.
            self._progress_bar = Progress(
                BarColumn(),
                TaskProgressColumn(),
                "{task.description}",
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._progress_bar.add_task(description)
            self._progress_bar.start()
        task = self._progress_bar.tasks[0]
        task.description = description
        task.total = 1 if fraction else fraction  # None makes the bar indeterminate
        task.completed = fraction or 0
        self._progress_bar.refresh()
