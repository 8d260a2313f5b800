"""Addition of count matrices, which underlies parallel training, `update`, `forget` and `merge`."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from mnbcli.features.labels import check_class_count, get_class_indices
from mnbcli.features.string_array import StringArray, merge_sorted_strings
from mnbcli.features.vocabulary import check_vocabulary_size
from mnbcli.model.count_matrix import CountMatrix, IndexMapping, check_nonzero_count, select_terms
from mnbcli.model.sparse import build_csr
from mnbcli.utils.arrays import (
    Array,
    compute_lengths,
    concatenate_ranges,
    downcast_integers,
    sum_by_key,
)
from mnbcli.utils.parallel.threads import map_in_threads


def merge_counts(
    parts: Sequence[CountMatrix], class_renames: Mapping[str, str] | None = None
) -> tuple[CountMatrix, list[IndexMapping]]:
    """Return the canonical sum of `parts`, and the mapping from each part's ids to the sum's.

    The terms of each part must be sorted. `class_renames` is applied to the class names first. A
    negated part is subtracted, and terms and classes whose counts reach zero are removed.
    """
    classes, class_counts, class_indices = _merge_classes(parts, class_renames or {})
    # The sums cannot overflow int32 if all counts together fit in it.
    count_total = sum(abs(int(part.matrix.data.sum(dtype=np.int64))) for part in parts)
    dtype = np.int32 if count_total < 2**31 else np.int64
    matrices = map_in_threads(
        lambda index: _map_columns(parts[index].matrix, class_indices[index], len(classes), dtype),
        range(len(parts)),
    )
    terms, matrix, term_ids = _sum_by_term([part.terms for part in parts], matrices)
    # The extra column remains only if counts were subtracted that the other parts did not have.
    column_count = max(len(classes), int(matrix.indices.max(initial=-1)) + 1)
    matrix = build_csr(downcast_integers(matrix.data), matrix.indices, matrix.indptr, column_count)
    counts = CountMatrix(
        terms=terms,
        matrix=matrix,
        classes=classes,
        class_counts=class_counts,
        fingerprints=_merge_fingerprints(parts),
        empty_label_set_count=sum(part.empty_label_set_count for part in parts),
    )
    counts, compacted_ids = select_terms(counts, compute_lengths(matrix.indptr) > 0)
    if counts.terms.size < terms.size:
        term_ids = [compacted_ids.take(ids) for ids in term_ids]
    return counts, list(map(IndexMapping, term_ids, class_indices, strict=True))


def _map_columns(
    matrix: csr_array, class_indices: Array, class_count: int, dtype: type
) -> csr_array:
    """Return a canonical copy of `matrix` in which column i is column `class_indices[i]`.

    A removed class has the index -1. Its counts go to an extra column, where they cancel.
    """
    column_map = np.where(class_indices < 0, class_count, class_indices).astype(np.int32)
    mapped = build_csr(
        matrix.data.astype(dtype), column_map[matrix.indices], matrix.indptr.copy(), class_count + 1
    )
    mapped.sum_duplicates()
    mapped.eliminate_zeros()
    return mapped


def _sum_by_term(
    vocabularies: list[StringArray], matrices: list[csr_array]
) -> tuple[StringArray, csr_array, list[Array]]:
    """Return the union of `vocabularies`, the sum of `matrices`, and each vocabulary's new ids.

    Each half is summed recursively, so the time is O(n log k) for k matrices with n entries.
    """
    if len(matrices) == 1:
        return vocabularies[0], matrices[0], [np.arange(vocabularies[0].size, dtype=np.int32)]
    middle = len(matrices) // 2
    left_terms, left_matrix, left_ids = _sum_by_term(vocabularies[:middle], matrices[:middle])
    right_terms, right_matrix, right_ids = _sum_by_term(vocabularies[middle:], matrices[middle:])
    terms, left_rows, right_rows = merge_sorted_strings(left_terms, right_terms)
    check_vocabulary_size(terms.size)
    left_matrix = _spread_rows(left_matrix, left_rows, terms.size)
    right_matrix = _spread_rows(right_matrix, right_rows, terms.size)
    matrix = left_matrix + right_matrix
    check_nonzero_count(matrix.nnz)
    term_ids = [left_rows[ids] for ids in left_ids] + [right_rows[ids] for ids in right_ids]
    return terms, matrix, term_ids


def _spread_rows(matrix: csr_array, row_indices: Array, row_count: int) -> csr_array:
    """Return `matrix` with its rows at the increasing `row_indices`, and the other rows empty."""
    offsets = np.zeros(row_count + 1, np.int32)
    offsets[1:][row_indices] = compute_lengths(matrix.indptr)
    return build_csr(matrix.data, matrix.indices, offsets.cumsum(out=offsets), matrix.shape[1])


def _merge_classes(
    parts: Sequence[CountMatrix], class_renames: Mapping[str, str]
) -> tuple[tuple[str, ...], Array, list[Array]]:
    """Return the sorted non-empty classes, their document counts, and each part's new indices."""
    names_by_part = [[class_renames.get(name, name) for name in part.classes] for part in parts]
    document_counts: dict[str, int] = {}
    for names, part in zip(names_by_part, parts, strict=True):
        for name, count in zip(names, part.class_counts.tolist(), strict=True):
            document_counts[name] = document_counts.get(name, 0) + count
    classes = tuple(sorted(name for name, count in document_counts.items() if count))
    check_class_count(len(classes))
    class_counts = np.array([document_counts[name] for name in classes], np.intp)
    return classes, class_counts, [get_class_indices(names, classes) for names in names_by_part]


def _merge_fingerprints(parts: Sequence[CountMatrix]) -> Array:
    """Return the sorted multiset of the added parts' fingerprints minus the negated parts'."""
    fingerprints = np.concatenate(
        [part.fingerprints for part in parts if part.class_counts.sum() >= 0]
    )
    fingerprints.sort()
    for part in parts:
        if part.class_counts.sum() < 0:
            unique_fingerprints, multiplicities = sum_by_key(part.fingerprints)
            starts = fingerprints.searchsorted(unique_fingerprints)
            fingerprints = np.delete(fingerprints, concatenate_ranges(starts, multiplicities))
    return fingerprints
