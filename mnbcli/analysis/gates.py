"""Quality gates: the checks behind `--min-accuracy` and `--min-f1`.

Each metric that has a minimum must pass these tests:

1. It is at least the minimum.
2. It is significantly greater than the baseline of `MetricSummary` (one-sided z-test, 5% level).
3. If the model replaces another, it is not significantly lower than that model's latest or best
   result (one-sided z-test of the difference, 1% level).

A replacement must also keep every class, unless class changes are allowed.
"""

import math
from collections.abc import Iterator
from copy import replace
from typing import NamedTuple, Self

import numpy as np

from mnbcli.analysis.evaluation import Evaluation
from mnbcli.model.model import Model
from mnbcli.model.validation_stats import MIN_VALIDATION_SAMPLES, ValidationStats
from mnbcli.training.metrics import (
    SUPPORT_ROW,
    MetricSummary,
    compute_accuracy,
    compute_macro_f1,
    compute_standard_error,
    is_significantly_greater,
)
from mnbcli.utils.arrays import Array
from mnbcli.utils.errors import QualityGateError
from mnbcli.utils.message_format import format_list, format_option

_BASELINE_CRITICAL_Z = 1.65
_REGRESSION_CRITICAL_Z = 2.33
# These are in the order of the fields of `Gates`, and of `MetricSummary.model_scores`.
_METRIC_NAMES = ("accuracy", "macro F1")
_BASELINE_NAMES = ("majority-class baseline", "baseline")
_OPTION_NAMES = ("min_accuracy", "min_f1")
_COMPARED_DECIMALS = 6  # as printed


class _ValidationResult(NamedTuple):
    """A validation result, in the class order of the candidate model."""

    class_stats: Array  # shape (3, n_classes)
    accuracy: float
    sample_size: float

    @classmethod
    def from_stats(cls, stats: ValidationStats) -> Self:
        """Extract the latest result from `stats`."""
        return cls(stats.class_stats, stats.accuracy, stats.effective_sample_size)


class _MetricComparison(NamedTuple):
    """One metric of the candidate model and of a reference result."""

    name: str
    candidate: float
    reference: float
    candidate_standard_error: float
    reference_standard_error: float


