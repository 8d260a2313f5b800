# cython: infer_types=True
"""A scanner for entities: URLs, email and IP addresses, times, ids, emoticons, names like C++.

`tests/reference.py` specifies them as regular expressions. Each `_match_*` function returns the
end of its construct at `start`, or 0 if there is none, and ignores the case of letters.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.string import memchr, memcpy, strlen

Index: Any = cython.typedef(cython.Py_ssize_t)
Bytes: Any = cython.typedef(cython.const[cython.uchar][::1])
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])

# Byte classes.
_DIGIT = cython.declare(cython.const[cython.int], 1)
_LETTER = cython.declare(cython.const[cython.int], 2)
_ALPHANUMERIC = cython.declare(cython.const[cython.int], 3)
_HEX_DIGIT = cython.declare(cython.const[cython.int], 4)
_HOST_LABEL = cython.declare(cython.const[cython.int], 8)
_DOMAIN = cython.declare(cython.const[cython.int], 16)
_LOCAL_PART = cython.declare(cython.const[cython.int], 32)
_URL_PATH = cython.declare(cython.const[cython.int], 64)
_USER_INFO = cython.declare(cython.const[cython.int], 128)
_WHITESPACE = cython.declare(cython.const[cython.int], 256)

_MIN_HEX_ID_LENGTH = cython.declare(cython.const[Index], 12)
_MIN_MIXED_ID_LENGTH = cython.declare(cython.const[Index], 16)
# The offset of the version field, which is a decimal digit in every UUID.
_UUID_VERSION_OFFSET = cython.declare(cython.const[Index], 14)
# The maximum length of the local part or the domain of an email address.
_MAX_ADDRESS_PART_BYTES = cython.declare(cython.const[Index], 60)
# A text that is only a URL has fewer bytes of whitespace than this, including its terminator.
_MAX_URL_PADDING_BYTES = cython.declare(cython.const[Index], 20)
_UNLIMITED = cython.declare(cython.const[Index], 1 << 30)


def _list_byte_classes() -> list[int]:
    digits = b"0123456789"
    letters = bytes([*range(ord("A"), ord("Z") + 1), *range(ord("a"), ord("z") + 1)])
    members = {
        _DIGIT: digits,
        _LETTER: letters,
        _HEX_DIGIT: digits + b"abcdefABCDEF",
        _HOST_LABEL: digits + letters + b"-",
        _DOMAIN: digits + letters + b"-.",
        _LOCAL_PART: digits + letters + b"-._+",
        _URL_PATH: bytes(range(ord("!"), ord("~") + 1)).translate(None, b"\"'<>"),
        _USER_INFO: bytes(range(ord("!"), 256)).translate(None, b"/@"),
        _WHITESPACE: b" \t\n\r\v\f",
    }
    classes = [0] * 256
    for byte_class, byte_values in members.items():
        for byte_value in byte_values:
            classes[byte_value] |= byte_class
    return classes


_BYTE_CLASSES = cython.declare(cython.ushort[256], _list_byte_classes())


@cython.final
@cython.cclass
class EntityScanner:
    """Finds the entities of concatenated texts. `text_ends` is the position of each terminator."""

    _data: Bytes
    _text_ends: Indices
    _blanked: cython.uchar[::1]  # a copy of the data, in which entities are replaced by spaces
    _terms: cython.uchar[::1]  # the LF-terminated terms
    _term_bytes: Index
    _term_counts: Index[::1]  # by text
    _text: Index  # the current text, which is `_data[_text_start:_text_end]`
    _text_start: Index
    _text_end: Index
    _match_end: Index  # no entity but an email address may start before this position

    def __init__(self, data: Bytes, text_ends: Indices) -> None:
        self._data = data
        self._text_ends = text_ends

    def extract_terms(self, blanked: cython.uchar[::1]) -> tuple[np.ndarray, np.ndarray]:
        """Return the entities' LF-terminated terms, and their number in each text.

        `blanked` is a copy of the data, in which the entities are replaced by spaces.
        """
        # The shortest entities, such as ":)" and "1:00", have terms of under twice their length.
        # An email address can overlap other entities.
        terms = np.empty(4 * len(self._data), np.uint8)
        term_counts = np.zeros(len(self._text_ends), np.intp)
        self._blanked = blanked
        self._terms = terms
        self._term_counts = term_counts
        self._term_bytes = self._match_end = 0
        self._text = self._text_end = -1
        start: Index
        with cython.nogil:
            for start in range(0, len(self._data), 4096):
                self._scan_window(start, min(4096, len(self._data) - start))
        return terms[: self._term_bytes], term_counts

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _scan_window(self, start: Index, size: Index) -> cython.int:
        """Examine the triggers in up to 4096 bytes. Every entity contains a trigger."""
        is_trigger = cython.declare(cython.uchar[4096])
        # The loop is vectorized if it reads a local copy, which has a byte on either side.
        window = cython.declare(cython.uchar[4098])
        window[0] = self._get_byte(start - 1)
        window[size + 1] = self._get_byte(start + size)
        # Indexing the last byte checks the bounds of the copy.
        memcpy(window + 1, cython.address(self._data[start + size - 1]) - (size - 1), size)
        offset: Index
        for offset in range(size):
            is_trigger[offset] = _is_trigger(window[offset], window[offset + 1], window[offset + 2])
        trigger = cython.cast(cython.p_uchar, memchr(is_trigger, True, size))
        while trigger:
            offset = trigger - is_trigger
            self._examine_trigger(start + offset)
            trigger = cython.cast(cython.p_uchar, memchr(trigger + 1, True, size - offset - 1))
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _examine_trigger(self, position: Index) -> cython.int:
        """Extract the entity, if any, in which the byte at `position` is the first trigger."""
        while position > self._text_end:
            self._text += 1
            self._text_start = self._text_end + 1
            self._text_end = self._text_ends[self._text]
            if not 0 <= self._text_end < len(self._data):
                with cython.gil:
                    raise IndexError("a text is outside its buffer")
        byte = self._data[position]
        if byte == ord("@"):
            # An email address inside a URL is part of the URL.
            if self._blanked[position] == byte:
                self._extract_email_address(position)
            return 0
        if position < self._match_end:
            return 0
        if self._get_byte(position - 1) == ord("-") and self._get_byte(position - 6) == ord("-"):
            self._extract_word_entity(position - _UUID_VERSION_OFFSET)
        # The word that contains or precedes the trigger, unless an earlier digit has covered it.
        self._extract_word_entity(self._skip_backward(position, _LETTER, _UNLIMITED))
        if byte in b":;" and position >= self._match_end:
            self._extract_emoticon(position)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _extract_word_entity(self, start: Index) -> cython.int:
        """Extract the entity, if any, that starts with a word at `start`."""
        if start < max(self._match_end, self._text_start):
            return 0
        if self._is_class(start - 1, _ALPHANUMERIC):
            return 0
        word_end = self._skip_forward(start, _ALPHANUMERIC, _UNLIMITED)
        is_long: cython.bint = word_end - start >= _MIN_HEX_ID_LENGTH
        if word_end == start or not (is_long or self._get_byte(word_end) in b"-/.:+#"):
            return 0
        if self._is_class(start, _DIGIT):
            end = self._match_timestamp(start)
            if end and not self._is_class(end, _ALPHANUMERIC):
                return self._add_entity(start, end, b"<time>", 0, 0)
            end = self._match_ip_address(start)
            if end and not self._is_class(end, _ALPHANUMERIC):
                return self._add_entity(start, end, b"<ip>", 0, 0)
        host_start = self._match_url_prefix(start)
        if host_start and self._is_class(host_start, _HOST_LABEL):
            host_end = self._match_host(host_start)
            end = self._skip_forward(host_end, _URL_PATH, _UNLIMITED)
            # If a URL is the whole text, it is what is being classified, so it stays in the text.
            if self._is_whole_text(start, end):
                self._match_end = end
                return 0
            return self._add_entity(start, end, b"//", host_start, host_end)
        end = self._match_id(start, word_end)
        if end:
            return self._add_entity(start, end, b"<id>", 0, 0)
        end = self._match_language_name(start)
        if end and not self._is_class(end, _ALPHANUMERIC) and self._get_byte(end) not in b"+#":
            return self._add_entity(start, end, b"", start, end)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _extract_emoticon(self, start: Index) -> cython.int:
        """Extract an emoticon such as ":-)", whose term omits the hyphen."""
        has_hyphen: cython.bint = self._get_byte(start + 1) == ord("-")
        mouth = start + 2 if has_hyphen else start + 1
        if self._get_byte(mouth) not in b"()DPp" or self._is_class(mouth + 1, _ALPHANUMERIC):
            return 0
        follows_word: cython.bint = not has_hyphen and self._is_class(start - 1, _ALPHANUMERIC)
        if follows_word and self._is_class(mouth, _LETTER):
            return 0
        if self._data[start] == ord(":"):
            return self._add_entity(start, mouth + 1, b":", mouth, mouth + 1)
        return self._add_entity(start, mouth + 1, b";", mouth, mouth + 1)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _extract_email_address(self, at_sign: Index) -> cython.int:
        """Extract an address whose domain has a dot. Its term is "@" and the domain."""
        if not self._is_class(at_sign - 1, _ALPHANUMERIC):
            return 0
        if not self._is_class(at_sign + 1, _ALPHANUMERIC):
            return 0
        end = self._skip_forward(at_sign + 1, _DOMAIN, _MAX_ADDRESS_PART_BYTES)
        while not self._is_class(end - 1, _ALPHANUMERIC):
            end -= 1
        if self._get_byte(self._skip_backward(end, _HOST_LABEL, _UNLIMITED) - 1) == ord("."):
            self._blank_range(
                self._skip_backward(at_sign, _LOCAL_PART, _MAX_ADDRESS_PART_BYTES), end
            )
            self._append_term(b"", at_sign, end)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _add_entity(
        self,
        start: Index,
        end: Index,
        prefix: cython.p_const_char,
        suffix_start: Index,
        suffix_end: Index,
    ) -> cython.int:
        """Blank the entity at `start`. Its term is `prefix` and a range of the data."""
        self._match_end = end
        self._blank_range(start, end)
        return self._append_term(prefix, suffix_start, suffix_end)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _blank_range(self, start: Index, end: Index) -> cython.int:
        position: Index
        for position in range(start, end):
            self._blanked[position] = ord(" ")
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _append_term(self, prefix: cython.p_const_char, start: Index, end: Index) -> cython.int:
        index: Index
        size = self._term_bytes
        for index in range(cython.cast(Index, strlen(prefix))):
            self._terms[size] = prefix[index]
            size += 1
        for index in range(start, end):
            self._terms[size] = self._get_lowercase_byte(index)
            size += 1
        self._terms[size] = ord("\n")
        self._term_bytes = size + 1
        self._term_counts[self._text] += 1
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _is_whole_text(self, start: Index, end: Index) -> cython.bint:
        text_start = self._text_start
        text_end = self._text_end
        return (
            (text_end + 1 - text_start) - (end - start) < _MAX_URL_PADDING_BYTES
            and self._skip_backward(start, _WHITESPACE, start - text_start) == text_start
            and self._skip_forward(end, _WHITESPACE, text_end - end) == text_end
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _match_timestamp(self, start: Index) -> Index:
        """Match a date with an optional time of day, or a time of day alone."""
        end = self._match_date(start)
        if not end:
            return self._match_time(start)
        if self._get_lowercase_byte(end) in b"t ":
            return self._match_time(end + 1) or end
        return end

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _match_date(self, start: Index) -> Index:
        """Match 2026-01-31, 31.1.2026 or 31/1/26. Only the last needs a particular separator."""
        year_end = self._match_year(start)
        first_end = year_end or self._match_field(start, 3)
        separator = self._get_byte(first_end)
        if not first_end or separator not in b"-/.":
            return 0
        second_end = self._match_field(first_end + 1, 1 if year_end else 3)
        if not second_end or self._get_byte(second_end) != separator:
            return 0
        if year_end:
            return self._match_field(second_end + 1, 3)
        if separator == ord("/") and self._count_digits(second_end + 1, 3) == 2:
            return second_end + 3
        return self._match_year(second_end + 1)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _match_year(self, start: Index) -> Index:
        has_century: cython.bint = self._match_literal(start, b"19") or self._match_literal(
            start, b"20"
        )
        return start + 4 if has_century and self._count_digits(start, 4) == 4 else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _match_field(self, start: Index, max_tens: cython.int) -> Index:
        """Match two digits of which the first is at most `max_tens`, or else one digit."""
        end = self._match_digit_pair(start, max_tens)
        return end or (start + 1 if self._is_class(start, _DIGIT) else 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _match_digit_pair(self, start: Index, max_tens: cython.int) -> Index:
        is_pair: cython.bint = (
            self._count_digits(start, 2) == 2 and self._get_byte(start) - ord("0") <= max_tens
        )
        return start + 2 if is_pair else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _match_time(self, start: Index) -> Index:
        """Match hours and minutes, with optional seconds, fraction, time zone and am or pm."""
        end = self._match_field(start, 2)
        if not end or self._get_byte(end) != ord(":") or not self._match_digit_pair(end + 1, 5):
            return 0
        end += 3
        if self._get_byte(end) == ord(":") and self._match_digit_pair(end + 1, 6):
            end += 3
            if self._get_byte(end) in b".," and self._is_class(end + 1, _DIGIT):
                end = self._skip_forward(end + 1, _DIGIT, _UNLIMITED)
        if self._get_lowercase_byte(end) == ord("z"):
            end += 1
        elif self._get_byte(end) in b"+-" and self._match_digit_pair(end + 1, 1):
            minutes_start = end + 4 if self._get_byte(end + 3) == ord(":") else end + 3
            end = self._match_digit_pair(minutes_start, 5) or end
        return self._match_literal(end, b"am") or self._match_literal(end, b"pm") or end

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _match_ip_address(self, start: Index) -> Index:
        """Match exactly four dotted fields, and an optional port."""
        end = start + self._count_digits(start, 3)
        for _ in range(3):
            if self._get_byte(end) != ord(".") or not self._is_class(end + 1, _DIGIT):
                return 0
            end += 1 + self._count_digits(end + 1, 3)
        if self._get_byte(end) == ord(".") and self._is_class(end + 1, _DIGIT):
            return 0
        if self._get_byte(end) == ord(":") and self._count_digits(end + 1, 2) == 2:
            end += 1 + self._count_digits(end + 1, 5)
        return end

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _match_url_prefix(self, start: Index) -> Index:
        """Match all that precedes the host: a scheme, a user and "www.", or a lower-case "www."."""
        end = (
            self._match_literal(start, b"http://")
            or self._match_literal(start, b"https://")
            or self._match_literal(start, b"ftp://")
        )
        if not end:
            is_lowercase = (
                self._get_byte(start) & self._get_byte(start + 1) & self._get_byte(start + 2) & 0x20
            )
            return self._match_literal(start, b"www.") if is_lowercase else 0
        user_end = self._skip_forward(end, _USER_INFO, 200)
        if user_end > end and self._get_byte(user_end) == ord("@"):
            end = user_end + 1
        return self._match_literal(end, b"www.") or end

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _match_host(self, start: Index) -> Index:
        """Match up to nine labels of up to 63 bytes."""
        end = self._skip_forward(start, _HOST_LABEL, 63)
        for _ in range(8):
            if self._get_byte(end) != ord(".") or not self._is_class(end + 1, _HOST_LABEL):
                break
            end = self._skip_forward(end + 1, _HOST_LABEL, 63)
        return end

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _match_id(self, start: Index, end: Index) -> Index:
        """Match a UUID, or the word up to `end` if it is long and hexadecimal or mixed."""
        if end - start == 8:
            end = self._match_uuid(start)
            return 0 if self._is_class(end, _ALPHANUMERIC) else end
        position = self._skip_forward(start, _LETTER, _MIN_HEX_ID_LENGTH - 1)
        if end - start < _MIN_HEX_ID_LENGTH or not self._is_class(position, _DIGIT):
            return 0
        if self._skip_forward(start, _HEX_DIGIT, _UNLIMITED) == end:
            return end
        # A mixed id has at least three runs of digits.
        for _ in range(2):
            position = self._skip_forward(position, _DIGIT, _UNLIMITED)
            position = self._skip_forward(position, _LETTER, _UNLIMITED)
        return end if position < end and end - start >= _MIN_MIXED_ID_LENGTH else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _match_uuid(self, start: Index) -> Index:
        offset: Index
        for offset in range(36):
            if offset in (8, 13, 18, 23):
                if self._get_byte(start + offset) != ord("-"):
                    return 0
            elif not self._is_class(start + offset, _HEX_DIGIT):
                return 0
        return start + 36 if self._is_class(start + _UUID_VERSION_OFFSET, _DIGIT) else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _match_language_name(self, start: Index) -> Index:
        """Match up to 12 letters and "++", or C# or F#."""
        letters_end = self._skip_forward(start, _LETTER, 12)
        if letters_end == start:
            return 0
        return (
            self._match_literal(letters_end, b"++")
            or self._match_literal(start, b"c#")
            or self._match_literal(start, b"f#")
        )

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _match_literal(self, start: Index, literal: cython.p_const_char) -> Index:
        length: Index = 0
        while literal[length]:
            if self._get_lowercase_byte(start + length) != literal[length]:
                return 0
            length += 1
        return start + length

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _count_digits(self, start: Index, max_count: Index) -> Index:
        return self._skip_forward(start, _DIGIT, max_count) - start

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _skip_forward(self, start: Index, byte_class: cython.int, max_length: Index) -> Index:
        end = start
        while end - start < max_length and self._is_class(end, byte_class):
            end += 1
        return end

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _skip_backward(self, end: Index, byte_class: cython.int, max_length: Index) -> Index:
        start = end
        while end - start < max_length and self._is_class(start - 1, byte_class):
            start -= 1
        return start

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _is_class(self, position: Index, byte_class: cython.int) -> cython.bint:
        return (_BYTE_CLASSES[self._get_byte(position)] & byte_class) != 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _get_lowercase_byte(self, position: Index) -> cython.uchar:
        return self._get_byte(position) | (0x20 if self._is_class(position, _LETTER) else 0)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _get_byte(self, position: Index) -> cython.uchar:
        """Return the byte at `position`, or 0 outside the data."""
        return self._data[position] if 0 <= position < len(self._data) else 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _is_trigger(
    previous: cython.uchar, byte: cython.uchar, following: cython.uchar
) -> cython.uchar:
    """Return whether `byte` may be the first digit or punctuation mark of an entity."""
    is_digit: cython.uchar = cython.cast(cython.uchar, byte - ord("0")) < 10
    follows_non_digit: cython.uchar = cython.cast(cython.uchar, previous - ord("0")) >= 10
    follows_letter: cython.uchar = cython.cast(cython.uchar, (previous | 0x20) - ord("a")) < 26
    is_colon: cython.uchar = cython.cast(cython.uchar, byte - ord(":")) < 2  # or a semicolon
    precedes_text: cython.uchar = following > ord(" ")
    # The cases are exclusive. GCC turns `|` into a bit test, which it does not vectorize.
    return (
        (is_digit & follows_non_digit)
        + (is_colon & precedes_text)
        + (byte == ord("@"))
        + ((byte == ord(".")) & (previous == ord("w")) & precedes_text)
        + ((byte == ord("+")) & (following == ord("+")) & follows_letter)
        + ((byte == ord("#")) & follows_letter)
    )
