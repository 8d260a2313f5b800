"""Accuracy and calibration of a model, through the Python API. Metrics are in percent."""

from typing import NamedTuple

import numpy as np

import mnbcli

_CALIBRATION_BIN_COUNT = 10


class EvaluationResult(NamedTuple):
    """A model's predictions on labelled samples. Each array has shape (n_samples,).

    `predicted_labels` holds the most probable class, whatever the status of the prediction.
    """

    predicted_labels: np.ndarray
    is_correct: np.ndarray
    confidences: np.ndarray
    statuses: np.ndarray

    @property
    def accuracy(self):
        """The percentage of samples whose most probable class is correct."""
        return 100 * self.is_correct.mean()

    @property
    def overconfidence(self):
        """Mean confidence minus accuracy, over the predictions whose status is `ok`."""
        return self.compute_calibration_gaps().sum()

    @property
    def calibration_error(self):
        """The expected calibration error (ECE) of the predictions whose status is `ok`."""
        return np.abs(self.compute_calibration_gaps()).sum()

    def compute_calibration_gaps(self):
        """Return confidence minus accuracy per confidence bin, weighted by the bin's proportion."""
        is_ok = self.statuses == "ok"
        confidences = self.confidences[is_ok]
        scaled_confidences = confidences * _CALIBRATION_BIN_COUNT
        bin_indices = np.minimum(scaled_confidences, _CALIBRATION_BIN_COUNT - 1).astype(int)
        return 100 * np.bincount(bin_indices, confidences - self.is_correct[is_ok]) / is_ok.sum()


def evaluate_model(model, samples):
    """Return the `EvaluationResult` of `model` on the (text, label) `samples`."""
    texts, labels = zip(*samples, strict=True)
    predictions = mnbcli.predict(model, texts, jobs=1)
    predicted_labels = np.array(model.classes)[predictions.log_probs.argmax(axis=1)]
    return EvaluationResult(
        predicted_labels=predicted_labels,
        is_correct=predicted_labels == labels,
        confidences=predictions.confidences,
        statuses=np.array(predictions.statuses),
    )


def compute_accuracy_overestimate(model, result):
    """Return the estimated accuracy of `model` minus that in `result`, or 0 with no estimate."""
    if model.estimated_accuracy is None:
        return 0
    return 100 * model.estimated_accuracy - result.accuracy
