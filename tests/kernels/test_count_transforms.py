"""The transforms of the tuned model equal their dense formulas."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose

from mnbcli.kernels.count_transforms import combine_transforms, compute_transforms

count_tables = arrays(
    float, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([0, 0.01, 1, 7, 1e12])
)
alphas = st.sampled_from([1e-6, 1, 1e9])


def compute_reference_transforms(counts, alpha):
    """Return the transforms of (n_terms, n_classes) `counts`, as (n_terms, n_classes, 6)."""
    totals = counts.sum(axis=1, keepdims=True)
    concentration = ((counts / np.where(totals > 0, totals, 1)) ** 2).sum(axis=1, keepdims=True)
    return np.dstack(
        [
            np.log1p(counts / alpha),
            concentration * np.log1p(counts / alpha),
            np.sqrt(counts / (totals + alpha)),
            counts / (totals + 8 * alpha),
            concentration * counts / (totals + 2 * alpha),
            np.log1p(counts / (0.03 * alpha)),
        ]
    )


@given(count_tables, alphas)
def test_compute_transforms_equals_reference(counts, alpha):
    is_stored = counts > 0
    offsets = np.append(0, is_stored.sum(axis=1).cumsum())
    expected = compute_reference_transforms(counts, alpha)
    transforms = compute_transforms(counts[is_stored], offsets, alpha)
    assert_allclose(transforms, expected[is_stored], rtol=1e-6, atol=1e-12)


@given(count_tables, alphas, st.booleans(), st.integers(0, 99))
def test_combine_transforms_equals_reference(counts, alpha, has_term_weights, seed):
    rng = np.random.default_rng(seed)
    term_count, class_count = counts.shape
    coefficients = rng.normal(size=(4, 6))
    groups = rng.integers(3, size=term_count)
    fractions = rng.random((term_count, 1))
    term_weights = rng.normal(size=counts.shape) * has_term_weights
    weights = combine_transforms(
        counts.ravel(),
        np.arange(term_count + 1) * class_count,
        alpha,
        coefficients,
        groups,
        fractions.ravel(),
        term_weights.ravel() if has_term_weights else None,
    )
    transforms = compute_reference_transforms(counts, alpha)
    interpolated = coefficients[groups] * (1 - fractions) + coefficients[groups + 1] * fractions
    expected = np.einsum("tck,tk->tc", transforms, interpolated) + term_weights * transforms[..., 2]
    assert_allclose(weights, expected.ravel(), atol=1e-10)
