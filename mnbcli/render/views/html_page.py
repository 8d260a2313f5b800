"""A display that renders views as one self-contained HTML page.

rich's HTML export is a block of fixed-width lines, in which Chinese and Arabic text misaligns the
columns, so tables become `<table>` elements instead. All text in a view is escaped by
`HtmlPage._format_inline`.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from mnbcli.io.sink import Sink
from mnbcli.render.views.charts import Chart, HtmlOnly
from mnbcli.render.views.components import escape_text

_TITLE_BY_COMMAND = {
    "report": "Class proportions",
    "themes": "Themes",
    "evaluate": "Model evaluation",
    "explain": "Prediction explanations",
    "inspect": "Model summary",
    "audit": "Probable label errors",
}
# A %-format string that takes the title. The CSS classes of text are named after rich's styles.
_HEAD_TEMPLATE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>%s</title>
<style>
:root { color-scheme: light dark; --cyan: #0b6b80; --green: #17702e; --magenta: #a01a8f;
  --red: #b3261e; --yellow: #8a5a00; --dim: #666; --line: #ddd; }
@media (prefers-color-scheme: dark) { :root { --cyan: #6fd3e8; --green: #7ddc93;
  --magenta: #f39be6; --red: #ff9a90; --yellow: #f0c460; --dim: #aaa; --line: #444; } }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.6em; margin: 0; }
.finding { font-size: 1.2em; margin: .8em 0; }
summary { margin-top: 1.6em; font-weight: 600; cursor: pointer; }
td:has(svg) { width: 35%%; min-width: 4.5em; vertical-align: middle; }
table:has(svg) { width: 100%%; } td.left { overflow-wrap: anywhere; }
td.left:first-child { min-width: 6.5em; } td.dim:first-child { white-space: nowrap; }
svg { display: block; overflow: visible; } .bar, .line { width: 100%%; } .line { height: 2.6em; }
.bar line { stroke: CanvasText; } .line * { vector-effect: non-scaling-stroke; }
.line polygon { fill: currentColor; opacity: .2; }
.line polyline { fill: none; stroke: currentColor; stroke-width: 2; }
.line path { stroke: var(--red); stroke-width: 8; stroke-linecap: round; }
.matrix { max-width: 100%%; font-size: 11px; text-anchor: middle; fill: CanvasText; }
.matrix rect { fill: currentColor; } .matrix .end { text-anchor: end; }
@media (max-width: 30em) { body { font-size: 14px; } td:has(svg) { width: 20%%; min-width: 2em; }
  thead th { font-size: 11px; } td.left:first-child:has(.cyan) { min-width: 8.5em; }
  table:has(th:nth-child(6)) { font-size: 12px; :is(th, td):nth-child(6) { display: none; }
    td.left:first-child:has(.cyan) { min-width: 7em; } } }
@media print { body { margin: 0; } tr, svg, p { break-inside: avoid; } h3 { break-after: avoid; }
  div { overflow: visible; } }
h2 { font-size: 1.2em; margin: 1.6em 0 .4em; padding-top: .6em; border-top: 1px solid var(--line); }
h3 { font-size: 1em; margin: 1.4em 0 .3em; }
p { margin: .3em 0; overflow-wrap: anywhere; }
p.indented { margin-left: 1.5em; }
div { overflow-x: auto; margin: .6em 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .15em min(1em, 2vw) .15em 0; text-align: left; vertical-align: top; }
thead th, thead + tbody td { border-bottom: 1px solid var(--line); }
.right { text-align: right; white-space: nowrap; }
.bold { font-weight: 600; } .italic { font-style: italic; }
.underline { text-decoration: underline; }
.dim { color: var(--dim); } .cyan { color: var(--cyan); } .green { color: var(--green); }
.magenta { color: var(--magenta); } .red { color: var(--red); } .yellow { color: var(--yellow); }
</style>
</head>
<body>
"""


