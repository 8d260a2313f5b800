"""Evaluation of a `ScoringFunction` on batches of documents, for every model type."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.kernels.posterior import MIN_EXP_ARGUMENT, compute_log_posterior
from mnbcli.kernels.weight_sums import add_rows, find_cache_rows
from mnbcli.model.protocols import ScoringFunction
from mnbcli.utils.arrays import (
    Array,
    compute_log,
    compute_log1p,
    find_nonzero,
    iter_row_ranges,
    sum_by_key,
)
from mnbcli.utils.parallel.threads import map_in_threads

# Limits on terms × classes.
_MAX_CACHE_ELEMENTS = 2**25  # in the weight cache
_MAX_SLICE_ELEMENTS = 2**23  # in one cache lookup, which must fit in the cache
_MAX_FILL_ELEMENTS = 2**16  # in one call of `compute_term_weights`
_MAX_PREFETCH_ELEMENTS = 2**23  # in a vocabulary that is prefetched

_MISSES_BEFORE_PREFETCH = 16


class BatchScores(NamedTuple):
    """The uncalibrated scores of a batch. Arrays have shape (n_documents,) unless stated.

    Attributes:
        log_probs: log P(class | document), with shape (n_documents, n_classes).
        document_lengths: N, the total count of a document's in-vocabulary terms.
        has_evidence: False where N is 0, or where α = 0 makes every class impossible.
        coverage: The smoothed proportion of in-vocabulary terms; see `compute_coverage`.
        logits: The scores before normalization, with shape (n_documents, n_classes).
    """

    log_probs: Array
    document_lengths: Array
    has_evidence: Array
    coverage: Array
    logits: Array

    @classmethod
    def from_logits(
        cls, logits: Array, document_lengths: Array, oov_counts: Array, log_prior: Array
    ) -> BatchScores:
        """Normalize `logits` by a log-softmax. Without evidence, the posterior is the prior."""
        log_probs, has_evidence = compute_log_posterior(np.ascontiguousarray(logits, np.float64))
        has_evidence &= document_lengths > 0
        if np.count_nonzero(has_evidence) < len(has_evidence):
            prior_logits = np.broadcast_to(log_prior, logits.shape)[~has_evidence]
            log_probs[~has_evidence], _ = compute_log_posterior(prior_logits)
        return cls(
            log_probs=log_probs,
            document_lengths=document_lengths,
            has_evidence=has_evidence,
            coverage=compute_coverage(document_lengths, oov_counts),
            logits=logits,
        )

    @classmethod
    def from_log_odds(
        cls, log_odds: Array, document_lengths: Array, oov_counts: Array, log_prior: Array
    ) -> BatchScores:
        """Normalize one-vs-rest `log_odds` by a log-sigmoid.

        The prior odds are used for a document of length 0, and where α = 0 makes both a label and
        its complement impossible, so that the log odds are NaN.
        """
        no_evidence_mask = np.isnan(log_odds) | (document_lengths == 0)[:, None]
        if no_evidence_mask.any():
            prior_log_odds = log_prior - compute_log(-np.expm1(log_prior))
            log_odds = np.where(no_evidence_mask, prior_log_odds, log_odds)
        # log sigmoid(z) = min(z, 0) − log(1 + exp(−|z|)), which cannot overflow.
        log_probs = np.minimum(log_odds, 0) - compute_log1p(
            np.exp(np.maximum(-np.abs(log_odds), MIN_EXP_ARGUMENT))
        )
        return cls(
            log_probs=log_probs,
            document_lengths=document_lengths,
            has_evidence=~no_evidence_mask.all(axis=1),
            coverage=compute_coverage(document_lengths, oov_counts),
            logits=log_odds,
        )


def compute_coverage(in_vocabulary_counts: Array, oov_counts: Array) -> Array:
    """Return the proportion of each document's terms that are in the vocabulary.

    One in-vocabulary term is added, so that a single unknown name does not make a short document
    look out of distribution.
    """
    smoothed_counts = in_vocabulary_counts + 1.0
    return smoothed_counts / (smoothed_counts + oov_counts)


class Scorer:
    """A thread-safe evaluator of a `ScoringFunction`, with a cache of term weights.

    A term's weights are computed on first use, so start-up time does not grow with the
    vocabulary. The cache is cleared when it is full.
    """

    def __init__(
        self, scoring_function: ScoringFunction, vocabulary_size: int, log_prior: Array
    ) -> None:
        self.scoring_function = scoring_function
        self._log_prior = log_prior
        self._class_count = len(log_prior)
        capacity = min(vocabulary_size, _MAX_CACHE_ELEMENTS // self._class_count)
        # Row 0 is all zeros. It is the row of uncached terms, and of out-of-vocabulary ones, whose
        # id of -1 indexes the last element of `_cache_row_by_term`.
        self._cache = np.zeros((capacity + 1, self._class_count))
        self._cache_row_by_term = np.zeros(vocabulary_size + 1, np.int32)
        self._used_row_count = 1
        self._can_prefetch = (
            capacity == vocabulary_size and self._cache.size <= _MAX_PREFETCH_ELEMENTS
        )
        self._small_miss_count = 0
        self._prefetched_term_count = 0
        self._lock = threading.Lock()

    def compute_scores(
        self, documents: RaggedArray, document_lengths: Array, oov_counts: Array
    ) -> BatchScores:
        """Score `documents`, given each one's counts of terms in and out of the vocabulary."""
        logits = np.zeros((documents.row_count, self._class_count))
        max_entries = _MAX_SLICE_ELEMENTS // self._class_count
        with self._lock, np.errstate(invalid="ignore"):
            for start, chunk in _iter_chunks(documents, max_entries):
                ids, offsets, counts = chunk.to_kernel_arrays(np.float64)
                add_rows(self._load_cache_rows(ids), offsets, counts, self._cache, logits[start:])
            logits *= self.scoring_function.compute_length_scale(document_lengths)[:, None]
            logits += self.scoring_function.intercept
        if self.scoring_function.is_one_vs_rest:
            return BatchScores.from_log_odds(logits, document_lengths, oov_counts, self._log_prior)
        return BatchScores.from_logits(logits, document_lengths, oov_counts, self._log_prior)

    def get_term_weights(self, term_ids: Array, class_indices: Array | None = None) -> Array:
        """Return the weights of `term_ids`, with shape (n_ids, n_classes).

        `class_indices`, of shape (n_ids, k), selects k classes for each term instead.
        """
        chunk_weights = []
        chunk_size = max(_MAX_SLICE_ELEMENTS // self._class_count, 1)
        with self._lock:
            # Empty `term_ids` still form one chunk, which determines the shape of the result.
            for start in range(0, max(len(term_ids), 1), chunk_size):
                chunk = slice(start, start + chunk_size)
                cache_rows = self._load_cache_rows(np.ascontiguousarray(term_ids[chunk], np.int32))
                if class_indices is None:
                    chunk_weights.append(self._cache[cache_rows])
                else:
                    chunk_weights.append(self._cache[cache_rows[:, None], class_indices[chunk]])
        return np.concatenate(chunk_weights)

    def prefetch_weights(self) -> None:
        """Cache the weights of all terms, unless they need too much memory."""
        if self._can_prefetch:
            with self._lock:
                self._fill_cache(find_nonzero(self._cache_row_by_term[:-1] == 0))

    def _load_cache_rows(self, term_ids: Array) -> Array:
        """Cache the int32 `term_ids`, and return their rows. The caller holds the lock."""
        cache_rows, miss_indices = find_cache_rows(term_ids, self._cache_row_by_term)
        if not len(miss_indices):
            return cache_rows
        missing_term_ids = term_ids.take(miss_indices)
        unique_term_ids = sum_by_key(missing_term_ids)[0]
        if self._used_row_count + len(unique_term_ids) > len(self._cache):
            self._cache_row_by_term[:] = 0
            self._used_row_count = 1
            return self._load_cache_rows(term_ids)
        self._fill_cache(self._add_prefetched_terms(unique_term_ids))
        cache_rows[miss_indices] = self._cache_row_by_term.take(missing_term_ids)
        return cache_rows

    def _add_prefetched_terms(self, term_ids: Array) -> Array:
        """Return the sorted, uncached `term_ids` with the next terms to prefetch, if any.

        Computing a few weights costs almost as much as a whole chunk. A process that scores single
        documents therefore computes a chunk at each miss, until all terms are cached.
        """
        chunk_size = _MAX_FILL_ELEMENTS // self._class_count
        if not self._can_prefetch or len(term_ids) > chunk_size:
            return term_ids
        self._small_miss_count += 1
        if self._small_miss_count <= _MISSES_BEFORE_PREFETCH:
            return term_ids
        start = self._prefetched_term_count
        self._prefetched_term_count += chunk_size
        is_uncached = self._cache_row_by_term[:-1][start : start + chunk_size] == 0
        return sum_by_key(np.append(term_ids, start + find_nonzero(is_uncached)))[0]

    def _fill_cache(self, term_ids: Array) -> None:
        """Append the weights of the distinct `term_ids` to the cache, which must have space."""
        chunk_size = max(1, _MAX_FILL_ELEMENTS // self._class_count)
        rows = self._cache[self._used_row_count : self._used_row_count + len(term_ids)]

        def fill_chunk(start: int) -> None:
            chunk = slice(start, start + chunk_size)
            with np.errstate(invalid="ignore"):
                rows[chunk] = self.scoring_function.compute_term_weights(term_ids[chunk])

        map_in_threads(fill_chunk, range(0, len(term_ids), chunk_size))
        self._cache_row_by_term[term_ids] = self._used_row_count + np.arange(len(term_ids))
        self._used_row_count += len(term_ids)


def _iter_chunks(documents: RaggedArray, max_entries: int) -> Iterator[tuple[int, RaggedArray]]:
    """Yield (index of the first document, chunk), with at most `max_entries` entries per chunk.

    A chunk consists of whole documents, or of a part of one longer document.
    """
    if len(documents.ids) <= max_entries:
        yield 0, documents
        return
    for start_row, stop_row in iter_row_ranges(documents.offsets, max_entries):
        rows = documents.slice_rows(start_row, stop_row)
        for start in range(0, len(rows.ids), max_entries):
            offsets = (rows.offsets - start).clip(0, max_entries)
            yield start_row, rows.take_entries(slice(start, start + max_entries), offsets)
