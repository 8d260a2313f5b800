"""The registry of formats, and format selection by option, file extension or content."""

import os
from collections.abc import Sequence
from typing import Any

from mnbcli.io.compression import COMPRESSION_FORMATS
from mnbcli.io.errors import format_location
from mnbcli.io.formats.base import FileFormat
from mnbcli.io.formats.delimited import (
    COUNT_TABLE_FORMAT,
    CSV_FORMAT,
    TSV_FORMAT,
    iter_header_splits,
)
from mnbcli.io.formats.documents import DOCUMENT_FORMATS
from mnbcli.io.formats.json import JSON_FORMAT, JSON_LINES_FORMAT
from mnbcli.io.formats.lines import FASTTEXT_FORMAT, LINES_FORMAT
from mnbcli.io.formats.mail import MAIL_FORMAT, MBOX_FORMAT, is_incomplete_message
from mnbcli.io.formats.parquet import PARQUET_FORMAT
from mnbcli.io.formats.workbook import WORKBOOK_FORMAT
from mnbcli.io.paths import get_display_name, get_extensions
from mnbcli.io.record_formatter import RecordFormatter
from mnbcli.io.schema import InputSchema
from mnbcli.utils.errors import MnbError, UsageError
from mnbcli.utils.message_format import format_option, quote_text
lazy from mnbcli.io.block_reader import BlockReader
lazy from mnbcli.io.text_stream import TextStream

_SNIFF_BYTES = 2**12
_MAIL_HEADER_TIMEOUT_SECONDS = 0.5
_UTF8_BOM_AS_LATIN1 = "\xef\xbb\xbf"
# Extensions of formats that are not written. Others, such as .txt, .out or a date, imply no format.
_UNSUPPORTED_OUTPUT_EXTENSIONS = """
    gzip lzma lz lz4 lzo zstd br sz snappy z zip 7z rar tar tgz tbz tbz2 txz
    xlsm xlsb xls ods numbers doc docx odt rtf pages ppt pptx odp pdf ps epub tex
    xhtml xml svg yaml yml toml md png jpg jpeg gif webp
    arrow feather ipc orc avro db sqlite sqlite3 duckdb sql dbf mdb accdb
    joblib pkl pickle npy npz h5 hdf5 mat rds rdata sav dta arff msgpack bson
"""
# Formats of labelled data that are not read: (format name, conversion hint).
_UNSUPPORTED_INPUT_FORMATS = {
    ".arff": (
        "Weka's ARFF",
        "Pipe `sed '1,/^@data/Id' FILE` into mnbcli, with --no-input-header --quote-char single "
        "--escape-char backslash and the columns by number.",
    ),
    **dict.fromkeys(
        (".yml", ".yaml"),
        ("YAML", "Convert it to JSON or CSV. For Rasa, run `rasa data convert nlu -f json`."),
    ),
}


class _SparseRecordFormatter(RecordFormatter):
    """The formatter for svmlight and libsvm, which have no header."""

    has_columns = False


WHOLE_FILE_FORMAT: FileFormat[None] = FileFormat(
    "whole", text_extractor=lambda data, *_: [data.decode()]
)
HTML_FORMAT_NAME = "html"
# These are written only as annotated copies of input in the same format.
ANNOTATION_ONLY_FORMAT_NAMES = ("mail", "xlsm")
SPARSE_FORMAT_NAMES = ("svmlight", "libsvm")
# Magic bytes and sniffers are tried in this order.
INPUT_FORMATS: tuple[FileFormat[Any], ...] = (
    MBOX_FORMAT,
    MAIL_FORMAT,
    JSON_FORMAT,
    JSON_LINES_FORMAT,
    FASTTEXT_FORMAT,
    CSV_FORMAT,
    TSV_FORMAT,
    WORKBOOK_FORMAT,
    PARQUET_FORMAT,
    *DOCUMENT_FORMATS,
    LINES_FORMAT,
    WHOLE_FILE_FORMAT,
    COUNT_TABLE_FORMAT,
)
OUTPUT_FORMAT_NAMES = (
    "table",
    *(file_format.name for file_format in INPUT_FORMATS if file_format.formatter_class),
)
_ALL_FORMATS: tuple[FileFormat[Any], ...] = (
    *INPUT_FORMATS,
    FileFormat("svmlight", (".svmlight", ".svm"), formatter_class=_SparseRecordFormatter),
    FileFormat("libsvm", (".libsvm",), formatter_class=_SparseRecordFormatter),
    FileFormat(HTML_FORMAT_NAME, (".html", ".htm"), has_exclusive_extensions=True),
    FileFormat("table"),
)
FORMATS_BY_NAME = {file_format.name: file_format for file_format in _ALL_FORMATS}
_INPUT_FORMATS_BY_EXTENSION = {
    extension: file_format for file_format in INPUT_FORMATS for extension in file_format.extensions
}
_OUTPUT_FORMAT_NAMES_BY_EXTENSION = {
    extension.removeprefix("."): file_format.output_format_name or file_format.name
    for file_format in _ALL_FORMATS
    for extension in file_format.extensions
}


