"""Leave-one-group-out scoring of multi-label documents, in batches (see `leave_one_out.py`).

Class 0 of the counts is the total over all documents, so label i is class i + 1.
"""

from collections.abc import Callable, Iterator
from copy import replace
from functools import partial

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.kernels.inverted_index import assign_rows, build_postings
from mnbcli.kernels.label_cells import FEATURE_COUNT, CellIndex
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.linear import TERM_GROUP_COUNT, TermGroups
from mnbcli.model.multilabel.linear import MULTI_LABEL_COEFFICIENT_COUNT
from mnbcli.training.group_estimates import round_up_counts
from mnbcli.training.leave_one_out import HoldoutScores, HoldoutSet, build_holdout_set
from mnbcli.training.validation_set import ValidationSet
from mnbcli.utils.arrays import Array, find_nonzero, iter_row_ranges
from mnbcli.utils.parallel.threads import map_in_threads

# (remaining counts, rows of `MultiLabelBatch.term_ids`, class indices) -> the values of each. The
# result for a count of 0 must not depend on the class.
type CellFunction[Result] = Callable[[Array, Array, Array], Result]
# These bound the memory of a batch.
_MAX_BATCH_SCORES = 2**21  # documents × classes
_MAX_BATCH_NONZEROS = 2**20
_MAX_BATCH_ELEMENTS = 2**27  # nonzeros × classes
# A batch consists of whole blocks of documents.
_MAX_BLOCK_ELEMENTS = 2**22  # nonzeros × classes
_CELLS_PER_CHUNK = 2**15  # so that the temporary arrays of a `CellFunction` stay in the CPU cache


class MultiLabelBatch:
    """The remaining counts of the terms of some held-out documents.

    The documents share a sparse table of the full counts, and differ from it only in the labels of
    their groups. There, a label's counts are rescaled to its full document count. Otherwise they
    would be slightly lower exactly where the label is true, which would leak the target to the
    per-label fits.

    Attributes:
        holdout: The documents, and the totals that remain without each.
        document_lengths: The number of in-vocabulary tokens of each document.
        term_ids: The term of each row of the table. A term has a row per distinct removed count.
        term_totals: The remaining count of each row over all documents.
    """

    def __init__(self, counts: CountMatrix, holdout: HoldoutSet) -> None:
        documents = holdout.term_counts
        mean_counts = holdout.group_mean_counts.values.astype(np.float32)
        group_sizes = holdout.held_out_class_counts[:, 0].astype(float)
        entry_rows, self.term_ids, removed_counts = assign_rows(
            documents.ids, documents.offsets, mean_counts, group_sizes, counts.terms.size
        )
        postings = build_postings(
            entry_rows,
            documents.offsets,
            documents.values.astype(np.float32),
            mean_counts,
            len(self.term_ids),
        )
        del entry_rows, mean_counts
        table = counts.matrix[self.term_ids]
        term_totals = table.data.take(table.indptr[:-1]) - removed_counts
        self.term_totals = term_totals.clip(0).astype(np.float32)
        self.holdout = holdout
        self.document_lengths = documents.count_in_vocabulary()

        pair_documents, pair_labels = np.divmod(
            find_nonzero(holdout.held_out_class_counts[:, 1:].ravel() > 0), len(counts.classes) - 1
        )
        pair_classes = pair_labels + 1
        removed_rows = holdout.held_out_class_counts[pair_documents, pair_classes].astype(float)
        remaining_rows = holdout.class_document_counts[pair_documents, pair_classes].clip(1)
        pairs = RaggedArray(pair_classes, self._find_offsets(pair_documents), removed_rows)
        self._cells = CellIndex(table, postings, pairs, 1 + removed_rows / remaining_rows)
        self._cell_count = len(self._cells.get_cells()[0])

    def sum_term_scores(self, score_cells: CellFunction[Array]) -> Array:
        """Return the sum of `score_cells` over each document's tokens, (n_documents, n_labels)."""
        scores = np.empty(self._cell_count, np.float32)
        for chunk, cells in self._iter_cell_chunks():
            scores[chunk] = score_cells(*cells)
        return self._cells.sum_scores(scores)[:, 1:]

    def sum_transforms_by_group(
        self,
        transform_cells: CellFunction[list[Array]],
        term_groups: TermGroups,
        document_indices: Array,
        label_indices: Array,
    ) -> Array:
        """Sum 1 and the transforms over the tokens of (document, label) entries, by term group.

        `document_indices` must be sorted. The result has shape
        (TERM_GROUP_COUNT, n_entries, MULTI_LABEL_COEFFICIENT_COUNT).
        """
        features = np.empty((self._cell_count, FEATURE_COUNT), np.float32)
        for chunk, cells in self._iter_cell_chunks():
            features[chunk] = 1
            for column, transform in enumerate(transform_cells(*cells), start=1):
                features[chunk, column] = transform
        sums = self._cells.sum_features(
            features,
            term_groups.lower_indices.astype(np.intp, copy=False),
            term_groups.upper_fractions.astype(np.float32, copy=False),
            TERM_GROUP_COUNT,
            label_indices + 1,
            self._find_offsets(document_indices),
        )
        return sums[..., :MULTI_LABEL_COEFFICIENT_COUNT]

    def build_holdout_scores(self, log_odds: Array) -> HoldoutScores:
        """Return the scores of the documents, given their (n_documents, n_labels) `log_odds`."""
        return HoldoutScores(
            logits=log_odds.astype(np.float32),
            document_lengths=self.document_lengths,
            oov_counts=self.holdout.oov_counts,
            class_document_counts=self.holdout.class_document_counts[:, 1:] > 0,
        )

    def _iter_cell_chunks(self) -> Iterator[tuple[slice, tuple[Array, Array, Array]]]:
        """Yield slices of the cells, each with its arguments for a `CellFunction`."""
        counts, rows, classes = self._cells.get_cells()
        for start in range(0, self._cell_count, _CELLS_PER_CHUNK):
            chunk = slice(start, start + _CELLS_PER_CHUNK)
            # `take` would otherwise convert the indices on every call.
            indices = (rows[chunk].astype(np.intp), classes[chunk].astype(np.intp))
            yield chunk, (counts[chunk], *indices)

    def _find_offsets(self, sorted_document_indices: Array) -> Array:
        """Return the (n_documents + 1,) offsets of each document's run of indices."""
        return sorted_document_indices.searchsorted(np.arange(len(self.document_lengths) + 1))


