"""The search for alpha, the prior and the validation sample, when one class is rare."""

from functools import cache

import numpy as np
import pytest
from sklearn.metrics import f1_score, recall_score

import mnbcli
from mnbcli.training.multiclass_trainer import ALPHA_SEARCH
from tests.generated import evaluate_predictions, generate_samples
from tests.training.support import allow_untuned_fallback, parametrize_tune

pytestmark = allow_untuned_fallback

RARE_CLASS = "c0"


@cache
def generate_imbalanced_samples(sample_count, seed):
    """Return samples of two classes, of which `RARE_CLASS` has 2%."""
    return generate_samples(sample_count, seed, class_weights=(2, 98), signal_probability=0.6)


def train_and_predict_rare_class(**training_options):
    """Train on imbalanced samples, and return the (y_true, y_pred) masks of `RARE_CLASS`."""
    model = mnbcli.train(generate_imbalanced_samples(3000, seed=0), **training_options)
    test_samples = generate_imbalanced_samples(10_000, seed=1)
    _, predictions = evaluate_predictions(model, test_samples)
    y_true = np.array([label for _, label in test_samples]) == RARE_CLASS
    y_pred = np.array(predictions.labels) == RARE_CLASS
    return y_true, y_pred


@pytest.fixture(scope="module")
def best_grid_macro_f1():
    """Return the highest test macro F1 that a fixed alpha of the search grid gives."""
    return max(
        f1_score(*train_and_predict_rare_class(alpha=alpha), average="macro")
        for alpha in ALPHA_SEARCH.grid[2:]
    )


@parametrize_tune
def test_default_training_matches_best_grid_alpha(best_grid_macro_f1, tune):
    macro_f1 = f1_score(*train_and_predict_rare_class(tune=tune), average="macro")
    assert best_grid_macro_f1 > 0.7
    assert macro_f1 > best_grid_macro_f1 - 0.02


def test_uniform_prior_does_not_lower_rare_class_recall():
    data_prior_recall = recall_score(*train_and_predict_rare_class(prior="data"))
    uniform_prior_recall = recall_score(*train_and_predict_rare_class(prior="uniform"))
    assert uniform_prior_recall >= data_prior_recall > 0.3


def test_stratified_sample_validates_a_very_rare_class():
    samples = generate_samples(
        30_000, class_weights=(1, 999), signal_probability=0.9, words_per_document=8
    )
    model = mnbcli.train(samples)
    prevalence = np.mean([label == RARE_CLASS for _, label in samples])
    _, _, supports = model.validation_stats.class_stats
    assert supports[0] == pytest.approx(prevalence, rel=0.05)
    assert model.quality_estimate.macro_f1 > 0.6


@pytest.mark.parametrize(("seed", "signal_probability"), [(0, 0.3), (1, 0.4), (2, 0.5)])
def test_selected_alpha_is_near_optimal_for_weaker_signals(seed, signal_probability):
    options = {"class_weights": (49, 1), "signal_probability": signal_probability}
    samples = generate_samples(3000, seed, **options)
    test_samples = generate_samples(20_000, seed=99, **options)

    def compute_macro_f1(**training_options):
        return mnbcli.evaluate(mnbcli.train(samples, **training_options), test_samples).macro_f1

    fixed_alpha_scores = [compute_macro_f1(alpha=alpha) for alpha in (0.01, 0.1, 0.3, 1, 3)]
    assert compute_macro_f1() > np.max(fixed_alpha_scores) - 0.02
