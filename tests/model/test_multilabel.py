"""Multi-label models, which classify each label against the rest."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mnbcli
from mnbcli.features.labels import LabelConfig
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.tokenizer import TokenizerConfig, tokenize_documents
from mnbcli.model.count_matrix import IndexMapping
from mnbcli.training.bottom_k_sample import FULL_SAMPLE_LIMITS
from mnbcli.training.count_accumulator import CountAccumulator, TrainingSet
from mnbcli.training.multilabel_holdout import map_holdout_batches
from mnbcli.training.multilabel_trainer import prepare_naive_bayes_log_odds
from mnbcli.training.validation_set import build_validation_set
from mnbcli.utils.arrays import concatenate_columns
from tests.helpers import get_model_state
from tests.multilabel_data import generate_tickets, sample_lists, training_sets
from tests.strategies import short_texts, text_options

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def train_multi_label(samples, **options):
    """Return a multi-label model of `samples`."""
    return mnbcli.train(samples, multi_label=True, **options)


def get_multi_label_state(model):
    """Return `get_model_state(model)`, the document count, and the count of empty label sets."""
    return get_model_state(model), model.documents, model.counts.empty_label_set_count


def count_samples(samples):
    """Return the `TrainingSet` of (text, label cell) `samples`, and each sample's fingerprint."""
    accumulator = CountAccumulator(LabelConfig(is_multi_label=True), FULL_SAMPLE_LIMITS)
    texts, label_cells = zip(*samples, strict=True)
    term_ids = tokenize_documents(
        TextBuffer.from_strings(texts), TokenizerConfig(), accumulator.vocabulary.add_terms
    )
    _, encoded_labels = accumulator.label_encoder.encode_labels(label_cells)
    _, fingerprints = accumulator.add_documents(term_ids, encoded_labels)
    training_set = TrainingSet.merge_parts([accumulator.build_training_set()], FULL_SAMPLE_LIMITS)
    return training_set, fingerprints.tolist()


def generate_noise_samples(size, seed):
    """Return `size` samples whose labels are independent of their texts."""
    rng = random.Random(seed)
    samples = []
    for _ in range(size):
        text = " ".join(f"w{int(rng.paretovariate(0.4))}x" for _ in range(20))
        labels = [label for label in "abcdef" if rng.random() < 0.15]
        samples.append((text, labels))
    return samples


@pytest.fixture(scope="module")
def noise_test_samples():
    """Return held-out samples from `generate_noise_samples`."""
    return generate_noise_samples(2000, seed=1)


@given(training_sets, text_options, st.sampled_from([0, 0.01, 1, 7.5]), st.lists(short_texts))
def test_each_label_scores_as_a_binary_model(samples, options, alpha, texts):
    texts = [*texts, "unknown", "a b"]
    model = train_multi_label(samples, alpha=alpha, **options)
    log_probs = mnbcli.predict(model, texts).log_probs
    for label_index, label in enumerate(model.classes):
        binary_samples = [(text, label in labels) for text, labels in samples]
        binary_model = mnbcli.train(binary_samples, alpha=alpha, **options)
        positive_index = binary_model.classes.index("True")
        expected = mnbcli.predict(binary_model, texts).log_probs[:, positive_index]
        np.testing.assert_allclose(log_probs[:, label_index], expected, atol=1e-9)


@given(training_sets, sample_lists.filter(bool), text_options)
def test_update_forget_and_merge_equal_retraining(samples, new_samples, options):
    model = train_multi_label(samples, **options)
    combined_model = train_multi_label(samples + new_samples, **options)
    updated_model = mnbcli.update(model, new_samples)
    assert get_multi_label_state(updated_model) == get_multi_label_state(combined_model)
    reduced_model = mnbcli.forget(combined_model, new_samples)
    assert get_multi_label_state(reduced_model) == get_multi_label_state(model)

    # The first two samples make any training set valid.
    shard_samples = samples[:2] + new_samples
    merged_model = mnbcli.merge(model, train_multi_label(shard_samples, **options))
    expected_model = train_multi_label(samples + shard_samples, **options)
    assert get_multi_label_state(merged_model) == get_multi_label_state(expected_model)


def test_forget_requires_complete_label_set():
    model = train_multi_label([("a b", ["x", "y"]), ("c", ["y"]), ("d", ["x"]), ("e", [])])
    with pytest.raises(mnbcli.MnbError, match="not trained on"):
        mnbcli.forget(model, [("a b", ["x"])])
    assert mnbcli.forget(model, [("a b", ["Y", "x"]), ("e", [])]).documents == 2


