"""Tests for parsing the rows and fields of delimited text."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnbcli.io import blocks
from mnbcli.utils.errors import MnbError
from tests.helpers import get_class_document_counts, make_csv, write_file
from tests.io.readers import read_passthrough_rows


def set_small_buffers(monkeypatch, block_bytes):
    """Set the block size, and make the search for a row boundary start with a 3-byte window."""
    monkeypatch.setattr(blocks, "TARGET_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr("mnbcli.io.formats.delimited.dialect._INITIAL_LOOKBACK_BYTES", 3)


def is_blank(fields):
    """Return whether `fields` contain only whitespace."""
    return not "".join(fields).strip()


def read_rows_or_error(path):
    """Return the id and text of each row after the first, or the error message."""
    try:
        return read_passthrough_rows(path, keep=("id", "text"), skip_bad=True)[1:]
    except MnbError as error:
        return str(error)


def parse_with_csv_module(body):
    """Return the rows that a two-column table `body` must yield, or None if it is invalid CSV."""
    try:
        rows = list(csv.reader(io.StringIO(body, newline=""), strict=True))
    except csv.Error:
        return None
    # A skipped row is replaced by empty fields.
    return [
        row[:2] if len(row) > 1 and is_blank(row[2:]) else ["", ""]
        for row in rows
        if not is_blank(row)
    ]


@settings(max_examples=300)
@given(
    rows=st.lists(
        st.lists(st.text('ab é",;\t\r\n', max_size=8), min_size=3, max_size=3), max_size=12
    ),
    delimiter=st.sampled_from(",;\t"),
    line_terminator=st.sampled_from(["\r\n", "\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block_bytes=st.integers(1, 60),
)
def test_table_round_trips_at_any_block_size(
    monkeypatch, rows, delimiter, line_terminator, quoting, block_bytes
):
    set_small_buffers(monkeypatch, block_bytes)
    header = ("id", "text", "label")
    # csv.writer quotes only the characters of its line terminator, so each row is written with
    # CRLF, which is then replaced.
    lines = [
        make_csv([row], None, delimiter=delimiter, quoting=quoting).removesuffix("\r\n")
        for row in [header, *rows]
    ]
    path = write_file("any.csv", line_terminator.join(lines) + line_terminator)
    expected = [row for row in rows if not is_blank(row)]
    assert read_passthrough_rows(path, keep=header, quotes=True) == expected


@settings(max_examples=300)
@given(body=st.text('a,,""\n\n\r ', max_size=40), block_bytes=st.integers(1, 20))
def test_arbitrary_text_is_parsed_like_csv_module_at_any_block_size(monkeypatch, body, block_bytes):
    set_small_buffers(monkeypatch, block_bytes)
    body += "\nx,y"  # A complete last row prevents short rows from being read as a footer.
    path = write_file("any.csv", "id,text\nx,y\n" + body)
    small_block_result = read_rows_or_error(path)
    expected = parse_with_csv_module(body)
    if expected is not None:
        assert small_block_result == expected
    monkeypatch.setattr(blocks, "TARGET_BLOCK_BYTES", 2**19)
    assert small_block_result == read_rows_or_error(path)


def test_empty_cells_are_skipped_by_train_and_retained_by_predict(cli):
    path = write_file("a.csv", "id,label,text\n7,billing,\n8,,hello\n9,a,x\n0042,b,...\n11,b,  \n")
    assert "1 row with no label and 2 rows with no text" in cli("train", path).err
    assert get_class_document_counts() == {"a": 1, "b": 1}
    result = cli("predict", path)
    assert result.get_column("id") == ["7", "8", "9", "0042", "11"]
    assert result.records[0]["label"] == ""
    assert result.records[0]["status"] == "no_evidence"


def test_blank_lines_in_single_column_table_are_documents_unless_trailing(
    cli, trained, monkeypatch
):
    path = write_file("a.csv", "text\r\n\r\nteam\r\n\r\n\r\nschool\r\n\r\n\r\n")
    for block_bytes in range(1, 30):
        monkeypatch.setattr(blocks, "TARGET_BLOCK_BYTES", block_bytes)
        assert cli("predict", path).get_column("label") == ["", "sports", "", "", "education"]


def test_error_names_the_undecodable_line_of_a_multiline_row(cli):
    path = write_file("a.csv", b'label,text\na,b\nc,"d\r\n\xe9\rf\n\xe8"\ng,h\n')
    assert "line 4: byte 0xe9 is not valid utf-8" in cli("train", path, status=1).err
    assert "line 6: byte 0xe8 is not valid utf-8" in cli("train", path, "--skip-bad").err


def test_long_field_is_not_truncated(cli):
    """The field exceeds the default limit of the csv module, 131,072 characters."""
    path = write_file("a.csv", make_csv([("refund " * 30_000, "a"), ("crash", "b")]))
    cli("train", path)
    assert cli("inspect", "--word", "refund").get_column("count") == ["30000", "0"]
    assert -1e6 < float(cli("predict", path).records[0]["logp:b"]) < -1e4


def test_values_in_unnamed_column_produce_warning(cli):
    path = write_file("a.csv", "label,text,\na,b, c\nd,e,\n")
    assert "fields after its last named column, which were skipped" in cli("train", path).err


@pytest.mark.parametrize("value", ["-1", "1.5", "1.000", "x", "1e3", "99999999999"])
def test_count_table_rejects_invalid_count(cli, value):
    path = write_file("a.csv", f"a,b,label\n1,2.0,x\n,{value},y\n")
    message = cli("train", path, "--input-format", "counts", status=1).err
    assert f"line 3: expected a count in column 'b', got '{value}'" in message


def test_r_row_names_are_ids_but_unquoted_extra_fields_are_rejected(cli, trained):
    """R's write.table omits the header field for the row names."""
    path = write_file("a.tsv", '"text"\t"label"\n"r1"\t"refund"\t"billing"\n')
    prediction = cli("predict", path, "--keep", "text").records[0]
    assert prediction.items() > {("id", "r1"), ("text", "refund")}
    path = write_file("a.csv", "id,text\n1,a, b\n2,c, d\n")
    assert "expected 2 fields as in the header, got 3" in cli("predict", path, status=1).err


@pytest.mark.parametrize("block_bytes", [9, 30, 2**19])
def test_footer_is_skipped_only_after_blank_line_at_end_of_file(cli, monkeypatch, block_bytes):
    monkeypatch.setattr(blocks, "TARGET_BLOCK_BYTES", block_bytes)
    table = "date;text;label\n1;rent;home\n\n2;bus;travel\n"
    path = write_file("a.csv", table + "\nClosing balance;84,40\nPage 1\n\n")
    assert "Closing balance" in cli("train", path).err
    assert get_class_document_counts() == {"home": 1, "travel": 1}
    for invalid_footer in ("Closing;84\n", "\nClosing;84\n3;tea;food\n"):
        path = write_file("a.csv", table + invalid_footer)
        assert "expected 3 fields as in the header, got 2" in cli("train", path, status=1).err
