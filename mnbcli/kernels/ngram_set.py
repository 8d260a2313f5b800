"""The set of character 4-grams of a short text, for comparing example texts."""

from typing import Any

import cython
from cython.cimports.libc.stdint import uint64_t

Index: Any = cython.typedef(cython.Py_ssize_t)

NGRAM_LENGTH = 4
MAX_TEXT_LENGTH = 400

# The table has more slots than a text has n-grams, so every probe sequence ends at an empty slot.
_SLOT_BITS = cython.declare(cython.int, 9)
_SLOT_COUNT = cython.declare(Index, 512)
# Above every code point.
_PADDING = cython.declare(uint64_t, 0x110000)
_HASH_MULTIPLIER = cython.declare(uint64_t, 0x9E3779B97F4A7C15)


@cython.final
@cython.cclass
class NgramSet:
    """A hash set with linear probing. A text shorter than an n-gram has one, which is padded.

    An n-gram is two words of two characters, each stored as its code point plus 1. The second
    word is 0 in an empty slot. Every slot index is below `_SLOT_COUNT`, the length of the arrays.
    """

    _first_words: uint64_t[512]
    _second_words: uint64_t[512]
    _size: Index

    def __init__(self, text: str) -> None:
        if len(text) > MAX_TEXT_LENGTH:
            raise ValueError(f"text has {len(text)} characters, more than {MAX_TEXT_LENGTH}.")
        ngram_length: Index = NGRAM_LENGTH
        first_word: uint64_t = 0
        second_word: uint64_t = 0
        code_point: uint64_t
        position: Index
        slot: Index
        for position in range(max(len(text), ngram_length)):
            code_point = ord(text[position]) if position < len(text) else _PADDING
            first_word = (first_word << 32) | (second_word >> 32)
            second_word = (second_word << 32) | (code_point + 1)
            if position + 1 >= ngram_length:
                slot = self._find_slot(first_word, second_word)
                if not self._second_words[slot]:
                    self._first_words[slot] = first_word
                    self._second_words[slot] = second_word
                    self._size += 1

    def __len__(self) -> int:
        return self._size

    def count_shared(self, other: NgramSet) -> int:
        """Return the size of the intersection with `other`."""
        shared_count: Index = 0
        slot: Index
        other_slot: Index
        for slot in range(_SLOT_COUNT):
            if self._second_words[slot]:
                other_slot = other._find_slot(self._first_words[slot], self._second_words[slot])
                if other._second_words[other_slot]:
                    shared_count += 1
        return shared_count

    @cython.cfunc
    @cython.exceptval(check=False)
    def _find_slot(self, first_word: uint64_t, second_word: uint64_t) -> Index:
        """Return the slot that holds an n-gram, or else the empty slot for it."""
        mixed: uint64_t = (first_word * _HASH_MULTIPLIER + second_word) * _HASH_MULTIPLIER
        slot: Index = mixed >> (64 - _SLOT_BITS)
        while self._second_words[slot] and not (
            self._first_words[slot] == first_word and self._second_words[slot] == second_word
        ):
            slot = (slot + 1) & (_SLOT_COUNT - 1)
        return slot
