"""Probability calibration by temperature scaling, with a temperature for each document.

Naive Bayes treats every term as independent evidence, so its posterior is overconfident, the more
so the longer the document. The calibrator rescales the logits by a factor that was fitted to
held-out predictions.
"""

from typing import NamedTuple

import numpy as np

from mnbcli.kernels import posterior
from mnbcli.model.scorer import BatchScores
from mnbcli.utils.arrays import Array

_MIN_EXPECTED_COVERAGE = 1e-9  # prevents a division by zero
_MIN_INTERCEPT = -30  # the lowest value that a model file may hold
_STALE_INTERCEPT_PENALTY = 0.7  # about log 2, which halves the gaps between classes
_STALE_LABEL_SMOOTHING = 0.05


class Calibrator(NamedTuple):
    """The parameters that map a document's log-probabilities to calibrated probabilities.

    For a document with N in-vocabulary terms, whose top class exceeds the runner-up by `margin`
    in log-probability:

        scale = exp(a) · (N + 1)^b · (margin + 1)^c · coverage^d
        p     = (1 − ε) · softmax(scale · log_probs) + ε / n_classes
        p    *= min(coverage / expected_coverage, 1)

    `scale` is the inverse temperature, and `coverage` is `BatchScores.coverage`.

    Attributes:
        intercept: a.
        length_exponent: b.
        margin_exponent: c.
        coverage_exponent: d.
        label_smoothing: ε, the probability mass that is distributed uniformly over the classes.
        expected_coverage: Below this coverage, all probabilities decrease in proportion to it, so
            they sum to less than 1.
        min_coverage: Below this coverage, the status of the prediction is `unsure`.
        is_fitted: False for the default calibrator and for a stale one.
    """

    intercept: float
    length_exponent: float
    margin_exponent: float
    coverage_exponent: float = 0
    label_smoothing: float = 0
    expected_coverage: float = 0
    min_coverage: float = 0
    is_fitted: bool = True

    def predict_probabilities(self, scores: BatchScores) -> tuple[Array, Array]:
        """Return the top classes, and the probabilities with shape (n_documents, n_classes)."""
        top_classes, features = compute_calibration_features(scores)
        exponents = np.array(
            [self.intercept, self.length_exponent, self.margin_exponent, self.coverage_exponent],
            np.float64,
        )
        probabilities = posterior.compute_tempered_softmax(
            scores.log_probs,
            features,
            exponents,
            self.label_smoothing,
            self.compute_coverage_factor(scores.coverage),
        )
        return top_classes, probabilities

    def compute_coverage_factor(self, coverage: Array) -> Array:
        """Return min(coverage / expected_coverage, 1) for each document."""
        return np.minimum(coverage / max(self.expected_coverage, _MIN_EXPECTED_COVERAGE), 1.0)

    def has_sufficient_coverage(self, scores: BatchScores) -> Array:
        """Return a mask of the documents that have evidence and reach `min_coverage`."""
        return scores.has_evidence & (scores.coverage >= self.min_coverage)

    def to_stale(self) -> Calibrator:
        """Return a less confident calibrator, for counts that changed too much since the fit."""
        if not self.is_fitted:
            return self
        return self._replace(
            intercept=max(self.intercept - _STALE_INTERCEPT_PENALTY, _MIN_INTERCEPT),
            label_smoothing=max(self.label_smoothing, _STALE_LABEL_SMOOTHING),
            is_fitted=False,
        )


# For a model with too few documents to validate. No probability exceeds 0.8.
DEFAULT_CALIBRATOR = Calibrator(
    intercept=-0.5, length_exponent=0, margin_exponent=-0.5, label_smoothing=0.4, is_fitted=False
)


def compute_calibration_features(scores: BatchScores) -> tuple[Array, Array]:
    """Return the top classes, and the features in which the log inverse temperature is linear.

    The features are 1, log(N + 1), log(margin + 1) and log(coverage), as (4, n_documents).
    """
    return posterior.compute_calibration_features(
        scores.log_probs, scores.document_lengths.astype(np.float64), scores.coverage
    )
