"""`predict --annotate` on CSV and TSV: columns are added, and all other bytes are preserved."""

import csv
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnbcli.io import blocks
from mnbcli.io.output_columns import PREDICTION_COLUMNS
from tests.helpers import load_samples, make_csv, write_file
from tests.io.annotation_helpers import PREDICTION_PATTERNS, annotate_file, mask_predictions

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "cp1252", "gb18030"]
CELL_FRAGMENTS = ["team", "school", *" é=-\"',;|\\\t\r\n"]
CELLS = st.lists(st.sampled_from(CELL_FRAGMENTS), max_size=5).map("".join)
FORMULA_FRAGMENTS = [*"a=@+1 \"',;\t\n", "a(", "1+1"]
FORMULA_CELLS = st.lists(st.sampled_from(FORMULA_FRAGMENTS), max_size=6).map("".join)


def remove_prediction_fields(text, delimiter, quote):
    """Return `text` without prediction fields, and the number of rows that had them.

    `quote` is the character that encloses each such field, or "".
    """
    header_pattern, row_pattern = (
        "".join(f"{re.escape(delimiter)}{quote}{field}{quote}" for field in fields)
        for fields in (PREDICTION_COLUMNS, PREDICTION_PATTERNS)
    )
    return re.subn(f"{header_pattern}|{row_pattern}(?![a-z])", "", text)


@settings(max_examples=250)
@given(
    data_rows=st.lists(st.lists(CELLS, min_size=3, max_size=3) | st.just([]), max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\r\n", "\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    quote_and_escape=st.sampled_from([('"', None), ("'", None), ('"', "\\")]),
    encoding=st.sampled_from(ENCODINGS),
    preamble=st.sampled_from(["", "Tickets é\n\n"]),
    has_final_newline=st.booleans(),
    block_size=st.integers(1, 99),
)
def test_annotate_preserves_the_bytes_of_any_table_and_is_idempotent(
    cli,
    trained,
    monkeypatch,
    data_rows,
    delimiter,
    newline,
    quoting,
    quote_and_escape,
    encoding,
    preamble,
    has_final_newline,
    block_size,
):
    monkeypatch.setattr(blocks, "TARGET_BLOCK_BYTES", block_size)
    quote_char, escape_char = quote_and_escape
    dialect = {
        "delimiter": delimiter,
        "quoting": quoting,
        "quotechar": quote_char,
        "escapechar": escape_char,
        "doublequote": not escape_char,
    }
    rows = [("id", "text", "more"), *data_rows]
    lines = [make_csv([row], header=None, **dialect).removesuffix("\r\n") for row in rows]
    text = preamble.replace("\n", newline) + newline.join(lines)
    if has_final_newline:
        text += newline
    options = ["--raw-cells", "--quotes", f"--quote-char={quote_char}"]
    if encoding.startswith("utf-16"):
        text = "\ufeff" + text
        options.append("--encoding=utf-16")
    else:
        options.append(f"--encoding={encoding}")
    if escape_char:
        options.append(f"--escape-char={escape_char}")
    content = text.encode(encoding)

    annotated = annotate_file(cli, write_file("a.csv", content), *options)

    quote = quote_char if quoting == csv.QUOTE_ALL else ""
    restored, row_count = remove_prediction_fields(annotated.decode(encoding), delimiter, quote)
    assert restored.encode(encoding) == content
    assert row_count == len([row for row in rows if "".join(row).strip()])
    assert annotate_file(cli, write_file("b.csv", annotated), *options) == annotated


def test_annotations_match_the_output_of_predict(cli, trained, tiny_blocks):
    path = write_file("a.csv", make_csv([*load_samples(), ("the school team", "")]))
    arguments = path, "--min-confidence=0.92", "-j2"
    predictions = cli("predict", *arguments).records
    rows = list(csv.DictReader(io.StringIO(cli("predict", *arguments, "--annotate").out)))
    assert {row["mnb_status"] for row in rows} == {"ok", "unsure"}
    for row, prediction in zip(rows, predictions, strict=True):
        log_probabilities = {
            column.removeprefix("logp:"): float(value)
            for column, value in prediction.items()
            if column.startswith("logp:")
        }
        ranked_classes = sorted(log_probabilities, key=log_probabilities.get, reverse=True)
        _, label, confidence, status, *_ = prediction.values()
        expected = [label, confidence, status, *ranked_classes[:2]]
        assert [row[name] for name in PREDICTION_COLUMNS] == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "T\n\nid,text\n1,team\n,\nid,text\nx\n2,y\n\nEnd\n",
            "T\n\nid,text,@\n1,team,@\n,\nid,text,@\nx\n2,y,@\n\nEnd\n",
        ),
        ("id,text,,\n1,team\n2,team,,,,\n", "id,text,,,@\n1,team,,,@\n2,team,,,@,,\n"),
        ("text\nteam\n\nschool\n\n\n", "text,@\nteam,@\n,@\nschool,@\n\n\n"),
        ("text\tx\n1\tteam\ta\n2\tb\tc\n", "text\tx\t@\n1\tteam\ta\t@\n2\tb\tc\t@\n"),
        ("id,text", "id,text,@"),
        ("", ""),
    ],
    ids=["non-data-rows", "ragged-rows", "one-column", "row-names", "header-only", "empty"],
)
def test_annotate_preserves_irregular_layouts(cli, trained, content, expected):
    annotated = annotate_file(cli, write_file("a.csv", content), "--skip-bad")
    assert mask_predictions(annotated.decode()) == expected


