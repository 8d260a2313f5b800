"""The view of `themes`: each topic's proportion, phrases and example texts."""

from collections.abc import Sequence

from mnbcli.render.views.charts import render_bar, render_summary
from mnbcli.render.views.components import (
    LABEL_STYLE,
    POSITIVE_STYLE,
    Renderables,
    create_table,
    escape_text,
    format_percent,
    render_heading,
    render_indented,
    render_note,
    to_single_line,
)
from mnbcli.utils.example_texts import Theme
from mnbcli.utils.message_format import format_count, quote_text, truncate_text

_MAX_EXAMPLES = 3
_MAX_EXAMPLE_LENGTH = 160  # on a terminal
_BAR_WIDTH = 20


def render_topics(topics: Sequence[Theme], is_html: bool) -> Renderables:
    """Yield a summary, a table of `topics`, and a section for each."""
    documents = format_count(sum(topic.documents for topic in topics), "document")
    largest_topic = max(topics, key=lambda topic: topic.share)
    summary = escape_text(
        f"{documents} in {format_count(len(topics), 'theme')}. The largest is "
        f"{quote_text(largest_topic.label, 60)}, with {format_percent(largest_topic.share)}."
    )
    yield render_summary(summary) if is_html else summary
    table = create_table("theme", "documents", "proportion", "", numeric_stop=3)
    for topic in topics:
        table.add_row(
            escape_text(topic.label, LABEL_STYLE),
            f"{topic.documents:,}",
            format_percent(topic.share),
            render_bar(topic.share / largest_topic.share, _BAR_WIDTH, POSITIVE_STYLE),
        )
    yield table
    for topic in topics:
        yield render_heading(to_single_line(f"{topic.label} ({format_percent(topic.share)})"))
        if other_phrases := topic.phrases[2:]:
            yield render_indented(render_note(f"Other phrases: {', '.join(other_phrases)}"))
        for example in topic.quotes[:_MAX_EXAMPLES]:
            text = example if is_html else truncate_text(example, _MAX_EXAMPLE_LENGTH)
            yield render_indented(escape_text(f"“{text}”"))
    if not is_html:
        yield ""
        yield render_note("Pass -o classes.csv to write an editable table for train --classes.")
