"""Multi-label test data: Hypothesis strategies and synthetic support tickets."""

import json
import random

from hypothesis import strategies as st

from tests.strategies import short_texts

KEYWORDS_BY_LABEL = {
    "billing": "refund invoice charge card payment",
    "bug": "crash error freeze broken blank",
    "login": "password account locked reset signin",
    "urgent": "asap today immediately outage hurry",
}
STOP_WORDS = [
    "the",
    "my",
    "please",
    "is",
    "it",
    "we",
    "have",
    "a",
    "to",
    "and",
    "on",
    "with",
    "for",
]

label_sets = st.lists(st.sampled_from("xyz"), unique=True)
sample_lists = st.lists(st.tuples(short_texts, label_sets), max_size=12)
# The fixed samples give each label the positive and the negative example that training requires.
training_sets = sample_lists.map(lambda samples: [("a", ["x", "z"]), ("b c", ["y"]), *samples])


def generate_tickets(size, seed=0, min_label_count=0):
    """Return `size` (text, labels) samples. Each has two keywords per label, and stop words."""
    rng = random.Random(seed)
    samples = []
    for _ in range(size):
        label_count = rng.choice([min_label_count, 1, 1, 2, 2, 3])
        labels = sorted(rng.sample(sorted(KEYWORDS_BY_LABEL), label_count))
        words = []
        for label in labels:
            words += rng.sample(KEYWORDS_BY_LABEL[label].split(), 2)
        words += rng.choices(STOP_WORDS, k=6)
        samples.append((" ".join(rng.sample(words, len(words))), labels))
    return samples


def make_json_lines(samples):
    """Return (text, labels) `samples` as JSON Lines."""
    return "".join(json.dumps({"text": text, "labels": labels}) + "\n" for text, labels in samples)
