"""Display names, file extensions and stems of input paths."""

import os

from mnbcli.io.compression import COMPRESSION_FORMATS
from mnbcli.utils.escaping import replace_surrogates

STDIN_PATH = "-"
ZIP_MAGIC = b"PK\x03\x04"
OLE_MAGIC = b"\xd0\xcf\x11\xe0"


def get_display_name(path: str) -> str:
    """Return `path` as messages show it: valid Unicode on one line, or "stdin"."""
    if path == STDIN_PATH:
        return "stdin"
    return replace_surrogates(str(path)).replace("\n", r"\n")


def get_extensions(path: str) -> tuple[str, str]:
    """Return the lower-case format and compression extensions, such as (".csv", ".gz").

    An absent extension is the empty string.
    """
    # os.path.splitext takes a tenth of the run time for a directory of small files.
    file_name = path.rpartition("/")[2].lower()
    stem, dot, suffix = file_name.rpartition(".")
    last_extension = dot + suffix if dot else ""
    if last_extension not in COMPRESSION_FORMATS:
        return last_extension, ""
    _, dot, suffix = stem.rpartition(".")
    format_extension = dot + suffix if dot else ""
    return format_extension, last_extension


def get_stem(path: str) -> str:
    """Return the base name of `path` without its format and compression extensions."""
    file_name = os.path.basename(path)
    extensions = "".join(get_extensions(file_name))
    return replace_surrogates(file_name[: len(file_name) - len(extensions)])
