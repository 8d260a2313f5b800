"""The kernels that count and score rows of term ids, against Counters and dense matrices."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.kernels.ragged_rows import sum_row_counts, sum_term_values
from mnbcli.kernels.weight_sums import add_rows, find_cache_rows
from mnbcli.training import count_accumulator
from mnbcli.training.count_accumulator import SparseCountAccumulator
from mnbcli.utils.arrays import compute_offsets

TERM_COUNT = 30

seeds = st.integers(0, 2**32)


def generate_documents(rng, row_count, has_counts=False, min_id=0):
    """Return a `RaggedArray` with random ids from `min_id`, which includes empty rows."""
    offsets = compute_offsets(rng.choice([0, 1, 3, 9, 80], row_count))
    ids = rng.integers(min_id, TERM_COUNT, offsets[-1], np.int32)
    return RaggedArray(ids, offsets, rng.integers(0, 2**33, len(ids)) if has_counts else None)


def to_dense(documents):
    """Return the (n_rows, TERM_COUNT) count matrix of `documents`."""
    matrix = np.zeros((documents.row_count, TERM_COUNT), np.int64)
    np.add.at(matrix, (documents.get_row_indices(), documents.ids), documents.values)
    return matrix


@given(seeds, st.integers(0, 9), st.booleans())
def test_merge_duplicates_sums_counts_in_order_of_first_occurrence(seed, row_count, has_counts):
    documents = generate_documents(np.random.default_rng(seed), row_count, has_counts, min_id=-1)
    merged = documents.merge_duplicates()
    for row in range(row_count):
        expected = Counter()
        document = documents.slice_rows(row, row + 1)
        for term_id, count in zip(document.ids.tolist(), document.values.tolist(), strict=True):
            expected[term_id] += count
        assert merged.get_row_ids(row) == list(expected)
        assert merged.slice_rows(row, row + 1).counts.tolist() == list(expected.values())


@given(seeds, st.integers(1, 5000))
def test_merge_duplicates_counts_a_long_row_with_few_distinct_ids(seed, id_count):
    ids = np.random.default_rng(seed).integers(-1, id_count, 70_000, np.int32)
    merged = RaggedArray(ids, np.array([0, len(ids)])).merge_duplicates()
    expected = np.unique(ids, return_counts=True)
    order = merged.ids.argsort()
    np.testing.assert_array_equal([merged.ids[order], merged.counts[order]], expected)


@given(seeds, st.integers(0, 9), st.integers(1, 4))
def test_merge_layers_concatenates_corresponding_rows(seed, row_count, layer_count):
    rng = np.random.default_rng(seed)
    layers = [generate_documents(rng, row_count, min_id=-1) for _ in range(layer_count)]
    merged = RaggedArray.merge_layers(layers)
    rows = [
        [term_id for layer in layers for term_id in layer.get_row_ids(row)]
        for row in range(row_count)
    ]
    assert list(map(merged.get_row_ids, range(row_count))) == rows
    assert merged.count_oov().tolist() == [row.count(-1) for row in rows]


@given(seeds, st.integers(0, 9), st.booleans())
def test_sum_term_values_wraps_around(seed, row_count, has_counts):
    rng = np.random.default_rng(seed)
    documents = generate_documents(rng, row_count, has_counts)
    values = rng.integers(0, 2**64, (TERM_COUNT, 2), np.uint64)
    expected = to_dense(documents).astype(np.uint64) @ values
    sums = sum_term_values(*documents.to_kernel_arrays(), values.ravel())
    assert sums.T.tolist() == expected.tolist()


@given(st.lists(st.lists(st.integers(-(2**31), 2**31 - 1))), st.sampled_from([np.int32, np.int64]))
def test_sum_row_counts_does_not_overflow(rows, dtype):
    counts = np.array([count for row in rows for count in row], dtype)
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    assert sum_row_counts(counts, offsets).tolist() == list(map(sum, rows))


@given(seeds, st.lists(st.booleans(), max_size=6), st.sampled_from([0, 200, 2**22]))
def test_accumulated_counts_equal_dense_sums(seed, has_counts_by_batch, buffer_size):
    rng = np.random.default_rng(seed)
    class_count = 7
    expected = np.zeros((class_count, TERM_COUNT), np.int64)
    accumulator = SparseCountAccumulator()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(count_accumulator, "_MIN_BUFFER_SIZE", buffer_size)
        for has_counts in has_counts_by_batch:
            documents = generate_documents(rng, 5, has_counts)
            rows = rng.integers(0, 5, rng.integers(8))
            class_indices = rng.integers(0, class_count, len(rows))
            accumulator.add_documents(documents, rows, class_indices)
            np.add.at(expected, class_indices, to_dense(documents)[rows])
    term_rows = rng.permutation(TERM_COUNT).astype(np.int32)
    matrix = accumulator.build_matrix(term_rows, class_count)
    assert matrix.has_canonical_format
    assert matrix.toarray()[term_rows].tolist() == expected.T.tolist()


@given(seeds, st.integers(0, 9), st.integers(1, 9), st.booleans())
def test_add_rows_equals_dense_product(seed, row_count, class_count, has_counts):
    rng = np.random.default_rng(seed)
    documents = generate_documents(rng, row_count, has_counts)
    weights = rng.random((TERM_COUNT, class_count))
    sums = np.ones((row_count, class_count))
    add_rows(*documents.to_kernel_arrays(np.float64), weights, sums)
    np.testing.assert_allclose(sums, 1 + to_dense(documents) @ weights, rtol=1e-12)


@given(st.lists(st.integers(-1, 3)))
def test_find_cache_rows_reports_uncached_terms_but_not_unknown_ones(ids):
    cache_rows = np.array([2, 0, 1, 0, 0], np.int32)
    rows, miss_indices = find_cache_rows(np.array(ids, np.int32), cache_rows)
    assert rows.tolist() == [cache_rows[term_id] for term_id in ids]
    assert miss_indices.tolist() == [index for index, term in enumerate(ids) if term in (1, 3)]


@pytest.mark.parametrize(
    ("ids", "offsets"), [([2], [0, 1]), ([-1], [0, 1]), ([0], [0, 5]), ([0], [-1, 1])]
)
def test_index_out_of_range_raises_index_error(ids, offsets):
    documents = RaggedArray(np.array(ids), np.array(offsets))
    with pytest.raises(IndexError):
        add_rows(*documents.to_kernel_arrays(), np.zeros((2, 3)), np.zeros((1, 3)))
    with pytest.raises(IndexError):
        sum_term_values(*documents.to_kernel_arrays(), np.zeros(2, np.uint64))
