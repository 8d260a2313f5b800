"""The quality gates --min-accuracy and --min-f1."""

from pathlib import Path

import pytest

import mnbcli
from tests.analysis.tickets import write_ticket_model, write_unlabelled_tickets
from tests.generated import generate_samples
from tests.helpers import SAMPLE_DATA_DIRECTORY, make_csv, write_file
from tests.training_cache import write_cached_model

# A minimum that every candidate reaches, so only the comparison with the saved model can fail.
LOW_ACCURACY_GATE = ("--min-accuracy", "0.4")


def write_samples(samples, path="a.csv"):
    """Write `samples` to the CSV file `path`, and return its Path."""
    return write_file(path, make_csv(samples))


@pytest.fixture(scope="module")
def baseline_samples():
    """Return 4,000 samples of 8 classes."""
    return generate_samples(4000, class_weights=(1,) * 8, signal_probability=0.3)


@pytest.fixture
def baseline_model(baseline_samples):
    """Write `model.joblib`, trained on `baseline_samples` with `LOW_ACCURACY_GATE`."""
    write_cached_model("a.csv", make_csv(baseline_samples), *LOW_ACCURACY_GATE)


@pytest.mark.parametrize("gate", [("--min-accuracy", "0.95"), ("--min-f1", "0.4")])
def test_gate_rejects_model_no_better_than_majority_baseline(cli, gate):
    distribution = {"class_weights": (98, 2), "signal_probability": 0}
    training_path = write_samples(generate_samples(2000, **distribution))
    result = cli("train", training_path, "--alpha", "10", *gate, status=3)
    assert "not significantly above the" in result.err

    cli("train", training_path, "--alpha", "10")
    test_path = write_samples(generate_samples(2000, seed=1, **distribution), "b.csv")
    result = cli("evaluate", test_path, *gate, status=3)
    assert "not significantly above the" in result.err


def test_f1_gate_rejects_model_that_misses_rare_class(cli):
    path = write_samples(generate_samples(2000, class_weights=(49, 49, 2), signal_probability=0.7))

    # Heavy smoothing suppresses the rare class, which barely affects the accuracy.
    cli("train", path, "--alpha", "10", "--min-accuracy", "0.9")
    assert "macro F1" in cli("train", path, "--alpha", "10", "--min-f1", "0.8", status=3).err
    cli("train", path, "--min-f1", "0.8")


def test_gate_rejects_class_removal_and_accuracy_regression(cli):
    gate = ("--min-accuracy", "0.5")
    for seed in (0, 1):
        cli("train", write_samples(generate_samples(1000, seed, signal_probability=0.5)), *gate)
    original_model = Path("model.joblib").read_bytes()

    path = write_samples(generate_samples(1000, class_weights=(1, 1), signal_probability=0.5))
    assert "'c2' would be removed" in cli("train", path, *gate, status=3).err

    path = write_samples(generate_samples(1000, signal_probability=0.25))
    assert "would fall" in cli("train", path, *gate, status=3).err

    assert Path("model.joblib").read_bytes() == original_model
    cli("train", path)  # Without a gate, the less accurate model is saved.


@pytest.mark.parametrize("options", [[], ["--binary", "--ngrams", "2"], ["--min-count", "2"]])
def test_evaluate_reports_training_documents_and_excludes_them_from_gate(cli, options):
    training_samples = generate_samples(300, signal_probability=0.1)
    test_samples = generate_samples(100, seed=1, signal_probability=0.1)
    training_path = write_samples(training_samples)
    cli("train", training_path, "--alpha", "0.01", *options)

    result = cli("evaluate", training_path, "--min-accuracy", "0.1", status=3)
    assert "trained on all of these documents" in result.err

    mixed_path = write_samples(training_samples + test_samples, "b.csv")
    result = cli("evaluate", mixed_path, "--format", "jsonl", "--min-accuracy", "0.65", status=3)
    evaluation = result.objects[0]
    assert evaluation["learnt"] == 300
    assert evaluation["accuracy"] > 0.65
    assert "was trained on 300 of these 400" in result.err


def test_new_singleton_class_does_not_disable_regression_check(
    cli, baseline_model, baseline_samples
):
    path = write_samples([*baseline_samples[:500], ("odd one", "stray")])

    assert "would fall" in cli("train", path, *LOW_ACCURACY_GATE, status=3).err


def test_forget_does_not_disable_regression_check(cli, baseline_model, baseline_samples):
    text, label = baseline_samples[0]
    cli("forget", "--text", text, "--label", label)
    path = write_samples(baseline_samples[:500])

    assert "would fall" in cli("train", path, *LOW_ACCURACY_GATE, status=3).err


def test_gate_rejects_accumulated_small_regressions(cli, baseline_model, baseline_samples):
    """Each step removes 10% of the documents, and the last has fewer than 500."""
    for step in range(1, 21):
        path = write_samples(baseline_samples[: int(4000 * 0.9**step)])
        cli("train", path, *LOW_ACCURACY_GATE, status=None)

    assert mnbcli.load("model.joblib").documents > 1500


def test_allow_class_changes_permits_class_removal_but_not_regression(
    cli, baseline_model, baseline_samples
):
    remaining_samples = [(text, label) for text, label in baseline_samples if label != "c0"]
    permissive_gate = (*LOW_ACCURACY_GATE, "--allow-class-changes")

    path = write_samples(remaining_samples[:400])
    assert "would fall" in cli("train", path, *permissive_gate, status=3).err

    path = write_samples(remaining_samples)
    assert "would be removed" in cli("train", path, *LOW_ACCURACY_GATE, status=3).err
    cli("train", path, *permissive_gate)


@pytest.mark.parametrize("subcommand", ["predict", "report"])
def test_gate_fails_on_out_of_distribution_input_after_writing_results(cli, subcommand):
    write_ticket_model()
    gate = ("--min-accuracy", mnbcli.load("model.joblib").estimated_accuracy - 0.1)

    cli(subcommand, write_unlabelled_tickets("tickets.csv", (600, 300, 100)), *gate)
    assert cli(subcommand, SAMPLE_DATA_DIRECTORY / "unlabelled.txt", *gate, status=3).records
