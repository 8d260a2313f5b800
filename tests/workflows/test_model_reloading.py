"""`predict --reload`, which loads a replaced model file while its input pipe is open."""

import json
import os

from tests.analysis.tickets import generate_noisy_tickets
from tests.helpers import SAMPLE_DATA_DIRECTORY, make_csv, start_cli, wait_for_process, write_file

INPUT_LINE = b"the team won the match\n"


def request_predictions(process, line_count):
    """Send `line_count` lines to `process`, and return as many lines of its output."""
    process.stdin.write(INPUT_LINE * line_count)
    process.stdin.flush()
    return [process.stdout.readline() for _ in range(line_count)]


def get_model_id(cli, path):
    """Return the id that `inspect` reports for the model at `path`."""
    return cli("inspect", "-m", path, "--format", "jsonl").objects[0]["id"]


def test_reload_ignores_corrupt_model_and_loads_valid_replacement(cli, trained):
    cli("train", SAMPLE_DATA_DIRECTORY / "unseen.csv", "-m", "other.joblib")
    original_id = get_model_id(cli, "model.joblib")
    replacement_id = get_model_id(cli, "other.joblib")
    assert original_id != replacement_id
    process = start_cli("predict", "--reload", "--model-id", "--format", "jsonl")

    output_lines = request_predictions(process, 3)
    os.replace(write_file("damaged", b"not a model"), "model.joblib")
    output_lines += request_predictions(process, 3)
    os.replace("other.joblib", "model.joblib")
    output_lines += request_predictions(process, 3)

    status, remaining_output, stderr = wait_for_process(process)
    assert (status, remaining_output) == (0, b"")
    assert stderr.count(b"Continuing with the previous model") == 1
    predictions = [json.loads(line) for line in output_lines]
    assert [prediction["id"] for prediction in predictions] == list("123456789")
    model_ids = [prediction["model"] for prediction in predictions]
    assert model_ids == [original_id] * 6 + [replacement_id] * 3


def test_reload_rejects_different_classes_if_output_has_class_columns(cli, trained):
    tickets_path = write_file("tickets.csv", make_csv(generate_noisy_tickets((9, 9, 9))))
    cli("train", tickets_path, "-m", "other.joblib")
    process = start_cli("predict", "--reload", "--no-output-header")
    (first_record,) = request_predictions(process, 1)

    os.replace("other.joblib", "model.joblib")

    _, second_record, stderr = wait_for_process(process, INPUT_LINE)
    assert first_record[1:] == second_record[1:]  # all but the one-digit id
    assert b"different classes" in stderr
