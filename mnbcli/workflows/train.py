"""The `train` workflow: count, fit, select a model, and self-train on unlabelled documents.

1. `_count_input` reads the input once, counts terms by class and samples documents for
   validation. With `tune`, it counts two representations: a larger feature set for the tuned model
   (see `TrainingOptions.build_tokenizer_config`), and the plain one for an untuned baseline.
2. `_remove_uninformative_numbers` drops numeric tokens if they are noise to the untuned model.
3. `_fit_candidates` calls `fit_model` for each representation. That selects α, or tunes the
   weights, and derives the calibration and the estimated accuracy from held-out scores.
4. `_select_model` returns the baseline instead of the tuned model if its estimate is better.
5. With unlabelled input, `self_train` adds pseudo-labelled documents unless that lowers accuracy.
"""

from collections.abc import Callable, Sequence
from copy import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from mnbcli.features.batch import ColumnNames
from mnbcli.features.labels import LabelConfig
from mnbcli.features.tokenizer import TokenizerConfig
from mnbcli.io.blocks import iter_string_blocks
from mnbcli.model.model import Model
from mnbcli.model.validation_stats import MIN_VALIDATION_SAMPLES, QualityEstimate
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.fit import fit_model, should_prefer_untuned
from mnbcli.training.numeric_token_selection import should_drop_numeric_tokens
from mnbcli.training.options import TrainingOptions, get_training_sample_limits
from mnbcli.utils.arrays import Array
from mnbcli.utils.errors import MnbError, UsageError
from mnbcli.utils.message_format import format_option
from mnbcli.utils.parallel.threads import run_in_background
from mnbcli.workflows.batches import (
    BlockStream,
    InputPreview,
    WorkflowContext,
    peek_input,
    peek_label_config,
)
from mnbcli.workflows.counting import CountingPlan, Representation, RowSelection
from mnbcli.workflows.label_validation import LabelCheck
from mnbcli.workflows.training_data import load_training_data
lazy from mnbcli.semi_supervised.class_descriptions import NO_RESOURCES, SemiSupervisedResources
lazy from mnbcli.semi_supervised.self_training import LabelledData
lazy from mnbcli.workflows.self_train import self_train

# Opens the unlabelled input, given the columns of the labelled input.
type UnlabelledReader = Callable[[ColumnNames], BlockStream]

# Semi-supervised tuning uses character n-grams only up to this mean document size.
_MAX_MEAN_BYTES_FOR_CHAR_NGRAMS = 600


class _LabelledInput(NamedTuple):
    """The counted input.

    There is one training set per candidate model: first the requested model's, then the untuned
    baseline's if there is one.
    """

    training_sets: Sequence[TrainingSet]
    tokenizer_configs: Sequence[TokenizerConfig]  # for each training set
    columns: ColumnNames
    description_hashes: Array  # the content hashes of the class descriptions
    texts: dict[int, str]  # text prefixes by content hash, if there is an encoder


class _ModelSelection(NamedTuple):
    model: Model
    warning: str | None = None  # why the model is untuned although tuning was requested


def train_model(
    blocks: BlockStream,
    options: TrainingOptions,
    context: WorkflowContext,
    open_unlabelled: UnlabelledReader | None = None,
    resources: SemiSupervisedResources | None = None,
) -> Model:
    """Train a model on the labelled rows of `blocks`.

    With `options.tune`, an untuned baseline is counted in the same pass, and is returned if it is
    better. With `open_unlabelled`, the model is self-trained unless that makes it worse.
    `resources` adds an encoder or class descriptions, and requires `open_unlabelled`.
    """
    is_semi_supervised = open_unlabelled is not None
    _validate_options(options, is_semi_supervised)
    blocks, label_config = peek_label_config(blocks, options.label_config)
    options = options._replace(label_separator=label_config.separator)

    labelled_input = _count_input(
        blocks, options, label_config, is_semi_supervised, resources, context
    )
    with context.enable_threads():
        # A pseudo-labelled document is identified by all its tokens, so it needs the numeric ones.
        if not is_semi_supervised:
            labelled_input = _remove_uninformative_numbers(labelled_input, options)
        requested_model, baseline_model = _fit_candidates(labelled_input, options, context)
    selection = _select_model(requested_model, baseline_model, options)

    model = selection.model
    if open_unlabelled is not None:
        model = self_train(
            initial_model=requested_model,
            supervised_model=selection.model,
            labelled_data=LabelledData(
                labelled_input.training_sets[0],
                labelled_input.description_hashes,
                labelled_input.texts,
            ),
            unlabelled_blocks=open_unlabelled(labelled_input.columns),
            resources=resources or NO_RESOURCES,
            context=context,
        )
    # The warning describes the supervised model, so it does not apply to a self-trained one.
    if selection.warning and not model.pseudo_label_count:
        context.warn(selection.warning)
    return replace(model, training_columns=labelled_input.columns)


