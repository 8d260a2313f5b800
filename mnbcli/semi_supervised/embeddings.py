"""Dense document embeddings, and the leave-one-out class scores that they contribute to EM."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np

from mnbcli.utils.arrays import Array
from mnbcli.utils.parallel.threads import map_in_threads

_DEFAULT_ENCODER_WEIGHT = 0.65
# Neighbours are searched among this many documents, so the time is linear in n_documents.
_MAX_ANCHOR_COUNT = 6_000
_MAX_NEIGHBOUR_COUNT = 10
_MIN_ANCHORS_PER_NEIGHBOUR = 20
_CHUNK_SIZE = 512
_EXCLUDED_SIMILARITY = -2  # below any cosine
_SMOOTHING_ITERATION_COUNT = 2
# Both were chosen on splits of eleven training files, where a factor of three had little effect.
_RIDGE = 1.0
_NEIGHBOUR_VOTE_WEIGHT = 0.5


@dataclass(frozen=True)
class Embeddings:
    """One vector per document, from a sentence encoder or from latent semantic analysis."""

    # (n_documents, n_dimensions); centred and L2-normalized, or zero if the document has none.
    vectors: Array
    default_weight: float  # the weight of their scores in EM, before it is fitted to labels

    @classmethod
    def from_vectors(cls, vectors: Array, default_weight: float = _DEFAULT_ENCODER_WEIGHT) -> Self:
        """Centre and normalize the nonzero rows of `vectors`."""
        is_nonzero = vectors.any(axis=1, keepdims=True)
        mean = vectors.sum(axis=0) / max(is_nonzero.sum(), 1)
        return cls(normalize_l2((vectors - mean) * is_nonzero), default_weight)

    @cached_property
    def neighbour_indices(self) -> Array:
        """The (n_documents, k) nearest neighbours by cosine, among evenly spaced anchors."""
        vectors = self.vectors
        nonzero_rows = np.flatnonzero(vectors.any(axis=1))
        positions = np.linspace(0, len(nonzero_rows) - 1, _MAX_ANCHOR_COUNT).astype(np.intp)
        anchors = nonzero_rows[np.unique(positions)]
        anchor_columns = vectors[anchors].T.copy()
        neighbour_count = max(
            min(_MAX_NEIGHBOUR_COUNT, len(anchors) // _MIN_ANCHORS_PER_NEIGHBOUR), 1
        )

        def find_neighbours(start: int) -> Array:
            stop = start + _CHUNK_SIZE
            similarities = vectors[start:stop] @ anchor_columns
            # A document is not its own neighbour.
            self_columns = np.flatnonzero((anchors >= start) & (anchors < stop))
            similarities[anchors[self_columns] - start, self_columns] = _EXCLUDED_SIMILARITY
            order = np.argpartition(similarities, -neighbour_count, axis=1)
            return anchors[order[:, -neighbour_count:]]

        return np.concatenate(map_in_threads(find_neighbours, range(0, len(vectors), _CHUNK_SIZE)))

    def smooth_vectors(self) -> Array:
        """Return the vectors averaged over the neighbour graph, which tightens clusters."""
        vectors = self.vectors
        is_nonzero = vectors.any(axis=1, keepdims=True)
        for _ in range(_SMOOTHING_ITERATION_COUNT):
            neighbour_sums = sum(vectors[indices] for indices in self.neighbour_indices.T)
            vectors = normalize_l2(vectors + neighbour_sums * is_nonzero)
        return vectors

    def compute_class_scores(self, assignments: Array, weights: Array, class_count: int) -> Array:
        """Return (n_documents, class_count) leave-one-out scores, given weighted class assignments.

        They are the sum of three classifiers: ridge regression, nearest centroid and, if most
        documents have a positive weight, k nearest neighbours.
        """
        targets = np.zeros((len(assignments), class_count), np.float32)
        targets[np.arange(len(assignments)), assignments] = weights
        scores = normalize_scores(self._compute_ridge_scores(targets))
        scores = scores + normalize_scores(self._compute_centroid_similarities(targets))
        if (weights > 0).mean() > 0.5:
            neighbour_votes = reduce(
                np.add, (np.sqrt(targets[indices]) for indices in self.neighbour_indices.T)
            )
            scores += _NEIGHBOUR_VOTE_WEIGHT * normalize_scores(neighbour_votes)
        return normalize_scores(scores * self.vectors.any(axis=1, keepdims=True))

    def _compute_ridge_scores(self, targets: Array) -> Array:
        """Return the leave-one-out predictions of a class-balanced ridge regression.

        They have a closed form in the leverages, the diagonal of the hat matrix.
        """
        vectors = self.vectors
        targets = targets * (targets.sum() / targets.shape[1] / targets.sum(axis=0).clip(1e-9))
        sample_weights = targets.sum(axis=1, keepdims=True)
        penalty = _RIDGE * np.eye(vectors.shape[1], dtype=np.float32)
        gram = vectors.T @ (vectors * sample_weights) + penalty
        projections = vectors @ np.linalg.inv(gram)
        leverages = np.einsum("nd,nd->n", projections, vectors)[:, None]
        predictions = projections @ (vectors.T @ targets)
        return (predictions - leverages * targets) / (1 - leverages * sample_weights)

    def _compute_centroid_similarities(self, targets: Array) -> Array:
        """Return each document's cosine to each class centroid, computed without the document."""
        class_sums = self.vectors.T @ targets
        dot_products = self.vectors @ class_sums
        squared_norms = (class_sums**2).sum(axis=0) - 2 * targets * dot_products + targets**2
        cosines = (dot_products - targets) / np.sqrt(squared_norms.clip(1e-6))
        return cosines * (squared_norms > 1e-6)


def normalize_l2(vectors: Array) -> Array:
    """Return the rows of `vectors` scaled to unit length, as float32. Zero rows stay zero."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / norms.clip(1e-9)).astype(np.float32)


def normalize_scores(scores: Array) -> Array:
    """Centre each row of `scores`, and scale the whole matrix to unit standard deviation."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    return scores / (scores.std() or 1)
