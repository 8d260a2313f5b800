"""The views of `label`: the interactive prompt, and the table of --next."""

from collections.abc import Sequence

from rich.cells import set_cell_size
from rich.console import RenderableType
from rich.text import Text

from mnbcli.analysis.labelling_progress import LabellingProgress
from mnbcli.render.review_tables import QueryRow
from mnbcli.render.views.components import (
    LABEL_STYLE,
    Renderables,
    collapse_whitespace,
    create_table,
    escape_text,
    render_note,
    render_truncated,
    truncate_left,
)
from mnbcli.utils.message_format import format_count

MAX_DISPLAYED_CHOICES = 9  # one per digit key
_MAX_TEXT_LINES = 7
_TREND_SUFFIXES = {None: "", True: ", and still rising", False: ", and no longer rising"}


def render_prompt(
    *,
    document_id: str,
    text: str,
    ranked_classes: Sequence[str],
    selected_labels: Sequence[str] | None,
    progress: LabellingProgress,
    width: int,
) -> Renderables:
    """Yield the progress, a document, the choice of classes, and the keys.

    `selected_labels` is None unless documents are multi-label.
    """
    yield from render_labelling_progress(progress)
    yield ""
    yield render_note(truncate_left(document_id, width))
    collapsed = collapse_whitespace(text[: 8 * _MAX_TEXT_LINES * width])
    # A tenth of the space is reserved for word wrapping.
    excerpt = set_cell_size(collapsed, _MAX_TEXT_LINES * width * 9 // 10).rstrip()
    yield escape_text(excerpt if excerpt == collapsed else f"{excerpt}…", "bold")
    yield ""
    for rank, label in enumerate(ranked_classes[:MAX_DISPLAYED_CHOICES], 1):
        checkbox = ""
        if selected_labels is not None:
            checkbox = "[x] " if label in selected_labels else "[ ] "
        is_default = rank == 1 and not selected_labels
        yield Text.assemble(
            f"  {rank}  {checkbox}",
            render_truncated(label, width - 20, LABEL_STYLE if rank == 1 else ""),
            render_note("  or Enter" if is_default else ""),
        )
    yield ""
    if selected_labels is not None:
        instruction = (
            f"Enter saves {', '.join(selected_labels)}"
            if selected_labels
            else "A number toggles a label"
        )
        yield escape_text(f"{instruction}    0  no labels")
    yield render_note("n  type a class    s  skip    u  undo    q  quit")


def render_labelling_progress(progress: LabellingProgress) -> Renderables:
    """Yield the number of labelled rows, and the accuracy on the randomly sampled ones."""
    rows = format_count(progress.row_count, "row")
    classes = format_count(progress.class_count, "class")
    yield escape_text(f"{progress.labelled_count:,} of {rows} labelled, in {classes}")
    if progress.accuracy is None:
        yield render_note("Accuracy: not estimated yet")
    else:
        yield render_note(
            f"Accuracy: {progress.accuracy:.0%} on the last {progress.validation_count} "
            f"randomly sampled rows{_TREND_SUFFIXES[progress.is_improving]}"
        )


def render_queries(queries: Sequence[QueryRow], width: int) -> RenderableType:
    """Return the table of the rows to label next."""
    table = create_table("id", "first", "second", "text", numeric_stop=0)
    for document_id, top_class, runner_up, text in queries:
        table.add_row(
            Text(truncate_left(document_id, width // 5)),
            escape_text(top_class or "", LABEL_STYLE),
            escape_text(runner_up or ""),
            render_truncated(collapse_whitespace(text[: 4 * width]), width),
        )
    return table
