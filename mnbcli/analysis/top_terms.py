"""The statistics of one term, and the most discriminative terms of each class."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mnbcli.features.splitter import to_canonical_text
from mnbcli.features.string_array import StringArray
from mnbcli.features.token_types import get_derived_term_mask
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.model import Model
from mnbcli.model.naive_bayes import compute_log_likelihood
from mnbcli.utils.arrays import Array, compute_row_indices, find_nonzero

_MIN_LIFT = 2
# A term above this frequency in the other classes, such as "the", needs a much higher lift.
_COMMON_TERM_FREQUENCY = 0.01
_MIN_COMMON_TERM_LIFT = 5
_LIFT_PSEUDO_COUNT = 2  # occurrences, distributed like all tokens; keeps the lift finite


class TermStats(NamedTuple):
    """A vocabulary term, with its Naive Bayes parameters by class name."""

    word: str
    counts: dict[str, int]
    probabilities: dict[str, float]  # the smoothed P(term | class)
    log_probs: dict[str, float]  # the natural logarithms of `probabilities`


def get_term_stats(model: Model, query: str) -> TermStats | None:
    """Look up `query` verbatim, in lower case, and as tokenized. Return None if it is absent."""
    verbatim = " ".join(query.replace("\0", " ").split())
    for term in (verbatim, verbatim.lower(), to_canonical_text(query, model.tokenizer_config.spec)):
        if not term:
            continue
        term_ids = model.vocabulary.lookup_ids(StringArray.from_strings([term]))
        if term_ids[0] < 0:
            continue
        label_slice = model.counts.label_slice
        term_counts = model.counts.get_dense_rows(term_ids, int)[0, label_slice]
        class_totals = model.counts.compute_class_totals()[label_slice]
        log_probs = compute_log_likelihood(
            term_counts, class_totals, model.vocabulary_size, model.alpha
        )
        return TermStats(
            word=term,
            counts=model.to_class_dict(term_counts),
            probabilities=model.to_class_dict(np.exp(log_probs)),
            log_probs=model.to_class_dict(log_probs),
        )
    return None


def find_top_terms(counts: CountMatrix, max_terms: int) -> list[list[str]]:
    """Return up to `max_terms` terms per class, by descending log(lift) · log(1 + count).

    Lift alone would favour rare terms, and the count alone would favour stop words.
    """
    matrix = counts.matrix
    term_ids = compute_row_indices(matrix.indptr)
    lifts, has_sufficient_lift = _compute_lifts(counts, term_ids)
    is_derived = get_derived_term_mask(counts.terms).take(term_ids)
    entries = find_nonzero((matrix.data > 1) & has_sufficient_lift & ~is_derived)
    scores = np.log(lifts[entries]) * np.log1p(matrix.data[entries])
    entries = entries.take(np.lexsort((-scores, matrix.indices[entries])))
    class_offsets = matrix.indices[entries].searchsorted(np.arange(len(counts.classes) + 1))
    top_terms = [
        counts.terms.take_strings(term_ids[entries[start:stop][:max_terms]]).to_list()
        for start, stop in pairwise(class_offsets)
    ]
    return top_terms[counts.label_slice]


def _compute_lifts(counts: CountMatrix, term_ids: Array) -> tuple[Array, Array]:
    """Return the lift of each nonzero of `counts`, and whether it reaches the minimum.

    The lift is the term's relative frequency in the class, divided by that in all other classes.
    """
    in_class_counts = counts.matrix.data
    class_totals = counts.compute_class_totals()
    token_count = counts.sum_over_classes(class_totals)
    class_proportions = (class_totals / token_count).take(counts.matrix.indices)
    # Both counts are scaled to the total number of tokens.
    scaled_outside_counts = (
        counts.compute_term_totals().take(term_ids) - in_class_counts
    ) / np.maximum(1 - class_proportions, 1e-9)
    lifts = (in_class_counts / class_proportions + _LIFT_PSEUDO_COUNT) / (
        scaled_outside_counts + _LIFT_PSEUDO_COUNT
    )
    is_common = scaled_outside_counts > _COMMON_TERM_FREQUENCY * token_count
    return lifts, lifts >= np.where(is_common, _MIN_COMMON_TERM_LIFT, _MIN_LIFT)
