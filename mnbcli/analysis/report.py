"""The result of `report`: class proportions with intervals, examples, and significant changes.

`mnbcli.analysis.prevalence` describes the estimator, and `detect_prevalence_changes` the test.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from mnbcli.analysis.prevalence_accumulator import (
    PREDICTED_COUNT_INDEX,
    PROBABILITY_SUM_INDEX,
    SQUARED_PROBABILITY_SUM_INDEX,
    SUPPORT_INDEX,
    GroupTotals,
    get_validation_size,
)
from mnbcli.model.model import Model
from mnbcli.utils.arrays import Array
from mnbcli.utils.example_texts import select_diverse_examples

# Candidate example texts by group index and class index, in descending order of score.
type ExampleTexts = Mapping[tuple[int, int], list[str]]

_EXAMPLES_PER_CLASS = 3
_FAMILY_WISE_ERROR_RATE = 0.05


class ClassShare(NamedTuple):
    """The estimated prevalence of one class.

    Attributes:
        label: The name of the class.
        answers: The number of documents for which the class was predicted.
        share: The estimated proportion of documents in the class, corrected for model errors.
        low: The lower bound of the 90% interval of `share`.
        high: The upper bound of that interval.
        quotes: Example documents of the class.
        changed: Whether the proportion differs significantly from that of the reference data.
        before: The estimated proportion in the reference data.

    `changed` and `before` are None if there is no comparison.
    """

    label: str
    answers: int
    share: float
    low: float
    high: float
    quotes: list[str]
    changed: bool | None = None
    before: float | None = None


@dataclass(frozen=True)
class Report:
    """The class distribution of an input, or of one group of its documents.

    Attributes:
        documents: The number of documents.
        labelled_count: The number of those that have a label, and are counted under it.
        estimated_accuracy: The mean probability of a correct prediction, or None if empty.
        classes: The prevalence of each class, in descending order of `share`.
        unknown_words: The most frequent out-of-vocabulary words.
        oov_rate: The proportion of all tokens that are out of vocabulary.
        value: The name of the group, or None for the whole input.
        groups: The report of each group.
        is_time_series: Whether the groups are periods of time.
    """

    documents: int
    labelled_count: int
    estimated_accuracy: float | None
    classes: list[ClassShare]
    unknown_words: Sequence[str] = ()
    oov_rate: float = 0
    value: str | None = None
    groups: Sequence[Report] = ()
    is_time_series: bool = False


def build_group_reports(
    model: Model,
    names: Sequence[str | None],
    totals: GroupTotals,
    references: GroupTotals | None,
    examples: ExampleTexts,
) -> list[Report]:
    """Return the report of each group of `totals`, with its entry of `names` as the value.

    A group is compared with the same group of `references`, unless that has no documents.
    """
    estimate = totals.estimate_prevalence(model)
    predicted_counts = totals.class_totals[:, PREDICTED_COUNT_INDEX].round().astype(np.intp)
    numeric_fields = predicted_counts, estimate.prevalence, *estimate.compute_interval()
    comparisons = _iter_comparison_fields(model, totals, references)
    document_counts = totals.document_counts.tolist()
    labelled_counts = totals.labelled_counts.tolist()
    accuracies = totals.estimated_accuracies
    quotes_by_group: list[list[list[str]]] = [[[] for _ in model.classes] for _ in names]
    for (group, class_index), texts in examples.items():
        quotes_by_group[group][class_index] = select_diverse_examples(texts, _EXAMPLES_PER_CLASS)

    reports = []
    for group, name in enumerate(names):
        numbers = [field[group].tolist() for field in numeric_fields]
        fields = model.classes, *numbers, quotes_by_group[group], *next(comparisons)
        classes = list(map(ClassShare, *fields, strict=True))
        classes.sort(key=lambda entry: -round(entry.share, 6))
        reports.append(
            Report(
                documents=document_counts[group],
                labelled_count=labelled_counts[group],
                estimated_accuracy=accuracies[group],
                classes=classes,
                value=name,
            )
        )
    return reports


def _iter_comparison_fields(
    model: Model, totals: GroupTotals, references: GroupTotals | None
) -> Iterator[tuple[list[Any], ...]]:
    """Yield each group's `changed` and `before` by class, or () if it has no reference."""
    if references is None:
        yield from repeat((), len(totals.totals))
        return
    has_changed = detect_prevalence_changes(model, totals, references)
    prevalence = references.estimate_prevalence(model).prevalence
    for group, reference_size in enumerate(references.document_counts.tolist()):
        yield (has_changed[group].tolist(), prevalence[group].tolist()) if reference_size else ()


def detect_prevalence_changes(model: Model, current: GroupTotals, reference: GroupTotals) -> Array:
    """Return whether each proportion differs significantly, with shape (n_groups, n_classes).

    This is a two-sample z-test with pooled variance, and Bonferroni's correction for
    n_groups × n_classes tests. It compares the uncorrected mean probabilities, in which the
    model's errors are the same on both sides. Each side requires two documents.
    """
    current_size = current.document_counts.clip(1)[:, None]
    reference_size = reference.document_counts.clip(1)[:, None]
    current_sums, current_squares = _sum_probability_moments(current)
    reference_sums, reference_squares = _sum_probability_moments(reference)
    pooled_mean = (current_sums + reference_sums) / (current_size + reference_size)
    pooled_square = (current_squares + reference_squares) / (current_size + reference_size)
    inverse_size = 1 / current_size + 1 / reference_size
    variance = (pooled_square - pooled_mean**2).clip(0) * inverse_size
    # The model's errors do not cancel if the proportions of labelled rows differ.
    imbalance = (
        current.labelled_counts[:, None] / current_size
        - reference.labelled_counts[:, None] / reference_size
    )
    variance += imbalance**2 * pooled_mean * (1 - pooled_mean) / get_validation_size(model)

    differences = np.abs(current_sums / current_size - reference_sums / reference_size)
    # Yates's correction keeps one or two documents of a rare class from being significant.
    differences -= inverse_size / 2
    tail_probability = _FAMILY_WISE_ERROR_RATE / 2 / len(current.totals) / len(model.classes)
    critical_z = NormalDist().inv_cdf(1 - tail_probability)
    is_testable = np.minimum(current_size, reference_size) >= 2
    return is_testable & (differences > critical_z * np.sqrt(variance.clip(0)))


def _sum_probability_moments(totals: GroupTotals) -> tuple[Array, Array]:
    """Return each class's sum of probabilities and of their squares. A label has probability 1."""
    support = totals.class_totals[:, SUPPORT_INDEX]
    return (
        support + totals.class_totals[:, PROBABILITY_SUM_INDEX],
        support + totals.class_totals[:, SQUARED_PROBABILITY_SUM_INDEX],
    )
