"""String subclasses that record the type that a cell had in its source."""

from mnbcli.utils.escaping import is_number_literal


class NumberCell(str):
    """A number as its source literal, so that 1.10 and integers of any length are preserved."""


class BooleanCell(str):
    """A spreadsheet's TRUE or FALSE, written as a boolean in formats that have that type."""


class DateTimeCell(str):
    """An ISO 8601 date or time, written as a date or time in formats that have those types."""


def infer_typed_cell(cell: str) -> str:
    """Return `cell`, which was not a string in its source, as a boolean, number or date cell."""
    if cell in ("TRUE", "FALSE"):
        return BooleanCell(cell)
    return NumberCell(cell) if is_number_literal(cell) else DateTimeCell(cell)
