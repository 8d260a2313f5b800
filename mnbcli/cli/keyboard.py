"""Terminal input: single keystrokes, and lines with tab completion."""

import codecs
import os
import select
import termios
import tty
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from mnbcli.io.sink import STDOUT_DESCRIPTOR
from mnbcli.utils.escaping import escape_control_characters

STDIN_DESCRIPTOR = 0
EOF_KEY = "\x04"  # Ctrl-D
ESCAPE_KEY = "\x1b"
ENTER_KEY = "\n"
_BACKSPACE_KEYS = ("\x7f", "\b")
_CLEAR_LINE = "\r\x1b[K"
_POLL_TIMEOUT_SECONDS = 0.05


@contextmanager
def enable_cbreak_mode() -> Iterator[None]:
    """Disable the terminal's line buffering and echo within the context."""
    saved_attributes = termios.tcgetattr(STDIN_DESCRIPTOR)
    tty.setcbreak(STDIN_DESCRIPTOR, termios.TCSANOW)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(STDIN_DESCRIPTOR, termios.TCSANOW, saved_attributes)


def read_key(on_idle: Callable[[], None] = lambda: None) -> str:
    """Return the next character, or "" for an escape sequence. Call `on_idle` while waiting."""
    while not _poll_stdin():
        on_idle()
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    key = ""
    while not key:
        byte = os.read(STDIN_DESCRIPTOR, 1)
        key = decoder.decode(byte) if byte else EOF_KEY
    # Delete and the arrow keys send several characters, which must not be read as keystrokes.
    if key == ESCAPE_KEY and _poll_stdin():
        _discard_escape_sequence()
        return ""
    return ENTER_KEY if key == "\r" else key


def read_line(prompt: str, completions: Sequence[str]) -> str:
    """Return the line that the user types, or "" if Escape or Ctrl-D cancels it.

    Tab extends the line to the longest common prefix of the matching `completions`.
    """
    line = ""
    while True:
        os.write(
            STDOUT_DESCRIPTOR, f"{_CLEAR_LINE}{prompt}{escape_control_characters(line)}".encode()
        )
        key = read_key()
        if key == ENTER_KEY:
            return line.strip()
        if key in (ESCAPE_KEY, EOF_KEY):
            return ""
        if key == "\t":
            matches = [name for name in completions if name.casefold().startswith(line.casefold())]
            line = max(line, os.path.commonprefix(matches), key=len)  # noqa: RUF071
        elif key in _BACKSPACE_KEYS:
            line = line[:-1]
        elif key >= " ":
            line += key


def _poll_stdin() -> bool:
    """Return whether stdin becomes readable within the poll timeout."""
    readable_descriptors, _, _ = select.select([STDIN_DESCRIPTOR], [], [], _POLL_TIMEOUT_SECONDS)
    return bool(readable_descriptors)


def _discard_escape_sequence() -> None:
    """Consume the rest of a CSI or SS3 sequence, whose final byte is "@" or above."""
    if os.read(STDIN_DESCRIPTOR, 1) in (b"[", b"O"):
        while b"" < os.read(STDIN_DESCRIPTOR, 1) < b"@":
            pass
