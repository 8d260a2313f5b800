"""Tuning a multiclass model under group k-fold cross-validation.

Leave-one-out scores cannot validate weights that were fitted to them: a term's count is always one
lower in the document's true class, and the weights can exploit that leak even with random labels.

1. For each fold, subtract its documents from the counts, fit the coefficients and the term weights
   to the other documents, and score the fold.
2. Select the scale of the term weights that minimizes the class-balanced out-of-fold log loss.
3. Fit the final weights to the whole sample, and apply that scale. A large sample needs only one
   fold, whose coefficients are kept, and whose term weights train on its held-out documents last.

Subtracting a fold leaks in the same way if it lacks some classes: only its true classes lose
documents. So one group of each other class is subtracted too. These padding documents are not
among the fold's training or test documents (`select_padding_samples`).
"""

from copy import replace
from dataclasses import dataclass

import numpy as np

from mnbcli.model.linear import LinearModel
from mnbcli.model.model import Model
from mnbcli.model.naive_bayes import compute_log_prior
from mnbcli.training.adagrad import FitState
from mnbcli.training.calibration import search_temperature_grid
from mnbcli.training.cross_validation import (
    rank_groups_by_class,
    select_padding_samples,
    split_group_k_fold,
)
from mnbcli.training.leave_one_out import HoldoutScores, subtract_validation_set
from mnbcli.training.solvers.softmax import compute_softmax_and_loss
from mnbcli.training.trainer import get_trainer
from mnbcli.training.validation_set import ValidationSet
from mnbcli.utils.arrays import Array, concatenate_columns, find_nonzero, take_column_rows
from mnbcli.utils.parallel.threads import map_in_threads

# Cross-validation stops at this many groups, which estimate an accuracy to about two points.
_REQUIRED_VALIDATION_SIZE = 2_000
EPOCH_COUNT = 2
# A document has a gradient until its class leads by this margin (softmax-margin, Gimpel and Smith
# 2010). On splits of twelve training files, it added 0.2 points of accuracy.
SOFTMAX_MARGIN = 1.5
# If 90% of the classes have at most this many documents, the coefficients too can detect which
# class lost one. On three corpora, correcting for that added 10 to 16 points of accuracy with two
# documents per class, and nothing with four.
_MAX_FEW_SHOT_CLASS_SIZE = 3
_MIN_PREFIX_PROPORTION = 0.9
_TERM_WEIGHT_SCALES = (0, 0.4, 0.7, 1, 1.3)
# Calibration sets the temperature later, so overconfidence must not count against a scale.
_INVERSE_TEMPERATURES = (0.7, 0.85, 1)
_MAX_PARALLEL_ELEMENTS = 50_000_000  # nonzeros × classes; above it, folds run serially for memory


@dataclass(frozen=True)
class FoldResult:
    """The weights that were fitted without a fold, and their scores on it."""

    scores: HoldoutScores  # from the coefficients and biases only
    logit_offsets: Array  # (n_held_out, n_classes): what the term weights add
    weights: LinearModel  # has term weights only if this is the only fold
    hessian: Array


@dataclass(frozen=True)
class CrossValidationResult:
    """The out-of-fold scores, and the scale of the term weights that was selected on them."""

    folds: list[FoldResult]
    document_indices: Array  # the index in the sample of each row of `scores`
    scores: HoldoutScores  # including the scaled term weights
    term_weight_scale: float


