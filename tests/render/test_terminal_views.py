"""The tables and summaries that commands display on a terminal."""

import re

import pytest
from rich.cells import cell_len

from tests.helpers import (
    SAMPLE_DATA_DIRECTORY,
    load_samples,
    make_csv,
    run_in_terminal,
    strip_ansi_styles,
    write_file,
)
from tests.training_cache import write_cached_model

RICH_MARKUP = "[urgent] see [/var/log] :smile:"
CLEAR_SCREEN = "\x1b[2J"
COLOUR_SEQUENCE_PATTERN = r"\x1b\[[0-9;]*\b[349]\d[;m]"
SUBCOMMANDS = ["predict", "explain", "evaluate", "vectorize", "inspect", "train"]
AWKWARD_CLASS_NAMES = [
    "balance_not_updated_after_cheque_or_cash_deposit",
    "card arrival",
    "退款 问题",
]


def run_subcommand_in_terminal(subcommand, input_path, **environment):
    """Return the terminal output of `subcommand`, which reads `input_path` if it takes input."""
    arguments = [] if subcommand == "inspect" else [input_path]
    return run_in_terminal(subcommand, *arguments, **environment)


def get_training_summary(samples, *options):
    """Train on `samples` in a terminal, and return the unstyled summary."""
    path = write_file("a.csv", make_csv(samples))
    return strip_ansi_styles(run_in_terminal("train", path, *options))


def make_noisy_samples():
    """Return the sample articles, with every ninth label replaced by "news"."""
    return [
        (text, "news" if index % 9 == 0 else label)
        for index, (text, label) in enumerate(load_samples())
    ]


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_rich_markup_and_escape_sequences_are_displayed_literally(subcommand):
    rows = [
        (f"[b]{CLEAR_SCREEN}", f"{RICH_MARKUP} {CLEAR_SCREEN}", f"[/x]{CLEAR_SCREEN}"),
        ("2", "other", "[red]"),
    ]
    table = make_csv(rows, ("id", "text", "label"))
    write_cached_model("a.csv", table)

    output = run_subcommand_in_terminal(subcommand, write_file("a.csv", table), COLUMNS="160")

    assert "\x1b" not in strip_ansi_styles(output)
    assert "[/x]\\u001b[2J" in output
    assert "[red]" in output
    if subcommand in ("predict", "explain"):
        assert RICH_MARKUP in strip_ansi_styles(output)


def test_control_characters_are_escaped_in_terminal_records_and_errors(cli, trained):
    path = write_file(f"{CLEAR_SCREEN}\x9b.txt", "team")

    for output_format in ("tsv", "jsonl"):
        output = run_in_terminal("predict", path, "--format", output_format)
        assert "\\u001b[2J\\u009b.txt" in output
    assert "\\u001b]0;x\\n" in cli("predict", "\x1b]0;x\n", status=1).err


@pytest.mark.parametrize("class_count", [2, 150])
@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_tables_fit_80_columns_and_respect_no_color(subcommand, class_count):
    samples = [
        (f"some words for 类{index} w{index}", f"a_rather_long_class_name_{index}")
        for index in range(class_count)
    ]
    write_cached_model("all.csv", make_csv(samples * 2))
    input_samples = samples * 2 if subcommand in ("train", "evaluate") else samples[:2]
    path = write_file("a.csv", make_csv(input_samples))

    output = run_subcommand_in_terminal(subcommand, path, NO_COLOR="1")

    assert not re.search(COLOUR_SEQUENCE_PATTERN, output)
    lines = strip_ansi_styles(output).splitlines()
    line_widths = [cell_len(line) for line in lines if not line.startswith("Warning")]
    assert 20 < max(line_widths) <= 80


def test_truncated_table_states_what_is_omitted(cli):
    samples = [(f"w{index}", f"c{index}") for index in range(40)]
    path = write_file("a.csv", make_csv(samples))
    cli("train", path)
    predict_arguments = ["predict", "--text", "w1", "--format", "table"]

    assert "--top 40 to show all" in cli(*predict_arguments).out
    # Every log-probability is between -4 and -3.
    assert cli(*predict_arguments, "--top", "40").out.count("-3.") == 40
    assert "20 of 40 documents" in cli("vectorize", path, "--format", "table").out


