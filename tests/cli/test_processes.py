"""mnbcli as a subprocess: pipes, write errors, worker failures and the environment."""

import os
import resource
import subprocess
from functools import partial
from pathlib import Path

import pytest

import mnbcli
from tests.cli.paths import ARTICLES_PATH
from tests.helpers import (
    CLI_COMMAND,
    make_csv,
    start_cli,
    wait_for_process,
    write_file,
)
from tests.subprocesses import (
    LARGE_INPUT,
    LARGE_INPUT_LINE_COUNT,
    SILENT_SUCCESS,
    TIMEOUT_SECONDS,
    are_terminated,
    parse_complete_records,
    start_cli_with_workers,
    start_patched_cli,
    wait_until,
    write_multiline_csv,
)

MAKE_SETSOCKOPT_FAIL = "import os, socket\nsocket.socket.setsockopt = lambda *_: os.close(-1)"


def run_with_file_size_limit(max_bytes, *arguments, **popen_options):
    """Run mnbcli with RLIMIT_FSIZE, which simulates a full disk, and return its exit status."""
    process = start_cli(
        *arguments,
        preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (max_bytes, max_bytes)),
        env={"PYTHONDONTWRITEBYTECODE": "1"},  # The limit would truncate .pyc files.
        **popen_options,
    )
    status, _, _ = wait_for_process(process)
    return status


@pytest.mark.parametrize(
    ("options", "header", "line"),
    [
        ([], b"", b"the team won\n"),
        (["--input-format", "csv"], b"id,text\n", b'7,"the\nteam"\n'),
        (["--input-format", "jsonl"], b"", b'{"text": "team"}\n'),
        ([], b"", b'{"text": "team", "tags": [{"text": "a"}]}\n'),
    ],
)
def test_predict_responds_to_each_record_of_open_pipe(trained, options, header, line):
    process = start_cli("predict", *options, bufsize=0)
    assert process.stdout.readline().startswith(b"id\t")
    process.stdin.write(header)

    for _ in range(3):
        process.stdin.write(line)
        assert b"\tsports\t" in process.stdout.readline()

    assert wait_for_process(process) == SILENT_SUCCESS


@pytest.mark.parametrize(
    ("header", "line"),
    [(b"", b"the team won\n"), (b"id;text\r\n", b"7;team\r\n"), (b"", b'{"text": "team"}\n')],
)
def test_annotate_responds_to_each_record_of_open_pipe(trained, header, line):
    process = start_cli("predict", "--annotate", bufsize=0)
    if header:
        process.stdin.write(header)
        assert process.stdout.readline().startswith(b"id;text;mnb_label")

    for _ in range(3):
        process.stdin.write(line)
        annotated_line = process.stdout.readline()
        assert annotated_line.startswith(line.rstrip(b"}\r\n"))
        assert b"sports" in annotated_line

    assert wait_for_process(process) == SILENT_SUCCESS


def test_predict_flushes_all_complete_lines_of_large_open_pipe(trained):
    with open("out", "wb") as output_file:
        process = start_cli("predict", "--brief", "-j", "2", stdout=output_file)

    process.stdin.write(LARGE_INPUT + b"half a li")
    process.stdin.flush()

    expected_line_count = LARGE_INPUT_LINE_COUNT + 1  # with the header
    wait_until(lambda: Path("out").read_bytes().count(b"\n") == expected_line_count)
    assert wait_for_process(process) == (0, None, b"")


def test_named_pipe_is_read_as_lines():
    os.mkfifo("pipe")
    process = start_cli("vectorize", "pipe")

    write_file("pipe", "a\nb a\n")

    assert wait_for_process(process) == (0, b"_id\t_label\ta\tb\n1\t\t1\t0\n2\t\t1\t1\n", b"")


def test_broken_stdout_pipe_exits_with_success(trained):
    process, workers = start_cli_with_workers("predict")
    process.stdout.readline()

    process.stdout.close()

    assert process.wait(TIMEOUT_SECONDS) == 0
    assert process.stderr.read() == b""
    assert are_terminated(workers)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="There is no /dev/full.")
