"""Tests that header detection never discards a data row without a warning or an error."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnbcli.io.formats.column_names import LABEL_COLUMN_NAME_TIERS, TEXT_COLUMN_NAME_TIERS
from tests.helpers import get_class_document_counts, make_csv, write_file
from tests.io.readers import read_batches

CONVENTIONAL_COLUMN_NAMES = [
    "id",
    "subject",
    *TEXT_COLUMN_NAME_TIERS[0],
    *TEXT_COLUMN_NAME_TIERS[1][:5],
    "sms",
    *LABEL_COLUMN_NAME_TIERS[0],
    "topic",
]
HEADER_LIKE_FIELDS = st.sampled_from(
    [*CONVENTIONAL_COLUMN_NAMES, "two words", "x", "", "review,label", "a\nid;text\nb"]
)
DATA_ROWS = "the team won,a\nschool exams,b\n"


def test_row_of_conventional_column_names_is_read_as_data(cli, trained):
    rows = "team,a,web\npolice,b,web\nschool exams,review,sms\ngoal,a,web\npupils,b,web\n"
    path = write_file("a.csv", "text,kind,channel\n" + rows)
    result = cli("predict", path)
    assert len(result.records) == 5
    assert result.err == ""
    assert "no label column" not in cli("train", path, "--label-column", "kind").err
    assert sum(get_class_document_counts().values()) == 5


@settings(max_examples=500)
@given(
    text_column=st.sampled_from(["text", "Message", "body"]),
    other_columns=st.lists(
        st.sampled_from(["kind", "channel", "label", "id"]), max_size=3, unique=True
    ),
    preamble=st.sampled_from(["", "Tickets\n", "Export\nMarch 2024\n\n", "Tickets, March\n\n"]),
    delimiter=st.sampled_from(",;\t"),
    data=st.data(),
)
def test_all_rows_are_read_when_fields_resemble_column_names(
    text_column, other_columns, preamble, delimiter, data
):
    header = data.draw(st.permutations([text_column, *other_columns]))
    sorted_column_names = sorted(name.lower() for name in header)
    # A row that contains exactly the column names is a repeated header, not data.
    row_strategy = st.lists(HEADER_LIKE_FIELDS, min_size=len(header), max_size=len(header)).filter(
        lambda row: any(row) and sorted(row) != sorted_column_names
    )
    rows = data.draw(st.lists(row_strategy, max_size=8))
    table = make_csv(rows, header, delimiter=delimiter if other_columns else ",")
    path = write_file("any.csv", preamble + table)
    texts = [
        batch.documents.get_document_text(index)
        for batch in read_batches(path, quotes=True)
        for index in range(batch.documents.document_count)
    ]
    assert texts == [row[header.index(text_column)] for row in rows]


@pytest.mark.parametrize(
    ("content", "options", "status", "expected_message"),
    [
        (f"v1,v2\n{DATA_ROWS}message,label\n{DATA_ROWS}", [], 1, "3 rows above"),
        (f"{DATA_ROWS}review,class\n{DATA_ROWS}", [], 1, "--no-input-header"),
        ("goal\nteam\nreview\nschool\n", [], 1, "2 rows above"),
        (f"By,Jane\nOn,Monday\n\ntext,label\n{DATA_ROWS}", [], 0, "skipped as a preamble"),
        (f'text,"kind\n{DATA_ROWS}', [], 1, "unclosed quote"),
        (f'text,"kind\n{DATA_ROWS}x,y"\n{DATA_ROWS}', [], 1, "header extends into the data rows"),
        ("text\ngoal\ntext\nteam\n", [], 0, "repeat its header"),
        (f"hello there,sms\n{DATA_ROWS}", ["--text-column", "1"], 0, "read as the header"),
    ],
    ids=[
        "unrecognized_header_above_candidate",
        "data_rows_above_candidate",
        "single_column_above_candidate",
        "preamble_with_table_width",
        "unclosed_quote_in_header",
        "multiline_header",
        "repeated_header",
        "data_row_as_header",
    ],
)
def test_discarding_possible_data_rows_is_reported(
    cli, trained, content, options, status, expected_message
):
    path = write_file("a.csv", content)
    assert expected_message in cli("predict", path, *options, status=status).err


def test_headerless_table_with_numbered_columns_suggests_no_input_header(cli, trained):
    path = write_file("a.csv", "ham,hello\nspam,win\nham,bye\n")
    result = cli("train", path, "--text-column", "2", "--label-column", "1", status=1)
    assert "--no-input-header" in result.err
    assert "--no-input-header" in cli("predict", path, "--text-column", "2").err


def test_text_column_option_resolves_ambiguous_header(cli, trained):
    path = write_file("a.csv", f"By,Jane\nOn,Monday\ntext,label\n{DATA_ROWS}")
    assert "--text-column" in cli("train", path, status=1).err
    assert cli("train", path, "--text-column", "text").err == ""
    assert get_class_document_counts() == {"a": 1, "b": 1}


def test_row_with_training_columns_takes_precedence_over_preamble(cli, trained):
    path = write_file("a.csv", "Description,Third quarter\nlabel,text\na,the team won\n")
    assert cli("predict", path).get_column("label") == ["sports"]
