"""Selecting entries by their terms equals the dense operations."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.kernels.term_selection import (
    count_entries,
    find_remaining_entries,
    select_entries,
    sum_matrix_rows,
)
from tests.kernels.sparse_strategies import documents_and_tables, to_ragged


@given(documents_and_tables())
def test_count_entries_equals_document_frequency(matrices):
    documents, table = matrices
    frequencies = count_entries(to_ragged(documents).ids, len(table))
    assert_array_equal(frequencies, np.count_nonzero(documents, axis=0))


@given(documents_and_tables())
def test_select_entries_equals_column_selection(matrices):
    documents, table = matrices
    is_selected = table[:, 0] > 0
    new_ids = np.where(is_selected, is_selected.cumsum() - 1, -1).astype(np.int32)
    selected = RaggedArray(*select_entries(*to_ragged(documents, np.float32), new_ids))
    expected = to_ragged(documents[:, is_selected])
    assert_array_equal(selected.ids, expected.ids)
    assert_array_equal(selected.offsets, expected.offsets)
    assert_array_equal(selected.values, expected.values)


@given(documents_and_tables(), st.sampled_from([0, 0.5, 2.5]))
def test_find_remaining_entries_equals_dense_comparison(matrices, threshold):
    documents, table = matrices
    totals = table.sum(axis=1)
    multiplicities = np.arange(len(documents), dtype=float)
    mask = find_remaining_entries(*to_ragged(documents), multiplicities, totals, threshold)
    expected = totals - multiplicities[:, None] * documents > threshold
    assert_array_equal(mask, expected[documents > 0])


@given(documents_and_tables(), st.sampled_from([np.int32, np.int64]))
def test_sum_matrix_rows_equals_dense_product(matrices, dtype):
    documents, table = matrices
    matrix = csr_array(table.astype(dtype))
    sums = sum_matrix_rows(
        matrix.data, matrix.indices, matrix.indptr, *to_ragged(documents)[:2], table.shape[1]
    )
    assert_array_equal(sums, (documents > 0) @ table)
