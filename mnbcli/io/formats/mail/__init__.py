"""Internet mail (RFC 5322): one document per message, from a file, an mbox or a pipe."""

import re
from functools import partial
from itertools import pairwise

from mnbcli.features.batch import Batch
from mnbcli.io.blocks import Block
from mnbcli.io.errors import MessageSourceName
from mnbcli.io.formats.base import FileFormat, ReaderItems
from mnbcli.io.schema import InputSchema
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_option
lazy from mnbcli.io.block_reader import (
    BlockReader,
    ReaderContext,
    RowBoundaryFinder,
    read_entire_stream,
)
lazy from mnbcli.io.formats.layout import SourceLayout
lazy from mnbcli.io.formats.mail.annotator import create_annotator
lazy from mnbcli.io.formats.mail.text_extraction import (
    MailText,
    build_text_buffer,
    extract_mail_text,
)
lazy from mnbcli.kernels.mail_structure import find_from_lines

# A header field name: printable ASCII other than a colon.
_FIELD_NAME = r"[!-9;-~]++"
# One or more header fields, each with its folded continuation lines.
_HEADER_SECTION = rf"(?:{_FIELD_NAME}:[^\n]*+\n(?:[ \t][^\n]*+\n)*+)++"
# The envelope line, which precedes each message in an mbox or from a delivery agent: "From ", a
# sender and a date with a time. Thunderbird writes "From " alone.
_ENVELOPE_LINE = r"From (?:\S*+[^\n]{0,60}?[0-9]:[0-9][0-9][^\n]*+|\r?)\n"
# An envelope line followed by a header field or by a quoted envelope line. The envelope line is
# not sufficient, because some programs do not quote "From " in a message body.
_MESSAGE_START = rf"{_ENVELOPE_LINE}(?={_FIELD_NAME}:|>From )"

# Any one of these fields identifies a message.
_TRANSPORT_FIELDS = {"received", "return-path", "delivered-to", "message-id", "mime-version"}
# These fields also occur in ordinary text, so several are required.
_AUTHOR_FIELDS = {"from", "to", "subject", "date", "newsgroups"}
_MAX_FIELD_NAME_LENGTH = 120
_MBOX_PREFIX_BYTES = 2**12


def is_mbox(start: str, schema: InputSchema) -> bool:
    """Return whether an input that begins with the text `start` is an mbox."""
    return (
        schema.tokenizer_spec.has_mail_parsing
        and start.startswith("From ")
        and bool(re.match(_MESSAGE_START, start))
    )


def is_mail_message(start: str, schema: InputSchema) -> bool:
    """Return whether `start` begins with a header section that has enough mail fields."""
    if not schema.tokenizer_spec.has_mail_parsing or ":" not in start[:_MAX_FIELD_NAME_LENGTH]:
        return False
    header_section = re.match(_HEADER_SECTION, start)
    if not header_section:
        return False
    # The text before the colon on each line that is not a continuation.
    field_names = set(re.findall(r"(?m)^([^\s:]+):", header_section[0].lower()))
    if field_names & _TRANSPORT_FIELDS:
        return True
    next_line, line_end, _ = start[header_section.end() :].partition("\n")
    lacks_blank_line = bool(line_end and next_line.strip())
    min_field_count = 3 if lacks_blank_line else 2
    return "from" in field_names and len(field_names & _AUTHOR_FIELDS) >= min_field_count


def is_incomplete_message(start: str, schema: InputSchema) -> bool:
    """Return whether `start` has only header lines, and too few to identify a message."""
    return (
        ":" in start
        and bool(re.fullmatch(f"{_HEADER_SECTION}|{_ENVELOPE_LINE}", start))
        and schema.tokenizer_spec.has_mail_parsing
        and not is_mail_message(start, schema)
    )


def _find_message_offsets(data: bytes) -> list[int]:
    """Return the byte offset of each message in the mbox `data`, except the first."""
    offsets = find_from_lines(data)
    if not offsets:
        return []
    message_start = re.compile(_MESSAGE_START.encode())
    return [offset for offset in offsets if message_start.match(data, offset)]


def _split_mbox(data: bytes) -> list[bytes]:
    offsets = [0, *_find_message_offsets(data), len(data)]
    return [data[start:end] for start, end in pairwise(offsets)]


def _parse_block(schema: InputSchema, is_mbox_block: bool, data: bytes, line_number: int) -> Batch:
    messages = _split_mbox(data) if is_mbox_block else [data]
    labels = None if schema.options.label is None else [schema.options.label] * len(messages)
    texts = build_text_buffer([extract_mail_text(message, schema) for message in messages])
    return Batch(texts, labels, raw_records=messages)


def _read_mbox_source(context: ReaderContext) -> ReaderItems[None]:
    """Yield the layout of an mbox, and then blocks of whole messages."""
    stream = context.stream
    # Each MIME part declares its charset, so the undecoded bytes are read.
    block_reader = BlockReader(stream.byte_stream)
    block_reader.peek_prefix(_MBOX_PREFIX_BYTES)
    block_reader.buffer = block_reader.buffer.lstrip()
    if block_reader.buffer and not block_reader.buffer.startswith(b"From "):
        raise MnbError(
            f"{stream.name} is not an mbox: expected `From ` at the start.",
            f"For a single message, pass {format_option('input_format', MAIL_FORMAT.name)}.",
        )
    yield SourceLayout(("mail",), column_names=[], details=None, dialect=MBOX_FORMAT.name)
    boundary_finder = RowBoundaryFinder(
        find_last_row_end=lambda data: max(_find_message_offsets(data), default=0),
        count_lines=lambda data: len(_find_message_offsets(data)) + 1,
        unterminated_row_hint="",
    )
    stream.byte_stream.name = MessageSourceName(stream.name)
    parser = partial(_parse_block, context.schema, True)
    for raw_block in block_reader.iter_blocks(boundary_finder, context.max_block_rows):
        yield None if raw_block is None else Block(parser, *raw_block)


def _read_message_source(context: ReaderContext) -> ReaderItems[None]:
    """Yield the layout of a single message, and then its one block."""
    data = read_entire_stream(context.stream.byte_stream, is_mail=True)
    yield SourceLayout(("mail",), column_names=[], details=None)
    yield Block(partial(_parse_block, context.schema, False), data)


def _extract_message_texts(data: bytes, source_name: str, schema: InputSchema) -> list[MailText]:
    return [extract_mail_text(data, schema)]


def _extract_mbox_texts(data: bytes, source_name: str, schema: InputSchema) -> list[MailText]:
    return [extract_mail_text(message, schema) for message in _split_mbox(data)]


MAIL_FORMAT: FileFormat[None] = FileFormat(
    name="mail",
    extensions=(".eml",),
    reader=_read_message_source,
    annotator_factory=lambda target, _: create_annotator(target),
    text_extractor=_extract_message_texts,
    has_exclusive_extensions=True,
    is_mail=True,
    sniffer=is_mail_message,
)
MBOX_FORMAT: FileFormat[None] = MAIL_FORMAT._replace(
    name="mbox",
    extensions=(".mbox", ".mbx"),
    reader=_read_mbox_source,
    text_extractor=_extract_mbox_texts,
    output_format_name=MAIL_FORMAT.name,
    sniffer=is_mbox,
)
