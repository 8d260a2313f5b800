"""The forward pass and the AdaGrad update of a mini-batch (see `mnbcli.training.adagrad`)."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import sqrtf

Index: Any = cython.typedef(cython.Py_ssize_t)
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])
Ids: Any = cython.typedef(cython.const[cython.int][::1])
Floats: Any = cython.typedef(cython.const[cython.float][::1])
Table: Any = cython.typedef(cython.const[cython.float][:, ::1])
MutableTable: Any = cython.typedef(cython.float[:, ::1])


def sum_weight_rows(
    documents: Indices, term_ids: Ids, offsets: Indices, counts: Floats | None, weights: Table
) -> np.ndarray:
    """Return the rows `documents` of a count matrix times the (n_terms, n_classes) `weights`.

    `term_ids`, `offsets` and `counts` are the fields of a `RaggedArray`.
    """
    class_count: Index = weights.shape[1]
    result = np.zeros((len(documents), class_count), np.float32)
    sums: MutableTable = result
    index: Index
    entry: Index
    class_index: Index
    count: cython.float
    document_sums: cython.p_float
    term_weights: cython.pointer[cython.const[cython.float]]
    with cython.nogil:
        for index in range(len(documents)):
            document_sums = cython.address(sums[index, 0])
            for entry in range(offsets[documents[index]], offsets[documents[index] + 1]):
                count = counts[entry] if counts is not None else 1
                term_weights = cython.address(weights[term_ids[entry], 0])
                # Both pointers are to checked rows of `class_count` elements. They allow SIMD,
                # which is 1.9 times as fast with 20 classes.
                for class_index in range(class_count):
                    document_sums[class_index] += count * term_weights[class_index]
    return result


def apply_gradients(
    documents: Indices,
    term_ids: Ids,
    offsets: Indices,
    counts: Floats | None,
    classes: Indices,
    class_offsets: Indices,
    residuals: Floats,
    state: cython.float[:, :, ::1],
    weights: MutableTable,
) -> None:
    """Take one AdaGrad step for the rows `documents` of a count matrix, in place.

    `term_ids`, `offsets` and `counts` are the fields of a `RaggedArray`. `classes`, `class_offsets`
    and `residuals` are those of another, with a row for each of `documents`.

    A gradient is residual × count. `state` has shape (n_terms, n_classes, 2), and holds each
    weight's learning rate and its positive sum of squared gradients, which includes all of this
    batch before any of the (n_terms, n_classes) `weights` changes.
    """
    if state.shape[2] != 2:
        raise ValueError(f"the last axis of `state` must have 2 elements, got {state.shape[2]}")
    class_count: Index = min(state.shape[1], weights.shape[1])
    index: Index
    for index in range(len(classes)):
        if not 0 <= classes[index] < class_count or index >= len(residuals):
            raise IndexError(f"pair {index} has no residual, or its class is out of range")
    is_step: cython.int
    with cython.nogil:
        for is_step in range(2):
            for index in range(len(documents)):
                first_pair: Index = class_offsets[index]
                pair_count: Index = class_offsets[index + 1] - first_pair
                if pair_count <= 0:
                    continue
                if first_pair + pair_count > len(classes):
                    raise IndexError(f"class_offsets[{index + 1}] exceeds the length of `classes`")
                _update_terms(
                    term_ids,
                    counts,
                    offsets[documents[index]],
                    offsets[documents[index] + 1],
                    cython.address(classes[first_pair]),
                    cython.address(residuals[first_pair]),
                    pair_count,
                    state,
                    weights,
                    is_step,
                )


@cython.cfunc
@cython.nogil
@cython.cdivision(True)
@cython.exceptval(-1, check=False)
def _update_terms(
    term_ids: Ids,
    counts: Floats | None,
    start: Index,
    stop: Index,
    classes: cython.pointer[cython.const[cython.Py_ssize_t]],
    residuals: cython.p_const_float,
    pair_count: Index,
    state: cython.float[:, :, ::1],
    weights: MutableTable,
    is_step: cython.bint,
) -> cython.int:
    """Add one document's squared gradients to `state` or, if `is_step`, update its weights."""
    entry: Index
    pair: Index
    for entry in range(start, stop):
        count: cython.float = counts[entry] if counts is not None else 1
        # The rows are checked here, and the pairs and their classes by `apply_gradients`. Pointers
        # are 1.6 times as fast on goemotions.
        term_state: cython.p_float = cython.address(state[term_ids[entry], 0, 0])
        term_weights: cython.p_float = cython.address(weights[term_ids[entry], 0])
        if is_step:
            for pair in range(pair_count):
                class_index: Index = classes[pair]
                step: cython.float = term_state[2 * class_index] * residuals[pair] * count
                term_weights[class_index] -= step / sqrtf(term_state[2 * class_index + 1])
        else:
            for pair in range(pair_count):
                gradient: cython.float = residuals[pair] * count
                term_state[2 * classes[pair] + 1] += gradient * gradient
    return 0
