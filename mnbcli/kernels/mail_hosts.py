"""The terms for the host names, addresses and links in a mail message.

Each function adds its terms, in order and with `prefix` prepended, as keys of the dict `terms`.
They run once per field or MIME part and create strings, so they hold the GIL.

A host of an address or a link has two to nine labels of 1 to 63 letters, digits and hyphens.
"""

from typing import Any

import cython

Index: Any = cython.typedef(cython.Py_ssize_t)
Character: Any = cython.typedef(cython.Py_UCS4)

_MAX_HOST_LENGTH = cython.declare(Index, 253)
_MAX_LABEL_LENGTH = cython.declare(Index, 63)
_MAX_LABEL_COUNT = cython.declare(Index, 9)
_MAX_PARENT_LABEL_COUNT = cython.declare(Index, 3)
_IPV4_LABEL_COUNT = cython.declare(Index, 4)
_MAX_LOCAL_PART_LENGTH = cython.declare(Index, 64)
_MAX_USER_INFO_LENGTH = cython.declare(Index, 200)


def add_host_name_terms(terms: dict[str, object], prefix: str, text: str) -> None:
    """Add each run of letters, digits, hyphens and dots that ends with a letter, as a host."""
    start: Index
    end: Index
    dot: Index = text.find(".")
    while dot >= 0:
        start = dot
        while start and _is_label_character(text[start - 1]):
            start -= 1
        end = dot + 1
        while end < len(text) and (_is_label_character(text[end]) or text[end] == "."):
            end += 1
        if _is_letter(text[end - 1]):
            _add_host_terms(terms, prefix, text, start, end)
        dot = text.find(".", end)


def add_address_terms(terms: dict[str, object], prefix: str, text: str) -> None:
    """Add each mail address, and its domain as a host. Addresses do not overlap."""
    previous_end: Index = 0
    start: Index
    end: Index
    separator: Index = text.find("@")
    while separator >= 0:
        start = separator
        while start and _is_local_part_character(text[start - 1]):
            start -= 1
        end = _match_host(text, separator + 1)
        if end and start >= previous_end and 0 < separator - start <= _MAX_LOCAL_PART_LENGTH:
            terms[prefix + text[start:end].lower()] = None
            _add_host_terms(terms, prefix, text, separator + 1, end)
            previous_end = end
        separator = text.find("@", separator + 1)


def add_link_terms(terms: dict[str, object], prefix: str, text: str) -> None:
    """Add the host after each "://" and its optional user information."""
    previous_host = ""
    start: Index
    end: Index
    # A search for one character uses memchr, and is faster than one for "://".
    colon: Index = text.find(":")
    while colon >= 0:
        end = 0
        if colon + 2 < len(text) and text[colon + 1] == "/" and text[colon + 2] == "/":
            start = _skip_user_info(text, colon + 3)
            end = _match_host(text, start)
            if not end:
                start = colon + 3
                end = _match_host(text, start)
            if end and (host := text[start:end]) != previous_host:
                _add_host_terms(terms, prefix, text, start, end)
                previous_host = host
        colon = text.find(":", max(end, colon + 1))


@cython.cfunc
@cython.exceptval(-1, check=False)
def _add_host_terms(
    terms: dict[str, object], prefix: str, text: str, start: Index, end: Index
) -> cython.int:
    """Add the parent domains of up to three labels, and then the host `text[start:end]` itself.

    The host ends with a label, and leading dots are ignored. An IPv4 address yields "ip" and the
    address. An invalid host yields no terms.
    """
    if end - start > _MAX_HOST_LENGTH:
        return 0
    while text[start] == ".":
        start += 1
    label_count: Index = 1
    is_last_label_alphabetic: cython.bint = True
    is_numeric: cython.bint = True
    has_uppercase: cython.bint = False
    position: Index
    character: Character
    for position in range(start, end):
        character = text[position]
        if character != ".":
            is_last_label_alphabetic &= _is_letter(character)
            is_numeric &= "0" <= character <= "9"
            has_uppercase |= "A" <= character <= "Z"
        elif text[position - 1] == ".":
            return 0
        else:
            label_count += 1
            is_last_label_alphabetic = True

    host: str = text[start:end].lower() if has_uppercase else text[start:end]
    if label_count > 1 and is_last_label_alphabetic:
        position = len(host)
        for _ in range(min(label_count - 1, _MAX_PARENT_LABEL_COUNT)):
            position -= 1
            while host[position] != ".":
                position -= 1
            terms[prefix + host[position + 1 :]] = None
        terms[prefix + host] = None
    elif label_count == _IPV4_LABEL_COUNT and is_numeric:
        terms[prefix + "ip"] = None
        terms[prefix + host] = None
    return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def _match_host(text: str, start: Index) -> Index:
    """Return the end offset of the longest host at `start`, or 0."""
    host_end: Index = 0
    end: Index
    label_index: Index
    for label_index in range(_MAX_LABEL_COUNT):
        end = start
        while end < min(len(text), start + _MAX_LABEL_LENGTH) and _is_label_character(text[end]):
            end += 1
        if end == start:
            break
        if label_index:
            host_end = end
        if end == len(text) or text[end] != ".":
            break
        start = end + 1
    return host_end


@cython.cfunc
@cython.exceptval(-1, check=False)
def _skip_user_info(text: str, start: Index) -> Index:
    """Return the offset after the "user@" at `start`, or `start` if there is none."""
    position: Index
    character: Character
    for position in range(start, min(len(text), start + _MAX_USER_INFO_LENGTH + 1)):
        character = text[position]
        if character == "@":
            return position + 1
        if character in "/ \t\n\r\f\v":
            break
    return start


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_letter(character: Character) -> cython.bint:
    return "a" <= character <= "z" or "A" <= character <= "Z"


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_label_character(character: Character) -> cython.bint:
    return _is_letter(character) or "0" <= character <= "9" or character == "-"


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_local_part_character(character: Character) -> cython.bint:
    return _is_label_character(character) or character in "._+"
