"""Extraction of text and header features from MIME messages."""

import base64
import binascii
import quopri
import tracemalloc

import pytest

import mnbcli
from mnbcli.io.formats.mail.annotator import add_prediction_headers
from mnbcli.io.formats.mail.text_extraction import extract_mail_text
from mnbcli.io.formats.mail.visible_text import remove_hidden_elements
from mnbcli.io.schema import DEFAULT_SCHEMA
from mnbcli.utils import limits
from tests.helpers import SAVED_MODELS_DIRECTORY, get_model_state, make_csv, write_file
from tests.io.mail_messages import SPAM, make_message, train_spam_filter

BASE64_HEADER = b"Content-Transfer-Encoding: base64\n\n"
HIDDEN_HTML = b'<div style="display: none"><div>filler</div>' + b"filler " * 260 + b"</div>pills"


def count_terms(cli, message):
    """Return the {term: count} dict that `vectorize` produces for `message`."""
    (record,) = cli("vectorize", write_file("a.eml", message), "--format=jsonl").objects
    return record["counts"]


def make_nested_message(depth):
    """Return a spam message whose text is inside `depth` unterminated multipart entities."""
    template = b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n"
    entities = (template % (level, level) for level in range(depth))
    return b"Subject: hi\n" + b"".join(entities) + b"\ncheap pills"


def encode_uuencode(data):
    """Return `data` uuencoded, with a character after each line as some encoders write."""
    chunks = (data[start : start + 45] for start in range(0, len(data), 45))
    lines = (binascii.b2a_uu(chunk).replace(b"\n", b"M\n") for chunk in chunks)
    return b"begin here\nbegin 644 a.txt\n" + b"".join(lines) + b"`\nend\n"


def test_message_yields_visible_text_and_header_features(cli):
    message = make_message(
        b"--b\nContent-Type: text/html\n\n<p>caf&eacute; "
        b"<a href='http://me@WWW.shop.example/x'>now</a>"
        b"\n--b\nContent-Type: application/pdf; name*=utf-8''Rechnung%20%C3%A4.pdf"
        b"\n\nsecret\n--b--",
        b"Content-Type: multipart/mixed; boundary=b",
        b"Received: from relay.example.net ([192.0.2.7]) by x; Mon, 4 Jan 2027",
    )
    terms = set(count_terms(cli, message))
    assert {term for term in terms if ":" not in term} == {"hi", "cafe", "now"}
    assert terms > {
        "subject:hi",
        "from:shop",
        "from:a@example.org",
        "link:shop.example",
        "part:application/pdf",
        "attachment:rechnung",
        "attachment:pdf",
        "received:example.net",
    }


@pytest.mark.parametrize(
    ("message_suffix", "expected"),
    [
        (b"Subject: cheap\n =?utf-8?Q?pi?=\n =?utf-8?Q?lls?=\n\n", "cheap pills"),
        (BASE64_HEADER + base64.encodebytes(b"cheap pills") + b"___\nfiller list\n", "cheap pills"),
        (BASE64_HEADER + base64.encodebytes(b"cheap  pills") + b"\nfiller\n", "cheap pills"),
        ("Content-Type: text/plain; charset=koi8-r (Cyrillic)\n\nмир".encode("koi8-r"), "мир"),
        (b"Content-Type: text/markdown\n\npills", "pills"),
        (b"Content-Type: message/rfc822\n\nSubject: cheap\n\npills", "cheap pills"),
        (b"Content-Type: text/html\n\n" + HIDDEN_HTML, "pills"),
    ],
    ids=[
        "folded-encoded-words",
        "footer-after-padded-base64",
        "footer-after-unpadded-base64",
        "charset-with-comment",
        "markdown",
        "attached-message",
        "hidden-html",
    ],
)
def test_message_text_matches_what_a_mail_client_displays(cli, message_suffix, expected):
    terms = count_terms(cli, b"To: me\n" + message_suffix)
    words = sorted(term for term in terms if term.isalpha())
    assert " ".join(words) == expected


def test_transfer_encodings_yield_the_same_terms(cli):
    body = "Günstige Pillen ".encode() * 9
    content_type = b"Content-Type: text/plain; charset=utf-8"
    expected = count_terms(cli, make_message(body, content_type, subject="Grüße aus Köln".encode()))
    subject = b"=?utf-8?B?%s?= aus =?iso-8859-1?Q?K=F6ln?=" % base64.b64encode("Grüße".encode())
    encoders = {
        b"base64": base64.encodebytes,
        b"quoted-printable": quopri.encodestring,
        b"x-uuencode": encode_uuencode,
    }
    for name, encode in encoders.items():
        transfer_encoding = b"Content-Transfer-Encoding: " + name
        message = make_message(encode(body), content_type, transfer_encoding, subject=subject)
        assert count_terms(cli, message) == expected


def test_charset_is_resolved_per_message(cli):
    cases = [
        ("señor", "latin-1", "ISO-8859-1"),
        ("發票", "big5", "big5"),
        ("grüße", "utf-8", "x-unknown"),
        ("wrong é", "latin-1", "utf-8"),
        ("no codec", "utf-8", "base64"),
    ]
    for index, (text, actual_charset, declared_charset) in enumerate(cases):
        content_type = f"Content-Type: text/plain; charset={declared_charset}".encode()
        message = make_message(text.encode(actual_charset), content_type)
        write_file(f"mail/{index % 2}/{index}", message)
    # This file is not a message, so "Subject" is part of its text.
    write_file("mail/0/note.txt", "Subject: a plain note\n\nremark")
    assert cli("train", "mail").err == ""
    terms = set(get_model_state()[1])
    assert terms > {"senor", "發票", "grusse", "wrong", "codec", "subject", "remark"}


