"""A ragged array of ids with optional counts: the bag-of-words form of a batch of documents."""

import os
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
lazy from numpy.typing import DTypeLike

from mnbcli.kernels import ragged_rows
from mnbcli.utils.arrays import (
    Array,
    compute_lengths,
    compute_offsets,
    compute_row_indices,
    concatenate_ranges,
    downcast_integers,
    find_nonzero,
    find_unique_with_inverse,
    iter_row_ranges,
    sum_by_key,
    sum_segments,
)
from mnbcli.utils.parallel.threads import map_in_threads

# Above this mean row length, copying slices is faster than gathering entries by index.
_MAX_GATHER_ROW_LENGTH = 64
_MAX_CHUNK_ENTRIES = 2**18
# A random seed prevents crafted hash collisions. No result depends on it.
_HASH_SEED = int.from_bytes(os.urandom(8))


class RaggedArray(NamedTuple):
    """Rows of ids: row i is `ids[offsets[i]:offsets[i + 1]]`.

    A row is usually a document, and its ids are terms. A negative id is out of vocabulary. Ids
    may be unsorted and may repeat within a row.
    """

    ids: Array  # (n_entries,)
    offsets: Array  # (n_rows + 1,)
    counts: Array | None = None  # (n_entries,); None means that every count is 1

    @classmethod
    def from_single_ids(cls, ids: Array) -> RaggedArray:
        """Return an array with one row for each of `ids`."""
        return cls(ids, np.arange(len(ids) + 1))

    @classmethod
    def concatenate_rows(cls, arrays: Sequence[RaggedArray]) -> RaggedArray:
        """Return the rows of all `arrays`, in order."""
        nonempty_arrays = [array for array in arrays if len(array.ids)] or arrays
        has_counts = any(array.counts is not None for array in nonempty_arrays)
        return cls(
            np.concatenate([array.ids for array in nonempty_arrays]),
            compute_offsets(np.concatenate([array.lengths for array in arrays])),
            np.concatenate([array.values for array in nonempty_arrays]) if has_counts else None,
        )

    @classmethod
    def merge_layers(cls, layers: Sequence[RaggedArray]) -> RaggedArray:
        """Concatenate corresponding rows of `layers`, which have equal row counts and no counts."""
        if len(layers) == 1:
            return layers[0]
        id_layers, offset_layers, _ = zip(
            *(layer.to_kernel_arrays() for layer in layers), strict=True
        )
        return cls(*ragged_rows.concatenate_layers(list(id_layers), list(offset_layers)))

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        """The number of entries in each row, with shape (n_rows,)."""
        return compute_lengths(self.offsets)

    @property
    def values(self) -> Array:
        """The count of each entry, with shape (n_entries,), even if `counts` is None."""
        return np.ones(len(self.ids), np.int32) if self.counts is None else self.counts

    def count_in_vocabulary(self) -> Array:
        """Return each row's total count of in-vocabulary terms, with shape (n_rows,)."""
        if self.counts is not None:
            return self._sum_counts(lambda ids: ids >= 0)
        return self.lengths - self.count_oov()

    def count_oov(self) -> Array:
        """Return each row's total count of out-of-vocabulary terms, with shape (n_rows,)."""
        if self.counts is not None:
            return self._sum_counts(lambda ids: ids < 0)
        ids, offsets, _ = self.to_kernel_arrays()
        return ragged_rows.count_negative_ids(ids, offsets)

    def get_row_ids(self, row: int) -> list[int]:
        """Return the ids in one row."""
        return self.ids[self.offsets[row] : self.offsets[row + 1]].tolist()

    def slice_rows(self, start: int, stop: int) -> RaggedArray:
        """Return the rows from `start` up to `stop`, without copying their entries."""
        offsets = self.offsets[start : stop + 1]
        return self.take_entries(slice(offsets[0], offsets[-1]), offsets - offsets[0])

    def take_rows(self, row_indices: Array) -> RaggedArray:
        """Return a copy of the rows at `row_indices`."""
        starts = self.offsets.take(row_indices)
        ends = self.offsets.take(row_indices + 1)
        offsets = compute_offsets(ends - starts)
        if offsets[-1] <= _MAX_GATHER_ROW_LENGTH * len(starts):
            return self.take_entries(concatenate_ranges(starts, ends - starts), offsets)
        # The final empty slice makes `itemgetter` return a tuple even for one row.
        get_rows = itemgetter(*map(slice, starts.tolist(), ends.tolist(), strict=True), slice(0))
        ids = np.concatenate(get_rows(self.ids))
        counts = None if self.counts is None else np.concatenate(get_rows(self.counts))
        return RaggedArray(ids, offsets, counts)

    def get_chunk_ranges(self) -> list[tuple[int, int]]:
        """Return one or more (start, stop) row ranges whose entries fit in the CPU cache."""
        return list(iter_row_ranges(self.offsets, _MAX_CHUNK_ENTRIES)) or [(0, 0)]

    def map_chunks(self, transform: Callable[[RaggedArray], RaggedArray]) -> RaggedArray:
        """Apply `transform` to chunks of rows in parallel, and concatenate the results."""
        chunks = map_in_threads(
            lambda row_range: transform(self.slice_rows(*row_range)), self.get_chunk_ranges()
        )
        return RaggedArray.concatenate_rows(chunks)

    def downcast_dtypes(self) -> RaggedArray:
        """Return the array with 32-bit ids, and with counts downcast, or omitted if all are 1."""
        are_counts_one = self.counts is None or self.counts.max(initial=1) == 1
        counts = None if are_counts_one else downcast_integers(self.values)
        return RaggedArray(self.ids.astype(np.int32, copy=False), self.offsets, counts)

    def filter_entries(self, mask: Array) -> RaggedArray:
        """Return the same rows with only the entries that the (n_entries,) `mask` selects."""
        entry_indices = find_nonzero(mask)
        return self.take_entries(entry_indices, entry_indices.searchsorted(self.offsets))

    def take_entries(self, entry_indices: Array | slice, offsets: Array) -> RaggedArray:
        """Return the entries at `entry_indices`, divided into rows by the new `offsets`."""
        counts = None if self.counts is None else self.counts[entry_indices]
        return RaggedArray(self.ids[entry_indices], offsets, counts)

    def remap_ids(self, id_mapping: Array) -> RaggedArray:
        """Return the array with each id replaced by `id_mapping[id]`."""
        return self._replace(ids=id_mapping[self.ids])

    def compact_ids(self) -> tuple[Array, RaggedArray]:
        """Return the sorted unique ids, and the array with indices into those as its ids."""
        unique_ids, inverse = find_unique_with_inverse(self.ids)
        return unique_ids, self._replace(ids=inverse)

    def to_kernel_arrays(self, count_dtype: type = np.int64) -> tuple[Array, Array, Array | None]:
        """Return the fields as contiguous arrays: int32 ids, intp offsets, and counts or None."""
        return (
            np.ascontiguousarray(self.ids, np.int32),
            np.ascontiguousarray(self.offsets, np.intp),
            None if self.counts is None else np.ascontiguousarray(self.counts, count_dtype),
        )

    def merge_duplicates(self) -> RaggedArray:
        """Return the unique ids of each row in order of first occurrence, with summed counts."""
        return RaggedArray(*ragged_rows.merge_duplicates(*self.to_kernel_arrays(), _HASH_SEED))

    def sum_duplicates(self) -> RaggedArray:
        """Return the array with each row's ids sorted and unique, and their counts summed."""
        if self._has_canonical_format():
            return self
        # A sort key has the row in its high bits, and id + 1, which is not negative, in the rest.
        id_bits = (int(self.ids.max(initial=0)) + 1).bit_length()
        key_limit = (self.row_count + 1) << id_bits
        dtype = np.int32 if key_limit < 2**31 else np.int64  # int32 sorts faster
        row_keys: Array = np.arange(0, key_limit, 1 << id_bits, dtype=dtype)
        keys = (row_keys[:-1] + 1).repeat(self.lengths)
        keys += self.ids
        keys, counts = sum_by_key(keys, self.counts)
        return RaggedArray((keys & (2**id_bits - 1)) - 1, keys.searchsorted(row_keys), counts)

    def to_csr(self, term_count: int, dtype: DTypeLike) -> csr_array:
        """Return the sparse (n_rows, term_count) count matrix. All ids must be in vocabulary."""
        counts = np.ones(len(self.ids), dtype) if self.counts is None else self.counts
        # scipy copies the index arrays unless they have the same dtype.
        index_dtype = np.int32 if self.ids.itemsize < 8 else np.int64
        indices = self.ids.astype(index_dtype, copy=False)
        indptr = self.offsets.astype(index_dtype, copy=False)
        shape = (self.row_count, term_count)
        return csr_array((counts.astype(dtype, copy=False), indices, indptr), shape)

    def sum_table_rows(self, table: Array) -> Array:
        """Return the product of the count matrix and `table`, which has one row per term.

        Each row is summed in the order of its own entries, so it does not depend on other rows.
        """
        return self.to_csr(len(table), table.dtype) @ table

    def get_row_indices(self) -> Array:
        """Return the row index of each entry, with shape (n_entries,)."""
        return compute_row_indices(self.offsets)

    def count_entries_by_id(self, term_count: int) -> Array:
        """Return the number of entries for each id, with shape (term_count,)."""
        entry_counts = np.zeros(term_count, np.intp)
        # `np.bincount` would first copy the ids to 64 bits.
        np.add.at(entry_counts, self.ids, 1)
        return entry_counts

    def get_used_id_mask(self, term_count: int) -> Array:
        """Return the (term_count,) mask of the ids that occur. All must be in vocabulary."""
        is_used = np.zeros(term_count, bool)
        is_used[self.ids] = True
        return is_used

    def _sum_counts(self, select_ids: Callable[[Array], Array]) -> Array:
        """Return each row's total count over the entries in the mask `select_ids(ids)`."""
        dtype = float if self.values.dtype.kind == "f" else np.intp
        chunks = (self.slice_rows(*row_range) for row_range in self.get_chunk_ranges())
        chunk_sums = [
            sum_segments(chunk.values * select_ids(chunk.ids), chunk.offsets, dtype)
            for chunk in chunks
        ]
        return np.concatenate(chunk_sums)

    def _has_canonical_format(self) -> bool:
        """Return whether the ids of every row are strictly increasing."""
        is_increasing = np.ones(len(self.ids) + 1, bool)
        np.greater(self.ids[1:], self.ids[:-1], out=is_increasing[1:-1])
        is_increasing[self.offsets] = True
        return bool(is_increasing.all())
