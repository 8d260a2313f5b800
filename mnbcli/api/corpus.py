"""Files as an argument. An API function reads a `Corpus` as its command reads the files."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from mnbcli.api.arguments import (
    parse_optional_string,
    to_label_cell,
    validate_bool,
    validate_choice,
)
from mnbcli.features.label_sets import parse_label_cell
from mnbcli.features.labels import LabelConfig, serialize_cell
from mnbcli.io.formats.registry import INPUT_FORMATS
from mnbcli.io.inputs import InputReader
from mnbcli.io.options import (
    ENCODING_ERROR_HANDLERS,
    LABEL_SOURCES,
    InputOptions,
    parse_delimiter,
    parse_encoding,
    parse_label_separator,
    parse_punctuation_char,
)
from mnbcli.io.schema import InputRequirements, InputSchema, LabelRequirement, build_input_schema
from mnbcli.utils.errors import ArgumentTypeError, MnbError, WarningCallback
from mnbcli.utils.message_format import render_api_message
from mnbcli.utils.parallel.executor import ParallelConfig
from mnbcli.workflows.batches import WorkflowContext, load_batches

type Column = str | int
type Label = str | list[str] | None

_ARCHIVE_EXTENSION = ".zip"


def emit_warning(message: str) -> None:
    """Issue a workflow's `message` as a Python warning, with options named as arguments."""
    warnings.warn(render_api_message(message), stacklevel=2)


class Corpus:
    """Input files and the options for reading them, as returned by `mnbcli.read`.

    API functions stream the files. They are loaded into memory only by `texts`, `labels` and
    iteration, which yields (text, label) pairs.
    """

    def __init__(self, paths: Sequence[str], options: InputOptions) -> None:
        self.paths = paths
        self.options = options

    def create_reader(
        self, schema: InputSchema, warn: WarningCallback = emit_warning
    ) -> InputReader:
        """Return a reader of the files. `schema` must be built from `self.options`."""
        return InputReader(self.paths, (), schema, warn)

    @property
    def texts(self) -> list[str]:
        """The text of each valid row."""
        return [text for text, _ in self]

    @property
    def labels(self) -> list[Label]:
        """The label of each valid row: None if it has none, and a list with `multi_label`."""
        return [label for _, label in self]

    def __iter__(self) -> Iterator[tuple[str, Label]]:
        return iter(self._pairs)

    def __repr__(self) -> str:
        return f"<Corpus of {', '.join(self.paths)}>"

    @cached_property
    def _pairs(self) -> list[tuple[str, Label]]:
        label_config = LabelConfig.from_options(
            False, self.options.multi_label, self.options.label_separator
        )
        schema = build_input_schema(self.options, InputRequirements(LabelRequirement.OPTIONAL))
        blocks = self.create_reader(schema).iter_blocks()
        pairs: list[tuple[str, Label]] = []
        for _, batch in load_batches(blocks, WorkflowContext(ParallelConfig(1), emit_warning)):
            invalid_rows = set(batch.invalid_row_indices)
            for row, cell in enumerate(batch.mask_labels()):
                if row in invalid_rows:
                    continue
                labels = parse_label_cell(cell, label_config)
                label = labels[0] if labels and not label_config.is_multi_label else labels
                pairs.append((batch.get_text(row), label))
        return pairs


