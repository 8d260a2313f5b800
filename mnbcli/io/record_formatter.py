"""Serialization of values and records in the machine-readable output formats."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from json.encoder import encode_basestring
from typing import Any, NamedTuple

from mnbcli.features.labels import serialize_cell
from mnbcli.io.cell_types import BooleanCell, NumberCell
from mnbcli.io.sink import RecordFraming, Sink
from mnbcli.io.string_columns import StringColumn
from mnbcli.utils.arrays import Array
from mnbcli.utils.escaping import escape_tsv
lazy from mnbcli.kernels.record_serialization import replace_placeholders

# This byte never occurs in UTF-8.
ROW_NUMBER_PLACEHOLDER = b"\xfe"
# In the argument of `split_template`: one value, and any number of key-value pairs.
VALUE_PLACEHOLDER = "\udcfd"
MEMBERS_PLACEHOLDER = {VALUE_PLACEHOLDER: VALUE_PLACEHOLDER}
# The "surrogateescape" handler encodes this as ROW_NUMBER_PLACEHOLDER.
_ROW_NUMBER_SURROGATE = "\udcfe"
# Lines that no format escapes, unless one begins with a minus sign.
_PLAIN_LINES_PATTERN = re.compile(r"[A-Za-z0-9_./:#\n-]*+")


class RecordFormatter:
    """Formats records as tab-separated rows. Each output format has a subclass.

    Attributes:
        is_json: Records are objects, which may contain lists and other objects.
        max_cell_length: The length that a cell is guaranteed to hold, if there is a limit.
        should_escape_formulas: Cells that a spreadsheet would evaluate must be escaped.
    """

    separator = "\t"
    has_columns = True
    is_json = False
    is_binary = False
    framing: RecordFraming = "lines"
    max_cell_length: int | None = None

    def __init__(
        self, format_name: str, has_header: bool = True, should_escape_formulas: bool = False
    ) -> None:
        self.format_name = format_name
        self.has_header = has_header
        self.should_escape_formulas = should_escape_formulas

    @staticmethod
    def is_formula_escaping_required(is_file: bool) -> bool:
        """Return whether the format escapes formulas by default, in a file or on stdout."""
        return False

    def escape_formulas(self, records: bytes) -> bytes:
        """Escape spreadsheet formulas in `records`, which are already serialized."""
        return records

    def wrap_sink(self, sink: Sink, name: str) -> AbstractContextManager[Sink]:
        """Return a context that yields the sink to write records to; they end up in `sink`."""
        return nullcontext(sink)

    def split_template(self, record: dict[str, Any]) -> list[bytes]:
        """Return the constant text before, between and after the placeholders in `record`."""
        without_member_keys = to_json(record).replace(f'"{VALUE_PLACEHOLDER}":', "")
        placeholder_count = without_member_keys.count(VALUE_PLACEHOLDER)
        separators = [self.separator.encode()] * (placeholder_count - 1)
        return [b"", *separators, b"\n"]

    def format_key(self, name: str) -> bytes:
        """Return the text that precedes the value of `name` in a `MEMBERS_PLACEHOLDER`."""
        return b""

    def format_cell(self, value: Any) -> str:
        """Return `value` as an escaped cell. None is empty, and a float has six decimals."""
        value = serialize_cell(value)
        if value is None:
            return ""
        if isinstance(value, float):
            return format_float(value)
        return self.escape_text(value if isinstance(value, str) else to_json(value))

    def format_cells(self, values: Sequence[Any]) -> list[bytes]:
        """Return each of `values` as an encoded cell."""
        if set(map(type, values)) == {str}:
            # Strings that need no escaping, as ids usually are, are formatted all at once.
            lines = "\n".join(values)
            if (
                _PLAIN_LINES_PATTERN.fullmatch(lines)
                and "\n-" not in f"\n{lines}"
                and lines.count("\n") < len(values)
            ):
                quote = self.format_cell("")[:1]
                cells = quote + lines.replace("\n", f"{quote}\n{quote}") + quote
                return cells.encode().split(b"\n")
        return [encode_utf8(self.format_cell(value)) for value in values]

    def format_column(self, values: Sequence[Any]) -> StringColumn:
        """Return a column with each of `values` as a cell."""
        return StringColumn.from_strings(self.format_cells(values))

    def escape_text(self, text: str) -> str:
        """Return `text` escaped for use as one cell."""
        return escape_tsv(text)

    def format_row(self, values: Iterable[Any]) -> bytes:
        """Return `values` as one terminated row."""
        return encode_utf8(self.separator.join(map(self.format_cell, values)) + "\n")

    def format_header(self, names: Iterable[str]) -> bytes:
        """Return the header row, or b"" if the output has none."""
        return self.format_row(names) if self.has_header and self.has_columns else b""

    def format_default_id(self, prefix: str) -> bytes:
        """Return the id cell of a document with no id: `prefix` and a row number placeholder."""
        return self.format_cell(prefix + _ROW_NUMBER_SURROGATE).encode("utf-8", "surrogateescape")

    def format_ids(
        self, ids: Sequence[str] | None, prefix: str, row_indices: Array
    ) -> tuple[list[bytes], Array]:
        """Return the id cells of `row_indices`, and the indices whose cell needs a row number."""
        default_id = self.format_default_id(prefix)
        if ids is None:
            return [default_id] * len(row_indices), row_indices
        explicit_ids = [ids[row_index].strip() for row_index in row_indices.tolist()]
        cells = self.format_cells(explicit_ids)
        if all(explicit_ids):
            return cells, row_indices[:0]
        cells = [
            cell if row_id else default_id for cell, row_id in zip(cells, explicit_ids, strict=True)
        ]
        return cells, row_indices[[not row_id for row_id in explicit_ids]]


class RecordTemplate(NamedTuple):
    """The serialized records of a batch, except row numbers, which depend on earlier batches.

    Attributes:
        template: The records, with a `ROW_NUMBER_PLACEHOLDER` for each row number.
        numbered_rows: The index within the batch of the row for each placeholder.
    """

    template: bytes
    numbered_rows: Array

    def fill_row_numbers(self, first_row_number: int) -> bytes:
        """Return the final records of a batch that starts at `first_row_number`."""
        if not len(self.numbered_rows):
            return self.template
        row_numbers = self.numbered_rows + first_row_number
        return replace_placeholders(self.template, ROW_NUMBER_PLACEHOLDER[0], row_numbers)


def encode_utf8(text: str) -> bytes:
    """Encode `text` as UTF-8, with backslash escapes for lone surrogates."""
    return text.encode("utf-8", "backslashreplace")


def format_float(number: float) -> str:
    """Return `number` with six decimals and no negative zero."""
    return f"{number:z.6f}"


def to_json(value: Any) -> str:
    """Return `value` as JSON. Unlike in `json.dumps`, floats have six decimals or are null."""
    if isinstance(value, float):
        return format_float(value) if math.isfinite(value) else "null"
    if isinstance(value, str):
        if isinstance(value, BooleanCell):
            return value.lower()
        is_number = isinstance(value, NumberCell) and value[-1].isdigit()
        return value if is_number else encode_basestring(value)
    if isinstance(value, dict):
        members = [f"{encode_basestring(key)}: {to_json(item)}" for key, item in value.items()]
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join([to_json(item) for item in value]) + "]"
    return json.dumps(value)


def format_json_line(value: Any) -> bytes:
    """Return `value` as one line of JSON Lines."""
    return encode_utf8(to_json(value) + "\n")
