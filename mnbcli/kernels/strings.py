# cython: infer_types=True
"""Loops over an array of strings. String i is `buffer[starts[i]:starts[i] + lengths[i]]`."""

from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint32_t, uint64_t
from cython.cimports.libc.string import memchr, memcmp, memcpy

Index: Any = cython.typedef(cython.Py_ssize_t)
Bytes: Any = cython.typedef(cython.const[cython.uchar][::1])
Positions: Any = cython.typedef(cython.const[uint32_t][::1])
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])
Ids: Any = cython.typedef(cython.const[int32_t][::1])

_BLOCK_BYTES = cython.declare(cython.const[Index], 8)
_SPLITMIX64_INCREMENT = cython.declare(uint64_t, 0x9E3779B97F4A7C15)


def encode_texts(texts: Sequence[str]) -> tuple[bytes, np.ndarray]:
    """Return the UTF-8 of `texts` with a NUL after each, and the positions of those terminators.

    A NUL within a text becomes a space. Lone surrogates are encoded like other characters.
    """
    encoded_texts = []
    end_array = np.empty(len(texts), np.intp)
    ends: Index[::1] = end_array
    position: Index = 0
    index: Index
    for index, text in enumerate(texts):
        encoded: bytes = str.encode(text, "utf-8", "surrogatepass")
        if memchr(cython.cast(cython.p_char, encoded), 0, len(encoded)):
            encoded = encoded.replace(b"\0", b" ")
        encoded_texts.append(encoded)
        position += len(encoded) + 1
        ends[index] = position - 1
    encoded_texts.append(b"")
    return b"\0".join(encoded_texts), end_array


