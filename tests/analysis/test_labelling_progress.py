"""The accuracy and the trend that a labelling session displays."""

import pytest

from mnbcli.analysis.labelling_progress import estimate_labelling_progress


@pytest.mark.parametrize(
    ("is_correct", "expected_accuracy", "expected_is_improving"),
    [
        pytest.param([1] * 4, None, None, id="too few predictions"),
        pytest.param([0] * 5 + [1] * 5, 1, True, id="improving"),
        pytest.param([0, 1] * 15, 8 / 15, None, id="inconclusive"),
        pytest.param([0, 1] * 1000, 0.5, False, id="plateau"),
    ],
)
def test_progress_reports_recent_accuracy_and_trend(
    is_correct, expected_accuracy, expected_is_improving
):
    progress = estimate_labelling_progress(
        row_count=9, labelled_count=9, class_count=2, is_correct=is_correct
    )

    assert progress.accuracy == expected_accuracy
    assert progress.is_improving == expected_is_improving
