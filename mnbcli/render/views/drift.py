"""The summary of `predict`: how the input differs from the training documents."""

import numpy as np
from rich.console import RenderableType

from mnbcli.analysis.drift import DriftAccumulator
from mnbcli.analysis.prevalence_accumulator import PREDICTED_COUNT_INDEX
from mnbcli.model.decision import STATUS_ERROR, STATUS_NO_EVIDENCE, STATUS_UNSURE
from mnbcli.model.model import Model
from mnbcli.render.views.components import (
    KeyValueRow,
    Renderables,
    create_table,
    escape_text,
    format_percent,
    render_class_name,
    render_key_value_table,
    render_note,
)
from mnbcli.utils.message_format import format_count, truncate_text

_MAX_CLASSES = 10
_MAX_OOV_TOKENS = 12
_MAX_TOKEN_LENGTH = 24
_STATUS_TITLES = {
    STATUS_UNSURE: "Unsure",
    STATUS_NO_EVIDENCE: "No evidence",
    STATUS_ERROR: "Invalid rows",
}


def render_drift(
    model: Model, drift: DriftAccumulator, output_path: str | None, width: int
) -> Renderables:
    """Yield an overview of the run, and the classes whose prevalence has changed most."""
    document_count = int(drift.status_counts.sum())
    title = f"Classified {format_count(document_count, 'document')}"
    if output_path:
        title += f", saved in {output_path}"
    yield escape_text(title, "bold")
    if not document_count:
        return
    totals = drift.prevalence.merge_all_groups(len(model.classes))
    yield _render_overview(drift, document_count, totals.estimated_accuracies[0] or 0)
    yield ""

    prevalence = totals.estimate_prevalence(model).prevalence[0]
    training_prevalence = model.class_counts / model.documents
    changes = prevalence - training_prevalence
    table = create_table("label", "predictions", "input", "training", "change")
    for class_index in (-np.abs(changes)).argsort(kind="stable")[:_MAX_CLASSES].tolist():
        table.add_row(
            render_class_name(model.classes[class_index], width - 44),
            f"{totals.class_totals[0, PREDICTED_COUNT_INDEX, class_index]:,.0f}",
            format_percent(prevalence[class_index]),
            format_percent(training_prevalence[class_index]),
            f"{100 * changes[class_index]:+z.1f}",
        )
    yield table
    yield render_note(
        "The proportions are corrected for the model's errors, as in `mnbcli report`."
    )
    if len(prevalence) > _MAX_CLASSES:
        yield render_note(
            f"The {_MAX_CLASSES} of {len(prevalence):,} labels whose proportion changed most."
        )


def _render_overview(
    drift: DriftAccumulator, document_count: int, estimated_accuracy: float
) -> RenderableType:
    """Return the table of the estimated accuracy, status counts and out-of-vocabulary tokens."""
    rows: list[KeyValueRow] = [
        ("Accuracy", f"{format_percent(estimated_accuracy)} estimated on this input")
    ]
    for status, title in _STATUS_TITLES.items():
        count = int(drift.status_counts[status])
        if count or status == STATUS_UNSURE:
            rows.append((title, f"{format_percent(count / document_count)} ({count:,})"))
    oov_rate = drift.oov_count / max(drift.token_count, 1)
    rows.append(("Out of vocabulary", f"{format_percent(oov_rate)} of the words"))
    oov_entries = [
        f"{truncate_text(token, _MAX_TOKEN_LENGTH)}\xa0({token_count:,})"
        for token, token_count in drift.get_top_oov_tokens(_MAX_OOV_TOKENS)
    ]
    if oov_entries:
        rows.append(("Most frequent", escape_text(", ".join(oov_entries))))
    return render_key_value_table(*rows)
