"""Tests for the errors that malformed or oversized text input causes, and for --skip-bad."""

import bz2
import gzip
import json
import lzma
import re

import pytest

from mnbcli.utils import limits
from tests.helpers import get_class_document_counts, get_model_state, write_file
from tests.io.readers import TICKET_JSON_LINES, TICKETS_CSV

JSON_LINE = TICKET_JSON_LINES[0]

# Each value is (file name, content, substrings of the error message).
MALFORMED_FILES = {
    "too_many_fields": (
        "a.csv",
        "label,text\na,b\nbilling,refund me, please\n",
        ["a.csv, line 3: expected 2 fields as in the header, got 3", "comma"],
    ),
    "too_few_fields": (
        "a.csv",
        'label,text\na,"b\n\nc"\nalone\n',
        ["line 5: expected 2 fields as in the header, got 1."],
    ),
    "unclosed_quote": ("a.csv", 'label,text\na,b\nbilling,"refund\nb,c\n', ["line 3", "quote"]),
    "unclosed_quote_before_quoted_field": (
        "a.csv",
        'label,text\nbilling,"refund\nb,"c, d"\n',
        ["line 2", "quote"],
    ),
    "ambiguous_tsv_quotes": (
        "a.tsv",
        'label\ttext\na\t"so it begins\nb\tand ends"\n',
        ["line 2", "--quotes", "--no-quotes"],
    ),
    "text_after_closing_quote": (
        "a.tsv",
        'label\ttext\na\t"hi" she said\n',
        ["line 2", "--no-quotes"],
    ),
    "reordered_second_header": (
        "a.csv",
        "label,text\na,b\ntext,label\nc,d\n",
        ["line 3", "different order"],
    ),
    "unrecognized_columns": ("a.csv", "v1,v2\na,b\n", ["'v1', 'v2'", "--text-column"]),
    "ambiguous_text_columns": (
        "a.csv",
        "label,text,body\na,b,c\n",
        ["'text', 'body'", "--text-column"],
    ),
    "duplicate_text_columns": ("a.csv", "label,text,text\na,b,c\n", ["--text-column"]),
    "missing_header": ("a.csv", "ham,hello there\nspam,Text\n", ["--no-input-header"]),
    "unknown_delimiter": ("a.csv", "label~text\na~b\n", ["--delimiter"]),
    "cp1252": ("a.csv", TICKETS_CSV.encode("cp1252"), ["a.csv, line 5", "--encoding"]),
    "utf16_with_bom": ("a.csv", TICKETS_CSV.encode("utf-16"), ["--encoding utf-16"]),
    "utf16_without_bom": ("a.csv", TICKETS_CSV.encode("utf-16-le"), ["--encoding"]),
    "zip_as_csv": ("a.csv", b"PK\x03\x04\x14\0", ["--input-format xlsx"]),
    "pdf_as_csv": ("a.csv", b"%PDF-1.7\n", ["PDF", "--input-format pdf"]),
    "truncated_gzip": ("a.csv.gz", gzip.compress(TICKETS_CSV.encode())[:-9], ["truncated"]),
    "uncompressed_xz": ("a.csv.xz", TICKETS_CSV, ["corrupt"]),
    "uncompressed_bzip2": ("a.csv.bz2", TICKETS_CSV, ["corrupt"]),
    "invalid_json": ("a.jsonl", JSON_LINE + "\n\n{oops\n", ["line 3", "JSON"]),
    "array_as_text": (
        "a.jsonl",
        JSON_LINE + '\n{"text": ["a"], "label": "b"}',
        ["line 2", "'text'"],
    ),
    "deeply_nested_json": ("a.jsonl", "[" * 100_000, ["nesting depth"]),
    "json_array_as_jsonl": ("a.jsonl", f"[{JSON_LINE}]", ["--input-format json"]),
}


@pytest.mark.parametrize("case_name", MALFORMED_FILES)
@pytest.mark.parametrize("subcommand", ["train", "predict", "vectorize"])
def test_malformed_file_error_names_cause_and_preserves_model(cli, trained, subcommand, case_name):
    file_name, content, expected_substrings = MALFORMED_FILES[case_name]
    if subcommand == "predict" and case_name == "ambiguous_text_columns":
        # A model that was trained on a column named "text" would resolve the ambiguity.
        cli("train", write_file("other.csv", "label,words\na,b\nc,d\n"), "--text-column", "words")
    initial_state = get_model_state()
    message = cli(subcommand, write_file(file_name, content), status=1).err
    for substring in expected_substrings:
        assert substring in message
    assert get_model_state() == initial_state


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.csv", b'text,label\nteam,a\nx,y,z\n"q"x,b\n\xff,b\n\nschool,b\n'),
        ("a.jsonl", b'{"text":"team","label":"a"}\n{\n[]\n\xff\n\n{"text":"school","label":"b"}'),
    ],
    ids=["csv", "jsonl"],
)
def test_skip_bad_preserves_row_positions(cli, trained, file_name, content):
    arguments = (write_file(file_name, content), "--skip-bad")
    result = cli("predict", *arguments)
    assert result.get_column("status") == ["ok", "error", "error", "error", "ok"]
    assert result.get_column("id") == [f"{file_name}:{number}" for number in range(1, 6)]
    assert result.err.count(f"Skipped {file_name}, line ") == 3
    assert cli("predict", *arguments, "--format", "jsonl").objects[1]["confidence"] is None
    assert cli("explain", *arguments, "--format", "jsonl").objects[1]["status"] == "error"
    assert cli("vectorize", *arguments).get_column("_label") == ["a", "", "", "", "b"]
    cli("train", *arguments)
    assert get_class_document_counts() == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [('text,label\na,b\n"c,d\ne,f\n', "quote"), ("text,label\na,b,c\nd\n", "Every row is invalid")],
    ids=["unclosed_quote", "all_rows_bad"],
)
def test_skip_bad_does_not_suppress_file_level_errors(cli, trained, content, expected_message):
    path = write_file("a.csv", content)
    assert expected_message in cli("predict", path, "--skip-bad", status=1).err


