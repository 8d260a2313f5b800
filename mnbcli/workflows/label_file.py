"""The file in which `label` saves labels: a copy of the input with a label column filled in."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from mnbcli.features.batch import EMPTY_COLUMN_NAMES, ColumnNames
from mnbcli.features.label_sets import format_label_cell
from mnbcli.features.labels import LabelCell, strip_label_cell
from mnbcli.io.blocks import MAX_BLOCK_ROWS
from mnbcli.io.formats.annotation import AnnotationColumn, AnnotationFields, AnnotationSchema
from mnbcli.io.formats.column_finder import ColumnResolutionError
from mnbcli.io.formats.column_names import deduplicate_column_names, normalize_column_name
from mnbcli.io.formats.layout import SourceLayout
from mnbcli.io.formats.registry import get_output_extension
from mnbcli.io.inputs import InputReader
from mnbcli.io.options import InputOptions
from mnbcli.io.output import Output
from mnbcli.io.record_formatter import RecordFormatter
from mnbcli.io.schema import PARTLY_LABELLED_INPUT, InputSchema, build_input_schema
from mnbcli.io.sink import open_sink
from mnbcli.utils.errors import MnbError, UsageError
from mnbcli.utils.files import ReadPermission, get_read_permission, is_special_file
from mnbcli.utils.message_format import format_option
from mnbcli.workflows.annotate import AnnotationInput
from mnbcli.workflows.batches import BlockStream, WorkflowContext, load_batches

# Label cells by batch index, then by row index within the batch.
type LabelCellsByBatch = Mapping[int, Mapping[int, str]]
# Identifies a row in an input and in its copy: its text, and the number of earlier rows with it.
type _RowKey = tuple[str, int]

# A copy may differ from its input in whitespace, backslash escapes and formula escapes.
_IGNORED_CHARACTERS = re.compile(r"\\[tnr]|[\s\\'`]")


class InMemoryTable:
    """A parsed input. `batches` holds each batch after its first row number."""

    def __init__(self, blocks: BlockStream, context: WorkflowContext) -> None:
        remaining_blocks = filter(None, blocks)
        peeked_blocks = list(islice(remaining_blocks, 1))
        self.column_names = peeked_blocks[0].column_names if peeked_blocks else EMPTY_COLUMN_NAMES
        self.batches = load_batches(chain(peeked_blocks, remaining_blocks), context)

    def get_labels_by_text(self) -> dict[_RowKey, LabelCell]:
        """Return the label cell of every row, in row order."""
        occurrence_counts: Counter[str] = Counter()
        labels = {}
        for _, batch in self.batches:
            for row, cell in enumerate(batch.mask_labels()):
                text = _IGNORED_CHARACTERS.sub("", batch.get_text(row))
                labels[text, occurrence_counts[text]] = strip_label_cell(cell)
                occurrence_counts[text] += 1
        return labels

    def merge_labels(self, saved_table: InMemoryTable) -> LabelCellsByBatch:
        """Overwrite labels with the non-empty ones of `saved_table`, and return those changed."""
        saved_labels = saved_table.get_labels_by_text()
        rows = iter(self.get_labels_by_text().items())
        changed_cells: dict[int, dict[int, str]] = {}
        for batch_index, (first_row_number, batch) in enumerate(self.batches):
            labels = []
            changed_cells[batch_index] = {}
            for row, (row_key, label) in enumerate(islice(rows, batch.row_count)):
                saved_label = saved_labels.get(row_key, "")
                labels.append(label if saved_label == "" else saved_label)
                if saved_label not in ("", label):
                    changed_cells[batch_index][row] = format_label_cell(saved_label)
            self.batches[batch_index] = first_row_number, batch._replace(labels=labels)
        return changed_cells


class _FormattedBatch(NamedTuple):
    cells: Mapping[int, str]  # the label cells that `chunk` was formatted with
    chunk: Any


class LabelFile(InMemoryTable):
    """A table that is written to a path repeatedly. Only changed batches are formatted again."""

    def __init__(
        self, inputs: InputReader, path: str, formatter: RecordFormatter, context: WorkflowContext
    ) -> None:
        self._path = path
        self._formatter = formatter
        self._warn = context.warn
        self._file_signature = _get_file_signature(path)
        self._formatted_batches: dict[int, _FormattedBatch] = {}
        self._annotation_input = AnnotationInput(
            inputs,
            MAX_BLOCK_ROWS,
            formatter.format_name,
            get_output_extension(path),
            is_table_required=True,
        )
        super().__init__(self._annotation_input.blocks, context)
        if not self.batches:
            raise MnbError("There are no documents to label.", "Check the input and the output.")
        self.layout = self._annotation_input.layouts[0]
        self.is_native_format = bool(self._annotation_input.native_format_name)
        if inputs.schema.multi_label and self._count_label_columns() > 1:
            raise UsageError(
                "Labels are saved in one column, but the input has several label columns.",
                f"Pass {format_option('next', 'N')} to list the rows to label instead.",
            )
        self._label_column = _get_copy_columns(self, inputs.schema).label_columns[0]

    @classmethod
    def open_or_create(
        cls, inputs: InputReader, path: str, formatter: RecordFormatter, context: WorkflowContext
    ) -> LabelFile:
        """Return the table at `path`, writing it from `inputs` first if it lacks any input row.

        Labels that are already in the file are preserved.
        """
        source = cls(inputs, path, formatter, context)
        layout = source.layout if source.is_native_format else None
        schema = _build_copy_schema(source, layout, inputs.schema, formatter.format_name)

        def read_copy() -> LabelFile:
            return cls(InputReader([path], (), schema, context.warn), path, formatter, context)

        if not os.path.exists(path):
            source.write_labels({}, get_read_permission(inputs.iter_paths()))
            return read_copy()
        saved_copy = read_copy()
        saved_rows = saved_copy.get_labels_by_text().keys()
        source_rows = source.get_labels_by_text().keys()
        if saved_rows >= source_rows:
            return saved_copy
        if not (saved_rows <= source_rows and source._has_all_columns(saved_copy.layout)):
            raise _make_input_mismatch_error(path)
        source.write_labels(source.merge_labels(saved_copy))
        return read_copy()

    def write_labels(
        self, cells: LabelCellsByBatch, read_permission: ReadPermission = "everyone"
    ) -> None:
        """Write the table with `cells` in its label column, unless the file changed on disk."""
        if self._file_signature != _get_file_signature(self._path):
            raise MnbError(
                f"{self._path} was modified by another program, so the last label was not saved.",
                "Run the command again to resume from the modified file.",
            )
        has_label_column = self._label_column in map(str.strip, self.layout.column_names)
        if not (self.is_native_format and has_label_column):
            cells = self._fill_missing_cells(cells)
        with ExitStack() as stack:
            sink = stack.enter_context(
                open_sink(self._path, "writes", read_permission, is_final_output=False)
            )
            if not self.is_native_format:
                sink = stack.enter_context(self._formatter.wrap_sink(sink, self._path))
            self._write_copy(cells, Output(self._path, sink, self._formatter))
        self._file_signature = _get_file_signature(self._path)

    def _fill_missing_cells(self, cells: LabelCellsByBatch) -> LabelCellsByBatch:
        """Return a cell for every row, as a new column requires, defaulting to the row's label."""
        all_cells = {}
        for batch_index, (_, batch) in enumerate(self.batches):
            batch_cells = dict(enumerate(map(format_label_cell, batch.mask_labels())))
            batch_cells.update(cells.get(batch_index, {}))
            all_cells[batch_index] = batch_cells
        return all_cells

    def _write_copy(self, cells: LabelCellsByBatch, output: Output) -> None:
        """Format the batches whose `cells` changed, and write all batches to `output`."""
        distinct_cells = {*batch_cells.values() for batch_cells in cells.values()}
        categories = ("", *sorted(distinct_cells - {""}))
        index_by_cell = {cell: index for index, cell in enumerate(categories)} | {"": -1}
        schema = AnnotationSchema([self._label_column], [categories], should_filter_rows=False)
        format_batch, write_chunks = self._annotation_input.create_annotator(
            schema, output, self._warn
        )
        for batch_index, (_, batch) in enumerate(self.batches):
            batch_cells = dict(sorted(cells.get(batch_index, {}).items()))
            cached_batch = self._formatted_batches.get(batch_index)
            if cached_batch is not None and cached_batch.cells == batch_cells:
                continue
            rows = np.array(list(batch_cells), np.intp)
            indices = np.array([index_by_cell[cell] for cell in batch_cells.values()], np.intp)
            fields = AnnotationFields(rows, [AnnotationColumn(categories, indices)])
            chunk = format_batch(fields, batch)
            self._formatted_batches[batch_index] = _FormattedBatch(batch_cells, chunk)
        write_chunks(formatted.chunk for formatted in self._formatted_batches.values())

    def _count_label_columns(self) -> int:
        label_names = set(map(normalize_column_name, self.column_names.label_columns))
        return sum(normalize_column_name(name) in label_names for name in self.layout.column_names)

    def _has_all_columns(self, saved_layout: SourceLayout[Any]) -> bool:
        """Return whether a copy of this table would have every named column of `saved_layout`."""
        column_names = self.layout.column_names
        copy_names = (*deduplicate_column_names(column_names), *column_names, self._label_column)
        saved_names = {normalize_column_name(name) for name in saved_layout.column_names if name}
        return saved_names <= set(map(normalize_column_name, copy_names))


