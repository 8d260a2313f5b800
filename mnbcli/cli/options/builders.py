"""Helpers that declare click options, and pass a group of them to a command as one object."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from mnbcli.cli.options.parsers import parse_label, parse_probability, parse_text

type CommandDecorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH_TYPE = click.Path(readable=False)
# Keyword arguments of click.Option for the common types of value.
FILE_VALUE: dict[str, Any] = {"type": PATH_TYPE, "metavar": "FILE"}
PROBABILITY_VALUE: dict[str, Any] = {"type": parse_probability, "metavar": "P"}
LABEL_VALUE: dict[str, Any] = {"type": parse_label, "metavar": "LABEL"}


def create_option(*declarations: str, **settings: Any) -> click.Option:
    """Return an option for `bind_option_group`. The arguments are those of `click.option`."""
    return click.Option(list(declarations), **settings)


def build_repeatable_settings(metavar: str, help: str) -> dict[str, Any]:
    """Return the keyword arguments of a text option that may be passed several times."""
    help += " May be repeated."
    return {"multiple": True, "type": parse_text, "metavar": metavar, "help": help}


def add_count_option(name: str, *, minimum: int, default: int, help: str) -> CommandDecorator:
    """Return a decorator that adds the integer option `name`."""
    help += f"  [default: {default}]"
    return click.option(name, type=click.IntRange(minimum), default=default, metavar="N", help=help)


def bind_option_group(
    argument_name: str,
    build_group: Callable[..., Any],
    *options: click.Parameter,
    consumed_arguments: Sequence[str] = (),
) -> CommandDecorator:
    """Return a decorator that adds `options` to a command and passes them as one argument.

    The command receives `build_group(**values)` as `argument_name`. The keys of `values` are the
    click names of `options`, so they must match the parameters of `build_group`.
    `consumed_arguments` names options and groups of outer decorators that also go to
    `build_group` instead of the command, if the command has them.
    """
    member_names = [*consumed_arguments, *(str(option.name) for option in options)]

    def decorate_command(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def invoke_command(**arguments: Any) -> Any:
            values = {name: arguments.pop(name) for name in member_names if name in arguments}
            return command(**arguments, **{argument_name: build_group(**values)})

        # Decorators apply from the bottom up, so click stores parameters in reverse order.
        inner_parameters = getattr(command, "__click_params__", [])
        vars(invoke_command)["__click_params__"] = [*inner_parameters, *reversed(options)]
        return invoke_command

    return decorate_command
