"""Reading of a table's preamble, header and metadata rows."""

import re
from itertools import islice
from typing import Any, NamedTuple

from mnbcli.io.block_reader import BlockReader, find_last_line_end
from mnbcli.io.formats.column_names import count_recognized_names, is_count_table
from mnbcli.io.formats.columns import ColumnSelection, resolve_columns
from mnbcli.io.formats.delimited.dialect import UNCLOSED_QUOTE_HINT, Dialect
from mnbcli.io.formats.delimited.header_candidates import (
    CELL_CONTENT_PATTERN,
    MAX_PREAMBLE_LINES,
    MAX_SAMPLED_ROWS,
    HeaderCandidate,
    iter_header_candidates,
)
from mnbcli.io.formats.delimited.header_detection import SUFFICIENT_NAME_COUNT, HeaderDetector
from mnbcli.io.schema import InputSchema
from mnbcli.io.text_stream import find_undecodable_lines
from mnbcli.utils.errors import MnbError, WarningCallback
from mnbcli.utils.message_format import format_option, quote_text

_MAX_SAMPLED_LINES = 1000
# If no header is found in this many bytes, no more input is read to find one.
_MAX_PREAMBLE_BYTES = 2**22
# Excel's delimiter directive, such as `sep=;`, optionally quoted and followed by empty fields.
_SEP_DIRECTIVE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)

_MAX_METADATA_ROWS = 2
_MAX_METADATA_BYTES = 2**17
# A field of the last metadata row of a survey export. Qualtrics writes a row of questions and a
# row of ImportId objects. SurveyMonkey writes one row that contains the phrase.
_SURVEY_METADATA_FIELD = re.compile(r'\{"ImportId":.*|Open-Ended Response')
# Orange writes a row of column types and a row of column roles.
_ORANGE_TEXT_TYPES = {"string", "s", "text"}
_ORANGE_TYPES = {*_ORANGE_TEXT_TYPES, "discrete", "d", "continuous", "c", "time", "t"}
_ORANGE_ROLES = {"class", "meta", "ignore", "weight", "c", "m", "i", "w", "include=True"}


class TableHeader(NamedTuple):
    """The header of a table, and what is inferred from it.

    Attributes:
        names: The column names, or column numbers if the input has no header.
        dialect: The syntax of the table.
        columns: The role of each column.
        line_number: The line of the header, from 1, or 0 if the input has no header.
        raw_bytes: The header as it is in the source.
        metadata_rows: The source bytes of the rows below the header that describe the columns.
    """

    names: list[str]
    dialect: Dialect
    columns: ColumnSelection
    line_number: int
    raw_bytes: bytes
    metadata_rows: bytes = b""


class _HeaderDetection(NamedTuple):
    header: HeaderCandidate
    columns: ColumnSelection
    location: str
    warnings: list[str]  # deferred, so that only those of the successful attempt are reported


def read_header(
    block_reader: BlockReader,
    schema: InputSchema,
    default_delimiter: str,
    warn: WarningCallback,
    preamble_lines: list[bytes] | None = None,
) -> TableHeader | None:
    """Consume everything before the first data row, and return the header.

    Returns None if the input is empty. The lines above the header are appended to
    `preamble_lines`. Detection is retried as lines arrive, so a pipe is not read to its end.
    """
    should_read_line = not find_last_line_end(block_reader.buffer)
    while True:
        if should_read_line:
            block_reader.fill_until_line_end()
        should_read_line = True
        buffered_size = len(block_reader.buffer)
        raw_lines = _get_complete_lines(block_reader)
        lines = [line.decode(errors="replace") for line in raw_lines[:_MAX_SAMPLED_LINES]]
        skipped_count, schema = _parse_leading_lines(lines, schema)
        block_reader.skip_lines(raw_lines[:skipped_count], preamble_lines)
        raw_lines = raw_lines[skipped_count:]
        lines = lines[skipped_count:]
        if block_reader.is_exhausted:
            return None

        try:
            detection = _detect_header(lines, schema, default_delimiter, block_reader)
        except MnbError:
            can_read_more = (
                not block_reader.is_at_eof
                and len(lines) < MAX_PREAMBLE_LINES
                and buffered_size < _MAX_PREAMBLE_BYTES
            )
            if can_read_more:
                continue
            # A wrong encoding is the more probable cause.
            _validate_encoding(raw_lines[:1], block_reader, schema)
            raise
        if detection is not None:
            return _consume_header(
                detection, raw_lines, lines, block_reader, schema, warn, preamble_lines
            )


