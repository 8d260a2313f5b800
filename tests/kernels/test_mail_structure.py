"""The line structure of mail, against regular expressions and `email.parser`."""

import re
from email.parser import BytesParser
from email.policy import Compat32

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnbcli.io.formats.mail import mime
from mnbcli.kernels import mail_structure

MAX_FIELD_LENGTH = 2048
PART_FIELD_NAMES = "content-type", "from", "subject"
LINE_FRAGMENTS = [
    *(b"\n", b"\n\n", b"\r", b"\r\r\n", b" ", b"\t", b":", b"F", b"\0", b"\x1c", b"\xe9"),
    *(b"\xef\xbb\xbf", b"From ", b"\nFrom a\n", b">From ", b"From: a\n", b"SUBJECT:", b"To :"),
    *(b"\n folded\n", b"text", b"x" * (MAX_FIELD_LENGTH - 9)),
]
CONTENT_TYPES = [
    *(b"multipart/mixed; boundary=a", b"Multipart/Digest; boundary=b", b"multipart/x"),
    *(b'multipart/x; boundary="a--"', b'multipart/x; boundary="a:b"', b'multipart/x; boundary=""'),
    *(b"message/rfc822", b"message/delivery-status", b"text/html", b"a/b/c"),
]
DELIMITERS = [b"--a", b"--a--", b"--a \t", b"--a----", b"--b", b"--b--", b"--a:b", b"--"]
MIME_FRAGMENTS = st.one_of(
    st.sampled_from(LINE_FRAGMENTS),
    st.sampled_from([b"Content-Type: %s\n" % content_type for content_type in CONTENT_TYPES]),
    st.sampled_from([delimiter + b"\n" for delimiter in DELIMITERS]),
)
LINES = st.lists(st.sampled_from(LINE_FRAGMENTS), max_size=20).map(b"".join)


class RawPolicy(Compat32):
    """A policy of the email package that returns each field without decoding it."""

    def header_source_parse(self, sourcelines):
        name, _, body = "".join(sourcelines)[:MAX_FIELD_LENGTH].partition(":")
        return name.lower(), body.strip()

    def header_fetch_parse(self, name, value):
        return value


@given(LINES)
def test_from_searches_match_reference(data):
    expected = [match.start() + 1 for match in re.finditer(b"\nFrom ", data)]
    assert mail_structure.find_from_lines(data) == expected
    assert mail_structure.has_quoted_from(data) == (b">From " in data)


@given(LINES)
def test_message_header_matches_reference(data):
    keys = {b"from": "address", b"to": "address", b"subject": "subject"}
    section = re.match(rb"(?:\xef\xbb\xbf)?((?:(?:>?From |[!-9;-~]+[ \t]*:|[ \t]).*\n?)*+)", data)
    expected = {}
    for name, body in re.findall(rb"(?m)^([!-9;-~]+)[ \t]*:(.*(?:\n[ \t].*)*)", section[1]):
        if key := keys.get(name.lower()):
            text = body[:MAX_FIELD_LENGTH].decode("ascii", "surrogateescape")
            expected.setdefault(key, []).append(text.strip())
    assert mail_structure.parse_message_header(data, keys) == (expected, section.end())


@given(
    st.sampled_from([b"multipart/mixed; boundary=a\n\n--a\n", b"message/rfc822\n\n"]),
    st.lists(MIME_FRAGMENTS, max_size=40).map(b"".join),
)
def test_parts_match_email_parser(root, body):
    data = b"Content-Type: " + root + body
    normalized = re.sub(rb"\n>+From ", b"\nFrom ", data.replace(b"\r\n", b"\n"))
    expected_parts = BytesParser(policy=RawPolicy()).parsebytes(normalized).walk()
    parts = mime.parse_message(data, mime.CONTENT_FIELD_KEYS).parts
    for part, expected in zip(parts, expected_parts, strict=True):
        assert part.content_type == expected.get_content_type()
        assert part.fields == {
            name: expected[name] for name in PART_FIELD_NAMES if name in expected
        }
        assert part.payload == expected.get_payload(decode=True)


@pytest.mark.parametrize("start", [-1, 4])
def test_offset_outside_data_raises_index_error(start):
    with pytest.raises(IndexError):
        mail_structure.find_delimiter(b"--a", start, {b"a": 0})
    with pytest.raises(IndexError):
        mail_structure.parse_part_header(b"a:b", start, {}, {}, False)
