"""The `train` subcommand."""

from contextlib import nullcontext
from functools import partial
from itertools import chain

import click
from click.core import ParameterSource

from mnbcli.analysis.gates import Gates
from mnbcli.cli.help import define_command
from mnbcli.cli.options.builders import FILE_VALUE, create_option
from mnbcli.cli.options.execution import add_session_options
from mnbcli.cli.options.gates import add_class_changes_option, add_gate_options
from mnbcli.cli.options.inputs import (
    EXACT_LABELS_OPTION,
    MULTI_LABEL_OPTION,
    add_input_options,
    add_paths_argument,
    add_secondary_input_option,
)
from mnbcli.cli.options.model import add_model_option
from mnbcli.cli.options.parsers import parse_alpha, parse_prior
from mnbcli.cli.options.training import add_classes_option, add_encoder_option, add_training_options
from mnbcli.cli.session import Session
from mnbcli.features.batch import EMPTY_COLUMN_NAMES, ColumnNames
from mnbcli.io.inputs import InputReader
from mnbcli.io.schema import TRAINING_INPUT, UNLABELLED_INPUT, build_input_schema
from mnbcli.model import serialization
from mnbcli.model.model import Model
from mnbcli.training.options import TrainingOptions
from mnbcli.utils import files
from mnbcli.utils.errors import MnbError, UsageError
from mnbcli.workflows.batches import BlockStream
from mnbcli.workflows.column_preview import FirstBlockRecorder
from mnbcli.workflows.train import train_model
lazy from mnbcli.render.views.training_summary import render_training_summary


@define_command(
    common_options="--tune --model --text-column --label-column --multi-label",
    examples=["mnbcli train sample_data/articles.csv"],
)
@add_paths_argument
@add_model_option("Where to save the model.")
@click.option("-o", "--output", "output_path", **FILE_VALUE, help="The same as --model.")
@add_secondary_input_option(
    "--unlabelled", "Also train on the unlabelled documents in INPUT, if that improves the model."
)
@add_gate_options(
    "Save nothing, and exit with 3, if the estimated {metric} is lower, no better than the "
    "majority-class baseline, or clearly below that of the existing model, or if classes would be "
    "removed."
)
@add_classes_option
@add_encoder_option
@add_class_changes_option(
    "Let a model that passes the gates replace one that has different classes."
)
@add_training_options(
    create_option("--tune", is_flag=True, help="Search for the most accurate count-based model."),
    create_option(
        "--alpha",
        type=parse_alpha,
        default="auto",
        metavar="auto|NUMBER",
        help="Additive smoothing. 0 is the exact maximum-likelihood estimate.  [default: auto]",
    ),
    create_option(
        "--prior",
        type=parse_prior,
        default="data",
        metavar="data|uniform|a=0.2,b=0.8",
        help="The prior probability of each class.  [default: data]",
    ),
    MULTI_LABEL_OPTION,
    EXACT_LABELS_OPTION,
)
@add_input_options(has_label_options=True)
@add_session_options(has_scheduler=True)
def train(
    model_path: str,
    output_path: str | None,
    unlabelled: tuple[str, ...],
    classes: str | None,
    encoder: str | None,
    gates: Gates,
    allow_class_changes: bool,
    training_options: TrainingOptions,
    session: Session,
) -> None:
    """Train a model on labelled documents, and save it.

    INPUT is a table (CSV, a workbook, JSON, Parquet and more), a directory with one subdirectory
    per class, a Maildir, or stdin.
    """
    model_path = _resolve_model_path(model_path, output_path)
    is_multi_label = training_options.multi_label
    label_config = session.build_label_config(training_options.exact_labels, is_multi_label)
    has_resources = bool(classes or encoder)
    training_options = training_options._replace(
        label_separator=label_config.separator, tune=training_options.tune or has_resources
    )
    requirements = UNLABELLED_INPUT if classes else TRAINING_INPUT
    requirements = requirements._replace(
        sorts_sources=training_options.tune, reads_all_columns=session.messages.is_interactive
    )
    reader = session.open_inputs(
        build_input_schema(session.input_options, requirements, multi_label=is_multi_label)
    )

    def open_unlabelled(training_columns: ColumnNames) -> InputReader:
        schema = build_input_schema(
            session.input_options,
            UNLABELLED_INPUT,
            training_columns=training_columns,
            multi_label=is_multi_label,
        )
        return session.open_inputs(schema, unlabelled)

    def read_unlabelled(training_columns: ColumnNames) -> BlockStream:
        """Return the blocks of --unlabelled, after the main input's with --classes or --encoder."""
        main_blocks = reader.iter_blocks() if has_resources else ()
        unlabelled_blocks = open_unlabelled(training_columns).iter_blocks() if unlabelled else ()
        return chain(main_blocks, unlabelled_blocks)

    if unlabelled and set(open_unlabelled(EMPTY_COLUMN_NAMES).pipe_paths) & set(reader.pipe_paths):
        raise UsageError(
            "INPUT and --unlabelled are the same pipe, which can be read only once.",
            "Save it to a file first.",
        )
    files.reject_input_overwrite(
        model_path, chain(session.iter_read_paths(), [classes] if classes else []), "-m or -o"
    )
    serialization.check_destination(model_path)
    resources = session.load_resources(encoder, classes) if has_resources else None

    recorder = FirstBlockRecorder(reader)
    with reader.enable_rereading() if has_resources else nullcontext():
        model = train_model(
            recorder.iter_blocks(),
            training_options,
            session.context,
            read_unlabelled if unlabelled or has_resources else None,
            resources,
        )
    with session.lock_for_writing(model_path):
        if gates.is_enabled:
            existing_model = _load_existing_model(model_path)
            model = gates.check_model(model, existing_model, model_path, allow_class_changes)
        session.save_model(model, model_path)
    if session.messages.is_interactive:
        column_diagnostics = recorder.analyze_columns()
        session.messages.show_summary(
            partial(
                render_training_summary,
                model,
                model_path,
                training_options.tune,
                column_diagnostics,
            )
        )


def _resolve_model_path(model_path: str, output_path: str | None) -> str:
    """Return the path to save to. -o overrides $MNBCLI_MODEL, but must not contradict -m."""
    if output_path is None:
        return model_path
    model_path_source = click.get_current_context().get_parameter_source("model_path")
    if output_path != model_path and model_path_source is ParameterSource.COMMANDLINE:
        raise UsageError("-o and -m specify different model paths. Pass only one of them.")
    return output_path


def _load_existing_model(path: str) -> Model | None:
    """Return the model at `path` for the gates to compare with, or None if it cannot be loaded."""
    try:
        return None if files.is_special_file(path) else serialization.load_model(path)
    except MnbError:
        return None
