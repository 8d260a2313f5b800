"""Data generators, counting helpers and marks that several tests of training use."""

import random
from itertools import batched

import pytest

from mnbcli.features.labels import LabelConfig
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.tokenizer import tokenize_documents
from mnbcli.training.bottom_k_sample import SampleLimits
from mnbcli.training.count_accumulator import CountAccumulator

# These limits exceed the size of every input that the tests count.
LARGE_SAMPLE_LIMITS = SampleLimits(max_documents=10**4, max_nonzeros=10**6)

parametrize_tune = pytest.mark.parametrize("tune", [False, True])
allow_untuned_fallback = pytest.mark.filterwarnings("ignore:Tuning was not better")


def count_samples(samples, tokenizer_config, sample_limits=LARGE_SAMPLE_LIMITS, batch_size=1000):
    """Return the `TrainingSet` of (text, label) `samples`, and {fingerprint: text}."""
    accumulator = CountAccumulator(LabelConfig(), sample_limits)
    texts_by_fingerprint = {}
    for batch in batched(samples, batch_size, strict=False):
        texts, labels = zip(*batch, strict=True)
        documents = tokenize_documents(
            TextBuffer.from_strings(texts), tokenizer_config, accumulator.vocabulary.add_terms
        )
        _, label_ids = accumulator.label_encoder.encode_labels(labels)
        _, fingerprints = accumulator.add_documents(documents, label_ids)
        texts_by_fingerprint.update(zip(fingerprints, texts, strict=True))
    return accumulator.build_training_set(), texts_by_fingerprint


def generate_overlapping_samples(sample_count, seed):
    """Return samples of three classes whose word distributions overlap.

    Every word occurs twice, which makes uncalibrated Naive Bayes overconfident.
    """
    rng = random.Random(seed)
    samples = []
    for index in range(sample_count):
        class_index = index % 3
        mean_word_id = 200 + 15 * class_index
        word_count = rng.randint(2, 12)
        words = [f"w{round(rng.gauss(mean_word_id, 40))}" for _ in range(word_count)]
        samples.append((" ".join(words * 2), "abc"[class_index]))
    return samples
