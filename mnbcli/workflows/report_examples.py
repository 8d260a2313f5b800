"""Selecting the candidate example texts of a report, for each group and class.

A good example is predicted with high confidence and is short enough to read quickly. Each worker
proposes its best candidates, and `ExampleCollector` retains the best of all.
"""

from bisect import insort
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mnbcli.features.batch import Batch
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.model.decision import STATUS_OK, BatchPredictions
from mnbcli.utils.arrays import Array, compute_lengths, find_nonzero, find_run_offsets
from mnbcli.utils.example_texts import MAX_EXAMPLE_CHARACTERS

# A group key and a class index.
type _Bucket = tuple[str, int]

_CANDIDATES_PER_BUCKET = 6
_MIN_EXAMPLE_BYTES = 20
_MAX_EXAMPLE_BYTES = 4 * MAX_EXAMPLE_CHARACTERS  # a UTF-8 character has up to 4 bytes
_READABLE_LENGTH_BONUS = 0.25
# Exceeds every score, so that one sort key orders rows by bucket and then by descending score.
_SCORE_BOUND = 2


class ExampleCandidate(NamedTuple):
    """A text that may be shown as an example. Candidates compare by `score` first."""

    score: float
    group_key: str
    class_index: int
    text: str


class ExampleSelector:
    """The state of one worker, which proposes only candidates that can still be among the best."""

    def __init__(self, class_count: int) -> None:
        self._class_count = class_count
        self._min_score_by_bucket: dict[_Bucket, float] = {}

    def select_candidates(
        self,
        batch: Batch,
        predictions: BatchPredictions,
        group_keys: list[str],
        group_indices: Array,
        label_matrix: Array | None,
    ) -> list[ExampleCandidate]:
        """Return the best rows of `batch` for each group and top class.

        `group_indices` has shape (n_rows,) and indexes `group_keys`. `label_matrix` has shape
        (n_rows, 1 + n_classes): whether each row is labelled, then its labels.
        """
        texts = batch.documents
        if not isinstance(texts, TextBuffer):
            return []
        top_classes = predictions.top_classes
        is_eligible = predictions.statuses == STATUS_OK
        if label_matrix is not None:
            is_top_class_correct = label_matrix[np.arange(len(top_classes)), top_classes + 1]
            is_eligible &= ~label_matrix[:, 0] | is_top_class_correct
        scores = _compute_scores(texts, predictions.confidences)
        rows = find_nonzero(is_eligible)
        bucket_ids = group_indices[rows] * self._class_count + top_classes[rows]
        rows = rows[_find_best_per_bucket(bucket_ids, scores[rows])]

        candidates = []
        candidate_counts: Counter[_Bucket] = Counter()
        for row, score, group_index, class_index in zip(
            rows.tolist(),
            scores[rows].tolist(),
            group_indices[rows].tolist(),
            top_classes[rows].tolist(),
            strict=True,
        ):
            bucket = group_keys[group_index], class_index
            if score >= self._min_score_by_bucket.get(bucket, 0):
                text = " ".join(texts.get_document_text(row, _MAX_EXAMPLE_BYTES).split())
                candidates.append(ExampleCandidate(score, *bucket, text))
                candidate_counts[bucket] += 1
                if candidate_counts[bucket] == _CANDIDATES_PER_BUCKET:
                    self._min_score_by_bucket[bucket] = score
        return candidates


class ExampleCollector:
    """Retains the best distinct candidates of all workers, for each group and class."""

    def __init__(self) -> None:
        self._candidates_by_bucket: dict[_Bucket, list[ExampleCandidate]] = {}

    def add_candidates(self, candidates: Iterable[ExampleCandidate]) -> None:
        """Add `candidates`, and evict those with the lowest scores from full buckets."""
        for candidate in candidates:
            bucket = candidate.group_key, candidate.class_index
            ranked = self._candidates_by_bucket.setdefault(bucket, [])
            if candidate not in ranked:
                insort(ranked, candidate)
                del ranked[:-_CANDIDATES_PER_BUCKET]

    def list_candidates(self) -> list[ExampleCandidate]:
        """Return the retained candidates in descending order of score."""
        candidates = [*retained for retained in self._candidates_by_bucket.values()]
        return sorted(candidates, reverse=True)


def _compute_scores(texts: TextBuffer, confidences: Array) -> Array:
    """Return the (n_rows,) confidences, plus a bonus for each text of a readable length."""
    byte_counts = np.diff(texts.offsets[:: texts.column_count])
    is_readable = (byte_counts >= _MIN_EXAMPLE_BYTES) & (byte_counts <= MAX_EXAMPLE_CHARACTERS)
    return confidences + np.where(is_readable, _READABLE_LENGTH_BONUS, 0.0)


def _find_best_per_bucket(bucket_ids: Array, scores: Array) -> Array:
    """Return the indices of each bucket's highest scores, by bucket and descending score."""
    order = (bucket_ids * _SCORE_BOUND - scores).argsort(kind="stable")
    bucket_offsets = find_run_offsets(bucket_ids[order])
    bucket_starts = bucket_offsets[:-1].repeat(compute_lengths(bucket_offsets))
    ranks = np.arange(len(order)) - bucket_starts
    return order[ranks < _CANDIDATES_PER_BUCKET]
