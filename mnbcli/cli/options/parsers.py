"""Parsers of option values. Each raises ValueError, which click reports as a usage error."""

import re
from typing import Literal

from mnbcli.model.prior import Prior
from mnbcli.utils.escaping import replace_surrogates

_CLASS_PRIOR_PATTERN = re.compile(r"(.+?)=\s*([0-9.eE+-]+)\s*(?:,|$)", re.DOTALL)


def parse_probability(value: str) -> float:
    """Return `value` as a number from 0 to 1."""
    probability = _parse_number(value)
    if not 0 <= probability <= 1:
        raise ValueError(f"expected a number from 0 to 1, such as 0.9, got {value}.")
    return probability


def parse_alpha(value: str) -> float | Literal["auto"]:
    """Return the value of --alpha: "auto" or a number."""
    return "auto" if str(value).lower() == "auto" else _parse_number(value)


def parse_prior(value: str) -> Prior:
    """Return the value of --prior: "data", "uniform", or a probability per class."""
    if value.lower() == "data":
        return "data"
    if value.lower() == "uniform":
        return "uniform"
    unmatched_text = _CLASS_PRIOR_PATTERN.sub("", value)
    if unmatched_text.strip() or not value.strip():
        raise ValueError("expected data, uniform, or probabilities such as a=0.2,b=0.8.")
    class_priors = [
        (parse_label(class_name), _parse_number(probability))
        for class_name, probability in _CLASS_PRIOR_PATTERN.findall(value)
    ]
    prior = dict(class_priors)
    if len(prior) < len(class_priors):
        raise ValueError("each class must be listed only once.")
    return prior


def parse_threshold(value: str) -> tuple[str, float]:
    """Return the label and the probability in `value`, which has the form LABEL=P."""
    label, equals_sign, probability = value.rpartition("=")
    if not equals_sign:
        raise ValueError("expected a label and a probability, such as spam=0.9.")
    return parse_label(label), parse_probability(probability)


def parse_text(value: str) -> str:
    """Return the command-line argument `value` as text. Its bytes must be valid UTF-8."""
    try:
        return replace_surrogates(value, "strict")
    except UnicodeError:
        raise ValueError(
            "the value is not valid UTF-8. Convert it, or pipe it in with --encoding."
        ) from None


def parse_label(value: str) -> str:
    """Return `value` without surrounding whitespace. It must not be blank."""
    if not value.strip():
        raise ValueError("a label must not be blank.")
    return parse_text(value).strip()


def _parse_number(value: str) -> float:
    try:
        return float(value)
    except ValueError:
        raise ValueError(f"expected a number, got {value}.") from None
