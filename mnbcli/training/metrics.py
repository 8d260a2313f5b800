"""Classification metrics, computed from class statistics.

`class_stats` has shape (3, n_classes). Its rows are the true positives, the predicted counts (true
plus false positives) and the supports (true positives plus false negatives). The entries may be
counts or weighted proportions.
"""

import math
from typing import NamedTuple

import numpy as np

from mnbcli.utils.arrays import Array

# The row indices of `class_stats`.
TRUE_POSITIVE_ROW = 0
PREDICTED_ROW = 1
SUPPORT_ROW = 2


def compute_class_stats(y_true: Array, y_pred: Array, weights: Array, class_count: int) -> Array:
    """Return the weighted `class_stats`. A class index of -1 means no label or no prediction."""

    def sum_by_class(class_indices: Array, values: Array) -> Array:
        return np.bincount(class_indices + 1, values, class_count + 1)[1:]

    true_positives = sum_by_class(y_true, weights * (y_true == y_pred))
    return np.array([true_positives, sum_by_class(y_pred, weights), sum_by_class(y_true, weights)])


def compute_accuracy(class_stats: Array) -> float:
    """Return the true positives divided by the total support, or 0 without support."""
    return float(class_stats[TRUE_POSITIVE_ROW].sum() / (class_stats[SUPPORT_ROW].sum() or 1))


def compute_macro_f1(class_stats: Array) -> float:
    """Return the mean F1 over the classes that occur as a label or as a prediction."""
    is_present = class_stats[[PREDICTED_ROW, SUPPORT_ROW]].sum(axis=0) > 0
    true_positives, predicted, support = class_stats[:, is_present]
    f1_scores = 2 * true_positives / (predicted + support)
    return float(f1_scores.sum() / max(len(f1_scores), 1))


def compute_micro_f1(class_stats: Array) -> float:
    """Return the F1 of the statistics pooled over all classes."""
    predicted_plus_support = class_stats[PREDICTED_ROW:].sum()
    return float(2 * class_stats[TRUE_POSITIVE_ROW].sum() / (predicted_plus_support or 1))


def compute_macro_f1_over_true_labels(class_stats: Array) -> float:
    """Return the mean F1 over the labels with support, because a test set lacks some rare ones."""
    return compute_macro_f1(class_stats[:, class_stats[SUPPORT_ROW] > 0])


def compute_standard_error(proportion: float, sample_size: float) -> float:
    """Return the standard error of a binomial proportion."""
    return math.sqrt(max(proportion * (1 - proportion), 0) / sample_size)


def is_significantly_greater(
    score: float, reference: float, standard_error: float, critical_z: float
) -> bool:
    """Return whether `score` exceeds `reference` in a one-sided z-test."""
    return score > reference + critical_z * standard_error


class MetricSummary(NamedTuple):
    """The accuracy and macro F1 of a model, and of a baseline that ignores the text."""

    document_count: int
    model_scores: tuple[float, float]  # (accuracy, macro F1)
    baseline_scores: tuple[float, float] | None  # None if all documents have the same labels

    @classmethod
    def from_class_stats(cls, class_stats: Array, document_count: int) -> MetricSummary:
        """Summarize single-label statistics.

        The baselines are the majority-class accuracy, and a macro F1 of 1 / n_classes.
        """
        support = class_stats[SUPPORT_ROW]
        class_count = int(np.count_nonzero(support))
        # An input with one class is a valid test of its recall, for which there is no baseline.
        baseline_scores = None
        if class_count > 1:
            baseline_scores = (support.max() / support.sum(), 1 / class_count)
        model_scores = (compute_accuracy(class_stats), compute_macro_f1(class_stats))
        return cls(document_count, model_scores, baseline_scores)

    @classmethod
    def from_multilabel_stats(
        cls,
        class_stats: Array,
        document_count: int,
        subset_accuracy: float,
        majority_proportion: float,
    ) -> MetricSummary:
        """Summarize multi-label statistics, whose entries are proportions of the documents.

        The baselines are `majority_proportion`, which is that of the most frequent label set, and
        the macro F1 of always predicting every label.
        """
        support = class_stats[SUPPORT_ROW, class_stats[SUPPORT_ROW] > 0]
        baseline_f1 = float((2 * support / (1 + support)).sum() / max(len(support), 1))
        baseline_scores = None
        if majority_proportion < 1:
            baseline_scores = (majority_proportion, min(baseline_f1, 1))
        model_scores = (subset_accuracy, compute_macro_f1_over_true_labels(class_stats))
        return cls(document_count, model_scores, baseline_scores)
