"""Temperature scaling (Guo et al. 2017) and quality estimation from held-out predictions.

The inverse temperature depends on the document (see `mnbcli.model.calibrator`):

    exp(a) · (length + 1)^b · (margin over the runner-up + 1)^c · coverage^d

`length` counts its in-vocabulary terms, and `coverage` is their smoothed proportion of all terms.

`calibrate_model` has these steps:

1. Predict each validation document from its held-out logits, under the model's prior.
2. Sum the weighted class statistics, from which the estimated accuracy and macro F1 follow.
   After k-fold cross-validation, an error counts as partly correct, because the final model has
   more training documents than a fold had. Frequent texts with conflicting labels are not scored:
   their statistics come from the `ValidationSet`.
3. Fit (a, b, c, d) by minimizing the binary log loss of whether the top class is correct.
4. Derive the label smoothing from the sample size, and the coverage thresholds from quantiles.
5. Record each class's mean probability and true proportion, for prevalence estimation.

Every statistic is averaged with that of earlier samples, weighted by a `ValidationHistory`.
"""

from collections.abc import Callable, Iterable
from copy import replace
from typing import NamedTuple

import numpy as np

from mnbcli.kernels.posterior import MAX_LOGIT_GAP, MIN_EXP_ARGUMENT, find_top_classes
from mnbcli.model.calibrator import Calibrator, compute_calibration_features
from mnbcli.model.model import Model
from mnbcli.model.naive_bayes import compute_log_prior
from mnbcli.model.prior import resolve_log_prior
from mnbcli.model.scorer import BatchScores
from mnbcli.model.validation_stats import COVERAGE_BIN_COUNT, QualityEstimate, ValidationStats
from mnbcli.training.leave_one_out import HoldoutScores
from mnbcli.training.metrics import (
    SUPPORT_ROW,
    compute_accuracy,
    compute_class_stats,
    compute_macro_f1,
)
from mnbcli.training.solvers.newton import minimize_newton
from mnbcli.training.validation_history import ValidationHistory
from mnbcli.training.validation_set import ValidationSet
from mnbcli.utils.arrays import Array, find_nonzero, take_column_rows

TEMPERATURE_PARAMETER_COUNT = 4  # (a, b, c, d)
_INITIAL_PARAMETERS = (0, 0, -0.5, 0)
# A weak L2 penalty towards the uncalibrated posterior fixes the parameters that the data do not.
_RIDGE = np.array([0.05, 1.0, 1.0, 1.0])
# Within these bounds the confidence increases with the margin, and no temperature overflows.
_LOWER_BOUNDS = np.array([-30, -2, -0.9, -2])
_UPPER_BOUNDS = np.array([30, 2, 0.5, 4])
_MAX_LOG_TEMPERATURE_STEP = 2  # for any document, in one Newton step
_LOSS_TOLERANCE = 0.01
# A small sample can overestimate accuracy. The label smoothing is 0.5 at this sample size, and
# 0.01 at ten times this size.
_HALF_SMOOTHING_SAMPLE_SIZE = 18
# The quantiles of held-out coverage that define `expected_coverage` and `min_coverage`.
_EXPECTED_COVERAGE_QUANTILE = 0.02
_MIN_COVERAGE_QUANTILE = 0.002
# `min_coverage` is at most this fraction of `expected_coverage`, however homogeneous the sample is.
_MAX_MIN_COVERAGE_RATIO = 0.6


class _LossDerivatives(NamedTuple):
    gradient: Array  # shape (4,)
    hessian: Array  # shape (4, 4): the Gauss-Newton approximation, without the ridge


class _QuadraticLoss(NamedTuple):
    """A second-order Taylor expansion of a loss about `center`."""

    center: Array  # shape (4,)
    gradient: Array  # shape (4,)
    hessian: Array  # shape (4, 4)


