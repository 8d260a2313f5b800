"""The Parquet format and its reader, which streams record batches with one document per row."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
lazy from urllib.parse import unquote

lazy import pyarrow
lazy import pyarrow.parquet

from mnbcli.features.batch import Batch
from mnbcli.io import blocks
from mnbcli.io.block_reader import ReaderContext
from mnbcli.io.blocks import Block
from mnbcli.io.cell_types import DateTimeCell, NumberCell
from mnbcli.io.errors import (
    RowSourceName,
    format_location,
    make_corrupt_file_error,
    make_password_protected_error,
)
from mnbcli.io.formats.annotation import (
    AnnotationFields,
    AnnotationSchema,
    AnnotationTarget,
    Annotator,
)
from mnbcli.io.formats.base import FileFormat, ReaderItems
from mnbcli.io.formats.columns import ColumnSelection, resolve_columns
from mnbcli.io.formats.layout import SourceLayout
from mnbcli.io.formats.nested import (
    MAX_KEY_PATH_DEPTH,
    KeyPath,
    NestedRecords,
    get_requested_key_paths,
)
from mnbcli.io.formats.parquet_output import (
    ParquetFormatter,
    annotate_record_batch,
    write_annotated_tables,
)
from mnbcli.io.formats.records import build_batch
from mnbcli.io.schema import InputSchema
from mnbcli.utils import limits
from mnbcli.utils.errors import require_extra

# A repeated value is stored once, so the stored size can understate a batch's size in memory.
_MAX_BATCH_ROWS = 2**12
_READ_BUFFER_BYTES = 2**20
_ENCRYPTED_MAGIC = b"PARE"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class _ParquetSource(NamedTuple):
    """The metadata that workers need to parse the record batches of a file."""

    name: str
    key_paths: list[KeyPath]
    class_names: dict[str, list[str]]  # for each column that stores class indices


class ArrowRecords(NestedRecords):
    """The records of an Arrow record batch."""

    def __init__(self, source: _ParquetSource, record_batch: Any, first_row_number: int) -> None:
        super().__init__(record_batch.num_rows, source.key_paths, [])
        self.record_batch = record_batch
        self._source = source
        self._first_row_number = first_row_number

    def get_values_by_key(self, key: str) -> list[Any]:
        """Return the first column named `key` as JSON-compatible values."""
        column_index = self.record_batch.schema.get_all_field_indices(key)[0]
        column = self.record_batch.column(column_index)
        is_duration = pyarrow.types.is_duration(column.type)
        try:
            # Python's date and time types have no nanoseconds.
            if is_duration and column.type.unit == "ns":
                column = column.cast(pyarrow.duration("us"), safe=False)
            elif pyarrow.types.is_temporal(column.type) and not is_duration:
                iso_texts = column.cast("string").to_pylist()
                return [DateTimeCell(text) if text else text for text in iso_texts]
            values = column.to_pylist(maps_as_pydicts="lossy")
        except (ValueError, OverflowError, pyarrow.ArrowException) as error:
            raise make_corrupt_file_error(self._source.name, "Parquet", error) from None
        if class_names := self._source.class_names.get(key):
            return [_decode_class_index(value, class_names) for value in values]
        if set(map(type, values)) <= {str, int}:
            return values
        return list(map(_convert_to_json_value, values))

    def get_location(self, row_index: int) -> str:
        """Return the location of a row, for messages."""
        return format_location(self._source.name, self._first_row_number + row_index)


def _decode_class_index(value: Any, class_names: list[str]) -> Any:
    """Replace a class index, or each in a list, with its name. A negative index becomes None."""
    if isinstance(value, list):
        return [_decode_class_index(item, class_names) for item in value]
    if not isinstance(value, int) or value >= len(class_names):
        return value
    return class_names[value] if value >= 0 else None


def _convert_to_json_value(value: Any) -> Any:
    """Return `value` as the JSON reader would represent it."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        # pandas stores an integer column with missing values as floats, with NaN for missing.
        if math.isnan(value):
            return None
        literal = repr(value).removesuffix(".0")
        return NumberCell(literal) if math.isfinite(value) else literal
    if isinstance(value, list | tuple):
        return list(map(_convert_to_json_value, value))
    if isinstance(value, dict):
        return {str(key): _convert_to_json_value(item) for key, item in value.items()}
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _read_class_names(arrow_schema: Any) -> dict[str, list[str]]:
    """Return the Hugging Face class names of each column of ClassLabel or a list of ClassLabel."""
    with suppress(KeyError, ValueError, TypeError, AttributeError, IndexError):
        features = json.loads(arrow_schema.metadata[b"huggingface"])["info"]["features"]
        class_names = {}
        for key, feature in features.items():
            # A list type is either [element] or {"feature": element}.
            element = feature[0] if isinstance(feature, list) else feature
            element = element.get("feature", element)
            if "names" in element:
                class_names[key] = list(map(str, element["names"]))
        return class_names
    return {}