def load_table_with_saved_labels(
    inputs: InputReader, path: str, format_name: str, context: WorkflowContext
) -> tuple[InMemoryTable, bool]:
    """Return the input merged with the labels in the file at `path`, and whether it has any.

    `format_name` is the format of that file, which need not exist.
    """
    layouts: list[SourceLayout[Any]] = []
    blocks = inputs.iter_blocks(on_layout=lambda file_format, layout, name: layouts.append(layout))
    table = InMemoryTable(blocks, context)
    if not os.path.isfile(path) or is_special_file(path):
        return table, False
    native_layout = None
    if table.column_names.text_columns:
        native_layouts = (layout for layout in layouts if format_name in layout.native_format_names)
        native_layout = next(native_layouts, None)
    saved_table = _read_saved_table(
        path, format_name, table, native_layout, inputs.schema, context.suppress_warnings()
    )
    if saved_table is None:
        return table, False
    labelled_rows = {key for key, cell in saved_table.get_labels_by_text().items() if cell != ""}
    if not labelled_rows:
        return table, False
    if labelled_rows.isdisjoint(table.get_labels_by_text()):
        raise _make_input_mismatch_error(path)
    table.merge_labels(saved_table)
    return table, True


def _read_saved_table(
    path: str,
    format_name: str,
    table: InMemoryTable,
    native_layout: SourceLayout[Any] | None,
    input_schema: InputSchema,
    context: WorkflowContext,
) -> InMemoryTable | None:
    """Return the table at `path`, or None if it lacks the columns of `table`.

    The file is either a copy of the input with `native_layout`, or the output of an earlier
    `label --next`, which has the default dialect.
    """

    def read_table(schema: InputSchema) -> InMemoryTable:
        return InMemoryTable(InputReader([path], (), schema, context.warn).iter_blocks(), context)

    if native_layout is not None:
        native_schema = _build_copy_schema(table, native_layout, input_schema, format_name)
        with suppress(MnbError):
            return read_table(native_schema)
    default_schema = _build_copy_schema(table, None, input_schema, format_name)
    with suppress(ColumnResolutionError):
        return read_table(default_schema)
    return None


