"""Diagnostics after training: weak classes, the recommended next step, and target leakage."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from mnbcli.features.column_features import encode_feature_value
from mnbcli.features.token_types import is_derived_term
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.model import Model
from mnbcli.model.validation_stats import MIN_VALIDATION_SAMPLES
from mnbcli.training.metrics import compute_standard_error, is_significantly_greater
from mnbcli.utils.arrays import Array, find_nonzero

# A class is weak if its recall is this far below the model's primary metric.
_WEAK_RECALL_MARGIN = 0.1
# A class is underrepresented below this size, or below half the median class size.
_MIN_CLASS_SIZE = 30
_MIN_CLASS_SIZE_FOR_TUNING = 10
# With more classes than this, some are always rare, and they have little effect on accuracy.
_MAX_CLASSES_FOR_RARE_CLASS_HINT = 30
_SATURATED_RECALL = 0.99
# A leaking term occurs in this proportion of its class, which has this proportion of its count.
_MIN_LEAK_PROPORTION = 0.9
_MIN_LEAK_CLASS_SIZE = 5
# A column leaks the label if it alone removes this proportion of the errors of a random baseline.
_MIN_LEAK_ERROR_REDUCTION = 0.98
_COLUMN_Z_THRESHOLD = 3  # high, because many columns are tested


class ClassRecall(NamedTuple):
    """A class, its number of labelled documents, and its recall on held-out documents."""

    name: str
    document_count: int
    recall: float


class Recommendation(NamedTuple):
    """The recommended action after training."""

    action: Literal["tune", "audit", "label", "evaluate"]
    target_class: ClassRecall | None = None  # for "label", the class that needs more documents


def rank_classes_by_recall(model: Model) -> list[ClassRecall]:
    """Return the validated classes in ascending order of recall, the larger first in a tie."""
    if not (model.quality_estimate and model.validation_stats):
        return []
    true_positives, _, supports = model.validation_stats.class_stats.tolist()
    class_stats = zip(
        model.classes, model.labelled_class_counts.tolist(), true_positives, supports, strict=True
    )
    recalls = [
        ClassRecall(name, document_count, min(true_positive_count / support, 1))
        for name, document_count, true_positive_count, support in class_stats
        if support
    ]
    return sorted(recalls, key=lambda entry: (round(entry.recall, 6), -entry.document_count))


def suggest_next_step(model: Model, has_tried_tuning: bool) -> Recommendation:
    """Return the action that is most likely to improve `model`.

    Tuning improves nearly every model, so only a weak class with almost no documents precedes it.
    """
    recalls = rank_classes_by_recall(model)
    if not recalls:
        smallest = int(model.labelled_class_counts.argmin())
        class_size = model.labelled_class_counts[smallest]
        return Recommendation("label", ClassRecall(model.classes[smallest], class_size, 0))
    if recalls[0].recall >= _SATURATED_RECALL:
        return Recommendation("evaluate")

    assert model.quality_estimate is not None
    recall_threshold = model.quality_estimate.primary_metric - _WEAK_RECALL_MARGIN
    size_threshold = max(_MIN_CLASS_SIZE, float(np.median(model.labelled_class_counts)) / 2)
    underrepresented = [
        entry
        for entry in recalls
        if entry.recall < recall_threshold and entry.document_count < size_threshold
    ]
    if not has_tried_tuning:
        rare = [
            entry for entry in underrepresented if entry.document_count < _MIN_CLASS_SIZE_FOR_TUNING
        ]
        if rare and len(recalls) <= _MAX_CLASSES_FOR_RARE_CLASS_HINT:
            return Recommendation("label", rare[0])
        return Recommendation("tune")
    if underrepresented:
        return Recommendation("label", underrepresented[0])
    if model.labelled_class_counts.max() < _MIN_CLASS_SIZE:
        return Recommendation("label", recalls[0])
    return Recommendation("audit")


def find_leaking_terms(model: Model) -> list[str]:
    """Return one target-leaking term per class, or none unless they cover nearly all documents.

    Such a term occurs in nearly all documents of one class and in few others, like a label or tag
    in the text. New documents may lack it, so the estimated accuracy may be far too high.
    """
    counts = model.counts
    class_indices, term_ids = _find_class_specific_terms(counts)
    terms = counts.terms.take_strings(term_ids).to_list()
    term_by_class: dict[int, str] = {}
    for class_index, term in zip(class_indices.tolist(), terms, strict=True):
        if is_derived_term(term):
            continue
        # The first of the terms with the fewest tokens is reported.
        current_term = term_by_class.setdefault(class_index, term)
        if term.count(" ") < current_term.count(" "):
            term_by_class[class_index] = term
    covered_count = counts.class_counts[list(term_by_class)].sum()
    if covered_count / model.class_counts.sum() >= _MIN_LEAK_PROPORTION:
        return [term_by_class[class_index] for class_index in sorted(term_by_class)]
    return []


def _find_class_specific_terms(counts: CountMatrix) -> tuple[Array, Array]:
    """Return the class indices and ids of the terms that nearly determine a class.

    The terms whose count is nearest to one per document of the class come first.
    """
    matrix = counts.matrix
    class_sizes = counts.class_counts
    # A scalar threshold first excludes most entries without a temporary array of class sizes.
    min_count = _MIN_LEAK_PROPORTION * max(class_sizes.min(), _MIN_LEAK_CLASS_SIZE)
    entries = find_nonzero(matrix.data >= min_count)
    entries = entries[
        matrix.data[entries] >= _MIN_LEAK_PROPORTION * class_sizes[matrix.indices[entries]]
    ]
    term_ids = matrix.indptr.searchsorted(entries, "right") - 1
    class_indices = matrix.indices[entries]
    entry_counts = matrix.data[entries]
    entry_class_sizes = class_sizes[class_indices]
    is_specific = (
        (entry_counts >= _MIN_LEAK_PROPORTION * counts.compute_term_totals()[term_ids])
        & (entry_class_sizes >= _MIN_LEAK_CLASS_SIZE)
        & (entry_class_sizes < counts.document_count)
    )
    distances = np.abs(entry_counts - entry_class_sizes)[is_specific]
    order = find_nonzero(is_specific)[distances.argsort(kind="stable")]
    return class_indices[order], term_ids[order]


class ColumnDiagnostics(NamedTuple):
    """The columns that predict the label better than a baseline, and those that determine it."""

    predictive_columns: list[str]
    leaking_columns: list[str]


class _ColumnScores(NamedTuple):
    """The leave-one-out results of predicting the label from one categorical column."""

    accuracy: float
    mean_probability: float  # of the true label
    baseline_probability: float  # the same, from the class proportions alone


def analyze_columns(
    columns: Mapping[str, Sequence[str]], labels: Sequence[object]
) -> ColumnDiagnostics:
    """Test each of `columns` alone as a categorical predictor of `labels`."""
    diagnostics = ColumnDiagnostics([], [])
    class_counts = Counter(labels)
    if len(labels) < MIN_VALIDATION_SAMPLES or len(class_counts) < 2:
        return diagnostics
    for name, values in columns.items():
        scores = _score_column(values, labels, class_counts)
        baseline = scores.baseline_probability
        standard_error = compute_standard_error(baseline, len(labels))
        if 1 - scores.accuracy <= (1 - _MIN_LEAK_ERROR_REDUCTION) * (1 - baseline):
            diagnostics.leaking_columns.append(name)
        elif is_significantly_greater(
            scores.mean_probability, baseline, standard_error, _COLUMN_Z_THRESHOLD
        ):
            diagnostics.predictive_columns.append(name)
    return diagnostics


def _score_column(
    values: Sequence[str], labels: Sequence[object], class_counts: Counter[object]
) -> _ColumnScores:
    """Predict each row's label from the labels of the other rows that have its value."""
    pair_counts = Counter(zip(map(encode_feature_value, values), labels, strict=True))
    label_counts_by_value: dict[str, Counter[object]] = {}
    for (value, label), row_count in pair_counts.items():
        label_counts_by_value.setdefault(value, Counter())[label] = row_count
    top_labels = {value: counts.most_common(2) for value, counts in label_counts_by_value.items()}

    correct_count = 0
    probability_sum = 0.0
    baseline_sum = 0.0
    for (value, label), row_count in pair_counts.items():
        alternative_count = next(
            (count for top_label, count in top_labels[value] if top_label != label), 0
        )
        if row_count - 1 > alternative_count:
            correct_count += row_count
        # The probability is smoothed with one pseudo-count, distributed as the class prior.
        prior = class_counts[label] / len(labels)
        probability_sum += (
            row_count * (row_count - 1 + prior) / label_counts_by_value[value].total()
        )
        baseline_sum += row_count * prior
    return _ColumnScores(
        correct_count / len(labels), probability_sum / len(labels), baseline_sum / len(labels)
    )
