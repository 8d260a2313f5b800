"""The class prevalence that expectation-maximization assumes."""

import numpy as np
import pytest

from mnbcli.semi_supervised.em import estimate_class_prevalence


def test_prevalence_is_uniform_if_counts_differ_only_by_sampling_error():
    class_counts = np.array([26, 24, 0, 25])
    prevalence = estimate_class_prevalence(class_counts, is_active=class_counts > 0)
    assert prevalence == pytest.approx([1 / 3, 1 / 3, 0, 1 / 3])


def test_prevalence_preserves_a_significant_imbalance():
    class_counts = np.array([90, 10])
    prevalence = estimate_class_prevalence(class_counts, is_active=class_counts > 0)
    assert prevalence == pytest.approx([0.9, 0.1], abs=0.02)
