"""Data sets for the tests of semi-supervised learning and of the label audit."""

import random
from functools import cache

import mnbcli
from tests.helpers import SAMPLE_DATA_DIRECTORY

FEEDBACK_PATH = SAMPLE_DATA_DIRECTORY / "feedback.csv"  # has no label column
FEEDBACK_TEXTS = mnbcli.read(FEEDBACK_PATH).texts
CLASSES = "abcd"


@cache
def generate_word(seed):
    """Return six consonants that depend only on `seed`."""
    return "".join(random.Random(seed).choices("bcdfghklmnprstvz", k=6))


def generate_sparse_samples(sample_count, seed, signal_probability=0.5):
    """Return (text, label) samples of `CLASSES`, with ten words each.

    Each class has 300 keywords, so a small labelled set contains few of them.
    """
    rng = random.Random(seed)
    samples = []
    for label in rng.choices(CLASSES, k=sample_count):
        words = []
        for _ in range(10):
            seed_prefix = label if rng.random() < signal_probability else ""
            words.append(generate_word(f"{seed_prefix}{rng.randrange(300)}"))
        samples.append((" ".join(words), label))
    return samples


SEED_SAMPLES = generate_sparse_samples(40, seed=0)
POOL_SAMPLES = generate_sparse_samples(1200, seed=1)
TEST_SAMPLES = generate_sparse_samples(400, seed=2)
