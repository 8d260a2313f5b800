"""Every command, with a multi-label model."""

import json
import random
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest
from sklearn import metrics
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import MultiLabelBinarizer

from tests.helpers import make_csv, make_parquet, make_workbook, write_file
from tests.multilabel_data import KEYWORDS_BY_LABEL, generate_tickets, make_json_lines
from tests.terminal import PseudoTerminal
from tests.training_cache import write_cached_model

LABELS = sorted(KEYWORDS_BY_LABEL)
TRAINING_SAMPLES = generate_tickets(200)
TRAINING_JSON_LINES = make_json_lines(TRAINING_SAMPLES)
BILLING_AND_BUG_TEXT = "refund invoice crash error"
STOP_WORD_TEXT = "please is it the"


@pytest.fixture(autouse=True)
def multilabel_model(isolated_directory):
    """Write `train.jsonl`, and the multi-label `model.joblib` that is trained on it."""
    write_file("train.jsonl", TRAINING_JSON_LINES)
    write_cached_model("train.jsonl", TRAINING_JSON_LINES, "--multi-label")


def test_predict_returns_zero_or_more_labels(cli):
    texts = f"{BILLING_AND_BUG_TEXT}\n{STOP_WORD_TEXT}\nzzz\n"

    two_labels, no_labels, no_evidence = cli("predict", "--format=jsonl", stdin=texts).objects

    labels = two_labels["labels"]
    probabilities = two_labels["chances"]
    assert sorted(labels) == ["billing", "bug"]
    assert list(probabilities) == labels
    assert two_labels["confidence"] == max(probabilities.values()) == probabilities[labels[0]]
    assert (no_labels["labels"], no_labels["status"]) == ([], "ok")
    assert (no_evidence["labels"], no_evidence["status"]) == ([], "no_evidence")

    label_cell = "|".join(labels)
    assert cli("predict", stdin=texts).get_column("label") == [label_cell, "", ""]
    assert cli("predict", "--only", "BUG", stdin=texts).get_column("id") == ["1"]
    assert label_cell in cli("predict", "--format=table", stdin=texts).out


@pytest.mark.parametrize(
    ("option", "expected_labels", "expected_status"),
    [
        ("--threshold=bug=1", ["billing"], "ok"),
        ("--threshold=login=0", ["billing", "bug", "login"], "ok"),
        ("--min-confidence=1", [], "unsure"),
    ],
)
def test_threshold_options_override_label_decisions(cli, option, expected_labels, expected_status):
    (prediction,) = cli("predict", "--text", BILLING_AND_BUG_TEXT, "--format=jsonl", option).objects

    assert sorted(prediction["labels"]) == expected_labels
    assert prediction["status"] == expected_status


def test_annotate_writes_label_list_in_every_table_format(cli):
    label_cell = cli("predict", "--text", BILLING_AND_BUG_TEXT).get_column("label")[0]
    rows = [(BILLING_AND_BUG_TEXT,), (STOP_WORD_TEXT,)]
    objects = [{"text": text} for (text,) in rows]
    input_paths = [
        write_file("a.csv", make_csv(rows, ["text"])),
        write_file("a.xlsx", make_workbook(Data=[("text",), *rows])),
        write_file("a.parquet", make_parquet(objects)),
        write_file("a.jsonl", "".join(json.dumps(row) + "\n" for row in objects)),
    ]

    for input_path in input_paths:
        for extension in ("csv", "xlsx", "parquet", "jsonl"):
            cli("predict", input_path, "--annotate", "-o", f"o.{extension}")

        first_csv_row = Path("o.csv").read_text().splitlines()[1]
        assert first_csv_row.startswith(f"{BILLING_AND_BUG_TEXT},{label_cell},0.")
        assert openpyxl.load_workbook("o.xlsx").active["B2"].value == label_cell
        assert pyarrow.parquet.read_table("o.parquet")["mnb_label"][0].as_py() == label_cell
        json_rows = map(json.loads, Path("o.jsonl").read_text().splitlines())
        assert [row["mnb_label"] for row in json_rows] == [label_cell.split("|"), []]


