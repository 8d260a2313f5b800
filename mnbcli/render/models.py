"""The machine-readable records of `inspect`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mnbcli.analysis.top_terms import TermStats
from mnbcli.io.record_formatter import RecordFormatter, format_json_line
from mnbcli.model.model import Model


def format_model_summary(
    formatter: RecordFormatter, model: Model, top_terms: list[list[str]], model_id: str
) -> bytes:
    """Return `model` as one JSON object, or as a table with one row per class.

    `top_terms` has the most discriminative terms of each class.
    """
    columns: dict[str, list[Any]] = {
        "documents": model.class_counts.tolist(),
        "prior": np.exp(model.log_prior).tolist(),
        "total_words": model.counts.compute_class_totals()[model.counts.label_slice]
        .astype(int)
        .tolist(),
        "top_words": top_terms,
    }
    if model.multi_label_calibrator:
        columns["threshold"] = model.multi_label_calibrator.thresholds.tolist()
    if not formatter.is_json:
        columns["top_words"] = [", ".join(terms) for terms in top_terms]
    rows = zip(model.classes, *columns.values(), strict=True)
    if formatter.is_json:
        classes = {name: dict(zip(columns, values, strict=True)) for name, *values in rows}
        return format_json_line({"id": model_id, **_serialize_model(model), "classes": classes})
    return formatter.format_header(["class", *columns]) + b"".join(map(formatter.format_row, rows))


def _serialize_model(model: Model) -> dict[str, Any]:
    """Return the JSON fields of `model` other than `id` and `classes`."""
    estimate = model.quality_estimate
    multi_label_fields: dict[str, Any] = {}
    if model.multi_label_calibrator:
        multi_label_fields = {
            "multi_label": True,
            "without_labels": model.counts.empty_label_set_count,
            "estimated_micro_f1": estimate.micro_f1 if estimate else None,
        }
    return {
        "documents": model.documents,
        "guessed": model.pseudo_label_count,
        "vocabulary_size": model.vocabulary_size,
        "alpha": model.alpha,
        "estimated_accuracy": model.estimated_accuracy,
        "estimated_accuracy_new": estimate.novel_accuracy if estimate else None,
        "estimated_accuracy_repeats": estimate.duplicate_accuracy if estimate else None,
        "estimated_macro_f1": estimate.macro_f1 if estimate else None,
        "baseline_accuracy": model.baseline_accuracy,
        **multi_label_fields,
        "tuned": model.weights.is_tuned,
        "calibrated": model.calibrator.is_fitted,
        "pruned": model.is_pruned,
        "exact_labels": model.has_exact_labels,
        **_serialize_tokenizer_config(model),
        "columns": {
            "texts": model.training_columns.text_columns,
            "label": model.training_columns.label_column,
            "id": model.training_columns.id_column,
            "features": model.training_columns.feature_columns,
        },
    }


def _serialize_tokenizer_config(model: Model) -> dict[str, Any]:
    """Return the tokenizer settings of `model`, omitting those whose value is None."""
    config = model.tokenizer_config
    fields = {
        "ngrams": config.max_ngram_size,
        "binary": config.is_binary,
        "stop_words": config.stop_words,
        "openings": config.has_start_tokens,
        "fragments": config.has_char_ngrams,
        "keep_markup": config.is_markup_kept,
        "word_rules": config.tokenizer_version,
        "short_text": config.max_short_text_tokens,
        "triples": config.has_short_text_trigrams,
        "numbers": config.has_numeric_tokens,
    }
    return {key: value for key, value in fields.items() if value is not None}


def format_term_stats(formatter: RecordFormatter, term_stats: Sequence[TermStats]) -> bytes:
    """Return one JSON object per term, or a table with one row per term and class."""
    if formatter.is_json:
        return b"".join(format_json_line(_serialize_term_stats(stats)) for stats in term_stats)
    rows = [
        [
            stats.word,
            class_name,
            count,
            stats.probabilities[class_name],
            stats.log_probs[class_name],
        ]
        for stats in term_stats
        for class_name, count in stats.counts.items()
    ]
    header = formatter.format_header(["word", "class", "count", "probability", "log_prob"])
    return header + b"".join(map(formatter.format_row, rows))


def _serialize_term_stats(stats: TermStats) -> dict[str, Any]:
    return {
        "word": stats.word,
        "counts": stats.counts,
        "probabilities": stats.probabilities,
        "log_probs": stats.log_probs,
    }