def _validate_options(options: TrainingOptions, is_semi_supervised: bool) -> None:
    options.validate_values()
    if not is_semi_supervised:
        return
    if options.min_count > 1 or options.max_words:
        pruning_options = f"{format_option('min_count')} or {format_option('max_words')}"
        raise UsageError(f"{format_option('unlabelled')} cannot be used with {pruning_options}.")
    if options.multi_label:
        raise UsageError(
            f"{format_option('unlabelled')} assigns one pseudo-label per document, so it cannot "
            f"be used with {format_option('multi_label')}.",
            "Label more documents instead.",
        )


def _count_input(
    blocks: BlockStream,
    options: TrainingOptions,
    label_config: LabelConfig,
    is_semi_supervised: bool,
    resources: SemiSupervisedResources | None,
    context: WorkflowContext,
) -> _LabelledInput:
    """Count the labelled rows and the class descriptions, for all candidate models in one pass."""
    descriptions = resources.class_descriptions if resources else ()
    untuned = _build_untuned_representation(options, is_semi_supervised)
    if options.tune:
        blocks, preview = peek_input(blocks)
        tuned = _build_tuned_representation(options, preview, is_semi_supervised)
        # Class descriptions are counted as labelled rows, so they leave no supervised baseline.
        representations = [tuned] if descriptions else [tuned, untuned]
    else:
        representations = [untuned]
    row_selection = RowSelection.LABELLED_SUBSET if is_semi_supervised else RowSelection.LABELLED
    plan = CountingPlan(representations, label_config, row_selection)

    if descriptions:
        # A class may have a single description, so distinct labels do not indicate a wrong column.
        checks = LabelCheck.CONFLICTS
        description_hashes = _hash_descriptions(descriptions, plan, checks, context)
    else:
        checks = LabelCheck.ALL
        description_hashes = np.zeros(0, np.uint64)
    if resources:
        blocks = chain(blocks, _create_blocks(descriptions))
        plan = plan._replace(collect_texts=resources.encoder is not None)

    training_data = load_training_data(blocks, plan, context, checks=checks)
    return _LabelledInput(
        training_sets=training_data.training_sets,
        tokenizer_configs=[representation.tokenizer_config for representation in representations],
        columns=training_data.columns,
        description_hashes=description_hashes,
        texts=training_data.texts,
    )


def _build_untuned_representation(
    options: TrainingOptions, is_semi_supervised: bool
) -> Representation:
    """Return the features and the sample limits of plain Naive Bayes."""
    # Self-training needs as large a sample as tuning does.
    sample_limits = get_training_sample_limits(is_semi_supervised, options.multi_label)
    return Representation(options._replace(tune=False).build_tokenizer_config(), sample_limits)


def _build_tuned_representation(
    options: TrainingOptions, preview: InputPreview, is_semi_supervised: bool
) -> Representation:
    """Return the features and the sample limits of a tuned model for the previewed input."""
    config = options.build_tokenizer_config(preview.input_kind)
    # Trigrams would double the tokens of the unlabelled documents, and link few of them.
    # In multi-label input they would be counted once per label, with no gain in accuracy.
    if is_semi_supervised or options.multi_label:
        config = config._replace(has_short_text_trigrams=None)
    if is_semi_supervised:
        # Character n-grams apply to all texts or to none. Otherwise the short texts would resemble
        # each other, and get the same pseudo-label.
        are_texts_short = (
            preview.text_byte_count <= _MAX_MEAN_BYTES_FOR_CHAR_NGRAMS * preview.document_count
        )
        use_char_ngrams = config.has_char_ngrams and are_texts_short
        config = config._replace(has_char_ngrams=use_char_ngrams, max_short_text_tokens=None)
    return Representation(config, get_training_sample_limits(True, options.multi_label))