def test_annotate_writes_labels_in_mail_header(cli):
    body = f"{BILLING_AND_BUG_TEXT} the my please is it"
    path = write_file("a.eml", f"From: a@example.com\nSubject: refund\n\n{body}\n")

    assert "bug" in cli("predict", path, "--annotate").out.splitlines()[0]


def test_explain_attributes_each_predicted_label_to_its_keyword(cli):
    records = cli("explain", "--text", BILLING_AND_BUG_TEXT).records

    records.sort(key=lambda record: float(record["pull"]))
    top_term_by_label = {record["label"]: record["word"] for record in records}
    assert len(top_term_by_label) == 2
    for label, term in top_term_by_label.items():
        assert term in KEYWORDS_BY_LABEL[label]


def test_explain_against_describes_label_that_was_not_predicted(cli):
    arguments = ["explain", "--text", BILLING_AND_BUG_TEXT, "--against", "login"]

    records = cli(*arguments).records

    assert {(record["label"], record["status"]) for record in records} == {("login", "not_given")}
    assert "login is not predicted" in cli(*arguments, "--format=table").out


def test_evaluate_matches_scikit_learn(cli):
    rng = random.Random(0)
    # About half of the samples get a wrong label, or one that is not a class of the model.
    samples = [
        (text, rng.choice([labels, labels, ["bug"], ["new"]]))
        for text, labels in generate_tickets(80, seed=1)
    ]
    true_label_sets = [labels for _, labels in samples]
    path = write_file("test.jsonl", make_json_lines(samples))

    (evaluation,) = cli("evaluate", path, "--format=jsonl").objects

    predictions = cli("predict", path, "--format=jsonl", "--top=1").objects
    binarizer = MultiLabelBinarizer().fit([[*LABELS, "new"]])
    y_true = binarizer.transform(true_label_sets)
    y_pred = binarizer.transform([prediction["labels"] for prediction in predictions])
    is_top_label_correct = [
        next(iter(prediction["log_probs"])) in labels
        for prediction, labels in zip(predictions, true_label_sets, strict=True)
    ]
    expected = {
        "micro_f1": metrics.f1_score(y_true, y_pred, average="micro"),
        "macro_f1": metrics.f1_score(y_true, y_pred, average="macro"),
        "accuracy": metrics.accuracy_score(y_true, y_pred),
        "precision_at_1": sum(is_top_label_correct) / len(samples),
    }
    assert {key: evaluation[key] for key in expected} == pytest.approx(expected, abs=1e-6)
    recalls = [class_metrics["recall"] for class_metrics in evaluation["classes"].values()]
    assert recalls == pytest.approx(metrics.recall_score(y_true, y_pred, average=None), abs=1e-6)
    assert "Micro F1" in cli("evaluate", path, "--format=table").out
    assert "below --min-f1" in cli("evaluate", path, "--min-f1=0.9", status=3).err


def test_gates_reject_training_documents_and_random_labels(cli):
    cli("train", "--multi-label", "train.jsonl", "--min-f1=0.9", "--min-accuracy=0.8")
    result = cli("evaluate", "train.jsonl", "--min-f1=0.5", status=3)
    assert "trained on all of these documents" in result.err

    texts = [text for text, _ in TRAINING_SAMPLES]
    unrelated_labels = [labels for _, labels in generate_tickets(200, seed=1)]
    path = write_file("noise.jsonl", make_json_lines(zip(texts, unrelated_labels, strict=True)))
    result = cli("train", "--multi-label", path, "--min-f1=0.1", "-m", "m", status=3)
    assert "not significantly above the baseline" in result.err


def test_inspect_lists_keywords_and_threshold_of_each_label(cli):
    records = cli("inspect", "--words=3").records

    assert [record["class"] for record in records] == LABELS
    for record in records:
        keywords = set(KEYWORDS_BY_LABEL[record["class"]].split())
        assert set(record["top_words"].split(", ")) < keywords
        assert 0 < float(record["threshold"]) <= 0.5
    assert cli("inspect", "--word=refund").get_column("class") == LABELS
    assert "threshold" in cli("inspect", "--format=table").out