def calibrate_model(
    model: Model,
    holdout_scores: HoldoutScores,
    validation_set: ValidationSet,
    history: ValidationHistory,
) -> Model:
    """Return `model` with the validation statistics, quality estimate and calibrator fitted."""
    y_true = validation_set.documents.labels
    scores = _apply_model_prior(model, holdout_scores)
    top_classes = find_top_classes(scores.log_probs)
    y_pred = np.where(scores.has_evidence, top_classes, -1)
    is_correct = y_pred == y_true
    weights = validation_set.compute_normalized_weights()

    correction = _estimate_learning_curve_correction(
        model, is_correct, holdout_scores.class_document_counts, validation_set
    )
    class_stats = compute_class_stats(
        y_true, y_pred, weights * (1 - correction), len(model.classes)
    )
    class_stats += compute_class_stats(y_true, y_true, weights * correction, len(model.classes))
    # The scored documents represent only the rows outside the stratum of conflicting texts.
    conflict_stats = validation_set.conflicting_duplicate_stats
    class_stats = class_stats * (1 - conflict_stats[SUPPORT_ROW].sum()) + conflict_stats
    expected_correctness = np.where(is_correct, 1, correction)

    # Only a document with an in-vocabulary term has probabilities to calibrate.
    rows = find_nonzero(scores.has_evidence)
    scores = take_column_rows(scores, rows)
    weights = weights[rows]
    # More labelled documents increase the margins, which already accounts for the correction,
    # unless the counts are mostly from pseudo-labels.
    targets = expected_correctness if model.pseudo_label_count else is_correct
    parameters, hessian = _fit_temperature_parameters(scores, targets[rows], weights, history)

    stats = build_validation_stats(model, class_stats, scores.coverage, weights, history)
    calibrator = build_calibrator(parameters, stats)
    prevalence = _compute_class_prevalence(calibrator, scores, y_true[rows], weights)
    stats = stats._replace(
        calibration_parameters=parameters,
        calibration_hessian=hessian,
        duplicate_strata=compute_duplicate_strata(validation_set, expected_correctness, history),
        class_prevalence=history.average_with_previous(
            lambda previous: previous.class_prevalence, prevalence
        ),
    )
    estimate = QualityEstimate(
        accuracy=compute_accuracy(stats.class_stats),
        sample_count=0,  # set by `apply_validation_scores`
        macro_f1=compute_macro_f1(stats.class_stats),
    )
    return replace(model, validation_stats=stats, quality_estimate=estimate, calibrator=calibrator)


def _apply_model_prior(model: Model, holdout_scores: HoldoutScores) -> BatchScores:
    """Return the scores with the model's prior in place of the empirical one."""
    class_counts = holdout_scores.class_document_counts
    log_priors = resolve_log_prior(model.prior, model.classes, class_counts)
    prior_shift = np.subtract(
        log_priors,
        compute_log_prior(class_counts),
        where=class_counts > 0,
        out=np.zeros(log_priors.shape),
    )
    return BatchScores.from_logits(
        holdout_scores.logits + prior_shift,
        holdout_scores.document_lengths,
        holdout_scores.oov_counts,
        log_priors,
    )


def _estimate_learning_curve_correction(
    model: Model, is_correct: Array, fold_class_counts: Array, validation_set: ValidationSet
) -> Array:
    """Return, per document, the probability that training on all folds would correct its error.

    `fold_class_counts` has shape (n_documents, n_classes), and holds the class sizes of the model
    that scored each document. The correction matters where a fold had one document of a class
    instead of two. It is 0 for a model that was validated by leave-one-out.

    It assumes a power-law learning curve, error = baseline_error · (class size + 1)^-k, where the
    baseline predicts the majority class. Solving for k at the folds' class sizes gives

        full error / fold error = (fold error / baseline_error)^(log_size_ratio - 1)

    where `log_size_ratio` is the mean log(class size + 1) of the full model over that of the folds.
    """
    labels = validation_set.documents.labels
    fold_class_sizes = fold_class_counts[np.arange(len(labels)), labels]
    # The only document of a class represents unseen classes, whose errors no fold would correct.
    is_correctable = fold_class_sizes > 0
    weights = validation_set.sample_weights * is_correctable
    total_weight = weights.sum()
    is_cross_validated = model.weights.is_tuned or model.pseudo_label_count > 0
    if not (is_cross_validated and total_weight):
        return np.zeros(len(labels))
    error = weights @ ~is_correct
    baseline_error = total_weight - np.bincount(labels, weights).max()
    full_log_size = weights @ np.log1p(model.labelled_class_counts[labels])
    log_size_ratio = full_log_size / (weights @ np.log1p(fold_class_sizes))
    remaining_error_fraction: float = 1
    if 0 < error < baseline_error:
        remaining_error_fraction = (error / baseline_error) ** max(log_size_ratio - 1, 0)
    return (1 - remaining_error_fraction) * is_correctable


