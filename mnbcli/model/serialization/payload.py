"""Conversion between a `Model` and the JSON header and flat arrays of its file.

The string keys are the file format, so they never change. Deserialization treats its input as
untrusted, and validates every value.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mnbcli.features.string_array import StringArray
from mnbcli.model.calibrator import DEFAULT_CALIBRATOR
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.linear import LinearModel
from mnbcli.model.model import Model
from mnbcli.model.multilabel.linear import OneVsRestLinearModel
from mnbcli.model.multilabel.naive_bayes import OneVsRestNaiveBayes
from mnbcli.model.naive_bayes import NaiveBayes
from mnbcli.model.protocols import ModelWeights
from mnbcli.model.serialization import migrations, sections
from mnbcli.model.serialization.sections import MAX_STORED_COUNT, parse_number, parse_strings
from mnbcli.model.sparse import build_csr
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array, compute_lengths, compute_offsets, downcast_integers
from mnbcli.utils.errors import require_valid

_INTEGER_DTYPES = ("|u1", "<u2", "<u4", "<u8")
_ALL_DTYPES = (*_INTEGER_DTYPES, "<f4", "<f8")
_INTEGER_ARRAY_NAMES = ("words", "cells_per_word", "cell_classes", "cell_counts", "fingerprints")
_WEIGHT_CLASSES: tuple[type[ModelWeights], ...] = (
    NaiveBayes,
    LinearModel,
    OneVsRestNaiveBayes,
    OneVsRestLinearModel,
)
_WEIGHT_CLASS_BY_MODEL_TYPE = {cls.model_type: cls for cls in _WEIGHT_CLASSES}
_MAX_ALPHA = 1e9
_MAX_TOTAL_COUNT = 2**62  # so that no sum of counts overflows int64


def serialize_model(model: Model) -> tuple[dict[str, Any], list[bytes]]:
    """Return the header and the arrays' bytes. `header["arrays"]` lists (name, dtype, length)."""
    counts = model.counts
    arrays = _serialize_count_arrays(counts)
    arrays.update(zip(model.weights.array_names, model.weights.to_arrays(), strict=True))
    if model.validation_stats:
        arrays |= sections.serialize_validation_arrays(model.validation_stats)
    header = {
        "kind": model.weights.model_type,
        "word_rules": model.tokenizer_config.tokenizer_version,
        "classes": counts.classes,
        "documents": counts.class_counts.tolist(),
        "text": sections.serialize_tokenizer_config(model.tokenizer_config),
        "alpha": model.alpha,
        "prior": model.prior,
        "exact_labels": model.has_exact_labels,
        "pruned": model.is_pruned,
        "columns": sections.serialize_columns(model.training_columns),
        "calibration": sections.serialize_calibrator(model.calibrator),
        "guess_calibration": _serialize_optional(
            sections.serialize_calibrator, model.pseudo_label_calibrator
        ),
        "estimate": _serialize_optional(
            sections.serialize_quality_estimate, model.quality_estimate
        ),
        "validation": _serialize_optional(
            sections.serialize_validation_sizes, model.validation_stats
        ),
        "chooses_alpha": model.is_alpha_search_enabled,
        "tunes": model.is_tuning_enabled,
        "guessed": model.pseudo_label_count,
        "guesses": dict(model.pseudo_label_class_counts),
        "labelless": counts.empty_label_set_count,
        "label_calibration": _serialize_optional(
            sections.serialize_multi_label_calibrator, model.multi_label_calibrator
        ),
        "label_separator": model.label_separator,
        "arrays": [[name, array.dtype.str, len(array)] for name, array in arrays.items()],
    }
    return header, [array.tobytes() for array in arrays.values()]


