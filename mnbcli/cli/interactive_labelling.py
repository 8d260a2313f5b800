"""The interactive loop of `label`: prompt for labels, and save each to the output file."""

import os
from collections.abc import Callable

from mnbcli.cli import keyboard
from mnbcli.cli.session import Session
from mnbcli.features.label_sets import parse_label_cell
from mnbcli.features.labels import LabelConfig
from mnbcli.io.formats.registry import create_formatter
from mnbcli.io.inputs import InputReader
from mnbcli.io.paths import STDIN_PATH
from mnbcli.io.schema import PARTLY_LABELLED_INPUT, build_input_schema
from mnbcli.io.sink import STDOUT_DESCRIPTOR, Sink
from mnbcli.render.views.components import render_note
from mnbcli.render.views.display import TerminalDisplay
from mnbcli.render.views.label_prompts import (
    MAX_DISPLAYED_CHOICES,
    render_labelling_progress,
    render_prompt,
)
from mnbcli.semi_supervised.class_descriptions import SemiSupervisedResources
from mnbcli.semi_supervised.pool import DocumentPool
from mnbcli.utils.errors import UsageError
from mnbcli.workflows.label import LabellingSession, LabelPrompt
from mnbcli.workflows.label_file import LabelFile

_LABEL_FILE_FORMATS = ("csv", "tsv", "jsonl", "xlsx")
_CLEAR_SCREEN = b"\x1b[H\x1b[J"
_NEW_CLASS_KEY = "n"
_NO_LABELS_KEY = "0"
_SKIP_KEY = "s"
_UNDO_KEY = "u"
_QUIT_KEYS = ("q", keyboard.EOF_KEY)


def run_interactive_labelling(
    session: Session, label_config: LabelConfig, resources: SemiSupervisedResources
) -> None:
    """Prompt for labels until the user quits or no rows remain, saving after each response."""
    path = session.output_options.path
    format_name = session.output_options.requested_format
    if not path or format_name not in _LABEL_FILE_FORMATS:
        raise UsageError(
            "Interactive labelling requires an output file.",
            "Pass -o with the file extension .csv, .xlsx or .jsonl.",
        )
    reader = _open_input_table(session, label_config)
    session.reject_input_overwrite()
    formatter = create_formatter(format_name, raw_cells=session.output_options.raw_cells)
    with session.lock_for_writing(path):
        label_file = LabelFile.open_or_create(reader, path, formatter, session.context)
        pool = DocumentPool(
            label_file.batches, label_config, resources, session.context.report_progress
        )
        # Write the file once now, so that the first label is saved as quickly as later ones.
        label_file.write_labels({})
        labelling = LabellingSession(pool)
        terminal = Sink(STDOUT_DESCRIPTOR, "to stdout")
        session.messages.clear_progress()
        display = TerminalDisplay(terminal)

        def show_prompt(prompt: LabelPrompt, selected_labels: list[str]) -> None:
            terminal.write_unescaped(_CLEAR_SCREEN)
            view = render_prompt(
                document_id=prompt.id,
                text=prompt.text,
                ranked_classes=prompt.ranked_classes,
                selected_labels=selected_labels if label_config.is_multi_label else None,
                progress=labelling.progress,
                width=display.width,
            )
            display.show_renderables(view)

        with keyboard.enable_cbreak_mode():
            while prompt := labelling.get_next_prompt():
                previous_labels = labelling.labels_by_row
                if not _read_response(labelling, prompt, label_config, show_prompt):
                    break
                if labelling.labels_by_row != previous_labels:
                    label_file.write_labels(_group_labels_by_batch(labelling.labels_by_row, pool))
    footer = render_note(f"All labels are saved in {path}. Run the same command to resume.")
    display.show_renderables(["", *render_labelling_progress(labelling.progress), footer])


def _open_input_table(session: Session, label_config: LabelConfig) -> InputReader:
    """Open the input, which must be table files with a header. stdin is the keyboard."""
    has_terminal = os.isatty(keyboard.STDIN_DESCRIPTOR) and os.isatty(STDOUT_DESCRIPTOR)
    is_input_stdin = not session.paths or STDIN_PATH in session.paths
    if not has_terminal or is_input_stdin:
        raise UsageError(
            "Interactive labelling requires a terminal, and a file as input.",
            "Pass --next N to list the rows to label instead.",
        )
    if session.input_options.no_input_header:
        raise UsageError(
            "Interactive labelling requires named columns.",
            "Add a header row to the table, and omit --no-input-header.",
        )
    requirements = PARTLY_LABELLED_INPUT._replace(retains_records=True)
    schema = build_input_schema(
        session.input_options, requirements, multi_label=label_config.is_multi_label
    )
    reader = session.open_inputs(schema)
    for source in reader.iter_sources():
        if source.file_format.reader is None or source.file_format.is_mail:
            raise UsageError(
                "Interactive labelling requires a table as input.",
                "Pass --next N to list the rows to label instead.",
            )
    return reader


def _read_response(
    labelling: LabellingSession,
    prompt: LabelPrompt,
    label_config: LabelConfig,
    show_prompt: Callable[[LabelPrompt, list[str]], None],
) -> bool:
    """Read keys until `prompt` is labelled, skipped or undone. Return False if the user quits.

    In multi-label mode a digit toggles a label, and Enter submits the selection.
    """
    displayed_classes = prompt.ranked_classes[:MAX_DISPLAYED_CHOICES]
    class_by_key = {str(rank): name for rank, name in enumerate(displayed_classes, 1)}
    selected_labels: list[str] = []
    show_prompt(prompt, selected_labels)
    while True:
        key = keyboard.read_key(labelling.start_background_refit).lower()
        if key in _QUIT_KEYS:
            return False
        entered_labels = [class_by_key[key]] if key in class_by_key else []
        if key == _NEW_CLASS_KEY:
            line = keyboard.read_line("Class (Tab completes): ", prompt.ranked_classes)
            entered_labels = parse_label_cell(line, label_config) or []
        if key == _UNDO_KEY:
            labelling.undo_last_response()
        elif key == _SKIP_KEY:
            labelling.record_labels(prompt, None)
        elif key == _NO_LABELS_KEY and label_config.is_multi_label:
            labelling.record_labels(prompt, [])
        elif key == keyboard.ENTER_KEY and (selected_labels or prompt.ranked_classes):
            labelling.record_labels(prompt, selected_labels or prompt.ranked_classes[:1])
        elif entered_labels and not label_config.is_multi_label:
            labelling.record_labels(prompt, entered_labels)
        else:
            selected_labels = _toggle_labels(selected_labels, entered_labels)
            if entered_labels or key == _NEW_CLASS_KEY:
                show_prompt(prompt, selected_labels)
            continue
        return True


def _toggle_labels(selected_labels: list[str], toggled_labels: list[str]) -> list[str]:
    """Return the symmetric difference of the two lists, in order of selection."""
    return [
        label
        for label in selected_labels + toggled_labels
        if (label in selected_labels) != (label in toggled_labels)
    ]


def _group_labels_by_batch(
    labels_by_row: dict[int, str], pool: DocumentPool
) -> dict[int, dict[int, str]]:
    """Return the labels keyed by batch index, and then by row index within the batch."""
    labels_by_batch: dict[int, dict[int, str]] = {}
    for pool_row_index, label in labels_by_row.items():
        batch_index, row_index = pool.locate_row(pool_row_index)
        labels_by_batch.setdefault(batch_index, {})[row_index] = label
    return labels_by_batch
