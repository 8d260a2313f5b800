"""Annotated copies of a table in a format other than that of its source."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol, runtime_checkable

from mnbcli.features.batch import Batch
from mnbcli.io.formats.annotation import (
    AnnotationFields,
    AnnotationTarget,
    Annotator,
    FieldFormatter,
    write_annotated_text,
)
from mnbcli.io.formats.column_names import deduplicate_column_names
from mnbcli.io.record_formatter import (
    VALUE_PLACEHOLDER,
    RecordFormatter,
    encode_utf8,
)
from mnbcli.io.string_columns import StringColumn, interleave_fields, join_records


@runtime_checkable
class TabularRecords(Protocol):
    """Records that can be converted to another format."""

    def get_all_columns(self, names: Sequence[str], /) -> Sequence[Sequence[Any]]:
        """Return every column. `names` are the column names of the source's layout."""


class _RecordConverter:
    """Serializes source records, followed by their annotation fields, in the output format.

    Formulas are escaped in the assembled records, so source cells are formatted without that.
    """

    def __init__(
        self, target: AnnotationTarget, source_names: Sequence[str], is_array: bool
    ) -> None:
        formatter = target.formatter
        added_names = target.schema.column_names
        self._formatter = formatter
        self._unescaped_formatter = type(formatter)(formatter.format_name, formatter.has_header)
        self._field_formatter = FieldFormatter(target.schema, partial(_encode_cell, formatter))
        self._source_names = source_names
        # An added column replaces a source column of the same name.
        self._retained_indices = [
            index for index, name in enumerate(source_names) if name.strip() not in added_names
        ]
        self._header = [*(source_names[index] for index in self._retained_indices), *added_names]

        *prefixes, suffix = self._unescaped_formatter.split_template(
            dict.fromkeys(deduplicate_column_names(self._header), VALUE_PLACEHOLDER)
        )
        retained_count = len(self._retained_indices)
        self._added_prefixes = prefixes[retained_count:]
        # The text around the source cells and the added fields, which have their own prefixes.
        self._literals = [*prefixes[:retained_count], b"", suffix]
        if is_array:
            self._literals[0] = b"\n" + self._literals[0]
            self._literals[-1] = suffix.rstrip() + b","

    def format_header(self) -> bytes:
        """Return the header row, or b"" if the output has none."""
        return self._escape_formulas(self._unescaped_formatter.format_header(self._header))

    def format_batch(self, fields: AnnotationFields, batch: Batch) -> bytes:
        """Return the records of `batch` at `fields.row_indices`, with `fields` appended."""
        assert isinstance(batch.raw_records, TabularRecords)
        source_columns = batch.raw_records.get_all_columns(self._source_names)
        row_indices = fields.row_indices.tolist()
        if not row_indices:
            return b""
        formatter = self._unescaped_formatter
        columns = [
            formatter.format_column([source_columns[index][row] for row in row_indices])
            for index in self._retained_indices
        ]
        added_indices = range(len(self._added_prefixes))
        added_fields = self._field_formatter.format_fields(
            fields, added_indices, self._added_prefixes
        )
        columns.append(StringColumn.from_strings(added_fields))
        records = join_records(interleave_fields(self._literals, columns), len(row_indices))
        return self._escape_formulas(records)

    def _escape_formulas(self, records: bytes) -> bytes:
        if self._formatter.should_escape_formulas:
            return self._formatter.escape_formulas(records)
        return records


def _encode_cell(formatter: RecordFormatter, value: object) -> bytes:
    return encode_utf8(formatter.format_cell(value))


def create_annotator(
    target: AnnotationTarget, source_names: Sequence[str], is_array: bool
) -> Annotator:
    """Return an annotator that converts records with the columns `source_names`.

    If `is_array`, the records are written as one JSON array.
    """
    converter = _RecordConverter(target, source_names, is_array)
    prefix = b"[" if is_array else converter.format_header()
    write_chunks = partial(
        write_annotated_text, target, prefix, is_array=is_array, should_preserve_layout=False
    )
    return Annotator(converter.format_batch, write_chunks)
