"""The `evaluate` subcommand."""

from contextlib import suppress

import click
from click.core import ParameterSource

from mnbcli.analysis.gates import Gates
from mnbcli.cli.help import define_command
from mnbcli.cli.options.builders import FILE_VALUE, add_count_option
from mnbcli.cli.options.execution import add_session_options
from mnbcli.cli.options.gates import add_gate_options
from mnbcli.cli.options.inputs import add_input_options, add_paths_argument
from mnbcli.cli.options.model import add_model_option, add_threshold_option
from mnbcli.cli.options.output import add_output_options
from mnbcli.cli.session import Session
from mnbcli.io.formats.registry import HTML_FORMAT_NAME
from mnbcli.io.schema import EVALUATION_INPUT
from mnbcli.render.evaluations import format_evaluation
from mnbcli.workflows.evaluate import evaluate_model
from mnbcli.workflows.model_schema import build_model_schema
from mnbcli.workflows.predict import build_decision_policy
lazy from mnbcli.render.views.evaluations import render_evaluation


@define_command(
    common_options="--model --against --mistakes --min-accuracy --min-f1 --output",
    examples=["mnbcli evaluate sample_data/unseen.csv --min-accuracy 0.8"],
)
@add_paths_argument
@add_model_option()
@add_gate_options(
    "Exit with 3 if the {metric} is lower, or no better than the majority-class baseline."
)
@click.option(
    "--against",
    "baseline_path",
    **FILE_VALUE,
    help="Another model, to compare on the same documents.",
)
@add_threshold_option
@add_count_option(
    "--mistakes",
    minimum=0,
    default=5,
    help="The number of misclassifications to show, most confident first. CSV and TSV list them "
    "only if this is passed.",
)
@add_input_options(has_label_options=True)
@add_output_options(HTML_FORMAT_NAME)
@add_session_options(has_scheduler=True)
def evaluate(
    model_path: str,
    gates: Gates,
    baseline_path: str | None,
    thresholds: tuple[tuple[str, float], ...],
    mistakes: int,
    session: Session,
) -> None:
    """Evaluate a model on labelled documents.

    INPUT is read as train reads it. Use documents that the model was not trained on.
    """
    baseline_model = session.load_model(baseline_path) if baseline_path else None
    model = session.load_model(model_path)
    policy = build_decision_policy(model, 0, thresholds)
    reader = session.open_inputs(build_model_schema(model, session.input_options, EVALUATION_INPUT))
    with session.open_output() as output:
        evaluation = evaluate_model(
            model, reader.iter_blocks, policy, mistakes, session.context, baseline_model
        )
        session.messages.clear_progress()
        # The gates must be checked even if the output's reader closes the pipe early.
        with suppress(BrokenPipeError):
            if output.is_table:
                display = output.get_display()
                threshold_classes = [model.classes[index] for index, _ in policy.class_thresholds]
                display.show_renderables(
                    render_evaluation(evaluation, threshold_classes, display.width, output.is_html)
                )
            else:
                source = click.get_current_context().get_parameter_source("mistakes")
                should_list_mistakes = source is not ParameterSource.DEFAULT and mistakes > 0
                output.sink.write(
                    format_evaluation(output.formatter, evaluation, should_list_mistakes)
                )

    gates.check_evaluation(evaluation)
