"""numpy utilities for ragged, sorted and byte arrays.

A ragged array is a flat array with `offsets`, as in the CSR format: row i is
`values[offsets[i]:offsets[i + 1]]`.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]

_MAX_SKIP_WINDOW_BYTES = 2**16

# Freeing a block of this size raises glibc's mmap threshold, so that smaller blocks are reused.
# Otherwise every temporary array would get fresh pages, which doubles the time of a batch.
_HEAP_BLOCK_BYTES = 30 * 2**20
np.empty(_HEAP_BLOCK_BYTES, np.uint8)


def reserve_huge_pages() -> None:
    """Extend the heap with memory that Linux backs with huge pages when it is first used.

    numpy requests huge pages for a large array, and glibc keeps the freed array for later blocks.
    """
    np.empty(_HEAP_BLOCK_BYTES, np.uint8)


def find_nonzero(mask: Array) -> Array:
    """Return the indices of the nonzero elements of the one-dimensional `mask`."""
    return mask.nonzero()[0]


def compute_offsets(lengths: Array) -> Array:
    """Return the (n + 1,) cumulative sums of the (n,) `lengths`, starting at 0."""
    offsets = np.zeros(len(lengths) + 1, np.intp)
    lengths.cumsum(dtype=np.intp, out=offsets[1:])
    return offsets


def compute_lengths(offsets: Array) -> Array:
    """Return the (n,) row lengths for the (n + 1,) `offsets`."""
    return offsets[1:] - offsets[:-1]


def compute_row_indices(offsets: Array) -> Array:
    """Return the row index of each element of a ragged array."""
    return np.arange(len(offsets) - 1).repeat(compute_lengths(offsets))


def concatenate_ranges(starts: Array, lengths: Array) -> Array:
    """Return the concatenation of `arange(start, start + length)` for each start and length."""
    offsets = compute_offsets(lengths)
    indices = (starts - offsets[:-1]).repeat(lengths)
    indices += np.arange(len(indices))
    return indices


def sum_segments(values: Array, offsets: Array, dtype: type | None = None) -> Array:
    """Sum each row's `values` along axis 0. Unlike with `reduceat`, an empty row sums to 0."""
    nonempty_rows = find_nonzero(offsets[1:] > offsets[:-1])
    sums = np.add.reduceat(values, offsets.take(nonempty_rows), axis=0, dtype=dtype or values.dtype)
    row_count = len(offsets) - 1
    if len(nonempty_rows) == row_count:
        return sums
    padded_sums = np.zeros((row_count, *values.shape[1:]), sums.dtype)
    padded_sums[nonempty_rows] = sums
    return padded_sums


def find_run_offsets(sorted_values: Array) -> Array:
    """Return the (n_runs + 1,) offsets of the runs of equal values."""
    is_boundary = np.ones(len(sorted_values) + 1, bool)
    np.not_equal(sorted_values[1:], sorted_values[:-1], out=is_boundary[1:-1])
    return find_nonzero(is_boundary)


def count_runs(sorted_values: Array) -> tuple[Array, Array]:
    """Return the unique values of a sorted array, and the count of each."""
    run_offsets = find_run_offsets(sorted_values)
    return sorted_values.take(run_offsets[:-1]), compute_lengths(run_offsets)


def sum_by_key(keys: Array, values: Array | None = None) -> tuple[Array, Array]:
    """Return the sorted unique `keys`, and the sum of the integer `values` (default 1) of each."""
    if values is None:
        return count_runs(np.sort(keys))
    keys, order = sort_with_indices(keys)
    run_starts = find_run_offsets(keys)[:-1]
    return keys.take(run_starts), np.add.reduceat(values.take(order), run_starts, dtype=np.intp)


def sort_with_indices(keys: Array) -> tuple[Array, Array]:
    """Return the non-negative integer `keys` in sorted order, and their stable argsort."""
    index_bits = len(keys).bit_length()
    if int(keys.max(initial=0)) >> (63 - index_bits):
        order = keys.argsort(kind="stable")
        return keys.take(order), order
    # `sort` is several times faster than `argsort`, so pack each index into its key's low bits.
    packed = np.left_shift(keys, index_bits, dtype=np.intp)
    packed |= np.arange(len(keys))
    packed.sort()
    order = packed & (2**index_bits - 1)
    packed >>= index_bits
    return packed, order


