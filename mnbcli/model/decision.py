"""The decision rule that maps scores to a predicted class, a confidence and a status."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mnbcli.features.labels import LabelList
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.kernels.posterior import MAX_LOGIT_GAP, find_top_classes
from mnbcli.model.calibrator import Calibrator
from mnbcli.model.scorer import BatchScores
from mnbcli.utils.arrays import Array, compute_offsets, find_nonzero, take_column_rows

# A status code is an index into `STATUS_NAMES`.
STATUS_NAMES = ("ok", "no_evidence", "unsure", "error")
STATUS_OK, STATUS_NO_EVIDENCE, STATUS_UNSURE, STATUS_ERROR = range(4)

_PRINTED_DECIMALS = 6
_RANKING_DECIMALS = 8


class BatchPredictions(NamedTuple):
    """The predictions for the rows of a batch. Arrays have shape (n_rows,) unless stated.

    Attributes:
        row_indices: The index of each row in the batch.
        statuses: The `STATUS_*` codes.
        top_classes: The index of the selected class, whatever the status.
        confidences: The calibrated probability of `top_classes`, or NaN for an invalid row.
        log_probs: Uncalibrated, with shape (n_rows, n_classes). NaN for an invalid row.
        probabilities: Calibrated, with shape (n_rows, n_classes).
        has_sufficient_coverage: Whether enough of the document's terms are in the vocabulary for
            any policy to predict a label.
        predicted_label_mask: The predicted label sets, with shape (n_rows, n_classes). For a
            single-label model, the shape is (n_rows, 0).
    """

    row_indices: Array
    statuses: Array
    top_classes: Array
    confidences: Array
    log_probs: Array
    probabilities: Array
    has_sufficient_coverage: Array
    predicted_label_mask: Array

    @property
    def is_multi_label(self) -> bool:
        """Whether each prediction is a set of labels."""
        return self.predicted_label_mask.shape[1] > 0

    @property
    def predicted_classes(self) -> Array:
        """The index of each row's class, or -1 unless its status is `STATUS_OK`."""
        return np.where(self.statuses == STATUS_OK, self.top_classes, -1)

    @property
    def exact_match_probabilities(self) -> Array:
        """The probability that each row's predicted class, or whole label set, is correct."""
        if not self.is_multi_label:
            return self.confidences
        per_label = np.where(self.predicted_label_mask, self.probabilities, 1 - self.probabilities)
        return per_label.prod(axis=1)

    def get_class_mask(self, class_index: int) -> Array:
        """Return a mask of the rows for which class `class_index` is predicted."""
        if self.is_multi_label:
            return self.predicted_label_mask[:, class_index]
        return self.predicted_classes == class_index

    def get_label_sets(self) -> RaggedArray:
        """Return each row's labels, most probable first, with their probabilities as `counts`."""
        row_indices, label_indices = self.predicted_label_mask.nonzero()
        probabilities = self.probabilities[row_indices, label_indices]
        order = np.lexsort((-probabilities, row_indices))
        return RaggedArray(
            label_indices.take(order),
            compute_offsets(self.predicted_label_mask.sum(axis=1)),
            probabilities.take(order),
        )

    def decode_labels(self, classes: tuple[str, ...]) -> tuple[tuple[Any, ...], Array]:
        """Return the predictions dictionary-encoded: the distinct values, and each row's index.

        The values are `classes`, with the index -1 for no prediction, or `LabelList`s if the
        predictions are multi-label.
        """
        if not self.is_multi_label:
            return classes, self.predicted_classes
        label_sets = self.get_label_sets()
        names = tuple(map(classes.__getitem__, label_sets.ids.tolist()))
        index_by_labels: dict[tuple[str, ...], int] = {}
        indices = [
            index_by_labels.setdefault(names[start:stop], len(index_by_labels))
            for start, stop in pairwise(label_sets.offsets.tolist())
        ]
        return tuple(map(LabelList, index_by_labels)), np.array(indices, np.intp)

    def select_column_values(self, column: Sequence[Any]) -> Sequence[Any]:
        """Return the values at `row_indices` in a column of the batch."""
        if len(column) == len(self.row_indices):
            return column
        return [column[index] for index in self.row_indices.tolist()]

    def rank_classes(self, top_count: int) -> Array:
        """Return the indices of the most probable classes, with shape (n_rows, top_count).

        Classes whose scores are equal after rounding remain in class order.
        """
        scores = self.probabilities if self.is_multi_label else self.log_probs
        return (-scores.round(_RANKING_DECIMALS)).argsort(axis=1, kind="stable")[:, :top_count]


