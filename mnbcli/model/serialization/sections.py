"""The serializer and the parser of each section of a model file's header.

The string keys are the file format, so they never change. A parser's `section` is untrusted JSON:
it raises ValueError, or another built-in error, if a value is missing or invalid.
"""

import math
from typing import Any

import numpy as np

from mnbcli.features.batch import ColumnNames
from mnbcli.features.tokenizer import TokenizerConfig
from mnbcli.features.tokenizer_versions import TOKENIZER_SPECS
from mnbcli.model.calibrator import Calibrator
from mnbcli.model.multilabel.calibrator import (
    PER_LABEL_FEATURE_COUNT,
    SHARED_FEATURE_COUNT,
    MultiLabelCalibrator,
)
from mnbcli.model.validation_stats import COVERAGE_BIN_COUNT, QualityEstimate, ValidationStats
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array
from mnbcli.utils.errors import require_valid

MAX_STORED_COUNT = 1e18
_MIN_SAMPLE_SIZE = 1e-9
_MIN_POSITIVE_FLOAT = 5e-324
_MAX_ABS_CALIBRATION_VALUE = 1e6
_MAX_ABS_VALIDATION_VALUE = 1e12
_TEMPERATURE_PARAMETER_COUNT = 4  # the intercept and the three exponents of `Calibrator`


def parse_strings(value: Any) -> tuple[str, ...]:
    """Return `value`, which must be a list of strings that can be encoded as UTF-8."""
    require_valid(
        isinstance(value, list), f"expected a list of strings, got {type(value).__name__}"
    )
    "".join(value).encode()  # raises on a non-string or a lone surrogate
    return tuple(value)


def parse_number(value: Any, minimum: float, maximum: float) -> float:
    """Return `value`, which must be a number from `minimum` to `maximum`."""
    require_valid(
        minimum <= value <= maximum,
        f"expected a number from {minimum:g} to {maximum:g}, got {value!r:.40}",
    )
    return float(value)


def parse_label_separator(value: Any) -> str | None:
    """Parse `label_separator`, which is null or one character."""
    if value is None:
        return None
    (separator,) = parse_strings([value])
    require_valid(len(separator) == 1, "'label_separator' must be one character")
    return separator


def parse_prior(value: Any, classes: tuple[str, ...]) -> Any:
    """Parse `prior`, which is "data", "uniform" or a positive probability for each class."""
    if value in ("data", "uniform"):
        return value
    require_valid(len(value) == len(classes), "'prior' must have one probability per class")
    return {name: parse_number(value[name], _MIN_POSITIVE_FLOAT, 1) for name in classes}


def serialize_tokenizer_config(config: TokenizerConfig) -> dict[str, Any]:
    """Return the section `text`. The tokenizer version is the top-level key `word_rules`."""
    return {
        "ngrams": config.max_ngram_size,
        "binary": config.is_binary,
        "stop_words": config.stop_words,
        "openings": config.has_start_tokens,
        "fragments": config.has_char_ngrams,
        "keep_markup": config.is_markup_kept,
        "short_text": config.max_short_text_tokens,
        "triples": config.has_short_text_trigrams,
        "numbers": config.has_numeric_tokens,
    }


def parse_tokenizer_config(section: dict[str, Any], tokenizer_version: Any) -> TokenizerConfig:
    """Parse the section `text`, and the value `tokenizer_version` of `word_rules`."""
    config = TokenizerConfig(
        max_ngram_size=section["ngrams"],
        is_binary=section["binary"],
        stop_words=section["stop_words"],
        has_start_tokens=section["openings"],
        has_char_ngrams=section["fragments"],
        is_markup_kept=section["keep_markup"],
        tokenizer_version=tokenizer_version,
        max_short_text_tokens=section["short_text"],
        has_short_text_trigrams=section["triples"],
        has_numeric_tokens=section["numbers"],
    )
    _reject_unknown_keys(section, serialize_tokenizer_config(config))
    # `isinstance` would accept a bool as an int.
    require_valid(
        type(config.max_ngram_size) is int and 1 <= config.max_ngram_size <= limits.MAX_NGRAM_SIZE,
        f"'ngrams' must be an integer from 1 to {limits.MAX_NGRAM_SIZE}",
    )
    for key in ("binary", "openings", "fragments", "keep_markup", "numbers"):
        require_valid(type(section[key]) is bool, f"{key!r} must be a boolean")
    require_valid(
        type(tokenizer_version) is int and tokenizer_version in TOKENIZER_SPECS,
        "'word_rules' is not a known tokenizer version",
    )
    require_valid(
        config.max_short_text_tokens is None or type(config.max_short_text_tokens) is int,
        "'short_text' must be an integer or null",
    )
    require_valid(config.has_short_text_trigrams in (None, True), "'triples' must be true or null")
    stop_words = parse_strings(config.stop_words)
    require_valid(
        all(word.split() == [word] and "\0" not in word for word in stop_words),
        "'stop_words' must be non-empty words without whitespace or NUL",
    )
    return config._replace(stop_words=stop_words)


