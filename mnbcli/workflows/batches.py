"""Applying a function to every batch of the input, with progress reports and input warnings.

A block is a chunk of raw input. A worker parses it into a batch of documents.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

from mnbcli.features.batch import Batch, InputKind
from mnbcli.features.label_sets import infer_label_config
from mnbcli.features.labels import LabelConfig
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.io.blocks import MAX_BLOCK_ROWS, Block
from mnbcli.utils.errors import MnbError, WarningCallback
from mnbcli.utils.message_format import format_count, format_option
from mnbcli.utils.parallel.executor import ParallelConfig, map_blocks
from mnbcli.utils.parallel.threads import set_thread_limit

# None in the stream requests all pending results before more input is read.
type BlockStream = Iterable[Block | None]
# Opens the input, given the maximum number of rows per block.
type BlockStreamFactory = Callable[[int], BlockStream]
# Converts the value that a workflow computed for a batch to the caller's result, in the worker.
type BatchFormatter[Value, Result] = Callable[[Value, Batch], Result]

_MAX_REPORTED_ROW_ERRORS = 100
_MAX_VALUES_PER_BATCH = 2**18
_MAX_FITTING_THREADS = 4


def discard_message(message: str) -> None:
    """A `WarningCallback` that does nothing."""


def _discard_progress(description: str, fraction: float | None) -> None:
    pass


class WorkflowContext(NamedTuple):
    """The parallelism of a workflow, and the callbacks that receive its messages."""

    workers: ParallelConfig
    warn: WarningCallback
    # Receives a description of the current step, and its completed fraction if that is known.
    report_progress: Callable[[str, float | None], None] = _discard_progress
    log_info: WarningCallback = discard_message  # for messages that only an interactive user needs

    def enable_threads(self) -> AbstractContextManager[None]:
        """Return a context manager within which fitting may use one thread per worker."""
        return set_thread_limit(min(self.workers.process_count, _MAX_FITTING_THREADS))

    def add_prefork_hook(self, hook: Callable[[], object]) -> WorkflowContext:
        """Return a context that calls `hook` before forking, so that workers share its effects."""
        return self._replace(workers=self.workers._replace(pre_fork_hook=hook))

    def disable_workers(self) -> WorkflowContext:
        """Return a context that processes every block in this process."""
        return self._replace(workers=ParallelConfig(1))

    def suppress_warnings(self) -> WorkflowContext:
        """Return a context that discards warnings."""
        return self._replace(warn=discard_message)


class BatchAccumulator[Result, Total](Protocol):
    """A batch function that also keeps a running total in its worker."""

    def __call__(self, batch: Batch) -> Result:
        """Add `batch` to the total, and return its own result."""

    def get_total(self) -> Total:
        """Return the total of the batches so far. The accumulator is not used afterwards."""


class InputPreview(NamedTuple):
    """A summary of the first blocks of an input. The counts are 0 unless it is plain text."""

    input_kind: InputKind
    text_byte_count: int
    document_count: int


def compute_max_block_rows(values_per_row: int) -> int:
    """Return the row limit that keeps a block's results within `_MAX_VALUES_PER_BATCH` values."""
    return max(1, min(MAX_BLOCK_ROWS, _MAX_VALUES_PER_BATCH // values_per_row))


def map_batches[Result](
    create_batch_function: Callable[[], Callable[[Batch], Result]],
    blocks: BlockStream,
    context: WorkflowContext,
) -> Iterator[tuple[int, Result]]:
    """Yield the first row number and the result of each batch, in input order.

    Each worker calls `create_batch_function` once. Row numbers start from 1 in each source.
    """
    create_runner = partial(_BlockRunner, create_batch_function)
    return _unpack_results(map_blocks(create_runner, blocks, context.workers), context)


def accumulate_batches[Result, Total](
    create_accumulator: Callable[[], BatchAccumulator[Result, Total]],
    blocks: BlockStream,
    context: WorkflowContext,
    on_total: Callable[[Total], None],
) -> Iterator[tuple[int, Result]]:
    """Yield what `map_batches` does, and pass the total of each accumulator to `on_total`.

    There is one accumulator per worker, or per task on a cluster.
    """
    create_runner = partial(_AccumulatingBlockRunner, create_accumulator)
    return _unpack_results(map_blocks(create_runner, blocks, context.workers, on_total), context)


def load_batches(blocks: BlockStream, context: WorkflowContext) -> list[tuple[int, Batch]]:
    """Parse all of `blocks` in this process, and return each batch after its first row number."""
    return list(map_batches(lambda: lambda batch: batch, blocks, context.disable_workers()))


def peek_input(blocks: BlockStream, min_text_bytes: int = 0) -> tuple[BlockStream, InputPreview]:
    """Return an equivalent of `blocks`, and a preview that reads past `min_text_bytes` of text."""
    remaining_blocks = iter(blocks)
    peeked_blocks = []
    text_byte_count = 0
    document_count = 0
    for block in filter(None, remaining_blocks):
        peeked_blocks.append(block)
        documents = block.parse_batch().documents
        if not isinstance(documents, TextBuffer):
            return chain(peeked_blocks, remaining_blocks), InputPreview("counts", 0, 0)
        if documents.header_fields:
            return chain(peeked_blocks, remaining_blocks), InputPreview("mail", 0, 0)
        text_byte_count += len(documents.data) - len(documents.ends)
        document_count += documents.document_count
        if text_byte_count > min_text_bytes:
            break
    preview = InputPreview("text", text_byte_count, document_count)
    return chain(peeked_blocks, remaining_blocks), preview


def peek_label_config(
    blocks: BlockStream, label_config: LabelConfig
) -> tuple[BlockStream, LabelConfig]:
    """Return an equivalent of `blocks`, and `label_config` as inferred from the first block.

    Only a multi-label configuration has anything to infer.
    """
    if not label_config.is_multi_label:
        return blocks, label_config
    remaining_blocks = iter(blocks)
    peeked_blocks = list(islice(filter(None, remaining_blocks), 1))
    cells = {cell for block in peeked_blocks for cell in block.parse_batch().mask_labels()}
    return chain(peeked_blocks, remaining_blocks), infer_label_config(label_config, cells)


class _BlockResult(NamedTuple):
    """What a worker returns for one block."""

    row_count: int
    row_errors: list[MnbError]
    warning: str | None
    batch_result: Any


class _BlockRunner:
    """The executor's runner in one worker: it parses each block and applies a batch function."""

    def __init__(self, create_batch_function: Callable[[], Callable[[Batch], Any]]) -> None:
        self._process_batch = create_batch_function()

    def __call__(self, block: Block) -> _BlockResult:
        batch = block.parse_batch()
        return _BlockResult(
            row_count=batch.row_count,
            row_errors=[error for _, error in batch.row_errors],
            warning=batch.warning,
            batch_result=self._process_batch(batch),
        )

    def get_total(self) -> Any:
        """Return None, which the executor interprets as no total."""
        return None


class _AccumulatingBlockRunner(_BlockRunner):
    """A runner that also returns the total of its `BatchAccumulator`."""

    def __init__(self, create_accumulator: Callable[[], BatchAccumulator[Any, Any]]) -> None:
        self._accumulator = create_accumulator()
        self._process_batch = self._accumulator

    def get_total(self) -> Any:
        return self._accumulator.get_total()


def _unpack_results(
    block_results: Iterable[tuple[Block, _BlockResult]], context: WorkflowContext
) -> Iterator[tuple[int, Any]]:
    """Yield each batch result after its first row number, and report progress and invalid rows."""
    row_count = 0
    invalid_row_count = 0
    first_row_number = 1
    for block, result in block_results:
        reportable_count = max(0, _MAX_REPORTED_ROW_ERRORS - invalid_row_count)
        for error in result.row_errors[:reportable_count]:
            context.warn(f"Skipped {error.message_template}")
        if result.warning:
            context.warn(result.warning)
        if block.is_source_start:
            first_row_number = 1
        yield first_row_number, result.batch_result
        first_row_number += result.row_count
        row_count += result.row_count
        invalid_row_count += len(result.row_errors)
        context.report_progress(f"{row_count:,} documents", block.progress_fraction)
    if row_count and invalid_row_count == row_count:
        raise MnbError(
            "Every row is invalid.",
            f"Check {format_option('input_format')}, {format_option('delimiter')} and "
            f"{format_option('encoding')}.",
        )
    if invalid_row_count > 1:
        context.warn(f"Skipped {format_count(invalid_row_count, 'invalid row')} of {row_count:,}.")
