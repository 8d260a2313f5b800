"""Results written as xlsx, Parquet or compressed text."""

import csv
import io
import re
from importlib import import_module
from pathlib import Path

import openpyxl
import pyarrow.parquet as pq
import pytest

from tests.helpers import SAMPLE_DATA_DIRECTORY, get_model_state, make_csv, write_file
from tests.io.annotation_helpers import read_sheet_rows

pytestmark = pytest.mark.usefixtures("trained")

UNSEEN_PATH = SAMPLE_DATA_DIRECTORY / "unseen.csv"


def parse_field(field):
    """Return the typed value of the CSV `field`: a float, a str, or None if it is empty."""
    if re.fullmatch(r"-?[\d.]+", field):
        return float(field)
    return field or None


@pytest.mark.parametrize(
    ("extension", "module_name"),
    [("gz", "gzip"), ("bz2", "bz2"), ("xz", "lzma"), ("zst", "compression.zstd")],
)
def test_output_is_compressed_according_to_its_extension(cli, extension, module_name):
    output_path = Path(f"out.jsonl.{extension}")
    cli("predict", UNSEEN_PATH, "-o", output_path)
    content = import_module(module_name).decompress(output_path.read_bytes())
    assert content.decode() == cli("predict", UNSEEN_PATH, "--format=jsonl").out


@pytest.mark.parametrize("subcommand", ["predict", "explain", "evaluate", "vectorize", "inspect"])
def test_xlsx_and_parquet_outputs_have_the_csv_values_with_types(cli, subcommand):
    command = [subcommand] if subcommand == "inspect" else [subcommand, UNSEEN_PATH]
    csv_output = cli(*command, "--format=csv", "--raw-cells").out
    csv_header, *csv_rows = csv.reader(io.StringIO(csv_output))
    cli(*command, "-o", "out.xlsx")
    cli(*command, "-o", "out.parquet")
    sheet_rows = read_sheet_rows(Path("out.xlsx").read_bytes())
    table = pq.read_table("out.parquet")
    parquet_rows = [table.column_names, *(list(row.values()) for row in table.to_pylist())]
    for header, *rows in (sheet_rows, parquet_rows):
        assert header == csv_header
        assert len(rows) == len(csv_rows)
        assert rows[-1] == [parse_field(field) for field in csv_rows[-1]]
    if subcommand == "vectorize":
        cli("train", UNSEEN_PATH)
        cli("train", "out.xlsx", "-m", "from_counts")
        assert get_model_state("from_counts") == get_model_state()


def test_xlsx_output_stores_text_as_string_cells_up_to_the_length_limit(cli):
    texts = ["=1+1", "#N/A", "007", "a\x01\r_x0041_"]
    path = write_file("a.csv", make_csv([(text, "x") for text in texts]))
    cli("predict", path, "--keep=text", "-o", "out.xlsx")
    text_column = openpyxl.load_workbook("out.xlsx").active["E"]
    assert {cell.data_type for cell in text_column} == {"s"}
    records = cli("predict", "out.xlsx", "--keep=text", "--format=jsonl").objects
    assert [record["kept"]["text"] for record in records] == texts

    write_file(path, "text\n" + "long " * 7000)
    assert "32,767" in cli("predict", path, "--keep=text", "-o", "out.xlsx", status=1).err


def test_xlsx_output_rejects_more_rows_than_a_sheet_holds(cli, monkeypatch):
    monkeypatch.setattr("mnbcli.io.formats.workbook.xlsx.MAX_SHEET_ROWS", 5)
    result = cli("predict", SAMPLE_DATA_DIRECTORY / "articles.csv", "-o", "a.xlsx", status=1)
    assert "rows in a" in result.err
