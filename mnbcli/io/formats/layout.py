"""The layout of a source and the offsets of its rows, as needed to write an annotated copy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mnbcli.features.batch import Batch
from mnbcli.features.labels import LabelCell, serialize_cell
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.utils.arrays import Array, compute_offsets, find_nonzero


@dataclass
class SourceLayout[Details]:
    """The structure of a source apart from its records.

    A reader yields this before its blocks, and sets `suffix` after the last one.

    Attributes:
        native_format_names: The output formats that require no conversion of the source.
        details: Format-specific data for the annotator.
        prefix: The bytes before the first record, in UTF-8 like the blocks.
        suffix: The bytes after the last record, in UTF-8.
        dialect: Sources with equal dialects can be concatenated. With None, none can follow.
        extend_column_names: For formats in which any record can add a column, returns the known
            column names extended with those of a batch.
    """

    native_format_names: tuple[str, ...]
    column_names: list[str]
    details: Details
    encoding: str = "utf-8"
    prefix: bytes = b""
    suffix: bytes = b""
    dialect: object = None
    sheet_name: str | None = None
    extend_column_names: Callable[[Batch, list[str]], list[str]] | None = None


class RawRows(NamedTuple):
    """The unparsed rows of a block. Not every row is a document.

    Attributes:
        offsets: The row boundaries in `data`, with shape (n_rows + 1,).
        document_row_indices: The row of each document, with shape (n_documents,).
    """

    data: bytes
    offsets: Array
    document_row_indices: Array

    @classmethod
    def from_lines(cls, data: bytes, terminator: bytes) -> RawRows:
        """Create the rows of `data` in which each line is a document."""
        line_ends = find_nonzero(np.frombuffer(data, np.uint8) == terminator[0]) + 1
        unterminated_end = [] if data.endswith(terminator) else [len(data)]
        offsets = np.concatenate([[0], line_ends, unterminated_end])
        return cls(data, offsets.astype(np.intp), np.arange(len(offsets) - 1))


def compute_line_offsets(lines: list[bytes]) -> Array:
    """Return the boundaries of `lines` in their concatenation, with shape (n_lines + 1,)."""
    return compute_offsets(np.fromiter(map(len, lines), np.intp, len(lines)))


class LineRecords(NamedTuple):
    """The records of a block with one document per line. `labels` are fastText labels."""

    data: bytes
    terminator: bytes
    texts: TextBuffer
    labels: list[LabelCell] | None

    def get_all_columns(self, names: Sequence[str]) -> list[list[str]]:
        """Return the text column, preceded by the label column if there is one."""
        lines = self.texts.data.decode().split(self.terminator.decode())[:-1]
        if self.labels is None:
            return [[line.removesuffix("\r") for line in lines]]
        label_column = [serialize_cell(label, as_json=True) for label in self.labels]
        return [label_column, list(map(str.strip, lines))]

    def get_raw_rows(self) -> RawRows:
        """Return the unparsed lines."""
        return RawRows.from_lines(self.data, self.terminator)
