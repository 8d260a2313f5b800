"""The text that a mail client displays for a MIME part, where it differs from the content."""

import re
from binascii import a2b_base64
from collections.abc import Iterator, Mapping
from contextlib import suppress
from heapq import merge

from mnbcli.io.formats.mail import decoding

# Base64 data, up to its padding or to the first other line, such as a mailing list's footer.
_BASE64_PREFIX = re.compile(r"\s*+((?:[A-Za-z0-9+/]++[ \t]*+(?:\n|\Z))*+(?:[A-Za-z0-9+/]*+=)?)")
# The CSS declarations that hide an element.
_DISPLAY_NONE = r"display\s*+:\s*+none"
_VISIBILITY_HIDDEN = r"visibility\s*+:\s*+hidden"
# A start or end tag. The groups are the slash of an end tag, the name and the attributes.
_HTML_TAG = re.compile(r"<(/?)([a-z][a-z0-9]*+)([^<>]*+)>", re.IGNORECASE)
# A `style` attribute with either declaration, or the `hidden` attribute.
_HIDING_ATTRIBUTE = re.compile(
    rf"^(?>.*?style\s*+=).*?(?:{_DISPLAY_NONE}|{_VISIBILITY_HIDDEN})|\shidden(?![\w-])",
    re.IGNORECASE | re.DOTALL,
)
# Every hiding attribute contains one of these. IGNORECASE matches their letters only in ASCII,
# which is not true of the "i" in "hidden".
_HIDING_KEYWORDS = b"dden", b"none"
_MAX_ATTRIBUTES_LENGTH = 1000
_VOID_ELEMENTS = {"img", "br", "hr", "input", "meta", "link", "area", "col", "wbr", "source"}


def decode_visible_payload(fields: Mapping[str, str], payload: bytes) -> bytes:
    """Return `payload` with its transfer encoding decoded, ignoring text after base64 data."""
    if decoding.get_transfer_encoding(fields) == "base64":
        match = _BASE64_PREFIX.match(_decode_base64_characters(fields, payload))
        encoded = match[1].encode().translate(None, b" \t\n=") if match else b""
        if len(encoded) > 1:
            if len(encoded) % 4 == 1:
                # A single trailing character holds six bits, which is less than a byte.
                encoded = encoded[:-1]
            return a2b_base64(encoded + b"==")
    return decoding.decode_payload(fields, payload)


def _decode_base64_characters(fields: Mapping[str, str], payload: bytes) -> str:
    """Return base64 `payload` as a string. Unless it is ASCII, the declared charset applies."""
    if not payload.isascii():
        with suppress(LookupError, ValueError, TypeError):
            charset = decoding.build_email_message(fields).get_content_charset("ascii")
            if decoding.is_usable_charset(charset):
                return payload.decode(charset, "replace")
    return payload.decode("ascii", "replace")


def remove_hidden_elements(html: str) -> str:
    """Remove each element that its attributes hide. An element with no end tag is kept."""
    visible_chunks = []
    visible_start = 0
    for start_tag in _iter_hiding_tags(html):
        if start_tag.start() < visible_start:
            continue
        element_end = _find_element_end(start_tag)
        if element_end is None:
            break
        visible_chunks.append(html[visible_start : start_tag.start()])
        visible_start = element_end
    if not visible_chunks:
        return html
    # IGNORECASE also matches a dotless i and a long s, which are not sufficient on their own.
    lowercase_html = html.lower()
    if "hidden" not in lowercase_html and not re.search(_DISPLAY_NONE, lowercase_html):
        return html
    return "".join([*visible_chunks, html[visible_start:]])


def _iter_hiding_tags(html: str) -> Iterator[re.Match[str]]:
    """Yield the start tags, other than of void elements, that have a hiding attribute.

    Only tags with a keyword are parsed, which is five times as fast as parsing all.
    """
    ascii_html = html.encode("ascii", "replace").lower()
    offset_iterators = [_iter_keyword_tag_offsets(ascii_html, word) for word in _HIDING_KEYWORDS]
    for offset in merge(*offset_iterators):
        tag = _HTML_TAG.match(html, offset)
        if (
            tag
            and not tag[1]
            and tag[2].lower() not in _VOID_ELEMENTS
            and _HIDING_ATTRIBUTE.search(tag[3][:_MAX_ATTRIBUTES_LENGTH])
        ):
            yield tag


def _iter_keyword_tag_offsets(html: bytes, keyword: bytes) -> Iterator[int]:
    """Yield the offset of each "<" that is followed by `keyword` before the next "<"."""
    tag_offset = html.find(b"<")
    while tag_offset >= 0 and (keyword_offset := html.find(keyword, tag_offset)) >= 0:
        yield html.rfind(b"<", tag_offset, keyword_offset)
        tag_offset = html.find(b"<", keyword_offset)


def _find_element_end(start_tag: re.Match[str]) -> int | None:
    """Return the offset after the end tag that matches `start_tag`, or None if there is none."""
    name = start_tag[2].lower()
    depth = 1
    for tag in _HTML_TAG.finditer(start_tag.string, start_tag.end()):
        if tag[2].lower() == name:
            depth += -1 if tag[1] else 1
            if not depth:
                return tag.end()
    return None
