"""Active learning: selection of the documents to label next.

Seven of every eight queries come from representative uncertainty sampling: each is similar to many
uncertain documents, and dissimilar to the labelled ones. The other comes from novelty sampling: it
has frequent terms that no labelled document has, which discovers new classes.
"""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from mnbcli.features.labels import UNLABELLED_ID
from mnbcli.semi_supervised.clustering import compute_lsa_embeddings
from mnbcli.semi_supervised.em import compute_margins
from mnbcli.semi_supervised.embeddings import Embeddings
from mnbcli.semi_supervised.tfidf import TfIdfMatrix
from mnbcli.utils.arrays import Array, find_nonzero, sum_segments

_CYCLE_LENGTH = 8
_NOVELTY_POSITION = 3  # the index of the novelty query in each cycle
# These bound the time of the greedy searches.
_MAX_GREEDY_SELECTIONS = 500
_MAX_NOVELTY_CANDIDATES = 2_000
_MAX_UNCERTAINTY_CANDIDATES = 1_500  # their similarities are computed pairwise
_NOVELTY_DECAY = 0.2  # multiplies a term's novelty for each labelled document that has the term
# On splits of eleven training files, the cube of the rank was better than the rank or a constant.
_UNCERTAINTY_RANK_EXPONENT = 3


def select_query_rows(
    tfidf: TfIdfMatrix,
    embeddings: Embeddings | None,
    labels: Array,
    probabilities: Array | None,
    candidate_rows: Array,
    query_count: int,
) -> list[int]:
    """Return up to `query_count` of `candidate_rows`, which must be in random order.

    Without (n_documents, n_classes) `probabilities`, all queries come from novelty sampling.
    """
    novelty_order = _iter_novel_rows(tfidf, labels, candidate_rows[:_MAX_NOVELTY_CANDIDATES])
    novel_rows = chain(islice(novelty_order, _MAX_GREEDY_SELECTIONS), candidate_rows.tolist())
    uncertain_rows: Iterator[int] = novel_rows
    if probabilities is not None and len(candidate_rows):
        uncertain_rows = _iter_uncertain_rows(
            tfidf, embeddings, labels, probabilities, candidate_rows
        )
    selected_rows: dict[int, None] = {}  # an ordered set
    for position in range(min(query_count, len(candidate_rows))):
        rows = novel_rows if position % _CYCLE_LENGTH == _NOVELTY_POSITION else uncertain_rows
        selected_rows[next(row for row in rows if row not in selected_rows)] = None
    return list(selected_rows)


def _iter_uncertain_rows(
    tfidf: TfIdfMatrix,
    embeddings: Embeddings | None,
    labels: Array,
    probabilities: Array,
    candidate_rows: Array,
) -> Iterator[int]:
    """Yield rows by greedy facility location, and then all candidates by ascending margin.

    The objective is the sum over candidates of uncertainty × similarity to the nearest labelled or
    selected document.
    """
    rows = candidate_rows[:_MAX_UNCERTAINTY_CANDIDATES]
    row_count = len(rows)
    labelled_rows = find_nonzero(labels != UNLABELLED_ID)[:_MAX_UNCERTAINTY_CANDIDATES]
    compared_rows = np.append(rows, labelled_rows)
    if embeddings:
        vectors = embeddings.vectors[compared_rows]
    else:
        term_ids, compact_rows = tfidf.rows.take_rows(compared_rows).compact_ids()
        compact_tfidf = TfIdfMatrix(compact_rows, len(term_ids))
        vectors = compute_lsa_embeddings(compact_tfidf, probabilities.shape[1]).vectors
    similarities = vectors[:row_count] @ vectors.T
    nearest_similarities = similarities[:, row_count:].max(axis=1).clip(0)
    similarities = similarities[:, :row_count]
    uncertainty_ranks = (-compute_margins(probabilities[rows])).argsort().argsort()
    uncertainties = (uncertainty_ranks / row_count).astype(np.float32) ** _UNCERTAINTY_RANK_EXPONENT
    is_available = np.ones(row_count, bool)
    for _ in range(min(row_count, _MAX_GREEDY_SELECTIONS)):
        gains = (similarities - nearest_similarities).clip(0) @ uncertainties
        best_index = int(np.where(is_available, gains, -1).argmax())
        is_available[best_index] = False
        nearest_similarities = np.maximum(nearest_similarities, similarities[best_index])
        yield int(rows[best_index])
    margin_order = compute_margins(probabilities[candidate_rows]).argsort(kind="stable")
    yield from candidate_rows[margin_order].tolist()


def _iter_novel_rows(tfidf: TfIdfMatrix, labels: Array, rows: Array) -> Iterator[int]:
    """Yield `rows` greedily by the weighted mean novelty of their terms.

    A term's novelty is the square root of its TF-IDF sum over all documents, decayed for each
    labelled or selected document that has it.
    """
    vectors = tfidf.rows
    candidates = vectors.take_rows(rows)
    labelled_frequencies = np.bincount(
        vectors.take_rows(find_nonzero(labels != UNLABELLED_ID)).ids, minlength=tfidf.term_count
    )
    term_sums = np.bincount(vectors.ids, vectors.values, tfidf.term_count)
    novelty = np.sqrt(term_sums) * _NOVELTY_DECAY**labelled_frequencies
    is_available = np.ones(len(rows), bool)
    while is_available.any():
        gains = sum_segments(
            novelty.take(candidates.ids) * candidates.values**2, candidates.offsets
        )
        best_index = int(np.where(is_available, gains, -1).argmax())
        is_available[best_index] = False
        novelty[candidates.slice_rows(best_index, best_index + 1).ids] *= _NOVELTY_DECAY
        yield int(rows[best_index])
