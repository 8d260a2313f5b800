"""The notations in which other tools export several labels per document."""

import json

import pytest

import mnbcli
from tests.helpers import make_csv, write_file


def write_labelled_csv(label_cells):
    """Write a CSV file with one distinct text for each of `label_cells`, and return its path."""
    rows = [(f"word{index}", cell) for index, cell in enumerate(label_cells)]
    return write_file("a.csv", make_csv(rows))


@pytest.mark.parametrize(
    ("label_cells", "expected_classes"),
    [
        (["a#b", "b#a", "c"], ("a", "b", "c")),
        (["a/b", "b/c", "a", "b", "c"], ("a", "b", "c")),
        (["<u:a> <u:b>", "<u:c>"], ("<u:a>", "<u:b>", "<u:c>")),
        (["[a, b]", "[c]"], ("a", "b", "c")),
        (["4,27", "4", "27"], ("27", "4")),
        (["__label__a,__label__b", "__label__c"], ("a", "b", "c")),
        (["[1,0,1]", "[0,1,0]"], ("label 1", "label 2", "label 3")),
        (["[1,0]", "[0,1]"], ("label 1", "label 2")),
        (['{"a": 1, "b": 1, "c": 0}', "{'a': False, 'd': True}"], ("a", "b", "d")),
        (['[{"uri": "a"}, {"uri": "b"}]', '[{"uri": "c"}]'], ("a", "b", "c")),
    ],
)
def test_multilabel_notations_are_detected_and_parsed(cli, label_cells, expected_classes):
    path = write_labelled_csv(label_cells)
    assert "--multi-label" in cli("train", path, status=None).err
    cli("train", path, "--multi-label")
    cli("update", "--text", "more", "--label", label_cells[0])
    assert mnbcli.load("model.joblib").classes == expected_classes


def test_class_names_that_contain_a_separator_are_not_split(cli):
    class_names = ["en/fr", "fr/en", "C++", "C#", "R&D", "card payment", "card"]
    path = write_labelled_csv(class_names)
    for options in ([], ["--multi-label"]):
        assert cli("train", path, *options).err == ""
        assert mnbcli.load("model.joblib").classes == tuple(sorted(class_names))


@pytest.mark.parametrize(
    "label_values",
    [
        ([1, 0, 1], [0, 1, 0]),
        ({"a": 1, "b": 0, "c": 1}, {"b": 1}),
        ([{"uri": "a"}, {"uri": "b"}], [{"uri": "c"}]),
    ],
)
def test_json_arrays_and_objects_are_parsed_as_label_sets(cli, label_values):
    records = [
        {"text": f"word{index}", "labels": value} for index, value in enumerate(label_values)
    ]
    cli("train", write_file("a.json", json.dumps(records)), "--multi-label")
    assert mnbcli.load("model.joblib").class_counts.tolist() == [1, 1, 1]


def test_label_with_a_comma_round_trips_through_annotation(cli):
    rows = [("school pupils", '["Schools, Colleges"]'), ("team goal", '["sport"]')] * 3
    cli("train", write_file("a.csv", make_csv(rows)), "--multi-label")
    cli("predict", "a.csv", "--annotate", "-o", "b.csv")
    cli("train", "b.csv", "--multi-label", "--label-column", "mnb_label")
    assert mnbcli.load("model.joblib").classes == ("Schools, Colleges", "sport")
