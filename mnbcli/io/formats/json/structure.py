"""The boundaries of top-level JSON values, which are found without parsing them."""

from typing import NamedTuple

import numpy as np

from mnbcli.io.block_reader import RowBoundaryFinder
from mnbcli.utils.arrays import Array
lazy from mnbcli.kernels.json_structure import scan_top_level

COMMA = b","
NEWLINE = b"\n"


class JsonStructure(NamedTuple):
    """The byte offsets of the top-level structure of a sequence of JSON values.

    Attributes:
        separator_offsets: The separators between top-level values.
        first_value_end: The offset after the first top-level array or object, if it is closed.
        closing_bracket_offset: The first unmatched "]" or "}", which closes the container that
            the data begins in. None if there is none.
    """

    separator_offsets: Array
    first_value_end: int | None
    closing_bracket_offset: int | None


def scan_json_structure(data: bytes | memoryview, separator: bytes) -> JsonStructure:
    """Scan `data`, which begins outside a string, up to its first unmatched closing bracket."""
    return JsonStructure(*scan_top_level(data, separator[0]))


def make_value_boundary_finder(separator: bytes) -> RowBoundaryFinder:
    """Return a boundary finder that treats each top-level value as one row and one line.

    The last scan is cached, because both callbacks receive prefixes of the same bytes.
    """
    cached_data = b""
    cached_offsets = np.zeros(0, np.intp)

    def find_separators(data: bytes) -> Array:
        nonlocal cached_data, cached_offsets
        if not cached_data.startswith(data):
            cached_offsets = scan_json_structure(data, separator).separator_offsets
            cached_data = data
        return cached_offsets[: cached_offsets.searchsorted(len(data))]

    return RowBoundaryFinder(
        find_last_row_end=lambda data: int(find_separators(data).max(initial=-1)) + 1,
        count_lines=lambda data: len(find_separators(data)),
        unterminated_row_hint="Check for an unclosed quote or bracket.",
    )


def convert_to_json_lines(data: bytes, separator: bytes) -> bytes:
    """Return `data` as JSON Lines, with every byte offset unchanged.

    Each top-level `separator` becomes LF, and every other LF becomes CR.
    """
    buffer = np.frombuffer(data.replace(NEWLINE, b"\r"), np.uint8).copy()
    buffer[scan_json_structure(data, separator).separator_offsets] = NEWLINE[0]
    return buffer.tobytes()
