"""Validation and conversion of scalar arguments and labels, which click does for the CLI."""

import math
from collections.abc import Callable, Sequence, Set
from numbers import Integral, Real
from typing import Any

import numpy as np

from mnbcli.features.labels import LabelCell, LabelList
from mnbcli.utils.errors import ArgumentTypeError, UsageError
from mnbcli.utils.escaping import replace_surrogates
from mnbcli.utils.message_format import format_list

_MAX_LISTED_CHOICES = 20


def validate_int(name: str, value: Any) -> int:
    """Return the argument `name` as an int. Any integral type except bool is accepted."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ArgumentTypeError(f"`{name}` must be an integer, got {value!r:.40}.")
    return int(value)


def validate_float(name: str, value: Any) -> float:
    """Return the argument `name` as a float. Any real type except bool is accepted."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ArgumentTypeError(f"`{name}` must be a number, got {value!r:.40}.")
    return float(value)


def validate_bool(name: str, value: Any) -> bool:
    """Return the argument `name` as a bool. The integers 0 and 1 are accepted."""
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise ArgumentTypeError(f"`{name}` must be True or False, got {value!r:.40}.")
    return bool(value)


def validate_choice(name: str, value: Any, choices: Sequence[str]) -> str | None:
    """Return the argument `name` if it is None or one of `choices`."""
    if value is not None and value not in choices:
        listed_choices = format_list(choices, _MAX_LISTED_CHOICES)
        raise UsageError(f"`{name}` must be one of {listed_choices}, got {value!r:.40}.")
    return value


def parse_optional_string(name: str, value: Any, parse: Callable[[str], str]) -> str | None:
    """Apply `parse` to the argument `name` unless it is None. A ValueError becomes a UsageError."""
    if value is None:
        return None
    try:
        return parse(str(value))
    except ValueError as error:
        raise UsageError(f"`{name}`: {error}") from None


def format_label(label: Any) -> str:
    """Return `label` as a file would contain it. A missing value becomes the empty string."""
    if isinstance(label, str):
        return replace_surrogates(str(label))
    if isinstance(label, Integral | np.bool_):
        return str(label)
    if isinstance(label, Real):
        return "" if math.isnan(label) else str(label).removesuffix(".0")
    # `pandas.NA` is recognized by its type name, because pandas is not a dependency.
    if label is None or type(label).__name__ == "NAType":
        return ""
    raise ArgumentTypeError(
        f"a label must be a string, a number or a list of them, got {type(label).__name__}."
    )


def to_label_cell(label: Any) -> LabelCell:
    """Return the cell for one label, or for a collection of labels."""
    if isinstance(label, list | tuple | Set | np.ndarray):
        return LabelList(sorted(map(format_label, label)))
    return format_label(label)
