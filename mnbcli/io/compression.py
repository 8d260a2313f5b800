"""Streaming compression and decompression for gzip, bzip2, xz and Zstandard.

`lzma.open` and `bz2.open` are not used, because they stop silently at a corrupt later stream and
at xz stream padding.
"""

import io
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol
lazy import bz2
lazy import gzip
lazy import lzma
lazy from compression import zstd

_COMPRESSED_CHUNK_BYTES = 2**16
_GZIP_WBITS = 31  # the largest window, with a gzip header and trailer
_ZSTD_FRAME_MAGIC = b"\x28\xb5\x2f\xfd"
# pzstd starts its output with a skippable frame.
_ZSTD_SKIPPABLE_FRAME_MAGICS = tuple(b"%c*M\x18" % first_byte for first_byte in range(0x50, 0x60))


class Readable(Protocol):
    """A readable binary stream."""

    def read(self, size: int, /) -> bytes:
        """Return at most `size` bytes. The result is empty only at the end of the stream."""


class Compressor(Protocol):
    """An incremental compressor."""

    def compress(self, data: bytes, /) -> bytes:
        """Consume `data` and return the compressed bytes that are ready."""

    def flush(self) -> bytes:
        """End the stream and return the remaining compressed bytes."""


class CompressionFormat(NamedTuple):
    """The magic bytes of a compression format, and factories for its reader and compressor."""

    magic_bytes: tuple[bytes, ...]
    open_reader: Callable[[io.BufferedReader], Readable]
    create_compressor: Callable[[], Compressor]


class _MultiStreamReader:
    """Decompresses concatenated streams, with optional NUL padding between them."""

    def __init__(self, file: io.BufferedReader, create_decompressor: Callable[[], Any]) -> None:
        self._file = file
        self._create_decompressor = create_decompressor
        self._decompressor = create_decompressor()

    def read(self, size: int) -> bytes:
        """Return at most `size` decompressed bytes. Raise EOFError for a truncated stream."""
        while True:
            compressed = b""
            if self._decompressor.eof:
                compressed = self._skip_padding(self._decompressor.unused_data)
                if not compressed:
                    return b""
                self._decompressor = self._create_decompressor()
            elif self._decompressor.needs_input:
                compressed = self._file.read1(_COMPRESSED_CHUNK_BYTES)
                if not compressed:
                    raise EOFError("unexpected end of the compressed stream")
            if data := self._decompressor.decompress(compressed, size):
                return data

    def _skip_padding(self, data: bytes) -> bytes:
        """Return the start of the next stream in `data` or the file; empty at end of file."""
        while not (data := data.lstrip(b"\0")):
            data = self._file.read1(_COMPRESSED_CHUNK_BYTES)
            if not data:
                break
        return data


def _create_zstd_decompressor() -> Any:
    # Large public dumps are compressed with --long=31.
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31})


# The lambdas defer each lazy import until its format is used.
COMPRESSION_FORMATS = {
    ".gz": CompressionFormat(
        magic_bytes=(b"\x1f\x8b",),
        open_reader=lambda file: gzip.GzipFile(fileobj=file),
        create_compressor=lambda: zlib.compressobj(wbits=_GZIP_WBITS),
    ),
    ".bz2": CompressionFormat(
        magic_bytes=tuple(b"BZh%d1AY" % level for level in range(1, 10)),
        open_reader=lambda file: _MultiStreamReader(file, bz2.BZ2Decompressor),
        create_compressor=lambda: bz2.BZ2Compressor(),
    ),
    ".xz": CompressionFormat(
        magic_bytes=(b"\xfd7zXZ",),
        open_reader=lambda file: _MultiStreamReader(file, lzma.LZMADecompressor),
        create_compressor=lambda: lzma.LZMACompressor(),
    ),
    ".zst": CompressionFormat(
        magic_bytes=(_ZSTD_FRAME_MAGIC, *_ZSTD_SKIPPABLE_FRAME_MAGICS),
        open_reader=lambda file: _MultiStreamReader(file, _create_zstd_decompressor),
        create_compressor=lambda: zstd.ZstdCompressor(),
    ),
}
COMPRESSION_MAGICS = tuple(
    magic for compression in COMPRESSION_FORMATS.values() for magic in compression.magic_bytes
)


def detect_compression(prefix: bytes) -> str:
    """Return the extension of the compression format whose magic bytes start `prefix`, or ""."""
    for extension, compression in COMPRESSION_FORMATS.items():
        if prefix.startswith(compression.magic_bytes):
            return extension
    return ""


class _PrefixedStream(io.RawIOBase):
    """A stream that replays an already consumed `prefix`, then calls `read_remainder`."""

    def __init__(self, prefix: bytes, read_remainder: Callable[[int], bytes]) -> None:
        self._prefix = prefix
        self._read_remainder = read_remainder

    def readable(self) -> bool:
        """Return True."""
        return True

    def readinto(self, buffer: Any) -> int:
        """Read into `buffer` and return the number of bytes read."""
        data = self._prefix[: len(buffer)] or self._read_remainder(len(buffer))
        buffer[: len(data)] = data
        self._prefix = self._prefix[len(data) :]
        return len(data)


def open_decompressed_stream(
    prefix: bytes, read_remainder: Callable[[int], bytes], extension: str
) -> Readable:
    """Return a decompressing reader for a stream of which `prefix` has already been read."""
    # The gzip module accepts an empty file, although even empty data compresses to 20 bytes.
    if not prefix:
        raise EOFError("the file is empty")
    stream = _PrefixedStream(prefix, read_remainder)
    file: io.BufferedReader = io.BufferedReader(stream, _COMPRESSED_CHUNK_BYTES)
    return COMPRESSION_FORMATS[extension].open_reader(file)