def serialize_columns(columns: ColumnNames) -> dict[str, Any]:
    """Return the section `columns`."""
    return {
        "texts": columns.text_columns,
        "label": columns.label_column,
        "id": columns.id_column,
        "features": columns.feature_columns,
    }


def parse_columns(section: dict[str, Any]) -> ColumnNames:
    """Parse the section `columns`."""
    label = section["label"]
    columns = ColumnNames(
        text_columns=parse_strings(section["texts"]),
        label_column=parse_strings(label) if isinstance(label, list) else label,
        id_column=section["id"],
        feature_columns=parse_strings(section["features"] or []),
    )
    _reject_unknown_keys(section, serialize_columns(columns))
    # A single label column and the id column must also be valid strings.
    parse_strings(list(columns.label_columns))
    if columns.id_column is not None:
        parse_strings([columns.id_column])
    return columns


def serialize_calibrator(calibrator: Calibrator) -> dict[str, Any]:
    """Return the section `calibration` or `guess_calibration`."""
    return {
        "level": calibrator.intercept,
        "length": calibrator.length_exponent,
        "lead": calibrator.margin_exponent,
        "known": calibrator.coverage_exponent,
        "doubt": calibrator.label_smoothing,
        "usual_coverage": calibrator.expected_coverage,
        "least_coverage": calibrator.min_coverage,
        "is_fitted": calibrator.is_fitted,
    }


def parse_calibrator(section: dict[str, Any]) -> Calibrator:
    """Parse the section `calibration` or `guess_calibration`."""
    return Calibrator(
        intercept=parse_number(section["level"], -30, 30),
        length_exponent=parse_number(section["length"], -2, 2),
        margin_exponent=parse_number(section["lead"], -1, 1),
        coverage_exponent=parse_number(section["known"], -4, 4),
        label_smoothing=parse_number(section["doubt"], 0, 1),
        expected_coverage=parse_number(section["usual_coverage"], 0, 1),
        min_coverage=parse_number(section["least_coverage"], 0, 1),
        is_fitted=bool(section["is_fitted"]),
    )


def serialize_multi_label_calibrator(calibrator: MultiLabelCalibrator) -> dict[str, Any]:
    """Return the section `label_calibration`."""
    return {
        "shared": calibrator.shared_coefficients.tolist(),
        "own": calibrator.per_label_coefficients.tolist(),
        "thresholds": calibrator.thresholds.tolist(),
    }


def parse_multi_label_calibrator(section: dict[str, Any], label_count: int) -> MultiLabelCalibrator:
    """Parse the section `label_calibration`."""

    def parse_array(key: str, shape: tuple[int, ...]) -> Array:
        values = np.array(section[key], float)
        require_valid(
            values.shape == shape and (np.abs(values) < _MAX_ABS_CALIBRATION_VALUE).all(),
            f"{key!r} in 'label_calibration' has an invalid shape or value",
        )
        return values

    calibrator = MultiLabelCalibrator(
        shared_coefficients=parse_array("shared", (SHARED_FEATURE_COUNT,)),
        per_label_coefficients=parse_array("own", (label_count, PER_LABEL_FEATURE_COUNT)),
        thresholds=parse_array("thresholds", (label_count,)),
    )
    _reject_unknown_keys(section, serialize_multi_label_calibrator(calibrator))
    return calibrator


def serialize_quality_estimate(estimate: QualityEstimate) -> dict[str, Any]:
    """Return the section `estimate`."""
    return {
        "accuracy": estimate.accuracy,
        "documents": estimate.sample_count,
        "macro_f1": estimate.macro_f1,
        "micro_f1": estimate.micro_f1,
        "accuracy_new": estimate.novel_accuracy,
        "accuracy_repeats": estimate.duplicate_accuracy,
    }


