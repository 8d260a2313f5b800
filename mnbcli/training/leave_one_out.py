"""Leave-one-group-out scoring by subtracting counts, which is equivalent to retraining.

A document is held out together with its near-duplicates, whatever their labels, because they would
leak its label. Most of them are not in the sample, so their counts are estimated from those that
are (see `mnbcli.training.group_estimates`). For a document whose group has m rows in class y:

    remaining count(term, y) = count(term, y) - m · mean count of the term in the group

1. `build_holdout_set` computes each document's remaining vocabulary and class totals.
2. `build_log_likelihood_function` sums the log of the remaining counts of its terms.
3. `HoldoutScores` holds the resulting logits, which are the input of calibration.

`multilabel_holdout.py` replaces step 2 for a multi-label model.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.kernels.sparse_products import subtract_at_pairs, sum_sparse_rows
from mnbcli.kernels.term_selection import find_remaining_entries, sum_matrix_rows
from mnbcli.model.count_matrix import CountMatrix, encode_term_class_keys
from mnbcli.model.naive_bayes import compute_log_denominator
from mnbcli.model.sparse import get_entry_indices, get_sparse_rows, replace_data
from mnbcli.training.document_terms import TermOccurrences, cast_counts
from mnbcli.training.group_estimates import round_up_counts
from mnbcli.training.validation_set import ValidationSet
from mnbcli.utils.arrays import (
    Array,
    compute_log,
    find_nonzero,
    find_run_offsets,
    iter_row_ranges,
    sum_by_key,
)
from mnbcli.utils.parallel.threads import map_in_threads


class HoldoutSet(NamedTuple):
    """Each validation document, and the totals of the model without its group."""

    term_counts: RaggedArray  # only the terms that remain in the vocabulary
    group_mean_counts: RaggedArray  # the mean count of those terms per row of the group
    oov_counts: Array  # (n_documents,): the number of other tokens
    labels: Array  # (n_documents,)
    held_out_class_counts: Array  # (n_documents, n_classes): the rows removed
    class_token_counts: Array  # (n_documents, n_classes): the tokens remaining
    class_document_counts: Array  # (n_documents, n_classes): the documents remaining
    vocabulary_sizes: Array  # (n_documents,): the terms remaining

    def slice_rows(self, start: int, stop: int) -> HoldoutSet:
        """Return the documents from `start` to `stop`."""
        return HoldoutSet(
            term_counts=self.term_counts.slice_rows(start, stop),
            group_mean_counts=self.group_mean_counts.slice_rows(start, stop),
            oov_counts=self.oov_counts[start:stop],
            labels=self.labels[start:stop],
            held_out_class_counts=self.held_out_class_counts[start:stop],
            class_token_counts=self.class_token_counts[start:stop],
            class_document_counts=self.class_document_counts[start:stop],
            vocabulary_sizes=self.vocabulary_sizes[start:stop],
        )


class HoldoutScores(NamedTuple):
    """The scores of documents under a model that was not trained on them."""

    # (n_documents, n_classes): logits under the empirical prior, or each label's log odds.
    logits: Array
    document_lengths: Array  # (n_documents,): in-vocabulary tokens
    oov_counts: Array  # (n_documents,)
    # (n_documents, n_classes): the documents remaining; if multi-label, whether any remain.
    class_document_counts: Array

    @classmethod
    def from_logits(cls, logits: Array, holdout: HoldoutSet) -> Self:
        """Build the scores of a single-label model."""
        return cls(
            logits=logits,
            document_lengths=holdout.term_counts.count_in_vocabulary(),
            oov_counts=holdout.oov_counts,
            class_document_counts=holdout.class_document_counts,
        )


class _TermPartition(NamedTuple):
    """The terms of each document that remain in the vocabulary without its group, and the rest."""

    retained: RaggedArray
    group_mean_counts: RaggedArray  # of the retained terms
    dropped: RaggedArray
    dropped_class_totals: Array  # (n_documents, n_classes): the model's counts of those terms


def build_holdout_set(
    counts: CountMatrix, validation_set: ValidationSet, min_count: int = 1
) -> HoldoutSet:
    """Hold out each document's group. A term with fewer than `min_count` remaining becomes OOV."""
    held_out_class_counts = validation_set.held_out_class_counts
    partition = _partition_terms(counts, validation_set, min_count)
    mean_lengths = partition.group_mean_counts.count_in_vocabulary()
    class_token_counts = (
        counts.compute_class_totals() - held_out_class_counts * mean_lengths[:, None]
    )
    class_token_counts -= partition.dropped_class_totals
    class_document_counts = (counts.class_counts - held_out_class_counts).clip(0)
    # If no document remains, the vocabulary is empty too, and the prior is arbitrary.
    class_document_counts[~class_document_counts.any(axis=1)] = 1
    return HoldoutSet(
        term_counts=partition.retained,
        group_mean_counts=partition.group_mean_counts,
        oov_counts=validation_set.oov_counts + partition.dropped.count_in_vocabulary(),
        labels=validation_set.documents.labels,
        held_out_class_counts=held_out_class_counts,
        class_token_counts=class_token_counts.clip(0),
        class_document_counts=class_document_counts,
        vocabulary_sizes=counts.terms.size - partition.dropped.lengths,
    )


