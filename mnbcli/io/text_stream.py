"""Sources transcoded to UTF-8. Undecodable bytes are preserved for workers to report by row."""

import codecs
import io
import re
from collections.abc import Callable, Iterable
from typing import IO, Protocol

from mnbcli.features.batch import RowError
from mnbcli.io.byte_stream import ByteStream
from mnbcli.io.compression import COMPRESSION_MAGICS
from mnbcli.io.errors import UnreadableFileError, format_location
from mnbcli.io.options import InputOptions
from mnbcli.io.paths import OLE_MAGIC, ZIP_MAGIC, get_extensions
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_option
lazy from mnbcli.kernels.byte_scanning import is_valid_utf8

# During transcoding, an undecodable byte becomes the surrogate U+DC00 + byte, which is in turn
# invalid in UTF-8.
SURROGATE_ERROR_HANDLER = "mnbcli.surrogate"
_SURROGATE_BASE = 0xDC00
_ESCAPED_BYTE_PATTERN = re.compile(rb"(\xed[\xb0-\xb3].)", re.DOTALL)
_BINARY_CHECK_BYTES = 1024
_TAR_MAGIC = b"ustar"
_TAR_MAGIC_OFFSET = 257
_WORKBOOK_HINT = f"If it is a workbook, pass {format_option('input_format', 'xlsx')}"
_IMAGE_DESCRIPTION = "an image. Pass text, CSV or JSON Lines instead."
# For each format that is not text, the rest of the message "<name> is ...".
_DESCRIPTIONS_BY_MAGIC = {
    ZIP_MAGIC: f"a zip archive or an office document. {_WORKBOOK_HINT}; if an archive, pass "
    "it as a file named .zip; if a text document, pass docx or odt.",
    OLE_MAGIC: f"an office document. {_WORKBOOK_HINT}; otherwise save it as plain text.",
    b"%PDF-": f"a PDF. Pass {format_option('input_format', 'pdf')}.",
    b"{\\rtf": "an RTF document. Save it as plain text.",
    b"PAR1\x15": f"a Parquet file. Pass {format_option('input_format', 'parquet')}.",
    b"SQLite format 3\0": "an SQLite database. Export it as CSV or JSON Lines.",
    b"\x1f\x8b": "compressed twice. Decompress it once.",
    b"\x89PNG": _IMAGE_DESCRIPTION,
    b"\xff\xd8\xff": _IMAGE_DESCRIPTION,
}
# UTF-32 comes first, because its little-endian BOM starts with that of UTF-16.
_ENCODINGS_BY_BOM = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_NON_TEXT_MAGICS = tuple(_DESCRIPTIONS_BY_MAGIC)
_BYTE_ORDER_MARKS = tuple(_ENCODINGS_BY_BOM)
_SPECIAL_PREFIXES = (*_NON_TEXT_MAGICS, *_BYTE_ORDER_MARKS, *COMPRESSION_MAGICS)
_SPECIAL_FIRST_BYTES = frozenset(prefix[:1] for prefix in _SPECIAL_PREFIXES)


def has_plain_start(data: bytes) -> bool:
    """Return whether `data` starts with nothing that a `TextStream` would remove or reject."""
    if data[:1] in _SPECIAL_FIRST_BYTES and data.startswith(_SPECIAL_PREFIXES):
        return False
    return data.find(0, 0, _BINARY_CHECK_BYTES) < 0


def _escape_undecodable_bytes(error: UnicodeError) -> tuple[str, int]:
    """Implement `SURROGATE_ERROR_HANDLER`: return the replacement and the offset to resume at."""
    assert isinstance(error, UnicodeDecodeError)
    invalid_bytes = error.object[error.start : error.end]
    return "".join(chr(_SURROGATE_BASE + byte) for byte in invalid_bytes), error.end


codecs.register_error(SURROGATE_ERROR_HANDLER, _escape_undecodable_bytes)


def _unescape_byte(encoded_surrogate: bytes) -> int:
    return ord(encoded_surrogate.decode(errors="surrogatepass")) - _SURROGATE_BASE