def _parse_hive_partitions(path: str, stored_names: list[str]) -> dict[str, str | None]:
    """Return the columns that directory names encode, as in label=spam/part-0.parquet."""
    partitions: dict[str, str | None] = {}
    for directory_name in path.split("/")[:-1]:
        if "=" in directory_name[1:]:
            key, value = map(unquote, directory_name.split("=", 1))
            if key not in stored_names:
                partitions[key] = None if value == _HIVE_NULL else value
    return partitions


def _iter_leaf_paths(arrow_type: Any, path: KeyPath) -> Iterator[KeyPath]:
    """Yield the key paths to the leaves of `arrow_type`. A map or a list of scalars is a leaf."""
    is_list = hasattr(arrow_type, "value_field")
    is_scalar_list = is_list and not arrow_type.value_type.num_fields
    if not arrow_type.num_fields or pyarrow.types.is_map(arrow_type) or is_scalar_list:
        yield path
    elif len(path) < MAX_KEY_PATH_DEPTH:
        for field in map(arrow_type.field, range(arrow_type.num_fields)):
            yield from _iter_leaf_paths(field.type, (*path, "0" if is_list else field.name))


def _list_key_paths(arrow_schema: Any, schema: InputSchema) -> tuple[list[KeyPath], set[str]]:
    """Return the paths of all columns and their nested fields, and the nested columns' names."""
    nested_paths = [
        path
        for field in arrow_schema
        for path in _iter_leaf_paths(field.type, (field.name,))
        if len(path) > 1
    ]
    nested_names = {path[0] for path in nested_paths}
    nested_paths += [
        path
        for path in get_requested_key_paths(schema)
        if path[0] in arrow_schema.names and arrow_schema.field(path[0]).type.num_fields
    ]
    column_paths: list[KeyPath] = [(name,) for name in arrow_schema.names]
    return column_paths + list(dict.fromkeys(nested_paths)), nested_names


def _parse_record_batch(
    source: _ParquetSource,
    columns: ColumnSelection,
    schema: InputSchema,
    record_batch: Any,
    first_row_number: int,
) -> Batch:
    records = ArrowRecords(source, record_batch, first_row_number)
    return build_batch(records, columns, schema)


def _read_parquet_source(context: ReaderContext) -> ReaderItems[pyarrow.Schema]:
    """Yield the layout and blocks of a Parquet source, translating pyarrow's errors."""
    stream = context.stream
    require_extra("pyarrow", "parquet")
    if stream.byte_stream.peek_prefix().startswith(_ENCRYPTED_MAGIC):
        raise make_password_protected_error(stream.name)
    with stream.byte_stream.open_seekable_file(limits.MAX_ARCHIVE_BYTES) as file:
        try:
            parquet_file = pyarrow.parquet.ParquetFile(
                file,
                buffer_size=_READ_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
                # Spark's timestamps can exceed the range of nanosecond timestamps.
                coerce_int96_timestamp_unit="us",
            )
            yield from _iter_reader_items(
                RowSourceName(stream.name), parquet_file, context.schema, context.max_block_rows
            )
        except (OSError, ValueError, pyarrow.ArrowException) as error:
            if isinstance(error, MemoryError):
                raise
            if "crypt" in str(error):
                raise make_password_protected_error(stream.name) from None
            raise make_corrupt_file_error(stream.name, "Parquet", error) from None