def _compute_class_prevalence(
    calibrator: Calibrator, scores: BatchScores, y_true: Array, weights: Array
) -> Array:
    """Return each class's mean probability and true proportion, shape (2, n_classes).

    They can differ, because only the probability of the top class is calibrated.
    """
    _, probabilities = calibrator.predict_probabilities(scores)
    # The probabilities of a document with low coverage sum to less than 1.
    label_weights = weights * probabilities.sum(axis=1)
    true_proportions = np.bincount(y_true, label_weights, probabilities.shape[1])
    return np.array([weights @ probabilities, true_proportions])


def search_temperature_grid(
    compute_loss: Callable[[float], float], inverse_temperatures: Iterable[float]
) -> tuple[float, float]:
    """Return the minimum loss over `inverse_temperatures`, and the value that attains it."""
    return min((compute_loss(candidate), candidate) for candidate in inverse_temperatures)


def _fit_temperature_parameters(
    scores: BatchScores, correctness: Array, weights: Array, history: ValidationHistory
) -> tuple[Array, Array]:
    """Return the (a, b, c, d) of minimum penalized log loss, and the Hessian per document there.

    `correctness` is the probability that each top class is correct. The solver is a projected
    Gauss-Newton method.
    """
    top_classes, design = compute_calibration_features(scores)
    # Shape (n_classes, n_documents); the design has shape (4, n_documents).
    shifted_logits = scores.log_probs.T.copy()
    shifted_logits -= shifted_logits.max(axis=0)
    np.maximum(shifted_logits, -MAX_LOGIT_GAP, out=shifted_logits)
    sample_size = history.effective_sample_size
    # The weights become effective document counts, which is the scale that `_RIDGE` assumes.
    weights = weights * (1 - history.previous_weight) * sample_size
    # Laplace's rule of succession keeps the confidence below 1 if every prediction is correct.
    targets = (correctness * sample_size + 1) / (sample_size + 2)
    previous = _approximate_previous_loss(history)

    def compute_loss(parameters: Array) -> tuple[float, _LossDerivatives]:
        scaled_logits = np.maximum(shifted_logits * np.exp(parameters @ design), MIN_EXP_ARGUMENT)
        class_odds = np.exp(scaled_logits)  # of each other class against the top class
        class_odds[top_classes, np.arange(len(top_classes))] = 0
        error_odds = class_odds.sum(axis=0)
        confidence = 1 / (1 + error_odds)
        # The derivative of logit(confidence) with respect to the parameters.
        jacobian = design * -(class_odds * scaled_logits).sum(axis=0) / error_odds
        delta = parameters - previous.center

        # The binary log loss of `confidence` against `targets`, in terms of the odds.
        loss = weights @ (np.log1p(error_odds) - (1 - targets) * np.log(error_odds))
        previous_loss = delta @ (previous.gradient + previous.hessian @ delta / 2)
        loss += _RIDGE @ parameters**2 / 2 + previous_loss
        data_gradient = jacobian @ (weights * (confidence - targets))
        gradient = data_gradient + previous.gradient + previous.hessian @ delta
        data_hessian = (jacobian * (weights * confidence * (1 - confidence))) @ jacobian.T
        return float(loss), _LossDerivatives(
            gradient + _RIDGE * parameters, data_hessian + previous.hessian
        )

    def compute_step(parameters: Array, derivatives: _LossDerivatives) -> Array:
        """Return the Newton step in the parameters without an active bound, limited in length."""
        gradient = derivatives.gradient
        is_free = ~np.where(gradient > 0, parameters <= _LOWER_BOUNDS, parameters >= _UPPER_BOUNDS)
        free_hessian = derivatives.hessian * np.outer(is_free, is_free) + np.diag(_RIDGE)
        step = _solve_positive_definite(free_hessian, gradient * is_free)
        return step / max(1, np.abs(step @ design).max(initial=0) / _MAX_LOG_TEMPERATURE_STEP)

    solution, final_derivatives = minimize_newton(
        previous.center,
        compute_loss,
        compute_step,
        absolute_tolerance=_LOSS_TOLERANCE,
        bounds=(_LOWER_BOUNDS, _UPPER_BOUNDS),
    )
    return solution, final_derivatives.hessian / sample_size


