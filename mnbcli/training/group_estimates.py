"""Estimates for whole near-duplicate groups, from the members that are in the sample.

Holding out a group requires its number of rows in each class and its mean term counts. Exact and
number-masked duplicates are counted in the whole input. Other near-duplicates are detected only
within the sample, so their number outside it is extrapolated.

`group_ids` has shape (n_documents,) and numbers the groups from 0. `inverse_sampling_rates` has the
same shape, and is the number of distinct input documents per sampled document.
"""

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.model.count_matrix import CLASS_INDEX_BITS, CountMatrix
from mnbcli.model.document_hashes import NUMBER_MASKED_HASH_SHIFT
from mnbcli.model.document_sample import DocumentSample
from mnbcli.training.exact_duplicates import LABEL_CONFLICT_THRESHOLD, DuplicateTable
from mnbcli.utils.arrays import Array, concatenate_ranges, count_occurrences, find_nonzero

# One near-duplicate that remains in the counts leaks the label, so their estimate is doubled.
_UNSAMPLED_SAFETY_FACTOR = 2
_ROUNDING_TOLERANCE = 1e-9


def round_up_counts(counts: Array) -> Array:
    """Return the ceiling of `counts`, ignoring floating-point error above an integer."""
    return np.ceil(counts - _ROUNDING_TOLERANCE)


def estimate_group_row_counts(
    sample: DocumentSample,
    group_ids: Array,
    duplicates: DuplicateTable,
    inverse_sampling_rates: Array,
    counts: CountMatrix,
) -> Array:
    """Return the number of input rows of each group, sampled or not, shape (n_groups, n_classes).

    A multi-label model has one column, for the pseudo-class of all documents.
    """
    class_count = 1 if counts.is_multi_label else len(counts.classes)
    masked_hashes, first_rows = np.unique(sample.text_keys >> CLASS_INDEX_BITS, return_index=True)
    hash_group_ids = group_ids[first_rows]
    hashes_per_group = np.bincount(hash_group_ids)

    # Count the input rows that have one of the sampled number-masked hashes.
    input_hashes = duplicates.duplicate_keys >> NUMBER_MASKED_HASH_SHIFT
    entry_counts = count_occurrences(masked_hashes, input_hashes)
    entries = concatenate_ranges(input_hashes.searchsorted(masked_hashes), entry_counts)
    keys = hash_group_ids.repeat(entry_counts) * class_count + duplicates.labels.take(entries)
    row_counts = np.bincount(
        keys, duplicates.row_counts.take(entries), len(hashes_per_group) * class_count
    ).reshape(-1, class_count)

    # A group with two or more sampled hashes is expected to have unsampled ones too.
    mean_rates = np.bincount(hash_group_ids, inverse_sampling_rates[first_rows]) / hashes_per_group
    unsampled_ratios = (
        _UNSAMPLED_SAFETY_FACTOR * (mean_rates - 1) * (hashes_per_group - 1) / hashes_per_group
    )
    if unsampled_ratios.any():
        max_row_counts = _compute_max_group_sizes(sample.term_counts, group_ids, counts)
        max_ratios = max_row_counts / row_counts.sum(axis=1).clip(1) - 1
        unsampled_ratios = np.minimum(unsampled_ratios, max_ratios).clip(0)
    return round_up_counts(row_counts * (1 + unsampled_ratios[:, None])).astype(np.intp)


def _compute_max_group_sizes(
    documents: RaggedArray, group_ids: Array, counts: CountMatrix
) -> Array:
    """Return an upper bound on the rows of each group, which is infinite for a single document.

    For a term that every member contains, the bound is its total count over its mean count.
    """
    group_sizes = np.bincount(group_ids)
    grouped_rows = find_nonzero(group_sizes[group_ids] > 1)
    documents = documents.take_rows(grouped_rows)
    entry_group_ids = group_ids[grouped_rows].repeat(documents.lengths)
    _, key_indices, member_counts = np.unique(
        entry_group_ids << 32 | documents.ids, return_inverse=True, return_counts=True
    )
    common_entries = find_nonzero(member_counts[key_indices] == group_sizes[entry_group_ids])
    mean_counts = np.bincount(key_indices, documents.values) / member_counts
    term_totals = counts.compute_term_totals()[documents.ids[common_entries]]
    bounds = term_totals / mean_counts[key_indices[common_entries]]
    max_sizes = np.full(len(group_sizes), np.inf)
    np.minimum.at(max_sizes, entry_group_ids[common_entries], bounds)
    return max_sizes


def estimate_group_mean_counts(
    documents: RaggedArray, subgroup_ids: Array, exact_proportions: Array
) -> RaggedArray:
    """Return `documents` with each count replaced by its mean over the rows of the subgroup.

    A subgroup is the part of a group in one class. `exact_proportions` is the proportion of its
    rows that are identical to the document. The remaining rows contain a term as often as the other
    sampled members do, so a term that varies within the subgroup is subtracted less.
    """
    peer_counts = np.bincount(subgroup_ids).take(subgroup_ids) - 1
    grouped_rows = find_nonzero(peer_counts > 0)
    if not len(grouped_rows):
        return documents
    lengths = documents.lengths[grouped_rows]
    entries = concatenate_ranges(documents.offsets[grouped_rows], lengths)
    keys = subgroup_ids[grouped_rows].repeat(lengths) << 32 | documents.ids[entries]
    _, key_indices, member_counts = np.unique(keys, return_inverse=True, return_counts=True)
    exact = exact_proportions[grouped_rows].repeat(lengths)
    inexact = (
        (1 - exact) * (member_counts[key_indices] - 1) / peer_counts[grouped_rows].repeat(lengths)
    )
    mean_counts = documents.values.astype(np.float32)
    mean_counts[entries] *= exact + inexact
    return documents._replace(counts=mean_counts)


def compute_group_balanced_weights(
    sample: DocumentSample, group_ids: Array, row_counts: Array, inverse_sampling_rates: Array
) -> Array:
    """Return sample weights that sum to 1, given the `row_counts` of each sampled document.

    Each group with consistent labels has the weight of an average such group. A group with
    conflicting labels has a weight proportional to its rows.
    """
    label_hashes = sample.fingerprints - sample.content_hashes
    _, subgroup_ids = np.unique(group_ids.astype(np.uint64) + label_hashes, return_inverse=True)
    group_rows = np.bincount(group_ids, row_counts)
    majority_rows = np.zeros(len(group_rows))
    np.maximum.at(
        majority_rows, group_ids, np.bincount(subgroup_ids, row_counts).take(subgroup_ids)
    )
    consistent = find_nonzero(group_rows - majority_rows < LABEL_CONFLICT_THRESHOLD * group_rows)
    mean_group_rows = group_rows[consistent].sum() / max(len(consistent), 1)
    group_factors = np.ones(len(group_rows))
    group_factors[consistent] = mean_group_rows / group_rows[consistent]
    weights = row_counts * group_factors.take(group_ids) * inverse_sampling_rates
    return weights / (weights.sum() or 1)
