"""The records of `vectorize`: term counts as a dense table or as sparse key-value pairs."""

import numpy as np

from mnbcli.features.batch import Batch
from mnbcli.features.label_sets import format_label_cell, parse_label_cell
from mnbcli.features.labels import LabelCell, LabelConfig, serialize_cell
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.string_array import StringArray
from mnbcli.io.output_columns import COUNT_TABLE_ID_COLUMN, COUNT_TABLE_LABEL_COLUMN
from mnbcli.io.record_formatter import (
    MEMBERS_PLACEHOLDER,
    ROW_NUMBER_PLACEHOLDER,
    VALUE_PLACEHOLDER,
    RecordFormatter,
    RecordTemplate,
)
from mnbcli.io.string_columns import (
    NumberFormat,
    RecordField,
    StringColumn,
    interleave_fields,
    join_records,
)
from mnbcli.kernels.record_serialization import replace_placeholders
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array, compute_offsets, find_nonzero
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_option

_COUNT_FORMAT = NumberFormat(has_decimals=False)
_METADATA_COLUMNS = (COUNT_TABLE_ID_COLUMN, COUNT_TABLE_LABEL_COLUMN)


class VectorFormatter:
    """Formats term counts: densely if the output format has columns, and otherwise sparsely.

    Attributes:
        row_size_estimate: The relative size of an output row, which limits the rows per batch.
    """

    def __init__(
        self, formatter: RecordFormatter, terms: StringArray, label_config: LabelConfig
    ) -> None:
        self._formatter = formatter
        self._terms = terms
        self._label_config = label_config
        self._is_dense = formatter.has_columns
        if self._is_dense and terms.size + len(_METADATA_COLUMNS) > limits.MAX_COLUMNS:
            raise MnbError(
                f"{terms.size:,} words would exceed the limit of {limits.MAX_COLUMNS:,} columns.",
                f"Pass {format_option('format', 'jsonl')} or svmlight, "
                f"or {format_option('max_words')}.",
            )
        self.row_size_estimate = terms.size // 8 + 1 if self._is_dense else 1
        # The serialized key of each term, computed at its first use.
        self._cached_keys = np.empty(0 if self._is_dense else terms.size, object)
        self._is_key_cached = np.zeros(len(self._cached_keys), bool)

    def format_header(self) -> bytes:
        """Return the header row, or b"" if the output has none."""
        term_names = self._terms.to_list() if self._is_dense else ()
        return self._formatter.format_header([*_METADATA_COLUMNS, *term_names])

    def format_batch(self, term_counts: RaggedArray, batch: Batch) -> RecordTemplate:
        """Return the records of `batch`. `term_counts` has one row per document."""
        formatter = self._formatter
        labels = batch.mask_labels()
        id_cells, numbered_rows = formatter.format_ids(
            batch.ids, batch.id_prefix, np.arange(batch.row_count)
        )
        index_by_label = {label: index for index, label in enumerate(dict.fromkeys(labels))}
        label_indices = np.fromiter(map(index_by_label.__getitem__, labels), np.intp, len(labels))
        label_table = formatter.format_column(list(map(self._convert_label, index_by_label)))
        fields = self._build_fields(
            term_counts,
            list(index_by_label),
            StringColumn.from_strings(id_cells),
            label_table.select_strings(label_indices),
        )
        data = join_records(fields, batch.row_count)
        if ROW_NUMBER_PLACEHOLDER not in data:  # libsvm has no ids
            numbered_rows = numbered_rows[:0]
        return RecordTemplate(data, numbered_rows)

    def _build_fields(
        self,
        term_counts: RaggedArray,
        distinct_labels: list[LabelCell],
        id_column: StringColumn,
        label_column: StringColumn,
    ) -> list[RecordField]:
        """Return the fields of the records. `label_column.indices` refer to `distinct_labels`."""
        separator = self._formatter.separator.encode()
        if self._is_dense:
            return [id_column, separator, label_column, self._format_dense_rows(term_counts), b"\n"]
        label_key = "labels" if self._label_config.is_multi_label else "label"
        literals = self._formatter.split_template(
            {"id": VALUE_PLACEHOLDER, label_key: VALUE_PLACEHOLDER, "counts": MEMBERS_PLACEHOLDER}
        )
        count_column = self._format_sparse_rows(term_counts, separator)
        return interleave_fields(literals, [id_column, label_column, count_column])

    def _format_keys(self, term_ids: Array) -> list[bytes]:
        """Return the text that precedes the count of each of `term_ids` in a sparse row."""
        return list(map(self._formatter.format_key, self._terms.take_strings(term_ids).to_list()))

    def _convert_label(self, cell: LabelCell) -> LabelCell | list[str] | None:
        """Return the output value of a label cell, or None if the row is unlabelled."""
        if not self._label_config.is_multi_label:
            return serialize_cell(cell, as_json=True) or None
        labels = parse_label_cell(cell, self._label_config)
        return labels if labels is None or self._formatter.is_json else format_label_cell(labels)

    def _format_dense_rows(self, term_counts: RaggedArray) -> StringColumn:
        """Tile a row of zeros, write one-digit counts in place, and interpolate larger counts."""
        zero_row = (self._formatter.separator.encode() + b"0") * self._terms.size
        table = np.tile(np.frombuffer(zero_row, np.uint8), (term_counts.row_count, 1))
        counts = term_counts.values
        row_indices = term_counts.get_row_indices()
        has_multiple_digits = counts > 9
        # Each term takes two bytes: a separator and a digit.
        table[row_indices, 2 * term_counts.ids + 1] = np.where(
            has_multiple_digits, ROW_NUMBER_PLACEHOLDER[0], counts + ord("0")
        )
        large_counts = counts[has_multiple_digits].astype(np.intp)
        data = replace_placeholders(table.ravel(), ROW_NUMBER_PLACEHOLDER[0], large_counts)
        row_sizes = np.full(term_counts.row_count, len(zero_row))
        extra_digit_counts = np.strings.str_len(large_counts.astype("S")) - 1
        np.add.at(row_sizes, row_indices[has_multiple_digits], extra_digit_counts)
        return StringColumn.from_offsets(np.frombuffer(data, np.uint8), compute_offsets(row_sizes))

    def _format_sparse_rows(self, term_counts: RaggedArray, separator: bytes) -> StringColumn:
        """Return, per row, the key and the count of each nonzero."""
        is_used = np.zeros(self._terms.size, bool)
        is_used[term_counts.ids] = True
        used_ids = find_nonzero(is_used)
        new_ids = used_ids[~self._is_key_cached.take(used_ids)]
        self._cached_keys[new_ids] = np.array(self._format_keys(new_ids), object)
        self._is_key_cached[new_ids] = True
        key_table = StringColumn.from_strings(self._cached_keys.take(used_ids).tolist())
        key_indices = np.empty(self._terms.size, np.intp)
        key_indices[used_ids] = key_table.indices
        keys = key_table.select_strings(key_indices.take(term_counts.ids))
        return _COUNT_FORMAT.format_lists(term_counts.values, term_counts.offsets, keys, separator)