def parse_quality_estimate(section: dict[str, Any]) -> QualityEstimate:
    """Parse the section `estimate`."""

    def parse_optional_metric(key: str) -> float | None:
        return None if section[key] is None else parse_number(section[key], 0, 1)

    estimate = QualityEstimate(
        accuracy=parse_number(section["accuracy"], 0, 1),
        sample_count=int(parse_number(section["documents"], 1, MAX_STORED_COUNT)),
        macro_f1=parse_optional_metric("macro_f1"),
        micro_f1=parse_optional_metric("micro_f1"),
        novel_accuracy=parse_optional_metric("accuracy_new"),
        duplicate_accuracy=parse_optional_metric("accuracy_repeats"),
    )
    _reject_unknown_keys(section, serialize_quality_estimate(estimate))
    return estimate


def serialize_validation_sizes(stats: ValidationStats) -> dict[str, Any]:
    """Return the section `validation`, which holds the scalars of `stats`."""
    return {
        "size": stats.model_document_count,
        "rows": stats.represented_row_count,
        "documents": stats.effective_sample_size,
    }


def serialize_validation_arrays(stats: ValidationStats) -> dict[str, Array]:
    """Return the arrays of `stats` as flat float32, by model-file key and in file order."""
    arrays = {
        "outcomes": stats.class_stats,
        "coverage": stats.coverage_histogram,
        "calibration": stats.calibration_parameters,
        "calibration_curvature": stats.calibration_hessian,
        "alpha_outcomes": stats.alpha_class_stats,
        "coefficient_curvature": stats.coefficient_hessian,
        "label_curvature": stats.per_label_hessian,
        "set_outcomes": stats.label_set_stats,
        "populations": stats.duplicate_strata,
        "recent_answers": stats.recent_prediction_stats,
        "recent_labels": stats.recent_class_counts,
        "best_outcomes": stats.best_class_stats,
        "best_accuracy": stats.best_accuracy_stats,
        "class_shares": stats.class_prevalence,
    }
    return {key: array.astype("<f4").ravel() for key, array in arrays.items()}


def parse_validation_stats(
    section: dict[str, Any], arrays: dict[str, Array], class_count: int, is_multi_label: bool
) -> ValidationStats:
    """Parse the section `validation`, and the validation arrays among `arrays`."""

    def parse_size(key: str) -> float:
        return parse_number(section[key], _MIN_SAMPLE_SIZE, MAX_STORED_COUNT)

    def parse_array(key: str, *shape: int) -> Array:
        values = arrays[key].astype(float).reshape(shape)
        require_valid(
            (np.abs(values) < _MAX_ABS_VALIDATION_VALUE).all(),
            f"a value in {key!r} is out of range",
        )
        return values

    def parse_optional_array(key: str, *shape: int) -> Array:
        return parse_array(key, *shape) if len(arrays[key]) else np.zeros(0)

    def parse_multi_label_array(key: str, *shape: int) -> Array:
        return parse_array(key, *shape) if is_multi_label else np.zeros(0)

    coefficient_count = math.isqrt(len(arrays["coefficient_curvature"]))
    parameter_count = SHARED_FEATURE_COUNT if is_multi_label else _TEMPERATURE_PARAMETER_COUNT
    return ValidationStats(
        model_document_count=parse_size("size"),
        represented_row_count=parse_size("rows"),
        effective_sample_size=parse_size("documents"),
        class_stats=parse_array("outcomes", 3, class_count),
        coverage_histogram=parse_array("coverage", COVERAGE_BIN_COUNT),
        calibration_parameters=parse_array("calibration", parameter_count),
        calibration_hessian=parse_array("calibration_curvature", parameter_count, parameter_count),
        alpha_class_stats=parse_array("alpha_outcomes", -1, 3, class_count),
        coefficient_hessian=parse_array(
            "coefficient_curvature", coefficient_count, coefficient_count
        ),
        per_label_hessian=parse_multi_label_array(
            "label_curvature", PER_LABEL_FEATURE_COUNT, PER_LABEL_FEATURE_COUNT, class_count
        ),
        label_set_stats=parse_multi_label_array("set_outcomes", 2),
        duplicate_strata=parse_optional_array("populations", 2, 2),
        recent_prediction_stats=parse_optional_array("recent_answers", 3),
        recent_class_counts=parse_optional_array("recent_labels", class_count),
        best_class_stats=parse_optional_array("best_outcomes", 3, class_count),
        best_accuracy_stats=parse_optional_array("best_accuracy", 2),
        class_prevalence=parse_optional_array("class_shares", 2, class_count),
    )


def _reject_unknown_keys(section: dict[str, Any], expected_section: dict[str, Any]) -> None:
    """Raise ValueError if `section` has a key that `expected_section` lacks."""
    for key in section:
        require_valid(key in expected_section, f"unexpected key {key!r}")