def read(
    path: str | os.PathLike[str],
    *more: str | os.PathLike[str],
    input_format: str | None = None,
    text_column: Column | Sequence[Column] = (),
    label_column: Column | Sequence[Column] = (),
    feature_column: Column | Sequence[Column] = (),
    id_column: Column | None = None,
    sheet: str | None = None,
    label: Any = None,
    label_from: str | None = None,
    multi_label: bool = False,
    label_separator: str | None = None,
    delimiter: str | None = None,
    no_input_header: bool = False,
    quotes: bool | None = None,
    quote_char: str | None = None,
    escape_char: str | None = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    skip_bad: bool = False,
) -> Corpus:
    """Return a reference to files, to pass to any function in place of texts or pairs.

    No file is read yet. A column is identified by its name, or by its number from 1.

    Parameters
    ----------
    path, *more : str or path-like
        Files or directories. "-" is standard input.
    input_format : str, optional
        The format, such as "csv", "jsonl" or "lines". By default it is detected.
    text_column : str, int or a list of them, optional
        The text columns. By default they are detected.
    label_column : str, int or a list of them, optional
        The label column, or several columns of 0 and 1 in multi-label input.
    feature_column : str, int or a list of them, optional
        Columns whose values are features in their own right.
    id_column : str or int, optional
        The column of row ids.
    sheet : str, optional
        The sheet of a workbook, or the array in a JSON object.
    label : str, number or a list of them, optional
        The label of every document.
    label_from : {"folder", "subfolder", "file"}, optional
        The component of each document's path that is its label.
    multi_label : bool, default False
        Whether a document may have several labels.
    label_separator : str, optional
        The character between the labels in a cell. By default it is inferred from "|;,".
    delimiter : str, optional
        The field delimiter of a delimited file. By default it is detected from the header.
    no_input_header : bool, default False
        Whether the first row is a document instead of a header.
    quotes : bool, optional
        Whether the quote character encloses fields, or is ordinary text.
    quote_char : str, optional
        The character that encloses fields, if it is not the double quote.
    escape_char : str, optional
        The character that escapes a following quote or delimiter.
    encoding : str, default "utf-8"
        The encoding of text files.
    encoding_errors : {"strict", "replace", "ignore", "backslashreplace"}, default "strict"
        How to handle bytes that cannot be decoded.
    skip_bad : bool, default False
        Whether an invalid row causes a warning instead of an error.

    Returns
    -------
    Corpus

    Raises
    ------
    MnbError
        If a path does not exist, or an option is invalid.
    """
    path_arguments = (path, *more)
    for argument in path_arguments:
        if not isinstance(argument, str | os.PathLike):
            raise ArgumentTypeError(
                f"A path must be a string or path-like, got {type(argument).__name__}.",
                "For a list of paths, pass *paths.",
            )
    format_names = [file_format.name for file_format in INPUT_FORMATS]
    options = InputOptions(
        input_format=validate_choice("input_format", input_format, format_names),
        text_columns=parse_column_argument(text_column),
        label_columns=parse_column_argument(label_column),
        feature_columns=parse_column_argument(feature_column),
        id_column=None if id_column is None else str(id_column),
        sheet=None if sheet is None else str(sheet),
        label=serialize_cell(to_label_cell(label), as_json=True) or None,
        label_from=validate_choice("label_from", label_from, LABEL_SOURCES),
        multi_label=validate_bool("multi_label", multi_label),
        label_separator=parse_optional_string(
            "label_separator", label_separator, parse_label_separator
        ),
        delimiter=parse_optional_string("delimiter", delimiter, parse_delimiter),
        no_input_header=validate_bool("no_input_header", no_input_header),
        quotes=None if quotes is None else validate_bool("quotes", quotes),
        quote_char=parse_optional_string("quote_char", quote_char, parse_punctuation_char),
        escape_char=parse_optional_string("escape_char", escape_char, parse_punctuation_char),
        encoding=parse_optional_string("encoding", encoding, parse_encoding) or "utf-8",
        encoding_errors=(
            validate_choice("encoding_errors", encoding_errors, ENCODING_ERROR_HANDLERS) or "strict"
        ),
        skip_bad=validate_bool("skip_bad", skip_bad),
    )
    paths = [os.fspath(argument) for argument in path_arguments]
    for input_path in paths:
        _validate_path(input_path)
    return Corpus(paths, options)


def get_input_options(data: object) -> InputOptions:
    """Return the options of a `Corpus`, or the default options for in-memory `data`."""
    return data.options if isinstance(data, Corpus) else InputOptions()


def parse_column_argument(columns: Any) -> tuple[str, ...]:
    """Return a column argument, which is None, one column or an iterable, as a tuple of strings."""
    if columns is None:
        return ()
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return tuple(map(str, columns))
    return (str(columns),)


def _validate_path(path: str) -> None:
    """Raise if `path` does not exist. For a member of a ZIP archive, check only the archive."""
    extension_index = path.lower().find(f"{_ARCHIVE_EXTENSION}/")
    file_path = path if extension_index < 0 else path[: extension_index + len(_ARCHIVE_EXTENSION)]
    if path != "-" and not os.path.exists(file_path):
        raise MnbError(f"There is no file or directory {path}.", "Check the path.")
