"""A script that reads a workbook from stdin, and pickles its worksheets to stdout.

Usage: sheet_reader_process.py MAX_MEMORY_BYTES MODE [SHEET]

calamine stores a worksheet as a dense rectangle, and aborts the process if the allocation fails.
One distant cell can require gigabytes, so calamine runs in a subprocess with a memory limit.
"""

import datetime
import io
import pickle
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

lazy import python_calamine

# In TEXT_MODE a worksheet is delimited text with one line per row. In CELL_MODE it is a list of
# rows of Python values.
TEXT_MODE = "text"
CELL_MODE = "cells"

# The control characters that TEXT_MODE reserves.
CELL_SEPARATOR = "\x1f"
LINE_FEED_PLACEHOLDER = "\x1e"
CARRIAGE_RETURN_PLACEHOLDER = "\x1d"
TYPED_CELL_PREFIX = "\x1c"  # marks a cell that is not a string; `str.strip` removes it
_RESERVED_TO_SPACE = {
    ord(character): " "
    for character in (
        CELL_SEPARATOR,
        LINE_FEED_PLACEHOLDER,
        CARRIAGE_RETURN_PLACEHOLDER,
        TYPED_CELL_PREFIX,
    )
}

# The name of the only worksheet of a new workbook, which is read whichever sheet is requested.
DEFAULT_SHEET_NAME = "mnbcli"


def _format_typed_cell(cell: Any) -> str:
    """Return a number, boolean, date or time as text."""
    if isinstance(cell, float):
        is_int64 = cell.is_integer() and abs(cell) < 2**63
        return str(int(cell)) if is_int64 else f"{cell:.15g}"
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ")
    return str(cell)


def _serialize_row(row: list[Any]) -> bytes:
    """Return `row` as one line. Reserved characters that would corrupt it become spaces."""
    line = CELL_SEPARATOR.join(
        [
            cell if type(cell) is str else TYPED_CELL_PREFIX + _format_typed_cell(cell)
            for cell in row
        ]
    )
    if (
        # Searching each cell is many times faster than counting the separators of the line.
        any(CELL_SEPARATOR in cell for cell in row if type(cell) is str)
        or LINE_FEED_PLACEHOLDER in line
        or CARRIAGE_RETURN_PLACEHOLDER in line
    ):
        return _serialize_row(
            [cell.translate(_RESERVED_TO_SPACE) if type(cell) is str else cell for cell in row]
        )
    line = line.replace("\n", LINE_FEED_PLACEHOLDER).replace("\r", CARRIAGE_RETURN_PLACEHOLDER)
    return (line + "\n").encode()


def _iter_rows(workbook: Any, sheet_name: str) -> Iterator[list[Any]]:
    """Yield the rows of a worksheet, starting at cell A1."""
    sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
    if not sheet.start:
        return
    # `iter_rows` includes the empty rows above the first cell, but not the columns before it.
    _, first_column_index = sheet.start
    padding = [""] * first_column_index
    for row in sheet.iter_rows():
        yield padding + row


def _match_sheet_names(names: list[str], requested_sheet: str) -> list[str]:
    """Return the `names` that `requested_sheet` selects, by name or else by number from 1."""
    if names == [DEFAULT_SHEET_NAME]:
        return names
    requested_name = requested_sheet.strip().casefold()
    if matches := [name for name in names if name.strip().casefold() == requested_name]:
        return matches
    return [name for number, name in enumerate(names, 1) if str(number) == requested_sheet]


def _read_sheets(mode: str, requested_sheet: str | None) -> dict[str, Any]:
    """Return every worksheet of the workbook on stdin, by name.

    TEXT_MODE reads `requested_sheet`, or else the visible worksheets. The others are None.
    """
    workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    worksheets = [
        sheet
        for sheet in workbook.sheets_metadata
        if sheet.typ == python_calamine.SheetTypeEnum.WorkSheet
    ]
    sheets: dict[str, Any] = dict.fromkeys(sheet.name for sheet in worksheets)
    if mode == CELL_MODE:
        return {name: list(_iter_rows(workbook, name)) for name in sheets}
    if requested_sheet is None:
        visible = python_calamine.SheetVisibleEnum.Visible
        selected_names = [sheet.name for sheet in worksheets if sheet.visible == visible]
    else:
        selected_names = _match_sheet_names(list(sheets), requested_sheet)
    for name in selected_names:
        # Unlike `bytes.join`, this does not keep a second copy of every row.
        text = io.BytesIO()
        text.writelines(map(_serialize_row, _iter_rows(workbook, name)))
        sheets[name] = text.getvalue()
    return sheets


def _run_script(max_memory_bytes: str, mode: str, requested_sheet: str | None = None) -> None:
    """Pickle the worksheets, or else an error message, to stdout."""
    resource_limits = {resource.RLIMIT_AS: int(max_memory_bytes), resource.RLIMIT_CORE: 0}
    for resource_id, limit in resource_limits.items():
        with suppress(ValueError, OSError):
            resource.setrlimit(resource_id, (limit, limit))
    result: dict[str, Any] | str
    try:
        result = _read_sheets(mode, requested_sheet)
    except MemoryError:
        raise
    except BaseException as error:  # A Rust panic is not an Exception.
        result = str(error)
    pickle.dump(result, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)


if __name__ == "__main__":
    _run_script(*sys.argv[1:])
