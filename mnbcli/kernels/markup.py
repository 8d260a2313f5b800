# cython: infer_types=True
"""A scanner for HTML tags, hidden content and character references.

`tests/reference.py` specifies them as regular expressions. Each `_match_*` function returns the
end of its construct at `start`, or 0 if there is none, and ignores the case of letters. Every scan
stops at the next "<", or at the next start of the same construct, so the total time is linear.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memchr

Index: Any = cython.typedef(cython.Py_ssize_t)
Bytes: Any = cython.typedef(cython.const[cython.uchar][::1])
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])
NameCodes: Any = cython.typedef(cython.const[uint64_t][::1])

# At six bits per character, a name fits in a uint64.
_MAX_NAME_LENGTH = cython.declare(cython.const[Index], 10)
_LOOKAHEAD_BYTES = cython.declare(cython.const[Index], 12)


def encode_tag_names(names: list[str]) -> np.ndarray:
    """Return the sorted codes of the lower-case element `names`, for `find_tags`."""
    encoded_names = [name.encode() for name in names]
    return np.array(sorted([_encode_name(name, 0, len(name)) for name in encoded_names]), np.uint64)


def find_candidate_texts(data: Bytes, text_ends: Indices) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the texts that may have a tag, and of those that may have a reference.

    `text_ends` is the position of each text's terminator.
    """
    mask_array = np.zeros((2, len(text_ends)), np.uint8)
    masks: cython.uchar[:, ::1] = mask_array
    text_start: Index = 0
    text: Index
    with cython.nogil:
        for text in range(len(text_ends)):
            end = text_ends[text]
            position = _find_byte(data, text_start, end, ord("<"))
            while position < end and not _may_start_tag(data, position + 1):
                position = _find_byte(data, position + 1, end, ord("<"))
            masks[0, text] = position < end
            position = _find_byte(data, text_start, end, ord("&"))
            while position < end and not _may_start_reference(data, position + 1):
                position = _find_byte(data, position + 1, end, ord("&"))
            masks[1, text] = position < end
            text_start = end + 1
    return mask_array[0].nonzero()[0], mask_array[1].nonzero()[0]


