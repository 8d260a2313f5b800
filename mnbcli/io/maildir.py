"""Detection and traversal of Maildir mailboxes."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from mnbcli.io.errors import make_read_error
from mnbcli.io.paths import get_display_name
from mnbcli.utils.escaping import replace_surrogates

INBOX_LABEL = "INBOX"
_MESSAGE_SUBDIRECTORIES = ("cur", "new")
_MAILDIR_SUBDIRECTORIES = (*_MESSAGE_SUBDIRECTORIES, "tmp")
# These mailboxes are not classes that the user assigned, and "All Mail" duplicates every message.
_IGNORED_MAILBOX_PATTERN = (
    r"(?:^|\.)(?:sent|drafts?|trash|deleted|outbox|bin|all mail)(?: items| messages| mail)?(?:$|\.)"
)
_TRASHED_FLAG_PATTERN = r"[:;!]2,[A-Z]*T[A-Za-z]*$"
_MODIFIED_UTF7_PATTERN = r"&([A-Za-z0-9+,]*)-"
_MAX_MAILBOX_DEPTH = 8


def is_maildir(directory: str) -> bool:
    """Return whether `directory` has the subdirectory cur, and also new or tmp."""
    has_cur, has_new, has_tmp = (
        os.path.isdir(os.path.join(directory, name)) for name in _MAILDIR_SUBDIRECTORIES
    )
    return has_cur and (has_new or has_tmp)


def is_ignored_mailbox(name: str) -> bool:
    """Return whether the mailbox `name`, such as Sent or Trash, is excluded from the classes."""
    return bool(re.search(_IGNORED_MAILBOX_PATTERN, name, re.IGNORECASE))


def get_mailbox_name(directory: str) -> str:
    """Return the mailbox name, without the leading dot and modified UTF-7 of IMAP servers."""
    name = os.path.basename(os.path.abspath(directory))
    if name.lower() in ("maildir", ".maildir"):
        return INBOX_LABEL
    decoded_name = re.sub(_MODIFIED_UTF7_PATTERN, _decode_modified_utf7, name.removeprefix("."))
    return replace_surrogates(decoded_name)


def _decode_modified_utf7(match: re.Match[str]) -> str:
    """Decode one "&...-" sequence. An invalid sequence is returned unchanged."""
    if not match[1]:
        return "&"
    with suppress(UnicodeError):
        return f"+{match[1]}-".replace(",", "/").encode().decode("utf-7")
    return match[0]


def iter_nested_maildirs(directory: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Yield (path, mailbox name) for each Maildir below `directory` that is not ignored."""
    if depth >= _MAX_MAILBOX_DEPTH:
        return
    for name in sorted(set(_list_directory(directory)) - set(_MAILDIR_SUBDIRECTORIES)):
        path = os.path.join(directory, name)
        if not os.path.isdir(path):
            continue
        mailbox_name = get_mailbox_name(path)
        if is_ignored_mailbox(mailbox_name):
            continue
        if is_maildir(path):
            yield path, mailbox_name
        # A name with a leading dot encodes its whole hierarchy, and a link may form a cycle.
        if not name.startswith(".") and not os.path.islink(path):
            for child_path, child_name in iter_nested_maildirs(path, depth + 1):
                yield child_path, f"{mailbox_name}/{child_name}"


def iter_message_paths(maildir: str) -> Iterator[str]:
    """Yield the paths of the messages in `maildir`.

    Messages with the trashed flag are skipped: most have been moved to another mailbox.
    """
    for subdirectory_name in _MESSAGE_SUBDIRECTORIES:
        directory = os.path.join(maildir, subdirectory_name)
        if not os.path.isdir(directory):
            continue
        for name in sorted(_list_directory(directory)):
            if not name.startswith(".") and not re.search(_TRASHED_FLAG_PATTERN, name):
                yield os.path.join(directory, name)


def _list_directory(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError as error:
        raise make_read_error(get_display_name(directory), error) from None
