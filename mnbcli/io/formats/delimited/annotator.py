"""Annotated copies of CSV, TSV and lines: fields are added, and all other bytes are kept."""

from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mnbcli.features.batch import Batch
from mnbcli.features.labels import serialize_cell
from mnbcli.io.formats.annotation import (
    AnnotationFields,
    AnnotationTarget,
    Annotator,
    ByteEdits,
    FieldFormatter,
    apply_edits,
    build_row_filter_edits,
    write_annotated_text,
)
from mnbcli.io.formats.delimited.dialect import Dialect
from mnbcli.io.formats.delimited.formula_escaping import build_formula_escape_edits, escape_formulas
from mnbcli.io.formats.delimited.header import TableHeader
from mnbcli.io.formats.delimited.rows import DelimitedRecords
from mnbcli.io.formats.layout import LineRecords, RawRows
from mnbcli.utils.arrays import Array, find_nonzero, skip_bytes_backward
from mnbcli.utils.errors import MnbError
from mnbcli.utils.escaping import escape_tsv
from mnbcli.utils.message_format import quote_text

_CONVERSION_HINT = "Use another output file extension, such as .xlsx or .jsonl."

# Takes the indices of some annotation columns and a prefix for each. Returns, for each row, the
# concatenation of those prefixes and fields.
type ColumnSerializer = Callable[[Sequence[int], Sequence[bytes]], list[bytes]]


