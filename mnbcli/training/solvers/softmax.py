"""Softmax regression with coefficients that all classes share, and a bias per class.

Each (sample, class) pair has a feature vector, as in a conditional logit model:

    logits[sample, class] = design[sample, class] @ coefficients + bias[class] + offset

The objective is the log loss, plus a Gaussian prior and an L2 (ridge) penalty.
"""

from copy import replace

import numpy as np

from mnbcli.kernels.softmax_hessian import compute_hessian_factors
from mnbcli.training.solvers.newton import (
    Derivatives,
    Gaussian,
    LinearConstraints,
    fit_map_estimate,
)
from mnbcli.utils.arrays import Array, find_nonzero
from mnbcli.utils.parallel.threads import map_in_threads

# The penalties only matter where a small sample leaves the solution underdetermined.
_COEFFICIENT_RIDGE = 10.0  # for standardized features
_BIAS_RIDGE = 1.0
_RELATIVE_TOLERANCE = 1e-3
_MIN_SHIFTED_LOGIT = -30
# A floor on a feature's scale, relative to the median, so that tiny features are not amplified.
_MIN_RELATIVE_SCALE = 0.1
# The Hessian omits the least probable classes of a sample, up to this total probability.
_MAX_OMITTED_PROBABILITY = 1e-3
_CHUNK_ELEMENTS = 2**19  # of the design; bounds the memory of the Hessian factors


def compute_softmax_and_loss(
    logits: Array, labels: Array, sample_weights: Array | int = 1
) -> tuple[Array, float]:
    """Return the softmax of (n_samples, n_classes) `logits`, and the total log loss of `labels`."""
    shifted_logits = logits - logits.max(axis=1, keepdims=True)
    true_class_logits = shifted_logits[np.arange(len(labels)), labels]
    np.maximum(shifted_logits, _MIN_SHIFTED_LOGIT, out=shifted_logits)
    probabilities = np.exp(shifted_logits, out=shifted_logits)
    normalizers = probabilities.sum(axis=1)
    probabilities /= normalizers[:, None]
    losses = np.log(normalizers) - true_class_logits
    return probabilities, float((losses * sample_weights).sum(dtype=np.float64))