def _solve_positive_definite(matrix: Array, vector: Array) -> Array:
    """Solve `matrix @ x = vector` by Gauss-Jordan elimination, which needs no pivoting here.

    Untuned training has no other use for `numpy.linalg`, whose import takes 25 ms.
    """
    augmented = np.column_stack([matrix, vector])
    for index in range(len(vector)):
        pivot_row = augmented[index] / augmented[index, index]
        augmented -= np.outer(augmented[:, index], pivot_row)
        augmented[index] = pivot_row
    return augmented[:, -1]


def _approximate_previous_loss(history: ValidationHistory) -> _QuadraticLoss:
    """Return the loss of the earlier samples, which are not stored, expanded about its optimum."""
    previous = history.previous_stats
    if previous is None:
        zeros = np.zeros(TEMPERATURE_PARAMETER_COUNT)
        return _QuadraticLoss(np.array(_INITIAL_PARAMETERS), zeros, np.diag(zeros))
    center = previous.calibration_parameters
    sample_size = history.effective_sample_size
    hessian = previous.calibration_hessian * history.previous_weight * sample_size
    decay = min(history.previous_weight * sample_size / previous.effective_sample_size, 1)
    # At the penalized optimum, the gradient of the loss cancels that of the ridge.
    return _QuadraticLoss(center, -_RIDGE * center * decay, hessian)


def build_validation_stats(
    model: Model, class_stats: Array, coverage: Array, weights: Array, history: ValidationHistory
) -> ValidationStats:
    """Average `class_stats` and the weighted histogram of `coverage` with the earlier ones."""
    bin_indices = np.minimum(coverage * COVERAGE_BIN_COUNT, COVERAGE_BIN_COUNT - 1).astype(np.intp)
    histogram = np.bincount(bin_indices, weights, COVERAGE_BIN_COUNT)
    return ValidationStats(
        model_document_count=model.documents,
        represented_row_count=history.represented_row_count,
        effective_sample_size=history.effective_sample_size,
        class_stats=history.average_with_previous(lambda stats: stats.class_stats, class_stats),
        coverage_histogram=history.average_with_previous(
            lambda stats: stats.coverage_histogram, histogram
        ),
    )


def compute_duplicate_strata(
    validation_set: ValidationSet, correctness: Array, history: ValidationHistory
) -> Array:
    """Return the proportions of correct and of all documents (columns) in each stratum (rows).

    The shape is (2, 2). Row 0 is the novel stratum, and row 1 is the duplicate stratum.
    """
    conflict_correct, _, conflict_total = validation_set.conflicting_duplicate_stats.sum(axis=1)
    sample_weights = validation_set.sample_weights
    weights = sample_weights * (1 - conflict_total) / (sample_weights.sum() or 1)
    is_duplicate = validation_set.duplicate_stratum_rows > 0
    correct_proportions = np.bincount(is_duplicate, weights * correctness, 2)
    total_proportions = np.bincount(is_duplicate, weights, 2)
    strata = np.array([correct_proportions, total_proportions]).T
    strata[1] += np.array([conflict_correct, conflict_total])
    return history.average_with_previous(lambda stats: stats.duplicate_strata, strata)


def build_calibrator(parameters: Array, stats: ValidationStats) -> Calibrator:
    """Combine the temperature `parameters` with the smoothing and coverage limits of `stats`."""
    cumulative = stats.coverage_histogram.cumsum()
    quantiles = np.array([_EXPECTED_COVERAGE_QUANTILE, _MIN_COVERAGE_QUANTILE])
    expected_coverage, lowest_coverage = (
        cumulative.searchsorted(quantiles * cumulative[-1]) / COVERAGE_BIN_COUNT
    )
    min_coverage = min(lowest_coverage, _MAX_MIN_COVERAGE_RATIO * expected_coverage)
    label_smoothing = 1 / (
        1 + (stats.effective_prediction_count / _HALF_SMOOTHING_SAMPLE_SIZE) ** 2
    )
    field_values = np.array([*parameters, label_smoothing, expected_coverage, min_coverage])
    return Calibrator(*field_values.round(4).tolist())
