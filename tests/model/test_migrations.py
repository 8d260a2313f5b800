"""Models saved by earlier versions. The files in `tests/saved` are never regenerated."""

import pytest

import mnbcli
from tests.helpers import (
    SAMPLE_DATA_DIRECTORY,
    SAVED_MODELS_DIRECTORY,
    CommandResult,
    get_model_state,
    write_file,
)

FORMAT_1_MODELS = ["plain-1", "tuned-1"]
LATER_FORMAT_MODELS = sorted(path.stem for path in SAVED_MODELS_DIRECTORY.glob("*-[2-9].joblib"))
TEXTS_PATH = SAVED_MODELS_DIRECTORY / "texts.txt"


def copy_saved_model(name):
    """Copy the saved model `name` to the default model path."""
    write_file("model.joblib", (SAVED_MODELS_DIRECTORY / f"{name}.joblib").read_bytes())


def read_expected_output(name):
    """Return the output of `predict` that was recorded with the saved model `name`."""
    return (SAVED_MODELS_DIRECTORY / f"{name}.tsv").read_text()


@pytest.mark.parametrize("name", FORMAT_1_MODELS)
def test_format_1_model_reproduces_recorded_output(cli, name):
    copy_saved_model(name)
    expected = read_expected_output(name)
    assert cli("predict", stdin=TEXTS_PATH.read_bytes()).out == expected
    cli("forget", SAVED_MODELS_DIRECTORY / "learnt.csv")
    cli("update", SAVED_MODELS_DIRECTORY / "learnt.csv")
    assert cli("predict", stdin=TEXTS_PATH.read_bytes()).out == expected


@pytest.mark.parametrize("name", LATER_FORMAT_MODELS)
def test_later_format_model_reproduces_recorded_output_and_accepts_update(cli, name):
    copy_saved_model(name)
    expected_records = CommandResult(read_expected_output(name), "").records
    table_path = SAVED_MODELS_DIRECTORY / f"{name}.csv"
    if table_path.exists():
        stdin = table_path.read_bytes()
        update_arguments = [table_path]
        added_count = len(expected_records)
    else:
        stdin = TEXTS_PATH.read_bytes() + b"refund my invoice today, the page crashes\n"
        update_arguments = ["--text", "one more"]
        added_count = 1

    records = cli("predict", stdin=stdin).records
    for record, expected_record in zip(records, expected_records, strict=True):
        for column, expected in expected_record.items():
            if column == "confidence" or column.startswith("logp:"):
                # The last digit depends on the processor's rounding.
                assert float(record[column]) == pytest.approx(float(expected), abs=2e-5)
            else:
                assert record[column] == expected

    original_model = mnbcli.load("model.joblib")
    cli("update", *update_arguments, "--label", original_model.classes[0])
    assert mnbcli.load("model.joblib").documents == original_model.documents + added_count


@pytest.mark.parametrize("name", FORMAT_1_MODELS)
def test_format_1_model_retains_tokenizer_version(cli, name):
    copy_saved_model(name)
    label = mnbcli.load("model.joblib").classes[0]
    cli("update", "--text", "<b>devolución</b> 환불을", "--label", label)
    _, terms, *_ = get_model_state()
    assert {"b", "devolución", "환불을"} <= set(terms)

    articles_path = SAMPLE_DATA_DIRECTORY / "articles.csv"
    cli("train", articles_path, "-o", "new")
    result = cli("merge", "model.joblib", "new", "-o", "both", "--fit-on", articles_path, status=1)
    assert "different tokenizer versions (1 and 3)" in result.err
