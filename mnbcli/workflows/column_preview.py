"""Diagnostics of the other columns of the first input table, for the training summary."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mnbcli.io.blocks import Block
from mnbcli.io.formats.base import FileFormat
from mnbcli.io.formats.column_names import is_annotation_column
from mnbcli.io.formats.layout import SourceLayout
from mnbcli.io.inputs import InputReader
from mnbcli.utils.errors import MnbError
lazy from mnbcli.analysis.diagnostics import ColumnDiagnostics, analyze_columns
lazy from mnbcli.io.formats.conversion import TabularRecords

_MIN_COLUMNS = 3  # the text, the label and one to analyze
_MAX_COLUMNS = 200


class FirstBlockRecorder:
    """Streams an input, and retains the first block of its first source."""

    def __init__(self, inputs: InputReader) -> None:
        self._inputs = inputs
        self._layouts: list[SourceLayout[Any]] = []
        self._first_block: Block | None = None

    def iter_blocks(self) -> Iterator[Block | None]:
        """Yield the blocks of the input."""
        for block in self._inputs.iter_blocks(on_layout=self._add_layout):
            if block and self._first_block is None and len(self._layouts) == 1:
                self._first_block = block
            yield block

    def analyze_columns(self) -> ColumnDiagnostics:
        """Return the columns that predict or leak the label, or none if the input is no table."""
        block = self._first_block
        if block and block.column_names.text_columns:
            column_names = self._layouts[0].column_names
            if _MIN_COLUMNS <= len(column_names) <= _MAX_COLUMNS:
                with suppress(MnbError, IndexError):
                    return _analyze_block(block, column_names)
        return ColumnDiagnostics([], [])

    def _add_layout(
        self, file_format: FileFormat[Any], layout: SourceLayout[Any], source_name: str
    ) -> None:
        self._layouts.append(layout)


def _analyze_block(block: Block, column_names: list[str]) -> ColumnDiagnostics:
    """Analyze every column but the text, label and annotation columns, on the labelled rows."""
    batch = block.parse_batch()
    used_columns = block.column_names
    labels = batch.mask_labels()
    labelled_rows = [row for row, label in enumerate(labels) if label != ""]
    excluded_names = ("", *used_columns.text_columns, *used_columns.label_columns)
    assert isinstance(batch.raw_records, TabularRecords)
    columns = batch.raw_records.get_all_columns(column_names)
    candidate_columns = {
        name.strip(): [str(cells[row] or "") for row in labelled_rows]
        for name, cells in zip(column_names, columns, strict=True)
        if name.strip() not in excluded_names and not is_annotation_column(name)
    }
    diagnostics = analyze_columns(candidate_columns, [labels[row] for row in labelled_rows])
    # A feature column is in use already, so it is reported only if it leaks the label.
    predictive_columns = [
        name for name in diagnostics.predictive_columns if name not in used_columns.feature_columns
    ]
    return diagnostics._replace(predictive_columns=predictive_columns)
