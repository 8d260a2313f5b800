"""The kernels of near-duplicate detection equal plain references."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mnbcli.kernels.document_similarity import (
    compute_row_minima,
    find_first_occurrences,
    measure_overlaps,
    merge_components,
)
from tests.kernels.sparse_strategies import documents_and_tables, to_ragged

NODE_COUNT = 12
edge_lists = st.lists(st.tuples(*[st.integers(0, NODE_COUNT - 1)] * 2), max_size=10)


@given(documents_and_tables())
def test_compute_row_minima_equals_minimum_over_terms(matrices):
    documents, table = matrices
    table = table.astype(np.float32)
    minima = compute_row_minima(*to_ragged(documents)[:2], table)
    for document, row in zip(documents, minima, strict=True):
        assert_array_equal(row, table[document > 0].min(axis=0, initial=np.inf))


@given(documents_and_tables())
def test_measure_overlaps_equals_set_intersection(matrices):
    documents, table = matrices
    weights = table[:, 0].astype(float)
    sources, targets = np.indices([len(documents)] * 2).reshape(2, -1)
    counts, totals = measure_overlaps(sources, targets, *to_ragged(documents)[:2], weights)
    is_shared = documents[sources] * documents[targets] > 0
    assert_array_equal(counts, is_shared.sum(axis=1))
    assert_array_equal(totals, is_shared @ weights)


@given(st.lists(st.integers(0, 5) | st.integers(0, 2**64 - 1) | st.just(2**63)))
def test_find_first_occurrences_equals_list_index(keys):
    first_indices = find_first_occurrences(np.array(keys, np.uint64))
    assert first_indices.tolist() == [keys.index(key) for key in keys]


@given(st.lists(edge_lists, max_size=3))
def test_merge_components_returns_lowest_connected_node(batches):
    roots = np.arange(NODE_COUNT)
    expected = list(range(NODE_COUNT))
    for edges in batches:
        roots = merge_components(roots, *np.array(edges, np.intp).reshape(-1, 2).T.copy())
        for source, target in edges:
            merged = (expected[source], expected[target])
            expected = [min(merged) if root in merged else root for root in expected]
        assert roots.tolist() == expected
