"""An array of UTF-8 strings that are slices of one buffer."""

import codecs
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mnbcli.kernels import strings as string_kernels
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array
from mnbcli.utils.errors import check_limit, require_valid
from mnbcli.utils.message_format import format_option
lazy from mnbcli.kernels.string_sorting import rank_strings

_DECODE_CHUNK_BYTES = 2**15


class StringArray(NamedTuple):
    """String i is `buffer[starts[i]:starts[i] + lengths[i]]`.

    No string is empty or contains NUL or LF. The fields are contiguous, and are the first three
    arguments of the kernels that process strings.
    """

    buffer: Array  # uint8
    starts: Array  # uint32
    lengths: Array  # uint32

    @classmethod
    def from_lines(cls, lines: bytes | Array) -> StringArray:
        """Return the array of the LF-terminated strings in `lines`, which it does not copy."""
        check_term_bytes(len(lines))
        buffer = np.frombuffer(lines, np.uint8)
        return cls(buffer, *string_kernels.index_lines(buffer))

    @classmethod
    def from_strings(cls, strings: Iterable[str]) -> StringArray:
        """Return the array of the UTF-8 encodings of `strings`."""
        return cls.from_lines("\n".join([*strings, ""]).encode())

    @classmethod
    def from_serialized(cls, lines: Array) -> StringArray:
        """Invert `to_serialized`. Raise `ValueError` if `lines` is corrupt."""
        require_valid(lines.itemsize == 1 and lines.min(initial=1) > 0, "a term is not valid text")
        # Validate in chunks: one wide character would make a single `str` four times as large.
        decoder = codecs.getincrementaldecoder("utf-8")()
        for start in range(0, len(lines), _DECODE_CHUNK_BYTES):
            decoder.decode(lines.data[start : start + _DECODE_CHUNK_BYTES])
        strings = cls.from_lines(lines)
        is_terminated = not len(lines) or lines[-1] == ord("\n")
        require_valid(is_terminated and strings.lengths.all(), "a term is empty or truncated")
        return strings

    @property
    def size(self) -> int:
        """The number of strings."""
        return len(self.starts)

    def take_strings(self, indices: Array | slice) -> StringArray:
        """Return the strings at `indices`, sharing the buffer. A slice must have no step."""
        return StringArray(self.buffer, self.starts[indices], self.lengths[indices])

    def compact_strings(self) -> StringArray:
        """Return a copy whose buffer is exactly the LF-terminated strings, in order."""
        byte_count = int(self.lengths.sum()) + self.size
        check_term_bytes(byte_count)
        return StringArray(*string_kernels.join_lines(*self, byte_count), self.lengths)

    def to_serialized(self) -> Array:
        """Return the LF-terminated strings as a uint8 array."""
        return self.compact_strings().buffer

    def to_lines(self) -> bytes:
        """Return the LF-terminated strings as bytes."""
        return self.to_serialized().tobytes()

    def to_list(self) -> list[str]:
        """Return the decoded strings."""
        return self.to_lines().decode().split("\n")[:-1]

    def compute_hashes(self) -> Array:
        """Return the 64-bit hash of each string that the model format uses."""
        return string_kernels.hash_strings(*self)


def check_term_bytes(byte_count: int) -> None:
    """Raise `MnbError` if `byte_count` bytes of terms cannot be indexed by a `StringArray`."""
    if byte_count >= limits.MAX_MODEL_BYTES:
        hint = f"Pass a lower {format_option('ngrams')}, or use fewer documents."
        check_limit(byte_count, limits.MAX_MODEL_BYTES - 1, "bytes of distinct words", hint)


def sort_unique_strings(strings: StringArray) -> tuple[StringArray, Array]:
    """Return the unique strings in code point order, and each input string's index among them."""
    sorted_indices, ranks = rank_strings(*strings)
    return strings.take_strings(sorted_indices).compact_strings(), ranks


def merge_sorted_strings(left: StringArray, right: StringArray) -> tuple[StringArray, Array, Array]:
    """Return the union of two arrays of sorted, unique strings, and each array's indices in it."""
    lines, left_indices, right_indices = string_kernels.merge_sorted_strings(*left, *right)
    return StringArray.from_lines(lines), left_indices, right_indices
