"""Interactive sessions of the `label` command, on a pseudo-terminal."""

import json
import re
import signal
from pathlib import Path

import pytest

from tests.cli.labelling import (
    HEADER,
    SAMPLES,
    UNLABELLED_ROWS,
    get_true_label,
    label_five_rows,
    parse_row_id,
    submit_true_label,
    write_input,
)
from tests.helpers import SAMPLE_DATA_DIRECTORY, make_csv, write_file
from tests.terminal import PseudoTerminal

DELETE_KEY = "\x1b[3~"
BACKSPACE_KEY = "\x7f"


def read_saved_labels(cli, path):
    """Return {row id: label} for the labelled rows of `path`, which must contain every row."""
    rows = cli("vectorize", path, "--format=jsonl").objects
    assert len(rows) == len(SAMPLES)
    return {int(row["id"]): row["label"] for row in rows if row["label"]}


@pytest.mark.parametrize(
    ("input_name", "output_path"),
    [
        ("a.csv", "o.csv"),
        ("b.csv", "o.xlsx"),
        ("a.jsonl", "o.jsonl"),
        ("a.xlsx", "o.xlsx"),
        ("a.xlsx", "o.tsv"),
    ],
)
def test_killed_session_keeps_all_labels_and_resumes(cli, input_name, output_path):
    input_path = write_input(input_name)
    original_input = input_path.read_bytes()
    entered_labels = {}

    for session_index in range(2):
        with PseudoTerminal("label", input_path, "-o", output_path) as terminal:
            screen = terminal.send_keys()
            assert f"{5 * session_index} of 60 rows" in screen
            for _ in range(5):
                row_id = parse_row_id(screen)
                assert row_id not in entered_labels
                entered_labels[row_id] = get_true_label(row_id)
                screen = submit_true_label(terminal, screen)
            terminal.process.send_signal(signal.SIGKILL)
        assert read_saved_labels(cli, output_path) == entered_labels

    assert input_path.read_bytes() == original_input
    if input_name == "a.csv":
        assert Path(output_path).read_text().startswith("Export\nid;text;label\n")


def test_keys_edit_skip_undo_complete_and_quit(cli):
    with PseudoTerminal("label", write_input("a.csv"), "-o", "o.csv") as terminal:
        first_id = parse_row_id(terminal.send_keys())
        # "1" is ignored because there is no class yet, and the Delete key has no binding.
        second_id = parse_row_id(terminal.send_keys(f"1{DELETE_KEY}nCafx{BACKSPACE_KEY}é\n"))
        third_id = parse_row_id(terminal.send_keys("s"))
        assert read_saved_labels(cli, "o.csv") == {first_id: "Café"}

        # Enter accepts the first class. Undo reverts that label, and then the skip.
        fourth_id = parse_row_id(terminal.send_keys("\n"))
        assert fourth_id != third_id
        assert parse_row_id(terminal.send_keys("u")) == third_id
        assert read_saved_labels(cli, "o.csv") == {first_id: "Café"}
        assert parse_row_id(terminal.send_keys("u")) == second_id

        # Tab completes a class name, and names are case-insensitive.
        assert parse_row_id(terminal.send_keys("nc\t\n")) == third_id
        labelled_ids = (first_id, second_id, third_id)
        assert parse_row_id(terminal.send_keys("nCAFÉ\n")) not in labelled_ids

        assert "3 of 60 rows labelled, in 1 class" in terminal.send_keys("q", until="to resume")
        assert terminal.process.wait() == 0

    assert read_saved_labels(cli, "o.csv") == dict.fromkeys(labelled_ids, "Café")


def test_session_retrains_and_exits_after_last_row():
    with PseudoTerminal("label", write_input("a.csv"), "-o", "o.csv") as terminal:
        screen = terminal.send_keys()
        for _ in range(59):
            screen = submit_true_label(terminal, screen)
        assert int(re.search(r"Accuracy: (\d+)%", screen)[1]) >= 70

        terminal.send_keys("\n", until="60 of 60")
        assert terminal.process.wait() == 0