def test_leave_one_out_log_odds_equal_refitting():
    alpha = 0.3
    label_cells_by_text = {text: "|".join(labels) or "[]" for text, labels in generate_tickets(40)}
    samples = list(label_cells_by_text.items())
    # Add a duplicate, and a document with a term that no other has.
    samples += [samples[0], ("refund rare rare", "billing")]
    training_set, fingerprints = count_samples(samples)
    counts = training_set.counts
    # There are 4 labels and the pseudo-class of all documents.
    identity_mapping = IndexMapping(np.arange(counts.terms.size), np.arange(5))
    validation_set = build_validation_set(
        counts, training_set, identity_mapping, FULL_SAMPLE_LIMITS
    )
    assert validation_set.group_count == len(samples) - 1

    full_model = train_multi_label(samples, alpha=alpha)
    intercepts = full_model.scorer.scoring_function.intercept
    batch_scores = map_holdout_batches(
        lambda batch, _: prepare_naive_bayes_log_odds(full_model, batch)(alpha),
        counts,
        validation_set,
        1,
    )
    logit_rows = concatenate_columns(batch_scores).logits
    for fingerprint, logits in zip(validation_set.documents.fingerprints, logit_rows, strict=True):
        held_out_text, label_cell = samples[fingerprints.index(fingerprint)]
        remaining_samples = [(text, cell) for text, cell in samples if text != held_out_text]
        model = train_multi_label(remaining_samples, alpha=alpha)
        terms = mnbcli.explain(model, held_out_text).words
        for label, logit, intercept in zip(model.classes, logits, intercepts, strict=True):
            expected = intercept + sum(term.contributions[label] for term in terms)
            # The counts of the held-out document's labels are scaled up to offset its removal.
            tolerance = 1 if label in label_cell else 1e-4
            assert logit == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("tune", [False, True])
def test_explanation_contributions_sum_to_log_odds(tune):
    model = train_multi_label(generate_tickets(200), tune=tune)
    assert model.weights.is_tuned == tune
    for text, _ in generate_tickets(20, seed=1):
        explanation = mnbcli.explain(model, text)
        assert explanation.labels == mnbcli.predict(model, [text]).labels[0]
        for label, log_prob in explanation.log_probs.items():
            contributions = [term.contributions[label] for term in explanation.words]
            log_odds = explanation.base[label] + sum(contributions)
            assert -math.log1p(math.exp(-log_odds)) == pytest.approx(log_prob, abs=1e-9)


@pytest.mark.parametrize("tune", [False, True])
def test_saved_model_is_accurate_and_accepts_new_label(tune):
    mnbcli.save(train_multi_label(generate_tickets(300), tune=tune), "model.joblib")
    model = mnbcli.load("model.joblib")
    assert mnbcli.evaluate(model, generate_tickets(200, seed=1)).micro_f1 > 0.97
    assert mnbcli.predict(model, ["please is it the"]).labels == [[]]

    legal_samples = [
        (f"lawyer court {text}", [*labels, "legal"])
        for text, labels in generate_tickets(15, seed=2)
    ]
    mnbcli.save(mnbcli.update(model, legal_samples + generate_tickets(60, seed=3)), "model.joblib")
    predictions = mnbcli.predict(mnbcli.load("model.joblib"), ["lawyer court refund card"])
    assert set(predictions.labels[0]) == {"legal", "billing"}


def test_predict_returns_one_label_if_training_had_no_empty_label_set():
    model = train_multi_label(generate_tickets(200, min_label_count=1))
    (labels,) = mnbcli.predict(model, ["please is it the"]).labels
    assert len(labels) == 1


@pytest.mark.parametrize("tune", [False, True])
@pytest.mark.parametrize("size", [60, 600])
def test_random_labels_inflate_neither_estimate_nor_probabilities(noise_test_samples, tune, size):
    model = train_multi_label(generate_noise_samples(size, seed=0), tune=tune)
    test_micro_f1 = mnbcli.evaluate(model, noise_test_samples).micro_f1
    assert model.quality_estimate.micro_f1 < test_micro_f1 + 0.15
    probabilities = mnbcli.predict(model, [text for text, _ in noise_test_samples]).chances
    assert (probabilities > 0.7).mean() < 0.01


@pytest.mark.parametrize("tune", [False, True])
@pytest.mark.parametrize("constant_labels", [[], ["all"]])
def test_train_supports_single_label_and_constant_label(tune, constant_labels):
    samples = [
        (text, [*constant_labels, "bug"] if "bug" in labels else constant_labels)
        for text, labels in generate_tickets(100)
    ]
    model = train_multi_label(samples, tune=tune)
    predictions = mnbcli.predict(model, ["crash error my", "refund card my"])
    assert list(map(sorted, predictions.labels)) == [[*constant_labels, "bug"], constant_labels]


def test_parallel_training_equals_serial_training(tiny_blocks):
    samples = generate_tickets(150)
    serial_model = train_multi_label(samples, tune=True, jobs=1)
    parallel_model = train_multi_label(samples, tune=True, jobs=2)
    assert get_multi_label_state(parallel_model) == get_multi_label_state(serial_model)
    assert parallel_model.quality_estimate == serial_model.quality_estimate
