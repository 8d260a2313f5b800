"""Loading labelled input: count it, validate its labels, and sum the counts by class."""

from collections.abc import Sequence
from typing import NamedTuple

from mnbcli.features.batch import ColumnNames
from mnbcli.features.labels import resolve_class_names
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.workflows.batches import BlockStream, WorkflowContext
from mnbcli.workflows.counting import CountingPlan, count_documents
from mnbcli.workflows.label_validation import (
    LabelCheck,
    validate_class_names,
    validate_document_count,
    validate_label_cardinality,
    warn_about_conflicts,
    warn_about_merged_labels,
)


class TrainingData(NamedTuple):
    """The counts of a labelled input whose labels have been validated."""

    training_sets: Sequence[TrainingSet]  # one for each representation of the plan
    columns: ColumnNames
    texts: dict[int, str]  # text prefixes by content hash, if the plan collects them

    @property
    def primary_set(self) -> TrainingSet:
        """The training set of the plan's first representation."""
        return self.training_sets[0]


def load_training_data(
    blocks: BlockStream,
    plan: CountingPlan,
    context: WorkflowContext,
    *,
    checks: LabelCheck,
    existing_classes: Sequence[str] = (),
) -> TrainingData:
    """Count the labelled rows of `blocks`, and apply the mandatory label checks and `checks`.

    A raw label that matches one of `existing_classes` under the plan's label config takes its name.
    """
    result = count_documents(blocks, plan, context)
    raw_label_counts = [
        (raw_label, count)
        for part in result.parts[0]
        for raw_label, count in part.counts.list_label_counts()
        if count
    ]
    class_by_raw_label = resolve_class_names(raw_label_counts, plan.label_config, existing_classes)
    new_classes = sorted(set(class_by_raw_label.values()) - set(existing_classes))
    document_count = sum(part.counts.document_count for part in result.parts[0])

    validate_document_count(document_count)
    if LabelCheck.CARDINALITY in checks:
        label_count = sum(count for _, count in raw_label_counts)
        validate_label_cardinality(new_classes, document_count, label_count)
    warn_about_merged_labels(class_by_raw_label, context.warn)
    validate_class_names(new_classes, existing_classes, plan.label_config, context.warn)
    if result.row_warning:
        context.warn(result.row_warning)

    with context.enable_threads():
        training_sets = [
            TrainingSet.merge_parts(parts, representation.sample_limits, class_by_raw_label)
            for parts, representation in zip(result.parts, plan.representations, strict=True)
        ]
    if LabelCheck.CONFLICTS in checks:
        warn_about_conflicts(training_sets[0], document_count, context.warn)
    return TrainingData(training_sets, result.columns, result.texts)
