"""The inverted index of held-out documents, against plain Python."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnbcli.kernels.inverted_index import assign_rows, build_postings
from mnbcli.utils.arrays import compute_offsets

TERM_COUNT = 5
# An entry is (term id, mean count).
ENTRIES = st.tuples(st.integers(0, TERM_COUNT - 1), st.sampled_from([0, 0.25, 0.5, 1, 3, 2.0**40]))
DOCUMENTS = st.lists(st.lists(ENTRIES, max_size=6), max_size=8)


def flatten_documents(documents):
    """Return the ragged arrays of `documents`, which are lists of (term id, count)."""
    entries = [entry for document in documents for entry in document]
    return (
        np.array([term_id for term_id, _ in entries], np.int32),
        compute_offsets(np.array([len(document) for document in documents], np.intp)),
        np.array([mean_count for _, mean_count in entries], np.float32),
    )


@given(DOCUMENTS, st.data())
def test_assign_rows_numbers_distinct_pairs_by_first_occurrence(documents, data):
    group_sizes = [data.draw(st.integers(0, 5)) for _ in documents]
    pairs = [
        (term_id, round(mean_count * group_size))
        for document, group_size in zip(documents, group_sizes, strict=True)
        for term_id, mean_count in document
    ]
    expected = list(dict.fromkeys(pairs))
    entry_rows, row_terms, removed_counts = assign_rows(
        *flatten_documents(documents), np.array(group_sizes, float), TERM_COUNT
    )
    assert list(zip(row_terms.tolist(), removed_counts.tolist(), strict=True)) == expected
    assert entry_rows.tolist() == [expected.index(pair) for pair in pairs]


@given(DOCUMENTS)
def test_build_postings_is_a_stable_transposition(documents):
    rows, offsets, mean_counts = flatten_documents(documents)
    row_offsets, posting_documents, posting_counts = build_postings(
        rows, offsets, -mean_counts, mean_counts, TERM_COUNT
    )
    postings = list(zip(posting_documents.tolist(), posting_counts.tolist(), strict=True))
    for row in range(TERM_COUNT):
        assert postings[row_offsets[row] : row_offsets[row + 1]] == [
            (index, [-mean_count, mean_count])
            for index, document in enumerate(documents)
            for term_id, mean_count in document
            if term_id == row
        ]


@pytest.mark.parametrize("term_id", [-1, TERM_COUNT])
def test_id_out_of_range_raises_index_error(term_id):
    ids, offsets, counts = flatten_documents([[(term_id, 1)]])
    with pytest.raises(IndexError):
        assign_rows(ids, offsets, counts, np.ones(1), TERM_COUNT)
    with pytest.raises(IndexError):
        build_postings(ids, offsets, counts, counts, TERM_COUNT)
