"""`NgramSet`, against Python sets."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mnbcli.kernels.ngram_set import MAX_TEXT_LENGTH, NgramSet

TEXTS = st.lists(st.sampled_from("\0ab\udc80\U0010ffff"), max_size=MAX_TEXT_LENGTH).map("".join)
DISTINCT_CHARACTERS = "".join(map(chr, range(MAX_TEXT_LENGTH)))


def extract_ngrams(text):
    """Return the set of character 4-grams of `text`, or of `text` itself if it is shorter."""
    return {text[start : start + 4] for start in range(max(len(text) - 3, 1))}


@given(TEXTS, TEXTS)
@example(DISTINCT_CHARACTERS, DISTINCT_CHARACTERS[100:])
def test_sizes_match_python_sets(text, other_text):
    ngrams = NgramSet(text)
    assert len(ngrams) == len(extract_ngrams(text))
    expected = len(extract_ngrams(text) & extract_ngrams(other_text))
    assert ngrams.count_shared(NgramSet(other_text)) == expected


def test_text_longer_than_the_table_is_rejected():
    with pytest.raises(ValueError, match="more than 400"):
        NgramSet(DISTINCT_CHARACTERS + "a")
