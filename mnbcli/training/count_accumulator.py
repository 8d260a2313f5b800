"""Streaming accumulation of term counts by class, and the `TrainingSet` that results.

Memory grows with the number of distinct (term, class) pairs and with two hashes per document, but
not with the number of tokens.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mnbcli.features.label_sets import create_label_encoder
from mnbcli.features.labels import LabelConfig
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.string_array import sort_unique_strings
from mnbcli.features.token_types import get_numeric_term_mask
from mnbcli.features.vocabulary import Vocabulary
from mnbcli.kernels.ragged_rows import add_rows_by_class
from mnbcli.model.count_matrix import (
    CLASS_INDEX_BITS,
    CountMatrix,
    check_nonzero_count,
    select_terms,
)
from mnbcli.model.count_merging import merge_counts
from mnbcli.model.document_hashes import (
    CLASS_INDEX_MASK,
    DocumentHasher,
    encode_duplicate_keys,
    remap_duplicate_key_classes,
)
from mnbcli.model.document_sample import DocumentSample
from mnbcli.training.bottom_k_sample import (
    EMPTY_SAMPLE_LIMITS,
    BottomKSampler,
    SampleLimits,
    select_bottom_k,
)
from mnbcli.utils.arrays import (
    Array,
    compute_offsets,
    downcast_integers,
    sort_with_indices,
)
from mnbcli.utils.parallel.threads import map_in_threads

_MIN_BUFFER_SIZE = 2**21  # tokens and documents


class TrainingSet(NamedTuple):
    """The counts of all labelled documents, and a bottom-k sample of those documents."""

    counts: CountMatrix
    sample: DocumentSample
    duplicate_keys: Array  # one per document if a sample was drawn; `merge_parts` sorts them

    @classmethod
    def merge_parts(
        cls,
        parts: Sequence[TrainingSet],
        limits: SampleLimits,
        class_names: Mapping[str, str] | None = None,
    ) -> TrainingSet:
        """Sum the counts of `parts`, and resample their documents within `limits`.

        `class_names` maps raw labels to class names.
        """
        counts, id_mappings = merge_counts([part.counts for part in parts], class_names)
        mapped_parts = list(zip(parts, id_mappings, strict=True))
        samples = map_in_threads(
            lambda index: parts[index].sample.remap_ids(id_mappings[index]), range(len(parts))
        )
        sample = select_bottom_k(samples, limits)
        duplicate_keys = np.concatenate(
            [part.remap_duplicate_keys(mapping.class_indices) for part, mapping in mapped_parts]
        )
        duplicate_keys.sort()
        return cls(counts, sample, duplicate_keys)

    def remove_numeric_terms(self) -> TrainingSet:
        """Return a copy without numeric terms.

        The hashes are unchanged, so documents that differ only in a number remain distinct.
        """
        counts, new_term_ids = select_terms(self.counts, ~get_numeric_term_mask(self.counts.terms))
        term_counts = self.sample.term_counts.remap_ids(new_term_ids.astype(np.int32))
        sample = self.sample._replace(term_counts=term_counts.filter_entries(term_counts.ids >= 0))
        return self._replace(counts=counts, sample=sample)

    def remap_duplicate_keys(self, new_class_indices: Array) -> Array:
        """Return `duplicate_keys` with each class index mapped through `new_class_indices`."""
        if self.counts.is_multi_label:
            # These keys end in a hash of the label set, which is independent of class indices.
            return self.duplicate_keys
        return remap_duplicate_key_classes(self.duplicate_keys, new_class_indices)


class CountAccumulator:
    """Builds a `TrainingSet` from batches of documents.

    Each raw label is a separate class here, because the most frequent variant of a label is known
    only after all parts are merged.
    """

    def __init__(self, label_config: LabelConfig, sample_limits: SampleLimits) -> None:
        self.vocabulary = Vocabulary()
        self.label_encoder = create_label_encoder(label_config)
        self._hasher = DocumentHasher()
        self._duplicate_keys = [np.zeros(0, np.uint64)]
        self._fingerprints = [np.zeros(0, np.uint64)]
        self._class_counts = np.zeros(len(self.label_encoder.raw_labels), np.intp)
        self._empty_label_set_count = 0
        self._term_counts = SparseCountAccumulator()
        self._sampler: BottomKSampler | None = None
        if sample_limits != EMPTY_SAMPLE_LIMITS:
            self._sampler = BottomKSampler(sample_limits)

    def add_documents(self, documents: RaggedArray, label_ids: Array) -> tuple[Array, Array]:
        """Count `documents`, and return their content hashes and fingerprints.

        The term ids must come from `self.vocabulary`, and `label_ids` from `self.label_encoder`.
        """
        content_hashes, masked_hashes = self._hasher.compute_hashes(documents, self.vocabulary)
        label_hashes = self.label_encoder.get_hashes(label_ids)
        label_sets = self.label_encoder.get_label_sets(label_ids)
        fingerprints = content_hashes + label_hashes
        self._fingerprints.append(fingerprints)
        if label_sets is None:
            class_indices = label_ids
            label_keys = label_ids
            self._add_counts(documents, np.arange(documents.row_count), class_indices)
        else:
            self._empty_label_set_count += int((label_sets.lengths == 0).sum())
            # Class index 0 is the pseudo-class of all documents.
            class_indices = np.zeros_like(label_ids)
            label_keys = label_hashes & CLASS_INDEX_MASK
            self._add_counts(
                documents,
                np.concatenate([np.arange(documents.row_count), label_sets.get_row_indices()]),
                np.concatenate([class_indices, label_sets.ids]),
            )
        if self._sampler is not None:
            duplicate_keys = encode_duplicate_keys(content_hashes, masked_hashes, label_keys)
            self._duplicate_keys.append(duplicate_keys)
            batch = DocumentSample(
                content_hashes=content_hashes,
                fingerprints=fingerprints,
                text_keys=duplicate_keys >> CLASS_INDEX_BITS,
                labels=class_indices,
                term_counts=documents,
                label_sets=label_sets,
            )
            self._sampler.add_batch(batch)
        return content_hashes, fingerprints

    def build_training_set(self) -> TrainingSet:
        """Return the result. This frees the hash tables first, so it can be called only once."""
        terms = self.vocabulary.terms
        del self.vocabulary, self._hasher
        terms, sorted_ids = sort_unique_strings(terms)
        classes = tuple(self.label_encoder.raw_labels)
        matrix = self._term_counts.build_matrix(sorted_ids, len(classes))
        del self._term_counts
        counts = CountMatrix(
            terms=terms,
            matrix=matrix,
            classes=classes,
            class_counts=self._class_counts,
            fingerprints=np.concatenate(self._fingerprints),
            empty_label_set_count=self._empty_label_set_count,
        )
        sample = self._sampler.get_sample() if self._sampler else DocumentSample.create_empty()
        sample = sample._replace(term_counts=sample.term_counts.remap_ids(sorted_ids))
        return TrainingSet(counts, sample, np.concatenate(self._duplicate_keys))

    def _add_counts(self, documents: RaggedArray, rows: Array, class_indices: Array) -> None:
        class_counts = np.bincount(class_indices, minlength=len(self.label_encoder.raw_labels))
        class_counts[: len(self._class_counts)] += self._class_counts
        self._class_counts = class_counts
        self._term_counts.add_documents(documents, rows, class_indices)


class SparseCountAccumulator:
    """Accumulates a (term, class) count matrix, as one sparse row of totals per class.

    Documents are buffered, and a full buffer is added to the totals one class at a time.
    """

    def __init__(self) -> None:
        self._totals = RaggedArray(
            np.zeros(0, np.int32), np.zeros(1, np.intp), np.zeros(0, np.int64)
        )
        self._term_count = 0
        self._clear_buffer()

    def add_documents(self, documents: RaggedArray, rows: Array, class_indices: Array) -> None:
        """Add the terms of document `rows[i]` to class `class_indices[i]`, for every i."""
        self._documents.append(documents)
        self._rows.append(rows + self._buffered_row_count)
        self._class_indices.append(class_indices)
        self._buffered_row_count += documents.row_count
        self._buffered_size += int(documents.lengths.take(rows).sum()) + len(rows)
        # A buffer size proportional to that of the totals keeps the total time linear.
        if self._buffered_size > max(_MIN_BUFFER_SIZE, len(self._totals.ids)):
            self._flush_buffer()

    def build_matrix(self, term_rows: Array, class_count: int) -> csr_array:
        """Return the (n_terms, class_count) counts, with those of term i in row `term_rows[i]`."""
        if self._documents:
            self._flush_buffer()
        counts = downcast_integers(self._totals.values)
        offsets = np.pad(self._totals.offsets, (0, class_count - self._totals.row_count), "edge")
        self._totals = RaggedArray(term_rows[self._totals.ids], offsets, counts)
        return self._totals.to_csr(len(term_rows), counts.dtype).T.tocsr()

    def _clear_buffer(self) -> None:
        self._documents: list[RaggedArray] = []
        self._rows: list[Array] = []
        self._class_indices: list[Array] = []
        self._buffered_row_count = 0
        self._buffered_size = 0

    def _flush_buffer(self) -> None:
        documents = RaggedArray.concatenate_rows(self._documents)
        class_indices, order = sort_with_indices(np.concatenate(self._class_indices))
        class_rows = np.concatenate(self._rows).take(order)
        self._clear_buffer()
        class_sizes = np.bincount(class_indices, minlength=self._totals.row_count)
        self._term_count = max(self._term_count, int(documents.ids.max(initial=0)) + 1)
        self._totals = RaggedArray(
            *add_rows_by_class(
                *self._totals,
                *documents.to_kernel_arrays(),
                class_rows,
                compute_offsets(class_sizes),
                self._term_count,
            )
        )
        check_nonzero_count(len(self._totals.ids))