class DecisionPolicy(NamedTuple):
    """The probability thresholds for predicting a class.

    Attributes:
        min_confidence: The threshold for a class that is not in `class_thresholds`.
        class_thresholds: (class index, threshold) pairs. Such a class is predicted only if its
            probability reaches the threshold, and then even if it is not the most probable class.
    """

    min_confidence: float = 0
    class_thresholds: tuple[tuple[int, float], ...] = ()


DEFAULT_POLICY = DecisionPolicy()


def predict_multiclass(
    scores: BatchScores,
    calibrator: Calibrator,
    policy: DecisionPolicy,
    calibrator_override: tuple[Array, Calibrator] | None = None,
) -> BatchPredictions:
    """Calibrate `scores`, and select one class for each document under `policy`.

    `calibrator_override` holds row indices and the calibrator to use for their probabilities.
    """
    top_classes, probabilities = calibrator.predict_probabilities(scores)
    row_indices = np.arange(len(top_classes))
    if calibrator_override:
        override_rows, override_calibrator = calibrator_override
        _, probabilities[override_rows] = override_calibrator.predict_probabilities(
            take_column_rows(scores, override_rows)
        )
    no_evidence_rows = find_nonzero(~scores.has_evidence)
    if len(no_evidence_rows):
        # The posterior of these rows is the prior, which needs no calibration.
        probabilities[no_evidence_rows] = np.exp(scores.log_probs[no_evidence_rows])

    has_sufficient_coverage = calibrator.has_sufficient_coverage(scores)
    is_accepted = has_sufficient_coverage
    if policy.class_thresholds:
        top_classes, is_confident = _apply_class_thresholds(scores.log_probs, probabilities, policy)
        is_accepted = is_accepted & is_confident
    confidences = probabilities[row_indices, top_classes]
    if policy.min_confidence and not policy.class_thresholds:
        is_accepted = is_accepted & is_at_least(confidences, policy.min_confidence)
    statuses = np.where(is_accepted, STATUS_OK, STATUS_UNSURE)
    statuses[no_evidence_rows] = STATUS_NO_EVIDENCE
    return BatchPredictions(
        row_indices=row_indices,
        statuses=statuses,
        top_classes=top_classes,
        confidences=confidences,
        log_probs=scores.log_probs,
        probabilities=probabilities,
        has_sufficient_coverage=has_sufficient_coverage,
        predicted_label_mask=np.zeros((len(row_indices), 0), bool),
    )


def _apply_class_thresholds(
    log_probs: Array, probabilities: Array, policy: DecisionPolicy
) -> tuple[Array, Array]:
    """Return each document's selected class, and whether the selection is confident.

    The class is the most probable one that reaches its threshold, or else the most probable one
    that has no threshold. Both arrays passed have shape (n_documents, n_classes).
    """
    class_indices, thresholds = map(np.array, zip(*policy.class_thresholds, strict=True))
    reaches_threshold = is_at_least(probabilities[:, class_indices], thresholds)
    reaches_any_threshold = reaches_threshold.any(axis=1)
    is_eligible = np.tile(~reaches_any_threshold[:, None], log_probs.shape[1])
    is_eligible[:, class_indices] = reaches_threshold
    # If every class has a threshold, none may be eligible. The top class is then not confident.
    has_eligible_class = is_eligible.any(axis=1)
    is_candidate = is_eligible | ~has_eligible_class[:, None]
    selected_classes = find_top_classes(
        np.where(is_candidate, log_probs.clip(-MAX_LOGIT_GAP), -np.inf)
    )
    confidences = probabilities[np.arange(len(selected_classes)), selected_classes]
    reaches_min_confidence = has_eligible_class & is_at_least(confidences, policy.min_confidence)
    return selected_classes, reaches_any_threshold | reaches_min_confidence


def is_at_least(probabilities: Array, threshold: Array | float) -> Array:
    """Return `probabilities >= threshold` at printed precision, so that 0.900000 reaches 0.9."""
    return probabilities.round(_PRINTED_DECIMALS) >= threshold
