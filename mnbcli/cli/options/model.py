"""Options that select a model, and control its predictions and updates."""

import click

from mnbcli.cli.options.builders import FILE_VALUE, CommandDecorator
from mnbcli.cli.options.inputs import add_secondary_input_option
from mnbcli.cli.options.parsers import parse_threshold

add_threshold_option = click.option(
    "--threshold",
    "thresholds",
    multiple=True,
    type=parse_threshold,
    metavar="LABEL=P",
    help="Predict LABEL if and only if its probability is at least P. May be repeated.",
)
add_fit_on_option = add_secondary_input_option(
    "--fit-on",
    "Fit α, the calibration and tuned weights on these labelled documents, without counting them.",
)


def add_model_option(help: str = "The model file.") -> CommandDecorator:
    """Return a decorator that adds --model, passed as `model_path`."""
    return click.option(
        "-m",
        "--model",
        "model_path",
        **FILE_VALUE,
        default="model.joblib",
        envvar="MNBCLI_MODEL",
        help=f"{help}  [default: $MNBCLI_MODEL, then model.joblib]",
    )
