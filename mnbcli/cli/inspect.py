"""The `inspect` subcommand."""

import click

from mnbcli.cli.help import define_command
from mnbcli.cli.options.builders import add_count_option, build_repeatable_settings
from mnbcli.cli.options.execution import add_session_options
from mnbcli.cli.options.model import add_model_option
from mnbcli.cli.options.output import add_output_options
from mnbcli.cli.session import Session
from mnbcli.io.formats.registry import HTML_FORMAT_NAME
from mnbcli.model.serialization import compute_model_id
from mnbcli.render.models import format_model_summary, format_term_stats
from mnbcli.workflows.inspect import inspect_model
lazy from mnbcli.render.views.models import render_model_summary, render_term_stats


@define_command(
    common_options="--model --words --word --output",
    examples=["mnbcli inspect --words 5", "mnbcli inspect --word goal"],
)
@add_model_option()
@add_count_option(
    "--words", minimum=0, default=10, help="The number of top words to show per class."
)
@click.option(
    "--word",
    "requested_terms",
    **build_repeatable_settings("WORD", "Show this word's counts and probabilities instead."),
)
@add_output_options(HTML_FORMAT_NAME)
@add_session_options(has_jobs=False)
def inspect(
    model_path: str, words: int, requested_terms: tuple[str, ...], session: Session
) -> None:
    """Show a model's classes, settings and top words."""
    model = session.load_model(model_path)
    top_terms, term_stats = inspect_model(model, model_path, words, requested_terms)
    with session.open_output() as output:
        if output.is_table:
            display = output.get_display()
            if requested_terms:
                view = render_term_stats(term_stats, display.width)
            else:
                view = render_model_summary(
                    model, compute_model_id(model), top_terms, display.width
                )
            display.show_renderables(view)
        elif requested_terms:
            output.sink.write(format_term_stats(output.formatter, term_stats))
        else:
            model_id = compute_model_id(model)
            output.sink.write(format_model_summary(output.formatter, model, top_terms, model_id))
