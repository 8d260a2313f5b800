"""The records of `audit`, `label --next` and `themes`: tables for a person to review and edit."""

from collections.abc import Sequence
from typing import Any

from mnbcli.io.output_columns import QUERY_COLUMNS
from mnbcli.io.record_formatter import RecordFormatter, format_json_line
from mnbcli.utils.message_format import truncate_text
lazy from mnbcli.analysis.audit import Finding
lazy from mnbcli.utils.example_texts import Theme

# A row to label: its id, its two most probable classes, and its text.
type QueryRow = tuple[str, str | None, str | None, str]

_FINDING_COLUMNS = ("id", "label", "suggested", "chance", "reason", "text")
_TOPIC_COLUMNS = ("label", "documents", "share", "phrases", "text")


def format_findings(formatter: RecordFormatter, findings: Sequence[Finding]) -> bytes:
    """Return one record per suspected label error."""
    rows = [
        (finding.id, finding.label, finding.suggested, finding.chance, finding.reason, finding.text)
        for finding in findings
    ]
    return _format_rows(formatter, _FINDING_COLUMNS, rows)


def format_queries(formatter: RecordFormatter, queries: Sequence[QueryRow]) -> bytes:
    """Return one record per row to label, with an empty last field for the label."""
    return _format_rows(formatter, QUERY_COLUMNS, [(*query, None) for query in queries])


def format_topics(formatter: RecordFormatter, topics: Sequence[Theme]) -> bytes:
    """Return one record per topic. `train --classes` reads the fields `label` and `text`."""
    if formatter.is_json:
        return b"".join(format_json_line(_serialize_topic(topic)) for topic in topics)
    rows = [
        (
            topic.label,
            topic.documents,
            topic.share,
            ", ".join(topic.phrases),
            "\n".join(topic.quotes),
        )
        for topic in topics
    ]
    return _format_rows(formatter, _TOPIC_COLUMNS, rows)


def _serialize_topic(topic: Theme) -> dict[str, Any]:
    return {
        "label": topic.label,
        "documents": topic.documents,
        "share": topic.share,
        "phrases": topic.phrases,
        "quotes": topic.quotes,
        "text": "\n".join(topic.quotes),
    }


def _format_rows(
    formatter: RecordFormatter, column_names: Sequence[str], rows: Sequence[Sequence[Any]]
) -> bytes:
    """Return `rows` as records, truncating the column `text` to the format's cell size limit."""
    if formatter.is_json:
        return b"".join(format_json_line(dict(zip(column_names, row, strict=True))) for row in rows)
    if max_length := formatter.max_cell_length:
        text_index = column_names.index("text")
        rows = [
            [*row[:text_index], truncate_text(row[text_index], max_length), *row[text_index + 1 :]]
            for row in rows
        ]
    return formatter.format_header(column_names) + b"".join(map(formatter.format_row, rows))
