"""Parsers for the formats in which programs serialize a list of labels into one cell."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple
lazy import ast

from mnbcli.features.tokenizer_versions import fold_text

LABEL_SEPARATORS = "|;,｜；，、"
# These may separate labels, but occur equally often within one.
AMBIGUOUS_SEPARATORS = "#+^~&"
# These are usually part of a label.
_UNLIKELY_SEPARATORS = "/: "
CANDIDATE_SEPARATORS = LABEL_SEPARATORS + AMBIGUOUS_SEPARATORS + _UNLIKELY_SEPARATORS
BRACKET_PAIRS = ("[]", "()", "{}")

# A string or number literal of Python or JSON.
_LITERAL_REGEX = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?[0-9][0-9.]*+"""
_LITERAL_LIST_REGEX = rf"\s*(?:(?:{_LITERAL_REGEX})\s*+,?\s*+)*+"
# A YAML flow sequence, [a, b], or a PostgreSQL array, {a,"b c"}.
_UNQUOTED_LIST_REGEX = r"\[[^\[\]]*\]|\{[^{}]*\}"
_UNQUOTED_ITEM_REGEX = r'\s*"([^"]*)"\s*(?:,|$)|([^,]+)'
_URI_LIST_REGEX = r"(?:<[^<>\s]++>[\s,]*+)++"
_DECIMAL_COMMA_REGEX = r"-?\d+,(?:0|5|25|75)"
_FASTTEXT_PREFIX = "__label__"
_INDICATOR_VALUES = {
    **dict.fromkeys(("0", "0.0", "0.", "false"), False),
    **dict.fromkeys(("1", "1.0", "1.", "true"), True),
}
# The keys that may hold the label in an object, in order of preference.
_LABEL_KEYS = ("label", "name", "uri", "value", "id")
_MIN_LABEL_SCORE = 0.5
_MAX_OBJECT_LENGTH = 2**16


class CompoundLabels(NamedTuple):
    """Evidence that a character separates several labels within a cell."""

    permuted_pair: list[str]  # two labels with the same parts in different orders, or empty
    composites: list[str]  # the labels whose parts are all labels too


def format_indicator_label(index: int) -> str:
    """Return the label for the zero-based `index` of an indicator vector."""
    return f"label {index + 1}"


def parse_label_list(cell: str, class_keys: Collection[str] = ()) -> list[str] | None:
    """Return the labels of a cell in any list syntax, or None if it is not a list."""
    if cell.startswith(_FASTTEXT_PREFIX):
        return [label.strip(" ,;|") for label in cell.split(_FASTTEXT_PREFIX)]
    if re.fullmatch(_URI_LIST_REGEX, cell):
        return re.findall(r"<[^>]*>", cell)
    items = _parse_bracketed_list(cell)
    return None if items is None else decode_indicator_vector(items, class_keys)


def decode_indicator_vector(items: list[str], class_keys: Collection[str]) -> list[str]:
    """Return a label for each 1 in a vector such as [1, 0, 1], or else `items` unchanged.

    [0, 1] could also be two labels. It is a vector only if `class_keys` has indicator labels.
    """
    indicators = [_INDICATOR_VALUES.get(item.strip().lower()) for item in items]
    if None in indicators or len(indicators) < 2:
        return items
    has_repeated_value = len(set(indicators)) < len(indicators)
    has_indicator_classes = any(format_indicator_label(index) in class_keys for index in (0, 1))
    if not has_repeated_value and not has_indicator_classes:
        return items
    return [format_indicator_label(index) for index, is_set in enumerate(indicators) if is_set]


def are_indicator_vectors(cells: Collection[Any]) -> bool:
    """Return whether all non-empty `cells` (text or lists) are indicator vectors of one length."""
    vectors = [
        _parse_bracketed_list(cell) if isinstance(cell, str) else list(cell)
        for cell in cells
        if cell != ""
    ]
    lengths = {len(vector or ()) for vector in vectors}
    if len(lengths) != 1 or min(lengths) < 2:
        return False
    values = {item.strip().lower() for item in chain.from_iterable(filter(None, vectors))}
    return values <= _INDICATOR_VALUES.keys()


