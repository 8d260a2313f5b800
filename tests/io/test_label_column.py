"""Tests for the conversion of label column values to class names."""

import pytest

from tests.helpers import (
    SAVED_MODELS_DIRECTORY,
    get_class_document_counts,
    get_model_state,
    make_csv,
    write_file,
)


def write_unique_texts(*labels, file_name="a.csv"):
    """Write a CSV file with one row per label, each with a different text, and return its path."""
    samples = [(f"word{index}", label) for index, label in enumerate(labels)]
    return write_file(file_name, make_csv(samples))


def write_identical_texts(*labels):
    """Write a CSV file with one row per label, all with the same text, and return its path."""
    return write_file("a.csv", make_csv([("w", label) for label in labels]))


def test_labels_are_read_as_strings(cli):
    cli("train", write_identical_texts("None", "NA", "007", "7"))
    assert list(get_class_document_counts()) == ["007", "7", "NA", "None"]
    lines = [f'{{"text": "w", "label": {label}}}' for label in ("1", '"1"', "1.50", "true", "null")]
    result = cli("train", write_file("a.jsonl", "\n".join([*lines, '{"label": 1}'])))
    assert get_class_document_counts() == {"1": 2, "1.50": 1, "true": 1}
    assert "1 row with no label and 1 row with no text" in result.err


def test_labels_differing_in_case_are_merged_unless_exact_labels(cli):
    path = write_identical_texts("Junk", "junk", " junk", "ham")
    assert "'Junk' as 'junk'" in cli("train", path).err
    assert get_class_document_counts() == {"ham": 1, "junk": 3}
    cli("train", path, "--exact-labels")
    assert get_class_document_counts() == {"Junk": 1, "ham": 1, "junk": 2}


@pytest.mark.parametrize(
    ("labels", "expects_warning"),
    [(("spam", "spam."), True), (("1", "1.00"), True), (("C", "C++"), False)],
)
def test_near_duplicate_labels_produce_warning_and_are_not_merged(cli, labels, expects_warning):
    result = cli("train", write_identical_texts(*labels))
    assert (f"'{labels[1]}'" in result.err) == expects_warning
    assert tuple(get_class_document_counts()) == labels


def test_label_column_of_unique_values_is_rejected(cli):
    assert "--label-column" in cli("train", write_identical_texts(*range(100)), status=1).err


def test_list_literals_are_unwrapped_and_multiple_elements_require_multi_label(cli):
    path = write_unique_texts("['bug']", "[]", '["bug"]', "[x]")
    assert "1 row with no label" in cli("train", path).err
    assert get_class_document_counts() == {"[x]": 1, "bug": 2}
    path = write_unique_texts("['a', 'b']", "c")
    assert "--multi-label" in cli("train", path, status=1).err
    cli("train", path, "--exact-labels")
    path = write_file("a.jsonl", '{"text": "a", "label": ["a", "b"]}')
    assert "--multi-label" in cli("train", path, status=1).err


def test_delimited_tags_suggest_multi_label(cli):
    permuted_tags = write_unique_texts("Cards, Payments", "Payments, Cards")
    assert "--multi-label" in cli("train", permuted_tags, status=1).err
    combined_tags = write_unique_texts("a|b", "a", "b")
    assert "--multi-label" in cli("train", combined_tags).err
    names_with_commas = write_unique_texts("Health, Beauty", "Health", "1,2", "2,1")
    assert cli("train", names_with_commas).err == ""


def test_float_formatted_integer_labels_match_integer_labels(cli):
    """pandas writes 1 as 1.0 in a column that has missing values."""
    integer_labels = write_unique_texts("1", "2", "1.10")
    float_labels = write_unique_texts("1.0", "2", "1.1", file_name="b.csv")
    cli("train", integer_labels, float_labels)
    assert get_class_document_counts() == {"1": 2, "1.1": 1, "1.10": 1, "2": 2}
    (report,) = cli("evaluate", write_unique_texts("1.0", "2.0"), "--format", "jsonl").objects
    assert report["accuracy"] == 1
    cli("forget", write_unique_texts("1.0"))
    assert get_class_document_counts()["1"] == 1


def test_format_1_model_does_not_merge_float_formatted_labels(cli):
    write_file("model.joblib", (SAVED_MODELS_DIRECTORY / "plain-1.joblib").read_bytes())
    initial_state = get_model_state()
    path = write_unique_texts("1.0", "1", "['news']")
    cli("update", path)
    class_names = set(get_class_document_counts())
    assert {"1.0", "1"} < class_names
    assert "['news']" not in class_names
    cli("forget", path)
    assert get_model_state() == initial_state


def test_zero_width_characters_are_removed_and_null_label_produces_warning(cli):
    result = cli("train", write_unique_texts("\ufeffbug", "bu\u200bg", "bug", r"\N", "NULL"))
    assert get_class_document_counts() == {"NULL": 1, "bug": 3}
    assert "'NULL' was counted as a class" in result.err
