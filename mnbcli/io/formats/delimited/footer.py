"""Detection of the footer of a table: a row of totals, or notes after an empty row, or both."""

import re
from contextlib import suppress

from mnbcli.io.block_reader import RowBoundaryFinder, find_last_line_end
from mnbcli.io.formats.delimited.dialect import Dialect, csv

# The limit for the totals row, and separately for the notes.
_MAX_FOOTER_BYTES = 2**11
# The label of a totals row, as spreadsheets write it in their most common languages. The match is
# case-sensitive, because a document is rarely capitalized in the same way.
_TOTALS_LABEL = re.compile(
    r"(?:Grand [Tt]otal|Totals?|TOTALS?|Sum|Summe|Ergebnis|Gesamt(?:ergebnis|summe)?|Totale|Totaal"
    r"|Total général|Total general|Итого?|Всего|合计|总计|汇总|合計|集計|합계):?"
)
# A number with any digit grouping, and up to four characters of sign or unit on each side.
_AMOUNT = re.compile(r"\D{0,4}[0-9][0-9\s.,']*\D{0,4}")
# A line that has only white space and common delimiters.
_EMPTY_ROW = re.compile(rb"(?<![^\r\n])(?!(?<=\r)\n)[ \t,;|]*+[\r\n]")


def find_footer_start(data: bytes, end: int, dialect: Dialect, column_count: int) -> int:
    """Return the offset of the footer in the rows `data[:end]`, or `end` if there is none."""
    notes_start = _find_notes_start(data, end, dialect, column_count)
    # A totals row is within this range, even if blank lines follow it.
    tail_start = max(notes_start - _MAX_FOOTER_BYTES - 1, 0)
    content_end = tail_start + len(data[tail_start:notes_start].rstrip(b"\r\n"))
    last_line_start = find_last_line_end(data, content_end)
    if (
        notes_start - last_line_start <= _MAX_FOOTER_BYTES
        and _is_totals_row(data[last_line_start:notes_start], dialect)
        and _is_row_start(data, last_line_start, dialect)
    ):
        return last_line_start
    return notes_start


def make_footer_boundary_finder(dialect: Dialect, column_count: int) -> RowBoundaryFinder:
    """Return a boundary finder that leaves a possible footer in the buffer.

    Those rows stay buffered until a data row follows them or the input ends.
    """
    row_finder = dialect.boundary_finder

    def find_last_row_end(data: bytes) -> int:
        end = row_finder.find_last_row_end(data)
        if column_count > 1:
            return find_footer_start(data, end, dialect, column_count)
        # A table with one column has no footer, but its trailing blank lines are not documents.
        content_end = len(data[:end].rstrip(b"\r\n"))
        if content_end == 0:
            return 0
        line_end_length = 2 if data.startswith(b"\r\n", content_end) else 1
        return content_end + line_end_length

    return row_finder._replace(find_last_row_end=find_last_row_end)


def _find_notes_start(data: bytes, end: int, dialect: Dialect, column_count: int) -> int:
    """Return the offset of an empty row that only short or empty rows follow, or `end`."""
    quote = (dialect.quote_char or "\0").encode()
    for empty_row in _EMPTY_ROW.finditer(data, max(end - _MAX_FOOTER_BYTES, 0), end):
        start = empty_row.start()
        # After a blank line inside a quoted field, the field's closing quote is unpaired.
        if data.count(quote, start, end) % 2:
            continue
        lines = data[start:end].splitlines(keepends=True)
        with suppress(csv.Error):
            rows = dialect.create_reader(line.decode(errors="replace") for line in lines)
            has_data_row = any(len(row) >= column_count and any(row) for row in rows)
            if not has_data_row and _is_row_start(data, start, dialect):
                return start
    return end


def _is_row_start(data: bytes, line_start: int, dialect: Dialect) -> bool:
    """Return whether the line at the offset `line_start` begins outside a quoted field."""
    if line_start == 0:
        return True
    # One more byte shows that a preceding CR is not half of a CRLF.
    return dialect.boundary_finder.find_last_row_end(data[: line_start + 1]) >= line_start


def _is_totals_row(data: bytes, dialect: Dialect) -> bool:
    """Return whether the non-empty fields of the row `data` are a totals label and amounts."""
    lines = [line.decode(errors="replace") for line in data.splitlines()]
    row = next(dialect.create_reader(lines, strict=False), [])
    fields = [field.strip() for field in row if field.strip()]
    if not fields:
        return False
    label, *totals = fields
    return bool(_TOTALS_LABEL.fullmatch(label)) and all(map(_AMOUNT.fullmatch, totals))
