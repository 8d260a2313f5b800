"""Migration of the header and arrays of an earlier model file to the current format.

This module works on model-file keys only, and its constants describe released formats, so they
never change. The input is untrusted: `payload.deserialize_model` validates the result.

Tokenizer versions are independent of the file format: see `features.tokenizer_versions`.
"""

from typing import Any

import numpy as np

from mnbcli.utils import limits
from mnbcli.utils.arrays import Array
from mnbcli.utils.errors import require_valid

_FORMAT_2_ARRAY_RENAMES = {
    "mixture": "coefficients",
    "emphasised": "weighted_words",
    "emphasis": "word_weights",
}
_FORMAT_2_CALIBRATION_DEFAULTS = {
    "known": 0,
    "doubt": 0,
    "usual_coverage": 0,
    "least_coverage": 0,
    "is_fitted": True,
}

# The values of keys that a file may omit, because they were added after format 1.
_HEADER_DEFAULTS = {"labelless": 0, "label_calibration": None, "label_separator": None}
_TEXT_DEFAULTS = {
    "openings": False,
    "fragments": False,
    "keep_markup": False,
    "short_text": None,
    "triples": None,
    "numbers": True,
}
_COLUMN_DEFAULTS = {"features": None}
_ESTIMATE_DEFAULTS = {
    "macro_f1": None,
    "micro_f1": None,
    "accuracy_new": None,
    "accuracy_repeats": None,
}
_OPTIONAL_VALIDATION_ARRAYS = (
    "populations",
    "recent_answers",
    "recent_labels",
    "best_outcomes",
    "best_accuracy",
    "class_shares",
)
# By model type, in format 3: token types × frequency levels × coefficients per group.
_COEFFICIENT_COUNTS = {"linear": 6 * 3 * 6, "one_vs_rest_linear": 6 * 3 * 7}


def migrate_header(header: dict[str, Any]) -> dict[str, Any]:
    """Return `header` with every key of the current format."""
    version = header["format_version"]
    if version == 1:
        header = _migrate_format_1_header(header)
    if version < 3:
        header = _migrate_format_2_header(header)
    return _add_header_defaults(header)


def migrate_arrays(arrays: dict[str, Array], model_type: str, class_count: int) -> dict[str, Array]:
    """Return `arrays` in the current format. `model_type` is the header's `kind`."""
    arrays = _expand_term_weights(arrays, class_count)
    arrays = _pad_coefficients(arrays, model_type)
    return dict.fromkeys(_OPTIONAL_VALIDATION_ARRAYS, np.zeros(0)) | arrays


def _migrate_format_1_header(header: dict[str, Any]) -> dict[str, Any]:
    """Convert a header of format 1 to format 2."""
    arrays = [
        [_FORMAT_2_ARRAY_RENAMES.get(name, name), *layout] for name, *layout in header["arrays"]
    ]
    is_tuned = any(name == "coefficients" for name, *_ in arrays)
    calibration = header["calibration"]
    if calibration:
        calibration = _FORMAT_2_CALIBRATION_DEFAULTS | calibration
    return header | {
        "kind": "linear" if is_tuned else "naive_bayes",
        "arrays": arrays,
        "calibration": calibration,
        "validation": None,
        # Format 1 does not record whether α was explicit, and an explicit α must never change.
        "chooses_alpha": False,
        "tunes": is_tuned,
        "guessed": 0,
    }


def _migrate_format_2_header(header: dict[str, Any]) -> dict[str, Any]:
    """Convert a header of format 2, which has no per-class pseudo-label counts, to format 3."""
    return header | {"guesses": {}, "guess_calibration": None}


def _add_header_defaults(header: dict[str, Any]) -> dict[str, Any]:
    """Return `header` with the default value for each optional key that it omits."""
    estimate = header["estimate"]
    sections = {
        "text": _TEXT_DEFAULTS | header["text"],
        "columns": _COLUMN_DEFAULTS | header["columns"],
        "estimate": _ESTIMATE_DEFAULTS | estimate if estimate else None,
    }
    return _HEADER_DEFAULTS | header | sections


def _expand_term_weights(arrays: dict[str, Array], class_count: int) -> dict[str, Array]:
    """Repeat a single weight per term, as format 1 stores it, for every class."""
    if "word_weights" not in arrays or "weights_per_word" in arrays:
        return arrays
    term_count = len(arrays["word_weights"])
    require_valid(
        term_count * class_count <= limits.MAX_NONZEROS,
        f"'word_weights' expands to more than {limits.MAX_NONZEROS:,} values",
    )
    return arrays | {
        "weights_per_word": np.full(term_count, class_count, "<u2"),
        "weighted_classes": np.tile(np.arange(class_count, dtype="<u2"), term_count),
        "word_weights": arrays["word_weights"].repeat(class_count),
    }


def _pad_coefficients(arrays: dict[str, Array], model_type: str) -> dict[str, Array]:
    """Append zero coefficients for the token types that were added after the file was saved."""
    if model_type not in _COEFFICIENT_COUNTS:
        return arrays
    coefficients = arrays["coefficients"]
    missing_count = _COEFFICIENT_COUNTS[model_type] - len(coefficients)
    return arrays | {"coefficients": np.pad(coefficients, (0, missing_count))}