def test_vectorize_writes_every_label_to_svmlight(cli):
    cli("vectorize", "--multi-label", "train.jsonl", "-o", "a.svmlight")

    _, target_sets = load_svmlight_file("a.svmlight", multilabel=True)
    label_sets = [[LABELS[int(target) - 1] for target in targets] for targets in target_sets]
    assert label_sets == [labels for _, labels in TRAINING_SAMPLES]


def test_audit_finds_missing_and_extra_labels(cli):
    samples = generate_tickets(600)
    true_labels_by_text = dict(samples)
    # Toggle one label in each of the first 24 samples.
    corrupted_labels_by_text = {
        text: sorted(set(labels) ^ {LABELS[index % 4]})
        for index, (text, labels) in enumerate(samples[:24])
    }
    noisy_samples = [(text, corrupted_labels_by_text.get(text, labels)) for text, labels in samples]
    path = write_file("a.jsonl", make_json_lines(noisy_samples))

    findings = cli("audit", "--multi-label", path, "--format=jsonl").objects

    assert len(findings) >= 18
    error_types = set()
    for finding in findings:
        assert finding["text"] in corrupted_labels_by_text
        assert finding["suggested"] == true_labels_by_text[finding["text"]]
        is_label_missing = len(finding["label"]) < len(finding["suggested"])
        expected_reason = "is missing: " if is_label_missing else "is one too many"
        assert expected_reason in finding["reason"]
        error_types.add(expected_reason)
    assert len(error_types) == 2


def test_merge_refits_tuned_models_with_fit_on(cli):
    for seed in (1, 2):
        path = write_file(f"{seed}.jsonl", make_json_lines(generate_tickets(100, seed)))
        cli("train", "--multi-label", "--tune", path, "-m", f"{seed}.joblib")

    cli("merge", "1.joblib", "2.joblib", "-o", "sum", "--fit-on", "train.jsonl")

    assert cli("inspect", "-m", "sum", "--format=jsonl").objects[0]["estimated_micro_f1"] > 0.95


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("train --multi-label train.jsonl --prior uniform", "--threshold"),
        (
            "train --multi-label train.jsonl --unlabelled train.jsonl",
            "one pseudo-label per document",
        ),
        ("train train.jsonl --label-separator ,", "requires --multi-label"),
        ("train train.jsonl", "--multi-label"),
        ("merge model.joblib one.joblib -o sum", "differ in --multi-label"),
    ],
)
def test_incompatible_options_are_rejected_with_reason(cli, command_line, expected_message):
    cli("train", "-m", "one.joblib", stdin="text,label\na,x\nb,y\n")

    result = cli(*command_line.split(), status=None)

    assert expected_message in result.err.partition("Error: ")[2]


def test_label_saves_toggled_labels_and_empty_label_set(cli):
    labelled_count = 20
    rows = [
        (text, "|".join(labels) if index < labelled_count else "")
        for index, (text, labels) in enumerate(generate_tickets(40, min_label_count=1))
    ]
    path = write_file("a.csv", make_csv(rows, ("text", "tags")))
    top_labels = cli("label", "--multi-label", path, "--next=9").get_column("first")
    assert set(top_labels) <= set(LABELS)

    with PseudoTerminal("label", "--multi-label", path, "-o", "o.csv") as terminal:
        terminal.send_keys()
        for key in "1233":  # The second "3" deselects the third label.
            screen = terminal.send_keys(key)
        assert screen.count("[x]") == 2
        terminal.send_keys("\n")
        terminal.send_keys("0")  # The next row has no labels.
        terminal.send_keys("q", until="All labels are saved")

    saved_rows = cli("vectorize", "--multi-label", "o.csv", "--format=jsonl").objects
    label_sets = [row["labels"] for row in saved_rows[labelled_count:]]
    assert sorted(len(labels) for labels in label_sets if labels is not None) == [0, 2]
