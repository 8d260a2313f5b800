# cython: infer_types=True, cdivision=True
"""Bayes' rule and temperature scaling, one document at a time.

Every matrix has one row per document and one column per class. In numpy these steps are about 50
calls, whose overhead is most of the time that a single document takes.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, exp, log, log1p

Index: Any = cython.typedef(cython.Py_ssize_t)
Vector: Any = cython.typedef(cython.const[cython.double][::1])
Matrix: Any = cython.typedef(cython.const[cython.double][:, ::1])

_MIN_EXP_ARGUMENT = cython.declare(cython.const[cython.double], -60.0)
_MIN_EXP = cython.declare(cython.double, exp(_MIN_EXP_ARGUMENT))
_MAX_LOGIT_GAP = cython.declare(cython.const[cython.double], 1e9)
_TIE_TOLERANCE = cython.declare(cython.const[cython.double], 1e-9)

# Arguments of exp() are clipped to this. The result is negligible in a sum with 1, and exp() is
# slow when it underflows.
MIN_EXP_ARGUMENT = _MIN_EXP_ARGUMENT
# This replaces the infinite gap of an impossible class, which would produce NaN.
MAX_LOGIT_GAP = _MAX_LOGIT_GAP
# Sums of the same terms in a different order may differ by rounding error, and must still tie.
TIE_TOLERANCE = _TIE_TOLERANCE


def compute_log_posterior(logits: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return log P(y | x) given log P(y) + log P(x | y), and whether any class is possible.

    This is a log-softmax, in which the maximum is subtracted first so that exp() cannot overflow.
    """
    log_prob_array = np.empty((logits.shape[0], logits.shape[1]))
    possibility_array = np.empty(logits.shape[0], np.bool)
    log_probs: cython.double[:, ::1] = log_prob_array
    is_possible: cython.uchar[::1] = possibility_array
    row: Index
    column: Index
    with cython.nogil:
        for row in range(logits.shape[0]):
            maximum = _find_maximum(logits, row)
            is_possible[row] = maximum > -INFINITY
            total = 0.0
            for column in range(logits.shape[1]):
                total += _compute_clipped_exp(logits[row, column] - maximum)
            log_total = log(total)
            for column in range(logits.shape[1]):
                log_probs[row, column] = logits[row, column] - maximum - log_total
    return log_prob_array, possibility_array


def find_top_classes(scores: Matrix) -> np.ndarray:
    """Return each row's highest column. A tie within `TIE_TOLERANCE` goes to the lowest index."""
    result = np.empty(scores.shape[0], np.intp)
    top_classes: Index[::1] = result
    row: Index
    with cython.nogil:
        for row in range(scores.shape[0]):
            top_classes[row] = _find_top_class(scores, row, _find_maximum(scores, row))
    return result


def compute_calibration_features(
    log_probs: Matrix, document_lengths: Vector, coverage: Vector
) -> tuple[np.ndarray, np.ndarray]:
    """Return the top classes, and the features in which the log inverse temperature is linear.

    The features are 1, log(length + 1), log(margin + 1) and log(coverage), as (4, n_documents).
    The margin is the gap in log-probability between the top class and the runner-up.
    """
    top_class_array = np.empty(log_probs.shape[0], np.intp)
    feature_array = np.empty((4, log_probs.shape[0]))
    top_classes: Index[::1] = top_class_array
    features: cython.double[:, ::1] = feature_array
    row: Index
    column: Index
    with cython.nogil:
        for row in range(log_probs.shape[0]):
            maximum = _find_maximum(log_probs, row)
            top_class = _find_top_class(log_probs, row, maximum)
            margin: cython.double = _MAX_LOGIT_GAP
            for column in range(log_probs.shape[1]):
                gap = maximum - log_probs[row, column] if column != top_class else margin
                margin = min(margin, gap)
            top_classes[row] = top_class
            features[0, row] = 1
            features[1, row] = log1p(document_lengths[row])
            features[2, row] = log1p(margin)
            features[3, row] = log(coverage[row])
    return top_class_array, feature_array


def compute_tempered_softmax(
    log_probs: Matrix,
    features: Matrix,
    exponents: Vector,
    label_smoothing: cython.double,
    row_totals: Vector,
) -> np.ndarray:
    """Return `row_totals` × ((1 − ε) × softmax(scale × `log_probs`) + ε / n_classes).

    ε is `label_smoothing`, and scale is exp(`exponents` · `features`).
    """
    class_count = log_probs.shape[1]
    result = np.empty((log_probs.shape[0], class_count))
    probabilities: cython.double[:, ::1] = result
    row: Index
    column: Index
    with cython.nogil:
        for row in range(log_probs.shape[0]):
            log_scale = 0.0
            for column in range(len(exponents)):
                log_scale += exponents[column] * features[column, row]
            scale = exp(log_scale)
            maximum = _find_maximum(log_probs, row)
            total = 0.0
            for column in range(class_count):
                odds = _compute_clipped_exp((log_probs[row, column] - maximum) * scale)
                probabilities[row, column] = odds
                total += odds
            factor = (1 - label_smoothing) * row_totals[row] / total
            floor = label_smoothing * row_totals[row] / class_count
            for column in range(class_count):
                probabilities[row, column] = probabilities[row, column] * factor + floor
    return result


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_maximum(scores: Matrix, row: Index) -> cython.double:
    """Return the maximum of a row, which the callers' loops keep within bounds."""
    maximum: cython.double = -INFINITY
    column: Index
    for column in range(scores.shape[1]):
        maximum = max(maximum, scores[row, column])
    return maximum


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _find_top_class(scores: Matrix, row: Index, maximum: cython.double) -> Index:
    column: Index
    for column in range(scores.shape[1]):
        if scores[row, column] - maximum >= -_TIE_TOLERANCE:
            return column
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_clipped_exp(value: cython.double) -> cython.double:
    return exp(value) if value > _MIN_EXP_ARGUMENT else _MIN_EXP