def _create_blocks(samples: Sequence[tuple[str, str]]) -> BlockStream:
    """Return input blocks that contain the (text, label) `samples`."""
    return iter_string_blocks([text for text, _ in samples], (label for _, label in samples))


def _hash_descriptions(
    descriptions: Sequence[tuple[str, str]],
    plan: CountingPlan,
    checks: LabelCheck,
    context: WorkflowContext,
) -> Array:
    """Return the content hashes that distinguish `descriptions` from labelled documents."""
    training_data = load_training_data(_create_blocks(descriptions), plan, context, checks=checks)
    return training_data.primary_set.sample.content_hashes


def _remove_uninformative_numbers(
    labelled_input: _LabelledInput, options: TrainingOptions
) -> _LabelledInput:
    """Remove numeric tokens from every training set if they are noise to the untuned model."""
    untuned_options = options._replace(tune=False)
    if not should_drop_numeric_tokens(
        labelled_input.training_sets[-1], labelled_input.tokenizer_configs[-1], untuned_options
    ):
        return labelled_input
    return labelled_input._replace(
        training_sets=[
            training_set.remove_numeric_terms() for training_set in labelled_input.training_sets
        ],
        tokenizer_configs=[
            config._replace(has_numeric_tokens=False) for config in labelled_input.tokenizer_configs
        ],
    )


def _fit_candidates(
    labelled_input: _LabelledInput, options: TrainingOptions, context: WorkflowContext
) -> tuple[Model, Model | None]:
    """Return the requested model and, if it is tuned, the untuned baseline to compare it with."""
    report_progress = partial(context.report_progress, "tuning")
    fit_requested = partial(
        fit_model,
        labelled_input.training_sets[0],
        labelled_input.tokenizer_configs[0],
        options,
        report_progress,
    )
    if len(labelled_input.training_sets) < 2:
        return fit_requested(), None
    # Tuning leaves a core idle at times, so the baseline is fitted concurrently.
    with run_in_background(partial(_fit_baseline, labelled_input, options)) as wait_for_baseline:
        model = fit_requested()
        baseline_model = wait_for_baseline() if model.weights.is_tuned else None
    return model, baseline_model


def _fit_baseline(labelled_input: _LabelledInput, options: TrainingOptions) -> Model | None:
    """Return the untuned baseline, or None if it cannot be fitted."""
    untuned_options = options._replace(tune=False)
    try:
        return fit_model(
            labelled_input.training_sets[1],
            labelled_input.tokenizer_configs[1],
            untuned_options,
            lambda _: None,
        )
    except MnbError:
        # Pruning can retain n-grams for the tuned model but no unigram for the baseline.
        return None


def _select_model(
    requested_model: Model, baseline_model: Model | None, options: TrainingOptions
) -> _ModelSelection:
    """Choose between the requested model and the baseline by their validation estimates."""
    if options.tune and not requested_model.weights.is_tuned:
        warning = (
            f"Tuning needs at least {MIN_VALIDATION_SAMPLES} distinct documents, so the model is "
            "plain Naive Bayes until it is updated with that many."
        )
        return _ModelSelection(requested_model, warning)
    if not (
        baseline_model and baseline_model.quality_estimate and requested_model.quality_estimate
    ):
        return _ModelSelection(requested_model)
    if not should_prefer_untuned(
        requested_model, requested_model.quality_estimate, baseline_model.quality_estimate
    ):
        return _ModelSelection(requested_model)
    metric = "micro F1" if baseline_model.is_multi_label else "accuracy"
    warning = (
        "Tuning was not better in validation, so the model is plain Naive Bayes. Its estimated "
        f"{metric} is {_format_estimate(baseline_model.quality_estimate)}, against "
        f"{_format_estimate(requested_model.quality_estimate)} tuned."
    )
    return _ModelSelection(baseline_model, warning)


def _format_estimate(estimate: QualityEstimate) -> str:
    return f"{estimate.primary_metric:.1%} (macro F1 {estimate.macro_f1:.1%})"
