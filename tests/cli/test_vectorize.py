"""The `vectorize` command: output formats and vocabulary options."""

import io
from pathlib import Path

import pytest
from sklearn.datasets import load_svmlight_file

from tests.helpers import make_csv, write_file


def get_vocabulary(cli, *options):
    """Return the term columns that `vectorize` writes for a fixed text, with `options`."""
    record = cli("vectorize", "--text", "c the b b a a", *options).records[0]
    return list(record)[2:]  # after _id and _label


def test_tsv_jsonl_and_svmlight_contain_the_same_counts(cli):
    table = make_csv([("b a " + "c " * 12, "y"), ("...", "x"), ("a", "y")])
    options = ["--input-format", "csv", "--save-vocabulary", "words"]

    tsv = cli("vectorize", *options, stdin=table).out
    assert tsv == "_id\t_label\ta\tb\tc\n1\ty\t1\t1\t12\n2\tx\t0\t0\t0\n3\ty\t1\t0\t0\n"
    assert Path("words").read_text() == "a\nb\nc\n"

    objects = cli("vectorize", *options, "--format", "jsonl", stdin=table).objects
    assert objects[0] == {"id": "1", "label": "y", "counts": {"a": 1, "b": 1, "c": 12}}
    assert objects[1]["counts"] == {}

    svmlight = cli("vectorize", *options, "--format", "svmlight", stdin=table).out
    counts, targets = load_svmlight_file(io.BytesIO(svmlight.encode()), zero_based=False)
    assert counts.toarray().tolist() == [[1, 1, 12], [0, 0, 0], [1, 0, 0]]
    assert targets.tolist() == [2, 1, 2]


def test_vocabulary_options_filter_terms(cli, monkeypatch):
    monkeypatch.setenv("MNBCLI_MODEL", "missing")  # `vectorize` must ignore this variable.
    stop_words_path = write_file("stop", "The\n")

    assert get_vocabulary(cli, "--min-count", "2") == ["a", "b"]
    assert get_vocabulary(cli, "--max-words", "3") == ["a", "b", "c"]
    assert "c b" in get_vocabulary(cli, "--stop-words", stop_words_path, "--ngrams", "2")


@pytest.mark.parametrize(
    ("labels", "expected_targets"),
    [(("7", "007"), (2, 1)), (("1", "1.00"), (1, 2)), (("7", "-1"), (7, -1))],
)
def test_distinct_labels_have_distinct_svmlight_targets(cli, labels, expected_targets):
    path = write_file("a.csv", make_csv([("w", label) for label in labels]))

    cli("vectorize", path, "-o", "a.libsvm")

    expected = "".join(f"{target} 1:1\n" for target in expected_targets)
    assert Path("a.libsvm").read_text() == expected