def _detect_header(
    lines: list[str], schema: InputSchema, default_delimiter: str, block_reader: BlockReader
) -> _HeaderDetection | None:
    """Select the header among `lines`, or return None if they contain no candidate yet."""
    candidates = list(iter_header_candidates(lines, schema, default_delimiter, block_reader))
    if not candidates:
        return None
    warnings: list[str] = []
    detector = HeaderDetector(lines, schema, block_reader)
    header, columns = detector.select_header(candidates, warnings.append)
    location = detector.get_location(header)
    if not schema.options.no_input_header:
        _validate_quotes(header, lines, location)
    return _HeaderDetection(header, columns, location, warnings)


def _consume_header(
    detection: _HeaderDetection,
    raw_lines: list[bytes],
    lines: list[str],
    block_reader: BlockReader,
    schema: InputSchema,
    warn: WarningCallback,
    preamble_lines: list[bytes] | None,
) -> TableHeader:
    """Validate the detected header, and advance `block_reader` to the first data row."""
    header = detection.header
    columns = detection.columns
    location = detection.location
    if schema.options.no_input_header:
        return TableHeader(header.names, header.dialect, columns, line_number=0, raw_bytes=b"")
    _validate_encoding(raw_lines[: header.end_line_index], block_reader, schema)
    for warning in detection.warnings:
        warn(warning)
    if _has_row_names(header, columns, lines):
        header = header._replace(names=["", *header.names])
        columns = resolve_columns(header.names, schema, location)
        columns = columns._replace(id_index=columns.id_index or 0)
    has_sufficient_names = header.recognized_name_count >= SUFFICIENT_NAME_COUNT
    if not has_sufficient_names and not is_count_table(header.names, schema):
        _check_unrecognized_header(header, columns, lines, location, schema, warn)

    block_reader.skip_lines(raw_lines[: header.start_line_index], preamble_lines)
    line_number = block_reader.line_number
    header_lines = raw_lines[header.start_line_index : header.end_line_index]
    block_reader.skip_lines(header_lines)
    return TableHeader(
        names=header.names,
        dialect=header.dialect,
        columns=columns,
        line_number=line_number,
        raw_bytes=b"".join(header_lines),
        metadata_rows=_read_metadata_rows(block_reader, header.dialect),
    )


def _get_complete_lines(block_reader: BlockReader) -> list[bytes]:
    """Return the complete lines in the buffer, with their line ends."""
    data = block_reader.buffer
    if not block_reader.is_at_eof:
        data = data[: find_last_line_end(data)]
    return data.splitlines(keepends=True)


def _parse_leading_lines(lines: list[str], schema: InputSchema) -> tuple[int, InputSchema]:
    """Count the leading empty lines and any `sep=` directive that follows them.

    Returns the count, and `schema` with the directive's delimiter unless the user passed one.
    """
    empty_count = next(
        (index for index, line in enumerate(lines) if CELL_CONTENT_PATTERN.search(line)), len(lines)
    )
    directive = _SEP_DIRECTIVE.fullmatch(lines[empty_count]) if empty_count < len(lines) else None
    if not directive:
        return empty_count, schema
    delimiter = directive[1]
    if delimiter.isascii() and delimiter != '"' and not schema.options.delimiter:
        schema = schema._replace(options=schema.options._replace(delimiter=delimiter))
    return empty_count + 1, schema


def _validate_encoding(
    raw_lines: list[bytes], block_reader: BlockReader, schema: InputSchema
) -> None:
    """Raise MnbError if one of `raw_lines`, which start the buffer, cannot be decoded."""
    undecodable_lines = find_undecodable_lines(
        raw_lines, block_reader.stream.name, block_reader.line_number, schema.options.encoding
    )
    if undecodable_lines:
        _, first_error = undecodable_lines[0]
        raise first_error from None


