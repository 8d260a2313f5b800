"""Logistic regression on (document, label) entries, with partial pooling across labels.

Most coefficients are shared by all labels. Each label also has coefficients for the first few
features, which the prior shrinks towards zero, so a rare label borrows strength from the others.
The objective is the weighted binary cross-entropy plus that Gaussian prior.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from mnbcli.model.multilabel.calibrator import compute_sigmoid
from mnbcli.training.solvers.newton import Derivatives, Gaussian, fit_map_estimate
from mnbcli.utils.arrays import Array, compute_lengths, compute_log1p, find_nonzero
from mnbcli.utils.parallel.threads import map_in_threads

# A document's top-ranked negative labels are the hard negatives, so they are always sampled.
_MAX_ALWAYS_SAMPLED_RANK = 3
_RELATIVE_TOLERANCE = 3e-4
_MAX_ABSOLUTE_LOG_ODDS = 30
_MAX_FULL_HESSIAN_FEATURES = 24
_MAX_BLOCK_ELEMENTS = 2**17  # so that a block of the design stays in the CPU cache


class DocumentLabelEntries(NamedTuple):
    """The samples of a regression, sorted by label. Each array has shape (n_entries,)."""

    document_indices: Array
    label_indices: Array
    targets: Array  # whether the document has the label, or the probability that it does
    sample_weights: Array

    @classmethod
    def sample_entries(
        cls, scores: Array, y_true: Array, document_weights: Array, is_excluded: Array
    ) -> Self:
        """Return all positive entries, and an importance sample of the negative ones.

        A negative's sampling probability is inversely proportional to its rank in the document's
        `scores`, and its weight is divided by that probability. `scores`, `y_true` and
        `is_excluded` have shape (n_documents, n_labels).
        """
        document_count, label_count = scores.shape
        rank_order = (-scores).argsort(axis=1)
        rank_order += np.arange(document_count)[:, None] * label_count
        ranks = np.arange(1, label_count + 1, dtype=np.float32)
        inverse_probabilities = np.empty(scores.shape, np.float32)
        inverse_probabilities.ravel()[rank_order] = np.maximum(ranks / _MAX_ALWAYS_SAMPLED_RANK, 1)
        inverse_probabilities[y_true] = 1
        draws = np.random.default_rng(0).random(scores.shape, np.float32)
        is_sampled = draws * inverse_probabilities < 1
        is_sampled &= ~is_excluded & (document_weights > 0)[:, None]
        labels, documents = np.divmod(find_nonzero(is_sampled.T.ravel()), document_count)
        flat_indices = documents * label_count + labels
        return cls(
            document_indices=documents,
            label_indices=labels,
            targets=y_true.take(flat_indices),
            sample_weights=document_weights.take(documents)
            * inverse_probabilities.take(flat_indices),
        )

    def shift_documents(self, offset: int) -> Self:
        """Return the entries with `offset` added to their document indices."""
        return self._replace(document_indices=self.document_indices + offset)

    def mask_documents(self, is_masked: Array) -> Self:
        """Return the entries with zero weight for the documents where `is_masked` is true."""
        return self._replace(
            sample_weights=self.sample_weights * ~is_masked.take(self.document_indices)
        )


def compute_log_odds(
    shared_coefficients: Array, per_label_coefficients: Array, design: Array, label_indices: Array
) -> Array:
    """Return the log odds of each entry of a (n_features, n_entries) `design`.

    `per_label_coefficients` has shape (n_labels, k), and applies to the first k features.
    `label_indices` must be sorted.
    """
    label_offsets = label_indices.searchsorted(np.arange(len(per_label_coefficients) + 1))
    entry_coefficients = per_label_coefficients.T.astype(np.float32).repeat(
        compute_lengths(label_offsets), axis=1
    )
    per_label_design = design[: len(entry_coefficients)]
    shared_log_odds = shared_coefficients.astype(np.float32) @ design
    return shared_log_odds + np.einsum("fp,fp->p", per_label_design, entry_coefficients)


def fit_logistic_regression(
    design: Array, entries: DocumentLabelEntries, prior: Gaussian, offsets: Array | int = 0
) -> Gaussian:
    """Return the posterior of the coefficients of a (n_features, n_entries) `design`.

    `offsets` are added to the log odds of the entries.
    """
    label_count, label_feature_count = prior.per_class_mean.shape
    feature_count, entry_count = design.shape
    weights = entries.sample_weights.astype(np.float32)
    targets = entries.targets.astype(np.float32)
    label_offsets = entries.label_indices.searchsorted(np.arange(label_count + 1))
    # The per-label Hessians need only the leading rows of each label's full Hessian. With few
    # features, summing full ones takes two thirds of the time of a separate shared Hessian.
    has_few_features = feature_count <= _MAX_FULL_HESSIAN_FEATURES
    row_count = feature_count if has_few_features else label_feature_count
    # Those rows of the design times the curvatures, and then the residuals.
    label_factors = np.empty((row_count + 1, entry_count), np.float32)
    label_blocks = [
        (label_factors[:, start:stop], design[:, start:stop].T)
        for start, stop in pairwise(label_offsets.tolist())
    ]

    def compute_loss(shared: Array, per_label: Array) -> tuple[float, Array]:
        log_odds = compute_log_odds(shared, per_label, design, entries.label_indices)
        log_odds += offsets
        # The numerically stable form of the binary cross-entropy.
        losses = np.maximum(log_odds, 0) - log_odds * targets
        magnitudes = np.minimum(np.abs(log_odds), _MAX_ABSOLUTE_LOG_ODDS)
        losses += compute_log1p(np.exp(-magnitudes))
        return float((losses * weights).sum(dtype=float)), log_odds

    def compute_derivatives(log_odds: Array) -> Derivatives:
        probabilities = compute_sigmoid(log_odds)
        curvatures = weights * probabilities * (1 - probabilities)
        np.multiply(design[:row_count], curvatures, out=label_factors[:-1])
        np.multiply(weights, probabilities - targets, out=label_factors[-1])
        label_sums = np.array([factors @ block for factors, block in label_blocks], float)
        label_gradients = label_sums[:, -1]
        cross_hessian = label_sums[:, :label_feature_count]
        if has_few_features:
            shared_hessian = label_sums[:, :-1].sum(axis=0)
        else:
            shared_hessian = _compute_gram_matrix(design, np.sqrt(curvatures))
        return Derivatives(
            shared_gradient=label_gradients.sum(axis=0),
            per_class_gradient=label_gradients[:, :label_feature_count],
            shared_hessian=shared_hessian,
            per_class_hessian=cross_hessian[..., :label_feature_count],
            cross_hessian=cross_hessian,
        )

    return fit_map_estimate(prior, compute_loss, compute_derivatives, _RELATIVE_TOLERANCE)


def _compute_gram_matrix(design: Array, scales: Array) -> Array:
    """Return `A @ A.T`, where A is the (n_features, n_entries) `design` times `scales`."""
    feature_count, entry_count = design.shape
    block_size = _MAX_BLOCK_ELEMENTS // feature_count

    def multiply_block(start: int) -> Array:
        block = design[:, start : start + block_size] * scales[start : start + block_size]
        return block @ block.T

    products = map_in_threads(multiply_block, range(0, entry_count, block_size))
    return sum(products, start=np.zeros((feature_count, feature_count)))
