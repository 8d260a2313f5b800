"""Models that grow by `update` or `merge` are as accurate and calibrated as retrained ones."""

import random
from functools import cache

import pytest

import mnbcli
from tests.generated import compute_accuracy, compute_overconfidence, generate_samples
from tests.helpers import get_model_state, make_csv, write_file
from tests.training.support import parametrize_tune

SAMPLES = generate_samples(2100, seed=1)
TEST_SAMPLES = generate_samples(3000, seed=99)
SHARD_COUNT = 20


@cache
def train_on_prefix(row_count, tune):
    """Return the model of the first `row_count` of `SAMPLES`."""
    return mnbcli.train(SAMPLES[:row_count], tune=tune)


@cache
def train_shards(tune):
    """Return the models of `SHARD_COUNT` disjoint subsets of `SAMPLES`."""
    return tuple(
        mnbcli.train(SAMPLES[offset::SHARD_COUNT], tune=tune) for offset in range(SHARD_COUNT)
    )


def generate_separable_samples(sample_count, seed, class_weights):
    """Return samples in which half of the words depend on the class."""
    return generate_samples(sample_count, seed, class_weights, signal_probability=0.5)


def generate_priority_samples(sample_count, seed):
    """Return samples whose label is the highest-priority keyword in the text."""
    rng = random.Random(seed)
    samples = []
    for text, _ in generate_samples(sample_count, seed, signal_probability=0):
        keywords = [keyword for keyword in ("fire", "leak", "draught") if rng.random() < 0.6]
        label = keywords[0] if keywords else "none"
        samples.append((" ".join([text, *keywords]), label))
    return samples


@pytest.mark.filterwarnings("ignore:Tuning needs")
@parametrize_tune
@pytest.mark.parametrize("initial_row_count", [10, 40])
def test_large_update_matches_retraining(tune, initial_row_count):
    updated = mnbcli.update(train_on_prefix(initial_row_count, tune), SAMPLES[initial_row_count:])
    retrained = train_on_prefix(len(SAMPLES), tune)
    assert get_model_state(updated) == get_model_state(retrained)
    assert updated.weights.is_tuned == tune

    accuracy = compute_accuracy(updated, TEST_SAMPLES)
    assert accuracy > compute_accuracy(retrained, TEST_SAMPLES) - 0.015
    assert updated.estimated_accuracy == pytest.approx(accuracy, abs=0.04)
    assert abs(compute_overconfidence(updated, TEST_SAMPLES)) < 0.04


@pytest.mark.parametrize(
    ("tune", "batch_size", "row_count"), [(False, 50, 2100), (True, 50, 2100), (False, 1, 500)]
)
def test_many_small_updates_match_retraining(tune, batch_size, row_count):
    model = train_on_prefix(100, tune)
    for start in range(100, row_count, batch_size):
        mnbcli.save(mnbcli.update(model, SAMPLES[start : start + batch_size]), "model.joblib")
        model = mnbcli.load("model.joblib")

    baseline_accuracy = compute_accuracy(train_on_prefix(row_count, False), TEST_SAMPLES)
    assert compute_accuracy(model, TEST_SAMPLES) > baseline_accuracy - 0.02
    assert abs(compute_overconfidence(model, TEST_SAMPLES)) < 0.06
    assert model.calibrator.is_fitted


def test_small_updates_continue_to_train_term_weights():
    samples = generate_priority_samples(3000, seed=0)
    test_samples = generate_priority_samples(2000, seed=1)
    model = mnbcli.train(samples[:300], tune=True)
    initial_term_count = model.weights.term_weights.terms.size
    for start in range(300, 3000, 150):
        model = mnbcli.update(model, samples[start : start + 150])

    assert model.weights.term_weights.terms.size > 2 * initial_term_count
    retrained_accuracy = compute_accuracy(mnbcli.train(samples, tune=True), test_samples)
    assert compute_accuracy(model, test_samples) > retrained_accuracy - 0.015


def test_update_preserves_explicit_alpha():
    model = mnbcli.train(SAMPLES[:30], alpha=0.001)
    assert mnbcli.update(model, SAMPLES[30:]).alpha == 0.001


