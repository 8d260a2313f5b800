"""The recent accuracy of a labelling session, and whether that accuracy is still increasing."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mnbcli.training.metrics import compute_standard_error, is_significantly_greater

# Bounds on the number of recent predictions from which a session's accuracy is computed.
_MIN_WINDOW_SIZE = 5
_MAX_WINDOW_SIZE = 30
_MIN_USEFUL_ACCURACY_GAIN = 0.05
_Z_THRESHOLD = 1.65  # one-sided, at a significance level of 5%


class LabellingProgress(NamedTuple):
    """The state of a labelling session."""

    row_count: int
    labelled_count: int
    class_count: int
    validation_count: int  # the number of recent predictions that `accuracy` is computed from
    accuracy: float | None
    is_improving: bool | None  # None if the evidence is inconclusive


def estimate_labelling_progress(
    row_count: int, labelled_count: int, class_count: int, is_correct: Sequence[bool]
) -> LabellingProgress:
    """Summarize a labelling session. `is_correct` has one entry per prediction, oldest first."""
    window_size = min(max(len(is_correct) // 2, _MIN_WINDOW_SIZE), _MAX_WINDOW_SIZE)
    window = is_correct[-window_size:]
    return LabellingProgress(
        row_count=row_count,
        labelled_count=labelled_count,
        class_count=class_count,
        validation_count=len(window),
        accuracy=sum(window) / window_size if len(window) == window_size else None,
        is_improving=_detect_accuracy_gain(is_correct),
    )


def _detect_accuracy_gain(is_correct: Sequence[bool]) -> bool | None:
    """Compare the later half of `is_correct` with the earlier half.

    Return True for a significant gain, False if a useful gain is ruled out, and otherwise None.
    """
    half_size = len(is_correct) // 2
    if half_size < _MIN_WINDOW_SIZE:
        return None
    # Laplace smoothing gives a short run of correct predictions a nonzero standard error.
    earlier = (sum(is_correct[:half_size]) + 1) / (half_size + 2)
    later = (sum(is_correct[-half_size:]) + 1) / (half_size + 2)
    error = math.hypot(
        compute_standard_error(earlier, half_size), compute_standard_error(later, half_size)
    )
    has_gain = is_significantly_greater(later, earlier, error, _Z_THRESHOLD)
    has_plateaued = is_significantly_greater(
        earlier + _MIN_USEFUL_ACCURACY_GAIN, later, error, _Z_THRESHOLD
    )
    if not (has_gain or has_plateaued):
        return None
    return later > earlier + _Z_THRESHOLD * error
