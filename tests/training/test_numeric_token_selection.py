"""Training excludes tokens that contain digits, unless they predict the label."""

import random
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import MultinomialNB

import mnbcli
from tests.generated import SYNTHETIC_WORDS, compute_accuracy, generate_samples
from tests.helpers import get_model_state

PAYEE_COUNT = 300
PAYEE_WEIGHTS = [rank**-0.8 for rank in range(1, PAYEE_COUNT + 1)]


def generate_transactions(size, seed):
    """Return `size` bank statement samples. The payee determines the label; numbers are noise."""
    rng = random.Random(seed)
    samples = []
    for payee in rng.choices(range(PAYEE_COUNT), PAYEE_WEIGHTS, k=size):
        date = f"{rng.randrange(28)}/{rng.randrange(12)}"
        reference = f"#{rng.randrange(3000)}"
        amount = f"{rng.randrange(300)}.{rng.randrange(100)}"
        samples.append((f"{date} {reference} {amount} {SYNTHETIC_WORDS[payee]}", f"c{payee % 8}"))
    return samples


@pytest.mark.parametrize("tune", [False, True])
def test_uninformative_numeric_tokens_are_excluded(tune):
    samples = generate_transactions(2000, seed=0)
    model = mnbcli.train(samples, tune=tune)
    assert not model.tokenizer_config.has_numeric_tokens
    assert not any(re.search(r"\d", term) for term in model.counts.terms.to_list())
    assert compute_accuracy(model, generate_transactions(1000, seed=1)) > 0.93

    restored_model = mnbcli.update(mnbcli.forget(model, samples[1500:]), samples[1500:])
    assert get_model_state(restored_model) == get_model_state(model)
    with pytest.warns(UserWarning, match="was trained on 50 of these 50"):
        mnbcli.evaluate(model, samples[:50])


def test_model_without_numeric_tokens_matches_multinomial_nb():
    samples = generate_transactions(1000, seed=0)
    texts = [text for text, _ in samples]
    labels = [label for _, label in samples]
    model = mnbcli.train(samples, alpha=0.5)
    term_counts = pd.DataFrame(mnbcli.vectorize(model, texts)).fillna(0)
    expected = MultinomialNB(alpha=0.5).fit(term_counts, labels).predict_log_proba(term_counts)
    assert not model.tokenizer_config.has_numeric_tokens
    assert np.allclose(mnbcli.predict(model, texts).log_probs, expected)


def test_informative_numeric_tokens_are_retained():
    """Only the version number, 10, 11 or 12, depends on the label."""
    samples = [
        (f"{text[:13]} windows {10 + int(label.removeprefix('c'))}", label)
        for text, label in generate_samples(300, signal_probability=0)
    ]
    assert mnbcli.train(samples).estimated_accuracy > 0.95
