"""The `predict` subcommand."""

from collections.abc import Callable
from functools import lru_cache, partial

import click

from mnbcli.cli.help import define_command
from mnbcli.cli.options.builders import (
    LABEL_VALUE,
    PROBABILITY_VALUE,
    build_repeatable_settings,
    create_option,
)
from mnbcli.cli.options.execution import add_session_options
from mnbcli.cli.options.gates import add_estimated_accuracy_gate
from mnbcli.cli.options.inputs import add_input_options, add_paths_argument, add_text_option
from mnbcli.cli.options.model import add_model_option, add_threshold_option
from mnbcli.cli.options.output import add_output_options
from mnbcli.cli.session import Session
from mnbcli.features.batch import Batch, RowMetadata
from mnbcli.io.inputs import InputReader
from mnbcli.io.record_formatter import RecordFormatter, RecordTemplate
from mnbcli.io.schema import InputRequirements
from mnbcli.model import serialization
from mnbcli.model.decision import BatchPredictions, DecisionPolicy
from mnbcli.model.model import Model
from mnbcli.render.predictions import PredictionFormatter, PredictionLayout
from mnbcli.utils.errors import UsageError
from mnbcli.workflows.batches import compute_max_block_rows
from mnbcli.workflows.model_reloading import ModelReloader
from mnbcli.workflows.model_schema import build_model_schema
from mnbcli.workflows.predict import PredictionRequest, build_decision_policy, predict_batches
lazy from mnbcli.analysis.drift import DriftAccumulator
lazy from mnbcli.analysis.gates import check_estimated_accuracy
lazy from mnbcli.render.views.drift import render_drift
lazy from mnbcli.render.views.predictions import PredictionView
lazy from mnbcli.workflows.annotate import annotate_predictions

type _LayoutBuilder = Callable[[Model], PredictionLayout]


@define_command(
    common_options="--model --text --output --annotate --brief --min-confidence",
    examples=[
        "mnbcli predict < sample_data/unlabelled.txt",
        "mnbcli predict sample_data/unseen.csv --annotate -o annotated.xlsx",
    ],
)
@add_paths_argument
@add_model_option()
@add_text_option
@click.option(
    "--top",
    "top_k",
    type=click.IntRange(1),
    metavar="K",
    help="Show only the K most probable classes, in a table or JSON.",
)
@click.option(
    "--annotate",
    is_flag=True,
    help="Write a copy of the input, with the predictions as new columns.",
)
@click.option("--brief", is_flag=True, help="Omit the log-probabilities.")
@click.option(
    "--min-confidence",
    **PROBABILITY_VALUE,
    help="Below this confidence, predict no label and set the status to unsure. The mail filter "
    "uses 0.99 unless this or --threshold is passed.",
)
@add_threshold_option
@click.option(
    "--only",
    "label_filter",
    **LABEL_VALUE,
    help="Write only the records with this predicted label.",
)
@add_estimated_accuracy_gate
@click.option(
    "--model-id", "should_add_model_id", is_flag=True, help="Add the model's id to every record."
)
@click.option("--reload", is_flag=True, help="Reload the model whenever its file is replaced.")
@add_input_options(
    create_option(
        "--keep", **build_repeatable_settings("COLUMN", "Copy an input column to the output.")
    ),
    has_label_options=False,
)
@add_output_options()
@add_session_options(has_scheduler=True)
def predict(
    model_path: str,
    top_k: int | None,
    annotate: bool,
    brief: bool,
    min_confidence: float | None,
    thresholds: tuple[tuple[str, float], ...],
    label_filter: str | None,
    min_accuracy: float | None,
    should_add_model_id: bool,
    reload: bool,
    session: Session,
) -> None:
    """Predict labels, with every class's log-probability.

    INPUT is a table, a directory, or a file that is one document. Without INPUT, each line of
    stdin is a document, and is classified as soon as it arrives.
    """

    def build_policy(model: Model) -> DecisionPolicy:
        if label_filter is not None:
            model.find_class_index(label_filter, "only")  # raises if the model lacks the class
        return build_decision_policy(model, min_confidence or 0, thresholds)

    def build_layout(model: Model) -> PredictionLayout:
        return PredictionLayout(
            classes=model.classes,
            is_brief=brief,
            top_k=top_k,
            is_multi_label=model.is_multi_label,
            model_id=serialization.compute_model_id(model) if should_add_model_id else None,
        )

    reloader = ModelReloader(
        model_path, partial(session.load_model, model_path), build_policy, session.messages.warn
    )
    model = reloader.model
    passthrough_columns = tuple(dict.fromkeys(session.input_options.keep))
    input_options = session.input_options._replace(keep=passthrough_columns)
    requirements = InputRequirements(reads_ids=not annotate, retains_records=annotate)
    # The initial model determines the schema for the whole run, also with --reload.
    reader = session.open_inputs(build_model_schema(model, input_options, requirements))
    should_summarize = session.should_summarize_output and not reload
    drift = DriftAccumulator() if should_summarize or min_accuracy is not None else None
    request = PredictionRequest(
        policy=build_policy(model),
        label_filter=label_filter,
        drift_accumulator=drift,
        model_provider=reloader.reload_if_changed if reload else None,
    )
    reloader.has_fixed_classes = drift is not None
    if annotate and passthrough_columns:
        raise UsageError("--annotate keeps every column.", "Omit --keep.")
    if annotate:
        max_block_rows = compute_max_block_rows(len(model.classes))
        with session.open_annotated_output(reader, max_block_rows) as (annotation, output):
            annotate_predictions(
                model,
                annotation,
                output,
                session.context,
                request,
                has_explicit_min_confidence=min_confidence is not None,
                should_add_model_id=should_add_model_id,
            )
    else:
        _write_predictions(reloader, request, build_layout, reader, session)
    if drift is not None:
        if should_summarize:
            session.messages.show_summary(
                partial(render_drift, model, drift, session.output_options.path)
            )
        totals = drift.prevalence.merge_all_groups(len(model.classes))
        check_estimated_accuracy(totals.estimated_accuracies[0], min_accuracy)


