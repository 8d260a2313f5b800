"""The Unicode properties that the tokenizer needs, as bit flags per non-ASCII character."""

import unicodedata
from collections.abc import Callable
from functools import cache

import numpy as np

from mnbcli.features.tokenizer_versions import TOKENIZER_SPECS, TokenizerSpec, is_in_ranges
from mnbcli.kernels.splitter import (
    COMBINES_WITH_PREVIOUS_FLAG,
    COMBINING_MARK_FLAG,
    LETTER_FLAG,
    NEEDS_NORMALIZATION_FLAG,
    SYMBOL_FLAG,
    UNSEGMENTED_SCRIPT_FLAG,
)
from mnbcli.utils.arrays import Array

_CODE_POINT_COUNT = 0x110000
_VARIATION_SELECTORS = ((0x180B, 0x180D), (0x180F, 0x180F), (0xFE00, 0xFE0F), (0xE0100, 0xE01EF))
_HANGUL_VOWELS_AND_FINALS = ((0x1161, 0x11C2),)
_ZERO_WIDTH_SPACE = "\u200b"


@cache
def get_flag_source(tokenizer_version: int) -> tuple[Array, Callable[[int], int]]:
    """Return the cache of flags by code point, and the function with which the kernels fill it.

    The flags are computed on demand, because computing all of them would take seconds.
    """
    spec = TOKENIZER_SPECS[tokenizer_version]
    flag_cache = np.zeros(_CODE_POINT_COUNT, np.uint8)
    return flag_cache, lambda code_point: _compute_flags(chr(code_point), spec)


def is_ignorable_character(character: str, spec: TokenizerSpec) -> bool:
    """Return whether normalization deletes `character`.

    It deletes variation selectors, and format characters other than the zero-width space.
    """
    if spec.get_category(character) == "Cf":
        return character != _ZERO_WIDTH_SPACE
    return is_in_ranges(character, _VARIATION_SELECTORS)


def _compute_flags(character: str, spec: TokenizerSpec) -> int:
    if is_ignorable_character(character, spec):
        return NEEDS_NORMALIZATION_FLAG | COMBINES_WITH_PREVIOUS_FLAG
    category = spec.get_category(character)
    folded = spec.fold_text(character)
    flags = 0
    if category[0] in "LNM":
        flags |= LETTER_FLAG
    if category[0] == "M":
        flags |= COMBINING_MARK_FLAG
    if category in ("So", "Sc"):
        flags |= SYMBOL_FLAG
    is_letter_like = category[0] in "LN" and category != "Nd"
    if is_letter_like and is_in_ranges(character, spec.unsegmented_script_ranges):
        flags |= UNSEGMENTED_SCRIPT_FLAG
    if folded != character:
        flags |= NEEDS_NORMALIZATION_FLAG
    if not folded or any(map(_can_combine_with_previous, {character, folded})):
        flags |= COMBINES_WITH_PREVIOUS_FLAG
    return flags


def _can_combine_with_previous(text: str) -> bool:
    """Return whether normalization may compose or reorder `text` with a preceding character."""
    first_character = unicodedata.normalize("NFKD", text)[0]
    if unicodedata.combining(first_character):
        return True
    if is_in_ranges(first_character, _HANGUL_VOWELS_AND_FINALS):
        return True
    if unicodedata.category(first_character) not in ("Mn", "Mc", "Lo"):
        return False
    return first_character in _get_decomposition_suffixes(ord(first_character) >> 8)


@cache
def _get_decomposition_suffixes(page_index: int) -> str:
    """Return the non-initial characters of the NFD forms in one page of 256 code points.

    Characters of combining class 0 compose only within their own page, which a test verifies.
    """
    characters = "".join(map(chr, range(page_index << 8, (page_index + 1) << 8)))
    if unicodedata.is_normalized("NFD", characters):
        return ""
    return "".join(unicodedata.normalize("NFD", character)[1:] for character in characters)
