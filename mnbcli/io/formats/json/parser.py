"""Parsing of a block of JSON objects into records."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mnbcli.features.batch import Batch, RowError
from mnbcli.io.cell_types import NumberCell
from mnbcli.io.errors import format_location
from mnbcli.io.formats.column_names import normalize_column_name
from mnbcli.io.formats.columns import ColumnSelection
from mnbcli.io.formats.json.structure import NEWLINE, convert_to_json_lines
from mnbcli.io.formats.layout import RawRows
from mnbcli.io.formats.nested import (
    MAX_KEY_PATH_DEPTH,
    KeyPath,
    NestedRecords,
    get_child_values,
    get_requested_key_paths,
)
from mnbcli.io.formats.records import build_batch
from mnbcli.io.schema import InputSchema
from mnbcli.io.text_stream import clear_undecodable_lines
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_list, format_option

_LINE_PADDING = " \t\r\ufeff"
# The limits of the search for nested key paths.
_MAX_SAMPLED_OBJECTS = 100
_MAX_NESTED_PATHS = 1000

# Returns a value and its end offset. Numbers keep their source text.
decode_json_value = json.JSONDecoder(
    parse_float=NumberCell, parse_int=NumberCell, parse_constant=NumberCell
).raw_decode


class JsonSource(NamedTuple):
    """What a worker needs to parse any block of a JSON input.

    Attributes:
        name: The name of the input in messages.
        separator: The byte between objects: a comma in an array, otherwise a line terminator.
        has_multiline_objects: An object may contain line breaks.
        schema: The reader's configuration.
        keys: The top-level keys of the first objects.
    """

    name: str
    separator: bytes
    has_multiline_objects: bool
    schema: InputSchema
    keys: Sequence[str] = ()


class JsonRecords(NestedRecords):
    """The parsed objects of one block.

    Attributes:
        objects: One object per row. An invalid row is an empty object.
        keys: The sorted top-level keys of all objects.
    """

    def __init__(
        self, source: JsonSource, paths: list[KeyPath], data: bytes, first_line_number: int
    ) -> None:
        self._source = source
        self._data = data
        self._first_line_number = first_line_number
        if source.has_multiline_objects:
            self._json_lines = convert_to_json_lines(data, source.separator)
            self._terminator = NEWLINE
        else:
            self._json_lines = data
            self._terminator = source.separator
        self.objects: list[dict[str, Any]] = []
        self._line_indices: list[int] = []  # of each object in the block
        self._invalid_lines: dict[int, str] = {}  # by row index
        self._column_names = set(source.keys)
        row_errors = self._parse_lines()
        super().__init__(len(self.objects), paths, row_errors)
        self.keys = sorted(set().union(*self.objects))
        self._key_variants: dict[str, list[str]] = {}  # by normalized name
        for key in self.keys:
            self._key_variants.setdefault(normalize_column_name(key), []).append(key)

    def get_values_by_key(self, key: str) -> list[Any]:
        """Return the value of `key` in each object, or None.

        A missing value is taken from a key with the same normalized name, unless that key is a
        separate column.
        """
        values = [record.get(key) for record in self.objects]
        for variant in self._key_variants.get(normalize_column_name(key), ()):
            if variant != key and variant not in self._column_names:
                values = [
                    record.get(variant) if value is None else value
                    for value, record in zip(values, self.objects, strict=True)
                ]
        return values

    def get_location(self, row_index: int) -> str:
        """Return the source name and line number of a row, for messages."""
        line_number = self._first_line_number + self._line_indices[row_index]
        return format_location(self._source.name, line_number)

    def get_all_columns(self, names: Sequence[str]) -> list[list[Any]]:
        """Return the values of the keys `names`. The first column holds any unparsable line.

        Raises MnbError if an object has a key that is not in `names`.
        """
        if new_keys := self.get_header(names)[len(names) :]:
            raise MnbError(
                f"{self._source.name}: new keys appeared after the output columns were set: "
                f"{format_list(new_keys)}.",
                "Pass the input as a file, or write JSON Lines.",
            )
        self._column_names = set(names)
        columns = super().get_all_columns(names)
        for row_index, line in self._invalid_lines.items():
            columns[0][row_index] = line
        return columns

    def get_raw_rows(self) -> RawRows:
        """Return the source bytes of the block, and the span of each object."""
        offsets = RawRows.from_lines(self._json_lines, self._terminator).offsets
        return RawRows(self._data, offsets, np.array(self._line_indices, np.intp))

    def get_header(self, known_names: Sequence[str] = ()) -> list[str]:
        """Return `known_names`, followed by the new top-level keys in order of appearance.

        Keys with the same normalized name are one column, unless they occur in the same object.
        """
        header = dict.fromkeys(known_names)
        header_names = set(map(normalize_column_name, known_names))
        for keys in dict.fromkeys(map(tuple, self.objects)):
            name_counts = Counter(map(normalize_column_name, keys))
            for key in keys:
                normalized_name = normalize_column_name(key)
                if normalized_name not in header_names or name_counts[normalized_name] > 1:
                    header[key] = None
            header_names.update(name_counts)
        return list(header)

    def find_nested_paths(self) -> list[KeyPath]:
        """Return the nested key paths of the first objects, and the requested paths that exist."""
        paths: dict[KeyPath, None] = {}
        for record in self.objects[:_MAX_SAMPLED_OBJECTS]:
            if len(paths) < _MAX_NESTED_PATHS:
                leaf_paths = _iter_leaf_paths(record, ())
                paths |= dict.fromkeys(path for path in leaf_paths if len(path) > 1)
        for path in get_requested_key_paths(self._source.schema):
            values: list[Any] = self.objects
            for key in path:
                values = get_child_values(values, key)
            if any(value is not None for value in values):
                paths[path] = None
        return list(paths)

    def _parse_lines(self) -> list[RowError]:
        """Append an object for each line that is not blank, and return the row errors."""
        data, undecodable_lines = clear_undecodable_lines(
            self._json_lines,
            self._terminator,
            self._source.name,
            self._first_line_number,
            self._source.schema.options.encoding,
        )
        decoding_errors = dict(undecodable_lines)
        objects = self.objects
        line_indices = self._line_indices
        row_errors = []
        for line_index, line in enumerate(data.decode().split(self._terminator.decode())):
            line = line.strip(_LINE_PADDING)
            if not line and line_index not in decoding_errors:
                continue
            try:
                record, end = decode_json_value(line)
                if type(record) is not dict or end < len(line):
                    raise ValueError("expected a single object")
            except (ValueError, RecursionError) as error:
                row_error = decoding_errors.get(line_index) or self._make_syntax_error(
                    line_index, line, error
                )
                row_errors.append((len(objects), row_error))
                self._invalid_lines[len(objects)] = line
                record = {}
            objects.append(record)
            line_indices.append(line_index)
        return row_errors

    def _make_syntax_error(self, line_index: int, line: str, error: Exception) -> MnbError:
        location = format_location(self._source.name, self._first_line_number + line_index)
        if isinstance(error, RecursionError):
            return MnbError(
                f"{location}: the JSON exceeds the nesting depth limit.", "Flatten the object."
            )
        if line.startswith("[") and not self._source.has_multiline_objects:
            hint = f"For an array of objects, pass {format_option('input_format', 'json')}."
        else:
            hint = "Each record must be one complete JSON object."
        return MnbError(f"{location}: invalid JSON ({getattr(error, 'msg', error)}).", hint)


def parse_json_block(
    source: JsonSource,
    paths: list[KeyPath],
    columns: ColumnSelection,
    data: bytes,
    first_line_number: int,
) -> Batch:
    """Parse the objects in `data` into a batch. `columns` holds indices into `paths`."""
    records = JsonRecords(source, paths, data, first_line_number)
    return build_batch(records, columns, source.schema)


def contains_objects(value: Any) -> bool:
    """Return whether `value` is an object, or an array whose first element is an object."""
    if isinstance(value, list) and value:
        return isinstance(value[0], dict)
    return isinstance(value, dict)


def _iter_leaf_paths(value: Any, path: KeyPath) -> Iterator[KeyPath]:
    """Yield the path of each leaf under `value`. Only an array's first element is visited."""
    if not contains_objects(value):
        yield path
    elif len(path) < MAX_KEY_PATH_DEPTH:
        children = value.items() if isinstance(value, dict) else [("0", value[0])]
        for key, child in children:
            yield from _iter_leaf_paths(child, (*path, key))
