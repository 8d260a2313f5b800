"""Parsing and encoding of multi-label cells."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import numpy as np

from mnbcli.features.label_parsing import (
    CANDIDATE_SEPARATORS,
    LABEL_SEPARATORS,
    are_indicator_vectors,
    decode_indicator_vector,
    find_compound_labels,
    format_indicator_label,
    parse_label_list,
)
from mnbcli.features.labels import (
    UNLABELLED_ID,
    LabelCell,
    LabelConfig,
    LabelEncoder,
    LabelList,
    serialize_cell,
)
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.utils.arrays import Array, compute_offsets, sum_segments
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_list, format_option, quote_text

# The pseudo-class that counts every document. No label is empty, so it always has index 0.
TOTAL_PSEUDO_CLASS = ""
EMPTY_LABEL_SET_CELL = "[]"
_MAX_CACHED_CELLS = 2**16
_SEPARATOR_HINT = f"Pass {format_option('label_separator')} to specify the separator."


def parse_multi_label_cell(cell: LabelCell, config: LabelConfig) -> tuple[list[str] | None, str]:
    """Return the unique labels of `cell` (None if unlabelled), and the inferred separator or ""."""
    if not isinstance(cell, str):
        items = decode_indicator_vector(list(cell), config.class_keys)
        return _deduplicate_labels(items, config), ""
    cell = config.clean_label(cell)
    if not cell:
        return None, ""
    if config.get_class_key(cell) in config.class_keys:
        return _deduplicate_labels([cell], config), ""
    if (list_items := parse_label_list(cell, config.class_keys)) is not None:
        return _deduplicate_labels(list_items, config), ""
    inferred_separator = "" if config.separator else _infer_separator(cell, config)
    separator = config.separator or inferred_separator
    items = cell.split(separator) if separator else [cell]
    if not any(map(str.strip, items)):
        return None, ""
    return _deduplicate_labels(items, config), inferred_separator


def parse_label_cell(cell: LabelCell, config: LabelConfig) -> list[str] | None:
    """Return the labels of a single-label or multi-label cell, or None if it is unlabelled."""
    if config.is_multi_label:
        return parse_multi_label_cell(cell, config)[0]
    label = config.parse_single_label(cell)
    return [label] if label else None


def format_label_cell(labels: LabelCell | list[str]) -> str:
    """Serialize `labels` for a label column. The empty set is "[]", since "" means unlabelled."""
    if isinstance(labels, str):
        return labels
    return serialize_cell(LabelList(labels)) or EMPTY_LABEL_SET_CELL


def check_inferred_separators(cells_by_separator: Mapping[str, str]) -> None:
    """Raise `MnbError` if several separators were inferred: one may be part of a label."""
    if len(cells_by_separator) > 1:
        cells = format_list([cell for _, cell in sorted(cells_by_separator.items())])
        raise MnbError(f"The cells {cells} use different label separators.", _SEPARATOR_HINT)


def infer_label_config(config: LabelConfig, cells: Collection[LabelCell]) -> LabelConfig:
    """Return `config`, adapted if an input's first `cells` use indicators or a rare separator."""
    if not config.is_multi_label or config.separator:
        return config
    if are_indicator_vectors(cells):
        return config._replace(class_keys=frozenset([format_indicator_label(0)]))
    plain_cells = sorted(
        cell.strip() for cell in cells if isinstance(cell, str) and parse_label_list(cell) is None
    )
    if any(separator in cell for cell in plain_cells for separator in LABEL_SEPARATORS):
        return config
    for separator in CANDIDATE_SEPARATORS:
        evidence = find_compound_labels(plain_cells, separator)
        if evidence.permuted_pair or evidence.composites:
            return config._replace(separator=separator)
    return config._replace(separator=None)


def _deduplicate_labels(items: Sequence[str], config: LabelConfig) -> list[str]:
    """Clean `items`, and return the first non-empty label of each class."""
    labels_by_key: dict[str, str] = {}
    for label in filter(None, map(config.clean_label, items)):
        labels_by_key.setdefault(config.get_class_key(label), label)
    return list(labels_by_key.values())


def _infer_separator(cell: str, config: LabelConfig) -> str:
    """Return the separator of `cell`, or "" if it has none. Raise `MnbError` if it is ambiguous."""
    separators = [separator for separator in LABEL_SEPARATORS if separator in cell]
    if len(separators) > 1:
        separators = [
            separator for separator in separators if _are_parts_classes(cell, separator, config)
        ]
        if len(separators) != 1:
            problem = f"The label separator in {quote_text(cell)} is ambiguous."
            raise MnbError(problem, _SEPARATOR_HINT)
    if separators:
        return separators[0]
    for separator in CANDIDATE_SEPARATORS:
        if _are_parts_classes(cell, separator, config):
            return separator
    return ""


def _are_parts_classes(cell: str, separator: str, config: LabelConfig) -> bool:
    """Return whether `separator` splits `cell` into classes of the model."""
    if separator not in cell:
        return False
    keys = {config.get_class_key(config.clean_label(part)) for part in cell.split(separator)}
    return keys <= config.class_keys


class MultiLabelEncoder(LabelEncoder):
    """A `LabelEncoder` whose ids denote label sets, and are valid until the next batch."""

    def __init__(self, config: LabelConfig) -> None:
        super().__init__(config)
        self.raw_labels.append(TOTAL_PSEUDO_CLASS)
        self._label_indices: dict[str, int] = {}  # into `raw_labels`
        self._label_sets: list[list[int]] = []  # the label indices for each id

    def __missing__(self, cell: LabelCell) -> int:
        labels, inferred_separator = parse_multi_label_cell(cell, self.config)
        if inferred_separator:
            self.inferred_separators.setdefault(inferred_separator, str(cell))
        self[cell] = UNLABELLED_ID if labels is None else len(self._label_sets)
        for label in labels or ():
            if label not in self._label_indices:
                self._label_indices[label] = self._add_label(label)
        self._label_sets.append([self._label_indices[label] for label in labels or ()])
        return self[cell]

    def encode_labels(self, cells: Sequence[LabelCell]) -> tuple[Array, Array]:
        """Return the indices of the labelled `cells`, and the id of each one's label set."""
        if len(self) > _MAX_CACHED_CELLS:
            self.clear()
            self._label_sets.clear()
        return super().encode_labels(cells)

    def get_label_sets(self, label_ids: Array) -> RaggedArray:
        """Return one row of indices into `raw_labels` for each of `label_ids`."""
        label_sets = list(map(self._label_sets.__getitem__, label_ids.tolist()))
        offsets = compute_offsets(np.fromiter(map(len, label_sets), np.intp, len(label_sets)))
        return RaggedArray(np.fromiter(chain.from_iterable(label_sets), np.intp), offsets)

    def get_hashes(self, label_ids: Array) -> Array:
        """Return the sum of the hashes of each set's labels and of `TOTAL_PSEUDO_CLASS`."""
        label_sets = self.get_label_sets(label_ids)
        total_class_hash = super().get_hashes(np.zeros(1, np.intp))
        label_hashes = super().get_hashes(label_sets.ids)
        return sum_segments(label_hashes, label_sets.offsets) + total_class_hash


def create_label_encoder(config: LabelConfig) -> LabelEncoder:
    """Return the single-label or multi-label encoder for `config`."""
    return MultiLabelEncoder(config) if config.is_multi_label else LabelEncoder(config)