def test_large_single_class_update_clears_estimate_and_calibration():
    model = train_on_prefix(300, False)
    with pytest.warns(UserWarning, match="mostly of a few classes"):
        updated = mnbcli.update(model, generate_samples(1000, seed=2, class_weights=(1,)))
    assert updated.alpha == model.alpha
    assert updated.quality_estimate is None
    assert not updated.calibrator.is_fitted
    # A representative update restores the estimate.
    assert mnbcli.update(updated, SAMPLES[300:]).quality_estimate


@pytest.fixture(scope="module")
def two_class_training():
    """Return samples of two classes, and their tuned model."""
    samples = generate_separable_samples(600, seed=0, class_weights=(1, 1))
    return samples, mnbcli.train(samples, tune=True)


@pytest.mark.filterwarnings("ignore:The rows are")
@pytest.mark.parametrize("existing_class_row_count", [0, 200])
def test_update_adds_a_class_to_a_tuned_model(two_class_training, existing_class_row_count):
    samples, model = two_class_training
    new_samples = [
        *generate_separable_samples(200, seed=1, class_weights=(0, 0, 1)),
        *generate_separable_samples(existing_class_row_count, seed=2, class_weights=(1, 1)),
    ]
    test_samples = generate_separable_samples(2000, seed=3, class_weights=(1, 1, 1))
    updated = mnbcli.update(model, new_samples)
    retrained = mnbcli.train(samples + new_samples, tune=True)
    assert updated.weights.is_tuned
    retrained_accuracy = compute_accuracy(retrained, test_samples)
    assert compute_accuracy(updated, test_samples) > retrained_accuracy - 0.05


@pytest.mark.filterwarnings("ignore:The rows are")
def test_small_updates_add_a_class_to_a_tuned_model():
    model = mnbcli.train(generate_separable_samples(400, seed=0, class_weights=(1, 1)), tune=True)
    for seed in range(1, 41):
        model = mnbcli.update(model, generate_separable_samples(8, seed, class_weights=(1, 1, 1)))
    new_class_samples = generate_separable_samples(500, seed=99, class_weights=(0, 0, 1))
    assert compute_accuracy(model, new_class_samples) > 0.7


@parametrize_tune
@pytest.mark.parametrize(
    "fit_on", [SAMPLES, generate_samples(2000, seed=5)], ids=["training_samples", "new_samples"]
)
def test_merge_with_fit_on_matches_retraining(tune, fit_on):
    merged = mnbcli.merge(*train_shards(tune), fit_on=fit_on)
    retrained = train_on_prefix(len(SAMPLES), tune)
    assert get_model_state(merged) == get_model_state(retrained)
    assert merged.calibrator.is_fitted
    retrained_accuracy = compute_accuracy(retrained, TEST_SAMPLES)
    assert compute_accuracy(merged, TEST_SAMPLES) > retrained_accuracy - 0.015
    assert abs(compute_overconfidence(merged, TEST_SAMPLES)) < 0.04


@pytest.fixture
def shard_paths():
    """Save the untuned shards, and return their paths."""
    paths = [f"shard{index}" for index in range(SHARD_COUNT)]
    for shard, path in zip(train_shards(False), paths, strict=True):
        mnbcli.save(shard, path)
    return paths


def test_merged_model_is_underconfident_and_uncalibrated_without_fit_on(cli, shard_paths):
    cli("merge", *shard_paths, "-o", "model.joblib")
    assert compute_overconfidence(mnbcli.load("model.joblib"), TEST_SAMPLES) < 0
    assert not cli("inspect", "--format", "jsonl").objects[0]["calibrated"]
    assert "not calibrated" in cli("inspect", "--format", "table").out

    write_file("a.csv", make_csv(SAMPLES))
    cli("merge", *shard_paths, "-o", "model.joblib", "--fit-on", "a.csv")
    assert cli("inspect", "--format", "jsonl").objects[0]["calibrated"]


@pytest.mark.parametrize(
    ("samples", "expected_message"),
    [(SAMPLES[:9], "needs at least 20"), ([("a", "c9")], "The model has no class")],
)
def test_merge_rejects_invalid_fit_on(cli, shard_paths, samples, expected_message):
    write_file("a.csv", make_csv(samples))
    result = cli("merge", *shard_paths, "-o", "merged", "--fit-on", "a.csv", status=1)
    assert expected_message in result.err
