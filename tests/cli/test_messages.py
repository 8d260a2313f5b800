"""Summaries, hints and the progress bar, which are written only to a terminal."""

import re

from mnbcli.cli import messages
from tests.cli.paths import ARTICLES_PATH, UNSEEN_PATH
from tests.helpers import SAMPLE_DATA_DIRECTORY, run_in_terminal, strip_ansi_styles


def test_terminal_shows_summaries_and_hints_unless_quiet():
    summary = strip_ansi_styles(run_in_terminal("train", ARTICLES_PATH))
    assert "60 documents in 3 classes" in summary
    assert "33.3% by always predicting the majority class" in summary

    assert "60 → 61" in run_in_terminal("update", "--text", "a", "--label", "news")
    text_path = SAMPLE_DATA_DIRECTORY / "unlabelled.txt"
    assert "--input-format lines" in run_in_terminal("predict", text_path)
    assert "validation requires 20 distinct documents" in run_in_terminal("train", UNSEEN_PATH)
    assert run_in_terminal("train", ARTICLES_PATH, "-q") == ""


def test_reading_from_terminal_prints_notice(trained):
    output = run_in_terminal("predict", keystrokes=b"the team won\n\x04")  # ends with Ctrl-D

    assert "Waiting for input" in output
    assert "sports" in output


def test_progress_bar_shows_percentage_and_description(monkeypatch, capfd):
    monkeypatch.setattr(messages, "_PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setattr("os.isatty", lambda descriptor: True)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    terminal_messages = messages.Messages(quiet=False)

    terminal_messages.report_progress("1,234 documents", 0.5)
    terminal_messages.clear_progress()

    assert re.search("50%.*1,234 documents", capfd.readouterr().err)
