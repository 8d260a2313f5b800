"""The view of `vectorize`: the part of the count matrix that fits a terminal."""

from collections.abc import Iterable

import numpy as np
from rich.text import Text

from mnbcli.features.batch import Batch, RowMetadata
from mnbcli.features.label_sets import format_label_cell
from mnbcli.features.labels import LabelCell
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.string_array import StringArray
from mnbcli.render.views.components import (
    DIM_STYLE,
    LABEL_STYLE,
    Renderables,
    create_table,
    escape_text,
    render_heading,
    render_note,
    render_truncated,
    truncate_left,
)
from mnbcli.utils.arrays import sum_by_key
from mnbcli.utils.message_format import format_count

_MAX_DOCUMENTS = 20
_MAX_LISTED_TERMS = 60
_MAX_LISTED_TERM_LENGTH = 30
_MAX_HEADING_WIDTH = 16
_MIN_ROW_HEADING_WIDTH = 5
_COLUMN_GAP = 2
type VectorPreviewRows = tuple[RaggedArray, RowMetadata, list[LabelCell]]


def build_vector_preview(term_counts: RaggedArray, batch: Batch) -> VectorPreviewRows:
    """Return `term_counts`, the metadata of the first rows of `batch`, and its labels."""
    metadata = batch.get_row_metadata(range(min(batch.row_count, _MAX_DOCUMENTS)))
    return term_counts, metadata, batch.mask_labels()


def render_vectors(
    terms: StringArray, previews: Iterable[tuple[int, VectorPreviewRows]], width: int
) -> Renderables:
    """Yield the counts of the first documents, and the start of the vocabulary `terms`.

    `previews` has the first row number and the preview of each batch.
    """
    ids: list[str] = []
    labels: list[str] = []
    count_slices = []
    document_count = 0
    for first_row_number, (term_counts, metadata, batch_labels) in previews:
        document_count += term_counts.row_count
        row_count = min(term_counts.row_count, _MAX_DOCUMENTS - len(ids))
        if row_count > 0:
            ids += metadata.resolve_ids(first_row_number)[:row_count]
            labels += map(format_label_cell, batch_labels[:row_count])
            count_slices.append(term_counts.slice_rows(0, row_count))
    if not document_count:
        return

    row_headings = {"id": [Text(truncate_left(document_id, width // 4)) for document_id in ids]}
    if any(labels):
        row_headings["label"] = [
            render_truncated(label, width // 5, LABEL_STYLE) for label in labels
        ]
    available_width = width
    for cells in row_headings.values():
        available_width -= (
            max([_MIN_ROW_HEADING_WIDTH, *(cell.cell_len for cell in cells)]) + _COLUMN_GAP
        )
    term_columns = _build_term_columns(
        terms, RaggedArray.concatenate_rows(count_slices), available_width
    )
    table = create_table(
        *row_headings, *(heading for heading, _ in term_columns), numeric_start=len(row_headings)
    )
    for row in zip(*row_headings.values(), *(cells for _, cells in term_columns), strict=True):
        table.add_row(*row)
    yield table

    if len(term_columns) < terms.size or len(ids) < document_count:
        yield render_note(
            f"Shown: {len(ids):,} of {format_count(document_count, 'document')}, and their "
            f"{len(term_columns):,} most frequent of {format_count(terms.size, 'word')}. "
            "For all, pass --format tsv or -o FILE."
        )
    yield from _render_vocabulary(terms)


def _build_term_columns(
    terms: StringArray, term_counts: RaggedArray, available_width: int
) -> list[tuple[Text, list[Text]]]:
    """Return the heading and cells of the most frequent terms that fit, in vocabulary order."""
    term_ids, term_totals = sum_by_key(term_counts.ids, term_counts.values)
    row_indices = term_counts.get_row_indices()
    columns_by_term_id = {}
    for term_id in term_ids[(-term_totals).argsort(kind="stable")].tolist():
        term_mask = term_counts.ids == term_id
        counts = np.zeros(term_counts.row_count, int)
        counts[row_indices[term_mask]] = term_counts.values[term_mask]
        term = terms.take_strings(slice(term_id, term_id + 1)).to_list()[0]
        heading = render_truncated(term, _MAX_HEADING_WIDTH)
        column_width = max(heading.cell_len, len(str(counts.max())))
        if column_width > available_width:
            break
        available_width -= column_width + _COLUMN_GAP
        cells = [Text(str(count)) if count else Text("0", DIM_STYLE) for count in counts.tolist()]
        columns_by_term_id[term_id] = heading, cells
    return [columns_by_term_id[term_id] for term_id in sorted(columns_by_term_id)]


def _render_vocabulary(terms: StringArray) -> Renderables:
    yield render_heading(f"Vocabulary: {format_count(terms.size, 'word')}")
    first_terms = terms.take_strings(slice(_MAX_LISTED_TERMS)).to_list()
    term_list = ", ".join(term[:_MAX_LISTED_TERM_LENGTH] for term in first_terms)
    if terms.size > _MAX_LISTED_TERMS:
        yield escape_text(f"{term_list}, …")
        yield render_note("Pass --save-vocabulary FILE to write all of them.")
    else:
        yield escape_text(term_list)
