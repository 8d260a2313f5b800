"""An order-preserving parallel map over input blocks, with a bounded number of pending tasks."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain, islice, takewhile
from typing import Any, NamedTuple, Protocol

from mnbcli.utils.errors import MnbError
from mnbcli.utils.parallel.tasks import RunnerFactory, TaskResult, run_task
from mnbcli.utils.parallel.threads import set_thread_limit
lazy from mnbcli.utils.parallel.dask_executor import DaskExecutor
lazy from mnbcli.utils.parallel.fork_pool import ForkPool

# Processing fewer blocks than this takes less time than starting the workers.
MIN_PARALLEL_BLOCKS = 5
_MIN_BLOCKS_FOR_RUNNING_POOL = 2
_MAX_DEFAULT_PROCESSES = 4


class ParallelConfig(NamedTuple):
    """Where tasks run: in local processes, or on the Dask cluster at `scheduler_address`."""

    job_count: int | None = None
    scheduler_address: str | None = None
    pre_fork_hook: Callable[[], object] = lambda: None  # initializes state that the workers inherit

    @property
    def process_count(self) -> int:
        """The number of local processes: `job_count`, or a default from the CPU count."""
        if self.job_count is not None:
            return self.job_count
        return min(_MAX_DEFAULT_PROCESSES, os.process_cpu_count() or 1)


class Executor(Protocol):
    """A set of workers that call `run_task` with one `RunnerFactory`."""

    blocks_per_task: int
    max_pending_tasks: int

    def submit_task(self, blocks: list[Any]) -> Callable[[], TaskResult]:
        """Start a task, and return a function that waits for its result."""

    def collect_totals(self) -> Iterable[TaskResult]:
        """Return the totals that the workers still hold, after all tasks have finished."""

    def close(self) -> None:
        """Release the workers."""


def map_blocks[Block](
    runner_factory: RunnerFactory,
    blocks: Iterable[Block | None],
    config: ParallelConfig,
    on_total: Callable[[Any], None] | None = None,
) -> Iterator[tuple[Block, Any]]:
    """Yield (block, result) for each of `blocks`, in input order.

    A None in `blocks` is a flush marker: all pending results are yielded before reading continues.
    `on_total` is called with each total that a runner accumulated. Aggregation needs no
    intermediate results, so flush markers are ignored if it is passed.
    """
    if on_total is not None:
        blocks = (block for block in blocks if block is not None)
    pending_blocks: deque[Any] = deque()

    def track_blocks(new_blocks: Iterable[Any]) -> Iterator[Any]:
        for block in new_blocks:
            pending_blocks.append(block)
            yield block

    def unpack_results(task_results: Iterable[TaskResult]) -> Iterator[tuple[Block, Any]]:
        for block_results, total in task_results:
            for result in block_results:
                if isinstance(result, MnbError):
                    raise result
                yield pending_blocks.popleft(), result
            if total is not None and on_total is not None:
                on_total(total)

    with ExitStack() as stack:
        executor: Executor | None = None
        if config.scheduler_address:
            executor = _open_executor(runner_factory, config, stack)
        stream = _defer_read_error(blocks)
        for first_block in stream:
            if first_block is None:
                continue
            # A segment is the blocks up to the next flush marker.
            remaining_blocks = takewhile(lambda block: block is not None, stream)
            segment = track_blocks(chain([first_block], remaining_blocks))
            if config.process_count > 1 and not config.scheduler_address:
                min_blocks = _MIN_BLOCKS_FOR_RUNNING_POOL if executor else MIN_PARALLEL_BLOCKS
                lookahead = list(islice(segment, min_blocks))
                segment = chain(lookahead, segment)
                is_parallel = len(lookahead) == min_blocks
            else:
                is_parallel = executor is not None
            if is_parallel:
                executor = executor or _open_executor(runner_factory, config, stack)
                yield from unpack_results(_run_tasks_in_order(executor, segment))
            else:
                yield from unpack_results(
                    run_task(runner_factory, [block], is_final=False) for block in segment
                )
        if on_total is None:
            return
        if executor:
            yield from unpack_results(executor.collect_totals())
        else:
            yield from unpack_results([run_task(runner_factory, [], is_final=True)])


def _run_tasks_in_order(executor: Executor, blocks: Iterator[Any]) -> Iterator[TaskResult]:
    """Submit `blocks` as tasks, and yield the results in submission order."""
    result_getters: deque[Callable[[], TaskResult]] = deque()
    while task_blocks := list(islice(blocks, executor.blocks_per_task)):
        result_getters.append(executor.submit_task(task_blocks))
        if len(result_getters) >= executor.max_pending_tasks:
            yield result_getters.popleft()()
    while result_getters:
        yield result_getters.popleft()()


def _open_executor(
    runner_factory: RunnerFactory, config: ParallelConfig, stack: ExitStack
) -> Executor:
    """Start the executor that `config` selects. `stack` closes it."""
    if config.scheduler_address:
        return stack.enter_context(closing(DaskExecutor(runner_factory, config.scheduler_address)))
    with set_thread_limit(config.process_count):
        config.pre_fork_hook()
    return stack.enter_context(closing(ForkPool(runner_factory, config.process_count)))


def _defer_read_error(blocks: Iterable[Any]) -> Iterator[Any]:
    """Yield `blocks`, and then any `MnbError` that reading them raised.

    Reading runs ahead of processing, so its error must be queued behind the earlier blocks.
    """
    try:
        yield from blocks
    except MnbError as error:
        yield error
