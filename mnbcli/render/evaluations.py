"""The machine-readable records of `evaluate`."""

from typing import Any

from mnbcli.analysis.evaluation import (
    CalibrationBin,
    ClassMetrics,
    ClassThresholdMetrics,
    ConfidenceThresholdMetrics,
    Evaluation,
    Misclassification,
)
from mnbcli.io.record_formatter import RecordFormatter, format_json_line


def format_evaluation(
    formatter: RecordFormatter, evaluation: Evaluation, should_list_mistakes: bool
) -> bytes:
    """Return `evaluation` as one JSON object, or as a table with one row per metric.

    Misclassifications need three more columns, so a table has them only if `should_list_mistakes`.
    """
    if formatter.is_json:
        return format_json_line(_serialize_evaluation(evaluation))
    column_names = ["metric", "class", "value"]
    rows = _build_metric_rows(evaluation)
    if should_list_mistakes:
        column_names += ["id", "predicted", "text"]
        rows = [[*row, None, None, None] for row in rows]
        rows += [
            [
                "mistake",
                mistake.label,
                mistake.confidence,
                mistake.id,
                mistake.predicted,
                mistake.text,
            ]
            for mistake in evaluation.mistakes
        ]
    return formatter.format_header(column_names) + b"".join(map(formatter.format_row, rows))


def _build_metric_rows(evaluation: Evaluation) -> list[list[Any]]:
    """Return the [metric, class, value] rows: overall, per class, and per class threshold."""
    rows: list[list[Any]] = [
        [metric, None, value] for metric, value in evaluation.overall().items()
    ]
    for class_name, class_metrics in evaluation.classes().items():
        for metric, value in _serialize_class_metrics(class_metrics).items():
            rows.append([metric, class_name, value])
    for class_name, threshold_metrics in evaluation.compute_class_threshold_metrics().items():
        for metrics in threshold_metrics:
            rows.append([f"recall_at_{metrics.threshold}", class_name, metrics.recall])
            rows.append([f"precision_at_{metrics.threshold}", class_name, metrics.precision])
    return rows


def _serialize_evaluation(evaluation: Evaluation) -> dict[str, Any]:
    return {
        **evaluation.overall(),
        "classes": {
            name: _serialize_class_metrics(metrics)
            for name, metrics in evaluation.classes().items()
        },
        "unknown_labels": evaluation.get_unknown_labels(),
        "confusion": _serialize_confusion(evaluation),
        "calibration": [
            _serialize_calibration_bin(calibration_bin)
            for calibration_bin in evaluation.compute_calibration_bins()
        ],
        "thresholds": [
            _serialize_confidence_threshold(metrics)
            for metrics in evaluation.compute_confidence_threshold_metrics()
        ],
        "class_thresholds": {
            name: list(map(_serialize_class_threshold, threshold_metrics))
            for name, threshold_metrics in evaluation.compute_class_threshold_metrics().items()
        },
        "mistakes": list(map(_serialize_mistake, evaluation.mistakes)),
    }


def _serialize_confusion(evaluation: Evaluation) -> dict[str, dict[str, int]]:
    """Return document counts by true and then predicted label, sorted. "" stands for no label."""
    entries = [
        (true_label or "", predicted_label or "", document_count)
        for (true_label, predicted_label), document_count in evaluation.confusion.items()
    ]
    confusion: dict[str, dict[str, int]] = {}
    for true_label, predicted_label, document_count in sorted(entries, key=lambda entry: entry[:2]):
        confusion.setdefault(true_label, {})[predicted_label] = document_count
    return confusion


def _serialize_class_metrics(metrics: ClassMetrics) -> dict[str, Any]:
    return {
        "documents": metrics.documents,
        "precision": metrics.precision,
        "recall": metrics.recall,
        "f1": metrics.f1,
    }


def _serialize_calibration_bin(calibration_bin: CalibrationBin) -> dict[str, Any]:
    return {
        "low": calibration_bin.low,
        "high": calibration_bin.high,
        "documents": calibration_bin.documents,
        "confidence": calibration_bin.confidence,
        "accuracy": calibration_bin.accuracy,
    }


def _serialize_confidence_threshold(metrics: ConfidenceThresholdMetrics) -> dict[str, Any]:
    return {
        "min_confidence": metrics.min_confidence,
        "answered": metrics.answered,
        "accuracy": metrics.accuracy,
    }


def _serialize_class_threshold(metrics: ClassThresholdMetrics) -> dict[str, Any]:
    return {
        "threshold": metrics.threshold,
        "caught": metrics.caught,
        "false_alarms": metrics.false_alarms,
        "recall": metrics.recall,
        "precision": metrics.precision,
    }


def _serialize_mistake(mistake: Misclassification) -> dict[str, Any]:
    return {
        "confidence": mistake.confidence,
        "id": mistake.id,
        "label": mistake.label,
        "predicted": mistake.predicted,
        "text": mistake.text,
    }
