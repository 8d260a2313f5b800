"""Saving and loading model files, including corrupt and foreign ones."""

import json
import os
import pickle
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.naive_bayes import MultinomialNB

import mnbcli
from mnbcli.model.serialization.envelope import write_envelope
from mnbcli.model.serialization.payload import serialize_model
from tests.helpers import (
    SAMPLE_DATA_DIRECTORY,
    SAVED_MODELS_DIRECTORY,
    get_model_state,
    load_samples,
    write_file,
)

ARTICLES_PATH = SAMPLE_DATA_DIRECTORY / "articles.csv"

edge_case_values = st.sampled_from(
    [None, -1, 0, 1e308, float("nan"), 10**30, "", "x", [], [1], {}, True]
)


class DirectoryCreator:
    """An object whose unpickling creates the directory "marker", which shows that code ran."""

    def __reduce__(self):
        return os.mkdir, ("marker",)


@cache
def serialize_saved_model(name):
    """Return the JSON header and the arrays of the saved model `name`, as immutable values."""
    header, arrays = serialize_model(mnbcli.load(SAVED_MODELS_DIRECTORY / f"{name}.joblib"))
    return json.dumps(header), tuple(map(bytes, arrays))


def copy_payload(name):
    """Return a mutable copy of the header and the arrays of the saved model `name`."""
    header_json, arrays = serialize_saved_model(name)
    return json.loads(header_json), list(map(bytearray, arrays))


def write_payload(path, header, arrays):
    """Write a model file with a valid checksum, without validating its payload. Return `path`."""
    with open(path, "wb") as file:
        write_envelope(file, header, arrays)
    return path


def mutate_array_byte(arrays, data):
    """Overwrite one byte of one of `arrays`, as drawn from Hypothesis's `data`."""
    array = data.draw(st.sampled_from([array for array in arrays if array]))
    array[data.draw(st.integers(0, len(array) - 1))] = data.draw(st.integers(0, 255))


def mutate_json_value(container, data):
    """Replace one value at any depth of `container`, as drawn from Hypothesis's `data`."""
    keys = list(container) if isinstance(container, dict) else range(len(container))
    key = data.draw(st.sampled_from(keys))
    value = container[key]
    if value and isinstance(value, dict | list) and data.draw(st.booleans()):
        mutate_json_value(value, data)
    else:
        container[key] = data.draw(edge_case_values)


@pytest.mark.parametrize("tune", [False, True])
def test_save_and_load_preserve_counts_and_predictions(tune):
    model = mnbcli.train(load_samples(), tune=tune, stop_words=["the"], prior="uniform")
    mnbcli.save(model, Path("model.joblib"))
    loaded_model = mnbcli.load("model.joblib")
    texts = [text for text, _ in load_samples("unseen.csv")]
    assert get_model_state(loaded_model) == get_model_state(model)
    assert list(mnbcli.predict(loaded_model, texts)) == list(mnbcli.predict(model, texts))


def test_model_pickle_contains_model_file():
    model = mnbcli.train(load_samples(), tune=True)
    mnbcli.save(model, "model.joblib")
    pickled_model = pickle.dumps(model)
    assert Path("model.joblib").read_bytes() in pickled_model
    expected = list(mnbcli.predict(model, ["goal"]))
    assert list(mnbcli.predict(pickle.loads(pickled_model), ["goal"])) == expected


def test_joblib_loads_model_file_without_mnbcli(trained):
    script = (
        "import sys; sys.modules['mnbcli'] = None; import joblib;"
        "print(joblib.load('model.joblib')['mnbcli'])"
    )
    header = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert header["classes"] == ["education", "news", "sports"]


@settings(max_examples=400)
@given(st.sampled_from(["plain-1", "tuned-1"]), st.data())
def test_load_raises_mnb_error_for_any_corruption(name, data):
    content = (SAVED_MODELS_DIRECTORY / f"{name}.joblib").read_bytes()
    # Offsets in the signature and in the checksum are drawn more often.
    offset = data.draw(st.integers(0, 40) | st.integers(0, len(content)) | st.integers(-15, -1))
    replaced_length = data.draw(st.sampled_from([0, 1, 9, 10**6]))
    corrupt_content = bytearray(content)
    corrupt_content[offset : offset + replaced_length] = data.draw(st.binary(max_size=2))
    # A pickle's FRAME instruction is optional, so the file is valid without it.
    unframed_content = content[:2] + content[11:]
    if corrupt_content not in (content, unframed_content):
        with pytest.raises(mnbcli.MnbError):
            mnbcli.load(write_file("model.joblib", bytes(corrupt_content)))


@settings(max_examples=400)
@given(st.sampled_from(["plain-1", "tuned-1", "several-2", "several-tuned-2"]), st.data())
def test_mutated_payload_is_rejected_or_predicts_without_nan(name, data):
    header, arrays = copy_payload(name)
    if data.draw(st.booleans()):
        mutate_array_byte(arrays, data)
    else:
        mutate_json_value(header, data)
    try:
        model = mnbcli.load(write_payload("model.joblib", header, arrays))
    except mnbcli.MnbError as error:
        assert re.search("invalid contents|it is malformed|newer version", str(error))
    else:
        predictions = mnbcli.predict(model, model.counts.terms.to_list())
        assert not np.isnan(predictions.log_probs).any()
        assert not np.isnan(predictions.confidences).any()


def test_load_error_states_cause_and_executes_no_code(cli, trained):
    content = Path("model.joblib").read_bytes()
    flipped_content = bytearray(content)
    flipped_content[-20] ^= 1
    joblib.dump(MultinomialNB().fit([[1], [2]], [0, 1]), "estimator")
    joblib.dump({"mnbcli": "{}", "data": np.array([DirectoryCreator()])}, "embedded", protocol=4)
    header, arrays = copy_payload("plain-1")
    paths_by_message = {
        "it is truncated": write_file("half", content[: len(content) // 2]),
        "checksum does not match": write_file("flipped", flipped_content),
        "scikit-learn": "estimator",
        "execute code, which": write_file("executable", pickle.dumps(DirectoryCreator())),
        "Nothing was executed": "embedded",
        "newer version": write_payload("future", header | {"format_version": 4}, arrays),
        "not an mnbcli model": ARTICLES_PATH,
        "empty": write_file("zero_bytes", ""),
        "no model at": "missing",
        "Is a directory": ".",
    }
    for message, path in paths_by_message.items():
        assert message in cli("predict", "-m", path, "--text", "a", status=1).err
    assert not os.path.exists("marker")


def test_train_does_not_overwrite_file_that_is_not_a_model(cli):
    path = write_file("notes", "user data")
    assert "not a model" in cli("train", ARTICLES_PATH, "-o", path, status=1).err
    assert path.read_text() == "user data"


def test_overwriting_preserves_file_mode_and_symlink(cli):
    write_file("target", "").chmod(0o640)
    os.symlink("target", "model.joblib")
    cli("train", ARTICLES_PATH)
    assert os.readlink("model.joblib") == "target"
    assert os.stat("target").st_mode & 0o777 == 0o640
    assert mnbcli.load("target").documents == 60
    assert sorted(os.listdir()) == ["model.joblib", "target"]
