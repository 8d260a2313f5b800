"""Tests that the dialect, encoding and compression of a text table do not affect the results."""

import bz2
import csv
import gzip
import json
import lzma
import shlex
from typing import NamedTuple

import pytest

from mnbcli.io import blocks
from tests.helpers import get_model_state, make_csv, write_file
from tests.io.readers import TICKET_JSON_LINES, TICKETS, TICKETS_CSV


class FileVariant(NamedTuple):
    """One serialization of `TICKETS`, and the options that are required to read it."""

    file_name: str
    content: str | bytes
    options: tuple[str, ...] = ()
    label_options: tuple[str, ...] = ()  # only for commands that read labels


HEADER = "text,label\n"
DATA_ROWS = TICKETS_CSV.removeprefix(HEADER)
FIRST_ROW, REMAINING_ROWS = DATA_ROWS.split("\n", 1)
RECORDS = [json.loads(line) for line in TICKET_JSON_LINES]
JSON_ARRAY = f"[{','.join(TICKET_JSON_LINES)}]"

VARIANTS = {
    "semicolon_delimiter": FileVariant("a.csv", make_csv(TICKETS, delimiter=";")),
    "tab_delimiter": FileVariant("a.csv", make_csv(TICKETS, delimiter="\t")),
    "comma_delimiter_in_tsv": FileVariant("a.tsv", TICKETS_CSV),
    "uppercase_extension": FileVariant("A.CSV", TICKETS_CSV),
    "bom": FileVariant("a.csv", "\ufeff" + make_csv(TICKETS, quoting=csv.QUOTE_ALL)),
    "cr": FileVariant("a.csv", TICKETS_CSV.replace("\n", "\r")),
    "cr_cr_lf": FileVariant("a.csv", TICKETS_CSV.replace("\n", "\r\r\n")),
    "no_trailing_newline": FileVariant("a.csv", TICKETS_CSV.rstrip()),
    "header_case_and_whitespace": FileVariant("a.csv", " TEXT ,Label\n" + DATA_ROWS),
    "reversed_columns": FileVariant(
        "a.csv", make_csv([(label, text) for text, label in TICKETS], ("class", "message"))
    ),
    "space_after_delimiter": FileVariant(
        "a.csv",
        "label, text\n"
        + "".join(f"{label}, {make_csv([[text]], None)}" for text, label in TICKETS),
    ),
    "preamble": FileVariant("a.csv", "Review\nTickets, March 2024\n,\n\n" + TICKETS_CSV),
    "padded_preamble": FileVariant("a.csv", "Review,\n" + TICKETS_CSV),
    "sep_directive": FileVariant("a.csv", "sep=|\n" + make_csv(TICKETS, delimiter="|")),
    "empty_rows": FileVariant(
        "a.csv", f"\n{HEADER}\n,\n{FIRST_ROW}\n , \n,,,\n{REMAINING_ROWS}\n\n"
    ),
    "empty_columns": FileVariant(
        "a.csv", make_csv([(*ticket, "", "") for ticket in TICKETS], ("text", "label", "", ""))
    ),
    "trailing_empty_fields": FileVariant("a.csv", make_csv([(*ticket, "") for ticket in TICKETS])),
    "index_column": FileVariant(
        "a.csv",
        make_csv([(index, *ticket) for index, ticket in enumerate(TICKETS)], ("", "text", "label")),
    ),
    "concatenated_exports": FileVariant(
        "a.csv", f'\ufeff{HEADER}{FIRST_ROW}\n\ufeff"Text","Label"\n{REMAINING_ROWS}{HEADER}'
    ),
    "gzip": FileVariant("a.csv.gz", gzip.compress(TICKETS_CSV.encode())),
    "bzip2": FileVariant("a.csv.bz2", bz2.compress(TICKETS_CSV.encode())),
    "xz": FileVariant("a.csv.xz", lzma.compress(TICKETS_CSV.encode())),
    "jsonl": FileVariant("a.jsonl", "\n".join(TICKET_JSON_LINES)),
    "jsonl_with_blank_lines": FileVariant(
        "a.ndjson", "\ufeff\r\n" + "\r\n \r\n".join(TICKET_JSON_LINES)
    ),
    "jsonl_with_mixed_case_keys": FileVariant(
        "a.jsonl",
        "\n".join([*TICKET_JSON_LINES[:3], TICKET_JSON_LINES[3].replace("text", "Text")]),
    ),
    "cp1252": FileVariant("a.csv", TICKETS_CSV.encode("cp1252"), ("--encoding", "cp1252")),
    "utf16": FileVariant("a.csv", TICKETS_CSV.encode("utf-16"), ("--encoding", "UTF16")),
    "no_header": FileVariant(
        "a.csv", DATA_ROWS, ("--no-input-header", "--text-column", "1"), ("--label-column", "2")
    ),
    "tilde_delimiter": FileVariant("a.txt", make_csv(TICKETS, delimiter="~"), ("--delimiter", "~")),
    "pipe_delimiter": FileVariant("a.csv", make_csv(TICKETS, delimiter="|")),
    "tab_delimiter_in_txt": FileVariant("a.txt", make_csv(TICKETS, delimiter="\t")),
    "gzip_without_extension": FileVariant("a", gzip.compress(TICKETS_CSV.encode())),
    "single_quotes": FileVariant("a.csv", make_csv(TICKETS, quotechar="'"), ("--quote-char", "'")),
    "all_fields_in_single_quotes": FileVariant(
        "a.csv", make_csv(TICKETS, quotechar="'", quoting=csv.QUOTE_ALL)
    ),
    "backslash_escapes": FileVariant(
        "a.csv", make_csv(TICKETS, escapechar="\\", doublequote=False), ("--escape-char=\\",)
    ),
    "backslash_escapes_without_quotes": FileVariant(
        "a.csv",
        make_csv(TICKETS, escapechar="\\", quoting=csv.QUOTE_NONE, quotechar=None),
        ("--escape-char", "backslash", "--no-quotes"),
    ),
    "r_row_names": FileVariant(
        "a.tsv",
        make_csv(
            [(number, *ticket) for number, ticket in enumerate(TICKETS, 1)],
            delimiter="\t",
            quoting=csv.QUOTE_ALL,
        ),
    ),
    "json_array": FileVariant("a.json", JSON_ARRAY),
    "indented_json_array": FileVariant("a.json", json.dumps(RECORDS, indent=2) + "\n\n"),
    "json_array_in_object": FileVariant(
        "a.json", f'{{"message": "ok", "rows": {JSON_ARRAY}, "n": [4]}}'
    ),
    "jsonl_with_json_extension": FileVariant("a.json", "\n".join(TICKET_JSON_LINES)),
    "jq_output": FileVariant(
        "a.json", "\n".join(json.dumps(record, indent=2) for record in RECORDS)
    ),
    "json_without_extension": FileVariant("a", f" [\r\n{','.join(TICKET_JSON_LINES)}]"),
}


