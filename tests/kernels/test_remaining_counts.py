"""Subtracting held-out documents from sparse rows equals the dense subtraction."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from mnbcli.kernels.remaining_counts import compute_remaining_counts
from tests.kernels.sparse_strategies import documents_and_tables


@given(documents_and_tables(), st.sampled_from([np.int32, np.int64]), st.integers(0, 8))
def test_compute_remaining_counts_equals_dense_subtraction(matrices, dtype, row_count):
    _, table = matrices
    rng = np.random.default_rng(row_count)
    terms = rng.integers(len(table), size=row_count)
    pattern_ids = rng.integers(2, size=row_count)
    subtracted = rng.random(row_count) * 2
    patterns = rng.integers(3, size=(2, table.shape[1])).astype(float)
    factors = rng.random(patterns.shape)
    matrix = csr_array(table.astype(dtype))

    classes, offsets, values, totals = compute_remaining_counts(
        matrix.data,
        matrix.indices,
        matrix.indptr,
        terms,
        pattern_ids,
        subtracted,
        patterns,
        factors,
    )

    expected = (table[terms] - patterns[pattern_ids] * subtracted[:, None]).clip(0)
    remaining = csr_array((values, classes, offsets), expected.shape).toarray()
    assert_allclose(remaining, expected * factors[pattern_ids])
    assert_allclose(totals, expected.sum(axis=1))
