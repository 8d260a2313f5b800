"""The bytes of a file, pipe or archive member, transparently decompressed."""

import io
import os
import select
import stat
from collections.abc import Iterator
from functools import partial
from typing import IO
lazy import tempfile

from mnbcli.io.archives import ArchiveMember
from mnbcli.io.compression import Readable, detect_compression, open_decompressed_stream
from mnbcli.io.errors import make_corrupt_file_error, make_read_error, make_size_limit_error
from mnbcli.io.paths import STDIN_PATH, get_display_name, get_extensions

PREFIX_BYTES = 2**12
_CHUNK_BYTES = 2**20
_MAX_BOM_BYTES = 4
# Exceptions are matched by class name, so that unused decompression modules are not imported.
_CORRUPTION_ERROR_NAMES = (
    "OSError",
    "BadGzipFile",
    "EOFError",
    "error",
    "LZMAError",
    "ZstdError",
    "BadZipFile",
)


class ByteStream:
    """A decompressing reader whose first bytes can be inspected without consuming them.

    Attributes:
        name: The display name of the source.
        size_bytes: The size of the underlying file, or None for a pipe.
    """

    def __init__(self, path: str, spool: IO[bytes] | None = None) -> None:
        """Open `path`. An empty `spool` receives a copy of the data; a filled one replaces it."""
        self.name = get_display_name(path)
        self._compression_extension = get_extensions(path)[1]
        source: str | int = 0 if path == STDIN_PATH else path
        if spool is not None and os.fstat(spool.fileno()).st_size:
            spool.seek(0)
            source = spool.fileno()
            self._compression_extension = ""
            spool = None
        self._spool = spool
        self._prefix: bytes | None = None
        self._unread_prefix = b""
        self._decompressed_stream: Readable | None = None
        try:
            if isinstance(source, ArchiveMember):
                self._file = source.open_file()
                self.size_bytes = source.size_bytes
            else:
                self._file = io.FileIO(source, closefd=source is path)
                status = os.fstat(self._file.fileno())
                self.size_bytes = status.st_size if stat.S_ISREG(status.st_mode) else None
        except Exception as error:
            raise self._translate_error(error) from None

    def close(self) -> None:
        """Close the underlying file. stdin and the spool stay open."""
        self._file.close()

    @property
    def progress_fraction(self) -> float:
        """The fraction of the underlying file that has been read, or 0 for a pipe."""
        return self._file.tell() / self.size_bytes if self.size_bytes else 0

    def wait_until_readable(self, timeout: float | None) -> bool:
        """Return whether data is available within `timeout` seconds. None waits indefinitely."""
        if self.size_bytes is not None or self._compression_extension or self._unread_prefix:
            return True
        return self._poll_file(timeout)

    def peek_prefix(self) -> bytes:
        """Return the first decompressed bytes without consuming them."""
        if self._prefix is None:
            prefix = self._read_prefix()
            self._compression_extension = self._compression_extension or detect_compression(prefix)
            if self._compression_extension:
                try:
                    self._decompressed_stream = open_decompressed_stream(
                        prefix, partial(_read_blocking, self._file), self._compression_extension
                    )
                except EOFError as error:
                    raise self._translate_error(error) from None
                prefix = self._read_prefix()
            self._prefix = prefix
            self._unread_prefix = prefix
        return self._prefix

    def extend_prefix(self, timeout: float) -> bool:
        """Append data that arrives within `timeout` seconds to the prefix; return if any did."""
        is_readable = self._compression_extension or self._poll_file(timeout)
        chunk = self._read_chunk(PREFIX_BYTES) if is_readable else b""
        self._prefix = self.peek_prefix() + chunk
        self._unread_prefix = self._prefix
        return bool(chunk)

    def read(self, size: int) -> bytes:
        """Return the prefix, then at most `size` bytes per call; b"" only at the end."""
        if not self.peek_prefix():
            return b""
        data = self._unread_prefix or self._read_chunk(size)
        self._unread_prefix = b""
        if self._spool is not None:
            self._spool.write(data)
            self._spool.flush()
        return data

    def iter_chunks(self, max_bytes: int, hint: str) -> Iterator[bytes]:
        """Yield the remaining data. Raise with `hint` if it exceeds `max_bytes`."""
        total_bytes = 0
        while chunk := self.read(_CHUNK_BYTES):
            total_bytes += len(chunk)
            if total_bytes > max_bytes:
                raise make_size_limit_error(self.name, max_bytes, hint)
            yield chunk

    def open_seekable_file(self, max_bytes: int) -> IO[bytes]:
        """Return the data as a seekable file: the original, or a copy of at most `max_bytes`."""
        self.peek_prefix()
        is_regular_file = isinstance(self._file, io.FileIO) and self.size_bytes
        if is_regular_file and not self._compression_extension and self._spool is None:
            return open(os.dup(self._file.fileno()), "rb")
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        hint = "Pass it as an uncompressed regular file, which has no size limit."
        copy.writelines(self.iter_chunks(max_bytes, hint))
        return copy

    def _poll_file(self, timeout: float | None) -> bool:
        readable_files, _, _ = select.select([self._file], [], [], timeout)
        return bool(readable_files)

    def _read_prefix(self) -> bytes:
        """Read enough to detect a byte order mark, but do not block after a complete line."""
        data = self._read_chunk(PREFIX_BYTES)
        while 0 < len(data) < _MAX_BOM_BYTES and b"\n" not in data:
            chunk = self._read_chunk(PREFIX_BYTES)
            if not chunk:
                break
            data += chunk
        return data

    def _read_chunk(self, size: int) -> bytes:
        try:
            if self._decompressed_stream:
                return self._decompressed_stream.read(size)
            return _read_blocking(self._file, size)
        except Exception as error:
            raise self._translate_error(error) from None

    def _translate_error(self, error: Exception) -> Exception:
        """Return the user-facing error for an I/O or decompression failure, or else `error`."""
        if isinstance(error, OSError) and error.errno:
            return make_read_error(self.name, error)
        if type(error).__name__ in _CORRUPTION_ERROR_NAMES:
            format_name = self._compression_extension.removeprefix(".") or "zip"
            return make_corrupt_file_error(self.name, format_name, error)
        return error


def _read_blocking(file: IO[bytes], size: int) -> bytes:
    """Read at most `size` bytes, waiting for data even if `file` is non-blocking.

    This is not a method, because storing a bound method would create a reference cycle.
    """
    # A pipe that its writer made non-blocking returns None while it is empty.
    while (data := file.read(size)) is None:
        select.select([file], [], [])
    return data
