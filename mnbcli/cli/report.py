"""The `report` subcommand."""

from contextlib import suppress

import click

from mnbcli.analysis.gates import check_estimated_accuracy
from mnbcli.analysis.grouping import PERIOD_FORMATTERS
from mnbcli.cli.help import define_command
from mnbcli.cli.options.execution import add_session_options
from mnbcli.cli.options.gates import add_estimated_accuracy_gate
from mnbcli.cli.options.inputs import (
    LABEL_SEPARATOR_OPTION,
    add_input_options,
    add_paths_argument,
    add_secondary_input_option,
)
from mnbcli.cli.options.model import add_model_option
from mnbcli.cli.options.output import add_output_options
from mnbcli.cli.options.parsers import parse_text
from mnbcli.cli.session import Session
from mnbcli.io.formats.registry import HTML_FORMAT_NAME
from mnbcli.io.schema import REPORT_INPUT
from mnbcli.render.reports import format_report
from mnbcli.utils.errors import UsageError
from mnbcli.workflows.model_schema import build_model_schema
from mnbcli.workflows.report import ReportGrouping, build_report
lazy from mnbcli.render.views.reports import render_report


@define_command(
    common_options="--model --output --by --period --against",
    examples=["mnbcli report sample_data/unseen.csv -o report.html"],
)
@add_paths_argument
@add_model_option()
@click.option(
    "--by",
    "group_column",
    type=parse_text,
    metavar="COLUMN",
    help="Also report on each value of this column.",
)
@click.option(
    "--period", type=click.Choice(list(PERIOD_FORMATTERS)), help="How to group the dates of --by."
)
@add_secondary_input_option("--against", "Compare the class proportions with this earlier batch.")
@add_estimated_accuracy_gate
@add_input_options(LABEL_SEPARATOR_OPTION, has_label_options=False)
@add_output_options(HTML_FORMAT_NAME)
@add_session_options(has_scheduler=True)
def report(
    model_path: str,
    group_column: str | None,
    period: str | None,
    against: tuple[str, ...],
    min_accuracy: float | None,
    session: Session,
) -> None:
    """Estimate a batch's class proportions, with example texts.

    The proportions are corrected for the model's errors. Labelled rows count under their label.
    """
    if period and not group_column:
        raise UsageError("--period requires --by, with a date column.")
    model = session.load_model(model_path)
    requirements = REPORT_INPUT._replace(reads_ids=False)
    schema = build_model_schema(model, session.input_options, requirements)
    passthrough_columns = (group_column,) if group_column else ()
    reader = session.open_inputs(schema._replace(passthrough_columns=passthrough_columns))
    read_baseline = session.open_inputs(schema, against).iter_blocks if against else None
    with session.open_output() as output:
        grouping = ReportGrouping(bool(group_column), period)
        result = build_report(model, reader.iter_blocks, grouping, read_baseline, session.context)
        session.messages.clear_progress()
        # The gate must be checked even if the output's reader closes the pipe early.
        with suppress(BrokenPipeError):
            if output.is_table:
                display = output.get_display()
                display.show_renderables(
                    render_report(result, model, group_column, display.width, output.is_html)
                )
            else:
                output.sink.write(format_report(output.formatter, result))
    check_estimated_accuracy(result.estimated_accuracy, min_accuracy)
