"""The class prior P(y): empirical ("data"), uniform, or an explicit probability per class."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from mnbcli.features.labels import LabelConfig, find_class_index
from mnbcli.model.naive_bayes import compute_log_prior
from mnbcli.utils.arrays import Array
from mnbcli.utils.errors import UsageError
from mnbcli.utils.message_format import format_list, format_option, quote_text

type Prior = Literal["data", "uniform"] | Mapping[str, float]

_SUM_TOLERANCE = 0.011  # accepts rounded probabilities, such as three times 0.33


def validate_prior(prior: Prior) -> None:
    """Raise UsageError unless `prior` is "data", "uniform" or a probability distribution."""
    option = format_option("prior")
    if not isinstance(prior, Mapping):
        if not isinstance(prior, str) or prior not in ("data", "uniform"):
            raise UsageError(
                f"{option} must be data, uniform, or class probabilities such as a=0.2,b=0.8, "
                f"got {quote_text(str(prior))}."
            )
        return
    for label, probability in prior.items():
        if not 0 < probability < 1:
            raise UsageError(
                f"{option}: the probability of {quote_text(str(label))} must be greater than 0 "
                f"and less than 1, got {probability}."
            )
    total = math.fsum(prior.values())
    if abs(total - 1) > _SUM_TOLERANCE:
        raise UsageError(f"{option}: the probabilities must sum to 1, got {total:g}.")


def resolve_prior_classes(prior: Prior, classes: Sequence[str], label_config: LabelConfig) -> Prior:
    """Return `prior` with its labels replaced by the matching `classes`, in their order.

    Raise UsageError unless an explicit prior names every class exactly once.
    """
    if isinstance(prior, str):
        return prior
    option = format_option("prior")
    probabilities = {
        classes[find_class_index(label, classes, label_config, "prior")]: float(probability)
        for label, probability in prior.items()
    }
    if missing_classes := [name for name in classes if name not in probabilities]:
        raise UsageError(
            f"{option} has no probability for {format_list(missing_classes)}.",
            "Pass a probability for every class.",
        )
    if len(probabilities) < len(prior):
        raise UsageError(f"{option} names the same class more than once.")
    return {name: probabilities[name] for name in classes}


def resolve_log_prior(prior: Prior, classes: Sequence[str], class_counts: Array) -> Array:
    """Return log P(y), given the documents per class. Both have shape (..., n_classes).

    Under every prior, a class without documents has probability 0.
    """
    if isinstance(prior, str):
        return compute_log_prior(class_counts if prior == "data" else class_counts > 0)
    probabilities = np.array([prior[name] for name in classes])
    return compute_log_prior(probabilities * (class_counts > 0))
