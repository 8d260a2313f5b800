"""Fitting a multiclass or multi-label model to counts, and refitting it after they change.

1. Draw a validation set from the training documents.
2. Fit the weights: select alpha for Naive Bayes (`alpha_search.py`), or tune (`tuning.py`).
3. Fit the calibrator, and estimate the accuracy, on the held-out scores from step 2.
"""

from copy import replace

import numpy as np

from mnbcli.features.tokenizer import TokenizerConfig
from mnbcli.model.count_matrix import CountMatrix, IndexMapping, prune_vocabulary
from mnbcli.model.model import Model
from mnbcli.model.multilabel.calibrator import MultiLabelCalibrator
from mnbcli.model.multilabel.naive_bayes import OneVsRestNaiveBayes
from mnbcli.model.naive_bayes import NaiveBayes
from mnbcli.model.prior import resolve_prior_classes
from mnbcli.model.validation_stats import MIN_VALIDATION_SAMPLES, QualityEstimate, ValidationStats
from mnbcli.training.alpha_search import select_alpha
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.leave_one_out import HoldoutScores
from mnbcli.training.metrics import compute_standard_error, is_significantly_greater
from mnbcli.training.options import TrainingOptions
from mnbcli.training.trainer import get_trainer
from mnbcli.training.validation_history import ValidationHistory
from mnbcli.training.validation_set import ValidationSet, build_validation_set
from mnbcli.utils.arrays import Array, concatenate_columns
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_option, quote_text
lazy from mnbcli.training.tuning import (
    ProgressCallback,
    compute_holdout_scores,
    tune_incrementally,
    tune_weights,
)

_DEFAULT_ALPHA = 1.0
_ESTIMATE_DECIMALS = 9
# With fewer validation documents per class, the estimate of a tuned model is unreliable.
_MIN_SAMPLES_PER_CLASS = 5
# The untuned model must be better by at least this many documents to replace the tuned one.
_MIN_DECISIVE_DOCUMENT_COUNT = 20


def create_unfitted_model(
    counts: CountMatrix, tokenizer_config: TokenizerConfig, alpha: float = _DEFAULT_ALPHA
) -> Model:
    """Return a Naive Bayes model of `counts`, with the default calibrator and no validation."""
    if not counts.is_multi_label:
        return Model(counts, tokenizer_config, NaiveBayes(alpha))
    calibrator = MultiLabelCalibrator.create_default(len(counts.classes) - 1)
    return Model(
        counts, tokenizer_config, OneVsRestNaiveBayes(alpha), multi_label_calibrator=calibrator
    )


def fit_model(
    training_set: TrainingSet,
    tokenizer_config: TokenizerConfig,
    options: TrainingOptions,
    progress: ProgressCallback,
) -> Model:
    """Prune the vocabulary of `training_set`, and fit a new model to it."""
    counts, new_term_ids = prune_vocabulary(
        training_set.counts, options.min_count, options.max_words
    )
    _validate_counts(counts)
    alpha = _DEFAULT_ALPHA if options.alpha == "auto" else float(options.alpha)
    model = replace(
        create_unfitted_model(counts, tokenizer_config, alpha),
        prior=resolve_prior_classes(options.prior, counts.classes, options.label_config),
        has_exact_labels=options.exact_labels,
        is_pruned=counts.terms.size < training_set.counts.terms.size,
        is_alpha_search_enabled=options.alpha == "auto",
        is_tuning_enabled=options.tune,
        label_separator=options.label_separator,
    )
    id_mapping = IndexMapping(new_term_ids, np.arange(len(counts.classes)))
    return refit_model(model, training_set, id_mapping, progress, options.min_count)


