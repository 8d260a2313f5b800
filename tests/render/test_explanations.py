"""The records of `explain`: their values, their order, and the memory used to format them."""

import json
import math
import tracemalloc
from pathlib import Path

import pytest

import mnbcli
from tests.helpers import load_samples

MEBIBYTE = 2**20


def measure_peak_memory(cli, *arguments):
    """Run a command line, and return the peak size of its allocations in bytes."""
    tracemalloc.start()
    try:
        cli(*arguments)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak_bytes


@pytest.fixture(scope="module")
def many_class_model():
    """Return a model with 500 terms and 500 classes."""
    return mnbcli.train([(f"w{index % 500}", f"c{index // 3}") for index in range(1500)])


@pytest.mark.parametrize("class_name", ["news", "education"])
def test_against_sets_runner_up_and_records_are_sorted_by_contribution(cli, trained, class_name):
    records = cli("explain", "--text", "team won police", "--against", class_name).records

    assert {record["runner_up"] for record in records} == {class_name}
    contributions = [float(record["pull"]) for record in records]
    assert contributions == sorted(contributions, reverse=True)


@pytest.mark.parametrize("options", [{"alpha": 0}, {"tune": True}])
def test_json_explanations_match_api(cli, monkeypatch, options):
    monkeypatch.setattr("mnbcli.analysis.explanation._MAX_CHUNK_ELEMENTS", 9)
    special_names = {"news": 'q"%d é', "sports": "a\\b", "education": "c"}
    samples = [(text, special_names[label]) for text, label in load_samples()]
    model = mnbcli.train(samples, **options)
    mnbcli.save(model, "model.joblib")
    texts = ["the team won the match", "zzz", "the " * 2000, "teacher vote goal"]

    explanations = cli("explain", "--format", "jsonl", stdin="\n".join(texts)).objects

    for explanation, expected in zip(explanations, mnbcli.explain(model, texts), strict=True):
        for entry, expected_entry in zip(explanation["words"], expected.words, strict=True):
            expected_term, expected_count, expected_contributions = expected_entry
            # JSON encodes negative infinity as null.
            contributions = {
                class_name: -math.inf if value is None else value
                for class_name, value in entry["contributions"].items()
            }
            assert (entry["word"], entry["count"]) == (expected_term, expected_count)
            assert contributions == pytest.approx(expected_contributions, abs=1e-6)


@pytest.mark.parametrize("output_format", ["tsv", "table", "jsonl"])
def test_peak_memory_is_bounded_for_many_terms_and_classes(
    cli, monkeypatch, many_class_model, output_format
):
    monkeypatch.setattr("mnbcli.render.explanations._MAX_BUFFER_BYTES", 2**16)
    mnbcli.save(many_class_model, "model.joblib")
    text = " ".join(f"w{index}" for index in range(500))
    arguments = ["explain", "--text", text, "--format", output_format, "-o", "out"]

    assert measure_peak_memory(cli, *arguments) < 13 * MEBIBYTE

    if output_format == "jsonl":
        entries = json.loads(Path("out").read_text())["words"]
        assert [len(entry["contributions"]) for entry in entries] == [500] * 500


def test_peak_memory_is_bounded_for_one_very_long_token(cli):
    """Padding all 1,001 tokens to the length of the longest would take 200 MB."""
    text = " ".join(["x" * 200_000, *(f"w{index}" for index in range(1000))])
    mnbcli.save(mnbcli.train([(text, "a"), ("other", "b")]), "model.joblib")
    arguments = ["explain", "--text", text, "--format", "jsonl", "-o", "out"]

    assert measure_peak_memory(cli, *arguments) < 30 * MEBIBYTE

    assert len(json.loads(Path("out").read_text())["words"]) == 1001
