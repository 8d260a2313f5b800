"""The `update` and `forget` workflows: adding documents to a model, and removing them.

`update` has these steps:

1. `_count_input` counts the input with the model's tokenizer, and checks its labels.
2. `classify_overlap` compares its fingerprints (hashes of term counts and label) with the model's.
   If they are identical, the model is unchanged. A superset replaces the counts, so that no
   document is counted twice; a model with pseudo-labels adds its new rows instead. Any other input
   is added in full.
3. Pseudo-labelled documents that now have a label are subtracted, and the counts are combined.
4. If the counts were replaced, the model is fitted from scratch. Otherwise `detect_selection_bias`
   tests whether the new rows are a representative sample, and `choose_outcome` decides whether to
   refit to them, keep the fit, or clear a stale estimate.

The fit is everything except the counts: alpha or the tuned weights, the calibrator, and the quality
estimate. A refit combines the new rows with stored statistics of earlier ones
(`ValidationHistory`). With calibration documents (`--fit-on`), `fit_on_documents` derives the whole
fit from those instead of step 4.
"""

from copy import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mnbcli.features.labels import reject_label_typos
from mnbcli.model import count_updates
from mnbcli.model.model import Model
from mnbcli.training.bottom_k_sample import EMPTY_SAMPLE_LIMITS, FULL_SAMPLE_LIMITS
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.fit import refit_model
from mnbcli.training.pseudo_labels import build_sample_counts, remove_pseudo_labels
from mnbcli.training.selection_bias import (
    SelectionBias,
    detect_selection_bias,
    has_prior_shifted_since_validation,
)
from mnbcli.utils.arrays import count_occurrences
from mnbcli.workflows.batches import BlockStream, WorkflowContext
from mnbcli.workflows.refit import (
    count_for_model,
    fit_on_documents,
    get_refit_sample_limits,
    reset_fit,
)
from mnbcli.workflows.row_checks import prepare_known_document_check, prepare_label_conflict_check
from mnbcli.workflows.update_messages import report_outcome, report_overlap
from mnbcli.workflows.update_states import (
    InputOverlap,
    UpdateOutcome,
    choose_outcome,
    classify_overlap,
    find_new_fingerprints,
)


class UpdateOptions(NamedTuple):
    """The options of `update`."""

    # Labelled documents to fit weights and calibration to. They are not added to the counts.
    calibration_blocks: BlockStream | None = None
    # Whether to accept a new class whose name resembles a typo of an existing one.
    should_allow_class_changes: bool = False
    # Whether to skip the model's documents if the input contains all of them.
    should_skip_known_documents: bool = True


def update_model(
    model: Model, blocks: BlockStream | None, context: WorkflowContext, options: UpdateOptions
) -> Model:
    """Return `model` with the labelled rows of `blocks` added to its counts.

    Weights, calibration and estimate are fitted to `options.calibration_blocks` if it is set.
    Otherwise they are refitted to the new rows, provided that those are a representative sample.
    """
    count_updates.reject_pruned_model(model)
    if blocks is not None:
        model = _add_documents(model, blocks, options, context)
    if options.calibration_blocks is not None:
        model = fit_on_documents(model, options.calibration_blocks, context)
    return model


def forget_documents(model: Model, blocks: BlockStream, context: WorkflowContext) -> Model:
    """Return `model` with the labelled rows of `blocks` subtracted from its counts."""
    count_updates.reject_pruned_model(model)
    count_updates.reject_pseudo_labelled_model(model)
    create_row_check = prepare_known_document_check(model)
    training_set = count_for_model(model, blocks, EMPTY_SAMPLE_LIMITS, context, create_row_check)
    return count_updates.subtract_counts(model, training_set.counts)


def _add_documents(
    previous_model: Model, blocks: BlockStream, options: UpdateOptions, context: WorkflowContext
) -> Model:
    """Add the rows of `blocks`, and update the fit unless there are calibration documents."""
    training_set = _count_input(previous_model, blocks, options, context)
    overlap = classify_overlap(previous_model, training_set, options.should_skip_known_documents)
    report_overlap(overlap, context)
    if overlap is InputOverlap.IDENTICAL:
        return previous_model
    if overlap is InputOverlap.SUPERSET and previous_model.pseudo_label_count:
        # The input lacks the pseudo-labelled documents, so it cannot replace the model's counts.
        training_set = _select_new_rows(previous_model, training_set)
        overlap = InputOverlap.INCREMENT

    replaces_counts = overlap is InputOverlap.SUPERSET
    model = remove_pseudo_labels(previous_model, training_set.sample, training_set.counts.terms)
    model, id_mapping = count_updates.add_counts(
        model, training_set.counts, is_cumulative=replaces_counts
    )
    if options.calibration_blocks is not None:
        return model

    if replaces_counts:
        model = reset_fit(model)
        bias = SelectionBias.NONE
        outcome = UpdateOutcome.FIT_FROM_SCRATCH
    else:
        bias, model = detect_selection_bias(previous_model, model, training_set)
        outcome = choose_outcome(bias, model, previous_model)
    report_outcome(outcome, bias, previous_model.quality_estimate is not None, context)

    match outcome:
        case UpdateOutcome.FIT_FROM_SCRATCH | UpdateOutcome.REFIT:
            with context.enable_threads():
                model = count_updates.mark_calibration_if_stale(model, previous_model)
                return refit_model(
                    model, training_set, id_mapping, partial(context.report_progress, "tuning")
                )
        case UpdateOutcome.CLEAR_ESTIMATE:
            return _clear_estimate(model, previous_model)
        case UpdateOutcome.KEEP_FIT:
            return model


def _count_input(
    model: Model, blocks: BlockStream, options: UpdateOptions, context: WorkflowContext
) -> TrainingSet:
    """Count `blocks`, and raise if a new class is probably a typo of one of the model's."""
    create_row_check = prepare_label_conflict_check(model)
    training_set = count_for_model(
        model, blocks, get_refit_sample_limits(model), context, create_row_check
    )
    if not (options.should_allow_class_changes or model.has_exact_labels):
        reject_label_typos(
            model.classes, training_set.counts.classes[training_set.counts.label_slice]
        )
    return training_set


def _select_new_rows(model: Model, training_set: TrainingSet) -> TrainingSet:
    """Return the rows of `training_set` that `model` lacks. Its sample must be complete."""
    new_fingerprints = find_new_fingerprints(model, training_set)
    row_counts = count_occurrences(training_set.sample.fingerprints, new_fingerprints)
    new_rows = training_set.sample.take_rows(np.arange(len(row_counts)).repeat(row_counts))
    counts = build_sample_counts(new_rows, training_set.counts.terms, training_set.counts.classes)
    return TrainingSet.merge_parts(
        [TrainingSet(counts, new_rows, new_rows.duplicate_keys)], FULL_SAMPLE_LIMITS
    )


def _clear_estimate(model: Model, previous_model: Model) -> Model:
    """Remove a stale estimate, and the calibration too if the class proportions have shifted.

    Growth in every class makes a model slightly underconfident, which is tolerable. Growth in a
    few classes can make it severely overconfident.
    """
    if has_prior_shifted_since_validation(model):
        model = count_updates.mark_calibration_if_stale(model, previous_model)
    return replace(model, quality_estimate=None)
