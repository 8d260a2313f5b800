"""The model lock, which serializes writers and never blocks readers."""

import fcntl
import os
import time

import mnbcli
from tests.helpers import start_cli, wait_for_process
from tests.subprocesses import (
    SILENT_SUCCESS,
    are_terminated,
    start_cli_with_workers,
    start_patched_cli,
    wait_until,
)

DISABLE_FLOCK = """
import errno, fcntl
def flock(*_): raise OSError(errno.ENOLCK, "No locks available")
fcntl.flock = flock
"""


def test_killed_update_leaves_model_intact_and_unlocked(trained):
    lock_holder, workers = start_cli_with_workers("update", "--label", "news")
    reader_status, _, _ = wait_for_process(start_cli("predict", "--text", "readers never wait"))
    assert reader_status == 0
    blocked_update = start_cli("update", "--text", "next", "--label", "news")

    lock_holder.kill()

    assert wait_for_process(blocked_update) == SILENT_SUCCESS
    assert mnbcli.load("model.joblib").documents == 61
    wait_until(lambda: are_terminated(workers))


def test_concurrent_updates_are_all_applied(trained):
    updates = [
        start_cli("update", "--text", f"word{index}", "--label", "news") for index in range(20)
    ]

    # The model must be loadable at any time while the writers replace it.
    observed_document_counts = set()
    while any(update.poll() is None for update in updates):
        observed_document_counts.add(mnbcli.load("model.joblib").documents)
        time.sleep(0.01)

    assert [wait_for_process(update) for update in updates] == [SILENT_SUCCESS] * 20
    assert mnbcli.load("model.joblib").documents == 80
    assert observed_document_counts <= set(range(60, 81))


def test_fallback_lock_serializes_writers_after_its_holder_is_killed(trained):
    lock_holder = start_patched_cli(DISABLE_FLOCK, "update", "--label", "news")
    wait_until(lambda: os.path.exists(".model.joblib.locked"))
    updates = [
        start_patched_cli(DISABLE_FLOCK, "update", "--text", f"w{index}", "--label", "news")
        for index in range(8)
    ]

    lock_holder.kill()
    lock_holder.wait()

    assert [wait_for_process(update) for update in updates] == [SILENT_SUCCESS] * 8
    assert mnbcli.load("model.joblib").documents == 68
    assert os.listdir() == ["model.joblib"]


def test_update_does_not_lock_the_model_file_itself(trained):
    """On a file system with mandatory locks, readers could not open a locked model."""
    process, _ = start_cli_with_workers("update", "--label", "news")

    with open("model.joblib", "rb") as model_file:
        fcntl.flock(model_file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    status, _, _ = wait_for_process(process)
    assert status == 0
