"""The second stage of tuning: a weight per (term, class), learned by mini-batch AdaGrad.

The weights correct the residual errors of the coefficients, whose logits stay fixed. They add

    sum over terms of count * weight[term, class] * feature[term, class] / sqrt(length + 1)

to a document's logit for a class, where the feature is a transform of the term's class counts.
The objective is the log loss, whose gradient the trainer supplies.

The learner stores effective weights, weight * feature. With g = residual * count, AdaGrad subtracts

    rate * feature² * g / sqrt(initial + Σ (feature * g)²)
    = rate * feature * g / sqrt(initial / feature² + Σ g²)

from one. In the second form, the non-negative feature only sets the initial state.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.token_types import TokenType
from mnbcli.kernels.adagrad_steps import apply_gradients, sum_weight_rows
from mnbcli.kernels.term_selection import count_entries
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.linear import LinearModel, compute_length_scale
from mnbcli.model.sparse import build_csr
from mnbcli.model.term_weights import TermWeights
from mnbcli.training.document_terms import select_columns
from mnbcli.training.leave_one_out import HoldoutScores
from mnbcli.utils.arrays import Array, find_nonzero, find_run_offsets, sort_with_indices
from mnbcli.utils.parallel.threads import map_in_threads

# Character n-grams and long n-grams are mostly redundant with the unigrams, so they have a lower
# learning rate, and need proportionally more documents to have weights.
_RATE_FACTOR_BY_TOKEN_TYPE = np.array(
    [
        0.3 if token_type in (TokenType.CHAR_NGRAM, TokenType.LONG_NGRAM) else 1
        for token_type in TokenType
    ],
    np.float32,
)
_MIN_DOCUMENT_FREQUENCY = 3
_MAX_WEIGHT_COUNT = 2**24  # terms × classes; bounds the memory
_INITIAL_ACCUMULATOR = 0.03  # the initial sum of squared gradients, which damps the first steps
# A model does not store the accumulators, so a warm start assumes this squared residual for each
# previous occurrence of a term.
_PREVIOUS_SQUARED_RESIDUAL = 0.001
_MIN_FEATURE = 1e-15  # keeps `_INITIAL_ACCUMULATOR` / feature² finite in float32
_CHUNK_ELEMENTS = 2**17  # terms × classes; fits in the CPU cache
_MIN_BATCH_COUNT = 60  # so that a small sample also gets many updates
_MAX_BATCH_SIZE = 200
# Most residuals and most final weights are near zero. Skipping them saves time and space.
_MIN_RESIDUAL = 0.005
_MIN_EFFECTIVE_WEIGHT = 0.02

# Refits the coefficients to a new sample. Takes the Hessian of the previous documents' mean loss,
# and their number per document of the sample. Returns the weights and the sample's Hessian.
type RefitFunction = Callable[[Array, float], tuple[LinearModel, Array]]


@dataclass(frozen=True)
class FitState:
    """The result of the first stage of tuning, with what the second stage needs."""

    weights: LinearModel  # with no term weights, except in an incremental update
    hessian: Array  # of the mean loss per document, with respect to the coefficients
    holdout_scores: HoldoutScores  # the leave-one-out scores of the sample under `weights`
    group_ids: Array  # (n_documents,); equal for near-duplicates
    create_learner: Callable[[], TermWeightLearner]
    # Maps (document indices, logits, margin) to the gradient of the loss at those logits.
    compute_residuals: Callable[[Array, Array, float], Array]

    def train_term_weights(
        self, learner: TermWeightLearner, documents: Array, epoch_count: int, margin: float
    ) -> Array:
        """Train `learner` on the indices `documents`, and return the logits of its last epoch.

        The loss subtracts `margin` from the logit of each true class.
        """

        def compute_batch_residuals(batch: Array, batch_logits: Array) -> Array:
            return self.compute_residuals(batch, batch_logits, margin)

        for _ in range(epoch_count):
            logits = learner.train_epoch(
                documents, self.group_ids, self.holdout_scores.logits, compute_batch_residuals
            )
        return logits


class TermWeightLearner:
    """The AdaGrad state for the weights of a sample's frequent terms."""

    def __init__(
        self,
        counts: CountMatrix,
        term_counts: RaggedArray,
        document_lengths: Array,
        token_types: Array,
        compute_features: Callable[[Array], Array],
        learning_rate: float,
        warm_start: bool = False,
    ) -> None:
        """Initialize zero weights for the documents in `term_counts`.

        `compute_features` maps rows of `counts` to the (n_terms, n_classes) features that the
        weights multiply. With `warm_start`, the weights are increments to those already learned
        from previous documents.
        """
        sample_frequencies = count_entries(
            term_counts.ids.astype(np.int32, copy=False), len(token_types)
        )
        total_frequencies = sample_frequencies
        if warm_start:
            total_frequencies = counts.compute_term_totals() * (sample_frequencies > 0)
        term_ids = _select_frequent_terms(
            sample_frequencies, total_frequencies, token_types, len(counts.classes)
        )
        self._terms = counts.terms.take_strings(term_ids)
        # Rows are ordered by the magnitude of their frequency, so that the frequent ones share
        # cache lines.
        _, magnitudes = np.frexp(sample_frequencies.take(term_ids))
        self._term_index_by_row = (-magnitudes).astype(np.int8).argsort(kind="stable")
        term_ids = term_ids.take(self._term_index_by_row)
        self._term_counts = select_columns(term_counts, term_ids, len(token_types))
        self._length_scales = compute_length_scale(document_lengths).astype(np.float32)

        self._term_rates = np.empty(len(term_ids), np.float32)
        previous_frequencies = total_frequencies.take(term_ids) - sample_frequencies.take(term_ids)
        previous_squares = _PREVIOUS_SQUARED_RESIDUAL * previous_frequencies.clip(0)
        rate_factors = learning_rate * _RATE_FACTOR_BY_TOKEN_TYPE.take(token_types.take(term_ids))
        column_count = len(counts.classes[counts.label_slice])
        # The last axis holds the learning rate and the sum of squared gradients.
        self._state = np.empty((len(term_ids), column_count, 2), np.float32)
        self._effective_weights = np.zeros((len(term_ids), column_count), np.float32)

        def initialize_rows(start: int) -> None:
            rows = slice(start, start + chunk_size)
            features = compute_features(counts.get_dense_rows(term_ids[rows], np.float32))
            # A term that is uniform over the classes is uninformative, and gets a low rate.
            self._term_rates[rows] = rate_factors[rows] * _compute_relative_deviations(features)
            np.multiply(features, self._term_rates[rows, None], out=self._state[rows, :, 0])
            initial_sums = _INITIAL_ACCUMULATOR / np.maximum(features, _MIN_FEATURE) ** 2
            if warm_start:
                initial_sums += previous_squares[rows, None]
            self._state[rows, :, 1] = initial_sums

        chunk_size = _CHUNK_ELEMENTS // column_count + 1
        map_in_threads(initialize_rows, range(0, len(term_ids), chunk_size))

    def compute_logit_offsets(self, documents: Array) -> Array:
        """Return what the weights add to the logits, with shape (len(documents), n_classes)."""
        sums = sum_weight_rows(documents, *self._term_counts, self._effective_weights)
        return sums * self._length_scales.take(documents)[:, None]

    def train_epoch(
        self,
        documents: Array,
        group_ids: Array,
        base_logits: Array,
        compute_residuals: Callable[[Array, Array], Array],
    ) -> Array:
        """Make one pass over `documents`, and return each one's logits just before its update.

        A group of near-duplicates is in a single batch, so the logits of a first epoch are valid
        held-out scores (progressive validation, Blum et al. 1999). The result has the shape of
        `base_logits`. `compute_residuals` maps a batch's indices and logits to the gradient.
        """
        order = documents.take(group_ids.take(documents).argsort(kind="stable"))
        sorted_group_ids = group_ids.take(order)
        batch_count = max(_MIN_BATCH_COUNT, len(order) // _MAX_BATCH_SIZE)
        batch_size = len(order) // batch_count + 1
        batch_starts = sorted_group_ids.searchsorted(sorted_group_ids[::batch_size])
        logits = base_logits.astype(np.float32)
        # A group of near-duplicates has the total weight of one document.
        group_sizes = np.bincount(group_ids).astype(np.float32).take(group_ids)
        gradient_scales = self._length_scales / group_sizes
        for batch in filter(len, np.split(order, batch_starts)):
            logits[batch] += self.compute_logit_offsets(batch)
            residuals = compute_residuals(batch, logits[batch]).astype(np.float32)
            self._apply_gradient(batch, residuals, gradient_scales.take(batch))
        return logits

    def get_term_weights(self) -> TermWeights:
        """Return the weights as a sparse matrix, without the negligible ones."""
        class_count = self._effective_weights.shape[1]
        retained = find_nonzero(np.abs(self._effective_weights.ravel()) > _MIN_EFFECTIVE_WEIGHT)
        rows, class_indices = np.divmod(retained, class_count)
        features = self._state.take(2 * retained) / self._term_rates.take(rows)
        values = self._effective_weights.take(retained) / features
        term_indices, order = sort_with_indices(self._term_index_by_row.take(rows))
        offsets = find_run_offsets(term_indices)
        weights = build_csr(values.take(order), class_indices.take(order), offsets, class_count)
        return TermWeights(self._terms.take_strings(term_indices.take(offsets[:-1])), weights)

    def _apply_gradient(self, batch: Array, residuals: Array, gradient_scales: Array) -> None:
        """Take one AdaGrad step for a `batch` with (n_documents, n_classes) `residuals`."""
        pair_indices = find_nonzero(np.abs(residuals.ravel()) > _MIN_RESIDUAL)
        rows, classes = np.divmod(pair_indices, residuals.shape[1])
        apply_gradients(
            batch,
            *self._term_counts,
            classes,
            rows.searchsorted(np.arange(len(batch) + 1)),
            residuals.take(pair_indices) * gradient_scales.take(rows),
            self._state,
            self._effective_weights,
        )


def _compute_relative_deviations(features: Array) -> Array:
    """Return the standard deviation of each row of `features` over its root mean square."""
    # On rows this short, `einsum` is several times as fast as `mean` and `std`.
    column_count = features.shape[1]
    means = np.einsum("tc->t", features) / column_count
    deviations = features - means[:, None]
    variances = np.einsum("tc,tc->t", deviations, deviations) / column_count
    return np.sqrt(variances) / (np.sqrt(variances + means**2) + 1e-6)


def _select_frequent_terms(
    sample_frequencies: Array, total_frequencies: Array, token_types: Array, class_count: int
) -> Array:
    """Return the sorted ids of the terms that get weights."""
    candidate_ids = find_nonzero(
        total_frequencies * _RATE_FACTOR_BY_TOKEN_TYPE.take(token_types) >= _MIN_DOCUMENT_FREQUENCY
    )
    max_term_count = _MAX_WEIGHT_COUNT // class_count
    if len(candidate_ids) <= max_term_count:
        return candidate_ids
    frequency_order = (-sample_frequencies.take(candidate_ids)).argsort(kind="stable")
    return np.sort(candidate_ids.take(frequency_order[:max_term_count]))
