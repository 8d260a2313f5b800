"""Detecting whether labelled rows are a representative sample, or were selected by some criterion.

The model predicts the rows before it is trained on them, and its validation statistics give the
expected results. A sample is biased only if it deviates by more than sampling error plus drift.
"""

import math
from collections.abc import Sequence
from copy import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from mnbcli.features.labels import get_class_indices
from mnbcli.model.model import Model
from mnbcli.model.validation_stats import MIN_VALIDATION_SAMPLES
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.metrics import is_significantly_greater
from mnbcli.utils.arrays import Array, count_occurrences

_MAX_PREDICTED_ROWS = 1_000  # estimates accuracy to within three percentage points
# A smaller update is pooled with the preceding updates, up to this many rows.
_POOLED_ROW_COUNT = 60
_Z_THRESHOLD = 2.5  # standard errors; the one-sided false positive rate is about 1 in 160
# The drift that is tolerated in addition to sampling error. For accuracy it is Cohen's h, where 0.2
# is a small effect. For classes it is the distance of adding or removing one of four equal classes.
_ACCURACY_DRIFT_TOLERANCE = 0.25
_CLASS_DRIFT_TOLERANCE = 0.2
# An error rate below this fraction of the expected one indicates selection, not a better model.
_MIN_RELATIVE_ERROR_RATE = 0.25
_BOOTSTRAP_DRAWS = 100  # the largest distance among them bounds the sampling error


class SelectionBias(Enum):
    """How a sample of labelled rows differs from a representative one."""

    NONE = auto()
    UNDETERMINED = auto()  # too few rows to test
    LABEL_SHIFT = auto()  # concentrated in a few classes
    MOSTLY_ERRORS = auto()  # mostly rows that the model predicts incorrectly
    LOW_CONFIDENCE = auto()  # mostly rows that the model predicts with low confidence
    ONLY_CORRECT = auto()  # only rows that the model predicts correctly


class _SampleStats(NamedTuple):
    prediction_totals: Array  # shape (3,): rows predicted, correct, and expected to be correct
    class_counts: Array  # shape (n_classes,), in the class order of the updated model


def detect_selection_bias(
    previous_model: Model, updated_model: Model, training_set: TrainingSet
) -> tuple[SelectionBias, Model]:
    """Test `training_set`, whose addition to `previous_model` produced `updated_model`.

    Return the bias, and `updated_model` with the statistics that the next update is pooled with.
    """
    row_count = training_set.counts.document_count
    stats = _SampleStats(
        _compute_prediction_totals(previous_model, training_set),
        count_rows_by_class(updated_model, training_set),
    )
    pooled_stats = _merge_recent_stats(stats, row_count, updated_model)
    samples = [stats] if pooled_stats is None else [pooled_stats, stats]
    largest_sample = samples[0]
    updated_model = _store_recent_stats(updated_model, largest_sample, row_count)

    if max(largest_sample.prediction_totals[0], row_count) < MIN_VALIDATION_SAMPLES:
        return SelectionBias.UNDETERMINED, updated_model
    for sample in samples:
        if has_label_shift(sample.class_counts, updated_model.classes, previous_model):
            return SelectionBias.LABEL_SHIFT, updated_model
        bias = _detect_prediction_bias(previous_model, *sample.prediction_totals)
        if bias is not SelectionBias.NONE:
            return bias, updated_model
    return SelectionBias.NONE, updated_model


def _merge_recent_stats(stats: _SampleStats, row_count: int, model: Model) -> _SampleStats | None:
    """Return `stats` plus a fraction of the model's recent statistics, or None if not pooled."""
    validation = model.validation_stats
    if validation is None or row_count >= _POOLED_ROW_COUNT:
        return None
    if not (validation.recent_prediction_stats.size and validation.recent_class_counts.size):
        return None
    recent_row_count = max(validation.recent_prediction_stats[0], 1)
    weight = min((_POOLED_ROW_COUNT - row_count) / recent_row_count, 1)
    return _SampleStats(
        stats.prediction_totals + weight * validation.recent_prediction_stats,
        stats.class_counts + weight * validation.recent_class_counts,
    )


def _store_recent_stats(model: Model, stats: _SampleStats, row_count: int) -> Model:
    """Store `stats` for pooling with the next update. A large update clears them instead."""
    if model.validation_stats is None:
        return model
    if row_count >= _POOLED_ROW_COUNT:
        stats = _SampleStats(np.zeros(0), np.zeros(0))
    validation = model.validation_stats._replace(
        recent_prediction_stats=stats.prediction_totals, recent_class_counts=stats.class_counts
    )
    return replace(model, validation_stats=validation)


def count_rows_by_class(model: Model, training_set: TrainingSet) -> Array:
    """Return the number of rows of `training_set` in each class of `model`, shape (n_classes,)."""
    counts = training_set.counts
    class_indices = get_class_indices(counts.classes[counts.label_slice], model.classes)
    return np.bincount(class_indices, counts.class_counts[counts.label_slice], len(model.classes))


def has_label_shift(class_counts: Array, classes: Sequence[str], model: Model) -> bool:
    """Return whether `class_counts` differ from both the training and validation data of `model`.

    `classes` names the entries of `class_counts`, and may include classes that `model` lacks.
    """
    reference_counts = [model.labelled_class_counts.astype(float)]
    if model.validation_stats:
        reference_counts.append(_get_validation_class_counts(model))
    class_indices = get_class_indices(classes, model.classes)
    return all(
        _has_distribution_shift(
            class_counts, np.where(class_indices >= 0, counts[class_indices], 0)
        )
        for counts in reference_counts
    )


def has_prior_shifted_since_validation(model: Model) -> bool:
    """Return whether the model's class proportions differ from those that it was calibrated on."""
    if model.validation_stats is None:
        return False
    return _has_distribution_shift(model.labelled_class_counts, _get_validation_class_counts(model))


