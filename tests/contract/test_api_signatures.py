"""The public names of the package, with their parameters and defaults."""

import inspect

import pytest

import mnbcli
from mnbcli.sklearn import TextClassifier

CLASS_NAMES = [
    "Audit",
    "Corpus",
    "Evaluation",
    "Explanation",
    "MnbError",
    "Model",
    "MultiLabelPrediction",
    "Prediction",
    "Predictions",
]
FUNCTION_SIGNATURES = {
    "annotate": """
        model, source, destination, *, min_confidence=None, thresholds=None, only=None,
        model_id=False, raw_cells=False, jobs=None
        """,
    "audit": """
        pairs, labels=None, *, all=False, exact_labels=False, multi_label=False,
        label_separator=None, jobs=None
        """,
    "evaluate": """
        model, pairs, labels=None, *, thresholds=None, mistakes=5, against=None, jobs=None
        """,
    "explain": "model, text, *, against=None",
    "forget": "model, pairs, labels=None, *, jobs=None",
    "inspect": "model, *, words=10",
    "label": """
        pairs, labels=None, *, next, exact_labels=False, multi_label=False, classes=None,
        encoder=None
        """,
    "load": "path",
    "merge": "first, second, *others, fit_on=None",
    "predict": "model, texts, *, min_confidence=0, thresholds=None, jobs=None",
    "read": """
        path, *more, input_format=None, text_column=(), label_column=(), feature_column=(),
        id_column=None, sheet=None, label=None, label_from=None, multi_label=False,
        label_separator=None, delimiter=None, no_input_header=False, quotes=None, quote_char=None,
        escape_char=None, encoding='utf-8', encoding_errors='strict', skip_bad=False
        """,
    "report": """
        model, texts, *, by=None, period=None, against=None, min_accuracy=None, jobs=None
        """,
    "save": "model, path",
    "themes": "texts, *, count=None, encoder=None",
    "train": """
        pairs, labels=None, *, alpha='auto', prior='data', tune=False, ngrams=None, binary=None,
        stop_words=(), min_count=1, max_words=None, exact_labels=False, keep_markup=False,
        multi_label=False, label_separator=None, text_column=(), feature_column=(), label_column=(),
        unlabelled=None, classes=None, encoder=None, jobs=None
        """,
    "update": """
        model, pairs=None, labels=None, *, fit_on=None, allow_class_changes=False, jobs=None
        """,
    "vectorize": "model, texts",
}
ESTIMATOR_SIGNATURES = {
    "__init__": """
        self, *, alpha='auto', prior='data', tune=False, ngrams=None, binary=None, stop_words=(),
        min_count=1, max_words=None, keep_markup=False, multi_label=False, text_column=(),
        feature_column=(), jobs=None
        """,
    "fit": "self, X, y=None, unlabelled=None",
    "partial_fit": "self, X, y=None, classes=None",
    "predict": "self, X",
    "predict_proba": "self, X",
    "predict_log_proba": "self, X",
    "score": "self, X, y, sample_weight=None",
}


def format_parameters(function):
    """Return the parameter list of `function`, without annotations or parentheses."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))[1:-1]


def test_exported_names():
    assert sorted(mnbcli.__all__) == sorted([*CLASS_NAMES, *FUNCTION_SIGNATURES])


@pytest.mark.parametrize("name", CLASS_NAMES)
def test_class_name(name):
    assert getattr(mnbcli, name).__name__ == name


@pytest.mark.parametrize("name", FUNCTION_SIGNATURES)
def test_function_signature(name):
    assert format_parameters(getattr(mnbcli, name)).split() == FUNCTION_SIGNATURES[name].split()


@pytest.mark.parametrize("name", ESTIMATOR_SIGNATURES)
def test_estimator_method_signature(name):
    method = getattr(TextClassifier, name)
    assert format_parameters(method).split() == ESTIMATOR_SIGNATURES[name].split()


def test_result_method_signatures():
    assert format_parameters(mnbcli.Explanation.pull) == "self, word, label=None"
    assert format_parameters(mnbcli.MnbError) == "problem, advice=''"
