"""Tests for finding the files in directories and detecting the format of each input."""

import gzip
import os
import tracemalloc
from itertools import product

import pytest

from mnbcli.io.inputs import InputReader
from mnbcli.io.options import InputOptions
from mnbcli.io.schema import EVALUATION_INPUT, build_input_schema
from tests.helpers import (
    SAMPLE_DATA_DIRECTORY,
    get_class_document_counts,
    get_model_state,
    make_csv,
    write_file,
)

ARTICLES_DIRECTORY = SAMPLE_DATA_DIRECTORY / "articles"


def test_directory_trains_same_model_as_equivalent_table(cli, trained):
    expected = get_model_state()
    assert cli("train", ARTICLES_DIRECTORY).err == ""
    assert get_model_state() == expected
    cli("train", *ARTICLES_DIRECTORY.iterdir())
    assert get_model_state() == expected


def test_directory_exceeding_source_cache_produces_same_predictions(cli, trained, monkeypatch):
    expected = cli("predict", ARTICLES_DIRECTORY).out
    monkeypatch.setattr("mnbcli.io.inputs._MAX_CACHED_SOURCES", 3)
    assert cli("predict", ARTICLES_DIRECTORY).out == expected
    assert expected.count("\n") > 4


def test_directory_exceeding_source_cache_is_read_in_bounded_memory(monkeypatch):
    monkeypatch.setattr("mnbcli.io.inputs._MAX_CACHED_SOURCES", 200)
    for directory_index, file_index in product(range(50), range(100)):
        write_file(f"data/{directory_index}/{file_index}", "word")
    tracemalloc.start()
    try:
        schema = build_input_schema(InputOptions(), EVALUATION_INPUT)
        reader = InputReader(["data"], (), schema, print)
        file_count = sum(len(block.data) for block in reader.iter_blocks(50))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert file_count == 5000
    assert peak_bytes < 300_000


def test_hidden_system_and_special_files_are_skipped(cli):
    for path in ("tech/a", "tech/deep/b", "billing/c", "tech/.DS_Store", ".ipynb_checkpoints/d"):
        write_file(f"mail/{path}", "word")
    write_file("mail/billing/d.txt.gz", gzip.compress(b"word"))
    write_file("mail/tech/Thumbs.db", b"\0")
    write_file("mail/README", "word")
    os.symlink("..", "mail/tech/loop")
    os.mkfifo("mail/tech/pipe")
    assert "'mail/README'" in cli("train", "mail").err
    assert get_class_document_counts() == {"billing": 2, "tech": 2}
    expected_paths = ("README", "billing/c", "billing/d.txt.gz", "tech/a", "tech/deep/b")
    assert cli("predict", "mail").get_column("id") == [f"mail/{path}" for path in expected_paths]


def test_symlinked_directory_is_class_and_cycle_is_skipped(cli):
    write_file("data/a/1", "one")
    write_file("elsewhere/1", "two")
    os.symlink("../elsewhere", "data/b")
    os.symlink("../data", "elsewhere/back")
    cli("train", "data")
    assert get_class_document_counts() == {"a": 1, "b": 1}


def test_ambiguous_directory_layout_requires_label_from(cli):
    for path in ("a/x/1", "a/y/1", "b/x/1"):
        write_file(path, "word")
    assert "--label-from" in cli("train", "a", "b", status=1).err
    cli("train", "a", "b", "--label-from", "subfolder")
    assert get_class_document_counts() == {"x": 2, "y": 1}
    cli("train", "a", "b/x/1", "--label-from", "folder")
    assert get_class_document_counts() == {"a": 2, "x": 1}
    cli("update", "a", "--label", "z")
    assert get_class_document_counts() == {"a": 2, "x": 1, "z": 2}


def test_train_and_test_directories_are_rejected_as_classes(cli):
    for path in ("train/pos", "train/neg", "test/pos", "test/neg"):
        write_file(f"data/{path}/1", path)
    assert "data/train" in cli("train", "data", status=1).err
    cli("train", "data/train")
    assert get_class_document_counts() == {"neg": 1, "pos": 1}


