"""Categorical and numeric feature columns."""

import random

import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import mnbcli
from mnbcli.features.column_features import encode_feature_value
from mnbcli.sklearn import TextClassifier
from tests.generated import generate_samples
from tests.helpers import (
    get_model_state,
    make_csv,
    make_parquet,
    make_workbook,
    run_in_terminal,
    write_file,
)

HEADER = ("text", "from", "to", "label")
# Only the column that a value is in distinguishes the two classes.
TRANSFERS = 15 * [
    ("transfer", "savings", "current", "out"),
    ("transfer", "current", "savings", "in"),
]
FEATURE_OPTIONS = ("--feature-column=from", "--feature-column=to")
TRANSFERS_CSV = make_csv(TRANSFERS, HEADER)
CONTENT_BUILDERS = {
    "a.csv": lambda: TRANSFERS_CSV,
    "a.xlsx": lambda: make_workbook(Sheet=[HEADER, *TRANSFERS]),
    "a.parquet": lambda: make_parquet([dict(zip(HEADER, row, strict=True)) for row in TRANSFERS]),
    "a.jsonl": lambda: pd.DataFrame(TRANSFERS, columns=HEADER).to_json(
        orient="records", lines=True
    ),
}


def generate_frame(row_count, seed):
    """Return a DataFrame with weakly informative text, an informative channel, and noise."""
    rng = random.Random(seed)
    samples = generate_samples(row_count, seed, signal_probability=0.03, words_per_document=200)
    rows = []
    for text, label in samples:
        channel = label if rng.random() < 0.8 else rng.choice(["c0", "c1", "c2"])
        rows.append((text[:20], text[21:], channel, rng.randrange(500), label))
    return pd.DataFrame(rows, columns=["subject", "note", "channel", "amount", "label"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["5", "5.0", " +5 "], "5"),
        (["1,250.50", "$1250", "1.250,50", "1 250", "1000", "1.2e3"], "1000..1500"),
        (["-25", "−20.5"], "-30..-20"),
        (["0.25", "0,25"], "0.2..0.3"),
        (["02134"], "02134"),
        (["Web  Form", "web form"], "web form"),
    ],
)
def test_encode_feature_value_bins_numbers_and_normalizes_categories(cells, expected):
    assert set(map(encode_feature_value, cells)) == {expected}


@pytest.mark.parametrize("file_name", CONTENT_BUILDERS)
@pytest.mark.parametrize("options", [[], ["--multi-label"]])
def test_every_subcommand_reads_feature_columns(cli, file_name, options):
    path = write_file(file_name, CONTENT_BUILDERS[file_name]())
    cli("train", path, *FEATURE_OPTIONS, *options)
    assert cli("predict", path).get_column("label") == [label for *_, label in TRANSFERS]
    assert cli("evaluate", path, "--format=jsonl").objects[0]["accuracy"] == 1
    assert {"from=savings", "to=savings"} <= set(cli("explain", path).get_column("word"))
    assert "to=current" in cli("explain", path, "--format=table").out
    assert cli("vectorize", path, "-m", "model.joblib").get_column("from=savings")[:2] == ["1", "0"]

    original_state = get_model_state()
    _, original_terms, *_ = original_state
    update_path = write_file("b.csv", make_csv([("x", "", "Cash", "in")], HEADER))
    cli("update", update_path)
    _, updated_terms, *_ = get_model_state()
    assert set(updated_terms) - set(original_terms) == {"x", "to=cash"}
    cli("forget", update_path)
    assert get_model_state() == original_state


def test_missing_feature_column_is_named_and_can_be_overridden(cli):
    cli("train", write_file("a.csv", TRANSFERS_CSV), *FEATURE_OPTIONS)
    assert "'to'" in cli("predict", write_file("b.csv", "text,from\na,b\n"), status=1).err
    assert "'from', 'to'" in cli("predict", "--text", "a", status=1).err

    write_file("c.csv", "text,source,to\na,savings,current\n")
    result = cli("predict", "c.csv", "--feature-column=to", "--feature-column=source")
    assert result.get_column("label") == ["out"]


def test_merge_rejects_models_with_different_feature_columns(cli):
    cli("train", write_file("a.csv", TRANSFERS_CSV), *FEATURE_OPTIONS)
    cli("train", "a.csv", "-o", "other")
    assert "--feature-column" in cli("merge", "model.joblib", "other", "-o", "x", status=1).err


def test_train_accepts_feature_columns_without_text_column(cli):
    write_file("a.csv", make_csv([row[1:] for row in TRANSFERS], HEADER[1:]))
    cli("train", "a.csv", *FEATURE_OPTIONS)
    assert cli("predict", "a.csv").get_column("label")[:2] == ["out", "in"]


def test_long_text_does_not_outweigh_feature_column():
    train_frame = generate_frame(600, seed=0)
    test_frame = generate_frame(600, seed=1)
    columns = {"text_column": ["subject", "note"], "feature_column": ["channel", "amount"]}
    model = mnbcli.train(train_frame, tune=True, **columns)

    channel_accuracy = (test_frame.channel == test_frame.label).mean()
    assert mnbcli.evaluate(model, test_frame).accuracy > channel_accuracy - 0.02
    explanation = mnbcli.explain(model, {**test_frame.iloc[0], "channel": "c0"})
    assert "channel=c0" in [term.word for term in explanation.words]
    with pytest.raises(mnbcli.MnbError, match="'channel'"):
        mnbcli.predict(model, ["a text"])

    classifier = TextClassifier(tune=True, **columns)
    scores = cross_val_score(classifier, train_frame.drop(columns="label"), train_frame.label, cv=2)
    assert scores.mean() > 0.8


def test_train_summary_lists_leaking_and_informative_columns():
    frame = generate_frame(200, seed=0).rename(columns={"note": "text"})
    frame["queue"] = frame.label + " team"
    frame.to_csv("a.csv")
    _, _, diagnostics = run_in_terminal("train", "a.csv").partition("Columns that leak the label")
    leaking_section, _, informative_section = diagnostics.partition("Predictive columns")
    assert "'queue'" in leaking_section
    assert "'channel'" in informative_section
    assert "amount" not in diagnostics
