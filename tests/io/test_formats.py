"""Tests that all file formats yield the same documents, and that unreadable files are rejected."""

import gzip
import json
import re
import sys
from compression import zstd

import openpyxl
import pytest

from mnbcli.utils import limits
from tests.helpers import (
    WORKBOOKS_DIRECTORY,
    get_class_document_counts,
    get_model_state,
    load_samples,
    make_csv,
    make_parquet,
    make_workbook,
    make_zip,
    write_file,
)
from tests.io.readers import read_passthrough_rows

# Sorted by label, which is the order in which a directory of class subdirectories is read.
SAMPLES = sorted(load_samples(), key=lambda sample: sample[1])
RECORDS = [{"text": text, "label": label} for text, label in SAMPLES]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS).encode()
ROWS = [("text", "label"), *SAMPLES]
FILE_CONTENTS = {
    "a.json": json.dumps(RECORDS).encode(),
    "a.jsonl.zst": zstd.compress(JSON_LINES[:99]) + zstd.compress(JSON_LINES[99:]),
    "a.xlsx": make_workbook(Notes=[["Exported in May"]], Data=[["Title"], [], *ROWS], Empty=[]),
    "a.xlsx.gz": gzip.compress(make_workbook(Data=[[None, *row] for row in ROWS])),
    "a.parquet": make_parquet(RECORDS, row_group_size=7),
    "a.txt": "".join(f"__label__{label} {text}\n" for text, label in SAMPLES).encode(),
    "table.zip": make_zip({"a/a.csv": make_csv(SAMPLES), "a/README.md": "", "__MACOSX/a.csv": ""}),
    "workbook.zip": make_zip({"a.xlsx": make_workbook(Data=ROWS)}),
    "parquet.zip": make_zip({"a.parquet": make_parquet(RECORDS)}),
    "directory.zip": make_zip(
        {f"a/{label}/{index:02}": text for index, (text, label) in enumerate(SAMPLES)}
    ),
}


def run_all_commands(cli, *paths, stdin=""):
    """Run each command that reads input, and return the final model state and the outputs.

    The first column of each output is removed, because row IDs contain the file name.
    """
    assert cli("train", *paths, "-j2", stdin=stdin).err == ""
    outputs = [
        cli(subcommand, *paths, "-j1", stdin=stdin).out
        for subcommand in ("predict", "explain", "vectorize", "evaluate")
    ]
    cli("update", "--text", "one more", "--label", SAMPLES[0][1])
    cli("update", *paths, stdin=stdin)
    cli("forget", *paths, stdin=stdin)
    return get_model_state(), [re.sub(r"(?m)^[^\t]*", "", output) for output in outputs]


def get_sorted_rows_without_ids(output):
    """Return the lines of the TSV text `output` without their first column, sorted."""
    return sorted(re.findall("\t.*", output))


@pytest.fixture(scope="module")
def results_cache():
    """Return a dict that shares results between tests, since `cli` is function-scoped."""
    return {}


@pytest.fixture
def csv_results(cli, tiny_blocks, results_cache):
    """Return the result of `run_all_commands` for the samples as CSV, computed once."""
    if "csv" not in results_cache:
        results_cache["csv"] = run_all_commands(cli, write_file("clean.csv", make_csv(SAMPLES)))
    return results_cache["csv"]


@pytest.mark.parametrize(
    ("file_name", "source"),
    [
        (file_name, source)
        for file_name in FILE_CONTENTS
        for source in ("with_extension", "without_extension", "stdin")
        if source != "stdin" or not file_name.endswith(".zip")
    ],
)
def test_format_produces_same_results_as_csv(cli, tiny_blocks, csv_results, file_name, source):
    content = FILE_CONTENTS[file_name]
    if source == "stdin":
        assert run_all_commands(cli, stdin=content) == csv_results
    else:
        path = write_file(file_name if source == "with_extension" else "export", content)
        assert run_all_commands(cli, path) == csv_results


@pytest.mark.parametrize("extension", ["xlsx", "xls", "ods"])
def test_workbook_cells_are_read_as_displayed_values(cli, extension):
    path = WORKBOOKS_DIRECTORY / f"formulas.{extension}"
    cli("train", path)
    result = cli("predict", path, "--keep=opened", "--keep=text", "--keep=cost")
    assert result.get_column("id") == ["1", "2", "3"]
    assert result.get_column("opened")[0] == "2026-01-04"
    assert result.get_column("text")[0] == "the team won the match"
    assert result.get_column("cost") == ["1.5", "3", "4.5"]


def test_workbook_with_multiple_tables_requires_sheet_option(cli):
    workbook = make_workbook(May=ROWS, June=[ROWS[0], ("a\nb", 1), ("c", 2.0)])
    path = write_file("a.xlsx", workbook)
    assert "'May', 'June'" in cli("train", path, status=1).err
    assert "'May', 'June'" in cli("train", path, "--sheet", "July", status=1).err
    cli("train", path, "--sheet", "june")
    assert get_class_document_counts() == {"1": 1, "2": 1}
    assert read_passthrough_rows(path, sheet="2", keep=("text",)) == [["a\nb"], ["c"]]


def test_json_with_multiple_record_arrays_requires_sheet_option(cli):
    arrays = {"train": RECORDS, "test": RECORDS[19:21], "by": [{"a": 1}]}
    path = write_file("a.json", json.dumps(arrays))
    message = cli("train", path, status=1).err
    assert "'train', 'test'" in message
    assert "--sheet" in message
    cli("train", path, "--sheet", "test")
    assert sum(get_class_document_counts().values()) == 2


