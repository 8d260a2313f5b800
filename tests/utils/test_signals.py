"""SIGINT and SIGTERM: the exit status, and the files, records and workers that remain."""

import os
import signal
from pathlib import Path

import pytest

import mnbcli
from tests.helpers import start_cli, wait_for_process
from tests.subprocesses import (
    MULTILINE_ROW_COUNT,
    SILENT_SUCCESS,
    TIMEOUT_SECONDS,
    are_terminated,
    parse_complete_records,
    start_cli_with_workers,
    start_patched_cli,
    write_multiline_csv,
)

SIGINT_STATUS = 130
SIGTERM_STATUS = 143
SEND_SIGTERM_AFTER_REPLACE = """
import os, signal
original_replace = os.replace
def replace_and_signal(*arguments):
    original_replace(*arguments)
    os.kill(os.getpid(), signal.SIGTERM)
os.replace = replace_and_signal
"""


@pytest.mark.parametrize(
    ("signal_number", "expected_status"),
    [(signal.SIGINT, SIGINT_STATUS), (signal.SIGTERM, SIGTERM_STATUS)],
)
@pytest.mark.parametrize("command_line", ["predict -o out.tsv", "update --label news"])
def test_signal_leaves_no_workers_or_temporary_files(
    trained, command_line, signal_number, expected_status
):
    original_model = Path("model.joblib").read_bytes()
    process, workers = start_cli_with_workers(*command_line.split(), start_new_session=True)

    os.killpg(process.pid, signal_number)

    assert process.wait(TIMEOUT_SECONDS) == expected_status
    assert process.stderr.read() == b""
    assert are_terminated(workers)
    assert sorted(os.listdir()) == ["lines.txt", "model.joblib"]
    assert Path("model.joblib").read_bytes() == original_model


def test_sigterm_ends_process_blocked_on_full_stdout_pipe(trained):
    process, workers = start_cli_with_workers("predict")
    process.stdout.read(1000)

    process.terminate()

    assert process.wait(TIMEOUT_SECONDS) == SIGTERM_STATUS
    assert are_terminated(workers)


def test_sigterm_does_not_truncate_multiline_record(trained):
    path = write_multiline_csv()
    process = start_cli("predict", path, "--keep", "text", "--format", "csv", bufsize=0)
    initial_output = process.stdout.read(1000)

    process.terminate()

    status, remaining_output, _ = wait_for_process(process)
    records = parse_complete_records(initial_output + remaining_output)
    assert status == SIGTERM_STATUS
    assert len(records) < MULTILINE_ROW_COUNT
    assert {len(record) for record in records} == {8}


def test_sigterm_after_model_is_saved_exits_with_success(trained):
    arguments = ["update", "--text", "a", "--label", "news"]
    process = start_patched_cli(SEND_SIGTERM_AFTER_REPLACE, *arguments)

    assert wait_for_process(process) == SILENT_SUCCESS
    assert mnbcli.load("model.joblib").documents == 61