def fit_softmax_regression(
    design: Array,
    labels: Array,
    prior: Gaussian,
    constraint_matrix: Array,
    offsets: Array | int = 0,
) -> Gaussian:
    """Fit the coefficients and the biases, subject to `constraint_matrix @ coefficients >= 0`.

    `design` has shape (n_samples, n_classes, n_features), and `offsets` (n_samples, n_classes).
    In the result, `shared_mean` is the coefficients, `per_class_mean[:, 0]` the biases, and
    `shared_hessian` the Hessian of the mean loss per sample, without the prior and the penalty.
    """
    sample_count, class_count, feature_count = design.shape
    coefficients = prior.shared_mean.copy()
    hessian = np.zeros((feature_count, feature_count))
    root_mean_squares = np.sqrt(
        np.einsum("dcf,dcf->f", design, design) / (sample_count * class_count)
    )
    nonzero_features = find_nonzero(root_mean_squares > 0)
    nonzero_count = len(nonzero_features)
    if not nonzero_count:
        return replace(prior, shared_hessian=hessian)
    initial_logits = _multiply_design(design, coefficients) + prior.per_class_mean[:, 0] + offsets

    # Standardize the features, so that the ridge penalizes all of them equally. The scales
    # are applied to the coefficients and the derivatives, which saves a copy of the design.
    scales = root_mean_squares[nonzero_features]
    median_scale = np.sort(scales)[nonzero_count // 2]
    scales = np.maximum(scales, _MIN_RELATIVE_SCALE * median_scale)
    hessian_scales = np.outer(scales, scales)
    nonzero_block = np.ix_(nonzero_features, nonzero_features)
    ridge = _COEFFICIENT_RIDGE * np.eye(nonzero_count)
    prior_hessian = prior.shared_hessian[nonzero_block] / hessian_scales + ridge

    # The solver's variables are the differences from the prior means.
    def compute_loss(coefficient_delta: Array, bias_delta: Array) -> tuple[float, Array]:
        unscaled_delta = np.zeros(feature_count)
        unscaled_delta[nonzero_features] = coefficient_delta / scales
        logit_delta = _multiply_design(design, unscaled_delta) + bias_delta[:, 0]
        logits = (logit_delta + initial_logits).astype(np.float32)
        probabilities, loss = compute_softmax_and_loss(logits, labels)
        return loss, probabilities

    def compute_derivatives(probabilities: Array) -> Derivatives:
        unscaled = _compute_derivatives(design, labels, probabilities)
        return unscaled._replace(
            shared_gradient=unscaled.shared_gradient[nonzero_features] / scales,
            shared_hessian=unscaled.shared_hessian[nonzero_block] / hessian_scales,
            cross_hessian=unscaled.cross_hessian[..., nonzero_features] / scales,
        )

    delta_prior = Gaussian(
        shared_mean=np.zeros(nonzero_count),
        per_class_mean=np.zeros((class_count, 1)),
        shared_hessian=prior_hessian,
        per_class_hessian=prior.per_class_hessian + _BIAS_RIDGE,
    )
    constraints = LinearConstraints(
        matrix=constraint_matrix[:, nonzero_features] / scales,
        slack=constraint_matrix @ coefficients,
    )
    delta = fit_map_estimate(
        delta_prior, compute_loss, compute_derivatives, _RELATIVE_TOLERANCE, constraints
    )
    coefficients[nonzero_features] += delta.shared_mean / scales
    hessian[nonzero_block] = (delta.shared_hessian - prior_hessian) * hessian_scales / sample_count
    return replace(
        prior,
        shared_mean=coefficients,
        per_class_mean=prior.per_class_mean + delta.per_class_mean,
        shared_hessian=hessian,
    )


def _multiply_design(design: Array, coefficients: Array) -> Array:
    """Return `design @ coefficients` in float32, with shape (n_samples, n_classes)."""
    flat_design = design.reshape(-1, design.shape[2])
    chunks = np.array_split(flat_design, design.size // _CHUNK_ELEMENTS + 1)
    vector = coefficients.astype(np.float32)
    products = map_in_threads(lambda chunk: chunk @ vector, chunks)
    return np.concatenate(products).reshape(design.shape[:2])


def _compute_derivatives(design: Array, labels: Array, probabilities: Array) -> Derivatives:
    """Return the derivatives of the log loss at the predicted `probabilities`."""
    chunk_size = _CHUNK_ELEMENTS // design[0].size + 1

    def compute_chunk(start: int) -> Derivatives:
        rows = slice(start, start + chunk_size)
        return _compute_chunk_derivatives(design[rows], labels[rows], probabilities[rows])

    chunks = map_in_threads(compute_chunk, range(0, len(design), chunk_size))
    return Derivatives._make(map(sum, zip(*chunks, strict=True)))


def _compute_chunk_derivatives(design: Array, labels: Array, probabilities: Array) -> Derivatives:
    """Return the derivatives of the log loss of some samples.

    The Hessian of the biases is approximated as diagonal, so the cost is linear in n_classes.
    """
    sample_count, class_count, feature_count = design.shape
    residuals = probabilities.copy()
    residuals[np.arange(sample_count), labels] -= 1
    hessian_factor, cross_hessian = compute_hessian_factors(
        design, probabilities, _MAX_OMITTED_PROBABILITY / class_count
    )
    return Derivatives(
        shared_gradient=residuals.ravel() @ design.reshape(-1, feature_count),
        per_class_gradient=residuals.sum(axis=0)[:, None],
        shared_hessian=(hessian_factor.T @ hessian_factor).astype(float),
        per_class_hessian=probabilities.sum(axis=0)[:, None, None],
        cross_hessian=cross_hessian[:, None],
    )
