"""The comparison of one batch's predictions with its labels, which `Evaluation` accumulates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mnbcli.features.labels import LabelEncoder
from mnbcli.model.decision import STATUS_OK, BatchPredictions, is_at_least
from mnbcli.utils.arrays import Array, find_nonzero, sum_by_key

CLASS_PROBABILITY_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
UNKNOWN_CLASS_INDEX = -2  # a label that the model lacks; -1 means no label or no prediction

# (raw label, predicted class, whether in the training set, document count)
type ConfusionEntry = tuple[str | None, str | None, bool, int]
# (confidence, raw labels, predicted classes)
type MisclassificationEntry = tuple[float, Sequence[str], Sequence[str]]


class LabelledPredictions(NamedTuple):
    """The predictions and the true labels of the labelled rows of a batch."""

    predictions: BatchPredictions
    label_encoder: LabelEncoder
    label_ids: Array  # (n_documents,): from `label_encoder`
    classes: tuple[str, ...]  # of the model
    class_indices: Array  # (n_raw_labels,): an index into `classes`, or UNKNOWN_CLASS_INDEX
    is_in_training_set: Array  # (n_documents,)


class BatchMetrics(NamedTuple):
    """The evaluation statistics of one batch."""

    confusion_entries: list[ConfusionEntry]
    confidences: Array  # one per predicted label
    is_correct: Array  # one per predicted label
    threshold_counts: Array  # see `count_at_thresholds`
    misclassifications: list[MisclassificationEntry]  # the most confident first
    misclassified_rows: Array  # their row indices in the batch
    statuses: Array  # (n_documents,)
    document_flags: Array  # (2, n_documents): is in the training set, is predicted correctly
    # Multi-label only: the hash of each label set, and flags of shape (3, n_documents): is in the
    # training set, is an exact match, has a correct top label.
    label_set_results: tuple[Array, Array] | None = None


def count_at_thresholds(probabilities: Array, y_true: Array) -> Array:
    """Return the false and true positives at each of CLASS_PROBABILITY_THRESHOLDS.

    The arguments have shape (n_documents, n_classes), and the result (2, n_classes, n_thresholds).
    """
    class_count = probabilities.shape[1]
    rows, class_indices = is_at_least(probabilities, CLASS_PROBABILITY_THRESHOLDS[0]).nonzero()
    is_positive = is_at_least(
        probabilities[rows, class_indices][:, None], np.array(CLASS_PROBABILITY_THRESHOLDS)
    )
    keys = np.where(y_true[rows, class_indices], class_count + class_indices, class_indices)
    counts = [np.bincount(keys[mask], minlength=2 * class_count) for mask in is_positive.T]
    return np.array(counts).T.reshape(2, class_count, -1)


def compute_multiclass_metrics(batch: LabelledPredictions, max_errors: int) -> BatchMetrics:
    """Evaluate a single-label batch, and list up to `max_errors` misclassifications."""
    predictions = batch.predictions
    y_true = batch.class_indices[batch.label_ids]
    y_pred = predictions.predicted_classes
    confidences = predictions.confidences
    has_prediction = y_pred >= 0
    is_correct = y_pred == y_true

    covered_rows = find_nonzero(predictions.has_sufficient_coverage)
    threshold_counts = count_at_thresholds(
        predictions.probabilities[covered_rows],
        y_true[covered_rows, None] == np.arange(len(batch.classes)),
    )
    error_rows = _select_most_confident(has_prediction & ~is_correct, confidences, max_errors)
    raw_labels = batch.label_encoder.raw_labels
    misclassifications: list[MisclassificationEntry] = [
        (float(confidences[row]), [raw_labels[batch.label_ids[row]]], [batch.classes[y_pred[row]]])
        for row in error_rows
    ]
    return BatchMetrics(
        confusion_entries=_count_confusion(
            batch, batch.label_ids, y_pred, batch.is_in_training_set
        ),
        confidences=confidences[has_prediction],
        is_correct=is_correct[has_prediction],
        threshold_counts=threshold_counts,
        misclassifications=misclassifications,
        misclassified_rows=predictions.row_indices[error_rows],
        statuses=predictions.statuses,
        document_flags=np.array([batch.is_in_training_set, is_correct]),
    )


def compute_multilabel_metrics(batch: LabelledPredictions, max_errors: int) -> BatchMetrics:
    """Evaluate a multi-label batch, and list up to `max_errors` misclassifications."""
    predictions = batch.predictions
    y_pred = predictions.predicted_label_mask
    probabilities = predictions.probabilities
    label_sets = batch.label_encoder.get_label_sets(batch.label_ids)
    assert label_sets is not None
    # These have one entry per true label of each document.
    entry_rows = label_sets.get_row_indices()
    entry_classes = batch.class_indices[label_sets.ids]
    is_known = entry_classes != UNKNOWN_CLASS_INDEX
    y_true = np.zeros_like(y_pred)
    y_true[entry_rows[is_known], entry_classes[is_known]] = True

    is_true_positive = is_known & y_pred[entry_rows, entry_classes.clip(0)]
    false_positive_rows, false_positive_classes = (y_pred & ~y_true).nonzero()
    confusion_entries = _count_confusion(
        batch,
        np.append(label_sets.ids, np.full(len(false_positive_rows), -1)),
        np.append(np.where(is_true_positive, entry_classes, -1), false_positive_classes),
        batch.is_in_training_set[np.append(entry_rows, false_positive_rows)],
    )

    has_prediction = predictions.statuses == STATUS_OK
    is_covered = predictions.has_sufficient_coverage
    is_exact_match = (y_pred == y_true).all(axis=1) & (y_true.sum(axis=1) == label_sets.lengths)
    is_correct = is_exact_match & has_prediction
    is_top_correct = y_true[np.arange(len(y_true)), probabilities.argmax(axis=1)] & is_covered

    # The confidence of a false negative is 1 - probability, which is 1 for an unknown label.
    error_confidences = (
        np.where(y_pred, probabilities, 1 - probabilities) * (y_pred != y_true)
    ).max(axis=1)
    error_confidences[entry_rows[~is_known]] = 1
    error_rows = _select_most_confident(
        has_prediction & ~is_exact_match, error_confidences, max_errors
    )
    predicted_sets = predictions.get_label_sets()
    misclassifications: list[MisclassificationEntry] = [
        (
            float(error_confidences[row]),
            [batch.label_encoder.raw_labels[label_id] for label_id in label_sets.get_row_ids(row)],
            [batch.classes[class_index] for class_index in predicted_sets.get_row_ids(row)],
        )
        for row in error_rows
    ]
    return BatchMetrics(
        confusion_entries=confusion_entries,
        confidences=probabilities[y_pred],
        is_correct=y_true[y_pred],
        threshold_counts=count_at_thresholds(probabilities[is_covered], y_true[is_covered]),
        misclassifications=misclassifications,
        misclassified_rows=predictions.row_indices[error_rows],
        statuses=predictions.statuses,
        document_flags=np.array([batch.is_in_training_set, is_correct]),
        label_set_results=(
            batch.label_encoder.get_hashes(batch.label_ids),
            np.array([batch.is_in_training_set, is_correct, is_top_correct]),
        ),
    )


def _count_confusion(
    batch: LabelledPredictions, label_ids: Array, y_pred: Array, is_in_training_set: Array
) -> list[ConfusionEntry]:
    """Count the distinct (raw label id, class index, flag) triples. An index of -1 is None."""
    label_names = [None, *batch.label_encoder.raw_labels]
    class_names = [None, *batch.classes]
    pair_keys = (label_ids + 1) * len(class_names) + (y_pred + 1)
    keys, counts = sum_by_key(pair_keys << 1 | is_in_training_set)
    entries: list[ConfusionEntry] = []
    for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
        label_index, class_index = divmod(key >> 1, len(class_names))
        entries.append((label_names[label_index], class_names[class_index], bool(key & 1), count))
    return entries


def _select_most_confident(mask: Array, confidences: Array, max_rows: int) -> Array:
    """Return up to `max_rows` indices at which `mask` is true, by descending confidence."""
    rows = find_nonzero(mask)
    return rows[(-confidences[rows]).argsort(kind="stable")[:max_rows]]
