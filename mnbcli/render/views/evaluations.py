"""The view of `evaluate`."""

from collections.abc import Mapping, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from mnbcli.analysis.comparison import ModelComparison, compute_wilson_interval
from mnbcli.analysis.evaluation import ClassMetrics, ClassThresholdMetrics, Evaluation
from mnbcli.analysis.multilabel_evaluation import MultiLabelEvaluation
from mnbcli.render.views.charts import Chart, HtmlOnly, render_bar, render_summary
from mnbcli.render.views.components import (
    DIM_STYLE,
    LABEL_STYLE,
    POSITIVE_STYLE,
    KeyValueRow,
    Renderables,
    create_table,
    escape_text,
    format_label,
    format_percent,
    format_probability,
    render_class_name,
    render_heading,
    render_key_value_table,
    render_note,
    render_truncated,
)
from mnbcli.render.views.confusion import render_confusion
from mnbcli.utils.message_format import format_count, format_list


def render_evaluation(
    evaluation: Evaluation, threshold_classes: Sequence[str], width: int, is_html: bool
) -> Renderables:
    """Yield the sections of the view.

    `threshold_classes` each get a table of thresholds. If it is empty, the rarest class does.
    """
    yield render_summary(escape_text(_format_summary(evaluation)))
    yield _render_overview(evaluation)
    class_metrics = evaluation.classes()
    yield from _render_class_metrics(class_metrics, width)
    if not evaluation.is_multi_label:
        yield from render_confusion(evaluation, list(class_metrics), width, is_html)

    yield HtmlOnly(details_title="Calibration, thresholds and misclassifications")
    yield from _render_calibration(evaluation)
    yield from _render_confidence_thresholds(evaluation)
    threshold_metrics = evaluation.compute_class_threshold_metrics()
    candidates = [
        name
        for name, metrics in class_metrics.items()
        if metrics.documents and name in threshold_metrics
    ]
    candidates.sort(key=lambda name: class_metrics[name].documents)
    for name in threshold_classes or candidates[:1]:
        yield from _render_class_thresholds(name, threshold_metrics[name])
    if not threshold_classes:
        yield render_note("Pass --threshold LABEL=P to apply a threshold and show its class here.")
    yield from _render_mistakes(evaluation, width)


def _format_summary(evaluation: Evaluation) -> str:
    accuracy = format_percent(evaluation.accuracy)
    documents = format_count(evaluation.documents, "document")
    summary = f"The model's accuracy is {accuracy} on {documents}."
    if evaluation.comparison:
        summary += f" It is {_format_comparison(evaluation.comparison)}."
    return summary


def _format_comparison(comparison: ModelComparison) -> str:
    """Return the accuracy difference in percentage points, its interval and its significance."""
    low, high = (f"{100 * bound:+z.1f}" for bound in comparison.confidence_interval)
    points = f"{100 * abs(comparison.accuracy_difference):.1f} points"
    direction = "better" if comparison.accuracy_difference > 0 else "worse"
    significance = "significant" if comparison.is_significant else "not significant"
    return f"{points} {direction} than the other model ({low} to {high}), which is {significance}"


def _render_overview(evaluation: Evaluation) -> RenderableType:
    """Return the table of overall metrics and special document counts."""
    low, high = map(
        format_percent, compute_wilson_interval(evaluation.accuracy, evaluation.documents)
    )
    rows: list[KeyValueRow] = [
        ("Documents", f"{evaluation.documents:,}"),
        *_build_metric_rows(evaluation),
        ("Calibration", f"error of {100 * evaluation.calibration_error:.1f} points on average"),
        ("90% interval", f"accuracy from {low} to {high}"),
    ]
    if evaluation.comparison:
        rows.append(("Comparison", _format_comparison(evaluation.comparison)))
    for key, count in (("No evidence", evaluation.no_evidence), ("Unsure", evaluation.unsure)):
        if count:
            rows.append((key, f"{format_count(count, 'document')}, counted as errors"))
    if evaluation.learnt:
        overlap = format_count(evaluation.learnt, "training document")
        rows.append(("Overlap", f"{overlap}, which the quality gates exclude"))
    if unknown_labels := evaluation.get_unknown_labels():
        rows.append(
            ("Unknown labels", escape_text(f"{format_list(unknown_labels)}, counted as errors"))
        )
    return render_key_value_table(*rows)


