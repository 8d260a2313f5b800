"""The decisions of `update`: how its input overlaps the model, and what happens to the fit."""

from enum import Enum, auto

import numpy as np

from mnbcli.model.count_updates import is_calibration_stale
from mnbcli.model.model import Model
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.selection_bias import SelectionBias
from mnbcli.utils.arrays import Array, count_occurrences, count_runs


class InputOverlap(Enum):
    """How the input of an update relates to the labelled documents that the model has counted."""

    IDENTICAL = auto()  # exactly the model's documents: nothing is added
    SUPERSET = auto()  # all of the model's documents and others: only the others are added
    ONLY_DUPLICATES = auto()  # no document is new: every row is counted again
    INCREMENT = auto()  # any other input: every row is added


class UpdateOutcome(Enum):
    """What happens to the weights, calibration and estimate after the counts are added."""

    FIT_FROM_SCRATCH = auto()  # the input is the whole training set
    REFIT = auto()  # the input is a representative sample
    KEEP_FIT = auto()  # the input is not representative, and the estimate still applies
    CLEAR_ESTIMATE = auto()  # the input is not representative, and the estimate is stale


def classify_overlap(model: Model, training_set: TrainingSet, skip_known: bool) -> InputOverlap:
    """Compare the fingerprints of `training_set` with those of `model`.

    The result is `IDENTICAL` or `SUPERSET` only if `skip_known` is true.
    """
    _, _, known_counts = _count_known_rows(model, training_set)
    known_row_count = known_counts.sum()
    if skip_known and known_row_count == model.documents - model.pseudo_label_count:
        if known_row_count == training_set.counts.document_count:
            return InputOverlap.IDENTICAL
        return InputOverlap.SUPERSET
    return InputOverlap.ONLY_DUPLICATES if known_counts.all() else InputOverlap.INCREMENT


def find_new_fingerprints(model: Model, training_set: TrainingSet) -> Array:
    """Return the sorted fingerprints of the rows of `training_set` in excess of the model's."""
    fingerprints, row_counts, known_counts = _count_known_rows(model, training_set)
    return fingerprints.repeat(row_counts - known_counts)


def _count_known_rows(model: Model, training_set: TrainingSet) -> tuple[Array, Array, Array]:
    """Return the distinct fingerprints, the row count of each, and how many of those are known."""
    fingerprints, row_counts = count_runs(training_set.counts.fingerprints)
    known_counts = np.minimum(
        count_occurrences(fingerprints, model.counts.fingerprints), row_counts
    )
    return fingerprints, row_counts, known_counts


def choose_outcome(bias: SelectionBias, model: Model, previous_model: Model) -> UpdateOutcome:
    """Return the outcome of an incremental update from `previous_model` to `model`."""
    if bias is SelectionBias.NONE:
        return UpdateOutcome.REFIT
    if is_calibration_stale(model, previous_model):
        return UpdateOutcome.CLEAR_ESTIMATE
    return UpdateOutcome.KEEP_FIT
