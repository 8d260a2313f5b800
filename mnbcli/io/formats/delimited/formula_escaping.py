"""Escaping of spreadsheet formulas (CSV injection) in the serialized bytes of a table.

The positions checked are those of `utils.escaping.escape_formula`: the start of a field, and any
point where a spreadsheet with another delimiter would start a cell. Because the table is the
user's data, a cell is changed only if a spreadsheet would evaluate it. `@name`, `-Kx9_a`, amounts
and telephone numbers are unchanged.
"""

import re
from functools import cache
from typing import NamedTuple

import numpy as np

from mnbcli.io.formats.annotation import ByteEdits, apply_edits
from mnbcli.io.formats.delimited.dialect import Dialect
from mnbcli.utils.arrays import Array, build_byte_mask, find_nonzero, skip_bytes_backward
from mnbcli.utils.escaping import FORMULA_PREFIXES

# A "sign" is a character that can begin a formula: = + - @ or a full-width form of one.
_ASCII_SIGNS = FORMULA_PREFIXES[:4].encode()
_FULL_WIDTH_SIGN = re.compile("|".join(FORMULA_PREFIXES[4:]).encode())
_FULL_WIDTH_LEAD_BYTE = b"\xef"
# The characters of amounts and telephone numbers.
_NUMBER_CHARACTERS = "0123456789 .,'()%-"

# A number with an optional exponent and percent sign, or a cell reference such as $A$1.
_OPERAND = rb"(?:[0-9.]++(?:e[+-]?[0-9]++)?+%?|\$?[a-z]{1,3}\$?[0-9]++)"
# Signs, and then operands joined by operators, with optional parentheses: -A1*(2+3).
_ARITHMETIC_EXPRESSION = re.compile(
    rb"[-+@]++[ (]*+%s(?:[ )]*+[-+*/^&:<>=]++[ (+-]*+%s)*+[ )]*+" % (_OPERAND, _OPERAND),
    re.IGNORECASE,
)
# Anything after "=" is evaluated. After another sign, only arithmetic or this syntax is.
_FORMULA_SYNTAX = re.compile(
    rb"""
      ^[-+@ ]*+ (?: [=(] | \xef\xbc | [\w.]++ [ ]*+ \( )  # "=", "(", a full-width sign or a call
    | [a-z0-9]\(                                          # a function call anywhere
    | \| [^|!]*+ ! [ ]*+ [\w']                            # a DDE link: cmd|' /C calc'!A0
    | ' [!#] \$? \w                                       # a reference to a quoted sheet or file
    | [\w\]] ! \$? [a-z]{1,3} \$? [0-9]                   # a reference such as Sheet1!A1
    """,
    re.IGNORECASE | re.VERBOSE,
)


class _DialectPatterns(NamedTuple):
    """Patterns that depend on the delimiter and the quote character.

    Attributes:
        unquoted_number: A signed number that extends to the end of an unquoted field.
        quoted_number: A signed number that extends to the closing quote of a field.
        opening_quote: The opening quote of a field, after any spaces that the dialect skips.
    """

    unquoted_number: re.Pattern[bytes]
    quoted_number: re.Pattern[bytes]
    opening_quote: re.Pattern[bytes]


def escape_formulas(data: bytes, dialect: Dialect, is_generated_cell: bool = False) -> bytes:
    """Return `data` with the edits of `build_formula_escape_edits` applied."""
    return apply_edits(data, [build_formula_escape_edits(data, dialect, is_generated_cell)])


def build_formula_escape_edits(
    data: bytes, dialect: Dialect, is_generated_cell: bool = False
) -> ByteEdits:
    """Return the edits that insert an apostrophe before each formula in the rows `data`.

    If `is_generated_cell`, `data` is not the user's, and any cell that begins with a sign is
    escaped unless it is a number.
    """
    offsets = np.array(_find_escape_offsets(data, dialect, is_generated_cell), np.intp)
    is_apostrophe_reserved = "'" in (dialect.quote_char, dialect.delimiter, dialect.escape_char)
    escape_prefix = b"`" if is_apostrophe_reserved else b"'"
    return ByteEdits(offsets, offsets, [escape_prefix] * len(offsets))


