"""Probability calibration and the decision rule for multi-label models.

A label's probability is a logistic regression on features of its log odds and of those of the
document's other labels. The label is predicted if the probability reaches its threshold.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from mnbcli.features.labels import get_class_indices
from mnbcli.model.calibrator import Calibrator
from mnbcli.model.decision import (
    STATUS_NO_EVIDENCE,
    STATUS_OK,
    STATUS_UNSURE,
    BatchPredictions,
    DecisionPolicy,
    is_at_least,
)
from mnbcli.model.scorer import BatchScores
from mnbcli.utils.arrays import Array, compute_log1p, find_nonzero

SHARED_FEATURE_COUNT = 17
PER_LABEL_FEATURE_COUNT = 4  # the leading features, which also have a coefficient for each label

_MAX_ABS_LOG_ODDS = 1e4  # replaces the infinite log odds that α = 0 can produce
_MAX_ABS_SIGMOID_ARGUMENT = 30
_LOG_ODDS_FEATURE_INDEX = 1
_DEFAULT_THRESHOLD = 0.4  # even odds, after the label smoothing of `DEFAULT_CALIBRATOR`
_THRESHOLD_DECIMALS = 4


def compute_signed_log(values: Array) -> Array:
    """Return sign(values) · log(1 + |values|)."""
    return np.copysign(compute_log1p(np.abs(values)), values)


def compute_sigmoid(values: Array) -> Array:
    """Return the logistic function of `values`, which are clipped so that it cannot overflow."""
    return 1 / (1 + np.exp(-values.clip(-_MAX_ABS_SIGMOID_ARGUMENT, _MAX_ABS_SIGMOID_ARGUMENT)))


class MultiLabelCalibrationFeatures(NamedTuple):
    """The inputs of the calibration: float32 arrays that broadcast to (n_documents, n_labels).

    Attributes:
        log_odds: The uncalibrated log odds of each label in each document.
        log_prior: The log of each label's prevalence in the training data.
        top_log_odds: The document's highest log odds.
        runner_up_log_odds: Its second highest, or 0 if the model has one label.
        evidence_mean: The mean of `log_odds - log_prior` over the document's labels.
        evidence_std: The standard deviation of the same values.
        document_lengths: As in `BatchScores`.
        coverage: As in `BatchScores`.
    """

    log_odds: Array
    log_prior: Array
    top_log_odds: Array
    runner_up_log_odds: Array
    evidence_mean: Array
    evidence_std: Array
    document_lengths: Array
    coverage: Array

    @classmethod
    def from_scores(cls, scores: BatchScores, log_prior: Array) -> Self:
        """Compute the features of a batch. `log_prior` has shape (n_labels,)."""

        def to_column(values: Array) -> Array:
            return values.astype(np.float32)[:, None]

        log_odds = scores.logits.clip(-_MAX_ABS_LOG_ODDS, _MAX_ABS_LOG_ODDS)
        log_odds = log_odds.astype(np.float32, order="C")
        log_prior_row = log_prior.astype(np.float32)[None, :]
        evidence = log_odds - log_prior_row
        top_two = np.sort(log_odds, axis=1)[:, -2:]
        runner_up = top_two[:, 0] if len(log_prior) > 1 else np.zeros(len(log_odds))
        return cls(
            log_odds=log_odds,
            log_prior=log_prior_row,
            top_log_odds=to_column(top_two[:, -1]),
            runner_up_log_odds=to_column(runner_up),
            evidence_mean=to_column(evidence.mean(axis=1)),
            evidence_std=to_column(evidence.std(axis=1)),
            document_lengths=to_column(scores.document_lengths),
            coverage=to_column(scores.coverage),
        )

    def take_entries(
        self, document_indices: Array, label_indices: Array
    ) -> MultiLabelCalibrationFeatures:
        """Return the features of the given (document, label) pairs, each with shape (n_pairs,)."""

        def take_documents(column: Array) -> Array:
            return column.ravel().take(document_indices)

        return MultiLabelCalibrationFeatures(
            log_odds=self.log_odds[document_indices, label_indices],
            log_prior=self.log_prior.ravel().take(label_indices),
            top_log_odds=take_documents(self.top_log_odds),
            runner_up_log_odds=take_documents(self.runner_up_log_odds),
            evidence_mean=take_documents(self.evidence_mean),
            evidence_std=take_documents(self.evidence_std),
            document_lengths=take_documents(self.document_lengths),
            coverage=take_documents(self.coverage),
        )

    def build_design_columns(self) -> list[Array]:
        """Return the `SHARED_FEATURE_COUNT` regressors. Saved coefficients depend on the order."""
        log_odds = self.log_odds
        # The margin is relative to the highest log odds among the document's other labels.
        is_top_label = log_odds >= self.top_log_odds
        margin = compute_signed_log(
            log_odds - np.where(is_top_label, self.runner_up_log_odds, self.top_log_odds)
        )
        score = compute_signed_log(log_odds)
        z_score = (log_odds - self.log_prior - self.evidence_mean) / (self.evidence_std + 1)
        # These two are centred on a length of about 20 and on a prevalence of about 5%.
        log_length = compute_log1p(self.document_lengths) - 3
        log_prevalence = self.log_prior + 3
        return [
            # With shared and per-label coefficients:
            np.ones_like(log_length),
            score,
            log_length,
            z_score,
            # With shared coefficients only:
            margin,
            np.maximum(margin, 0),
            log_prevalence,
            np.log(self.coverage),
            score * log_length,
            score * log_prevalence,
            margin * log_length,
            margin * log_prevalence,
            z_score * log_prevalence,
            compute_signed_log(log_odds / np.sqrt(self.document_lengths + 1)),
            compute_signed_log(log_odds - self.evidence_mean),
            compute_signed_log(self.evidence_mean),
            compute_log1p(self.evidence_std),
        ]


class MultiLabelCalibrator(NamedTuple):
    """The coefficients of the logistic calibration, and each label's decision threshold.

    With the regressors f of `MultiLabelCalibrationFeatures.build_design_columns`:

        P(label) = sigmoid(Σₖ (shared[k] + per_label[label, k]) · fₖ)

    where per_label[label, k] is 0 for k ≥ `PER_LABEL_FEATURE_COUNT`.

    Attributes:
        shared_coefficients: The coefficients of all labels, as (SHARED_FEATURE_COUNT,).
        per_label_coefficients: Each label's offsets, as (n_labels, PER_LABEL_FEATURE_COUNT).
        thresholds: The minimum probability at which each label is predicted, as (n_labels,).
    """

    shared_coefficients: Array
    per_label_coefficients: Array
    thresholds: Array

    @classmethod
    def create_default(cls, label_count: int) -> Self:
        """Return an unfitted calibrator, which predicts a label if its odds are at least even."""
        return cls(
            shared_coefficients=np.eye(SHARED_FEATURE_COUNT)[_LOG_ODDS_FEATURE_INDEX],
            per_label_coefficients=np.zeros((label_count, PER_LABEL_FEATURE_COUNT)),
            thresholds=np.full(label_count, _DEFAULT_THRESHOLD),
        )

    def predict_log_odds(self, features: MultiLabelCalibrationFeatures) -> Array:
        """Return the calibrated log odds, with shape (n_documents, n_labels)."""
        log_odds = np.zeros(features.log_odds.shape, np.float32)
        for index, column in enumerate(features.build_design_columns()):
            coefficients = self.shared_coefficients[index]
            if index < PER_LABEL_FEATURE_COUNT:
                coefficients = coefficients + self.per_label_coefficients[:, index]
            log_odds += column * np.asarray(coefficients, np.float32)
        return log_odds

    def reindex_classes(self, old_classes: Sequence[str], new_classes: Sequence[str]) -> Self:
        """Reorder to `new_classes`. An added label gets zero offsets and the mean threshold."""
        # An added label has the index -1, which selects the appended values.
        old_indices = get_class_indices(new_classes, old_classes)
        zero_offsets = np.zeros((1, PER_LABEL_FEATURE_COUNT))
        coefficients = np.append(self.per_label_coefficients, zero_offsets, axis=0)
        thresholds = np.append(self.thresholds, self.thresholds.mean().round(_THRESHOLD_DECIMALS))
        return self._replace(
            per_label_coefficients=coefficients[old_indices], thresholds=thresholds[old_indices]
        )


def predict_label_probabilities(
    scores: BatchScores,
    log_prior: Array,
    calibrator: Calibrator,
    multi_label_calibrator: MultiLabelCalibrator,
) -> Array:
    """Return the calibrated probabilities, with shape (n_documents, n_labels).

    Those of `multi_label_calibrator` are multiplied by (1 − label_smoothing / 2) and by the
    coverage factor, both of `calibrator`. A document without evidence gets the prior.
    """
    log_odds = multi_label_calibrator.predict_log_odds(
        MultiLabelCalibrationFeatures.from_scores(scores, log_prior)
    )
    probabilities = compute_sigmoid(log_odds).astype(float)
    coverage_factor = calibrator.compute_coverage_factor(scores.coverage)
    probabilities *= ((1 - calibrator.label_smoothing / 2) * coverage_factor)[:, None]
    probabilities[~scores.has_evidence] = np.exp(log_prior)
    return probabilities


def apply_label_thresholds(
    probabilities: Array, thresholds: Array, fallback_labels: Array
) -> Array:
    """Return the (n_documents, n_labels) mask of the labels that reach their `thresholds`.

    A document that reaches none gets the most probable of the indices `fallback_labels`, if any.
    """
    label_mask = is_at_least(probabilities, thresholds)
    if len(fallback_labels):
        empty_rows = find_nonzero(~label_mask.any(axis=1))
        best_columns = probabilities[np.ix_(empty_rows, fallback_labels)].argmax(axis=1)
        label_mask[empty_rows, fallback_labels.take(best_columns)] = True
    return label_mask


def predict_multi_label(
    scores: BatchScores,
    probabilities: Array,
    has_sufficient_coverage: Array,
    thresholds: Array,
    is_label_required: bool,
    policy: DecisionPolicy,
) -> BatchPredictions:
    """Select a set of labels for each document.

    The confidence is the probability of the top predicted label or, if no label is selected by
    the thresholds, the probability of the empty set.

    Args:
        scores: The uncalibrated scores.
        probabilities: The calibrated probabilities, with shape (n_documents, n_labels).
        has_sufficient_coverage: A mask of the documents that may have the status `ok`.
        thresholds: The fitted threshold of each label.
        is_label_required: Whether a document that reaches no threshold gets its top label.
        policy: Its `class_thresholds` override `thresholds`. Such a label is exempt from
            `min_confidence`, and is never the fallback for `is_label_required`.
    """
    thresholds = thresholds.copy()
    is_overridden = np.zeros(len(thresholds), bool)
    for label_index, threshold in policy.class_thresholds:
        thresholds[label_index] = threshold
        is_overridden[label_index] = True
    fallback_labels = find_nonzero(~is_overridden & is_label_required)
    label_mask = apply_label_thresholds(probabilities, thresholds, fallback_labels)
    is_empty_set = ~label_mask.any(axis=1)
    label_mask &= is_at_least(probabilities, policy.min_confidence) | is_overridden

    row_indices = np.arange(len(label_mask))
    # Adding the mask ranks every predicted label above every other label.
    top_classes = (probabilities + label_mask).argmax(axis=1)
    confidences = probabilities[row_indices, top_classes]
    empty_rows = find_nonzero(is_empty_set & has_sufficient_coverage)
    confidences[empty_rows] = (1 - probabilities[empty_rows]).prod(axis=1)

    is_confident_empty_set = is_empty_set & is_at_least(confidences, policy.min_confidence)
    is_confident = label_mask.any(axis=1) | is_confident_empty_set
    statuses = np.where(is_confident & has_sufficient_coverage, STATUS_OK, STATUS_UNSURE)
    statuses[~scores.has_evidence] = STATUS_NO_EVIDENCE
    label_mask &= (statuses == STATUS_OK)[:, None]
    return BatchPredictions(
        row_indices=row_indices,
        statuses=statuses,
        top_classes=top_classes,
        confidences=confidences,
        log_probs=scores.log_probs,
        probabilities=probabilities,
        has_sufficient_coverage=has_sufficient_coverage,
        predicted_label_mask=label_mask,
    )