def find_unique_with_inverse(keys: Array) -> tuple[Array, Array]:
    """Return `np.unique(keys, return_inverse=True)` for keys >= 0, in a third of the time."""
    keys, order = sort_with_indices(keys)
    run_offsets = find_run_offsets(keys)
    inverse = np.empty(len(keys), np.intp)
    inverse[order] = compute_row_indices(run_offsets)
    return keys.take(run_offsets[:-1]), inverse


def iter_row_ranges(offsets: Array, max_elements: int) -> Iterator[tuple[int, int]]:
    """Yield (start, stop) row ranges of at most `max_elements` elements, or of one longer row."""
    start = 0
    while start < len(offsets) - 1:
        stop = int(offsets.searchsorted(offsets[start] + max_elements, "right")) - 1
        stop = max(start + 1, stop)
        yield start, stop
        start = stop


def downcast_integers(values: Array) -> Array:
    """Return `values` as int32 if they fit, otherwise as int64."""
    fits_int32 = values.min(initial=0) > -(2**31) and values.max(initial=0) < 2**31
    return values.astype(np.int32 if fits_int32 else np.int64, copy=False)


def ensure_capacity(array: Array, size: int) -> Array:
    """Return `array`, or a zero-padded copy if it has fewer than `size` elements.

    The capacity at least doubles, so that appending takes amortized constant time.
    """
    if size <= len(array):
        return array
    resized = np.zeros(max(size, 2 * len(array)), array.dtype)
    resized[: len(array)] = array
    return resized


def compute_log(values: Array) -> Array:
    """Return the natural logarithm, with -inf for 0 and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def compute_log1p(values: Array) -> Array:
    """Return log(1 + values).

    `np.log1p` takes up to seven times as long, and a sum of scores loses its extra precision.
    """
    return np.log(values + 1)


def hash_splitmix64(values: Array) -> Array:
    """Apply the SplitMix64 finalizer, a bijection on uint64 with full avalanche."""
    values = values ^ (values >> 30)
    values *= 0xBF58476D1CE4E5B9
    values ^= values >> 27
    values *= 0x94D049BB133111EB
    values ^= values >> 31
    return values


@cache
def build_byte_mask(byte_values: bytes) -> Array:
    """Return a cached (256,) boolean lookup table that is True at `byte_values`."""
    mask = np.zeros(256, bool)
    mask[list(byte_values)] = True
    return mask


def skip_bytes_backward(buffer: Array, positions: Array, skipped_bytes: bytes) -> Array:
    """Return each of `positions`, moved to the start of the run of `skipped_bytes` before it."""
    skip_mask = build_byte_mask(skipped_bytes)
    positions = positions.copy()
    active = find_nonzero(skip_mask.take(buffer.take(positions - 1, mode="clip")) & (positions > 0))
    window_size = 1
    while len(active):
        positions[active] -= 1
        window = positions[active, None] - np.arange(1, window_size + 1)
        is_skipped = skip_mask.take(buffer.take(window, mode="clip")) & (window >= 0)
        is_window_skipped = is_skipped.all(axis=1)
        positions[active] -= np.where(is_window_skipped, window_size - 1, is_skipped.argmin(axis=1))
        active = active[is_window_skipped]
        # The window doubles, so that a long run takes few iterations.
        window_size = min(2 * window_size, _MAX_SKIP_WINDOW_BYTES)
    return positions


def take_column_rows[Columns: tuple[Array, ...]](columns: Columns, rows: Array) -> Columns:
    """Index every array of a named tuple with `rows`, which are indices or a mask."""
    return tuple.__new__(type(columns), [column[rows] for column in columns])


def concatenate_columns[Columns: tuple[Array, ...]](tables: Sequence[Columns]) -> Columns:
    """Concatenate named tuples of arrays, field by field."""
    return tuple.__new__(type(tables[0]), map(np.concatenate, zip(*tables, strict=True)))


def count_occurrences(queries: Array, sorted_values: Array) -> Array:
    """Return how often each of `queries` occurs in `sorted_values`."""
    return sorted_values.searchsorted(queries, "right") - sorted_values.searchsorted(queries)
