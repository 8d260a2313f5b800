"""Near-duplicate detection in linear time, by weighted MinHash and locality-sensitive hashing.

1. Group the documents that have the same number-masked hash, and keep the first of each group.
2. Represent each by its unigrams, weighted by IDF so that a shared footer links no documents.
   Unigrams of only one document, such as names and ids, are dropped.
3. Propose as candidates the pairs that agree in one band of MinHash values.
4. Compute the weighted Jaccard similarity of each candidate pair.
5. Return the connected components of the graph of sufficiently similar pairs.

A group is identified by its root, which is the lowest index among its documents.
"""

from typing import NamedTuple

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.string_array import StringArray
from mnbcli.features.token_types import get_unigram_and_number_masks
from mnbcli.kernels.document_similarity import (
    compute_row_minima,
    find_first_occurrences,
    measure_overlaps,
    merge_components,
)
from mnbcli.kernels.term_selection import count_entries
from mnbcli.model.count_matrix import CLASS_INDEX_BITS
from mnbcli.model.document_sample import DocumentSample
from mnbcli.training.document_terms import find_candidate_terms, select_columns
from mnbcli.training.exact_duplicates import is_heavy_tailed
from mnbcli.utils.arrays import Array, find_nonzero, hash_splitmix64, sum_segments
from mnbcli.utils.parallel.threads import map_id_chunks

# A pair at the minimum similarity agrees in a band with probability 0.9, and almost always in a
# third of all hashes. A pair that is missed can still be connected through its group.
_BAND_COUNT = 8
_HASHES_PER_BAND = 2
_MIN_MATCHING_HASHES = 5
_MIN_JACCARD_SIMILARITY = 0.5  # allows for the few sentences that a reply adds
_MIN_LOOSE_SIMILARITY = 0.35  # sufficient if the group sizes indicate augmented data
# A larger proportion of the documents in one group indicates a chain of pairwise similar texts.
_MAX_LOOSE_GROUP_PROPORTION = 0.1
_MIN_SHARED_UNIGRAM_PROPORTION = 0.6  # of each document's unigrams, including names and ids
# Short texts such as "what is the capital of X" are naturally similar, also to future texts. The
# shared IDF must therefore be at least that of this many unigrams that occur in one document.
_MIN_SHARED_IDF_MULTIPLE = 3


class _WeightedDocuments(NamedTuple):
    """Documents as sets of the unigrams that occur in at least two of them."""

    unigrams: RaggedArray  # the ids index `idf`
    idf: Array  # shape (n_unigrams,)
    idf_totals: Array  # shape (n_documents,)
    lengths: Array  # shape (n_documents,): distinct unigrams, including the dropped ones


class _Edges(NamedTuple):
    """Pairs of document indices."""

    sources: Array
    targets: Array


def find_near_duplicate_groups(sample: DocumentSample, terms: StringArray) -> Array:
    """Return the root of each document's group, shape (n_documents,).

    The term ids of each document must be sorted, distinct and in the vocabulary `terms`.
    """
    document_count = sample.term_counts.row_count
    masked_hash_roots = find_first_occurrences(sample.text_keys >> CLASS_INDEX_BITS)
    representatives = find_nonzero(masked_hash_roots == np.arange(document_count))
    documents = _build_weighted_documents(sample.term_counts, representatives, terms)
    nonempty_rows = find_nonzero(documents.unigrams.lengths > 0)
    if len(nonempty_rows) < 2:
        return masked_hash_roots
    documents = documents._replace(
        unigrams=documents.unigrams.take_rows(nonempty_rows),
        idf_totals=documents.idf_totals[nonempty_rows],
        lengths=documents.lengths[nonempty_rows],
    )
    representatives = representatives[nonempty_rows]
    roots = np.arange(document_count)
    roots[representatives] = representatives[_cluster_documents(documents)]
    return roots[masked_hash_roots]


def _cluster_documents(documents: _WeightedDocuments) -> Array:
    """Return the root of each document, under the strict criterion or else the loose one."""
    document_count = documents.unigrams.row_count
    min_hashes = _compute_min_hashes(documents)
    strict_roots = np.arange(document_count)
    loose_roots = np.arange(document_count)
    # The two 32-bit hashes of a band are one 64-bit key.
    for band_keys in min_hashes.view(np.uint64).T.copy():
        candidates = _find_candidate_pairs(band_keys, min_hashes, strict_roots)
        loose_edges, strict_edges = _filter_similar_pairs(documents, candidates)
        strict_roots = merge_components(strict_roots, *strict_edges)
        loose_roots = merge_components(loose_roots, *loose_edges)

    # Naturally similar texts form groups of very unequal sizes, and future texts will be as
    # similar. Groups of similar sizes are variants of a few originals, however short those are.
    _, group_sizes = np.unique(loose_roots, return_counts=True)
    has_small_groups = 1 < group_sizes.max() <= _MAX_LOOSE_GROUP_PROPORTION * document_count
    if not has_small_groups or is_heavy_tailed(group_sizes):
        return strict_roots
    # Bands of a single hash find the pairs that every wider band missed.
    for single_hash_keys in min_hashes.view(np.uint32).T.astype(np.uint64, order="C"):
        candidates = _find_candidate_pairs(single_hash_keys, min_hashes, loose_roots)
        loose_edges, _ = _filter_similar_pairs(documents, candidates)
        loose_roots = merge_components(loose_roots, *loose_edges)
    return loose_roots


