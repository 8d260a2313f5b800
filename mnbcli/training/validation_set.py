"""The validation set: the sampled documents, the rows held out with each, and their weights.

Its documents are normally in the model's counts, and are held out by subtraction. It is also the
sample that tuning trains on. The estimated accuracy is a weighted mean over three strata:

- Novel texts. A document is held out with its whole near-duplicate group (leave-one-group-out).
- Duplicates. One row of a duplicated text is held out (leave-one-out). As in a Good-Turing
  estimate, the weight of this stratum is the proportion of input rows that have a duplicate.
- Frequent texts with conflicting labels. Their class statistics are computed from row counts.

`build_validation_set` has these steps:

1. Reduce the bottom-k sample to the size limits, and map it to the model's term and class ids.
2. Compute each document's inverse sampling rate, because rare classes are oversampled.
3. Find the near-duplicate groups, and estimate their row counts and mean term counts.
4. Separate the conflicting texts, and weight the other documents.
5. Add the duplicate stratum if duplicates are expected to recur after training, as opposed to being
   the result of copying or oversampling (`is_heavy_tailed`).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.model.count_matrix import CLASS_INDEX_BITS, CountMatrix, IndexMapping
from mnbcli.model.document_hashes import (
    CLASS_INDEX_MASK,
    NUMBER_MASKED_HASH_SHIFT,
    remap_duplicate_key_classes,
)
from mnbcli.model.document_sample import DocumentSample
from mnbcli.training.bottom_k_sample import MIN_SAMPLE_DOCUMENTS, SampleLimits, select_bottom_k
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.exact_duplicates import (
    MIN_FREQUENT_DUPLICATE_ROWS,
    DuplicateTable,
    estimate_conflicting_duplicate_stats,
    is_heavy_tailed,
)
from mnbcli.training.group_estimates import (
    compute_group_balanced_weights,
    estimate_group_mean_counts,
    estimate_group_row_counts,
)
from mnbcli.training.metrics import SUPPORT_ROW
from mnbcli.training.near_duplicates import find_near_duplicate_groups
from mnbcli.utils.arrays import (
    Array,
    count_occurrences,
    count_runs,
    find_nonzero,
    find_run_offsets,
    sum_segments,
)
from mnbcli.utils.parallel.threads import map_in_threads

# With more classes, an equal part of the sample would be only a few documents per class.
_MAX_STRATIFIED_CLASSES = 200
_MAX_DUPLICATE_STRATUM_SIZE = 1_000  # estimates accuracy to within three percentage points


@dataclass(frozen=True)
class ValidationSet:
    """Weighted documents for validation. Arrays have shape (n_documents,) unless specified."""

    documents: DocumentSample  # with distinct, in-vocabulary term ids
    group_mean_counts: RaggedArray  # the same ids, with their mean counts per row of the group
    oov_counts: Array  # the number of out-of-vocabulary tokens
    group_ids: Array  # from 0, and equal for near-duplicates
    # (n_documents, n_classes): the rows subtracted to score the document, including its own.
    # All are 0 for a document that is not in the model's counts.
    held_out_class_counts: Array
    # Those rows of the document's class, divided among the group's sampled documents of that class,
    # so that subtracting a whole fold removes each row once.
    removed_row_counts: Array
    sample_weights: Array  # together with the support of the conflicting texts, they sum to 1
    conflicting_duplicate_stats: Array  # (3, n_classes): class statistics, as proportions of rows
    represented_row_count: float  # the number of input rows that the sample was drawn from
    duplicate_stratum_rows: Array  # the duplicate rows represented, or 0 in the novel stratum
    duplicate_stratum: ValidationSet | None = None  # its weights sum to its proportion of the rows

    @property
    def group_count(self) -> int:
        """The number of near-duplicate groups."""
        return int(self.group_ids.max(initial=-1)) + 1

    @property
    def effective_sample_size(self) -> float:
        """Kish's effective sample size, (Σw)² / Σw², over the total weights of the groups.

        A document of the duplicate stratum counts as one observation per row that it represents.
        """
        group_weights = np.bincount(self.group_ids, self.sample_weights)
        observation_counts = np.bincount(self.group_ids, self.duplicate_stratum_rows).clip(1)
        squared_weights = group_weights**2 / observation_counts
        size = float(group_weights.sum() ** 2 / (squared_weights.sum() or 1))
        return min(max(round(size, 6), 1), self.represented_row_count)

    def compute_normalized_weights(self) -> Array:
        """Return `sample_weights` scaled to sum to 1, unless all are 0."""
        return self.sample_weights / (self.sample_weights.sum() or 1)

    def build_label_matrix(self, label_count: int) -> Array:
        """Return the multi-label indicator matrix, shape (n_documents, label_count)."""
        label_sets = self.documents.document_classes
        y_true = np.zeros((label_sets.row_count, label_count), bool)
        # Class index 0 is the pseudo-class of all documents.
        y_true[label_sets.get_row_indices(), label_sets.ids - 1] = True
        return y_true

    def take_rows(self, rows: Array) -> Self:
        """Return the documents at `rows`. Their weights and group ids are unchanged."""
        documents = self.documents.take_rows(rows)
        # The two ragged arrays share their ids, and also their counts if those are equal.
        mean_counts = documents.term_counts
        if self.group_mean_counts.counts is not self.documents.term_counts.counts:
            mean_counts = self.group_mean_counts.take_rows(rows)._replace(ids=mean_counts.ids)
        return replace(
            self,
            documents=documents,
            group_mean_counts=mean_counts,
            oov_counts=self.oov_counts[rows],
            group_ids=self.group_ids[rows],
            held_out_class_counts=self.held_out_class_counts[rows],
            removed_row_counts=self.removed_row_counts[rows],
            sample_weights=self.sample_weights[rows],
            duplicate_stratum_rows=self.duplicate_stratum_rows[rows],
        )

    def merge_duplicate_stratum(self) -> Self:
        """Return one set with the novel stratum followed by the duplicate stratum."""
        stratum = self.duplicate_stratum
        if stratum is None:
            return self
        novel_proportion = 1 - stratum.sample_weights.sum()
        novel_weights = self.sample_weights * novel_proportion / (self.sample_weights.sum() or 1)
        return replace(
            self,
            documents=DocumentSample.concatenate_samples([self.documents, stratum.documents]),
            group_mean_counts=RaggedArray.concatenate_rows(
                [self.group_mean_counts, stratum.group_mean_counts]
            ),
            oov_counts=np.concatenate([self.oov_counts, stratum.oov_counts]),
            group_ids=np.concatenate([self.group_ids, stratum.group_ids + self.group_count]),
            held_out_class_counts=np.concatenate(
                [self.held_out_class_counts, stratum.held_out_class_counts]
            ),
            removed_row_counts=np.concatenate(
                [self.removed_row_counts, stratum.removed_row_counts]
            ),
            sample_weights=np.concatenate([novel_weights, stratum.sample_weights]),
            duplicate_stratum_rows=np.concatenate(
                [self.duplicate_stratum_rows, stratum.duplicate_stratum_rows]
            ),
            duplicate_stratum=None,
        )


def compute_sample_limits(counts: CountMatrix, max_elements: int, max_scores: int) -> SampleLimits:
    """Limit nonzeros × classes to `max_elements`, and documents × classes to `max_scores`."""
    class_count = len(counts.classes)
    return SampleLimits(
        max_documents=max_scores // class_count,
        max_nonzeros=max_elements // class_count,
        min_documents=MIN_SAMPLE_DOCUMENTS,
        is_stratified=class_count <= _MAX_STRATIFIED_CLASSES and not counts.is_multi_label,
    )


def build_validation_set(
    counts: CountMatrix, training_set: TrainingSet, id_mapping: IndexMapping, limits: SampleLimits
) -> ValidationSet:
    """Draw a validation set from `training_set`, for the model that has `counts`.

    `id_mapping` maps the term and class ids of `training_set` to those of `counts`.
    """
    # A multi-label document is held out here only from the pseudo-class of all documents.
    class_count = 1 if counts.is_multi_label else len(counts.classes)
    sample = training_set.sample
    exceeds_limits = (
        sample.term_counts.row_count > limits.max_documents
        or len(sample.term_counts.ids) > limits.max_nonzeros
    )
    if exceeds_limits:
        sample = select_bottom_k([sample], limits)
    sample, oov_counts = _map_to_model(sample, id_mapping)
    duplicates = _build_duplicate_table(training_set, id_mapping, counts.is_multi_label)
    input_row_count = duplicates.row_counts.sum()
    inverse_sampling_rates = _compute_inverse_sampling_rates(
        sample, duplicates, class_count, is_uniform=exceeds_limits and not limits.is_stratified
    )

    _, group_ids = np.unique(find_near_duplicate_groups(sample, counts.terms), return_inverse=True)
    group_row_counts = estimate_group_row_counts(
        sample, group_ids, duplicates, inverse_sampling_rates, counts
    )
    # Nothing is held out for a document that is absent from the model.
    model_row_counts = count_occurrences(sample.fingerprints, counts.fingerprints)
    held_out_class_counts = group_row_counts[group_ids] * (model_row_counts > 0)[:, None]
    label_entries = (np.arange(len(group_ids)), sample.labels)
    held_out_class_counts[label_entries] = np.maximum(
        held_out_class_counts[label_entries], model_row_counts
    )

    # A subgroup is the part of a group in one class. Its rows are divided among its documents.
    _, subgroup_ids = np.unique(group_ids * class_count + sample.labels, return_inverse=True)
    subgroup_rows = held_out_class_counts[label_entries]
    sampled_subgroup_rows = np.bincount(subgroup_ids, model_row_counts).clip(1).take(subgroup_ids)
    removed_row_counts = subgroup_rows * model_row_counts / sampled_subgroup_rows
    group_mean_counts = estimate_group_mean_counts(
        sample.term_counts, subgroup_ids, model_row_counts / subgroup_rows.clip(1)
    )

    # Multi-label data has no stratum of conflicting texts, so its minimum is unattainable.
    min_rows = counts.document_count + 1 if counts.is_multi_label else MIN_FREQUENT_DUPLICATE_ROWS
    conflicts = duplicates.select_conflicting(min_rows)
    conflict_stats = estimate_conflicting_duplicate_stats(conflicts, counts) / input_row_count
    row_counts = count_occurrences(sample.fingerprints, training_set.counts.fingerprints)
    conflicting_text_keys = conflicts.duplicate_keys >> CLASS_INDEX_BITS
    row_counts[count_occurrences(sample.text_keys, conflicting_text_keys) > 0] = 0
    weights = compute_group_balanced_weights(sample, group_ids, row_counts, inverse_sampling_rates)

    novel_stratum = ValidationSet(
        documents=sample,
        group_mean_counts=group_mean_counts,
        oov_counts=oov_counts,
        group_ids=group_ids,
        held_out_class_counts=held_out_class_counts,
        removed_row_counts=removed_row_counts,
        sample_weights=weights * (1 - conflict_stats[SUPPORT_ROW].sum()),
        conflicting_duplicate_stats=conflict_stats,
        represented_row_count=float(input_row_count),
        duplicate_stratum_rows=np.zeros(len(group_ids)),
    )
    duplicate_stratum = _build_duplicate_stratum(
        novel_stratum, duplicates, conflicts, row_counts * inverse_sampling_rates, model_row_counts
    )
    return replace(novel_stratum, duplicate_stratum=duplicate_stratum)


def _map_to_model(sample: DocumentSample, id_mapping: IndexMapping) -> tuple[DocumentSample, Array]:
    """Return `sample` with distinct, in-vocabulary ids of the model, and its OOV token counts."""
    new_term_ids = id_mapping.term_ids.astype(np.int32)
    term_counts = sample.term_counts

    def map_chunk(row_range: tuple[int, int]) -> tuple[RaggedArray, Array]:
        documents = term_counts.slice_rows(*row_range).remap_ids(new_term_ids)
        oov_counts = documents.count_oov()
        if documents.ids.min(initial=0) < 0:
            documents = documents.filter_entries(documents.ids >= 0)
        return documents.sum_duplicates().downcast_dtypes(), oov_counts

    chunks, oov_counts = zip(
        *map_in_threads(map_chunk, term_counts.get_chunk_ranges()), strict=True
    )
    relabelled = sample._replace(term_counts=term_counts.slice_rows(0, 0)).remap_ids(id_mapping)
    mapped = relabelled._replace(term_counts=RaggedArray.concatenate_rows(chunks))
    return mapped, np.concatenate(oov_counts)


def _build_duplicate_table(
    training_set: TrainingSet, id_mapping: IndexMapping, is_multi_label: bool
) -> DuplicateTable:
    """Count the rows of each text and label. All multi-label sets map to class index 0."""
    keys, row_counts = count_runs(training_set.duplicate_keys)
    class_indices = id_mapping.class_indices
    if is_multi_label:
        class_indices = np.zeros(CLASS_INDEX_MASK + 1, np.intp)
    return DuplicateTable(remap_duplicate_key_classes(keys, class_indices), row_counts)


def _compute_inverse_sampling_rates(
    sample: DocumentSample, duplicates: DuplicateTable, class_count: int, is_uniform: bool
) -> Array:
    """Return the number of distinct input documents that each sampled document represents."""
    sample_class_sizes = np.bincount(sample.labels, minlength=class_count).clip(1)
    input_class_sizes = np.bincount(duplicates.labels, minlength=class_count)
    rates = (input_class_sizes / sample_class_sizes).clip(1).take(sample.labels)
    if is_uniform:
        rates[:] = max(len(duplicates.row_counts) / len(rates), 1)
    return rates


def _build_duplicate_stratum(
    novel_stratum: ValidationSet,
    duplicates: DuplicateTable,
    conflicts: DuplicateTable,
    represented_rows: Array,
    model_row_counts: Array,
) -> ValidationSet | None:
    """Return the duplicated documents, each held out alone, or None if duplicates will not recur.

    A document is duplicated if several input rows equal it except for numbers and ids (they share
    its number-masked hash), or if it has several rows in the model. `represented_rows` and
    `model_row_counts` have shape (n_documents,).
    """
    input_hashes = duplicates.duplicate_keys >> NUMBER_MASKED_HASH_SHIFT
    hash_offsets = find_run_offsets(input_hashes)
    input_rows_per_hash = sum_segments(duplicates.row_counts, hash_offsets)
    hash_indices = input_hashes.take(hash_offsets[:-1]).searchsorted(
        novel_stratum.documents.text_keys >> CLASS_INDEX_BITS
    )
    rows_per_hash = input_rows_per_hash.copy()
    np.maximum.at(rows_per_hash, hash_indices, model_row_counts)
    is_duplicated = (rows_per_hash[hash_indices] > 1) & (represented_rows > 0)
    rows = find_nonzero(is_duplicated)[:_MAX_DUPLICATE_STRATUM_SIZE]

    # If the texts are variants of far fewer originals, the originals' row counts are tested.
    # `np.unique` would count the texts too, but imports `numpy.ma`, which takes 30 ms.
    rows_per_text = rows_per_hash
    if 2 * novel_stratum.group_count < np.count_nonzero(np.bincount(hash_indices)):
        rows_per_group = np.bincount(novel_stratum.group_ids, represented_rows)
        rows_per_text = rows_per_group.round().astype(np.intp)
    if not len(rows) or not is_heavy_tailed(rows_per_text):
        return None

    conflict_row_count = conflicts.row_counts.sum()
    duplicate_row_count = input_rows_per_hash[rows_per_hash > 1].sum() - conflict_row_count
    total_row_count = max(novel_stratum.represented_row_count - conflict_row_count, 1)
    stratum_proportion = duplicate_row_count / total_row_count

    stratum = novel_stratum.take_rows(rows)
    stratum_rows = represented_rows[rows]
    removed_row_counts = model_row_counts[rows].clip(max=1)
    held_out_class_counts = np.zeros_like(stratum.held_out_class_counts)
    held_out_class_counts[np.arange(len(rows)), stratum.documents.labels] = removed_row_counts
    return replace(
        stratum,
        group_mean_counts=stratum.documents.term_counts,
        group_ids=np.arange(len(rows)),
        held_out_class_counts=held_out_class_counts,
        removed_row_counts=removed_row_counts,
        sample_weights=stratum_rows * stratum_proportion / stratum_rows.sum(),
        duplicate_stratum_rows=stratum_rows,
    )
