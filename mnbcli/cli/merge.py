"""The `merge` subcommand."""

import click

from mnbcli.cli.help import define_command
from mnbcli.cli.options.builders import FILE_VALUE, PATH_TYPE
from mnbcli.cli.options.execution import add_session_options
from mnbcli.cli.options.inputs import add_input_options
from mnbcli.cli.options.model import add_fit_on_option
from mnbcli.cli.session import Session
from mnbcli.cli.update import show_update_summary
from mnbcli.io.schema import TRAINING_INPUT, build_input_schema
from mnbcli.model import serialization
from mnbcli.workflows.merge import merge_and_refit
from mnbcli.workflows.model_schema import build_model_schema


@define_command(
    common_options="--output --fit-on",
    examples=[
        "mnbcli train sample_data/articles.csv -o first.joblib",
        "mnbcli train sample_data/unseen.csv -o second.joblib",
        "mnbcli merge first.joblib second.joblib -o both.joblib --fit-on sample_data/articles.csv",
    ],
)
@click.argument("paths", nargs=-1, type=PATH_TYPE, metavar="MODEL MODEL...")
@click.option(
    "-o",
    "--output",
    "output_path",
    **FILE_VALUE,
    required=True,
    help="Where to save the merged model. It may be one of the input models.",
)
@add_fit_on_option
@add_input_options(has_label_options=True)
@add_session_options()
def merge(output_path: str, fit_on: tuple[str, ...], session: Session) -> None:
    """Merge several models into one.

    The counts equal those of training on all their documents.
    """
    serialization.check_destination(output_path)
    with session.lock_for_writing(output_path):
        models = [session.load_model(path) for path in session.paths]
        if models:
            schema = build_model_schema(models[-1], session.input_options, TRAINING_INPUT)
        else:
            schema = build_input_schema(session.input_options, TRAINING_INPUT)
        calibration_blocks = session.open_inputs(schema, fit_on).iter_blocks() if fit_on else None
        merged_model = merge_and_refit(models, session.paths, calibration_blocks, session.context)
        session.save_model(merged_model, output_path)
    show_update_summary(models[0], merged_model, output_path, session)
