"""Construction of, and row access to, the (n_terms, n_classes) sparse matrices of a model."""

import numpy as np
from scipy.sparse import csr_array

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.utils.arrays import Array, compute_offsets, concatenate_ranges


def build_csr(data: Array, indices: Array, indptr: Array, column_count: int) -> csr_array:
    """Return a CSR matrix with 32-bit indices if they fit, without copying `data`.

    scipy does not check that `indices` and `indptr` are in range: the caller must.
    """
    index_dtype = np.int32 if len(data) < 2**31 else np.int64
    indices = indices.astype(index_dtype, copy=False)
    indptr = indptr.astype(index_dtype, copy=False)
    return csr_array((data, indices, indptr), shape=(len(indptr) - 1, column_count))


def replace_data(matrix: csr_array, data: Array) -> csr_array:
    """Return a matrix with the values `data` that shares the index arrays of `matrix`."""
    return csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def get_entry_indices(matrix: csr_array, row_indices: Array) -> tuple[Array, Array]:
    """Return the indices into `matrix.data` of the rows' entries, and each row's entry count."""
    starts = matrix.indptr.take(row_indices)
    row_lengths = matrix.indptr.take(row_indices + 1) - starts
    return concatenate_ranges(starts, row_lengths), row_lengths


def get_sparse_rows(matrix: csr_array, row_indices: Array) -> RaggedArray:
    """Return `matrix[row_indices]` with int32 column indices as ids, and float64 values."""
    entry_indices, row_lengths = get_entry_indices(matrix, row_indices)
    return RaggedArray(
        matrix.indices.take(entry_indices).astype(np.int32, copy=False),
        compute_offsets(row_lengths),
        matrix.data.take(entry_indices).astype(np.float64),
    )


def get_dense_rows(matrix: csr_array, row_indices: Array, dtype: type) -> Array:
    """Return `matrix[row_indices].toarray()` in `dtype`.

    The scorer calls this for a few rows at a time, where scipy's fixed overhead dominates. With
    20 columns, scipy takes 108 µs against 24 µs for 10 rows, and 456 µs against 305 µs for 3,000.
    """
    row_count = len(row_indices)
    column_count = matrix.shape[1]
    entry_indices, row_lengths = get_entry_indices(matrix, row_indices)
    dense: Array = np.zeros(row_count * column_count, dtype)
    row_starts = np.arange(0, len(dense), column_count).repeat(row_lengths)
    dense[row_starts + matrix.indices.take(entry_indices)] = matrix.data.take(entry_indices)
    return dense.reshape(row_count, column_count)
