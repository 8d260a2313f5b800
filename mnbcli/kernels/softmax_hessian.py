"""The factors of the Hessian of softmax regression (see `mnbcli.training.solvers.softmax`)."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import sqrtf

Index: Any = cython.typedef(cython.Py_ssize_t)
Table: Any = cython.typedef(cython.const[cython.float][:, ::1])
Design: Any = cython.typedef(cython.const[cython.float][:, :, ::1])


@cython.cdivision(True)
def compute_hessian_factors(
    design: Design, probabilities: Table, min_probability: cython.float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a matrix A for which AᵀA is the Hessian of the coefficients, and the cross Hessian.

    `design` has shape (n_samples, n_classes, n_features). A has a row √p · (x − mean) for each
    (sample, class) whose probability p exceeds `min_probability`, where x is its row of `design`,
    and the mean of those rows of the sample is weighted by p. The cross Hessian is the sum of
    p · (x − mean) by class, with shape (n_classes, n_features).
    """
    class_count: Index = design.shape[1]
    feature_count: Index = design.shape[2]
    row_count = np.count_nonzero(np.asarray(probabilities) > np.float32(min_probability))
    factor_result = np.empty((row_count, feature_count), np.float32)
    cross_result = np.zeros((class_count, feature_count))
    factors: cython.float[:, ::1] = factor_result
    cross_hessian: cython.double[:, ::1] = cross_result
    mean_buffer: cython.float[::1] = np.empty(feature_count, np.float32)
    row: Index = 0
    sample: Index
    class_index: Index
    feature: Index
    probability: cython.float
    total_probability: cython.float
    root: cython.float
    deviation: cython.float
    features: cython.pointer[cython.const[cython.float]]
    factor_row: cython.p_float
    cross_row: cython.p_double
    means: cython.p_float = cython.address(mean_buffer[0])
    # Each pointer is to a checked row of `feature_count` elements. They allow SIMD, which is
    # 2.3 times as fast on 20news.
    with cython.nogil:
        for sample in range(design.shape[0]):
            total_probability = 0
            for feature in range(feature_count):
                means[feature] = 0
            for class_index in range(class_count):
                probability = probabilities[sample, class_index]
                if probability > min_probability:
                    total_probability += probability
                    features = cython.address(design[sample, class_index, 0])
                    for feature in range(feature_count):
                        means[feature] += probability * features[feature]
            for feature in range(feature_count):
                means[feature] /= total_probability
            for class_index in range(class_count):
                probability = probabilities[sample, class_index]
                if probability > min_probability:
                    root = sqrtf(probability)
                    features = cython.address(design[sample, class_index, 0])
                    factor_row = cython.address(factors[row, 0])
                    cross_row = cython.address(cross_hessian[class_index, 0])
                    for feature in range(feature_count):
                        deviation = features[feature] - means[feature]
                        factor_row[feature] = root * deviation
                        cross_row[feature] += probability * deviation
                    row += 1
    return factor_result, cross_result
