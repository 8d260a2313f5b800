"""Splitting of a delimited table into blocks of the rows between its header and its footer."""

from collections.abc import Generator
from functools import partial

from mnbcli.features.batch import Batch
from mnbcli.features.tokenizer import Documents
from mnbcli.io.block_reader import BlockReader, ReaderContext
from mnbcli.io.blocks import Block
from mnbcli.io.formats.base import ReaderItems
from mnbcli.io.formats.column_names import is_count_table
from mnbcli.io.formats.delimited.block_parser import DelimitedTable
from mnbcli.io.formats.delimited.count_table import parse_count_rows, unescape_cell
from mnbcli.io.formats.delimited.footer import find_footer_start, make_footer_boundary_finder
from mnbcli.io.formats.delimited.header import TableHeader, read_header
from mnbcli.io.formats.delimited.header_candidates import CELL_CONTENT_PATTERN
from mnbcli.io.formats.delimited.rows import DelimitedRecords
from mnbcli.io.formats.layout import SourceLayout
from mnbcli.io.formats.records import build_batch
from mnbcli.io.output_columns import COUNT_TABLE_ID_COLUMN
from mnbcli.utils.errors import WarningCallback
from mnbcli.utils.message_format import quote_text

_FOOTER_EXCERPT_LENGTH = 60


def read_delimited_source(context: ReaderContext) -> ReaderItems[TableHeader]:
    """Yield the layout of a table, and then its blocks. An empty input yields nothing."""
    stream = context.stream
    schema = context.schema
    extension = stream.extension[1:]
    declared_format = schema.options.input_format or extension
    default_delimiter = "\t" if {declared_format, extension} & {"tsv", "tab"} else ","
    preamble_lines: list[bytes] | None = [] if schema.requirements.retains_records else None
    header = read_header(
        context.block_reader, schema, default_delimiter, context.warn, preamble_lines
    )
    if header is None:
        return

    is_tab_delimited = header.dialect.delimiter == "\t"
    unescape = None
    if is_count_table(header.names, schema):
        # The TSV output of `vectorize` has backslash escapes instead of quoting.
        is_tsv_escaped = is_tab_delimited and header.names[0] == COUNT_TABLE_ID_COLUMN
        if is_tsv_escaped and schema.options.quotes is None:
            header = header._replace(dialect=header.dialect._replace(quote_char=None))
        unescape = partial(unescape_cell, is_tsv_escaped=is_tsv_escaped)
    layout = SourceLayout(
        native_format_names=("tsv" if is_tab_delimited else "csv", declared_format),
        column_names=header.names,
        details=header,
        encoding=stream.encoding,
        prefix=b"".join([stream.byte_order_mark, *(preamble_lines or ())]),
        dialect=(header.dialect, stream.encoding),
    )
    yield layout
    table = DelimitedTable(stream.name, header, schema, unescape_cell=unescape)
    layout.suffix = yield from iter_table_blocks(
        table, context.block_reader, context.max_block_rows, context.warn
    )


def iter_table_blocks(
    table: DelimitedTable, block_reader: BlockReader, max_block_rows: int, warn: WarningCallback
) -> Generator[Block | None, None, bytes]:
    """Yield the blocks of data rows, and None before waiting for input. Return the footer."""
    header = table.header
    schema = table.schema
    names = [""] * len(header.names) if schema.options.no_input_header else header.names
    # Workers do not need the source bytes of the header.
    worker_table = table._replace(header=header._replace(raw_bytes=b"", metadata_rows=b""))
    empty_block = Block(
        parser=partial(_parse_block, worker_table),
        data=b"",
        column_names=header.columns.get_column_names(names, is_count_table(header.names, schema)),
    )
    if schema.passthrough_columns:
        passthrough_names = header.columns.get_passthrough_names(names, schema.passthrough_columns)
        empty_block = empty_block._replace(passthrough_names=passthrough_names)
        # The output header needs these names even if the table has no rows.
        yield empty_block

    footer = b""
    boundary_finder = make_footer_boundary_finder(header.dialect, table.column_count)
    for raw_block in block_reader.iter_blocks(boundary_finder, max_block_rows):
        if raw_block is None:
            yield None
            continue
        data, first_line_number = raw_block
        if block_reader.is_exhausted and table.column_count > 1:
            footer_start = find_footer_start(data, len(data), header.dialect, table.column_count)
            footer = data[footer_start:]
            data = data[:footer_start]
        yield empty_block._replace(data=data, first_line_number=first_line_number)
    footer_text = " ".join(footer.decode(errors="replace").split())
    if CELL_CONTENT_PATTERN.search(footer_text):
        excerpt = quote_text(footer_text, _FOOTER_EXCERPT_LENGTH)
        warn(f"Skipped the footer of {table.source_name}: {excerpt}.")
    return footer


def _parse_block(table: DelimitedTable, data: bytes, first_line_number: int) -> Batch:
    header = table.header
    records = DelimitedRecords(table, data, first_line_number)
    documents: Documents | None = None
    if is_count_table(header.names, table.schema):
        documents = parse_count_rows(records, header)
    elif header.columns.text_indices:
        documents = records.get_text_buffer(header.columns.text_indices)
    batch = build_batch(records, header.columns, table.schema, documents)
    return batch._replace(warning=records.warning)
