"""Creation of new workbooks with XlsxWriter. A string is never written as a formula or a link."""

import datetime
import io
import re
import tempfile
from collections.abc import Iterable, Mapping
from itertools import chain, islice, zip_longest
from typing import Any

lazy import xlsxwriter

from mnbcli.utils.errors import MnbError, UsageError, check_limit
from mnbcli.utils.message_format import quote_text

# Excel's limits.
MAX_SHEET_ROWS = 2**20
MAX_SHEET_COLUMNS = 2**14
MAX_CELL_CHARACTERS = 2**15 - 1
_MAX_SHEET_NAME_LENGTH = 31

OTHER_FORMATS_HINT = "Write .csv, .jsonl or .parquet instead."

# Column widths are in characters, and are estimated from the first rows.
_WIDTH_SAMPLE_ROWS = 200
_COLUMN_PADDING = 2
_MIN_COLUMN_WIDTH = 8
_MAX_COLUMN_WIDTH = 80
_NUMBER_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
# What Excel forbids in a sheet name: \ * ? : / [ ] and a leading or trailing apostrophe.
_INVALID_SHEET_NAME_CHARACTER = re.compile(r"[\\*?:/\[\]]|^'|'$")
# A constant creation time makes the output reproducible.
_CREATION_TIME = datetime.datetime(2000, 1, 1)


def validate_cell_text(text: str) -> str:
    """Return `text`, or raise MnbError if it is too long for a cell."""
    if len(text) > MAX_CELL_CHARACTERS:
        raise MnbError(
            f"{quote_text(text)} exceeds the limit of {MAX_CELL_CHARACTERS:,} characters in a "
            "workbook cell.",
            OTHER_FORMATS_HINT,
        )
    return text


def validate_column_count(column_count: int) -> None:
    """Raise MnbError if a worksheet cannot have `column_count` columns."""
    check_limit(column_count, MAX_SHEET_COLUMNS, "columns in a workbook", OTHER_FORMATS_HINT)


def validate_row_count(row_count: int) -> None:
    """Raise MnbError if a worksheet cannot have `row_count` rows."""
    check_limit(row_count, MAX_SHEET_ROWS, "rows in a workbook", OTHER_FORMATS_HINT)


def reject_macro_extension(extension: str) -> None:
    """Raise UsageError if `extension`, without its dot, denotes a macro-enabled workbook."""
    if extension == "xlsm":
        raise UsageError(
            "The output is a new workbook with no macros, so it cannot be .xlsm.",
            "Use the file extension .xlsx.",
        )


def build_workbook(
    sheets: Mapping[str, Iterable[list[Any]]], header_row_numbers: Mapping[str, int]
) -> bytes:
    """Return an .xlsx file with the rows of each of `sheets`, by sheet name.

    `header_row_numbers` has the number, from 1, of the row to make bold and freeze. It is 0 or
    absent for a sheet with no header.
    """
    output = io.BytesIO()
    with tempfile.TemporaryDirectory() as temporary_directory:
        options = {"constant_memory": True, "tmpdir": temporary_directory, "remove_timezone": True}
        with xlsxwriter.Workbook(output, options) as workbook:
            workbook.set_properties({"created": _CREATION_TIME})
            formats_by_type = {
                value_type: workbook.add_format({"num_format": number_format})
                for value_type, number_format in _NUMBER_FORMATS.items()
            }
            for name, rows in sheets.items():
                valid_name = _INVALID_SHEET_NAME_CHARACTER.sub("_", name[:_MAX_SHEET_NAME_LENGTH])
                is_duplicate = workbook.get_worksheet_by_name(valid_name) is not None
                worksheet = workbook.add_worksheet(None if is_duplicate else valid_name)
                header_format = workbook.add_format({"bold": True})
                _write_rows(
                    worksheet, rows, header_row_numbers.get(name, 0), formats_by_type, header_format
                )
    return output.getvalue()


def _write_rows(
    worksheet: Any,
    rows: Iterable[list[Any]],
    header_row_number: int,
    formats_by_type: Mapping[Any, Any],
    header_format: Any,
) -> None:
    """Write `rows` to `worksheet`, set the column widths and freeze the header."""
    remaining_rows = iter(rows)
    first_rows = list(islice(remaining_rows, header_row_number + _WIDTH_SAMPLE_ROWS))
    # The preamble above the header does not affect the widths.
    _set_column_widths(worksheet, first_rows[max(header_row_number - 1, 0) :])
    if header_row_number:
        worksheet.freeze_panes(header_row_number, 0)
    for row_index, row in enumerate(chain(first_rows, remaining_rows)):
        validate_column_count(len(row))
        row_format = header_format if row_index + 1 == header_row_number else None
        for column_index, value in enumerate(row):
            if value is None or value == "":
                continue
            if isinstance(value, str):
                worksheet.write_string(
                    row_index, column_index, validate_cell_text(value), row_format
                )
            else:
                cell_format = formats_by_type.get(type(value), row_format)
                worksheet.write(row_index, column_index, value, cell_format)


def _set_column_widths(worksheet: Any, rows: list[list[Any]]) -> None:
    for column_index, values in enumerate(zip_longest(*rows, fillvalue="")):
        max_length = max(len(str(value)) for value in values)
        width = min(max(max_length + _COLUMN_PADDING, _MIN_COLUMN_WIDTH), _MAX_COLUMN_WIDTH)
        worksheet.set_column(column_index, column_index, width)
