"""Options that select the input and control how it is parsed."""

import click

from mnbcli.cli.options.builders import (
    PATH_TYPE,
    CommandDecorator,
    bind_option_group,
    build_repeatable_settings,
    create_option,
)
from mnbcli.cli.options.parsers import parse_label, parse_text
from mnbcli.io.formats.registry import INPUT_FORMATS
from mnbcli.io.options import (
    ENCODING_ERROR_HANDLERS,
    LABEL_SOURCES,
    InputOptions,
    parse_delimiter,
    parse_encoding,
    parse_label_separator,
    parse_punctuation_char,
)

add_paths_argument = click.argument("paths", nargs=-1, type=PATH_TYPE, metavar="[INPUT]...")
add_text_option = click.option(
    "--text", "texts", **build_repeatable_settings("TEXT", "A document.")
)

EXACT_LABELS_OPTION = create_option(
    "--exact-labels",
    is_flag=True,
    help="Do not normalize labels: match them exactly, including case.",
)
MULTI_LABEL_OPTION = create_option(
    "--multi-label", is_flag=True, help="Allow any number of labels per document."
)
LABEL_SEPARATOR_OPTION = create_option(
    "--label-separator",
    type=parse_label_separator,
    metavar="CHAR",
    help="The separator of the labels in a cell, if | ; and , are ambiguous.",
)
# Passes `label_flags`, the keyword arguments of `Session.build_label_config`.
add_label_flags = bind_option_group("label_flags", dict, EXACT_LABELS_OPTION, MULTI_LABEL_OPTION)


def add_secondary_input_option(name: str, help: str) -> CommandDecorator:
    """Return a decorator that adds `name`, a repeatable option whose values are input paths."""
    settings = build_repeatable_settings("INPUT", help)
    settings["type"] = PATH_TYPE
    return click.option(name, **settings)


def add_input_options(*extra_options: click.Parameter, has_label_options: bool) -> CommandDecorator:
    """Return a decorator that adds the options of `InputOptions`, passed as `input_options`."""
    format_names = [file_format.name for file_format in INPUT_FORMATS]
    return bind_option_group(
        "input_options",
        InputOptions,
        *extra_options,
        create_option(
            "--input-format",
            type=click.Choice(format_names),
            metavar="NAME",
            help=f"The input format, overriding the file extension: {', '.join(format_names)}.",
        ),
        *_create_column_options(),
        *(_create_label_options() if has_label_options else []),
        *_create_parsing_options(),
    )


def _create_column_options() -> list[click.Option]:
    return [
        create_option(
            "--text-column",
            "text_columns",
            **build_repeatable_settings("COLUMN", "A text column, by name or by number from 1."),
        ),
        create_option(
            "--label-column",
            "label_columns",
            multiple=True,
            type=parse_text,
            metavar="COLUMN",
            help="The label column. For multi-label data, repeat it for 0/1 indicator columns.",
        ),
        create_option(
            "--feature-column",
            "feature_columns",
            **build_repeatable_settings("COLUMN", "A column whose value is used as a feature."),
        ),
        create_option("--id-column", type=parse_text, metavar="COLUMN", help="The id column."),
        create_option(
            "--sheet",
            type=parse_text,
            metavar="NAME",
            help="The sheet of a workbook, or the array in a JSON object.",
        ),
    ]


def _create_label_options() -> list[click.Option]:
    return [
        create_option(
            "--label", type=parse_label, metavar="NAME", help="The label of every input document."
        ),
        create_option(
            "--label-from",
            type=click.Choice(LABEL_SOURCES),
            help="The path component to use as the label.",
        ),
        LABEL_SEPARATOR_OPTION,
    ]


def _create_parsing_options() -> list[click.Option]:
    return [
        create_option(
            "--delimiter",
            type=parse_delimiter,
            metavar="CHAR",
            help="The field delimiter. Comma, semicolon, tab and | are detected from the header.",
        ),
        create_option(
            "--no-input-header", is_flag=True, help="The first row is a document, not a header."
        ),
        create_option(
            "--quotes/--no-quotes",
            default=None,
            help='Whether " encloses fields, or is literal text.',
        ),
        create_option(
            "--quote-char",
            type=parse_punctuation_char,
            metavar="CHAR",
            help='The character that encloses fields, if not ".',
        ),
        create_option(
            "--escape-char",
            type=parse_punctuation_char,
            metavar="CHAR",
            help="The character that escapes a quote or delimiter.",
        ),
        create_option(
            "--encoding",
            type=parse_encoding,
            default="utf-8",
            metavar="NAME",
            help="The input encoding, such as cp1252 or utf-16.  [default: utf-8]",
        ),
        create_option(
            "--encoding-errors",
            type=click.Choice(ENCODING_ERROR_HANDLERS),
            default="strict",
            help="How to handle bytes that cannot be decoded.  [default: strict]",
        ),
        create_option("--skip-bad", is_flag=True, help="Report invalid rows and continue."),
    ]
