"""Columns of serialized values, from which the records of a batch are joined in compiled code."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mnbcli.utils.arrays import Array, compute_offsets
lazy from mnbcli.kernels import record_serialization


class StringColumn(NamedTuple):
    """A sequence of byte strings, which are selected from a table.

    Attributes:
        contents: The strings of the table, concatenated.
        offsets: Their boundaries in `contents`, with shape (n_strings + 1,).
        indices: The string of each row, with shape (n_rows,). The index -1 selects the last.
    """

    contents: Array
    offsets: Array
    indices: Array

    @classmethod
    def from_strings(cls, strings: Sequence[bytes]) -> StringColumn:
        """Create a column with one row for each of `strings`."""
        offsets = compute_offsets(np.fromiter(map(len, strings), np.intp, len(strings)))
        return cls.from_offsets(np.frombuffer(b"".join(strings), np.uint8), offsets)

    @classmethod
    def from_offsets(cls, contents: Array, offsets: Array) -> StringColumn:
        """Create a column with one row for each string that `offsets` delimit."""
        return cls(contents, offsets, np.arange(len(offsets) - 1))

    @classmethod
    def from_constant(cls, string: bytes, row_count: int) -> StringColumn:
        """Create a column in which every row is `string`."""
        offsets = np.array([0, len(string)], np.intp)
        return cls(np.frombuffer(string, np.uint8), offsets, np.zeros(row_count, np.intp))

    def select_strings(self, indices: Array) -> StringColumn:
        """Return the column whose rows are the table's strings at the flattened `indices`."""
        return self._replace(indices=indices.astype(np.intp, copy=False).ravel())


class NumberFormat(NamedTuple):
    """How numbers are written: with six decimals or as integers, and if they are not finite."""

    has_decimals: bool = True
    infinity_text: bytes = b"null"
    nan_text: bytes = b"null"

    def format_column(self, values: Array) -> StringColumn:
        """Return one row for each of `values`."""
        no_keys = StringColumn.from_constant(b"", len(values))
        return self.format_lists(values, np.arange(len(values) + 1), no_keys, b"")

    def format_matrix(
        self, values: Array, keys: StringColumn, separator: bytes, key_indices: Array | None = None
    ) -> StringColumn:
        """Like `format_lists`, for `values` and `key_indices` of shape (n_rows, n_columns).

        By default, each column has the string of `keys` with the same index.
        """
        row_count, column_count = values.shape
        if key_indices is None:
            key_indices = np.tile(np.arange(column_count), row_count)
        row_offsets = np.arange(row_count + 1) * column_count
        return self.format_lists(values, row_offsets, keys.select_strings(key_indices), separator)

    def format_lists(
        self, values: Array, row_offsets: Array, keys: StringColumn, separator: bytes
    ) -> StringColumn:
        """Return a row for each range of `values` that `row_offsets` delimit.

        Each value follows its row of `keys`, and `separator` is between these pairs.
        """
        contents, offsets = record_serialization.format_number_lists(
            np.ascontiguousarray(values, np.float64).ravel(),
            np.ascontiguousarray(row_offsets, np.intp),
            tuple(keys),
            separator,
            *self,
        )
        return StringColumn.from_offsets(contents, offsets)


# A column, or the bytes that are the same in every row.
type RecordField = StringColumn | bytes


def interleave_fields(
    literals: Sequence[bytes], values: Sequence[RecordField]
) -> list[RecordField]:
    """Return `literals` with one of `values` between each two of them."""
    fields: list[RecordField] = [literals[0]]
    for value, literal in zip(values, literals[1:], strict=True):
        fields += [value, literal]
    return fields


def join_records(fields: Sequence[RecordField], row_count: int) -> bytes:
    """Return the concatenation of all `fields`, row after row."""
    contents, _ = _join_fields(fields, row_count)
    return contents.tobytes()


def join_rows(fields: Sequence[RecordField], row_count: int) -> list[bytes]:
    """Return, for each row, the concatenation of its `fields`."""
    contents, offsets = _join_fields(fields, row_count)
    data = contents.tobytes()
    return [data[start:end] for start, end in pairwise(offsets.tolist())]


def _join_fields(fields: Sequence[RecordField], row_count: int) -> tuple[Array, Array]:
    columns = [
        StringColumn.from_constant(field, row_count) if isinstance(field, bytes) else field
        for field in fields
        if field
    ]
    return record_serialization.join_columns(columns, row_count)
