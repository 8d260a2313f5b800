"""Models and inputs that the contract tests share."""

import shlex
import warnings

import pytest

import mnbcli
from tests.helpers import SAMPLE_DATA_DIRECTORY, load_samples, make_csv, write_file


@pytest.fixture(scope="package")
def model_paths(tmp_path_factory):
    """Return the path of a saved model of each type. Tests must not modify the files."""
    articles = mnbcli.read(SAMPLE_DATA_DIRECTORY / "articles.csv")
    tagged = mnbcli.read(SAMPLE_DATA_DIRECTORY / "tagged.csv", label_column="tags")
    pairs = load_samples()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        models = {
            "plain": mnbcli.train(articles),
            "tuned": mnbcli.train(articles, tune=True),
            "multi_label": mnbcli.train(tagged, multi_label=True),
            "multi_label_tuned": mnbcli.train(tagged, multi_label=True, tune=True),
            "unvalidated": mnbcli.train([("the team won", "sports"), ("a new tax", "news")]),
            "semi_supervised": mnbcli.train(
                pairs[:30], unlabelled=[text for text, _ in pairs[30:]]
            ),
        }
    assert models["semi_supervised"].pseudo_label_count == 30
    directory = tmp_path_factory.mktemp("models")
    paths = {model_type: directory / f"{model_type}.joblib" for model_type in models}
    for model_type, model in models.items():
        mnbcli.save(model, paths[model_type])
    return paths


@pytest.fixture
def run_command(cli, model_paths):
    """Return a function that runs a command line in which `{plain}` etc. are model paths.

    The working directory contains small input files. Their labels are partly incorrect or
    missing, so that lists of mistakes, findings and queries are not empty.
    """
    pairs = load_samples()[:18]
    rows = [(text, label, "ab"[index % 2]) for index, (text, label) in enumerate(pairs)]
    unseen_rows = [(text, "news", "a") for text, _ in load_samples("unseen.csv")]
    write_file("single.csv", make_csv(rows + unseen_rows, ("text", "label", "region")))
    write_file("partial.csv", make_csv(pairs[:6] + [(text, "") for text, _ in pairs[6:]]))
    tagged = (SAMPLE_DATA_DIRECTORY / "tagged.csv").read_text()
    write_file("multi.csv", tagged + "login,Please refund the invoice for my subscription\n")
    write_file("malformed.jsonl", '{"text": "refund the team"}\n{broken\n')
    write_file("valid.jsonl", '{"text": "refund the team"}\n')

    def run(command_line):
        return cli(*(argument.format_map(model_paths) for argument in shlex.split(command_line)))

    return run
