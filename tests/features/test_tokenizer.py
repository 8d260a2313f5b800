"""Splitting text into tokens, and generating terms from them."""

from collections import Counter

import pytest

from mnbcli.features.stop_words import normalize_stop_words
from mnbcli.features.string_array import StringArray
from mnbcli.features.token_types import TokenType
from mnbcli.features.tokenizer import get_token_types
from mnbcli.features.tokenizer_versions import TOKENIZER_SPECS
from tests.features.support import count_document_terms


@pytest.mark.parametrize(
    ("text", "expected_terms"),
    [
        ("मुझे पैसे वापस चाहिए", "मुझे पैसे वापस चाहिए"),
        ("Ошибка входа 42", "ошибка входа 42"),
        ("café cafe\u0301 ＲＥＦＵＮＤ refund", "cafe cafe refund refund"),
        ("我要退款", "我 要 退 款 我要 要退 退款"),
        ("don't re-do a_b", "don t re do a b"),
        ("€5?!😀😀", "€ 5 ? ! 😀 😀"),
        ("soft\u00adware zero\u200bwidth", "software zero width"),
    ],
)
def test_tokenizer_returns_expected_terms(text, expected_terms):
    assert count_document_terms([text]) == [Counter(expected_terms.split())]


def test_ngrams_do_not_span_columns():
    term_counts = count_document_terms(["a b", "c", "我", "要"], column_count=2, max_ngram_size=2)
    assert term_counts == [Counter(["a", "b", "c", "a b"]), Counter(["我", "要"])]


def test_unsegmented_stop_word_is_removed_only_as_a_sequence():
    stop_words = normalize_stop_words(["我们", "THE", "don't"])
    assert stop_words == ("don", "t", "the", "我们")
    term_counts = count_document_terms(["The 我们要 我要"], stop_words=stop_words)
    assert term_counts == [Counter(["要", "我", "要", "我要"])]


def test_get_token_types_classifies_terms():
    types_by_term = {
        "a": TokenType.UNIGRAM,
        "我": TokenType.UNIGRAM,
        "a b": TokenType.BIGRAM,
        "我要": TokenType.BIGRAM,
        "a b c": TokenType.LONG_NGRAM,
        "^a b": TokenType.START_TOKEN,
        "~_ref": TokenType.CHAR_NGRAM,
        "from:a.b": TokenType.FIELD_TOKEN,
    }
    token_types = get_token_types(StringArray.from_strings(list(types_by_term)), TOKENIZER_SPECS[2])
    assert token_types.tolist() == list(types_by_term.values())
