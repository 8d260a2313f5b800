"""Statistics of exact duplicates: whether their labels conflict, and whether they will recur."""

from typing import NamedTuple

import numpy as np

from mnbcli.model.count_matrix import CLASS_INDEX_BITS, CountMatrix
from mnbcli.model.document_hashes import CLASS_INDEX_MASK
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.metrics import compute_class_stats
from mnbcli.utils.arrays import Array, compute_lengths, count_runs, find_run_offsets, sum_segments

# A text has conflicting labels if this proportion of its rows lack its most frequent label.
LABEL_CONFLICT_THRESHOLD = 0.2
# A text with this many rows is expected to recur after training.
MIN_FREQUENT_DUPLICATE_ROWS = 10
_ASSUMED_TERMS_PER_TEXT = 5
_MIN_DUPLICATED_TEXTS = 5  # fewer do not show the shape of a distribution
_MAX_HISTOGRAM_ROW_COUNT = 2**16
_LOG_CONVEXITY_TOLERANCE = 1.5
_Z_THRESHOLD = 3
_MAX_SMALL_MEDIAN_ROW_COUNT = 3
# The coefficient of variation is near 1 for a geometric distribution, and more for a long tail.
_MIN_COEFFICIENT_OF_VARIATION = 0.7


class DuplicateTable(NamedTuple):
    """The distinct (text, label) pairs of the input, sorted by text, and their row counts."""

    duplicate_keys: Array  # shape (n_entries,)
    row_counts: Array  # shape (n_entries,)

    @property
    def labels(self) -> Array:
        """The class index of each entry."""
        return (self.duplicate_keys & CLASS_INDEX_MASK).astype(np.intp)

    def aggregate_by_text(self, scores: Array | None = None) -> tuple[Array, Array]:
        """Return, per entry, the row count of its text and the index of that text's best entry.

        The best entry has the highest of `scores`, by default the most rows. The last wins a tie.
        """
        if scores is None:
            scores = self.row_counts
        text_offsets = find_run_offsets(self.duplicate_keys >> CLASS_INDEX_BITS)
        text_starts = text_offsets[:-1]
        entry_counts = compute_lengths(text_offsets)
        is_best = scores == np.maximum.reduceat(scores, text_starts).repeat(entry_counts)
        best_indices = np.maximum.reduceat(is_best * np.arange(len(scores)), text_starts)
        text_row_counts = sum_segments(self.row_counts, text_offsets)
        return text_row_counts.repeat(entry_counts), best_indices.repeat(entry_counts)

    def select_conflicting(self, min_rows: int = 2) -> DuplicateTable:
        """Return the entries of the texts that have conflicting labels and at least `min_rows`."""
        text_keys = self.duplicate_keys >> CLASS_INDEX_BITS
        equals_next = np.append(text_keys[1:] == text_keys[:-1], False)
        candidates = self._filter_entries(equals_next | np.roll(equals_next, 1))
        text_row_counts, majority_indices = candidates.aggregate_by_text()
        minority_row_counts = text_row_counts - candidates.row_counts[majority_indices]
        has_conflict = minority_row_counts >= LABEL_CONFLICT_THRESHOLD * text_row_counts
        return candidates._filter_entries((text_row_counts >= min_rows) & has_conflict)

    def _filter_entries(self, mask: Array) -> DuplicateTable:
        return DuplicateTable(self.duplicate_keys[mask], self.row_counts[mask])


def count_conflicting_rows(training_set: TrainingSet) -> int:
    """Return the number of rows whose text has conflicting labels."""
    duplicates = DuplicateTable(*count_runs(training_set.duplicate_keys))
    return int(duplicates.select_conflicting().row_counts.sum())


def estimate_conflicting_duplicate_stats(conflicts: DuplicateTable, counts: CountMatrix) -> Array:
    """Return the class statistics of predicting the rows of `conflicts`, shape (3, n_classes).

    The terms of such a text may be absent from the sample, so they are approximated by a few terms
    that occur only in that text. Naive Bayes then depends only on its row count in each class.
    """
    labels = conflicts.labels
    term_likelihoods = conflicts.row_counts / (counts.compute_class_totals().take(labels) + 1)
    joint_likelihoods = counts.class_counts.take(labels) * term_likelihoods**_ASSUMED_TERMS_PER_TEXT
    _, best_indices = conflicts.aggregate_by_text(joint_likelihoods)
    y_pred = labels[best_indices]
    return compute_class_stats(labels, y_pred, conflicts.row_counts, len(counts.classes))


def is_heavy_tailed(row_counts: Array) -> bool:
    """Return whether `row_counts`, one per text, indicate natural duplicates, which will recur.

    Natural duplicates pass two tests, of which copied or oversampled rows fail at least one:

    1. The number of texts with r rows is log-convex in r, as in any mixture of Poisson counts.
    2. The row counts of the duplicated texts are highly dispersed, or else they are small and
       there are at least as many singletons.
    """
    duplicated = row_counts[row_counts > 1]
    # Entry r - 1 is the number of texts with r rows.
    histogram = np.bincount(row_counts.clip(max=_MAX_HISTOGRAM_ROW_COUNT), minlength=4)[1:]
    if not len(duplicated) or _has_concave_peak(histogram):
        return False
    if duplicated.std() >= _MIN_COEFFICIENT_OF_VARIATION * duplicated.mean():
        return True
    has_few_duplicates = (
        len(duplicated) < _MIN_DUPLICATED_TEXTS
        or np.median(duplicated) <= _MAX_SMALL_MEDIAN_ROW_COUNT
    )
    return bool(has_few_duplicates and histogram[0] >= len(duplicated))


def _has_concave_peak(histogram: Array) -> bool:
    """Return whether a bin significantly exceeds the geometric mean of its neighbours."""
    left = histogram[:-1]
    middle = histogram[1:]
    right = np.append(histogram[2:], 0)
    # The bounds use the standard error of a Poisson count.
    left_upper_bound = left + _Z_THRESHOLD * np.sqrt(left) + 1
    right_upper_bound = right + _Z_THRESHOLD * np.sqrt(right) + 3
    middle_lower_bound = middle - _Z_THRESHOLD * np.sqrt(middle)
    limit = np.sqrt(_LOG_CONVEXITY_TOLERANCE * left_upper_bound * right_upper_bound)
    return bool((middle_lower_bound > limit).any())
