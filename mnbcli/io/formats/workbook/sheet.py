"""Streaming insertion of cells into the XML of a worksheet, which keeps all other bytes.

Regular expressions are used because an XML parser would change the serialization, and takes ten
times as long.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import IO, Any, NamedTuple
from xml.sax.saxutils import escape

from mnbcli.io.formats.workbook.xlsx import validate_cell_text
from mnbcli.utils.errors import require_valid

_MIN_READ_BYTES = 2**20
_MAX_BUFFERED_FRAGMENTS = 2**12
_ALPHABET_SIZE = 26

# The `sheetData` tag. The groups are its namespace prefix and the slash of an empty element.
_SHEET_DATA_TAG = re.compile(rb"<(\w+:|)sheetData\s*(/?)>")
_CDATA_OR_COMMENT = re.compile(rb"(?s)<!\[CDATA\[.*?\]\]>|<!--.*?-->")
# The attribute `r` of a row. The group is the row number.
_ROW_REFERENCE = re.compile(rb"""\sr=["'](\d+)""")
# The attribute `r` of a cell. The group is the column letters.
_CELL_REFERENCE = re.compile(rb"""\sr=["']\$?([A-Z]+)""")
# The attribute `s` of a cell, which is its style index.
_STYLE_ATTRIBUTE = re.compile(rb"""\ss=["']\d+["']""")
# The optional attribute `spans` of a row, which lists the columns that have cells.
_SPANS_ATTRIBUTE = re.compile(rb"""\sspans=["'][^"']*["']""")
# What needs an OOXML `_xHHHH_` escape: a character that XML forbids or normalizes, or an
# underscore that would be read as the start of such an escape.
_UNSAFE_CHARACTER = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

# A row number, and its new cells by column number. Each is the XML after the attribute `r`.
type NewCells = tuple[int, Mapping[int, bytes]]


class SheetCell(NamedTuple):
    """A `c` element of a worksheet.

    Attributes:
        column_number: The column, from 1.
        xml: The element, with any white space and comments that precede it.
        style: The attribute `s` with its leading space, or b"".
        has_value: The cell has a value, an inline string or a formula.
        is_formula: The cell has a formula.
    """

    column_number: int
    xml: bytes
    style: bytes
    has_value: bool
    is_formula: bool


@cache
def format_column_letters(column_number: int) -> bytes:
    """Return the letters of a column in A1 notation: 1 is A, and 27 is AA."""
    quotient, remainder = divmod(column_number - 1, _ALPHABET_SIZE)
    leading_letters = format_column_letters(quotient) if quotient else b""
    return leading_letters + bytes([ord("A") + remainder])


@cache
def parse_column_letters(letters: bytes) -> int:
    """Return the number of a column in A1 notation: A is 1, and AA is 27."""
    column_number = 0
    for letter in letters:
        column_number = _ALPHABET_SIZE * column_number + letter - ord("A") + 1
    return column_number


def escape_xml_text(text: str) -> bytes:
    """Escape `text` for an element or attribute. Raises MnbError if it is too long for a cell."""
    text = _UNSAFE_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", validate_cell_text(text))
    return escape(text, {'"': "&quot;"}).encode()


def serialize_cell_value(namespace_prefix: bytes, value: Any) -> bytes:
    """Return the XML of a cell that follows its attribute `r`.

    A string becomes an inline string, so it is never evaluated as a formula.
    """
    if value is None or value == "":
        return b"/>"
    if not isinstance(value, str):
        return b"><@v>%r</@v></@c>".replace(b"@", namespace_prefix) % (value,)
    template = b' t="inlineStr"><@is><@t%s>%s</@t></@is></@c>'.replace(b"@", namespace_prefix)
    space_attribute = b"" if value == value.strip() else b' xml:space="preserve"'
    return template % (space_attribute, escape_xml_text(value))


