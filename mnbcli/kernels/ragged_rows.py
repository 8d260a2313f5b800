# cython: infer_types=True
"""Loops over a ragged array of term ids, in which row i is `ids[offsets[i]:offsets[i + 1]]`.

`counts` holds the count of each entry, or is None if every count is 1.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

Index: Any = cython.typedef(cython.Py_ssize_t)
Ids: Any = cython.typedef(cython.const[int32_t][::1])
Counts: Any = cython.typedef(cython.const[int64_t][::1])
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])
Integer: Any = cython.fused_type(int32_t, int64_t)

_LONG_ROW_LENGTH = cython.declare(cython.const[Index], 1 << 16)
_MIN_SLOT_BITS = cython.declare(cython.const[cython.int], 4)


def concatenate_layers(
    id_layers: list[np.ndarray], offset_layers: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids and offsets in which row i is the concatenation of row i of every layer."""
    offset_array = sum(offset_layers[1:], offset_layers[0])
    id_array = np.empty(offset_array[len(offset_array) - 1], np.int32)
    merged_ids: int32_t[::1] = id_array
    positions: Index[::1] = offset_array.copy()
    ids: Ids
    offsets: Indices
    row: Index
    for ids, offsets in zip(id_layers, offset_layers, strict=True):
        with cython.nogil:
            for row in range(len(offsets) - 1):
                length = offsets[row + 1] - offsets[row]
                if length > 0:
                    # Indexing the last element of each range checks the bounds of the copy.
                    merged_ids[positions[row] + length - 1] = ids[offsets[row + 1] - 1]
                    target = cython.address(merged_ids[positions[row]])
                    memcpy(
                        target, cython.address(ids[offsets[row]]), length * cython.sizeof(int32_t)
                    )
                    positions[row] += length
    return id_array, offset_array


def count_negative_ids(ids: Ids, offsets: Indices) -> np.ndarray:
    """Return the number of negative ids in each row."""
    result = np.empty(len(offsets) - 1, np.intp)
    row_counts: Index[::1] = result
    row: Index
    entry: Index
    with cython.nogil:
        for row in range(len(offsets) - 1):
            count: Index = 0
            for entry in range(offsets[row], offsets[row + 1]):
                count += ids[entry] < 0
            row_counts[row] = count
    return result


def sum_row_counts(counts: cython.const[Integer][::1], offsets: Ids) -> np.ndarray:
    """Return the int64 sum of each row's `counts`."""
    result = np.empty(len(offsets) - 1, np.int64)
    sums: int64_t[::1] = result
    row: Index
    entry: Index
    with cython.nogil:
        for row in range(len(offsets) - 1):
            total: int64_t = 0
            for entry in range(offsets[row], offsets[row + 1]):
                total += counts[entry]
            sums[row] = total
    return result


def sum_term_values(
    ids: Ids, offsets: Indices, counts: Counts | None, term_values: cython.const[uint64_t][::1]
) -> np.ndarray:
    """Return each row's sums of count × value modulo 2**64, with shape (2, n_rows).

    Each term has two values, at `2 * id` and `2 * id + 1`, which one cache miss fetches together.
    """
    result = np.empty((2, len(offsets) - 1), np.uint64)
    sums: uint64_t[:, ::1] = result
    row: Index
    entry: Index
    with cython.nogil:
        for row in range(len(offsets) - 1):
            first_total: uint64_t = 0
            second_total: uint64_t = 0
            for entry in range(offsets[row], offsets[row + 1]):
                count = cython.cast(uint64_t, counts[entry] if counts is not None else 1)
                index = 2 * cython.cast(Index, ids[entry])
                first_total += count * term_values[index]
                second_total += count * term_values[index + 1]
            sums[0, row] = first_total
            sums[1, row] = second_total
    return result