class HtmlPage:
    """A `Display` that writes HTML to `sink`.

    The subcommand in `command_path` determines the title, and `source_names` is the subtitle.
    """

    width = 160
    has_colour = True

    def __init__(self, sink: Sink, command_path: str, source_names: Sequence[str]) -> None:
        self._sink = sink
        self._console = Console(file=io.StringIO())
        self._is_details_open = False
        title = _TITLE_BY_COMMAND.get(command_path.split()[-1], command_path)
        subtitle = escape_text(", ".join(source_names))
        # The header is deferred until the first write, so that unreadable input leaves no output.
        self._pending_header = _HEAD_TEMPLATE % escape(f"{title}: {subtitle.plain}")
        self._pending_header += f"<h1>{escape(title)}</h1>\n"
        self._pending_header += f'<p class="dim">{self._format_inline(subtitle)}</p>\n'

    def show_renderables(self, renderables: Iterable[RenderableType]) -> None:
        """Append `renderables` to the page."""
        self._write_html("".join(map(self._format_block, renderables)))

    def write_footer(self) -> None:
        """Close all open elements."""
        self._write_html(self._close_details() + "</body>\n</html>\n")

    def _write_html(self, html: str) -> None:
        self._sink.write((self._pending_header + html).encode())
        self._pending_header = ""

    def _format_block(self, renderable: RenderableType) -> str:
        """Return the block-level element that corresponds to the type of `renderable`."""
        if isinstance(renderable, HtmlOnly):
            return self._format_html_only(renderable)
        if isinstance(renderable, Table):
            return self._format_table(renderable)
        if isinstance(renderable, Rule):
            return f"{self._close_details()}<h2>{self._format_inline(renderable.title)}</h2>\n"
        if isinstance(renderable, Padding):
            content = self._format_inline(renderable.renderable)
            return f'<p class="indented" dir="auto">{content}</p>\n'
        if isinstance(renderable, Text) and renderable.plain.startswith("\n"):
            return f"<h3>{self._format_inline(renderable)}</h3>\n"
        return f'<p dir="auto">{self._format_inline(renderable)}</p>\n' if renderable else ""

    def _format_html_only(self, element: HtmlOnly) -> str:
        if element.details_title:
            closing_tag = self._close_details()
            self._is_details_open = True
            return f"{closing_tag}<details><summary>{escape(element.details_title)}</summary>\n"
        if element.is_details_end:
            return self._close_details()
        if element.renderable is None:
            return f"<div>{element.svg}</div>\n"
        if element.is_summary:
            return f'<p class="finding">{self._format_inline(element.renderable)}</p>\n'
        return self._format_block(element.renderable)

    def _close_details(self) -> str:
        """Return the closing tag of the open `<details>` element, or "" if none is open."""
        if not self._is_details_open:
            return ""
        self._is_details_open = False
        return "</details>\n"

    def _format_table(self, table: Table) -> str:
        css_classes = [f"{column.justify} {column.style}".strip() for column in table.columns]

        def format_row(tag: str, cells: Iterable[RenderableType], style: object = None) -> str:
            cell_elements = (
                f'<{tag} class="{css_class}">{self._format_inline(cell)}</{tag}>'
                for css_class, cell in zip(css_classes, cells, strict=True)
            )
            return f'<tr class="{style or ""}">{"".join(cell_elements)}</tr>\n'

        head = ""
        if table.show_header:
            head = f"<thead>{format_row('th', (column.header for column in table.columns))}</thead>"
        rows = zip(table.rows, *(column.cells for column in table.columns), strict=True)
        body = "".join(format_row("td", cells, row.style) for row, *cells in rows)
        return f"<div><table>{head}<tbody>\n{body}</tbody></table></div>\n"

    def _format_inline(self, renderable: RenderableType) -> str:
        """Return a chart's SVG, or escaped text with a `<span>` for each styled segment."""
        if isinstance(renderable, Chart):
            return renderable.svg
        text = Text(renderable) if isinstance(renderable, str) else renderable
        assert isinstance(text, Text)
        spans = []
        # Concatenation turns the base style of `text` into a span, which `render` applies.
        for segment in (Text() + text).render(self._console):
            css_class = str(segment.style or "none")
            content = escape(segment.text.replace("\n", ""))
            spans.append(
                content if css_class == "none" else f'<span class="{css_class}">{content}</span>'
            )
        return "".join(spans)


@contextmanager
def open_html_page(
    sink: Sink, command_path: str, source_names: Sequence[str]
) -> Iterator[HtmlPage]:
    """Yield a page, and write its footer unless an exception is raised."""
    page = HtmlPage(sink, command_path, source_names)
    yield page
    page.write_footer()
