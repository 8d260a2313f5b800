"""Encoding of each cell of a feature column as one term: `channel=web`, `amount=10..15`."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.token_types import encode_feature_token
from mnbcli.features.tokenizer_versions import fold_text
from mnbcli.utils.arrays import compute_offsets

# Six fixed bins per power of ten, so that a value's bin does not depend on other rows.
_BIN_EDGES = (1, 1.5, 2, 3, 5, 7, 10)
_BIN_EDGE_TOLERANCE = 1e-12
# An integer up to this is likely to be a rating, a level or a month.
_MAX_UNBINNED_INTEGER = 12
_MAX_VALUE_LENGTH = 100
_EMPTY_CELL_ID = -1
# Digits with a leading zero are a code, not a number. A comma before three digits is a thousands
# separator.
_NUMBER_PATTERN = re.compile(
    r"([-+−]?) ?[$€£¥₹]? ?(0|[1-9][0-9]{0,2}(?:([,. '])[0-9]{3})(?:\3[0-9]{3})*|[1-9][0-9]*)"
    r"(?:(?!\3)[.,]([0-9]+))?(e[-+]?[0-9]{1,2})? ?[$€£¥₹%]?"
)


class ColumnFeatures(NamedTuple):
    """The terms of a batch's feature columns."""

    terms: list[str]
    term_ids: RaggedArray  # indices into `terms`, with one row per document

    @classmethod
    def from_columns(cls, names: Sequence[str], columns: Sequence[Sequence[str]]) -> ColumnFeatures:
        """Encode the cells of `columns`, which are named `names`. An empty cell has no term."""
        terms: list[str] = []
        term_ids = np.empty((len(columns[0]), len(columns)), np.intp)
        for column_index, (name, cells) in enumerate(zip(names, columns, strict=True)):
            feature_name = normalize_feature_name(name)
            ids_by_cell: dict[str, int] = {}
            for cell in dict.fromkeys(cells):
                if value := encode_feature_value(cell):
                    ids_by_cell[cell] = len(terms)
                    terms.append(encode_feature_token(feature_name, value))
            term_ids[:, column_index] = [ids_by_cell.get(cell, _EMPTY_CELL_ID) for cell in cells]
        has_term = term_ids != _EMPTY_CELL_ID
        return cls(terms, RaggedArray(term_ids[has_term], compute_offsets(has_term.sum(axis=1))))


def normalize_feature_name(column_name: str) -> str:
    """Case-fold `column_name` and join its words with "_", dropping ASCII punctuation."""
    return "_".join(re.findall(r"[^\s!-/:-@\[-`{-~\0]+", fold_text(column_name))) or "column"


@lru_cache(2**14)
def encode_feature_value(cell: str) -> str:
    """Return the bin of a number, or else the case-folded and truncated text of `cell`."""
    words = fold_text(cell[: 4 * _MAX_VALUE_LENGTH]).replace("\0", " ").split()
    value = " ".join(words)[:_MAX_VALUE_LENGTH]
    match = _NUMBER_PATTERN.fullmatch(value)
    if not match:
        return value.strip()
    sign, integer_part, thousands_separator, fraction, exponent = match.groups("")
    if thousands_separator == "." and integer_part.count(".") == 1 and not fraction:
        integer_part, fraction = integer_part.split(".")  # 1.250 is more probably 1.25 than 1250
    magnitude = float(f"{integer_part.replace(thousands_separator, '')}.{fraction}0{exponent}")
    return _format_bin(magnitude, is_negative=sign in ("-", "−") and magnitude != 0)


def _format_bin(magnitude: float, is_negative: bool) -> str:
    """Return a small integer as itself, and any other number as its bin, `low..high`."""
    sign = "-" if is_negative else ""
    if magnitude.is_integer() and magnitude <= _MAX_UNBINNED_INTEGER:
        return f"{sign}{magnitude:.0f}"
    scale = 10.0 ** math.floor(math.log10(magnitude))
    lower_edge_count = sum(
        magnitude >= edge * scale * (1 - _BIN_EDGE_TOLERANCE) for edge in _BIN_EDGES[:-1]
    )
    bin_index = max(lower_edge_count - 1, 0)
    bounds = [f"{sign}{edge * scale:.12g}" for edge in _BIN_EDGES[bin_index : bin_index + 2]]
    return "..".join(reversed(bounds) if is_negative else bounds)
