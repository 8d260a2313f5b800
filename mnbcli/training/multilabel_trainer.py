"""The `Trainer` for multi-label models, whose objective is the one-vs-rest sigmoid log loss.

For Naive Bayes, it evaluates each alpha by leave-one-out. For tuning (see `tuning.py`), it:

1. builds the (n_coefficients, n_entries) leave-one-out design matrix of a sample of
   (document, label) entries (`multilabel_design.py`, `multilabel_holdout.py`);
2. fits the coefficients, which all labels share, and the biases by logistic regression;
3. computes the (n_documents, n_labels) leave-one-out log odds, from which AdaGrad continues.

Class 0 of the counts is the total over all documents, so label i is class i + 1.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.linear import TERM_GROUP_COUNT, LinearModel
from mnbcli.model.model import Model
from mnbcli.model.multilabel.calibrator import compute_sigmoid
from mnbcli.model.multilabel.linear import (
    MULTI_LABEL_COEFFICIENT_COUNT,
    OneVsRestLinearModel,
    TermLabelCounts,
)
from mnbcli.model.multilabel.naive_bayes import compute_prior_log_odds, split_one_vs_rest
from mnbcli.model.naive_bayes import compute_log_denominator
from mnbcli.model.term_weights import TermWeights
from mnbcli.training.adagrad import FitState, RefitFunction, TermWeightLearner
from mnbcli.training.alpha_search import AlphaSearchConfig, NaiveBayesEvaluator
from mnbcli.training.bottom_k_sample import SampleLimits
from mnbcli.training.leave_one_out import HoldoutScores
from mnbcli.training.metrics import compute_macro_f1_over_true_labels, compute_micro_f1
from mnbcli.training.multilabel_calibration import (
    build_calibration_design,
    build_ridge_prior,
    calibrate_multilabel_model,
    split_folds_if_small,
)
from mnbcli.training.multilabel_design import CoefficientRegression, MultiLabelFeatures
from mnbcli.training.multilabel_holdout import MultiLabelBatch, map_holdout_batches
from mnbcli.training.solvers.logistic import compute_log_odds, fit_logistic_regression
from mnbcli.training.validation_set import ValidationSet, compute_sample_limits
from mnbcli.utils.arrays import Array, compute_log, concatenate_columns

# `MultiLabelBatch` rescales a label's counts for the subtracted documents, so the counts do not
# leak the labels to the term weights.
REQUIRES_CROSS_VALIDATION = False
calibrate_model = calibrate_multilabel_model

# Documents are held out in batches, so these limits bound the time, not the memory.
_MAX_UNTUNED_ELEMENTS = 3 * 10**8  # nonzeros × labels
_MAX_TUNED_ELEMENTS = 5 * 10**9
_MAX_UNTUNED_SCORES = 4_000_000  # documents × labels
_MAX_TUNED_SCORES = 30_000_000
# The search for alpha uses only a prefix of the sample.
_MAX_SEARCH_DOCUMENTS = 2_000
_MAX_SEARCH_ELEMENTS = 2**24
_MACRO_F1_WEIGHT = 0.25
# No threshold is fitted yet during the search, so a soft prediction rises linearly from 0 to 1
# over an interval around a typical threshold.
_TYPICAL_THRESHOLD = 0.3
_SOFT_THRESHOLD_WIDTH = 0.2
_LEARNING_RATE = 6.0  # of the term weights; chosen on splits of three training files


def _compute_alpha_objective(class_stats: Array) -> float:
    """Return micro F1 plus a fraction of macro F1."""
    macro_f1 = compute_macro_f1_over_true_labels(class_stats)
    return compute_micro_f1(class_stats) + _MACRO_F1_WEIGHT * macro_f1


# Chosen on splits of three training files.
ALPHA_SEARCH = AlphaSearchConfig(
    grid=(0.003, 0.01, 0.03, 0.06, 0.1, 0.2, 0.3, 0.5, 1.0, 3.0),
    initial_alphas=(0.1, 0.2),
    objective=_compute_alpha_objective,
)


def get_validation_limits(counts: CountMatrix, is_tuning: bool) -> SampleLimits:
    """Return the size limits of the validation set."""
    if is_tuning:
        return compute_sample_limits(counts, _MAX_TUNED_ELEMENTS, _MAX_TUNED_SCORES)
    return compute_sample_limits(counts, _MAX_UNTUNED_ELEMENTS, _MAX_UNTUNED_SCORES)


def build_naive_bayes_evaluator(
    model: Model, sample: ValidationSet, min_count: int
) -> NaiveBayesEvaluator:
    """Return functions that evaluate untuned Naive Bayes on `sample` by leave-one-out."""
    label_count = len(model.classes)
    offsets = sample.documents.term_counts.offsets
    search_size = min(
        int(offsets.searchsorted(_MAX_SEARCH_ELEMENTS // label_count)),
        _MAX_SEARCH_DOCUMENTS,
        len(sample.group_ids),
    )
    y_true = sample.build_label_matrix(label_count)[:search_size]
    search_weights = sample.sample_weights[:search_size]
    search_weights = search_weights * search_size / (search_weights.sum() or 1)
    is_sample_searched = search_size == len(sample.group_ids)
    search_functions = map_holdout_batches(
        lambda batch, _: prepare_naive_bayes_log_odds(model, batch),
        model.counts,
        sample,
        min_count,
        search_size,
    )

    def compute_search_scores(alpha: float) -> HoldoutScores:
        return concatenate_columns([score_batch(alpha) for score_batch in search_functions])

    def compute_scores(alpha: float) -> HoldoutScores:
        if is_sample_searched:
            return compute_search_scores(alpha)
        batch_scores = map_holdout_batches(
            lambda batch, _: prepare_naive_bayes_log_odds(model, batch)(alpha),
            model.counts,
            sample,
            min_count,
        )
        return concatenate_columns(batch_scores)

    def compute_class_stats(alpha: float) -> Array:
        scores = compute_search_scores(alpha)
        return _compute_soft_class_stats(model, scores, y_true, search_weights)

    return NaiveBayesEvaluator(compute_scores, compute_class_stats)


def _compute_soft_class_stats(
    model: Model, scores: HoldoutScores, y_true: Array, sample_weights: Array
) -> Array:
    """Calibrate `scores`, and return the (3, n_labels) class statistics of soft predictions."""
    document_count, label_count = y_true.shape
    design, entries = build_calibration_design(model, scores, y_true, sample_weights)
    posterior = fit_logistic_regression(design, entries, build_ridge_prior(label_count))
    log_odds = compute_log_odds(
        posterior.shared_mean, posterior.per_class_mean, design, entries.label_indices
    )
    probabilities = compute_sigmoid(log_odds)
    predictions = ((probabilities - _TYPICAL_THRESHOLD) / _SOFT_THRESHOLD_WIDTH + 0.5).clip(0, 1)

    def average_by_label(values: Array) -> Array:
        weighted_values = values * entries.sample_weights / document_count
        return np.bincount(entries.label_indices, weighted_values, label_count)

    true_positives = average_by_label(predictions * entries.targets)
    return np.array(
        [true_positives, average_by_label(predictions), average_by_label(entries.targets)]
    )


def prepare_naive_bayes_log_odds(
    model: Model, batch: MultiLabelBatch
) -> Callable[[float], HoldoutScores]:
    """Return a function from alpha to the one-vs-rest Naive Bayes log odds of `batch`."""
    holdout = batch.holdout
    class_counts = model.counts.class_counts
    prior_log_odds = compute_prior_log_odds(class_counts)
    positive_totals, negative_totals = split_one_vs_rest(holdout.class_token_counts)
    # Rescale for the subtracted documents, as `MultiLabelBatch` does with the term counts.
    positive_totals = (
        positive_totals * class_counts[1:] / holdout.class_document_counts[:, 1:].clip(1)
    )
    vocabulary_sizes = holdout.vocabulary_sizes[:, None]

    def compute_scores(alpha: float) -> HoldoutScores:
        def compute_log_count_ratio(counts: Array, term_rows: Array, _classes: Array) -> Array:
            negative_counts = np.maximum(batch.term_totals.take(term_rows) - counts, 0)
            return compute_log(counts + alpha) - compute_log(negative_counts + alpha)

        log_odds = compute_log_denominator(negative_totals, vocabulary_sizes, alpha)
        log_odds -= compute_log_denominator(positive_totals, vocabulary_sizes, alpha)
        log_odds *= batch.document_lengths[:, None]
        with np.errstate(invalid="ignore"):
            log_odds += batch.sum_term_scores(compute_log_count_ratio)
            log_odds += prior_log_odds
        return batch.build_holdout_scores(log_odds)

    return compute_scores


def fit_coefficients(
    model: Model, sample: ValidationSet, token_types: Array, min_count: int, max_documents: int
) -> FitState:
    """Fit the coefficients to at most the first `max_documents`, and score all of `sample`.

    If the sample is small, its scores are out-of-fold.
    """
    label_count = len(model.classes)
    regression = CoefficientRegression(model, sample, token_types, min_count, max_documents)
    initial_weights = OneVsRestLinearModel(
        alpha=model.alpha,
        coefficients=np.zeros((TERM_GROUP_COUNT, MULTI_LABEL_COEFFICIENT_COUNT)),
        bias=np.zeros(label_count),
        term_weights=TermWeights.create_empty(label_count),
    )
    weights, hessian = regression.fit_weights(initial_weights)
    folds = [
        (is_held_out, regression.fit_weights(initial_weights, is_held_out=is_held_out)[0])
        for is_held_out in split_folds_if_small(sample)
    ]
    del regression

    def score_batch(batch: MultiLabelBatch, rows: slice) -> HoldoutScores:
        features = MultiLabelFeatures(model, token_types, batch)
        batch_scores = features.compute_scores(weights)
        for is_held_out, fold_weights in folds:
            is_in_fold = is_held_out[rows]
            fold_logits = features.compute_scores(fold_weights).logits
            batch_scores.logits[is_in_fold] = fold_logits[is_in_fold]
        return batch_scores

    scores = concatenate_columns(map_holdout_batches(score_batch, model.counts, sample, min_count))
    return _build_fit_state(model, weights, hessian, sample, scores, token_types, warm_start=False)


def prepare_refit(
    model: Model, weights: LinearModel, sample: ValidationSet, token_types: Array
) -> tuple[FitState, RefitFunction]:
    """Score `sample` with `weights`, and also return a function that refits them to it."""
    look_up_term_weights = weights.term_weights.build_lookup(len(model.classes))

    def score_batch(batch: MultiLabelBatch, _rows: slice) -> HoldoutScores:
        features = MultiLabelFeatures(model, token_types, batch)
        batch_scores = features.compute_scores(weights)
        term_weights = look_up_term_weights(model.counts.terms.take_strings(batch.term_ids))
        logit_offsets = features.compute_logit_offsets(term_weights)
        return batch_scores._replace(logits=batch_scores.logits + logit_offsets)

    def refit_coefficients(
        hessian: Array, previous_to_new_ratio: float
    ) -> tuple[LinearModel, Array]:
        document_count = len(sample.group_ids)
        regression = CoefficientRegression(
            model, sample, token_types, min_count=1, max_documents=document_count
        )
        return regression.fit_weights(weights, hessian, document_count * previous_to_new_ratio)

    scores = concatenate_columns(
        map_holdout_batches(score_batch, model.counts, sample, min_count=1)
    )
    state = _build_fit_state(
        model, weights, np.zeros(0), sample, scores, token_types, warm_start=True
    )
    return state, refit_coefficients


def _build_fit_state(
    model: Model,
    weights: LinearModel,
    hessian: Array,
    sample: ValidationSet,
    scores: HoldoutScores,
    token_types: Array,
    warm_start: bool,
) -> FitState:
    """Define the features and the gradient for AdaGrad, which continues from `scores`."""
    y_true = sample.build_label_matrix(len(model.classes))

    def compute_features(term_class_counts: Array) -> Array:
        term_label_counts = TermLabelCounts(
            counts=term_class_counts[:, 1:],
            term_totals=term_class_counts[:, :1],
            label_counts=model.class_counts,
            document_count=model.documents,
            alpha=model.alpha,
        )
        return term_label_counts.compute_sqrt_precision()

    def compute_residuals(batch: Array, log_odds: Array, margin: float) -> Array:
        targets = y_true[batch]
        return compute_sigmoid(log_odds - np.float32(margin) * targets) - targets

    create_learner = partial(
        TermWeightLearner,
        counts=model.counts,
        term_counts=sample.documents.term_counts,
        document_lengths=scores.document_lengths,
        token_types=token_types,
        compute_features=compute_features,
        learning_rate=_LEARNING_RATE,
        warm_start=warm_start,
    )
    return FitState(
        weights=weights,
        hessian=hessian,
        holdout_scores=scores,
        group_ids=sample.group_ids,
        create_learner=create_learner,
        compute_residuals=compute_residuals,
    )
