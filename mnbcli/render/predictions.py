"""The machine-readable records of `predict`: TSV, CSV and JSON Lines."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mnbcli.features.batch import Batch
from mnbcli.io.record_formatter import (
    MEMBERS_PLACEHOLDER,
    VALUE_PLACEHOLDER,
    RecordFormatter,
    RecordTemplate,
    encode_utf8,
)
from mnbcli.io.string_columns import (
    NumberFormat,
    RecordField,
    StringColumn,
    interleave_fields,
    join_records,
)
from mnbcli.model.decision import STATUS_NAMES, BatchPredictions

_BASE_COLUMNS = ("id", "label", "confidence", "status")
_MULTI_LABEL_JSON_KEYS = ("id", "labels", "confidence", "status", "chances")


class PredictionLayout(NamedTuple):
    """The options that determine the fields of a prediction record."""

    classes: tuple[str, ...]
    is_brief: bool  # whether the log-probabilities are omitted
    top_k: int | None
    is_multi_label: bool = False
    model_id: str | None = None

    def get_column_names(self, passthrough_names: Sequence[str]) -> list[str]:
        """Return the header, including the input columns `passthrough_names` of --keep."""
        return [
            *self._get_base_columns(),
            *self.rename_passthrough_columns(passthrough_names),
            *self._get_class_columns(),
        ]

    def rename_passthrough_columns(self, names: Sequence[str]) -> list[str]:
        """Return `names`, prefixing "input:" to each until it is unique, ignoring case."""
        used_names = {
            name.casefold() for name in (*self._get_base_columns(), *self._get_class_columns())
        }
        unique_names = []
        for name in names:
            while name.casefold() in used_names:
                name = f"input:{name}"
            used_names.add(name.casefold())
            unique_names.append(name)
        return unique_names

    def _get_base_columns(self) -> tuple[str, ...]:
        return (*_BASE_COLUMNS, "model") if self.model_id else _BASE_COLUMNS

    def _get_class_columns(self) -> list[str]:
        return [] if self.is_brief else [f"logp:{name}" for name in self.classes]


class PredictionFormatter:
    """Formats batches of predictions as records with the fields of `layout`."""

    def __init__(self, formatter: RecordFormatter, layout: PredictionLayout) -> None:
        self._formatter = formatter
        self._layout = layout
        self._has_label_probabilities = layout.is_multi_label and formatter.is_json
        self._separator = formatter.separator.encode()
        self._number_format = NumberFormat(
            infinity_text=encode_utf8(formatter.format_cell(-np.inf)),
            nan_text=encode_utf8(formatter.format_cell(None)),
        )
        self._class_keys = StringColumn.from_strings(
            list(map(formatter.format_key, layout.classes))
        )
        model_field = b""
        if layout.model_id:
            model_cell = encode_utf8(formatter.format_cell(layout.model_id))
            model_field = self._separator + formatter.format_key("model") + model_cell
        self._status_table = StringColumn.from_strings(
            [encode_utf8(formatter.format_cell(name)) + model_field for name in STATUS_NAMES]
        )
        self._cached_labels: object = None  # the labels that `_label_table` was built from
        self._label_table = StringColumn.from_strings([])
        self._literals_by_passthrough_names: dict[tuple[str, ...], list[bytes]] = {}

    def format_batch(self, predictions: BatchPredictions, batch: Batch) -> RecordTemplate:
        """Return one record for each row of `batch` that is in `predictions`."""
        formatter = self._formatter
        id_field: RecordField
        if batch.ids is None:
            id_field = formatter.format_default_id(batch.id_prefix)
            numbered_rows = predictions.row_indices
        else:
            ids, numbered_rows = formatter.format_ids(
                batch.ids, batch.id_prefix, predictions.row_indices
            )
            id_field = StringColumn.from_strings(ids)
        values = [
            id_field,
            self._format_labels(predictions),
            self._number_format.format_column(predictions.confidences),
            self._status_table.select_strings(predictions.statuses),
        ]
        if self._has_label_probabilities:
            values.append(self._format_label_probabilities(predictions))
        for column in batch.passthrough_columns:
            values.append(formatter.format_column(predictions.select_column_values(column)))
        if not self._layout.is_brief:
            values.append(self._format_log_probs(predictions))
        fields = interleave_fields(self._get_literals(batch.passthrough_names), values)
        return RecordTemplate(join_records(fields, len(predictions.row_indices)), numbered_rows)

    def _get_literals(self, passthrough_names: tuple[str, ...]) -> list[bytes]:
        """Return the constant text before, between and after the values of a record."""
        cache = self._literals_by_passthrough_names
        if passthrough_names not in cache:
            template: dict[str, Any] = dict.fromkeys(_BASE_COLUMNS, VALUE_PLACEHOLDER)
            if self._has_label_probabilities:
                template = dict.fromkeys(_MULTI_LABEL_JSON_KEYS, VALUE_PLACEHOLDER)
                template["chances"] = MEMBERS_PLACEHOLDER
            if passthrough_names:
                template["kept"] = dict.fromkeys(passthrough_names, VALUE_PLACEHOLDER)
            if not self._layout.is_brief:
                template["log_probs"] = MEMBERS_PLACEHOLDER
            cache[passthrough_names] = self._formatter.split_template(template)
        return cache[passthrough_names]

    def _format_labels(self, predictions: BatchPredictions) -> StringColumn:
        labels, label_indices = predictions.decode_labels(self._layout.classes)
        if labels is not self._cached_labels:
            self._cached_labels = labels
            # The index -1, for a row without a label, selects the final None.
            self._label_table = self._formatter.format_column([*labels, None])
        return self._label_table.select_strings(label_indices)

    def _format_label_probabilities(self, predictions: BatchPredictions) -> StringColumn:
        """Return, per row, the key and the probability of each predicted label."""
        label_sets = predictions.get_label_sets()
        keys = self._class_keys.select_strings(label_sets.ids)
        return self._number_format.format_lists(
            label_sets.values, label_sets.offsets, keys, self._separator
        )

    def _format_log_probs(self, predictions: BatchPredictions) -> StringColumn:
        """Return, per row, the key and the log-probability of each class that is output."""
        log_probs = predictions.log_probs
        ranking = None
        if self._layout.top_k is not None and self._formatter.is_json:
            ranking = predictions.rank_classes(self._layout.top_k)
            log_probs = np.take_along_axis(log_probs, ranking, axis=1)
        return self._number_format.format_matrix(
            log_probs, self._class_keys, self._separator, ranking
        )
