"""The `train` command: count tables, determinism, priors, gates and invalid input."""

import random
from pathlib import Path

import pytest

from tests.cli.paths import ARTICLES_PATH, UNSEEN_PATH
from tests.helpers import SAMPLE_DATA_DIRECTORY, get_model_state, load_samples, make_csv, write_file


@pytest.mark.parametrize("table_format", ["csv", "tsv"])
def test_count_table_gives_log_probabilities_of_worked_example(cli, table_format):
    table_path = SAMPLE_DATA_DIRECTORY / "counts.csv"
    label_options = []
    if table_format == "tsv":
        content = table_path.read_text().replace(",", "\t").replace("label", "y")
        table_path = write_file("t.tsv", content)
        label_options = ["--label-column", "y"]
    cli("train", table_path, "--input-format", "counts", "--alpha", "0", *label_options)
    write_file("x.csv", "word1,word2,word3,word4,word5,word6\n2,1,0,0,1,3\n1,0,0,1,0,0\n")
    query = ["x.csv", "--input-format", "counts"]

    predictions = cli("predict", *query)
    assert predictions.get_column("logp:0") == ["-0.363906", "-inf"]
    assert predictions.get_column("logp:1") == ["-1.187300", "0.000000"]

    first, second = cli("explain", *query, "--format", "jsonl").objects
    assert first["log_likelihoods"] == {"0": -5.185593, "1": -6.414452}
    assert second["log_probs"] == {"0": None, "1": 0}

    table = cli("explain", *query, "--format", "table").out
    assert "-5.185593" in table
    assert "-1.187300" in table
    assert "infinite" in table


@pytest.mark.parametrize("table_path", ["c.csv", "c.tsv"])
@pytest.mark.parametrize("options", [[], ["--ngrams", "2", "--binary"], ["--min-count", "2"]])
def test_training_on_count_table_equals_training_on_text(cli, table_path, options):
    edge_cases = [
        ("text label id " * 12 + "我要退款 $", "news"),
        ("", "news"),
        ("...", "sports"),
        ("zz", ""),
    ]
    text_path = write_file("a.csv", make_csv(load_samples() + edge_cases))
    cli("train", text_path, *options)
    expected = cli("predict", UNSEEN_PATH)

    cli("vectorize", text_path, *options, "-o", table_path)
    cli("train", table_path, "--input-format", "counts", *options, "-m", "counted")

    # The last item of the state, the fingerprints, is not compared.
    assert get_model_state("counted")[:5] == get_model_state()[:5]
    predictions = cli("predict", UNSEEN_PATH, "-m", "counted")
    assert predictions.get_column("logp:news") == expected.get_column("logp:news")

    cli("vectorize", UNSEEN_PATH, "-m", "model.joblib", "-o", table_path)
    table_records = cli("predict", table_path).records
    # The table omits out-of-vocabulary tokens, which affect only the confidence.
    for table_record, text_record in zip(table_records, expected.records, strict=True):
        assert table_record | {"confidence": ""} == text_record | {"confidence": ""}


def train_and_collect_outputs(cli, samples, job_count, train_options):
    """Train on `samples`, and return the model's bytes and the output of four commands."""
    cli("train", write_file("a.csv", make_csv(samples)), "-j", job_count, *train_options)
    commands = [["predict"], ["explain"], ["evaluate", "--format", "jsonl"], ["vectorize"]]
    outputs = [cli(*command, ARTICLES_PATH, "-j", job_count).out for command in commands]
    return Path("model.joblib").read_bytes(), outputs


@pytest.mark.parametrize("options", [[], ["--tune"]])
def test_results_are_independent_of_row_order_block_size_and_jobs(cli, monkeypatch, options):
    samples = load_samples()
    samples += [(text, label.upper()) for text, label in samples[:9]]
    expected = train_and_collect_outputs(cli, samples, 1, options)

    monkeypatch.setattr("mnbcli.io.blocks.TARGET_BLOCK_BYTES", 200)
    for job_count in (1, 3):
        shuffled_samples = random.Random(job_count).sample(samples, len(samples))
        assert train_and_collect_outputs(cli, shuffled_samples, job_count, options) == expected


def test_explicit_prior_is_the_posterior_of_out_of_vocabulary_text(cli):
    cli("train", ARTICLES_PATH, "--prior", "News=0.5, sports=0.25,education=.25")

    assert cli("predict", "--text", "zzz").records[0]["logp:news"] == "-0.693147"  # log 0.5


def test_train_saves_model_only_if_accuracy_gate_passes(cli, trained):
    original_model = Path("model.joblib").read_bytes()

    result = cli("train", UNSEEN_PATH, "--min-accuracy", "0.1", status=3)
    assert "Validation requires at least" in result.err

    noisy_samples = [(text, "ab"[index % 2]) for index, (text, _) in enumerate(load_samples())]
    noisy_path = write_file("a.csv", make_csv(noisy_samples))
    result = cli("train", noisy_path, "--min-accuracy", "0.9", status=3)
    assert "below --min-accuracy" in result.err

    assert Path("model.joblib").read_bytes() == original_model
    cli("train", ARTICLES_PATH, "--min-accuracy", "0.8")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("text,label\na,x\nb,x\n", "two classes"),
        ("text,label\n,x\n ,y\n", "no documents"),
        ("text,label\n...,x\n--,y\n", "no words remain"),
        ("text\na\n", "--label-column"),
        ("", "no documents"),
    ],
)
def test_failed_training_leaves_model_unchanged(cli, trained, content, expected_message):
    original_state = get_model_state()

    result = cli("train", write_file("a.csv", content), status=1)

    assert expected_message in result.err
    assert get_model_state() == original_state