def get_declared_format(path: str, schema: InputSchema) -> FileFormat[Any] | None:
    """Return the format that the options or the extension of `path` specify, if any."""
    if schema.options.input_format:
        return FORMATS_BY_NAME[schema.options.input_format]
    file_format = _INPUT_FORMATS_BY_EXTENSION.get(get_extensions(path)[0])
    if file_format and file_format.is_mail and not schema.tokenizer_spec.has_mail_parsing:
        return None
    return file_format


def reject_unsupported_format(path: str, schema: InputSchema) -> None:
    """Raise if labels would have to be read from `path` and its format is ARFF or YAML."""
    extension = get_extensions(path)[0]
    if extension not in _UNSUPPORTED_INPUT_FORMATS or not schema.requires_label_column:
        return
    if schema.options.input_format or schema.options.label_from:
        return
    format_name, hint = _UNSUPPORTED_INPUT_FORMATS[extension]
    raise MnbError(
        f"{get_display_name(path)} is {format_name}, which is not a supported input format.", hint
    )


def sniff_format(
    stream: TextStream, block_reader: BlockReader, schema: InputSchema
) -> FileFormat[Any] | None:
    """Return the format detected from the first bytes of `stream`, without consuming them."""
    if binary_format := _match_magic_bytes(stream, INPUT_FORMATS):
        return binary_format
    # Mail is detected before decoding, because each message declares its own charsets.
    if mail_format := sniff_mail_format(stream, schema):
        return mail_format
    prefix = block_reader.peek_prefix(_SNIFF_BYTES).decode(errors="replace")
    for file_format in INPUT_FORMATS:
        if not file_format.is_mail and file_format.sniffer(prefix, schema):
            return file_format
    return None


def sniff_document_format(stream: TextStream) -> FileFormat[Any] | None:
    """Return the format in `DOCUMENT_FORMATS` whose magic bytes start `stream`, if any."""
    return _match_magic_bytes(stream, DOCUMENT_FORMATS)


def _match_magic_bytes(
    stream: TextStream, file_formats: Sequence[FileFormat[Any]]
) -> FileFormat[Any] | None:
    prefix = stream.byte_stream.peek_prefix()
    for file_format in file_formats:
        if prefix.startswith(file_format.magic_bytes):
            return file_format
    return None


def sniff_mail_format(stream: TextStream, schema: InputSchema) -> FileFormat[Any] | None:
    """Return the mbox or mail format if `stream` starts like one, or else None."""
    byte_stream = stream.byte_stream
    prefix = byte_stream.peek_prefix().decode("latin-1")
    # A script may write a message to a pipe one line at a time.
    while byte_stream.size_bytes is None and is_incomplete_message(prefix, schema):
        if len(prefix) >= _SNIFF_BYTES or not byte_stream.extend_prefix(
            _MAIL_HEADER_TIMEOUT_SECONDS
        ):
            break
        prefix = byte_stream.peek_prefix().decode("latin-1")
    return match_mail_format(prefix.removeprefix(_UTF8_BOM_AS_LATIN1), schema)


