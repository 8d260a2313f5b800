"""Synthetic tickets with exact class sizes, and a model that often misclassifies them."""

import random
from functools import cache

from tests.helpers import make_csv, write_file
from tests.training_cache import write_cached_model

CLASS_NAMES = ("billing", "legal", "tech")
_WORDS_PER_TICKET = 6
_SIGNAL_PROBABILITY = 0.3  # Otherwise a word belongs to a uniformly random class.


def _generate_text(class_name, rng):
    words = []
    for _ in range(_WORDS_PER_TICKET):
        topic = class_name if rng.random() < _SIGNAL_PROBABILITY else rng.choice(CLASS_NAMES)
        words.append(topic + rng.choice("abcdefghij"))
    return " ".join(words)


@cache
def generate_noisy_tickets(class_sizes, seed=0):
    """Return a shuffled tuple of (text, label), with `class_sizes[i]` of `CLASS_NAMES[i]`."""
    rng = random.Random(seed)
    samples = [
        (_generate_text(class_name, rng), class_name)
        for class_name, size in zip(CLASS_NAMES, class_sizes, strict=True)
        for _ in range(size)
    ]
    rng.shuffle(samples)
    return tuple(samples)


def write_unlabelled_tickets(path, class_sizes, seed=1):
    """Write a CSV file of tickets without a label column, and return its path."""
    rows = [(text,) for text, _ in generate_noisy_tickets(class_sizes, seed)]
    return write_file(path, make_csv(rows, ["text"]))


def write_ticket_model():
    """Write `model.joblib`, trained on 3,000 tickets in the proportions 6:3:1."""
    write_cached_model("tickets.csv", make_csv(generate_noisy_tickets((1800, 900, 300))))
