"""The task function, which is the same in this process, in a fork and on a Dask worker."""

import threading
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from mnbcli.utils.errors import MnbError

# The result for each block, and the runner's total or None.
type TaskResult = tuple[list[Any], Any]
# An immutable job description, which can be copied to any worker. Calling it creates a runner: a
# callable that processes one block, and whose method `get_total` returns what it has accumulated.
type RunnerFactory = Callable[[], Any]

# Each thread reuses its runner for the tasks of one job.
_runner_caches: WeakKeyDictionary[RunnerFactory, threading.local] = WeakKeyDictionary()


def run_task(runner_factory: RunnerFactory, blocks: Sequence[Any], is_final: bool) -> TaskResult:
    """Return the result for each of `blocks` and, if `is_final`, the runner's total.

    An `MnbError` ends the task and is returned as the result of its block. The error reported is
    therefore the first in input order, regardless of which worker failed first.
    """
    runner_cache = vars(_runner_caches.setdefault(runner_factory, threading.local()))
    runner = runner_cache.pop("runner", None) or runner_factory()
    results: list[Any] = []
    try:
        for block in blocks:
            if isinstance(block, MnbError):
                raise block
            results.append(runner(block))
        if is_final:
            return results, runner.get_total()
    except MnbError as error:
        return [*results, error], None
    runner_cache["runner"] = runner
    return results, None
