"""JSON and JSON Lines: one document per object."""

import re
from typing import Any

from mnbcli.io.formats.base import FileFormat
from mnbcli.io.formats.column_names import TEXT_COLUMN_NAME_TIERS, normalize_column_name
from mnbcli.io.record_formatter import VALUE_PLACEHOLDER, RecordFormatter, encode_utf8, to_json
from mnbcli.io.schema import InputSchema
lazy from mnbcli.io.formats.json.annotator import create_annotator
lazy from mnbcli.io.formats.json.parser import JsonSource
lazy from mnbcli.io.formats.json.reader import read_json_lines_source, read_json_source

# The start of an object or of an array of objects, up to the first key or the end of the text.
_JSON_START = r'(?:\[\s*)?\{\s*(?:"|$)|\[\s*$'
# A string followed by a colon. The group is the key.
_JSON_KEY = r'"([^"]*)"\s*:'


class JsonFormatter(RecordFormatter):
    """Formats records as JSON Lines."""

    separator = ", "
    has_columns = False
    is_json = True

    def split_template(self, record: dict[str, Any]) -> list[bytes]:
        """Serialize `record`, and return the constant segments around its placeholders.

        A placeholder that is both the key and the value stands for whole members.
        """
        template = (
            to_json(record)
            .replace(f'"{VALUE_PLACEHOLDER}": "{VALUE_PLACEHOLDER}"', VALUE_PLACEHOLDER)
            .replace(f'"{VALUE_PLACEHOLDER}"', VALUE_PLACEHOLDER)
        )
        return [encode_utf8(segment) for segment in (template + "\n").split(VALUE_PLACEHOLDER)]

    def format_key(self, name: str) -> bytes:
        """Return `name` as a JSON string, followed by a colon."""
        return encode_utf8(to_json(name) + ": ")

    def format_cell(self, value: Any) -> str:
        """Return `value` as JSON."""
        return to_json(value)


def is_json(start: str, schema: InputSchema) -> bool:
    """Return whether an input that begins with the text `start` is JSON records.

    Single-line objects with no text key, such as log entries, are read as plain text unless
    `schema` requires a table.
    """
    if not start.startswith(("{", "[")) or not re.match(_JSON_START, start):
        return False
    text_keys = {
        normalize_column_name(key_path.rpartition(".")[2])
        for key_path in schema.training_columns.text_columns
    }
    text_keys.update(TEXT_COLUMN_NAME_TIERS[0])
    has_text_key = not text_keys.isdisjoint(
        map(normalize_column_name, re.findall(_JSON_KEY, start))
    )
    is_array = start[0] == "["
    is_multiline_object = start[1:2] in "\r\n"
    return has_text_key or schema.requires_table or is_array or is_multiline_object


JSON_FORMAT: FileFormat[JsonSource] = FileFormat(
    name="json",
    extensions=(".json",),
    reader=lambda context: read_json_source(context),
    annotator_factory=lambda target, source: create_annotator(target, source),
    output_format_name="jsonl",
    has_columns=True,
    has_labels=True,
    sniffer=is_json,
)
JSON_LINES_FORMAT: FileFormat[JsonSource] = FileFormat(
    name="jsonl",
    extensions=(".jsonl", ".ndjson"),
    reader=lambda context: read_json_lines_source(context),
    annotator_factory=JSON_FORMAT.annotator_factory,
    formatter_class=JsonFormatter,
    has_columns=True,
    has_labels=True,
)
