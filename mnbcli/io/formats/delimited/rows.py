"""The documents in a block of a delimited table: its rows, validated and filtered."""

from collections.abc import Sequence

import numpy as np

from mnbcli.features.text_buffer import TextBuffer
from mnbcli.io.formats.column_names import normalize_column_name
from mnbcli.io.formats.delimited.block_parser import DelimitedTable, ParsedBlock
from mnbcli.io.formats.layout import RawRows
from mnbcli.kernels.field_extraction import decode_fields, get_short_field_mask, join_fields
from mnbcli.utils.arrays import Array, find_nonzero
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_count, format_option, quote_text

_DELIMITER_NAMES = {",": "a comma", ";": "a semicolon", "\t": "a tab"}
# A name in a repeated header may be longer by this much, because of a byte order mark and quotes.
_HEADER_NAME_MARGIN = 8
_EMPTY_FIELD_INDEX = -1


class DelimitedRecords:
    """The rows of a block, without empty rows and repeated headers.

    A row index refers to these rows, and a parsed index to all rows of the `ParsedBlock`. Checks
    on the whole block select the few rows that are inspected one by one.

    Attributes:
        row_count: The number of rows. An invalid row is counted, and has empty fields.
        row_errors: The row index and the error of each invalid row.
        repeated_header_indices: The parsed indices of the rows that repeat the header.
        warning: A warning about the block, or None.
    """

    def __init__(self, table: DelimitedTable, data: bytes, first_line_number: int) -> None:
        self._table = table
        self._first_line_number = first_line_number
        self._block = ParsedBlock(table, data, first_line_number)
        self._errors = self._block.errors  # by parsed index
        self.repeated_header_indices: list[int] = []
        self.warning: str | None = None
        # By parsed index. It is 0 for a blank or invalid row, all of whose fields read as empty.
        self._readable_field_counts = self._block.field_counts.copy()
        self._validate_row_widths()

        self._parsed_indices = np.arange(len(self._block.field_counts))
        if dropped_indices := self._find_empty_and_header_rows():
            self._parsed_indices = np.delete(self._parsed_indices, dropped_indices)
        self.row_errors = [
            (int(self._parsed_indices.searchsorted(parsed_index)), error)
            for parsed_index, error in self._errors.items()
        ]
        self.row_count = len(self._parsed_indices)

    def get_text_buffer(self, column_indices: Sequence[int]) -> TextBuffer:
        """Return the unescaped fields of the columns as documents."""
        rows = self._block.rows
        field_indices = self._get_field_indices(column_indices)
        data, ends = join_fields(rows.contents, rows.field_offsets, field_indices)
        texts = TextBuffer(data, ends, len(column_indices))
        unescape_texts = self._table.unescape_texts
        return unescape_texts(texts) if unescape_texts else texts

    def get_raw_fields(self, column_indices: Sequence[int]) -> list[str]:
        """Return the fields of the columns in row-major order, without `unescape_cell` applied."""
        rows = self._block.rows
        field_indices = self._get_field_indices(column_indices)
        return decode_fields(rows.contents, rows.field_offsets, field_indices)

    def get_texts(self, column_index: int) -> list[str]:
        """Return the unescaped fields of a column."""
        fields = self.get_raw_fields([column_index])
        unescape_cell = self._table.unescape_cell
        return list(map(unescape_cell, fields)) if unescape_cell else fields

    # Every field is a string, so ids and labels are read like texts.
    get_names = get_texts
    get_label_cells = get_texts

    def get_values(self, column_index: int) -> list[str]:
        """Return the fields of a column, preserving the types of worksheet cells."""
        return self._parse_values(self.get_raw_fields([column_index]))

    def get_all_columns(self, names: Sequence[str]) -> list[list[str]]:
        """Return one column for each of `names`, with the content of invalid rows restored.

        The surplus fields of an invalid row are joined in the last column.
        """
        columns = [self.get_raw_fields([column_index]) for column_index in range(len(names))]
        last_index = len(names) - 1
        delimiter = self._table.header.dialect.delimiter
        for row_index, _ in self.row_errors:
            parsed_index = int(self._parsed_indices[row_index])
            raw_row = self._block.get_source_bytes(parsed_index).rstrip(b"\r\n")
            fields = self._block.get_fields(parsed_index) or [raw_row.decode(errors="replace")]
            fields = [*fields[:last_index], delimiter.join(fields[last_index:])]
            for column, field in zip(columns, fields, strict=False):
                column[row_index] = field
        return list(map(self._parse_values, columns))

    def get_raw_rows(self) -> RawRows:
        """Return the source bytes of the block, and the span of each parsed row."""
        block = self._block
        offsets = block.rows.row_offsets.astype(np.intp)
        offsets[-1] = len(block.data) if len(block.field_counts) else 0
        return RawRows(block.data, offsets, self._parsed_indices)

    def get_line_numbers(self) -> Array:
        """Return the number of the line on which each row starts."""
        return self._block.start_line_indices.take(self._parsed_indices) + self._first_line_number

    def get_location(self, row_index: int) -> str:
        """Return the source name and line number of a row, for messages."""
        return self._block.get_location(int(self._parsed_indices[row_index]))

    def get_field_counts(self) -> Array:
        """Return the number of fields in each parsed row."""
        return self._block.field_counts

    def _parse_values(self, fields: list[str]) -> list[str]:
        parse_cell = self._table.parse_typed_cell or self._table.unescape_cell
        return list(map(parse_cell, fields)) if parse_cell else fields

    def _get_field_indices(self, column_indices: Sequence[int]) -> Array:
        """Return the indices of the columns' fields, with shape (n_rows * n_columns,)."""
        columns = np.array(column_indices, np.intp)
        first_indices = self._block.rows.row_field_offsets.take(self._parsed_indices)[:, None]
        is_present = columns < self._readable_field_counts.take(self._parsed_indices)[:, None]
        return np.where(is_present, first_indices + columns, _EMPTY_FIELD_INDEX).ravel()

    def _validate_row_widths(self) -> None:
        """Record an error for each row of the wrong width, and clear the invalid rows.

        Blank rows and blank surplus fields are valid.
        """
        table = self._table
        rows = self._block.rows
        field_counts = self._block.field_counts
        width = table.column_count
        header_width = len(table.header.names)
        parsed_indices = find_nonzero((field_counts != width) & (field_counts > 0))
        # The size of the surplus fields of each of these rows.
        row_ends = rows.row_field_offsets.take(parsed_indices + 1)
        surplus_starts = np.minimum(rows.row_field_offsets.take(parsed_indices) + width, row_ends)
        surplus_bytes = rows.field_offsets.take(row_ends) - rows.field_offsets.take(surplus_starts)
        # With one column, a blank row is a document, so it must be found here and cleared.
        if width > 1:
            is_too_short = field_counts.take(parsed_indices) < width
            parsed_indices = parsed_indices[is_too_short | (surplus_bytes > 0)]
        for parsed_index in parsed_indices.tolist():
            if parsed_index in self._errors:
                continue
            row = self._block.get_fields(parsed_index)
            if not "".join(row).strip():
                self._readable_field_counts[parsed_index] = 0
            elif len(row) < width or "".join(row[header_width:]).strip():
                self._errors[parsed_index] = self._make_width_error(parsed_index, len(row))
            elif "".join(row[width:]).strip():
                self.warning = (
                    f"{table.source_name} has fields after its last named column, "
                    "which were skipped."
                )
        self._readable_field_counts[list(self._errors)] = 0

    def _make_width_error(self, parsed_index: int, field_count: int) -> MnbError:
        header = self._table.header
        options = self._table.schema.options
        if field_count > self._table.column_count:
            delimiter = header.dialect.delimiter
            hint = f"Quote text that contains {_DELIMITER_NAMES.get(delimiter, delimiter)}."
        elif options.skip_bad:
            hint = "Quote text that contains a line break."
        else:
            hint = f"Quote text that contains a line break, or pass {format_option('skip_bad')}."
        location = self._block.get_location(parsed_index)
        reference_row = "first row" if options.no_input_header else "header"
        expected_fields = format_count(len(header.names), "field")
        return MnbError(
            f"{location}: expected {expected_fields} as in the {reference_row}, "
            f"got {field_count:,}.",
            self._block.quoting_hint or hint,
        )

    def _find_empty_and_header_rows(self) -> list[int]:
        """Return the parsed indices of the rows to drop, and fill `repeated_header_indices`."""
        header = self._table.header
        width = self._table.column_count
        text_index = header.columns.primary_index
        # Both empty rows and repeated headers have a short field in the text column.
        max_length = max(map(len, header.names)) + _HEADER_NAME_MARGIN
        parsed_indices, texts = self._get_short_fields(text_index, max_length)
        normalized_names = []
        if not self._table.schema.options.no_input_header:
            normalized_names = [normalize_column_name(name) for name in header.names[:width]]
        name_set = set(normalized_names)
        suspect_texts = {
            text
            for text in set(texts)
            if not text.strip() or normalize_column_name(text) in name_set
        }
        if not suspect_texts:
            return []

        dropped_indices = []
        for parsed_index, text in zip(parsed_indices.tolist(), texts, strict=True):
            if text not in suspect_texts or parsed_index in self._errors:
                continue
            if not text.strip():
                if width > 1 and self._is_blank_row(parsed_index):
                    dropped_indices.append(parsed_index)
            elif self._is_repeated_header(parsed_index, normalized_names):
                self.repeated_header_indices.append(parsed_index)
                dropped_indices.append(parsed_index)
        return dropped_indices

    def _get_short_fields(self, column_index: int, max_length: int) -> tuple[Array, list[str]]:
        """Return the rows and texts of the fields that have at most `max_length` characters."""
        rows = self._block.rows
        field_indices = self._get_field_indices([column_index])
        row_indices = find_nonzero(
            get_short_field_mask(rows.contents, rows.field_offsets, field_indices, max_length)
        )
        texts = decode_fields(rows.contents, rows.field_offsets, field_indices.take(row_indices))
        return row_indices, texts

    def _is_blank_row(self, parsed_index: int) -> bool:
        has_fields = self._readable_field_counts[parsed_index] > 0
        return not (has_fields and "".join(self._block.get_fields(parsed_index)).strip())

    def _is_repeated_header(self, parsed_index: int, normalized_names: list[str]) -> bool:
        """Return whether a row repeats the header, as in concatenated files.

        Sets `warning` if the row could also be a document. Raises MnbError if it has the header's
        names in a different order.
        """
        row = self._block.get_fields(parsed_index)[: len(normalized_names)]
        if len(normalized_names) == 1:
            if row[0].startswith("\ufeff"):
                return True
            # A one-word document is more probable than a variant of the column name.
            if row[0] != self._table.header.names[0]:
                return False
            self.warning = (
                f"Skipped the rows of {self._table.source_name} that repeat its header, "
                f"{quote_text(row[0])}."
            )
            return True
        normalized_fields = [normalize_column_name(field) for field in row]
        if normalized_fields == normalized_names:
            return True
        if sorted(normalized_fields) == sorted(normalized_names):
            raise MnbError(
                f"{self._block.get_location(parsed_index)}: the header is repeated with its "
                "columns in a different order.",
                "Pass the concatenated files separately.",
            )
        return False
