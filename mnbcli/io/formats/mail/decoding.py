"""Decoding of charsets, transfer encodings, field parameters and encoded-words.

Malformed input never raises an exception.
"""

import binascii
import codecs
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast
lazy from email.errors import HeaderParseError
lazy from email.header import decode_header
lazy from email.message import Message

# Mail programs declare these charsets for text that is encoded in a superset.
_CHARSET_SUPERSETS = {
    **dict.fromkeys(("iso-8859-1", "latin1", "latin-1"), "cp1252"),
    **dict.fromkeys(("gb2312", "gbk", "gb2312_charset"), "gb18030"),
    **dict.fromkeys(("ks_c_5601-1987", "euc-kr"), "cp949"),
    **dict.fromkeys(("shift_jis", "x-sjis"), "cp932"),
    **dict.fromkeys(("big5", "chinesebig5"), "cp950"),
    **dict.fromkeys(("tis-620", "windows-874"), "cp874"),
    "iso-8859-8-i": "iso-8859-8",
}
# Python has codecs with these names, but they do not identify the real encoding of a message.
_IGNORED_CHARSETS = ("us-ascii", "ascii")
# These codecs are for host names, and take quadratic time.
_HOST_NAME_CODECS = ("punycode", "idna")
_UUENCODE_NAMES = ("x-uuencode", "uuencode", "uue", "x-uue")
# The group is a line without its line end.
_LINE_PATTERN = rb"(?!\Z)([^\r\n]*+)(?:\r\n?|\n|\Z)"
_PARAMETER_CACHE_SIZE = 2**10


class _RawHeaderPolicy:
    """The hooks of `email.policy.Policy` that reading a `Message` calls.

    `email.policy.default` is fifteen times slower, and raises exceptions on some real mail.
    `compat32` replaces raw 8-bit bytes, and importing either takes 1% of a cold `predict`.
    """

    def header_fetch_parse(self, name: str, value: str) -> str:
        """Return the stored field body unchanged."""
        return value

    def handle_defect(self, message: Message, defect: Exception) -> None:
        """Ignore `defect`."""


_POLICY: Any = _RawHeaderPolicy()


def build_email_message(fields: Mapping[str, str], payload: bytes = b"") -> Message:
    """Return a `Message` with the undecoded `fields` and `payload`."""
    message = Message(_POLICY)
    for name, body in fields.items():
        message.set_raw(name, body)
    message.set_payload(payload)
    return message


def is_usable_charset(charset: str) -> bool:
    """Return whether Python has a codec for `charset` that is suitable for a message body."""
    with suppress(LookupError, ValueError):
        return codecs.lookup(charset).name not in _HOST_NAME_CODECS
    return False


def decode_text(data: bytes, charset: str | None, default_charset: str) -> str:
    """Decode `data` with `charset`, or with `default_charset` if that is missing or unknown."""
    charset = (charset or default_charset).lower()
    charset = _CHARSET_SUPERSETS.get(charset, charset)
    if charset not in _IGNORED_CHARSETS and is_usable_charset(charset):
        with suppress(LookupError, ValueError):
            return data.decode(charset, "replace")
    return data.decode(default_charset, "replace")


def get_transfer_encoding(fields: Mapping[str, str]) -> str:
    """Return the lowercase Content-Transfer-Encoding in `fields`, or the empty string."""
    return fields.get("content-transfer-encoding", "").lower()


def decode_payload(fields: Mapping[str, str], payload: bytes) -> bytes:
    """Return `payload` with the transfer encoding in `fields` decoded."""
    transfer_encoding = get_transfer_encoding(fields)
    if transfer_encoding == "quoted-printable":
        return binascii.a2b_qp(payload)
    if transfer_encoding == "base64":
        # `get_payload` would build a list of the lines, which takes up to 50 times their size.
        message = build_email_message(fields, payload.translate(None, b"\r\n"))
        return cast(bytes, message.get_payload(decode=True))
    if transfer_encoding in _UUENCODE_NAMES:
        with suppress(ValueError):
            return _decode_uuencode(payload)
    return payload


def _decode_uuencode(payload: bytes) -> bytes:
    """Decode as `Message.get_payload` does, but line by line. Raise ValueError if malformed."""
    lines = (match[1] for match in re.finditer(_LINE_PATTERN, payload))
    if not any(map(_is_uuencode_header, lines)):
        raise ValueError("The `begin` line is missing.")
    decoded = bytearray()
    for line in lines:
        if not line:
            raise ValueError("The uuencoded data is truncated.")
        if line.strip(b" \t\f") == b"end":
            break
        try:
            decoded += binascii.a2b_uu(line)
        except binascii.Error:
            # Some encoders append characters beyond the length that the first one declares.
            byte_count = (line[0] - ord(" ")) % 64
            decoded += binascii.a2b_uu(line[: (4 * byte_count + 5) // 3])
    return bytes(decoded)


def _is_uuencode_header(line: bytes) -> bool:
    """Return whether `line` is "begin", an octal file mode and an optional file name."""
    if line.startswith(b"begin "):
        with suppress(ValueError):
            int(line.split(b" ", 2)[1], base=8)
            return True
    return False


@lru_cache(_PARAMETER_CACHE_SIZE)
def get_header_parameter(field_body: str, name: str) -> str | None:
    """Return the parameter `name` of `field_body`, or None if it is absent or malformed."""
    value = None
    if name in field_body.lower():
        with suppress(ValueError, TypeError):
            value = build_email_message({"content-type": field_body}).get_param(name)
    if isinstance(value, tuple):
        # An RFC 2231 extended value.
        charset, _language, text = value
        return decode_text(text.encode("latin-1", "replace"), charset, "utf-8")
    return value


def decode_header_value(value: str, body_charset: str | None, default_charset: str) -> str:
    """Decode the raw 8-bit bytes and the RFC 2047 encoded-words in a field body.

    Raw bytes declare no charset, but are usually in `body_charset`.
    """
    if not value.isascii():
        value = decode_text(value.encode("utf-8", "surrogateescape"), body_charset, default_charset)
    if "=?" in value:
        return "".join(_iter_decoded_words(value, default_charset))
    return value


def _iter_decoded_words(value: str, default_charset: str) -> Iterator[str]:
    """Yield the segments of `value`, with each encoded-word decoded."""
    # Split off runs of non-ASCII characters, which decode_header would turn into escape sequences
    # if they were between encoded-words.
    for segment in re.split(r"([^\0-\x7f]+)", value):
        try:
            words = decode_header(segment)
        except HeaderParseError, ValueError:
            words = [(segment, None)]
        for word, charset_and_language in words:
            if isinstance(word, str):
                yield word
            else:
                charset = charset_and_language.partition("*")[0] if charset_and_language else None
                yield decode_text(word, charset, default_charset)