def test_label_from_file_uses_file_stem_as_class(cli):
    file_paths = [
        write_file("d/billing.txt", "refund\ninvoice\n"),
        write_file("d/bug.txt", "crash, again\n"),
    ]
    suggested_options = "--input-format lines --label-from file"
    assert suggested_options in cli("train", *file_paths, status=1).err
    for input_paths in (file_paths, ["d"]):
        cli("train", *input_paths, *suggested_options.split())
        assert get_class_document_counts() == {"billing": 2, "bug": 1}
    table_paths = [
        write_file("a.b.csv", make_csv([("word0", "x")])),
        write_file("c.csv", make_csv([("word0", "y")])),
    ]
    cli("train", *table_paths, "--label-from=file")
    assert get_class_document_counts() == {"a.b": 1, "c": 1}


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("t.csv", b"a", "is a table"),
        ("t.tar.gz", b"a", "archive"),
        ("t.txt", b"ok\ncaf\xe9", "t.txt, line 2"),
        ("t.pdf", b"%PDF-1", "PDF"),
    ],
)
def test_unreadable_document_in_directory_is_rejected(cli, file_name, content, expected_message):
    write_file("mail/a/1", "word")
    write_file(f"mail/b/{file_name}", content)
    assert expected_message in cli("train", "mail", status=1).err


def test_text_file_is_one_document_unless_input_format_is_lines(cli, trained):
    path = write_file("a.txt", "team\nschool\n")
    assert cli("predict", path).get_column("id") == ["a.txt"]
    result = cli("predict", path, path, "--input-format", "lines")
    assert result.get_column("id") == ["a.txt:1", "a.txt:2"] * 2


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.json", '[{"text": "team"}, {"text": "school"}]'),
        ("a.json", '{"text": "team"}\n{"text": "school"}\n'),
        ("a.txt", "text\tcustomer\nteam\t1\nschool\t2\n"),
        ("a.txt", "Tickets\n\ntext\tlabel\nteam\t\nschool\t\n"),
    ],
)
def test_file_of_records_produces_one_prediction_per_record(cli, trained, file_name, content):
    path = write_file(file_name, content)
    assert cli("predict", path).get_column("label") == ["sports", "education"]


def test_stdin_produces_one_prediction_per_line(cli, trained):
    """A carriage return terminates a line only in input that has no line feed."""
    result = cli("predict", stdin="team\n\nschool\rpupils\x0c\u2028\0exam")
    assert result.get_column("id") == ["1", "2", "3"]
    assert result.get_column("label") == ["sports", "", "education"]
    assert cli("predict", stdin="team\rschool\r").get_column("label") == ["sports", "education"]


def test_line_terminator_does_not_change_scores(cli, trained):
    outputs = {
        cli("predict", stdin="team school" + terminator).out for terminator in ("", "\n", "\r\n")
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("paths", [[], ["empty.csv"], ["header.csv"], ["empty.jsonl"]])
def test_empty_input_produces_only_header(cli, trained, paths):
    write_file("empty.csv", "")
    write_file("header.csv", "text\n")
    write_file("empty.jsonl", "\n")
    assert cli("predict", "--brief", *paths).out == "id\tlabel\tconfidence\tstatus\n"


@pytest.mark.parametrize("table", ["id,Text\n7,team\n", '{"id": 7, "text": "team"}\n'])
def test_table_on_stdin_is_detected_unless_input_format_is_lines(cli, trained, table):
    assert cli("predict", stdin=table).get_column("id") == ["7"]
    assert cli("predict", "--input-format", "lines", stdin=table).get_column("id")[0] == "1"


def test_json_log_without_text_key_is_read_as_lines(cli, trained):
    assert cli("predict", stdin='{"event": "team"}\n[1] school\n').get_column("id") == ["1", "2"]


def test_first_line_resembling_header_is_not_discarded(cli, trained):
    content = "Text, please\nteam\n"
    assert "--input-format lines" in cli("predict", stdin=content, status=1).err
    assert cli("predict", write_file("a.txt", content)).get_column("id") == ["a.txt"]


def test_train_reads_stdin_as_table(cli, trained):
    expected = get_model_state()
    cli("train", stdin=(SAMPLE_DATA_DIRECTORY / "articles.csv").read_bytes())
    assert get_model_state() == expected
