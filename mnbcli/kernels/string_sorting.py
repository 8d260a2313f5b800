# cython: infer_types=True
"""A most-significant-digit radix sort of strings that contain no NUL.

Each entry caches eight bytes of its string as a big-endian key, so that the strings themselves,
which are scattered in memory, are read only once per eight bytes of common prefix.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint32_t, uint64_t

Index: Any = cython.typedef(cython.Py_ssize_t)
Bytes: Any = cython.typedef(cython.const[cython.uchar][::1])
Positions: Any = cython.typedef(cython.const[uint32_t][::1])

_MAX_INSERTION_SORT_SIZE = cython.declare(cython.const[Index], 32)


def rank_strings(
    buffer: Bytes, starts: Positions, lengths: Positions
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the strings `buffer[start:start + length]` by their bytes.

    Return the int32 index of one occurrence of each distinct string, in sorted order, and each
    string's index among those.
    """
    size = len(starts)
    order_array = np.arange(size, dtype=np.int32)
    rank_array = np.empty(size, np.int32)
    order: int32_t[::1] = order_array
    ranks: int32_t[::1] = rank_array
    keys: uint64_t[::1] = np.empty(size, np.uint64)
    spare_keys: uint64_t[::1] = np.empty(size, np.uint64)
    # A run is a range of `order` whose strings are equal in their first `depths[start]` bytes.
    # `run_ends[start]` is its end, negated if the strings are equal throughout.
    run_ends: int32_t[::1] = np.empty(size, np.int32)
    depths: uint32_t[::1] = np.empty(size, np.uint32)
    if size:
        run_ends[0] = size
        depths[0] = 0
    unique_count: Index = 0
    start: Index = 0
    index: Index
    with cython.nogil:
        while start < size:
            end: Index = run_ends[start]
            if end < 0:
                for index in range(start, -end):
                    spare_keys[index] = unique_count
                unique_count += 1
                start = -end
                continue
            depth = depths[start]
            for index in range(start, end):
                string = order[index]
                keys[index] = _read_key(buffer, starts[string], lengths[string], depth)
            _sort_by_key(keys, order, spare_keys, ranks, start, end)
            run_start = start
            for index in range(start + 1, end + 1):
                if index == end or keys[index] != keys[run_start]:
                    # The last byte of the key is 0 if the strings have ended.
                    is_final: cython.bint = index == run_start + 1 or (keys[run_start] & 0xFF) == 0
                    run_ends[run_start] = -index if is_final else index
                    depths[run_start] = depth + 8
                    run_start = index
        # `spare_keys` holds the rank at each index of `order`.
        for index in range(size):
            string = order[index]
            ranks[string] = spare_keys[index]
            order[spare_keys[index]] = string
    return order_array[:unique_count], rank_array


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(0xFFFFFFFFFFFFFFFF, check=False)
def _read_key(buffer: Bytes, start: Index, length: Index, depth: Index) -> uint64_t:
    """Return the eight bytes of a string from `depth`, padded with zeros. UTF-8 has no 0xFF."""
    key: uint64_t = 0
    offset: Index
    for offset in range(depth, min(depth + 8, length)):
        key |= cython.cast(uint64_t, min(buffer[start + offset], 0xFE)) << 8 * (depth + 7 - offset)
    return key


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _sort_by_key(
    keys: uint64_t[::1],
    values: int32_t[::1],
    spare_keys: uint64_t[::1],
    spare_values: int32_t[::1],
    start: Index,
    end: Index,
) -> cython.int:
    """Sort a range of `keys` and `values`. The same range of the spare arrays is overwritten."""
    index: Index
    if end - start <= _MAX_INSERTION_SORT_SIZE:
        for index in range(start + 1, end):
            key = keys[index]
            value = values[index]
            target = index
            while target > start and keys[target - 1] > key:
                keys[target] = keys[target - 1]
                values[target] = values[target - 1]
                target -= 1
            keys[target] = key
            values[target] = value
        return 0

    # The digit is the most significant byte in which the keys differ.
    differing_bits: uint64_t = 0
    for index in range(start, end):
        differing_bits |= keys[index] ^ keys[start]
    if not differing_bits:
        return 0
    shift: cython.int = 56
    while not differing_bits >> shift:
        shift -= 8
    bucket_ends = cython.declare(Index[256])
    digit: Index
    for digit in range(256):
        bucket_ends[digit] = 0
    for index in range(start, end):
        bucket_ends[(keys[index] >> shift) & 0xFF] += 1
    target = start
    for digit in range(256):
        bucket_size = bucket_ends[digit]
        bucket_ends[digit] = target
        target += bucket_size
    for index in range(start, end):
        digit = (keys[index] >> shift) & 0xFF
        spare_keys[bucket_ends[digit]] = keys[index]
        spare_values[bucket_ends[digit]] = values[index]
        bucket_ends[digit] += 1
    for index in range(start, end):
        keys[index] = spare_keys[index]
        values[index] = spare_values[index]
    for digit in range(256):
        if bucket_ends[digit] - start > 1:
            _sort_by_key(keys, values, spare_keys, spare_values, start, bucket_ends[digit])
        start = bucket_ends[digit]
    return 0
