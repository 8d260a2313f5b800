"""The line structure of mail: header fields, MIME delimiters and mbox envelope lines.

These functions run once per message or MIME part and return Python objects, so they hold the GIL.
A field body is stripped and undecoded: a byte above 127 becomes a surrogate escape.

`levels` maps the boundary of each open multipart to its nesting level, from 0 for the outermost.
The key `EMPTY_LINE` makes an empty line a delimiter, as it is in message/delivery-status.
"""

from typing import Any

import cython
from cython.cimports.libc.string import memchr

Index: Any = cython.typedef(cython.Py_ssize_t)

EMPTY_LINE = b"\n"
# The level of the implicit delimiter at the end of the data, which closes every multipart.
END_LEVEL = -1

# Fields are truncated to this length. The standard library parses parameters and encoded-words in
# quadratic time, and no useful field is longer.
_MAX_FIELD_LENGTH = cython.declare(Index, 2**11)
_UTF8_BOM = cython.declare(bytes, b"\xef\xbb\xbf")


def find_from_lines(data: bytes) -> list[int]:
    """Return the offset of each line after the first that starts with "From "."""
    offsets = []
    position: Index = _find_byte(data, ord("F"), 0)
    while position < len(data):
        if position and data[position - 1] == ord("\n") and data.startswith(b"From ", position):
            offsets.append(position)
        position = _find_byte(data, ord("F"), position + 1)
    return offsets


def has_quoted_from(data: bytes) -> bool:
    """Return whether `data` contains ">From ". This is five times as fast as `in`."""
    position: Index = _find_byte(data, ord("F"), 0)
    while position < len(data):
        if position and data[position - 1] == ord(">") and data.startswith(b"From ", position):
            return True
        position = _find_byte(data, ord("F"), position + 1)
    return False


def parse_message_header(data: bytes, keys: dict[bytes, str]) -> tuple[dict[str, list[str]], int]:
    """Return the bodies of the selected fields by key, and the end offset of the header section.

    `keys` maps the lowercase name of each selected field to its key. The section is an optional
    byte order mark, and then any envelope lines, fields and continuation lines. Only LF ends a
    line, and white space may precede the colon of a field.
    """
    fields: dict[str, list[str]] = {}
    start: Index = len(_UTF8_BOM) if data.startswith(_UTF8_BOM) else 0
    end: Index
    name_end: Index
    colon: Index
    while start < len(data):
        end = _find_byte(data, ord("\n"), start)
        while end + 1 < len(data) and _is_blank(data[end + 1]):
            end = _find_byte(data, ord("\n"), end + 1)
        name_end = _skip_field_name(data, start)
        colon = name_end
        while colon < end and _is_blank(data[colon]):
            colon += 1
        if name_end > start and colon < end and data[colon] == ord(":"):
            key = keys.get(data[start:name_end].lower())
            if key is not None:
                body = _decode_body(data, colon + 1, min(end, colon + 1 + _MAX_FIELD_LENGTH))
                fields.setdefault(key, []).append(body)
        elif not (_is_blank(data[start]) or data.startswith((b"From ", b">From "), start)):
            break
        start = min(end + 1, len(data))
    return fields, start


def parse_part_header(
    data: bytes, start: Index, keys: dict[bytes, str], levels: dict[bytes, int], has_prefix: bool
) -> tuple[dict[str, str], bytes, int]:
    """Parse the header section of the MIME part at offset `start`, as `email.feedparser` does.

    Return the first body of each field in `keys`, a prefix of the payload, and the offset of the
    rest of the payload. The prefix is the last line of the section if that starts with "From "
    and is not the first line. `has_prefix` means that such a line precedes `start`.
    """
    fields: dict[str, str] = {}
    prefix = b""
    is_first_line: cython.bint = not has_prefix
    end: Index
    colon: Index
    while match_delimiter(data, start, levels) is None:
        end = _find_line_end(data, start)
        colon = _skip_field_name(data, start)
        if data.startswith(b"From ", start):
            prefix = b"" if is_first_line else data[start:end]
        elif _is_blank(data[start]):
            prefix = b""
        elif colon < end and data[colon] == ord(":"):
            prefix = b""
            while end < len(data) and _is_blank(data[end]):
                end = _find_line_end(data, end)
            key = keys.get(data[start:colon].lower())
            if key is not None and key not in fields:
                fields[key] = _decode_body(data, colon + 1, min(end, start + _MAX_FIELD_LENGTH))
        else:
            return fields, prefix, end if _is_line_terminator(data[start]) else start
        is_first_line = False
        start = end
    return fields, prefix, start


