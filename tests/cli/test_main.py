"""Behaviour that all commands share: argument validation, output paths and help."""

import os
import re
from pathlib import Path

import pytest

from mnbcli.cli.main import COMMAND_LOADERS
from tests.cli.paths import ARTICLES_PATH
from tests.helpers import write_file


def read_working_directory():
    """Return {path: content} for the files in the working directory."""
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    "command_line",
    [
        "train a.csv -o a.csv",
        "train a.csv -o link.csv",
        "predict a.csv -o a.csv",
        "predict a.csv -o model.joblib",
        "vectorize a.csv --save-vocabulary a.csv",
        "vectorize a.csv --save-vocabulary x -o x",
        "vectorize a.csv -m model.joblib --binary",
        "predict a.csv -o out.xlsx --format csv",
        "predict a.csv --only nobody",
        "predict a.csv --min-confidence 90",
        "predict a.csv --min-confidence nan",
        "predict a.csv --encoding base64",
        "predict a.csv --delimiter ab",
        "predict --text a --keep b",
        "explain a.csv --against nobody",
        "train a.csv --prior nobody=0.5,news=0.5",
        "train a.csv --prior news=0.5,sports=0.5",
        "train a.csv --prior news=0.2,sports=0.2,education=0.2",
        "train a.csv --alpha -1",
        "train a.csv --alpha nan",
        "train a.csv --alpha 0 --tune",
        "train a.csv --ngrams 0",
        "train a.csv -o x -m y",
        "train a.csv --input-format lines",
        "update --text a",
        "merge model.joblib -o x",
        "classify",
    ],
)
def test_usage_error_modifies_no_file(cli, trained, command_line):
    write_file("a.csv", ARTICLES_PATH.read_bytes())
    os.symlink("a.csv", "link.csv")
    original_files = read_working_directory()

    cli(*command_line.split(), status=2)

    assert read_working_directory() == original_files


@pytest.mark.parametrize("subcommand", ["train", "predict", "vectorize"])
@pytest.mark.parametrize("output_path", ["missing/x", "."])
def test_output_path_is_validated_before_input_is_read(cli, trained, subcommand, output_path):
    undecodable_path = write_file("a.csv", b"\xff")

    result = cli(subcommand, undecodable_path, "-o", output_path, status=1)

    assert "Cannot write" in result.err


@pytest.mark.parametrize("extension", ["jsonl.lz4", "7z", "pdf", "HTML", "tar.gz", "gz.xz", "ods"])
@pytest.mark.parametrize(
    "command_line", ["predict -o", "predict --format csv -o", "vectorize --save-vocabulary"]
)
def test_output_extension_of_unsupported_format_is_rejected(cli, trained, command_line, extension):
    result = cli(*command_line.split(), f"out.{extension}", "--text", "a", status=2)

    assert "cannot be written" in result.err
    assert not Path(f"out.{extension}").exists()
    # An extension that names no format is accepted.
    cli(*command_line.split(), "out.2024", "--text", "a")


@pytest.mark.parametrize(
    "options",
    ["--label-column label --label-column text", "-m a --model=b", "--quotes --no-quotes"],
)
def test_repeated_option_with_different_values_is_usage_error(cli, options):
    message = cli("train", ARTICLES_PATH, *options.split(), status=2).err
    assert "was passed more than once" in message


def test_repeated_option_with_equal_values_is_accepted(cli):
    cli("train", ARTICLES_PATH, "-q", "-q", "--alpha", "1", "--alpha=1")


@pytest.mark.parametrize("subcommand", list(COMMAND_LOADERS))
def test_help_assigns_every_option_to_a_section(cli, subcommand):
    headings = re.findall(r"(?m)^([A-Z][a-z ]+):$", cli(subcommand, "--help").out)

    assert headings[0] == "Common options"
    assert "Other options" not in headings
