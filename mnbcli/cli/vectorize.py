"""The `vectorize` subcommand."""

import os
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial

import click

from mnbcli.cli.help import define_command
from mnbcli.cli.options.builders import FILE_VALUE
from mnbcli.cli.options.execution import add_session_options
from mnbcli.cli.options.inputs import (
    MULTI_LABEL_OPTION,
    add_input_options,
    add_paths_argument,
    add_text_option,
)
from mnbcli.cli.options.output import add_output_options
from mnbcli.cli.options.training import add_training_options
from mnbcli.cli.session import Session
from mnbcli.features.labels import LabelCell
from mnbcli.io.formats.registry import SPARSE_FORMAT_NAMES, validate_text_output_path
from mnbcli.io.formats.svmlight import SvmlightFormatter, build_svmlight_targets
from mnbcli.io.formats.vectors import VectorFormatter
from mnbcli.io.schema import InputRequirements, LabelRequirement, build_input_schema
from mnbcli.io.sink import open_sink
from mnbcli.model.model import Model
from mnbcli.training.options import TrainingOptions
from mnbcli.utils import files
from mnbcli.utils.errors import MnbError, UsageError
from mnbcli.workflows.batches import compute_max_block_rows
from mnbcli.workflows.model_schema import build_model_schema
from mnbcli.workflows.vectorize import (
    collect_vocabulary_and_labels,
    count_labels,
    vectorize_batches,
)
lazy from mnbcli.render.views.vectors import build_vector_preview, render_vectors


@define_command(
    common_options="--output --format --model --text --save-vocabulary",
    examples=[
        "mnbcli vectorize sample_data/articles.csv -o counts.csv --save-vocabulary words.txt"
    ],
)
@add_paths_argument
@click.option(
    "-m",
    "--model",
    "model_path",
    **FILE_VALUE,
    help="Use this model's vocabulary and tokenization options.",
)
@add_text_option
@click.option(
    "--save-vocabulary",
    "vocabulary_path",
    **FILE_VALUE,
    help="Write the vocabulary, one word per line.",
)
@add_training_options(MULTI_LABEL_OPTION)
@add_input_options(has_label_options=True)
@add_output_options(*SPARSE_FORMAT_NAMES)
@add_session_options()
def vectorize(
    model_path: str | None,
    vocabulary_path: str | None,
    training_options: TrainingOptions,
    session: Session,
) -> None:
    """Write the document × word count matrix.

    For large input use a sparse format: --format jsonl or svmlight.
    """
    is_multi_label = training_options.multi_label
    requirements = InputRequirements(LabelRequirement.OPTIONAL)
    if model_path is None:
        model = None
        label_config = session.build_label_config(exact_labels=False, multi_label=is_multi_label)
        schema = build_input_schema(session.input_options, requirements, multi_label=is_multi_label)
    else:
        model = session.load_model(model_path)
        _reject_tokenization_options(training_options, model)
        label_config = model.label_config
        schema = build_model_schema(model, session.input_options, requirements)
    reader = session.open_inputs(schema)

    with ExitStack() as stack:
        output = stack.enter_context(session.open_output(is_streaming=True))
        vocabulary_sink = None
        if vocabulary_path is not None:
            _validate_vocabulary_path(vocabulary_path, output.path, session)
            permission = session.get_output_permission(vocabulary_path)
            vocabulary_sink = stack.enter_context(
                open_sink(vocabulary_path, read_permission=permission)
            )

        # A first pass collects the vocabulary, and the labels that svmlight must number.
        is_svmlight = output.formatter.format_name in SPARSE_FORMAT_NAMES
        label_counts: Counter[LabelCell] = Counter()
        if model is None or is_svmlight:
            stack.enter_context(reader.enable_rereading())
        if model is None:
            terms, label_counts = collect_vocabulary_and_labels(
                reader.iter_blocks(), training_options, session.context
            )
            tokenizer_config = training_options.build_tokenizer_config()
        else:
            tokenizer_config = model.tokenizer_config
            terms = model.counts.terms
            if is_svmlight:
                label_counts = count_labels(reader.iter_blocks(), session.context)
        if not terms.size:
            raise MnbError(
                "The input has no words. Check its contents, --text-column, --stop-words "
                "and --min-count."
            )
        if vocabulary_sink is not None:
            vocabulary_sink.write(terms.to_lines())

        run_vectorization = partial(
            vectorize_batches, terms, tokenizer_config, context=session.context
        )
        # The vocabulary must be saved even if the output's reader closes the pipe early.
        with suppress(BrokenPipeError):
            if output.is_table:
                display = output.get_display()
                previews = run_vectorization(reader.iter_blocks(), build_vector_preview)
                renderables = list(render_vectors(terms, previews, display.width))
                session.messages.clear_progress()
                display.show_renderables(renderables)
                return
            writer: VectorFormatter
            if is_svmlight:
                model_classes = model.classes if model else ()
                targets = build_svmlight_targets(label_counts, model_classes, label_config)
                writer = SvmlightFormatter(output.formatter, terms, label_config, targets)
            else:
                writer = VectorFormatter(output.formatter, terms, label_config)
            blocks = reader.iter_blocks(compute_max_block_rows(writer.row_size_estimate))
            output.write_records(
                writer.format_header, run_vectorization(blocks, writer.format_batch)
            )


def _reject_tokenization_options(options: TrainingOptions, model: Model) -> None:
    """Raise UsageError if `options` sets anything but a --multi-label that agrees with `model`."""
    if options != TrainingOptions(multi_label=options.multi_label and model.is_multi_label):
        raise UsageError("-m uses the model's tokenization. Omit the tokenization options, or -m.")


def _validate_vocabulary_path(
    vocabulary_path: str, output_path: str | None, session: Session
) -> None:
    """Raise an error unless `vocabulary_path` is a text file distinct from the input and output."""
    files.reject_input_overwrite(vocabulary_path, session.iter_read_paths(), "--save-vocabulary")
    validate_text_output_path(vocabulary_path)
    real_path = os.path.realpath(vocabulary_path)
    if real_path == os.path.realpath(output_path or "-") and real_path != os.devnull:
        raise UsageError("--save-vocabulary and --output must be different paths.")
