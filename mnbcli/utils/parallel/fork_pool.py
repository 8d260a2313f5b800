"""An executor that runs tasks in forked processes.

A fork starts in a millisecond and inherits the model. `ProcessPoolExecutor` made training 7 to 10%
slower (110 MB, two cores), and hangs if a worker is killed while it sends a result.
"""

import os
import pickle
import selectors
import signal
import socket
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from mnbcli.utils.arrays import reserve_huge_pages
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_option
from mnbcli.utils.parallel.tasks import RunnerFactory, TaskResult, run_task
from mnbcli.utils.signals import STOP_SIGNALS

_PENDING_TASKS_PER_PROCESS = 3
_SEND_BUFFER_BYTES = 2**21

type _Task = tuple[list[Any], bool]  # the `blocks` and `is_final` arguments of `run_task`
type _ResultSlot = list[TaskResult | Exception]  # empty until the task finishes


class ForkPool:
    """An `Executor` whose workers run one task at a time, driven from the calling thread."""

    blocks_per_task = 1

    def __init__(self, runner_factory: RunnerFactory, process_count: int) -> None:
        # Create the runner before forking, so that every worker inherits it.
        run_task(runner_factory, [], is_final=False)
        self.max_pending_tasks = _PENDING_TASKS_PER_PROCESS * process_count
        self._sockets_by_pid: dict[int, socket.socket] = {}
        self._task_queue: deque[tuple[_Task, _ResultSlot]] = deque()
        # The sockets of busy workers are registered, each with the slot for its result.
        self._selector = selectors.PollSelector()
        try:
            for _ in range(process_count):
                self._start_worker(runner_factory)
        except BaseException:
            self.close()
            raise

    def submit_task(self, blocks: list[Any]) -> Callable[[], TaskResult]:
        """Queue a task, and return a function that waits for its result."""
        slot: _ResultSlot = []
        self._task_queue.append(((blocks, False), slot))
        self._poll_workers(timeout=0)
        return partial(self._wait_for_result, slot)

    def collect_totals(self) -> Iterable[TaskResult]:
        """Return each worker's total. All must be idle, so that each receives one final task."""
        slots: list[_ResultSlot] = [[] for _ in self._sockets_by_pid]
        self._task_queue.extend((([], True), slot) for slot in slots)
        return map(self._wait_for_result, slots)

    def close(self) -> None:
        """Kill and reap the workers."""
        for pid, worker_socket in self._sockets_by_pid.items():
            worker_socket.close()
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        while self._sockets_by_pid:
            pid, _ = self._sockets_by_pid.popitem()
            # If SIGCHLD is ignored, the kernel has already reaped the process.
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)

    def _wait_for_result(self, slot: _ResultSlot) -> TaskResult:
        while not slot:
            self._poll_workers(timeout=None)
        result = slot[0]
        if isinstance(result, Exception):
            raise result
        return result

    def _poll_workers(self, timeout: float | None) -> None:
        """Receive the results that arrive within `timeout` seconds, then dispatch queued tasks."""
        try:
            if self._selector.get_map():
                for key, _ in self._selector.select(timeout):
                    self._selector.unregister(key.fileobj)
                    key.data.append(_receive_message(key.fd))
            for worker_socket in self._sockets_by_pid.values():
                if self._task_queue and worker_socket not in self._selector.get_map():
                    task, slot = self._task_queue.popleft()
                    self._selector.register(worker_socket, selectors.EVENT_READ, slot)
                    _send_message(task, worker_socket.fileno())
        except EOFError, OSError, pickle.UnpicklingError:
            hint = f"Retry with {format_option('jobs', '1')}."
            raise MnbError(
                "A worker process died, possibly because it ran out of memory.", hint
            ) from None

    def _start_worker(self, runner_factory: RunnerFactory) -> None:
        parent_socket, child_socket = socket.socketpair()
        for endpoint in (parent_socket, child_socket):
            # The larger buffer is only an optimization, and some systems reject it.
            with suppress(OSError):
                endpoint.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        # A signal between forking and recording the pid would leak the worker.
        signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            # Python warns if other threads exist. BLAS and Arrow have their own fork handlers, and
            # a program with threads of its own is forked only if it requests that.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                pid = os.fork()
            if pid == 0:
                for inherited_socket in (parent_socket, *self._sockets_by_pid.values()):
                    inherited_socket.close()
                _run_worker(child_socket.fileno(), runner_factory, signal_mask)
            self._sockets_by_pid[pid] = parent_socket
        finally:
            child_socket.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)


def _run_worker(
    descriptor: int, runner_factory: RunnerFactory, signal_mask: Iterable[int]
) -> NoReturn:
    """Run tasks until the final one, or until the parent closes the socket or dies."""
    try:
        for signal_number in STOP_SIGNALS:
            handler = signal.SIG_DFL if signal_number == signal.SIGTERM else signal.SIG_IGN
            signal.signal(signal_number, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
        reserve_huge_pages()
        is_final = False
        while not is_final:
            blocks, is_final = _receive_message(descriptor)
            result: TaskResult | Exception
            try:
                result = run_task(runner_factory, blocks, is_final)
            except Exception as error:
                result = error
            _send_message(result, descriptor)
    finally:
        os._exit(0)


def _send_message(message: object, descriptor: int) -> None:
    with open(descriptor, "wb", closefd=False) as file:
        pickle.dump(message, file, pickle.HIGHEST_PROTOCOL)


def _receive_message(descriptor: int) -> Any:
    # At most one message is in transit, so the read buffer cannot consume part of the next.
    with open(descriptor, "rb", closefd=False) as file:
        return pickle.load(file)
