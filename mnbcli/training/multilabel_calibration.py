"""Multi-label calibration by logistic regression (Platt scaling), and threshold selection.

`calibrate_multilabel_model` has these steps:

1. Fit a logistic regression from the features of the held-out log odds to the true labels. It has
   coefficients that all labels share, and a few per label with a stronger L2 penalty.
2. Predict the probabilities, shape (n_documents, n_labels). A small sample is cross-validated.
3. Choose each label's threshold for F1, by fixed-point iteration.
4. Record the subset accuracy, macro F1 and micro F1 at those thresholds.
"""

from copy import replace

import numpy as np

from mnbcli.model.model import Model
from mnbcli.model.multilabel.calibrator import (
    SHARED_FEATURE_COUNT,
    MultiLabelCalibrationFeatures,
    MultiLabelCalibrator,
    apply_label_thresholds,
    predict_label_probabilities,
)
from mnbcli.model.scorer import BatchScores
from mnbcli.model.validation_stats import QualityEstimate
from mnbcli.training.calibration import (
    TEMPERATURE_PARAMETER_COUNT,
    build_calibrator,
    build_validation_stats,
    compute_duplicate_strata,
)
from mnbcli.training.cross_validation import split_group_k_fold
from mnbcli.training.leave_one_out import HoldoutScores
from mnbcli.training.metrics import compute_macro_f1_over_true_labels, compute_micro_f1
from mnbcli.training.solvers.logistic import DocumentLabelEntries, fit_logistic_regression
from mnbcli.training.solvers.newton import Gaussian
from mnbcli.training.validation_history import ValidationHistory
from mnbcli.training.validation_set import ValidationSet
from mnbcli.utils.arrays import Array, find_nonzero

# These were chosen on splits of the training files of three corpora.
_SHARED_RIDGE = 1.0
_PER_LABEL_RIDGE = (2.0, 10.0, 5.0, 10.0)
_MACRO_F1_WEIGHT = 0.5  # relative to micro F1
_F1_PSEUDO_COUNT = 10  # predictions plus labels, which shrink a label's F1 towards the mean
_THRESHOLD_ITERATIONS = 3
_MIN_THRESHOLD = 0.05
# With fewer groups the calibration can overfit, so its predictions are cross-validated.
_MIN_GROUPS_WITHOUT_CROSS_VALIDATION = 700


def calibrate_multilabel_model(
    model: Model,
    holdout_scores: HoldoutScores,
    validation_set: ValidationSet,
    history: ValidationHistory,
) -> Model:
    """Return `model` with the validation statistics, quality estimate and calibrators fitted."""
    scores = convert_holdout_scores(model, holdout_scores)
    label_count = len(model.classes)
    y_true = validation_set.build_label_matrix(label_count)
    weights = validation_set.compute_normalized_weights()
    evidence_weights = weights * scores.has_evidence
    sample_size = history.effective_sample_size

    fit_weights = evidence_weights * (1 - history.previous_weight) * sample_size
    design, entries = build_calibration_design(model, holdout_scores, y_true, fit_weights)
    prior = _build_coefficient_prior(model, history)
    fit = fit_logistic_regression(design, entries, prior)
    label_calibrator = MultiLabelCalibrator(
        fit.shared_mean.round(4), fit.per_class_mean.round(4), np.zeros(label_count)
    )
    # This calibrator supplies only the label smoothing and the coverage limits.
    stats = build_validation_stats(model, np.zeros(0), scores.coverage, evidence_weights, history)
    calibrator = build_calibrator(np.zeros(TEMPERATURE_PARAMETER_COUNT), stats)

    probabilities = predict_label_probabilities(
        scores, model.log_prior, calibrator, label_calibrator
    )
    for is_holdout in split_folds_if_small(validation_set):
        fold_fit = fit_logistic_regression(design, entries.mask_documents(is_holdout), prior)
        fold_calibrator = label_calibrator._replace(
            shared_coefficients=fold_fit.shared_mean, per_label_coefficients=fold_fit.per_class_mean
        )
        probabilities[is_holdout] = predict_label_probabilities(
            scores, model.log_prior, calibrator, fold_calibrator
        )[is_holdout]
    # A label without remaining training documents cannot be predicted.
    probabilities[~holdout_scores.class_document_counts] = 0

    thresholds, y_pred, class_stats = _fit_thresholds(
        model, probabilities, scores.has_evidence, y_true, weights, history
    )
    is_exact_match = (y_pred == y_true).all(axis=1)
    label_set_stats = np.array(
        [evidence_weights @ is_exact_match, _compute_majority_proportion(validation_set, weights)]
    )
    stats = stats._replace(
        class_stats=class_stats,
        calibration_parameters=fit.shared_mean,
        calibration_hessian=fit.shared_hessian / sample_size,
        per_label_hessian=fit.per_class_hessian.transpose(1, 2, 0) / sample_size,
        label_set_stats=history.average_with_previous(
            lambda previous: previous.label_set_stats, label_set_stats
        ),
        duplicate_strata=compute_duplicate_strata(
            validation_set, is_exact_match & scores.has_evidence, history
        ),
    )
    estimate = QualityEstimate(
        accuracy=stats.accuracy,
        sample_count=0,
        macro_f1=compute_macro_f1_over_true_labels(class_stats),
        micro_f1=compute_micro_f1(class_stats),
    )
    return replace(
        model,
        validation_stats=stats,
        quality_estimate=estimate,
        calibrator=calibrator,
        multi_label_calibrator=label_calibrator._replace(thresholds=thresholds),
    )


