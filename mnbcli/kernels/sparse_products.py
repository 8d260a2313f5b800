"""Products and differences of a count matrix and a sparse table, with one row per term.

`documents`, `offsets` and `counts` are the fields of a `RaggedArray` that lists the documents of
each term. `table_columns`, `table_offsets` and `table_values` are those of the table, in which the
columns of each row are strictly increasing. In this order both are read sequentially, and only the
sums, which are much smaller, are accessed randomly.
"""

from typing import Any

import cython
import numpy as np

Index: Any = cython.typedef(cython.Py_ssize_t)
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])
Ids: Any = cython.typedef(cython.const[cython.int][::1])
Doubles: Any = cython.typedef(cython.const[cython.double][::1])
Vectors: Any = cython.typedef(cython.const[cython.float][:, ::1])

# A table row is expanded to a dense one if that has at most this many times its elements.
_MAX_DENSE_EXPANSION = cython.declare(Index, 3)


def subtract_at_pairs(
    documents: Ids,
    offsets: Indices,
    counts: Doubles | None,
    table_columns: Ids,
    table_offsets: Indices,
    table_values: Doubles,
    pair_columns: Indices,
    pair_offsets: Indices,
    pair_factors: Doubles,
    column_count: Index,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Subtract factor × count from the table, down to 0, for some (document, column) pairs.

    The `pair_` arguments are the fields of a `RaggedArray` with one row per document. For each
    entry and each pair of its document, return the entry's index, the pair's, and the difference.
    """
    size: Index = 0
    row: Index
    entry: Index
    index: Index
    pair: Index
    for entry in range(len(documents)):
        size += pair_offsets[documents[entry] + 1] - pair_offsets[documents[entry]]
    entry_result = np.zeros(size, np.intp)
    pair_result = np.zeros(size, np.intp)
    difference_result = np.zeros(size)
    entries: Index[::1] = entry_result
    pairs: Index[::1] = pair_result
    differences: cython.double[::1] = difference_result
    dense_row: cython.double[::1] = np.zeros(column_count)
    count: cython.double
    difference: cython.double
    position: Index = 0
    with cython.nogil:
        for row in range(len(offsets) - 1):
            for index in range(table_offsets[row], table_offsets[row + 1]):
                dense_row[table_columns[index]] = table_values[index]
            for entry in range(offsets[row], offsets[row + 1]):
                count = counts[entry] if counts is not None else 1
                index = documents[entry]
                for pair in range(pair_offsets[index], pair_offsets[index + 1]):
                    difference = dense_row[pair_columns[pair]] - pair_factors[pair] * count
                    entries[position] = entry
                    pairs[position] = pair
                    differences[position] = max(difference, 0.0)
                    position += 1
            for index in range(table_offsets[row], table_offsets[row + 1]):
                dense_row[table_columns[index]] = 0
    return entry_result, pair_result, difference_result


def sum_sparse_rows(
    documents: Ids,
    offsets: Indices,
    counts: Doubles | None,
    table_columns: Ids,
    table_offsets: Indices,
    table_values: Doubles,
    document_count: Index,
    column_count: Index,
) -> np.ndarray:
    """Return each document's sum of count × table row, as (document_count, column_count)."""
    result = np.zeros((document_count, column_count))
    sums: cython.double[:, ::1] = result
    dense_row: cython.double[::1] = np.zeros(column_count)
    row: Index
    entry: Index
    start: Index
    end: Index
    index: Index
    document: Index
    count: cython.double
    document_sums: cython.p_double
    row_values: cython.p_double = cython.address(dense_row[0])
    with cython.nogil:
        for row in range(len(offsets) - 1):
            start = table_offsets[row]
            end = table_offsets[row + 1]
            if (end - start) * _MAX_DENSE_EXPANSION < column_count:
                for entry in range(offsets[row], offsets[row + 1]):
                    count = counts[entry] if counts is not None else 1
                    document = documents[entry]
                    for index in range(start, end):
                        sums[document, table_columns[index]] += count * table_values[index]
                continue
            for index in range(column_count):
                dense_row[index] = 0
            for index in range(start, end):
                dense_row[table_columns[index]] = table_values[index]
            for entry in range(offsets[row], offsets[row + 1]):
                count = counts[entry] if counts is not None else 1
                document_sums = cython.address(sums[documents[entry], 0])
                # Both pointers are to checked rows of `column_count` elements. They allow SIMD,
                # which is 1.5 times as fast on 20news.
                for index in range(column_count):
                    document_sums[index] += count * row_values[index]
    return result


def sum_sparse_rows_by_group(
    documents: Ids,
    offsets: Indices,
    counts: Doubles | None,
    table_columns: Ids,
    table_offsets: Indices,
    table_values: Vectors,
    lower_groups: Indices,
    upper_fractions: Doubles,
    document_count: Index,
    column_count: Index,
    group_count: Index,
) -> np.ndarray:
    """Return the sums of a table of vectors, with each table row divided between two groups.

    Row i adds `upper_fractions[i]` of its vectors to the group `lower_groups[i] + 1`, and the rest
    to the group `lower_groups[i]`. `table_values` has shape (n_nonzeros, vector_size), and the
    result (group_count, document_count, column_count × vector_size).
    """
    vector_size: Index = table_values.shape[1]
    row_size: Index = column_count * vector_size
    result = np.zeros((group_count, document_count, row_size), np.float32)
    sums: cython.float[:, :, ::1] = result
    dense_row: cython.float[::1] = np.zeros(row_size, np.float32)
    is_dense: cython.bint
    row: Index
    entry: Index
    start: Index
    end: Index
    index: Index
    component: Index
    position: Index
    count: cython.double
    lower_weight: cython.float
    upper_weight: cython.float
    lower_sums: cython.p_float
    upper_sums: cython.p_float
    row_values: cython.p_float = cython.address(dense_row[0])
    with cython.nogil:
        for row in range(len(offsets) - 1):
            start = table_offsets[row]
            end = table_offsets[row + 1]
            is_dense = (end - start) * _MAX_DENSE_EXPANSION >= column_count
            if is_dense:
                for position in range(row_size):
                    dense_row[position] = 0
            for index in range(start, end):
                position = table_columns[index] * vector_size
                for component in range(vector_size):
                    dense_row[position + component] = table_values[index, component]
            for entry in range(offsets[row], offsets[row + 1]):
                count = counts[entry] if counts is not None else 1
                upper_weight = count * upper_fractions[row]
                lower_weight = count - upper_weight
                lower_sums = cython.address(sums[lower_groups[row], documents[entry], 0])
                upper_sums = cython.address(sums[lower_groups[row] + 1, documents[entry], 0])
                # The three pointers are to checked rows of `row_size` elements, and each position
                # was checked in `dense_row`. They allow SIMD: 2.5 times as fast on 20news.
                if is_dense:
                    for position in range(row_size):
                        lower_sums[position] += lower_weight * row_values[position]
                        upper_sums[position] += upper_weight * row_values[position]
                    continue
                for index in range(start, end):
                    for component in range(vector_size):
                        position = table_columns[index] * vector_size + component
                        lower_sums[position] += lower_weight * row_values[position]
                        upper_sums[position] += upper_weight * row_values[position]
    return result


def write_centred_sums(
    sums: cython.const[cython.float][:, :, ::1],
    scales: Doubles,
    output: cython.float[:, :, ::1],
    output_rows: Indices,
) -> None:
    """Centre the result of `sum_sparse_rows_by_group` over the columns, scale it, and store it.

    Document i is multiplied by `scales[i]` and written to `output[output_rows[i]]`, which has shape
    (column_count, group_count × vector_size).
    """
    column_count: Index = output.shape[1]
    vector_size: Index = sums.shape[2] // column_count
    document: Index
    group: Index
    component: Index
    column: Index
    row: Index
    scale: cython.float
    mean_factor: cython.float = 1.0 / column_count
    totals: cython.float[:, ::1] = np.empty((sums.shape[0], vector_size), np.float32)
    with cython.nogil:
        for document in range(sums.shape[1]):
            row = output_rows[document]
            scale = scales[document]
            for group in range(sums.shape[0]):
                for component in range(vector_size):
                    totals[group, component] = 0
                for column in range(column_count):
                    for component in range(vector_size):
                        totals[group, component] += sums[
                            group, document, column * vector_size + component
                        ]
            for column in range(column_count):
                for group in range(sums.shape[0]):
                    for component in range(vector_size):
                        output[row, column, group * vector_size + component] = scale * (
                            sums[group, document, column * vector_size + component]
                            - mean_factor * totals[group, component]
                        )