def refit_model(
    model: Model,
    training_set: TrainingSet,
    id_mapping: IndexMapping,
    progress: ProgressCallback,
    min_count: int = 1,
) -> Model:
    """Fit all parameters that the user did not fix to `training_set` and the validation history.

    `id_mapping` maps the term ids and class indices of `training_set` to those of `model`, whose
    counts need not include these documents. A tuned model is tuned from scratch if they are at
    least half as many as its documents, and otherwise incrementally. Tuning from scratch requires
    `MIN_VALIDATION_SAMPLES` groups, so a model with tuning enabled can still be Naive Bayes.
    """
    limits = get_trainer(model).get_validation_limits(model.counts, model.is_tuning_enabled)
    sample = build_validation_set(model.counts, training_set, id_mapping, limits)
    covers_half_of_model = 2 * sample.represented_row_count >= model.documents
    should_tune_from_scratch = (
        model.is_tuning_enabled
        and (covers_half_of_model or not model.weights.is_tuned)
        and sample.group_count >= MIN_VALIDATION_SAMPLES
    )
    if should_tune_from_scratch:
        result = tune_weights(model, sample, min_count, progress)
        previous_stats = None
    elif model.weights.is_tuned:
        result = tune_incrementally(model, sample)
        previous_stats = model.validation_stats
    else:
        return _fit_naive_bayes(model, sample.merge_duplicate_stratum(), min_count)

    model = replace(model, weights=result.weights)
    scores = result.holdout_scores
    if sample.duplicate_stratum:
        duplicate_scores = compute_holdout_scores(model, sample.duplicate_stratum)
        scores = concatenate_columns([scores, duplicate_scores])
    sample = sample.take_rows(result.validation_indices).merge_duplicate_stratum()
    history = ValidationHistory.from_validation_set(previous_stats, model.documents, sample)
    return apply_validation_scores(
        model, scores, sample, history, coefficient_hessian=result.hessian
    )


def apply_validation_scores(
    model: Model,
    scores: HoldoutScores,
    sample: ValidationSet,
    history: ValidationHistory,
    *,
    alpha_class_stats: Array | None = None,
    coefficient_hessian: Array | None = None,
) -> Model:
    """Return `model` with the validation statistics of the held-out `scores` of `sample`.

    The calibrator and the quality estimate are replaced only if there are enough samples.
    `alpha_class_stats` (Naive Bayes) or `coefficient_hessian` (tuned) is stored in the statistics.
    """
    calibrated_model = get_trainer(model).calibrate_model(model, scores, sample, history)
    stats = calibrated_model.validation_stats
    estimate = calibrated_model.quality_estimate
    assert stats and estimate
    if alpha_class_stats is not None:
        stats = stats._replace(alpha_class_stats=alpha_class_stats)
    if coefficient_hessian is not None:
        stats = stats._replace(coefficient_hessian=coefficient_hessian)
    if previous_stats := model.validation_stats:
        # These fields do not depend on the sample, so they carry over.
        stats = stats._replace(
            recent_prediction_stats=previous_stats.recent_prediction_stats,
            recent_class_counts=previous_stats.recent_class_counts,
            best_class_stats=previous_stats.best_class_stats,
            best_accuracy_stats=previous_stats.best_accuracy_stats,
        )
    # The calibrator and the estimate are kept if the sample is too small to fit any, or too small
    # to replace a valid calibrator.
    if history.effective_sample_size < MIN_VALIDATION_SAMPLES or (
        model.calibrator.is_fitted and not history.has_sufficient_samples(model.documents)
    ):
        return replace(model, validation_stats=stats)
    estimate = _build_final_estimate(estimate, stats, round(history.effective_sample_size))
    # The estimate counts every document, but only those with an in-vocabulary term can calibrate.
    if stats.effective_prediction_count < MIN_VALIDATION_SAMPLES - 0.5:
        calibrated_model = replace(model, calibrator=model.calibrator.to_stale())
    return replace(calibrated_model, validation_stats=stats, quality_estimate=estimate)


