"""The markup, entity, splitter and n-gram kernels, against `tests.reference`."""

import random
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mnbcli.features import tokenizer
from mnbcli.features.markup import remove_html_markup
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.tokenizer import TokenizerConfig, extract_entities, tokenize_documents
from mnbcli.features.vocabulary import Vocabulary
from tests import reference
from tests.features.support import count_document_terms
from tests.strategies import EDGE_CASE_CHARACTERS, unicode_texts

ENTITY_FRAGMENTS = [
    *" :-./@+#);,_'\"\n\tTzZ(DPp0123456789aCfé",
    *"12 31 59 19 2026 2026-01-04 09:30 1.2.3.4 4/1/26 am PM ++ x.org".split(),  # noqa: SIM905
    *"www. WWW. wWw http:// HTTPS:// ftp:// abcdef123456 ab12cd34ef56gh78".split(),  # noqa: SIM905
    "123e4567-e89b-42d3-a456-426614174000",
    "abcdefab-cdef-4bcd-abcd-abcdefabcdef",
    "a" * 30,
    " " * 9,
]
MARKUP_FRAGMENTS = [
    *"<> \v\n=\"'-&;#x@.abPé",
    *"</ /> br div h1 h7 o:p st1: style script nowrap noshade blockquote".split(),  # noqa: SIM905
    *"<b> </b> <br> <style> </style> <!-- --> <!doctype <?xml <![if".split(),  # noqa: SIM905
    *"<![endif am p amp 41 &amp; &#10; &nbsp; &#x301; figcaptions".split(),  # noqa: SIM905
    "<script ",
    "</SCRIPT >",
]
TEXTS_PER_EXAMPLE = 200

seeds = st.integers(0, 2**32)
shared_option_dicts = st.fixed_dictionaries(
    {
        "stop_words": st.sampled_from([(), ("a", "!", "要")]),
        "has_start_tokens": st.booleans(),
        "has_char_ngrams": st.booleans(),
        "tokenizer_version": st.sampled_from([1, 2, 3]),
    }
)


def generate_texts(fragments, seed, count=TEXTS_PER_EXAMPLE):
    """Return texts made of a random subset of `fragments`, so that each subset occurs densely."""
    rng = random.Random(seed)
    subset = rng.sample(fragments, rng.randint(3, len(fragments)))
    return ["".join(rng.choices(subset, k=rng.randrange(15))) for _ in range(count)]


def decode_texts(texts):
    """Return the strings in the `TextBuffer` `texts`."""
    ranges = zip(texts.offsets[:-1], texts.ends, strict=True)
    return [texts.data[start:end].decode() for start, end in ranges]


@given(seeds)
def test_markup_removal_matches_reference(seed):
    texts = generate_texts(MARKUP_FRAGMENTS, seed)
    actual = decode_texts(remove_html_markup(TextBuffer.from_strings(texts)))
    assert actual == list(map(reference.remove_markup, texts))


@given(seeds)
def test_entity_extraction_matches_reference(seed):
    texts = [*generate_texts(ENTITY_FRAGMENTS, seed), ":)"]
    blanked_texts, entities = extract_entities(TextBuffer.from_strings(texts))
    terms = entities.terms.to_list()
    for index, blanked_text in enumerate(decode_texts(blanked_texts)):
        expected_text, expected_terms = reference.extract_entities(texts[index])
        actual_terms = terms[entities.offsets[index] : entities.offsets[index + 1]]
        assert (blanked_text, sorted(actual_terms)) == (expected_text, sorted(expected_terms))


@given(
    st.lists(unicode_texts, max_size=5),
    seeds,
    st.integers(1, 3),
    st.booleans(),
    shared_option_dicts,
    st.sampled_from([1, 5, 2**14]),
)
def test_tokenizer_matches_reference(texts, seed, max_ngram_size, is_binary, options, chunk_size):
    texts = texts + generate_texts(list(EDGE_CASE_CHARACTERS), seed, 20)
    texts += generate_texts(ENTITY_FRAGMENTS + MARKUP_FRAGMENTS, seed, 5)
    expected = [
        reference.count_terms(text, ngrams=max_ngram_size, binary=is_binary, **options)
        for text in texts
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokenizer, "_NGRAM_CHUNK_TOKENS", chunk_size)
        actual = count_document_terms(
            texts, max_ngram_size=max_ngram_size, is_binary=is_binary, **options
        )
    assert actual == expected


@given(st.binary(), st.lists(st.integers(-2, 40) | st.just(sys.maxsize), max_size=3), st.booleans())
@example("É".encode(), [sys.maxsize], False)
@example("ﷺ".encode(), [sys.maxsize], False)
@example(b"www.example.org", [sys.maxsize], False)
def test_invalid_buffer_raises_or_gives_valid_ids(data, text_ends, is_terminated):
    if is_terminated:
        text_ends = [len(data)]
        data += b"\0"
    texts = TextBuffer(data, np.array(text_ends, np.intp))
    config = TokenizerConfig(max_ngram_size=2, has_start_tokens=True, has_char_ngrams=True)
    vocabulary = Vocabulary()
    with suppress(IndexError, ValueError):
        term_ids = tokenize_documents(texts, config, vocabulary.add_terms)
        assert set(term_ids.ids.tolist()) == set(range(vocabulary.size))


@pytest.mark.parametrize(
    ("pattern", "expected_terms"),
    [("0123456789abcdef", {"<id>"}), ("www.", {"//" + ".".join(["www"] * 9)}), ("<!--", {"!"})],
)
def test_long_repeated_pattern_is_tokenized(pattern, expected_terms):
    (term_counts,) = count_document_terms(["see " + pattern * 50_000])
    assert set(term_counts) == {"see", *expected_terms}
