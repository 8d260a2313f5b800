"""Drift statistics of a prediction run: class prevalence, statuses and out-of-vocabulary words."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mnbcli.analysis.prevalence_accumulator import BatchTotals, PrevalenceAccumulator
from mnbcli.features.string_array import StringArray
from mnbcli.features.token_types import get_unigram_and_number_masks
from mnbcli.features.vocabulary import OOV_ID, Vocabulary
from mnbcli.model.decision import STATUS_NAMES, BatchPredictions
from mnbcli.model.model import Model
from mnbcli.utils.arrays import Array, find_nonzero

# The counter is pruned to this many tokens whenever it has twice as many.
_RETAINED_OOV_TOKENS = 5_000
_MAX_OOV_TOKENS_PER_BATCH = 200
# The characters of unsegmented scripts have three or more bytes in UTF-8.
_MIN_THREE_BYTE_LEAD = 0xE0


class BatchDriftStats(NamedTuple):
    """The drift statistics of one batch."""

    batch_totals: BatchTotals
    status_counts: Array  # indexed like STATUS_NAMES
    token_count: int
    oov_count: int  # the number of those tokens that are out of vocabulary
    oov_token_counts: dict[str, int]  # only the most frequent


@dataclass
class DriftAccumulator:
    """The sum of the `BatchDriftStats` of a run. `oov_token_counts` is approximate."""

    prevalence: PrevalenceAccumulator = field(default_factory=PrevalenceAccumulator)
    status_counts: Array = field(default_factory=lambda: np.zeros(len(STATUS_NAMES), np.intp))
    token_count: int = 0
    oov_count: int = 0
    oov_token_counts: Counter[str] = field(default_factory=Counter)

    def add_batch(self, stats: BatchDriftStats) -> None:
        """Add the statistics of one batch."""
        self.prevalence.add_batch(stats.batch_totals)
        self.status_counts = self.status_counts + stats.status_counts
        self.token_count += stats.token_count
        self.oov_count += stats.oov_count
        self.oov_token_counts.update(stats.oov_token_counts)
        if len(self.oov_token_counts) > 2 * _RETAINED_OOV_TOKENS:
            most_frequent = self.oov_token_counts.most_common(_RETAINED_OOV_TOKENS)
            self.oov_token_counts = Counter(dict(most_frequent))

    def get_top_oov_tokens(self, max_tokens: int) -> list[tuple[str, int]]:
        """Return the most frequent (token, count) pairs, with ties in sorted order."""
        ranked = sorted(self.oov_token_counts.items(), key=lambda item: (-item[1], item[0]))
        return ranked[:max_tokens]


class OovTracker:
    """A vocabulary lookup for the tokenizer that records the OOV tokens of one batch."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._oov_vocabulary = Vocabulary()
        self._oov_ids_by_lookup: list[Array] = []
        self._token_count = 0

    def lookup_ids(self, terms: StringArray) -> Array:
        """Return the model's ids of `terms`. The first call must be the one for unigrams."""
        term_ids = self._model.vocabulary.lookup_ids(terms)
        oov_terms = terms.take_strings(find_nonzero(term_ids == OOV_ID))
        if self._oov_ids_by_lookup:
            # A longer n-gram counts as a word only in an unsegmented script.
            lead_bytes = oov_terms.buffer.take(oov_terms.starts)
            oov_terms = oov_terms.take_strings(find_nonzero(lead_bytes >= _MIN_THREE_BYTE_LEAD))
        else:
            self._token_count = terms.size
        self._oov_ids_by_lookup.append(self._oov_vocabulary.add_terms(oov_terms))
        return term_ids

    def summarize_batch(
        self, predictions: BatchPredictions, totals: BatchTotals
    ) -> BatchDriftStats:
        """Return the statistics of the batch. Numbers are excluded from the listed OOV tokens."""
        oov_terms = self._oov_vocabulary.terms
        counts = np.bincount(np.concatenate(self._oov_ids_by_lookup))
        if oov_terms.size:
            is_unigram, is_number = get_unigram_and_number_masks(oov_terms)
            counts[~is_unigram | is_number] = 0
        top_count = min(_MAX_OOV_TOKENS_PER_BATCH, np.count_nonzero(counts))
        top_ids = (-counts).argsort(kind="stable")[:top_count]
        top_tokens = oov_terms.take_strings(top_ids).to_list()
        return BatchDriftStats(
            batch_totals=totals,
            status_counts=np.bincount(predictions.statuses, minlength=len(STATUS_NAMES)),
            token_count=self._token_count,
            oov_count=len(self._oov_ids_by_lookup[0]),
            oov_token_counts=dict(zip(top_tokens, counts.take(top_ids).tolist(), strict=True)),
        )
