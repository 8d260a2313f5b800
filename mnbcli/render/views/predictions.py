"""The table of `predict`, written one batch at a time so that predictions appear immediately.

The lines are assembled here, because a rich table takes 0.4 ms per row.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len, set_cell_size

from mnbcli.features.batch import RowMetadata
from mnbcli.features.labels import LabelList
from mnbcli.io.record_formatter import RecordFormatter, format_float
from mnbcli.model.decision import STATUS_ERROR, STATUS_NAMES, STATUS_OK, BatchPredictions
from mnbcli.render.predictions import PredictionLayout
from mnbcli.render.views.components import (
    DIM_STYLE,
    LABEL_STYLE,
    format_label,
    format_probability,
    render_note,
    split_class_name,
    to_single_line,
    truncate_left,
    wrap_class_name,
)
from mnbcli.render.views.display import TerminalDisplay
from mnbcli.utils.arrays import Array

# Without --top, a ranking lists all classes of a small model, and otherwise the default number.
_MAX_FULLY_RANKED_CLASSES = 10
_DEFAULT_TOP_K = 5
_COLUMN_GAP = "  "
_CONFIDENCE_HEADING = "confidence"
_RANKING_PREFIX = "log P  "
_MIN_TEXT_WIDTH = 12
_MIN_TEXT_WIDTH_BESIDE_CLASSES = 16
_MAX_TEXT_WIDTH = 80


class _ColumnWidths(NamedTuple):
    """Widths in character cells."""

    id: int
    text: int  # 0 if the column is omitted
    passthrough: list[int]
    label: int
    classes: list[int]  # empty unless every class has a column


class PredictionView:
    """A table of predictions, whose column widths are fixed by the first batch.

    If the classes do not fit as columns, the most probable ones are ranked below each row.
    """

    def __init__(self, display: TerminalDisplay, layout: PredictionLayout) -> None:
        self._display = display
        self._layout = layout
        self._widths: _ColumnWidths | None = None
        self._class_names = list(map(to_single_line, layout.classes))
        self._class_name_widths = list(map(cell_len, self._class_names))
        self._dim_template = display.build_style_template(DIM_STYLE)
        self._label_template = display.build_style_template(LABEL_STYLE)
        self._status_template = display.build_style_template("yellow italic")
        self._bold_template = display.build_style_template("bold")
        class_count = len(layout.classes)
        default_top_k = class_count if class_count <= _MAX_FULLY_RANKED_CLASSES else _DEFAULT_TOP_K
        self._top_k = layout.top_k or default_top_k

    def show_batch(
        self, predictions: BatchPredictions, metadata: RowMetadata, first_row_number: int
    ) -> None:
        """Write the rows of a batch, after the header if they are the first."""
        ids = metadata.resolve_ids(first_row_number)
        if not ids:
            return
        header = ""
        if self._widths is None:
            self._widths = self._compute_widths(predictions, ids, metadata)
            header = self._format_header(self._widths, metadata)
        widths = self._widths
        input_columns = _format_input_columns(ids, metadata, widths)
        label_cells, label_overflows = zip(*self._format_labels(predictions, widths), strict=True)
        confidence_cells = [
            format_probability(confidence).rjust(len(_CONFIDENCE_HEADING))
            for confidence in predictions.confidences.tolist()
        ]
        rows = map(
            _COLUMN_GAP.join, zip(*input_columns, label_cells, confidence_cells, strict=True)
        )
        class_columns = [""] * len(ids)
        rankings = [""] * len(ids)
        if widths.classes:
            class_columns = self._format_class_columns(predictions, widths.classes)
        elif not self._layout.is_brief:
            rankings = list(self._format_rankings(predictions, widths.id + len(_COLUMN_GAP)))
        lines = (
            f"{row}{class_cells}\n{label_overflow}{ranking}"
            for row, class_cells, label_overflow, ranking in zip(
                rows, class_columns, label_overflows, rankings, strict=True
            )
        )
        self._display.write_rendered(header + "".join(lines))

    def show_footer(self) -> None:
        """Write a note if there were no rows, or if the rankings omitted classes by default."""
        if self._widths is None:
            self._display.show_renderables([render_note("No documents.")])
            return
        layout = self._layout
        class_count = len(layout.classes)
        has_default_rankings = not (layout.top_k or layout.is_brief or self._widths.classes)
        if has_default_rankings and self._top_k < class_count:
            note = render_note(
                f"The {self._top_k} most probable of {class_count:,} classes. "
                f"Pass --top {class_count} to show all."
            )
            self._display.show_renderables([note])

    def _format_labels(
        self, predictions: BatchPredictions, widths: _ColumnWidths
    ) -> Iterator[tuple[str, str]]:
        """Return each row's label cell, and the continuation lines of a label that wraps."""
        labels, label_indices = predictions.decode_labels(self._layout.classes)
        indent = " " * _sum_column_widths([widths.id, widths.text, *widths.passthrough])

        @cache
        def format_cell(label_index: int, status: int) -> tuple[str, str]:
            if status != STATUS_OK:
                return self._status_template % STATUS_NAMES[status].ljust(widths.label), ""
            first_line, *later_lines = wrap_class_name(
                format_label(labels[label_index]), widths.label
            )
            overflow = "".join(f"{indent}{self._label_template % line}\n" for line in later_lines)
            return self._label_template % _fit_to_width(first_line, widths.label), overflow

        return map(format_cell, label_indices.tolist(), predictions.statuses.tolist(), strict=True)

    def _format_class_columns(self, predictions: BatchPredictions, widths: list[int]) -> list[str]:
        """Return each row's log-probabilities as columns, dimmed except for the top class."""

        @cache
        def build_row_template(top_class: int) -> str:
            cells = (f"{_COLUMN_GAP}{{:z{width}.6f}}" for width in widths)
            return "".join(
                cell if class_index == top_class else self._dim_template % cell
                for class_index, cell in enumerate(cells)
            )

        rows = zip(
            predictions.log_probs.tolist(),
            predictions.top_classes.tolist(),
            _get_invalid_mask(predictions),
            strict=True,
        )
        return [
            "" if is_invalid else build_row_template(top_class).format(*log_probs)
            for log_probs, top_class, is_invalid in rows
        ]

    def _format_rankings(self, predictions: BatchPredictions, indent: int) -> Iterator[str]:
        """Yield, per row, the wrapped list of its top classes and their log-probabilities."""
        ranking = predictions.rank_classes(self._top_k)
        log_probs: Array = np.take_along_axis(predictions.log_probs, ranking, axis=1)
        if predictions.is_multi_label:
            # The ranking is by calibrated probability, whose order can differ from that of log P.
            order = (-log_probs).argsort(axis=1, kind="stable")
            ranking = np.take_along_axis(ranking, order, axis=1)
            log_probs = np.take_along_axis(log_probs, order, axis=1)
        prefix = " " * indent + _RANKING_PREFIX
        line_width = self._display.width - len(prefix)
        line_break = "\n" + " " * len(prefix)
        gap_width = len(_COLUMN_GAP)
        rows = zip(
            ranking.tolist(), log_probs.tolist(), _get_invalid_mask(predictions), strict=True
        )
        for class_indices, row_log_probs, is_invalid in rows:
            if is_invalid:
                yield ""
                continue
            text = ""
            used_width = 0
            for class_index, log_prob in zip(class_indices, row_log_probs, strict=True):
                number = format_float(log_prob)
                name = self._class_names[class_index]
                entry_width = self._class_name_widths[class_index] + 1 + len(number)
                if entry_width > line_width:
                    name = line_break.join(wrap_class_name(name, line_width - len(number) - 1))
                if not text:
                    separator = prefix
                    used_width = entry_width
                elif used_width + gap_width + entry_width <= line_width:
                    separator = _COLUMN_GAP
                    used_width += gap_width + entry_width
                else:
                    separator = line_break
                    used_width = entry_width
                text += f"{separator}{name} {number}"
            yield self._dim_template % text + "\n"

    def _format_header(self, widths: _ColumnWidths, metadata: RowMetadata) -> str:
        """Return the column headings and the rule below them."""
        passthrough_names = self._layout.rename_passthrough_columns(metadata.passthrough_names)
        headings = ["id", "text", *passthrough_names, "label", _CONFIDENCE_HEADING]
        heading_widths = [
            widths.id,
            widths.text,
            *widths.passthrough,
            widths.label,
            len(_CONFIDENCE_HEADING),
        ]
        heading_line = _COLUMN_GAP.join(
            _fit_to_width(to_single_line(heading), width)
            for heading, width in zip(headings, heading_widths, strict=True)
            if width
        )
        lines = [heading_line]
        if widths.classes:
            unit_line = " " * (_sum_column_widths(heading_widths) - len(_COLUMN_GAP))
            for name, name_width, width in zip(
                self._class_names, self._class_name_widths, widths.classes, strict=True
            ):
                unit_line += _COLUMN_GAP + "log P".rjust(width)
                heading_line += _COLUMN_GAP + " " * (width - name_width) + name
            lines = [unit_line, heading_line]
        rule = "─" * cell_len(heading_line)
        return "".join(self._bold_template % line + "\n" for line in lines) + rule + "\n"

    def _compute_widths(
        self, predictions: BatchPredictions, ids: Sequence[str], metadata: RowMetadata
    ) -> _ColumnWidths:
        """Divide the display's width among the columns, given the first batch."""
        layout = self._layout
        total_width = self._display.width
        passthrough_names = layout.rename_passthrough_columns(metadata.passthrough_names)
        passthrough_widths = [
            min(
                max(cell_len(_format_passthrough_cell(cell)) for cell in (name, *column)),
                total_width // 5,
            )
            for name, column in zip(passthrough_names, metadata.passthrough_columns, strict=True)
        ]
        longest_id_width = max(map(cell_len, ids))
        id_width = min(max(3, longest_id_width) + 1, total_width // 6)
        fixed_width = _sum_column_widths([id_width, *passthrough_widths, len(_CONFIDENCE_HEADING)])
        available_width = total_width - fixed_width - len(_COLUMN_GAP)

        label_width = self._compute_label_width(predictions, available_width)
        available_width -= label_width

        has_text = any(metadata.excerpts) or len(ids) == 1
        reserved_text_width = _MIN_TEXT_WIDTH_BESIDE_CLASSES if has_text else 0
        min_log_prob = predictions.log_probs[np.isfinite(predictions.log_probs)].min(initial=-10)
        number_width = len(format_float(min_log_prob))
        class_widths = [max(number_width, name_width) for name_width in self._class_name_widths]
        can_fit_classes = _sum_column_widths(class_widths) + reserved_text_width <= available_width
        if layout.is_brief or layout.top_k or not can_fit_classes:
            class_widths = []
        available_width -= _sum_column_widths(class_widths)

        text_width = max(min(available_width, _MAX_TEXT_WIDTH), _MIN_TEXT_WIDTH) if has_text else 0
        spare_width = max(available_width - text_width, 0)
        return _ColumnWidths(
            id=min(id_width + spare_width, max(id_width, longest_id_width)),
            text=text_width,
            passthrough=passthrough_widths,
            label=label_width,
            classes=class_widths,
        )

    def _compute_label_width(self, predictions: BatchPredictions, available_width: int) -> int:
        """Return up to half of `available_width`, or more if a word or a status needs it."""
        longest_label_width = max(self._class_name_widths)
        if self._layout.is_multi_label:
            label_sets: tuple[LabelList, ...] = predictions.decode_labels(self._layout.classes)[0]
            longest_label_width = max(
                longest_label_width, *(cell_len(format_label(labels)) for labels in label_sets)
            )
        longest_word_width = max(
            cell_len(word) for name in self._class_names for word in split_class_name(name)
        )
        max_width = min(
            max(available_width // 2, longest_word_width), available_width - _MIN_TEXT_WIDTH
        )
        longest_status_width = max(map(len, STATUS_NAMES))
        return max(longest_status_width, min(longest_label_width, max_width))


def _format_input_columns(
    ids: Sequence[str], metadata: RowMetadata, widths: _ColumnWidths
) -> list[list[str]]:
    """Return the padded cells of the id, text and passthrough columns."""
    columns = [
        [_fit_to_width(truncate_left(document_id, widths.id), widths.id) for document_id in ids]
    ]
    if widths.text:
        columns.append(
            [_fit_to_width(to_single_line(text), widths.text) for text in metadata.excerpts]
        )
    for column, width in zip(metadata.passthrough_columns, widths.passthrough, strict=True):
        columns.append([_fit_to_width(_format_passthrough_cell(cell), width) for cell in column])
    return columns


def _sum_column_widths(widths: Sequence[int]) -> int:
    """Return the total of the nonzero `widths`, with a gap after each."""
    return sum(width + len(_COLUMN_GAP) for width in widths if width)


def _fit_to_width(text: str, width: int) -> str:
    """Return `text` padded, or truncated with an ellipsis, to exactly `width` cells."""
    if text.isascii():
        return text.ljust(width) if len(text) <= width else text[: width - 1] + "…"
    text = text[: 2 * width]
    text_width = cell_len(text)
    if text_width <= width:
        return text + " " * (width - text_width)
    return set_cell_size(text, width - 1) + "…"


def _get_invalid_mask(predictions: BatchPredictions) -> list[bool]:
    return (predictions.statuses == STATUS_ERROR).tolist()


def _format_passthrough_cell(cell: object) -> str:
    return to_single_line(
        cell if isinstance(cell, str) else RecordFormatter("table").format_cell(cell)
    )
