"""Confidences and the estimated accuracy hold on new documents, also for unusual training data."""

import random
from string import ascii_lowercase

import numpy as np
import pytest

import mnbcli
from mnbcli.model.calibrator import DEFAULT_CALIBRATOR
from tests.generated import SYNTHETIC_WORDS, evaluate_predictions, generate_samples
from tests.helpers import load_samples
from tests.training.support import (
    allow_untuned_fallback,
    generate_overlapping_samples,
    parametrize_tune,
)

pytestmark = allow_untuned_fallback

DEGENERATE_TRAINING_SETS = {
    "no_shared_word": [(f"only{index}", "ab"[index % 2]) for index in range(30)],
    "one_shared_word": [(f"same only{index}", "ab"[index % 2]) for index in range(30)],
    "single_characters": [(chr(0x4E00 + index), "ab"[index % 2]) for index in range(30)],
    "separable": [
        (f"{'ab'[index % 2]} " * (index + 1) + f"n{index}", "ab"[index % 2]) for index in range(30)
    ],
    "singleton_classes": [
        *((f"word n{index} m{index % 3}", "a" if index else "b") for index in range(30)),
        ("...", "c"),
    ],
}


@parametrize_tune
def test_confidence_and_estimated_accuracy_match_test_accuracy(tune):
    model = mnbcli.train(generate_overlapping_samples(3000, seed=1), tune=tune)
    test_samples = generate_overlapping_samples(4000, seed=2)
    is_correct, predictions = evaluate_predictions(model, test_samples)
    assert is_correct.mean() > 0.45
    assert is_correct.mean() == pytest.approx(model.estimated_accuracy, abs=0.04)

    confidences = predictions.confidences
    is_above_median = confidences > np.median(confidences)
    for mask in (is_above_median, ~is_above_median):
        assert confidences[mask].mean() == pytest.approx(is_correct[mask].mean(), abs=0.04)


@parametrize_tune
def test_random_labels_give_low_estimated_accuracy_and_confidence(tune):
    rng = random.Random(0)
    training_texts = [f"the {text}" for text, _ in generate_overlapping_samples(600, seed=4)]
    test_texts = [f"the {text}" for text, _ in generate_overlapping_samples(600, seed=5)]
    model = mnbcli.train([(text, rng.choice("ab")) for text in training_texts], tune=tune)
    assert model.estimated_accuracy < 0.6
    assert mnbcli.predict(model, test_texts).confidences.mean() < 0.6


def test_validation_includes_very_long_documents():
    samples = []
    for index in range(30):
        numbers = random.Random(index).sample(range(10**5), 20_000)
        samples.append((" ".join(map(str, numbers)), "ab"[index % 2]))
    assert mnbcli.train(samples, alpha=1).quality_estimate.sample_count == 30


def test_fewer_than_20_distinct_documents_give_default_parameters():
    samples = load_samples()[:19]
    model = mnbcli.train(samples * 3)
    assert model.alpha == 1
    assert model.estimated_accuracy is None
    assert model.calibrator == DEFAULT_CALIBRATOR

    with pytest.warns(UserWarning, match="Tuning needs at least 20"):
        model = mnbcli.train(samples, tune=True)
    assert not model.weights.is_tuned


@pytest.mark.filterwarnings("ignore:Tuning needs")
@pytest.mark.parametrize(("row_count", "tune"), [(19, False), (4, True), (25, False)])
def test_very_small_model_never_has_high_confidence(row_count, tune):
    samples = generate_samples(row_count, seed=3, class_weights=(1, 1), words_per_document=200)
    test_samples = generate_samples(300, seed=99, words_per_document=200)
    _, predictions = evaluate_predictions(mnbcli.train(samples, tune=tune), test_samples)
    assert predictions.confidences.max() < 0.9


@parametrize_tune
def test_predict_returns_unsure_for_mostly_out_of_vocabulary_text(tune):
    model = mnbcli.train(generate_samples(2000, signal_probability=0.5), tune=tune)
    rng = random.Random(0)
    random_words = " ".join("".join(rng.choices(ascii_lowercase, k=5)) for _ in range(300))
    russian_text = "Поезд отправляется с третьего пути через час"
    class_keyword = SYNTHETIC_WORDS[97]  # the most discriminative word of class c0
    texts = [f"{random_words} {class_keyword}", f"{russian_text} {class_keyword}"]

    predictions = mnbcli.predict(model, texts)
    assert predictions.statuses == ["unsure", "unsure"]
    assert predictions.confidences.max() < 0.5
    assert mnbcli.explain(model, texts[0])[:4] == predictions[0]

    test_samples = generate_samples(3000, seed=99)
    _, in_distribution_predictions = evaluate_predictions(model, test_samples)
    assert in_distribution_predictions.statuses.count("unsure") <= 0.005 * len(test_samples)


@parametrize_tune
@pytest.mark.parametrize("samples", DEGENERATE_TRAINING_SETS.values(), ids=DEGENERATE_TRAINING_SETS)
def test_degenerate_data_gives_finite_predictions(samples, tune):
    _, predictions = evaluate_predictions(mnbcli.train(samples, tune=tune), samples)
    assert np.isfinite(predictions.log_probs).all()
    assert ((predictions.confidences > 0) & (predictions.confidences <= 1)).all()
