"""Annotated copies of mail: the X-Mnb-* header fields are set, and all other bytes are kept."""

import re
from base64 import b64encode
from collections.abc import Iterable
from functools import partial

from mnbcli.features.batch import Batch
from mnbcli.io.formats.annotation import AnnotationFields, AnnotationTarget, Annotator
from mnbcli.io.record_formatter import format_float

_PREDICTION_FIELD_NAMES = b"X-Mnb-Label", b"X-Mnb-Confidence", b"X-Mnb-Status", b"X-Mnb-Model"
# An existing prediction field, with its folded continuation lines.
_PREDICTION_FIELD = re.compile(
    rb"(?im)^X-Mnb-(?:Label|Confidence|Status|Model)[ \t]*:.*\n?(?:[ \t].*\n?)*+"
)
# An optional UTF-8 byte order mark and an optional mbox envelope line.
_MESSAGE_PREFIX = re.compile(rb"(?:\xef\xbb\xbf)?(?:From .*\n)?")
# Zero or more lines that begin with white space. Repetition of a group is possessive, because
# the backtracking state would take 250 bytes per line.
_CONTINUATION_LINES = re.compile(rb"(?:[ \t].*\n)*+")
# The empty line that ends the header section. In a message with LF line ends, procmail treats a
# line of only CR as a header line, so a forged field could follow it. Such a line therefore ends
# the section only if an adjacent line also ends in CRLF, or no complete line follows.
_HEADER_SECTION_END = re.compile(rb"(?m)^\n|(?<=\r\n)\r\n|^\r\n(?=.*\r\n|.*\Z)")
# RFC 5322 limits a line to 998 characters, including the field name.
_UNENCODED_LENGTH_LIMIT = 900
# RFC 2047 limits an encoded-word to 75 bytes, and a character takes up to four before base64.
_CHARACTERS_PER_ENCODED_WORD = 9


def add_prediction_headers(message: bytes, values: Iterable[str]) -> bytes:
    """Return `message` with new prediction fields in place of any that it has.

    `values` are the label, the confidence, the status and, optionally, the model. The fields are
    inserted first, because some programs stop parsing the header section at a malformed line.
    """
    header_start = _get_match_end(_MESSAGE_PREFIX, message)
    first_line = message[header_start:].partition(b"\n")[0]
    line_end = b"\r\n" if first_line.endswith(b"\r") else b"\n"
    empty_line = _HEADER_SECTION_END.search(message, header_start)
    header_end = empty_line.start() if empty_line else len(message)
    header_section = _PREDICTION_FIELD.sub(b"", message[header_start:header_end])
    # Leading continuation lines stay first: otherwise they would continue the last new field.
    insertion_offset = _get_match_end(_CONTINUATION_LINES, header_section)
    prediction_fields = b"".join(
        name + b": " + _encode_field_body(value, line_end) + line_end
        for name, value in zip(_PREDICTION_FIELD_NAMES, values, strict=False)
    )
    return (
        message[:header_start]
        + header_section[:insertion_offset]
        + prediction_fields
        + header_section[insertion_offset:]
        + message[header_end:]
    )


def _get_match_end(pattern: re.Pattern[bytes], data: bytes) -> int:
    """Return the length of the prefix of `data` that matches `pattern`, or 0."""
    match = pattern.match(data)
    return match.end() if match else 0


def _encode_field_body(value: str, line_end: bytes) -> bytes:
    """Encode `value` as folded RFC 2047 encoded-words, unless it is short, printable ASCII."""
    is_printable_ascii = value.isascii() and value.isprintable()
    if is_printable_ascii and "=?" not in value and len(value) < _UNENCODED_LENGTH_LIMIT:
        return value.encode()
    encoded_words = (
        b"=?utf-8?B?%s?=" % b64encode(value[start : start + _CHARACTERS_PER_ENCODED_WORD].encode())
        for start in range(0, len(value), _CHARACTERS_PER_ENCODED_WORD)
    )
    return (line_end + b" ").join(encoded_words)


def _format_batch(fields: AnnotationFields, batch: Batch) -> bytes:
    """Return the messages of `batch` that `fields` selects, with their prediction fields."""
    labels, confidences, statuses, _, _, *model_columns = (
        column.to_list() for column in fields.columns
    )
    messages: list[bytes] = batch.get_raw_records(list)
    predictions = zip(
        fields.row_indices.tolist(), labels, confidences, statuses, *model_columns, strict=True
    )
    return b"".join(
        add_prediction_headers(
            messages[row_index], (label or "", format_float(confidence), *status_and_model)
        )
        for row_index, label, confidence, *status_and_model in predictions
    )


def _write_chunks(target: AnnotationTarget, chunks: Iterable[bytes]) -> None:
    """Write `chunks` of messages, so that each begins on a new line."""
    separator = b""
    for chunk in filter(None, chunks):
        target.sink.write(separator + chunk)
        separator = b"" if chunk.endswith(b"\n") else b"\n"


def create_annotator(target: AnnotationTarget) -> Annotator:
    """Return the annotator that writes messages with prediction fields to `target`."""
    return Annotator(_format_batch, partial(_write_chunks, target))