def _partition_terms(
    counts: CountMatrix, validation_set: ValidationSet, min_count: int
) -> _TermPartition:
    """Partition each document's terms by whether at least `min_count` occurrences remain."""
    term_totals = counts.compute_term_totals().astype(np.intp, copy=False)
    group_sizes = counts.sum_over_classes(validation_set.held_out_class_counts).astype(np.float64)
    term_counts = validation_set.documents.term_counts
    matrix = counts.matrix

    def partition_chunk(row_range: tuple[int, int]) -> _TermPartition:
        chunk = term_counts.slice_rows(*row_range)
        chunk = chunk._replace(ids=chunk.ids.astype(np.int32, copy=False))
        mean_counts = validation_set.group_mean_counts.slice_rows(*row_range).counts
        is_retained = find_remaining_entries(
            chunk.ids,
            chunk.offsets,
            cast_counts(mean_counts, np.float64),
            group_sizes[slice(*row_range)],
            term_totals,
            min_count - 0.5,
        )
        dropped = chunk.filter_entries(~is_retained)
        retained_entries = find_nonzero(is_retained)
        retained = chunk.take_entries(retained_entries, chunk.offsets - dropped.offsets)
        retained_means = None if mean_counts is None else mean_counts.take(retained_entries)
        dropped_class_totals = sum_matrix_rows(
            matrix.data,
            matrix.indices,
            matrix.indptr,
            dropped.ids,
            dropped.offsets,
            matrix.shape[1],
        )
        return _TermPartition(
            retained, retained._replace(counts=retained_means), dropped, dropped_class_totals
        )

    chunks = map_in_threads(partition_chunk, term_counts.get_chunk_ranges())
    retained = RaggedArray.concatenate_rows([chunk.retained for chunk in chunks])
    dropped = RaggedArray.concatenate_rows([chunk.dropped for chunk in chunks])
    dropped_class_totals = np.concatenate([chunk.dropped_class_totals for chunk in chunks])
    mean_count_chunks = [
        means for chunk in chunks if (means := chunk.group_mean_counts.counts) is not None
    ]
    del chunks
    mean_counts = np.concatenate(mean_count_chunks) if mean_count_chunks else None
    return _TermPartition(
        retained, retained._replace(counts=mean_counts), dropped, dropped_class_totals
    )


