"""The interface through which views are shown, and its implementation for a terminal."""

import io
import os
from collections.abc import Iterable
from typing import Protocol

from rich.console import Console, RenderableType
from rich.text import Text

from mnbcli.io.sink import Sink

_MIN_WIDTH = 40
_DEFAULT_WIDTH = 80


class Display(Protocol):
    """A terminal or an HTML page."""

    width: int  # in character cells
    has_colour: bool

    def show_renderables(self, renderables: Iterable[RenderableType]) -> None:
        """Render `renderables` in order, and write them to the output."""


class TerminalDisplay:
    """A display that writes fixed-width text to a sink, with colour if that is a terminal."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self.width = max(_MIN_WIDTH, _detect_width(sink))
        self._console = Console(
            file=io.StringIO(),
            force_terminal=sink.is_terminal,
            width=self.width,
            height=25,
            markup=False,
            emoji=False,
            highlight=False,
        )
        self.has_colour = bool(self._console.color_system) and not self._console.no_color

    def show_renderables(self, renderables: Iterable[RenderableType]) -> None:
        """Render `renderables` in order, and write them without trailing spaces."""
        with self._console.capture() as capture:
            for renderable in renderables:
                self._console.print(renderable)
        lines = (line.rstrip(" ") + "\n" for line in capture.get().splitlines())
        self.write_rendered("".join(lines))

    def write_rendered(self, text: str) -> None:
        """Write `text` with its ANSI sequences. User text in it must already be escaped."""
        self._sink.write_unescaped(text.encode())

    def build_style_template(self, style: str) -> str:
        """Return a %-format string that applies `style`, for tables that rich is too slow for."""
        with self._console.capture() as capture:
            self._console.print(Text("%s", style), end="")
        return capture.get()


def _detect_width(sink: Sink) -> int:
    """Return $COLUMNS, or else the width of the terminal, or else the default."""
    columns_variable = os.environ.get("COLUMNS", "")
    if columns_variable.isdecimal():
        return int(columns_variable)
    terminal_width = os.get_terminal_size(sink.descriptor).columns if sink.is_terminal else 0
    return terminal_width or _DEFAULT_WIDTH
