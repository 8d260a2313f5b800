"""Self-training with `train --unlabelled`."""

import random
import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax

import mnbcli
from mnbcli.analysis.diagnostics import rank_classes_by_recall
from tests.generated import (
    compute_accuracy,
    compute_overconfidence,
    evaluate_predictions,
    generate_samples,
)
from tests.helpers import (
    SAMPLE_DATA_DIRECTORY,
    get_model_state,
    make_csv,
    run_in_terminal,
    strip_ansi_styles,
    write_file,
)
from tests.semi_supervised.support import (
    CLASSES,
    POOL_SAMPLES,
    SEED_SAMPLES,
    TEST_SAMPLES,
    generate_sparse_samples,
)

POOL_TEXTS = [text for text, _ in POOL_SAMPLES]


@pytest.fixture
def input_path():
    """Return the path of a CSV file with `SEED_SAMPLES`, and `POOL_TEXTS` without labels."""
    return write_file("input.csv", make_csv(SEED_SAMPLES + [(text, "") for text in POOL_TEXTS]))


@pytest.mark.parametrize("options", [[], ["--tune"]], ids=["untuned", "tuned"])
def test_self_training_improves_accuracy_and_supports_other_commands(cli, input_path, options):
    cli("train", input_path, *options, "-m", "supervised")
    assert cli("train", input_path, "--unlabelled", input_path, *options).err == ""
    model = mnbcli.load("model.joblib")
    accuracy = compute_accuracy(model, TEST_SAMPLES)
    assert accuracy > compute_accuracy(mnbcli.load("supervised"), TEST_SAMPLES) + 0.15
    assert model.pseudo_label_count == len(POOL_SAMPLES)
    assert model.quality_estimate.sample_count <= len(SEED_SAMPLES)
    assert model.estimated_accuracy == pytest.approx(accuracy, abs=0.12)

    # The contributions of an explanation sum to the logits.
    test_text, _ = TEST_SAMPLES[0]
    explanation = mnbcli.explain(model, test_text)
    logits = np.array([explanation.base[label] for label in CLASSES])
    for word in explanation.words:
        logits += [word.contributions[label] for label in CLASSES]
    assert log_softmax(logits) == pytest.approx(list(explanation.log_probs.values()), abs=1e-6)

    # Pseudo-labelled documents do not overlap with the labelled training set.
    write_file("pool.csv", make_csv(POOL_SAMPLES))
    (report,) = cli("evaluate", "pool.csv", "--format=jsonl").objects
    assert report["learnt"] == 0

    # True labels replace the pseudo-labels.
    cli("update", "pool.csv")
    assert mnbcli.load("model.joblib").pseudo_label_count == 0
    if not options:
        write_file("all.csv", make_csv(SEED_SAMPLES + POOL_SAMPLES))
        max_ngram_size = model.tokenizer_config.max_ngram_size
        cli("train", "all.csv", "--ngrams", max_ngram_size, "-m", "retrained")
        assert get_model_state() == get_model_state("retrained")


def test_pseudo_labels_do_not_inflate_the_estimate_for_random_labels():
    rng = random.Random(0)
    samples = [(text, rng.choice(CLASSES)) for text, _ in generate_sparse_samples(200, seed=3)]
    with warnings.catch_warnings(action="ignore"):
        model = mnbcli.train(samples, tune=True, unlabelled=POOL_TEXTS)
    _, predictions = evaluate_predictions(model, TEST_SAMPLES)
    assert model.estimated_accuracy < 0.36
    assert predictions.confidences.mean() < 0.4


