"""`predict --annotate` on JSON, text lines and Parquet, and conversion between formats."""

import datetime
import json
import re
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from mnbcli.io import blocks
from mnbcli.io.output_columns import PREDICTION_COLUMNS
from tests.helpers import make_csv, make_parquet, make_workbook, write_file
from tests.io.annotation_helpers import annotate_file, mask_predictions

pytestmark = pytest.mark.usefixtures("trained")

JSON_RECORDS = [
    {"text": "team", "n": 1.10, "in": {"mnb_label": "}"}},
    {},
    {"late": [1], "text": "school"},
]
JSON_PREDICTION_PATTERN = r'(?:, )?"mnb_label": (?:null|"\w+"), .*?"mnb_second": (?:null|"\w+")'


@cache
def make_conversion_inputs():
    """Return {file name: content} for a two-row table in each input format."""
    header = ["id", "text", "label"]
    rows = [["=7", "the team\nwon", "a"], ["8", "school", "b"]]
    records = [dict(zip(header, row, strict=True)) for row in rows]
    # openpyxl would store "=7" as a formula.
    sheet_rows = [header, ["7", "the team\nwon", "a"], [8, "school", "b"]]
    return {
        "a.csv": make_csv(rows, header, delimiter=";"),
        "a.json": json.dumps(records),
        "a.parquet": make_parquet(records),
        "a.xlsx": make_workbook(Data=sheet_rows),
    }


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(JSON_RECORDS),
        json.dumps({"name": "a", "rows": JSON_RECORDS, "n": 3}, indent=2) + "\n",
        "\r\n\r\n".join(map(json.dumps, JSON_RECORDS)),
        "\n".join(json.dumps(record, indent=1) for record in JSON_RECORDS),
    ],
    ids=["array", "wrapped", "lines", "jq"],
)
@pytest.mark.parametrize("block_size", [9, 2**19])
def test_annotate_preserves_json_bytes_and_is_idempotent(cli, monkeypatch, content, block_size):
    monkeypatch.setattr(blocks, "TARGET_BLOCK_BYTES", block_size)
    annotated = annotate_file(cli, write_file("a.json", content))
    assert re.subn(JSON_PREDICTION_PATTERN, "", annotated.decode()) == (content, 3)
    assert annotate_file(cli, write_file("b.json", annotated)) == annotated

    selected = json.loads(annotate_file(cli, "a.json", "--only=education"))
    if isinstance(selected, dict):  # the wrapping object, or the only record of a stream
        selected = selected.get("rows", [selected])
    assert [(record["late"], record["mnb_label"]) for record in selected] == [([1], "education")]


def test_annotate_removes_existing_prediction_keys_at_any_position(cli):
    line = '{"mnb_label": {"a": 1}, "text": "team" , "mnb_status": 1, "n": 1.10}'
    output = cli("predict", "--annotate", stdin=line).out
    assert output.startswith('{ "text": "team", "n": 1.10, "mnb_label": "sports"')


def test_annotate_appends_tab_separated_fields_to_text_lines(cli):
    annotated = cli("predict", "--annotate", stdin="team\r\n\r\n__label__x school").out
    assert mask_predictions(annotated) == "team\t@\r\n\t@\r\n__label__x school\t@"
    assert cli("predict", "--annotate", stdin=annotated).out == annotated


@pytest.mark.parametrize(
    "arguments", ["a.csv -o a.csv", "a.txt", "--text a", "a.csv --keep id", "a.csv --format table"]
)
def test_annotate_rejects_incompatible_arguments(cli, arguments):
    write_file("a.txt", "team")
    write_file("a.csv", "id,text\n1,team\n")
    cli("predict", "--annotate", *arguments.split(), status=2)
    assert Path("a.csv").read_text() == "id,text\n1,team\n"


def test_annotate_preserves_parquet_columns(cli, tiny_blocks):
    timestamp = datetime.datetime(2026, 1, 2)
    texts = ["team", "school", None] * 30
    records = [{"text": text, "when": timestamp, "in": {"a": [1.5]}} for text in texts]
    original_table = pq.read_table(write_file("a.parquet", make_parquet(records)))
    annotated = annotate_file(cli, "a.parquet")
    table = pq.read_table("out.parquet")
    assert table.drop_columns(list(PREDICTION_COLUMNS)).equals(original_table)
    assert table["mnb_label"].to_pylist() == ["sports", "education", None] * 30

    path = write_file("b.parquet", annotated)
    cli("predict", path, "--annotate", "--only=sports", "-j2", "-o", "c.parquet")
    sports_row_indices = list(range(0, 90, 3))
    assert pq.read_table("c.parquet").equals(table.take(sports_row_indices))


@pytest.mark.parametrize("input_name", ["a.csv", "a.json", "a.parquet", "a.xlsx"])
@pytest.mark.parametrize("extension", ["csv", "json", "jsonl.gz", "xlsx", "parquet"])
def test_annotate_converts_to_the_format_of_the_output_extension(cli, input_name, extension):
    input_path = write_file(input_name, make_conversion_inputs()[input_name])
    output_path = Path(f"out.{extension}")
    annotate_file(cli, input_path, output_path=output_path)
    keep_options = "--keep=text", "--keep=mnb_label", "--keep=label"
    records = cli("predict", output_path, *keep_options, "--format=jsonl").objects
    assert [list(record["kept"].values()) for record in records] == [
        ["the team\nwon", "sports", "a"],
        ["school", "education", "b"],
    ]
    if input_name == "a.xlsx":
        expected_id = "7"
    elif extension == "csv":
        expected_id = "'=7"
    else:
        expected_id = "=7"
    assert records[0]["id"] == expected_id
    if extension == "json":
        assert len(json.loads(output_path.read_text())) == 2


def test_conversion_to_csv_never_drops_a_key_of_the_last_record(cli):
    """A file can be scanned for keys in advance. On stdin, the new key is an error."""
    content = '{"text": "team"}\n' * 9999 + '{"text": "team", "late": "here"}\n'
    assert b",here," in annotate_file(cli, write_file("a.jsonl", content), output_path="out.csv")
    assert "'late'" in cli("predict", "--annotate", "--format=csv", stdin=content, status=1).err
