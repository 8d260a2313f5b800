"""Multi-label notations: delimited cells, list literals, repeated and indicator columns."""

import json

import pytest

import mnbcli
from mnbcli.cli.main import run_command_line
from tests.helpers import (
    get_class_document_counts,
    get_model_state,
    make_csv,
    make_parquet,
    make_workbook,
    write_file,
)
from tests.multilabel_data import KEYWORDS_BY_LABEL, generate_tickets, make_json_lines

SAMPLES = generate_tickets(40, min_label_count=1)
INDICATOR_OPTIONS = [f"--label-column={label}" for label in KEYWORDS_BY_LABEL]
# One label per cell, padded to the maximum of 3 labels.
PADDED_ROWS = [(text, *labels, *[""] * (3 - len(labels))) for text, labels in SAMPLES]


def make_tags_csv(format_labels, **dialect):
    """Return `SAMPLES` as CSV, with `format_labels(labels)` in the column "tags"."""
    rows = [(text, format_labels(labels)) for text, labels in SAMPLES]
    return make_csv(rows, ("text", "tags"), **dialect)


def make_indicator_rows(true_value, false_value):
    """Return a header and `SAMPLES` as rows, with one indicator column per label."""
    rows = [("text", *KEYWORDS_BY_LABEL)]
    for text, labels in SAMPLES:
        indicators = [true_value if label in labels else false_value for label in KEYWORDS_BY_LABEL]
        rows.append((text, *indicators))
    return rows


def make_indicator_objects(true_value, false_value):
    """Return `SAMPLES` as dicts, with one indicator key per label."""
    header, *rows = make_indicator_rows(true_value, false_value)
    return [dict(zip(header, row, strict=True)) for row in rows]


NOTATIONS = {  # file name: (content, options of `train`)
    "pipes.csv": (make_tags_csv("|".join), []),
    "semicolons.csv": (make_tags_csv("; ".join, delimiter=";"), []),
    "commas.csv": (make_tags_csv(lambda labels: ", ".join(reversed(labels)) + ","), []),
    "chinese.csv": (make_tags_csv("、".join), []),
    "duplicates.csv": (make_tags_csv(lambda labels: "|".join([*labels, labels[0].upper()])), []),
    "spaces.csv": (make_tags_csv(" ".join), ["--label-separator", "space"]),
    "python.csv": (make_tags_csv(repr), []),
    "tuples.csv": (make_tags_csv(lambda labels: repr(tuple(labels))), []),
    "numpy.csv": (make_tags_csv(lambda labels: repr(labels).replace(",", "")), []),
    "json.csv": (make_tags_csv(json.dumps), []),
    "postgres.csv": (make_tags_csv(lambda labels: "{" + ",".join(labels) + "}"), []),
    "lists.parquet": (
        make_parquet([{"text": text, "labels": labels} for text, labels in SAMPLES]),
        [],
    ),
    "fasttext.txt": (
        "".join(f"__label__{' __label__'.join(labels)} {text}\n" for text, labels in SAMPLES),
        [],
    ),
    "jira.csv": (make_csv(PADDED_ROWS, ("text", "Labels", "Labels", "Labels")), []),
    "numbered.csv": (
        make_csv(PADDED_ROWS, ("text", "a", "b", "c")),
        [f"--label-column={name}" for name in "abc"],
    ),
    "indicators.csv": (make_csv(make_indicator_rows(1, 0), None), INDICATOR_OPTIONS),
    "german.csv": (
        make_csv(make_indicator_rows("WAHR", "FALSCH"), None, delimiter=";"),
        INDICATOR_OPTIONS,
    ),
    "indicators.xlsx": (make_workbook(Data=make_indicator_rows("x", None)), INDICATOR_OPTIONS),
    "indicators.json": (json.dumps(make_indicator_objects(True, False)), INDICATOR_OPTIONS),
    "indicators.parquet": (make_parquet(make_indicator_objects(1.0, 0.0)), INDICATOR_OPTIONS),
}


