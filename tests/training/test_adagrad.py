"""Per-term weights that are trained with AdaGrad."""

from functools import partial

import numpy as np
import pytest

import mnbcli
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.model.linear import compute_length_scale, compute_sqrt_proportions
from mnbcli.training.adagrad import TermWeightLearner
from mnbcli.training.solvers.softmax import compute_softmax_and_loss
from mnbcli.utils.arrays import sum_segments
from tests.helpers import load_samples


def test_training_reduces_loss_and_exported_weights_reproduce_logits():
    samples = load_samples() * 3
    texts, labels = zip(*samples, strict=True)
    model = mnbcli.train(samples)
    counts = model.counts
    class_count = len(model.classes)
    y_true = np.searchsorted(model.classes, labels)
    term_counts = model.extract_term_ids(TextBuffer.from_strings(texts)).sum_duplicates()
    document_lengths = term_counts.count_in_vocabulary()
    compute_features = partial(compute_sqrt_proportions, alpha=1)
    token_types = np.zeros(counts.terms.size, int)
    learner = TermWeightLearner(
        counts, term_counts, document_lengths, token_types, compute_features, learning_rate=1
    )

    def compute_residuals(batch_indices, logits):
        probabilities, _ = compute_softmax_and_loss(logits, y_true[batch_indices])
        return probabilities - np.eye(class_count)[y_true[batch_indices]]

    document_indices = np.arange(len(samples))
    group_ids = document_indices  # Each document is its own group.
    base_logits = np.zeros((len(samples), class_count))
    losses = []
    for _ in range(4):
        _, loss = compute_softmax_and_loss(learner.compute_logit_offsets(document_indices), y_true)
        losses.append(loss)
        learner.train_epoch(document_indices, group_ids, base_logits, compute_residuals)
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < losses[0] / 2

    look_up_weights = learner.get_term_weights().build_lookup(class_count)
    weights = look_up_weights(counts.terms.take_strings(term_counts.ids))
    features = compute_features(counts.get_dense_rows(term_counts.ids))
    contributions = weights * features * term_counts.values[:, None]
    length_scales = compute_length_scale(document_lengths)[:, None]
    exported_logits = sum_segments(contributions, term_counts.offsets) * length_scales
    expected = learner.compute_logit_offsets(document_indices)
    assert exported_logits == pytest.approx(expected, abs=0.03)
