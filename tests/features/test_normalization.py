"""Unicode normalization, and its independence of Python's Unicode version."""

import sys
import unicodedata
from collections import Counter
from itertools import batched, chain

import pytest

from mnbcli.features.characters import _can_combine_with_previous
from mnbcli.features.tokenizer_versions import (
    _get_unicode_14_category,
    _is_unassigned_in_unicode_14,
)
from tests import reference
from tests.features.support import count_document_terms


@pytest.fixture(scope="module")
def assigned_character_texts():
    """Return texts with every public Unicode 14 character below U+1FFFF, as is and in NFD."""
    characters = [
        character
        for character in map(chr, range(0x1FFFF))
        if unicodedata.category(character) != "Co" and not _is_unassigned_in_unicode_14(character)
    ]
    texts = ["e".join(batch) for batch in batched(characters, 50, strict=False)]
    return texts + [unicodedata.normalize("NFD", text) for text in texts]


def coarsen_category(category):
    """Map a Unicode general category to the group of categories that the tokenizer treats alike."""
    if category in ("Cf", "Cn", "Nd"):
        return category
    if category[0] in "LN":
        return "letter"
    if category[0] == "M":
        return "combining mark"
    return "symbol" if category in ("So", "Sc") else "separator"


@pytest.mark.parametrize("version", [1, 2])
def test_every_assigned_character_matches_reference(assigned_character_texts, version):
    expected = [
        reference.count_terms(text, tokenizer_version=version) for text in assigned_character_texts
    ]
    assert count_document_terms(assigned_character_texts, tokenizer_version=version) == expected


def test_every_canonical_decomposition_suffix_combines_with_previous():
    suffixes = {
        suffix
        for character in map(chr, range(sys.maxunicode + 1))
        for suffix in unicodedata.normalize("NFD", character)[1:]
        if unicodedata.is_normalized("NFC", character)
    }
    assert len(suffixes) > 100
    assert [suffix for suffix in suffixes if not _can_combine_with_previous(suffix)] == []


def test_long_run_of_combining_marks_is_one_token():
    (term_counts,) = count_document_terms(["a" + "\u0301\u0323" * 100_000])
    assert term_counts.total() == 1


@pytest.mark.parametrize(
    "variants",
    [
        ("devolución", "DEVOLUCION", "devolucio\u0301n"),
        ("iptal", "İptal", "IPTAL"),
        ("kırık", "KIRIK", "Kırık"),
        ("ممتاز", "مُمْتَاز", "ممتـــاز"),
        ("أسوأ", "اسوأ", "اسوا"),
        ("كيف", "کیف"),
        ("Łódź", "lodz"),
        ("ещё", "еще"),
    ],
)
def test_orthographic_variants_normalize_to_one_term(variants):
    (term_counts,) = count_document_terms([" ".join(variants)])
    assert list(term_counts.values()) == [len(variants)]


@pytest.mark.parametrize(
    "minimal_pair", [("कल", "काल"), ("ไม่", "ไม้"), ("мой", "мои"), ("bạn", "ban")]
)
def test_contrastive_diacritics_are_retained(minimal_pair):
    left_counts, right_counts = count_document_terms(minimal_pair)
    assert left_counts != right_counts


def test_tokens_do_not_depend_on_python_unicode_version():
    # The pink heart, the Kawi letter and the Garay capital are all newer than Unicode 14.
    term_counts = count_document_terms(["love it\U0001fa77 \U00011f04\U00010d50"])
    assert term_counts == [Counter(["love", "it", "\U0001fa77", "\U00011f04\U00010d50"])]


def test_unicode_14_category_table_matches_unicodedata():
    actual = []
    expected = []
    for character in map(chr, chain(range(0x32000), range(0xE0000, 0xE0200))):
        category = _get_unicode_14_category(character)
        if category != "Cn":
            actual.append(coarsen_category(category))
            expected.append(coarsen_category(unicodedata.category(character)))
    assert len(actual) > 144_000
    assert actual == expected


def test_lone_surrogate_before_combining_mark_is_a_separator():
    assert count_document_terms(["a\ud800\u0301b"]) == [Counter(["a", "b"])]