def restore_source_encoding(data: bytes, encode: Callable[[str], bytes]) -> bytes:
    """Transcode the UTF-8 `data` back with `encode`, restoring any undecodable bytes."""
    chunks = _ESCAPED_BYTE_PATTERN.split(data)
    chunks[::2] = [encode(chunk.decode(errors="surrogatepass")) for chunk in chunks[::2]]
    chunks[1::2] = [bytes([_unescape_byte(surrogate)]) for surrogate in chunks[1::2]]
    return b"".join(chunks)


def find_undecodable_lines(
    lines: Iterable[bytes], source_name: str, first_line_number: int, encoding: str
) -> list[RowError]:
    """Return (index, error) for each of `lines` that is not valid UTF-8.

    `encoding` is the encoding that the lines were transcoded from.
    """
    row_errors: list[RowError] = []
    for line_index, line in enumerate(lines):
        try:
            line.decode()
        except UnicodeDecodeError as error:
            location = format_location(source_name, first_line_number + line_index)
            row_errors.append(
                (line_index, _make_decode_error(line, error.start, location, encoding))
            )
    return row_errors


def _make_decode_error(line: bytes, offset: int, location: str, encoding: str) -> MnbError:
    """Return the error for the undecodable byte at `offset` in `line`."""
    byte = line[offset]
    if encoding == "utf-8":
        is_valid_cp1252 = "\ufffd" not in line.decode("cp1252", "replace")
        suggested_encoding = "cp1252" if is_valid_cp1252 else "latin-1"
        encoding_hint = f"such as {format_option('encoding', suggested_encoding)}"
    else:
        encoding_hint = "if it is different"
        if match := _ESCAPED_BYTE_PATTERN.match(line, offset):
            byte = _unescape_byte(match[0])
    return MnbError(
        f"{location}: byte 0x{byte:02x} is not valid {encoding}.",
        f"Specify the file's encoding, {encoding_hint}, "
        f"or pass {format_option('encoding_errors', 'replace')}.",
    )


def clear_undecodable_lines(
    data: bytes, terminator: bytes, source_name: str, first_line_number: int, encoding: str
) -> tuple[bytes, list[RowError]]:
    """Return `data`, terminated and with undecodable lines emptied, and those lines' errors."""
    if not data.endswith(terminator):
        data += terminator
    if is_valid_utf8(data):
        return data, []
    lines = data.split(terminator)
    row_errors = find_undecodable_lines(lines, source_name, first_line_number, encoding)
    for line_index, _ in row_errors:
        lines[line_index] = b""
    return terminator.join(lines), row_errors


class InputStream(Protocol):
    """A named binary stream that can be polled."""

    name: str

    def wait_until_readable(self, timeout: float | None) -> bool:
        """Return whether data is available within `timeout` seconds. None waits indefinitely."""

    def read(self, size: int) -> bytes:
        """Return about `size` bytes at most. The result is empty only at the end."""


