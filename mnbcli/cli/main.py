"""The top-level command, and the one handler that maps errors to messages and exit statuses."""

import os
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import click
lazy from click.shell_completion import shell_complete

from mnbcli import __version__
from mnbcli.cli.messages import STDERR_DESCRIPTOR, write_stderr
from mnbcli.utils.errors import MnbError, UsageError

# isort: off
lazy from mnbcli.cli import train, predict, explain, evaluate, inspect, vectorize
lazy from mnbcli.cli import update, forget, merge, audit, label, themes, report

# The subcommands, in the order of --help. Calling a loader imports that subcommand's module.
COMMAND_LOADERS: dict[str, Callable[[], click.Command]] = {
    "train": lambda: train.train,
    "predict": lambda: predict.predict,
    "explain": lambda: explain.explain,
    "evaluate": lambda: evaluate.evaluate,
    "report": lambda: report.report,
    "inspect": lambda: inspect.inspect,
    "vectorize": lambda: vectorize.vectorize,
    "update": lambda: update.update,
    "forget": lambda: forget.forget,
    "merge": lambda: merge.merge,
    "audit": lambda: audit.audit,
    "label": lambda: label.label,
    "themes": lambda: themes.themes,
}
_COMPLETION_VARIABLE = "_MNBCLI_COMPLETE"


class _LazyGroup(click.Group):
    """A command group that imports only the requested subcommand."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the names of the subcommands without importing them."""
        return list(COMMAND_LOADERS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import and return the subcommand `cmd_name`, or None if it does not exist."""
        return COMMAND_LOADERS[cmd_name]() if cmd_name in COMMAND_LOADERS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """Resolve the subcommand as click does, and reject conflicting options."""
        name, command, command_arguments = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            _reject_conflicting_options(command, command_arguments)
        return name, command, command_arguments


def _reject_conflicting_options(command: click.Command, arguments: list[str]) -> None:
    """Raise UsageError if `arguments` has different values for a single-valued option.

    click would silently keep the last value. To see all values, the arguments are parsed with a
    copy of `command` in which every option is repeatable.
    """
    command_copy = click.Command(command.name, params=list(map(copy, command.params)))
    single_valued_options = [
        parameter
        for parameter in command_copy.params
        if isinstance(parameter, click.Option) and not parameter.multiple
    ]
    for option in single_valued_options:
        option.multiple = True
    parser = command_copy.make_parser(click.Context(command_copy, resilient_parsing=True))
    values_by_name, _, _ = parser.parse_args(list(arguments))
    for option in single_valued_options:
        values = values_by_name.get(str(option.name))
        if isinstance(values, list) and len(set(values)) > 1:
            names = " / ".join([option.opts[-1], *option.secondary_opts])
            problem = f"{names} was passed more than once, with different values."
            raise UsageError(problem, "Pass it once.")


@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    subcommand_metavar="COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="\b\nExample:\n  mnbcli train sample_data/articles.csv\n"
    "  mnbcli predict < sample_data/unlabelled.txt",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
@click.pass_context
def cli(context: click.Context) -> None:
    """Classify text with multinomial Naive Bayes."""
    if context.invoked_subcommand is None:
        write_stderr(context.get_help())
        context.exit(2)


def run_command_line(arguments: Sequence[str]) -> int:
    """Run mnbcli with `arguments`, which exclude the program name, and return the exit status."""
    _reserve_standard_descriptors()
    try:
        if instruction := os.environ.get(_COMPLETION_VARIABLE):
            return shell_complete(cli, {}, "mnbcli", _COMPLETION_VARIABLE, instruction)
        # cli.main() would treat a closed pipe as a failure, and print "Aborted!" for any EOFError.
        with cli.make_context("mnbcli", list(arguments)) as context:
            cli.invoke(context)
    except click.exceptions.Exit as exit_request:
        return exit_request.exit_code
    except BrokenPipeError:
        return 0
    except click.UsageError as error:
        command_path = error.ctx.command_path if error.ctx else "mnbcli"
        write_stderr(f"Error: {error.format_message()}\nSee `{command_path} --help`.")
        return 2
    except MnbError as error:
        write_stderr(f"Error: {error.message_template}")
        return error.exit_status
    except MemoryError:
        write_stderr("Error: out of memory. Try --jobs 1, a lower --ngrams, or a smaller input.")
        return 1
    except OSError as error:
        location = error.filename or "system call failed"
        write_stderr(f"Error: {location}: {error.strerror or error}.")
        return 1
    return 0


def _reserve_standard_descriptors() -> None:
    """Open the null device on any of stdin, stdout and stderr that is closed.

    Otherwise the next file to be opened would get that descriptor, and receive its output.
    """
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= STDERR_DESCRIPTOR:
        pass
    os.close(descriptor)
