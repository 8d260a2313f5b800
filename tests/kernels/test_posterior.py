"""The kernels for Bayes' rule and temperature scaling, against scipy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

from mnbcli.kernels import posterior


@st.composite
def logit_matrices(draw):
    """Return logits with ties, large gaps and impossible classes, but a finite one in each row."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(0, 6)), draw(st.integers(2, 9))
    logits = rng.normal(0, draw(st.sampled_from([1, 1000])), shape).round()
    logits[:, 1:][rng.random(shape)[:, 1:] < 0.2] = -np.inf
    return logits


@given(logit_matrices())
def test_log_posterior_equals_log_softmax(logits):
    log_probs, is_possible = posterior.compute_log_posterior(logits)
    np.testing.assert_allclose(log_probs, log_softmax(logits, axis=1), atol=1e-12)
    assert is_possible.all()


def test_document_with_no_possible_class_is_marked():
    _, is_possible = posterior.compute_log_posterior(np.array([[-np.inf, -np.inf], [0, -np.inf]]))
    assert is_possible.tolist() == [False, True]


@given(logit_matrices())
def test_tie_within_tolerance_goes_to_the_lowest_class(logits):
    rounding_errors = np.linspace(0, posterior.TIE_TOLERANCE / 2, logits.shape[1])
    top_classes = posterior.find_top_classes(logits + rounding_errors)
    assert top_classes.tolist() == logits.argmax(axis=1).tolist()


@given(logit_matrices(), st.floats(0, 0.5))
def test_calibrated_probabilities_match_formula(logits, label_smoothing):
    document_count, class_count = logits.shape
    lengths = np.arange(document_count, dtype=float)
    coverage = np.linspace(0.1, 1, document_count)
    exponents = np.array([0.3, -0.5, -0.2, 1.0])
    top_classes, features = posterior.compute_calibration_features(logits, lengths, coverage)
    probabilities = posterior.compute_tempered_softmax(
        logits, features, exponents, label_smoothing, coverage
    )

    sorted_logits = np.sort(logits, axis=1)
    margins = np.minimum(sorted_logits[:, -1] - sorted_logits[:, -2], posterior.MAX_LOGIT_GAP)
    scales = np.exp(0.3) * (lengths + 1) ** -0.5 * (margins + 1) ** -0.2 * coverage
    expected = (1 - label_smoothing) * softmax(scales[:, None] * logits, axis=1)
    expected += label_smoothing / class_count
    np.testing.assert_allclose(probabilities, coverage[:, None] * expected, atol=1e-12)
    assert top_classes.tolist() == logits.argmax(axis=1).tolist()
