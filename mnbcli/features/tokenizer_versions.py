"""Tokenizer versions and their Unicode handling. A model keeps the version it was trained with."""

import os
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from functools import cache
from itertools import groupby
from typing import NamedTuple

type CodePointRanges = tuple[tuple[int, int], ...]

# Letters in these ranges belong to scripts that have no spaces between words.
_UNSEGMENTED_SCRIPT_RANGES = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Burmese
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x3007),  # 々 〆 〇
    (0x3040, 0x312F),  # hiragana, katakana, bopomofo
    (0x31F0, 0x31FF),  # small katakana
    (0x3400, 0x9FFF),  # Han
    (0xA9E0, 0xA9FF),  # Burmese, extended
    (0xAA60, 0xAA7F),
    (0xF900, 0xFAFF),  # Han, compatibility
    (0x1AFF0, 0x1B16F),  # historic kana
    (0x20000, 0x3FFFF),  # Han, extended
)
# Korean has spaces, but attaches particles and inflections to the word.
_HANGUL_SYLLABLES = (0xAC00, 0xD7A3)
# A character assigned after Unicode 14.0 is classified by its block: as a symbol (currency signs,
# symbols and emoji), as a format character, or otherwise as a letter.
_SYMBOL_BLOCKS = ((0x20A0, 0x20CF), (0x2190, 0x2BFF), (0x1CC00, 0x1CEFF), (0x1F000, 0x1FBFF))
_FUTURE_FORMAT_CHARACTERS = (
    (0x2060, 0x206F),
    (0xFDD0, 0xFDEF),
    (0xFFF0, 0xFFFF),
    (0xE0000, 0x10FFFF),
)

# Diacritics that writers often omit. Group 1 matches those that are retained: the breve of й, and
# the marks specific to Vietnamese, whose removal costs six percentage points of accuracy.
_OPTIONAL_DIACRITICS_REGEX = (
    "(и\u0306|[aeiouy](?:[\u0300-\u036f]{2,}|[\u0309\u031b\u0323]))"
    "|[\u0300-\u036f\u1ab0-\u1ace\u1dc0-\u1dff]"  # accents
    "|[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7]"  # Hebrew points
    "|[\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e4]"  # Arabic
)
# Variants of Latin and Arabic letters, and Arabic-Indic digits.
_CHARACTER_VARIANTS = str.maketrans(
    "ıøłħ" + "ٱىیکةە" + "٠١٢٣٤٥٦٧٨٩" + "۰۱۲۳۴۵۶۷۸۹", "iolh" + "اييكهه" + "0123456789" * 2
)


class TokenizerSpec(NamedTuple):
    """The behaviour of one tokenizer version."""

    version: int
    get_category: Callable[[str], str]  # returns a character's Unicode general category
    fold_text: Callable[[str], str]  # normalizes and case-folds text
    unsegmented_script_ranges: CodePointRanges
    has_markup_removal: bool
    has_mail_parsing: bool
    has_visible_mail_extraction: bool  # skip hidden text, and parse forwarded headers
    has_entity_tokens: bool  # a URL, an email address, a time or an id is one term
    # If False, a model's existing class names are matched without cleanup, and `1.0` is not `1`.
    normalizes_labels: bool


def fold_text(text: str) -> str:
    """Apply NFKC, case folding, and NFKC again, since case folding can denormalize text."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def is_in_ranges(character: str, ranges: CodePointRanges) -> bool:
    """Return whether `character` is in any of the inclusive code point `ranges`."""
    code_point = ord(character)
    for low, high in ranges:  # noqa: SIM110 (`any` takes twice as long)
        if low <= code_point <= high:
            return True
    return False


def _fold_unicode_14_text(text: str) -> str:
    """Apply `_fold_variants` to the characters of Unicode 14.0, and leave newer ones unchanged.

    The folding of an assigned character is stable, so the result is the same on every Python.
    """
    runs = []
    for is_unassigned, characters in groupby(text, _is_unassigned_in_unicode_14):
        run = "".join(characters)
        runs.append(run if is_unassigned else _fold_variants(run))
    return "".join(runs)


def _fold_variants(text: str) -> str:
    """Apply `fold_text`, remove optional diacritics, and unify character variants."""
    decomposed = unicodedata.normalize("NFD", fold_text(text))
    stripped = re.sub(_OPTIONAL_DIACRITICS_REGEX, r"\1", decomposed)
    return unicodedata.normalize("NFC", stripped.translate(_CHARACTER_VARIANTS))


def _get_stable_category(character: str) -> str:
    """Return a general category that does not depend on Python's version of Unicode."""
    if not _is_unassigned_in_unicode_14(character):
        return _get_unicode_14_category(character)
    if is_in_ranges(character, _FUTURE_FORMAT_CHARACTERS):
        return "Cf"
    return "So" if is_in_ranges(character, _SYMBOL_BLOCKS) else "Lo"


def _is_unassigned_in_unicode_14(character: str) -> bool:
    return not character.isascii() and _get_unicode_14_category(character) == "Cn"


def _get_unicode_14_category(character: str) -> str:
    starts, categories = _load_unicode_14_categories()
    return categories[bisect_right(starts, ord(character)) - 1]


@cache
def _load_unicode_14_categories() -> tuple[list[int], list[str]]:
    """Return the first code point and the category of each run in unicode14.txt."""
    with open(os.path.join(os.path.dirname(__file__), "unicode14.txt"), encoding="ascii") as file:
        runs = [run.split(":") for line in file if line[0] != "#" for run in line.split()]
    return [int(start, 16) for start, _ in runs], [category for _, category in runs]


# Add a version when the same text would produce different terms. Never change a released one.
TOKENIZER_SPECS = {
    1: TokenizerSpec(
        version=1,
        get_category=unicodedata.category,
        fold_text=fold_text,
        unsegmented_script_ranges=_UNSEGMENTED_SCRIPT_RANGES,
        has_markup_removal=False,
        has_mail_parsing=False,
        has_visible_mail_extraction=False,
        has_entity_tokens=False,
        normalizes_labels=False,
    ),
    2: TokenizerSpec(
        version=2,
        get_category=_get_stable_category,
        fold_text=_fold_unicode_14_text,
        unsegmented_script_ranges=(*_UNSEGMENTED_SCRIPT_RANGES, _HANGUL_SYLLABLES),
        has_markup_removal=True,
        has_mail_parsing=True,
        has_visible_mail_extraction=False,
        has_entity_tokens=False,
        normalizes_labels=True,
    ),
    3: TokenizerSpec(
        version=3,
        get_category=_get_stable_category,
        fold_text=_fold_unicode_14_text,
        unsegmented_script_ranges=(*_UNSEGMENTED_SCRIPT_RANGES, _HANGUL_SYLLABLES),
        has_markup_removal=True,
        has_mail_parsing=True,
        has_visible_mail_extraction=True,
        has_entity_tokens=True,
        normalizes_labels=True,
    ),
}
LATEST_TOKENIZER_VERSION = max(TOKENIZER_SPECS)
