"""Format-independent support for annotated copies: source records with added fields."""

import codecs
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mnbcli.features.batch import Batch
from mnbcli.features.labels import serialize_cell
from mnbcli.io.formats.layout import RawRows, SourceLayout
from mnbcli.io.record_formatter import RecordFormatter
from mnbcli.io.sink import Sink
from mnbcli.io.string_columns import NumberFormat, RecordField, StringColumn, join_rows
from mnbcli.io.text_stream import restore_source_encoding
from mnbcli.utils.arrays import Array, find_nonzero
from mnbcli.utils.errors import WarningCallback


class AnnotationColumn(NamedTuple):
    """The values of one added column for a batch.

    `data` has shape (n_rows,). It holds indices into `categories`, with -1 for null; or, if
    `categories` is None, floats with NaN for null.
    """

    categories: tuple[Any, ...] | None
    data: Array

    def to_list(self) -> list[Any]:
        """Return the values as Python objects, with floats rounded to six decimals."""
        if self.categories is None:
            return [None if math.isnan(value) else value for value in self.data.round(6).tolist()]
        values = np.array([*map(serialize_cell, self.categories), None], object)
        return values[self.data].tolist()


class AnnotationFields(NamedTuple):
    """The added columns for the rows of a batch at `row_indices`."""

    row_indices: Array
    columns: Sequence[AnnotationColumn]

    def drop_rows(self, row_indices: Sequence[int]) -> AnnotationFields:
        """Return the fields without those of the batch rows at `row_indices`."""
        if not row_indices:
            return self
        mask = ~np.isin(self.row_indices, row_indices)
        columns = [
            AnnotationColumn(column.categories, column.data[mask]) for column in self.columns
        ]
        return AnnotationFields(self.row_indices[mask], columns)


class AnnotationSchema(NamedTuple):
    """The added columns, as far as they are known before any record is read.

    Attributes:
        categories: The possible values of each column, or None for a numeric column.
        should_filter_rows: Records that receive no fields are omitted from the copy.
    """

    column_names: Sequence[str]
    categories: Sequence[tuple[str, ...] | None]
    should_filter_rows: bool


class FieldFormatter:
    """Serializes the added fields of a whole batch with lookup tables."""

    def __init__(
        self,
        schema: AnnotationSchema,
        format_cell: Callable[[Any], bytes],
        number_quote: bytes = b"",
    ) -> None:
        """`format_cell` serializes one value, and `number_quote` encloses each number."""
        self._format_cell = format_cell
        self._categories = schema.categories
        tables = {
            categories: self._build_category_table(categories)
            for categories in set(schema.categories)
            if categories
        }
        self._category_tables = [
            None if categories is None else tables[categories] for categories in schema.categories
        ]
        self._number_quote = number_quote
        null_number = format_cell(None)[2 * len(number_quote) :]
        self._number_format = NumberFormat(infinity_text=null_number, nan_text=null_number)

    def format_fields(
        self, fields: AnnotationFields, column_indices: Sequence[int], prefixes: Sequence[bytes]
    ) -> list[bytes]:
        """Return, per row, the fields at `column_indices`, each preceded by its prefix."""
        row_fields: list[RecordField] = []
        for column_index, prefix in zip(column_indices, prefixes, strict=True):
            column = fields.columns[column_index]
            table = self._category_tables[column_index]
            if (
                column.categories is not None
                and column.categories != self._categories[column_index]
            ):
                table = self._build_category_table(column.categories)
            if table is None:
                numbers = self._number_format.format_column(column.data)
                row_fields += [prefix + self._number_quote, numbers, self._number_quote]
            else:
                row_fields += [prefix, table.select_strings(column.data)]
        return join_rows(row_fields, len(fields.row_indices))

    def _build_category_table(self, categories: tuple[Any, ...]) -> StringColumn:
        """Return the lookup table of `categories`, with null at index -1."""
        return StringColumn.from_strings(list(map(self._format_cell, (*categories, None))))


class AnnotationTarget(NamedTuple):
    """The sources, added columns and destination of an annotated copy.

    Attributes:
        layouts: The layout of each source. It grows as sources are opened.
        extension: The file extension of the copy.
    """

    layouts: Sequence[SourceLayout[Any]]
    schema: AnnotationSchema
    formatter: RecordFormatter
    sink: Sink
    is_input_pipe: bool
    warn: WarningCallback
    extension: str

    @property
    def first_layout(self) -> SourceLayout[Any]:
        """The layout of the first source, which determines that of the copy."""
        return self.layouts[0]


