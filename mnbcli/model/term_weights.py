"""The per-class weights that a tuned model fits to individual frequent terms."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
lazy from scipy.sparse import vstack

from mnbcli.features.labels import get_class_indices
from mnbcli.features.string_array import StringArray, merge_sorted_strings
from mnbcli.features.vocabulary import FrozenVocabulary
from mnbcli.model.sparse import build_csr, get_dense_rows, replace_data
from mnbcli.utils.arrays import Array, compute_lengths, compute_offsets, find_nonzero
from mnbcli.utils.errors import require_valid

# The model-file keys of the terms and of the matrix's row lengths, column indices and data.
TERM_WEIGHT_ARRAY_NAMES = ("weighted_words", "weights_per_word", "weighted_classes", "word_weights")
MAX_ABS_WEIGHT = 1e9  # the exclusive bound on a tuned parameter in a model file


class TermWeights(NamedTuple):
    """A sparse weight matrix whose rows are keyed by term, independently of the model's term ids.

    Attributes:
        terms: The sorted terms that have weights.
        weights: Shape (n_terms, n_classes). Explicit zeros are retained, and saved.
    """

    terms: StringArray
    weights: csr_array

    @classmethod
    def create_empty(cls, class_count: int) -> Self:
        """Return weights for no terms."""
        return cls(StringArray.from_strings([]), csr_array((0, class_count), dtype=np.float32))

    def build_lookup(self, class_count: int) -> Callable[[StringArray], Array]:
        """Return a function from terms to their (n_terms, class_count) weights, 0 where absent."""
        vocabulary = FrozenVocabulary(self.terms)

        def lookup_weights(terms: StringArray) -> Array:
            row_indices = vocabulary.lookup_ids(terms)
            matched_indices = find_nonzero(row_indices >= 0)
            dense_weights = np.zeros((terms.size, class_count), np.float32)
            dense_weights[matched_indices] = get_dense_rows(
                self.weights, row_indices.take(matched_indices), np.float32
            )
            return dense_weights

        return lookup_weights

    def scale_weights(self, factor: float) -> Self:
        """Return the weights multiplied by `factor`. A factor of 0 removes all terms."""
        if not factor:
            return self.create_empty(self.weights.shape[1])
        return self._replace(weights=replace_data(self.weights, self.weights.data * factor))

    def reindex_classes(self, old_classes: Sequence[str], new_classes: Sequence[str]) -> Self:
        """Return the weights with a column for each of `new_classes`, empty for an added class."""
        new_indices = get_class_indices(old_classes, new_classes)
        retained_columns = find_nonzero(new_indices >= 0)
        retained = self.weights[:, retained_columns]
        column_indices = new_indices.take(retained_columns).take(retained.indices)
        weights = build_csr(retained.data, column_indices, retained.indptr, len(new_classes))
        return self._replace(weights=weights)

    def add_weights(self, addend: Self) -> Self:
        """Return the sum of `self` and `addend`, over the union of their terms."""
        terms, *row_index_arrays = merge_sorted_strings(self.terms, addend.terms)
        row_indices = np.concatenate(row_index_arrays)
        stacked = vstack([self.weights, addend.weights], format="coo", dtype=np.float64)
        # The conversion from coordinates sums duplicates and, unlike `+`, keeps explicit zeros.
        sums = csr_array(
            (stacked.data, (row_indices.take(stacked.row), stacked.col)),
            shape=(terms.size, stacked.shape[1]),
        )
        return self._replace(terms=terms, weights=sums.astype(np.float32))

    def filter_by_vocabulary(self, vocabulary: FrozenVocabulary) -> Self:
        """Return the weights of only the terms that are in `vocabulary`."""
        retained_rows = find_nonzero(vocabulary.lookup_ids(self.terms) >= 0)
        return self._replace(
            terms=self.terms.take_strings(retained_rows), weights=self.weights[retained_rows]
        )

    def to_arrays(self) -> Sequence[Array]:
        """Return the arrays to store, in the order of `TERM_WEIGHT_ARRAY_NAMES`."""
        return (
            self.terms.to_serialized(),
            compute_lengths(self.weights.indptr).astype("<u2"),
            self.weights.indices.astype("<u2"),
            self.weights.data.astype("<f4"),
        )

    @classmethod
    def from_arrays(cls, arrays: Sequence[Array], class_count: int) -> Self:
        """Invert `to_arrays`. Raise ValueError if the arguments are inconsistent."""
        serialized_terms, row_lengths, class_indices, values = arrays
        terms = StringArray.from_serialized(serialized_terms)
        offsets = compute_offsets(row_lengths.astype(np.intp))
        require_valid(
            row_lengths.dtype == class_indices.dtype == "<u2",
            "'weights_per_word' and 'weighted_classes' must have dtype <u2",
        )
        require_valid(
            class_indices.max(initial=0) < class_count,
            "an index in 'weighted_classes' is out of range",
        )
        require_valid(
            len(row_lengths) == terms.size and offsets[-1] == len(class_indices) == len(values),
            "the word weight arrays have inconsistent lengths",
        )
        require_valid(
            (np.abs(values) < MAX_ABS_WEIGHT).all(), "a value in 'word_weights' is out of range"
        )
        values = values.astype(np.float32, copy=False)
        return cls(terms, build_csr(values, class_indices, offsets, class_count))
