"""Rearranging the term counts of documents into the layouts that the training kernels take."""

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.kernels.term_selection import select_entries
from mnbcli.utils.arrays import Array, find_nonzero, sort_with_indices


def cast_counts(counts: Array | None, dtype: type) -> Array | None:
    """Return the `counts` of a `RaggedArray` in `dtype`."""
    return None if counts is None else counts.astype(dtype, copy=False)


def select_columns(documents: RaggedArray, term_ids: Array, term_count: int) -> RaggedArray:
    """Return the entries of `term_ids`, with indices into it as ids, and with float32 counts."""
    new_ids = np.full(term_count, -1, np.int32)
    new_ids[term_ids] = np.arange(len(term_ids))

    def select_chunk(chunk: RaggedArray) -> RaggedArray:
        ids = chunk.ids.astype(np.int32, copy=False)
        counts = cast_counts(chunk.counts, np.float32)
        return RaggedArray(*select_entries(ids, chunk.offsets, counts, new_ids))

    return documents.map_chunks(select_chunk)


def find_candidate_terms(documents: RaggedArray, term_count: int) -> Array:
    """Return sorted term ids that include those of `documents`.

    If there are more entries than terms, these are all ids, because filtering would save no time.
    """
    if len(documents.ids) > term_count:
        return np.arange(term_count)
    return find_nonzero(documents.get_used_id_mask(term_count))


class TermOccurrences:
    """The entries of some documents, sorted by term and then by document.

    Attributes:
        term_ids: The term of each entry, with shape (n_entries,).
        documents: The int32 index of its document.
    """

    def __init__(self, documents: RaggedArray) -> None:
        self.term_ids, self._order = sort_with_indices(documents.ids)
        row_indices = np.arange(documents.row_count, dtype=np.int32)
        self.documents = row_indices.repeat(documents.lengths).take(self._order)

    def sort_counts(self, counts: Array | None) -> Array | None:
        """Return `counts`, which are parallel to the documents' ids, as float64 in sorted order."""
        return None if counts is None else counts.take(self._order).astype(np.float64)