def _get_validation_class_counts(model: Model) -> Array:
    assert model.validation_stats is not None
    _, _, support = model.validation_stats.class_stats
    return support * model.validation_stats.effective_sample_size


def _has_distribution_shift(left_counts: Array, right_counts: Array) -> bool:
    """Compare two vectors of class counts by a parametric bootstrap of their distance."""
    left_size = round(left_counts.sum())
    right_size = round(right_counts.sum())
    if min(left_size, right_size) < 1:
        return False
    pooled_counts = left_counts + right_counts
    proportions = pooled_counts / pooled_counts.sum()
    rng = np.random.default_rng(0)
    left_draws = rng.multinomial(left_size, proportions, _BOOTSTRAP_DRAWS)
    right_draws = rng.multinomial(right_size, proportions, _BOOTSTRAP_DRAWS)
    sampling_error = _compute_distance(left_draws, right_draws).max()
    threshold = sampling_error + _CLASS_DRIFT_TOLERANCE * (1 - sampling_error)
    return bool(_compute_distance(left_counts, right_counts) > threshold)


def _compute_distance(left_counts: Array, right_counts: Array) -> Array:
    """Return the mean squared relative difference of class proportions, along the last axis.

    For proportions p and q of a class, that is ((p - q) / (p + q))², so the result is in [0, 1].
    Half of the weight is proportional to class size, and half is uniform over nonempty classes.
    """
    left = left_counts / left_counts.sum(axis=-1, keepdims=True)
    right = right_counts / right_counts.sum(axis=-1, keepdims=True)
    total = left + right
    is_present = total > 0
    weights = total / 4 + is_present / (2 * is_present.sum(axis=-1, keepdims=True))
    return (weights * ((left - right) / total.clip(1e-12)) ** 2).sum(axis=-1)


def _compute_prediction_totals(model: Model, training_set: TrainingSet) -> Array:
    """Predict a sample of `training_set`, and return `_SampleStats.prediction_totals`."""
    sample_size = min(training_set.sample.term_counts.row_count, _MAX_PREDICTED_ROWS)
    sample = training_set.sample.take_rows(np.arange(sample_size))
    used_term_ids, documents = sample.term_counts.compact_ids()
    model_term_ids = model.vocabulary.lookup_ids(
        training_set.counts.terms.take_strings(used_term_ids)
    )
    predictions = model.predict_batch(documents.remap_ids(model_term_ids))
    class_indices = get_class_indices(training_set.counts.classes, model.counts.classes)
    y_true = sample.document_classes.remap_ids(class_indices)
    if model.is_multi_label:
        true_label_mask = np.zeros_like(predictions.predicted_label_mask)
        true_label_mask[y_true.get_row_indices(), (y_true.ids - 1).clip(0)] = True
        is_correct = (true_label_mask == predictions.predicted_label_mask).all(axis=1)
    else:
        is_correct = predictions.top_classes == y_true.ids
    # A row of a new class cannot be predicted correctly, so it is no evidence of bias.
    has_known_classes = y_true.count_oov() == 0
    row_counts = count_occurrences(sample.fingerprints, training_set.counts.fingerprints)
    weights = np.where(has_known_classes, row_counts, 0)
    return np.array(
        [weights.sum(), weights @ is_correct, weights @ predictions.exact_match_probabilities],
        float,
    )


def _detect_prediction_bias(
    model: Model, row_count: float, correct_count: float, confidence_sum: float
) -> SelectionBias:
    """Compare the accuracy and mean confidence on a sample with the model's expected accuracy."""
    if row_count < 1:
        return SelectionBias.NONE
    expected_accuracy, expected_variance = _get_expected_accuracy(model)
    standard_error = math.sqrt(1 / row_count + expected_variance)

    def is_significantly_lower(observed: float, expected: float, tolerance: float) -> bool:
        tolerated = _apply_arcsine_transform(observed) + tolerance
        return is_significantly_greater(
            _apply_arcsine_transform(expected), tolerated, standard_error, _Z_THRESHOLD
        )

    accuracy = correct_count / row_count
    if is_significantly_lower(accuracy, expected_accuracy, _ACCURACY_DRIFT_TOLERANCE):
        return SelectionBias.MOSTLY_ERRORS
    if not model.calibrator.is_fitted:
        return SelectionBias.NONE
    mean_confidence = confidence_sum / row_count
    if is_significantly_lower(mean_confidence, expected_accuracy, _ACCURACY_DRIFT_TOLERANCE):
        return SelectionBias.LOW_CONFIDENCE
    min_error_rate = _MIN_RELATIVE_ERROR_RATE * (1 - expected_accuracy)
    if is_significantly_lower(1 - accuracy, min_error_rate, tolerance=0):
        return SelectionBias.ONLY_CORRECT
    return SelectionBias.NONE


def _get_expected_accuracy(model: Model) -> tuple[float, float]:
    """Return the accuracy to expect of `model`, and its variance on the arcsine scale."""
    validation = model.validation_stats
    if validation is None or validation.effective_prediction_count < 1:
        # A model without validation is only known to be no worse than random prediction.
        random_accuracy = 0 if model.is_multi_label else 1 / len(model.classes)
        return random_accuracy, 0
    accuracy = validation.accuracy
    if not model.calibrator.is_fitted:
        # The model has changed substantially since validation, and may be worse.
        accuracy /= 2
    return accuracy, 1 / validation.effective_sample_size


def _apply_arcsine_transform(proportion: float) -> float:
    """Stabilize the variance: on this scale a proportion of n rows has variance 1 / n."""
    return 2 * math.asin(math.sqrt(min(max(proportion, 0), 1)))