def _read_metadata_rows(block_reader: BlockReader, dialect: Dialect) -> bytes:
    """Consume and return the column descriptions that some tools write below the header."""
    # Read only what is available: the writer of a pipe may be waiting for a prediction.
    if len(block_reader.buffer) < _MAX_METADATA_BYTES and block_reader.stream.wait_until_readable(
        0
    ):
        block_reader.fill_buffer(_MAX_METADATA_BYTES)
    raw_lines = block_reader.buffer[:_MAX_METADATA_BYTES].splitlines(keepends=True)
    lines = (line.decode(errors="replace") for line in raw_lines)
    reader: Any = dialect.create_reader(lines, strict=False)
    row_values = []
    line_counts = [0]  # the number of lines in the first i rows
    for row in islice(reader, _MAX_METADATA_ROWS):
        row_values.append({field.strip() for field in row if field.strip()})
        line_counts.append(reader.line_num)
    metadata_lines = raw_lines[: line_counts[_count_metadata_rows(row_values)]]
    block_reader.skip_lines(metadata_lines)
    return b"".join(metadata_lines)


def _count_metadata_rows(row_values: list[set[str]]) -> int:
    """Return the number of metadata rows, given the non-empty values of the first two rows."""
    if len(row_values) == 2:
        first_values, second_values = row_values
        is_orange_metadata = (
            len(first_values) > 1
            and not first_values.isdisjoint(_ORANGE_TEXT_TYPES)
            and (bool(second_values) or first_values <= _ORANGE_TYPES)
            and second_values <= _ORANGE_ROLES
        )
        if is_orange_metadata or any(map(_SURVEY_METADATA_FIELD.fullmatch, second_values)):
            return 2
    if row_values and any(map(_SURVEY_METADATA_FIELD.fullmatch, row_values[0])):
        return 1
    return 0


def _has_row_names(header: HeaderCandidate, columns: ColumnSelection, lines: list[str]) -> bool:
    """Return whether each row begins with a name that has no header field, as R writes tables."""
    lines_below = lines[header.end_line_index :]
    reader = header.dialect.create_reader(lines_below, strict=False)
    rows = list(islice(filter(any, reader), MAX_SAMPLED_ROWS + 1))
    if len(rows) > 2:
        # The last buffered row may be truncated.
        rows.pop()
    if {len(row) for row in rows} != {len(header.names) + 1} or not any(row[-1] for row in rows):
        return False
    row_names = [row[0] for row in rows]
    quote = header.dialect.quote_char or '"'
    if lines[header.start_line_index].startswith(quote) and lines_below[0].startswith(quote):
        return len(set(row_names)) == len(rows)
    # A numeric first column, with an unquoted delimiter in every text, has the same shape.
    row_numbers = [str(number) for number in range(1, len(rows) + 1)]
    return len(rows) > 1 and row_names == row_numbers and 0 in columns.text_indices


def _validate_quotes(header: HeaderCandidate, lines: list[str], location: str) -> None:
    """Raise MnbError if an unbalanced quote makes `header` include the rows below it."""
    dialect = header.dialect
    header_lines = lines[header.start_line_index : header.end_line_index]
    if dialect.quote_char and not dialect.has_complete_row("".join(header_lines).encode()):
        raise MnbError(f"{location}: unclosed quote in the header.", UNCLOSED_QUOTE_HINT)
    delimiter_count = len(header.names) - 1
    full_line_count = sum(line.count(dialect.delimiter) >= delimiter_count for line in header_lines)
    if delimiter_count and full_line_count > 1:
        raise MnbError(
            f"{location}: a quoted field in the header extends into the data rows.",
            UNCLOSED_QUOTE_HINT,
        )


def _check_unrecognized_header(
    header: HeaderCandidate,
    columns: ColumnSelection,
    lines: list[str],
    location: str,
    schema: InputSchema,
    warn: WarningCallback,
) -> None:
    """Check a header with few recognized names, which may be a data row.

    Raises MnbError if the name of the label column also occurs as a label. Warns if no selected
    column has a recognized name.
    """
    if columns.label_indices:
        label_index = columns.label_indices[0]
        label_name = header.names[label_index]
        if not count_recognized_names([label_name], schema):
            rows = header.dialect.create_reader(lines[header.end_line_index :], strict=False)
            if any(
                len(row) > label_index and row[label_index] == label_name and row != header.names
                for row in rows
            ):
                raise MnbError(
                    f"{location}: expected a header, got a data row: {quote_text(label_name)} is "
                    "also a label in a later row.",
                    f"Pass {format_option('no_input_header')}.",
                )
    selected_names = [header.names[index] for index in columns.input_indices]
    if not count_recognized_names(selected_names, schema):
        warn(
            f"{location} was read as the header. If it is a document, pass "
            f"{format_option('no_input_header')}; otherwise, specify the columns by name."
        )
