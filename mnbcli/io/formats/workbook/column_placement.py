"""Placement of annotation columns in a worksheet, and updates to the XML that refers to columns.

The updated elements are `dimension`, `cols` and `autoFilter`, and the table definition part.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from mnbcli.io.formats.delimited.header import TableHeader
from mnbcli.io.formats.workbook.sheet import (
    SheetXml,
    escape_xml_text,
    format_column_letters,
    parse_column_letters,
)
from mnbcli.io.formats.workbook.xlsx import MAX_SHEET_ROWS, validate_column_count

_NEW_COLUMN_WIDTH = 17  # in characters
# The attribute `ref`, such as A1, $A$1:$C$9 or A:C. The groups are the text up to the opening
# quote, and the left column, top row, right column and bottom row.
_REF_ATTRIBUTE = rb"""(\sref=["'])\$?([A-Z]+)\$?(\d*)(?::\$?([A-Z]+)\$?(\d*))?"""
# The `cols` element. The group is its content, unless it is an empty element.
_COLS_ELEMENT = re.compile(rb"(?s)<(?:\w+:)?cols\s*(?:/>|>(.*?)</(?:\w+:)?cols\s*>)")
# A `col` tag. The groups are the text up to the end of its name, and its attributes.
_COL_TAG = re.compile(rb"(<(?:\w+:)?col\b)([^>]*?)/?>")
# The attribute `min` or `max` of a `col` tag. The groups are its name and its value.
_COL_BOUND_ATTRIBUTE = re.compile(rb"""\s(min|max)=["'](\d+)["']""")
# An attribute of a table that has no header row, or whose columns come from a query or an XML map.
_FIXED_TABLE_ATTRIBUTE = re.compile(rb"""\sheaderRowCount=["']0|\stableType=["'](?:query|xml)""")
# A `tableColumn` tag up to its attribute `id`. The group is the id.
_TABLE_COLUMN_ID = re.compile(rb"""<(?:\w+:)?tableColumn\b[^>]*?\sid=["'](\d+)""")
# The end tag of `tableColumns`. The group is its namespace prefix.
_TABLE_COLUMNS_END_TAG = re.compile(rb"</(\w+:|)tableColumns")
# A `tableColumns` tag up to its attribute `count`. The group is the text before the value.
_TABLE_COLUMN_COUNT = re.compile(rb"""(tableColumns\b[^>]*?\scount=["'])\d+""")


class CellRange(NamedTuple):
    """A rectangle of cells. The bounds are inclusive column and row numbers, from 1."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def from_match(cls, match: re.Match[bytes]) -> CellRange:
        """Return the range of a match of a pattern that ends with `_REF_ATTRIBUTE`."""
        left, top, right, bottom = match.groups()[-4:]
        return cls(
            left=parse_column_letters(left),
            top=int(top or 1),
            right=parse_column_letters(right or left),
            bottom=int(bottom or top or MAX_SHEET_ROWS),
        )

    @classmethod
    def from_cell(cls, column_number: int, row_number: int) -> CellRange:
        """Return the range of a single cell."""
        return cls(left=column_number, top=row_number, right=column_number, bottom=row_number)

    def has_overlap(self, cell_range: CellRange) -> bool:
        """Return whether this range and `cell_range` have a cell in common."""
        has_common_column = self.left <= cell_range.right and cell_range.left <= self.right
        has_common_row = self.top <= cell_range.bottom and cell_range.top <= self.bottom
        return has_common_column and has_common_row


@dataclass(frozen=True)
class ColumnPlacement:
    """The position of the annotation columns in a worksheet. Columns are numbered from 1.

    Attributes:
        column_numbers: The column of each annotation name, whether existing or new.
        new_columns: The columns of the annotation names that the header lacks.
        header_names: The names to write in empty header cells, by column.
        header_style: The style attribute for those cells.
        text_header_range: The header cell of the text column.
        modified_tables: The new XML of each table definition that is extended, by part name.
    """

    column_numbers: list[int]
    new_columns: range
    header_names: dict[int, str]
    header_style: bytes
    text_header_range: CellRange
    modified_tables: dict[str, bytes]

    @classmethod
    def from_sheet(
        cls,
        sheet: SheetXml,
        header: TableHeader,
        annotation_names: Sequence[str],
        tables: dict[str, bytes],
    ) -> ColumnPlacement:
        """Place the new columns in the first sufficient run of free columns after the data.

        `tables` has the XML of the worksheet's table definitions, by part name. The table that
        contains the data is extended if possible. This consumes the rows of `sheet`.
        """
        header_row = header.line_number
        text_header_range = CellRange.from_cell(header.columns.primary_index + 1, header_row)
        # The first of several columns with the same name is used.
        columns_by_name: dict[str, int] = {}
        for column_number, name in enumerate(header.names, 1):
            columns_by_name.setdefault(name.strip(), column_number)
        new_names = [name for name in annotation_names if name not in columns_by_name]

        table_ranges = _parse_table_ranges(tables)
        table_part = _find_data_table(table_ranges, text_header_range)
        table_range = table_ranges.pop(table_part) if table_part else None
        if table_range:
            last_column = table_range.right
        else:
            named_columns = [number for name, number in columns_by_name.items() if name]
            last_column = max([text_header_range.left, *named_columns])

        usage = _SheetUsage(set(), b"", [])
        if new_names:
            usage = _scan_sheet_usage(sheet, header_row, last_column)
        reserved_ranges = [*usage.reserved_ranges, *table_ranges.values()]
        occupied_columns = usage.occupied_columns.union(
            *(
                range(reserved.left, reserved.right + 1)
                for reserved in reserved_ranges
                if reserved.bottom >= header_row
            )
        )
        new_columns = _find_free_columns(occupied_columns, last_column + 1, len(new_names))
        header_names = dict(zip(new_columns, new_names, strict=True))

        modified_tables = {}
        if table_part and table_range and new_columns:
            added_range = table_range._replace(left=last_column + 1, right=new_columns[-1])
            is_fixed = _FIXED_TABLE_ATTRIBUTE.search(tables[table_part])
            if not is_fixed and not any(map(added_range.has_overlap, reserved_ranges)):
                # A table is contiguous, so it gains the columns in between, and each needs a name.
                gap_names = []
                for number in range(last_column + 1, new_columns.start):
                    name = header.names[number - 1] if number <= len(header.names) else ""
                    if not name:
                        name = f"Column{number}"
                        header_names[number] = name
                    gap_names.append(name)
                added_names = [*gap_names, *new_names]
                old_names = header.names[table_range.left - 1 : last_column]
                if _are_names_unique([*old_names, *added_names]):
                    modified_tables[table_part] = _add_table_columns(
                        tables[table_part], added_names, added_range.right
                    )
        return cls(
            column_numbers=[
                columns_by_name.get(name) or new_columns[new_names.index(name)]
                for name in annotation_names
            ],
            new_columns=new_columns,
            header_names=header_names if header_row else {},
            header_style=usage.header_style,
            text_header_range=text_header_range,
            modified_tables=modified_tables,
        )

    def build_sheet_prefix(self, sheet: SheetXml) -> bytes:
        """Return the XML before the rows, with the new `dimension` and column widths."""
        if not self.new_columns:
            return sheet.xml_before_rows
        xml = _extend_ranges(sheet.xml_before_rows, b"dimension", self.new_columns[-1])
        prefix = sheet.namespace_prefix
        old_cols = _COLS_ELEMENT.search(xml)
        old_content = old_cols[1] if old_cols and old_cols[1] else b""
        col_elements = list(_iter_cols_excluding(old_content, self.new_columns))
        template = b'<%scol min="%d" max="%d" width="%d" customWidth="1"/>'
        col_elements += [
            (number, template % (prefix, number, number, _NEW_COLUMN_WIDTH))
            for number in self.new_columns
        ]
        content = b"".join(element for _, element in sorted(col_elements))
        new_cols = b"<%scols>%s</%scols>" % (prefix, content, prefix)
        if old_cols:
            return xml[: old_cols.start()] + new_cols + xml[old_cols.end() :]
        return xml + new_cols

    def build_sheet_suffix(self, sheet: SheetXml) -> bytes:
        """Return the XML after the rows, with the data's `autoFilter` extended to the new columns.

        Otherwise, sorting would separate the rows from their predictions.
        """
        if not self.new_columns:
            return sheet.xml_after_rows
        return _extend_ranges(
            sheet.xml_after_rows, b"autoFilter", self.new_columns[-1], self.text_header_range
        )


class _SheetUsage(NamedTuple):
    """The contents of a worksheet that constrain new columns.

    Attributes:
        occupied_columns: Includes each column after the data with a value in or below the header.
        header_style: The style attribute of the last header cell of the data.
        reserved_ranges: Merged cells and header formulas, which a table must not include.
    """

    occupied_columns: set[int]
    header_style: bytes
    reserved_ranges: list[CellRange]


def _scan_sheet_usage(sheet: SheetXml, header_row: int, last_column: int) -> _SheetUsage:
    """Scan the rows of `sheet`, whose data ends at the column `last_column`."""
    occupied_columns = set()
    header_style = b""
    reserved_ranges = []
    find_later_cell = sheet.compile_cell_pattern_after_column(last_column).search
    for row_number, _, content in sheet.iter_rows():
        is_header = row_number == header_row
        if not is_header and (row_number < header_row or not find_later_cell(content)):
            continue
        for cell in sheet.iter_cells(content):
            if not cell.has_value:
                continue
            occupied_columns.add(cell.column_number)
            if is_header and cell.column_number <= last_column:
                header_style = cell.style
            elif is_header and cell.is_formula:
                reserved_ranges.append(CellRange.from_cell(cell.column_number, header_row))
    merged_cells = _compile_range_pattern(b"mergeCell").finditer(sheet.xml_after_rows)
    reserved_ranges.extend(map(CellRange.from_match, merged_cells))
    return _SheetUsage(occupied_columns, header_style, reserved_ranges)


def _compile_range_pattern(tag_names: bytes) -> re.Pattern[bytes]:
    """Return a pattern for a tag up to its `ref`. `tag_names` are separated by "|".

    Group 1 is the text before the attribute, and the others are those of `_REF_ATTRIBUTE`.
    """
    return re.compile(rb"(<(?:\w+:)?(?:%s)\b[^>]*?)%s" % (tag_names, _REF_ATTRIBUTE))


def _parse_table_ranges(tables: dict[str, bytes]) -> dict[str, CellRange]:
    """Return the range of each table definition, by part name."""
    pattern = _compile_range_pattern(b"table")
    return {
        part_name: CellRange.from_match(match)
        for part_name, xml in tables.items()
        if (match := pattern.search(xml))
    }


def _find_data_table(table_ranges: dict[str, CellRange], header_cell: CellRange) -> str | None:
    """Return the part name of the table whose first row contains `header_cell`, or None."""
    for part_name, table_range in table_ranges.items():
        if table_range.top == header_cell.top and table_range.has_overlap(header_cell):
            return part_name
    return None


def _find_free_columns(occupied_columns: set[int], min_column: int, column_count: int) -> range:
    """Return the first `column_count` consecutive free columns from `min_column` onwards."""
    candidates = (range(start, start + column_count) for start in count(min_column))
    free_columns = next(filter(occupied_columns.isdisjoint, candidates))
    validate_column_count(free_columns.stop - 1)
    return free_columns


def _are_names_unique(names: Sequence[str]) -> bool:
    """Return whether `names` are distinct when case is ignored, as a table requires."""
    return len({name.casefold() for name in names}) == len(names)


def _extend_ranges(
    xml: bytes, tag_names: bytes, last_column: int, required_overlap: CellRange | None = None
) -> bytes:
    """Extend the `ref` of each of the tags `tag_names` to the column `last_column`.

    With `required_overlap`, only the ranges that overlap it are extended.
    """

    def extend_range(match: re.Match[bytes]) -> bytes:
        cell_range = CellRange.from_match(match)
        is_unrelated = required_overlap is not None and not cell_range.has_overlap(required_overlap)
        if cell_range.right >= last_column or is_unrelated:
            return match[0]
        top_left = b"%s%d" % (format_column_letters(cell_range.left), cell_range.top)
        bottom_right = b"%s%d" % (format_column_letters(last_column), cell_range.bottom)
        return match[1] + match[2] + top_left + b":" + bottom_right

    return _compile_range_pattern(tag_names).sub(extend_range, xml)


def _iter_cols_excluding(content: bytes, excluded_columns: range) -> Iterator[tuple[int, bytes]]:
    """Yield (first column, XML) for each `col` in `content`, split around `excluded_columns`."""
    for tag in _COL_TAG.finditer(content):
        tag_start, attributes = tag.groups()
        bounds = {name: int(value) for name, value in _COL_BOUND_ATTRIBUTE.findall(attributes)}
        remaining_attributes = _COL_BOUND_ATTRIBUTE.sub(b"", attributes)
        left_span = bounds[b"min"], min(bounds[b"max"], excluded_columns.start - 1)
        right_span = max(bounds[b"min"], excluded_columns.stop), bounds[b"max"]
        for first, last in (left_span, right_span):
            if first <= last:
                xml = b'%s min="%d" max="%d"%s/>' % (tag_start, first, last, remaining_attributes)
                yield first, xml


def _add_table_columns(table_xml: bytes, names: Sequence[str], last_column: int) -> bytes:
    """Return a table definition with the columns `names` appended, ending at `last_column`."""
    column_ids = [int(column_id) for column_id in _TABLE_COLUMN_ID.findall(table_xml)]

    def insert_columns(end_tag: re.Match[bytes]) -> bytes:
        elements = []
        for column_id, name in enumerate(names, max(column_ids, default=0) + 1):
            # XML normalizes a line feed in an attribute to a space.
            escaped_name = escape_xml_text(name).replace(b"\n", b"_x000a_")
            elements.append(
                b'<%stableColumn id="%d" name="%s"/>' % (end_tag[1], column_id, escaped_name)
            )
        return b"".join(elements) + end_tag[0]

    table_xml = _extend_ranges(table_xml, b"table|autoFilter", last_column)
    table_xml = _TABLE_COLUMNS_END_TAG.sub(insert_columns, table_xml)
    return _TABLE_COLUMN_COUNT.sub(rb"\g<1>%d" % (len(column_ids) + len(names)), table_xml)
