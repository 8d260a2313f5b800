"""The factors of the softmax Hessian reproduce the covariance of the design."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from numpy.testing import assert_allclose

from mnbcli.kernels.softmax_hessian import compute_hessian_factors


@given(array_shapes(min_dims=3, max_dims=3, max_side=9), st.sampled_from([0, 0.1]), st.integers(0))
def test_factors_equal_covariance_over_probable_classes(shape, min_probability, seed):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=shape).astype(np.float32)
    probabilities = rng.dirichlet(np.full(shape[1], 0.3), shape[0]).astype(np.float32)

    factors, cross_hessian = compute_hessian_factors(design, probabilities, min_probability)

    weights = probabilities * (probabilities > np.float32(min_probability))
    means = np.einsum("sc,scf->sf", weights / weights.sum(axis=1, keepdims=True), design)
    deviations = design - means[:, None]
    expected = np.einsum("sc,scf,scg->fg", weights, deviations, deviations)
    assert_allclose(factors.T @ factors, expected, atol=1e-4)
    assert_allclose(cross_hessian, np.einsum("sc,scf->cf", weights, deviations), atol=1e-4)