def merge_duplicates(
    ids: Ids, offsets: Indices, counts: Counts | None, seed: uint64_t
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the ids, offsets and summed counts with each row's ids unique, in the same order.

    `seed` randomizes the hash table, and does not affect the result.
    """
    id_array = np.empty(len(ids), np.int32)
    offset_array = np.zeros(len(offsets), np.intp)
    count_array = np.empty(len(ids), np.int64)
    unique_ids: int32_t[::1] = id_array
    new_offsets: Index[::1] = offset_array
    sums: int64_t[::1] = count_array
    # A slot holds 1 plus the index of an entry of the result. It is empty if that entry belongs to
    # an earlier row, so the table is never cleared.
    max_length: Index = 0
    row: Index
    for row in range(len(offsets) - 1):
        max_length = max(max_length, offsets[row + 1] - offsets[row])
    max_slot_bits = _compute_slot_bits(max_length)
    if max_length > _LONG_ROW_LENGTH:
        # A row has no more distinct ids than their range.
        id_range = int(np.max(ids)) - int(np.min(ids)) + 1
        max_slot_bits = min(max_slot_bits, _compute_slot_bits(id_range))
    slots: uint32_t[::1] = np.zeros(1 << max_slot_bits, np.uint32)
    multiplier = seed | 1
    size: Index = 0
    entry: Index
    with cython.nogil:
        for row in range(len(offsets) - 1):
            row_start = size
            slot_bits = min(max_slot_bits, _compute_slot_bits(offsets[row + 1] - offsets[row]))
            slot_mask = (cython.cast(Index, 1) << slot_bits) - 1
            for entry in range(offsets[row], offsets[row + 1]):
                term_id = ids[entry]
                count = counts[entry] if counts is not None else 1
                mixed = cython.cast(uint64_t, term_id) * multiplier
                mixed = (mixed ^ (mixed >> 32)) * cython.cast(uint64_t, 0x9E3779B97F4A7C15)
                slot = cython.cast(Index, mixed >> (64 - slot_bits))
                while slots[slot] > row_start and unique_ids[slots[slot] - 1] != term_id:
                    slot = (slot + 1) & slot_mask
                if slots[slot] > row_start:
                    sums[slots[slot] - 1] += count
                else:
                    unique_ids[size] = term_id
                    sums[size] = count
                    size += 1
                    slots[slot] = size
            new_offsets[row + 1] = size
    return id_array[:size].copy(), offset_array, count_array[:size]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_slot_bits(entry_count: Index) -> cython.int:
    """Return the log2 of a table size that is at least three times `entry_count`."""
    slot_bits = _MIN_SLOT_BITS
    while (cython.cast(Index, 1) << slot_bits) < 3 * entry_count:
        slot_bits += 1
    return slot_bits


def add_rows_by_class(
    total_ids: Ids,
    total_offsets: Indices,
    total_counts: Counts,
    ids: Ids,
    offsets: Indices,
    counts: Counts | None,
    class_rows: Indices,
    class_offsets: Indices,
    term_count: Index,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the ids, offsets and counts of the totals, which have one row per class, plus rows.

    The rows `class_rows[class_offsets[i]:class_offsets[i + 1]]` are added to class i. The totals
    may lack the last classes. This is Gustavson's sparse product, with a dense accumulator.
    """
    entry_count = int(np.diff(offsets).take(class_rows).sum())
    class_count = len(class_offsets) - 1
    capacity = min(len(total_ids) + entry_count, class_count * term_count) + 1
    id_array = np.empty(capacity, np.int32)
    offset_array = np.zeros(class_count + 1, np.intp)
    count_array = np.empty(capacity, np.int64)
    new_ids: int32_t[::1] = id_array
    new_offsets: Index[::1] = offset_array
    new_counts: int64_t[::1] = count_array
    accumulator: int64_t[::1] = np.zeros(term_count, np.int64)
    size: Index = 0
    class_index: Index
    member: Index
    entry: Index
    with cython.nogil:
        for class_index in range(class_count):
            if class_index < len(total_offsets) - 1:
                for entry in range(total_offsets[class_index], total_offsets[class_index + 1]):
                    accumulator[total_ids[entry]] = total_counts[entry]
                    new_ids[size] = total_ids[entry]
                    size += 1
            for member in range(class_offsets[class_index], class_offsets[class_index + 1]):
                row = class_rows[member]
                for entry in range(offsets[row], offsets[row + 1]):
                    term_id = ids[entry]
                    count = counts[entry] if counts is not None else 1
                    # The id is always written, and retained if it is new. This avoids a branch.
                    new_ids[size] = term_id
                    size += (accumulator[term_id] == 0) & (count != 0)
                    accumulator[term_id] += count
            for entry in range(new_offsets[class_index], size):
                new_counts[entry] = accumulator[new_ids[entry]]
                accumulator[new_ids[entry]] = 0
            new_offsets[class_index + 1] = size
    return id_array[:size], offset_array, count_array[:size]
