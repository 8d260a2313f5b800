"""The `evaluate` command: its metrics against reference implementations, and its gates."""

import numpy as np
import pytest
from sklearn import metrics

from tests.cli.paths import UNSEEN_PATH
from tests.generated import generate_samples
from tests.helpers import load_samples, make_csv, write_file

# The articles, an out-of-vocabulary text, and a label that is not a class of the model.
SAMPLES = [*load_samples(), ("zzz", "news"), ("the team", "weather")]
TRUE_LABELS = [label for _, label in SAMPLES]


def evaluate_and_predict(cli):
    """Return the results of `evaluate` and `predict` on `SAMPLES`, for a weak model."""
    cli("train", UNSEEN_PATH)
    path = write_file("a.csv", make_csv(SAMPLES))
    return cli("evaluate", path, "--format", "jsonl"), cli("predict", path)


def test_classification_metrics_match_scikit_learn(cli):
    result, predictions = evaluate_and_predict(cli)
    (evaluation,) = result.objects
    predicted_labels = predictions.get_column("label")
    class_names = sorted(set(TRUE_LABELS))

    expected_accuracy = metrics.accuracy_score(TRUE_LABELS, predicted_labels)
    assert evaluation["accuracy"] == pytest.approx(expected_accuracy, abs=1e-6)

    precision, recall, f1, support = metrics.precision_recall_fscore_support(
        TRUE_LABELS, predicted_labels, average=None, labels=class_names, zero_division=0
    )
    expected_by_key = {"precision": precision, "recall": recall, "f1": f1, "documents": support}
    for key, expected in expected_by_key.items():
        actual = [evaluation["classes"][name][key] for name in class_names]
        assert actual == pytest.approx(expected, abs=1e-6)
    assert evaluation["macro_f1"] == pytest.approx(f1.mean(), abs=1e-6)

    confusion_matrix = [
        [evaluation["confusion"][true_class].get(predicted, 0) for predicted in class_names]
        for true_class in class_names
    ]
    expected_matrix = metrics.confusion_matrix(TRUE_LABELS, predicted_labels, labels=class_names)
    assert confusion_matrix == expected_matrix.tolist()

    assert evaluation["no_evidence"] == 1
    assert evaluation["unknown_labels"] == ["weather"]
    assert "'weather'" in result.err


def test_confidence_metrics_match_values_computed_from_predictions(cli):
    result, predictions = evaluate_and_predict(cli)
    (evaluation,) = result.objects
    predicted_labels = np.array(predictions.get_column("label"))
    has_prediction = predicted_labels != ""
    confidences = np.array(predictions.get_column("confidence"), float)[has_prediction]
    is_correct = (predicted_labels == TRUE_LABELS)[has_prediction]

    # The expected calibration error, with 10 bins of equal width.
    bin_indices = np.minimum(confidences * 10, 9).astype(int)
    bin_residuals = np.bincount(bin_indices, confidences - is_correct)
    expected_error = abs(bin_residuals).sum() / len(is_correct)
    assert evaluation["calibration_error"] == pytest.approx(expected_error, abs=1e-5)

    for threshold, coverage, accuracy in map(dict.values, evaluation["thresholds"]):
        retained = is_correct[confidences >= threshold]
        expected_coverage = len(retained) / len(SAMPLES)
        expected_accuracy = retained.mean() if len(retained) else None
        expected = (expected_coverage, expected_accuracy)
        assert (coverage, accuracy) == pytest.approx(expected, abs=1e-6)

    error_confidences = [mistake["confidence"] for mistake in evaluation["mistakes"]]
    assert error_confidences == sorted(confidences[~is_correct], reverse=True)[:5]


def test_evaluate_writes_records_whether_or_not_gate_passes(cli, trained):
    assert cli("evaluate", UNSEEN_PATH, "--min-accuracy", "1", "--min-f1", "1").records

    for gate_option in ("--min-accuracy", "--min-f1"):
        result = cli("evaluate", UNSEEN_PATH, "--label", "news", gate_option, "0.5", status=3)
        assert result.records


def test_class_is_predicted_if_and_only_if_it_reaches_its_threshold(cli):
    distribution = {"class_weights": (9, 1), "signal_probability": 0.3}
    cli("train", write_file("a.csv", make_csv(generate_samples(1500, **distribution))))
    samples = generate_samples(500, seed=1, **distribution)
    true_labels = np.array([label for _, label in samples])
    path = write_file("b.csv", make_csv(samples))
    (evaluation,) = cli("evaluate", path, "--format", "jsonl").objects

    # With a threshold of 0, the confidence is the probability of c1 for every document.
    result = cli("predict", path, "--threshold", "c1=0")
    assert set(result.get_column("label")) == {"c1"}
    probabilities = np.array(result.get_column("confidence"), float)

    for operating_point in evaluation["class_thresholds"]["c1"]:
        threshold, true_positives, false_positives, recall, _ = operating_point.values()
        option = f"--threshold=C1={threshold}"
        predicted_labels = np.array(cli("predict", path, option).get_column("label"))
        expected_labels = np.where(probabilities >= threshold, "c1", "c0")
        assert predicted_labels.tolist() == expected_labels.tolist()

        labels_of_positives = true_labels[predicted_labels == "c1"].tolist()
        assert true_positives == labels_of_positives.count("c1")
        assert false_positives == labels_of_positives.count("c0")

        (thresholded_evaluation,) = cli("evaluate", path, option, "--format", "jsonl").objects
        assert thresholded_evaluation["classes"]["c1"]["recall"] == recall

    result = cli("predict", path, "--threshold", "c0=0.9", "--threshold", "c1=0.9")
    assert set(result.get_column("status")) == {"ok", "unsure"}
