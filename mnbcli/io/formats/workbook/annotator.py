"""Annotated copies of workbooks: cells are added to one worksheet, and all else is kept."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain
from typing import Any
from xml.etree.ElementTree import ParseError

from mnbcli.features.batch import Batch
from mnbcli.io.formats.annotation import (
    AnnotationFields,
    AnnotationSchema,
    AnnotationTarget,
    Annotator,
)
from mnbcli.io.formats.delimited.header import TableHeader
from mnbcli.io.formats.delimited.rows import DelimitedRecords
from mnbcli.io.formats.workbook import xlsx
from mnbcli.io.formats.workbook.column_placement import ColumnPlacement
from mnbcli.io.formats.workbook.loader import load_sheets
from mnbcli.io.formats.workbook.package import WorkbookPackage
from mnbcli.io.formats.workbook.reader import WorkbookSource
from mnbcli.io.formats.workbook.sheet import NewCells, SheetXml, serialize_cell_value
from mnbcli.io.formats.workbook.sheet_reader_process import CELL_MODE
from mnbcli.io.paths import ZIP_MAGIC
from mnbcli.utils.errors import MnbError

# A row number in the worksheet, followed by the value of each annotation column.
type AnnotatedRow = tuple[Any, ...]


def create_annotator(target: AnnotationTarget, source: WorkbookSource) -> Annotator:
    """Return the annotator that writes a copy of `source` to `target`.

    A SpreadsheetML package is edited. Any other format becomes a new workbook that has only the
    cell values, as does a filtered copy, in which references to rows would be invalid.
    """
    with _translate_package_errors(source):
        package = WorkbookPackage(source.data) if source.data.startswith(ZIP_MAGIC) else None
    if package and package.is_xml and not target.schema.should_filter_rows:
        return Annotator(_format_batch, partial(_write_edited_package, target, source, package))
    xlsx.reject_macro_extension(target.extension)
    return Annotator(_format_batch, partial(_write_new_workbook, target, source))


def _format_batch(fields: AnnotationFields, batch: Batch) -> list[AnnotatedRow]:
    records = batch.get_raw_records(DelimitedRecords)
    row_numbers = records.get_line_numbers().take(fields.row_indices).tolist()
    return list(zip(row_numbers, *(column.to_list() for column in fields.columns), strict=True))


@contextmanager
def _translate_package_errors(source: WorkbookSource) -> Iterator[None]:
    """Convert the exceptions that a malformed package causes to MnbError."""
    try:
        yield
    except (KeyError, ValueError, ParseError) as error:
        raise MnbError(
            f"Cannot write an annotated copy of {source.name} ({error}).",
            f"Save it again in a spreadsheet application. {xlsx.OTHER_FORMATS_HINT}",
        ) from None


def _write_edited_package(
    target: AnnotationTarget,
    source: WorkbookSource,
    package: WorkbookPackage,
    chunks: Iterable[list[AnnotatedRow]],
) -> None:
    """Write a copy of `package` in which the source's worksheet has the annotation cells."""
    with _translate_package_errors(source):
        replacements = dict(package.build_content_type_replacements(target.extension))
        if None in replacements.values():
            target.warn(
                f"The annotated copy of {source.name} has no macros. Use the file extension .xlsm "
                "to keep them."
            )
        if source.header:
            sheet_part = package.get_sheet_part(source.sheet_name)
            table_parts = package.get_related_parts(sheet_part, "table").values()
            tables = {part_name: package.read_part(part_name) for part_name in table_parts}
            # The worksheet is read twice: to place the columns, and to insert the cells.
            placement = ColumnPlacement.from_sheet(
                SheetXml(package.open_part(sheet_part)),
                source.header,
                target.schema.column_names,
                tables,
            )
            for part_name, xml in placement.modified_tables.items():
                replacements[part_name] = [xml]
            replacements[sheet_part] = _iter_sheet_xml(
                SheetXml(package.open_part(sheet_part)), placement, chain.from_iterable(chunks)
            )
        data = package.copy_with_replacements(replacements)
    target.sink.write_unescaped(data)


def _iter_sheet_xml(
    sheet: SheetXml, placement: ColumnPlacement, rows: Iterable[AnnotatedRow]
) -> Iterator[bytes]:
    """Yield the XML of the annotated worksheet in chunks."""
    new_cells = _iter_new_cells(sheet.namespace_prefix, placement, rows)
    min_column_number = min([*placement.column_numbers, *placement.header_names])
    yield placement.build_sheet_prefix(sheet)
    yield from sheet.iter_annotated_xml(new_cells, min_column_number)
    yield placement.build_sheet_suffix(sheet)


def _iter_new_cells(
    namespace_prefix: bytes, placement: ColumnPlacement, rows: Iterable[AnnotatedRow]
) -> Iterator[NewCells]:
    """Yield the new cells of the header, and then those of each of `rows`."""
    if placement.header_names:
        header_cells = {
            column_number: placement.header_style + serialize_cell_value(namespace_prefix, name)
            for column_number, name in placement.header_names.items()
        }
        yield placement.text_header_range.top, header_cells
    serialize = cache(partial(serialize_cell_value, namespace_prefix))
    for row_number, *values in rows:
        yield row_number, dict(zip(placement.column_numbers, map(serialize, values), strict=True))


def _write_new_workbook(
    target: AnnotationTarget, source: WorkbookSource, chunks: Iterable[list[AnnotatedRow]]
) -> None:
    """Write a new workbook with the cell values of `source` and the annotation cells."""
    sheets = load_sheets(source.data, source.name, CELL_MODE)
    header_row_numbers = {}
    if source.header:
        annotated_rows = list(chain.from_iterable(chunks))
        _annotate_rows(sheets[source.sheet_name], source.header, target.schema, annotated_rows)
        header_row_numbers[source.sheet_name] = source.header.line_number
    if target.schema.should_filter_rows:
        reason = "its rows are filtered"
    else:
        reason = "formatting and formulas are kept only for .xlsx and .xlsm input"
    target.warn(f"The annotated copy of {source.name} has only cell values, because {reason}.")
    target.sink.write_unescaped(xlsx.build_workbook(sheets, header_row_numbers))


def _annotate_rows(
    rows: list[list[Any]],
    header: TableHeader,
    schema: AnnotationSchema,
    annotated_rows: list[AnnotatedRow],
) -> None:
    """Set the annotation cells of `rows` in place, and filter the rows if `schema` requires it."""
    names = [name.strip() for name in header.names]
    names += [""] * (max(map(len, rows)) - len(names))
    names += [name for name in schema.column_names if name not in names]
    column_indices = [names.index(name) for name in schema.column_names]
    header_rows: list[AnnotatedRow] = []
    if header.line_number:
        header_rows.append((header.line_number, *schema.column_names))
    for row_number, *values in [*header_rows, *annotated_rows]:
        row = rows[row_number - 1]
        row += [""] * (len(names) - len(row))
        for column_index, value in zip(column_indices, values, strict=True):
            row[column_index] = value
    if schema.should_filter_rows:
        first_data_index = header.line_number + header.metadata_rows.count(b"\n")
        rows[first_data_index:] = [rows[row_number - 1] for row_number, *_ in annotated_rows]
