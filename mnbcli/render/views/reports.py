"""The view of `report`: class proportions, their changes, and example texts."""

from rich.console import RenderableType
from rich.text import Text

from mnbcli.analysis.report import ClassShare, Report
from mnbcli.model.model import Model
from mnbcli.render.views.charts import HtmlOnly, render_bar, render_sparkline, render_summary
from mnbcli.render.views.components import (
    LABEL_STYLE,
    POSITIVE_STYLE,
    Renderables,
    create_table,
    escape_text,
    format_percent,
    render_class_name,
    render_heading,
    render_indented,
    render_note,
    to_single_line,
)
from mnbcli.utils.message_format import format_count, format_list, quote_text, truncate_text

_MAX_CLASSES = 20
_MAX_CLASSES_WITH_EXAMPLES = 8
_MAX_CLASSES_PER_GROUP = 3
_MAX_GROUPS = 100
_MAX_CHANGES = 12
_MAX_LABEL_LENGTH = 60
_MAX_TOKEN_LENGTH = 24
_BAR_WIDTH = 14
# The view warns if the batch's estimated accuracy is this far below the model's.
_MAX_ACCURACY_DROP = 0.1


def render_report(
    report: Report, model: Model, group_column: str | None, width: int, is_html: bool
) -> Renderables:
    """Yield the sections of the view. `group_column` is the value of --by."""
    summary = _format_summary(report)
    yield render_summary(escape_text(summary)) if is_html else escape_text(summary, "bold")
    yield _render_reliability(report, model)
    yield _render_proportions(report.classes[:_MAX_CLASSES], report, width)
    if report.labelled_count < report.documents:
        yield render_note("Each interval contains the true proportion with 90% confidence.")
    if report.groups and report.is_time_series:
        yield from _render_time_series(report, group_column or "", width)
    elif report.groups:
        yield from _render_groups(report, group_column or "")
    for class_prevalence in report.classes[:_MAX_CLASSES_WITH_EXAMPLES]:
        if class_prevalence.quotes:
            yield render_heading(to_single_line(f"Examples of {class_prevalence.label}"))
        for example in class_prevalence.quotes:
            yield render_indented(escape_text(f"“{truncate_text(example, 2 * width)}”"))
    if other_classes := report.classes[_MAX_CLASSES:]:
        yield HtmlOnly(details_title=f"The other {len(other_classes):,} classes")
        yield HtmlOnly(_render_proportions(other_classes, report, width))
        if not is_html:
            smaller_classes = format_count(len(other_classes), "smaller class")
            yield render_note(f"And {smaller_classes}. Pass -o FILE.html to see all.")
    yield from _render_details(report)


def _render_details(report: Report) -> Renderables:
    """Yield the out-of-vocabulary words and, in HTML, a description of the method."""
    yield HtmlOnly(details_title="Details")
    if report.unknown_words:
        yield render_heading("Out-of-vocabulary words")
        tokens = ", ".join(
            truncate_text(token, _MAX_TOKEN_LENGTH) for token in report.unknown_words
        )
        yield escape_text(
            f"They are {format_percent(report.oov_rate)} of the text. Most frequent: {tokens}."
        )
    yield HtmlOnly(
        escape_text(
            "The model assigns each document a probability for each class. The proportions sum "
            "those probabilities, and are corrected for the model's known errors. A change is "
            "reported only if it is significant at the 5% level, allowing for the number of "
            f"classes. {report.labelled_count:,} of the documents had a label, and count under it."
        )
    )


def _format_summary(report: Report) -> str:
    """Return the sentences that state the two largest classes and the largest change."""
    top_class = report.classes[0]
    runner_up = report.classes[1] if len(report.classes) > 1 else top_class
    predicate = "most are in" if top_class.share > 0.5 else "the largest class is"
    summary = (
        f"Of {format_count(report.documents, 'document')}, {predicate} "
        f"{_quote_label(top_class)} ({top_class.share:.0%}), followed by "
        f"{_quote_label(runner_up)} ({runner_up.share:.0%})."
    )
    has_baseline = top_class.changed is not None
    if not has_baseline:
        return " ".join([summary, *_format_period_changes(report)[:1]])
    changed_classes = [
        class_prevalence for class_prevalence in report.classes if class_prevalence.changed
    ]
    if not changed_classes:
        return f"{summary} No proportion has changed significantly."
    largest_change = _format_change(max(changed_classes, key=_get_absolute_change))
    other_count = len(changed_classes) - 1
    other_changes = f", and {other_count:,} more changed" if other_count else ""
    return f"{summary} Since the earlier batch, {largest_change}{other_changes}."


def _quote_label(class_prevalence: ClassShare) -> str:
    return quote_text(class_prevalence.label, _MAX_LABEL_LENGTH)


def _get_baseline(class_prevalence: ClassShare) -> float:
    """Return the proportion that `class_prevalence` is compared with, or 0 if there is none."""
    return class_prevalence.before or 0


def _get_absolute_change(class_prevalence: ClassShare) -> float:
    return abs(class_prevalence.share - _get_baseline(class_prevalence))


def _has_increased(class_prevalence: ClassShare) -> bool:
    return class_prevalence.share > _get_baseline(class_prevalence)