@pytest.mark.parametrize(("extension", "codec"), [("xz", lzma), ("bz2", bz2), ("gz", gzip)])
def test_concatenated_compressed_streams_are_all_read_and_validated(cli, extension, codec):
    rows = b"the team won,a\nschool exams,b\n"
    first_stream = codec.compress(b"text,label\n" + rows)
    second_stream = codec.compress(rows)
    padding = bytes(4)
    path = write_file(f"a.csv.{extension}", first_stream + padding + second_stream + padding)
    cli("train", path)
    assert get_class_document_counts() == {"a": 2, "b": 2}
    for offset in (0, 1, 12, len(second_stream) - 9):
        corrupted_stream = bytearray(second_stream)
        corrupted_stream[offset] ^= 1
        write_file(path, first_stream + corrupted_stream)
        assert "corrupt" in cli("train", path, status=1).err
    for content in (b"", first_stream + second_stream[:-3], first_stream + b"junk"):
        write_file(path, content)
        assert "corrupt" in cli("predict", path, status=1).err


@pytest.mark.parametrize(
    ("encoding", "invalid_bytes"),
    [("shift_jis", b"\x81"), ("utf-16", b"\x00\xd8"), ("cp1252", b"\x90")],
)
@pytest.mark.parametrize(
    ("file_name", "input_format"), [("a.csv", "csv"), ("a.jsonl", "jsonl"), ("a.txt", "lines")]
)
def test_undecodable_bytes_cause_bad_row(
    cli, trained, encoding, invalid_bytes, file_name, input_format
):
    # The placeholder "@" is replaced by `invalid_bytes` after encoding.
    lines = ["ééé" if encoding == "cp1252" else "上上上", "team@", "school"]
    bad_line_number = 2
    if input_format == "jsonl":
        lines = [json.dumps({"text": text}, ensure_ascii=False) for text in lines]
    elif input_format == "csv":
        lines.insert(0, "text")
        bad_line_number = 3
    content = "".join(line + "\n" for line in lines).encode(encoding)
    placeholder = "@".encode("utf-16-le" if encoding == "utf-16" else encoding)
    path = write_file(file_name, content.replace(placeholder, invalid_bytes))

    arguments = ("predict", path, "--encoding", encoding, "--input-format", input_format)
    expected = f"line {bad_line_number}: byte 0x{invalid_bytes[0]:02x} is not valid {encoding}"
    assert expected in cli(*arguments, status=1).err
    assert cli(*arguments, "--skip-bad").get_column("status") == ["no_evidence", "error", "ok"]


@pytest.mark.parametrize("options", [[], ["--encoding", "cp1252"]])
@pytest.mark.parametrize("invalid_bytes", [b"\x90", b"\x90\xe9"])
def test_options_suggested_by_decoding_error_decode_the_file(cli, options, invalid_bytes):
    path = write_file("a.csv", b"text,label\nx" + invalid_bytes + b",a\ny,b\n")
    message = cli("train", path, *options, status=1).err
    suggested_options = re.findall(r"(--encoding\S*) ([\w-]+)", message)
    assert suggested_options
    for option, value in suggested_options:
        cli("train", path, *options, option, value)


@pytest.mark.parametrize(
    ("limit_name", "limit", "relative_path", "content", "expected_message"),
    [
        (
            "MAX_DOCUMENT_BYTES",
            50,
            "a.csv",
            "text,label\na,b\n" + "x" * 60 + ",c\n",
            "line 3: exceeds the size limit",
        ),
        ("MAX_DOCUMENT_BYTES", 50, "d/a/1", "x" * 60, "MB per document"),
        ("MAX_ROW_BYTES", 5000, "a.csv", 'text,label\na,b\n"' + "x\n" * 10**6, "line 3"),
        ("MAX_ROW_BYTES", 5000, "a.jsonl", "x" * 10**6, "line 1"),
        # NFKC expands each U+FDFA to 18 characters.
        (
            "MAX_NORMALIZED_BYTES",
            50,
            "a.csv",
            "text,label\n\ufdfa\ufdfa\ufdfa,a\n",
            "after Unicode normalization",
        ),
        ("MAX_COLUMNS", 3, "a.csv", "text,label,a,b\n", "3 columns"),
        ("MAX_CLASSES", 2, "a.csv", "text,label\nw,a\nw,b\nw,c\n", "2 distinct labels"),
        ("MAX_LABEL_LENGTH", 2, "a.csv", "text,label\nw,abc\n", "--label-column"),
        ("MAX_VOCABULARY_SIZE", 2, "a.csv", "text,label\nu v w,a\n", "2 distinct words"),
        ("MAX_NONZEROS", 3, "a.csv", "text,label\nv w,a\nv w,b\n", "3 nonzero (word, class)"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_input_exceeding_limit_is_rejected(
    cli, monkeypatch, limit_name, limit, relative_path, content, expected_message
):
    monkeypatch.setattr(limits, limit_name, limit)
    top_level_path = write_file(relative_path, content).parts[0]
    assert expected_message in cli("train", top_level_path, status=1).err
