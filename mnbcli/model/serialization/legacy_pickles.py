"""Stand-ins for the classes and functions that pickles of versions 0.2.0 and 0.3.0 name.

A pickle of 0.2.0 stores a named tuple as its values in field order, and a dataclass as a dict
by field name. The stand-ins freeze that order and those names, and convert to the current
classes by keyword. A pickle of 0.3.0 stores a model as the contents of its file.

`mnbcli._legacy_modules` serves `LEGACY_GLOBALS` under the old module paths, and
`TextClassifier.__setstate__` calls `migrate_estimator_state`.
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from mnbcli.features.batch import ColumnNames
from mnbcli.features.labels import LabelList
from mnbcli.features.string_array import StringArray
from mnbcli.features.tokenizer import TokenizerConfig
from mnbcli.model.calibrator import Calibrator
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.linear import LinearModel
from mnbcli.model.model import Model
from mnbcli.model.multilabel.calibrator import MultiLabelCalibrator
from mnbcli.model.multilabel.linear import OneVsRestLinearModel
from mnbcli.model.multilabel.naive_bayes import OneVsRestNaiveBayes
from mnbcli.model.naive_bayes import NaiveBayes
from mnbcli.model.serialization import unpickle_model
from mnbcli.model.sparse import build_csr
from mnbcli.model.term_weights import TermWeights
from mnbcli.model.validation_stats import QualityEstimate, ValidationStats
from mnbcli.utils.arrays import Array


class _LegacyStringArray(NamedTuple):
    buffer: Array
    starts: Array
    lengths: Array

    def to_current(self) -> StringArray:
        return StringArray(
            self.buffer, self.starts.astype(np.uint32), self.lengths.astype(np.uint32)
        )


class _LegacyRaggedArray(NamedTuple):
    indices: Array
    offsets: Array
    values: Array | None


class _LegacyCounts(NamedTuple):
    terms: _LegacyStringArray
    offsets: Array
    class_indices: Array
    values: Array
    classes: tuple[str, ...]
    document_counts: Array
    fingerprints: Array
    empty_label_set_count: int

    def to_current(self) -> CountMatrix:
        return CountMatrix(
            terms=self.terms.to_current(),
            matrix=build_csr(self.values, self.class_indices, self.offsets, len(self.classes)),
            classes=self.classes,
            class_counts=self.document_counts,
            fingerprints=self.fingerprints,
            empty_label_set_count=self.empty_label_set_count,
        )


class _LegacyTextSettings(NamedTuple):
    ngrams: int
    binary: bool
    stop_words: tuple[str, ...]
    start_tokens: bool
    char_ngrams: bool
    keep_markup: bool
    tokenizer_version: int
    short_text_length: int | None
    trigrams: bool | None

    def to_current(self) -> TokenizerConfig:
        return TokenizerConfig(
            max_ngram_size=self.ngrams,
            is_binary=self.binary,
            stop_words=self.stop_words,
            has_start_tokens=self.start_tokens,
            has_char_ngrams=self.char_ngrams,
            is_markup_kept=self.keep_markup,
            tokenizer_version=self.tokenizer_version,
            max_short_text_tokens=self.short_text_length,
            has_short_text_trigrams=self.trigrams,
        )


class _LegacyColumnNames(NamedTuple):
    texts: tuple[str, ...]
    label: str | tuple[str, ...] | None
    id: str | None

    def to_current(self) -> ColumnNames:
        return ColumnNames(text_columns=self.texts, label_column=self.label, id_column=self.id)


class _LegacyCalibration(NamedTuple):
    intercept: float
    length_exponent: float
    margin_exponent: float
    coverage_exponent: float
    label_smoothing: float
    expected_coverage: float
    min_coverage: float
    is_fitted: bool

    def to_current(self) -> Calibrator:
        return Calibrator(
            intercept=self.intercept,
            length_exponent=self.length_exponent,
            margin_exponent=self.margin_exponent,
            coverage_exponent=self.coverage_exponent,
            label_smoothing=self.label_smoothing,
            expected_coverage=self.expected_coverage,
            min_coverage=self.min_coverage,
            is_fitted=self.is_fitted,
        )


class _LegacyLabelCalibration(NamedTuple):
    shared: Array
    per_label: Array
    thresholds: Array

    def to_current(self) -> MultiLabelCalibrator:
        return MultiLabelCalibrator(
            shared_coefficients=self.shared,
            per_label_coefficients=self.per_label,
            thresholds=self.thresholds,
        )


class _LegacyEstimate(NamedTuple):
    accuracy: float
    document_count: int
    macro_f1: float | None
    micro_f1: float | None

    def to_current(self) -> QualityEstimate:
        return QualityEstimate(
            accuracy=self.accuracy,
            sample_count=self.document_count,
            macro_f1=self.macro_f1,
            micro_f1=self.micro_f1,
        )


class _LegacyValidation(NamedTuple):
    model_size: float
    row_count: float
    effective_size: float
    class_stats: Array
    coverage: Array
    calibration: Array
    calibration_hessian: Array
    alpha_class_stats: Array
    coefficient_hessian: Array
    label_hessian: Array
    label_set_stats: Array

    def to_current(self) -> ValidationStats:
        return ValidationStats(
            model_document_count=self.model_size,
            represented_row_count=self.row_count,
            effective_sample_size=self.effective_size,
            class_stats=self.class_stats,
            coverage_histogram=self.coverage,
            calibration_parameters=self.calibration,
            calibration_hessian=self.calibration_hessian,
            alpha_class_stats=self.alpha_class_stats,
            coefficient_hessian=self.coefficient_hessian,
            per_label_hessian=self.label_hessian,
            label_set_stats=self.label_set_stats,
        )


class _LegacyTermWeights(NamedTuple):
    terms: _LegacyStringArray
    weights: _LegacyRaggedArray

    def to_current(self, class_count: int) -> TermWeights:
        indices, offsets, values = self.weights
        if values is None:
            values = np.ones(len(indices), np.float32)
        matrix = build_csr(values, indices, offsets, class_count)
        return TermWeights(terms=self.terms.to_current(), weights=matrix)


class _LegacyNaiveBayes:
    target_class: ClassVar[type[NaiveBayes]] = NaiveBayes

    def to_current(self) -> NaiveBayes:
        return self.target_class(alpha=vars(self)["alpha"])


class _LegacyMultiLabelNaiveBayes(_LegacyNaiveBayes):
    target_class = OneVsRestNaiveBayes


class _LegacyLinearModel:
    target_class: ClassVar[type[LinearModel]] = LinearModel

    def to_current(self) -> LinearModel:
        state = vars(self)
        return self.target_class(
            alpha=state["alpha"],
            coefficients=state["coefficients"],
            bias=state["bias"],
            term_weights=state["word_weights"].to_current(len(state["bias"])),
        )


class _LegacyMultiLabelLinearModel(_LegacyLinearModel):
    target_class = OneVsRestLinearModel


def _convert_optional(legacy_value: Any) -> Any:
    return None if legacy_value is None else legacy_value.to_current()


class _LegacyModel:
    def __setstate__(self, state: dict[str, Any]) -> None:
        """Become the current model in place, because the unpickler has already stored `self`."""
        model = Model(
            counts=state["counts"].to_current(),
            tokenizer_config=state["text"].to_current(),
            weights=state["weights"].to_current(),
            prior=state["prior"],
            has_exact_labels=state["exact_labels"],
            is_pruned=state["pruned"],
            training_columns=state["columns"].to_current(),
            calibrator=state["calibration"].to_current(),
            quality_estimate=_convert_optional(state["estimate"]),
            validation_stats=_convert_optional(state["validation"]),
            is_alpha_search_enabled=state["chooses_alpha"],
            is_tuning_enabled=state["tunes"],
            pseudo_label_count=state["guessed"],
            multi_label_calibrator=_convert_optional(state["label_calibration"]),
            label_separator=state["label_separator"],
        )
        vars(self).update(vars(model))
        self.__class__ = Model  # type: ignore[assignment]


# The globals of each old module. The keys are stored in pickles, so they never change.
LEGACY_GLOBALS: dict[str, dict[str, object]] = {
    # Version 0.2.0.
    "mnbcli.batch": {"ColumnNames": _LegacyColumnNames},
    "mnbcli.counts": {},
    "mnbcli.counts.counts": {"Counts": _LegacyCounts},
    "mnbcli.models": {},
    "mnbcli.models.confidence": {"Calibration": _LegacyCalibration},
    "mnbcli.models.linear": {"LinearModel": _LegacyLinearModel},
    "mnbcli.models.model": {"Model": _LegacyModel},
    "mnbcli.models.multilabel": {},
    "mnbcli.models.multilabel.confidence": {"LabelCalibration": _LegacyLabelCalibration},
    "mnbcli.models.multilabel.linear": {"OneVsRestLinear": _LegacyMultiLabelLinearModel},
    "mnbcli.models.multilabel.naive_bayes": {"OneVsRestBayes": _LegacyMultiLabelNaiveBayes},
    "mnbcli.models.naive_bayes": {"NaiveBayes": _LegacyNaiveBayes},
    "mnbcli.models.validation": {"Estimate": _LegacyEstimate, "Validation": _LegacyValidation},
    "mnbcli.models.word_weights": {"WordWeights": _LegacyTermWeights},
    "mnbcli.text": {},
    "mnbcli.text.bags": {"Bags": _LegacyRaggedArray},
    "mnbcli.text.spans": {"Spans": _LegacyStringArray},
    "mnbcli.text.tokenizer": {"TextSettings": _LegacyTextSettings},
    # Both versions. A `TextClassifier` that has no model yet holds its pending label lists.
    "mnbcli.cells": {"LabelList": LabelList},
    # Version 0.3.0.
    "mnbcli.modelfile": {"from_bytes": unpickle_model},
}

# The attributes of a `TextClassifier` of 0.2.0 or 0.3.0, with their current names. The keys are
# stored in pickles, so they never change.
_ESTIMATOR_ATTRIBUTE_RENAMES = {
    "_waiting": "_pending_documents",
    "_matrix_type": "_indicator_dtype",
    "_is_multi_label": "_has_multi_label_target",
}
# The parameters that a `TextClassifier` of 0.2.0 lacks.
_ESTIMATOR_DEFAULTS: dict[str, Any] = {"text_column": (), "feature_column": ()}


def migrate_estimator_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return the pickled attributes of a `TextClassifier` of any version in their current form."""
    state = {_ESTIMATOR_ATTRIBUTE_RENAMES.get(name, name): value for name, value in state.items()}
    if "_pending_documents" in state:
        # A `LabelList` becomes a plain tuple, so that the next pickle does not name the class.
        state["_pending_documents"] = [
            (document, tuple(labels) if isinstance(labels, LabelList) else labels)
            for document, labels in state["_pending_documents"]
        ]
    return _ESTIMATOR_DEFAULTS | state
