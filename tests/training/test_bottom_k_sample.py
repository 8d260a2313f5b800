"""The bottom-k sample of the training documents."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnbcli.features.tokenizer import TokenizerConfig
from mnbcli.training.bottom_k_sample import SampleLimits
from mnbcli.training.count_accumulator import TrainingSet
from tests.training.support import count_samples, generate_overlapping_samples

SAMPLES = generate_overlapping_samples(60, seed=0) * 2


@pytest.fixture(scope="module")
def full_training_set():
    """Return the `TrainingSet` of `SAMPLES`, counted in one batch with every document sampled."""
    training_set, _ = count_samples(SAMPLES, TokenizerConfig())
    return training_set


@given(
    rng=st.randoms(use_true_random=True),
    max_documents=st.integers(1, 30),
    max_nonzeros=st.integers(1, 300),
    batch_size=st.integers(1, 40),
)
def test_sample_is_independent_of_order_and_partitioning(
    full_training_set, rng, max_documents, max_nonzeros, batch_size
):
    limits = SampleLimits(max_documents, max_nonzeros, min_documents=3)
    expected = TrainingSet.merge_parts([full_training_set], limits).sample

    shuffled = rng.sample(SAMPLES, len(SAMPLES))
    parts = []
    for offset in range(3):
        part, _ = count_samples(shuffled[offset::3], TokenizerConfig(), limits, batch_size)
        parts.append(part)
    actual = TrainingSet.merge_parts(parts, limits).sample
    assert actual.fingerprints.tolist() == expected.fingerprints.tolist()
