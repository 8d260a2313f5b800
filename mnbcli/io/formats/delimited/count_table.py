"""Parsing of count tables: one column of counts per term, as `vectorize` writes them."""

import re
from functools import cache

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.string_array import StringArray
from mnbcli.features.tokenizer import CountedDocuments
from mnbcli.features.tokenizer_versions import fold_text
from mnbcli.io.formats.delimited.header import TableHeader
from mnbcli.io.formats.delimited.rows import DelimitedRecords
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array, find_nonzero
from mnbcli.utils.errors import MnbError
from mnbcli.utils.escaping import unescape_formula, unescape_tsv
from mnbcli.utils.message_format import format_option, quote_text

# A blank cell, or an integer (the group) with at most two zero decimals. 3.0 is three, but 3.000
# is three thousand in many locales.
_COUNT_CELL = re.compile(r"\s*([0-9]{1,10})?(?:(?<=[0-9])[.,]00?)?\s*")
_INVALID_COUNT = -1


def unescape_cell(cell: str, is_tsv_escaped: bool) -> str:
    """Undo formula escaping in `cell`, and backslash escaping if `is_tsv_escaped`."""
    return unescape_formula(unescape_tsv(cell) if is_tsv_escaped else cell, not is_tsv_escaped)


def parse_count_rows(records: DelimitedRecords, header: TableHeader) -> CountedDocuments:
    """Return the nonzero term counts of each row.

    A row with an invalid count becomes an empty document, and is added to `records.row_errors`.
    """
    column_indices = header.columns.text_indices
    row_count = records.row_count
    column_count = len(column_indices)
    cells = records.get_raw_fields(column_indices)
    flat_counts = np.fromiter(map(cache(_parse_count), cells), np.intp, row_count * column_count)
    counts: Array = flat_counts.reshape(row_count, column_count)
    for row_index in find_nonzero(counts.min(axis=1) == _INVALID_COUNT).tolist():
        position = int(counts[row_index].argmin())
        error = _make_invalid_count_error(
            records.get_location(row_index),
            cells[row_index * column_count + position],
            header.names[column_indices[position]],
        )
        records.row_errors.append((row_index, error))
        counts[row_index] = 0

    nonzero_indices = find_nonzero(flat_counts)
    nonempty_columns = find_nonzero(counts.sum(axis=0))
    terms = StringArray.from_strings(
        _get_column_term(header, column_indices[index]) for index in nonempty_columns.tolist()
    )
    term_ids = nonempty_columns.searchsorted(nonzero_indices % column_count)
    row_offsets = nonzero_indices.searchsorted(np.arange(row_count + 1) * column_count)
    return CountedDocuments(terms, RaggedArray(term_ids, row_offsets, flat_counts[nonzero_indices]))


def _parse_count(cell: str) -> int:
    """Return the count in `cell`, 0 if it is blank, or `_INVALID_COUNT`."""
    match = _COUNT_CELL.fullmatch(cell)
    if not match:
        return _INVALID_COUNT
    count = int(match[1] or 0)
    return count if count <= limits.MAX_COUNT_TABLE_VALUE else _INVALID_COUNT


def _make_invalid_count_error(location: str, cell: str, column_name: str) -> MnbError:
    return MnbError(
        f"{location}: expected a count in column {quote_text(column_name)}, "
        f"got {quote_text(cell)}.",
        f"A count must be an integer from 0 to {limits.MAX_COUNT_TABLE_VALUE:,}. For a column of "
        f"labels or ids, pass {format_option('label_column')} or {format_option('id_column')}.",
    )


def _get_column_term(header: TableHeader, column_index: int) -> str:
    """Return the column's name, normalized like text so that it matches the same term in text.

    A column with a blank name gets its number.
    """
    name = fold_text(unescape_formula(header.names[column_index], True))
    return " ".join(name.replace("\0", " ").split()) or str(column_index + 1)