@pytest.fixture(scope="module")
def expected_model(tmp_path_factory):
    """Return the model that `train` fits to `SAMPLES` as JSON Lines with lists of labels."""
    directory = tmp_path_factory.mktemp("label_lists")
    input_path = write_file(directory / "a.jsonl", make_json_lines(SAMPLES))
    model_path = directory / "model.joblib"
    assert run_command_line(["train", "--multi-label", str(input_path), "-m", str(model_path)]) == 0
    return mnbcli.load(model_path)


@pytest.mark.parametrize("file_name", NOTATIONS)
def test_every_label_notation_trains_the_same_model(cli, expected_model, file_name):
    content, options = NOTATIONS[file_name]
    expected_state = get_model_state(expected_model)
    assert cli("train", "--multi-label", write_file(file_name, content), *options).err == ""
    assert get_model_state() == expected_state
    assert mnbcli.load("model.joblib").quality_estimate == expected_model.quality_estimate

    # The model stores its label columns and separator, so the options are not repeated.
    assert cli("evaluate", file_name, "--format=jsonl").objects[0]["learnt"] == len(SAMPLES)
    cli("vectorize", "-m", "model.joblib", file_name, "-o", "counts.csv")
    cli("train", "--multi-label", "counts.csv")
    assert get_model_state() == expected_state


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("text,tags\none,a|b\ntwo,[]\nthree,\n", []),
        ("text,a,b\none,1,1\ntwo,0,0\nthree,,\n", ["--label-column=a", "--label-column=b"]),
        ('{"text":"one","tags":["a","b"]}\n{"text":"two","tags":[]}\n{"text":"three"}\n', []),
    ],
)
def test_empty_label_set_is_counted_and_missing_label_is_skipped(cli, content, options):
    assert "1 row with no label" in cli("train", "--multi-label", *options, stdin=content).err
    summary = cli("inspect", "--format=jsonl").objects[0]
    assert (summary["documents"], summary["without_labels"]) == (2, 1)
    assert get_class_document_counts() == {"a": 1, "b": 1}


@pytest.mark.parametrize("cells", [["Cards, Fees|Bug", "Bug"], ["Cards, Fees", "Bug|Login"]])
def test_ambiguous_separator_requires_label_separator_option(cli, cells):
    path = write_file("a.csv", make_csv([("some text", cell) for cell in cells]))
    assert "--label-separator" in cli("train", "--multi-label", path, status=1).err
    cli("train", "--multi-label", path, "--label-separator", "|")
    assert "Cards, Fees" in get_class_document_counts()


def test_label_in_json_list_is_not_split(cli):
    samples = [("one", ["a, b"]), ("two", ["c|d", 'say "é"']), ("three", ["e"])]
    cli("train", "--multi-label", write_file("a.jsonl", make_json_lines(samples)))
    cli("update", "--text", "one", "--label", "a, b")
    assert get_class_document_counts() == {"a, b": 2, "c|d": 1, "e": 1, 'say "é"': 1}

    label_cell = cli("predict", "--text", "two two").get_column("label")[0]
    # TSV output escapes the backslashes of the JSON list.
    assert "c|d" in json.loads(label_cell.replace("\\\\", "\\"))


def test_invalid_indicator_error_names_line_value_and_column(cli):
    path = write_file("a.csv", "text,a,b\none,1,0\ntwo,0,maybe\n")
    result = cli("train", "--multi-label", path, "--label-column=a", "--label-column=b", status=1)
    assert "line 3: expected 0 or 1 in column 'b', got 'maybe'" in result.err


def test_unrecognized_indicator_values_are_not_parsed_as_labels(cli):
    path = write_file("a.csv", make_csv(make_indicator_rows("tak", "nie"), None))
    result = cli("train", "--multi-label", path, *INDICATOR_OPTIONS, status=1)
    assert "expected 0 or 1" in result.err
