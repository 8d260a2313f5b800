"""The probability that each document's labels are correct, from held-out scores.

A noise model is fitted to the observed labels, and Bayes' rule gives the posterior. With one label
per document, a fraction of the labels is replaced uniformly at random. With several, true labels
are omitted at one rate and false ones added at another; expectation maximisation (EM) estimates
both rates and the calibration.
"""

from copy import replace
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.model.count_matrix import IndexMapping
from mnbcli.model.model import Model
from mnbcli.model.multilabel.calibrator import (
    MultiLabelCalibrationFeatures,
    MultiLabelCalibrator,
    compute_sigmoid,
)
from mnbcli.training.bottom_k_sample import FULL_SAMPLE_LIMITS
from mnbcli.training.calibration import search_temperature_grid
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.cross_validated_tuning import EPOCH_COUNT
from mnbcli.training.cross_validation import split_group_k_fold
from mnbcli.training.leave_one_out import HoldoutScores, subtract_validation_set
from mnbcli.training.multilabel_calibration import (
    build_calibration_design,
    build_ridge_prior,
    convert_holdout_scores,
)
from mnbcli.training.solvers.logistic import compute_log_odds, fit_logistic_regression
from mnbcli.training.solvers.softmax import compute_softmax_and_loss
from mnbcli.training.tuning import (
    ProgressCallback,
    tune_coefficients,
    tune_with_progressive_validation,
)
from mnbcli.training.validation_set import ValidationSet, build_validation_set
from mnbcli.utils.arrays import Array, compute_offsets, find_nonzero, take_column_rows

# A label is suspect if its probability of being correct is below this.
SUSPECT_THRESHOLD = 0.5
# These fits have few parameters, so a subset of the documents is sufficient.
_MAX_COEFFICIENT_FIT_DOCUMENTS = 5_000
_MAX_NOISE_FIT_DOCUMENTS = 20_000
_SCORE_CHUNK_SIZE = 2**21  # elements
# Shrinks the term weights, which are trained on some incorrect labels.
_TERM_WEIGHT_SCALE = 0.8
_INVERSE_TEMPERATURE_GRID = np.geomspace(0.4, 3, 12)
_NOISE_RATE_GRID = np.geomspace(0.0005, 0.4, 30)  # from 1 incorrect label in 2,000 to 2 in 5
_INITIAL_FLIP_RATE = 0.05
_EM_ITERATIONS = 6  # sufficient for two rates
# Two classes are confusable if their pairwise ROC AUC is below this.
_MIN_SEPARABLE_AUC = 0.65
_MIN_CLASS_SIZE_FOR_AUC = 10


@dataclass(frozen=True)
class LabelAssessment:
    """The assessment of each distinct document and label, in the order of the sample."""

    probabilities: Array  # shape (n_documents,): that the observed labels are correct
    suggested_labels: RaggedArray  # the class indices of each document
    is_singleton: Array  # shape (n_documents,): no other document has its class
    model: Model  # with one label per document, its counts exclude the suspect documents
    confusable_class_pairs: list[tuple[int, int, float]]  # two class indices and their ROC AUC


def assess_labels(
    model: Model, training_set: TrainingSet, progress: ProgressCallback
) -> LabelAssessment:
    """Assess the labels of `training_set`. `model` must have the counts of the same documents."""
    id_mapping = IndexMapping.create_identity(model.counts)
    validation_set = build_validation_set(
        model.counts, training_set, id_mapping, FULL_SAMPLE_LIMITS
    )
    progress(0.1)
    if model.is_multi_label:
        return _assess_label_sets(model, validation_set, progress)
    return _assess_single_labels(model, validation_set, progress)


def _assess_single_labels(
    model: Model, validation_set: ValidationSet, progress: ProgressCallback
) -> LabelAssessment:
    """Assess with leave-one-out scores, then again with cross-validated term weights added."""
    labels = validation_set.documents.labels
    fit_state = tune_coefficients(model, validation_set, _MAX_COEFFICIENT_FIT_DOCUMENTS)
    logits = fit_state.holdout_scores.logits.astype(np.float32)
    remaining_class_counts = fit_state.holdout_scores.class_document_counts
    is_singleton = remaining_class_counts[np.arange(len(labels)), labels] == 0
    is_trusted = _compute_label_posteriors(logits, labels, is_singleton) >= SUSPECT_THRESHOLD

    folds = split_group_k_fold(validation_set.group_ids)
    for fold_index, is_holdout in enumerate(folds):
        progress(0.6 + 0.4 * fold_index / len(folds))
        train_indices = find_nonzero(is_trusted & ~is_holdout)
        if len(train_indices):
            learner = fit_state.create_learner()
            # A margin would increase the influence of incorrect labels that are still trusted.
            fit_state.train_term_weights(learner, train_indices, EPOCH_COUNT, margin=0)
            logits[is_holdout] += _TERM_WEIGHT_SCALE * learner.compute_logit_offsets(
                find_nonzero(is_holdout)
            )

    probabilities = _compute_label_posteriors(logits, labels, is_singleton)
    suggested_labels = RaggedArray.from_single_ids(
        np.where(is_singleton, labels, logits.argmax(axis=1))
    )
    model = replace(model, weights=fit_state.weights)
    suspect_indices = find_nonzero(probabilities < SUSPECT_THRESHOLD)
    if len(suspect_indices):
        model = replace(
            model,
            counts=subtract_validation_set(model.counts, validation_set.take_rows(suspect_indices)),
        )
    confusable_pairs = _find_confusable_class_pairs(logits, labels)
    return LabelAssessment(
        probabilities=probabilities,
        suggested_labels=suggested_labels,
        is_singleton=is_singleton,
        model=model,
        confusable_class_pairs=confusable_pairs,
    )


