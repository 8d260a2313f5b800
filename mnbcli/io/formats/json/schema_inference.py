"""Inference of the columns of a JSON input from the keys of its first objects."""

from typing import NamedTuple

from mnbcli.features.batch import ColumnNames
from mnbcli.io.block_reader import BlockReader, RowBoundaryFinder, make_line_boundary_finder
from mnbcli.io.formats.column_names import TITLE_COLUMN_NAMES, normalize_column_name
from mnbcli.io.formats.columns import ColumnSelection, resolve_columns
from mnbcli.io.formats.json.parser import JsonRecords, JsonSource, contains_objects
from mnbcli.io.formats.json.structure import make_value_boundary_finder, scan_json_structure
from mnbcli.io.formats.nested import KeyPath
from mnbcli.io.schema import InputSchema
from mnbcli.utils.errors import MnbError

# Inference fails if a sample larger than this still lacks the required keys.
_MAX_SAMPLE_BYTES = 2**20


class JsonSchema(NamedTuple):
    """The columns of a JSON input.

    Attributes:
        header: The top-level keys.
        paths: The key path of each column.
        columns: The role of each column, as indices into `paths`.
        column_names: The names of the selected columns.
        passthrough_names: The output names of the passthrough columns.
    """

    header: list[str]
    paths: list[KeyPath]
    columns: ColumnSelection
    column_names: ColumnNames
    passthrough_names: tuple[str, ...]


def make_object_boundary_finder(source: JsonSource) -> RowBoundaryFinder:
    """Return the finder of the boundaries between the objects of `source`."""
    if source.has_multiline_objects:
        return make_value_boundary_finder(source.separator)
    return make_line_boundary_finder(source.separator)


def infer_json_schema(block_reader: BlockReader, source: JsonSource) -> JsonSchema | None:
    """Infer the columns from the first objects, without consuming them.

    More input is buffered until the columns can be resolved. Returns None if there are no objects.
    """
    skip_bad = source.schema.options.skip_bad
    while True:
        sample = block_reader.buffer
        if not block_reader.is_at_eof:
            sample = sample[: make_object_boundary_finder(source).find_last_row_end(sample)]
        if source.has_multiline_objects:
            sample = sample[: scan_json_structure(sample, source.separator).closing_bracket_offset]
        records = JsonRecords(source, [], sample, block_reader.line_number)
        if not records.row_count and block_reader.is_at_eof:
            return None
        try:
            if records.row_errors and not (skip_bad and records.keys):
                _, first_error = records.row_errors[0]
                raise first_error
            return _resolve_schema(records, source)
        except MnbError:
            has_fatal_row_error = bool(records.row_errors) and not skip_bad
            if block_reader.is_at_eof or len(sample) > _MAX_SAMPLE_BYTES or has_fatal_row_error:
                raise
            block_reader.grow_buffer(len(sample))


def _resolve_schema(records: JsonRecords, source: JsonSource) -> JsonSchema:
    """Assign column roles to the keys and nested key paths of `records`."""
    schema = source.schema
    header = records.get_header()
    nested_paths = [path for path in records.find_nested_paths() if ".".join(path) not in header]
    paths = [(key,) for key in header] + nested_paths
    names = [".".join(path) for path in paths]
    container_indices = []
    if nested_paths:
        container_indices = [
            index
            for index, key in enumerate(header)
            if contains_objects(next(filter(None, records.get_values_by_key(key)), None))
        ]
    columns = resolve_columns(names, schema, source.name, container_indices)
    column_names = columns.get_column_names(names)

    # An id, a label or a title may first occur in a later object, so each gets a column.
    id_key = schema.training_columns.id_column or "id"
    label_key = (*schema.label_columns, *schema.training_columns.label_columns, "label")[0]
    optional_keys = [id_key, label_key, *_find_absent_text_keys(names, column_names, schema)]
    id_index, label_index, *text_indices = range(len(paths), len(paths) + len(optional_keys))
    columns = columns._replace(text_indices=(*columns.text_indices, *text_indices))
    if schema.reads_label_column and not column_names.label_column:
        columns = columns._replace(label_indices=(label_index,))
    if not column_names.id_column:
        columns = columns._replace(id_index=id_index)
    return JsonSchema(
        header=header,
        paths=paths + [(key,) for key in optional_keys],
        columns=columns,
        column_names=column_names,
        passthrough_names=columns.get_passthrough_names(names, schema.passthrough_columns),
    )


def _find_absent_text_keys(
    names: list[str], column_names: ColumnNames, schema: InputSchema
) -> list[str]:
    """Return the title keys and the model's text keys that are not in `names`.

    The result is empty if the text columns are explicit, or are exactly those of the model.
    """
    training_keys = schema.training_columns.text_columns
    if schema.text_columns or column_names.text_columns == training_keys:
        return []
    candidates = {normalize_column_name(key): key for key in (*TITLE_COLUMN_NAMES, *training_keys)}
    present_names = set(map(normalize_column_name, names))
    return [key for name, key in candidates.items() if name not in present_names]