def find_delimiter(
    data: bytes, start: Index, levels: dict[bytes, int]
) -> tuple[int, int, int, bool]:
    """Return the first result of `match_delimiter` for the lines from offset `start`."""
    if not levels:
        start = len(data)
    while (delimiter := match_delimiter(data, start, levels)) is None:
        start = _find_line_end(data, start)
    return delimiter


@cython.ccall
def match_delimiter(
    data: bytes, start: Index, levels: dict[bytes, int]
) -> tuple[int, int, int, bool] | None:
    """Return (start, end, level, is_closing) if the line at `start` is a delimiter, or else None.

    If the line is a delimiter of two levels, the outer one applies (RFC 2046, section 5.1.2).
    """
    if start == len(data):
        return start, start, END_LEVEL, True
    if _is_line_terminator(data[start]) and EMPTY_LINE in levels:
        return start, _find_line_end(data, start), levels[EMPTY_LINE], False
    if data[start] != ord("-") or not data.startswith(b"--", start):
        return None
    end: Index = _find_line_end(data, start)
    boundary: bytes = data[start + 2 : end].rstrip(b" \t\r\n")
    level = levels.get(boundary)
    closed_level = levels.get(boundary[: len(boundary) - 2]) if boundary.endswith(b"--") else None
    if closed_level is not None and (level is None or closed_level < level):
        return start, end, closed_level, True
    return None if level is None else (start, end, level, False)


@cython.cfunc
def _decode_body(data: bytes, start: Index, end: Index) -> str:
    return data[start:end].decode("ascii", "surrogateescape").strip()


@cython.cfunc
@cython.exceptval(-1, check=False)
def _find_byte(data: bytes, byte: cython.int, start: Index) -> Index:
    """Return the offset of the first `byte` from `start`, or the length of `data`."""
    if not 0 <= start <= len(data):
        raise IndexError(f"start {start} is outside data of length {len(data)}.")
    # The check above bounds the search. memchr is ten times as fast as a loop.
    base: cython.p_const_char = data
    match = cython.cast(cython.p_const_char, memchr(base + start, byte, len(data) - start))
    return match - base if match else len(data)


@cython.cfunc
@cython.exceptval(-1, check=False)
def _find_line_end(data: bytes, position: Index) -> Index:
    """Return the offset after the next LF, CRLF or CR, or the length of `data`."""
    length: Index = len(data)
    while position < length and not _is_line_terminator(data[position]):
        position += 1
    if position + 1 < length and data[position] == ord("\r") and data[position + 1] == ord("\n"):
        position += 1
    return min(position + 1, length)


@cython.cfunc
@cython.exceptval(-1, check=False)
def _skip_field_name(data: bytes, position: Index) -> Index:
    """Return the offset after a run of printable ASCII without spaces or colons."""
    byte: cython.int
    while position < len(data):
        byte = data[position]
        if not ord("!") <= byte <= ord("~") or byte == ord(":"):
            break
        position += 1
    return position


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_blank(byte: cython.int) -> cython.bint:
    return byte == ord(" ") or byte == ord("\t")


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_line_terminator(byte: cython.int) -> cython.bint:
    return byte == ord("\n") or byte == ord("\r")
