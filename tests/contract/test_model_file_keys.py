"""The header keys and the array names of a saved model of each type."""

import json

import joblib
import pytest

from tests.contract.json_structure import describe_keys

# Each entry has model types, and the header keys of all of them. See `describe_keys`.
HEADER_KEYS = [
    (
        ["plain", "tuned"],
        """
        $: format_version kind word_rules classes documents text alpha prior exact_labels pruned
            columns calibration guess_calibration estimate validation chooses_alpha tunes guessed
            guesses labelless label_calibration label_separator arrays
        $.text: ngrams binary stop_words openings fragments keep_markup short_text triples numbers
        $.columns: texts label id features
        $.calibration: level length lead known doubt usual_coverage least_coverage is_fitted
        $.estimate: accuracy documents macro_f1 micro_f1 accuracy_new accuracy_repeats
        $.validation: size rows documents
        $.guesses: *
        """,
    ),
    (
        ["multi_label", "multi_label_tuned"],
        """
        $: format_version kind word_rules classes documents text alpha prior exact_labels pruned
            columns calibration guess_calibration estimate validation chooses_alpha tunes guessed
            guesses labelless label_calibration label_separator arrays
        $.text: ngrams binary stop_words openings fragments keep_markup short_text triples numbers
        $.columns: texts label id features
        $.calibration: level length lead known doubt usual_coverage least_coverage is_fitted
        $.estimate: accuracy documents macro_f1 micro_f1 accuracy_new accuracy_repeats
        $.validation: size rows documents
        $.guesses: *
        $.label_calibration: shared own thresholds
        """,
    ),
    (
        ["unvalidated"],
        """
        $: format_version kind word_rules classes documents text alpha prior exact_labels pruned
            columns calibration guess_calibration estimate validation chooses_alpha tunes guessed
            guesses labelless label_calibration label_separator arrays
        $.text: ngrams binary stop_words openings fragments keep_markup short_text triples numbers
        $.columns: texts label id features
        $.calibration: level length lead known doubt usual_coverage least_coverage is_fitted
        $.validation: size rows documents
        $.guesses: *
        """,
    ),
    (
        ["semi_supervised"],
        """
        $: format_version kind word_rules classes documents text alpha prior exact_labels pruned
            columns calibration guess_calibration estimate validation chooses_alpha tunes guessed
            guesses labelless label_calibration label_separator arrays
        $.text: ngrams binary stop_words openings fragments keep_markup short_text triples numbers
        $.columns: texts label id features
        $.calibration: level length lead known doubt usual_coverage least_coverage is_fitted
        $.guess_calibration: level length lead known doubt usual_coverage least_coverage is_fitted
        $.estimate: accuracy documents macro_f1 micro_f1 accuracy_new accuracy_repeats
        $.validation: size rows documents
        $.guesses: *
        """,
    ),
]

# Each entry has model types, and the array names of all of them, in file order.
ARRAY_NAMES = [
    (
        ["plain", "multi_label", "unvalidated", "semi_supervised"],
        """
        words cells_per_word cell_classes cell_counts fingerprints outcomes coverage calibration
        calibration_curvature alpha_outcomes coefficient_curvature label_curvature set_outcomes
        populations recent_answers recent_labels best_outcomes best_accuracy class_shares
        """,
    ),
    (
        ["tuned", "multi_label_tuned"],
        """
        words cells_per_word cell_classes cell_counts fingerprints coefficients bias weighted_words
        weights_per_word weighted_classes word_weights outcomes coverage calibration
        calibration_curvature alpha_outcomes coefficient_curvature label_curvature set_outcomes
        populations recent_answers recent_labels best_outcomes best_accuracy class_shares
        """,
    ),
]


def get_case_id(value):
    """Return the pytest id of a parameter."""
    return "+".join(value) if isinstance(value, list) else "names"


def read_header(path):
    """Return the JSON header of the model file at `path`."""
    stored = joblib.load(path)
    assert list(stored) == ["mnbcli", "data"]
    return json.loads(stored["mnbcli"])


@pytest.mark.parametrize(("model_types", "expected"), HEADER_KEYS, ids=get_case_id)
def test_header_keys(model_paths, model_types, expected):
    for model_type in model_types:
        header = read_header(model_paths[model_type])
        assert describe_keys([header]).split() == expected.split()


@pytest.mark.parametrize(("model_types", "expected"), ARRAY_NAMES, ids=get_case_id)
def test_array_names(model_paths, model_types, expected):
    for model_type in model_types:
        header = read_header(model_paths[model_type])
        assert [name for name, _, _ in header["arrays"]] == expected.split()


@pytest.mark.parametrize(
    ("model_type", "expected_kind"),
    [
        ("plain", "naive_bayes"),
        ("tuned", "linear"),
        ("multi_label", "one_vs_rest_naive_bayes"),
        ("multi_label_tuned", "one_vs_rest_linear"),
    ],
)
def test_kind_and_versions(model_paths, model_type, expected_kind):
    header = read_header(model_paths[model_type])
    assert header["kind"] == expected_kind
    assert header["format_version"] == 3
    assert header["word_rules"] == 3
