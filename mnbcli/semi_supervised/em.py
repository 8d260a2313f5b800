"""Pseudo-labelling by expectation maximization (EM) on TF-IDF vectors (Nigam et al. 2000).

Each iteration has these steps:

1. M-step: sum the weighted vectors of each class into an (n_terms, n_classes) table, and take
   `log(1 + sum / alpha)` as in Naive Bayes. A labelled document has weight 1.
2. E-step: multiply the vectors by the table, giving (n_documents, n_classes) scores. If there are
   embeddings, mix in their scores.
3. Convert the scores to probabilities whose mean matches the estimated class prevalence.
4. Assign each unlabelled document its most probable class (hard EM), with a small weight that is
   proportional to its margin.

In standard EM, a document reinforces its own pseudo-label, and one class absorbs the others. Step 2
prevents the former by subtracting the document's contribution (leave-one-out), and step 3 the
latter. The constants were chosen on splits of the training files of twelve corpora.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mnbcli.features.labels import UNLABELLED_ID
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.kernels.posterior import MIN_EXP_ARGUMENT
from mnbcli.semi_supervised.embeddings import Embeddings, normalize_scores
from mnbcli.semi_supervised.tfidf import TfIdfMatrix
from mnbcli.training.calibration import search_temperature_grid
from mnbcli.training.solvers.softmax import compute_softmax_and_loss
from mnbcli.utils.arrays import Array, compute_log1p, find_nonzero, sum_segments
from mnbcli.utils.parallel.threads import map_in_threads

_DEFAULT_ITERATION_COUNT = 5
_ALPHA = 0.06  # additive smoothing
_PSEUDO_LABEL_WEIGHT = 0.1
_TEMPERATURE = 0.15
_SINKHORN_ITERATION_COUNT = 12
_RELAXED_BALANCE_EXPONENT = 0.85
_ENCODER_WEIGHT_GRID = np.linspace(0, 1, 11).round(1).tolist()
_ENCODER_WEIGHT_PENALTY = 20  # on the squared distance from the default weight
_INVERSE_TEMPERATURES = np.geomspace(0.3, 6, 8)


class EmResult(NamedTuple):
    """The result of the last E-step."""

    # (n_documents, n_classes); uncalibrated, and computed without the document's own label.
    probabilities: Array
    encoder_weight: float  # the weight of the embeddings in the scores, from 0 to 1


def run_em(
    tfidf: TfIdfMatrix,
    labels: Array,
    class_count: int,
    *,
    embeddings: Embeddings | None = None,
    is_class_description: Array | None = None,
    initial_labels: Array | None = None,
    iteration_count: int = _DEFAULT_ITERATION_COUNT,
    max_documents: int | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> EmResult:
    """Return the class probabilities of all documents, given `labels` or `UNLABELLED_ID` for each.

    A document in `is_class_description` is labelled, but is not a sample of the data. If there are
    no labels, EM refines the clusters in `initial_labels`. Without `embeddings`, `max_documents`
    restricts the M-steps to the labelled documents and an evenly spaced sample of that size.
    """
    document_count = len(labels)
    is_labelled = labels != UNLABELLED_ID
    is_annotated = is_labelled
    if is_class_description is not None:
        is_annotated = is_labelled & ~is_class_description
    annotated = find_nonzero(is_annotated)
    if initial_labels is None:
        assignments = labels.clip(0)
        weights = is_labelled.astype(float)
        prevalence = estimate_class_prevalence(
            np.bincount(labels[annotated], minlength=class_count),
            np.bincount(labels[is_labelled], minlength=class_count) > 0,
        )
    else:
        assignments = initial_labels
        weights = np.full(document_count, _PSEUDO_LABEL_WEIGHT)
        prevalence = np.bincount(initial_labels, minlength=class_count) / document_count
    # With fewer annotations than classes, the prevalence is uncertain, and is a soft constraint.
    is_prevalence_known = len(annotated) >= np.count_nonzero(prevalence)
    balance_exponent = 1 if is_prevalence_known else _RELAXED_BALANCE_EXPONENT

    sample_size = document_count if embeddings or max_documents is None else max_documents
    is_sampled = np.arange(document_count) * sample_size % document_count < sample_size
    rows = find_nonzero(is_labelled | is_sampled)
    vectors = tfidf.rows.take_rows(rows) if len(rows) < document_count else tfidf.rows
    labels = labels[rows]
    is_labelled = is_labelled[rows]
    assignments = assignments[rows]
    weights = weights[rows]

    encoder_weight = 0.0
    for iteration in range(iteration_count + 1):
        is_last = iteration == iteration_count
        term_scores, leave_one_out_scores = _fit_term_scores(
            vectors, tfidf.term_count, assignments, weights, class_count
        )
        # The last E-step also scores the documents outside the sample.
        scores = _sum_term_scores(tfidf.rows if is_last else vectors, term_scores)
        train_indices = find_nonzero(weights > 0)
        score_rows = rows[train_indices] if is_last else train_indices
        scores[score_rows, assignments[train_indices]] = leave_one_out_scores
        scores = normalize_scores(scores)
        if embeddings:
            encoder_scores = embeddings.compute_class_scores(assignments, weights, class_count)
            encoder_weight = _select_encoder_weight(
                encoder_scores[annotated],
                scores[annotated],
                labels[annotated],
                embeddings.default_weight,
            )
            scores = normalize_scores(_mix_scores(encoder_scores, scores, encoder_weight))
        probabilities = _compute_balanced_probabilities(scores, prevalence, balance_exponent)
        if not is_last:
            assignments = np.where(is_labelled, labels, probabilities.argmax(axis=1))
            margins = compute_margins(probabilities)
            weights = np.where(is_labelled, 1, _PSEUDO_LABEL_WEIGHT * margins)
        on_progress((iteration + 1) / (iteration_count + 1))
    return EmResult(probabilities, encoder_weight)


def compute_margins(probabilities: Array) -> Array:
    """Return the difference between the two highest probabilities of each row."""
    highest, second_highest = np.top_k(probabilities, 2)[0].T
    return highest - second_highest


def estimate_class_prevalence(class_counts: Array, is_active: Array) -> Array:
    """Return the proportions of `class_counts`, shrunk towards uniform (James-Stein).

    The uniform distribution is over the classes in `is_active`. The shrinkage is the fraction of
    the chi-squared statistic that sampling error explains.
    """
    if not class_counts.any():
        return is_active / is_active.sum()
    uniform_counts = is_active * class_counts.sum() / is_active.sum()
    chi_squared = ((class_counts - uniform_counts) ** 2).sum() / uniform_counts.max()
    shrinkage = min(is_active.sum() / max(chi_squared, 1e-9), 1)
    return (shrinkage * uniform_counts + (1 - shrinkage) * class_counts) / class_counts.sum()


def _fit_term_scores(
    vectors: RaggedArray, term_count: int, assignments: Array, weights: Array, class_count: int
) -> tuple[Array, Array]:
    """Run the M-step, and return the (term_count, class_count) table of term scores.

    Also return, for each document with a positive weight, its leave-one-out score for the class to
    which it is assigned.
    """
    train_indices = find_nonzero(weights > 0)
    if len(train_indices) < len(weights):
        vectors = vectors.take_rows(train_indices)
        assignments = assignments[train_indices]
        weights = weights[train_indices]
    vector_sums = sum_segments(vectors.values, vectors.offsets)
    class_totals = np.bincount(assignments, weights * vector_sums, class_count)
    # Scale all classes to the same total, in units of alpha.
    class_scales = class_totals.mean() / class_totals.clip(1e-9) / _ALPHA
    weights = (weights * class_scales.take(assignments)).astype(np.float32)
    term_class_sums = np.zeros(term_count * class_count, np.float32)

    def compute_contributions(row_range: tuple[int, int]) -> tuple[Array, Array]:
        """Return each nonzero's index in `term_class_sums`, and the value that it adds there."""
        chunk = vectors.slice_rows(*row_range)
        rows = slice(*row_range)
        flat_indices = np.multiply(chunk.ids, class_count, dtype=np.intp)
        flat_indices += assignments[rows].repeat(chunk.lengths)
        return flat_indices, chunk.values * weights[rows].repeat(chunk.lengths)

    def compute_leave_one_out_scores(row_range: tuple[int, int]) -> Array:
        chunk = vectors.slice_rows(*row_range)
        flat_indices, contributions = compute_contributions(row_range)
        term_scores = compute_log1p((term_class_sums.take(flat_indices) - contributions).clip(0))
        return sum_segments(term_scores * chunk.values, chunk.offsets)

    for row_range in vectors.get_chunk_ranges():
        np.add.at(term_class_sums, *compute_contributions(row_range))
    leave_one_out_scores = np.concatenate(
        map_in_threads(compute_leave_one_out_scores, vectors.get_chunk_ranges())
    )
    return compute_log1p(term_class_sums).reshape(-1, class_count), leave_one_out_scores


