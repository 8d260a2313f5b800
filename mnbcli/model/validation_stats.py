"""Statistics of a model's predictions on held-out training documents.

They are sums and fitted parameters, and contain no text. `update` averages new statistics into
them, so that α, the calibration and the estimates track a model that grows in small increments.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from mnbcli.features.labels import get_class_indices
from mnbcli.utils.arrays import Array

# With fewer documents, the error of an estimated accuracy can exceed 20 percentage points.
MIN_VALIDATION_SAMPLES = 20
COVERAGE_BIN_COUNT = 50
_EMPTY = np.zeros(0)


class QualityEstimate(NamedTuple):
    """The estimated quality on new documents, measured on held-out training documents.

    Attributes:
        accuracy: The proportion of correct predictions. For a multi-label model, the whole label
            set must be correct (subset accuracy).
        sample_count: The effective sample size of the estimate, rounded.
        macro_f1: The unweighted mean of the classes' F1 scores.
        micro_f1: The F1 score over all labels, for a multi-label model only.
        novel_accuracy: The accuracy on documents without a duplicate in the training data.
        duplicate_accuracy: The accuracy on the other documents, if the training data had any.
    """

    accuracy: float
    sample_count: int
    macro_f1: float | None = None
    micro_f1: float | None = None
    novel_accuracy: float | None = None
    duplicate_accuracy: float | None = None

    @property
    def primary_metric(self) -> float:
        """The micro F1 of a multi-label model, and otherwise the accuracy."""
        return self.accuracy if self.micro_f1 is None else self.micro_f1


class ValidationStats(NamedTuple):
    """The accumulated validation results. An array that does not apply is empty.

    Sums over validation documents are stored as proportions of all validation documents.

    Attributes:
        model_document_count: The size of the model at its latest validation.
        represented_row_count: The number of input rows that the validation documents represent.
        effective_sample_size: The number of independent documents that would be as informative.
        class_stats: The true positives, predicted count and support, as (3, n_classes).
        coverage_histogram: Shape (COVERAGE_BIN_COUNT,), over the documents that have evidence.
        calibration_parameters: The fitted (a, b, c, d) of `Calibrator`, or the shared
            coefficients of `MultiLabelCalibrator`.
        calibration_hessian: The Hessian of the per-document loss at `calibration_parameters`.
        alpha_class_stats: `class_stats` for each candidate α, as (n_alphas, 3, n_classes).
        coefficient_hessian: The Hessian of a tuned model's loss in its coefficients, as
            (n_coefficients, n_coefficients).
        per_label_hessian: Multi-label only: the Hessians of the per-label calibration
            coefficients, as (PER_LABEL_FEATURE_COUNT, PER_LABEL_FEATURE_COUNT, n_classes).
        label_set_stats: Multi-label only: the subset accuracy, and the proportion of the most
            frequent label set.
        duplicate_strata: Shape (2, 2). The rows are novel and duplicate documents, and the columns
            are correct predictions and all predictions.
        recent_prediction_stats: The row count, correct count and summed confidence of the latest
            small updates.
        recent_class_counts: The documents per class in those updates, as (n_classes,).
        best_class_stats: The `class_stats` of the best model that has passed a quality gate.
        best_accuracy_stats: The accuracy and the effective sample size of that model.
        class_prevalence: The mean predicted probability and the true proportion of each class, as
            (2, n_classes).
    """

    model_document_count: float
    represented_row_count: float
    effective_sample_size: float
    class_stats: Array
    coverage_histogram: Array
    calibration_parameters: Array = _EMPTY
    calibration_hessian: Array = _EMPTY
    alpha_class_stats: Array = _EMPTY
    coefficient_hessian: Array = _EMPTY
    per_label_hessian: Array = _EMPTY
    label_set_stats: Array = _EMPTY
    duplicate_strata: Array = _EMPTY
    recent_prediction_stats: Array = _EMPTY
    recent_class_counts: Array = _EMPTY
    best_class_stats: Array = _EMPTY
    best_accuracy_stats: Array = _EMPTY
    class_prevalence: Array = _EMPTY

    @property
    def accuracy(self) -> float:
        """The validation accuracy, which for a multi-label model is the subset accuracy."""
        if self.label_set_stats.size:
            return min(float(self.label_set_stats[0]), 1)
        true_positives, _, support = self.class_stats
        return float(true_positives.sum() / (support.sum() or 1))

    @property
    def effective_prediction_count(self) -> float:
        """The effective number of validation documents that had an in-vocabulary term."""
        return self.effective_sample_size * float(self.coverage_histogram.sum())

    @property
    def majority_label_set_proportion(self) -> float:
        """The proportion of the most frequent label set, for a multi-label model."""
        return float(self.label_set_stats[1])

    def reindex_classes(self, old_classes: Sequence[str], new_classes: Sequence[str]) -> Self:
        """Return the statistics in the order of `new_classes`, with zeros for an added class."""
        old_indices = get_class_indices(new_classes, old_classes)

        def reindex_last_axis(values: Array) -> Array:
            if not values.size:
                return values
            return values[..., old_indices] * (old_indices >= 0)

        return self._replace(
            class_stats=reindex_last_axis(self.class_stats),
            alpha_class_stats=reindex_last_axis(self.alpha_class_stats),
            per_label_hessian=reindex_last_axis(self.per_label_hessian),
            recent_class_counts=reindex_last_axis(self.recent_class_counts),
            best_class_stats=reindex_last_axis(self.best_class_stats),
            class_prevalence=reindex_last_axis(self.class_prevalence),
        )
