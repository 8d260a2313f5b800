"""Bottom-k sampling: a bounded sample of the training documents, for validation and tuning.

The sample consists of the documents with the lowest content hashes, both overall and within each
class. It is therefore independent of the row order and of the partition among workers, and it
contains enough documents of a rare class.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mnbcli.model.document_sample import DocumentSample
from mnbcli.utils.arrays import (
    Array,
    compute_lengths,
    compute_offsets,
    find_nonzero,
    find_run_offsets,
)


class SampleLimits(NamedTuple):
    """The maximum size of a sample."""

    max_documents: int
    max_nonzeros: int  # distinct terms per document, summed over the documents
    min_documents: int = 0  # the number of documents to select regardless of `max_nonzeros`
    is_stratified: bool = True  # each class also gets an equal part of half the limits


# Fewer documents give no useful estimate, however long they are.
MIN_SAMPLE_DOCUMENTS = 100
EMPTY_SAMPLE_LIMITS = SampleLimits(0, 0)
FULL_SAMPLE_LIMITS = SampleLimits(2**40, 2**50, is_stratified=False)
_MAX_STRATUM_SIZE = 500  # estimates the recall of a class to within about four percentage points
# The sampler sorts its candidates whenever this fraction of a sample is new, and discards the
# evicted ones once it buffers this many samples. These bound its time and its memory.
_REFRESH_FRACTION = 0.25
_MAX_BUFFERED_SAMPLES = 2
_MAX_HASH = 2**64 - 1


def select_bottom_k(parts: Sequence[DocumentSample], limits: SampleLimits) -> DocumentSample:
    """Return the documents of `parts` with the lowest content hashes, within `limits`."""
    merged = DocumentSample.concatenate_samples(parts)
    order, is_selected = _rank_and_select(
        merged.content_hashes, merged.fingerprints, merged.term_counts.lengths, limits
    )
    return merged.take_rows(order[is_selected])


def _rank_and_select(
    content_hashes: Array, fingerprints: Array, lengths: Array, limits: SampleLimits
) -> tuple[Array, Array]:
    """Return the indices of the distinct documents in hash order, and a selection mask over them.

    Selection depends only on the preceding documents and on the number of classes, so additional
    documents can evict a document but never restore it. This requires the document that crosses a
    limit to be selected.
    """
    order = np.lexsort((fingerprints, content_hashes))
    order = order.take(find_run_offsets(fingerprints.take(order))[:-1])
    lengths = lengths.take(order)
    ranks = np.arange(len(order))
    is_within_nonzero_limit = compute_offsets(lengths)[:-1] < limits.max_nonzeros
    is_required = ranks < limits.min_documents
    is_selected = (ranks < limits.max_documents) & (is_within_nonzero_limit | is_required)
    if limits.is_stratified and len(order):
        # The difference is the class hash, which is equal for all raw labels of a class.
        class_hashes = (fingerprints - content_hashes).take(order)
        is_selected |= _select_per_class(class_hashes, lengths, limits)
    return order, is_selected


def _select_per_class(class_hashes: Array, lengths: Array, limits: SampleLimits) -> Array:
    """Return a mask of the first documents of each class, within its part of half the `limits`."""
    class_order = class_hashes.argsort(kind="stable")
    class_offsets = find_run_offsets(class_hashes.take(class_order))
    class_starts = class_offsets[:-1].repeat(compute_lengths(class_offsets))
    class_count = len(class_offsets) - 1
    max_rank = min(limits.max_documents // (2 * class_count), _MAX_STRATUM_SIZE)
    max_nonzeros = limits.max_nonzeros // (2 * class_count)

    ranks_in_class = np.arange(len(class_order)) - class_starts
    nonzero_offsets = compute_offsets(lengths.take(class_order))
    preceding_nonzeros = nonzero_offsets[:-1] - nonzero_offsets.take(class_starts)
    is_selected = np.empty(len(class_order), bool)
    is_selected[class_order] = (ranks_in_class <= max_rank) & (preceding_nonzeros <= max_nonzeros)
    return is_selected


class BottomKSampler:
    """Maintains the bottom-k sample of a stream of batches in bounded memory."""

    def __init__(self, limits: SampleLimits) -> None:
        self._limits = limits
        self._candidates = [DocumentSample.create_empty()]
        # The sorted fingerprints of the sample at the last refresh.
        self._selected_fingerprints: Array = np.zeros(0, np.uint64)
        # Per label, the lowest content hash that has been rejected.
        self._hash_thresholds: Array = np.zeros(0, np.uint64)
        # The candidates added since the last refresh, as a fraction of a full sample.
        self._pending_fraction = 0.0

    def add_batch(self, batch: DocumentSample) -> None:
        """Buffer the documents of `batch` that can still enter the sample."""
        new_label_count = int(batch.labels.max(initial=-1)) + 1 - len(self._hash_thresholds)
        if new_label_count > 0:
            new_thresholds = np.full(new_label_count, _MAX_HASH, np.uint64)
            self._hash_thresholds = np.append(self._hash_thresholds, new_thresholds)
        rows = find_nonzero(batch.content_hashes <= self._hash_thresholds.take(batch.labels))
        if len(self._selected_fingerprints):
            fingerprints = batch.fingerprints.take(rows)
            indices = self._selected_fingerprints.searchsorted(fingerprints)
            rows = rows[self._selected_fingerprints.take(indices, mode="clip") != fingerprints]
        if not len(rows):
            return
        batch = batch.take_rows(rows)
        term_counts = batch.term_counts.merge_duplicates().downcast_dtypes()
        self._candidates.append(batch._replace(term_counts=term_counts))
        self._pending_fraction += max(
            term_counts.row_count / self._limits.max_documents,
            len(term_counts.ids) / self._limits.max_nonzeros,
        )
        if self._pending_fraction > _REFRESH_FRACTION:
            self._refresh_thresholds()

    def get_sample(self) -> DocumentSample:
        """Return the sample of all batches so far."""
        return select_bottom_k(self._candidates, self._limits)

    def _refresh_thresholds(self) -> None:
        """Lower the hash thresholds. Compaction copies the term counts, so it runs less often."""
        content_hashes = np.concatenate([part.content_hashes for part in self._candidates])
        fingerprints = np.concatenate([part.fingerprints for part in self._candidates])
        labels = np.concatenate([part.labels for part in self._candidates])
        lengths = np.concatenate([part.term_counts.lengths for part in self._candidates])
        order, is_selected = _rank_and_select(content_hashes, fingerprints, lengths, self._limits)
        selected_rows = order[is_selected]
        rejected_rows = order[~is_selected]
        np.minimum.at(self._hash_thresholds, labels[rejected_rows], content_hashes[rejected_rows])
        self._selected_fingerprints = np.sort(fingerprints[selected_rows])
        self._pending_fraction = 0
        buffered_size = (lengths + 1).sum()
        sample_size = (lengths[selected_rows] + 1).sum()
        if buffered_size > _MAX_BUFFERED_SAMPLES * sample_size:
            self._candidates = [self.get_sample()]
