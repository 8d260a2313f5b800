"""Errors and warnings about the labels of an input that has been counted."""

from collections.abc import Mapping, Sequence
from enum import Flag, auto

from mnbcli.features.labels import (
    LabelConfig,
    check_compound_labels,
    find_near_duplicate_labels,
    find_null_like_labels,
)
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.exact_duplicates import count_conflicting_rows
from mnbcli.utils.errors import MnbError, WarningCallback
from mnbcli.utils.message_format import format_count, format_list, format_option, quote_text

_MIN_DOCUMENTS_FOR_CARDINALITY_CHECK = 100
_MAX_DISTINCT_LABEL_FRACTION = 0.9
_MIN_REPORTED_CONFLICTS = 10
_MIN_REPORTED_CONFLICT_FRACTION = 0.02
_MAX_LISTED_MERGED_LABELS = 5


class LabelCheck(Flag):
    """The checks that a caller may omit. The others in this module always apply."""

    CARDINALITY = auto()  # raise if nearly every label is distinct
    CONFLICTS = auto()  # warn if many texts occur with more than one label
    ALL = CARDINALITY | CONFLICTS


def validate_document_count(document_count: int) -> None:
    """Raise if no document has both text and a label."""
    if not document_count:
        raise MnbError(
            "The input has no documents with both text and a label.",
            f"Check the file, {format_option('text_column')} and {format_option('label_column')}.",
        )


def validate_label_cardinality(
    new_classes: Sequence[str], document_count: int, label_count: int
) -> None:
    """Raise if nearly every label is distinct, which indicates an id or text column.

    `label_count` counts occurrences, so it can exceed `document_count` in multi-label input.
    """
    if document_count < _MIN_DOCUMENTS_FOR_CARDINALITY_CHECK:
        return
    if len(new_classes) > _MAX_DISTINCT_LABEL_FRACTION * max(label_count, document_count):
        raise MnbError(
            f"Nearly every label is distinct ({len(new_classes):,} in {document_count:,} "
            f"documents: {format_list(new_classes, 3)}), so the label column is wrong.",
            f"Pass {format_option('label_column')} to select another.",
        )


def warn_about_merged_labels(class_by_raw_label: Mapping[str, str], warn: WarningCallback) -> None:
    """Warn about raw labels that are counted under a class name that differs in case or form."""
    merged_labels = sorted(
        (class_name, raw_label)
        for raw_label, class_name in class_by_raw_label.items()
        if raw_label != class_name
    )
    if not merged_labels:
        return
    examples = ", ".join(
        f"{quote_text(raw_label)} as {quote_text(class_name)}"
        for class_name, raw_label in merged_labels[:_MAX_LISTED_MERGED_LABELS]
    )
    unlisted_count = len(merged_labels) - _MAX_LISTED_MERGED_LABELS
    suffix = f" and {unlisted_count:,} more" if unlisted_count > 0 else ""
    warn(
        "Labels that differ only in case or form are one class: counted "
        f"{examples}{suffix}. Train with {format_option('exact_labels')} to keep them separate."
    )


def validate_class_names(
    new_classes: list[str],
    existing_classes: Sequence[str],
    label_config: LabelConfig,
    warn: WarningCallback,
) -> None:
    """Report new classes that resemble lists of tags, null values or other classes."""
    all_classes = [*existing_classes, *new_classes]
    if not (label_config.is_exact or label_config.is_multi_label):
        check_compound_labels(all_classes, new_classes, warn)
    if null_labels := find_null_like_labels(new_classes):
        warn(
            f"{format_list(null_labels)} was counted as a class. "
            "If it means no label, clear its cells."
        )
    if near_duplicates := find_near_duplicate_labels(all_classes, new_classes):
        warn(
            f"The labels {format_list(near_duplicates)} differ only in punctuation or spacing, "
            "and are kept as separate classes. If they are one class, correct the input."
        )


def warn_about_conflicts(
    training_set: TrainingSet, document_count: int, warn: WarningCallback
) -> None:
    """Warn if many texts occur with more than one label. It needs a sampled `training_set`."""
    if not len(training_set.duplicate_keys):
        return
    conflict_count = count_conflicting_rows(training_set)
    threshold = max(_MIN_REPORTED_CONFLICTS, _MIN_REPORTED_CONFLICT_FRACTION * document_count)
    if conflict_count >= threshold:
        warn(
            f"{format_count(conflict_count, 'row')} of {document_count:,} have a text that also "
            "occurs with another label, which limits the accuracy of any model. Correct them, or "
            f"add a {format_option('text_column')} that distinguishes them."
        )