class _RowAnnotator:
    """Adds the annotation fields to the rows of a batch. Instances must be picklable.

    `header` is None for plain lines, which have no columns of their own.
    """

    def __init__(self, target: AnnotationTarget, header: TableHeader | None) -> None:
        self._dialect = header.dialect if header else Dialect("\t", quote_char=None)
        self._is_table = header is not None
        self._should_escape_formulas = target.formatter.should_escape_formulas
        self._should_filter_rows = target.schema.should_filter_rows
        self._encoding = target.first_layout.encoding

        table_names = [name.strip() for name in header.names] if header else []
        annotation_names = target.schema.column_names
        self._column_count = len(table_names)
        # An annotation column that the table already has is overwritten. This maps its index
        # among the annotation columns to its index in the table.
        self._existing_columns = {
            index: table_names.index(name)
            for index, name in enumerate(annotation_names)
            if name in table_names
        }
        self._new_columns = [
            index for index in range(len(annotation_names)) if index not in self._existing_columns
        ]

        quote = (self._dialect.quote_char or "").encode()
        header_line = header.raw_bytes.rstrip(b"\r\n") if header else b""
        self._should_quote_all = (
            bool(quote) and header_line.startswith(quote) and header_line.endswith(quote)
        )
        self._serialized_names = [self._serialize_field(name) for name in annotation_names]
        self._formatter = FieldFormatter(
            target.schema, self._serialize_field, quote if self._should_quote_all else b""
        )

    def __call__(self, fields: AnnotationFields, batch: Batch) -> bytes:
        """Return the source bytes of `batch` with `fields` added. Invalid rows get no fields."""
        records: DelimitedRecords | LineRecords
        if self._is_table:
            records = batch.get_raw_records(DelimitedRecords)
        else:
            records = batch.get_raw_records(LineRecords)
        raw_rows = records.get_raw_rows()
        fields = fields.drop_rows(batch.invalid_row_indices)
        row_indices = raw_rows.document_row_indices.take(fields.row_indices)
        edits = []
        if self._should_filter_rows:
            edits.append(build_row_filter_edits(raw_rows, row_indices))
        field_counts = None
        if isinstance(records, DelimitedRecords):
            field_counts = records.get_field_counts()
            if records.repeated_header_indices and not self._should_filter_rows:
                header_indices = np.array(records.repeated_header_indices)
                edits += self._build_header_edits(raw_rows, header_indices, field_counts)
        serialize_columns = partial(self._formatter.format_fields, fields)
        edits += self._build_field_edits(raw_rows, row_indices, field_counts, serialize_columns)
        return self._apply_edits(raw_rows.data, edits)

    def format_prefix(self, preamble: bytes, header: TableHeader | None) -> bytes:
        """Return the output before the first data row: preamble, header and metadata rows."""
        byte_order_mark = BOM_UTF8 if preamble.startswith(BOM_UTF8) else b""
        prefix = byte_order_mark + self._apply_edits(preamble.removeprefix(BOM_UTF8), [])
        if not header or not header.raw_bytes:
            return prefix
        return prefix + self._format_header(header) + self._apply_edits(header.metadata_rows, [])

    def _format_header(self, header: TableHeader) -> bytes:
        """Return the source bytes of `header` with the annotation column names added."""
        lines = header.raw_bytes.decode().splitlines(keepends=True)
        source_names = next(self._dialect.create_reader(lines, strict=False))
        # R writes no header field for its row names. An empty one is added during editing.
        has_row_names = len(source_names) < self._column_count
        padding = self._dialect.delimiter.encode() if has_row_names else b""
        data = padding + header.raw_bytes
        raw_rows = RawRows(data, np.array([0, len(data)]), np.arange(0))
        edits = self._build_header_edits(raw_rows, np.array([0]), np.array([self._column_count]))
        return self._apply_edits(data, edits)[len(padding) :]

    def _apply_edits(self, data: bytes, edits: list[ByteEdits]) -> bytes:
        """Apply `edits` to `data`, and escape its formulas if the output requires that."""
        if self._should_escape_formulas:
            edits = [*edits, build_formula_escape_edits(data, self._dialect)]
        return apply_edits(data, edits)

    def _build_header_edits(
        self, raw_rows: RawRows, row_indices: Array, field_counts: Array
    ) -> list[ByteEdits]:
        """Return the edits that add the annotation column names to the rows `row_indices`."""

        def serialize_names(indices: Sequence[int], prefixes: Sequence[bytes]) -> list[bytes]:
            names = b"".join(
                prefix + self._serialized_names[index]
                for prefix, index in zip(prefixes, indices, strict=True)
            )
            return [names] * len(row_indices)

        return self._build_field_edits(raw_rows, row_indices, field_counts, serialize_names)

    def _build_field_edits(
        self,
        raw_rows: RawRows,
        row_indices: Array,
        field_counts: Array | None,
        serialize_columns: ColumnSerializer,
    ) -> list[ByteEdits]:
        """Return the edits that overwrite or append the annotation fields of `row_indices`.

        `field_counts` has one element for each row of `raw_rows`, or is None for plain lines.
        """
        if not len(row_indices):
            return []
        dialect = self._dialect
        delimiter = dialect.delimiter.encode()
        space = b" " if dialect.should_skip_initial_space else b""
        buffer = np.frombuffer(dialect.mask_escape_sequences(raw_rows.data), np.uint8)
        row_starts = raw_rows.offsets.take(row_indices)
        row_ends = skip_bytes_backward(buffer, raw_rows.offsets.take(row_indices + 1), b"\r\n")
        row_ends = np.maximum(row_ends, row_starts)
        if field_counts is None:
            surplus_counts = np.zeros(0, np.intp)
        else:
            surplus_counts = field_counts.take(row_indices).clip(min=1) - self._column_count

        edits = []
        insertion_offsets = row_ends
        if self._existing_columns or (surplus_counts > 0).any():
            find_field_ends = self._make_field_end_finder(buffer, row_starts, row_ends)
            for annotation_index, column_index in self._existing_columns.items():
                is_first_column = column_index == 0
                starts = row_starts if is_first_column else find_field_ends(column_index - 1) + 1
                values = serialize_columns([annotation_index], [b"" if is_first_column else space])
                edits.append(ByteEdits(starts, find_field_ends(column_index), values))
            # Empty fields beyond the header's width stay after the new fields.
            insertion_offsets = find_field_ends(self._column_count - 1)
        if self._new_columns:
            prefixes = [delimiter + space] * len(self._new_columns)
            values = serialize_columns(self._new_columns, prefixes)
            for index in find_nonzero(surplus_counts < 0).tolist():
                missing_count = -int(surplus_counts[index])
                values[index] = delimiter * missing_count + values[index]
            edits.append(ByteEdits(insertion_offsets, insertion_offsets, values))
        return edits

    def _make_field_end_finder(
        self, buffer: Array, row_starts: Array, row_ends: Array
    ) -> Callable[[int], Array]:
        """Return a function from a column index to the end offset of that field in each row."""
        offsets = find_nonzero(buffer == self._dialect.delimiter.encode()[0])
        offsets = np.append(offsets[self._dialect.are_outside_quotes(buffer, offsets)], len(buffer))
        first_indices = offsets.searchsorted(row_starts)

        def find_field_ends(column_index: int) -> Array:
            return np.minimum(offsets.take(first_indices + column_index, mode="clip"), row_ends)

        return find_field_ends

    def _serialize_field(self, value: object) -> bytes:
        """Return `value` as a UTF-8 field in the dialect of the input."""
        text = serialize_cell(value) or ""
        try:
            text.encode(self._encoding)
        except UnicodeError:
            raise MnbError(
                f"{quote_text(text)} cannot be written in the input's encoding, {self._encoding}.",
                _CONVERSION_HINT,
            ) from None
        field = self._escape_text(text).encode()
        if self._should_escape_formulas:
            return escape_formulas(field, self._dialect, is_generated_cell=True)
        return field

    def _escape_text(self, text: str) -> str:
        """Quote or escape `text`. Raises MnbError if the dialect cannot represent it."""
        quote = self._dialect.quote_char
        escape = self._dialect.escape_char
        special_characters = [
            character
            for character in (self._dialect.delimiter, quote, "\r", "\n")
            if character and character in text
        ]
        if escape:
            text = text.replace(escape, 2 * escape)
        if not self._is_table:
            return escape_tsv(text)
        if quote and (special_characters or self._should_quote_all):
            return quote + text.replace(quote, (escape or quote) + quote) + quote
        if escape:
            return text.translate(
                {ord(character): escape + character for character in special_characters}
            )
        if special_characters:
            raise MnbError(
                f"{quote_text(text)} requires quoting, which is disabled for this input.",
                _CONVERSION_HINT,
            )
        return text


def create_annotator(target: AnnotationTarget, header: TableHeader | None) -> Annotator:
    """Return the annotator for a table with `header`, or for plain lines if it is None."""
    row_annotator = _RowAnnotator(target, header)
    prefix = b""
    if target.formatter.has_header:
        prefix = row_annotator.format_prefix(target.first_layout.prefix, header)
    return Annotator(row_annotator, partial(write_annotated_text, target, prefix))