def _format_change(class_prevalence: ClassShare) -> str:
    direction = "rose" if _has_increased(class_prevalence) else "fell"
    baseline = format_percent(_get_baseline(class_prevalence))
    proportion = format_percent(class_prevalence.share)
    return f"{_quote_label(class_prevalence)} {direction} from {baseline} to {proportion}"


def _render_reliability(report: Report, model: Model) -> Text:
    """Return a sentence on how reliable the proportions are, coloured if it is a warning."""
    if report.labelled_count == report.documents:
        return escape_text("Every document had a label, so the proportions are exact.")
    model_accuracy = model.estimated_accuracy
    if model_accuracy is None:
        return escape_text(
            "The model has no estimated accuracy, so the proportions are approximate.", "yellow"
        )
    batch_accuracy = report.estimated_accuracy or 0
    estimate = f"The estimated accuracy on these documents is {batch_accuracy:.0%}"
    if batch_accuracy < model_accuracy - _MAX_ACCURACY_DROP:
        warning = f"against {model_accuracy:.0%} in validation. Do not rely on the proportions."
        return escape_text(f"{estimate}, {warning}", "red")
    return escape_text(f"{estimate}.")


def _render_proportions(
    class_prevalences: list[ClassShare], report: Report, width: int
) -> RenderableType:
    """Return the table of `class_prevalences`, with bars scaled to all classes of `report`."""
    has_baseline = class_prevalences[0].changed is not None
    scale = max(class_prevalence.high for class_prevalence in report.classes) or 1
    headings = ["class", "proportion", "", "90% interval"]
    if has_baseline:
        headings.append("before")
    table = create_table(*headings)
    table.columns[2].justify = "left"
    for class_prevalence in class_prevalences:
        scaled_interval = class_prevalence.low / scale, class_prevalence.high / scale
        cells: list[RenderableType] = [
            render_class_name(class_prevalence.label, width - 52),
            format_percent(class_prevalence.share),
            render_bar(class_prevalence.share / scale, _BAR_WIDTH, POSITIVE_STYLE, scaled_interval),
            f"{100 * class_prevalence.low:.1f}–{format_percent(class_prevalence.high)}",
        ]
        if has_baseline:
            cells.append(_render_baseline(class_prevalence))
        table.add_row(*cells)
    return table


def _render_baseline(class_prevalence: ClassShare) -> Text:
    """Return the baseline proportion, with an arrow if the change from it is significant."""
    baseline = format_percent(_get_baseline(class_prevalence))
    if not class_prevalence.changed:
        return render_note(baseline)
    arrow = "▲" if _has_increased(class_prevalence) else "▼"
    return escape_text(f"{baseline} {arrow}", "bold")


def _render_time_series(report: Report, group_column: str, width: int) -> Renderables:
    """Yield a sparkline per class, and the significant changes between consecutive periods."""
    periods = [group for group in report.groups if group.value]
    prevalences_per_period = [
        {class_prevalence.label: class_prevalence for class_prevalence in period.classes}
        for period in periods
    ]
    yield render_heading(to_single_line(f"Over time, by {group_column}"))
    table = create_table("class", periods[0].value or "", "", periods[-1].value or "")
    for class_prevalence in report.classes[:_MAX_CLASSES]:
        series = [
            prevalences_by_label[class_prevalence.label]
            for prevalences_by_label in prevalences_per_period
        ]
        sparkline = render_sparkline(
            [(point.share, point.low, point.high) for point in series],
            [bool(point.changed) for point in series],
            POSITIVE_STYLE,
        )
        table.add_row(
            render_class_name(class_prevalence.label, width - 50),
            format_percent(series[0].share),
            sparkline,
            format_percent(series[-1].share),
        )
    yield table
    changes = _format_period_changes(report)
    yield from map(escape_text, changes[:_MAX_CHANGES])
    if not changes:
        yield render_note("No proportion changed significantly between consecutive periods.")


def _format_period_changes(report: Report) -> list[str]:
    """Return a sentence per significant change from the previous period, the largest first."""
    periods = report.groups if report.is_time_series else ()
    changes = [
        (period.value, class_prevalence)
        for period in periods
        for class_prevalence in period.classes
        if class_prevalence.changed
    ]
    changes.sort(key=lambda change: -_get_absolute_change(change[1]))
    return [
        f"In {period_name}, {_format_change(class_prevalence)}."
        for period_name, class_prevalence in changes
    ]


def _render_groups(report: Report, group_column: str) -> Renderables:
    """Yield the largest groups, each with its largest and its overrepresented classes."""
    yield render_heading(to_single_line(f"By {group_column}"))
    table = create_table(
        escape_text(group_column), "documents", "largest classes", "overrepresented", numeric_stop=2
    )
    for group in sorted(report.groups, key=lambda group: -group.documents)[:_MAX_GROUPS]:
        largest_classes = (
            f"{class_prevalence.label} {class_prevalence.share:.0%}"
            for class_prevalence in group.classes[:_MAX_CLASSES_PER_GROUP]
        )
        overrepresented_labels = [
            class_prevalence.label
            for class_prevalence in group.classes
            if class_prevalence.changed and _has_increased(class_prevalence)
        ]
        table.add_row(
            escape_text(group.value or "(empty)", LABEL_STYLE),
            f"{group.documents:,}",
            escape_text(", ".join(largest_classes)),
            escape_text(format_list(overrepresented_labels, _MAX_CLASSES_PER_GROUP)),
        )
    yield table
