"""Seeded synthetic documents with Zipf-distributed words, and metrics of predictions on them."""

import random
from itertools import accumulate

import numpy as np

import mnbcli

SYNTHETIC_WORDS = [
    "".join(random.Random(seed).choices("bcdfghjklmnpqrstvw", k=6)) for seed in range(3000)
]
_RANKS = range(len(SYNTHETIC_WORDS))
_CUMULATIVE_ZIPF_WEIGHTS = list(accumulate(1 / (rank + 3) for rank in _RANKS))
_RANK_OFFSET_PER_CLASS = 97


def generate_samples(
    number, seed=0, class_weights=(1, 1, 1), signal_probability=0.2, words_per_document=14
):
    """Return `number` (text, label) samples, with the labels "c0", "c1" and so on.

    With `signal_probability`, a word's rank is shifted by an offset that is specific to the class.
    """
    rng = random.Random(seed)
    samples = []
    for class_index in rng.choices(range(len(class_weights)), class_weights, k=number):
        class_offset = _RANK_OFFSET_PER_CLASS * (class_index + 1)
        words = []
        for rank in rng.choices(_RANKS, cum_weights=_CUMULATIVE_ZIPF_WEIGHTS, k=words_per_document):
            offset = class_offset if rng.random() < signal_probability else 0
            words.append(SYNTHETIC_WORDS[(rank + offset) % len(SYNTHETIC_WORDS)])
        samples.append((" ".join(words), f"c{class_index}"))
    return samples


def evaluate_predictions(model, samples, **options):
    """Return (is_correct, predictions) for `samples`. `is_correct` has shape (n_samples,)."""
    predictions = mnbcli.predict(model, [text for text, _ in samples], **options)
    is_correct = np.array(predictions.labels) == [label for _, label in samples]
    return is_correct, predictions


def compute_accuracy(model, samples):
    """Return the accuracy of `model` on `samples`."""
    is_correct, _ = evaluate_predictions(model, samples)
    return is_correct.mean()


def compute_overconfidence(model, samples):
    """Return the mean confidence of `model` on `samples` minus its accuracy."""
    is_correct, predictions = evaluate_predictions(model, samples)
    return predictions.confidences.mean() - is_correct.mean()
