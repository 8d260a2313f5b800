"""Products with a sparse table equal the dense ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal

from mnbcli.kernels.sparse_products import (
    subtract_at_pairs,
    sum_sparse_rows,
    sum_sparse_rows_by_group,
    write_centred_sums,
)
from tests.kernels.sparse_strategies import count_matrices, documents_and_tables, to_ragged

GROUP_COUNT = 3


def to_table(matrix):
    """Return the column indices, offsets and float values of the dense `matrix`."""
    rows = to_ragged(matrix)
    return rows.ids, rows.offsets, rows.values.astype(float)


@given(documents_and_tables(), st.data())
def test_subtract_at_pairs_equals_dense_subtraction(matrices, data):
    documents, table = matrices
    factors = data.draw(count_matrices(len(documents), table.shape[1]))
    columns, offsets, values = to_table(factors)
    results = subtract_at_pairs(
        *to_ragged(documents.T),
        *to_table(table),
        columns.astype(np.intp),
        offsets,
        values,
        table.shape[1],
    )
    expected = [
        (entry, pair, max(table[term, column] - factors[row, column] * documents[row, term], 0))
        for entry, (term, document) in enumerate(np.argwhere(documents.T))
        for pair, (row, column) in enumerate(np.argwhere(factors))
        if row == document
    ]
    assert list(zip(*results, strict=True)) == expected


@given(documents_and_tables())
def test_sum_sparse_rows_equals_dense_product(matrices):
    documents, table = matrices
    expected = documents @ table
    sums = sum_sparse_rows(*to_ragged(documents.T), *to_table(table), *expected.shape)
    assert_array_equal(sums, expected)


@given(documents_and_tables(), st.data())
def test_sum_sparse_rows_by_group_equals_dense_product(matrices, data):
    documents, table = matrices
    groups = data.draw(arrays(np.intp, len(table), elements=st.integers(0, GROUP_COUNT - 2)))
    fractions = data.draw(arrays(float, len(table), elements=st.sampled_from([0, 0.25, 1])))
    columns, offsets, values = to_table(table)
    vector = np.array([1, -2])
    sums = sum_sparse_rows_by_group(
        *to_ragged(documents.T),
        columns,
        offsets,
        np.outer(values, vector).astype(np.float32),
        groups,
        fractions,
        len(documents),
        table.shape[1],
        GROUP_COUNT,
    )
    one_hot = np.eye(GROUP_COUNT)
    weights = one_hot[groups].T * (1 - fractions) + one_hot[groups + 1].T * fractions
    expected = np.einsum("gt,dt,tc,v->gdcv", weights, documents, table, vector)
    assert_allclose(sums.reshape(expected.shape), expected)


@pytest.mark.parametrize(("column", "group"), [(9, 0), (-1, 0), (0, GROUP_COUNT - 1), (0, -1)])
def test_sum_sparse_rows_by_group_rejects_index_out_of_range(column, group):
    with pytest.raises(IndexError):
        sum_sparse_rows_by_group(
            *to_ragged(np.ones((1, 1))),
            np.array([column], np.int32),
            np.arange(2),
            np.ones((1, 2), np.float32),
            np.array([group]),
            np.zeros(1),
            1,
            9,
            GROUP_COUNT,
        )


@given(arrays(np.float32, array_shapes(min_dims=4, max_dims=4), elements=st.integers(-9, 9)))
def test_write_centred_sums_equals_transposed_deviations(sums):
    group_count, document_count, column_count, vector_size = sums.shape
    scales = np.arange(document_count) + 0.5
    output = np.zeros((document_count + 1, column_count, group_count * vector_size), np.float32)
    output_rows = document_count - np.arange(document_count)
    write_centred_sums(sums.reshape(group_count, document_count, -1), scales, output, output_rows)
    expected = np.einsum("gdcv,d->dcgv", sums - sums.mean(axis=2, keepdims=True), scales)
    assert_allclose(output[output_rows].reshape(expected.shape), expected, atol=1e-4)
    assert not output[0].any()
