"""svmlight output, and libsvm output, which omits the comments that liblinear cannot read."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from mnbcli.features.label_sets import parse_label_cell
from mnbcli.features.labels import LabelCell, LabelConfig, resolve_class_names
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.string_array import StringArray
from mnbcli.io.formats.vectors import VectorFormatter
from mnbcli.io.record_formatter import RecordFormatter
from mnbcli.io.string_columns import RecordField, StringColumn
from mnbcli.utils.arrays import Array
from mnbcli.utils.escaping import is_number_literal


class SvmlightFormatter(VectorFormatter):
    """Formats term counts as "target index:count ..." lines, with indices from 1."""

    def __init__(
        self,
        formatter: RecordFormatter,
        terms: StringArray,
        label_config: LabelConfig,
        targets: Mapping[LabelCell, str],
    ) -> None:
        """`targets` maps each label cell to its numeric target; see `build_svmlight_targets`."""
        super().__init__(formatter, terms, label_config)
        self._targets = targets

    def _build_fields(
        self,
        term_counts: RaggedArray,
        distinct_labels: list[LabelCell],
        id_column: StringColumn,
        label_column: StringColumn,
    ) -> list[RecordField]:
        default_target = "" if self._label_config.is_multi_label else "0"
        target_table = StringColumn.from_strings(
            [f"{self._targets.get(label, default_target)} ".encode() for label in distinct_labels]
        )
        target_column = target_table.select_strings(label_column.indices)
        count_column = self._format_sparse_rows(term_counts, b" ")
        if self._formatter.format_name == "libsvm":
            return [target_column, count_column, b"\n"]
        return [target_column, count_column, b" # ", id_column, b"\t", label_column, b"\n"]

    def _format_keys(self, term_ids: Array) -> list[bytes]:
        return [b"%d:" % feature_number for feature_number in (term_ids + 1).tolist()]


def build_svmlight_targets(
    cell_counts: Counter[LabelCell], existing_classes: Sequence[str], label_config: LabelConfig
) -> dict[LabelCell, str]:
    """Return the comma-separated numeric target of each labelled cell in `cell_counts`.

    If all class names are distinct finite numbers, they are the targets. Otherwise the classes are
    numbered from 1: first `existing_classes`, then new classes in sorted order.
    """
    labels_by_cell = {
        cell: labels
        for cell in cell_counts
        if (labels := parse_label_cell(cell, label_config)) is not None
    }
    label_counts = (
        (label, cell_counts[cell]) for cell, labels in labels_by_cell.items() for label in labels
    )
    class_by_label = resolve_class_names(label_counts, label_config, existing_classes)
    classes = [*existing_classes, *sorted(set(class_by_label.values()) - set(existing_classes))]
    numbers = {float(name) for name in classes if is_number_literal(name) and "," not in name}
    if len(numbers) == len(classes) and all(map(math.isfinite, numbers)):
        target_by_label = class_by_label
    else:
        target_by_class = {name: str(number) for number, name in enumerate(classes, 1)}
        target_by_label = {label: target_by_class[name] for label, name in class_by_label.items()}
    return {
        cell: ",".join(sorted((target_by_label[label] for label in labels), key=float))
        for cell, labels in labels_by_cell.items()
    }