class CrossValidatedTuner:
    """The folds of a sample, and the fits on them."""

    def __init__(
        self, model: Model, sample: ValidationSet, token_types: Array, min_count: int
    ) -> None:
        self._model = model
        self._sample = sample
        self._token_types = token_types
        self._min_count = min_count
        self._trainer = get_trainer(model)
        self._log_prior = compute_log_prior(model.class_counts + 1)
        self._fold_masks = split_group_k_fold(
            sample.group_ids, _REQUIRED_VALIDATION_SIZE, is_contiguous=True
        )
        # `np.quantile` gives the same values, but imports `numpy.ma`, which takes 30 ms.
        median_size, upper_decile_size = np.interp(
            np.array([0.5, 0.9]) * (len(model.classes) - 1),
            np.arange(len(model.classes)),
            np.sort(model.class_counts),
        )
        self._is_few_shot = (
            median_size > 1
            and upper_decile_size <= _MAX_FEW_SHOT_CLASS_SIZE
            and len(self._fold_masks) > 1
        )
        if self._is_few_shot:
            self._fold_masks = split_group_k_fold(
                rank_groups_by_class(sample), _REQUIRED_VALIDATION_SIZE
            )

    def cross_validate(self) -> CrossValidationResult:
        """Fit and score each fold, and select the scale of the term weights."""
        sample = self._sample
        element_count = len(sample.documents.term_counts.ids) * len(self._model.classes)
        if element_count < _MAX_PARALLEL_ELEMENTS:
            folds = list(map_in_threads(self._fit_fold, self._fold_masks))
        else:
            folds = [self._fit_fold(mask) for mask in self._fold_masks]
        scores = concatenate_columns([fold.scores for fold in folds])
        logit_offsets = np.concatenate([fold.logit_offsets for fold in folds])
        indices = np.concatenate([find_nonzero(mask) for mask in self._fold_masks])
        labels = sample.documents.labels[indices]
        sample_weights = sample.sample_weights[indices]

        def compute_loss(scale: float) -> float:
            logits = scores.logits + scale * logit_offsets
            return _compute_balanced_loss(logits, labels, sample_weights)

        best_scale = min(_TERM_WEIGHT_SCALES, key=compute_loss)
        return CrossValidationResult(
            folds=folds,
            document_indices=indices,
            scores=scores._replace(logits=scores.logits + best_scale * logit_offsets),
            term_weight_scale=best_scale,
        )

    def fit_final_weights(self, validation: CrossValidationResult) -> tuple[LinearModel, Array]:
        """Return the weights for the whole sample, and the Hessian of the coefficients."""
        weights = validation.folds[0].weights
        hessian = validation.folds[0].hessian
        if len(validation.folds) > 1:
            all_indices = np.arange(len(self._sample.group_ids))
            if self._is_few_shot:
                fold_coefficients = [fold.weights.coefficients for fold in validation.folds]
                weights = replace(weights, coefficients=np.mean(fold_coefficients, axis=0))
                state = self._score_with_prior_bias(self._model, weights, self._sample)
            else:
                state = self._fit_coefficients(self._model, self._sample, len(all_indices))
                hessian = state.hessian
            learner = state.create_learner()
            state.train_term_weights(learner, all_indices, EPOCH_COUNT, SOFTMAX_MARGIN)
            weights = replace(state.weights, term_weights=learner.get_term_weights())
        term_weights = weights.term_weights.scale_weights(validation.term_weight_scale)
        return replace(weights, term_weights=term_weights), hessian

    def _fit_fold(self, is_held_out: Array) -> FoldResult:
        """Fit the weights without the documents in `is_held_out`, and score those."""
        is_padding = select_padding_samples(self._sample, is_held_out) & ~is_held_out
        train_indices = find_nonzero(~is_padding & ~is_held_out)
        padding_indices = find_nonzero(is_padding)
        test_indices = find_nonzero(is_held_out)
        removed_indices = np.append(padding_indices, test_indices)
        # The coefficients are fitted to a prefix of the documents. A large sample is not copied
        # to move all training documents there if nearly all of them already are.
        order = np.arange(len(is_held_out))
        is_prefix_short = removed_indices.min() < _MIN_PREFIX_PROPORTION * len(train_indices)
        if is_prefix_short or len(self._fold_masks) > 1:
            order = np.append(train_indices, removed_indices)
        state = self._fit_fold_coefficients(order, padding_indices, removed_indices)

        row_by_index = order.argsort()
        train_rows = row_by_index[train_indices]
        removed_rows = row_by_index[removed_indices]
        test_rows = row_by_index[test_indices]
        learner = state.create_learner()
        state.train_term_weights(learner, train_rows, EPOCH_COUNT, SOFTMAX_MARGIN)
        result = FoldResult(
            scores=take_column_rows(state.holdout_scores, test_rows),
            logit_offsets=learner.compute_logit_offsets(test_rows),
            weights=state.weights,
            hessian=state.hessian,
        )
        if len(self._fold_masks) > 1:
            return result
        # A single fold is a small part of the sample, so training on it last replaces a refit.
        state.train_term_weights(learner, removed_rows, EPOCH_COUNT, SOFTMAX_MARGIN)
        weights = replace(state.weights, term_weights=learner.get_term_weights())
        return replace(result, weights=weights)

    def _fit_fold_coefficients(
        self, order: Array, padding_indices: Array, removed_indices: Array
    ) -> FitState:
        """Fit the coefficients with the padding and test documents subtracted from the counts.

        `removed_indices` has both of those. The result scores the whole sample, in `order`.
        """
        sample = self._sample
        counts = subtract_validation_set(self._model.counts, sample.take_rows(removed_indices))
        fold_model = replace(self._model, counts=counts)
        # Leave-one-out must not subtract those documents a second time.
        held_out_class_counts = sample.held_out_class_counts.copy()
        held_out_class_counts[removed_indices] = 0
        fold_sample = replace(sample, held_out_class_counts=held_out_class_counts)
        del held_out_class_counts
        if not np.array_equal(order, np.arange(len(order))):
            fold_sample = fold_sample.take_rows(order)

        train_count = int(order.argsort()[removed_indices].min())
        if not self._is_few_shot or not len(padding_indices):
            return self._fit_coefficients(fold_model, fold_sample, train_count)
        # The training documents' leave-one-out features would leak their labels, so the
        # coefficients are fitted to the padding documents, which are not in the counts.
        padding_sample = fold_sample.take_rows(train_count + np.arange(len(padding_indices)))
        padding_state = self._fit_coefficients(fold_model, padding_sample, len(removed_indices))
        state = self._score_with_prior_bias(fold_model, padding_state.weights, fold_sample)
        return replace(state, hessian=padding_state.hessian)

    def _fit_coefficients(
        self, model: Model, sample: ValidationSet, max_documents: int
    ) -> FitState:
        return self._trainer.fit_coefficients(
            model, sample, self._token_types, self._min_count, max_documents
        )

    def _score_with_prior_bias(
        self, model: Model, weights: LinearModel, sample: ValidationSet
    ) -> FitState:
        """Score `sample` with the coefficients of `weights`, and the log prior as the bias."""
        weights = replace(weights, bias=self._log_prior)
        state, _ = self._trainer.prepare_refit(model, weights, sample, self._token_types)
        return state


def _compute_balanced_loss(logits: Array, labels: Array, sample_weights: Array) -> float:
    """Return the sum of the micro- and macro-averaged log loss, at the best temperature.

    The macro average lets a rare class influence the result.
    """
    micro_weights = sample_weights / (sample_weights.sum() or 1)
    class_proportions = np.bincount(labels, micro_weights)
    class_count = max(int(np.count_nonzero(class_proportions)), 1)
    macro_weights = micro_weights / (class_proportions.take(labels).clip(1e-12) * class_count)
    weights = micro_weights + macro_weights
    loss, _ = search_temperature_grid(
        lambda scale: compute_softmax_and_loss(logits * scale, labels, weights)[1],
        _INVERSE_TEMPERATURES,
    )
    return loss