def split_folds_if_small(validation_set: ValidationSet) -> list[Array]:
    """Return the holdout mask of each fold, or no folds if overfitting is negligible."""
    if validation_set.group_count >= _MIN_GROUPS_WITHOUT_CROSS_VALIDATION:
        return []
    return split_group_k_fold(validation_set.group_ids)


def convert_holdout_scores(model: Model, holdout_scores: HoldoutScores) -> BatchScores:
    """Return the held-out log odds as `BatchScores`."""
    return BatchScores.from_log_odds(
        holdout_scores.logits,
        holdout_scores.document_lengths,
        holdout_scores.oov_counts,
        model.log_prior,
    )


def build_calibration_design(
    model: Model, holdout_scores: HoldoutScores, y_true: Array, weights: Array
) -> tuple[Array, DocumentLabelEntries]:
    """Sample (document, label) entries, and return their (n_features, n_entries) design and them.

    `y_true` has shape (n_documents, n_labels), and `weights` has shape (n_documents,).
    """
    features = MultiLabelCalibrationFeatures.from_scores(
        convert_holdout_scores(model, holdout_scores), model.log_prior
    )
    entries = DocumentLabelEntries.sample_entries(
        features.log_odds, y_true, weights, ~holdout_scores.class_document_counts
    )
    entry_features = features.take_entries(entries.document_indices, entries.label_indices)
    return np.array(entry_features.build_design_columns()), entries


def build_ridge_prior(label_count: int) -> Gaussian:
    """Return the Gaussian prior that is centred on the default calibration coefficients."""
    default = MultiLabelCalibrator.create_default(label_count)
    return Gaussian(
        shared_mean=default.shared_coefficients,
        per_class_mean=default.per_label_coefficients,
        shared_hessian=_SHARED_RIDGE * np.eye(SHARED_FEATURE_COUNT),
        per_class_hessian=np.tile(np.diag(_PER_LABEL_RIDGE), (label_count, 1, 1)),
    )


def _build_coefficient_prior(model: Model, history: ValidationHistory) -> Gaussian:
    """Return the Laplace approximation of the previous fit, or the ridge prior if there is none."""
    ridge = build_ridge_prior(len(model.classes))
    previous = history.previous_stats
    if previous is None or model.multi_label_calibrator is None:
        return ridge
    previous_size = history.previous_weight * history.effective_sample_size
    per_label_hessian = previous.per_label_hessian.transpose(2, 0, 1)
    return Gaussian(
        shared_mean=previous.calibration_parameters,
        per_class_mean=model.multi_label_calibrator.per_label_coefficients,
        shared_hessian=ridge.shared_hessian + previous.calibration_hessian * previous_size,
        per_class_hessian=ridge.per_class_hessian + per_label_hessian * previous_size,
    )


def _compute_majority_proportion(validation_set: ValidationSet, weights: Array) -> float:
    """Return the total weight of the most frequent label set."""
    documents = validation_set.documents
    label_set_hashes = documents.fingerprints - documents.content_hashes
    _, label_set_indices = np.unique(label_set_hashes, return_inverse=True)
    return np.bincount(label_set_indices, weights).max()


def _fit_thresholds(
    model: Model,
    probabilities: Array,
    has_evidence: Array,
    y_true: Array,
    weights: Array,
    history: ValidationHistory,
) -> tuple[Array, Array, Array]:
    """Return the thresholds, and the label mask and class statistics that they produce.

    The thresholds and the F1 scores depend on each other, so they are updated alternately.
    """
    label_count = len(model.classes)
    # If every training document has a label, so does every prediction.
    allows_empty = model.counts.empty_label_set_count != 0
    fallback_labels = np.arange(0 if allows_empty else label_count)

    def sum_weights_by_label(mask: Array) -> Array:
        documents, labels = np.divmod(find_nonzero(mask.ravel()), label_count)
        return np.bincount(labels, weights.take(documents), label_count)

    support = sum_weights_by_label(y_true)

    def evaluate_thresholds(thresholds: Array) -> tuple[Array, Array]:
        y_pred = apply_label_thresholds(probabilities, thresholds, fallback_labels)
        y_pred[~has_evidence] = False
        class_stats = np.array(
            [sum_weights_by_label(y_pred & y_true), sum_weights_by_label(y_pred), support]
        )
        return y_pred, history.average_with_previous(lambda stats: stats.class_stats, class_stats)

    assert model.multi_label_calibrator is not None
    thresholds = model.multi_label_calibrator.thresholds
    y_pred, class_stats = evaluate_thresholds(thresholds)
    for _ in range(_THRESHOLD_ITERATIONS):
        thresholds = _compute_f1_thresholds(class_stats * history.effective_sample_size)
        y_pred, class_stats = evaluate_thresholds(thresholds)
    return thresholds, y_pred, class_stats


def _compute_f1_thresholds(class_stats: Array) -> Array:
    """Return each label's threshold, from `class_stats` in units of documents.

    A prediction increases F1 if its probability exceeds F1 / 2 (Lipton et al. 2014). The threshold
    is therefore the mean of half the micro F1 and half the label's F1, weighted by the effect of
    one prediction on each.
    """
    true_positives, predicted, support = class_stats
    denominators = predicted + support + 1
    mean_f1 = (2 * true_positives / denominators).mean()
    label_f1 = (2 * true_positives + _F1_PSEUDO_COUNT * mean_f1) / (denominators + _F1_PSEUDO_COUNT)
    macro_weights = _MACRO_F1_WEIGHT * denominators.mean() / denominators
    thresholds = (compute_micro_f1(class_stats) + macro_weights * label_f1) / (
        2 + 2 * macro_weights
    )
    return thresholds.clip(_MIN_THRESHOLD).round(4)
