"""Splitting of a message into header fields and MIME parts, tolerant of malformed messages.

The parts are those that `email.parser` finds. That parser is not used, because it calls a Python
function for each line and each enclosing multipart.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from mnbcli.io.formats.mail.decoding import build_email_message
from mnbcli.kernels import mail_structure
from mnbcli.utils import limits

_CONTENT_FIELDS = ("content-type", "content-transfer-encoding", "content-disposition")
# The entries that the `field_keys` of `parse_message` must include.
CONTENT_FIELD_KEYS = {name.encode(): name for name in _CONTENT_FIELDS}
_PART_FIELD_KEYS = {**CONTENT_FIELD_KEYS, b"from": "from", b"subject": "subject"}
_DEFAULT_CONTENT_TYPE = "text/plain"
# "From " at the start of a line, quoted with one or more ">" by an mbox writer.
_QUOTED_FROM = re.compile(rb"\n>+From ")


class MimePart(NamedTuple):
    """A node of the MIME tree.

    Attributes:
        fields: The undecoded bodies of the Content-*, From and Subject fields, by lowercase name.
        content_type: The lowercase type and subtype.
        payload: The undecoded body of a leaf, or None if the part contains other parts.
    """

    fields: dict[str, str]
    content_type: str
    payload: bytes | None


class ParsedMessage(NamedTuple):
    """The header fields and MIME parts of a message.

    Attributes:
        header_fields: The undecoded bodies of the selected top-level fields, by key.
        parts: The MIME tree in pre-order. Its root has only Content-* fields.
    """

    header_fields: dict[str, list[str]]
    parts: list[MimePart]


def parse_message(data: bytes, field_keys: dict[bytes, str]) -> ParsedMessage:
    """Split the message `data`. `field_keys` maps each selected lowercase field name to a key.

    A message whose MIME structure cannot be parsed, or exceeds the limits, has one part, which
    holds the whole body.
    """
    # Undo what a mailbox may change, so that a message always yields the same tokens.
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")
    if mail_structure.has_quoted_from(data):
        data = _QUOTED_FROM.sub(b"\nFrom ", data)
    header_fields, header_end = mail_structure.parse_message_header(data, field_keys)
    body_start = header_end + 1 if data.startswith(b"\n", header_end) else header_end
    body = data[body_start:]

    fields = {name: header_fields[name][0] for name in _CONTENT_FIELDS if name in header_fields}
    content_type = _get_content_type(fields, _DEFAULT_CONTENT_TYPE)
    if content_type.startswith(("multipart/", "message/")):
        header = f"content-type: {fields['content-type']}\n\n".encode("ascii", "surrogateescape")
        with suppress(ValueError, TypeError):
            parts = list(islice(_PartReader(header + body).iter_parts(), limits.MAX_MIME_PARTS + 1))
            if len(parts) <= limits.MAX_MIME_PARTS:
                return ParsedMessage(header_fields, parts)
    return ParsedMessage(header_fields, [MimePart(fields, content_type, body)])


def _get_content_type(fields: dict[str, str], default_type: str) -> str:
    """Return the lowercase type and subtype. An invalid one means text/plain (RFC 2045)."""
    if "content-type" not in fields:
        return default_type
    content_type = fields["content-type"].partition(";")[0].strip().lower()
    return content_type if content_type.count("/") == 1 else _DEFAULT_CONTENT_TYPE


def _get_boundary(fields: dict[str, str]) -> bytes | None:
    """Return the boundary of a multipart, or None if it has none that can match a line."""
    if "boundary" not in fields["content-type"].lower():
        return None
    boundary = build_email_message(fields).get_boundary()
    if boundary is not None:
        with suppress(UnicodeEncodeError):
            return boundary.encode("ascii", "surrogateescape")
    return None


class _Container(NamedTuple):
    """An open part whose children are separated by delimiter lines."""

    boundary: bytes
    child_type: str  # the default content type of a child
    depth: int  # in the MIME tree, which also counts message/* parts


class _PartReader:
    """A single pass over a composite message, with a stack of the open containers."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0
        self._containers: list[_Container] = []
        self._levels: dict[bytes, int] = {}  # the index of each container, by boundary

    def iter_parts(self) -> Iterator[MimePart]:
        """Yield the parts in pre-order. Raise ValueError if they are nested too deeply."""
        default_type = _DEFAULT_CONTENT_TYPE
        depth = 0
        prefix = b""
        while depth <= limits.MAX_MIME_DEPTH:
            fields, prefix, self._position = mail_structure.parse_part_header(
                self._data, self._position, _PART_FIELD_KEYS, self._levels, bool(prefix)
            )
            content_type = _get_content_type(fields, default_type)
            if content_type.startswith("message/"):
                yield MimePart(fields, content_type, None)
                default_type = _DEFAULT_CONTENT_TYPE
                if content_type == "message/delivery-status":
                    self._open_container(_Container(mail_structure.EMPTY_LINE, default_type, depth))
                depth += 1
                continue
            if content_type.startswith("multipart/"):
                payload = self._read_preamble(fields, content_type, depth)
                yield MimePart(fields, content_type, None if payload is None else prefix + payload)
                has_next_part = self._skip_to_next_part()
            else:
                payload, has_next_part = self._read_leaf(prefix)
                yield MimePart(fields, content_type, payload)
            if not has_next_part:
                return
            default_type = self._containers[-1].child_type
            depth = self._containers[-1].depth + 1
            prefix = b""
        raise ValueError(f"MIME parts are nested more than {limits.MAX_MIME_DEPTH} deep.")

    def _open_container(self, container: _Container) -> None:
        """Push `container`, unless an outer one has its boundary and so takes its delimiters."""
        if container.boundary not in self._levels:
            self._levels[container.boundary] = len(self._containers)
            self._containers.append(container)

    def _close_containers(self, first_level: int) -> None:
        while len(self._containers) > first_level:
            del self._levels[self._containers.pop().boundary]

    def _read_to_delimiter(self) -> bytes:
        start = self._position
        self._position, *_ = mail_structure.find_delimiter(self._data, start, self._levels)
        return self._data[start : self._position]

    def _match_delimiter(self) -> tuple[int, int, int, bool] | None:
        return mail_structure.match_delimiter(self._data, self._position, self._levels)

    def _read_preamble(self, fields: dict[str, str], content_type: str, depth: int) -> bytes | None:
        """Open a multipart. Return its preamble if it has no children, or else None."""
        level = len(self._containers)
        if (boundary := _get_boundary(fields)) is not None:
            is_digest = content_type == "multipart/digest"
            child_type = "message/rfc822" if is_digest else _DEFAULT_CONTENT_TYPE
            self._open_container(_Container(boundary, child_type, depth))
        preamble = self._read_to_delimiter()
        delimiter = self._match_delimiter()
        has_children = delimiter is not None and delimiter[2:] == (level, False)
        return None if has_children else preamble

    def _read_leaf(self, prefix: bytes) -> tuple[bytes, bool]:
        """Return the payload that starts with `prefix`, and the result of `_skip_to_next_part`."""
        payload = prefix + self._read_to_delimiter()
        multipart_level = len(self._containers) - 1
        if self._levels.get(mail_structure.EMPTY_LINE) == multipart_level:
            multipart_level -= 1
        has_next_part = self._skip_to_next_part()
        next_level = len(self._containers) - 1 if has_next_part else 0
        if next_level <= multipart_level:
            # A child of a multipart ends here. Its last line end belongs to the delimiter.
            payload = payload.removesuffix(b"\n").removesuffix(b"\r")
        return payload, has_next_part

    def _skip_to_next_part(self) -> bool:
        """Skip delimiters and epilogues, and return whether another part follows."""
        while True:
            _, self._position, level, is_closing = mail_structure.find_delimiter(
                self._data, self._position, self._levels
            )
            if level == mail_structure.END_LEVEL:
                return False
            self._close_containers(level if is_closing else level + 1)
            if is_closing:
                continue
            delimiter = self._match_delimiter()
            if self._containers[level].boundary == mail_structure.EMPTY_LINE:
                # An empty line at the end of a delivery status starts no part.
                if delimiter is None or delimiter[2] == level:
                    return True
                continue
            # Consecutive delimiters of one multipart have no part between them.
            while delimiter is not None and delimiter[2] == level:
                self._position = delimiter[1]
                delimiter = self._match_delimiter()
            return True
