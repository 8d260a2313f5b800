"""Batches of documents with their labels and ids, as the input formats produce them."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from mnbcli.features.labels import LabelCell
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.tokenizer import Documents
from mnbcli.utils.arrays import find_nonzero
from mnbcli.utils.errors import MnbError

_MAX_EXCERPT_BYTES = 400

type InputKind = Literal["text", "mail", "counts"]
type RowError = tuple[int, MnbError]  # the index of an invalid row in its batch, and the error


class ColumnNames(NamedTuple):
    """The names of the columns that documents are read from."""

    text_columns: tuple[str, ...] = ()
    label_column: str | tuple[str, ...] | None = None  # a tuple names one column per label
    id_column: str | None = None
    feature_columns: tuple[str, ...] = ()

    @property
    def label_columns(self) -> tuple[str, ...]:
        """`label_column` as a tuple, which may be empty."""
        if isinstance(self.label_column, str):
            return (self.label_column,)
        return self.label_column or ()


EMPTY_COLUMN_NAMES = ColumnNames()


class RowMetadata(NamedTuple):
    """The values that identify selected rows of a batch in the output."""

    row_indices: list[int]
    explicit_ids: list[str]  # an empty string for a row without an id
    id_prefix: str
    excerpts: list[str]
    passthrough_columns: list[list[Any]]
    passthrough_names: tuple[str, ...]

    def resolve_ids(self, first_row_number: int) -> list[str]:
        """Return each row's explicit id, or else `first_row_number` plus its index."""
        return [
            explicit_id or f"{self.id_prefix}{first_row_number + row}"
            for explicit_id, row in zip(self.explicit_ids, self.row_indices, strict=True)
        ]


class Batch(NamedTuple):
    """Consecutive input rows.

    An invalid row remains as an empty document, so that output records stay aligned with rows.
    """

    documents: Documents
    labels: Sequence[LabelCell] | None = None
    ids: Sequence[str] | None = None  # a missing or empty id defaults to the row number
    passthrough_columns: Sequence[Sequence[Any]] = ()  # the cells of each --keep column
    row_errors: Sequence[RowError] = ()
    warning: str | None = None
    passthrough_names: tuple[str, ...] = ()
    id_prefix: str = ""  # precedes the row number in a default id
    raw_records: object = None  # the rows in their format's representation, for an annotated copy

    def get_raw_records[Records](self, expected_type: type[Records]) -> Records:
        """Return `raw_records`, which must be an instance of `expected_type`."""
        assert isinstance(self.raw_records, expected_type)
        return self.raw_records

    @property
    def row_count(self) -> int:
        """The number of rows, including invalid ones."""
        return self.documents.document_count

    @property
    def invalid_row_indices(self) -> list[int]:
        """The indices of the invalid rows."""
        return [row for row, _ in self.row_errors]

    def mask_labels(self, skipped_rows: Sequence[int] = ()) -> list[LabelCell]:
        """Return each row's label, or "" if the row is unlabelled, invalid or in `skipped_rows`."""
        labels = list[LabelCell](self.labels or [""] * self.row_count)
        for row in (*skipped_rows, *self.invalid_row_indices):
            labels[row] = ""
        return labels

    def find_blank_rows(self, term_ids: RaggedArray) -> list[int]:
        """Return the valid rows that have no `term_ids` and whose text is only whitespace.

        A text such as "..." has no terms, but is not blank.
        """
        if not isinstance(self.documents, TextBuffer):
            return []
        invalid_rows = set(self.invalid_row_indices)
        empty_rows = find_nonzero(term_ids.lengths == 0).tolist()
        return [row for row in empty_rows if row not in invalid_rows and not self.get_text(row)]

    def get_excerpt(self, row: int) -> str:
        """Return the start of a document with whitespace collapsed, or "" for a count table."""
        if not isinstance(self.documents, TextBuffer):
            return ""
        return " ".join(self.documents.get_document_text(row, _MAX_EXCERPT_BYTES).split())

    def get_text(self, row: int) -> str:
        """Return the stripped text of a document, or "" for a count table."""
        if not isinstance(self.documents, TextBuffer):
            return ""
        return self.documents.get_document_text(row).strip()

    def get_row_metadata(self, rows: Iterable[int], include_excerpts: bool = True) -> RowMetadata:
        """Return the ids, excerpts and passthrough cells of `rows`."""
        row_indices = list(map(int, rows))
        return RowMetadata(
            row_indices=row_indices,
            explicit_ids=[self.ids[row].strip() if self.ids else "" for row in row_indices],
            id_prefix=self.id_prefix,
            excerpts=list(map(self.get_excerpt, row_indices)) if include_excerpts else [],
            passthrough_columns=[
                [column[row] for row in row_indices] for column in self.passthrough_columns
            ],
            passthrough_names=self.passthrough_names,
        )
