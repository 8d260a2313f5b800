"""`predict --annotate` as a mail delivery filter, which adds X-Mnb-* header fields."""

import email
import email.header
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnbcli.io.formats.mail.annotator import add_prediction_headers
from tests.generated import generate_samples
from tests.helpers import start_cli, wait_for_process, write_file
from tests.io.mail_messages import ENVELOPE, HAM, SPAM, make_message, train_spam_filter

MIME_FRAGMENTS = [
    b"\n",
    b"\r\n",
    b"\r",
    b" ",
    b"\xff",
    b"\0",
    b";",
    b'"',
    b"*",
    b"'",
    b"=",
    b"--b",
    b"pills",
    b"\nContent-Type: ",
    b"multipart/mixed; boundary",
    b"=b",
    b"message/rfc822",
    b"text/html",
    b"; charset",
    b"; name",
    b"*0",
    b"utf-16",
    b"\nContent-Transfer-Encoding: ",
    b"base64",
    b"uuencode",
    b"\nSubject: ",
    b"=?utf-8?b?",
    b"?=",
    b"From ",
    b"\nTo: a@b.c",
    b"http://",
]


@pytest.fixture
def spam_filter(cli):
    """Train `model.joblib` on one spam and one ham message."""
    train_spam_filter(cli)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(MIME_FRAGMENTS), max_size=25).map(b"".join))
def test_annotate_preserves_arbitrary_message_bytes(cli, spam_filter, message):
    cli("predict", write_file("a.eml", message), "--annotate", "-o", "b.eml")
    lines = Path("b.eml").read_bytes().splitlines(keepends=True)
    assert b"".join(line for line in lines if not line.startswith(b"X-Mnb-")) == message
    assert sum(line.startswith(b"X-Mnb-") for line in lines) == 3
    annotated_prediction = cli("predict", "b.eml").records[0]
    original_prediction = cli("predict", "a.eml").records[0]
    assert annotated_prediction | {"id": "a.eml"} == original_prediction


def test_annotate_removes_forged_prediction_headers(cli, spam_filter):
    body = b"cheap pills\nX-Mnb-Label: quoted"
    forged = make_message(body, b"x-mnb-label : ham", b" folded", b"\r", b"X-Mnb-Status: ok")
    result = cli("predict", "--annotate", "--min-confidence=0", stdin=ENVELOPE + forged)
    envelope, label, _, status, *other_lines = result.out.encode().splitlines(keepends=True)
    assert envelope == ENVELOPE
    assert label == b"X-Mnb-Label: spam\n"
    assert status == b"X-Mnb-Status: ok\n"
    assert b"".join(other_lines) == make_message(body, b"\r")


@given(st.text(min_size=1, max_size=60).map(str.strip).filter(bool))
def test_label_cannot_inject_a_header_field(label_prefix):
    label = label_prefix + "\nBcc: x"
    annotated = add_prediction_headers(HAM, [label, "0.5", "ok"])
    assert annotated.endswith(HAM)
    assert annotated.isascii()
    message = email.message_from_bytes(annotated)
    assert message.keys() == ["X-Mnb-Label", "X-Mnb-Confidence", "X-Mnb-Status", "From", "Subject"]
    assert email.header.decode_header(message["X-Mnb-Label"]) == [(label.encode(), "utf-8")]


@pytest.mark.parametrize("headers", [b"", b"From: a@example.org\r\n"])
def test_annotate_preserves_the_body_with_mixed_line_endings(headers):
    message = b"Subject: hi\n" + headers + b"\r\nAs it said:\r\nX-Mnb-Label: ham\r\n\r\nBye\r\n"
    annotated = add_prediction_headers(message, ["spam", "0.5", "ok"])
    assert annotated.endswith(b"X-Mnb-Status: ok\n" + message)


def test_annotate_writes_no_output_if_the_model_cannot_be_loaded():
    """A delivery agent relies on the process's exit status to keep the original message."""
    for model_path in ("missing", write_file("broken", b"junk")):
        process = start_cli("predict", "--input-format=mail", "--annotate", "-m", model_path)
        status, stdout, stderr = wait_for_process(process, SPAM)
        assert (status, stdout) == (1, b"")
        assert stderr


def test_annotate_leaves_the_label_empty_for_low_confidence_messages(cli):
    distribution = {"class_weights": (1, 1), "signal_probability": 0.3}
    for index, (text, label) in enumerate(generate_samples(600, **distribution)):
        write_file(f"mail/{label}/{index}.eml", make_message(text.encode()))
    cli("train", "mail")
    test_samples = generate_samples(500, seed=1, **distribution)
    mbox = b"".join(ENVELOPE + make_message(text.encode()) + b"\n" for text, _ in test_samples)
    output = cli("predict", "--annotate", stdin=mbox).out
    predicted_labels = re.findall(r"X-Mnb-Label: (.*)", output)
    is_correct = [
        predicted_label == label
        for predicted_label, (_, label) in zip(predicted_labels, test_samples, strict=True)
        if predicted_label
    ]
    assert 20 < len(is_correct) < 400
    assert is_correct.count(False) <= 2


def test_only_filters_an_mbox_and_csv_output_is_rejected(cli, spam_filter):
    write_file("a.mbox", ENVELOPE + HAM + ENVELOPE + SPAM)
    output = cli("predict", "a.mbox", "--annotate", "--only=spam", "--threshold=spam=0.5").out
    assert output.count("From a@") == 1
    assert output.endswith(SPAM.decode())
    assert "mail" in cli("predict", "a.mbox", "--annotate", "-o", "a.csv", status=2).err
