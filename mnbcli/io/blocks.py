"""Blocks of unparsed input, which any worker can parse into a batch, and their validation."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mnbcli.features.batch import EMPTY_COLUMN_NAMES, Batch, ColumnNames, RowError
from mnbcli.features.labels import LabelCell
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.io.errors import make_document_too_large_error
from mnbcli.utils import limits
from mnbcli.utils.errors import ArgumentTypeError

TARGET_BLOCK_BYTES = 2**20
MAX_BLOCK_ROWS = 2**15
# The number of strings that are taken from an iterator between checks of the block size.
_STRING_CHUNK_SIZE = 32


class Block(NamedTuple):
    """Unparsed rows and the function that parses them.

    Attributes:
        parser: Called with `data` and `first_line_number`. It must be picklable.
        id_prefix: The text before the row number in a default document id.
        is_source_start: Row numbering restarts at this block.
        progress_fraction: The fraction of the input read so far, if its size is known.
    """

    parser: Callable[[Any, int], Batch]
    data: Any
    first_line_number: int = 1
    id_prefix: str = ""
    is_source_start: bool = False
    column_names: ColumnNames = EMPTY_COLUMN_NAMES
    passthrough_names: tuple[str, ...] = ()
    progress_fraction: float | None = None

    def parse_batch(self) -> Batch:
        """Parse the block into a batch."""
        batch = self.parser(self.data, self.first_line_number)
        return batch._replace(id_prefix=self.id_prefix, passthrough_names=self.passthrough_names)


def validate_document_sizes(texts: TextBuffer, get_location: Callable[[int], str]) -> TextBuffer:
    """Return `texts`, or raise if a document exceeds `limits.MAX_DOCUMENT_BYTES`.

    `get_location` maps a row index to its location in the input.
    """
    if len(texts.data) > limits.MAX_DOCUMENT_BYTES:
        document_sizes = np.diff(texts.offsets[:: texts.column_count]) - texts.column_count
        is_too_large = document_sizes > limits.MAX_DOCUMENT_BYTES
        if is_too_large.any():
            raise make_document_too_large_error(get_location(int(is_too_large.argmax())))
    return texts


def raise_on_invalid_rows(row_errors: Sequence[RowError], skip_bad: bool) -> Sequence[RowError]:
    """Raise the error of the first invalid row; with `skip_bad`, return one per row, sorted."""
    sorted_errors = sorted(dict(row_errors).items())
    if sorted_errors and not skip_bad:
        _, first_error = sorted_errors[0]
        raise first_error
    return sorted_errors


def iter_string_blocks(
    texts: Iterable[str], labels: Iterator[LabelCell] | None, max_rows: int = MAX_BLOCK_ROWS
) -> Iterator[Block]:
    """Yield blocks of in-memory documents, as from --text or the API."""
    text_iterator = iter(texts)
    row_count = 0
    while block_texts := list(islice(text_iterator, min(max_rows, _STRING_CHUNK_SIZE))):
        character_count = _count_characters(block_texts, row_count)
        while character_count < TARGET_BLOCK_BYTES:
            chunk_size = min(max_rows - len(block_texts), _STRING_CHUNK_SIZE)
            chunk = list(islice(text_iterator, chunk_size))
            if not chunk:
                break
            character_count += _count_characters(chunk, row_count + len(block_texts))
            block_texts += chunk
        block_labels = None if labels is None else list(islice(labels, len(block_texts)))
        yield Block(_parse_strings, (block_texts, block_labels))
        row_count += len(block_texts)


def _parse_strings(
    data: tuple[Sequence[str], Sequence[LabelCell] | None], first_line_number: int
) -> Batch:
    texts, labels = data
    documents = validate_document_sizes(TextBuffer.from_strings(texts), lambda _: "Input text")
    return Batch(documents, labels)


def _count_characters(texts: list[str], first_row_index: int) -> int:
    """Return the total length of `texts`. Raise ArgumentTypeError if one is not a string."""
    try:
        return sum(map(str.__len__, texts))
    except TypeError:
        row_index, value = next(
            (index, text)
            for index, text in enumerate(texts, first_row_index)
            if not isinstance(text, str)
        )
        raise ArgumentTypeError(
            f"Row {row_index} (from 0): a text must be a string, got {value!r:.40}.",
            "Pass an empty string for a missing text.",
        ) from None
