"""Detection of the array of records in a wrapper object, as in `{"data": [{...}, {...}]}`."""

import re
from contextlib import suppress

from mnbcli.io.block_reader import BlockReader
from mnbcli.io.errors import RowSourceName, make_size_limit_error
from mnbcli.io.formats.column_names import normalize_column_name
from mnbcli.io.formats.json.parser import JsonSource, decode_json_value
from mnbcli.io.formats.json.schema_inference import infer_json_schema
from mnbcli.io.formats.json.structure import COMMA, scan_json_structure
from mnbcli.io.schema import InputSchema
from mnbcli.io.text_stream import InMemoryStream
from mnbcli.utils import limits
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_list, format_option, quote_text

# The start of a member whose value is an array of objects or a string.
_MEMBER_START = re.compile(
    rb"""
    [{,] \s*
    "(?P<key> (?:[^"\\]|\\.)*+ )" \s* : \s*
    (?: (?P<array>\[) \s* \{ | " )
    """,
    re.VERBOSE,
)
# Two consecutive lines that each begin with an object.
_JSON_LINES_START = re.compile(rb"\s*\{.+\n\{")
_NON_WHITESPACE = re.compile(rb"\S")
_ARRAY_SAMPLE_BYTES = 2**22
_MIN_READ_BYTES = 2**16


def find_record_array(block_reader: BlockReader, schema: InputSchema, is_file: bool) -> int | None:
    """Return the offset of the "[" of the record array in the buffer, which begins with an object.

    Returns None if the object is itself a record. The option `sheet` selects the array by its key.
    Raises MnbError if the choice is ambiguous.
    """
    object_end = _read_first_object(block_reader)
    if object_end is None:
        return None
    data = block_reader.buffer
    source_name = block_reader.stream.name
    array_offsets, string_keys = _scan_members(data, object_end)

    requested_key = schema.options.sheet
    if requested_key is not None and not _has_content_after(block_reader, object_end):
        if requested_key not in array_offsets:
            raise MnbError(
                f"{source_name} has no array of objects at the key {quote_text(requested_key)}.",
                f"Keys with an array of objects: {format_list([*array_offsets]) or 'none'}.",
            )
        return array_offsets[requested_key]
    if not array_offsets:
        return None

    text_columns_by_key = {
        key: _infer_text_columns(data[offset : offset + _ARRAY_SAMPLE_BYTES], schema)
        for key, offset in array_offsets.items()
    }
    candidate_keys = [key for key, text_columns in text_columns_by_key.items() if text_columns]
    # The object may be a record with nested records, such as a post with its replies.
    may_be_record = any(string_keys & columns for columns in text_columns_by_key.values())
    # Do not wait for more input from a pipe: its writer may be waiting for this prediction.
    if not is_file and (may_be_record or not candidate_keys):
        return None
    if _has_content_after(block_reader, object_end):
        return None
    if may_be_record or len(candidate_keys) > 1:
        raise _make_ambiguous_array_error(source_name, candidate_keys, may_be_record)
    if candidate_keys:
        return array_offsets[candidate_keys[0]]
    if _infer_text_columns(b"[" + data[:object_end] + b"]", schema):
        return None
    # Nothing has a text column. Reading the first array reports the keys of its objects.
    return next(iter(array_offsets.values()))


def _make_ambiguous_array_error(source_name: str, keys: list[str], may_be_record: bool) -> MnbError:
    hint = f"Pass {format_option('sheet', 'KEY')}"
    if may_be_record:
        hint += f", or {format_option('input_format', 'jsonl')} if the outer object is a record"
    return MnbError(
        f"{source_name}: the record array is ambiguous. Candidate keys: {format_list(keys)}.",
        f"{hint}.",
    )


def _scan_members(data: bytes, object_end: int) -> tuple[dict[str, int], set[str]]:
    """Classify the members of the first object in `data`, without parsing their values.

    Returns the offset of each array of objects by key, and the normalized keys of the strings.
    """
    object_start = data.index(b"{")
    structure = scan_json_structure(memoryview(data)[object_start + 1 : object_end], COMMA)
    comma_offsets = structure.separator_offsets + object_start + 1
    array_offsets = {}
    string_keys = set()
    for offset in [object_start, *comma_offsets.tolist()]:
        member = _MEMBER_START.match(data, offset)
        if not member:
            continue
        key = member["key"].decode(errors="replace")
        with suppress(ValueError):
            key, _ = decode_json_value(f'"{key}"')
        if member["array"]:
            array_offsets[key] = member.start("array")
        else:
            string_keys.add(normalize_column_name(key))
    return array_offsets, string_keys


def _read_first_object(block_reader: BlockReader) -> int | None:
    """Read until the first object is complete, and return its end offset.

    Returns None if it is never closed, as when the first line of JSON Lines is malformed.
    """
    max_bytes = limits.MAX_JSON_OBJECT_BYTES
    while True:
        if object_end := scan_json_structure(block_reader.buffer, COMMA).first_value_end:
            return object_end
        if block_reader.is_at_eof or _JSON_LINES_START.match(block_reader.buffer):
            return None
        if len(block_reader.buffer) > max_bytes:
            raise make_size_limit_error(
                f"An object in {block_reader.stream.name}",
                max_bytes,
                "Extract its array of records, for example with jq -c '.KEY[]'.",
            )
        block_reader.fill_buffer(min(4 * len(block_reader.buffer) + _MIN_READ_BYTES, max_bytes + 1))


def _has_content_after(block_reader: BlockReader, offset: int) -> bool:
    """Return whether anything but white space follows `offset`. This may wait for input."""
    while not _NON_WHITESPACE.search(block_reader.buffer, offset):
        if block_reader.is_at_eof:
            return False
        block_reader.grow_buffer(offset)
    return True


def _infer_text_columns(array: bytes, schema: InputSchema) -> set[str]:
    """Return the normalized text column names of the first objects of `array`.

    The result is empty if the objects lack a column that `schema` requires.
    """
    elements = array[1:]
    elements = elements[: scan_json_structure(elements, COMMA).closing_bracket_offset]
    source = JsonSource(
        name=RowSourceName(), separator=COMMA, has_multiline_objects=True, schema=schema
    )
    with suppress(MnbError):
        if json_schema := infer_json_schema(BlockReader(InMemoryStream("", elements)), source):
            return set(map(normalize_column_name, json_schema.column_names.text_columns))
    return set()
