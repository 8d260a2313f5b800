"""Splitting of a JSON or JSON Lines input into blocks of whole objects."""

import re
from functools import partial

from mnbcli.features.batch import Batch
from mnbcli.io.block_reader import BlockReader, ReaderContext
from mnbcli.io.blocks import Block
from mnbcli.io.errors import RowSourceName, make_corrupt_file_error
from mnbcli.io.formats.base import ReaderItems
from mnbcli.io.formats.json.parser import JsonRecords, JsonSource, parse_json_block
from mnbcli.io.formats.json.record_array import find_record_array
from mnbcli.io.formats.json.schema_inference import infer_json_schema, make_object_boundary_finder
from mnbcli.io.formats.json.structure import COMMA, NEWLINE, scan_json_structure
from mnbcli.io.formats.layout import SourceLayout
from mnbcli.io.text_stream import InMemoryStream

# A first line that is only "{", or begins with "{" and ends with a comma, unless the next line
# begins another object.
_MULTILINE_OBJECT_START = re.compile(rb"\s*\{(?:[ \t\r]*|.*,[ \t\r]*)\n(?!\{)")


def read_json_lines_source(context: ReaderContext) -> ReaderItems[JsonSource]:
    """Read a sequence of objects: one per line, or pretty-printed as by jq."""
    block_reader = context.block_reader
    source = JsonSource(
        name=context.stream.name,
        separator=block_reader.detect_line_terminator(),
        has_multiline_objects=False,
        schema=context.schema,
    )
    if _MULTILINE_OBJECT_START.match(block_reader.buffer):
        source = source._replace(
            name=RowSourceName(source.name), separator=NEWLINE, has_multiline_objects=True
        )
    return _iter_reader_items(context, source)


def read_json_source(context: ReaderContext) -> ReaderItems[JsonSource]:
    """Read an array of objects, an object that wraps such an array, or else JSON Lines."""
    block_reader = context.block_reader
    while not block_reader.is_at_eof and not block_reader.buffer.strip():
        block_reader.grow_buffer(0)
    first_byte = block_reader.buffer.lstrip()[:1]
    array_offset = None
    if first_byte == b"[":
        array_offset = block_reader.buffer.index(first_byte)
    elif first_byte == b"{":
        is_file = context.stream.byte_stream.size_bytes is not None
        array_offset = find_record_array(block_reader, context.schema, is_file)
    if array_offset is None:
        return read_json_lines_source(context)

    array_prefix = block_reader.buffer[: array_offset + 1]
    block_reader.buffer = block_reader.buffer[array_offset + 1 :]
    source = JsonSource(
        name=RowSourceName(context.stream.name),
        separator=COMMA,
        has_multiline_objects=True,
        schema=context.schema,
    )
    if first_byte == b"[":
        return _iter_reader_items(context, source, array_prefix)

    # The whole wrapper object is in the buffer, so the array is read from memory.
    remainder = block_reader.buffer
    block_reader.buffer = b""
    array_end = (scan_json_structure(remainder, COMMA).closing_bracket_offset or 0) + 1
    array_reader = BlockReader(InMemoryStream(source.name, remainder[:array_end]))
    return _iter_reader_items(
        context._replace(block_reader=array_reader), source, array_prefix, remainder[array_end:]
    )


def _iter_reader_items(
    context: ReaderContext,
    source: JsonSource,
    array_prefix: bytes = b"",
    wrapper_suffix: bytes = b"",
) -> ReaderItems[JsonSource]:
    """Yield the layout of `source`, and then its blocks.

    For an array, `array_prefix` is the input up to and including "[", and `wrapper_suffix` is the
    part of a wrapper object after "]". A comma is appended to the last object, so that every
    block ends with one.
    """
    stream = context.stream
    block_reader = context.block_reader
    json_schema = infer_json_schema(block_reader, source)
    is_array = source.separator == COMMA
    layout = SourceLayout(
        native_format_names=("json",) if is_array else ("jsonl", stream.extension[1:]),
        column_names=json_schema.header if json_schema else [],
        details=source,
        encoding=stream.encoding,
        prefix=stream.byte_order_mark + array_prefix,
        dialect=None if is_array else source.separator,
        extend_column_names=_extend_column_names,
    )
    yield layout

    is_array_open = is_array
    boundary_finder = make_object_boundary_finder(source)
    for raw_block in block_reader.iter_blocks(boundary_finder, context.max_block_rows):
        if raw_block is None:
            yield None
            continue
        data, first_line_number = raw_block
        if is_array_open and block_reader.is_exhausted:
            bracket_offset = scan_json_structure(data, COMMA).closing_bracket_offset
            if bracket_offset is None:
                break
            if data[bracket_offset:].strip() != b"]":
                raise make_corrupt_file_error(
                    stream.name, "JSON", "unexpected data after the array"
                )
            is_array_open = False
            elements = data[:bracket_offset].rstrip()
            layout.suffix = data[len(elements) :] + wrapper_suffix
            data = elements + COMMA if elements else b""
        if json_schema:
            keyed_source = source._replace(keys=json_schema.header)
            yield Block(
                parser=partial(
                    parse_json_block, keyed_source, json_schema.paths, json_schema.columns
                ),
                data=data,
                first_line_number=first_line_number,
                column_names=json_schema.column_names,
                passthrough_names=json_schema.passthrough_names,
            )
    if is_array_open:
        raise make_corrupt_file_error(stream.name, "JSON", "unclosed array")


def _extend_column_names(batch: Batch, known_names: list[str]) -> list[str]:
    """Return `known_names`, followed by the keys that first occur in `batch`."""
    return batch.get_raw_records(JsonRecords).get_header(known_names)