def _sum_term_scores(vectors: RaggedArray, term_scores: Array) -> Array:
    """Return the matrix product `vectors @ term_scores`."""
    chunk_scores = map_in_threads(
        lambda row_range: vectors.slice_rows(*row_range).sum_table_rows(term_scores),
        vectors.get_chunk_ranges(),
    )
    return np.concatenate(chunk_scores)


def _mix_scores(encoder_scores: Array, tfidf_scores: Array, encoder_weight: float) -> Array:
    return encoder_weight * encoder_scores + (1 - encoder_weight) * tfidf_scores


def _select_encoder_weight(
    encoder_scores: Array, tfidf_scores: Array, labels: Array, default_weight: float
) -> float:
    """Return the weight that minimizes the log loss of `labels`, shrunk to `default_weight`."""
    if not len(labels):
        return default_weight

    def compute_penalized_loss(encoder_weight: float) -> float:
        scores = _mix_scores(encoder_scores, tfidf_scores, encoder_weight)
        loss, _ = search_temperature_grid(
            lambda scale: compute_softmax_and_loss(scores * scale, labels)[1],
            _INVERSE_TEMPERATURES,
        )
        return loss + _ENCODER_WEIGHT_PENALTY * (encoder_weight - default_weight) ** 2

    return min(_ENCODER_WEIGHT_GRID, key=compute_penalized_loss)


def _compute_balanced_probabilities(
    scores: Array, prevalence: Array, balance_exponent: float
) -> Array:
    """Return a softmax of `scores` whose column means are `prevalence`, by Sinkhorn scaling.

    A `balance_exponent` below 1 relaxes that constraint, as in unbalanced optimal transport.
    """
    shifted_logits = (scores - scores.max(axis=1, keepdims=True)) / _TEMPERATURE
    np.maximum(shifted_logits, MIN_EXP_ARGUMENT, out=shifted_logits)
    kernel = np.exp(shifted_logits, out=shifted_logits).astype(float)
    column_scales = np.ones(len(prevalence))
    for _ in range(_SINKHORN_ITERATION_COUNT):
        row_scales = 1 / (kernel @ column_scales)
        column_scales = (prevalence / (row_scales @ kernel)) ** balance_exponent
        column_scales /= column_scales.max()
    kernel *= column_scales
    return np.divide(kernel, kernel.sum(axis=1, keepdims=True), out=kernel)