class _ElementScanner:
    """Scans consecutive sibling elements of one name, which must not be nested in each other."""

    def __init__(self, name: bytes) -> None:
        # Group 1 is any white space and comments, and the start tag without its "/>" or ">".
        # Group 2 is the slash of an empty element.
        self._start_tag = re.compile(
            rb"(\s*+(?:<!--.*?-->\s*+)*+<%s\b(?:[^/>]++|/(?!>))*+)(/?)>" % name, re.DOTALL
        )
        self._end_tag = b"</%s>" % name

    def iter_elements(self, data: bytes) -> Iterator[tuple[bytes, bytes, int]]:
        """Yield (unterminated start tag, content, end offset) for each complete element."""
        offset = 0
        while start_tag := self._start_tag.match(data, offset):
            offset = start_tag.end()
            if start_tag[2]:
                yield start_tag[1], b"", offset
                continue
            content_end = data.find(self._end_tag, offset)
            while content_end >= 0:
                content = data[offset:content_end]
                # An end tag inside a comment or a CDATA section does not end the element.
                if b"<!" not in content or b"<!" not in _CDATA_OR_COMMENT.sub(b"", content):
                    break
                content_end = data.find(self._end_tag, content_end + 1)
            else:
                return
            offset = content_end + len(self._end_tag)
            yield start_tag[1], content, offset