def _compute_label_posteriors(logits: Array, labels: Array, is_singleton: Array) -> Array:
    """Return the probability that each of `labels` is correct, shape (n_documents,).

    `logits` has shape (n_documents, n_classes). The temperature and the noise rate are fitted by
    maximum likelihood. The label of a singleton class keeps the prior probability.
    """
    class_count = logits.shape[1]
    max_fit_rows = min(_MAX_NOISE_FIT_DOCUMENTS, _SCORE_CHUNK_SIZE // class_count)
    fit_rows = find_nonzero(~is_singleton)[:max_fit_rows]

    def predict_observed_labels(inverse_temperature: float, rows: Array) -> Array:
        probabilities = compute_softmax_and_loss(
            logits[rows] * float(inverse_temperature), labels[rows]
        )[0]
        return probabilities[np.arange(len(rows)), labels[rows]].astype(float)

    def compute_likelihood(predicted: Array, noise_rate: Array | float) -> Array:
        return (1 - noise_rate) * predicted + noise_rate * (1 - predicted) / (class_count - 1)

    def compute_loss_per_noise_rate(inverse_temperature: float) -> Array:
        predicted = predict_observed_labels(inverse_temperature, fit_rows)
        return -np.log(compute_likelihood(predicted, _NOISE_RATE_GRID[:, None])).sum(axis=1)

    _, inverse_temperature = search_temperature_grid(
        lambda candidate: compute_loss_per_noise_rate(candidate).min(), _INVERSE_TEMPERATURE_GRID
    )
    noise_rate = float(_NOISE_RATE_GRID[compute_loss_per_noise_rate(inverse_temperature).argmin()])
    predicted = predict_observed_labels(inverse_temperature, np.arange(len(labels)))
    posteriors = (1 - noise_rate) * predicted / compute_likelihood(predicted, noise_rate)
    return np.where(is_singleton, 1 - noise_rate, posteriors)


def _find_confusable_class_pairs(logits: Array, labels: Array) -> list[tuple[int, int, float]]:
    """Return (class, class, ROC AUC) for the pairs with a low AUC, lowest first.

    Each class is compared only with the most frequent top alternative among its documents.
    """
    alternatives = _find_top_alternatives(logits, labels)
    rows_by_class = np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])
    candidate_pairs = {
        tuple(sorted((class_index, int(np.bincount(alternatives[rows]).argmax()))))
        for class_index, rows in enumerate(rows_by_class)
    }
    confusable_pairs = []
    for left, right in candidate_pairs:
        left_rows = rows_by_class[left]
        right_rows = rows_by_class[right]
        if min(len(left_rows), len(right_rows)) < _MIN_CLASS_SIZE_FOR_AUC:
            continue
        auc = _compute_roc_auc(
            positive_scores=logits[left_rows, left] - logits[left_rows, right],
            negative_scores=logits[right_rows, left] - logits[right_rows, right],
        )
        if auc < _MIN_SEPARABLE_AUC:
            confusable_pairs.append((left, right, auc))
    return sorted(confusable_pairs, key=lambda pair: pair[::-1])


def _find_top_alternatives(logits: Array, labels: Array) -> Array:
    """Return each document's highest-scoring class other than its label."""
    masked_logits = logits.copy()
    masked_logits[np.arange(len(labels)), labels] = -np.inf
    return masked_logits.argmax(axis=1)


def _compute_roc_auc(positive_scores: Array, negative_scores: Array) -> float:
    """Return the normalized Mann-Whitney U statistic, in which a tie counts as one half."""
    negative_scores = np.sort(negative_scores)
    lower_counts = negative_scores.searchsorted(positive_scores)
    lower_or_equal_counts = negative_scores.searchsorted(positive_scores, "right")
    return float((lower_counts + lower_or_equal_counts).mean() / 2 / len(negative_scores))


