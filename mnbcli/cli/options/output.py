"""Options that control where results are written, and in which format."""

from functools import partial

import click

from mnbcli.cli.options.builders import (
    FILE_VALUE,
    CommandDecorator,
    bind_option_group,
    create_option,
)
from mnbcli.cli.session import OutputOptions
from mnbcli.io.formats.registry import OUTPUT_FORMAT_NAMES


def add_output_options(*extra_formats: str) -> CommandDecorator:
    """Return a decorator that adds the options of `OutputOptions`, passed as `output_options`.

    `extra_formats` are the formats that the command supports beyond the common ones.
    """
    supported_formats = (*OUTPUT_FORMAT_NAMES, *extra_formats)
    return bind_option_group(
        "output_options",
        partial(OutputOptions, supported_formats=supported_formats),
        create_option(
            "-o", "--output", "path", **FILE_VALUE, help="Write to this file instead of stdout."
        ),
        create_option(
            "--format",
            type=click.Choice(supported_formats),
            help="[default: the file extension of -o, else table on a terminal, else tsv]",
        ),
        create_option(
            "--no-output-header", is_flag=True, help="Omit the header row of TSV and CSV."
        ),
        create_option("--raw-cells", is_flag=True, help="Do not prefix formula-like cells with '."),
    )
