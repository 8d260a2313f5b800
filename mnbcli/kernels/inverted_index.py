"""The inverted index of a batch of held-out multi-label documents."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import rint
from cython.cimports.libc.stdint import int32_t

Index: Any = cython.typedef(cython.Py_ssize_t)
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])
Ids: Any = cython.typedef(cython.const[int32_t][::1])
Floats: Any = cython.typedef(cython.const[cython.float][::1])
Doubles: Any = cython.typedef(cython.const[cython.double][::1])


def assign_rows(
    term_ids: Ids, offsets: Indices, mean_counts: Floats, group_sizes: Doubles, term_count: Index
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each distinct (term, removed count) a row, in order of first occurrence.

    `term_ids`, `offsets` and `mean_counts` are the fields of a `RaggedArray`. An entry's removed
    count is its mean count times its document's group size, rounded. Return the row of each entry,
    and the term and the removed count of each row.
    """
    entry_count: Index = len(term_ids)
    entry_row_result = np.empty(entry_count, np.int32)
    term_result = np.empty(entry_count, np.int32)
    removed_count_result = np.empty(entry_count)
    entry_rows: int32_t[::1] = entry_row_result
    row_terms: int32_t[::1] = term_result
    removed_counts: cython.double[::1] = removed_count_result
    # The rows of a term form a linked list, which ends with -1.
    first_rows: int32_t[::1] = np.full(term_count, -1, np.int32)
    next_rows: int32_t[::1] = np.empty(entry_count, np.int32)
    row_count: Index = 0
    document: Index
    entry: Index
    with cython.nogil:
        for document in range(len(group_sizes)):
            for entry in range(offsets[document], offsets[document + 1]):
                removed_count: cython.double = rint(mean_counts[entry] * group_sizes[document])
                link: cython.pointer[int32_t] = cython.address(first_rows[term_ids[entry]])
                while link[0] >= 0 and removed_counts[link[0]] != removed_count:
                    link = cython.address(next_rows[link[0]])
                if link[0] < 0:
                    row_terms[row_count] = term_ids[entry]
                    removed_counts[row_count] = removed_count
                    next_rows[row_count] = -1
                    link[0] = row_count
                    row_count += 1
                entry_rows[entry] = link[0]
    return entry_row_result, term_result[:row_count].copy(), removed_count_result[:row_count].copy()


def build_postings(
    entry_rows: Ids, offsets: Indices, counts: Floats, mean_counts: Floats, row_count: Index
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Transpose the entries of some documents by a stable counting sort on `entry_rows`.

    Return the (row_count + 1,) offsets of each row's postings, the document of each posting, and
    its count and mean count as (n_postings, 2).
    """
    offset_result = np.zeros(row_count + 1, np.intp)
    document_result = np.zeros(len(entry_rows), np.int32)
    count_result = np.zeros((len(entry_rows), 2), np.float32)
    row_offsets: Index[::1] = offset_result
    posting_documents: int32_t[::1] = document_result
    posting_counts: cython.float[:, ::1] = count_result
    document: Index
    entry: Index
    with cython.nogil:
        for entry in range(len(entry_rows)):
            row_offsets[entry_rows[entry] + 1] += 1
    next_postings: int32_t[::1] = offset_result.cumsum(out=offset_result).astype(np.int32)
    with cython.nogil:
        for document in range(len(offsets) - 1):
            for entry in range(offsets[document], offsets[document + 1]):
                posting: Index = next_postings[entry_rows[entry]]
                next_postings[entry_rows[entry]] += 1
                posting_documents[posting] = document
                posting_counts[posting, 0] = counts[entry]
                posting_counts[posting, 1] = mean_counts[entry]
    return offset_result, document_result, count_result
