"""The loops of near-duplicate detection (see `mnbcli.training.near_duplicates`).

`term_ids` and `offsets` are the fields of a `RaggedArray` with one row per document.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import uint64_t

Index: Any = cython.typedef(cython.Py_ssize_t)
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])
Ids: Any = cython.typedef(cython.const[cython.int][::1])
Doubles: Any = cython.typedef(cython.const[cython.double][::1])
Keys: Any = cython.typedef(cython.const[uint64_t][::1])
Table: Any = cython.typedef(cython.const[cython.float][:, ::1])

# 2⁶⁴ divided by the golden ratio, the multiplier of Fibonacci hashing.
_HASH_MULTIPLIER = cython.declare(uint64_t, 0x9E3779B97F4A7C15)


def compute_row_minima(term_ids: Ids, offsets: Indices, table: Table) -> np.ndarray:
    """Return the minimum of each column of `table` over each document's terms, or infinity.

    `table` has shape (n_terms, n_columns), and the result (n_documents, n_columns).
    """
    column_count: Index = table.shape[1]
    result = np.full((len(offsets) - 1, column_count), np.inf, np.float32)
    minima: cython.float[:, ::1] = result
    document: Index
    entry: Index
    column: Index
    document_minima: cython.p_float
    row: cython.pointer[cython.const[cython.float]]
    with cython.nogil:
        for document in range(len(offsets) - 1):
            document_minima = cython.address(minima[document, 0])
            for entry in range(offsets[document], offsets[document + 1]):
                row = cython.address(table[term_ids[entry], 0])
                # Both pointers are to checked rows of `column_count` elements. They allow SIMD,
                # which is 1.4 to 1.7 times as fast with 16 columns.
                for column in range(column_count):
                    document_minima[column] = min(document_minima[column], row[column])
    return result


def measure_overlaps(
    sources: Indices, targets: Indices, term_ids: Ids, offsets: Indices, term_weights: Doubles
) -> tuple[np.ndarray, np.ndarray]:
    """Return the number and the total weight of the terms that each pair of documents shares.

    The ids of each document must be strictly increasing.
    """
    count_result = np.zeros(len(sources), np.intp)
    weight_result = np.zeros(len(sources))
    shared_counts: Index[::1] = count_result
    shared_weights: cython.double[::1] = weight_result
    pair: Index
    source_entry: Index
    target_entry: Index
    target_end: Index
    term_id: Index
    with cython.nogil:
        for pair in range(len(sources)):
            target_entry = offsets[targets[pair]]
            target_end = offsets[targets[pair] + 1]
            for source_entry in range(offsets[sources[pair]], offsets[sources[pair] + 1]):
                term_id = term_ids[source_entry]
                while target_entry < target_end and term_ids[target_entry] < term_id:
                    target_entry += 1
                if target_entry < target_end and term_ids[target_entry] == term_id:
                    shared_counts[pair] += 1
                    shared_weights[pair] += term_weights[term_id]
    return count_result, weight_result


def find_first_occurrences(keys: Keys) -> np.ndarray:
    """Return, for each of the uint64 `keys`, the index of the first equal key."""
    result = np.empty(len(keys), np.intp)
    first_indices: Index[::1] = result
    # A hash table with linear probing, which is at most half full. -1 marks an empty slot.
    slot_bits: Index = len(keys).bit_length() + 1
    slots: Index[::1] = np.full(1 << slot_bits, -1, np.intp)
    index: Index
    slot: Index
    with cython.nogil:
        for index in range(len(keys)):
            slot = (keys[index] * _HASH_MULTIPLIER) >> (64 - slot_bits)
            while slots[slot] >= 0 and keys[slots[slot]] != keys[index]:
                slot = (slot + 1) & (len(slots) - 1)
            if slots[slot] < 0:
                slots[slot] = index
            first_indices[index] = slots[slot]
    return result


def merge_components(roots: Indices, sources: Indices, targets: Indices) -> np.ndarray:
    """Return `roots` after joining the components that the edges connect, by union-find.

    The root of a node is the lowest index in its component.
    """
    result = np.array(roots)
    parents: Index[::1] = result
    edge: Index
    node: Index
    source: Index
    target: Index
    with cython.nogil:
        for edge in range(len(sources)):
            source = sources[edge]
            target = targets[edge]
            # Rem's algorithm: the node with the higher parent is moved under the lower parent.
            while parents[source] != parents[target]:
                if parents[source] < parents[target]:
                    source, target = target, source
                node = parents[source]
                parents[source] = parents[target]
                source = node
        # No parent has a higher index than its child, so it already points to its root.
        for node in range(len(parents)):
            parents[node] = parents[parents[node]]
    return result
