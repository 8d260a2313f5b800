"""Column access for records whose values may be lists and objects, as in JSON and Parquet."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any

from mnbcli.features.batch import RowError
from mnbcli.features.label_parsing import parse_object_labels
from mnbcli.features.labels import LabelCell, LabelList, serialize_cell
from mnbcli.io.blocks import raise_on_invalid_rows
from mnbcli.io.record_formatter import to_json
from mnbcli.io.schema import InputSchema
from mnbcli.utils import limits
from mnbcli.utils.errors import MnbError
from mnbcli.utils.escaping import replace_surrogates
from mnbcli.utils.message_format import quote_text

# A top-level key, followed by object keys or list indices within its value.
type KeyPath = tuple[str, ...]
MAX_KEY_PATH_DEPTH = 8
_MAX_INDEX_DIGITS = 9


def get_requested_key_paths(schema: InputSchema) -> list[KeyPath]:
    """Return the key paths of the dotted column names that `schema` references."""
    return [tuple(name.split(".")) for name in schema.referenced_columns if "." in name]


def get_child_values(values: list[Any], key: str) -> list[Any]:
    """Return the child of each of `values` at `key`, an object key or list index, or else None."""
    index = int(key) if key.isdecimal() and len(key) <= _MAX_INDEX_DIGITS else None

    def get_child(value: Any) -> Any:
        if isinstance(value, list):
            return value[index] if index is not None and index < len(value) else None
        return value.get(key) if isinstance(value, dict) else None

    return list(map(get_child, values))


class NestedRecords(ABC):
    """An implementation of `Records` in which each column is a key path into nested values."""

    def __init__(
        self, row_count: int, key_paths: Sequence[KeyPath], row_errors: list[RowError]
    ) -> None:
        self.row_count = row_count
        self.row_errors = row_errors
        self._column_paths = key_paths

    @abstractmethod
    def get_values_by_key(self, key: str) -> list[Any]:
        """Return a new list of each record's value for the top-level `key`."""

    @abstractmethod
    def get_location(self, row_index: int, /) -> str:
        """Return the location of a row, for messages."""

    def get_values(self, column_index: int) -> list[Any]:
        """Return a column with its source types. A value nested too deeply is a row error."""
        return self._get_depth_checked_values(self._column_paths[column_index])

    def get_all_columns(self, names: Sequence[str]) -> list[list[Any]]:
        """Return the top-level columns `names`. Raise if a value is nested too deeply."""
        previous_error_count = len(self.row_errors)
        columns = [self._get_depth_checked_values((name,)) for name in names]
        raise_on_invalid_rows(self.row_errors[previous_error_count:], skip_bad=False)
        return columns

    def get_texts(
        self, column_index: int, convert_list: Callable[[LabelList], LabelCell] | None = None
    ) -> list[Any]:
        """Return a column as strings. A list or object is a row error.

        With `convert_list`, a list of scalars is passed to it instead, and an object that encodes
        labels is returned as JSON.
        """
        path = self._column_paths[column_index]
        values = self._get_values_by_path(path)
        value_types = set(map(type, values))
        if value_types == {NoneType}:
            return [""] * len(values)
        if all(issubclass(value_type, str) for value_type in value_types):
            return values
        for row_index, value in enumerate(values):
            if convert_list and isinstance(value, list):
                items = [item for item in map(_format_scalar, value) if item is not None]
                if len(items) == len(value):
                    values[row_index] = convert_list(LabelList(map(replace_surrogates, items)))
                    continue
            if convert_list and _encodes_labels(value):
                values[row_index] = to_json(value)
                continue
            text = _format_scalar(value)
            if text is None:
                self._add_value_error(row_index, path, "must be a single string or number")
            values[row_index] = text or ""
        return values

    def get_names(self, column_index: int) -> list[str]:
        """Return a column as names. A list of one item is that item; a longer list is JSON."""
        names = self.get_texts(column_index, _format_list_as_name)
        return names if all(map(str.isascii, names)) else list(map(replace_surrogates, names))

    def get_label_cells(self, column_index: int) -> Sequence[LabelCell]:
        """Return a column like `get_names`, but with each list as a `LabelList`."""
        cells = self.get_texts(column_index, LabelList)
        return [replace_surrogates(cell) if isinstance(cell, str) else cell for cell in cells]

    def _get_values_by_path(self, path: KeyPath) -> list[Any]:
        values = self.get_values_by_key(path[0])
        for key in path[1:]:
            values = get_child_values(values, key)
        return values

    def _get_depth_checked_values(self, path: KeyPath) -> list[Any]:
        values = self._get_values_by_path(path)
        for row_index, value in enumerate(values):
            if isinstance(value, list | dict) and _exceeds_max_depth(value):
                message = f"exceeds the nesting limit of {limits.MAX_JSON_DEPTH} levels"
                self._add_value_error(row_index, path, message)
                values[row_index] = None
        return values

    def _add_value_error(self, row_index: int, path: KeyPath, message: str) -> None:
        error = MnbError(f"{self.get_location(row_index)}: {quote_text('.'.join(path))} {message}.")
        self.row_errors.append((row_index, error))


def _format_list_as_name(items: LabelList) -> str:
    return serialize_cell(items, as_json=True) if len(items) > 1 else "".join(items)


def _encodes_labels(value: Any) -> bool:
    """Return whether `value` is a list or object that `parse_object_labels` accepts."""
    if not isinstance(value, list | dict) or _exceeds_max_depth(value):
        return False
    return parse_object_labels(to_json(value)) is not None


def _format_scalar(value: Any) -> str | None:
    """Return a scalar as text, with "" for null. Return None for a list or object."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        return None
    return "" if value is None else json.dumps(value)


def _exceeds_max_depth(value: Any) -> bool:
    """Return whether `value` is nested deeper than `limits.MAX_JSON_DEPTH`, without recursion."""
    containers = [value]
    for _ in range(limits.MAX_JSON_DEPTH):
        containers = [
            child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
            if isinstance(child, list | dict)
        ]
        if not containers:
            return False
    return True
