"""Options that control tokenization, the vocabulary and semi-supervised training."""

from typing import Any

import click

from mnbcli.cli.options.builders import (
    FILE_VALUE,
    CommandDecorator,
    bind_option_group,
    create_option,
)
from mnbcli.cli.options.parsers import parse_text
from mnbcli.io.options import InputOptions
from mnbcli.io.paths import get_display_name
from mnbcli.utils.errors import MnbError
lazy from mnbcli.features.stop_words import normalize_stop_words
lazy from mnbcli.io.block_reader import read_entire_stream
lazy from mnbcli.io.errors import UnreadableFileError
lazy from mnbcli.io.text_stream import TextStream
lazy from mnbcli.training.options import TrainingOptions

add_encoder_option = click.option(
    "--encoder",
    type=parse_text,
    metavar="NAME",
    help="A pretrained sentence encoder for unlabelled rows: english, multilingual, a Hugging "
    "Face model name or a directory.",
)
add_classes_option = click.option(
    "--classes",
    **FILE_VALUE,
    help="Class names, one per line, or a table of class descriptions (label and text).",
)


def add_training_options(*extra_options: click.Parameter) -> CommandDecorator:
    """Return a decorator that adds the tokenizer and vocabulary options, as `training_options`."""
    return bind_option_group(
        "training_options",
        _build_training_options,
        *extra_options,
        create_option(
            "--ngrams", type=int, metavar="N", help="Count n-grams of 1 to N words.  [default: 1]"
        ),
        create_option("--binary/--no-binary", default=None, help="Count a word once per document."),
        create_option(
            "--min-count",
            type=int,
            default=1,
            metavar="N",
            help="Drop words that occur fewer than N times in total.",
        ),
        create_option(
            "--max-words", type=int, metavar="N", help="Keep only the N most frequent words."
        ),
        create_option("--stop-words", **FILE_VALUE, help="A UTF-8 file of words to ignore."),
        create_option("--keep-markup", is_flag=True, help="Do not strip HTML markup."),
    )


def _build_training_options(stop_words: str | None, **option_values: Any) -> TrainingOptions:
    """Return validated options, with the stop words read from the file at `stop_words`."""
    options = TrainingOptions(**option_values)
    options.validate_values()
    if stop_words is None:
        return options
    try:
        file_text = read_entire_stream(TextStream(stop_words, InputOptions())).decode()
    except UnreadableFileError, UnicodeDecodeError:
        file_name = get_display_name(stop_words)
        raise MnbError(
            f"The stop words in {file_name} are not UTF-8 text. Save the file as UTF-8."
        ) from None
    return options._replace(stop_words=normalize_stop_words([file_text]))