class Gates(NamedTuple):
    """The minimum accuracy and macro F1. None disables the tests of that metric."""

    min_accuracy: float | None = None
    min_f1: float | None = None

    @property
    def is_enabled(self) -> bool:
        """Whether any minimum is set."""
        return self.min_accuracy is not None or self.min_f1 is not None

    def check_evaluation(self, evaluation: Evaluation) -> None:
        """Raise QualityGateError if the documents outside the training set fail test 1 or 2."""
        summary = evaluation.summarize_holdout()
        if self.is_enabled and not summary.document_count:
            raise QualityGateError(
                "The model was trained on all of these documents, so the gate cannot be evaluated."
            )
        failures = list(self._iter_threshold_failures(summary, "The "))
        if not failures:
            return
        if evaluation.learnt:
            failures.append(f"Training documents ({evaluation.learnt:,}) are excluded.")
        raise QualityGateError(" ".join(failures))

    def check_model(
        self, model: Model, previous_model: Model | None, path: str, allows_class_changes: bool
    ) -> Model:
        """Return `model` with the best result so far recorded, or raise QualityGateError.

        `previous_model` is the model at `path` that `model` would replace.
        """
        references = []
        if previous_model is not None:
            references = list(_iter_reference_results(previous_model, model))
        failures = self._list_quality_failures(model, references)
        if previous_model is not None and not allows_class_changes:
            removed_classes = _find_removed_classes(previous_model, model)
            if removed_classes:
                option = format_option("allow_class_changes")
                failures.append(
                    f"The classes {format_list(removed_classes, 5)} would be removed, which "
                    f"requires {option}."
                )
        stats = model.validation_stats
        if failures or stats is None:
            raise QualityGateError(" ".join(failures), f"{path} was not modified.")

        # Without the best result, many insignificant regressions could add up to a large one.
        best_result = max(
            [_ValidationResult.from_stats(stats), *references],
            key=lambda result: self._compute_advantage_lower_bound(model, result),
        )
        stats = stats._replace(
            best_class_stats=best_result.class_stats,
            best_accuracy_stats=np.array([best_result.accuracy, best_result.sample_size]),
        )
        return replace(model, validation_stats=stats)

    def _list_quality_failures(
        self, model: Model, references: list[_ValidationResult]
    ) -> list[str]:
        """Return a message per failed test. Only the first reference that fails is reported."""
        estimate = model.quality_estimate
        if estimate is None or model.validation_stats is None:
            return [
                f"Validation requires at least {MIN_VALIDATION_SAMPLES} distinct documents, so "
                "the gate fails."
            ]
        class_stats = model.validation_stats.class_stats
        if model.is_multi_label:
            summary = MetricSummary.from_multilabel_stats(
                class_stats, estimate.sample_count, estimate.accuracy, model.baseline_accuracy
            )
        else:
            summary = MetricSummary.from_class_stats(class_stats, estimate.sample_count)
        failures = list(self._iter_threshold_failures(summary, "The estimated "))
        for reference in references:
            regressions = list(self._iter_regressions(model, reference))
            if regressions:
                return failures + regressions
        return failures

    def _iter_threshold_failures(self, summary: MetricSummary, prefix: str) -> Iterator[str]:
        """Yield a message, starting with `prefix`, for each metric that fails test 1 or 2."""
        for index, minimum in enumerate(self):
            if minimum is None:
                continue
            value = round(summary.model_scores[index], _COMPARED_DECIMALS)
            subject = f"{prefix}{_METRIC_NAMES[index]}, {value:.6f},"
            if value < minimum:
                yield f"{subject} is below {format_option(_OPTION_NAMES[index], f'{minimum:g}')}."
            elif summary.baseline_scores is not None:
                baseline = summary.baseline_scores[index]
                error = compute_standard_error(baseline, summary.document_count)
                if not is_significantly_greater(value, baseline, error, _BASELINE_CRITICAL_Z):
                    yield (
                        f"{subject} is not significantly above the {_BASELINE_NAMES[index]}, "
                        f"{baseline:.6f}, on {summary.document_count:,} documents."
                    )

    def _iter_regressions(self, model: Model, reference: _ValidationResult) -> Iterator[str]:
        """Yield a message for each metric of `model` that is significantly below `reference`."""
        for metric in self._compare_metrics(model, reference):
            error = math.hypot(metric.candidate_standard_error, metric.reference_standard_error)
            if is_significantly_greater(
                metric.reference, metric.candidate, error, _REGRESSION_CRITICAL_Z
            ):
                yield (
                    f"The estimated {metric.name} would fall from {metric.reference:.6f} to "
                    f"{metric.candidate:.6f}."
                )

    def _compute_advantage_lower_bound(self, model: Model, result: _ValidationResult) -> float:
        """Return by how much `result` exceeds `model`, less one standard error per metric.

        The subtraction keeps a high result from a small sample from being recorded as the best.
        """
        return sum(
            metric.reference - metric.candidate - metric.reference_standard_error
            for metric in self._compare_metrics(model, result)
        )

    def _compare_metrics(
        self, model: Model, reference: _ValidationResult
    ) -> Iterator[_MetricComparison]:
        """Yield each gated metric of `model` and `reference`, on the classes that both have.

        More classes make the task harder, so errors that involve any other class are discounted.
        """
        assert model.validation_stats is not None
        candidate = _ValidationResult.from_stats(model.validation_stats)
        is_shared = (candidate.class_stats[SUPPORT_ROW] > 0) & (
            reference.class_stats[SUPPORT_ROW] > 0
        )
        if not is_shared.any():
            return
        candidate_stats = candidate.class_stats[:, is_shared]
        reference_stats = reference.class_stats[:, is_shared]
        unshared_errors = _count_errors(candidate.class_stats[:, ~is_shared].sum(axis=1))
        if model.is_multi_label:
            accuracies = (min(candidate.accuracy + unshared_errors.sum(), 1), reference.accuracy)
        else:
            candidate_stats = _discount_errors(candidate_stats, unshared_errors)
            accuracies = (compute_accuracy(candidate_stats), compute_accuracy(reference_stats))
        f1_scores = (compute_macro_f1(candidate_stats), compute_macro_f1(reference_stats))

        # Macro F1 weights all classes equally, so rare classes reduce its effective sample size.
        class_sizes = model.class_counts[is_shared]
        f1_size_factor = len(class_sizes) ** 2 / (class_sizes.sum() / class_sizes).sum()
        metrics = zip(
            _METRIC_NAMES, self, (accuracies, f1_scores), (1, f1_size_factor), strict=True
        )
        for name, minimum, (candidate_score, reference_score), size_factor in metrics:
            if minimum is None:
                continue
            candidate_size = candidate.sample_size * size_factor
            reference_size = reference.sample_size * size_factor
            yield _MetricComparison(
                name=name,
                candidate=candidate_score,
                reference=reference_score,
                candidate_standard_error=compute_standard_error(candidate_score, candidate_size),
                reference_standard_error=compute_standard_error(reference_score, reference_size),
            )


