"""Tests for the selection of the text, label and ID columns of a table."""

import re

import pytest

import mnbcli
from tests.helpers import get_model_state, run_in_terminal, strip_ansi_styles, write_file


def load_training_columns():
    """Return the text columns, label column and ID column that the saved model records."""
    return mnbcli.load("model.joblib").training_columns[:3]


def test_subject_and_body_are_read_without_ngrams_across_columns(cli):
    path = write_file("a.csv", "Subject,Body,label\nhi,there,a\nso,long,b\n")
    cli("train", path, "--ngrams", "2")
    _, terms, *_ = get_model_state()
    assert terms == ["hi", "long", "so", "there"]


def test_predict_prefers_training_column_to_conventional_name(cli):
    path = write_file("b.csv", "q,Ticket Text\na,x\nb,y\n")
    cli("train", path, "--label-column", "q", "--text-column", "2")
    assert load_training_columns() == (("Ticket Text",), "q", None)
    path = write_file("c.csv", "text,ticket_text\nx,y\n")
    assert cli("predict", path).get_column("label") == ["b"]


@pytest.mark.parametrize(
    ("header", "text_columns", "id_column"),
    [
        ("Issue id,Issue key,Summary,Description", ("Summary", "Description"), "Issue key"),
        (
            "number,state,short_description,description",
            ("short_description", "description"),
            "number",
        ),
        (
            "Ticket ID,Agent,Ticket Subject,Ticket Description",
            ("Ticket Subject", "Ticket Description"),
            "Ticket ID",
        ),
        ("id,number,score,comment_text", ("comment_text",), "id"),
        ("a,b,summary,text", ("text",), None),
    ],
)
def test_helpdesk_export_columns_are_detected(cli, header, text_columns, id_column):
    cli("train", write_file("a.csv", f"{header},category\n1,2,a,b,x\n3,4,c,d,y\n"))
    assert load_training_columns() == (text_columns, "category", id_column)


def test_label_column_is_inferred_only_in_two_column_table_with_header(cli):
    two_columns = write_file("a.tsv", "Review\tLiked\ngood\t1\nbad\t0\n")
    output = strip_ansi_styles(run_in_terminal("train", two_columns))
    assert "text from 'Review'; label from 'Liked'" in output
    three_columns = write_file("a.csv", "text,a,b\nx,y,z\n")
    assert "--label-column" in cli("train", three_columns, status=1).err
    headerless = write_file("a.csv", "sms,a\nhello,b\nbye,a\n")
    assert "--no-input-header" in cli("train", headerless, status=1).err


def test_missing_training_column_produces_warning_unless_synonym_exists(cli):
    cli("train", write_file("a.csv", "Subject,Description,label\nrefund,now,a\ncrash,now,b\n"))
    result = cli("predict", write_file("a.csv", "Case subject,Description\ncrash,now\n"))
    assert result.get_column("label") == ["b"]
    assert result.err == ""
    result = cli("predict", write_file("a.csv", "Betreff,Description\ncrash,now\n"))
    assert "'Subject'" in result.err


def test_column_error_suggests_only_option_for_unresolved_column(cli):
    message = cli("train", write_file("a.csv", "Q,A,label\nu,v,a\nw,x,b\n"), status=1).err
    assert re.findall(r"--[\w-]+", message) == ["--text-column"]


def test_missing_column_error_mentions_an_explicit_delimiter(cli):
    write_file("in.csv", "subject;label\nhello;a\nbye;b\n")
    result = cli("train", "in.csv", "--text-column", "subject", "--delimiter", ",", status=None)
    assert "no column 'subject'" in result.err
    assert "Check --delimiter" in result.err
