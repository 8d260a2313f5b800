"""`TextClassifier`, the scikit-learn estimator."""

import io
import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer
from sklearn.utils import estimator_checks

import mnbcli
from mnbcli.sklearn import TextClassifier
from tests.generated import SYNTHETIC_WORDS
from tests.helpers import (
    SAMPLE_DATA_DIRECTORY,
    SAVED_MODELS_DIRECTORY,
    get_model_state,
    load_samples,
)
from tests.multilabel_data import generate_tickets

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TEXTS, LABELS = map(list, zip(*load_samples(), strict=True))
# The output of `predict_proba` that was recorded with each classifier of version 0.2.0.
RECORDED_PROBABILITIES = json.loads((SAVED_MODELS_DIRECTORY / "classifiers-0.2.0.json").read_text())


class NumericInputClassifier(TextClassifier):
    """An adapter for scikit-learn's checks, which pass numeric rows and skip text estimators."""

    def fit(self, X, y=None):
        return super().fit(format_numeric_rows(X), y)

    def partial_fit(self, X, y=None, classes=None):
        return super().partial_fit(format_numeric_rows(X), y, classes)

    def predict_proba(self, X):
        return super().predict_proba(format_numeric_rows(X))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        tags.input_tags.one_d_array = False
        tags.input_tags.sparse = True
        tags.no_validation = True
        return tags


class RecordingUnpickler(pickle.Unpickler):
    """An unpickler that records the (module, name) of every global that the pickle names."""

    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.global_names = set()

    def find_class(self, module, name):
        self.global_names.add((module, name))
        return super().find_class(module, name)


def format_numeric_rows(X):
    """Return a text per row of `X`, with one token per value at each of two bin widths."""
    rows = np.asarray(X.toarray() if sparse.issparse(X) else X, float)
    texts = []
    for row in rows.reshape(len(rows), -1):
        tokens = [
            f"c{column}s{scale}v{np.floor(value * scale):.0f}"
            for column, value in enumerate(row)
            for scale in (1, 2)
        ]
        texts.append(" ".join(tokens).replace("-", "m"))
    return texts


@estimator_checks.parametrize_with_checks(
    [TextClassifier(), NumericInputClassifier()],
    expected_failed_checks=lambda _: {
        "check_estimators_partial_fit_n_features": "texts have no fixed number of features"
    },
)
def test_estimator_passes_scikit_learn_check(estimator, check):
    check(estimator)


def test_cross_validation_accepts_estimator_and_pipeline():
    frame = pd.DataFrame({"text": TEXTS, "other": 0})
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows["text"]), TextClassifier())
    assert cross_val_score(pipeline, frame, LABELS).mean() > 0.7
    assert cross_val_score(TextClassifier(), TEXTS, LABELS, scoring="roc_auc_ovr").mean() > 0.85


def test_grid_search_result_supports_pickle_and_clone():
    parameter_grid = {"tune": [False, True], "ngrams": np.arange(1, 3)}
    search = GridSearchCV(TextClassifier(), parameter_grid, cv=3)
    classifier = search.fit(np.array(TEXTS), LABELS).best_estimator_
    restored_classifier = pickle.loads(pickle.dumps(classifier))
    assert (restored_classifier.predict_proba(TEXTS) == classifier.predict_proba(TEXTS)).all()
    with pytest.raises(NotFittedError):
        clone(classifier).predict(TEXTS)


@pytest.mark.parametrize(
    "classes",
    [[10, 9, -1], [2.0, 10.0, 1.0], ["a", "A", " a"], ["", "[]", "x|y"], [True, False, True]],
)
@pytest.mark.parametrize(
    "container",
    [list, np.array, pd.Series, partial(pd.Series, dtype="category")],
    ids=["list", "array", "series", "categorical"],
)
def test_predict_preserves_label_values_and_type(classes, container):
    classes_by_label = dict(zip(sorted(set(LABELS)), classes, strict=True))
    y = [classes_by_label[label] for label in LABELS]
    predictions = TextClassifier().fit(TEXTS, container(y)).predict(TEXTS).tolist()
    assert predictions == y
    assert type(predictions[0]) is type(y[0])


