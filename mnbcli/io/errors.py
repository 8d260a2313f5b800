"""Errors that the readers share, and the source locations that their messages name."""

from mnbcli.utils import limits
from mnbcli.utils.errors import MnbError

_MAX_REASON_LENGTH = 200


class UnreadableFileError(MnbError):
    """A file cannot be converted to text. In a collection of files it is an invalid row."""


class RowSourceName(str):
    """The name of a source whose locations are row numbers instead of line numbers."""

    unit = "row"


class MessageSourceName(RowSourceName):
    """The name of a mailbox, whose locations are message numbers."""

    unit = "message"


def format_location(source_name: str, line_number: int) -> str:
    """Return a location such as "tickets.csv, line 3" or "tickets.xlsx, row 3"."""
    unit = source_name.unit if isinstance(source_name, RowSourceName) else "line"
    return f"{source_name}, {unit} {line_number}"


def make_read_error(source_name: str, error: OSError) -> MnbError:
    """Return the error for a source that the operating system cannot open or read."""
    return MnbError(
        f"Cannot read {source_name}: {error.strerror}.", "Check the path and its permissions."
    )


def make_corrupt_file_error(source_name: str, format_name: str, cause: object) -> MnbError:
    """Return the error for a file that a parser rejected with the exception or message `cause`."""
    reason = " ".join(str(cause).split())[:_MAX_REASON_LENGTH].rstrip(".")
    return MnbError(
        f"{source_name} is truncated, corrupt, or not in the {format_name} format ({reason}).",
        "Copy or download it again.",
    )


def make_password_protected_error(source_name: str) -> MnbError:
    """Return the error for an encrypted file."""
    return MnbError(f"{source_name} is password-protected.", "Save a copy without a password.")


def make_size_limit_error(source_name: str, max_bytes: int, hint: str) -> MnbError:
    """Return the error for a source whose uncompressed size exceeds `max_bytes`."""
    return MnbError(f"{source_name} exceeds the size limit of {max_bytes >> 20:,} MB.", hint)


def make_document_too_large_error(location: str, hint: str = "Split the document.") -> MnbError:
    """Return the error for a document larger than `limits.MAX_DOCUMENT_BYTES`."""
    megabytes = limits.MAX_DOCUMENT_BYTES >> 20
    return MnbError(f"{location}: exceeds the size limit of {megabytes} MB per document.", hint)


def make_too_many_columns_error(location: str) -> MnbError:
    """Return the error for a row with more than `limits.MAX_COLUMNS` columns."""
    return MnbError(
        f"{location}: exceeds the limit of {limits.MAX_COLUMNS:,} columns.",
        "Check the line terminators.",
    )
