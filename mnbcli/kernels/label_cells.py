"""The cells of a batch of held-out multi-label documents, and sums over them.

A cell is the count of one term in one class. The terms are the rows of a CSR table of cells. The
first cell of a row has class 0 and count 0, and stands for every class that the row does not store.

The table does not apply to a held-out pair: a document, and a class from which its group is
removed. Such a pair has its own cell for each term of the document.

Every loop visits the rows in turn, and for each row its postings (see `inverted_index.py`). The
table is larger than the CPU cache, so visiting the documents in turn takes twice as long.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import isfinite
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memcpy

Index: Any = cython.typedef(cython.Py_ssize_t)
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])
Ids: Any = cython.typedef(cython.const[int32_t][::1])
Floats: Any = cython.typedef(cython.const[cython.float][::1])
Doubles: Any = cython.typedef(cython.const[cython.double][::1])
Table: Any = cython.typedef(cython.const[cython.float][:, ::1])

# The number of columns that `sum_features` requires, which fills two SIMD registers.
FEATURE_COUNT = 8
# A row that stores at least this fraction of the classes is summed as a dense vector.
_MIN_DENSE_FRACTION = cython.declare(cython.double, 0.15)


@cython.final
@cython.cclass
class CellIndex:
    """The cell that each term of each document has in each class."""

    _counts: np.ndarray
    _rows: np.ndarray
    _classes: np.ndarray
    _class_count: Index
    _cell_offsets: Ids  # by row
    _cell_classes: Ids
    _posting_offsets: Indices  # by row
    _posting_documents: Ids
    _posting_counts: Table
    _pair_offsets: Indices  # by document
    _pair_classes: Indices
    _pair_cell_offsets: Index[::1]  # by row
    _pair_cells: int32_t[::1]  # for each posting, one per pair of its document

    def __init__(self, table: Any, postings: Any, pairs: Any, scales: Doubles) -> None:
        """Index the cells of the CSR `table`, whose documents are the result of `build_postings`.

        `pairs` is a `RaggedArray` of each document's held-out classes, with the number of rows
        removed from them. In a pair, a term has the count
        `max(count - mean count * removed rows, 0) * scale`.
        """
        row_count, self._class_count = table.shape
        self._cell_offsets = table.indptr
        self._posting_offsets, self._posting_documents, self._posting_counts = postings
        self._pair_offsets = pairs.offsets
        self._pair_classes = pairs.ids
        self._pair_cell_offsets = np.empty(row_count, np.intp)
        self._pair_cells = np.empty(self._count_pair_cells(), np.int32)

        table_size = len(table.data)
        capacity = table_size + len(self._pair_cells)
        self._counts = np.empty(capacity, np.float32)
        self._rows = np.empty(capacity, np.int32)
        self._classes = np.empty(capacity, np.int32)
        self._counts[:table_size] = table.data
        self._classes[:table_size] = table.indices
        self._cell_classes = self._classes[:table_size]
        cell_count = self._append_pair_cells(pairs.counts, scales)
        self._counts = self._counts[:cell_count]
        self._rows = self._rows[:cell_count]
        self._classes = self._classes[:cell_count]

    def get_cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the count, row and class of the table's cells, followed by those of the pairs."""
        return self._counts, self._rows, self._classes

    @cython.cfunc
    def _count_pair_cells(self) -> Index:
        """Return the length of `_pair_cells`."""
        total: Index = 0
        posting: Index
        with cython.nogil:
            for posting in range(len(self._posting_documents)):
                document: Index = self._posting_documents[posting]
                total += self._pair_offsets[document + 1] - self._pair_offsets[document]
        return total

    @cython.cfunc
    def _append_pair_cells(self, removed_rows: Doubles, scales: Doubles) -> Index:
        """Complete the cells of the table, append those of the pairs, and return their total."""
        counts: cython.float[::1] = self._counts
        rows: int32_t[::1] = self._rows
        classes: int32_t[::1] = self._classes
        # For the current row, each class's count in the table and most recently appended cell.
        class_counts: cython.float[::1] = np.zeros(self._class_count, np.float32)
        last_cells: Index[::1] = np.zeros(self._class_count, np.intp)
        cell_count: Index = len(self._cell_classes)
        position: Index = 0
        row: Index
        cell: Index
        posting: Index
        pair: Index
        with cython.nogil:
            for row in range(len(self._pair_cell_offsets)):
                first_cell: Index = self._cell_offsets[row]
                counts[first_cell] = 0
                for cell in range(first_cell, self._cell_offsets[row + 1]):
                    rows[cell] = row
                    class_counts[classes[cell]] = counts[cell]
                    last_cells[classes[cell]] = cell
                self._pair_cell_offsets[row] = position
                for posting in range(self._posting_offsets[row], self._posting_offsets[row + 1]):
                    document: Index = self._posting_documents[posting]
                    mean_count: cython.double = self._posting_counts[posting, 1]
                    for pair in range(
                        self._pair_offsets[document], self._pair_offsets[document + 1]
                    ):
                        class_index: Index = self._pair_classes[pair]
                        count: cython.float = scales[pair] * (
                            class_counts[class_index] - mean_count * removed_rows[pair]
                        )
                        if count > 0 and count != counts[last_cells[class_index]]:
                            counts[cell_count] = count
                            rows[cell_count] = row
                            classes[cell_count] = class_index
                            last_cells[class_index] = cell_count
                            cell_count += 1
                        self._pair_cells[position] = (
                            last_cells[class_index] if count > 0 else first_cell
                        )
                        position += 1
                for cell in range(first_cell, self._cell_offsets[row + 1]):
                    class_counts[classes[cell]] = 0
        return cell_count

    def sum_scores(self, scores: Floats) -> np.ndarray:
        """Sum the cells' `scores` over each document's tokens, as (n_documents, n_classes)."""
        class_count: Index = self._class_count
        document_count: Index = len(self._pair_offsets) - 1
        result = np.zeros((document_count, class_count), np.float32)
        sums: cython.float[:, ::1] = result
        # A sparse row adds its default score here, and only its differences from that to `sums`.
        default_sums: cython.double[::1] = np.zeros(document_count)
        pair_sums: cython.double[::1] = np.zeros(len(self._pair_classes))
        row_scores: cython.float[::1] = np.empty(class_count, np.float32)
        position: Index = 0
        row: Index
        cell: Index
        posting: Index
        pair: Index
        document: Index
        class_index: Index
        with cython.nogil:
            for row in range(len(self._pair_cell_offsets)):
                start: Index = self._cell_offsets[row]
                stop: Index = self._cell_offsets[row + 1]
                default: cython.float = scores[start]
                # An infinite default cannot be subtracted.
                is_dense: cython.bint = (
                    stop - start > _MIN_DENSE_FRACTION * class_count or not isfinite(default)
                )
                if is_dense:
                    for class_index in range(class_count):
                        row_scores[class_index] = default
                    for cell in range(start + 1, stop):
                        row_scores[self._cell_classes[cell]] = scores[cell]
                for posting in range(self._posting_offsets[row], self._posting_offsets[row + 1]):
                    document = self._posting_documents[posting]
                    count: cython.float = self._posting_counts[posting, 0]
                    if is_dense:
                        # Both pointers are to checked rows of `class_count` elements. They allow
                        # SIMD, which makes this method twice as fast with 90 labels.
                        document_sums: cython.p_float = cython.address(sums[document, 0])
                        dense_scores: cython.p_float = cython.address(row_scores[0])
                        for class_index in range(class_count):
                            document_sums[class_index] += count * dense_scores[class_index]
                    else:
                        default_sums[document] += count * default
                        for cell in range(start + 1, stop):
                            difference: cython.float = scores[cell] - default
                            sums[document, self._cell_classes[cell]] += count * difference
                    for pair in range(
                        self._pair_offsets[document], self._pair_offsets[document + 1]
                    ):
                        pair_sums[pair] += count * scores[self._pair_cells[position]]
                        position += 1
            for document in range(document_count):
                for class_index in range(class_count):
                    sums[document, class_index] += default_sums[document]
                for pair in range(self._pair_offsets[document], self._pair_offsets[document + 1]):
                    sums[document, self._pair_classes[pair]] = pair_sums[pair]
        return result

    def sum_features(
        self,
        features: Table,
        lower_groups: Indices,
        upper_fractions: Floats,
        group_count: Index,
        output_classes: Indices,
        output_offsets: Indices,
    ) -> np.ndarray:
        """Sum the cells' `features` over the tokens of some (document, class) outputs, by group.

        Args:
            features: Shape (n_cells, FEATURE_COUNT).
            lower_groups: The lower of the two adjacent groups that each row is divided between.
            upper_fractions: The fraction of each row that belongs to the upper group.
            group_count: The number of groups.
            output_classes: The class of each output, sorted by document.
            output_offsets: The range of each document's outputs, with shape (n_documents + 1,).

        Returns:
            The sums, with shape (group_count, n_outputs, FEATURE_COUNT).
        """
        if features.shape[1] != FEATURE_COUNT:
            raise ValueError(f"expected {FEATURE_COUNT} features, got {features.shape[1]}")
        result = np.zeros((group_count, len(output_classes), FEATURE_COUNT), np.float32)
        sums: cython.float[:, :, ::1] = result
        # In this order, only the sums of two groups need to be in the CPU cache.
        row_order: Indices = np.asarray(lower_groups).astype(np.int16).argsort(kind="stable")
        cells: Index[:, ::1] = np.zeros((2, self._class_count), np.intp)
        index: Index
        with cython.nogil:
            for index in range(len(row_order)):
                row: Index = row_order[index]
                self._add_row_features(
                    row,
                    lower_groups[row],
                    upper_fractions[row],
                    features,
                    output_classes,
                    output_offsets,
                    cells,
                    sums,
                )
        return result

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _add_row_features(
        self,
        row: Index,
        group: Index,
        upper_fraction: cython.float,
        features: Table,
        output_classes: Indices,
        output_offsets: Indices,
        cells: Index[:, ::1],
        sums: cython.float[:, :, ::1],
    ) -> cython.int:
        """Add the postings of `row` to `sums`.

        `cells` is all zeros between calls. It holds each class's cell relative to the first of the
        row: `cells[0]` for the table, and `cells[1]` for the current document.
        """
        start: Index = self._cell_offsets[row]
        position: Index = self._pair_cell_offsets[row]
        cell: Index
        posting: Index
        pair: Index
        output: Index
        for cell in range(start, self._cell_offsets[row + 1]):
            cells[0, self._cell_classes[cell]] = cell - start
            cells[1, self._cell_classes[cell]] = cell - start
        for posting in range(self._posting_offsets[row], self._posting_offsets[row + 1]):
            document: Index = self._posting_documents[posting]
            for pair in range(self._pair_offsets[document], self._pair_offsets[document + 1]):
                cells[1, self._pair_classes[pair]] = self._pair_cells[position] - start
                position += 1
            count: cython.float = self._posting_counts[posting, 0]
            upper_weight: cython.float = count * upper_fraction
            for output in range(output_offsets[document], output_offsets[document + 1]):
                _add_features(
                    cython.address(features[start + cells[1, output_classes[output]], 0]),
                    count - upper_weight,
                    upper_weight,
                    cython.address(sums[group, output, 0]),
                    cython.address(sums[group + 1, output, 0]),
                )
            for pair in range(self._pair_offsets[document], self._pair_offsets[document + 1]):
                cells[1, self._pair_classes[pair]] = cells[0, self._pair_classes[pair]]
        for cell in range(start, self._cell_offsets[row + 1]):
            cells[0, self._cell_classes[cell]] = 0
            cells[1, self._cell_classes[cell]] = 0
        return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_features(
    features: cython.p_const_float,
    lower_weight: cython.float,
    upper_weight: cython.float,
    lower_sums: cython.p_float,
    upper_sums: cython.p_float,
) -> cython.int:
    """Add multiples of `features` to two sums. All three are checked rows of `FEATURE_COUNT`."""
    # A local copy cannot alias the sums, which allows SIMD.
    values = cython.declare(cython.float[8])
    memcpy(values, features, cython.sizeof(values))
    index: Index
    for index in range(8):
        lower_sums[index] += lower_weight * values[index]
    for index in range(8):
        upper_sums[index] += upper_weight * values[index]
    return 0
