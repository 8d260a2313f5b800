"""Splitting of a stream into blocks of complete rows, which workers can parse independently."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mnbcli.io import blocks
from mnbcli.io.errors import format_location, make_document_too_large_error
from mnbcli.io.schema import InputSchema
from mnbcli.io.text_stream import InputStream, TextStream
from mnbcli.utils import limits
from mnbcli.utils.errors import WarningCallback
from mnbcli.utils.message_format import format_option
lazy from mnbcli.kernels.byte_scanning import count_byte, count_line_ends

# The timeout for more data from a pipe is proportional to the data already buffered, so a single
# line is processed almost immediately, while bulk input fills whole blocks.
_TIMEOUT_SECONDS_PER_BYTE = 5e-8
_MIN_BLOCK_BYTES = 2**10
_MIN_READ_BYTES = 2**12
_CHUNK_BYTES = 2**16


class RowBoundaryFinder(NamedTuple):
    """The format-specific functions that locate row boundaries.

    Attributes:
        find_last_row_end: Returns the end offset of the last complete row, or 0.
        count_lines: Returns the number of lines in a block.
        unterminated_row_hint: The hint for a row that exceeds the size limit.
    """

    find_last_row_end: Callable[[bytes], int]
    count_lines: Callable[[bytes], int]
    unterminated_row_hint: str


class BlockReader:
    """A buffer over a stream, from which lines and blocks are consumed.

    Attributes:
        buffer: The bytes that have been read but not consumed.
        line_number: The number, from 1, of the first line in `buffer`.
        is_at_eof: The stream has ended; `buffer` may still hold data.
    """

    def __init__(self, stream: InputStream) -> None:
        self.stream = stream
        self.buffer = b""
        self.line_number = 1
        self.is_at_eof = False

    @property
    def is_exhausted(self) -> bool:
        """Whether all input has been consumed."""
        return self.is_at_eof and not self.buffer

    def fill_buffer(self, size: int) -> None:
        """Block for one read, then read until `size` bytes are buffered or the input stalls."""
        chunks = [self.buffer]
        buffered_bytes = len(self.buffer)
        while not self.is_at_eof:
            chunk = self.stream.read(max(size - buffered_bytes, _MIN_READ_BYTES))
            chunks.append(chunk)
            buffered_bytes += len(chunk)
            self.is_at_eof = not chunk
            timeout = buffered_bytes * _TIMEOUT_SECONDS_PER_BYTE
            if buffered_bytes >= size or not self.stream.wait_until_readable(timeout):
                break
        self.buffer = b"".join(chunks)

    def fill_until_line_end(self) -> None:
        """Read until one more line is complete, or the input ends."""
        while not self.is_at_eof:
            previous_size = len(self.buffer)
            self.grow_buffer(find_last_line_end(self.buffer))
            if find_last_line_end(self.buffer) >= max(previous_size, 1):
                return

    def grow_buffer(self, last_row_end: int) -> None:
        """Read more data. Raise if the incomplete row after offset `last_row_end` is too large."""
        if len(self.buffer) - last_row_end > limits.MAX_ROW_BYTES:
            line_number = self.line_number + count_line_ends(self.buffer[:last_row_end])
            raise make_document_too_large_error(
                format_location(self.stream.name, line_number), "Check the file's line terminators."
            )
        size = min(2 * len(self.buffer), last_row_end + limits.MAX_ROW_BYTES + 1)
        self.fill_buffer(max(_CHUNK_BYTES, size))

    def peek_prefix(self, size: int) -> bytes:
        """Return at most `size` bytes, left-stripped, blocking only until a line is complete."""
        while (
            not self.is_at_eof and len(self.buffer) < size and not find_last_line_end(self.buffer)
        ):
            self.fill_buffer(size)
        return self.buffer[:size].lstrip()

    def detect_line_terminator(self) -> bytes:
        """Return CR if the buffer has CR and no LF. Otherwise return LF: a CR may be content."""
        if not find_last_line_end(self.buffer):
            self.fill_until_line_end()
        return b"\r" if b"\n" not in self.buffer and b"\r" in self.buffer else b"\n"

    def skip_lines(self, lines: list[bytes], skipped_lines: list[bytes] | None = None) -> None:
        """Consume `lines`, which start the buffer, and append them to `skipped_lines`."""
        if skipped_lines is not None:
            skipped_lines += lines
        self.buffer = self.buffer[sum(map(len, lines)) :]
        self.line_number += len(lines)

    def iter_blocks(
        self, boundary_finder: RowBoundaryFinder, max_rows: int
    ) -> Iterator[tuple[bytes, int] | None]:
        """Yield (data, first line number) for each block, and None before a blocking read.

        The block size adapts so that a block has about `max_rows` lines at most.
        """
        target_size = blocks.TARGET_BLOCK_BYTES
        window_size = target_size  # exceeds `target_size` while a long row is incomplete
        while not self.is_exhausted:
            needs_data = len(self.buffer) < window_size and not self.is_at_eof
            if needs_data and self.stream.wait_until_readable(0):
                self.fill_buffer(window_size)
            window = self.buffer[:window_size]
            is_last_block = self.is_at_eof and len(self.buffer) <= window_size
            block_end = len(window) if is_last_block else boundary_finder.find_last_row_end(window)
            if block_end:
                data = window[:block_end]
                line_count = boundary_finder.count_lines(data)
                if line_count > max_rows and (
                    leading_rows := _take_leading_rows(data, boundary_finder, max_rows / line_count)
                ):
                    data = leading_rows
                    line_count = boundary_finder.count_lines(data)
                    target_size = min(
                        max(2 * len(data), _MIN_BLOCK_BYTES), blocks.TARGET_BLOCK_BYTES
                    )
                elif 2 * line_count < max_rows:
                    target_size = min(2 * target_size, blocks.TARGET_BLOCK_BYTES)
                self.buffer = self.buffer[len(data) :]
                yield data, self.line_number
                self.line_number += line_count
                window_size = target_size
            elif len(window) > limits.MAX_ROW_BYTES:
                location = format_location(self.stream.name, self.line_number)
                raise make_document_too_large_error(location, boundary_finder.unterminated_row_hint)
            elif len(window) == window_size:
                window_size = min(2 * window_size, limits.MAX_ROW_BYTES + 1)
            elif not self.is_at_eof:
                timeout = window_size * _TIMEOUT_SECONDS_PER_BYTE if window else 0.0
                if not self.stream.wait_until_readable(timeout):
                    yield None
                self.fill_buffer(window_size)


class ReaderContext(NamedTuple):
    """The argument of a format's reader: an open source and the settings to read it with."""

    stream: TextStream
    block_reader: BlockReader
    schema: InputSchema
    max_block_rows: int
    warn: WarningCallback