def _find_escape_offsets(data: bytes, dialect: Dialect, is_generated_cell: bool) -> list[int]:
    """Return the offset of the content of each cell that must be escaped."""
    delimiter = dialect.delimiter.encode()
    quote = (dialect.quote_char or '"').encode()
    sign_offsets, cell_starts, separators = _find_signed_cells(data, delimiter, quote)
    if not len(sign_offsets):
        return []
    masked_buffer = np.frombuffer(dialect.mask_escape_sequences(data), np.uint8)
    unquoted_mask = dialect.are_outside_quotes(masked_buffer, cell_starts)
    field_start_mask = unquoted_mask & build_byte_mask(b"\r\n" + delimiter).take(separators)
    # The table's own delimiter does not start a cell inside a quoted field.
    candidate_mask = unquoted_mask | (separators != delimiter[0])
    columns = (sign_offsets, cell_starts, separators, unquoted_mask, field_start_mask)
    candidates = zip(*(column[candidate_mask].tolist() for column in columns), strict=True)

    patterns = _compile_dialect_patterns(dialect)
    escape_offsets = []
    for sign_offset, cell_start, separator, is_unquoted, is_field_start in candidates:
        opening_quote = None
        if dialect.quote_char and is_field_start and cell_start < sign_offset:
            opening_quote = patterns.opening_quote.match(data, cell_start)
        if opening_quote or not is_unquoted:
            number_pattern = patterns.quoted_number
        else:
            number_pattern = patterns.unquoted_number
        if number_pattern.match(data, sign_offset):
            continue
        cell_pattern = _compile_cell_pattern(
            quote if opening_quote else b"", separator, delimiter if is_unquoted else b""
        )
        cell = cell_pattern.match(data, sign_offset)
        if is_generated_cell or (cell and _is_formula(cell[0])):
            escape_offsets.append(opening_quote.end() if opening_quote else cell_start)
    return escape_offsets


def _find_signed_cells(data: bytes, delimiter: bytes, quote: bytes) -> tuple[Array, Array, Array]:
    """Find the runs of signs that begin a cell under any common delimiter.

    Spaces and quotes may precede a run. Returns the offset of each run, the offset of its cell,
    and the separator byte before the cell.
    """
    buffer = np.frombuffer(data, np.uint8)
    is_sign = buffer == _ASCII_SIGNS[0]
    for sign in _ASCII_SIGNS[1:]:
        is_sign |= buffer == sign
    if _FULL_WIDTH_LEAD_BYTE in data:
        is_sign[[match.start() for match in _FULL_WIDTH_SIGN.finditer(data)]] = True
    sign_offsets = find_nonzero(is_sign[1:] > is_sign[:-1]) + 1
    if is_sign[:1].any():
        sign_offsets = np.append(0, sign_offsets)
    ignored_bytes = (b' "' + quote).replace(delimiter, b"")
    cell_starts = skip_bytes_backward(buffer, sign_offsets, ignored_bytes)
    previous_bytes = np.where(cell_starts > 0, buffer.take(cell_starts - 1, mode="clip"), ord("\n"))
    is_cell_start = build_byte_mask(b",;\t\r\n" + delimiter).take(previous_bytes)
    return sign_offsets[is_cell_start], cell_starts[is_cell_start], previous_bytes[is_cell_start]


def _is_formula(cell: bytes) -> bool:
    """Return whether a spreadsheet would evaluate `cell`, which begins with a sign."""
    return bool(_FORMULA_SYNTAX.search(cell) or _ARITHMETIC_EXPRESSION.fullmatch(cell.rstrip(b'"')))


@cache
def _compile_cell_pattern(quote: bytes, separator: int, delimiter: bytes) -> re.Pattern[bytes]:
    """Return a pattern for the remainder of a cell.

    A cell that `quote` opened ends at its closing quote. Any other ends at a line break or at the
    next `separator`, the byte before the cell; at the start of a line, `delimiter` takes that role.
    """
    if quote:
        return re.compile(b"(?:[^%s]++|%s)*+" % (re.escape(quote), re.escape(2 * quote)))
    terminator = delimiter if separator in b"\r\n" else bytes([separator])
    return re.compile(b"[^%s\r\n]*+" % re.escape(terminator))


@cache
def _compile_dialect_patterns(dialect: Dialect) -> _DialectPatterns:
    quote_char = dialect.quote_char or '"'
    delimiter = re.escape(dialect.delimiter)
    quote = re.escape(quote_char)
    unquoted_number = f"{_build_number_pattern(dialect.delimiter)}(?![^{delimiter}\r\n])"
    quoted_number = f"{_build_number_pattern(quote_char)}{quote}(?!{quote})"
    opening_quote = f" *{quote}" if dialect.should_skip_initial_space else quote
    return _DialectPatterns(
        unquoted_number=re.compile(unquoted_number.encode()),
        quoted_number=re.compile(quoted_number.encode()),
        opening_quote=re.compile(opening_quote.encode()),
    )


def _build_number_pattern(terminator: str) -> str:
    """Return a pattern for a signed number that does not contain `terminator`.

    It matches + or -, then number characters or no-break spaces, then an optional exponent.
    """
    characters = re.escape(_NUMBER_CHARACTERS.replace(terminator, ""))
    return f"[+-](?:[{characters}]|\xa0|\u202f)*+(?:(?<=[0-9])[eE][+-]?[0-9]++)?+"
