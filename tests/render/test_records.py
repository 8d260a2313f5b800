"""Prediction records in TSV, CSV and JSON Lines: escaping and passthrough columns."""

import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mnbcli.utils.escaping import unescape_tsv
from tests.helpers import make_csv, start_cli, wait_for_process, write_file

# Formula prefixes, quotes, delimiters, format specifiers and control characters.
SPECIAL_CELLS = ["=1+1", "-1", "+x", "@a", "'=b", ' "=c"', "a\tb\nc\\n", 'q"%d,%s;', "é\x1b[2J"]
SPECIAL_PATH = "=%a.csv"
PREDICT_SPECIAL_CELLS = ["predict", SPECIAL_PATH, "--keep", "=note", "--keep", "label"]


@pytest.fixture
def special_cell_model(cli):
    """Write `SPECIAL_PATH`, whose ids, labels and notes are `SPECIAL_CELLS`, and train on it."""
    rows = [(cell, f"w{index}", cell, cell) for index, cell in enumerate(SPECIAL_CELLS)]
    cli("train", write_file(SPECIAL_PATH, make_csv(rows, ("id", "text", "label", "=note"))))


def read_rows(path, delimiter=","):
    """Return the rows of the delimited file at `path`."""
    with open(path, newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def test_json_lines_preserve_special_characters(cli, special_cell_model):
    predictions = cli(*PREDICT_SPECIAL_CELLS, "--format", "jsonl").objects

    for prediction, cell in zip(predictions, SPECIAL_CELLS, strict=True):
        assert prediction["id"] == prediction["label"] == cell.strip()
        assert prediction["kept"] == {"=note": cell, "label": cell}


def test_formulas_are_escaped_in_files_unless_raw_cells(cli, special_cell_model):
    cli(*PREDICT_SPECIAL_CELLS, "-o", "out.csv")
    header, *rows = read_rows("out.csv")
    assert header[:6] == ["id", "label", "confidence", "status", "'=note", "input:label"]
    expected_notes = ["'=1+1", "-1", "'+x", "'@a", "''=b", '\' "=c"', *SPECIAL_CELLS[6:]]
    assert [row[4] for row in rows] == expected_notes
    assert rows[0][:2] == ["'=1+1", "'=1+1"]

    cli(*PREDICT_SPECIAL_CELLS, "-o", "out.tsv")
    assert "\n'=1+1\t'=1+1\t" in Path("out.tsv").read_text()

    assert "\n=1+1,=1+1," in cli(*PREDICT_SPECIAL_CELLS, "--format", "csv", "--raw-cells").out
    # An id that is generated from the file name is also escaped.
    assert cli("predict", write_file("=%d.csv", "text\nw1\n")).get_column("id") == ["'=%d.csv:1"]


def test_piped_tsv_is_lossless_with_one_line_per_record(special_cell_model):
    _, stdout, _ = wait_for_process(start_cli(*PREDICT_SPECIAL_CELLS))

    record_lines = stdout.decode().split("\n")[1:-1]
    assert [unescape_tsv(line.split("\t")[4]) for line in record_lines] == SPECIAL_CELLS


@pytest.mark.parametrize("table_path", ["counts.csv", "counts.tsv"])
def test_special_labels_round_trip_through_count_table(cli, special_cell_model, table_path):
    expected = cli("inspect", "--format", "jsonl").objects[0]["classes"]

    cli("vectorize", SPECIAL_PATH, "-o", table_path)
    cli("train", table_path)

    assert cli("inspect", "--format", "jsonl").objects[0]["classes"] == expected


@pytest.mark.parametrize("output_path", ["out.csv", "out.tsv"])
@given(st.text("x=+@1,;\t\n\"' ", min_size=1, max_size=10).map(lambda prefix: prefix + "x"))
@example("x;=1+1;y")
@example("x,=1+1,y")
def test_output_contains_no_formula_under_any_delimiter(cli, trained, output_path, note):
    """A spreadsheet program may split the file at a delimiter other than the one written."""
    input_path = write_file("a.csv", make_csv([("team", note)], ("text", "note")))

    cli("predict", input_path, "--keep", "note", "--brief", "-o", output_path)

    for delimiter in ",;\t":
        cells = [cell for row in read_rows(output_path, delimiter) for cell in row]
        formulas = [cell for cell in cells if cell.lstrip('" \t\n').startswith(("=", "+", "@"))]
        assert formulas == []


def test_tsv_csv_and_json_lines_contain_the_same_values(cli, trained):
    arguments = ["predict", "--text", "the team won", "--text", "zzz"]
    tsv_records = cli(*arguments).records

    csv_output = cli(*arguments, "--format", "csv").out
    assert list(csv.DictReader(io.StringIO(csv_output))) == tsv_records

    json_records = cli(*arguments, "--format", "jsonl").objects
    for json_record, tsv_record in zip(json_records, tsv_records, strict=True):
        log_probs = {
            column.removeprefix("logp:"): float(value)
            for column, value in tsv_record.items()
            if column.startswith("logp:")
        }
        assert json_record == {
            "id": tsv_record["id"],
            "label": tsv_record["label"] or None,
            "confidence": float(tsv_record["confidence"]),
            "status": tsv_record["status"],
            "log_probs": log_probs,
        }


def test_passthrough_json_values_keep_their_types(cli, trained):
    passthrough_values = {"n": 1.5, "list": [1, {"a": None}], "yes": True}
    path = write_file("a.jsonl", json.dumps({"text": "team \ud800", "id": 7, **passthrough_values}))
    keep_options = [f"--keep={key}" for key in passthrough_values]

    (prediction,) = cli("predict", path, "--format", "jsonl", *keep_options).objects

    assert prediction["id"] == "7"
    assert prediction["kept"] == passthrough_values


def test_passthrough_column_selected_by_number_keeps_its_name(cli, trained):
    csv_path = write_file("a.csv", "ticket,text\n7,team\n")
    assert cli("predict", csv_path, "--keep", "1").get_column("ticket") == ["7"]
    assert "ticket" in cli("predict", csv_path, "--keep", "1", "--format", "table").out
    assert "\tticket\t" in cli("predict", "--keep", "1", stdin="ticket,text\n").out

    json_path = write_file("a.jsonl", '{"ticket": 7, "text": "team"}')
    keep_options = ["--keep=1", "--keep=2", "--keep=text"]
    (prediction,) = cli("predict", json_path, *keep_options, "--format=jsonl").objects
    assert prediction["kept"] == {"ticket": 7, "2": "team", "text": "team"}
