"""Passes over a whole block of input: counting of bytes and lines, and UTF-8 validation."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memchr

Index: Any = cython.typedef(cython.Py_ssize_t)
Bytes: Any = cython.typedef(cython.const[cython.uchar][::1])
Offsets: Any = cython.typedef(cython.const[int32_t][::1])

_LF = cython.declare(cython.uchar, 10)
_CR = cython.declare(cython.uchar, 13)
# A count over a chunk fits in one byte, so the compiler adds 16 comparisons per instruction.
_CHUNK_BYTES = cython.declare(Index, 240)
_ASCII_CHUNK_BYTES = cython.declare(Index, 128)


def count_byte(data: Bytes, byte: cython.uchar) -> int:
    """Return the number of occurrences of `byte`, several times faster than `bytes.count`."""
    count: Index = 0
    start: Index = 0
    index: Index
    chunk: cython.p_const_uchar
    chunk_count: cython.uchar
    with cython.nogil:
        while start < len(data):
            chunk = cython.address(data[start])
            chunk_count = 0
            # The loop ends at `len(data)`. A bounds check would prevent its vectorization.
            for index in range(min(_CHUNK_BYTES, len(data) - start)):
                chunk_count += chunk[index] == byte
            count += chunk_count
            start += _CHUNK_BYTES
    return count


def count_line_ends(data: Bytes) -> int:
    """Return the number of LF, CRLF and CR terminators in `data`, including a final CR."""
    if len(data) and not memchr(cython.address(data[0]), _CR, len(data)):
        return count_byte(data, _LF)
    count: Index
    with cython.nogil:
        count = _count_line_ends(data, 0, len(data))
    return count


def count_lines_before(data: Bytes, offsets: Offsets) -> np.ndarray:
    """Return the number of lines in `data[:offset]` for each of the sorted `offsets`.

    Each offset is the start of a line, or `len(data)`. An unterminated last line is counted.
    """
    result = np.empty(len(offsets), np.intp)
    counts: Index[::1] = result
    count: Index = 0
    start: Index = 0
    index: Index
    with cython.nogil:
        for index in range(len(offsets)):
            if offsets[index] > start:
                count += _count_line_ends(data, start, offsets[index])
                start = offsets[index]
                if data[start - 1] != _LF and data[start - 1] != _CR:
                    count += 1
            counts[index] = count
    return result


def is_valid_utf8(data: Bytes) -> bool:
    """Return whether `data.decode()` would succeed (The Unicode Standard, table 3-7)."""
    position: Index = 0
    length: Index = 1
    chunk: cython.p_const_uchar
    chunk_end: Index
    index: Index
    combined_bits: cython.uchar
    with cython.nogil:
        while position < len(data) and length:
            chunk = cython.address(data[position])
            chunk_end = min(position + _ASCII_CHUNK_BYTES, len(data))
            combined_bits = 0
            # The loop ends at `len(data)`. A bounds check would prevent its vectorization.
            for index in range(chunk_end - position):
                combined_bits |= chunk[index]
            if combined_bits < 0x80:
                position = chunk_end
            while position < chunk_end and length:
                length = _get_sequence_length(cython.address(data[position]), len(data) - position)
                position += length
    return length > 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _count_line_ends(data: Bytes, start: Index, end: Index) -> Index:
    """Return the number of line terminators in `data[start:end]`, including a final CR."""
    if start == end:
        return 0
    last: Index = end - 1
    count: Index = data[last] == _LF or data[last] == _CR
    index: Index
    chunk: cython.p_const_uchar
    chunk_count: cython.uchar
    while start < last:
        chunk = cython.address(data[start])
        chunk_count = 0
        # The loop reads up to `data[last]`, which is checked above. A bounds check, `and` or `or`
        # would prevent its vectorization.
        for index in range(min(_CHUNK_BYTES, last - start)):
            chunk_count += (chunk[index] == _LF) | (
                (chunk[index] == _CR) & (chunk[index + 1] != _LF)
            )
        count += chunk_count
        start += _CHUNK_BYTES
    return count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _get_sequence_length(sequence: cython.p_const_uchar, max_length: Index) -> Index:
    """Return the length of the valid UTF-8 sequence of at most `max_length` bytes, or 0."""
    lead: cython.uchar = sequence[0]
    if lead < 0x80:
        return 1
    length: Index = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if not 0xC2 <= lead <= 0xF4 or length > max_length:
        return 0
    # The second byte excludes overlong forms, surrogates, and code points above U+10FFFF.
    minimum: cython.uchar = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    maximum: cython.uchar = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    if not minimum <= sequence[1] <= maximum:
        return 0
    index: Index
    for index in range(2, length):
        if sequence[index] & 0xC0 != 0x80:
            return 0
    return length
