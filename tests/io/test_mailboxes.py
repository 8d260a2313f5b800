"""Messages in mbox files, in Maildirs and on stdin."""

import time

import pytest

from mnbcli.io import blocks
from tests.helpers import (
    get_class_document_counts,
    get_model_state,
    start_cli,
    wait_for_process,
    write_file,
)
from tests.io.mail_messages import (
    ENVELOPE,
    HAM,
    SPAM,
    make_message,
    train_spam_filter,
    write_maildir,
)


@pytest.mark.parametrize("block_size", [20, 2**19])
@pytest.mark.parametrize(
    ("argument", "path"),
    [("a.mbox", "a.mbox"), ("Inbox", "Inbox"), ("-", "unused"), ("d", "d/box")],
)
def test_mbox_is_split_only_at_envelope_lines(cli, monkeypatch, argument, path, block_size):
    train_spam_filter(cli)
    monkeypatch.setattr(blocks, "TARGET_BLOCK_BYTES", block_size)
    with_from_lines = make_message(b"cheap\n\n>From me at 10:00\nTo: you\n\nFrom here on\npills")
    mbox = b"\n".join(ENVELOPE + message for message in (HAM, with_from_lines, HAM))
    write_file(path, mbox)
    result = cli("predict", argument, stdin=mbox)
    assert result.get_column("label") == ["ham", "spam", "ham"]
    assert result.get_column("id")[2] == ("3" if argument == "-" else f"{path}:3")


def test_thunderbird_mbox_with_empty_envelope_lines_is_split(cli, trained):
    path = write_file("Inbox", b"From \r\nSubject: one\r\n\r\nteam\r\n\r\n" * 3)
    assert cli("predict", path).get_column("label") == ["sports"] * 3


def test_train_uses_mbox_file_names_as_labels(cli):
    write_file("ham.mbox", (ENVELOPE + HAM) * 2)
    write_file("spam", ENVELOPE + SPAM)
    cli("train", "ham.mbox", "spam")
    assert get_class_document_counts() == {"ham": 2, "spam": 1}
    assert "--label" in cli("update", "ham.mbox", status=2).err


def test_maildir_mailboxes_are_classes_except_special_use_ones(cli):
    write_maildir("M", HAM, HAM)
    write_maildir("M/.Junk", SPAM)
    write_maildir("M/.B&APw-ro.2027", HAM)  # "Büro" in IMAP's modified UTF-7
    for name in ("Sent", "Drafts", "Trash", "Sent Items", "Trash.old"):
        write_maildir(f"M/.{name}", HAM)
    ignored_files = (
        "dovecot.index",
        "dovecot-uidlist",
        "tmp/1",
        "cur/moved:2,ST",  # The flag T means trashed.
        ".Junk/maildirfolder",
    )
    for name in ignored_files:
        write_file(f"M/{name}", b"\0")
    assert cli("train", "M").err == ""
    assert get_class_document_counts() == {"Büro.2027": 1, "INBOX": 2, "Junk": 1}
    assert cli("predict", "M/.Junk").get_column("id") == ["M/.Junk/cur/0.host:2,S"]
    cli("forget", "M", "--label", "INBOX")
    assert get_class_document_counts() == {"Büro.2027": 1, "Junk": 1}
    cli("train", "M", "M/.Junk")
    assert get_class_document_counts() == {"INBOX": 2, "Junk": 1}


def test_directory_of_maildirs_uses_relative_paths_as_labels(cli):
    for name in ("INBOX", "[Gmail]/Spam", "[Gmail]/All Mail", "Sent"):
        write_maildir(f"M/{name}", HAM)
    cli("train", "M")
    assert get_class_document_counts() == {"INBOX": 1, "[Gmail]/Spam": 1}


def test_message_on_stdin_is_one_document(cli):
    train_spam_filter(cli)
    cli("update", "--label", "spam", stdin=make_message(b"one\ntwo\n\xff"))
    assert get_class_document_counts() == {"ham": 1, "spam": 2}

    process = start_cli("update", "--label", "spam", bufsize=0)
    for line in make_message(b"slow").splitlines(keepends=True):
        process.stdin.write(line)
        time.sleep(0.1)  # Simulate a slow producer.
    status, _, _ = wait_for_process(process)
    assert status == 0
    assert get_class_document_counts()["spam"] == 3

    # Lines that only resemble header fields are separate documents.
    assert len(cli("predict", stdin="Subject: one\nSubject: two\n").records) == 2


def test_forget_matches_a_message_after_annotation_and_delivery(cli):
    train_spam_filter(cli)
    initial_state = get_model_state()
    message = make_message(b"long=\nFrom here", b"Content-Transfer-Encoding: quoted-printable")
    annotated = cli("predict", "--annotate", stdin=message).out.encode()
    write_maildir("M", b"Return-Path: <a@example.org>\n" + annotated.replace(b"\n", b"\r\n"))
    escaped = annotated.replace(b"\nFrom ", b"\n>From ")
    write_file("a.mbox", ENVELOPE + b"Status: RO\n" + escaped + b"\n")
    for mailbox in ("M", "a.mbox"):
        cli("update", write_file("a.eml", message), "--label", "ham")
        cli("forget", mailbox, "--label", "ham")
        assert get_model_state() == initial_state
