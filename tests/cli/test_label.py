"""`label --next`, which lists the rows to label without prompting."""

from pathlib import Path

import pytest

from tests.cli.labelling import SAMPLES, label_five_rows, write_input
from tests.helpers import make_csv, write_file


def test_next_without_labels_selects_rare_cluster_and_skips_duplicates(cli):
    rows = [(f"refund my invoice {number} please", "") for number in range(200)]
    rows += [(f"lawyer court lawsuit {letter}", "") for letter in "abcd"]
    path = write_file("a.csv", make_csv([*rows, rows[-1]]))

    result = cli("label", path, "--next", "3")
    assert result.get_column("first") == [""] * 3
    assert any("lawyer" in text for text in result.get_column("text"))

    texts = cli("label", path, "--next", "999").get_column("text")
    assert len(texts) == len(set(texts)) == 204


def test_next_selects_uncertain_unlabelled_rows(cli):
    rows = [(text, label if index % 2 else "") for index, (text, label) in enumerate(SAMPLES)]
    path = write_file("a.csv", make_csv([*rows, ("school team", "")]))

    queries = cli("label", path, "--next", "8").records

    labelled_texts = {text for text, label in rows if label}
    assert labelled_texts.isdisjoint(query["text"] for query in queries)
    (ambiguous_query,) = (query for query in queries if query["text"] == "school team")
    assert {ambiguous_query["first"], ambiguous_query["second"]} == {"education", "sports"}


@pytest.mark.parametrize(
    ("input_name", "output_path"), [("a.csv", "o.csv"), ("b.csv", "o.xlsx"), ("a.xlsx", "o.xlsx")]
)
def test_next_reads_saved_labels_without_overwriting_them(cli, input_name, output_path):
    entered_labels = label_five_rows(write_input(input_name), output_path)
    original_output = Path(output_path).read_bytes()

    result = cli("label", input_name, "-o", output_path, "--next", "99")

    assert Path(output_path).read_bytes() == original_output
    assert "contains labels" in result.err
    assert set(map(int, result.get_column("id"))) == set(range(60)) - set(entered_labels)
    assert result.out == cli("label", output_path, "--next", "99").out


def test_next_overwrites_its_output_only_until_it_contains_labels(cli):
    input_path = write_input("a.csv")
    output_path = Path("next.csv")
    for query_count in (3, 2):
        cli("label", input_path, "--delimiter=;", "--next", query_count, "-o", output_path)
    header, *rows = output_path.read_text().splitlines()
    assert len(rows) == 2

    labelled_content = f"{header}\n{rows[0]}x\n{rows[1]}y\n"
    write_file(output_path, labelled_content)
    result = cli("label", input_path, "--delimiter=;", "--next", "99", "-o", output_path)
    assert output_path.read_text() == labelled_content
    assert set(result.get_column("first")) == {"x", "y"}

    other_input_path = write_file("b.csv", "text\nsomething else\n")
    result = cli("label", other_input_path, "--next=1", "-o", output_path, status=1)
    assert "another input" in result.err
