"""Parquet output: annotated copies that keep the source's schema, and records of inferred types."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import IO, Any

lazy import pyarrow
lazy import pyarrow.parquet

from mnbcli.io.formats.annotation import AnnotationFields, AnnotationSchema, AnnotationTarget
from mnbcli.io.formats.column_names import deduplicate_column_names
from mnbcli.io.formats.typed_output import (
    TypedFormatter,
    convert_to_text,
    decode_typed_json,
    iter_row_groups,
)
from mnbcli.io.sink import Sink, SinkFileAdapter
from mnbcli.utils.errors import require_extra

_ROW_GROUP_BYTES = 2**26
_SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"
# The names of the Python types that each Arrow type can store. The first match is used.
_PYTHON_TYPES_BY_ARROW_TYPE = {
    "bool": {"bool"},
    "int64": {"int"},
    "float64": {"int", "float"},
    "date32": {"date"},
    "time64[us]": {"time"},
    "timestamp[us]": {"datetime"},
}


def annotate_record_batch(
    record_batch: Any, schema: AnnotationSchema, fields: AnnotationFields
) -> Any:
    """Return an Arrow table of the rows at `fields.row_indices`, with `fields` added."""
    if len(fields.row_indices) < record_batch.num_rows:
        # `take` does not support every column type.
        row_slices = [record_batch[index : index + 1] for index in fields.row_indices.tolist()]
        record_batch = pyarrow.concat_batches([record_batch[:0], *row_slices])
    table = pyarrow.Table.from_batches([record_batch])
    return _set_annotation_columns(table, schema, [column.to_list() for column in fields.columns])


def _set_annotation_columns(
    table: Any, schema: AnnotationSchema, columns: Sequence[list[Any]]
) -> Any:
    """Return `table` with `columns` appended, or replacing columns of the same names."""
    for name, categories, values in zip(
        schema.column_names, schema.categories, columns, strict=True
    ):
        column = pyarrow.array(values, "float64" if categories is None else "string")
        if existing_indices := table.schema.get_all_field_indices(name):
            table = table.set_column(existing_indices[0], name, column)
        else:
            table = table.append_column(name, column)
    return table


def write_annotated_tables(
    target: AnnotationTarget, source_schema: pyarrow.Schema, tables: Iterable[Any]
) -> None:
    """Write `tables` as one Parquet file, in row groups of about `_ROW_GROUP_BYTES`."""
    empty_columns: list[list[Any]] = [[] for _ in target.schema.column_names]
    empty_table = _set_annotation_columns(source_schema.empty_table(), target.schema, empty_columns)
    output_schema = _update_spark_metadata(empty_table.schema)
    with pyarrow.parquet.ParquetWriter(SinkFileAdapter(target.sink), output_schema) as writer:
        buffered_tables = [empty_table]
        buffered_bytes = 0
        for table in tables:
            buffered_tables.append(table)
            buffered_bytes += table.nbytes
            if buffered_bytes > _ROW_GROUP_BYTES:
                writer.write_table(pyarrow.concat_tables(buffered_tables))
                buffered_tables = [empty_table]
                buffered_bytes = 0
        writer.write_table(pyarrow.concat_tables(buffered_tables))


def _update_spark_metadata(arrow_schema: Any) -> Any:
    """Add new columns to Spark's copy of the schema, because Spark reads only those it lists."""
    with suppress(KeyError, ValueError, TypeError):
        spark_schema = json.loads(arrow_schema.metadata[_SPARK_SCHEMA_KEY])
        spark_names = {field["name"] for field in spark_schema["fields"]}
        for field in arrow_schema:
            if field.name not in spark_names:
                spark_type = "double" if field.type == pyarrow.float64() else "string"
                spark_schema["fields"].append(
                    {"name": field.name, "type": spark_type, "nullable": True, "metadata": {}}
                )
        metadata = arrow_schema.metadata | {_SPARK_SCHEMA_KEY: json.dumps(spark_schema)}
        return arrow_schema.with_metadata(metadata)
    return arrow_schema


class ParquetFormatter(TypedFormatter):
    """Writes records as Parquet. Columns are always named, and formulas are never escaped."""

    def __init__(
        self, format_name: str, has_header: bool = True, should_escape_formulas: bool = False
    ) -> None:
        require_extra("pyarrow", "parquet")
        super().__init__(format_name)

    def convert_spool(self, spool: IO[bytes], sink: Sink) -> None:
        """Infer the column types in one pass over `spool`, and write its rows in a second."""
        names = deduplicate_column_names(decode_typed_json(f"[{spool.readline().decode()}]"))
        first_row_offset = spool.tell()
        arrow_schema = _infer_arrow_schema(spool, names)
        spool.seek(first_row_offset)
        with pyarrow.parquet.ParquetWriter(SinkFileAdapter(sink), arrow_schema) as writer:
            for rows in iter_row_groups(spool):
                typed_columns = zip(arrow_schema.types, zip(*rows, strict=True), strict=True)
                columns = [
                    list(map(convert_to_text, column)) if arrow_type == pyarrow.string() else column
                    for arrow_type, column in typed_columns
                ]
                writer.write_table(pyarrow.table(columns, schema=arrow_schema))


def _infer_arrow_schema(spool: IO[bytes], names: Sequence[str]) -> Any:
    """Return the Arrow schema for the remaining rows of `spool`, whose columns are `names`."""
    column_types: list[set[type]] = [set() for _ in names]
    for rows in iter_row_groups(spool):
        for python_types, column in zip(column_types, zip(*rows, strict=True), strict=True):
            python_types.update(map(type, column))
    arrow_types = map(_choose_arrow_type, column_types)
    return pyarrow.schema(zip(map(convert_to_text, names), arrow_types, strict=True))


def _choose_arrow_type(python_types: set[type]) -> str:
    type_names = {python_type.__name__ for python_type in python_types} - {"NoneType"}
    for arrow_type, supported_names in _PYTHON_TYPES_BY_ARROW_TYPE.items():
        if type_names and type_names <= supported_names:
            return arrow_type
    return "string"
