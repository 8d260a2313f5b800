"""Message builders and sample messages for the mail tests."""

from pathlib import Path

from tests.helpers import write_file

# The line that precedes each message in an mbox file.
ENVELOPE = b"From a@example.org Mon Jan  4 10:00:00 2027\n"


def make_message(body=b"hello", *headers, subject=b"hi"):
    """Return a message with From and Subject fields, then `headers` and `body`."""
    lines = [b"From: Shop <a@example.org>", b"Subject: " + subject, *headers, b"", body, b""]
    return b"\n".join(lines)


SPAM = make_message(b"cheap pills")
HAM = make_message(b"minutes of the meeting")


def write_maildir(path, *messages):
    """Create a Maildir at `path`, with `messages` alternating between `cur` and `new`."""
    for name in ("cur", "new", "tmp"):
        Path(path, name).mkdir(parents=True)
    for index, message in enumerate(messages):
        subdirectory = "new" if index % 2 else "cur"
        write_file(f"{path}/{subdirectory}/{index}.host:2,S", message)


def train_spam_filter(cli):
    """Train `model.joblib` on `SPAM` and `HAM`."""
    write_file("mail/spam/1", SPAM)
    write_file("mail/ham/1", HAM)
    cli("train", "mail")