class _FlipRates(NamedTuple):
    """The noise model of multi-label data."""

    false_negative: float  # the fraction of true labels that are omitted
    false_positive: float  # the fraction of false labels that are added

    def compute_posterior(self, prior_log_odds: Array, is_observed: Array) -> Array:
        """Return the probability that each label is true, given whether it is observed."""
        ratio_if_observed = (1 - self.false_negative) / self.false_positive
        ratio_if_absent = self.false_negative / (1 - self.false_positive)
        log_ratios = np.where(is_observed, np.log(ratio_if_observed), np.log(ratio_if_absent))
        return compute_sigmoid(prior_log_odds + log_ratios)


def _assess_label_sets(
    model: Model, validation_set: ValidationSet, progress: ProgressCallback
) -> LabelAssessment:
    """Assess each label separately. A document's probability is the product over its labels."""
    tuned = tune_with_progressive_validation(model, validation_set, 1, progress)
    scores = tuned.holdout_scores
    observed = validation_set.build_label_matrix(len(model.classes))
    fit_rows = tuned.validation_indices[-_MAX_COEFFICIENT_FIT_DOCUMENTS:]
    calibration, flip_rates = _fit_flip_rates(
        model, take_column_rows(scores, fit_rows), observed[fit_rows]
    )

    probabilities = np.zeros(len(observed))
    suggested = observed.copy()
    chunk_count = observed.size // _SCORE_CHUNK_SIZE + 1
    for rows in np.array_split(np.arange(len(observed)), chunk_count):
        features = MultiLabelCalibrationFeatures.from_scores(
            convert_holdout_scores(model, take_column_rows(scores, rows)), model.log_prior
        )
        posteriors = flip_rates.compute_posterior(
            calibration.predict_log_odds(features), observed[rows]
        )
        probabilities[rows], suggested[rows] = _correct_label_sets(
            observed[rows],
            posteriors,
            scores.class_document_counts[rows],
            allow_empty=bool(model.counts.empty_label_set_count),
        )

    # Class index 0 is the pseudo-class of all documents.
    suggested_labels = RaggedArray(
        suggested.nonzero()[1] + 1, compute_offsets(suggested.sum(axis=1))
    )
    is_singleton = np.logical_not(scores.class_document_counts.all(axis=1))
    model = replace(model, weights=tuned.weights)
    return LabelAssessment(
        probabilities=probabilities,
        suggested_labels=suggested_labels,
        is_singleton=is_singleton,
        model=model,
        confusable_class_pairs=[],
    )


def _correct_label_sets(
    observed: Array, posteriors: Array, has_support: Array, allow_empty: bool
) -> tuple[Array, Array]:
    """Return the probability that each row of `observed` is correct, and the corrected rows.

    The arrays have shape (n_documents, n_labels). `has_support` is whether another document has
    the label; if none does, the observation is assumed to be correct.
    """
    label_probabilities = np.where(has_support, np.where(observed, posteriors, 1 - posteriors), 1)
    probabilities = label_probabilities.prod(axis=1).astype(float)
    # A suspect document changes at least its least probable label.
    is_least_probable = label_probabilities == label_probabilities.min(axis=1, keepdims=True)
    is_suspect = probabilities[:, None] < SUSPECT_THRESHOLD
    is_flipped = (label_probabilities < SUSPECT_THRESHOLD) | (is_least_probable & is_suspect)
    suggested = observed ^ is_flipped
    if not allow_empty:
        empty_rows = find_nonzero(suggested.sum(axis=1) == 0)
        # Subtracting `observed` ranks the labels that were just removed below all others.
        suggested[empty_rows, (posteriors - observed)[empty_rows].argmax(axis=1)] = True
    return probabilities, suggested


def _fit_flip_rates(
    model: Model, scores: HoldoutScores, observed: Array
) -> tuple[MultiLabelCalibrator, _FlipRates]:
    """Fit the calibration and the flip rates by EM. `observed` is (n_documents, n_labels)."""
    label_count = observed.shape[1]
    design, entries = build_calibration_design(model, scores, observed, np.ones(len(observed)))
    is_observed = entries.targets
    rates = _FlipRates(_INITIAL_FLIP_RATE, _INITIAL_FLIP_RATE / label_count)
    posteriors = is_observed
    for _ in range(_EM_ITERATIONS):
        fit = fit_logistic_regression(
            design, entries._replace(targets=posteriors), build_ridge_prior(label_count)
        )
        prior_log_odds = compute_log_odds(
            fit.shared_mean, fit.per_class_mean, design, entries.label_indices
        )
        posteriors = rates.compute_posterior(prior_log_odds, is_observed)
        true_weights = entries.sample_weights * posteriors
        false_weights = entries.sample_weights * (1 - posteriors)
        # Laplace smoothing keeps both rates positive.
        rates = _FlipRates(
            false_negative=(true_weights @ ~is_observed + 1) / (true_weights.sum() + 2),
            false_positive=(false_weights @ is_observed + 1) / (false_weights.sum() + 2),
        )
    return MultiLabelCalibrator(fit.shared_mean, fit.per_class_mean, np.zeros(0)), rates