def map_holdout_batches[Result](
    function: Callable[[MultiLabelBatch, slice], Result],
    counts: CountMatrix,
    validation_set: ValidationSet,
    min_count: int,
    max_documents: int | None = None,
    max_elements: int = _MAX_BATCH_ELEMENTS,
) -> list[Result]:
    """Apply `function` to batches of held-out documents, in order.

    It receives a batch, and the batch's rows in `validation_set`. If `max_documents` is set, only
    that many leading documents are used. `max_elements` bounds nonzeros × classes per batch.
    """
    class_count = len(counts.classes)
    document_count = len(validation_set.group_ids[:max_documents])
    group_label_counts = _estimate_group_label_counts(validation_set, class_count)
    max_nonzeros = min(max_elements // class_count, _MAX_BATCH_NONZEROS)

    def process_batch(holdout: HoldoutSet, row_offset: int, row_range: tuple[int, int]) -> Result:
        start, stop = row_range
        batch = MultiLabelBatch(counts, holdout.slice_rows(start, stop))
        return function(batch, slice(row_offset + start, row_offset + stop))

    results: list[Result] = []
    chunk_count = document_count * class_count // _MAX_BATCH_SCORES + 1
    for rows in np.array_split(np.arange(document_count), chunk_count):
        if not len(rows):
            continue
        is_whole_set = len(rows) == len(validation_set.group_ids)
        chunk = validation_set if is_whole_set else validation_set.take_rows(rows)
        label_counts = group_label_counts.take_rows(chunk.group_ids)
        held_out_class_counts = np.zeros((len(rows), class_count), np.intp)
        held_out_class_counts[label_counts.get_row_indices(), label_counts.ids] = (
            label_counts.values
        )
        # Column 0 is the pseudo-class of all documents, which bounds the count of every label.
        held_out_class_counts[:, 0] = chunk.held_out_class_counts[:, 0]
        held_out_class_counts = np.minimum(held_out_class_counts, held_out_class_counts[:, :1])
        holdout = build_holdout_set(
            counts, replace(chunk, held_out_class_counts=held_out_class_counts), min_count
        )
        ranges = _split_into_batches(holdout, max_nonzeros)
        results += map_in_threads(partial(process_batch, holdout, int(rows[0])), ranges)
    return results


def split_into_blocks(holdout: HoldoutSet) -> list[tuple[int, int]]:
    """Return the row ranges of the blocks of `holdout`, which are the same within any batch."""
    class_count = holdout.held_out_class_counts.shape[1]
    return list(iter_row_ranges(holdout.term_counts.offsets, _MAX_BLOCK_ELEMENTS // class_count))


def _split_into_batches(holdout: HoldoutSet, max_nonzeros: int) -> list[tuple[int, int]]:
    """Return row ranges with similar numbers of blocks, and up to about `max_nonzeros` each.

    Every batch repeats the frequent terms, so there are as few as can keep two threads busy. The
    ranges affect rounding, so they cannot depend on the actual number of threads.
    """
    blocks = np.array(split_into_blocks(holdout))
    batch_count = 2 * (len(holdout.term_counts.ids) // (2 * max_nonzeros) + 1)
    batches = np.array_split(blocks, min(batch_count, len(blocks)))
    return [(int(batch[0, 0]), int(batch[-1, 1])) for batch in batches]


def _estimate_group_label_counts(validation_set: ValidationSet, class_count: int) -> RaggedArray:
    """Return, per group, the number of its rows with each label, estimated from the sample."""
    label_sets = validation_set.documents.document_classes
    entry_keys = validation_set.group_ids.repeat(label_sets.lengths) * class_count + label_sets.ids
    keys, key_indices = np.unique(entry_keys, return_inverse=True)
    entry_row_counts = validation_set.removed_row_counts.repeat(label_sets.lengths)
    row_counts = np.bincount(key_indices, entry_row_counts, len(keys))
    offsets = keys.searchsorted(np.arange(validation_set.group_count + 1) * class_count)
    return RaggedArray(keys % class_count, offsets, round_up_counts(row_counts))
