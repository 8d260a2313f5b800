"""The view of `audit`."""

from rich.text import Text

from mnbcli.analysis.audit import Audit, Finding
from mnbcli.render.views.charts import render_summary
from mnbcli.render.views.components import (
    LABEL_STYLE,
    NEGATIVE_STYLE,
    Renderables,
    collapse_whitespace,
    escape_text,
    format_label,
    format_percent,
    format_probability,
    render_heading,
    render_indented,
    render_key_value_table,
    render_note,
)
from mnbcli.utils.message_format import format_count, truncate_text

_MAX_FINDINGS = 10
_MAX_CLASS_PAIRS = 5
_MAX_EXCERPT_LENGTH = 150
_MAX_SCANNED_LENGTH = 999  # the prefix of a text from which its excerpt is taken


def render_audit(audit: Audit, should_list_all: bool) -> Renderables:
    """Yield the totals, the first findings or all of them, and the confusable class pairs."""
    suspect_percent = format_percent(audit.suspect_count / audit.document_count)
    labels = format_count(audit.document_count, "label")
    yield render_summary(
        escape_text(f"{audit.suspect_count:,} of {labels} ({suspect_percent}) are probably wrong.")
    )
    scored_rows = format_count(audit.document_count, "row")
    conflicting_rows = format_count(audit.conflict_count, "row")
    yield render_key_value_table(
        ("Scored", f"{scored_rows}, each by a model not trained on it"),
        ("Probably wrong", f"{format_count(audit.suspect_count, 'label')} ({suspect_percent})"),
        ("Conflicts", f"{conflicting_rows} whose text also has another label"),
    )
    findings = audit.findings if should_list_all else audit.findings[:_MAX_FINDINGS]
    for finding in findings:
        yield from _render_finding(finding)
    if omitted_count := len(audit.findings) - len(findings):
        yield ""
        yield render_note(
            f"And {omitted_count:,} more. Pass -o FILE.xlsx to write all of them for review."
        )
    if audit.confusable_class_pairs:
        yield render_heading("Nearly indistinguishable classes")
        for first_class, second_class, auc in audit.confusable_class_pairs[:_MAX_CLASS_PAIRS]:
            yield escape_text(
                f"{first_class} and {second_class}: ROC AUC {format_percent(auc)} (random is 50%)"
            )


def _render_finding(finding: Finding) -> Renderables:
    yield Text.assemble(
        "\n",
        escape_text(finding.id, "bold"),
        "  ",
        escape_text(format_label(finding.label), NEGATIVE_STYLE),
        " → ",
        escape_text(format_label(finding.suggested), LABEL_STYLE),
        render_note(f"  P(label is correct) {format_probability(finding.chance)}"),
    )
    text = collapse_whitespace(finding.text[:_MAX_SCANNED_LENGTH])
    yield render_indented(escape_text(truncate_text(text, _MAX_EXCERPT_LENGTH)))
    if finding.reason:
        yield render_indented(render_note(finding.reason))
