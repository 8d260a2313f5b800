"""Elements that HTML shows as inline SVG or markup, and a terminal as characters or not at all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from rich.console import RenderableType
from rich.text import Text

_PARTIAL_BLOCKS = ("", *"▏▎▍▌▋▊▉")  # indexed by eighths of a cell
_SPARKLINE_BLOCKS = "▁▂▃▄▅▆▇█"
_MAX_SPARKLINE_LENGTH = 24  # on a terminal
_HEATMAP_CELL_PIXELS = 30
_HEATMAP_NAME_PIXELS = 170
_HEATMAP_BASELINE_PIXELS = 19  # from the top of a cell to the baseline of its text
_MAX_HEATMAP_PIXELS = 800
_MAX_HEATMAP_NAME_LENGTH = 22
_MAX_ANNOTATED_HEATMAP_CLASSES = 25


class Chart(Text):
    """A table cell that is `text` on a terminal and `svg` in HTML."""

    __slots__ = ("svg",)

    def __init__(self, text: str = "", style: str = "", svg: str = "", **_ignored: object) -> None:
        super().__init__(text, style)
        self.svg = svg


@dataclass(frozen=True)
class HtmlOnly:
    """An element of a view that a terminal omits."""

    renderable: RenderableType | None = None
    svg: str = ""
    is_summary: bool = False
    details_title: str = ""  # opens a collapsed <details> element around what follows
    is_details_end: bool = False

    def __rich_console__(self, *_: object) -> Iterator[RenderableType]:
        return iter(())


def render_summary(sentence: Text) -> HtmlOnly:
    """Return `sentence` as the lead paragraph of an HTML page or section."""
    return HtmlOnly(sentence, is_summary=True)


def render_bar(
    fraction: float, width: int, style: str, interval: tuple[float, float] | None = None
) -> Chart:
    """Return a bar that fills `fraction` of `width` cells. In HTML, `interval` is an error bar."""
    elements = f'<rect y="3" height="10" width="{fraction:.1%}" fill="currentColor" opacity=".7"/>'
    if interval:
        low, high = (f"{bound:.1%}" for bound in interval)
        for x1, y1, x2, y2 in (low, 8, high, 8), (low, 2, low, 14), (high, 2, high, 14):
            elements += f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>'
    svg = f'<svg class="bar {style}" height="16" aria-hidden="true">{elements}</svg>'
    full_blocks, eighths = divmod(max(1, round(fraction * width * 8)), 8)
    return Chart("█" * full_blocks + _PARTIAL_BLOCKS[eighths], style, svg)


def render_sparkline(
    estimates: Sequence[tuple[float, float, float]], highlight_mask: Sequence[bool], style: str
) -> Chart:
    """Return a line chart, from zero, of a series of (value, lower bound, upper bound).

    In HTML the bounds form a band, and the points in `highlight_mask` have a dot.
    """
    values, lower_bounds, upper_bounds = zip(*estimates, strict=True)
    scale = max(upper_bounds) or 1
    last_index = max(len(estimates) - 1, 1)

    def format_points(series: Sequence[float]) -> list[str]:
        """Return coordinates in the 100 × 40 view box, which has vertical margins of 2."""
        return [
            f"{100 * index / last_index:.1f},{38 - 36 * value / scale:.1f}"
            for index, value in enumerate(series)
        ]

    line_points = format_points(values)
    band_points = format_points(upper_bounds) + format_points(lower_bounds)[::-1]
    dots = "".join(
        f"M{point}h.01"
        for point, is_highlighted in zip(line_points, highlight_mask, strict=True)
        if is_highlighted
    )
    svg = (
        f'<svg class="line {style}" viewBox="0 0 100 40" preserveAspectRatio="none" '
        'aria-hidden="true">'
        f'<polygon points="{" ".join(band_points)}"/><polyline points="{" ".join(line_points)}"/>'
        f'<path d="{dots or "M0,0"}"/></svg>'
    )
    max_level = len(_SPARKLINE_BLOCKS) - 1
    blocks = (
        _SPARKLINE_BLOCKS[round(value / scale * max_level)]
        for value in values[-_MAX_SPARKLINE_LENGTH:]
    )
    return Chart("".join(blocks), style, svg)


def render_heatmap(class_names: Sequence[str], matrix: Sequence[Sequence[int]]) -> HtmlOnly:
    """Return a confusion matrix, with each cell shaded by its proportion of its row.

    A large matrix has no names or counts, except in tooltips.
    """
    cell_size = _HEATMAP_CELL_PIXELS
    is_annotated = len(class_names) <= _MAX_ANNOTATED_HEATMAP_CLASSES
    left_margin = _HEATMAP_NAME_PIXELS if is_annotated else 0
    top_margin = cell_size if is_annotated else 0
    elements = []
    for row_index, (class_name, counts) in enumerate(zip(class_names, matrix, strict=True)):
        y = top_margin + row_index * cell_size
        text_y = y + _HEATMAP_BASELINE_PIXELS
        if is_annotated:
            class_number = row_index + 1
            row_heading = f"{escape(class_name[:_MAX_HEATMAP_NAME_LENGTH])} {class_number}"
            heading_x = left_margin + row_index * cell_size + cell_size // 2
            elements.append(
                f'<text x="{left_margin - 4}" y="{text_y}" class="end">{row_heading}</text>'
            )
            elements.append(f'<text x="{heading_x}" y="20">{class_number}</text>')
        row_total = sum(counts)
        for column_index, count in enumerate(counts):
            if count == 0:
                continue
            x = left_margin + column_index * cell_size
            opacity = 0.1 + 0.6 * (count / row_total) ** 0.5
            css_class = "green" if column_index == row_index else "red"
            tooltip = escape(f"{class_name} → {class_names[column_index]}: {count:,}")
            elements.append(
                f'<rect x="{x}" y="{y}" width="{cell_size}" height="{cell_size}" '
                f'opacity="{opacity:.2f}" class="{css_class}"><title>{tooltip}</title></rect>'
            )
            if is_annotated:
                elements.append(f'<text x="{x + cell_size // 2}" y="{text_y}">{count}</text>')
    view_width = left_margin + cell_size * len(class_names)
    view_height = top_margin + cell_size * len(class_names)
    display_width = min(1.3 * view_width, _MAX_HEATMAP_PIXELS)
    attributes = f'viewBox="0 0 {view_width} {view_height}" width="{display_width:.0f}"'
    return HtmlOnly(svg=f'<svg class="matrix" {attributes} role="img">{"".join(elements)}</svg>')