def test_pseudo_labelled_documents_are_calibrated_and_counted_separately():
    samples = generate_samples(1650, seed=1, signal_probability=0.4)
    labelled_samples = samples[:60]
    pool_samples = samples[60:]
    pool_texts = [text for text, _ in pool_samples]
    mnbcli.save(mnbcli.train(labelled_samples, tune=True, unlabelled=pool_texts), "model.joblib")
    model = mnbcli.load("model.joblib")
    assert model.pseudo_label_count == len(pool_samples)

    overconfidence = compute_overconfidence(model, pool_samples)
    assert -0.1 < overconfidence < 0.03
    baseline_model = replace(model, pseudo_label_calibrator=None)
    assert compute_overconfidence(baseline_model, pool_samples) > overconfidence + 0.03

    document_counts = {entry.name: entry.document_count for entry in rank_classes_by_recall(model)}
    assert document_counts == Counter(label for _, label in labelled_samples)


def test_unlabelled_documents_that_lower_accuracy_are_not_used(cli):
    samples = generate_sparse_samples(600, seed=4, signal_probability=0.4)
    write_file("labelled.csv", make_csv(samples))
    cli("train", "labelled.csv", "-m", "supervised")

    # Each line mixes the keywords of all classes.
    rng = random.Random(0)
    words = " ".join(POOL_TEXTS).split()
    noise_lines = [" ".join(rng.choices(words, k=40)) + "\n" for _ in range(3000)]
    write_file("noise.txt", "".join(noise_lines))
    assert "not used" in cli("train", "labelled.csv", "--unlabelled", "noise.txt").err
    assert get_model_state() == get_model_state("supervised")

    result = cli("train", "labelled.csv", "--unlabelled", "labelled.csv")
    assert "no new unlabelled documents" in result.err


def test_self_training_is_independent_of_input_order_and_worker_count(cli, input_path, tiny_blocks):
    cli("train", input_path, "--unlabelled", input_path, "-j1", "-m", "serial")
    write_file("reversed.csv", make_csv([(text,) for text in reversed(POOL_TEXTS)], ["text"]))
    cli("train", input_path, "--label-column=label", "--unlabelled", "reversed.csv", "-j2")
    assert get_model_state() == get_model_state("serial")


def test_forget_merge_and_min_count_reject_pseudo_labels(cli, input_path):
    summary = strip_ansi_styles(run_in_terminal("train", input_path, "--unlabelled", input_path))
    assert "1,200 unlabelled documents changed the estimated accuracy from" in summary
    assert "pseudo-labels" in cli("forget", input_path, status=1).err
    result = cli("merge", "model.joblib", "model.joblib", "-o", "merged", status=1)
    assert "pseudo-labels" in result.err
    cli("train", input_path, "--unlabelled", input_path, "--min-count=2", status=2)


def test_self_training_warns_with_fewer_than_20_labelled_documents(cli, input_path):
    write_file("labelled.csv", make_csv(SEED_SAMPLES[:9]))
    assert "20 distinct" in cli("train", "labelled.csv", "--unlabelled", input_path).err


def test_workbook_provides_a_labelled_and_an_unlabelled_sheet():
    path = SAMPLE_DATA_DIRECTORY / "tickets.xlsx"
    assert "6 unlabelled documents" in run_in_terminal("train", path, "--unlabelled", path)


def test_subsampling_in_cross_validation_changes_calibration_but_not_counts(monkeypatch):
    full_model = mnbcli.train(SEED_SAMPLES, tune=True, unlabelled=POOL_TEXTS)
    monkeypatch.setattr("mnbcli.semi_supervised.self_training._FOLD_SAMPLE_SIZE", 700)
    monkeypatch.setattr("mnbcli.semi_supervised.self_training._FOLD_SAMPLE_SIZE_PER_CLASS", 0)
    subsampled_model = mnbcli.train(SEED_SAMPLES, tune=True, unlabelled=POOL_TEXTS)
    assert get_model_state(subsampled_model) == get_model_state(full_model)
    assert subsampled_model.calibrator != full_model.calibrator
    accuracy = compute_accuracy(subsampled_model, TEST_SAMPLES)
    assert subsampled_model.estimated_accuracy == pytest.approx(accuracy, abs=0.15)
