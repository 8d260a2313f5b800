"""The term-by-class count matrix, which is the sufficient statistic of Naive Bayes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mnbcli.features.label_sets import TOTAL_PSEUDO_CLASS
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.string_array import StringArray
from mnbcli.features.vocabulary import OOV_ID
from mnbcli.kernels.ragged_rows import sum_row_counts
from mnbcli.model.sparse import build_csr, get_dense_rows, replace_data
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array, compute_lengths, downcast_integers
from mnbcli.utils.errors import check_limit
from mnbcli.utils.message_format import format_option

_NONZEROS_PER_CHUNK = 2**17
# The width of a class index in a packed integer key.
CLASS_INDEX_BITS = limits.MAX_CLASSES.bit_length()


class CountMatrix(NamedTuple):
    """The count of each term in each class, with the documents that were counted.

    The result of `count_merging.merge_counts` is canonical: its classes and fingerprints are
    sorted, and it stores no zeros.

    In a multi-label matrix, class 0 is `TOTAL_PSEUDO_CLASS`, which contains every document. The
    count of a term outside a label is its count in class 0 minus its count in the label.

    Attributes:
        terms: The sorted vocabulary. A term's id is its index here, and its row in `matrix`.
        matrix: Shape (n_terms, n_classes), with sorted column indices in each row. The data is
            int32 unless a count needs int64, so widen it before any arithmetic.
        classes: The name of each column.
        class_counts: The number of documents in each class, with shape (n_classes,).
        fingerprints: A hash of each document's terms and labels, with shape (n_documents,).
        empty_label_set_count: The number of documents that are only in `TOTAL_PSEUDO_CLASS`.
    """

    terms: StringArray
    matrix: csr_array
    classes: tuple[str, ...]
    class_counts: Array
    fingerprints: Array
    empty_label_set_count: int = 0

    @property
    def is_multi_label(self) -> bool:
        """Whether a document may have any number of labels."""
        return self.classes[:1] == (TOTAL_PSEUDO_CLASS,)

    @property
    def label_slice(self) -> slice:
        """The slice of the class axis that excludes `TOTAL_PSEUDO_CLASS`."""
        return slice(1 if self.is_multi_label else 0, None)

    @property
    def document_count(self) -> int:
        """The number of documents that were counted."""
        return int(self.sum_over_classes(self.class_counts))

    def sum_over_classes(self, values: Array) -> Array:
        """Sum `values`, of shape (..., n_classes), so that every document is counted once."""
        return values[..., 0] if self.is_multi_label else values.sum(axis=-1)

    def compute_term_totals(self) -> Array:
        """Return each term's count over all documents, with shape (n_terms,)."""
        counts = self.matrix.data
        offsets = self.matrix.indptr
        if self.is_multi_label:
            # The first entry of a non-empty row belongs to `TOTAL_PSEUDO_CLASS`.
            return counts.take(offsets[:-1], mode="clip") * (compute_lengths(offsets) > 0)
        # `matrix.sum(axis=1)` would copy the counts to 64 bits.
        return sum_row_counts(counts, offsets.astype(np.int32, copy=False))

    def compute_class_totals(self) -> Array:
        """Return each class's count over all terms, with shape (n_classes,)."""
        # On 1.4 million nonzeros, `matrix.sum(axis=0)` takes 4× the time and 11× the memory.
        class_indices = self.matrix.indices
        counts = self.matrix.data
        totals = np.zeros(len(self.classes))
        # bincount copies its arguments to 64 bits, so they are passed in chunks.
        for start in range(0, len(counts), _NONZEROS_PER_CHUNK):
            chunk = slice(start, start + _NONZEROS_PER_CHUNK)
            totals += np.bincount(class_indices[chunk], counts[chunk], len(totals))
        return totals

    def get_dense_rows(self, term_ids: Array, dtype: type = np.float64) -> Array:
        """Return the dense counts of `term_ids`, with shape (n_ids, n_classes)."""
        return get_dense_rows(self.matrix, term_ids, dtype)

    def list_label_counts(self) -> list[tuple[str, int]]:
        """Return (name, document count) for every class except `TOTAL_PSEUDO_CLASS`."""
        return list(zip(self.classes, self.class_counts.tolist(), strict=True))[self.label_slice]

    def to_negated(self) -> CountMatrix:
        """Return the negated counts, which `merge_counts` subtracts."""
        return self._replace(
            matrix=replace_data(self.matrix, -self.matrix.data),
            class_counts=-self.class_counts,
            empty_label_set_count=-self.empty_label_set_count,
        )


class IndexMapping(NamedTuple):
    """The new id of each term and class of a `CountMatrix`, or -1 where it was removed."""

    term_ids: Array
    class_indices: Array

    @classmethod
    def create_identity(cls, counts: CountMatrix) -> IndexMapping:
        """Return the mapping that leaves the ids of `counts` unchanged."""
        return cls(np.arange(counts.terms.size), np.arange(len(counts.classes)))


def normalize_count_matrix(matrix: csr_array) -> csr_array:
    """Check the size limit, sort `matrix` in place, and return it in `CountMatrix`'s dtypes."""
    check_nonzero_count(matrix.nnz)
    matrix.sort_indices()
    return build_csr(downcast_integers(matrix.data), matrix.indices, matrix.indptr, matrix.shape[1])


def count_terms_by_class(
    documents: RaggedArray, labels: Array, term_count: int, class_count: int
) -> csr_array:
    """Sum the documents' term counts by class, into a matrix of shape (term_count, class_count).

    `labels` is the class index of each document.
    """
    dtype = np.int32 if documents.counts is None else np.int64
    # One-hot, with shape (class_count, n_documents).
    class_indicator = (
        RaggedArray.from_single_ids(labels.astype(np.int32)).to_csr(class_count, dtype).T.tocsr()
    )
    return (class_indicator @ documents.to_csr(term_count, dtype)).T.tocsr()


def encode_term_class_keys(term_ids: Array, class_indices: Array) -> Array:
    """Pack each (term id, class index) into one integer that sorts by term and then by class."""
    return np.left_shift(term_ids, CLASS_INDEX_BITS, dtype=np.intp) | class_indices


def check_nonzero_count(nonzero_count: int) -> None:
    """Raise MnbError if `nonzero_count` exceeds the limit for a count matrix."""
    hint = f"Pass a lower {format_option('ngrams')}, or use fewer classes."
    check_limit(nonzero_count, limits.MAX_NONZEROS, "nonzero (word, class) counts", hint)


def select_terms(counts: CountMatrix, term_mask: Array) -> tuple[CountMatrix, Array]:
    """Return the counts of the terms in `term_mask`, and every term's new id or `OOV_ID`."""
    if term_mask.all():
        return counts, np.arange(len(term_mask))
    selected_counts = counts._replace(
        terms=counts.terms.take_strings(term_mask), matrix=counts.matrix[term_mask]
    )
    return selected_counts, np.where(term_mask, term_mask.cumsum() - 1, OOV_ID)


def prune_vocabulary(
    counts: CountMatrix, min_count: int, max_terms: int | None
) -> tuple[CountMatrix, Array]:
    """Select the `max_terms` most frequent terms that occur at least `min_count` times.

    A tie goes to the term that sorts first. The result is as for `select_terms`.
    """
    term_totals = counts.compute_term_totals()
    term_mask = term_totals >= min_count
    if max_terms is not None:
        term_mask[(-term_totals).argsort(kind="stable")[max_terms:]] = False
    return select_terms(counts, term_mask)
