"""The leave-one-out features of a tuned multiclass model: its design matrix and its logits.

A document's features are transforms of its terms' class counts, computed after subtracting the
document and its near-duplicates from those counts.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.kernels.remaining_counts import compute_remaining_counts
from mnbcli.kernels.sparse_products import (
    sum_sparse_rows,
    sum_sparse_rows_by_group,
    write_centred_sums,
)
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.linear import (
    TERM_GROUP_COUNT,
    TRANSFORM_COUNT,
    LinearModel,
    TermFeatures,
    TermGroups,
    compute_class_balance_factors,
    compute_length_scale,
)
from mnbcli.training.document_terms import TermOccurrences
from mnbcli.training.leave_one_out import HoldoutSet
from mnbcli.utils.arrays import Array, compute_offsets, find_nonzero, iter_row_ranges, sum_segments
from mnbcli.utils.parallel.threads import map_in_threads

_COEFFICIENT_COUNT = TERM_GROUP_COUNT * TRANSFORM_COUNT
# There are few coefficients, so a prefix of the sample within these limits suffices to fit them.
_MAX_DESIGN_DOCUMENTS = 10_000
_MAX_DESIGN_SCORES = 300_000  # documents × classes
_MAX_DESIGN_NONZEROS = 2_000_000
_MAX_DESIGN_ELEMENTS = 30_000_000  # nonzeros × classes
# The size of a chunk of documents that share one table of features. These bound the memory.
_CHUNK_NONZEROS = 2**19
_SCORING_CHUNK_ELEMENTS = 2**22  # nonzeros × classes
_DESIGN_CHUNK_ELEMENTS = 2**20


class _RemovalPatterns(NamedTuple):
    """The distinct rows of `HoldoutSet.held_out_class_counts`, and the totals without them."""

    pattern_ids: Array  # (n_documents,)
    removed_row_counts: Array  # (n_patterns, n_classes)
    balance_factors: Array  # (n_patterns, n_classes): from the mean class totals of its documents
    document_counts: Array  # (n_patterns,): the documents remaining


class _Chunk(NamedTuple):
    """Some held-out documents, and a table of the features of their terms.

    Occurrences of a term share a table row if they subtract the same counts from it.
    """

    occurrences: RaggedArray  # the documents of each table row, with their term counts
    term_ids: Array  # of each table row
    features: TermFeatures  # of each table row


def _find_removal_patterns(holdout: HoldoutSet) -> _RemovalPatterns:
    """Group the documents of `holdout` by the number of rows that they remove from each class."""
    held_out_class_counts = np.ascontiguousarray(holdout.held_out_class_counts)
    pattern_bytes = held_out_class_counts.view(f"V{held_out_class_counts.strides[0]}").ravel()
    _, first_indices, pattern_ids, pattern_sizes = np.unique(
        pattern_bytes, return_index=True, return_inverse=True, return_counts=True
    )
    class_totals = sum_segments(
        holdout.class_token_counts[pattern_ids.argsort(kind="stable")],
        compute_offsets(pattern_sizes),
    )
    return _RemovalPatterns(
        pattern_ids=pattern_ids,
        removed_row_counts=held_out_class_counts[first_indices].astype(np.float64),
        balance_factors=compute_class_balance_factors(class_totals / pattern_sizes[:, None]),
        document_counts=holdout.class_document_counts[first_indices].sum(axis=1),
    )


def _build_chunk(
    counts: CountMatrix,
    holdout: HoldoutSet,
    patterns: _RemovalPatterns,
    rows: Array,
    token_types: Array,
    alpha: float,
) -> _Chunk:
    """Return the features of the documents at `rows`, which are sorted by removal pattern."""
    documents = holdout.term_counts.take_rows(rows)
    occurrences = TermOccurrences(documents)
    pattern_ids = patterns.pattern_ids.take(rows).take(occurrences.documents)
    mean_counts = occurrences.sort_counts(holdout.group_mean_counts.take_rows(rows).values)
    assert mean_counts is not None
    is_boundary = np.zeros(len(pattern_ids) + 1, bool)
    is_boundary[[0, -1]] = True
    for keys in (occurrences.term_ids, pattern_ids, mean_counts):
        is_boundary[1:-1] |= keys[1:] != keys[:-1]
    row_offsets = find_nonzero(is_boundary)
    row_starts = row_offsets[:-1]

    term_ids = occurrences.term_ids.take(row_starts)
    pattern_ids = pattern_ids.take(row_starts)
    classes, offsets, balanced_counts, term_totals = compute_remaining_counts(
        counts.matrix.data,
        counts.matrix.indices,
        counts.matrix.indptr,
        term_ids,
        pattern_ids,
        mean_counts.take(row_starts),
        patterns.removed_row_counts,
        patterns.balance_factors,
    )
    groups = TermGroups.from_frequencies(
        term_totals, token_types.take(term_ids), patterns.document_counts.take(pattern_ids)
    )
    term_counts = occurrences.sort_counts(documents.counts)
    return _Chunk(
        occurrences=RaggedArray(occurrences.documents, row_offsets, term_counts),
        term_ids=term_ids,
        features=TermFeatures(RaggedArray(classes, offsets, balanced_counts), groups, alpha),
    )


def _process_chunks(
    process_chunk: Callable[[Array, _Chunk], None],
    counts: CountMatrix,
    holdout: HoldoutSet,
    token_types: Array,
    alpha: float,
    max_elements: int,
) -> None:
    """Call `process_chunk` in threads, with each chunk's rows in `holdout` and its features."""
    patterns = _find_removal_patterns(holdout)
    order = patterns.pattern_ids.argsort(kind="stable")

    def process_range(row_range: tuple[int, int]) -> None:
        rows = order[slice(*row_range)]
        process_chunk(rows, _build_chunk(counts, holdout, patterns, rows, token_types, alpha))

    max_nonzeros = min(max_elements // len(counts.classes), _CHUNK_NONZEROS)
    sorted_offsets = compute_offsets(holdout.term_counts.lengths.take(order))
    map_in_threads(process_range, iter_row_ranges(sorted_offsets, max_nonzeros))


def build_design_matrix(
    counts: CountMatrix, holdout: HoldoutSet, max_documents: int, token_types: Array, alpha: float
) -> Array:
    """Return the (n_documents, n_classes, n_coefficients) design matrix of a prefix of `holdout`.

    An element is the length-scaled sum of one transform over a document's terms in one term group,
    centred over the classes.
    """
    class_count = len(counts.classes)
    offsets = holdout.term_counts.offsets
    max_nonzeros = min(_MAX_DESIGN_ELEMENTS // class_count, _MAX_DESIGN_NONZEROS)
    document_count = min(
        int(offsets.searchsorted(max_nonzeros)),
        max_documents,
        _MAX_DESIGN_SCORES // class_count,
        _MAX_DESIGN_DOCUMENTS,
        holdout.term_counts.row_count,
    )
    prefix = holdout.slice_rows(0, document_count)
    length_scales = compute_length_scale(prefix.term_counts.count_in_vocabulary())
    design = np.empty((document_count, class_count, _COEFFICIENT_COUNT), np.float32)

    def sum_transforms(rows: Array, chunk: _Chunk) -> None:
        table = chunk.features.balanced_counts
        sums = sum_sparse_rows_by_group(
            *chunk.occurrences,
            table.ids,
            table.offsets,
            chunk.features.compute_transforms(),
            *chunk.features.groups,
            len(rows),
            class_count,
            TERM_GROUP_COUNT,
        )
        write_centred_sums(sums, length_scales.take(rows), design, rows)

    _process_chunks(sum_transforms, counts, prefix, token_types, alpha, _DESIGN_CHUNK_ELEMENTS)
    return design


def compute_holdout_logits(
    counts: CountMatrix, holdout: HoldoutSet, token_types: Array, weights: LinearModel
) -> Array:
    """Return the (n_documents, n_classes) leave-one-out logits of `holdout` under `weights`."""
    class_count = len(counts.classes)
    look_up_term_weights = weights.term_weights.build_lookup(class_count)
    logits = np.empty((holdout.term_counts.row_count, class_count))

    def sum_weights(rows: Array, chunk: _Chunk) -> None:
        term_weights = None
        if weights.term_weights.terms.size:
            term_weights = look_up_term_weights(counts.terms.take_strings(chunk.term_ids))
        table = chunk.features.balanced_counts
        values = chunk.features.compute_weights(weights.coefficients, term_weights)
        logits[rows] = sum_sparse_rows(
            *chunk.occurrences, table.ids, table.offsets, values, len(rows), class_count
        )

    _process_chunks(
        sum_weights, counts, holdout, token_types, weights.alpha, _SCORING_CHUNK_ELEMENTS
    )
    logits *= compute_length_scale(holdout.term_counts.count_in_vocabulary())[:, None]
    logits += weights.bias
    return logits