def test_annotate_preserves_undecodable_bytes(cli, trained):
    content = "text,id\nチーム,1\n".encode("shift_jis") + b"a\x81,2\n"
    path = write_file("a.csv", content)
    annotated = annotate_file(cli, path, "--skip-bad", "--encoding=shift_jis")
    restored = mask_predictions(annotated.decode("latin-1")).replace(",@", "")
    assert restored.encode("latin-1") == content


def test_annotate_overwrites_existing_prediction_columns_in_place(cli, trained):
    path = write_file("a.csv", 'mnb_label,text,mnb_status,note\n"x,y",team,,n\n')
    header, row = csv.reader(annotate_file(cli, path).decode().splitlines())
    assert header[:5] == ["mnb_label", "text", "mnb_status", "note", "mnb_confidence"]
    assert row[:4] == ["sports", "team", "ok", "n"]
    assert len(row) == 7


def test_annotate_escapes_formulas_once_and_leaves_other_cells_unchanged(cli, trained):
    unchanged_cells = [
        "+44 20 7946 0958",
        "-1.234,50",
        "-",
        "-1e-5",
        "a - b",
        "'=1",
        "-$5.00",
        "-Kx9_a",
        "@name thanks (really), - see you | soon!",
        "+1 to that",
    ]
    escaped_by_formula = {
        "=1+1": "'=1+1",
        "-2+3": "'-2+3",
        " @SUM(1)": "' @SUM(1)",
        "+cmd|' /C calc'!A0": "'+cmd|' /C calc'!A0",
        "-A1": "'-A1",
        "x,=1": "x,'=1",
        '"＝1': "'\"＝1",
    }
    rows = [("team", cell) for cell in [*unchanged_cells, *escaped_by_formula]]
    path = write_file("a.csv", make_csv(rows, header=("text", "=x"), delimiter=";"))
    annotated = annotate_file(cli, path)
    cells = [row[1] for row in csv.reader(io.StringIO(annotated.decode()), delimiter=";")]
    assert cells == ["'=x", *unchanged_cells, *escaped_by_formula.values()]
    assert annotate_file(cli, write_file("b.csv", annotated)) == annotated


@given(st.lists(FORMULA_CELLS, min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_annotated_table_has_no_formula_under_any_delimiter(cli, trained, cells, delimiter):
    """A spreadsheet program may split the file at another delimiter than the actual one."""
    rows = [("team", cell) for cell in cells]
    path = write_file("a.csv", make_csv(rows, header=("text", "id"), delimiter=delimiter))
    text = annotate_file(cli, path, "--quotes").decode()
    formula_pattern = re.compile(r'[ "]*(?:=|[@+]a\(|\+1\+1$)')
    for reader_delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=reader_delimiter)
        assert [cell for row in reader for cell in row if formula_pattern.match(cell)] == []


def test_annotate_rejects_a_label_that_the_encoding_or_dialect_cannot_represent(cli):
    cli("train", write_file("a.csv", make_csv([("team", "体育"), ("school", "a,b")])))
    path = write_file("b.csv", "id,text\n1,school\n")
    assert '"a,b"' in cli("predict", path, "--annotate").out
    for option in ("--encoding=cp1252", "--no-quotes"):
        assert ".xlsx" in cli("predict", path, "--annotate", option, status=1).err


def test_only_selects_whole_records_from_files_with_the_same_header(cli, trained):
    path = write_file("a.csv", 'T\nid,text\n1,"team\nwon"\n\n2,school\n3,team')
    output = cli("predict", path, path, "--annotate", "--only=sports").out
    selected_rows = '1,"team\nwon",@\n3,team,@'
    assert mask_predictions(output) == f"T\nid,text,@\n{selected_rows}\n{selected_rows}"
    reordered_path = write_file("b.csv", "text,id\n")
    result = cli("predict", path, reordered_path, "--annotate", status=1)
    assert "one file at a time" in result.err
