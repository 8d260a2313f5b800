"""Loading the resources of semi-supervised training: a sentence encoder and class descriptions."""

from collections.abc import Sequence

from mnbcli.features.batch import ColumnNames
from mnbcli.features.labels import serialize_cell
from mnbcli.io.formats.column_finder import ColumnResolutionError
from mnbcli.io.formats.registry import get_declared_format
from mnbcli.io.inputs import InputReader
from mnbcli.io.options import InputOptions
from mnbcli.io.paths import get_display_name
from mnbcli.io.schema import EVALUATION_INPUT, InputSchema, build_input_schema
from mnbcli.semi_supervised.class_descriptions import (
    SemiSupervisedResources,
    expand_class_descriptions,
)
from mnbcli.utils.errors import MnbError
from mnbcli.utils.escaping import unescape_formula
from mnbcli.utils.message_format import format_option
from mnbcli.workflows.batches import WorkflowContext, load_batches
lazy from mnbcli.semi_supervised.encoder import SentenceEncoder

_MAX_CLASS_NAME_LENGTH = 200
# A list of class names that starts with one of these has a header.
_HEADER_NAMES = ("label", "class", "name", "category", "theme")


def load_semi_supervised_resources(
    encoder_name: str | None,
    descriptions: Sequence[tuple[str, str]] | None,
    context: WorkflowContext,
) -> SemiSupervisedResources:
    """Load the encoder, and expand the (text, class name) `descriptions`. A text may be empty."""
    if descriptions is not None and len({class_name for _, class_name in descriptions}) < 2:
        raise MnbError(
            f"{format_option('classes')} must name at least 2 classes.",
            "In a file, put each name on its own line.",
        )
    encoder = None
    if encoder_name is not None:
        encoder = SentenceEncoder(encoder_name, context.workers.process_count)
    return SemiSupervisedResources(encoder, expand_class_descriptions(descriptions or ()))


def read_class_descriptions(path: str, context: WorkflowContext) -> list[tuple[str, str]]:
    """Return the (text, class name) pairs in a table of labels and texts, or in a list of names.

    The texts of a list of names are empty.
    """
    table_schema = build_input_schema(
        InputOptions(), EVALUATION_INPUT, training_columns=ColumnNames(("text",), "label")
    )
    try:
        rows = _read_rows(path, table_schema, context)
    except ColumnResolutionError:
        return [("", class_name) for class_name in _read_class_names(path, table_schema, context)]
    return [(text, unescape_formula(label, True)) for text, label in rows if label]


def _read_class_names(path: str, table_schema: InputSchema, context: WorkflowContext) -> list[str]:
    """Return the lines of a text file, or the first column of another format, without a header."""
    file_format = get_declared_format(path, table_schema)
    if file_format is None or file_format.name in ("csv", "tsv"):
        options = InputOptions(input_format="lines")
    else:
        options = InputOptions(text_columns=("1",), no_input_header=True)
    rows = _read_rows(path, build_input_schema(options), context)
    class_names = [text.strip('"') for text, _ in rows if text]
    if class_names and class_names[0].lower() in _HEADER_NAMES:
        del class_names[0]
    if any(len(class_name) > _MAX_CLASS_NAME_LENGTH for class_name in class_names):
        raise MnbError(
            f"{get_display_name(path)} is not a list of classes: a name is longer than "
            f"{_MAX_CLASS_NAME_LENGTH} characters.",
            "Pass one name per line, or a table with the columns label and text.",
        )
    return class_names


def _read_rows(path: str, schema: InputSchema, context: WorkflowContext) -> list[tuple[str, str]]:
    """Return the (text, label) of each row of `path`."""
    blocks = InputReader([path], (), schema, context.warn).iter_blocks()
    return [
        (batch.get_text(row), serialize_cell(label).strip())
        for _, batch in load_batches(blocks, context)
        for row, label in enumerate(batch.mask_labels())
    ]
