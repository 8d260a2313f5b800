"""Classification metrics of a model on labelled documents.

All accumulated statistics are integers, so the results are independent of the batch boundaries.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mnbcli.analysis.batch_metrics import CLASS_PROBABILITY_THRESHOLDS, BatchMetrics
from mnbcli.analysis.comparison import ModelComparison, compute_wilson_interval
from mnbcli.features.labels import LabelList
from mnbcli.model.decision import STATUS_NO_EVIDENCE, STATUS_UNSURE, is_at_least
from mnbcli.training.metrics import MetricSummary, compute_class_stats, compute_macro_f1
from mnbcli.utils.arrays import Array

CONFIDENCE_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
CALIBRATION_BIN_COUNT = 10
_FIXED_POINT_SCALE = 10**9  # confidences are multiplied by this, and summed as integers

# (true label, predicted label) -> document count. None means no label or no prediction.
type ConfusionCounts = Counter[tuple[str | None, str | None]]


class ClassMetrics(NamedTuple):
    """The metrics of one class. A ratio with a denominator of 0 is 0.

    Attributes:
        documents: The support, which is the number of documents with this label.
        precision: The true positives divided by the predictions of this class.
        recall: The true positives divided by the support.
        f1: The harmonic mean of precision and recall.
    """

    documents: int
    precision: float
    recall: float
    f1: float


class CalibrationBin(NamedTuple):
    """One bin of a reliability diagram.

    Attributes:
        low: The lower bound of the confidence.
        high: The upper bound of the confidence, which is exclusive unless it is 1.
        documents: The number of predictions in the bin.
        confidence: Their mean confidence.
        accuracy: The proportion of them that are correct.
    """

    low: float
    high: float
    documents: int
    confidence: float
    accuracy: float


class ConfidenceThresholdMetrics(NamedTuple):
    """The result of abstaining below a confidence threshold (selective classification).

    Attributes:
        min_confidence: The threshold.
        answered: The proportion of documents whose prediction reaches the threshold.
        accuracy: The accuracy of those predictions, or None if there are none.
    """

    min_confidence: float
    answered: float
    accuracy: float | None


class ClassThresholdMetrics(NamedTuple):
    """One point of a class's precision-recall curve.

    Attributes:
        threshold: The probability at or above which the class is predicted.
        caught: The number of true positives.
        false_alarms: The number of false positives.
        recall: The true positives divided by the support, or None if the support is 0.
        precision: The true positives divided by all positives, or None if there are none.
    """

    threshold: float
    caught: int
    false_alarms: int
    recall: float | None
    precision: float | None


class Misclassification(NamedTuple):
    """A document with an incorrect prediction.

    Attributes:
        confidence: The confidence of the prediction; if multi-label, of its most confident error.
        id: The document's identifier.
        label: The true label, or list of labels.
        predicted: The predicted label, or list of labels.
        text: An excerpt of the document.
    """

    confidence: float
    id: str
    label: str | LabelList
    predicted: str | LabelList
    text: str


class Evaluation:
    """The metrics of a single-label model. A document without a prediction counts as an error.

    Attributes:
        model_classes: The classes of the model.
        confusion: The number of documents by (true label, predicted label or None).
        holdout_confusion: The same for the documents that the model was not trained on.
        documents: The number of evaluated documents.
        unsure: The number of documents for which the model abstained.
        no_evidence: The number of documents without an in-vocabulary word.
        threshold_counts: The false and true positives, shape (2, n_classes, n_thresholds).
        mistakes: The most confident misclassifications.
        comparison: The paired comparison with another model, if one was requested.
    """

    is_multi_label = False

    def __init__(self, model_classes: Sequence[str]) -> None:
        self.model_classes = model_classes
        self.confusion: ConfusionCounts = Counter()
        self.holdout_confusion: ConfusionCounts = Counter()
        self.documents = 0
        self.unsure = 0
        self.no_evidence = 0
        self.threshold_counts = np.zeros(
            (2, len(model_classes), len(CLASS_PROBABILITY_THRESHOLDS)), np.int64
        )
        self.mistakes: list[Misclassification] = []
        self.comparison: ModelComparison | None = None
        self._bin_sizes = np.zeros(CALIBRATION_BIN_COUNT, np.int64)
        self._bin_correct_counts = np.zeros(CALIBRATION_BIN_COUNT, np.int64)
        self._bin_confidence_sums = np.zeros(CALIBRATION_BIN_COUNT, np.int64)
        # The predictions that reach each of CONFIDENCE_THRESHOLDS, and the correct ones.
        self._accepted_counts = np.zeros(len(CONFIDENCE_THRESHOLDS), np.int64)
        self._accepted_correct_counts = np.zeros(len(CONFIDENCE_THRESHOLDS), np.int64)

    def add_batch(self, metrics: BatchMetrics, get_class_name: Callable[[str], str]) -> None:
        """Add the statistics of one batch. `get_class_name` maps a raw label to its class."""
        for raw_label, predicted, is_in_training_set, count in metrics.confusion_entries:
            label = get_class_name(raw_label) if raw_label else raw_label
            self.confusion[label, predicted] += count
            if not is_in_training_set:
                self.holdout_confusion[label, predicted] += count
        self.threshold_counts += metrics.threshold_counts
        self.documents += len(metrics.statuses)
        self.unsure += int((metrics.statuses == STATUS_UNSURE).sum())
        self.no_evidence += int((metrics.statuses == STATUS_NO_EVIDENCE).sum())
        self._add_confidences(metrics.confidences, metrics.is_correct)

    def _add_confidences(self, confidences: Array, is_correct: Array) -> None:
        bin_indices = np.minimum(
            (confidences * CALIBRATION_BIN_COUNT).astype(np.intp), CALIBRATION_BIN_COUNT - 1
        )

        def sum_by_bin(values: Array | None) -> Array:
            return np.bincount(bin_indices, values, CALIBRATION_BIN_COUNT).astype(np.int64)

        self._bin_sizes += sum_by_bin(None)
        self._bin_correct_counts += sum_by_bin(is_correct)
        self._bin_confidence_sums += sum_by_bin(np.rint(confidences * _FIXED_POINT_SCALE))
        is_accepted = is_at_least(confidences, np.array(CONFIDENCE_THRESHOLDS)[:, None])
        self._accepted_counts += is_accepted.sum(axis=1)
        self._accepted_correct_counts += (is_accepted & is_correct).sum(axis=1)

    @property
    def accuracy(self) -> float:
        """The proportion of documents that are predicted correctly."""
        return int(self._bin_correct_counts.sum()) / self.documents

    @property
    def learnt(self) -> int:
        """The number of evaluated documents that the model was trained on."""
        return self.documents - self.holdout_confusion.total()

    @property
    def baseline_accuracy(self) -> float:
        """The accuracy of always predicting the most frequent label (majority-class baseline)."""
        return max(metrics.documents for metrics in self.classes().values()) / self.documents

    @property
    def macro_f1(self) -> float:
        """The mean F1 over the classes that occur as a label or as a prediction."""
        _, class_stats = convert_confusion_to_class_stats(self.confusion)
        return compute_macro_f1(class_stats)

    @property
    def calibration_error(self) -> float:
        """The expected calibration error: |confidence - accuracy| per bin, weighted by its size."""
        confidence_sums = self._bin_confidence_sums / _FIXED_POINT_SCALE
        total_error = np.abs(confidence_sums - self._bin_correct_counts).sum()
        return float(total_error / (self._bin_sizes.sum() or 1))

    def get_unknown_labels(self) -> list[str]:
        """Return the sorted true labels that are not classes of the model."""
        return sorted({label for label, _ in self.confusion if label} - set(self.model_classes))

    def classes(self) -> dict[str, ClassMetrics]:
        """Return the metrics of each class that occurs as a label or as a prediction."""
        names, class_stats = convert_confusion_to_class_stats(self.confusion)
        return {
            name: ClassMetrics(
                documents=int(support),
                precision=true_positives / max(predicted, 1),
                recall=true_positives / max(support, 1),
                f1=2 * true_positives / (support + predicted),
            )
            for name, (true_positives, predicted, support) in zip(
                names, class_stats.T.tolist(), strict=True
            )
        }

    def overall(self) -> dict[str, float]:
        """Return the scalar metrics by output key, with the Wilson interval of the accuracy."""
        accuracy_low, accuracy_high = compute_wilson_interval(self.accuracy, self.documents)
        metrics = {
            "documents": self.documents,
            "accuracy": self.accuracy,
            "baseline_accuracy": self.baseline_accuracy,
            "macro_f1": self.macro_f1,
            "calibration_error": self.calibration_error,
            "no_evidence": self.no_evidence,
            "unsure": self.unsure,
            "learnt": self.learnt,
            "accuracy_low": accuracy_low,
            "accuracy_high": accuracy_high,
        }
        if self.comparison is not None:
            metrics |= self.comparison.to_record()
        return metrics

    def summarize_holdout(self) -> MetricSummary:
        """Return the metrics of the documents that the model was not trained on."""
        _, class_stats = convert_confusion_to_class_stats(self.holdout_confusion)
        return MetricSummary.from_class_stats(class_stats, self.holdout_confusion.total())

    def __repr__(self) -> str:
        metrics = f"accuracy {self.accuracy:.3f}, macro F1 {self.macro_f1:.3f}"
        return f"<Evaluation of {self.documents:,} documents: {metrics}>"

    def compute_class_threshold_metrics(self) -> dict[str, list[ClassThresholdMetrics]]:
        """Return each model class's precision and recall at CLASS_PROBABILITY_THRESHOLDS."""
        supports = {name: metrics.documents for name, metrics in self.classes().items()}
        curves = {}
        for class_index, name in enumerate(self.model_classes):
            threshold_counts = self.threshold_counts[:, class_index].T.tolist()
            curves[name] = [
                ClassThresholdMetrics(
                    threshold=threshold,
                    caught=true_positives,
                    false_alarms=false_positives,
                    recall=_compute_ratio(true_positives, supports.get(name, 0)),
                    precision=_compute_ratio(true_positives, true_positives + false_positives),
                )
                for threshold, (false_positives, true_positives) in zip(
                    CLASS_PROBABILITY_THRESHOLDS, threshold_counts, strict=True
                )
            ]
        return curves

    def compute_calibration_bins(self) -> list[CalibrationBin]:
        """Return the nonempty bins of the reliability diagram."""
        return [
            CalibrationBin(
                low=index / CALIBRATION_BIN_COUNT,
                high=(index + 1) / CALIBRATION_BIN_COUNT,
                documents=size,
                confidence=int(self._bin_confidence_sums[index]) / _FIXED_POINT_SCALE / size,
                accuracy=int(self._bin_correct_counts[index]) / size,
            )
            for index, size in enumerate(self._bin_sizes.tolist())
            if size
        ]

    def compute_confidence_threshold_metrics(self) -> list[ConfidenceThresholdMetrics]:
        """Return the accepted proportion and its accuracy at each of CONFIDENCE_THRESHOLDS."""
        return [
            ConfidenceThresholdMetrics(
                min_confidence=threshold,
                answered=accepted_count / self.documents,
                accuracy=_compute_ratio(correct_count, accepted_count),
            )
            for threshold, accepted_count, correct_count in zip(
                CONFIDENCE_THRESHOLDS,
                self._accepted_counts.tolist(),
                self._accepted_correct_counts.tolist(),
                strict=True,
            )
        ]


def convert_confusion_to_class_stats(confusion: ConfusionCounts) -> tuple[list[str], Array]:
    """Return the sorted class names in `confusion`, and their (3, n_classes) class statistics."""
    names = sorted({name for pair in confusion for name in pair if name is not None})
    index_by_name = {name: index for index, name in enumerate([None, *names], start=-1)}
    y_true = np.array([index_by_name[label] for label, _ in confusion], int)
    y_pred = np.array([index_by_name[predicted] for _, predicted in confusion], int)
    counts = np.array(list(confusion.values()))
    return names, compute_class_stats(y_true, y_pred, counts, len(names))


def _compute_ratio(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None