def match_mail_format(prefix: str, schema: InputSchema) -> FileFormat[Any] | None:
    """Return the mbox or mail format if `prefix`, decoded as Latin-1, starts like one."""
    for file_format in (MBOX_FORMAT, MAIL_FORMAT):
        if file_format.sniffer(prefix, schema):
            return file_format
    return None


def reject_ambiguous_header(block_reader: BlockReader, schema: InputSchema) -> None:
    """Raise if the first line of input that would be read as lines may be a table header.

    Otherwise the header would be classified, and the labels would be read as text.
    """
    lines = block_reader.peek_prefix(_SNIFF_BYTES).decode(errors="replace").splitlines()
    first_line = lines[0] if lines else ""
    if any(iter_header_splits(first_line, schema)):
        raise MnbError(
            f"{format_location(block_reader.stream.name, 1)}: "
            f"{quote_text(first_line.strip())} may be a table header.",
            f"Pass {format_option('input_format', CSV_FORMAT.name)}, or "
            f"{format_option('input_format', LINES_FORMAT.name)} if it is a document.",
        )


def create_formatter(
    format_name: str, has_header: bool = True, raw_cells: bool = False, is_file: bool = True
) -> RecordFormatter:
    """Return a formatter for `format_name`. `raw_cells` disables formula escaping."""
    formatter_class = FORMATS_BY_NAME[format_name].formatter_class or RecordFormatter
    should_escape_formulas = formatter_class.is_formula_escaping_required(is_file) and not raw_cells
    return formatter_class(format_name, has_header, should_escape_formulas)


def validate_text_output_path(path: str | None) -> None:
    """Raise if the extension of `path` implies a format that plain text must not be written as."""
    format_name = _OUTPUT_FORMAT_NAMES_BY_EXTENSION.get(get_output_extension(path), "tsv")
    if FORMATS_BY_NAME[format_name].has_exclusive_extensions:
        raise _make_unsupported_output_error(path)
    resolve_output_format(path, "tsv", ())


def resolve_output_format(
    path: str | None, requested_name: str | None, supported_names: Sequence[str]
) -> str | None:
    """Return `requested_name`, or else the format that the extension of `path` implies, if any.

    Raise if the extension conflicts with `requested_name`, or implies a format that is not among
    the command's `supported_names`.
    """
    extension = get_output_extension(path)
    implied_name = _OUTPUT_FORMAT_NAMES_BY_EXTENSION.get(extension)
    is_unsupported_extension = (
        extension in _UNSUPPORTED_OUTPUT_EXTENSIONS.split() and extension not in supported_names
    )
    is_compressed_twice = f".{extension}" in COMPRESSION_FORMATS
    if is_unsupported_extension or is_compressed_twice:
        raise _make_unsupported_output_error(path)
    if not implied_name:
        return requested_name or None
    is_overridden = requested_name and implied_name != HTML_FORMAT_NAME
    if implied_name not in supported_names and not is_overridden:
        raise _make_unsupported_output_error(path)
    if not requested_name or requested_name == implied_name:
        return implied_name
    if any(
        FORMATS_BY_NAME[name].has_exclusive_extensions for name in (requested_name, implied_name)
    ):
        raise UsageError(
            f"{format_option('format', requested_name)} "
            f"conflicts with the file extension .{extension}."
        )
    # libsvm is a variant of svmlight, so the extension refines the request.
    if (requested_name, implied_name) == SPARSE_FORMAT_NAMES:
        return implied_name
    return requested_name


def get_output_extension(path: str | None) -> str:
    """Return the lower-case extension, without its dot, that precedes any for compression."""
    stem, extension = os.path.splitext((path or "").lower())
    if extension in COMPRESSION_FORMATS:
        extension = os.path.splitext(stem)[1]
    return extension.removeprefix(".")


def _make_unsupported_output_error(path: str | None) -> UsageError:
    return UsageError(
        f"This output cannot be written as .{get_output_extension(path)}.",
        "Use .csv, .tsv or .jsonl, or pipe the output to a converter.",
    )