def deserialize_model(header: dict[str, Any], array_data: memoryview) -> Model:
    """Return the model with `header` and the concatenated arrays `array_data`, of any format.

    Raise ValueError, or another built-in error, if they are invalid or inconsistent.
    """
    header = migrations.migrate_header(header)
    arrays = _split_arrays(header["arrays"], array_data)
    counts = _parse_counts(header, arrays)
    arrays = migrations.migrate_arrays(arrays, header["kind"], len(counts.classes))
    class_count = len(counts.classes[counts.label_slice])

    weight_class = _WEIGHT_CLASS_BY_MODEL_TYPE[header["kind"]]
    weight_arrays = [arrays[name] for name in weight_class.array_names]
    is_multi_label = weight_class in (OneVsRestNaiveBayes, OneVsRestLinearModel)
    require_valid(
        counts.is_multi_label == is_multi_label == bool(header["label_calibration"]),
        "'kind', 'classes' and 'label_calibration' disagree on whether the model is multi-label",
    )
    label_separator = sections.parse_label_separator(header["label_separator"])
    tokenizer_config = sections.parse_tokenizer_config(header["text"], header["word_rules"])
    alpha = parse_number(header["alpha"], 0, _MAX_ALPHA)
    weights = weight_class.from_arrays(alpha, weight_arrays, class_count)

    calibrator = DEFAULT_CALIBRATOR
    if header["calibration"] is not None:
        calibrator = sections.parse_calibrator(header["calibration"])
    quality_estimate = None
    if header["estimate"]:
        quality_estimate = sections.parse_quality_estimate(header["estimate"])
    validation_stats = None
    if header["validation"]:
        validation_stats = sections.parse_validation_stats(
            header["validation"], arrays, class_count, is_multi_label
        )
    multi_label_calibrator = None
    if is_multi_label:
        multi_label_calibrator = sections.parse_multi_label_calibrator(
            header["label_calibration"], class_count
        )
    pseudo_label_calibrator = None
    if header["guess_calibration"] and not is_multi_label:
        pseudo_label_calibrator = sections.parse_calibrator(header["guess_calibration"])

    return Model(
        counts=counts,
        tokenizer_config=tokenizer_config,
        weights=weights,
        prior=sections.parse_prior(header["prior"], counts.classes),
        has_exact_labels=bool(header["exact_labels"]),
        is_pruned=bool(header["pruned"]),
        training_columns=sections.parse_columns(header["columns"]),
        calibrator=calibrator,
        quality_estimate=quality_estimate,
        validation_stats=validation_stats,
        is_alpha_search_enabled=bool(header["chooses_alpha"]),
        is_tuning_enabled=bool(header["tunes"]),
        pseudo_label_count=int(parse_number(header["guessed"], 0, len(counts.fingerprints))),
        multi_label_calibrator=multi_label_calibrator,
        label_separator=label_separator,
        pseudo_label_class_counts={
            name: int(parse_number(count, 0, MAX_STORED_COUNT))
            for name, count in header["guesses"].items()
        },
        pseudo_label_calibrator=pseudo_label_calibrator,
    )


def _serialize_optional[T](
    serialize: Callable[[T], dict[str, Any]], value: T | None
) -> dict[str, Any] | None:
    return None if value is None else serialize(value)


def _serialize_count_arrays(counts: CountMatrix) -> dict[str, Array]:
    """Return the terms, the CSR arrays and the fingerprints by model-file key, in file order."""
    return {
        "words": counts.terms.to_serialized(),
        "cells_per_word": _downcast_unsigned(compute_lengths(counts.matrix.indptr)),
        "cell_classes": _downcast_unsigned(counts.matrix.indices),
        "cell_counts": _downcast_unsigned(counts.matrix.data),
        "fingerprints": counts.fingerprints.astype("<u8"),
    }


def _downcast_unsigned(values: Array) -> Array:
    """Return non-negative integers in the smallest little-endian unsigned dtype that fits."""
    dtype = np.min_scalar_type(int(values.max(initial=0)))
    return values.astype(dtype.newbyteorder("<"))


