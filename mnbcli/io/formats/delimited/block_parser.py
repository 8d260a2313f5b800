"""Syntactic parsing of one block of a delimited table into rows of fields."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mnbcli.features.text_buffer import TextBuffer
from mnbcli.io.block_reader import find_last_line_end
from mnbcli.io.errors import format_location, make_too_many_columns_error
from mnbcli.io.formats.delimited.dialect import UNCLOSED_QUOTE_HINT
from mnbcli.io.formats.delimited.header import TableHeader
from mnbcli.io.schema import InputSchema
from mnbcli.io.text_stream import find_undecodable_lines
from mnbcli.kernels.byte_scanning import count_line_ends, count_lines_before, is_valid_utf8
from mnbcli.kernels.field_extraction import decode_fields
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array, compute_lengths, find_nonzero
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_option

# A larger block is checked for an excessive number of fields.
_MAX_UNCHECKED_BLOCK_BYTES = 2**22
_LINE_CONTENT_PATTERN = re.compile(rb"[^\r\n]+")


class DelimitedTable(NamedTuple):
    """What a worker needs to parse any block of a table.

    Attributes:
        source_name: The name of the input in messages.
        header: The column names, their roles and the dialect.
        schema: The reader's configuration.
        unescape_cell: Undoes the escaping of a count table or a worksheet.
        parse_typed_cell: Like `unescape_cell`, but preserves the type of a worksheet cell.
        unescape_texts: Like `unescape_cell`, for all the documents of a worksheet block.
    """

    source_name: str
    header: TableHeader
    schema: InputSchema
    unescape_cell: Callable[[str], str] | None
    parse_typed_cell: Callable[[str], str] | None = None
    unescape_texts: Callable[[TextBuffer], TextBuffer] | None = None

    @property
    def column_count(self) -> int:
        """The number of columns up to the last one that has a name or is selected."""
        names = self.header.names
        columns = self.header.columns
        last_named_index = next(
            (index for index in reversed(range(len(names))) if names[index].strip()), 0
        )
        return max(last_named_index, *columns.input_indices, *columns.passthrough_indices) + 1


class ParsedBlock:
    """Every row of a block as it was parsed, including empty and invalid rows.

    Attributes:
        data: The source bytes.
        rows: The fields of each row, and its span in `data`.
        field_counts: The number of fields in each row, with shape (n_rows,).
        errors: The quoting or decoding error of each invalid row, by row index.
    """

    def __init__(self, table: DelimitedTable, data: bytes, first_line_number: int) -> None:
        dialect = table.header.dialect
        options = table.schema.options
        self._table = table
        self._first_line_number = first_line_number
        # With one column, a blank line is a document only if another row follows it.
        self._parsed_data = data.rstrip(b"\r\n") if table.column_count == 1 else data
        self.data = data
        self.rows = dialect.parse_rows(self._parsed_data)
        self.field_counts = compute_lengths(self.rows.row_field_offsets)
        self.errors: dict[int, MnbError] = {}
        if (
            len(data) > _MAX_UNCHECKED_BLOCK_BYTES
            and self.field_counts.max(initial=0) > limits.MAX_COLUMNS
        ):
            raise make_too_many_columns_error(format_location(table.source_name, first_line_number))
        self._collect_errors()
        is_quoting_explicit = options.quotes is not None or bool(options.escape_char)
        if dialect.delimiter == "\t" and not is_quoting_explicit:
            self._reject_ambiguous_quotes()

    @cached_property
    def start_line_indices(self) -> Array:
        """The index of each row's first line, followed by the line count."""
        return count_lines_before(self._parsed_data, self.rows.row_offsets)

    @cached_property
    def quoting_hint(self) -> str:
        """A hint that names a quoting option with which every row has the table's width, or ""."""
        dialect = self._table.header.dialect
        expected_width = self._table.column_count
        # With no header, the first row defines the width, which depends on the dialect.
        has_first_row = self._table.schema.options.no_input_header and self._first_line_number == 1
        for option, character, alternative in (
            (format_option("escape_char", "'\\'"), "\\", dialect._replace(escape_char="\\")),
            (format_option("quote_char", '"\'"'), "'", dialect._replace(quote_char="'")),
        ):
            if (
                alternative == dialect
                or character == dialect.delimiter
                or character.encode() not in self.data
            ):
                continue
            rows = alternative.parse_rows(self._parsed_data)
            has_content = compute_lengths(rows.field_offsets.take(rows.row_field_offsets)) > 0
            widths = compute_lengths(rows.row_field_offsets)[has_content].tolist()
            if has_first_row and widths:
                expected_width = max(widths[0], 2)
            # In the alternative dialect, the last row may continue in the next block.
            is_well_formed = (rows.malformed_rows == len(has_content) - 1).all()
            if is_well_formed and set(widths) == {expected_width}:
                return f"Pass {option}, with which every row has the expected number of fields."
        return ""

    def get_fields(self, row_index: int) -> list[str]:
        """Return all fields of a row."""
        rows = self.rows
        start, end = rows.row_field_offsets[row_index : row_index + 2].tolist()
        return decode_fields(rows.contents, rows.field_offsets, np.arange(start, end))

    def get_source_bytes(self, row_index: int) -> bytes:
        """Return a row as it is in the input, with its line terminator."""
        start, end = self.rows.row_offsets[row_index : row_index + 2].tolist()
        return self.data[start:end]

    def get_location(self, row_index: int) -> str:
        """Return the source name and line number of a row, for messages."""
        line_number = self._first_line_number + int(self.start_line_indices[row_index])
        return format_location(self._table.source_name, line_number)

    def _collect_errors(self) -> None:
        """Fill `errors`, or raise the first error after which parsing must not continue."""
        row_offsets = self.rows.row_offsets
        invalid_offsets = _find_undecodable_bytes(self._parsed_data)
        is_fatal = len(invalid_offsets) > 0 and not self._table.schema.options.skip_bad
        for row_index in self.rows.malformed_rows.tolist():
            if is_fatal and row_offsets[row_index + 1] > invalid_offsets[0]:
                break
            self.errors[row_index] = self._make_quoting_error(row_index)
        if is_fatal:
            row_index = int(row_offsets.searchsorted(invalid_offsets[0], side="right")) - 1
            raise self._make_decoding_error(row_index, int(invalid_offsets[0]))
        if len(invalid_offsets):
            # Each row is reported at its last undecodable line.
            boundaries = invalid_offsets.searchsorted(row_offsets)
            for row_index in find_nonzero(compute_lengths(boundaries)).tolist():
                offset = int(invalid_offsets[boundaries[row_index + 1] - 1])
                self.errors[row_index] = self._make_decoding_error(row_index, offset)

    def _make_decoding_error(self, row_index: int, offset: int) -> MnbError:
        """Return the error of the line of a row that has an undecodable byte at `offset`."""
        row = self.get_source_bytes(row_index)
        offset -= int(self.rows.row_offsets[row_index])
        line_start = find_last_line_end(row, offset + 1)
        line_index = int(self.start_line_indices[row_index]) + count_line_ends(row[:line_start])
        ((_, error),) = find_undecodable_lines(
            [next(_LINE_CONTENT_PATTERN.finditer(row, line_start))[0]],
            self._table.source_name,
            self._first_line_number + line_index,
            self._table.schema.options.encoding,
        )
        return error

    def _make_quoting_error(self, row_index: int) -> MnbError:
        """Return the error of a malformed row. Raise it if the end of the row is uncertain."""
        location = self.get_location(row_index)
        first_line = _LINE_CONTENT_PATTERN.match(self.get_source_bytes(row_index))
        if not (first_line and self._table.header.dialect.has_complete_row(first_line[0])):
            raise MnbError(
                f"{location}: a quoted field in this row has no valid closing quote.",
                self.quoting_hint or UNCLOSED_QUOTE_HINT,
            )
        hint = self.quoting_hint or (
            "Double the quotes within a quoted field, or pass "
            f"{format_option('no_quotes')} if quotes are literal text."
        )
        return MnbError(f"{location}: unexpected text after a closing quote.", hint)

    def _reject_ambiguous_quotes(self) -> None:
        """Raise MnbError if a quoted TSV field spans lines that each resemble a complete row.

        TSV is often written without quoting, so the quotes may be literal text.
        """
        tab_count = self._table.column_count - 1
        for row_index in find_nonzero(compute_lengths(self.start_line_indices) > 1).tolist():
            line_count = _count_complete_lines(self.get_source_bytes(row_index), tab_count)
            if line_count > 1:
                raise MnbError(
                    f"{self.get_location(row_index)}: a quoted field spans {line_count:,} lines "
                    "that each look like a row.",
                    f"Pass {format_option('no_quotes')} if quotes are literal text, or "
                    f"{format_option('quotes')} if they enclose fields.",
                )


def _find_undecodable_bytes(data: bytes) -> Array:
    """Return the offsets of the bytes of `data` that are not valid UTF-8."""
    if is_valid_utf8(data):
        return np.zeros(0, np.intp)
    # Each of these bytes becomes a question mark.
    replaced = data.decode(errors="surrogateescape").encode(errors="replace")
    return find_nonzero(np.frombuffer(data, np.uint8) != np.frombuffer(replaced, np.uint8))


def _count_complete_lines(data: bytes, tab_count: int) -> int:
    """Return the number of non-blank lines, or 0 if one has fewer than `tab_count` tabs."""
    line_count = 0
    for match in _LINE_CONTENT_PATTERN.finditer(data):
        line = match[0]
        if not line.isspace():
            if line.count(b"\t") < tab_count:
                return 0
            line_count += 1
    return line_count