def run_commands(cli, variant, *extra_options):
    """Return the model state and the predict and vectorize outputs, without the file name."""
    path = write_file(variant.file_name, variant.content)
    arguments = (path, *extra_options, *variant.options)
    assert cli("train", *arguments, *variant.label_options).err == ""
    outputs = [
        cli("predict", *arguments).out,
        cli("vectorize", *arguments, *variant.label_options).out,
    ]
    return get_model_state(), [output.replace(f"{path}:", "") for output in outputs]


@pytest.fixture(scope="module")
def results_cache():
    """Return a dict that shares results between tests, since `cli` is function-scoped."""
    return {}


@pytest.fixture
def csv_results(cli, results_cache):
    """Return the result of `run_commands` for the default CSV dialect, computed once."""
    if "csv" not in results_cache:
        results_cache["csv"] = run_commands(cli, FileVariant("clean.csv", TICKETS_CSV))
    return results_cache["csv"]


@pytest.mark.parametrize("block_bytes", [7, 2**19])
@pytest.mark.parametrize("variant_name", VARIANTS)
def test_variant_produces_same_results_as_default_csv(
    cli, monkeypatch, csv_results, variant_name, block_bytes
):
    monkeypatch.setattr(blocks, "TARGET_BLOCK_BYTES", block_bytes)
    assert run_commands(cli, VARIANTS[variant_name], "-j1") == csv_results


@pytest.mark.parametrize(("option", "expected_row_count"), [("--quotes", 1), ("--no-quotes", 2)])
def test_quotes_option_resolves_ambiguous_quoting(cli, trained, option, expected_row_count):
    path = write_file("a.tsv", 'label\ttext\na\t"so it begins\nb\tand ends"\n')
    assert len(cli("predict", path, option).records) == expected_row_count


@pytest.mark.parametrize(
    ("lines", "expected_first_text"),
    [
        (
            ["id,text,label", r'9,"it says \"declined\", then stops",a', r"8,C:\new,b"],
            'it says "declined", then stops',
        ),
        (["id,text,label", r'9,"6\", or 7",a', "8,b,b"], '6", or 7'),
        (["label;text", "a;'one; two'", "b;'it''s'"], "one; two"),
    ],
)
def test_options_suggested_by_quoting_error_parse_the_file(cli, lines, expected_first_text):
    path = write_file("a.csv", "\n".join(lines))
    message = cli("train", path, status=1).err
    suggested_options = shlex.split(message.partition("Pass ")[2].partition(", with")[0])
    cli("train", path, *suggested_options)
    predictions = cli("predict", path, *suggested_options, "--keep=text", "--format=jsonl").objects
    assert predictions[0]["kept"]["text"] == expected_first_text
    assert predictions[1]["kept"]["text"] in ("C:\\new", "b", "it's")
