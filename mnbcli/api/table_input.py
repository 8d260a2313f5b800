"""In-memory input: DataFrames, arrays, dicts and pairs. Columns are resolved as for a file."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from mnbcli.api.arguments import format_label, to_label_cell
from mnbcli.features.batch import Batch, RowError
from mnbcli.features.labels import LabelCell, serialize_cell
from mnbcli.io.blocks import MAX_BLOCK_ROWS, Block, iter_string_blocks
from mnbcli.io.formats.column_finder import ColumnResolutionError
from mnbcli.io.formats.column_names import (
    LABEL_COLUMN_NAME_TIERS,
    TEXT_COLUMN_NAME_TIERS,
    normalize_column_name,
)
from mnbcli.io.formats.columns import ColumnSelection, resolve_columns
from mnbcli.io.formats.records import build_batch
from mnbcli.io.options import InputOptions
from mnbcli.io.schema import (
    EVALUATION_INPUT,
    PREDICTION_INPUT,
    InputSchema,
    build_input_schema,
    make_missing_features_error,
)
from mnbcli.utils.errors import ArgumentTypeError, UsageError
from mnbcli.utils.escaping import replace_surrogates
from mnbcli.workflows.batches import BlockStreamFactory

_SOURCE_NAME = "the table"  # in error messages
_APPENDED_LABEL_COLUMN = "mnb labels"
_MAX_TABLE_BLOCK_ROWS = 2**12


class ObjectTable(NamedTuple):
    """An in-memory table, independent of the library that it came from."""

    names: list[str]
    cells: Any  # an object array with shape (n_rows, n_columns)

    @classmethod
    def from_data(cls, data: Any) -> ObjectTable | None:
        """Convert a DataFrame, an Arrow table, a dict or a list of dicts; otherwise return None."""
        if isinstance(data, ObjectTable):
            return data
        if isinstance(data, Mapping):
            data = [data]
        if isinstance(data, Sequence) and data and isinstance(data[0], Mapping):
            keys = list(dict.fromkeys(chain.from_iterable(data)))
            values = (row.get(key) for row in data for key in keys)
            return cls([*map(str, keys)], np.fromiter(values, object).reshape(-1, len(keys)))
        names = getattr(data, "column_names", None) or getattr(data, "columns", None)
        if names is None:
            return None
        return cls([*map(str, names)], np.asarray(data, object))

    def iter_blocks(self, labels: Any, schema: InputSchema, max_rows: int) -> Iterator[Block]:
        """Yield the rows in blocks. `labels`, if not None, overrides any label column."""
        names = self.names
        cells = self.cells
        if labels is not None:
            label_cells = np.fromiter(extract_rows("labels", labels, 1), object)
            if len(label_cells) != len(cells):
                raise UsageError(
                    f"Expected {len(cells):,} labels, one per row, got {len(label_cells):,}."
                )
            names = [*names, _APPENDED_LABEL_COLUMN]
            cells = np.column_stack([cells, label_cells])
            schema = schema._replace(label_columns=(_APPENDED_LABEL_COLUMN,))
        selection = resolve_columns(names, schema, _SOURCE_NAME)
        column_names = selection.get_column_names(names)
        if labels is not None:
            column_names = column_names._replace(label_column=None)
        parser = partial(_parse_block, selection, schema)
        block_size = min(max_rows, _MAX_TABLE_BLOCK_ROWS)
        for start in range(0, len(cells), block_size):
            yield Block(parser, cells[start : start + block_size], start, column_names=column_names)


def create_table_reader(data: Any, labels: Any, schema: InputSchema) -> BlockStreamFactory | None:
    """Return a reader of the table `data`, if `schema` names columns or has several text columns.

    None means that `data` is to be read as plain texts or pairs.
    """
    training_text_columns = schema.training_columns.text_columns
    has_named_columns = schema.feature_columns or schema.text_columns or schema.label_columns
    if not has_named_columns and len(training_text_columns) < 2:
        return None
    if table := ObjectTable.from_data(data):
        table_columns = set(map(normalize_column_name, table.names))
        has_text_columns = table_columns >= set(map(normalize_column_name, training_text_columns))
        if has_named_columns or has_text_columns:
            requirements = schema.requirements._replace(reads_ids=False)
            return partial(table.iter_blocks, labels, schema._replace(requirements=requirements))
    if schema.feature_columns:
        raise make_missing_features_error("a list of texts", schema)
    return None


def extract_rows(argument_name: str, data: Any, column_count: int) -> Iterable[Any]:
    """Return the rows of `data`: values if `column_count` is 1, and (text, label) if it is 2.

    Iterating directly would yield the column names of a DataFrame, or the keys of a dict.
    """
    shape: Any = getattr(data, "shape", ())
    if len(shape) == 2:
        names = getattr(data, "column_names", None) or getattr(data, "columns", [""] * shape[1])
        cells = np.asarray(data, object)
        cells = cells[:, _find_column_indices(argument_name, tuple(map(str, names)), column_count)]
        return (cells[:, 0] if column_count == 1 else cells).tolist()
    if isinstance(data, Iterable) and not isinstance(data, str | bytes | os.PathLike | Mapping):
        return data
    expected = "a list or another iterable" if column_count == 1 else "an iterable of (text, label)"
    hint = ""
    if isinstance(data, str | bytes | os.PathLike):
        single_text_hint = "For one text, pass [text]. " if column_count == 1 else ""
        hint = f"{single_text_hint}For a file, pass mnbcli.read(path)."
    raise ArgumentTypeError(
        f"`{argument_name}` must be {expected}, got {type(data).__name__}.", hint
    )


def extract_pairs(pairs: Any, labels: Any) -> Iterable[Any]:
    """Return (text, label) pairs. If `labels` is not None, `pairs` contains only the texts."""
    if labels is None:
        return extract_rows("pairs", pairs, 2)
    texts = list(extract_rows("texts", pairs, 1))
    labels = list(extract_rows("labels", labels, 1))
    if len(texts) != len(labels):
        raise UsageError(f"Expected {len(texts):,} labels, one per text, got {len(labels):,}.")
    return zip(texts, labels, strict=True)


def iter_pair_blocks(pairs: Iterable[Any], max_rows: int = MAX_BLOCK_ROWS) -> Iterator[Block]:
    """Return the blocks of (text, label) `pairs`, which are consumed lazily and only once."""
    pending_labels: deque[LabelCell] = deque()

    def iter_texts() -> Iterator[str]:
        """Yield each text, after queueing its label."""
        for row, pair in enumerate(pairs):
            try:
                # A string, a dict or a set of length 2 would unpack too, and must raise instead.
                is_ordered = type(pair) is tuple or not isinstance(pair, str | Mapping | Set)
                if field_names := getattr(pair, "_fields", None):
                    pair = itemgetter(*_find_column_indices("pairs", field_names, 2))(pair)
                text, label = pair if is_ordered else []
            except TypeError, ValueError:
                raise ArgumentTypeError(
                    f"Row {row} (from 0) is not a (text, label) pair."
                ) from None
            try:
                cell = replace_surrogates(label) if type(label) is str else to_label_cell(label)
            except ArgumentTypeError as error:
                raise ArgumentTypeError(f"Row {row} (from 0): {error.message_template}") from None
            pending_labels.append(cell)
            yield text

    return iter_string_blocks(iter_texts(), iter(pending_labels.popleft, None), max_rows)


@lru_cache
def _find_column_indices(
    argument_name: str, header: tuple[str, ...], column_count: int
) -> list[int]:
    """Return the index of the text column and, if `column_count` is 2, of the label column.

    They are resolved by name, as in a file. Failing that, `header` must have `column_count`
    columns, and the text is the first unless the names suggest the reverse order.
    """
    with suppress(ColumnResolutionError):
        requirements = EVALUATION_INPUT if column_count > 1 else PREDICTION_INPUT
        schema = build_input_schema(InputOptions(), requirements)
        selection = resolve_columns(header, schema, argument_name)
        if len(selection.text_indices) == 1:
            return [*selection.text_indices, *selection.label_indices]
    if len(header) != column_count:
        expected = "one column" if column_count == 1 else "two columns, the text and the label"
        raise ArgumentTypeError(
            f"`{argument_name}` has {len(header)} columns.", f"Pass {expected}."
        )
    indices = list(range(column_count))
    if _count_name_matches(header[-1], header[0]) > _count_name_matches(header[0], header[-1]):
        indices.reverse()
    return indices


def _count_name_matches(text_column: str, label_column: str) -> int:
    """Return how many of the two columns have a conventional name for their role."""
    is_text_name = normalize_column_name(text_column) in chain(*TEXT_COLUMN_NAME_TIERS)
    is_label_name = normalize_column_name(label_column) in chain(*LABEL_COLUMN_NAME_TIERS)
    return [is_text_name, is_label_name].count(True)


class _TableRecords:
    """The `Records` of one block of an in-memory table."""

    def __init__(self, cells: Any, first_row_index: int) -> None:
        self._cells = cells
        self._first_row_index = first_row_index
        self.row_count = len(cells)
        self.row_errors: list[RowError] = []

    def get_texts(self, column_index: int) -> list[str]:
        cells = self._cells[:, column_index]
        return [cell if type(cell) is str else _format_cell(cell) for cell in cells]

    def get_label_cells(self, column_index: int) -> list[LabelCell]:
        cells = self._cells[:, column_index]
        return [to_label_cell(str(cell) if _is_datetime(cell) else cell) for cell in cells]

    def get_names(self, column_index: int) -> list[str]:
        return [serialize_cell(cell, as_json=True) for cell in self.get_label_cells(column_index)]

    def get_location(self, row: int) -> str:
        return f"Row {self._first_row_index + row} (from 0)"

    get_values = get_texts


def _is_datetime(cell: Any) -> bool:
    """Return whether `cell` is a date or a time, which is valid in a table but not as a label."""
    return hasattr(cell, "isoformat")


def _format_cell(cell: Any) -> str:
    return str(cell) if _is_datetime(cell) else format_label(cell)


def _parse_block(
    selection: ColumnSelection, schema: InputSchema, cells: Any, first_row_index: int
) -> Batch:
    return build_batch(_TableRecords(cells, first_row_index), selection, schema)
