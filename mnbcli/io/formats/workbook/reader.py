"""Reading of a worksheet as a delimited table, with the same header and footer detection."""

from typing import NamedTuple

from mnbcli.features.text_buffer import TextBuffer
from mnbcli.io.block_reader import BlockReader, ReaderContext
from mnbcli.io.cell_types import infer_typed_cell
from mnbcli.io.errors import RowSourceName
from mnbcli.io.formats.base import ReaderItems
from mnbcli.io.formats.delimited.block_parser import DelimitedTable
from mnbcli.io.formats.delimited.header import TableHeader, read_header
from mnbcli.io.formats.delimited.reader import iter_table_blocks
from mnbcli.io.formats.layout import SourceLayout
from mnbcli.io.formats.workbook.loader import SAVE_AS_CSV_HINT, load_sheets
from mnbcli.io.formats.workbook.sheet_reader_process import (
    CARRIAGE_RETURN_PLACEHOLDER,
    CELL_SEPARATOR,
    LINE_FEED_PLACEHOLDER,
    TEXT_MODE,
    TYPED_CELL_PREFIX,
)
from mnbcli.io.schema import InputSchema
from mnbcli.io.text_stream import InMemoryStream
from mnbcli.utils import limits
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_list, format_option, quote_text

_MAX_LISTED_SHEETS = 50
_EMPTY_ROW_BYTES = f"{CELL_SEPARATOR}\n ".encode()


class WorkbookSource(NamedTuple):
    """What the annotator needs to copy a workbook.

    Attributes:
        name: The name of the input in messages.
        data: The whole file.
        sheet_name: The worksheet that is read.
        header: The header of that worksheet, or None if every worksheet is empty.
    """

    name: str
    data: bytes
    sheet_name: str
    header: TableHeader | None


class _SheetCandidate(NamedTuple):
    """A worksheet with a valid header. `block_reader` is positioned at its first data row."""

    name: str
    block_reader: BlockReader
    header: TableHeader
    warnings: list[str]


def read_workbook_source(context: ReaderContext) -> ReaderItems[WorkbookSource]:
    """Yield the layout of a workbook, and then the blocks of its selected worksheet."""
    source_name = context.stream.name
    requested_sheet = context.schema.options.sheet
    data = b"".join(
        context.stream.byte_stream.iter_chunks(limits.MAX_WORKBOOK_BYTES, SAVE_AS_CSV_HINT)
    )
    sheets = load_sheets(data, source_name, TEXT_MODE, requested_sheet)
    sheet_texts = {name: text for name, text in sheets.items() if text is not None}
    if requested_sheet is not None and not sheet_texts:
        raise MnbError(
            f"{source_name} has no sheet {quote_text(requested_sheet)}.",
            f"Its sheets are {format_list([*sheets], _MAX_LISTED_SHEETS)}.",
        )
    options = context.schema.options._replace(
        delimiter=CELL_SEPARATOR, quotes=False, escape_char=None, encoding="utf-8"
    )
    schema = context.schema._replace(options=options)
    sheet = _select_sheet(source_name, sheet_texts, schema)
    if sheet is None:
        source = WorkbookSource(source_name, data, sheet_name="", header=None)
        yield SourceLayout(("xlsx",), column_names=[], details=source)
        return

    for warning in sheet.warnings:
        context.warn(warning)
    header = sheet.header._replace(names=list(map(_unescape_cell, sheet.header.names)))
    source = WorkbookSource(source_name, data, sheet_name=sheet.name, header=header)
    yield SourceLayout(("xlsx",), column_names=header.names, details=source, sheet_name=sheet.name)
    table = DelimitedTable(
        source_name=sheet.block_reader.stream.name,
        header=header,
        schema=schema,
        unescape_cell=_unescape_cell,
        parse_typed_cell=_parse_typed_cell,
        unescape_texts=_unescape_texts,
    )
    yield from iter_table_blocks(table, sheet.block_reader, context.max_block_rows, context.warn)


def _select_sheet(
    source_name: str, sheet_texts: dict[str, bytes], schema: InputSchema
) -> _SheetCandidate | None:
    """Return the worksheet that has the required columns and data rows.

    If there is none, raise the header error of the largest invalid worksheet, or else return a
    worksheet with only a header, or else None. Raises MnbError if there are several.
    """
    candidates = []
    errors_by_sheet = {}
    for name, text in sheet_texts.items():
        location = RowSourceName(f"{source_name}, sheet {quote_text(name)}")
        block_reader = BlockReader(InMemoryStream(location, text))
        warnings: list[str] = []
        try:
            if header := read_header(block_reader, schema, CELL_SEPARATOR, warnings.append):
                candidates.append(_SheetCandidate(name, block_reader, header, warnings))
        except MnbError as error:
            errors_by_sheet[name] = error

    eligible_sheets = [
        sheet for sheet in candidates if sheet.block_reader.buffer.strip(_EMPTY_ROW_BYTES)
    ]
    if schema.requirements.allows_unlabelled:
        unlabelled_sheets = [
            sheet for sheet in eligible_sheets if not sheet.header.columns.label_indices
        ]
        eligible_sheets = unlabelled_sheets or eligible_sheets
    if len(eligible_sheets) > 1:
        names = format_list([sheet.name for sheet in eligible_sheets], _MAX_LISTED_SHEETS)
        raise MnbError(
            f"{source_name} has more than one readable sheet: {names}.",
            f"Pass {format_option('sheet', 'NAME')} to select one.",
        )
    if eligible_sheets:
        return eligible_sheets[0]
    if errors_by_sheet:
        largest_name = max(errors_by_sheet, key=lambda name: len(sheet_texts[name]))
        message, hint = errors_by_sheet[largest_name].template_parts
        if len(sheet_texts) > 1:
            names = format_list([*sheet_texts], _MAX_LISTED_SHEETS)
            hint += f" The sheets are {names}; pass {format_option('sheet')} to select one."
        raise MnbError(message, hint)
    return candidates[0] if candidates else None


def _unescape_cell(cell: str) -> str:
    """Remove the type prefix of a `TEXT_MODE` cell, and restore its line breaks."""
    return (
        cell.removeprefix(TYPED_CELL_PREFIX)
        .replace(LINE_FEED_PLACEHOLDER, "\n")
        .replace(CARRIAGE_RETURN_PLACEHOLDER, "\r")
    )


def _unescape_texts(texts: TextBuffer) -> TextBuffer:
    """Apply `_unescape_cell` to all of `texts`, each of which ends with a NUL."""
    data = texts.data.replace(LINE_FEED_PLACEHOLDER.encode(), b"\n")
    data = data.replace(CARRIAGE_RETURN_PLACEHOLDER.encode(), b"\r")
    prefix = TYPED_CELL_PREFIX.encode()
    if prefix not in data:
        return texts._replace(data=data)
    data = data.removeprefix(prefix).replace(b"\0" + prefix, b"\0")
    return TextBuffer.from_terminated(data, b"\0", texts.column_count)


def _parse_typed_cell(cell: str) -> str:
    """Return a `TEXT_MODE` cell as a string whose class records the type of the cell."""
    if cell.startswith(TYPED_CELL_PREFIX):
        return infer_typed_cell(cell.removeprefix(TYPED_CELL_PREFIX))
    return _unescape_cell(cell)