def find_tags(
    data: Bytes,
    text_ends: Indices,
    text_indices: Indices,
    name_codes: NameCodes,
    includes_hidden_content: cython.bint,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint32 starts and lengths of the tags with `name_codes` in the selected texts.

    `includes_hidden_content` adds styles, scripts, comments, declarations, and the tags of
    Microsoft Office's namespaces.
    """
    start_array = np.empty(len(data) // 3 + 1, np.uint32)
    length_array = np.empty(len(data) // 3 + 1, np.uint32)
    starts: uint32_t[::1] = start_array
    lengths: uint32_t[::1] = length_array
    count: Index = 0
    index: Index
    for index in range(len(text_indices)):
        text_index = text_indices[index]
        text_start = text_ends[text_index - 1] + 1 if text_index else 0
        # The slice ends every match at the end of the text.
        text: Bytes = data[text_start : text_ends[text_index]]
        with cython.nogil:
            position = _find_byte(text, 0, len(text), ord("<"))
            while position < len(text):
                end = _match_tag(text, position + 1, name_codes, includes_hidden_content)
                if not end and includes_hidden_content:
                    end = _match_hidden_content(text, position + 1)
                if end:
                    starts[count] = text_start + position
                    lengths[count] = end - position
                    count += 1
                position = _find_byte(text, end or position + 1, len(text), ord("<"))
    return start_array[:count], length_array[:count]


def find_references(
    data: Bytes, text_ends: Indices, text_indices: Indices
) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint32 starts and lengths of the character references in the selected texts."""
    start_array = np.empty(len(data) // 4 + 1, np.uint32)
    length_array = np.empty(len(data) // 4 + 1, np.uint32)
    starts: uint32_t[::1] = start_array
    lengths: uint32_t[::1] = length_array
    count: Index = 0
    index: Index
    with cython.nogil:
        for index in range(len(text_indices)):
            text_index = text_indices[index]
            text_start = text_ends[text_index - 1] + 1 if text_index else 0
            text_end = text_ends[text_index]
            position = _find_byte(data, text_start, text_end, ord("&"))
            while position < text_end:
                end = _match_reference(data, position + 1)
                if position < end <= text_end:
                    starts[count] = position
                    lengths[count] = end - position
                    count += 1
                position = _find_byte(data, position + 1, text_end, ord("&"))
    return start_array[:count], length_array[:count]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _may_start_tag(data: Bytes, start: Index) -> cython.bint:
    # In an email address, "@" or "." follows the name.
    return _get_byte(data, start) in b"/!?" or (
        _is_letter(_get_byte(data, start))
        and _get_byte_after_name(data, start) in b" \t\r\n\f/>:\0"
    )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _may_start_reference(data: Bytes, start: Index) -> cython.bint:
    return _get_byte(data, start) == ord("#") or _get_byte_after_name(data, start) in b";\0"


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _get_byte_after_name(data: Bytes, start: Index) -> cython.uchar:
    """Return the first byte that is not alphanumeric, or 0 if none is within the lookahead."""
    end = _skip_alphanumerics(data, start, _LOOKAHEAD_BYTES)
    return _get_byte(data, end) if end - start < _LOOKAHEAD_BYTES else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _match_tag(
    text: Bytes, start: Index, name_codes: NameCodes, includes_namespaces: cython.bint
) -> Index:
    """Match an opening or closing tag, after its "<"."""
    if _get_byte(text, start) == ord("/"):
        start += 1
    end = _skip_alphanumerics(text, start, _MAX_NAME_LENGTH)
    if _get_byte(text, end) == ord(":") and includes_namespaces:
        is_letter_prefix: cython.bint = end == start + 1 and _get_byte(text, start) in b"ovwmxOVWMX"
        if not is_letter_prefix and not _match_literal(text, start, b"st1:"):
            return 0
        start = end = end + 1
        while _is_letter(_get_byte(text, end)):
            end += 1
        return _match_tag_end(text, end) if end > start else 0
    code = _encode_name(text, start, end)
    low: Index = 0
    high = len(name_codes)
    while low < high:
        middle = (low + high) >> 1
        if name_codes[middle] == code:
            return _match_tag_end(text, end)
        if name_codes[middle] < code:
            low = middle + 1
        else:
            high = middle
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _match_tag_end(text: Bytes, start: Index) -> Index:
    """Match what follows a tag's name. Attributes need "=", or `a <b and c> d` would have a tag."""
    position = _skip_whitespace(text, start)
    end = _match_literal(text, position, b">") or _match_literal(text, position, b"/>")
    if end or position == start:
        return end
    end = _match_literal(text, start + 1, b"nowrap>") or _match_literal(
        text, start + 1, b"noshade>"
    )
    if end:
        return end
    while position < len(text) and _get_byte(text, position) not in b"<>=":
        position += 1
    if _get_byte(text, position) != ord("="):
        return 0
    while position < len(text) and _get_byte(text, position) not in b"<>":
        quote = _get_byte(text, position)
        position += 1
        if quote in b"\"'":
            end = position
            while (
                end < len(text)
                and _get_byte(text, end) != quote
                and _get_byte(text, end) != ord("<")
            ):
                end += 1
            if _get_byte(text, end) == quote:
                position = end + 1
    return _match_literal(text, position, b">")


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _match_hidden_content(text: Bytes, start: Index) -> Index:
    """Match a style, a script, a comment or a declaration, after its "<"."""
    if _match_literal(text, start, b"style"):
        return _match_raw_text_element(text, start, b"style")
    if _match_literal(text, start, b"script"):
        return _match_raw_text_element(text, start, b"script")
    position = _match_literal(text, start, b"!--")
    if position:
        while position < len(text) and not _match_literal(text, position, b"<!--"):
            if _match_literal(text, position, b"-->"):
                return position + 3
            position += 1
        return 0
    position = (
        _match_literal(text, start, b"!doctype")
        or _match_literal(text, start, b"?xml")
        or _match_literal(text, start, b"![if")
        or _match_literal(text, start, b"![endif")
    )
    if not position:
        return 0
    while position < len(text) and _get_byte(text, position) not in b"<>":
        position += 1
    return _match_literal(text, position, b">")


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _match_raw_text_element(text: Bytes, start: Index, name: cython.p_const_char) -> Index:
    """Match the element `name` with its content, if its next tag is the closing one."""
    position = _match_tag_end(text, _match_literal(text, start, name))
    if not position:
        return 0
    while True:
        position = _find_byte(text, position, len(text), ord("<")) + 1
        if position > len(text) or _match_literal(text, position, name):
            return 0
        if _get_byte(text, position) == ord("/"):
            name_end = _match_literal(text, position + 1, name)
            if name_end:
                return _match_literal(text, _skip_whitespace(text, name_end), b">")


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _match_reference(data: Bytes, start: Index) -> Index:
    """Match a name, a decimal number or a hexadecimal number and ";", after the "&"."""
    if _is_letter(_get_byte(data, start)):
        end = _skip_alphanumerics(data, start, 32)
        start += 1  # a name has at least two characters
    elif _match_literal(data, start, b"#x"):
        start = end = start + 2
        while end - start < 6 and _get_byte(data, end) in b"0123456789abcdefABCDEF":
            end += 1
    elif _get_byte(data, start) == ord("#"):
        start = end = start + 1
        while end - start < 7 and _is_digit(_get_byte(data, end)):
            end += 1
    else:
        return 0
    return _match_literal(data, end, b";") if end > start else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _encode_name(data: Bytes, start: Index, end: Index) -> uint64_t:
    """Pack an alphanumeric name. Letters of either case are 1 to 26, and digits 48 to 57."""
    code: uint64_t = 0
    position: Index
    for position in range(start, end):
        byte = _get_byte(data, position)
        code = code << 6 | (byte & 0x1F if _is_letter(byte) else byte)
    return code


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _find_byte(data: Bytes, start: Index, end: Index, byte: cython.int) -> Index:
    """Return the first position of `byte` from `start`, or `end` if it does not occur before."""
    if start >= end:
        return end
    # Indexing the first and the last byte checks the bounds of the search.
    first = cython.address(data[start])
    match = memchr(first, byte, cython.address(data[end - 1]) - first + 1)
    return start + (cython.cast(cython.p_uchar, match) - first) if match else end


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _match_literal(data: Bytes, start: Index, literal: cython.p_const_char) -> Index:
    length: Index = 0
    while literal[length]:
        byte = _get_byte(data, start + length)
        if (byte | 0x20 if _is_letter(byte) else byte) != literal[length]:
            return 0
        length += 1
    return start + length


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _skip_alphanumerics(data: Bytes, start: Index, max_length: Index) -> Index:
    end = start
    while end - start < max_length and (
        _is_letter(_get_byte(data, end)) or _is_digit(_get_byte(data, end))
    ):
        end += 1
    return end


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _skip_whitespace(data: Bytes, position: Index) -> Index:
    while _get_byte(data, position) in b" \t\n\r\v\f":
        position += 1
    return position


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_letter(byte: cython.int) -> cython.bint:
    return ord("a") <= byte | 0x20 <= ord("z")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_digit(byte: cython.int) -> cython.bint:
    return ord("0") <= byte <= ord("9")


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _get_byte(data: Bytes, position: Index) -> cython.uchar:
    """Return the byte at `position`, or 0 outside the data."""
    return data[position] if 0 <= position < len(data) else 0
