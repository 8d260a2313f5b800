"""Reading of files that are parsed whole, with several files per block."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from mnbcli.features.batch import Batch, RowError
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.io import blocks
from mnbcli.io.archives import ArchiveMember
from mnbcli.io.block_reader import read_entire_stream
from mnbcli.io.blocks import Block, raise_on_invalid_rows
from mnbcli.io.byte_stream import PREFIX_BYTES
from mnbcli.io.errors import UnreadableFileError
from mnbcli.io.formats.registry import (
    FORMATS_BY_NAME,
    WHOLE_FILE_FORMAT,
    match_mail_format,
    sniff_document_format,
    sniff_mail_format,
)
from mnbcli.io.paths import get_display_name, get_extensions
from mnbcli.io.schema import InputSchema
from mnbcli.io.text_stream import TextStream, find_undecodable_lines, has_plain_start
from mnbcli.utils import limits
from mnbcli.utils.errors import MnbError
from mnbcli.utils.escaping import replace_surrogates
lazy from mnbcli.io.discovery import InputSource
lazy from mnbcli.io.formats.mail.text_extraction import build_text_buffer

# The memory charged per file besides its contents, which bounds a block of very small files.
_FILE_OVERHEAD_BYTES = 2**9
_MAX_SMALL_FILE_BYTES = 2**16

# The fields of `FileContents` as a plain tuple, which pickles several times faster.
type _FileTuple = tuple[Any, ...]


class FileContents(NamedTuple):
    """The unparsed contents of a file, or the error that prevented reading it."""

    path: str
    label: str | None
    data: bytes
    format_name: str = WHOLE_FILE_FORMAT.name
    error: MnbError | None = None


def iter_file_blocks(
    sources: Iterable[InputSource],
    open_stream: Callable[[str], TextStream],
    schema: InputSchema,
    max_rows: int,
) -> Iterator[Block]:
    """Yield blocks that each hold the contents of at most `max_rows` files.

    The files are read in this process, because the workers may run on other machines.
    """
    files: list[_FileTuple] = []
    buffered_bytes = 0
    parser = partial(_parse_files, schema)
    for source in sources:
        contents = _read_small_file(source, schema)
        if contents is None:
            # A mail client renames a message's file when it marks the message as seen.
            if source.is_maildir_message and not os.path.exists(source.path):
                continue
            with open_stream(source.path) as stream:
                contents = tuple(_read_file(source, stream, schema))
        files.append(contents)
        _, _, data, _, _ = contents
        buffered_bytes += len(data) + _FILE_OVERHEAD_BYTES
        if buffered_bytes >= blocks.TARGET_BLOCK_BYTES or len(files) >= max_rows:
            yield Block(parser, files)
            files = []
            buffered_bytes = 0
    if files:
        yield Block(parser, files)


def _read_small_file(source: InputSource, schema: InputSchema) -> _FileTuple | None:
    """Return what `_read_file` would for a small, plain file in a directory, or else None.

    It is faster, because it creates no stream.
    """
    path = source.path
    if not source.is_in_directory or isinstance(path, ArchiveMember) or get_extensions(path)[1]:
        return None
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            data = os.read(descriptor, min(_MAX_SMALL_FILE_BYTES, limits.MAX_DOCUMENT_BYTES))
            is_complete = not os.read(descriptor, 1)
        finally:
            os.close(descriptor)
    except OSError:
        return None
    if not (is_complete and has_plain_start(data)):
        return None
    file_format = source.file_format
    if source.is_format_assumed:
        prefix = data[:PREFIX_BYTES].decode("latin-1")
        file_format = match_mail_format(prefix, schema) or file_format
    if file_format is WHOLE_FILE_FORMAT and schema.options.requires_transcoding:
        return None
    return path, source.label, data, file_format.name, None


def _read_file(source: InputSource, stream: TextStream, schema: InputSchema) -> FileContents:
    """Read plain text transcoded to UTF-8, and any other format as undecoded bytes."""
    path = str(source.path)
    file_format = source.file_format
    if source.is_in_directory and source.is_format_assumed:
        sniffed_format = sniff_mail_format(stream, schema) or sniff_document_format(stream)
        file_format = sniffed_format or file_format
    try:
        data = read_entire_stream(
            stream if file_format is WHOLE_FILE_FORMAT else stream.byte_stream, file_format.is_mail
        )
    except UnreadableFileError as error:
        return FileContents(path, source.label, data=b"", error=error)
    return FileContents(path, source.label, data=data, format_name=file_format.name)


def _parse_files(schema: InputSchema, files: Sequence[_FileTuple], first_line_number: int) -> Batch:
    """Extract the documents of `files`. An unreadable file becomes one invalid row."""
    documents: list[Any] = []  # str or MailText
    ids: list[str] = []
    labels: list[str | None] = []
    row_errors: list[RowError] = []
    for path, label, data, format_name, file_error in files:
        extract_text = FORMATS_BY_NAME[format_name].text_extractor
        assert extract_text is not None
        source_name = get_display_name(path)
        try:
            file_documents = extract_text(data, source_name, schema)
        except UnreadableFileError as error:
            file_documents = [""]
            file_error = error
        except UnicodeDecodeError:
            file_documents = [""]
            encoding = schema.options.encoding
            _, file_error = find_undecodable_lines(data.splitlines(), source_name, 1, encoding)[0]
        if file_error:
            row_errors.append((len(documents), file_error))
        file_id = replace_surrogates(path)
        if len(file_documents) == 1:
            ids.append(file_id)
        else:
            ids += [f"{file_id}:{index + 1}" for index in range(len(file_documents))]
        labels += [label] * len(file_documents)
        documents += file_documents
    has_only_strings = set(map(type, documents)) <= {str}
    texts = TextBuffer.from_strings(documents) if has_only_strings else build_text_buffer(documents)
    label_cells = None if set(labels) <= {None} else [label or "" for label in labels]
    return Batch(
        documents=texts,
        labels=label_cells,
        ids=ids,
        row_errors=raise_on_invalid_rows(row_errors, schema.options.skip_bad),
    )
