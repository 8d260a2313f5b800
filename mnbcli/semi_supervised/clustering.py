"""Clustering of unlabelled documents: spherical k-means on dense embeddings, refined by EM."""

import numpy as np

from mnbcli.features.labels import UNLABELLED_ID
from mnbcli.semi_supervised.em import run_em
from mnbcli.semi_supervised.embeddings import Embeddings, normalize_l2
from mnbcli.semi_supervised.tfidf import TfIdfMatrix
from mnbcli.utils.arrays import Array
from mnbcli.utils.parallel.threads import map_in_threads

_CLUSTER_COUNT_GRID = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 20, 24, 29, 34, 40)
# These three were chosen on splits of four training files.
_MIN_LSA_DIMENSIONS = 40
_MAX_LSA_DIMENSIONS = 300
_LSA_DEFAULT_WEIGHT = 0.25
_POWER_ITERATION_COUNT = 3
_MAX_K_MEANS_DOCUMENTS = 12_000
_MAX_K_MEANS_ITERATIONS = 20
_K_MEANS_RESTART_COUNT = 4
_MAX_SILHOUETTE_DOCUMENTS = 2_500
_SILHOUETTE_RESTART_COUNT = 2


def cluster_documents(
    tfidf: TfIdfMatrix, embeddings: Embeddings | None, cluster_count: int | None
) -> tuple[Array, Array]:
    """Return each document's cluster id, and its cosine similarity to the cluster's centroid.

    If `cluster_count` is None, the silhouette score selects it. The documents must be in random
    order, because the first ones serve as a sample.
    """
    document_count = tfidf.rows.row_count
    candidate_counts = [cluster_count] if cluster_count else _get_cluster_counts(document_count)
    dense_embeddings = embeddings or compute_lsa_embeddings(tfidf, candidate_counts[-1])
    smoothed_vectors = dense_embeddings.smooth_vectors()
    if not cluster_count:
        sample = smoothed_vectors[:_MAX_SILHOUETTE_DOCUMENTS]
        cluster_count = max(candidate_counts, key=lambda count: _compute_silhouette(sample, count))
    centroids = fit_spherical_k_means(smoothed_vectors[:_MAX_K_MEANS_DOCUMENTS], cluster_count)
    cluster_ids = (smoothed_vectors @ centroids.T).argmax(axis=1)
    if cluster_count > 1:
        labels = np.full(document_count, UNLABELLED_ID)
        result = run_em(
            tfidf, labels, cluster_count, embeddings=embeddings, initial_labels=cluster_ids
        )
        cluster_ids = result.probabilities.argmax(axis=1)
    vectors = dense_embeddings.vectors
    centroids = normalize_l2(_build_membership_matrix(cluster_ids, cluster_count) @ vectors)
    return cluster_ids, np.einsum("nd,nd->n", vectors, centroids[cluster_ids])


def _get_cluster_counts(document_count: int) -> list[int]:
    """Return the candidate counts k, which are few enough to read and leave 2k documents each."""
    return [count for count in _CLUSTER_COUNT_GRID if 2 * count**2 <= max(document_count, 8)]


def compute_lsa_embeddings(tfidf: TfIdfMatrix, cluster_count: int) -> Embeddings:
    """Return embeddings by latent semantic analysis, with enough dimensions for `cluster_count`.

    This is a randomized SVD of the centred TF-IDF matrix, by power iteration (Halko et al. 2011).
    """
    document_count = tfidf.rows.row_count
    matrix = tfidf.rows.to_csr(tfidf.term_count, np.float32)
    preferred_dimensions = max(2 * cluster_count, _MIN_LSA_DIMENSIONS)
    dimension_count = max(min(preferred_dimensions, document_count - 1, _MAX_LSA_DIMENSIONS), 1)
    rng = np.random.default_rng(0)
    sketch = rng.standard_normal((document_count, dimension_count), np.float32)
    for _ in range(_POWER_ITERATION_COUNT):
        basis = np.linalg.qr(sketch - sketch.mean(axis=0))[0]
        sketch = matrix @ (matrix.T @ basis)
    # The singular values of the sketch are the squares of those of the matrix.
    left_vectors, eigenvalues, _ = np.linalg.svd(sketch - sketch.mean(axis=0), full_matrices=False)
    has_terms = (tfidf.rows.lengths > 0)[:, None]
    vectors = normalize_l2(left_vectors * eigenvalues**0.25 * has_terms)
    return Embeddings.from_vectors(vectors, _LSA_DEFAULT_WEIGHT)


def fit_spherical_k_means(
    vectors: Array, cluster_count: int, restart_count: int = _K_MEANS_RESTART_COUNT
) -> Array:
    """Return the (cluster_count, n_dimensions) centroids of the best of `restart_count` runs."""

    def run_k_means(seed: int) -> tuple[float, Array]:
        centroids = _initialize_centroids(vectors, cluster_count, np.random.default_rng(seed))
        previous_ids = np.full(len(vectors), -1)
        for _ in range(_MAX_K_MEANS_ITERATIONS):
            similarities = vectors @ centroids.T
            cluster_ids = similarities.argmax(axis=1)
            if (cluster_ids == previous_ids).all():
                break
            centroids = normalize_l2(_build_membership_matrix(cluster_ids, cluster_count) @ vectors)
            previous_ids = cluster_ids
        return float(similarities.max(axis=1).sum()), centroids

    runs = map_in_threads(run_k_means, range(restart_count))
    _, best_centroids = max(runs, key=lambda run: run[0])
    return best_centroids


def _initialize_centroids(vectors: Array, cluster_count: int, rng: np.random.Generator) -> Array:
    """Select initial centroids by greedy k-means++, with cosine distance."""
    centroids = np.empty((cluster_count, vectors.shape[1]), np.float32)
    nearest_similarities = np.full(len(vectors), -1.0)
    trial_count = 2 + int(np.log(cluster_count))
    for index in range(cluster_count):
        distances = (1 - nearest_similarities).clip(1e-9)
        candidates = vectors[rng.choice(len(vectors), trial_count, p=distances / distances.sum())]
        trial_similarities = np.maximum(candidates @ vectors.T, nearest_similarities)
        best_trial = trial_similarities.sum(axis=1).argmax()
        centroids[index] = candidates[best_trial]
        nearest_similarities = trial_similarities[best_trial]
    return centroids


def _build_membership_matrix(cluster_ids: Array, cluster_count: int) -> Array:
    """Return the (cluster_count, n_documents) one-hot matrix of `cluster_ids`."""
    return (cluster_ids == np.arange(cluster_count)[:, None]).astype(np.float32)


def _compute_silhouette(vectors: Array, cluster_count: int) -> float:
    """Cluster `vectors`, and return the mean silhouette coefficient (Rousseeuw 1987)."""
    centroids = fit_spherical_k_means(vectors, cluster_count, _SILHOUETTE_RESTART_COUNT)
    cluster_ids = (vectors @ centroids.T).argmax(axis=1)
    membership = _build_membership_matrix(cluster_ids, cluster_count)
    cluster_means = membership @ vectors / membership.sum(axis=1, keepdims=True).clip(1)
    distances = 1 - vectors @ cluster_means.T
    rows = np.arange(len(cluster_ids))
    intra_distances = distances[rows, cluster_ids]
    distances[rows, cluster_ids] = np.inf
    inter_distances = distances.min(axis=1)
    normalizers = np.maximum(intra_distances, inter_distances).clip(1e-9)
    return float(((inter_distances - intra_distances) / normalizers).mean())