def parse_quoted_items(text: str) -> list[str] | None:
    """Return the items of a Python or JSON list whose brackets were removed, or None."""
    if not re.fullmatch(_LITERAL_LIST_REGEX, text):
        return None
    return list(map(_unquote_literal, re.findall(_LITERAL_REGEX, text)))


def parse_object_labels(cell: str) -> list[str] | None:
    """Return the labels of `{"a": 1, "b": 0}` or `[{"uri": "a"}]`, in JSON or Python, or None."""
    if not re.match(r"""\[?\s*\{\s*["']""", cell) or len(cell) > _MAX_OBJECT_LENGTH:
        return None
    for parse in (json.loads, ast.literal_eval):
        with suppress(
            ValueError, SyntaxError, TypeError, AttributeError, LookupError, RecursionError
        ):
            return _extract_object_labels(parse(cell))
    return None


def _extract_object_labels(parsed: Any) -> list[str]:
    """Return the labels of a mapping to scores, or of objects. Raise for any other structure."""
    objects = [parsed] if isinstance(parsed, dict) else parsed
    values = [value for value in objects[0].values() if value is not None]
    if isinstance(parsed, dict) and all(isinstance(value, int | float) for value in values):
        return [str(key) for key, score in parsed.items() if score and score >= _MIN_LABEL_SCORE]
    return [str(item[min(item, key=_rank_label_key)]) for item in objects]


def _rank_label_key(key: object) -> int:
    return (*_LABEL_KEYS, key).index(key)


def _parse_bracketed_list(cell: str) -> list[str] | None:
    if cell[:1] + cell[-1:] not in BRACKET_PAIRS:
        return None
    if (items := parse_quoted_items(cell[1:-1])) is not None:
        return items
    if (items := parse_object_labels(cell)) is not None:
        return items
    if re.fullmatch(_UNQUOTED_LIST_REGEX, cell):
        return list(map("".join, re.findall(_UNQUOTED_ITEM_REGEX, cell[1:-1])))
    return None


def _unquote_literal(literal: str) -> str:
    if literal[0] == '"' and "\\" in literal:
        with suppress(ValueError):
            return json.loads(literal).encode(errors="backslashreplace").decode()
    return literal[1:-1].replace("\\'", "'") if literal[0] in "'\"" else literal


def find_compound_labels(labels: Collection[str], separator: str) -> CompoundLabels:
    """Return the evidence in `labels` that `separator` joins several labels."""
    candidates = [label for label in labels if separator in label.strip(separator)]
    if all(re.fullmatch(_DECIMAL_COMMA_REGEX, label) for label in candidates):
        return CompoundLabels([], [])
    folded_labels = set(map(fold_text, labels))
    permuted_pair: list[str] = []
    composites: list[str] = []
    first_by_part_set: dict[frozenset[str], tuple[str, list[str]]] = {}
    for label in candidates:
        parts = [part.strip() for part in fold_text(label).split(separator)]
        first_label, first_parts = first_by_part_set.setdefault(frozenset(parts), (label, parts))
        is_composite = folded_labels.issuperset(parts)
        # With a decimal comma, 1,2 and 2,1 are different numbers, not permutations.
        is_permuted = first_parts != parts and (is_composite or any(map(str.isalpha, label)))
        if is_permuted and not permuted_pair:
            permuted_pair = [first_label, label]
        if is_composite:
            composites.append(label)
    are_mostly_composite = len(composites) >= 2 and 2 * len(composites) > len(candidates)
    if separator not in LABEL_SEPARATORS and not are_mostly_composite:
        composites = []
    # Order can be significant: London/Paris is not Paris/London.
    if separator in _UNLIKELY_SEPARATORS and not composites:
        permuted_pair = []
    return CompoundLabels(permuted_pair, composites)
