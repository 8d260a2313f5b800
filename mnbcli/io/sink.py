"""Output destinations: stdout, a device, or a file that is replaced atomically."""

import io
import os
import select
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

from mnbcli.io.compression import COMPRESSION_FORMATS, Compressor
from mnbcli.utils import files, signals
from mnbcli.utils.escaping import escape_control_characters
from mnbcli.utils.files import ReadPermission

STDOUT_DESCRIPTOR = 1
# Where a record ends: at a newline, at a newline outside quotes, or at the end of a write.
type RecordFraming = Literal["lines", "csv", "writes"]


class Sink:
    """An unbuffered writer that leaves only complete records after a signal or a write error."""

    def __init__(
        self,
        descriptor: int,
        name: str,
        framing: RecordFraming = "lines",
        compressor: Compressor | None = None,
    ) -> None:
        self.descriptor = descriptor
        self._name = name
        self._compressor = compressor
        self._framing = "writes" if compressor else framing
        self._partial_record_bytes = 0
        self.is_terminal = os.isatty(descriptor)
        try:
            self.is_regular_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        except OSError as error:
            raise files.build_write_error(name, error) from None

    def write(self, records: bytes) -> None:
        """Write `records`, escaping control characters if the sink is a terminal."""
        if self.is_terminal:
            records = escape_control_characters(records.decode(errors="backslashreplace")).encode()
        self.write_unescaped(records)

    def write_unescaped(self, data: bytes) -> None:
        """Write `data` through the compressor, if there is one."""
        self._write_all(self._compressor.compress(data) if self._compressor else data)

    def flush_compressor(self) -> None:
        """End the compressed stream, if there is one."""
        if self._compressor:
            self._write_all(self._compressor.flush())

    def truncate_partial_record(self) -> None:
        """Remove the incomplete record that a failed write left at the end of a regular file."""
        if not (self.is_regular_file and self._partial_record_bytes):
            return
        offset = os.lseek(self.descriptor, 0, os.SEEK_CUR)
        if offset == os.fstat(self.descriptor).st_size:
            record_start = os.lseek(self.descriptor, -self._partial_record_bytes, os.SEEK_CUR)
            os.ftruncate(self.descriptor, record_start)

    def _write_all(self, data: bytes) -> None:
        """Write `data` immediately. A signal is deferred until the current record is complete."""
        offset = 0
        end = len(data)
        with signals.defer_interrupts() as is_interrupt_pending:
            while offset < end:
                try:
                    offset += os.write(self.descriptor, memoryview(data)[offset:end])
                except BlockingIOError:
                    select.select([], [self.descriptor], [])
                except BrokenPipeError:
                    raise
                except OSError as error:
                    self._track_partial_record(data, offset)
                    raise files.build_write_error(self._name, error) from None
                if is_interrupt_pending():
                    end = self._find_record_end(data, offset - 1) if offset else 0
            self._track_partial_record(data, offset)

    def _find_record_end(self, data: bytes, offset: int) -> int:
        """Return the end of the record that contains the byte at `offset`."""
        if self._framing == "writes":
            return len(data)
        quote_count = data.count(b'"', 0, offset)
        while line_end := data.find(b"\n", offset) + 1:
            quote_count += data.count(b'"', offset, line_end)
            # In CSV, a newline after an odd number of quotes is inside a field.
            if self._framing == "lines" or quote_count % 2 == 0:
                return line_end
            offset = line_end
        return len(data)

    def _track_partial_record(self, data: bytes, written_bytes: int) -> None:
        """Update the size of the incomplete last record after writing `data[:written_bytes]`."""
        is_complete = written_bytes == len(data)
        if self._framing == "writes":
            self._partial_record_bytes = 0 if is_complete else written_bytes
            return
        record_end = data.rfind(b"\n", 0, written_bytes) + 1
        if self._framing == "csv" and not is_complete:
            quote_count = data.count(b'"', 0, record_end)
            while quote_count % 2:
                line_start = data.rfind(b"\n", 0, record_end - 1) + 1
                quote_count -= data.count(b'"', line_start, record_end)
                record_end = line_start
        if record_end:
            self._partial_record_bytes = written_bytes - record_end
        else:
            self._partial_record_bytes += written_bytes


class SinkFileAdapter(io.RawIOBase):
    """A write-only file object over a `Sink`, for libraries that require a file."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._written_bytes = 0

    def writable(self) -> bool:
        """Return True."""
        return True

    def write(self, data: Any) -> int:
        """Write all of the buffer `data` and return its size in bytes."""
        chunk = bytes(data)
        self._sink.write_unescaped(chunk)
        self._written_bytes += len(chunk)
        return len(chunk)

    def tell(self) -> int:
        """Return the number of bytes written."""
        return self._written_bytes


@contextmanager
def open_sink(
    path: str | None,
    framing: RecordFraming = "lines",
    read_permission: ReadPermission = "everyone",
    is_final_output: bool = True,
) -> Iterator[Sink]:
    """Yield a sink for `path`, compressed according to its extension. None and "-" are stdout.

    `read_permission` and `is_final_output` are passed to `open_atomic_writer`.
    """
    with ExitStack() as stack:
        if path is None or path == "-":
            sink = Sink(STDOUT_DESCRIPTOR, "to stdout", framing)
        else:
            compression = COMPRESSION_FORMATS.get(os.path.splitext(path)[1].lower())
            file = stack.enter_context(
                files.open_atomic_writer(path, read_permission, is_final_output)
            )
            compressor = compression.create_compressor() if compression else None
            sink = Sink(file.fileno(), path, framing, compressor)
        stack.callback(sink.truncate_partial_record)
        yield sink
        sink.flush_compressor()