def test_predict_never_abstains_and_probabilities_sum_to_one():
    # The extra sample makes "news" the most frequent class.
    classifier = TextClassifier().fit([*TEXTS, "more"], [*LABELS, "news"])
    texts = ["", "zzz", "team " + "qq rr ss tt " * 50, TEXTS[0]]
    probabilities = classifier.predict_proba(texts)
    assert classifier.predict(texts).tolist() == ["news", "news", "sports", LABELS[0]]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    confidences = mnbcli.predict(classifier.model_, texts).confidences
    assert probabilities[3].max() == pytest.approx(confidences[3])


def test_partial_fit_accumulates_same_counts_as_fit():
    classifier = TextClassifier()
    texts = np.array(TEXTS)
    labels = np.array(LABELS)
    # The rows are sorted by label, so the first batches have only one class.
    for row_indices in np.split(np.argsort(LABELS), 12):
        classifier.partial_fit(texts[row_indices], labels[row_indices], classes=[*LABELS, "x"])
        assert classifier.predict_proba(["the team"]).shape == (1, 4)
    expected_model = TextClassifier().fit(TEXTS, LABELS).model_
    assert get_model_state(classifier.model_) == get_model_state(expected_model)


def test_multi_label_predictions_have_same_form_as_target():
    texts, label_lists = map(list, zip(*generate_tickets(200), strict=True))
    assert TextClassifier().fit(texts, label_lists).score(texts, label_lists) > 0.95
    classifier = TextClassifier().fit(texts, pd.Series(label_lists))
    assert set(classifier.predict(["crash error refund card"])[0]) == {"bug", "billing"}

    indicators = MultiLabelBinarizer().fit_transform(label_lists)
    for y in (indicators, sparse.csr_matrix(indicators), pd.DataFrame(indicators, dtype=bool)):
        assert (TextClassifier().fit(texts, y).predict(texts) == indicators).mean() > 0.98
    assert cross_val_score(TextClassifier(), texts, indicators, scoring="f1_micro").mean() > 0.95
    probabilities = cross_val_predict(TextClassifier(), texts, indicators, method="predict_proba")
    assert probabilities.shape == indicators.shape


def test_fit_accepts_corpus():
    corpus = mnbcli.read(SAMPLE_DATA_DIRECTORY / "articles.csv")
    assert TextClassifier().fit(corpus).score(TEXTS, LABELS) == 1


def test_buffered_multi_label_rows_survive_pickling_without_internal_classes():
    """Renaming an internal class would break every stored pickle that names it."""
    texts = ["refund crash", "card error", "password reset", "thanks"]
    # "bug|ui" would be split if the buffered labels were restored as a delimited string.
    label_lists = [["billing", "bug|ui"], ["billing", "bug|ui"], ["login"], []]
    # `partial_fit` buffers rows until it has two distinct label sets.
    classifier = TextClassifier().partial_fit(texts[:2], label_lists[:2])
    assert classifier.model_ is None

    unpickler = RecordingUnpickler(pickle.dumps(classifier))
    restored_classifier = unpickler.load()
    mnbcli_names = {
        (module, name) for module, name in unpickler.global_names if module.startswith("mnbcli")
    }
    assert mnbcli_names == {("mnbcli.sklearn", "TextClassifier")}
    assert restored_classifier.model_ is None
    assert restored_classifier.predict(["refund"]) == [["billing", "bug|ui"]]

    restored_classifier.partial_fit(texts[2:], label_lists[2:])
    expected_model = TextClassifier().fit(texts, label_lists).model_
    assert get_model_state(restored_classifier.model_) == get_model_state(expected_model)


@pytest.mark.parametrize("name", RECORDED_PROBABILITIES)
def test_version_0_2_pickle_reproduces_probabilities_and_accepts_partial_fit(name):
    """The pickle in `tests/saved` is never regenerated."""
    classifiers = pickle.loads((SAVED_MODELS_DIRECTORY / "classifiers-0.2.0.pickle").read_bytes())
    classifier = classifiers[name]
    expected = np.array(RECORDED_PROBABILITIES[name])
    texts = (SAVED_MODELS_DIRECTORY / "texts.txt").read_text().splitlines()
    texts.append("refund my invoice today, the page crashes")
    for estimator in (classifier, pickle.loads(pickle.dumps(classifier))):
        assert estimator.predict_proba(texts) == pytest.approx(expected, abs=2e-5)

    # The classifier without a model has one buffered document.
    original_count = classifier.model_.documents if classifier.model_ else 1
    label = ["other"] if "several" in name else "other"
    classifier.partial_fit([f"{word} more" for word in SYNTHETIC_WORDS[:20]], [label] * 20)
    assert classifier.model_.documents == original_count + 20
