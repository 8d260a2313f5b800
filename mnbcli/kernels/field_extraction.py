"""Conversion of selected fields to strings, or to the buffer that the tokenizer reads.

Field i is `contents[offsets[i]:offsets[i + 1]]`. A negative index selects an empty field.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.bytes import PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cython.cimports.cpython.unicode import PyUnicode_DecodeUTF8
from cython.cimports.libc.stdint import int32_t, uint32_t
from cython.cimports.libc.string import memchr, memcmp, memcpy

Index: Any = cython.typedef(cython.Py_ssize_t)
Bytes: Any = cython.typedef(cython.const[cython.uchar][::1])
Offsets: Any = cython.typedef(cython.const[int32_t][::1])
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])

_SPACE = cython.declare(cython.char, 32)
_MAX_BYTES_PER_CHARACTER = cython.declare(Index, 4)
_MAX_CACHED_FIELD_BYTES = cython.declare(Index, 64)
_MAX_CACHE_SLOTS = cython.declare(Index, 2**12)


def decode_fields(contents: Bytes, offsets: Offsets, indices: Indices) -> list[str]:
    """Return the fields at `indices` as strings, with U+FFFD for invalid UTF-8.

    A direct-mapped cache makes most equal short fields, such as labels, the same object.
    """
    slot_count: Index = 1
    while slot_count < min(len(indices), _MAX_CACHE_SLOTS):
        slot_count *= 2
    # For each hash value, the latest position in `indices` that had it.
    cached_positions: Index[::1] = np.full(slot_count, -1, np.intp)
    strings: list[str] = []
    position: Index
    for position in range(len(indices)):
        length: Index = _get_field_length(contents, offsets, indices[position])
        if length == 0:
            strings.append("")
            continue
        field: cython.p_const_uchar = cython.address(contents[offsets[indices[position]]])
        if length <= _MAX_CACHED_FIELD_BYTES:
            slot: Index = _hash_field(field, length) & (slot_count - 1)
            cached_position: Index = cached_positions[slot]
            cached_positions[slot] = position
            if cached_position >= 0:
                cached_index: Index = indices[cached_position]
                if _get_field_length(contents, offsets, cached_index) == length and not memcmp(
                    cython.address(contents[offsets[cached_index]]), field, length
                ):
                    strings.append(strings[cached_position])
                    continue
        strings.append(PyUnicode_DecodeUTF8(cython.cast(cython.p_char, field), length, "replace"))
    return strings


def get_short_field_mask(
    contents: Bytes, offsets: Offsets, indices: Indices, max_length: Index
) -> np.ndarray:
    """Return whether each of the UTF-8 fields at `indices` has at most `max_length` characters."""
    result = np.ones(len(indices), np.uint8)
    is_short: cython.uchar[::1] = result
    position: Index
    size: Index
    offset: Index
    character_count: Index
    with cython.nogil:
        for position in range(len(indices)):
            size = _get_field_length(contents, offsets, indices[position])
            if size > _MAX_BYTES_PER_CHARACTER * max_length:
                is_short[position] = False
            elif size > max_length:
                character_count = 0
                for offset in range(offsets[indices[position]], offsets[indices[position] + 1]):
                    character_count += contents[offset] & 0xC0 != 0x80
                    if character_count > max_length:
                        break
                is_short[position] = character_count <= max_length
    return result.view(bool)


def join_fields(contents: Bytes, offsets: Offsets, indices: Indices) -> tuple[bytes, np.ndarray]:
    """Return the fields at `indices`, each followed by a NUL, and the offset of each NUL.

    A NUL within a field becomes a space.
    """
    result_ends = np.empty(len(indices), np.intp)
    ends: Index[::1] = result_ends
    size: Index = 0
    position: Index
    with cython.nogil:
        for position in range(len(indices)):
            size += _get_field_length(contents, offsets, indices[position])
            ends[position] = size
            size += 1
    result = PyBytes_FromStringAndSize(cython.NULL, size)
    output: cython.p_char = PyBytes_AS_STRING(result)
    start: Index = 0
    length: Index
    index: Index
    with cython.nogil:
        # The first loop has checked the range of each field, and `output` has their total size.
        for position in range(len(indices)):
            length = ends[position] - start
            if length:
                memcpy(output + start, cython.address(contents[offsets[indices[position]]]), length)
                if memchr(output + start, 0, length):
                    for index in range(start, start + length):
                        output[index] = output[index] or _SPACE
            output[start + length] = 0
            start += length + 1
    return result, result_ends


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _get_field_length(contents: Bytes, offsets: Offsets, index: Index) -> Index:
    """Return the length of a field. Raise IndexError unless it is within `contents`."""
    if index < 0:
        return 0
    if not 0 <= offsets[index] <= offsets[index + 1] <= len(contents):
        raise IndexError(f"Field {index} is not within contents.")
    return offsets[index + 1] - offsets[index]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _hash_field(field: cython.p_const_uchar, length: Index) -> uint32_t:
    """Return the djb2 hash of the `length` bytes at `field`."""
    value: uint32_t = 5381
    index: Index
    for index in range(length):
        value = (value << 5) + value + field[index]
    return value
