"""Estimation of the class proportions of unlabelled documents (quantification).

Counting predictions is biased towards large classes, and the mean probability is biased towards the
training prior. Expectation maximization (EM; Saerens et al. 2002) removes that bias, but amplifies
calibration errors. `estimate_prevalence` therefore shrinks the EM estimate towards the prior:

1. Compute each class's reliability r = 1 - mean(p(1 - p)) / (mean(p)(1 - mean(p))). A change in the
   true proportion changes the mean probability by r times as much.
2. Compute the noise variance of the mean probability, from sampling error and model error.
3. Estimate by empirical Bayes, from all classes, the variance of the true shift from the prior, and
   the fraction of the observed shift that is signal.
4. Run EM, with a shrinkage that is stronger where that fraction is smaller.
5. Add three variances: of the documents' true classes, of the model error, and of the part of the
   shift that the shrinkage suppressed.

To first order, the estimate is prior + gain · (mean(p) - prior). Plain EM has a gain of 1 / r, and
the mean probability has a gain of 1. For a signal fraction f, the shrinkage r(1 - f) / f
interpolates between them: gain = 1 + f(1 / r - 1).

The variance is for the proportions among these documents, not in a population that they sample.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mnbcli.utils.arrays import Array

CONFIDENCE_LEVEL = 0.9  # of all reported intervals
_EM_ITERATIONS = 40
# The candidate standard deviations of the shift in a class's log odds.
_SHIFT_STD_GRID = np.geomspace(0.02, 1.5, 14)
_MIN_RELIABILITY = 0.02
# These were chosen on splits of twelve training files, for low error and nominal interval coverage.
_CALIBRATION_ERROR_SCALE = 0.05
_SAMPLING_VARIANCE_SCALE = 1.5
_SUPPRESSED_SHIFT_SCALE = 1


class PrevalenceEstimate(NamedTuple):
    """The estimated proportion of each class and its variance, of shape (n_groups, n_classes)."""

    prevalence: Array
    variance: Array

    def compute_interval(self) -> tuple[Array, Array]:
        """Return the bounds of the normal interval at CONFIDENCE_LEVEL, clipped to [0, 1]."""
        half_width = NormalDist().inv_cdf((1 + CONFIDENCE_LEVEL) / 2) * np.sqrt(self.variance)
        return (self.prevalence - half_width).clip(0), (self.prevalence + half_width).clip(max=1)


def estimate_prevalence(
    probabilities: Array,
    row_counts: Array,
    prior: Array,
    validation_size: float,
    is_exclusive: bool,
) -> PrevalenceEstimate:
    """Estimate the class proportions of independent groups of `row_counts` documents.

    `probabilities` is a sample of each group's calibrated probabilities, with shape (n_groups,
    n_sampled, n_classes). `prior` is the mean probability without a shift, and `validation_size` is
    the number of documents that the model was validated on. `is_exclusive` is false for
    multi-label data.
    """
    row_count = row_counts[:, None]
    prior = prior.clip(1e-6, 1 - 1e-6)
    mean = probabilities.mean(axis=1, dtype=float)
    conditional_variance = (probabilities * (1 - probabilities)).mean(axis=1, dtype=float)
    reliability = 1 - conditional_variance / (mean * (1 - mean)).clip(1e-12)
    reliability = reliability.clip(_MIN_RELIABILITY, 1)

    # The variance of a class's 0/1 indicator. The probabilities explain `reliability` of it.
    midpoint = (mean + prior) / 2
    label_variance = midpoint * (1 - midpoint)
    unexplained_variance = label_variance * (1 - reliability)
    calibration_variance = (_CALIBRATION_ERROR_SCALE * unexplained_variance) ** 2
    model_variance = unexplained_variance / validation_size + calibration_variance
    inverse_size = 1 / row_count + 1 / validation_size
    sampling_variance = _SAMPLING_VARIANCE_SCALE * label_variance * reliability * inverse_size

    signal_fraction, shift_variance = _estimate_shift(
        mean - prior, label_variance, reliability, model_variance + sampling_variance
    )
    shrinkage = reliability * (1 - signal_fraction) / signal_fraction.clip(1e-6)
    adjusted_prior = np.broadcast_to(prior, mean.shape)
    for _ in range(_EM_ITERATIONS):
        # The E-step, and then an M-step in which `prior` has the relative weight `shrinkage`.
        prevalence = _compute_mean_posterior(probabilities, adjusted_prior, prior, is_exclusive)
        adjusted_prior = (prevalence + shrinkage * prior) / (1 + shrinkage)

    # The factor by which the correction amplifies a change in the mean probability.
    gain = 1 + signal_fraction * (1 / reliability - 1)
    membership_variance = gain * prevalence * (1 - prevalence) * (1 - reliability) / row_count
    suppressed_variance = (
        _SUPPRESSED_SHIFT_SCALE * (1 - reliability) ** 2 * shift_variance * (1 - signal_fraction)
    )
    variance = membership_variance + gain**2 * model_variance + suppressed_variance
    return PrevalenceEstimate(prevalence, variance)


def _estimate_shift(
    observed_shift: Array, label_variance: Array, reliability: Array, noise_variance: Array
) -> tuple[Array, Array]:
    """Return the posterior means of signal / (signal + noise) and of the true shift's variance.

    `observed_shift` is modelled as normal with mean 0, and the prior over _SHIFT_STD_GRID is
    uniform. The arguments and results have shape (n_groups, n_classes).
    """
    # Shape (n_groups, grid size, n_classes). `label_variance` is p(1 - p), which is also the
    # derivative of a proportion p with respect to its log odds.
    shift_variances = (_SHIFT_STD_GRID[:, None] * label_variance[:, None]) ** 2
    signal_variances = shift_variances * reliability[:, None] ** 2
    total_variances = signal_variances + noise_variance[:, None]
    squared_shift = observed_shift[:, None] ** 2
    deviances = (np.log(total_variances) + squared_shift / total_variances).sum(axis=2)
    likelihoods = np.exp((deviances.min(axis=1, keepdims=True) - deviances) / 2)
    evidence = likelihoods.sum(axis=1, keepdims=True)
    signal_fraction = np.vecmat(likelihoods, signal_variances / total_variances) / evidence
    return signal_fraction, np.vecmat(likelihoods, shift_variances) / evidence


def _compute_mean_posterior(
    probabilities: Array, new_prior: Array, old_prior: Array, is_exclusive: bool
) -> Array:
    """Return each group's mean probabilities after Bayes' rule replaces `old_prior`."""
    prior_ratios = (new_prior / old_prior).astype(np.float32).clip(1e-9)
    if is_exclusive:
        inverse_normalizers = 1 / np.matvec(probabilities, prior_ratios)
        posterior_sums = prior_ratios * np.vecmat(inverse_normalizers, probabilities)
        return (posterior_sums / probabilities.shape[1]).astype(float)
    complement_ratios = ((1 - old_prior) / (1 - new_prior).clip(1e-6)).astype(np.float32)
    reweighted = probabilities * (prior_ratios * complement_ratios)[:, None]
    return (reweighted / (reweighted + 1 - probabilities)).mean(axis=1, dtype=float)