def _count_errors(class_stats: Array) -> Array:
    """Return the false positives and the false negatives, stacked along the first axis."""
    true_positives, predicted, support = class_stats
    return np.array([predicted - true_positives, support - true_positives])


def _discount_errors(class_stats: Array, unshared_errors: Array) -> Array:
    """Scale down the errors of single-label `class_stats` by those that involve other classes.

    `unshared_errors` holds the false positives and false negatives of the other classes.
    """
    true_positives, _, _ = class_stats
    errors = _count_errors(class_stats)
    # A false positive of another class is a false negative of these classes, and vice versa.
    discounted_errors = unshared_errors[::-1]
    remaining_fractions = (1 - discounted_errors / errors.sum(axis=1).clip(1e-12)).clip(0)
    return np.vstack([true_positives, true_positives + errors * remaining_fractions[:, None]])


def _iter_reference_results(previous_model: Model, model: Model) -> Iterator[_ValidationResult]:
    """Yield the latest result of `previous_model`, and the best result that a gate recorded."""
    stats = previous_model.validation_stats
    if stats is None or previous_model.is_multi_label != model.is_multi_label:
        return
    get_class_key = model.label_config.get_class_key
    stats = stats.reindex_classes(
        [get_class_key(name) for name in previous_model.classes],
        [get_class_key(name) for name in model.classes],
    )
    if stats.effective_sample_size >= MIN_VALIDATION_SAMPLES:
        yield _ValidationResult.from_stats(stats)
    if stats.best_class_stats.size and stats.best_accuracy_stats.size:
        accuracy, sample_size = stats.best_accuracy_stats.tolist()
        yield _ValidationResult(stats.best_class_stats, accuracy, sample_size)


def _find_removed_classes(previous_model: Model, model: Model) -> list[str]:
    get_class_key = model.label_config.get_class_key
    class_keys = {get_class_key(name) for name in model.classes}
    return [name for name in previous_model.classes if get_class_key(name) not in class_keys]


def check_estimated_accuracy(estimated_accuracy: float | None, min_accuracy: float | None) -> None:
    """Raise QualityGateError if the estimate is below the minimum. An empty input (None) passes."""
    if estimated_accuracy is None or min_accuracy is None:
        return
    if round(estimated_accuracy, _COMPARED_DECIMALS) < min_accuracy:
        raise QualityGateError(
            f"The estimated accuracy on this input, {estimated_accuracy:.6f}, is "
            f"below {format_option('min_accuracy', f'{min_accuracy:g}')}.",
            "Check for data drift, or for a wrong input file.",
        )