def _iter_reader_items(
    source_name: str, parquet_file: Any, schema: InputSchema, max_rows: int
) -> ReaderItems[pyarrow.Schema]:
    """Resolve the columns, then yield the layout and one block per record batch."""
    arrow_schema = parquet_file.schema_arrow
    partitions = _parse_hive_partitions(source_name, arrow_schema.names)
    for key in partitions:
        arrow_schema = arrow_schema.append(pyarrow.field(key, pyarrow.string()))
    key_paths, nested_names = _list_key_paths(arrow_schema, schema)
    header = list(map(".".join, key_paths))
    nested_indices = [index for index, name in enumerate(header) if name in nested_names]
    columns = resolve_columns(header, schema, source_name, nested_indices)
    yield SourceLayout(
        native_format_names=("parquet",),
        column_names=arrow_schema.names,
        details=arrow_schema,
        dialect=arrow_schema.types,
    )

    loaded_names = None  # all columns
    if not (schema.requirements.retains_records or schema.requirements.reads_all_columns):
        used_indices = (*columns.input_indices, *columns.passthrough_indices)
        loaded_names = sorted({key_paths[index][0] for index in used_indices} - set(partitions))
    total_rows, total_bytes = _sum_row_group_sizes(parquet_file.metadata)
    target_rows = blocks.TARGET_BLOCK_BYTES * total_rows // (total_bytes + 1)
    batch_size = max(1, min(max_rows, _MAX_BATCH_ROWS, target_rows))
    source = _ParquetSource(source_name, key_paths, _read_class_names(arrow_schema))
    parser = partial(_parse_record_batch, source, columns, schema)
    column_names = columns.get_column_names(header)
    passthrough_names = columns.get_passthrough_names(header, schema.passthrough_columns)
    rows_read = 0
    for record_batch in parquet_file.iter_batches(
        batch_size, columns=loaded_names, use_threads=False
    ):
        for key, value in partitions.items():
            partition_column = pyarrow.array([value] * record_batch.num_rows, "string")
            record_batch = record_batch.append_column(key, partition_column)
        yield Block(
            parser=parser,
            data=record_batch,
            first_line_number=rows_read + 1,
            column_names=column_names,
            passthrough_names=passthrough_names,
            progress_fraction=(rows_read + record_batch.num_rows) / total_rows,
        )
        rows_read += record_batch.num_rows


def _sum_row_group_sizes(metadata: Any) -> tuple[int, int]:
    """Return the total rows and bytes. Some writers leave the footer's own row count at 0."""
    row_groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    total_rows = sum(group.num_rows for group in row_groups)
    total_bytes = sum(group.total_byte_size for group in row_groups)
    return total_rows, total_bytes


def _annotate_batch(schema: AnnotationSchema, fields: AnnotationFields, batch: Batch) -> Any:
    return annotate_record_batch(batch.get_raw_records(ArrowRecords).record_batch, schema, fields)


def _create_annotator(target: AnnotationTarget, arrow_schema: pyarrow.Schema) -> Annotator:
    return Annotator(
        format_batch=partial(_annotate_batch, target.schema),
        write_chunks=partial(write_annotated_tables, target, arrow_schema),
    )


PARQUET_FORMAT: FileFormat[pyarrow.Schema] = FileFormat(
    name="parquet",
    extensions=(".parquet", ".pq"),
    reader=_read_parquet_source,
    annotator_factory=_create_annotator,
    formatter_class=ParquetFormatter,
    has_exclusive_extensions=True,
    has_columns=True,
    has_labels=True,
    magic_bytes=(b"PAR1\x15",),
)
