"""Selecting the entries of a count matrix by their terms.

`term_ids`, `offsets` and `counts` are the fields of a `RaggedArray` with one row per document.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t

Index: Any = cython.typedef(cython.Py_ssize_t)
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])
Ids: Any = cython.typedef(cython.const[cython.int][::1])
Floats: Any = cython.typedef(cython.const[cython.float][::1])
Doubles: Any = cython.typedef(cython.const[cython.double][::1])
Count: Any = cython.fused_type(int32_t, int64_t)


def count_entries(term_ids: Ids, term_count: Index) -> np.ndarray:
    """Return the number of entries of each term, as int32."""
    result = np.zeros(term_count, np.int32)
    entry_counts: cython.int[::1] = result
    entry: Index
    with cython.nogil:
        for entry in range(len(term_ids)):
            entry_counts[term_ids[entry]] += 1
    return result


def select_entries(
    term_ids: Ids, offsets: Indices, counts: Floats | None, new_ids: Ids
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the three fields with each id replaced by `new_ids[id]`, or dropped if that is -1."""
    id_result = np.empty(len(term_ids), np.int32)
    offset_result = np.zeros(len(offsets), np.intp)
    count_result = np.empty(len(term_ids) if counts is not None else 0, np.float32)
    selected_ids: cython.int[::1] = id_result
    selected_offsets: Index[::1] = offset_result
    selected_counts: cython.float[::1] = count_result
    size: Index = 0
    document: Index
    entry: Index
    new_id: cython.int
    with cython.nogil:
        for document in range(len(offsets) - 1):
            for entry in range(offsets[document], offsets[document + 1]):
                # The next entry overwrites a dropped one. Unlike a branch on `new_id`, this does
                # not wait for a cache miss.
                new_id = new_ids[term_ids[entry]]
                selected_ids[size] = new_id
                if counts is not None:
                    selected_counts[size] = counts[entry]
                size += new_id >= 0
            selected_offsets[document + 1] = size
    return id_result[:size], offset_result, count_result[:size] if counts is not None else None


def find_remaining_entries(
    term_ids: Ids,
    offsets: Indices,
    counts: Doubles | None,
    multiplicities: Doubles,
    term_totals: Indices,
    threshold: cython.double,
) -> np.ndarray:
    """Return the mask of the entries whose term total exceeds `threshold` without their document.

    Document i subtracts `multiplicities[i]` times its counts from `term_totals`.
    """
    result = np.zeros(len(term_ids), np.uint8)
    is_remaining: cython.uchar[::1] = result
    document: Index
    entry: Index
    multiplicity: cython.double
    removed: cython.double
    with cython.nogil:
        for document in range(len(offsets) - 1):
            multiplicity = multiplicities[document]
            for entry in range(offsets[document], offsets[document + 1]):
                removed = multiplicity * counts[entry] if counts is not None else multiplicity
                is_remaining[entry] = term_totals[term_ids[entry]] - removed > threshold
    return result.view(bool)


def sum_matrix_rows(
    matrix_counts: cython.const[Count][::1],
    matrix_classes: Ids,
    matrix_offsets: Ids,
    term_ids: Ids,
    offsets: Indices,
    class_count: Index,
) -> np.ndarray:
    """Return the sum of a CSR matrix over each document's terms, as (n_documents, n_classes)."""
    result = np.zeros((len(offsets) - 1, class_count))
    sums: cython.double[:, ::1] = result
    document: Index
    entry: Index
    index: Index
    term_id: Index
    with cython.nogil:
        for document in range(len(offsets) - 1):
            for entry in range(offsets[document], offsets[document + 1]):
                term_id = term_ids[entry]
                for index in range(matrix_offsets[term_id], matrix_offsets[term_id + 1]):
                    sums[document, matrix_classes[index]] += matrix_counts[index]
    return result
