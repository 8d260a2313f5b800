"""Estimators that version 0.3.0 pickled must load. The saved files are never regenerated."""

import csv
import json
import pickle

import numpy as np
import pytest

from tests.helpers import SAVED_MODELS_DIRECTORY

EXPECTED_PROBABILITIES = json.loads((SAVED_MODELS_DIRECTORY / "classifiers-0.3.0.json").read_text())
NEW_TEXTS = [f"more about {word}" for word in ("apples", "boats", "clouds", "drums")]


def load_estimator(name):
    """Return the estimator `name` from the pickle that version 0.3.0 wrote."""
    return pickle.loads((SAVED_MODELS_DIRECTORY / "classifiers-0.3.0.pickle").read_bytes())[name]


def read_inputs(name):
    """Return the documents for which the probabilities of estimator `name` were saved."""
    if name == "columns":
        return list(
            csv.DictReader((SAVED_MODELS_DIRECTORY / "columns-3.csv").read_text().splitlines())
        )
    texts = (SAVED_MODELS_DIRECTORY / "texts.txt").read_text().splitlines()
    return [*texts, "refund my invoice today, the page crashes"]


@pytest.mark.parametrize("name", EXPECTED_PROBABILITIES)
def test_saved_estimator_predicts_saved_probabilities(name):
    estimator = load_estimator(name)
    expected = pytest.approx(np.array(EXPECTED_PROBABILITIES[name]), abs=2e-5)
    assert estimator.predict_proba(read_inputs(name)) == expected
    assert pickle.loads(pickle.dumps(estimator)).predict_proba(read_inputs(name)) == expected


@pytest.mark.parametrize(
    ("name", "label", "expected_document_count"),
    [
        ("plain", "other", 64),
        ("tuned", "other", 34),
        ("multi_label_lists", ["other"], 32),
        ("multi_label_matrix", [0, 1, 0, 1], 32),
        ("columns", "other", 64),
        ("semi_supervised", "other", 64),
        ("buffering", "other", 5),
    ],
)
def test_saved_estimator_supports_partial_fit(name, label, expected_document_count):
    estimator = load_estimator(name)
    documents = NEW_TEXTS
    if name == "columns":
        documents = [{"text": text, "channel": "web", "amount": 90} for text in NEW_TEXTS]
    estimator.partial_fit(documents, [label] * len(documents))
    assert estimator.model_.documents == expected_document_count


def test_pseudo_label_count_survives_loading():
    estimator = load_estimator("semi_supervised")
    assert estimator.model_.pseudo_label_count == 30
    assert pickle.loads(pickle.dumps(estimator)).model_.pseudo_label_count == 30


def test_buffered_document_survives_loading():
    estimator = load_estimator("buffering")
    assert estimator.model_ is None
    estimator.partial_fit(["a new tax"], ["news"])
    assert estimator.predict(["the team won", "tax"]).tolist() == ["sports", "news"]


def test_multi_label_output_format_survives_loading():
    texts = ["Please send the invoice"]
    assert load_estimator("multi_label_lists").predict(texts) == [["billing"]]
    assert load_estimator("multi_label_matrix").predict(texts).tolist() == [[1, 0, 0, 0]]
