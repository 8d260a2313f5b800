"""Strategies for the sparse matrices that the training kernels take."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_array

from mnbcli.features.ragged_array import RaggedArray


def count_matrices(row_count, column_count):
    """Return a strategy for dense matrices of small counts, many of which are 0."""
    elements = st.sampled_from([0, 0, 1, 2, 7])
    return arrays(np.int64, (row_count, column_count), elements=elements)


def to_ragged(matrix, dtype=np.float64):
    """Return the nonzeros of `matrix`, without counts if all are 1."""
    sparse = csr_array(matrix)
    counts = None if (sparse.data == 1).all() else sparse.data.astype(dtype)
    return RaggedArray(sparse.indices.astype(np.int32), sparse.indptr.astype(np.intp), counts)


@st.composite
def documents_and_tables(draw):
    """Draw a (n_documents, n_terms) count matrix and a (n_terms, n_classes) one."""
    term_count = draw(st.integers(1, 6))
    documents = draw(count_matrices(draw(st.integers(0, 5)), term_count))
    if draw(st.booleans()):
        documents = documents.clip(max=1)
    return documents, draw(count_matrices(term_count, draw(st.integers(1, 9))))
