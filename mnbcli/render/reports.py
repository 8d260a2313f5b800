"""The machine-readable records of `report`.

There is one record per group and class, so each value is formatted by its known type, and each
label and count only once.
"""

from collections.abc import Callable
from functools import lru_cache

from mnbcli.analysis.report import ClassShare, Report
from mnbcli.io.record_formatter import RecordFormatter, encode_utf8, format_float, to_json


def format_report(formatter: RecordFormatter, report: Report) -> bytes:
    """Return `report` as one JSON object, or as a table.

    The table has one row per class: first for the whole batch, and then for each group.
    """
    format_cell = lru_cache(maxsize=None, typed=True)(formatter.format_cell)
    if formatter.is_json:
        return encode_utf8(_format_json_report(report, format_cell) + "\n")
    sections = [report, *report.groups]
    has_comparison = any(
        section.classes[0].changed is not None for section in sections if section.classes
    )
    column_names = ["value"] if report.groups else []
    column_names += ["label", "answers", "share", "low", "high"]
    if has_comparison:
        column_names += ["before", "changed"]
    column_names.append("quotes")
    lines = []
    for section in sections:
        value_cells = [formatter.format_cell(section.value)] if report.groups else []
        for entry in section.classes:
            cells = [*value_cells, format_cell(entry.label), format_cell(entry.answers)]
            cells += format_float(entry.share), format_float(entry.low), format_float(entry.high)
            if has_comparison:
                before = format_cell(None) if entry.before is None else format_float(entry.before)
                cells += before, format_cell(entry.changed)
            cells.append(format_cell("\n".join(entry.quotes)))
            lines.append(encode_utf8(formatter.separator.join(cells) + "\n"))
    return formatter.format_header(column_names) + b"".join(lines)


def _format_json_report(report: Report, format_cell: Callable[[object], str]) -> str:
    """Return the object for `report`. `value` and `groups` are omitted if it has none."""
    value = "" if report.value is None else f'"value": {to_json(report.value)}, '
    classes = ", ".join([_format_json_class(entry, format_cell) for entry in report.classes])
    groups = ", ".join([_format_json_report(group, format_cell) for group in report.groups])
    return (
        f'{{{value}"documents": {report.documents}, '
        f'"estimated_accuracy": {to_json(report.estimated_accuracy)}, '
        f'"unknown_words": {to_json(report.unknown_words)}, "classes": [{classes}]'
        + (f', "groups": [{groups}]}}' if groups else "}")
    )


def _format_json_class(entry: ClassShare, format_cell: Callable[[object], str]) -> str:
    """Return the object for `entry`. `changed` and `before` are omitted without a comparison."""
    comparison = ""
    if entry.before is not None:
        changed = format_cell(entry.changed)
        comparison = f', "changed": {changed}, "before": {format_float(entry.before)}'
    quotes = ", ".join(map(to_json, entry.quotes))
    return (
        f'{{"label": {format_cell(entry.label)}, "answers": {entry.answers}, '
        f'"share": {format_float(entry.share)}, "low": {format_float(entry.low)}, '
        f'"high": {format_float(entry.high)}, "quotes": [{quotes}]{comparison}}}'
    )
