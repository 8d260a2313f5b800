"""The `label` subcommand."""

import click

from mnbcli.cli.help import define_command
from mnbcli.cli.options.execution import add_session_options
from mnbcli.cli.options.inputs import (
    LABEL_SEPARATOR_OPTION,
    add_input_options,
    add_label_flags,
    add_paths_argument,
)
from mnbcli.cli.options.output import add_output_options
from mnbcli.cli.options.training import add_classes_option, add_encoder_option
from mnbcli.cli.session import Session
from mnbcli.features.labels import LabelConfig
from mnbcli.io.schema import PARTLY_LABELLED_INPUT, build_input_schema
from mnbcli.render.review_tables import format_queries
from mnbcli.semi_supervised.class_descriptions import SemiSupervisedResources
from mnbcli.semi_supervised.pool import DocumentPool
from mnbcli.workflows.label_file import load_table_with_saved_labels
lazy from mnbcli.cli.interactive_labelling import run_interactive_labelling
lazy from mnbcli.render.views.label_prompts import render_queries


@define_command(
    common_options="--output --next --multi-label",
    examples=["mnbcli label sample_data/tickets.xlsx --sheet New --next 3 -o next.xlsx"],
)
@add_paths_argument
@click.option(
    "--next",
    "query_count",
    type=click.IntRange(1),
    metavar="N",
    help="Write the N rows to label next, instead of prompting.",
)
@add_classes_option
@add_encoder_option
@add_label_flags
@add_input_options(LABEL_SEPARATOR_OPTION, has_label_options=False)
@add_output_options()
@add_session_options(has_jobs=False)
def label(
    query_count: int | None,
    classes: str | None,
    encoder: str | None,
    label_flags: dict[str, bool],
    session: Session,
) -> None:
    """Label documents interactively, most informative first.

    INPUT is a table with few labels or none. -o FILE is a copy of it with your labels added.
    If FILE exists, labelling resumes from it, and its labels are never overwritten.
    """
    label_config = session.build_label_config(**label_flags)
    resources = session.load_resources(encoder, classes)
    if query_count is None:
        run_interactive_labelling(session, label_config, resources)
    else:
        _write_queries(query_count, session, label_config, resources)


def _write_queries(
    query_count: int,
    session: Session,
    label_config: LabelConfig,
    resources: SemiSupervisedResources,
) -> None:
    """Write the `query_count` rows that active learning selects to be labelled next."""
    schema = build_input_schema(
        session.input_options, PARTLY_LABELLED_INPUT, multi_label=label_config.is_multi_label
    )
    reader = session.open_inputs(schema)
    session.reject_input_overwrite()
    path = session.output_options.path or ""
    format_name = session.output_options.requested_format or "tsv"
    table, has_saved_labels = load_table_with_saved_labels(
        reader, path, format_name, session.context
    )
    if has_saved_labels:
        session.output_options = session.output_options._replace(path=None, format=None)
        session.messages.warn(
            f"{path} contains labels, so it is not overwritten, and the next rows go to stdout. "
            f"To save them, pass {path} as the input and another path to -o."
        )
    with session.open_output() as output:
        with session.context.enable_threads():
            pool = DocumentPool(
                table.batches, label_config, resources, session.context.report_progress
            )
            queries = list(pool.iter_queries(query_count))
        session.messages.clear_progress()
        if output.is_table:
            display = output.get_display()
            display.show_renderables([render_queries(queries, display.width)])
        else:
            output.sink.write(format_queries(output.formatter, queries))