def _get_copy_columns(table: InMemoryTable, input_schema: InputSchema) -> ColumnNames:
    """Return the columns of `table`, with default names if it has no text or no label column."""
    columns = table.column_names
    default_label_column = input_schema.label_columns[0] if input_schema.label_columns else "label"
    return columns._replace(
        text_columns=columns.text_columns or ("text",),
        label_column=columns.label_column or default_label_column,
    )


def _build_copy_schema(
    table: InMemoryTable,
    layout: SourceLayout[Any] | None,
    input_schema: InputSchema,
    format_name: str,
) -> InputSchema:
    """Return the schema of a copy of `table` in the format `format_name`.

    If `layout` is not None, the copy has the layout and the dialect of the input.
    """
    columns = _get_copy_columns(table, input_schema)
    if layout:
        # The sheet is named explicitly: with a label column, it would not be selected by default.
        sheet = layout.sheet_name or input_schema.options.sheet
        options = input_schema.options._replace(
            text_columns=(), feature_columns=(), id_column=None, sheet=sheet
        )
    else:
        options = InputOptions(quotes=False if format_name == "tsv" else None)
    return build_input_schema(
        options._replace(label_columns=columns.label_columns),
        PARTLY_LABELLED_INPUT._replace(retains_records=True),
        training_columns=columns,
        multi_label=input_schema.multi_label,
    )


def _get_file_signature(path: str) -> tuple[int, int] | None:
    """Return the modification time and the size of `path`, or None if it does not exist."""
    if not os.path.exists(path):
        return None
    status = os.stat(path)
    return status.st_mtime_ns, status.st_size


def _make_input_mismatch_error(path: str) -> MnbError:
    return MnbError(
        f"{path} has rows or columns that the input lacks, so it is a copy of another input.",
        f"It was not modified. Pass another {format_option('output')}, or pass it as the input.",
    )