class SheetXml:
    """A single-pass reader of a worksheet part.

    Attributes:
        namespace_prefix: The prefix of the SpreadsheetML elements with its colon, or b"".
        xml_before_rows: The XML before the start tag of `sheetData`.
        xml_after_rows: The XML after the last row. It is valid once the rows have been iterated.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        data = b""
        while not (start_tag := _SHEET_DATA_TAG.search(data)):
            chunk = file.read(max(_MIN_READ_BYTES, len(data)))
            require_valid(chunk, "the worksheet has no sheetData element")
            data += chunk
        prefix = start_tag[1]
        self.namespace_prefix = prefix
        self.xml_before_rows = data[: start_tag.start()]
        self.xml_after_rows = data[start_tag.end() :]
        if start_tag[2]:
            self.xml_after_rows = b"</%ssheetData>" % prefix + self.xml_after_rows
        self._row_scanner = _ElementScanner(prefix + b"row")
        self._cell_scanner = _ElementScanner(prefix + b"c")
        # The start of a formula (group 1), a non-empty value or an inline string.
        self._cell_content = re.compile(rb"<%s(?:(f)\b|v>[^<]|v\s|is\b)" % prefix)

    def iter_rows(self) -> Iterator[tuple[int, bytes, bytes]]:
        """Yield (row number, unterminated start tag, content) for each `row` element."""
        data = self.xml_after_rows
        row_number = 0
        while True:
            consumed_size = 0
            for start_tag, content, end_offset in self._row_scanner.iter_elements(data):
                consumed_size = end_offset
                reference = _ROW_REFERENCE.search(start_tag)
                row_number = int(reference[1]) if reference else row_number + 1
                yield row_number, start_tag, content
            data = data[consumed_size:]
            chunk = self._file.read(max(_MIN_READ_BYTES, len(data)))
            if not chunk:
                break
            data += chunk
        self.xml_after_rows = data
        unparsed_rows = data.partition(b"sheetData>")[0]
        require_valid(
            b"<%srow" % self.namespace_prefix not in unparsed_rows, "malformed row element"
        )

    def iter_cells(self, row_content: bytes) -> Iterator[SheetCell]:
        """Yield the cells in the content of a `row` element."""
        column_number = 0
        start_offset = 0
        for start_tag, content, end_offset in self._cell_scanner.iter_elements(row_content):
            reference = _CELL_REFERENCE.search(start_tag)
            column_number = parse_column_letters(reference[1]) if reference else column_number + 1
            style = _STYLE_ATTRIBUTE.search(start_tag)
            content_match = self._cell_content.search(content)
            yield SheetCell(
                column_number=column_number,
                xml=row_content[start_offset:end_offset],
                style=style[0] if style else b"",
                has_value=bool(content_match),
                is_formula=bool(content_match and content_match[1]),
            )
            start_offset = end_offset

    def compile_cell_pattern_after_column(self, column_number: int) -> re.Pattern[bytes]:
        """Return a pattern for any cell that may be to the right of the column `column_number`.

        A cell matches unless its first attribute refers to that column or an earlier one.
        """
        # With no columns, "#" is an alternative that matches no reference.
        letters = b"|".join(map(format_column_letters, range(1, column_number + 1))) or b"#"
        return re.compile(rb'<%sc\b(?! r="(?:%s)[0-9])' % (self.namespace_prefix, letters))

    def iter_annotated_xml(
        self, new_rows: Iterable[NewCells], min_column_number: int
    ) -> Iterator[bytes]:
        """Yield the start tag of `sheetData` and its rows, with the cells of `new_rows` inserted.

        `new_rows` is sorted by row number, and has no cell before the column `min_column_number`.
        A row that the worksheet lacks is created.
        """
        prefix = self.namespace_prefix
        find_later_cell = self.compile_cell_pattern_after_column(min_column_number - 1).search
        row_end_tag = b"</%srow>" % prefix
        fragments = [b"<%ssheetData>" % prefix]
        pending_rows = iter(new_rows)
        # The row number is 0 when no new cells remain.
        pending_number, pending_cells = next(pending_rows, (0, {}))

        def append_pending_row(start_tag: bytes, content: bytes) -> None:
            nonlocal pending_number, pending_cells
            has_later_cells = bool(find_later_cell(content))
            content = self._merge_cells(content, pending_number, pending_cells, has_later_cells)
            fragments.extend((_SPANS_ATTRIBUTE.sub(b"", start_tag), b">", content, row_end_tag))
            pending_number, pending_cells = next(pending_rows, (0, {}))

        for row_number, start_tag, content in self.iter_rows():
            while 0 < pending_number < row_number:
                append_pending_row(b'<%srow r="%d"' % (prefix, pending_number), b"")
            if pending_number == row_number:
                append_pending_row(start_tag, content)
            else:
                fragments.extend((start_tag, b">", content, row_end_tag))
            if len(fragments) > _MAX_BUFFERED_FRAGMENTS:
                yield b"".join(fragments)
                fragments.clear()
        while pending_number:
            append_pending_row(b'<%srow r="%d"' % (prefix, pending_number), b"")
        yield b"".join(fragments)

    def _merge_cells(
        self, content: bytes, row_number: int, new_cells: Mapping[int, bytes], has_later_cells: bool
    ) -> bytes:
        """Return the `content` of a row with `new_cells` in column order.

        Unless `has_later_cells`, they are appended without parsing the row. An overwritten cell
        keeps its style only if it had a value: the style of an empty cell may be a date format.
        """
        template = b'<%sc r="%%s%d"%%s' % (self.namespace_prefix, row_number)
        cells = {
            column_number: template % (format_column_letters(column_number), xml)
            for column_number, xml in new_cells.items()
        }
        if has_later_cells:
            old_cells = list(self.iter_cells(content))
            leading_xml = b""
            trailing_xml = content[sum(len(cell.xml) for cell in old_cells) :]
            for cell in old_cells:
                new_xml = new_cells.get(cell.column_number)
                if new_xml is None:
                    cells[cell.column_number] = cell.xml
                elif cell.has_value and not new_xml.startswith(b" s="):
                    letters = format_column_letters(cell.column_number)
                    require_valid(
                        not cell.is_formula,
                        f"cell {letters.decode()}{row_number} contains a formula",
                    )
                    cells[cell.column_number] = template % (letters, cell.style + new_xml)
        else:
            leading_xml = content.rstrip()
            trailing_xml = content[len(leading_xml) :]
        sorted_cells = [cells[column_number] for column_number in sorted(cells)]
        return b"".join([leading_xml, *sorted_cells, trailing_xml])
