"""Individual documents with their hashes and labels, as opposed to their aggregated counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.model.count_matrix import CLASS_INDEX_BITS, IndexMapping
from mnbcli.utils.arrays import Array


class DocumentSample(NamedTuple):
    """Labelled documents, with one row in each field. `document_hashes` defines the hashes.

    Attributes:
        content_hashes: The hash of the term counts.
        fingerprints: The hash of the term counts and the labels.
        text_keys: The duplicate key without the class index.
        labels: The class index. In a multi-label sample, it is that of `TOTAL_PSEUDO_CLASS`.
        term_counts: The term ids and their counts.
        label_sets: The class indices in a multi-label sample, and otherwise None.
    """

    content_hashes: Array
    fingerprints: Array
    text_keys: Array
    labels: Array
    term_counts: RaggedArray
    label_sets: RaggedArray | None = None

    @classmethod
    def create_empty(cls) -> DocumentSample:
        """Return a sample of no documents."""
        empty_hashes = np.zeros(0, np.uint64)
        empty_indices = np.zeros(0, np.intp)
        return cls(
            content_hashes=empty_hashes,
            fingerprints=empty_hashes,
            text_keys=empty_hashes,
            labels=empty_indices,
            term_counts=RaggedArray(empty_indices, np.zeros(1, np.intp), empty_indices),
        )

    @classmethod
    def concatenate_samples(cls, samples: Sequence[DocumentSample]) -> DocumentSample:
        """Return the rows of all `samples`, which must use the same term ids and class indices."""
        label_sets = [sample.label_sets for sample in samples if sample.label_sets is not None]
        return cls(
            content_hashes=np.concatenate([sample.content_hashes for sample in samples]),
            fingerprints=np.concatenate([sample.fingerprints for sample in samples]),
            text_keys=np.concatenate([sample.text_keys for sample in samples]),
            labels=np.concatenate([sample.labels for sample in samples]),
            term_counts=RaggedArray.concatenate_rows([sample.term_counts for sample in samples]),
            label_sets=RaggedArray.concatenate_rows(label_sets) if label_sets else None,
        )

    @property
    def document_classes(self) -> RaggedArray:
        """The class indices of each document, for single-label and multi-label samples alike."""
        if self.label_sets is None:
            return RaggedArray.from_single_ids(self.labels)
        return self.label_sets

    @property
    def duplicate_keys(self) -> Array:
        """The duplicate key of each document."""
        return (self.text_keys << CLASS_INDEX_BITS) | self.labels.astype(np.uint64)

    def take_rows(self, row_indices: Array) -> DocumentSample:
        """Return the documents at `row_indices`."""
        return DocumentSample(
            content_hashes=self.content_hashes[row_indices],
            fingerprints=self.fingerprints[row_indices],
            text_keys=self.text_keys[row_indices],
            labels=self.labels[row_indices],
            term_counts=self.term_counts.take_rows(row_indices),
            label_sets=None if self.label_sets is None else self.label_sets.take_rows(row_indices),
        )

    def remap_ids(self, index_mapping: IndexMapping) -> DocumentSample:
        """Return the sample with the new term ids and class indices of `index_mapping`."""
        class_indices = index_mapping.class_indices
        return self._replace(
            labels=class_indices[self.labels],
            term_counts=self.term_counts.remap_ids(index_mapping.term_ids.astype(np.int32)),
            label_sets=self.label_sets.remap_ids(class_indices) if self.label_sets else None,
        )
