"""Spooled output for workbooks and Parquet, whose column types depend on all rows."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any
lazy import datetime
lazy import tempfile

from mnbcli.features.labels import serialize_cell
from mnbcli.io.cell_types import DateTimeCell
from mnbcli.io.record_formatter import RecordFormatter, encode_utf8, to_json
from mnbcli.io.sink import Sink

_ROW_GROUP_BYTES = 2**24
# In the spool, a date or time is a JSON object with this key, a Unicode noncharacter.
_DATETIME_KEY = "\ufdd0"
# A spreadsheet keeps 15 significant digits. A longer integer is probably an id, not a quantity.
_MAX_INTEGER_LENGTH = 15


def _decode_object(json_object: dict[str, Any]) -> Any:
    """Return the date or time that `json_object` encodes, or else the object itself."""
    iso_text = json_object.get(_DATETIME_KEY)
    if iso_text is None:
        return json_object
    for temporal_type in (datetime.date, datetime.datetime, datetime.time):
        with suppress(ValueError):
            return temporal_type.fromisoformat(iso_text)
    return iso_text


def _decode_integer(literal: str) -> int | str:
    return int(literal) if len(literal) <= _MAX_INTEGER_LENGTH else literal


def _decode_float(literal: str) -> float | str:
    number = float(literal)
    return number if math.isfinite(number) else literal


decode_typed_json = json.JSONDecoder(
    object_hook=_decode_object, parse_int=_decode_integer, parse_float=_decode_float
).decode


class TypedFormatter(RecordFormatter):
    """Spools rows to a temporary file, as JSON arrays without brackets, and converts them last."""

    separator = ","
    is_binary = True
    framing = "writes"

    def format_cell(self, value: Any) -> str:
        """Return `value` as JSON that `decode_typed_json` restores to its type."""
        if isinstance(value, DateTimeCell):
            return to_json({_DATETIME_KEY: value})
        return to_json(serialize_cell(value))

    def convert_spool(self, spool: IO[bytes], sink: Sink) -> None:
        """Write the rows in `spool` to `sink` in the output format."""
        raise NotImplementedError

    @contextmanager
    def wrap_sink(self, sink: Sink, name: str) -> Iterator[Sink]:
        """Yield a sink for the spool, and convert the spool to `sink` on success."""
        with tempfile.TemporaryFile() as spool:
            yield Sink(spool.fileno(), f"a temporary file for {name}")
            spool.seek(0)
            self.convert_spool(spool, sink)


def iter_row_groups(spool: IO[bytes]) -> Iterator[list[list[Any]]]:
    """Yield the remaining rows of `spool`, decoded, in groups of about `_ROW_GROUP_BYTES`."""
    while lines := spool.readlines(_ROW_GROUP_BYTES):
        yield decode_typed_json((b"[[" + b"],[".join(lines) + b"]]").decode())


def flatten_value(value: Any) -> Any:
    """Return a list or dict as JSON text, and any other `value` unchanged."""
    return convert_to_text(value) if isinstance(value, list | dict) else value


def convert_to_text(value: Any) -> str | None:
    """Return `value` as a string with no lone surrogates. None is unchanged."""
    if value is None or (isinstance(value, str) and value.isascii()):
        return value
    is_json = isinstance(value, list | dict | int | float)
    text = json.dumps(value, ensure_ascii=False) if is_json else str(value)
    return encode_utf8(text).decode()