def _build_metric_rows(evaluation: Evaluation) -> list[KeyValueRow]:
    """Return the overview's rows for accuracy and F1, with the primary metric first."""
    accuracy = format_percent(evaluation.accuracy)
    macro_f1 = format_percent(evaluation.macro_f1)
    if isinstance(evaluation, MultiLabelEvaluation):
        micro_f1 = format_percent(evaluation.micro_f1)
        precision_at_1 = format_percent(evaluation.precision_at_1)
        return [
            ("Micro F1", Text.assemble((micro_f1, "bold"), ", pooled over the labels")),
            ("Macro F1", f"{macro_f1}, the mean over the labels"),
            ("Precision at 1", f"{precision_at_1} of the top-ranked labels are correct"),
            ("Accuracy", f"{accuracy} match their label set exactly"),
        ]
    baseline = (
        f", against {format_percent(evaluation.baseline_accuracy)} for the majority-class baseline"
    )
    return [("Accuracy", Text.assemble((accuracy, "bold"), baseline)), ("Macro F1", macro_f1)]


def _render_class_metrics(class_metrics: Mapping[str, ClassMetrics], width: int) -> Renderables:
    yield render_heading("By class, lowest F1 first")
    yield render_note("Precision: the proportion of a class's predictions that are correct.")
    yield render_note(
        "Recall: the proportion of its documents that are found. F1: their harmonic mean."
    )
    table = create_table("class", "documents", "precision", "recall", "F1", "", numeric_stop=5)
    for name, metrics in sorted(
        class_metrics.items(), key=lambda item: (item[1].f1, -item[1].documents)
    ):
        html_only_bar = Chart(svg=render_bar(metrics.f1, 1, POSITIVE_STYLE).svg)
        table.add_row(
            render_class_name(name, width - 40),
            f"{metrics.documents:,}",
            format_percent(metrics.precision),
            format_percent(metrics.recall),
            format_percent(metrics.f1),
            html_only_bar,
        )
    yield table


def _render_calibration(evaluation: Evaluation) -> Renderables:
    yield render_heading("Calibration")
    table = create_table("confidence", "predictions", "mean confidence", "correct")
    for calibration_bin in evaluation.compute_calibration_bins():
        table.add_row(
            f"{calibration_bin.low:.0%} to {calibration_bin.high:.0%}",
            f"{calibration_bin.documents:,}",
            format_percent(calibration_bin.confidence),
            format_percent(calibration_bin.accuracy),
        )
    yield table


def _render_confidence_thresholds(evaluation: Evaluation) -> Renderables:
    yield render_heading("Confidence thresholds")
    coverage_heading = "labels kept" if evaluation.is_multi_label else "coverage"
    table = create_table("--min-confidence", coverage_heading, "correct", numeric_start=0)
    for metrics in evaluation.compute_confidence_threshold_metrics():
        table.add_row(
            f"{metrics.min_confidence:.2f}",
            format_percent(metrics.answered),
            _format_optional_percent(metrics.accuracy),
        )
    yield table


def _render_class_thresholds(
    class_name: str, threshold_metrics: list[ClassThresholdMetrics]
) -> Renderables:
    yield render_heading("Probability thresholds for ") + escape_text(class_name, LABEL_STYLE)
    table = create_table(
        "threshold", "true positives", "recall", "false positives", "precision", numeric_start=0
    )
    for metrics in threshold_metrics:
        table.add_row(
            f"{metrics.threshold:.2f}",
            f"{metrics.caught:,}",
            _format_optional_percent(metrics.recall),
            f"{metrics.false_alarms:,}",
            _format_optional_percent(metrics.precision),
        )
    yield table


def _render_mistakes(evaluation: Evaluation, width: int) -> Renderables:
    if evaluation.mistakes:
        yield render_heading("Most confident misclassifications")
    for mistake in evaluation.mistakes:
        predicted_label = format_label(mistake.predicted)
        confidence = format_probability(mistake.confidence)
        # The empty first operand keeps the label's style from applying to the whole line.
        yield (
            Text("")
            + escape_text(format_label(mistake.label), LABEL_STYLE)
            + escape_text(f" predicted as {predicted_label}, {confidence} confidence ")
            + escape_text(f"({mistake.id})", DIM_STYLE)
        )
        yield Padding(render_truncated(mistake.text, width - 2, "italic"), (0, 0, 0, 2))


def _format_optional_percent(proportion: float | None) -> str:
    return "" if proportion is None else format_percent(proportion)
