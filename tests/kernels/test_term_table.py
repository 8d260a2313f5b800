"""The hash table of terms, through the vocabularies that use it, against a dict."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnbcli.features.string_array import StringArray
from mnbcli.features.vocabulary import OOV_ID, FrozenVocabulary, Vocabulary
from tests.strategies import common_prefix_terms


def make_term(number):
    """Return a distinct term for `number`. Multiples of 5 share a long prefix."""
    return f"one long beginning {number}" if number % 5 == 0 else str(number)


@given(st.lists(st.lists(common_prefix_terms), max_size=4), st.lists(common_prefix_terms))
def test_ids_are_in_order_of_first_occurrence(batches, queries):
    vocabulary = Vocabulary()
    ids_by_term = {}
    for batch in batches:
        expected = [ids_by_term.setdefault(term, len(ids_by_term)) for term in batch]
        assert vocabulary.add_terms(StringArray.from_strings(batch)).tolist() == expected
    ids = vocabulary.lookup_ids(StringArray.from_strings(queries))
    assert ids.tolist() == [ids_by_term.get(term, OOV_ID) for term in queries]
    assert vocabulary.terms.to_list() == list(ids_by_term)


@given(st.integers(0, 5000), st.integers(0, 5000))
def test_vocabulary_retains_all_terms_when_it_resizes(term_count, first_id):
    terms = list(map(make_term, range(term_count)))
    vocabulary = Vocabulary()
    ids = vocabulary.add_terms(StringArray.from_strings(terms * 2))
    assert ids.tolist() == list(range(term_count)) * 2
    first_id = min(first_id, term_count)
    assert vocabulary.get_terms_from(first_id).to_list() == terms[first_id:]


@given(st.lists(st.lists(st.integers(0, 1200).map(make_term), max_size=9), max_size=30))
def test_frozen_vocabulary_lookup_is_the_same_before_and_after_it_builds_a_table(batches):
    terms = sorted(map(make_term, range(0, 1200, 2)))
    ids_by_term = {term: term_id for term_id, term in enumerate(terms)}
    vocabulary = FrozenVocabulary(StringArray.from_strings(terms))
    for batch in [*batches, terms]:
        ids = vocabulary.lookup_ids(StringArray.from_strings(batch))
        assert ids.tolist() == [ids_by_term.get(term, OOV_ID) for term in batch]


@pytest.mark.parametrize(("start", "length"), [(0, 0), (0, 5), (4, 1), (2**32 - 1, 2**32 - 1)])
def test_term_outside_its_buffer_raises_index_error(start, length):
    terms = StringArray(b"abcd", np.array([start], np.uint32), np.array([length], np.uint32))
    with pytest.raises(IndexError):
        Vocabulary().add_terms(terms)