@pytest.mark.parametrize("class_count", [3, 20, 150])
@pytest.mark.parametrize("width", [60, 80, 140])
def test_predict_table_shows_text_and_wraps_class_names_between_words(
    cli, monkeypatch, class_count, width
):
    filler_names = [f"another_class_{index}" for index in range(class_count - 3)]
    class_names = AWKWARD_CLASS_NAMES + filler_names
    samples = [(f"w{index}x", name) for index, name in enumerate(class_names)]
    write_cached_model("a.csv", make_csv(samples * 2))
    monkeypatch.setenv("COLUMNS", str(width))

    output = cli("predict", "--format=table", stdin="w0x where is\nw1x\nw2x 你好\n").out

    assert "w0x where is" in output
    assert "w2x 你好" in output
    assert "log P" in output
    assert max(map(cell_len, output.splitlines())) <= width
    table, _, _footnote = output.partition("The 5")
    allowed_words = {"id", "text", "label", "confidence", "log", "where", "is"}
    allowed_words.update(re.findall("[a-z]+", " ".join(class_names)))
    assert set(re.findall("[a-z]{2,}", table)) <= allowed_words


def test_predict_to_file_shows_drift_summary(trained):
    texts = "the team won the blockchain match\n" * 3 + "blockchain crypto 2024\n"
    path = write_file("new.txt", texts)

    output = run_in_terminal("predict", path, "--input-format=lines", "-o", "o.csv")

    summary = strip_ansi_styles(output)
    assert re.search(r"sports +3 +[78]\d.\d% +33.3% +\+[45]\d.\d", summary)
    assert re.search(r"No evidence +25.0%", summary)
    assert re.search(r"Unsure +0.0%", summary)
    assert re.search(r"Most frequent +blockchain\s\(4\), crypto\s\(1\)\n", summary)


def test_training_summary_recommends_evaluate_for_accurate_model():
    assert "mnbcli evaluate" in get_training_summary(load_samples())


def test_training_summary_sorts_classes_by_recall_and_recommends_tuning():
    summary = get_training_summary(make_noisy_samples())

    assert "text from 'text'" in summary
    assert "Next: retrain with --tune" in summary
    recalls = [float(recall) for recall in re.findall(r"(?m)^\w+ +\d+ +([\d.]+)%", summary)]
    assert len(recalls) == 3
    assert len(set(recalls)) > 1
    assert recalls == sorted(recalls)


def test_training_summary_recommends_labelling_rare_class():
    rare_samples = [("a subpoena came", "legal"), ("the school team", "legal")]

    assert "more documents as 'legal'" in get_training_summary(load_samples() + rare_samples)


def test_training_summary_recommends_audit_for_tuned_model_with_label_noise():
    assert "mnbcli audit" in get_training_summary(make_noisy_samples() * 3, "--tune")


def test_explain_highlights_document_with_colours_or_markers(cli):
    cli("train", SAMPLE_DATA_DIRECTORY / "articles.csv", "--tune")
    text = "The Goalkeeper's teammates qqq praised teachers"

    coloured_line = run_in_terminal("explain", "--text", text).splitlines()[1]
    assert strip_ansi_styles(coloured_line) == text != coloured_line

    monochrome_output = strip_ansi_styles(run_in_terminal("explain", "--text", text, NO_COLOR="1"))
    marked_line = monochrome_output.splitlines()[1]
    assert "[++]" in marked_line or "[--]" in marked_line
    assert re.sub(r"\[[+-]+\]", "", marked_line) == text
    # Neither the prefixes of internal tokens nor a truncation mark may appear.
    assert not re.search("[~^…]", monochrome_output)
    assert "(ignored)\nqqq\n" in monochrome_output


def test_evaluate_lists_worst_class_first_and_mistakes_on_request(cli, trained):
    misclassified_text = "the team scored a goal"
    samples = [("the team won the match", "sports"), (misclassified_text, "news")]
    path = write_file("a.csv", make_csv(samples))

    table = cli("evaluate", path, "--format=table").out
    assert re.search(r"(?s)Recall: .*\nnews .*\nsports ", table)
    assert list(cli("evaluate", path).records[0]) == ["metric", "class", "value"]

    last_record = cli("evaluate", path, "--mistakes=1").records[-1]
    fields = [last_record[key] for key in ("metric", "class", "predicted", "text")]
    assert fields == ["mistake", "news", "sports", misclassified_text]