def index_lines(lines: Bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint32 starts and lengths of the LF-terminated strings in `lines`."""
    line_count = np.count_nonzero(np.asarray(lines) == ord("\n"))
    offset_array = np.zeros(line_count + 2, np.uint32)
    offsets: uint32_t[::1] = offset_array
    count: Index = 1
    position: Index
    with cython.nogil:
        for position in range(len(lines)):
            # The offset is always written, and retained at a line end. This avoids a branch.
            offsets[count] = position + 1
            count += lines[position] == ord("\n")
    starts = offset_array[:line_count]
    lengths = offset_array[1 : line_count + 1] - starts
    lengths -= 1
    return starts, lengths


def join_lines(
    buffer: Bytes, starts: Positions, lengths: Positions, size: Index
) -> tuple[np.ndarray, np.ndarray]:
    """Return the LF-terminated strings, which have `size` bytes, and their uint32 starts."""
    line_array = np.empty(size, np.uint8)
    start_array = np.empty(len(starts), np.uint32)
    lines: cython.uchar[::1] = line_array
    new_starts: uint32_t[::1] = start_array
    position: Index = 0
    index: Index
    with cython.nogil:
        for index in range(len(starts)):
            new_starts[index] = position
            position = _copy_bytes(buffer, starts[index], lengths[index], lines, position)
            lines[position] = ord("\n")
            position += 1
    return line_array, start_array


def add_prefixes(
    buffer: Bytes, starts: Positions, lengths: Positions, offsets: Indices, prefixes: list[bytes]
) -> np.ndarray:
    """Return LF-terminated strings. Those of row i have the prefix i modulo len(prefixes).

    Row i consists of the strings from `offsets[i]` to `offsets[i + 1]`.
    """
    prefix_bytes: Bytes = b"".join(prefixes)
    prefix_offsets: Indices = np.cumsum([0, *map(len, prefixes)])
    capacity = int(np.sum(lengths)) + len(starts) * (max(map(len, prefixes)) + 1)
    line_array = np.empty(capacity, np.uint8)
    lines: cython.uchar[::1] = line_array
    position: Index = 0
    row: Index
    index: Index
    with cython.nogil:
        for row in range(len(offsets) - 1):
            prefix = row % (len(prefix_offsets) - 1)
            prefix_start = prefix_offsets[prefix]
            prefix_length = prefix_offsets[prefix + 1] - prefix_start
            for index in range(offsets[row], offsets[row + 1]):
                position = _copy_bytes(prefix_bytes, prefix_start, prefix_length, lines, position)
                position = _copy_bytes(buffer, starts[index], lengths[index], lines, position)
                lines[position] = ord("\n")
                position += 1
    return line_array[:position]


def replace_substrings(
    data: Bytes,
    text_ends: Indices,
    starts: Positions,
    lengths: Positions,
    replacement_ids: Ids,
    replacements: list[bytes],
    result: cython.uchar[::1],
) -> np.ndarray:
    """Replace substring i of `data` by `replacements[replacement_ids[i]]`.

    The substrings are disjoint and in order. Write the new data to `result`, and return the new
    position of each of `text_ends`.
    """
    replacement_bytes: Bytes = b"".join(replacements)
    replacement_offsets: Indices = np.cumsum([0, *map(len, replacements)])
    end_array = np.empty(len(text_ends), np.intp)
    new_ends: Index[::1] = end_array
    source: Index = 0
    target: Index = 0
    index: Index = 0
    text: Index
    with cython.nogil:
        for text in range(len(text_ends)):
            if not 0 <= text_ends[text] < len(data):
                with cython.gil:
                    raise IndexError("a text is outside its buffer")
            while index < len(starts) and starts[index] < text_ends[text]:
                target = _copy_bytes(data, source, starts[index] - source, result, target)
                start = replacement_offsets[replacement_ids[index]]
                end = replacement_offsets[replacement_ids[index] + 1]
                target = _copy_bytes(replacement_bytes, start, end - start, result, target)
                source = cython.cast(Index, starts[index]) + lengths[index]
                index += 1
            new_ends[text] = target + text_ends[text] - source
        _copy_bytes(data, source, len(data) - source, result, target)
    return end_array


def combine_byte_flags(
    buffer: Bytes, starts: Positions, lengths: Positions, flags_by_byte: Bytes
) -> tuple[np.ndarray, np.ndarray]:
    """Return, per string, the flags that any byte has and those of three consecutive bytes."""
    flag_array = np.empty((2, len(starts)), np.uint8)
    flags: cython.uchar[:, ::1] = flag_array
    index: Index
    position: Index
    with cython.nogil:
        for index in range(len(starts)):
            any_flags = triple_flags = pair_flags = previous_flags = 0
            start: Index = starts[index]
            for position in range(start, start + lengths[index]):
                byte_flags = flags_by_byte[buffer[position]]
                any_flags |= byte_flags
                triple_flags |= byte_flags & pair_flags
                pair_flags = byte_flags & previous_flags
                previous_flags = byte_flags
            flags[0, index] = any_flags
            flags[1, index] = triple_flags
    return flag_array[0], flag_array[1]


def search_sorted_strings(
    sorted_buffer: Bytes,
    sorted_starts: Positions,
    sorted_lengths: Positions,
    buffer: Bytes,
    starts: Positions,
    lengths: Positions,
) -> np.ndarray:
    """Return the int32 index of each string among the sorted ones, or -1 if it is absent."""
    result = np.full(len(starts), -1, np.int32)
    indices: int32_t[::1] = result
    query: Index
    with cython.nogil:
        for query in range(len(starts)):
            low: Index = 0
            high = len(sorted_starts)
            while low < high:
                middle = (low + high) >> 1
                order = _compare_strings(
                    sorted_buffer,
                    sorted_starts[middle],
                    sorted_lengths[middle],
                    buffer,
                    starts[query],
                    lengths[query],
                )
                if order == 0:
                    indices[query] = middle
                    break
                if order < 0:
                    low = middle + 1
                else:
                    high = middle
    return result


def merge_sorted_strings(
    left_buffer: Bytes,
    left_starts: Positions,
    left_lengths: Positions,
    right_buffer: Bytes,
    right_starts: Positions,
    right_lengths: Positions,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge two arrays of sorted, distinct strings.

    Return their union as LF-terminated lines, and the int32 index in it of each array's strings.
    """
    left_size = len(left_starts)
    right_size = len(right_starts)
    capacity = int(np.sum(left_lengths)) + int(np.sum(right_lengths)) + left_size + right_size
    line_array = np.empty(capacity, np.uint8)
    left_index_array = np.empty(left_size, np.int32)
    right_index_array = np.empty(right_size, np.int32)
    lines: cython.uchar[::1] = line_array
    left_indices: int32_t[::1] = left_index_array
    right_indices: int32_t[::1] = right_index_array
    left: Index = 0
    right: Index = 0
    count: Index = 0
    position: Index = 0
    with cython.nogil:
        while left < left_size or right < right_size:
            order: cython.int = -1 if left < left_size else 1
            if left < left_size and right < right_size:
                order = _compare_strings(
                    left_buffer,
                    left_starts[left],
                    left_lengths[left],
                    right_buffer,
                    right_starts[right],
                    right_lengths[right],
                )
            if order <= 0:
                start, length = left_starts[left], left_lengths[left]
                position = _copy_bytes(left_buffer, start, length, lines, position)
                left_indices[left] = count
                left += 1
            else:
                start, length = right_starts[right], right_lengths[right]
                position = _copy_bytes(right_buffer, start, length, lines, position)
            if order >= 0:
                right_indices[right] = count
                right += 1
            lines[position] = ord("\n")
            position += 1
            count += 1
    return line_array[:position], left_index_array, right_index_array


def hash_strings(buffer: Bytes, starts: Positions, lengths: Positions) -> np.ndarray:
    """Return the uint64 hash of each string.

    It is the sum of SplitMix64 over the string's little-endian 8-byte blocks, each salted with
    its index. The model format depends on it.
    """
    result = np.zeros(len(starts), np.uint64)
    hashes: uint64_t[::1] = result
    index: Index
    position: Index
    with cython.nogil:
        for index in range(len(starts)):
            start: Index = starts[index]
            end = start + lengths[index]
            salt: uint64_t = 0
            while start < end:
                block: uint64_t = 0
                for position in range(start, min(start + _BLOCK_BYTES, end)):
                    block |= cython.cast(uint64_t, buffer[position]) << (8 * (position - start))
                hashes[index] += _mix_splitmix64(block + salt)
                salt += _SPLITMIX64_INCREMENT
                start += _BLOCK_BYTES
    return result


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _mix_splitmix64(value: uint64_t) -> uint64_t:
    value = (value ^ (value >> 30)) * cython.cast(uint64_t, 0xBF58476D1CE4E5B9)
    value = (value ^ (value >> 27)) * cython.cast(uint64_t, 0x94D049BB133111EB)
    return value ^ (value >> 31)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(2, check=False)
def _compare_strings(
    left_buffer: Bytes,
    left_start: Index,
    left_length: Index,
    right_buffer: Bytes,
    right_start: Index,
    right_length: Index,
) -> cython.int:
    """Return -1, 0 or 1 if the left string sorts before, equals or sorts after the right one."""
    _check_range(left_start, left_length, len(left_buffer))
    _check_range(right_start, right_length, len(right_buffer))
    left = cython.address(left_buffer[left_start])
    right = cython.address(right_buffer[right_start])
    difference: Index = memcmp(left, right, min(left_length, right_length))
    difference = difference or left_length - right_length
    return (difference > 0) - (difference < 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _copy_bytes(
    source: Bytes, start: Index, length: Index, target: cython.uchar[::1], position: Index
) -> Index:
    """Copy a string of `source` to `position` in `target`, and return the end of the copy."""
    if length:
        _check_range(start, length, len(source))
        _check_range(position, length, len(target))
        memcpy(cython.address(target[position]), cython.address(source[start]), length)
    return position + length


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _check_range(start: Index, length: Index, buffer_size: Index) -> cython.int:
    if start < 0 or length < 0 or start + length > buffer_size:
        with cython.gil:
            raise IndexError("a string is outside its buffer")
    return 0