def test_archive_with_multiple_tables_requires_member_path(cli):
    write_file("a.zip", make_zip({"train.csv": make_csv(SAMPLES), "test.csv": ""}))
    assert "a.zip/train.csv" in cli("train", "a.zip", status=1).err
    cli("train", "a.zip/train.csv")
    assert sum(get_class_document_counts().values()) == len(SAMPLES)
    # The model must not overwrite the archive that contains its input.
    assert "an input of this run" in cli("train", "a.zip/train.csv", "-m", "a.zip", status=2).err


def test_fasttext_labels_are_recognized_at_any_token_position(cli):
    path = write_file("a", "__label__a x\r\ny __label__b\nno__label__c\n__label__a __label__a z")
    assert "1 row with no label" in cli("train", path).err
    class_document_counts, terms, *_ = get_model_state()
    assert class_document_counts == {"a": 2, "b": 1}
    assert terms == ["x", "y", "z"]
    assert "--multi-label" in cli("train", stdin="__label__a __label__b x", status=1).err


@pytest.mark.parametrize("file_name", [name for name in FILE_CONTENTS if name != "a.txt"])
@pytest.mark.parametrize("retained_fraction", [0.01, 0.5, 0.999])
def test_truncated_file_is_rejected_despite_skip_bad(cli, file_name, retained_fraction):
    content = FILE_CONTENTS[file_name]
    path = write_file(file_name, content[: int(len(content) * retained_fraction)])
    assert file_name in cli("train", path, "--skip-bad", status=1).err


@pytest.mark.parametrize(
    "file_name", ["a.xlsx", "a.xls", "a.ods", "a.parquet", "a.zip", "a.csv.zst"]
)
def test_empty_binary_file_is_reported_as_truncated(cli, trained, file_name):
    assert "truncated" in cli("predict", write_file(file_name, b""), status=1).err


@pytest.mark.parametrize("file_name", ["a.xlsx", "table.zip", "directory.zip", "a.jsonl.zst"])
def test_flipped_bit_is_reported_or_does_not_change_predictions(cli, trained, file_name):
    content = FILE_CONTENTS[file_name]
    expected = get_sorted_rows_without_ids(cli("predict", write_file(file_name, content)).out)
    # These Zstandard frames have no checksum, so only the frame header is corrupted.
    offsets = [5] if file_name.endswith(".zst") else range(40, len(content), len(content) // 12)
    for offset in offsets:
        corrupted = bytearray(content)
        corrupted[offset] ^= 4
        result = cli("predict", write_file(file_name, corrupted), status=None)
        assert "unexpected" not in result.err
        assert result.err or get_sorted_rows_without_ids(result.out) == expected


@pytest.mark.parametrize("extension", ["xlsx", "xls", "ods", "zip", "parquet"])
def test_encrypted_file_error_mentions_password(cli, extension):
    if extension == "zip":
        # Set the encryption flag of each entry in the central directory.
        content = re.sub(rb"(?s)(PK\x01\x02.{4})\0", b"\\1\1", FILE_CONTENTS["table.zip"])
        path = write_file("a.zip", content)
    elif extension == "parquet":
        # PARE is the magic number of a file with an encrypted footer.
        path = write_file("a.parquet", FILE_CONTENTS["a.parquet"].replace(b"PAR1", b"PARE"))
    else:
        path = WORKBOOKS_DIRECTORY / f"locked.{extension}"
    assert "password" in cli("train", path, status=1).err


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (make_csv(SAMPLES), "--input-format csv"),
        ("<html><table>", "HTML"),
        (make_zip({"[Content_Types].xml": "", "word/document.xml": ""}), "not a workbook"),
    ],
    ids=["text", "html", "docx"],
)
def test_other_format_with_workbook_extension_is_identified(cli, content, expected_message):
    assert expected_message in cli("train", write_file("a.xls", content), status=1).err


@pytest.mark.parametrize(
    ("limit_name", "file_name"),
    [
        ("MAX_ARCHIVE_BYTES", "table.zip"),
        ("MAX_ARCHIVE_MEMBERS", "directory.zip"),
        ("MAX_WORKBOOK_BYTES", "a.xlsx"),
        ("MAX_ARCHIVE_MEMBERS", "a.xlsx"),
    ],
)
def test_archive_exceeding_limit_is_rejected(cli, monkeypatch, limit_name, file_name):
    monkeypatch.setattr(limits, limit_name, 5)
    path = write_file(file_name, FILE_CONTENTS[file_name])
    assert "limit" in cli("train", path, status=1).err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems may not limit memory")
def test_sheet_exceeding_memory_limit_is_rejected_unless_another_is_selected(cli):
    path = write_file("a.xlsx", make_workbook(Data=ROWS))
    workbook = openpyxl.load_workbook(path)
    # The first and last possible cells span a range of 17 billion cells.
    sheet = workbook.create_sheet("Solver")
    sheet["A1"] = 1
    sheet["XFD1048576"] = 1
    workbook.save(path)
    assert "--sheet" in cli("train", path, status=1).err
    cli("train", path, "--sheet", "Data")


def test_parquet_without_pyarrow_reports_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    path = write_file("a.parquet", FILE_CONTENTS["a.parquet"])
    assert "pip install pyarrow" in cli("train", path, status=1).err