def _find_candidate_pairs(keys: Array, min_hashes: Array, roots: Array) -> _Edges:
    """Pair each document with the first that has its key, unless their `roots` are equal."""
    targets = find_first_occurrences(keys)
    sources = find_nonzero(roots[targets] != roots)
    match_counts = (min_hashes[sources] == min_hashes[targets[sources]]).sum(axis=1)
    sources = sources[match_counts >= _MIN_MATCHING_HASHES]
    return _Edges(sources, targets[sources])


def _build_weighted_documents(
    term_counts: RaggedArray, rows: Array, terms: StringArray
) -> _WeightedDocuments:
    """Reduce the `rows` of `term_counts` to their shared unigrams, and compute the IDF of those."""
    candidate_ids = find_candidate_terms(term_counts, terms.size)
    is_unigram = map_id_chunks(
        lambda term_ids: get_unigram_and_number_masks(terms.take_strings(term_ids))[0],
        candidate_ids,
    )
    unigram_ids = candidate_ids[is_unigram]
    term_sets = term_counts._replace(counts=None)
    unigrams = select_columns(term_sets, unigram_ids, terms.size).take_rows(rows)
    document_frequencies = count_entries(unigrams.ids, len(unigram_ids))
    shared_ids = find_nonzero(document_frequencies > 1)
    shared_unigrams = select_columns(unigrams, shared_ids, len(unigram_ids))
    idf = np.log((unigrams.row_count + 1) / document_frequencies.take(shared_ids))
    idf_totals = sum_segments(idf.take(shared_unigrams.ids), shared_unigrams.offsets)
    return _WeightedDocuments(shared_unigrams, idf, idf_totals, unigrams.lengths)


def _compute_min_hashes(documents: _WeightedDocuments) -> Array:
    """Return the weighted MinHash signatures, shape (n_documents, n_hashes).

    Each unigram draws an exponential variate with its IDF as the rate, and a document takes the
    minimum. Two documents then agree with a probability equal to their weighted Jaccard similarity.
    """
    unigram_ids = np.arange(len(documents.idf), dtype=np.uint64)
    variates = np.empty((len(unigram_ids), _BAND_COUNT * _HASHES_PER_BAND), np.float32)
    for hash_index in range(variates.shape[1]):
        seed = (hash_index + 1) << 32
        random_bits = hash_splitmix64(unigram_ids + seed) >> 12
        uniform = (random_bits + 0.5) / 2**52
        variates[:, hash_index] = -np.log(uniform) / documents.idf
    return compute_row_minima(documents.unigrams.ids, documents.unigrams.offsets, variates)


def _filter_similar_pairs(documents: _WeightedDocuments, pairs: _Edges) -> tuple[_Edges, _Edges]:
    """Return the `pairs` that meet the loose criterion, and those that meet the strict one."""
    unigrams = documents.unigrams
    shared_counts, shared_idf = measure_overlaps(
        pairs.sources, pairs.targets, unigrams.ids, unigrams.offsets, documents.idf
    )
    total_idf = documents.idf_totals[pairs.sources] + documents.idf_totals[pairs.targets]
    similarity = shared_idf / (total_idf - shared_idf)
    max_lengths = np.maximum(documents.lengths[pairs.sources], documents.lengths[pairs.targets])
    is_loose_match = similarity >= _MIN_LOOSE_SIMILARITY
    is_strict_match = (
        (similarity >= _MIN_JACCARD_SIMILARITY)
        & (shared_counts >= _MIN_SHARED_UNIGRAM_PROPORTION * max_lengths)
        & (shared_idf >= _MIN_SHARED_IDF_MULTIPLE * np.log(documents.unigrams.row_count))
    )
    return (
        _Edges(pairs.sources[is_loose_match], pairs.targets[is_loose_match]),
        _Edges(pairs.sources[is_strict_match], pairs.targets[is_strict_match]),
    )