class Annotator(NamedTuple):
    """The two stages of writing an annotated copy.

    Attributes:
        format_batch: Converts a batch to a chunk. It runs in the workers, so it must be picklable.
        write_chunks: Writes the chunks, which it receives in input order.
    """

    format_batch: Callable[[AnnotationFields, Batch], Any]
    write_chunks: Callable[[Iterable[Any]], None]


def write_annotated_text(
    target: AnnotationTarget,
    prefix: bytes,
    chunks: Iterable[bytes],
    is_array: bool = False,
    should_preserve_layout: bool = True,
) -> None:
    """Write `prefix` and `chunks`, which are in UTF-8, to the target's sink.

    If `is_array`, each chunk ends with a comma, and the last comma is dropped. If
    `should_preserve_layout`, the copy has the encoding and suffixes of its sources.
    """
    encoding = target.first_layout.encoding if should_preserve_layout else "utf-8"
    encode = codecs.getincrementalencoder(encoding)("replace").encode

    def write_encoded(data: bytes) -> None:
        if target.sink.is_terminal:
            data = data.replace(b"\r\n", b"\n").removeprefix(codecs.BOM_UTF8)
        elif encoding != "utf-8":
            data = restore_source_encoding(data, encode)
        target.sink.write(data)

    # The prefix is deferred so that unreadable input produces no output, except that the process
    # that writes to an input pipe may wait for the header.
    pending_prefix = prefix
    if target.is_input_pipe:
        write_encoded(pending_prefix)
        pending_prefix = b""
    separator = b""
    for chunk in filter(None, chunks):
        write_encoded(pending_prefix + separator + (chunk[:-1] if is_array else chunk))
        pending_prefix = b""
        if is_array:
            separator = b","
        elif chunk.endswith((b"\r", b"\n")):
            separator = b""
        else:
            # The source has no final line terminator, and another source may follow.
            separator = b"\n"
    if should_preserve_layout:
        suffix = b"".join(layout.suffix for layout in target.layouts)
    else:
        suffix = b"\n]\n" if is_array else b""
    write_encoded(pending_prefix + suffix)


class ByteEdits(NamedTuple):
    """Sorted byte ranges [starts[i], ends[i]) and the bytes that replace them."""

    starts: Array
    ends: Array
    replacements: Sequence[bytes]


def build_row_filter_edits(raw_rows: RawRows, retained_indices: Array) -> ByteEdits:
    """Return the edits that delete every row except those at `retained_indices`."""
    is_deleted = np.ones(len(raw_rows.offsets) - 1, bool)
    is_deleted[retained_indices] = False
    run_boundaries = find_nonzero(np.diff(is_deleted, prepend=False, append=False))
    offsets = raw_rows.offsets.take(run_boundaries)
    return ByteEdits(offsets[::2], offsets[1::2], [b""] * (len(offsets) // 2))


def apply_edits(data: bytes, edit_groups: Sequence[ByteEdits]) -> bytes:
    """Return `data` with the edits applied, except any that starts inside an earlier one."""
    groups = [group for group in edit_groups if len(group.starts)]
    if not groups:
        return data
    edits = groups[0] if len(groups) == 1 else _merge_edits(groups)
    retained_ranges = zip(
        [0, *edits.ends.tolist()], [*edits.starts.tolist(), len(data)], strict=True
    )
    chunks = [b""] * (2 * len(edits.replacements) + 1)
    chunks[::2] = [data[start:end] for start, end in retained_ranges]
    chunks[1::2] = edits.replacements
    return b"".join(chunks)


def _merge_edits(groups: Sequence[ByteEdits]) -> ByteEdits:
    """Return the edits of `groups` sorted by start, without those inside an earlier edit."""
    starts = np.concatenate([group.starts for group in groups])
    ends = np.concatenate([group.ends for group in groups])
    replacements = [replacement for group in groups for replacement in group.replacements]
    order = starts.argsort(kind="stable")
    max_previous_ends = np.append(0, np.maximum.accumulate(ends[order])[:-1])
    order = order[starts[order] >= max_previous_ends]
    return ByteEdits(starts[order], ends[order], [replacements[index] for index in order.tolist()])
