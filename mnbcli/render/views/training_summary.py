"""The summary of `train`: the model, diagnostics, and a recommended next step."""

from rich.text import Text

from mnbcli.analysis.diagnostics import (
    ClassRecall,
    ColumnDiagnostics,
    Recommendation,
    find_leaking_terms,
    rank_classes_by_recall,
    suggest_next_step,
)
from mnbcli.model.model import Model
from mnbcli.model.validation_stats import MIN_VALIDATION_SAMPLES
from mnbcli.render.views.charts import render_bar
from mnbcli.render.views.components import (
    POSITIVE_STYLE,
    Renderables,
    create_table,
    escape_text,
    format_percent,
    render_class_name,
    render_heading,
    render_note,
)
from mnbcli.render.views.models import render_model_overview
from mnbcli.utils.message_format import format_list, quote_text

_MAX_CLASSES = 5
_BAR_WIDTH = 12


def render_training_summary(
    model: Model,
    path: str,
    has_tried_tuning: bool,
    column_diagnostics: ColumnDiagnostics,
    width: int,
) -> Renderables:
    """Yield the summary of `model`, which has been saved to `path`."""
    yield escape_text(f"Saved {path}", "bold")
    yield render_model_overview(
        model, f"unknown: validation requires {MIN_VALIDATION_SAMPLES} distinct documents"
    )
    yield from _render_diagnostic(
        "Words that leak the label",
        find_leaking_terms(model),
        "If new documents will lack them, remove them from the text and retrain.",
    )
    yield from _render_diagnostic(
        "Columns that leak the label",
        column_diagnostics.leaking_columns,
        "Use one as a feature only if it is known before the label is.",
    )
    yield from _render_diagnostic(
        "Predictive columns",
        column_diagnostics.predictive_columns,
        "To use one, train with --feature-column NAME.",
    )
    if class_recalls := rank_classes_by_recall(model)[:_MAX_CLASSES]:
        yield from _render_class_recalls(class_recalls, len(model.classes), width)
    else:
        yield from _render_smallest_classes(model, width)
    yield ""
    recommendation = _format_recommendation(suggest_next_step(model, has_tried_tuning))
    yield Text.assemble(("Next: ", "bold"), escape_text(recommendation))


def _render_diagnostic(heading: str, names: list[str], hint: str) -> Renderables:
    """Yield a section that lists `names`, unless there are none."""
    if names:
        yield render_heading(heading)
        yield escape_text(format_list(names))
        yield render_note(hint)


def _render_class_recalls(
    class_recalls: list[ClassRecall], class_count: int, width: int
) -> Renderables:
    is_truncated = class_count > len(class_recalls)
    yield render_heading(
        "Classes with the lowest recall" if is_truncated else "By class, lowest recall first"
    )
    table = create_table("class", "documents", "recall", "", numeric_stop=3)
    for class_recall in class_recalls:
        recall = class_recall.recall
        table.add_row(
            render_class_name(class_recall.name, width - 36),
            f"{class_recall.document_count:,}",
            format_percent(recall),
            render_bar(recall, _BAR_WIDTH, POSITIVE_STYLE) if recall else "",
        )
    yield table
    yield render_note(
        "Recall is the proportion of a class's held-out documents predicted correctly."
    )


def _render_smallest_classes(model: Model, width: int) -> Renderables:
    yield render_heading("Smallest classes" if len(model.classes) > _MAX_CLASSES else "By class")
    table = create_table("class", "documents")
    document_counts = model.labelled_class_counts
    for class_index in document_counts.argsort(kind="stable")[:_MAX_CLASSES].tolist():
        table.add_row(
            render_class_name(model.classes[class_index], width - 12),
            f"{document_counts[class_index]:,}",
        )
    yield table


def _format_recommendation(recommendation: Recommendation) -> str:
    if target_class := recommendation.target_class:
        return (
            f"label more documents as {quote_text(target_class.name, 60)}, which has "
            f"{target_class.document_count:,}. `mnbcli label` finds the most informative ones."
        )
    if recommendation.action == "evaluate":
        return "run `mnbcli evaluate` on newer documents. There is little to gain on these."
    if recommendation.action == "tune":
        return "retrain with --tune, which is usually several points more accurate."
    return "run `mnbcli audit` on the same input, to find label errors."
