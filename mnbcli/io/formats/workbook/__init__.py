"""Spreadsheet workbooks (OOXML, XLS and OpenDocument): one document per row of one worksheet."""

from typing import IO

from mnbcli.io.formats.base import FileFormat
from mnbcli.io.formats.typed_output import TypedFormatter, flatten_value, iter_row_groups
from mnbcli.io.paths import OLE_MAGIC, ZIP_MAGIC
from mnbcli.io.sink import Sink
lazy from mnbcli.io.formats.workbook.annotator import create_annotator
lazy from mnbcli.io.formats.workbook.reader import WorkbookSource, read_workbook_source
lazy from mnbcli.io.formats.workbook.sheet_reader_process import DEFAULT_SHEET_NAME
lazy from mnbcli.io.formats.workbook.xlsx import build_workbook, validate_row_count


class WorkbookFormatter(TypedFormatter):
    """Formats records as a new .xlsx workbook with one worksheet."""

    max_cell_length = 20_000

    def convert_spool(self, spool: IO[bytes], sink: Sink) -> None:
        """Write the rows in `spool` to `sink` as a workbook."""
        validate_row_count(sum(1 for _ in spool))
        spool.seek(0)
        rows = (list(map(flatten_value, row)) for group in iter_row_groups(spool) for row in group)
        header_row_number = 1 if self.has_header else 0
        sink.write_unescaped(
            build_workbook({DEFAULT_SHEET_NAME: rows}, {DEFAULT_SHEET_NAME: header_row_number})
        )


WORKBOOK_FORMAT: FileFormat[WorkbookSource] = FileFormat(
    name="xlsx",
    extensions=(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    reader=lambda context: read_workbook_source(context),
    annotator_factory=lambda target, source: create_annotator(target, source),
    formatter_class=WorkbookFormatter,
    has_exclusive_extensions=True,
    has_columns=True,
    has_labels=True,
    magic_bytes=(ZIP_MAGIC, OLE_MAGIC),
)
