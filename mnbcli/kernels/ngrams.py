# cython: infer_types=True
"""Generation of word n-grams, start tokens and character n-grams from tokens."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.libc.string import memmove

Index: Any = cython.typedef(cython.Py_ssize_t)
Bytes: Any = cython.typedef(cython.const[cython.uchar][::1])
Positions: Any = cython.typedef(cython.const[uint32_t][::1])
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])

_MAX_START_NGRAM_SIZE = cython.declare(cython.const[Index], 2)
# Tokens outside this range of lengths have no character n-grams.
_MIN_CHAR_NGRAM_TOKEN_BYTES = cython.declare(cython.const[Index], 3)
_MAX_CHAR_NGRAM_TOKEN_BYTES = cython.declare(cython.const[Index], 64)
_MAX_CHARACTER_BYTES = cython.declare(cython.const[Index], 4)


@cython.final
@cython.cclass
class NgramGenerator:
    """Generates the terms other than unigrams, for consecutive ranges of tokens.

    Token i is `buffer[starts[i]:starts[i] + lengths[i]]`, and `offsets` divides the tokens into
    texts. `is_adjacent[i]` is true if no separator joins token i to the next; such pairs are terms
    even if the maximum n-gram size is 1.

    Attributes:
        term_counts: The number of terms generated so far for each text.
    """

    term_counts = cython.declare(object, visibility="readonly")
    _term_counts: Index[::1]
    _buffer: Bytes
    _starts: Positions
    _lengths: Positions
    _offsets: Indices
    _is_adjacent: Bytes
    _text: Index  # the text of the next token

    _max_size: Index
    _max_short_text_size: Index
    _max_short_text_tokens: Index
    _has_start_tokens: cython.bint
    _char_ngram_length: Index
    _separator: cython.uchar
    _start_prefix: cython.uchar
    _char_ngram_prefix: cython.uchar
    _token_boundary: cython.uchar

    # The output for the current range.
    _term_buffer: cython.uchar[::1]
    _term_starts: uint32_t[::1]
    _term_lengths: uint32_t[::1]
    _byte_count: Index
    _term_count: Index

    def __init__(
        self,
        buffer: Bytes,
        starts: Positions,
        lengths: Positions,
        offsets: Indices,
        is_adjacent: Bytes,
        *,
        max_size: Index,
        max_short_text_size: Index,
        max_short_text_tokens: Index,
        has_start_tokens: cython.bint,
        char_ngram_length: Index,
        markers: bytes,
    ) -> None:
        """Only a short text has character n-grams, and none has if `char_ngram_length` is 0.

        `markers` is the n-gram separator, the prefixes of a start token and of a character n-gram,
        and the token boundary in a character n-gram.
        """
        self._buffer = buffer
        self._starts = starts
        self._lengths = lengths
        self._offsets = offsets
        self._is_adjacent = is_adjacent
        self._max_size = max_size
        self._max_short_text_size = max_short_text_size
        self._max_short_text_tokens = max_short_text_tokens
        self._has_start_tokens = has_start_tokens
        self._char_ngram_length = char_ngram_length
        self._separator, self._start_prefix, self._char_ngram_prefix, self._token_boundary = markers
        self.term_counts = np.zeros(len(offsets) - 1, np.intp)
        self._term_counts = self.term_counts

    def generate_terms(
        self, first: Index, stop: Index
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the buffer, starts and lengths of the terms that start in a range of tokens."""
        # An n-gram that starts in the range can end after it.
        joined_stop = min(stop + self._max_short_text_size, len(self._starts))
        joined_bytes = joined_stop - first
        token: Index
        for token in range(first, joined_stop):
            joined_bytes += self._lengths[token]
        # A token is in at most two start tokens. A byte starts at most one character n-gram.
        max_term_count = (stop - first) * (self._max_short_text_size + _MAX_START_NGRAM_SIZE)
        max_byte_count = 3 * joined_bytes
        if self._char_ngram_length:
            char_ngram_count = min(joined_bytes, (stop - first) * _MAX_CHAR_NGRAM_TOKEN_BYTES)
            max_term_count += char_ngram_count
            max_byte_count += char_ngram_count * (
                _MAX_CHARACTER_BYTES * self._char_ngram_length + 1
            )
        buffer = np.empty(max_byte_count, np.uint8)
        starts = np.empty(max_term_count, np.uint32)
        lengths = np.empty(max_term_count, np.uint32)
        self._term_buffer = buffer
        self._term_starts = starts
        self._term_lengths = lengths
        self._byte_count = 0
        self._term_count = 0
        with cython.nogil:
            # The buffer starts with the joined tokens, of which every word n-gram is a slice.
            for token in range(first, joined_stop):
                self._append_bytes(self._buffer, self._starts[token], self._lengths[token])
                if not self._is_adjacent[token]:
                    self._append_byte(self._separator)
            position: Index = 0
            for token in range(first, stop):
                while token >= self._offsets[self._text + 1]:
                    self._text += 1
                previous_count = self._term_count
                self._add_token_terms(token, position)
                self._term_counts[self._text] += self._term_count - previous_count
                position += self._lengths[token] + (not self._is_adjacent[token])
        return buffer[: self._byte_count], starts[: self._term_count], lengths[: self._term_count]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _add_token_terms(self, token: Index, position: Index) -> cython.int:
        """Add the terms that start with `token`, which is at `position` in the joined tokens."""
        text_start = self._offsets[self._text]
        text_stop = self._offsets[self._text + 1]
        is_short_text: cython.bint = text_stop - text_start <= self._max_short_text_tokens
        max_size = self._max_short_text_size if is_short_text else self._max_size
        if self._is_adjacent[token]:
            max_size = max(max_size, 2)
        max_start_size: Index = 0
        if self._has_start_tokens and token == text_start:
            max_start_size = min(_MAX_START_NGRAM_SIZE, self._max_size)
        length: Index = 0
        size: Index
        for size in range(1, min(max_size, text_stop - token) + 1):
            last_token = token + size - 1
            length += self._lengths[last_token]
            if size > 1:
                self._add_term(position, length)
            if size <= max_start_size:
                self._add_term(self._byte_count, length + 1)
                self._append_byte(self._start_prefix)
                self._append_bytes(self._term_buffer, position, length)
            length += not self._is_adjacent[last_token]
        if is_short_text and self._char_ngram_length:
            self._add_char_ngrams(position, self._lengths[token])
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _add_char_ngrams(self, position: Index, length: Index) -> cython.int:
        """Add the n-grams of a token between boundaries, such as `~_ref` to `~und_` of `refund`."""
        if not _MIN_CHAR_NGRAM_TOKEN_BYTES <= length <= _MAX_CHAR_NGRAM_TOKEN_BYTES:
            return 0
        # The offsets -1 and `length` are the boundaries.
        start: Index = -1
        while True:
            end = start
            for _ in range(self._char_ngram_length):
                if end > length:
                    return 0
                end = self._skip_character(position, length, end)
            self._add_term(self._byte_count, end - start + 1)
            self._append_byte(self._char_ngram_prefix)
            offset: Index
            for offset in range(start, end):
                if 0 <= offset < length:
                    self._append_byte(self._term_buffer[position + offset])
                else:
                    self._append_byte(self._token_boundary)
            start = self._skip_character(position, length, start)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _skip_character(self, position: Index, length: Index, offset: Index) -> Index:
        """Return the offset in a token of the character after the one at `offset`."""
        offset += 1
        while offset < length and self._term_buffer[position + offset] & 0xC0 == 0x80:
            offset += 1
        return offset

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _add_term(self, start: Index, length: Index) -> cython.int:
        self._term_starts[self._term_count] = start
        self._term_lengths[self._term_count] = length
        self._term_count += 1
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _append_byte(self, byte: cython.uchar) -> cython.int:
        self._term_buffer[self._byte_count] = byte
        self._byte_count += 1
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _append_bytes(self, source: Bytes, start: Index, length: Index) -> cython.int:
        position = self._byte_count
        if start + length > len(source) or position + length > len(self._term_buffer):
            with cython.gil:
                raise IndexError("a token is outside its buffer")
        target = cython.address(self._term_buffer[position])
        # A copy of constant size is two instructions. Later output overwrites the excess bytes.
        if length <= 16 <= min(len(source) - start, len(self._term_buffer) - position):
            memmove(target, cython.address(source[start]), 16)
        else:
            memmove(target, cython.address(source[start]), length)
        self._byte_count = position + length
        return 0
