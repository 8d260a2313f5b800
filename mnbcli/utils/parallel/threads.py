"""Multithreading for operations on large arrays, for which numpy and kernels release the GIL."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
lazy from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mnbcli.utils.arrays import Array

_ID_CHUNK_SIZE = 2**16

# A new thread sees the default value, so nested calls are serial.
_thread_limit = ContextVar("thread_limit", default=1)


@contextmanager
def set_thread_limit(max_threads: int) -> Iterator[None]:
    """Allow this module's functions to use `max_threads` threads within the block."""
    token = _thread_limit.set(max_threads)
    try:
        yield
    finally:
        _thread_limit.reset(token)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Return `function(item)` for each item. No thread outlives the call, so forking stays safe."""
    items = list(items)
    thread_count = min(_thread_limit.get(), len(items))
    if thread_count < 2:
        return list(map(function, items))
    pool = ThreadPoolExecutor(thread_count)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def run_in_background[Result](function: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Start `function` in a thread, and yield a function that waits for its result.

    If the thread limit is 1, yield `function` itself.
    """
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(function).result if _thread_limit.get() > 1 else function


def map_id_chunks(function: Callable[[Array], Array], ids: Array) -> Array:
    """Return `function(ids)`, computed in parallel chunks. It must return one value per id."""
    chunks = np.array_split(ids, len(ids) // _ID_CHUNK_SIZE + 1)
    return np.concatenate(map_in_threads(function, chunks))
