"""The `audit` workflow: one pass fits a label noise model, and a second reports on each row."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import replace
from functools import partial
from typing import Any

import numpy as np

from mnbcli.analysis.audit import Audit, LabelAuditor
from mnbcli.analysis.label_noise import assess_labels
from mnbcli.features.batch import Batch
from mnbcli.features.labels import LabelConfig
from mnbcli.features.string_array import StringArray
from mnbcli.features.token_types import get_derived_term_mask
from mnbcli.io.output_columns import AUDIT_COLUMNS
from mnbcli.model.validation_stats import MIN_VALIDATION_SAMPLES
from mnbcli.training.bottom_k_sample import FULL_SAMPLE_LIMITS
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.fit import create_unfitted_model
from mnbcli.training.options import (
    MAX_INTERACTIVE_CHAR_NGRAM_BYTES,
    build_interactive_tokenizer_config,
)
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array
from mnbcli.utils.errors import MnbError, check_limit
from mnbcli.utils.message_format import format_option
from mnbcli.workflows.batches import (
    BlockStream,
    WorkflowContext,
    map_batches,
    peek_input,
    peek_label_config,
)
from mnbcli.workflows.counting import CountingPlan, Representation, RowSelection
from mnbcli.workflows.label_validation import LabelCheck
from mnbcli.workflows.training_data import load_training_data
lazy from mnbcli.io.formats.annotation import AnnotationColumn, AnnotationFields, AnnotationSchema
lazy from mnbcli.io.output import Output
lazy from mnbcli.workflows.annotate import AnnotationInput

# Opens the input for the second pass, and the destination of its annotated copy.
type AnnotationOpener = Callable[[], AbstractContextManager[tuple[AnnotationInput, Output]]]


def audit_labels(
    open_input: Callable[[], BlockStream],
    label_config: LabelConfig,
    include_all: bool,
    context: WorkflowContext,
) -> Audit:
    """Return the rows whose label is probably wrong, or every labelled row with `include_all`.

    `open_input` is called twice, and must return the same input each time.
    """
    auditor = _fit_auditor(open_input(), label_config, context)
    second_pass_context = _create_second_pass_context(auditor, context)

    def audit_batch(batch: Batch) -> Any:
        return auditor.audit_batch(batch, include_all)

    findings = []
    suspect_count = 0
    conflict_count = 0
    results = map_batches(lambda: audit_batch, open_input(), second_pass_context)
    for first_row_number, result in results:
        row_ids = result.row_metadata.resolve_ids(first_row_number)
        for finding, row_id in zip(result.findings, row_ids, strict=True):
            findings.append(finding._replace(id=row_id))
        suspect_count += result.suspect_count
        conflict_count += result.conflict_count
    findings.sort(key=lambda finding: finding.chance)
    confusable_pairs = auditor.get_confusable_class_pairs()
    return Audit(auditor.model.documents, findings, suspect_count, conflict_count, confusable_pairs)


def annotate_audit_results(
    blocks: BlockStream,
    label_config: LabelConfig,
    open_copy: AnnotationOpener,
    context: WorkflowContext,
) -> None:
    """Write a copy of the input with each row's suggested label and its label's probability."""
    auditor = _fit_auditor(blocks, label_config, context)
    second_pass_context = _create_second_pass_context(auditor, context)
    schema = AnnotationSchema(
        AUDIT_COLUMNS, [auditor.model.classes, None], should_filter_rows=False
    )
    with open_copy() as (annotation_input, output):
        format_batch, write_chunks = annotation_input.create_annotator(schema, output, context.warn)

        def annotate_batch(batch: Batch) -> Any:
            return format_batch(_build_fields(auditor, batch), batch)

        results = map_batches(lambda: annotate_batch, annotation_input.blocks, second_pass_context)
        write_chunks(chunk for _, chunk in results)


def _fit_auditor(
    blocks: BlockStream, label_config: LabelConfig, context: WorkflowContext
) -> LabelAuditor:
    """Count the labelled rows, and assess each label with a model that excludes its document."""
    blocks, label_config = peek_label_config(blocks, label_config)
    blocks, preview = peek_input(blocks, MAX_INTERACTIVE_CHAR_NGRAM_BYTES)
    tokenizer_config = build_interactive_tokenizer_config(
        preview.input_kind, preview.text_byte_count
    )
    # One entry more than the limit, so that `_validate_size` detects a larger input.
    sample_limits = FULL_SAMPLE_LIMITS._replace(max_nonzeros=limits.MAX_IN_MEMORY_NONZEROS + 1)
    representation = Representation(tokenizer_config, sample_limits)
    plan = CountingPlan([representation], label_config, RowSelection.LABELLED_SUBSET)
    # Conflicting labels are reported as findings, so they need no warning.
    training_data = load_training_data(blocks, plan, context, checks=LabelCheck.CARDINALITY)
    training_set = training_data.primary_set
    _validate_size(training_set)

    model = replace(
        create_unfitted_model(training_set.counts, tokenizer_config),
        has_exact_labels=label_config.is_exact,
        label_separator=label_config.separator,
    )
    with context.enable_threads():
        assessment = assess_labels(
            model, training_set, partial(context.report_progress, "validating")
        )
    return LabelAuditor(assessment, training_set.sample, _select_readable_terms)


def _validate_size(training_set: TrainingSet) -> None:
    """Raise if `training_set` is too large to hold in memory, or too small to cross-validate."""
    documents = training_set.sample.term_counts
    class_count = len(training_set.counts.classes)
    hint = "Split the input, and audit each part."
    check_limit(len(documents.ids), limits.MAX_IN_MEMORY_NONZEROS, "word counts in memory", hint)
    check_limit(
        documents.row_count * class_count, limits.MAX_IN_MEMORY_SCORES, "rows × classes", hint
    )
    if (
        class_count < 2
        or documents.row_count < MIN_VALIDATION_SAMPLES
        or not training_set.counts.terms.size
    ):
        raise MnbError(
            f"An audit needs at least 2 classes and {MIN_VALIDATION_SAMPLES} distinct documents "
            "that contain words.",
            f"Label more documents, or check {format_option('label_column')}.",
        )


def _select_readable_terms(terms: StringArray, term_ids: Array) -> Array:
    """Return a mask of the `term_ids` that may be listed in the reason for a finding."""
    return ~get_derived_term_mask(terms.take_strings(term_ids))


def _create_second_pass_context(auditor: LabelAuditor, context: WorkflowContext) -> WorkflowContext:
    """Return a context that shares the model with the workers, and repeats no input warning."""
    return context.add_prefork_hook(auditor.model.initialize_caches).suppress_warnings()


def _build_fields(auditor: LabelAuditor, batch: Batch) -> AnnotationFields:
    """Return the values of `AUDIT_COLUMNS` for every row of `batch`."""
    suggestions = auditor.suggest_labels(batch)
    label_column = AnnotationColumn(suggestions.labels, suggestions.label_indices)
    probability_column = AnnotationColumn(None, suggestions.probabilities)
    return AnnotationFields(np.arange(batch.row_count), [label_column, probability_column])