def _split_arrays(descriptors: list[Any], array_data: memoryview) -> dict[str, Array]:
    """Return views of `array_data` by name, given each array's (name, dtype, length)."""
    arrays = {}
    offset = 0
    for name, dtype, length in descriptors:
        allowed_dtypes = _INTEGER_DTYPES if name in _INTEGER_ARRAY_NAMES else _ALL_DTYPES
        require_valid(
            dtype in allowed_dtypes and length >= 0,
            "an entry in 'arrays' has an invalid dtype or length",
        )
        arrays[name] = np.frombuffer(array_data, dtype, length, offset)
        offset += arrays[name].nbytes
    require_valid(
        offset == len(array_data), f"expected {offset} bytes of arrays, got {len(array_data)}"
    )
    return arrays


def _parse_counts(header: dict[str, Any], arrays: dict[str, Array]) -> CountMatrix:
    """Return the stored counts, which must be in canonical form."""
    classes = parse_strings(header["classes"])
    terms = StringArray.from_serialized(arrays["words"])
    class_counts = np.array(header["documents"])
    fingerprints = arrays["fingerprints"].astype(np.uint64)
    require_valid(
        2 <= len(classes) <= limits.MAX_CLASSES,
        f"expected 2 to {limits.MAX_CLASSES} classes, got {len(classes)}",
    )
    require_valid(list(classes) == sorted(set(classes)), "'classes' must be sorted and unique")
    require_valid(
        class_counts.shape == (len(classes),) and class_counts.dtype == np.intp,
        "'documents' must have one integer per class",
    )
    require_valid(class_counts.min() > 0, "the counts in 'documents' must be positive")
    require_valid((fingerprints[1:] >= fingerprints[:-1]).all(), "'fingerprints' must be sorted")
    counts = CountMatrix(
        terms=terms,
        matrix=_parse_matrix(arrays, terms.size, len(classes)),
        classes=classes,
        class_counts=class_counts,
        fingerprints=fingerprints,
        empty_label_set_count=int(parse_number(header["labelless"], 0, len(fingerprints))),
    )
    require_valid(
        class_counts.max() <= len(fingerprints) == counts.document_count,
        "the length of 'fingerprints' does not match 'documents'",
    )
    if counts.is_multi_label:
        _check_multi_label_totals(counts)
    return counts


def _parse_matrix(arrays: dict[str, Array], term_count: int, class_count: int) -> csr_array:
    """Return the stored count matrix after checking its indices, which scipy does not do."""
    row_lengths = arrays["cells_per_word"]
    class_indices = arrays["cell_classes"]
    values = downcast_integers(arrays["cell_counts"])
    require_valid(
        0 < term_count == len(row_lengths),
        "'words' and 'cells_per_word' must have the same nonzero length",
    )
    require_valid(
        row_lengths.min() > 0 and row_lengths.max() <= class_count,
        f"the values in 'cells_per_word' must be from 1 to {class_count}",
    )
    offsets = compute_offsets(row_lengths)
    require_valid(
        offsets[-1] == len(class_indices) == len(values),
        "the count arrays have inconsistent lengths",
    )
    require_valid(class_indices.max() < class_count, "an index in 'cell_classes' is out of range")
    require_valid(
        values.min() > 0 and values.sum(dtype=float) < _MAX_TOTAL_COUNT,
        "a value in 'cell_counts' is out of range",
    )
    require_valid(
        _has_sorted_rows(class_indices, offsets), "'cell_classes' must be sorted within each word"
    )
    return build_csr(values, class_indices, offsets, class_count)


def _has_sorted_rows(column_indices: Array, offsets: Array) -> bool:
    """Return whether `column_indices` strictly increase within each row. No row may be empty."""
    is_increasing = column_indices[1:] > column_indices[:-1]
    is_increasing[offsets[1:-1] - 1] = True  # these comparisons cross a row boundary
    return bool(is_increasing.all())


def _check_multi_label_totals(counts: CountMatrix) -> None:
    """Raise ValueError unless each row starts with a total that none of its counts exceeds."""
    matrix = counts.matrix
    require_valid(not matrix.indices.take(matrix.indptr[:-1]).any(), "a word has no total count")
    totals = counts.compute_term_totals().repeat(compute_lengths(matrix.indptr))
    require_valid((matrix.data <= totals).all(), "a count exceeds its word's total count")
