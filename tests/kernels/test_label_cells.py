"""Sums over the cells of held-out multi-label documents, against dense numpy."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.kernels.inverted_index import build_postings
from mnbcli.kernels.label_cells import FEATURE_COUNT, CellIndex

GROUP_COUNT = 3


class Batch(NamedTuple):
    """A `CellIndex`, with the dense counts that it represents."""

    cells: CellIndex
    term_counts: np.ndarray  # (n_documents, n_rows)
    remaining_counts: np.ndarray  # (n_documents, n_rows, n_classes)
    rng: np.random.Generator


def generate_batch(seed, document_count, row_count, class_count, density):
    """Return a random `Batch`, in whose table a proportion `density` of the cells is nonzero."""
    rng = np.random.default_rng(seed)
    table_shape = (row_count, class_count)
    table = rng.integers(1, 6, table_shape) * (rng.random(table_shape) < density)
    table[:, 0] = 9
    term_counts = rng.integers(0, 3, (document_count, row_count))
    mean_counts = rng.choice([0.5, 1, 2], term_counts.shape)
    removed_rows = rng.choice([0.0, 0, 0, 1, 2], (document_count, class_count))
    removed_rows[:, 0] = 0
    scales = np.where(removed_rows > 0, rng.choice([1, 1.25], removed_rows.shape), 1)

    documents = csr_array(term_counts)
    postings = build_postings(
        documents.indices,
        documents.indptr.astype(np.intp),
        documents.data.astype(np.float32),
        mean_counts[term_counts > 0].astype(np.float32),
        row_count,
    )
    removed = csr_array(removed_rows)
    pairs = RaggedArray(
        removed.indices.astype(np.intp), removed.indptr.astype(np.intp), removed.data
    )
    cells = CellIndex(csr_array(table), postings, pairs, scales[removed_rows > 0])
    remaining_counts = (table - mean_counts[..., None] * removed_rows[:, None]).clip(0)
    remaining_counts[..., 0] = 0
    return Batch(cells, term_counts, remaining_counts * scales[:, None], rng)


BATCHES = st.builds(
    generate_batch,
    seed=st.integers(0, 2**32),
    document_count=st.integers(0, 6),
    row_count=st.integers(0, 6),
    class_count=st.sampled_from([1, 2, 5, 37]),
    density=st.sampled_from([0, 0.08, 0.5, 1]),
)


def score_cells(counts, rows, classes, zero_count_score=0):
    """Return an arbitrary score that depends on the count, the row and the class of a cell."""
    return np.where(counts > 0, counts * (classes + 1), zero_count_score) - rows


def score_dense_counts(batch, zero_count_score=0):
    """Return `score_cells` for every document, row and class of `batch`."""
    _, row_count, class_count = batch.remaining_counts.shape
    rows = np.arange(row_count)[:, None]
    return score_cells(batch.remaining_counts, rows, np.arange(class_count), zero_count_score)


@given(BATCHES, st.sampled_from([0, -2.5, -np.inf]))
def test_sum_scores_equals_dense_sum(batch, zero_count_score):
    cells = batch.cells
    scores = score_cells(*cells.get_cells(), zero_count_score)
    term_counts = batch.term_counts[..., None]
    dense_scores = np.where(term_counts > 0, score_dense_counts(batch, zero_count_score), 0)
    expected = (term_counts * dense_scores).sum(axis=1)
    np.testing.assert_array_equal(cells.sum_scores(scores.astype(np.float32)), expected)


@given(BATCHES)
def test_sum_features_equals_dense_sum(batch):
    cells = batch.cells
    document_count, row_count, class_count = batch.remaining_counts.shape
    lower_groups = batch.rng.integers(0, GROUP_COUNT - 1, row_count)
    upper_fractions = batch.rng.choice([0, 0.25, 1], row_count).astype(np.float32)
    is_output = batch.rng.random((document_count, class_count)) < 0.5
    outputs = csr_array(is_output)
    multipliers = np.arange(1, FEATURE_COUNT + 1)
    features = score_cells(*cells.get_cells())[:, None] * multipliers

    sums = cells.sum_features(
        features.astype(np.float32),
        lower_groups,
        upper_fractions,
        GROUP_COUNT,
        outputs.indices.astype(np.intp),
        outputs.indptr.astype(np.intp),
    )
    group_weights = np.zeros((row_count, GROUP_COUNT))
    group_weights[np.arange(row_count), lower_groups] = 1 - upper_fractions
    group_weights[np.arange(row_count), lower_groups + 1] = upper_fractions
    expected = np.einsum(
        "dr,drc,rg->gdc", batch.term_counts, score_dense_counts(batch), group_weights
    )
    np.testing.assert_array_equal(sums, expected[:, is_output, None] * multipliers)


def test_sum_scores_raises_if_a_cell_has_no_score():
    cells = generate_batch(0, document_count=3, row_count=3, class_count=5, density=1).cells
    with pytest.raises(IndexError):
        cells.sum_scores(np.zeros(1, np.float32))


@pytest.mark.parametrize(
    ("feature_count", "lower_group", "output_class", "error"),
    [
        (FEATURE_COUNT - 1, 0, 1, ValueError),
        (FEATURE_COUNT, GROUP_COUNT - 1, 1, IndexError),
        (FEATURE_COUNT, 0, 5, IndexError),
    ],
)
def test_sum_features_rejects_invalid_arguments(feature_count, lower_group, output_class, error):
    cells = generate_batch(0, document_count=3, row_count=3, class_count=5, density=1).cells
    with pytest.raises(error):
        cells.sum_features(
            np.zeros((len(cells.get_cells()[0]), feature_count), np.float32),
            np.full(3, lower_group),
            np.zeros(3, np.float32),
            GROUP_COUNT,
            np.full(3, output_class),
            np.arange(4),
        )
