"""Options that control parallelism and verbosity, and the creation of the `Session`."""

from typing import Any

import click

from mnbcli.cli.options.builders import CommandDecorator, bind_option_group, create_option
from mnbcli.cli.session import Session
from mnbcli.utils import limits


def add_session_options(*, has_jobs: bool = True, has_scheduler: bool = False) -> CommandDecorator:
    """Return a decorator that adds --jobs, --scheduler and --quiet, and passes `session`.

    It must be the innermost decorator, because the session also takes the command's paths, texts,
    input options and output options.
    """
    options = []
    if has_jobs:
        jobs_option = create_option(
            "-j",
            "--jobs",
            type=click.IntRange(1, limits.MAX_JOBS),
            metavar="N",
            help="The number of worker processes.  [default: the available cores, at most 4]",
        )
        options.append(jobs_option)
    if has_scheduler:
        options.append(
            create_option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
        )
    options.append(
        create_option("-q", "--quiet", is_flag=True, help="Show no summary or progress bar.")
    )
    return bind_option_group(
        "session",
        _create_session,
        *options,
        consumed_arguments=("paths", "texts", "input_options", "output_options"),
    )


def _create_session(**arguments: Any) -> Session:
    """Return a session whose progress bar is erased when the command ends."""
    session = Session(**arguments)
    click.get_current_context().call_on_close(session.messages.clear_progress)
    return session
