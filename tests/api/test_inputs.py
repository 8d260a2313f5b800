"""The containers that the API accepts as documents and labels."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow
import pytest

import mnbcli
from tests.helpers import get_model_state, load_samples

ARTICLES = load_samples()
TEXTS = [text for text, _ in ARTICLES]
LABELS = [label for _, label in ARTICLES]


@pytest.mark.parametrize("invalid_text", [float("nan"), None, b"bytes", ["a"]])
def test_non_string_text_error_names_row(article_model, invalid_text):
    with pytest.raises(mnbcli.MnbError, match="Row 60 "):
        mnbcli.train([*ARTICLES, (invalid_text, "news")])
    with pytest.raises(mnbcli.MnbError, match="Row 60 "):
        mnbcli.predict(article_model, [*TEXTS, invalid_text])


def test_table_is_read_by_row_or_rejected_as_ambiguous(article_model):
    """Iterating a table or a dict yields its column names, which must not be read as documents."""
    frame = pd.DataFrame(ARTICLES, columns=["tx", "ty"])
    assert get_model_state(mnbcli.train(frame)) == get_model_state(article_model)
    expected = list(mnbcli.predict(article_model, TEXTS))
    assert list(mnbcli.predict(article_model, frame[["tx"]])) == expected
    for ambiguous_input in (frame, {"text": TEXTS}):
        with pytest.raises(mnbcli.MnbError):
            mnbcli.predict(article_model, ambiguous_input)
    with pytest.raises(mnbcli.MnbError, match=r"not a \(text, label\) pair"):
        mnbcli.train(frame.to_dict("records"))


@pytest.mark.parametrize(
    "container",
    [list, np.array, partial(pd.Series, index=range(9, 69))],
    ids=["list", "array", "series"],
)
def test_functions_accept_parallel_texts_and_integer_labels(article_model, container):
    class_indices = list(map(sorted(set(LABELS)).index, LABELS))
    class_names = list(map(str, class_indices))
    texts = container(TEXTS)
    labels = container(class_indices)

    model = mnbcli.train(texts, labels, prior={0: 0.2, 1: 0.3, 2: 0.5})
    expected_model = mnbcli.train(zip(TEXTS, class_names, strict=True))
    assert get_model_state(model) == get_model_state(expected_model)
    assert mnbcli.predict(model, texts, thresholds={1: 0.4}).labels == class_names
    restored_model = mnbcli.forget(mnbcli.update(article_model, texts, labels), texts, labels)
    assert get_model_state(restored_model) == get_model_state(article_model)
    assert len(mnbcli.audit(texts, labels, all=True)) == 60
    assert len(mnbcli.explain(model, texts, against=0)) == 60
    with pytest.warns(UserWarning, match="was trained on 60"):
        assert mnbcli.evaluate(model, texts, labels).accuracy == 1


def test_train_skips_row_with_missing_label():
    frame = pd.DataFrame({"a": ["x", "y", "z"], "b": [1, 2, None]})
    with pytest.warns(UserWarning, match="1 row with no label"):
        assert mnbcli.train(frame).classes == ("1", "2")


@pytest.mark.parametrize(
    "column_names",
    [("label", "text"), ("Category", "words"), ("kind", "Message"), ("label", "text", "id")],
)
def test_table_columns_are_detected_by_name(article_model, column_names):
    rows = [
        (label, text, row_id)[: len(column_names)] for row_id, (text, label) in enumerate(ARTICLES)
    ]
    frame = pd.DataFrame(rows, columns=column_names)
    for table in (frame, frame.itertuples(index=False), pyarrow.Table.from_pandas(frame)):
        assert get_model_state(mnbcli.train(table)) == get_model_state(article_model)
    assert mnbcli.update(article_model, frame[:5]).classes == article_model.classes
    assert mnbcli.evaluate(article_model, frame).accuracy > 0.9
