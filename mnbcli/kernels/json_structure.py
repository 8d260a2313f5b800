"""A scan for the boundaries of top-level JSON values, which does not parse them."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.string import memchr

Index: Any = cython.typedef(cython.Py_ssize_t)
Bytes: Any = cython.typedef(cython.const[cython.uchar][::1])

_QUOTE = cython.declare(cython.uchar, 34)
_BACKSLASH = cython.declare(cython.uchar, 92)
_OPENING_BRACE = cython.declare(cython.uchar, 123)
_CLOSING_BRACE = cython.declare(cython.uchar, 125)
# In ASCII, setting this bit turns "[" into "{" and "]" into "}".
_BRACE_BIT = cython.declare(cython.uchar, 0x20)
_INITIAL_CAPACITY = 2**10


def scan_top_level(
    data: Bytes, separator: cython.uchar
) -> tuple[np.ndarray, int | None, int | None]:
    """Return the fields of a `JsonStructure` for `data`, which begins outside a string.

    The scan ends at the first unmatched closing bracket.
    """
    result = np.empty(_INITIAL_CAPACITY, np.intp)
    separator_offsets: Index[::1] = result
    separator_count: Index = 0
    first_value_end: Index = 0
    depth: Index = 0
    position: Index = 0
    byte: cython.uchar
    while position < len(data) and depth >= 0:
        if separator_count == len(separator_offsets):
            result = np.concatenate([result, np.empty_like(result)])
            separator_offsets = result
        with cython.nogil:
            while position < len(data) and depth >= 0 and separator_count < len(separator_offsets):
                byte = data[position]
                if byte == _QUOTE and not _is_escaped(data, position):
                    position = _find_closing_quote(data, position + 1)
                elif byte | _BRACE_BIT == _OPENING_BRACE:
                    depth += 1
                elif byte | _BRACE_BIT == _CLOSING_BRACE:
                    depth -= 1
                    if depth == 0 and not first_value_end:
                        first_value_end = position + 1
                elif byte == separator and depth == 0:
                    separator_offsets[separator_count] = position
                    separator_count += 1
                position += 1
    return result[:separator_count], first_value_end or None, position - 1 if depth < 0 else None


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _find_closing_quote(data: Bytes, position: Index) -> Index:
    """Return the offset of the first unescaped quote from `position` on, or `len(data)`."""
    start: cython.p_const_uchar
    match: cython.p_const_uchar
    while position < len(data):
        start = cython.address(data[position])
        match = cython.cast(cython.p_const_uchar, memchr(start, _QUOTE, len(data) - position))
        if not match:
            break
        position += match - start
        if not _is_escaped(data, position):
            return position
        position += 1
    return len(data)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _is_escaped(data: Bytes, position: Index) -> cython.int:
    """Return whether an odd number of backslashes precedes `position`."""
    start: Index = position
    while start > 0 and data[start - 1] == _BACKSLASH:
        start -= 1
    return (position - start) & 1
