"""Views of the confusion matrix of a single-label evaluation."""

from rich.cells import cell_len
from rich.text import Text

from mnbcli.analysis.evaluation import Evaluation
from mnbcli.render.views.charts import render_heatmap
from mnbcli.render.views.components import (
    DIM_STYLE,
    Renderables,
    create_table,
    render_class_name,
    render_heading,
    render_note,
    to_single_line,
)
from mnbcli.utils.message_format import format_count

_MAX_CONFUSED_PAIRS = 15
_SHADES = " ░▒▓█"
_SUFFICIENT_NAME_WIDTH = 24  # longer class names wrap


def render_confusion(
    evaluation: Evaluation, class_names: list[str], width: int, is_html: bool
) -> Renderables:
    """Yield the matrix if it fits in `width`, or else the most confused pairs. HTML gets both."""
    if is_html:
        matrix = [_get_matrix_row(evaluation, name, class_names) for name in class_names]
        yield render_heading("Confusion matrix")
        yield render_note("Rows are true labels, and columns are predictions.")
        yield render_heatmap([to_single_line(name) for name in class_names], matrix)
        yield from _render_confused_pairs(evaluation, width)
        return
    max_count = max(evaluation.confusion.values())
    column_width = max(len(f"{max_count:,}") + 3, 5)
    name_width = width - len(class_names) * column_width - 4
    longest_name_width = max(map(cell_len, class_names))
    if name_width >= min(longest_name_width, _SUFFICIENT_NAME_WIDTH):
        yield from _render_matrix(evaluation, class_names, name_width)
    else:
        yield from _render_confused_pairs(evaluation, width)


def _get_matrix_row(evaluation: Evaluation, true_label: str, class_names: list[str]) -> list[int]:
    return [evaluation.confusion[true_label, predicted_label] for predicted_label in class_names]


def _render_matrix(evaluation: Evaluation, class_names: list[str], name_width: int) -> Renderables:
    """Yield the matrix as a table, with each count shaded by its proportion of its row."""
    yield render_heading("Confusion matrix (rows: true labels, columns: predictions)")
    # A no-break space aligns a number with those that are followed by a shade character.
    table = create_table("", *(f"{number}\xa0" for number in range(1, len(class_names) + 1)))
    for class_number, true_label in enumerate(class_names, 1):
        counts = _get_matrix_row(evaluation, true_label, class_names)
        row_total = sum(counts)
        cells = []
        for predicted_label, count in zip(class_names, counts, strict=True):
            if count == 0:
                cells.append(Text("·\xa0", DIM_STYLE))
                continue
            shade_index = -(-count * (len(_SHADES) - 1) // row_total)  # ceiling division
            style = "green" if predicted_label == true_label else "red"
            cells.append(Text(f"{count:,}{_SHADES[shade_index]}", style))
        row_heading = Text(f"{class_number} ", DIM_STYLE) + render_class_name(
            true_label, name_width
        )
        table.add_row(row_heading, *cells)
    yield table


def _render_confused_pairs(evaluation: Evaluation, width: int) -> Renderables:
    """Yield the largest off-diagonal entries of the matrix, if there are any."""
    entries = [
        (true_label, predicted_label, count)
        for (true_label, predicted_label), count in evaluation.confusion.items()
        if true_label and predicted_label and predicted_label != true_label
    ]
    if not entries:
        return
    entries.sort(key=lambda entry: (-entry[2], entry[0], entry[1]))
    yield render_heading("Most confused pairs")
    table = create_table("label", "predicted", "documents", numeric_start=2)
    name_width = (width - 14) // 2
    for true_label, predicted_label, count in entries[:_MAX_CONFUSED_PAIRS]:
        table.add_row(
            render_class_name(true_label, name_width),
            render_class_name(predicted_label, name_width, style=""),
            f"{count:,}",
        )
    yield table
    omitted_count = len(entries) - _MAX_CONFUSED_PAIRS
    if omitted_count > 0:
        yield render_note(f"{format_count(omitted_count, 'more pair')}: see --format jsonl.")
