"""Options for quality gates: checks that make a command fail."""

import click

from mnbcli.cli.options.builders import (
    PROBABILITY_VALUE,
    CommandDecorator,
    bind_option_group,
    create_option,
)
lazy from mnbcli.analysis.gates import Gates

add_estimated_accuracy_gate = click.option(
    "--min-accuracy",
    **PROBABILITY_VALUE,
    help="Write the results, but exit with 3 if the estimated accuracy on this input is lower.",
)


def add_gate_options(help_template: str) -> CommandDecorator:
    """Return a decorator that adds --min-accuracy and --min-f1, passed as `gates`.

    `help_template` is their help text, with `{metric}` for the name of the metric.
    """
    accuracy_help = help_template.format(metric="accuracy")
    f1_help = help_template.format(metric="macro F1")
    return bind_option_group(
        "gates",
        Gates,
        create_option("--min-accuracy", **PROBABILITY_VALUE, help=accuracy_help),
        create_option("--min-f1", **PROBABILITY_VALUE, help=f1_help),
    )


def add_class_changes_option(help: str) -> CommandDecorator:
    """Return a decorator that adds --allow-class-changes."""
    return click.option("--allow-class-changes", is_flag=True, help=help)