def _take_leading_rows(data: bytes, boundary_finder: RowBoundaryFinder, fraction: float) -> bytes:
    """Return the complete rows in the first `fraction` of `data`, doubled until it holds one."""
    size = int(len(data) * fraction) + 1
    while size < len(data) and not boundary_finder.find_last_row_end(data[:size]):
        size *= 2
    return data[: boundary_finder.find_last_row_end(data[:size])]


def make_line_boundary_finder(terminator: bytes) -> RowBoundaryFinder:
    """Return the boundary finder for rows that end at the single byte `terminator`."""
    return RowBoundaryFinder(
        find_last_row_end=lambda data: data.rfind(terminator) + 1,
        count_lines=lambda data: count_byte(data, terminator[0]),
        unterminated_row_hint="Split the line.",
    )


def find_last_line_end(data: bytes, stop: int | None = None) -> int:
    """Return the offset after the last line terminator in `data[:stop]`, or 0.

    A final CR is ignored, because it may be the first half of a CRLF.
    """
    end = len(data) if stop is None else stop
    after_lf = data.rfind(b"\n", 0, end) + 1
    after_cr = data.rfind(b"\r", after_lf, max(end - 1, 0)) + 1
    return max(after_lf, after_cr)


def read_entire_stream(stream: InputStream, is_mail: bool = False) -> bytes:
    """Return all of `stream` as one document. `is_mail` selects the hint if it is too large."""
    chunks = []
    total_bytes = 0
    while chunk := stream.read(_CHUNK_BYTES):
        chunks.append(chunk)
        total_bytes += len(chunk)
        if total_bytes > limits.MAX_DOCUMENT_BYTES:
            unit = "message" if is_mail else "line"
            format_hint = format_option("input_format", "mbox" if is_mail else "lines")
            hint = f"If it has one document per {unit}, pass {format_hint}."
            raise make_document_too_large_error(stream.name, hint)
    return b"".join(chunks)
