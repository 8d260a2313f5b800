"""The `audit` subcommand."""

from functools import partial

import click

from mnbcli.cli.help import define_command
from mnbcli.cli.options.execution import add_session_options
from mnbcli.cli.options.inputs import add_input_options, add_label_flags, add_paths_argument
from mnbcli.cli.options.output import add_output_options
from mnbcli.cli.session import Session
from mnbcli.io.blocks import MAX_BLOCK_ROWS
from mnbcli.io.formats.registry import HTML_FORMAT_NAME
from mnbcli.io.schema import EVALUATION_INPUT, build_input_schema
from mnbcli.render.review_tables import format_findings
from mnbcli.utils.message_format import quote_text
from mnbcli.workflows.audit import annotate_audit_results, audit_labels
lazy from mnbcli.render.views.audits import render_audit


@define_command(
    common_options="--output --annotate --all --multi-label",
    examples=["mnbcli audit sample_data/articles.csv -o suspects.xlsx"],
)
@add_paths_argument
@click.option(
    "--all",
    "should_list_all",
    is_flag=True,
    help="Rank every row, not only the suspected label errors.",
)
@click.option(
    "--annotate",
    is_flag=True,
    help="Write a copy of the input, with the suggestions as new columns.",
)
@add_label_flags
@add_input_options(has_label_options=True)
@add_output_options(HTML_FORMAT_NAME)
@add_session_options()
def audit(
    should_list_all: bool, annotate: bool, label_flags: dict[str, bool], session: Session
) -> None:
    """List probable label errors, most probable first.

    INPUT is read as train reads it. Each row is scored by a model trained without it and its
    near-duplicates, so no model file is needed.
    """
    label_config = session.build_label_config(**label_flags)
    requirements = EVALUATION_INPUT._replace(retains_records=annotate)
    schema = build_input_schema(
        session.input_options, requirements, multi_label=label_config.is_multi_label
    )
    reader = session.open_inputs(schema)
    if annotate:
        session.reject_input_overwrite()
        with reader.enable_rereading():
            open_copy = partial(session.open_annotated_output, reader, MAX_BLOCK_ROWS)
            annotate_audit_results(reader.iter_blocks(), label_config, open_copy, session.context)
        return
    with session.open_output() as output, reader.enable_rereading():
        result = audit_labels(reader.iter_blocks, label_config, should_list_all, session.context)
        session.messages.clear_progress()
        if output.is_table:
            output.get_display().show_renderables(
                render_audit(result, should_list_all or output.is_html)
            )
            return
        for first_class, second_class, _ in result.confusable_class_pairs:
            session.messages.warn(
                f"The classes {quote_text(first_class)} and {quote_text(second_class)} "
                "are nearly indistinguishable."
            )
        output.sink.write(format_findings(output.formatter, result.findings))