def _build_final_estimate(
    estimate: QualityEstimate, stats: ValidationStats, sample_count: int
) -> QualityEstimate:
    """Return `estimate` rounded, with `sample_count` and the accuracy of each duplicate stratum."""
    novel_accuracy, duplicate_accuracy = (
        min(correct_weight / total_weight, 1) if total_weight else None
        for correct_weight, total_weight in stats.duplicate_strata.tolist()
    )
    estimate = estimate._replace(
        novel_accuracy=novel_accuracy, duplicate_accuracy=duplicate_accuracy
    )
    rounded_estimate = QualityEstimate._make(
        round(value, _ESTIMATE_DECIMALS) if value else value for value in estimate
    )
    return rounded_estimate._replace(sample_count=sample_count)


def should_prefer_untuned(model: Model, tuned: QualityEstimate, untuned: QualityEstimate) -> bool:
    """Return whether untuned Naive Bayes should replace the tuned `model`, by one-sided z-tests."""
    sample_count = min(tuned.sample_count, untuned.sample_count)
    standard_error = compute_standard_error(0.5, sample_count)
    # If the memory limit left too few documents per class, tuning must be significantly better.
    if tuned.sample_count < min(_MIN_SAMPLES_PER_CLASS * len(model.classes), model.documents / 4):
        return not is_significantly_greater(
            tuned.primary_metric, untuned.primary_metric, standard_error, critical_z=1
        )
    # Otherwise an insignificant difference favours tuning: it was validated without a fifth of
    # the documents, and a small tuned model gains more from updates.
    standard_error = max(standard_error, _MIN_DECISIVE_DOCUMENT_COUNT / sample_count)
    untuned_with_f1 = untuned.primary_metric + (untuned.macro_f1 or 0)
    tuned_with_f1 = tuned.primary_metric + (tuned.macro_f1 or 0)
    return is_significantly_greater(
        untuned.primary_metric, tuned.primary_metric, standard_error, critical_z=1
    ) or is_significantly_greater(untuned_with_f1, tuned_with_f1, standard_error, critical_z=2)


def _fit_naive_bayes(model: Model, sample: ValidationSet, min_count: int) -> Model:
    """Select alpha, unless the user fixed it, and validate the untuned model by leave-one-out."""
    history = ValidationHistory.from_validation_set(model.validation_stats, model.documents, sample)
    trainer = get_trainer(model)
    evaluator = trainer.build_naive_bayes_evaluator(model, sample, min_count)
    alpha_class_stats = None
    if (
        model.is_alpha_search_enabled
        and not model.is_tuning_enabled
        and model.alpha in trainer.ALPHA_SEARCH.grid
    ):
        alpha, alpha_class_stats = select_alpha(
            trainer.ALPHA_SEARCH, evaluator.compute_class_stats, history, model.alpha
        )
        if history.has_sufficient_samples(model.documents):
            weights = create_unfitted_model(model.counts, model.tokenizer_config, alpha).weights
            model = replace(model, weights=weights)
    scores = evaluator.compute_scores(model.alpha)
    return apply_validation_scores(
        model, scores, sample, history, alpha_class_stats=alpha_class_stats
    )


def _validate_counts(counts: CountMatrix) -> None:
    """Raise `MnbError` if all documents have the same labels, or the vocabulary is empty."""
    if counts.is_multi_label and (counts.class_counts == counts.document_count).all():
        raise MnbError(
            "Every document has the same labels, but training requires negative examples.",
            f"Add documents with other labels, or check {format_option('label_column')}.",
        )
    if len(counts.classes) < 2:
        raise MnbError(
            f"Every document has the label {quote_text(counts.classes[0])}, but training requires "
            "at least two classes.",
            f"Add documents of another class, or check {format_option('label_column')}.",
        )
    if not counts.terms.size:
        raise MnbError(
            "The vocabulary is empty: no words remain after tokenization and filtering.",
            f"Check {format_option('text_column')}, {format_option('stop_words')} and "
            f"{format_option('min_count')}.",
        )
