"""The user's input options, and their parsers, which raise ValueError for an invalid value."""

import codecs
import io
from typing import NamedTuple

from mnbcli.utils.errors import UsageError
from mnbcli.utils.message_format import format_option, quote_text

LABEL_SOURCES = ("folder", "subfolder", "file")
ENCODING_ERROR_HANDLERS = ("strict", "replace", "ignore", "backslashreplace")
_DELIMITER_NAMES = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_PUNCTUATION_NAMES = {"single": "'", "double": '"', "backslash": "\\", "\\\\": "\\"}


class InputOptions(NamedTuple):
    """The input options that the user specifies. Readers receive them in an `InputSchema`."""

    input_format: str | None = None
    text_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    feature_columns: tuple[str, ...] = ()
    id_column: str | None = None
    delimiter: str | None = None
    no_input_header: bool = False
    quotes: bool | None = None
    quote_char: str | None = None
    escape_char: str | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    encoding_errors: str = "strict"
    label: str | None = None
    label_from: str | None = None
    label_separator: str | None = None
    skip_bad: bool = False
    keep: tuple[str, ...] = ()
    multi_label: bool = False

    @property
    def requires_transcoding(self) -> bool:
        """Whether the bytes of a source must be decoded before its rows are parsed."""
        return self.encoding != "utf-8" or self.encoding_errors != "strict"


def make_passthrough_error(source_name: str) -> UsageError:
    """Return the error for passthrough columns requested from a source with no columns."""
    return UsageError(
        f"{format_option('keep')} requires a table, but {source_name} has no columns."
    )


def parse_delimiter(value: str) -> str:
    """Return the field delimiter that `value` specifies, literally or by name."""
    character = _DELIMITER_NAMES.get(value.lower().replace(r"\t", "tab"), value)
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise ValueError(
            f"expected one ASCII character other than a quote, or 'tab', got {_quote_value(value)}."
        )
    return character


def parse_label_separator(value: str) -> str:
    """Return the separator of multi-label cells that `value` specifies, literally or by name."""
    character = _DELIMITER_NAMES.get(value.lower(), value)
    if len(character) != 1 or "\ud800" <= character <= "\udfff":
        raise ValueError(f"expected one character or 'space', got {_quote_value(value)}.")
    return character


def parse_punctuation_char(value: str) -> str:
    """Return the quote or escape character that `value` specifies, literally or by name."""
    character = _PUNCTUATION_NAMES.get(value, value)
    if len(character) != 1 or not "!" <= character <= "~" or character.isalnum():
        raise ValueError(
            "expected one ASCII punctuation character, 'single' or 'backslash', "
            f"got {_quote_value(value)}."
        )
    return character


def parse_encoding(value: str) -> str:
    """Return the canonical name of the text encoding `value`, without a "-sig" suffix."""
    try:
        io.TextIOWrapper(io.BytesIO(), value)  # rejects codecs that do not decode to text
    except LookupError:
        raise ValueError(
            f"{value} is not a known text encoding. Try utf-8, cp1252 or utf-16."
        ) from None
    return codecs.lookup(value).name.removesuffix("-sig")


def _quote_value(value: str) -> str:
    return quote_text(value.encode(errors="backslashreplace").decode())
