"""The six transforms of a term's class counts, on which the tuned model is based.

For a term with count n in the class and T in all classes, and with H = Σ (n / T)² over the classes,
they are:

    0. log(1 + n / α)       3. n / (T + 8α)
    1. H · log(1 + n / α)   4. H · n / (T + 2α)
    2. √(n / (T + α))       5. log(1 + n / (0.03α))

The concentration H is 1 for a term of one class, and 1 / n_classes for a uniform term. The model
format depends on these definitions.

Every transform of n = 0 is 0, so the counts are sparse: those of term i are
`counts[offsets[i]:offsets[i + 1]]`. They must not be negative, and `alpha` must be positive.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import sqrt

Index: Any = cython.typedef(cython.Py_ssize_t)
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])
Doubles: Any = cython.typedef(cython.const[cython.double][::1])
Table: Any = cython.typedef(cython.const[cython.double][:, ::1])

_TRANSFORM_COUNT = cython.declare(Index, 6)
# The factors that all counts of a term share, with the index of the transform that uses each.
_TermFactors: Any = cython.struct(
    concentration=cython.double,
    scale_2=cython.double,
    scale_3=cython.double,
    scale_4=cython.double,
)


def compute_transforms(counts: Doubles, offsets: Indices, alpha: cython.double) -> np.ndarray:
    """Return the float32 transforms of each count, with shape (len(counts), 6)."""
    result = np.zeros((len(counts), _TRANSFORM_COUNT), np.float32)
    output: cython.float[:, ::1] = result
    transforms = cython.declare(cython.double[6])
    factors = cython.declare(_TermFactors)
    logs: Table = _compute_log_transforms(counts, alpha)
    term: Index
    entry: Index
    index: Index
    with cython.nogil:
        for term in range(len(offsets) - 1):
            _compute_factors(
                counts, offsets[term], offsets[term + 1], alpha, cython.address(factors)
            )
            for entry in range(offsets[term], offsets[term + 1]):
                _transform_count(counts, logs, entry, cython.address(factors), transforms)
                for index in range(_TRANSFORM_COUNT):
                    output[entry, index] = transforms[index]
    return result


def combine_transforms(
    counts: Doubles,
    offsets: Indices,
    alpha: cython.double,
    coefficients: Table,
    lower_groups: Indices,
    upper_fractions: Doubles,
    term_weights: Doubles | None,
) -> np.ndarray:
    """Return, for each count, the sum of coefficient × transform, plus term weight × transform 2.

    The coefficients of term i are interpolated from the row `lower_groups[i]` of the (n_groups, 6)
    `coefficients` to the next row, by `upper_fractions[i]`. `term_weights` is parallel to `counts`.
    """
    result = np.zeros(len(counts))
    weights: cython.double[::1] = result
    transforms = cython.declare(cython.double[6])
    term_coefficients = cython.declare(cython.double[6])
    factors = cython.declare(_TermFactors)
    logs: Table = _compute_log_transforms(counts, alpha)
    term: Index
    entry: Index
    index: Index
    lower: cython.double
    upper: cython.double
    weight: cython.double
    with cython.nogil:
        for term in range(len(offsets) - 1):
            _compute_factors(
                counts, offsets[term], offsets[term + 1], alpha, cython.address(factors)
            )
            for index in range(_TRANSFORM_COUNT):
                lower = coefficients[lower_groups[term], index]
                upper = coefficients[lower_groups[term] + 1, index]
                term_coefficients[index] = lower + (upper - lower) * upper_fractions[term]
            for entry in range(offsets[term], offsets[term + 1]):
                _transform_count(counts, logs, entry, cython.address(factors), transforms)
                weight = term_weights[entry] * transforms[2] if term_weights is not None else 0
                for index in range(_TRANSFORM_COUNT):
                    weight += term_coefficients[index] * transforms[index]
                weights[entry] = weight
    return result


def _compute_log_transforms(counts: Doubles, alpha: cython.double) -> np.ndarray:
    """Return transforms 0 and 5, with shape (2, len(counts)). numpy's logarithm uses SIMD."""
    arguments = np.multiply.outer([1 / alpha, 1 / (0.03 * alpha)], counts)
    arguments += 1
    return np.log(arguments, out=arguments)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.cdivision(True)
@cython.exceptval(-1, check=False)
def _compute_factors(
    counts: Doubles,
    start: Index,
    end: Index,
    alpha: cython.double,
    factors: cython.pointer[_TermFactors],
) -> cython.int:
    """Write the `factors` of the term that has `counts[start:end]`."""
    total: cython.double = 0
    squared_total: cython.double = 0
    entry: Index
    for entry in range(start, end):
        total += counts[entry]
        squared_total += counts[entry] * counts[entry]
    factors.concentration = squared_total / (total * total) if squared_total > 0 else 0
    factors.scale_2 = 1 / (total + alpha)
    factors.scale_3 = 1 / (total + 8 * alpha)
    factors.scale_4 = factors.concentration / (total + 2 * alpha)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _transform_count(
    counts: Doubles,
    logs: Table,
    entry: Index,
    factors: cython.pointer[_TermFactors],
    transforms: cython.p_double,
) -> cython.int:
    """Write the transforms of `counts[entry]` to `transforms`, which has six elements."""
    count: cython.double = counts[entry]
    transforms[0] = logs[0, entry]
    transforms[1] = logs[0, entry] * factors.concentration
    transforms[2] = sqrt(count * factors.scale_2)
    transforms[3] = count * factors.scale_3
    transforms[4] = count * factors.scale_4
    transforms[5] = logs[1, entry]
    return 0
