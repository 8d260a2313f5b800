"""`update` with rows that are not a random sample: corrections, single classes and duplicates."""

from functools import cache

import pytest

import mnbcli
from tests.generated import (
    compute_accuracy,
    compute_overconfidence,
    evaluate_predictions,
    generate_samples,
)
from tests.helpers import SAMPLE_DATA_DIRECTORY, get_model_state, make_csv, write_file
from tests.training.support import parametrize_tune

pytestmark = pytest.mark.filterwarnings("ignore:The rows are")

SAMPLES = generate_samples(3000, seed=1, signal_probability=0.3)
TEST_SAMPLES = generate_samples(3000, seed=99, signal_probability=0.3)


@cache
def train_on_prefix(row_count, tune):
    """Return the model of the first `row_count` of `SAMPLES`."""
    return mnbcli.train(SAMPLES[:row_count], tune=tune)


def select_misclassified(model, samples):
    """Return the `samples` whose label `model` does not predict."""
    correct_mask, _ = evaluate_predictions(model, samples)
    return [
        sample for sample, is_correct in zip(samples, correct_mask, strict=True) if not is_correct
    ]


def select_by_label(samples, selected_label):
    """Return the `samples` whose label is `selected_label`."""
    return [(text, label) for text, label in samples if label == selected_label]


@parametrize_tune
@pytest.mark.parametrize("batch_size", [100, 1500])
def test_corrections_are_used_for_training_but_not_validation(tune, batch_size):
    model = train_on_prefix(1000, tune)
    initial_accuracy = compute_accuracy(model, TEST_SAMPLES)
    for start in range(1000, 2500, batch_size):
        corrections = select_misclassified(model, SAMPLES[start : start + batch_size])
        model = mnbcli.update(model, corrections)
    assert compute_accuracy(model, TEST_SAMPLES) >= initial_accuracy
    assert -0.1 < compute_overconfidence(model, TEST_SAMPLES) < 0.03
    assert model.quality_estimate is None or model.estimated_accuracy > initial_accuracy - 0.05

    refitted = mnbcli.update(model, fit_on=SAMPLES[2500:])
    assert get_model_state(refitted) == get_model_state(model)
    assert abs(compute_overconfidence(refitted, TEST_SAMPLES)) < 0.03


def test_fit_on_option_restores_estimate_without_changing_counts(cli):
    cli("train", write_file("a.csv", make_csv(SAMPLES[:100])))
    cli("update", write_file("b.csv", make_csv(select_by_label(SAMPLES[100:900], "c0"))))
    assert mnbcli.load("model.joblib").quality_estimate is None

    expected_state = get_model_state()
    cli("update", "--fit-on", write_file("c.csv", make_csv(SAMPLES[900:1500])))
    assert get_model_state() == expected_state
    assert mnbcli.load("model.joblib").quality_estimate.sample_count > 500


def test_tuned_model_stays_accurate_when_updated_one_class_at_a_time():
    model = train_on_prefix(300, True)
    for label in model.classes:
        model = mnbcli.update(model, select_by_label(SAMPLES[300:], label))
    accuracy = compute_accuracy(model, TEST_SAMPLES)
    retrained = train_on_prefix(len(SAMPLES), True)
    assert accuracy > compute_accuracy(retrained, TEST_SAMPLES) - 0.04
    assert model.estimated_accuracy is None or model.estimated_accuracy < accuracy + 0.05
    assert compute_overconfidence(model, TEST_SAMPLES) < 0.05


@parametrize_tune
def test_update_with_a_superset_adds_only_new_rows(tune):
    # The first sample occurs twice in the initial input, and three times in the superset.
    initial_samples = [*SAMPLES[:300], SAMPLES[0]]
    superset = [*SAMPLES[300:310], SAMPLES[0], *initial_samples]
    updated = mnbcli.update(mnbcli.train(initial_samples, tune=tune), superset)
    assert get_model_state(updated) == get_model_state(mnbcli.train(superset, tune=tune))

    with pytest.warns(UserWarning, match="so none was added"):
        updated_twice = mnbcli.update(updated, superset)
    assert get_model_state(updated_twice) == get_model_state(updated)


def test_update_rejects_a_misspelled_label(cli):
    cli("train", write_file("a.csv", make_csv([("where is it", "card_arrival"), ("down", "P1")])))
    update_arguments = ["update", "--text", "not here yet", "--label"]
    message = cli(*update_arguments, "card_arival", status=1).err
    assert "'card_arrival'" in message
    assert "--allow-class-changes" in message

    cli(*update_arguments, "P2")
    cli(*update_arguments, "card_arival", "--allow-class-changes")
    assert len(mnbcli.load("model.joblib").classes) == 4


def test_update_with_a_conflicting_label_suggests_forget(cli):
    cli("train", SAMPLE_DATA_DIRECTORY / "articles.csv")
    assert cli("update", "--text", "The court fined the club", "--label", "sports").err == ""
    warning = cli("update", "--text", "the court fined the club", "--label", "news").err
    assert "also has it as 'sports'" in warning
    assert "forget" in warning
