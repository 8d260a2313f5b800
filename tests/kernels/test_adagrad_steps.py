"""The AdaGrad kernels equal the dense formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mnbcli.kernels.adagrad_steps import apply_gradients, sum_weight_rows
from tests.kernels.sparse_strategies import count_matrices, documents_and_tables, to_ragged


@given(documents_and_tables())
def test_sum_weight_rows_equals_dense_product(matrices):
    documents, weights = matrices
    batch = np.arange(len(documents))[::-2].copy()
    sums = sum_weight_rows(batch, *to_ragged(documents, np.float32), weights.astype(np.float32))
    assert_allclose(sums, documents[batch] @ weights)


@given(documents_and_tables(), st.data())
def test_apply_gradients_equals_dense_step(matrices, data):
    documents, rates = matrices
    batch = np.arange(len(documents))[::-1].copy()
    residuals = data.draw(count_matrices(len(batch), rates.shape[1])) * -0.25
    state = np.dstack([rates, rates + 0.5]).astype(np.float32)
    weights = np.ones(rates.shape, np.float32)

    apply_gradients(batch, *to_ragged(documents, np.float32), *_to_pairs(residuals), state, weights)

    squared_sums = rates + 0.5 + documents[batch].T ** 2 @ residuals**2
    steps = rates * (documents[batch].T @ residuals) / np.sqrt(squared_sums)
    assert_allclose(state, np.dstack([rates, squared_sums]), rtol=1e-5)
    assert_allclose(weights, 1 - steps, rtol=1e-5)


@pytest.mark.parametrize(("term_id", "class_index"), [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_apply_gradients_rejects_index_out_of_range(term_id, class_index):
    offsets = np.arange(2)
    with pytest.raises(IndexError):
        apply_gradients(
            np.arange(1),
            np.array([term_id], np.int32),
            offsets,
            None,
            np.array([class_index]),
            offsets,
            np.ones(1, np.float32),
            np.ones((1, 1, 2), np.float32),
            np.ones((1, 1), np.float32),
        )


def _to_pairs(residuals):
    rows = to_ragged(residuals)
    return rows.ids.astype(np.intp), rows.offsets, rows.values.astype(np.float32)
