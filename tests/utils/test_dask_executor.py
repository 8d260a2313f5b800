"""`--scheduler` with a real Dask scheduler and worker processes on the loopback interface."""

import os
import signal
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
lazy from distributed import Client

from benchmarks.cluster import run_local_cluster
from mnbcli.utils.parallel import dask_executor
from mnbcli.utils.parallel.dask_executor import DaskExecutor
from tests.helpers import (
    SAMPLE_DATA_DIRECTORY,
    load_samples,
    make_csv,
    start_cli,
    wait_for_process,
    write_file,
)

ARTICLES_PATH = SAMPLE_DATA_DIRECTORY / "articles.csv"


@pytest.fixture(scope="module")
def get_shared_cluster():
    """Yield a function that returns the address and the worker processes of a two-worker cluster.

    The cluster is reused until a test removes a worker from the list.
    """
    address = None
    workers = []

    def get_cluster():
        nonlocal address, workers
        if len(workers) < 2:
            stack.close()
            address, workers = stack.enter_context(run_local_cluster(2))
        return address, workers

    with ExitStack() as stack:
        yield get_cluster


def run_subcommands(cli, *options):
    """Run each parallel subcommand, and return its output and the model file that it leaves."""
    commands = ["train", "--tune"], ["train"], ["update"], ["predict"], ["evaluate"], ["report"]
    results = []
    for command in commands:
        result = cli(*command, ARTICLES_PATH, *options)
        results.append((result, Path("model.joblib").read_bytes()))
    return results


def get_pid_of_worker_with_model(address):
    """Return the process id of a worker that stores a task result: the model, if it is idle."""
    with Client(address, set_as_default=False) as client:
        worker_address = next(worker for worker, keys in client.has_what().items() if keys)
        return client.run(os.getpid, workers=[worker_address])[worker_address]


def test_cluster_output_equals_local_output(cli, get_shared_cluster, tiny_blocks, monkeypatch):
    address, _ = get_shared_cluster()
    monkeypatch.setattr("mnbcli.workflows.counting._MAX_UNMERGED_NONZEROS", 0)
    monkeypatch.setattr(DaskExecutor, "blocks_per_task", 3)
    assert run_subcommands(cli, "--scheduler", address) == run_subcommands(cli)


def test_cluster_reports_a_bad_row_like_a_local_run(cli, get_shared_cluster, tiny_blocks):
    address, _ = get_shared_cluster()
    path = write_file("a.csv", make_csv([*load_samples(), ("x",)]))
    assert cli("train", path, "--scheduler", address, status=1) == cli("train", path, status=1)


def test_worker_death_yields_the_correct_model_or_an_error(
    cli, get_shared_cluster, tiny_blocks, monkeypatch
):
    address, workers = get_shared_cluster()
    path = write_file("a.csv", make_csv(load_samples() * 10))
    cli("train", path, "-o", "local")
    submit_task = DaskExecutor.submit_task

    def kill_worker_at_tenth_task(executor, blocks):
        executor.submitted_count = getattr(executor, "submitted_count", 0) + 1
        if executor.submitted_count == 10:
            workers.pop().kill()
        return submit_task(executor, blocks)

    monkeypatch.setattr(DaskExecutor, "submit_task", kill_worker_at_tenth_task)

    # The second worker reruns the tasks of the first.
    cli("train", path, "--scheduler", address)
    assert Path("model.joblib").read_bytes() == Path("local").read_bytes()

    # The last worker is killed.
    monkeypatch.setattr(dask_executor, "_TASK_TIMEOUT_SECONDS", 2)
    result = cli("train", path, "--scheduler", address, "-o", "none", status=1)
    assert "failed to complete a task" in result.err
    assert not Path("none").exists()

    monkeypatch.setattr(dask_executor, "_CONNECT_TIMEOUT_SECONDS", 1)
    assert "no workers" in cli("train", path, "--scheduler", address, status=1).err


@pytest.mark.parametrize(
    ("worker_setup", "expected_message"),
    [
        ("import sys; sys.modules['mnbcli'] = None", "does not have mnbcli"),
        ("import mnbcli; mnbcli.__version__ = '9.9'", "has mnbcli 9.9"),
    ],
    ids=["not-installed", "other-version"],
)
def test_worker_without_the_same_mnbcli_version_is_rejected(cli, worker_setup, expected_message):
    with run_local_cluster(1, worker_setup) as (address, _):
        result = cli("train", ARTICLES_PATH, "--scheduler", address, status=1)
    assert expected_message in result.err


def test_connection_to_an_unresponsive_scheduler_times_out(cli, monkeypatch):
    monkeypatch.setattr(dask_executor, "_CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as server:
        host, port = server.getsockname()
        result = cli("train", ARTICLES_PATH, "--scheduler", f"{host}:{port}", status=1)
    assert "is not responding" in result.err


def test_error_names_the_extra_if_dask_is_not_installed(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "`cluster`" in cli("train", ARTICLES_PATH, "--scheduler", "unused", status=1).err


def test_predict_recovers_the_model_from_worker_death_while_stdin_is_idle(trained):
    with run_local_cluster(3) as (address, workers):
        workers_by_pid = {worker.pid: worker for worker in workers}
        process = start_cli("predict", "--brief", "--scheduler", address, bufsize=0)
        assert process.stdout.readline().startswith(b"id")
        for _ in range(3):
            process.stdin.write(b"the team won\n")
            assert b"\tsports\t" in process.stdout.readline()
            if len(workers_by_pid) > 1:
                workers_by_pid.pop(get_pid_of_worker_with_model(address)).kill()
        assert wait_for_process(process) == (0, b"", b"")


def test_one_worker_thread_runs_all_tasks_and_a_stalled_scheduler_times_out(
    cli, trained, monkeypatch
):
    expected = cli("predict", ARTICLES_PATH)
    with run_local_cluster(1) as (address, _):
        # A task that ran in this process would fail.
        monkeypatch.setattr("mnbcli.model.model.Model.compute_scores", None)
        assert cli("predict", ARTICLES_PATH, "--scheduler", address) == expected

        with Client(address, set_as_default=False) as client:
            scheduler_pid = client.run_on_scheduler(os.getpid)
        submit_task = DaskExecutor.submit_task

        def stop_scheduler_and_submit(executor, blocks):
            os.kill(scheduler_pid, signal.SIGSTOP)
            return submit_task(executor, blocks)

        monkeypatch.setattr(DaskExecutor, "submit_task", stop_scheduler_and_submit)
        monkeypatch.setattr(dask_executor, "_TASK_TIMEOUT_SECONDS", 1)
        result = cli("predict", ARTICLES_PATH, "--scheduler", address, status=1)
        assert "failed to complete a task" in result.err