def test_session_selects_the_unlabelled_sheet_of_workbook(cli):
    workbook_path = SAMPLE_DATA_DIRECTORY / "tickets.xlsx"

    for labelled_count in range(2):
        with PseudoTerminal("label", workbook_path, "-o", "o.xlsx") as terminal:
            assert f"{labelled_count} of 6 rows" in terminal.send_keys()
            terminal.send_keys("nx\n")

    assert cli("vectorize", "o.xlsx", "--sheet=New").get_column("_label").count("x") == 2


def test_label_column_is_added_to_existing_output(cli):
    input_path = write_input("a.csv")
    write_file("o.csv", input_path.read_bytes())

    with PseudoTerminal("label", input_path, "-o", "o.csv") as terminal:
        row_id = parse_row_id(terminal.send_keys())
        terminal.send_keys("nx\n")

    assert read_saved_labels(cli, "o.csv") == {row_id: "x"}


def test_label_key_present_only_in_last_json_object_is_preserved():
    json_lines = '{"text": "one two"}\n' * 9999 + '{"text": "three", "label": "x"}\n'

    with PseudoTerminal("label", write_file("a.jsonl", json_lines), "-o", "o.jsonl") as terminal:
        assert "1 of 10,000" in terminal.send_keys()

    last_line = Path("o.jsonl").read_text().splitlines()[-1]
    assert json.loads(last_line)["label"] == "x"


def test_concurrently_modified_output_is_not_overwritten():
    external_content = "text,label\nmine,a\n"

    with PseudoTerminal("label", write_file("a.txt", "one\ntwo\n"), "-o", "o.csv") as terminal:
        terminal.send_keys()
        write_file("o.csv", external_content)
        terminal.send_keys("na\n", until="another program")

    assert Path("o.csv").read_text() == external_content


@pytest.mark.parametrize(("options", "suggested_option"), [([], "-o"), (["-o", "o.csv"], "--next")])
def test_session_requires_output_file_and_terminal(cli, options, suggested_option):
    result = cli("label", write_input("a.csv"), *options, status=2)

    assert suggested_option in result.err


@pytest.mark.parametrize("output_path", ["o.csv", "o.tsv", "o.xlsx", "o.jsonl"])
def test_resumed_session_includes_rows_added_to_input(cli, output_path):
    # The texts contain characters that the output formats escape.
    rows = [(row_id, f"=\\n{text}\n'it'") for row_id, text in UNLABELLED_ROWS]
    input_path = write_file("a.csv", make_csv(rows[20:50], HEADER))
    entered_labels = label_five_rows(input_path, output_path)

    write_file(input_path, make_csv(rows, HEADER))
    with PseudoTerminal("label", input_path, "-o", output_path) as terminal:
        assert "5 of 60 rows" in terminal.send_keys()

    assert read_saved_labels(cli, output_path) == entered_labels


@pytest.mark.parametrize("mismatch", ["different rows", "extra column"])
def test_output_that_does_not_match_input_is_not_modified(mismatch):
    input_path = write_file("a.csv", make_csv(UNLABELLED_ROWS[:30], HEADER))
    output_path = Path("done.csv")
    label_five_rows(input_path, output_path)
    if mismatch == "different rows":
        write_file(input_path, make_csv(UNLABELLED_ROWS[30:], HEADER))
    else:
        write_file(input_path, make_csv(UNLABELLED_ROWS, HEADER))
        write_file(output_path, output_path.read_text().replace("\n", ",note\n"))
    original_output = output_path.read_bytes()

    with PseudoTerminal("label", input_path, "-o", output_path) as terminal:
        terminal.send_keys(until="another input")
        assert terminal.process.wait() == 1

    assert output_path.read_bytes() == original_output
