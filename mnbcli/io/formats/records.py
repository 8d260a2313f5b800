"""Conversion of parsed records to a `Batch`, shared by all formats that have columns."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from mnbcli.features.batch import Batch, RowError
from mnbcli.features.column_features import ColumnFeatures
from mnbcli.features.labels import LabelCell, LabelList
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.tokenizer import Documents
from mnbcli.features.tokenizer_versions import fold_text
from mnbcli.io.blocks import raise_on_invalid_rows, validate_document_sizes
from mnbcli.io.formats.columns import ColumnSelection
from mnbcli.io.schema import InputSchema
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import quote_text

_TRUE_WORDS = "true yes y x t ✓ ✔ ✅ wahr ja vrai oui verdadero sí si sim да 是"
_FALSE_WORDS = "false no n f - falsch nein faux non falso não нет 否"
_BOOLEANS_BY_WORD = {
    **dict.fromkeys(_TRUE_WORDS.split(), True),
    **dict.fromkeys(_FALSE_WORDS.split(), False),
}
_BINARY_NUMBER_PATTERN = re.compile(r"([01])(?:[.,]0+)?")
_REJECTED_REVIEW_STATUSES = ("reject", "ignore")


class Records(Protocol):
    """Column-wise access to the rows of a block. Reading a column may add to `row_errors`."""

    row_count: int
    row_errors: list[RowError]

    def get_texts(self, column_index: int, /) -> list[str]:
        """Return a column as document texts."""

    def get_names(self, column_index: int, /) -> list[str]:
        """Return a column as labels, ids or feature values."""

    def get_label_cells(self, column_index: int, /) -> Sequence[LabelCell]:
        """Return a column like `get_names`, but with each list as a `LabelList`."""

    def get_location(self, row_index: int, /) -> str:
        """Return the location of a row, for messages."""

    def get_values(self, column_index: int, /) -> Sequence[Any]:
        """Return a column with its source types, to copy to the output."""


def build_batch(
    records: Records,
    columns: ColumnSelection,
    schema: InputSchema,
    documents: Documents | None = None,
) -> Batch:
    """Return the batch for the selected `columns` of `records`.

    `documents` replace the text columns, if the caller has them without decoding each cell.
    Those of invalid rows must be empty.
    """
    text_columns: list[list[str]] = []
    if documents is None:
        text_columns = list(map(records.get_texts, columns.text_indices))
        if not text_columns:
            text_columns = [[""] * records.row_count]
    feature_columns = list(map(records.get_names, columns.feature_indices))
    labels = _read_labels(records, columns, schema)
    ids = None
    if columns.id_index is not None and schema.requirements.reads_ids:
        ids = records.get_names(columns.id_index)
    passthrough_columns = list(map(records.get_values, columns.passthrough_indices))

    # All columns have been read, so `row_errors` is complete.
    for row_index, _ in records.row_errors:
        for column in (*text_columns, *feature_columns):
            column[row_index] = ""
    if documents is None:
        documents = _interleave_text_columns(text_columns, records.row_count)
    if isinstance(documents, TextBuffer):
        validate_document_sizes(documents, records.get_location)
    if feature_columns and isinstance(documents, TextBuffer):
        column_features = ColumnFeatures.from_columns(columns.feature_names, feature_columns)
        documents = documents._replace(column_features=column_features)
    return Batch(
        documents=documents,
        labels=labels,
        ids=ids,
        passthrough_columns=passthrough_columns,
        row_errors=raise_on_invalid_rows(records.row_errors, schema.options.skip_bad),
        raw_records=records,
    )


def _interleave_text_columns(text_columns: Sequence[list[str]], row_count: int) -> TextBuffer:
    """Return the cells of `text_columns` in row-major order."""
    column_count = len(text_columns)
    cells = [""] * (row_count * column_count)
    for column_index, column in enumerate(text_columns):
        cells[column_index::column_count] = column
    return TextBuffer.from_strings(cells, column_count)


def _read_labels(
    records: Records, columns: ColumnSelection, schema: InputSchema
) -> Sequence[LabelCell] | None:
    """Return the label cell of each row, or None if there are no labels."""
    labels: Sequence[LabelCell]
    if schema.options.label is not None:
        labels = [schema.options.label] * records.row_count
    elif not columns.label_indices:
        return None
    elif len(columns.label_indices) > 1:
        label_columns = list(map(records.get_names, columns.label_indices))
        labels = _merge_label_columns(label_columns, columns.indicator_names, records.get_location)
    elif schema.multi_label:
        labels = records.get_label_cells(columns.label_indices[0])
    else:
        labels = records.get_names(columns.label_indices[0])
    if not labels or columns.review_status_index is None:
        return labels
    review_statuses = records.get_values(columns.review_status_index)
    return [
        "" if status in _REJECTED_REVIEW_STATUSES else label
        for label, status in zip(labels, review_statuses, strict=True)
    ]


def _parse_boolean(folded_cell: str) -> bool | None:
    if match := _BINARY_NUMBER_PATTERN.fullmatch(folded_cell):
        return match[1] == "1"
    return _BOOLEANS_BY_WORD.get(folded_cell)


def _merge_label_columns(
    columns: Sequence[list[str]], indicator_names: Sequence[str], get_location: Callable[[int], str]
) -> list[LabelCell]:
    """Return one label list per row, or "" for a row whose cells are all empty.

    If the cells are booleans, a true cell selects its column's name in `indicator_names`.
    Otherwise the cells are the labels.
    """
    folded_cells = {cell: fold_text(cell.strip()) for column in columns for cell in set(column)}
    rows = list(zip(*columns, strict=True))
    booleans: dict[str, bool] = {}
    if indicator_names:
        booleans = _parse_indicator_cells(rows, folded_cells, indicator_names, get_location)

    def merge_row(row: tuple[str, ...]) -> LabelCell:
        labels = [cell for cell in row if folded_cells[cell]]
        if not labels:
            return ""
        if booleans:
            labels = [
                name for name, cell in zip(indicator_names, row, strict=True) if booleans.get(cell)
            ]
        return LabelList(labels)

    labels_by_row = {row: merge_row(row) for row in set(rows)}
    return list(map(labels_by_row.__getitem__, rows))


def _parse_indicator_cells(
    rows: Sequence[tuple[str, ...]],
    folded_cells: dict[str, str],
    indicator_names: Sequence[str],
    get_location: Callable[[int], str],
) -> dict[str, bool]:
    """Return the value of each distinct boolean cell; empty if the cells are labels.

    Raise if the columns are indicators and a non-empty cell is not a boolean.
    """
    parsed_cells = {cell: _parse_boolean(folded) for cell, folded in folded_cells.items() if folded}
    booleans = {cell: value for cell, value in parsed_cells.items() if value is not None}
    # At most two distinct values that repeat within a row are yes and no in unrecognized words.
    has_repeated_flags = len(parsed_cells) <= 2 and any(
        row.count(cell) > 1 for row in set(rows) for cell in parsed_cells
    )
    invalid_cells = set(parsed_cells) - set(booleans)
    if invalid_cells and (booleans or has_repeated_flags):
        row_index, column_name, invalid_cell = next(
            (index, name, cell)
            for index, row in enumerate(rows)
            for name, cell in zip(indicator_names, row, strict=True)
            if cell in invalid_cells
        )
        raise MnbError(
            f"{get_location(row_index)}: expected 0 or 1 in column "
            f"{quote_text(column_name)}, got {quote_text(invalid_cell)}.",
            "Label columns must contain only 0 and 1, or only labels. "
            "For labels, use the same name for every column.",
        )
    return booleans
