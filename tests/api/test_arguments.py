"""Validation of the API's arguments, and the error messages that name them."""

import re

import numpy as np
import pytest

import mnbcli
from tests.helpers import load_samples, write_file

ARTICLES = load_samples()
# A command-line option, or the marker of an option placeholder that was not rendered.
CLI_SYNTAX_PATTERN = re.compile("[ `]-[-a-z]|\ufdd0")


def test_invalid_documents_raise_descriptive_errors(article_model):
    with pytest.raises(TypeError, match=r"\[text\]"):
        mnbcli.predict(article_model, "one text")
    with pytest.raises(TypeError, match=r"Row 1 .* got bytes"):
        mnbcli.train([("a", 1), ("b", b"2")])
    with pytest.raises(mnbcli.MnbError, match="two classes"):
        mnbcli.train([("a", "x")])


def test_model_trained_with_numpy_scalar_options_is_serializable():
    model = mnbcli.train(
        np.array(ARTICLES),
        max_words=np.int8(99),
        ngrams=np.int64(2),
        alpha=np.float32(0.5),
        binary=np.True_,
    )
    mnbcli.save(model, "model.joblib")
    loaded_model = mnbcli.load("model.joblib")
    assert (loaded_model.tokenizer_config.max_ngram_size, loaded_model.documents) == (2, 60)


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("ngrams", True),
        ("ngrams", 2.0),
        ("alpha", None),
        ("tune", "no"),
        ("prior", 1),
        ("jobs", "2"),
    ],
)
def test_wrong_type_error_names_parameter(parameter, value):
    with pytest.raises(mnbcli.MnbError, match=f"^`?{parameter}`? must be"):
        mnbcli.train(ARTICLES, **{parameter: value})


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (
            lambda: mnbcli.train(mnbcli.read(write_file("a.csv", "a,b,c\n1,2,3\n"))),
            "text_column and label_column",
        ),
        (
            lambda: mnbcli.train(mnbcli.read(write_file("a.csv", b"text,label\n\xe9,x\n"))),
            "encoding='cp1252'",
        ),
        (lambda: mnbcli.train([("a", ["x", "y"])]), "multi_label"),
        (lambda: mnbcli.train("a.csv"), "mnbcli.read(path)"),
        (lambda: mnbcli.read(write_file("a.csv", ""), delimiter="ab"), "`delimiter`: "),
        (lambda: mnbcli.read("absent.csv"), "absent.csv"),
        (lambda: mnbcli.load("absent"), "mnbcli.train()"),
        (lambda: mnbcli.predict("model.joblib", ["a"]), "mnbcli.load(path)"),
        (lambda: mnbcli.predict(mnbcli.train(ARTICLES), [], thresholds={"x": 1}), "thresholds: "),
    ],
)
def test_errors_name_parameters_instead_of_cli_options(invalid_call, message):
    with pytest.raises(mnbcli.MnbError) as exception_info:
        invalid_call()
    error = exception_info.value
    assert message in str(error)
    assert not CLI_SYNTAX_PATTERN.search(f"{error} {error.problem} {error.advice}")
