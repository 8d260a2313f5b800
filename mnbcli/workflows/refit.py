"""Shared steps of `update`, `forget` and `merge`: counting for a model, and refitting it."""

from collections.abc import Callable
from copy import replace
from functools import partial

from mnbcli.features.labels import get_class_indices
from mnbcli.model.calibrator import DEFAULT_CALIBRATOR
from mnbcli.model.count_matrix import IndexMapping
from mnbcli.model.model import Model
from mnbcli.model.validation_stats import MIN_VALIDATION_SAMPLES
from mnbcli.training.bottom_k_sample import FULL_SAMPLE_LIMITS, SampleLimits
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.fit import create_unfitted_model, refit_model
from mnbcli.training.options import get_training_sample_limits
from mnbcli.training.pseudo_labels import remove_pseudo_labels
from mnbcli.training.selection_bias import count_rows_by_class, has_label_shift
from mnbcli.utils.arrays import Array, find_nonzero
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_list, format_option
from mnbcli.workflows.batches import BlockStream, WorkflowContext
from mnbcli.workflows.counting import CountingPlan, Representation, RowCheck
from mnbcli.workflows.label_validation import LabelCheck
from mnbcli.workflows.training_data import load_training_data


def get_refit_sample_limits(model: Model) -> SampleLimits:
    """Return how many input documents to sample in order to refit `model`."""
    if model.pseudo_label_count:
        # Any input document may be among the pseudo-labelled ones, and must then be subtracted.
        return FULL_SAMPLE_LIMITS
    return get_training_sample_limits(model.is_tuning_enabled, model.is_multi_label)


def count_for_model(
    model: Model,
    blocks: BlockStream,
    sample_limits: SampleLimits,
    context: WorkflowContext,
    create_row_check: Callable[[], RowCheck] | None = None,
) -> TrainingSet:
    """Count the labelled rows of `blocks` with the tokenizer and the class names of `model`."""
    plan = CountingPlan(
        [Representation(model.tokenizer_config, sample_limits)],
        model.label_config,
        create_row_check=create_row_check,
    )
    training_data = load_training_data(
        blocks, plan, context, checks=LabelCheck.ALL, existing_classes=model.classes
    )
    return training_data.primary_set


def reset_fit(model: Model) -> Model:
    """Return `model` with untuned weights, the default calibration and no validation results."""
    initial_model = create_unfitted_model(model.counts, model.tokenizer_config, model.alpha)
    return replace(
        model,
        weights=initial_model.weights,
        multi_label_calibrator=initial_model.multi_label_calibrator,
        validation_stats=None,
        quality_estimate=None,
        calibrator=DEFAULT_CALIBRATOR,
    )


def fit_on_documents(model: Model, blocks: BlockStream, context: WorkflowContext) -> Model:
    """Fit weights, calibration and estimate from scratch to `blocks`, without adding its counts."""
    training_set = count_for_model(model, blocks, get_refit_sample_limits(model), context)
    class_indices = get_class_indices(training_set.counts.classes, model.counts.classes)
    _validate_classes(model, training_set, class_indices)

    # A document that is counted under a pseudo-label would leak into its own held-out score.
    fitted_model = reset_fit(
        remove_pseudo_labels(model, training_set.sample, training_set.counts.terms)
    )
    term_ids = fitted_model.vocabulary.lookup_ids(training_set.counts.terms)
    id_mapping = IndexMapping(term_ids, class_indices)
    report_progress = partial(context.report_progress, "tuning")
    with context.enable_threads():
        fitted_model = refit_model(fitted_model, training_set, id_mapping, report_progress)
    if fitted_model.quality_estimate is None:
        raise MnbError(
            f"Fitting needs at least {MIN_VALIDATION_SAMPLES} distinct documents.",
            f"Pass more labelled documents to {format_option('fit_on')}.",
        )
    return replace(
        fitted_model,
        counts=model.counts,
        pseudo_label_count=model.pseudo_label_count,
        pseudo_label_class_counts=model.pseudo_label_class_counts,
    )


def _validate_classes(model: Model, training_set: TrainingSet, class_indices: Array) -> None:
    """Raise if `training_set` has an unknown class, or lacks a class that it should contain."""
    unknown_classes = [
        training_set.counts.classes[index] for index in find_nonzero(class_indices < 0)
    ]
    if unknown_classes:
        raise MnbError(
            f"The model has no class {format_list(unknown_classes)}.",
            f"Check {format_option('fit_on')}.",
        )
    class_counts = count_rows_by_class(model, training_set)
    if not class_counts.all() and has_label_shift(class_counts, model.classes, model):
        missing_classes = [model.classes[index] for index in find_nonzero(class_counts == 0)]
        raise MnbError(
            f"{format_option('fit_on')} has no documents of {format_list(missing_classes, 3)}.",
            "Pass documents of every class.",
        )
