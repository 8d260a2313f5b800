# cython: infer_types=True
"""The scorer's loops over a cache of term weights.

Row `cache_rows[id]` of `cache` holds a term's weight for each class. Row 0 is all zeros, and is the
row of every term that is not cached. The last element of `cache_rows` is 0, and serves the id -1.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t

Index: Any = cython.typedef(cython.Py_ssize_t)
Ids: Any = cython.typedef(cython.const[int32_t][::1])
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])
Matrix: Any = cython.typedef(cython.const[cython.double][:, ::1])


def find_cache_rows(ids: Ids, cache_rows: Ids) -> tuple[np.ndarray, np.ndarray]:
    """Return the cache row of each of `ids`, and the indices of the non-negative uncached ids."""
    row_array = np.empty(len(ids), np.int32)
    miss_array = np.empty(len(ids), np.intp)
    rows: int32_t[::1] = row_array
    misses: Index[::1] = miss_array
    miss_count: Index = 0
    entry: Index
    with cython.nogil:
        for entry in range(len(ids)):
            term_id = ids[entry]
            rows[entry] = cache_rows[term_id if term_id >= 0 else len(cache_rows) - 1]
        # In a separate loop, the branch does not delay the cache misses of the first.
        for entry in range(len(ids)):
            if (rows[entry] == 0) & (ids[entry] >= 0):
                misses[miss_count] = entry
                miss_count += 1
    return row_array, miss_array[:miss_count]


def add_rows(
    rows: Ids,
    offsets: Indices,
    counts: cython.const[cython.double][::1] | None,
    cache: Matrix,
    sums: cython.double[:, ::1],
) -> None:
    """Add `counts[i]` × `cache[rows[i]]` to `sums[d]` for each entry i of document d, in order.

    Document d has the entries from `offsets[d]` to `offsets[d + 1]`. The default count is 1.
    """
    class_count = cache.shape[1]
    if sums.shape[1] != class_count:
        raise ValueError("`sums` and `cache` must have the same number of columns")
    document: Index
    column: Index
    with cython.nogil:
        for document in range(len(offsets) - 1):
            entry = offsets[document]
            end = offsets[document + 1]
            # Four rows are read together, so that their cache misses overlap.
            while entry + 4 <= end and counts is None:
                first = rows[entry]
                second = rows[entry + 1]
                third = rows[entry + 2]
                fourth = rows[entry + 3]
                for column in range(class_count):
                    total = sums[document, column] + cache[first, column] + cache[second, column]
                    sums[document, column] = total + cache[third, column] + cache[fourth, column]
                entry += 4
            while entry < end:
                row = rows[entry]
                count = counts[entry] if counts is not None else 1.0
                for column in range(class_count):
                    sums[document, column] += count * cache[row, column]
                entry += 1
