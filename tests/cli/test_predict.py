"""The `predict` command: filters, thresholds, and failures part-way through the input."""

import os
from pathlib import Path

import pytest

from tests.cli.paths import UNSEEN_PATH
from tests.helpers import load_samples, make_csv, write_file

SPORTS_TEXT_OPTION = ["--text", "the team won the match"]
TEXT_OPTIONS = [*SPORTS_TEXT_OPTION, "--text", "and", "--text", "school teachers"]

pytestmark = pytest.mark.usefixtures("trained")


def test_predict_classifies_unseen_samples_correctly(cli):
    result = cli("predict", UNSEEN_PATH, "--keep", "label")

    assert result.get_column("label") == result.get_column("input:label")


def test_min_confidence_marks_low_confidence_prediction_unsure(cli):
    result = cli("predict", *TEXT_OPTIONS, "--min-confidence", "0.9")

    assert result.get_column("status") == ["ok", "unsure", "ok"]
    assert result.get_column("label")[1] == ""


def test_only_filters_records_by_predicted_class(cli):
    result = cli("predict", *TEXT_OPTIONS, "--only", "SPORTS", "--min-confidence", "0.9")

    assert result.get_column("id") == ["1"]
    assert cli("predict", *SPORTS_TEXT_OPTION, "--only", "news", "--no-output-header").out == ""


def test_top_lists_top_k_classes_in_descending_order(cli):
    prediction = cli("predict", *TEXT_OPTIONS, "--top", "2", "--format", "jsonl").objects[0]

    log_probs = prediction["log_probs"]
    assert list(log_probs.values()) == sorted(log_probs.values(), reverse=True)
    assert len(log_probs) == 2
    assert "sports" in log_probs


def test_brief_omits_log_probabilities(cli):
    prediction = cli("predict", *TEXT_OPTIONS, "--brief", "--format", "jsonl").objects[0]

    assert "log_probs" not in prediction


def test_first_invalid_row_is_reported_for_any_job_count(cli, tiny_blocks):
    rows = [*load_samples(), ("x",), *load_samples(), ("y",)]
    path = write_file("a.csv", make_csv(rows) + '"')

    serial_result = cli("predict", path, "-j", 1, status=1)
    parallel_result = cli("predict", path, "-j", 2, status=1)

    assert parallel_result == serial_result
    assert "line 62" in serial_result.err


def test_failed_predict_leaves_output_file_unchanged(cli, tiny_blocks):
    write_file("out.tsv", "old")
    path = write_file("a.csv", make_csv([*load_samples(), ("x",)]))

    cli("predict", path, "-o", "out.tsv", status=1)

    assert Path("out.tsv").read_text() == "old"
    assert sorted(os.listdir()) == ["a.csv", "model.joblib", "out.tsv"]


@pytest.mark.parametrize(
    "threshold", ["news", "news=2", "nobody=0.5", "news=0.5 --threshold NEWS=0.6"]
)
def test_invalid_threshold_is_usage_error(cli, threshold):
    result = cli("predict", "--text", "a", "--threshold", *threshold.split(), status=2)

    assert "--threshold" in result.err
