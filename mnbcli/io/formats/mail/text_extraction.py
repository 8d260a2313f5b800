"""Extraction of the text and the metadata tokens of a mail message.

Only the header fields listed here are read. Spam filter verdicts, mail client flags and fields
that a mailbox adds therefore neither become features nor change a message's fingerprint.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mnbcli.features.text_buffer import HeaderFields, TextBuffer
from mnbcli.features.token_types import encode_field_token
from mnbcli.io.formats.mail import decoding, mime
from mnbcli.io.formats.mail.visible_text import decode_visible_payload, remove_hidden_elements
from mnbcli.io.schema import InputSchema
from mnbcli.kernels import mail_hosts
from mnbcli.utils import limits

# The keys of `MailText.field_texts`, in column order.
_TEXT_PREFIXES = ("subject", "from", "mailer", "attachment")
# The keys of the header fields that are tokenized as text. The last of repeated fields is used.
_TEXT_FIELDS = ("subject", "from", "mailer")
# The header fields that yield a token for each address, for each host, and for their presence.
_ADDRESS_FIELDS = ("from", "to", "cc", "reply-to", "sender")
_HOST_FIELDS = ("received", "message-id", "list-id")
_REPLY_FIELDS = ("in-reply-to", "references")
# The key of each field that is read, by name.
_FIELD_KEYS = {
    **{name.encode(): name for name in (*_ADDRESS_FIELDS, *_HOST_FIELDS, *_REPLY_FIELDS)},
    **mime.CONTENT_FIELD_KEYS,
    b"subject": "subject",
    b"x-mailer": "mailer",
    b"user-agent": "mailer",
}
_TOKEN_PREFIXES = {
    name: encode_field_token(name, "") for name in (*_ADDRESS_FIELDS, *_HOST_FIELDS, "link")
}

# A long body outweighs the header fields. On training mail split by date, a tuned model misranked
# 0.16% with this limit, 0.38% with twice the limit and 0.62% with none, and made no more errors.
_MAX_BODY_TOKENS = 250
# Text that is well beyond that limit is truncated before tokenization. Markup needs more length.
_MAX_PLAIN_TEXT_LENGTH = 2**12
_MAX_MARKUP_LENGTH = 2**17
_MAX_MEDIA_TYPE_LENGTH = 80

# A tag that a spam filter adds to the subject: "[SPAM]", "***Possible junk 5.2***" or "Spam:".
_SPAM_TAG = re.compile(
    r"[\[{(*]++ ?(?:possible |suspected )?(?:spam|junk|phishing)\b[ ?!:=0-9.%]*[\]})*]+|^spam:",
    re.IGNORECASE,
)
# Everything from the first character that cannot occur in a media type.
_MEDIA_TYPE_SUFFIX = re.compile(r"(?s)[^a-z0-9/.+-].*")
_UNDISPLAYED_TEXT_TYPES = "text/rfc822-headers", "text/calendar", "text/vcard", "text/x-vcard"
_SPAMASSASSIN_REPORT_PREFIX = "Spam detection software, running on the system"


class MailText(NamedTuple):
    """The content of a message that becomes features.

    Attributes:
        text: The subject and the body.
        field_texts: Text to tokenize under a prefix, such as "subject", by prefix.
        metadata_tokens: Prefixed tokens for addresses, hosts and media types, without duplicates.
    """

    text: str
    field_texts: dict[str, str]
    metadata_tokens: list[str]


def extract_mail_text(data: bytes, schema: InputSchema) -> MailText:
    """Return the content of the message `data`, as the tokenizer version of `schema` defines it.

    Text that declares no charset is decoded with `schema.options.encoding`.
    """
    default_charset = schema.options.encoding
    if not schema.tokenizer_spec.has_mail_parsing:
        return MailText(data.decode(default_charset, "replace"), {}, [])
    is_visible_only = schema.tokenizer_spec.has_visible_mail_extraction
    header_fields, parts = mime.parse_message(data, _FIELD_KEYS)
    leaf_parts = [
        (fields, content_type, payload, _get_charset(fields, is_visible_only))
        for fields, content_type, payload in parts
        if payload is not None
    ]
    body_charset = next((charset for *_, charset in leaf_parts if charset), None)
    # A mail client unfolds fields.
    line_end = "" if is_visible_only else "\n"

    def decode_field(body: str) -> str:
        return decoding.decode_header_value(body, body_charset, default_charset)

    field_texts = {
        key: decode_field(header_fields[key][-1].replace("\n", line_end))
        for key in _TEXT_FIELDS
        if key in header_fields
    }
    subject = _SPAM_TAG.sub("", field_texts.get("subject", ""))
    tokens = _extract_header_tokens(header_fields, line_end)
    # A mail client shows the sender and subject of a forwarded message.
    body_texts = [
        decode_field(part.fields.get(name, "").replace("\n", ""))
        for part in parts
        if is_visible_only and ("from" in part.fields or "subject" in part.fields)
        for name in ("from", "subject")
    ]

    filenames = []
    link_tokens: dict[str, object] = {}
    decode_payload = decode_visible_payload if is_visible_only else decoding.decode_payload
    for fields, content_type, payload, charset in leaf_parts:
        media_type = _MEDIA_TYPE_SUFFIX.sub("", content_type)[:_MAX_MEDIA_TYPE_LENGTH]
        tokens[encode_field_token("part", media_type)] = None
        filename = _get_filename(fields)
        if filename:
            filenames.append(decode_field(filename))
        if _is_body_text(media_type, bool(filename), is_visible_only):
            text = decoding.decode_text(decode_payload(fields, payload), charset, default_charset)
            mail_hosts.add_link_terms(link_tokens, _TOKEN_PREFIXES["link"], text)
            if is_visible_only and media_type == "text/html":
                text = remove_hidden_elements(text)
            is_plain_text = media_type == "text/plain"
            max_length = _MAX_PLAIN_TEXT_LENGTH if is_plain_text else _MAX_MARKUP_LENGTH
            body_texts.append(text[:max_length])

    field_texts["subject"] = subject
    field_texts["attachment"] = " ".join(filenames)
    body = "\n".join(
        text for text in body_texts if not text.startswith(_SPAMASSASSIN_REPORT_PREFIX)
    )
    return MailText(f"{subject}\n{body}", field_texts, [*tokens, *link_tokens])


def build_text_buffer(documents: Sequence[str | MailText]) -> TextBuffer:
    """Return a buffer of `documents` with their header fields. A string has no header fields."""
    messages = [
        MailText(document, {}, []) if isinstance(document, str) else document
        for document in documents
    ]
    field_texts = [
        message.field_texts.get(prefix, "") for message in messages for prefix in _TEXT_PREFIXES
    ]
    # Every parsed message has a metadata token. Other documents are not truncated.
    max_body_tokens = [
        _MAX_BODY_TOKENS if message.metadata_tokens else limits.MAX_DOCUMENT_BYTES
        for message in messages
    ]
    header_fields = HeaderFields(
        field_names=_TEXT_PREFIXES,
        texts=TextBuffer.from_strings(field_texts, len(_TEXT_PREFIXES)),
        prefixed_tokens=[message.metadata_tokens for message in messages],
        max_body_tokens=np.array(max_body_tokens),
    )
    texts = TextBuffer.from_strings([message.text for message in messages])
    return texts._replace(header_fields=header_fields)


def _get_charset(fields: dict[str, str], should_strip_comment: bool) -> str | None:
    """Return the charset that `fields` declare. A comment in parentheses may follow the name."""
    charset = decoding.get_header_parameter(fields.get("content-type", ""), "charset")
    if charset and should_strip_comment:
        return charset.partition("(")[0].strip(' "')
    return charset


def _get_filename(fields: dict[str, str]) -> str | None:
    filename = decoding.get_header_parameter(fields.get("content-disposition", ""), "filename")
    return filename or decoding.get_header_parameter(fields.get("content-type", ""), "name")


def _is_body_text(media_type: str, has_filename: bool, is_visible_only: bool) -> bool:
    """Return whether a leaf part of `media_type` contributes to the body text."""
    # A multipart is a leaf only if it could not be parsed.
    if media_type in ("text/plain", "text/html") or media_type.startswith("multipart/"):
        return True
    return (
        is_visible_only
        and media_type.startswith("text/")
        and not has_filename
        and media_type not in _UNDISPLAYED_TEXT_TYPES
    )


def _extract_header_tokens(header_fields: dict[str, list[str]], line_end: str) -> dict[str, object]:
    """Return the tokens for the reply fields, hosts and addresses, as an ordered set."""
    tokens = dict.fromkeys(
        [encode_field_token("header", name) for name in _REPLY_FIELDS if name in header_fields]
    )
    for name in _HOST_FIELDS:
        if name in header_fields:
            text = _join_field_bodies(header_fields[name], line_end)
            mail_hosts.add_host_name_terms(tokens, _TOKEN_PREFIXES[name], text)
    for name in _ADDRESS_FIELDS:
        if name in header_fields:
            text = _join_field_bodies(header_fields[name], line_end)
            mail_hosts.add_address_terms(tokens, _TOKEN_PREFIXES[name], text)
    return tokens


def _join_field_bodies(bodies: list[str], line_end: str) -> str:
    """Concatenate the `bodies` of a repeated field up to a length limit, with `line_end` for LF."""
    text = ""
    for body in bodies:
        if len(text) >= _MAX_PLAIN_TEXT_LENGTH:
            break
        text += " " + body.replace("\n", line_end)
    return text