@pytest.mark.parametrize(
    "command_line", ["predict --text a", "inspect --format table", "inspect -o /dev/full", "--help"]
)
def test_full_disk_fails_with_one_line_error(trained, command_line):
    with open("/dev/full", "wb") as full_device:
        status, _, stderr = wait_for_process(start_cli(*command_line.split(), stdout=full_device))

    assert status == 1
    assert b"No space left" in stderr
    assert stderr.count(b"\n") == 1


def test_full_disk_leaves_previous_model_intact(trained):
    original_model = Path("model.joblib").read_bytes()

    assert run_with_file_size_limit(1000, "train", ARTICLES_PATH) == 1

    assert os.listdir() == ["model.joblib"]
    assert Path("model.joblib").read_bytes() == original_model


def test_full_disk_does_not_truncate_record(trained):
    with open("out", "wb") as output_file:
        assert run_with_file_size_limit(1000, "predict", ARTICLES_PATH, stdout=output_file) == 1

    assert Path("out").read_bytes().endswith(b"\n")


@pytest.mark.parametrize("max_bytes", [1000, 1100, 5000])
def test_full_disk_does_not_truncate_multiline_record(trained, max_bytes):
    arguments = ["predict", write_multiline_csv(), "--keep", "text", "--format", "csv"]

    with open("out", "wb") as output_file:
        assert run_with_file_size_limit(max_bytes, *arguments, stdout=output_file) == 1

    records = parse_complete_records(Path("out").read_bytes())
    assert len(records) > 2
    assert {len(record) for record in records} == {8}


@pytest.mark.parametrize("command_line", ["predict", "update --label news"])
def test_killed_worker_fails_the_command(trained, command_line):
    process, workers = start_cli_with_workers(*command_line.split())

    workers[0].kill()

    status, _, stderr = wait_for_process(process, LARGE_INPUT)
    assert status == 1
    assert b"worker process died" in stderr
    assert are_terminated(workers)
    assert mnbcli.load("model.joblib").documents == 60


def test_workers_run_if_setsockopt_fails(trained):
    path = write_file("a.csv", b"text\n" + LARGE_INPUT.replace(b",", b""))

    process = start_patched_cli(MAKE_SETSOCKOPT_FAIL, "predict", "--brief", "-j", "2", path)

    status, stdout, _ = wait_for_process(process)
    assert status == 0
    assert stdout.count(b"\n") == LARGE_INPUT_LINE_COUNT + 1


def train_and_predict_non_ascii(environment):
    """Return the process results of `train` and `predict`. None inherits the environment."""
    train_result = wait_for_process(start_cli("train", "é.csv", env=environment))
    process = start_cli("predict", "é.csv", "--text", "退款", "--only", "é", env=environment)
    return train_result, wait_for_process(process)


def test_results_are_independent_of_locale_and_home_directory():
    write_file("é.csv", make_csv([("退款", "é"), ("crash", "b")]))
    expected = train_and_predict_non_ascii(None)
    train_result, (_, predictions, _) = expected
    assert train_result == SILENT_SUCCESS
    assert predictions.count("\té\t".encode()) == 2

    ascii_environment = {"LANG": "C", "LC_ALL": "C", "PYTHONUTF8": "0", "HOME": "/nonexistent"}
    for environment in ({}, ascii_environment):
        assert train_and_predict_non_ascii(environment) == expected, environment


def test_appending_stdout_to_stdin_file_is_usage_error(trained):
    path = write_file("a.txt", "team\n")

    with open(path, "rb") as input_file, open(path, "ab") as output_file:
        status, _, _ = wait_for_process(start_cli("predict", stdin=input_file, stdout=output_file))

    assert status == 2


def test_closed_stdin_and_stdout_fail_without_traceback(trained):
    script = '"$@" predict --text team <&- >&-'

    result = subprocess.run(["sh", "-c", script, "sh", *CLI_COMMAND], capture_output=True)

    assert result.returncode == 1
    assert result.stderr.startswith(b"Error: Cannot write")


def test_bash_completion_completes_option_name():
    environment = {
        "_MNBCLI_COMPLETE": "bash_complete",
        "COMP_WORDS": "mnbcli train --tu",
        "COMP_CWORD": "2",
    }

    assert wait_for_process(start_cli(env=environment)) == (0, b"plain,--tune\n", b"")