def _write_predictions(
    reloader: ModelReloader,
    request: PredictionRequest,
    build_layout: _LayoutBuilder,
    reader: InputReader,
    session: Session,
) -> None:
    """Classify the documents of `reader`, and write the predictions as a table or as records."""
    initial_model = reloader.model
    layout = build_layout(initial_model)
    run_prediction = partial(
        predict_batches, initial_model, reader.iter_blocks, context=session.context, request=request
    )
    with session.open_output(is_streaming=True) as output:
        formatter = output.formatter
        has_class_columns = not (layout.is_brief or formatter.is_json)
        if output.is_table or has_class_columns:
            reloader.has_fixed_classes = True
        if output.is_table:
            view = PredictionView(output.create_terminal_display(), layout)
            for first_row_number, (predictions, metadata) in run_prediction(_attach_row_metadata):
                view.show_batch(predictions, metadata, first_row_number)
            view.show_footer()
            return
        if request.model_provider is None:
            records = run_prediction(PredictionFormatter(formatter, layout).format_batch)
        else:
            records = run_prediction(_create_reloading_formatter(reloader, formatter, build_layout))
        output.write_records(
            lambda: formatter.format_header(layout.get_column_names(reader.passthrough_names)),
            records,
        )


def _attach_row_metadata(
    predictions: BatchPredictions, batch: Batch
) -> tuple[BatchPredictions, RowMetadata]:
    return predictions, batch.get_row_metadata(predictions.row_indices)


def _create_reloading_formatter(
    reloader: ModelReloader, formatter: RecordFormatter, build_layout: _LayoutBuilder
) -> Callable[[BatchPredictions, Batch], RecordTemplate]:
    """Return a function that formats a batch with the layout of the currently loaded model."""

    @lru_cache(maxsize=1)
    def get_prediction_formatter(model: Model) -> PredictionFormatter:
        return PredictionFormatter(formatter, build_layout(model))

    def format_batch(predictions: BatchPredictions, batch: Batch) -> RecordTemplate:
        return get_prediction_formatter(reloader.model).format_batch(predictions, batch)

    return format_batch
