"""Training from class names and descriptions, on a table without labels."""

import csv
from collections import Counter

import openpyxl
import pytest

import mnbcli
from tests.helpers import make_csv, write_file
from tests.semi_supervised.support import FEEDBACK_PATH, FEEDBACK_TEXTS

pytestmark = pytest.mark.filterwarnings("ignore:Too few rows are labelled")

DESCRIPTIONS_BY_CLASS = {
    "delivery": "the courier lost my parcel",
    "billing": "refund the invoice",
    "app": "the app crashes",
    "login": "reset my password",
    "staff": "friendly and helpful",
    "size": "the jacket does not fit",
}


def classify_descriptions(model):
    """Return the label that `model` predicts for each of `DESCRIPTIONS_BY_CLASS`."""
    return mnbcli.predict(model, DESCRIPTIONS_BY_CLASS.values()).labels


def read_table(path):
    """Return the rows of a CSV or xlsx file as lists, including the header."""
    if path.endswith(".xlsx"):
        return [list(row) for row in openpyxl.load_workbook(path).active.values]
    with open(path, newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_train_accepts_edited_and_unedited_themes_as_classes(cli, extension):
    themes_path = f"classes.{extension}"
    cli("themes", FEEDBACK_PATH, "--count=6", "--encoder=english", "-o", themes_path)
    header, *rows = read_table(themes_path)

    # Rename the themes that have these key phrases, merge two of them, and drop the others.
    labels_by_phrase = {"courier": "delivery", "refund": "money", "password": "tech", "app": "tech"}
    edited_rows = []
    for row in rows:
        phrases = (row[3] or "").split(", ")
        for phrase, label in labels_by_phrase.items():
            if phrase in phrases:
                edited_rows.append([label, *row[1:]])
    write_file("edited.csv", make_csv(edited_rows, header))

    assert "Label at least 20" in cli("train", FEEDBACK_PATH, "--classes", "edited.csv").err
    model = mnbcli.load("model.joblib")
    assert classify_descriptions(model)[:4] == ["delivery", "money", "tech", "tech"]
    assert model.quality_estimate is None
    assert not model.calibrator.is_fitted
    assert not model.labelled_class_counts.any()

    cli("train", FEEDBACK_PATH, "--classes", themes_path)


def test_class_names_with_encoder_recover_imbalanced_classes():
    class_names = [
        "late_delivery",
        "billing",
        "app crashes",
        "login",
        "praise for staff",
        "clothing size",
    ]
    model = mnbcli.train(FEEDBACK_TEXTS, classes=class_names, encoder="english")
    assert classify_descriptions(model) == class_names
    class_sizes = Counter(mnbcli.predict(model, FEEDBACK_TEXTS).labels)
    assert class_sizes["late_delivery"] > 1.8 * class_sizes["clothing size"]


def test_class_descriptions_work_without_an_encoder():
    model = mnbcli.train(FEEDBACK_TEXTS, classes=DESCRIPTIONS_BY_CLASS)
    assert classify_descriptions(model) == list(DESCRIPTIONS_BY_CLASS)


def test_validation_uses_labelled_rows_but_not_class_names(cli):
    reference_model = mnbcli.train(FEEDBACK_TEXTS, classes=DESCRIPTIONS_BY_CLASS, encoder="english")
    labels = mnbcli.predict(reference_model, FEEDBACK_TEXTS).labels
    labelled_row_count = 60
    rows = [
        (text, label if index < labelled_row_count else "")
        for index, (text, label) in enumerate(zip(FEEDBACK_TEXTS, labels, strict=True))
    ]
    write_file("names.txt", "\n".join(DESCRIPTIONS_BY_CLASS))
    assert cli("train", "--classes=names.txt", "--encoder=english", stdin=make_csv(rows)).err == ""

    model = mnbcli.load("model.joblib")
    assert 20 <= model.quality_estimate.sample_count <= labelled_row_count
    assert model.labelled_class_counts.sum() <= labelled_row_count
    assert model.estimated_accuracy > 0.85


def test_label_suggests_class_names_before_any_row_is_labelled(cli):
    write_file("names.txt", "\n".join(DESCRIPTIONS_BY_CLASS))
    result = cli("label", FEEDBACK_PATH, "--next=12", "--classes=names.txt", "--encoder=english")
    suggested_classes = set(result.get_column("first"))
    assert len(suggested_classes) > 3
    assert suggested_classes <= set(DESCRIPTIONS_BY_CLASS)