def subtract_validation_set(counts: CountMatrix, validation_set: ValidationSet) -> CountMatrix:
    """Return `counts` without these documents and their duplicates. All ids are preserved."""
    documents = validation_set.documents.term_counts
    labels = validation_set.documents.labels
    removed_rows = validation_set.removed_row_counts
    term_ids = find_nonzero(documents.get_used_id_mask(counts.terms.size))
    # Sparse subtraction would drop the entries that reach zero, which mark a term as known.
    entry_indices, entry_counts = get_entry_indices(counts.matrix, term_ids)
    entry_keys = encode_term_class_keys(
        term_ids.repeat(entry_counts), counts.matrix.indices.take(entry_indices)
    )
    removed_keys, removed_counts = sum_by_key(
        encode_term_class_keys(documents.ids, labels.repeat(documents.lengths)),
        round_up_counts(documents.values * removed_rows.repeat(documents.lengths)).astype(np.intp),
    )
    is_changed = removed_counts > 0
    changed_indices = entry_indices.take(entry_keys.searchsorted(removed_keys[is_changed]))
    data = counts.matrix.data.copy()
    data[changed_indices] = (data.take(changed_indices) - removed_counts[is_changed]).clip(0)
    class_counts = counts.class_counts - np.bincount(labels, removed_rows, len(counts.classes))
    return counts._replace(
        matrix=replace_data(counts.matrix, data),
        class_counts=class_counts.round().astype(np.intp).clip(0),
    )


def build_log_likelihood_function(
    counts: CountMatrix, holdout: HoldoutSet, max_elements: int
) -> Callable[[float], Array]:
    """Return a function from α to the held-out log P(x | y), shape (n_documents, n_classes).

    The multinomial coefficient is omitted. `max_elements` bounds nonzeros × classes per chunk.
    """
    max_nonzeros = max_elements // len(counts.classes)
    row_ranges = list(iter_row_ranges(holdout.term_counts.offsets, max_nonzeros))
    # A single chunk, which is the common case, is prepared once for all values of α.
    if len(row_ranges) == 1:
        return _prepare_log_likelihoods(counts, holdout)
    return lambda alpha: np.concatenate(
        [
            _prepare_log_likelihoods(counts, holdout.slice_rows(*row_range))(alpha)
            for row_range in row_ranges
        ]
    )


def _prepare_log_likelihoods(counts: CountMatrix, holdout: HoldoutSet) -> Callable[[float], Array]:
    """Look up the counts of the terms of `holdout`, and return the function of α that uses them.

    All documents share a sparse table of the full counts. A document differs from the table only
    in the classes of its group, whose sums are computed separately.
    """
    shape = holdout.held_out_class_counts.shape
    occurrences = TermOccurrences(holdout.term_counts)
    term_offsets = find_run_offsets(occurrences.term_ids)
    term_counts = occurrences.sort_counts(holdout.term_counts.counts)
    table = get_sparse_rows(counts.matrix, occurrences.term_ids.take(term_offsets[:-1]))

    def sum_table_values(values: Array) -> Array:
        return sum_sparse_rows(
            occurrences.documents,
            term_offsets,
            term_counts,
            table.ids,
            table.offsets,
            values,
            *shape,
        )

    document_lengths = holdout.term_counts.count_in_vocabulary()[:, None]

    pair_documents, pair_classes = holdout.held_out_class_counts.nonzero()
    entries, pairs, remaining_counts = subtract_at_pairs(
        occurrences.documents,
        term_offsets,
        occurrences.sort_counts(holdout.group_mean_counts.counts),
        *table,
        pair_classes.copy(),
        pair_documents.searchsorted(np.arange(shape[0] + 1)),
        holdout.held_out_class_counts[pair_documents, pair_classes].astype(np.float64),
        shape[1],
    )
    pair_term_counts = 1 if term_counts is None else term_counts.take(entries)

    def compute_log_likelihoods(alpha: float) -> Array:
        if alpha > 0:
            # Relative to log α, a count of 0 contributes nothing.
            log_numerators = sum_table_values(np.log(table.values + alpha) - np.log(alpha))
            log_numerators += document_lengths * np.log(alpha)
        else:
            log_numerators = sum_table_values(compute_log(table.values))
            seen_token_counts = sum_table_values(np.ones(len(table.ids)))
            log_numerators[seen_token_counts < document_lengths] = -np.inf
        log_numerators[pair_documents, pair_classes] = np.bincount(
            pairs, compute_log(remaining_counts + alpha) * pair_term_counts, len(pair_documents)
        )
        log_denominators = compute_log_denominator(
            holdout.class_token_counts, holdout.vocabulary_sizes[:, None], alpha
        )
        return log_numerators - document_lengths * log_denominators

    return compute_log_likelihoods
