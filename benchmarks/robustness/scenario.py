"""The input and output types of the robustness scenarios, and their shared helpers.

A scenario is a generator function that takes a `Dataset` and yields `Metric`s.
"""

import warnings
from functools import partial
from typing import NamedTuple

import mnbcli
from benchmarks.datasets import read_samples

train_model = partial(mnbcli.train, jobs=1)
update_model = partial(mnbcli.update, jobs=1)

# The value of the argument `tune` for each model variant.
MODEL_VARIANTS = {"untuned": False, "tuned": True}


class Dataset(NamedTuple):
    """The (text, label) samples of one corpus, and out-of-distribution texts from two others."""

    train_samples: list
    test_samples: list
    other_script_texts: list
    other_english_texts: list


class Metric(NamedTuple):
    """A measurement in percent or percentage points. It passes if `value` <= `tolerance`."""

    name: str
    value: float
    tolerance: float


def run_scenario(scenario, corpora_directory, use_validation_split, corpus_name):
    """Return the list of metrics of `scenario` on one corpus."""
    warnings.simplefilter("ignore")
    return list(scenario(load_dataset(corpora_directory, corpus_name, use_validation_split)))


def load_dataset(corpora_directory, corpus_name, use_validation_split):
    """Return a `Dataset`. `use_validation_split` tests on the last fifth of the training file."""

    def read_texts(name):
        return [text for text, _ in read_samples(corpora_directory, name, "train")[:1000]]

    train_samples = read_samples(corpora_directory, corpus_name, "train")
    if use_validation_split:
        split_index = len(train_samples) * 4 // 5
        test_samples = train_samples[split_index:]
        train_samples = train_samples[:split_index]
    else:
        test_samples = read_samples(corpora_directory, corpus_name, "test")
    return Dataset(
        train_samples=train_samples,
        test_samples=test_samples,
        other_script_texts=read_texts("sib200-hi" if corpus_name == "zh-hotel" else "zh-hotel"),
        other_english_texts=read_texts("banking77" if corpus_name == "sms-spam" else "sms-spam"),
    )


def train_on_prefix(samples, prefix_length, **options):
    """Return a model of the first `prefix_length` of `samples`, and the remaining samples.

    The prefix is extended until it has two classes.
    """
    while len({label for _, label in samples[:prefix_length]}) < 2:
        prefix_length += 1
    return train_model(samples[:prefix_length], **options), samples[prefix_length:]


def split_into_chunks(sequence, chunk_size):
    """Return consecutive slices of `sequence`. The last may be shorter than `chunk_size`."""
    return [sequence[start : start + chunk_size] for start in range(0, len(sequence), chunk_size)]


def tokenize_text(text):
    """Split `text` at whitespace, or every two characters if it has little whitespace."""
    words = text.split()
    if len(text) < 20 * len(words):
        return words
    return split_into_chunks(text, 2)
