"""An executor that runs tasks on an existing Dask cluster."""

import logging
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

lazy from distributed import Client

from mnbcli import __version__
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_option
from mnbcli.utils.parallel.tasks import RunnerFactory, TaskResult, run_task

_CONNECT_TIMEOUT_SECONDS = 5
_CLOSE_TIMEOUT_SECONDS = 1
# Including connecting and closing, a stalled cluster fails the run within a minute.
_TASK_TIMEOUT_SECONDS = 55
_WORKER_POLL_INTERVAL_SECONDS = 0.1
_PENDING_TASKS_PER_THREAD = 4
_MAX_PENDING_TASKS = 32
# This is source code because a worker without mnbcli could not unpickle a function from it.
_VERSION_EXPRESSION = (
    "__import__('importlib.util').util.find_spec('mnbcli') and "
    "getattr(__import__('mnbcli'), '__version__', None)"
)
_CONNECT_FAILURE = "is not responding. Check the address, and start `dask scheduler`"
_STARTUP_FAILURE = "failed to start the job. Check its log"
_TASK_FAILURE = "failed to complete a task. Check its log, and retry"


class DaskExecutor:
    """An `Executor` for the Dask scheduler at `address`.

    Dask may rerun a lost task on another worker, so every task returns its own total.
    """

    blocks_per_task = 8

    def __init__(self, runner_factory: RunnerFactory, address: str) -> None:
        if find_spec("distributed") is None:
            problem = f"{format_option('scheduler')} requires Dask (mnbcli's extra `cluster`)."
            raise MnbError(problem, "Install it with: pip install 'dask[distributed]'")
        self._address = address
        # Dask logs transient failures with tracebacks. Fatal ones are also raised as exceptions.
        logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)
        with self._translate_errors(_CONNECT_FAILURE):
            create_client = partial(
                Client, address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
            self._client = _call_with_timeout(create_client, _CONNECT_TIMEOUT_SECONDS + 1)
        try:
            with self._translate_errors(_STARTUP_FAILURE):
                thread_count = _call_with_timeout(self._check_workers, 3 * _CONNECT_TIMEOUT_SECONDS)
                # Dask can recompute the lost result of a task, but not data sent with `scatter`.
                self._factory_future = self._client.submit(lambda: runner_factory, pure=False)
        except BaseException:
            self.close()
            raise
        self.max_pending_tasks = min(_PENDING_TASKS_PER_THREAD * thread_count, _MAX_PENDING_TASKS)

    def submit_task(self, blocks: list[Any]) -> Callable[[], TaskResult]:
        """Start a task, and return a function that waits for its result."""
        with self._translate_errors(_TASK_FAILURE):
            # Dask does not search the arguments of a `partial` for its own keys.
            task = partial(run_task, blocks=blocks, is_final=True)
            future = self._client.submit(task, self._factory_future, pure=False)
        return partial(self._wait_for_result, future)

    def collect_totals(self) -> Iterable[TaskResult]:
        """Return nothing, because every task has already returned its total."""
        return ()

    def close(self) -> None:
        """Disconnect from the scheduler, ignoring errors."""
        with suppress(Exception):
            _call_with_timeout(self._client.close, _CLOSE_TIMEOUT_SECONDS)

    def _wait_for_result(self, future: Any) -> TaskResult:
        with self._translate_errors(_TASK_FAILURE):
            return _call_with_timeout(future.result, _TASK_TIMEOUT_SECONDS)

    def _check_workers(self) -> int:
        """Wait for workers, check their mnbcli version, and return their total thread count."""
        deadline = time.monotonic() + _CONNECT_TIMEOUT_SECONDS
        while not (thread_count := sum(self._client.nthreads().values())):
            if time.monotonic() > deadline:
                hint = f"Start a worker with: dask worker {self._address}"
                raise MnbError(f"The Dask scheduler at {self._address} has no workers.", hint)
            time.sleep(_WORKER_POLL_INTERVAL_SECONDS)
        for worker_address, version in self._client.run(eval, _VERSION_EXPRESSION, {}).items():
            if version != __version__:
                mismatch = f"has mnbcli {version}" if version else "does not have mnbcli"
                hint = f"Install mnbcli {__version__} on every worker."
                raise MnbError(f"The Dask worker at {worker_address} {mismatch}.", hint)
        return thread_count

    @contextmanager
    def _translate_errors(self, failure: str) -> Iterator[None]:
        """Suppress warnings, and convert Dask's exceptions to an `MnbError` about `failure`."""
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except MnbError:
            raise
        except Exception as error:
            cause = type(error).__name__
            raise MnbError(f"The Dask cluster at {self._address} {failure} ({cause}).") from None


def _call_with_timeout(function: Callable[[], Any], timeout_seconds: float) -> Any:
    """Call `function` in a daemon thread, and return its result or raise `TimeoutError`.

    Dask's own timeouts do not cover a peer that accepts a connection and never responds.
    """
    future: Future[Any] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, daemon=True).start()
    return future.result(timeout_seconds)
