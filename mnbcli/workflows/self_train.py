"""The semi-supervised step of `train`: count unlabelled input, self-train, and select a model."""

from mnbcli.model.model import Model
from mnbcli.model.validation_stats import MIN_VALIDATION_SAMPLES
from mnbcli.semi_supervised.class_descriptions import SemiSupervisedResources
from mnbcli.semi_supervised.self_training import LabelledData, run_self_training
from mnbcli.training.bottom_k_sample import SampleLimits
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.metrics import compute_standard_error, is_significantly_greater
from mnbcli.utils import limits
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_count, format_option, format_subcommand
from mnbcli.workflows.batches import BlockStream, WorkflowContext
from mnbcli.workflows.counting import CountingPlan, Representation, RowSelection, count_documents

# Unlabelled documents usually help, and an estimate from few labels is noisy. The self-trained
# model is therefore rejected only if it is worse by this many standard errors.
_MAX_LOSS_IN_STANDARD_ERRORS = 0.5
_MIN_USEFUL_ENCODER_WEIGHT = 0.15


def self_train(
    *,
    initial_model: Model,
    supervised_model: Model,
    labelled_data: LabelledData,
    unlabelled_blocks: BlockStream,
    resources: SemiSupervisedResources,
    context: WorkflowContext,
) -> Model:
    """Return a self-trained model, or `supervised_model` if the unlabelled rows do not help.

    `initial_model` was fitted to `labelled_data`, and its tokenizer is used for unlabelled rows.
    `supervised_model` is the best candidate that was fitted to the labelled rows alone.
    """
    if not (supervised_model.quality_estimate or resources.class_descriptions or resources.encoder):
        context.warn(
            "The unlabelled documents were not used: validating them needs at least "
            f"{MIN_VALIDATION_SAMPLES} distinct labelled documents."
        )
        return supervised_model

    unlabelled_set, texts = _count_unlabelled(unlabelled_blocks, initial_model, resources, context)
    result = None
    if unlabelled_set is not None and unlabelled_set.sample.term_counts.row_count:
        labelled_data = labelled_data._replace(
            texts_by_hash=texts | dict(labelled_data.texts_by_hash)
        )
        with context.enable_threads():
            result = run_self_training(
                initial_model, labelled_data, unlabelled_set, resources, context.report_progress
            )
    if result is None:
        _report_no_unlabelled_documents(resources, context)
        return supervised_model

    self_trained_model, encoder_weight = result
    if resources.encoder:
        _report_encoder_weight(encoder_weight, context)
    if not self_trained_model.quality_estimate:
        context.warn(
            "Too few rows are labelled to estimate the accuracy, so the calibration is "
            f"conservative. Label at least {MIN_VALIDATION_SAMPLES} with "
            f"{format_subcommand('label')}, and train again."
        )
    if resources.class_descriptions:
        return self_trained_model
    return _select_model(self_trained_model, supervised_model, context)


def _count_unlabelled(
    blocks: BlockStream, model: Model, resources: SemiSupervisedResources, context: WorkflowContext
) -> tuple[TrainingSet | None, dict[int, str]]:
    """Return the counts of the unlabelled rows, and the texts to encode by content hash."""
    max_documents = min(
        limits.MAX_UNLABELLED_DOCUMENTS, limits.MAX_IN_MEMORY_SCORES // len(model.classes)
    )
    sample_limits = SampleLimits(max_documents, limits.MAX_UNLABELLED_NONZEROS, is_stratified=False)
    plan = CountingPlan(
        [Representation(model.tokenizer_config, sample_limits)],
        model.label_config,
        RowSelection.UNLABELLED_SUBSET,
        collect_texts=resources.encoder is not None,
    )
    result = count_documents(blocks, plan, context)
    (parts,) = result.parts
    training_set = TrainingSet.merge_parts(parts, sample_limits) if parts else None
    texts = dict(sorted(result.texts.items())[: limits.MAX_ENCODED_DOCUMENTS])
    return training_set, texts


def _report_no_unlabelled_documents(
    resources: SemiSupervisedResources, context: WorkflowContext
) -> None:
    """Warn, or raise if class descriptions make unlabelled documents mandatory."""
    if resources.class_descriptions:
        raise MnbError(
            "Training from class descriptions needs unlabelled documents, but the input has none.",
            f"Pass unlabelled documents, or omit {format_option('classes')}.",
        )
    context.warn("The unlabelled input has no new unlabelled documents to train on.")


def _report_encoder_weight(encoder_weight: float, context: WorkflowContext) -> None:
    message = f"The encoder had a weight of {encoder_weight:.0%} in the pseudo-labels."
    if encoder_weight < _MIN_USEFUL_ENCODER_WEIGHT:
        context.warn(f"{message} It contributes little on this input.")
    else:
        context.log_info(message)


def _select_model(
    self_trained_model: Model, supervised_model: Model, context: WorkflowContext
) -> Model:
    """Return `self_trained_model` unless its estimated accuracy is clearly lower."""
    if not (self_trained_model.quality_estimate and supervised_model.quality_estimate):
        return self_trained_model
    supervised_accuracy = supervised_model.quality_estimate.accuracy
    self_trained_accuracy = self_trained_model.quality_estimate.accuracy
    standard_error = compute_standard_error(
        supervised_accuracy, self_trained_model.quality_estimate.sample_count
    )
    documents = format_count(self_trained_model.pseudo_label_count, "unlabelled document")
    change = f"the estimated accuracy from {supervised_accuracy:.1%} to {self_trained_accuracy:.1%}"
    if is_significantly_greater(
        supervised_accuracy, self_trained_accuracy, standard_error, _MAX_LOSS_IN_STANDARD_ERRORS
    ):
        context.warn(f"The {documents} would lower {change}, so they were not used.")
        return supervised_model
    context.log_info(f"{documents} changed {change}.")
    return self_trained_model