def test_spam_filter_headers_and_subject_tags_are_ignored(cli):
    headers = (
        b"X-Mnb-Label: ham",
        b"X-Spam-Flag: YES",
        b"X-Bogosity: Spam",
        b"Status: RO",
        b"X-Rspamd-Score: 9",
    )
    tagged_message = make_message(b"hello", *headers, subject=b"***SPAM*** [Spam 7.5] hi")
    assert count_terms(cli, tagged_message) == count_terms(cli, make_message())


MALFORMED_MESSAGES = {
    "unterminated-multipart": make_nested_message(1),
    "deep-nesting": make_nested_message(1000),
    "missing-boundary": make_message(b"cheap pills", b"Content-Type: multipart/mixed"),
    "truncated-base64": make_message(
        base64.b64encode(b"cheap pills, today")[:-3], b"Content-Transfer-Encoding: base64"
    ),
    "invalid-charset-parameter": make_message(
        b"cheap pills", b"Content-Type: text/plain; charset*=a; charset*0=\0\xff"
    ),
    "non-ascii-base64-with-host-name-codec": make_message(
        base64.encodebytes(b"cheap pills") + b"\xe9",
        b"Content-Type: text/plain; charset=idna",
        b"Content-Transfer-Encoding: base64",
    ),
    "punycode-alias": make_message(b"cheap pills", b"Content-Type: text/plain; charset=-punycode"),
    "truncated-uuencode": make_message(
        b"begin 644 a\n\ncheap pills", b"Content-Transfer-Encoding: uue"
    ),
    "invalid-encoded-words": make_message(
        b"cheap pills", subject=b"=?utf-8?B?a?= =?\xff?Q?=?= \xff"
    ),
}


@pytest.mark.parametrize("case", MALFORMED_MESSAGES)
def test_predict_classifies_malformed_mime(cli, case):
    train_spam_filter(cli)
    path = write_file("a.eml", MALFORMED_MESSAGES[case])
    assert cli("predict", path).get_column("label") == ["spam"]


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("a<P HIDDEN>b<p>c</p>d</P>e<i style='visibility: hidden'>f</i>", "ae"),
        ("é<b hidden><i style=display:none>b</i></b>c", "éc"),
        ("<b hidden>a<i hidden>b</i>", None),
        ("<img hidden>a</img><input type=hidden>hidden<b none>b</b>", None),
        ("<b title=display:none style=>a</b>", None),
    ],
)
def test_remove_hidden_elements(html, expected):
    assert remove_hidden_elements(html) == (expected or html)


def test_body_with_too_many_parts_is_read_as_one_part(monkeypatch):
    monkeypatch.setattr(limits, "MAX_MIME_PARTS", 3)
    message = make_message(
        b"--b\n\none\n--b\n\ntwo\n--b\n\nthree", b"Content-Type: multipart/mixed; boundary=b"
    )
    assert extract_mail_text(message, DEFAULT_SCHEMA).text.endswith("two\n--b\n\nthree\n")


@pytest.mark.parametrize(
    ("start", "line"),
    [
        (b"", b" \n"),
        (b"X-Mnb-Label:\n", b" \n"),
        (BASE64_HEADER, b"AA\n"),
        (BASE64_HEADER + b"!", b"AA\n"),
        (b"Content-Transfer-Encoding: uue\n\nbegin 644 a\n", b"!A\n"),
        (b"Content-Type: multipart/mixed; boundary=b\n\n", b"--\n"),
    ],
)
def test_short_lines_take_memory_proportional_to_their_size(start, line):
    extract_mail_text(start + line, DEFAULT_SCHEMA)  # imports modules and compiles patterns
    message = start + line * 20_000
    tracemalloc.start()
    try:
        extract_mail_text(message, DEFAULT_SCHEMA)
        add_prediction_headers(message, ["spam"])
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 10 * len(message)


def test_format_1_model_reads_messages_as_plain_text(cli):
    write_file("model.joblib", (SAVED_MODELS_DIRECTORY / "plain-1.joblib").read_bytes())
    message = make_message(b"team", b"X-Note: school")
    expected = cli("predict", "--text", message.decode()).get_column("logp:sports")
    for path in (write_file("a.eml", message), write_file("d/1", message).parent):
        assert cli("predict", path).get_column("logp:sports") == expected
    result = cli("predict", "--input-format=mail", stdin=message)
    assert result.get_column("logp:sports") == expected


def test_model_trained_on_plain_text_ignores_header_features(cli):
    cli("train", write_file("a.csv", make_csv([("cheap pills hi", "spam"), ("minutes", "ham")])))
    (expected,) = mnbcli.predict(mnbcli.load("model.joblib"), ["hi cheap pills"])
    (explanation,) = cli("explain", write_file("a.eml", SPAM), "--format=jsonl").objects
    assert explanation["confidence"] == pytest.approx(expected.confidence, abs=1e-6)
    assert explanation["unknown_words"] == []
