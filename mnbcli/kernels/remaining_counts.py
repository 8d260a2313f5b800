"""The class counts of terms without a held-out group (see `mnbcli.training.multiclass_design`)."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t

Index: Any = cython.typedef(cython.Py_ssize_t)
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])
Ids: Any = cython.typedef(cython.const[cython.int][::1])
Doubles: Any = cython.typedef(cython.const[cython.double][::1])
Table: Any = cython.typedef(cython.const[cython.double][:, ::1])
Count: Any = cython.fused_type(int32_t, int64_t)


def compute_remaining_counts(
    matrix_counts: cython.const[Count][::1],
    matrix_classes: Ids,
    matrix_offsets: Ids,
    row_terms: Indices,
    row_patterns: Indices,
    row_counts: Doubles,
    removal_patterns: Table,
    balance_factors: Table,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Subtract held-out documents from the rows `row_terms` of a CSR matrix, down to 0.

    Row i subtracts `row_counts[i] * removal_patterns[row_patterns[i]]`. The last two arguments have
    shape (n_patterns, n_classes). Return the classes, the offsets and the values of the remaining
    counts times their pattern's `balance_factors`, and each row's total without those factors.
    """
    row_count: Index = len(row_terms)
    offset_result = np.zeros(row_count + 1, np.intp)
    offsets: Index[::1] = offset_result
    starts: cython.int[::1] = np.empty(row_count, np.int32)
    row: Index
    with cython.nogil:
        for row in range(row_count):
            starts[row] = matrix_offsets[row_terms[row]]
            offsets[row + 1] = offsets[row] + matrix_offsets[row_terms[row] + 1] - starts[row]

    class_result = np.empty(offsets[row_count], np.int32)
    value_result = np.empty(offsets[row_count])
    total_result = np.empty(row_count)
    classes: cython.int[::1] = class_result
    values: cython.double[::1] = value_result
    totals: cython.double[::1] = total_result
    entry: Index
    source: Index
    class_index: Index
    pattern_id: Index
    removed: cython.double
    remaining: cython.double
    total: cython.double
    with cython.nogil:
        for row in range(row_count):
            pattern_id = row_patterns[row]
            source = starts[row]
            total = 0
            for entry in range(offsets[row], offsets[row + 1]):
                class_index = matrix_classes[source]
                removed = removal_patterns[pattern_id, class_index] * row_counts[row]
                remaining = max(matrix_counts[source] - removed, 0.0)
                classes[entry] = class_index
                values[entry] = remaining * balance_factors[pattern_id, class_index]
                total += remaining
                source += 1
            totals[row] = total
    return class_result, offset_result, value_result, total_result
