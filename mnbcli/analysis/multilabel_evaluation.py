"""Classification metrics of a multi-label model.

The confusion counts have one entry per label of a document: (label, label) for a true positive,
(label, None) for a false negative, and (None, label) for a false positive.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from mnbcli.analysis.batch_metrics import BatchMetrics
from mnbcli.analysis.evaluation import (
    ConfidenceThresholdMetrics,
    Evaluation,
    convert_confusion_to_class_stats,
)
from mnbcli.training.metrics import (
    MetricSummary,
    compute_macro_f1_over_true_labels,
    compute_micro_f1,
)


class MultiLabelEvaluation(Evaluation):
    """An `Evaluation` with subset accuracy, and additionally micro F1 and precision at 1."""

    is_multi_label = True

    def __init__(self, model_classes: Sequence[str]) -> None:
        super().__init__(model_classes)
        # The number of documents by the hash of their label set.
        self._label_set_counts: Counter[int] = Counter()
        self._holdout_label_set_counts: Counter[int] = Counter()
        self._exact_match_count = 0
        self._holdout_exact_match_count = np.int64(0)
        self._top_correct_count = 0

    def add_batch(self, metrics: BatchMetrics, get_class_name: Callable[[str], str]) -> None:
        """Add the statistics of one batch, including those of whole label sets."""
        super().add_batch(metrics, get_class_name)
        assert metrics.label_set_results is not None
        label_set_hashes, flags = metrics.label_set_results
        is_in_training_set, is_exact_match, is_top_correct = flags
        self._label_set_counts.update(label_set_hashes.tolist())
        self._holdout_label_set_counts.update(label_set_hashes[~is_in_training_set].tolist())
        self._exact_match_count += int(is_exact_match.sum())
        self._holdout_exact_match_count += (is_exact_match & ~is_in_training_set).sum()
        self._top_correct_count += int(is_top_correct.sum())

    @property
    def accuracy(self) -> float:
        """The subset accuracy: the proportion of documents whose label set is predicted exactly."""
        return self._exact_match_count / self.documents

    @property
    def baseline_accuracy(self) -> float:
        """The subset accuracy of always predicting the most frequent label set."""
        return max(self._label_set_counts.values()) / self.documents

    @property
    def precision_at_1(self) -> float:
        """The proportion of documents whose most probable label is one of their true labels."""
        return self._top_correct_count / self.documents

    @property
    def micro_f1(self) -> float:
        """The F1 of the counts pooled over all labels."""
        _, class_stats = convert_confusion_to_class_stats(self.confusion)
        return compute_micro_f1(class_stats)

    @property
    def macro_f1(self) -> float:
        """The mean F1 over the labels that occur in the input."""
        _, class_stats = convert_confusion_to_class_stats(self.confusion)
        return compute_macro_f1_over_true_labels(class_stats)

    @property
    def learnt(self) -> int:
        """The number of evaluated documents that the model was trained on."""
        return self.documents - self._holdout_label_set_counts.total()

    def overall(self) -> dict[str, float]:
        """Return the scalar metrics by output key."""
        return super().overall() | {
            "micro_f1": self.micro_f1,
            "precision_at_1": self.precision_at_1,
        }

    def compute_confidence_threshold_metrics(self) -> list[ConfidenceThresholdMetrics]:
        """Return the metrics with `answered` as a proportion of all predicted labels."""
        rows = super().compute_confidence_threshold_metrics()
        labels_per_document = rows[0].answered or 1  # the first threshold is 0
        return [row._replace(answered=row.answered / labels_per_document) for row in rows]

    def summarize_holdout(self) -> MetricSummary:
        """Return the metrics of the documents that the model was not trained on."""
        document_count = self._holdout_label_set_counts.total()
        majority_count = max(self._holdout_label_set_counts.values(), default=0)
        _, class_stats = convert_confusion_to_class_stats(self.holdout_confusion)
        denominator = max(document_count, 1)
        return MetricSummary.from_multilabel_stats(
            class_stats=class_stats / denominator,
            document_count=document_count,
            subset_accuracy=self._holdout_exact_match_count / denominator,
            majority_proportion=majority_count / denominator,
        )