class InMemoryStream:
    """An `InputStream` over bytes in memory."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self._file = io.BytesIO(data)

    def wait_until_readable(self, timeout: float | None) -> bool:
        """Return True: reads never block."""
        return True

    def read(self, size: int) -> bytes:
        """Return at most `size` bytes."""
        return self._file.read(size)


class TextStream:
    """An `InputStream` that transcodes a source to UTF-8 and removes its byte order mark.

    After the first read, `encoding` and `byte_order_mark` (in UTF-8) have the values that
    reproduce the source's bytes.
    """

    def __init__(self, path: str, options: InputOptions, spool: IO[bytes] | None = None) -> None:
        self.byte_stream = ByteStream(path, spool)
        self.name = self.byte_stream.name
        self.extension = get_extensions(path)[0]
        self.encoding = options.encoding
        self.byte_order_mark = b""
        self._options = options
        self._is_at_start = True
        self._decoder: codecs.IncrementalDecoder | None = None
        if options.requires_transcoding:
            is_strict = options.encoding_errors == "strict"
            error_handler = SURROGATE_ERROR_HANDLER if is_strict else options.encoding_errors
            self._decoder = codecs.getincrementaldecoder(options.encoding)(error_handler)

    def __enter__(self) -> TextStream:
        return self

    def __exit__(self, *_: object) -> None:
        self.byte_stream.close()

    def wait_until_readable(self, timeout: float | None) -> bool:
        """Return whether data is available within `timeout` seconds. None waits indefinitely."""
        return self.byte_stream.wait_until_readable(timeout)

    def read(self, size: int) -> bytes:
        """Return about `size` source bytes at most, as UTF-8; b"" only at the end."""
        while True:
            data = self.byte_stream.read(size)
            if self._is_at_start:
                self._validate_prefix(self.byte_stream.peek_prefix())
            text = self._transcode_chunk(data)
            if self._is_at_start and text:
                self._is_at_start = False
                text = self._remove_byte_order_mark(text)
                self._reject_nul_bytes(text)
            if text or not data:
                return text

    def _remove_byte_order_mark(self, text: bytes) -> bytes:
        """Return `text` without a BOM, and record the BOM and the byte order."""
        # These decoders consume the BOM themselves.
        if self.encoding in ("utf-16", "utf-32"):
            is_little_endian = self.byte_stream.peek_prefix().startswith(codecs.BOM_UTF16_LE)
            self.encoding += "-le" if is_little_endian else "-be"
            self.byte_order_mark = codecs.BOM_UTF8
        if text.startswith(codecs.BOM_UTF8):
            self.byte_order_mark += codecs.BOM_UTF8
        return text.removeprefix(codecs.BOM_UTF8)

    def _transcode_chunk(self, data: bytes) -> bytes:
        if self._decoder is None:
            return data
        try:
            text = self._decoder.decode(data, not data)
        except UnicodeError as error:
            raise UnreadableFileError(
                f"{self.name} is not valid {self._options.encoding} ({error}).",
                f"Check {format_option('encoding')}. "
                "UTF-16 with no byte order mark is utf-16-le or utf-16-be.",
            ) from None
        has_escaped_bytes = self._decoder.errors == SURROGATE_ERROR_HANDLER
        return text.encode("utf-8", "surrogatepass" if has_escaped_bytes else "replace")

    def _validate_prefix(self, prefix: bytes) -> None:
        """Raise if `prefix` shows a binary format or the BOM of another encoding.

        Detection only selects the error message; it never changes how the source is decoded.
        """
        if prefix.startswith(_NON_TEXT_MAGICS):
            magic = next(filter(prefix.startswith, _NON_TEXT_MAGICS))
            raise UnreadableFileError(f"{self.name} is {_DESCRIPTIONS_BY_MAGIC[magic]}")
        if prefix.startswith(_TAR_MAGIC, _TAR_MAGIC_OFFSET) and b"\0" in prefix[:_TAR_MAGIC_OFFSET]:
            raise UnreadableFileError(
                f"{self.name} is a tar archive.", "Extract the archive and pass the directory."
            )
        if prefix.startswith(_BYTE_ORDER_MARKS):
            encoding = _ENCODINGS_BY_BOM[next(filter(prefix.startswith, _BYTE_ORDER_MARKS))]
            if not self._options.encoding.startswith(encoding):
                raise UnreadableFileError(
                    f"{format_location(self.name, 1)}: "
                    f"the file has a {encoding.upper()} byte order mark.",
                    f"Pass {format_option('encoding', encoding)}.",
                )

    def _reject_nul_bytes(self, text: bytes) -> None:
        """Raise if the first line has a NUL, which indicates binary data or a wider encoding."""
        first_line = text[:_BINARY_CHECK_BYTES].partition(b"\n")[0]
        if b"\0" not in first_line:
            return
        wider_encoding = "utf-32" if self._options.encoding.startswith("utf-16") else "utf-16"
        byte_order = "be" if text.startswith(b"\0") else "le"
        encoding_option = format_option("encoding", f"{wider_encoding}-{byte_order}")
        raise UnreadableFileError(
            f"{format_location(self.name, 1)}: found NUL bytes, so the file is binary "
            f"or {wider_encoding.upper()}.",
            f"Pass text, CSV or JSON Lines, or pass {encoding_option}.",
        )
