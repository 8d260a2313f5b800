"""Annotated copies of JSON and JSON Lines: members are appended, and all other bytes are kept."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Collection
from functools import partial

import numpy as np

from mnbcli.features.batch import Batch
from mnbcli.io.formats.annotation import (
    AnnotationFields,
    AnnotationTarget,
    Annotator,
    ByteEdits,
    FieldFormatter,
    apply_edits,
    build_row_filter_edits,
    write_annotated_text,
)
from mnbcli.io.formats.json.parser import JsonRecords, JsonSource, decode_json_value
from mnbcli.io.formats.json.structure import COMMA
from mnbcli.io.formats.layout import RawRows
from mnbcli.utils.arrays import Array, find_nonzero, skip_bytes_backward

_WHITESPACE = b" \t\r\n"
# The bytes that may follow the closing brace of a record.
_RECORD_PADDING = _WHITESPACE + COMMA + BOM_UTF8
_MEMBER_SEPARATOR = b", "
# White space around an optional colon or comma, which precedes a key or a value.
_VALUE_PREFIX = re.compile(r"[ \t\r\n]*+[:,]?[ \t\r\n]*+")


class _ObjectAnnotator:
    """Appends the annotation members to the objects of a batch. Instances must be picklable."""

    def __init__(self, target: AnnotationTarget) -> None:
        is_unicode_encoding = target.first_layout.encoding.startswith("utf")
        serialize = partial(json.dumps, ensure_ascii=not is_unicode_encoding)
        self._keys = target.schema.column_names
        self._should_filter_rows = target.schema.should_filter_rows
        self._formatter = FieldFormatter(target.schema, lambda value: serialize(value).encode())
        self._member_prefixes = [
            _MEMBER_SEPARATOR + f"{serialize(key)}: ".encode() for key in self._keys
        ]

    def __call__(self, fields: AnnotationFields, batch: Batch) -> bytes:
        """Return the source bytes of `batch` with `fields` added. Invalid rows get no fields."""
        records = batch.get_raw_records(JsonRecords)
        raw_rows = records.get_raw_rows()
        fields = fields.drop_rows(batch.invalid_row_indices)
        row_indices = raw_rows.document_row_indices.take(fields.row_indices)
        edits = []
        if self._should_filter_rows:
            edits.append(build_row_filter_edits(raw_rows, row_indices))
        if len(row_indices):
            has_annotation_keys = not set(self._keys).isdisjoint(records.keys)
            edits.append(self._build_edits(raw_rows, row_indices, fields, has_annotation_keys))
        return apply_edits(raw_rows.data, edits)

    def _build_edits(
        self,
        raw_rows: RawRows,
        row_indices: Array,
        fields: AnnotationFields,
        has_annotation_keys: bool,
    ) -> ByteEdits:
        """Return the edits that insert `fields` after the last member of each selected object.

        If `has_annotation_keys`, existing members with the same keys are removed.
        """
        buffer = np.frombuffer(raw_rows.data, np.uint8)
        row_ends = raw_rows.offsets.take(row_indices + 1)
        closing_braces = skip_bytes_backward(buffer, row_ends, _RECORD_PADDING) - 1
        member_ends = skip_bytes_backward(buffer, closing_braces, _WHITESPACE)
        new_members = self._formatter.format_fields(
            fields, range(len(self._keys)), self._member_prefixes
        )
        is_empty_object = buffer.take(member_ends - 1) == ord("{")
        for index in find_nonzero(is_empty_object).tolist():
            new_members[index] = new_members[index].removeprefix(_MEMBER_SEPARATOR)
        if not has_annotation_keys:
            return ByteEdits(member_ends, member_ends, new_members)

        member_starts = member_ends.copy()
        spans = zip(raw_rows.offsets[row_indices].tolist(), member_ends.tolist(), strict=True)
        for index, (row_start, end) in enumerate(spans):
            start = raw_rows.data.index(b"{", row_start) + 1
            member_starts[index] = start
            old_members = _remove_members(raw_rows.data[start:end].decode(), self._keys).encode()
            if old_members:
                new_members[index] = old_members + new_members[index]
            else:
                new_members[index] = new_members[index].removeprefix(_MEMBER_SEPARATOR)
        return ByteEdits(member_starts, member_ends, new_members)


def _remove_members(members: str, keys: Collection[str]) -> str:
    """Remove the members that have one of `keys` from the text between an object's braces."""
    retained_members = []
    start = 0
    while start < len(members):
        key, key_end = _decode_next_value(members, start)
        _, end = _decode_next_value(members, key_end)
        if key not in keys:
            retained_members.append(members[start:end])
        start = end
    # Removing the first member leaves a leading comma.
    return re.sub(r"\A\s*,", "", "".join(retained_members))


def _decode_next_value(text: str, start: int) -> tuple[object, int]:
    """Return the first key or value at or after the offset `start`, and its end offset."""
    prefix = _VALUE_PREFIX.match(text, start)
    return decode_json_value(text, prefix.end() if prefix else start)


def create_annotator(target: AnnotationTarget, source: JsonSource) -> Annotator:
    """Return the annotator that writes a copy of `source` to `target`."""
    write_chunks = partial(
        write_annotated_text, target, target.first_layout.prefix, is_array=source.separator == COMMA
    )
    return Annotator(_ObjectAnnotator(target), write_chunks)
