"""The building blocks of all views. User text must be escaped here before it reaches rich."""

import math
import re
from collections.abc import Iterator

from rich import box
from rich.cells import cell_len, chop_cells
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from mnbcli.features.labels import LabelList, serialize_cell
from mnbcli.utils.escaping import escape_control_characters

type Renderables = Iterator[RenderableType]
type KeyValueRow = tuple[str, RenderableType]

LABEL_STYLE = "bold cyan"
POSITIVE_STYLE = "green"
NEGATIVE_STYLE = "magenta"
DIM_STYLE = "dim"
_CLASS_NAME_WORD_PATTERN = re.compile(r"[^ _\-./|:,;>、，]+[ _\-./|:,;>、，]*|.")
_MAX_DISPLAYED_PROBABILITY = 0.99999


def escape_text(text: str, style: str = "") -> Text:
    """Return `text` as one line of rich text, without interpreting markup."""
    return Text(to_single_line(text), style)


def to_single_line(text: str) -> str:
    """Return `text` with control characters, newlines and tabs escaped."""
    if text.isprintable():
        return text
    return escape_control_characters(text).replace("\n", r"\n").replace("\t", r"\t")


def collapse_whitespace(text: str) -> str:
    """Return `text` stripped, with one space for each run of whitespace."""
    return " ".join(text.split())


def format_label(label: str | LabelList) -> str:
    """Return a label or a label set as text. The empty set is "(none)"."""
    return "(none)" if label == () else serialize_cell(label)


def wrap_class_name(name: str, width: int) -> list[str]:
    """Return `name` as lines of `width` cells. A word is split only if it exceeds a line."""
    lines = [""]
    for word in split_class_name(to_single_line(name)):
        if lines[-1] and cell_len(lines[-1] + word.rstrip()) > width:
            lines.append("")
        if cell_len(word.rstrip()) > width:
            *full_lines, word = chop_cells(word, width)
            lines[-1:-1] = full_lines
        lines[-1] += word
    return [line.rstrip() for line in lines]


def split_class_name(name: str) -> list[str]:
    """Return the words of `name`, each with its trailing separators."""
    return _CLASS_NAME_WORD_PATTERN.findall(name)


def render_class_name(name: str, width: int, style: str = LABEL_STYLE) -> Text:
    """Return `name` wrapped to `width` cells."""
    return Text("\n".join(wrap_class_name(name, width)), style)


def render_truncated(text: str, width: int, style: str = "") -> Text:
    """Return the start of `text`, truncated to `width` cells with an ellipsis."""
    # The slice avoids escaping all of a long text, and allows for zero-width characters.
    rendered = escape_text(text[: 4 * width], style)
    rendered.truncate(width, overflow="ellipsis")
    return rendered


def truncate_left(text: str, width: int) -> str:
    """Return the end of `text`, escaped, in `width` cells. Ids mostly differ at the end."""
    line = to_single_line(text)
    if cell_len(line) <= width:
        return line
    suffix = line[-width:]
    while cell_len(suffix) >= width:
        suffix = suffix[1:]
    return "…" + suffix


def create_table(
    *headings: str | Text, numeric_start: int = 1, numeric_stop: int | None = None
) -> Table:
    """Return an empty table whose columns [numeric_start:numeric_stop] are right-aligned.

    Cells wrap, and are never truncated.
    """
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    numeric_indices = range(len(headings))[numeric_start:numeric_stop]
    for index, heading in enumerate(headings):
        table.add_column(
            heading, justify="right" if index in numeric_indices else "left", overflow="fold"
        )
    return table


def render_key_value_table(*rows: KeyValueRow) -> Table:
    """Return a two-column table without a header or borders."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style=DIM_STYLE, no_wrap=True)
    table.add_column(overflow="fold")
    for key, value in rows:
        table.add_row(key, value)
    return table


def render_heading(text: str) -> Text:
    """Return a heading, without escaping `text`. `HtmlPage` detects it by its leading newline."""
    return Text("\n" + text, "bold")


def render_note(text: str) -> Text:
    """Return `text` escaped and dimmed."""
    return escape_text(text, DIM_STYLE)


def render_indented(text: Text) -> Padding:
    """Return `text` as an indented paragraph."""
    return Padding(text, (0, 2))


def format_percent(proportion: float) -> str:
    """Return `proportion` as a percentage, which is 0.0% or 100.0% only if that is exact."""
    percentage = f"{proportion:.1%}"
    if 0 < proportion < 1 and percentage in ("100.0%", "0.0%"):
        return ">99.9%" if proportion > 0.5 else "<0.1%"
    return percentage


def format_probability(probability: float) -> str:
    """Return `probability` as a percentage below 100%, or "" if it is NaN."""
    if math.isnan(probability):
        return ""
    return format_percent(min(probability, _MAX_DISPLAYED_PROBABILITY))
