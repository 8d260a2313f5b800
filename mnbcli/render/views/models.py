"""Views of a model: those of `inspect`, and the summary of `update`, `forget` and `merge`."""

from collections.abc import Sequence

import numpy as np
from rich.console import RenderableType
from rich.text import Text

from mnbcli.analysis.top_terms import TermStats
from mnbcli.features.tokenizer import TokenizerConfig
from mnbcli.io.record_formatter import format_float
from mnbcli.model.model import Model
from mnbcli.render.views.charts import render_bar, render_summary
from mnbcli.render.views.components import (
    LABEL_STYLE,
    POSITIVE_STYLE,
    KeyValueRow,
    Renderables,
    create_table,
    escape_text,
    format_percent,
    render_class_name,
    render_heading,
    render_key_value_table,
)
from mnbcli.utils.message_format import format_count, format_list

_MAX_TERM_LENGTH = 40
_BAR_WIDTH = 10
_PRIOR_DESCRIPTIONS = {"data": "from the data", "uniform": "uniform"}
_NGRAM_DESCRIPTIONS = {1: "words", 2: "words and bigrams"}


def render_update_summary(old_model: Model, new_model: Model, path: str) -> Renderables:
    """Yield the differences between `old_model` and `new_model`, which has been saved to `path`."""
    rows: list[KeyValueRow] = [
        ("Documents", _format_count_change(old_model.documents, new_model.documents)),
        ("Vocabulary", _format_count_change(old_model.vocabulary_size, new_model.vocabulary_size)),
        ("Classes", _format_count_change(len(old_model.classes), len(new_model.classes))),
    ]
    if new_model.quality_estimate is not None:
        estimate = format_percent(new_model.quality_estimate.primary_metric)
        rows.append((_get_primary_metric_name(new_model), f"{estimate} estimated"))
    rows.append(("Confidence", _describe_calibration(new_model)))
    if added_classes := sorted(set(new_model.classes) - set(old_model.classes)):
        rows.append(("New classes", escape_text(format_list(added_classes))))
    if removed_classes := sorted(set(old_model.classes) - set(new_model.classes)):
        rows.append(("Removed classes", escape_text(format_list(removed_classes))))
    yield escape_text(f"Saved {path}", "bold")
    yield render_key_value_table(*rows)


def _format_count_change(old_count: int, new_count: int) -> str:
    if new_count == old_count:
        return f"{new_count:,}"
    return f"{old_count:,} → {new_count:,} ({new_count - old_count:+,})"


def render_model_summary(
    model: Model, model_id: str, top_terms: list[list[str]], width: int
) -> Renderables:
    """Yield the overview of `model`, and a table of its classes with their `top_terms`."""
    summary = f"The model has {format_count(len(model.classes), 'class')}"
    summary += f" and was trained on {format_count(model.documents, 'document')}"
    if model.quality_estimate and not model.is_multi_label:
        accuracy = model.quality_estimate.primary_metric
        summary += f". Its estimated accuracy is {accuracy:.0%}"
    yield render_summary(escape_text(summary + "."))
    yield render_model_overview(
        model,
        "unknown: the model was modified, or had too few labelled documents",
        ("Id", model_id),
    )
    yield ""
    calibrator = model.multi_label_calibrator
    headings = ["class", "documents", "prior"]
    if calibrator:
        headings.append("threshold")
    table = create_table(*headings, "top words", numeric_stop=len(headings))
    table.columns[0].no_wrap = True
    for class_index, (name, terms) in enumerate(zip(model.classes, top_terms, strict=True)):
        numeric_cells = [
            f"{model.class_counts[class_index]:,}",
            format_percent(np.exp(model.log_prior[class_index])),
        ]
        if calibrator:
            numeric_cells.append(f"{calibrator.thresholds[class_index]:.2f}")
        term_list = ", ".join(term[:_MAX_TERM_LENGTH] for term in terms)
        table.add_row(
            render_class_name(name, max(width // 3, 20)), *numeric_cells, escape_text(term_list)
        )
    yield table


def render_term_stats(term_stats: Sequence[TermStats], width: int) -> Renderables:
    """Yield a table per term, with the classes in descending order of P(term | class)."""
    for stats in term_stats:
        yield render_heading("The word ") + escape_text(stats.word, LABEL_STYLE)
        table = create_table("class", "count", "P(word | class)", "log P", "", numeric_stop=4)
        max_probability = max(stats.probabilities.values())
        for name, probability in sorted(stats.probabilities.items(), key=lambda item: -item[1]):
            table.add_row(
                render_class_name(name, width - 50, style=""),
                f"{stats.counts[name]:,}",
                f"{probability:.3g}",
                format_float(stats.log_probs[name]),
                render_bar(probability / max_probability, _BAR_WIDTH, POSITIVE_STYLE)
                if probability
                else "",
            )
        yield table


def render_model_overview(
    model: Model, missing_estimate_text: str, *extra_rows: KeyValueRow
) -> RenderableType:
    """Return the table of the training data, settings and estimated quality of `model`.

    `missing_estimate_text` replaces the estimate if the model has none.
    """
    rows: list[KeyValueRow] = [("Trained on", _describe_training_documents(model))]
    if model.pseudo_label_count:
        rows.append(
            ("Unlabelled", f"{model.pseudo_label_count:,} of them, counted under pseudo-labels")
        )
    if columns := _describe_columns(model):
        rows.append(("Columns", escape_text(columns)))
    vocabulary = format_count(model.vocabulary_size, "word")
    if model.is_pruned:
        vocabulary += ", pruned"
    smoothing = f"α = {model.alpha:g}"
    if model.is_alpha_search_enabled and model.quality_estimate and not model.is_tuning_enabled:
        smoothing += ", chosen by leave-one-out validation"
    rows += [
        ("Vocabulary", vocabulary),
        ("Features", _describe_features(model.tokenizer_config)),
        ("Model", model.weights.get_description()),
        ("Smoothing", smoothing),
        ("Prior", _PRIOR_DESCRIPTIONS.get(str(model.prior), "user-specified")),
        (_get_primary_metric_name(model), _render_estimate(model, missing_estimate_text)),
    ]
    if duplicates := _describe_duplicates(model):
        rows.append(("Duplicates", duplicates))
    if not model.is_multi_label:
        baseline = format_percent(model.baseline_accuracy)
        rows.append(("Baseline", f"{baseline} by always predicting the majority class"))
    rows.append(("Confidence", _describe_calibration(model)))
    return render_key_value_table(*rows, *extra_rows)


def _describe_training_documents(model: Model) -> str:
    documents = format_count(model.documents, "document")
    if not model.is_multi_label:
        return f"{documents} in {format_count(len(model.classes), 'class')}"
    labels = format_count(len(model.classes), "label")
    labels_per_document = model.class_counts.sum() / model.documents
    description = f"{documents} with {labels}, {labels_per_document:.1f} each"
    if model.counts.empty_label_set_count:
        description += f"; {model.counts.empty_label_set_count:,} have none"
    return description


def _render_estimate(model: Model, missing_estimate_text: str) -> Text:
    estimate = model.quality_estimate
    if estimate is None:
        return Text(missing_estimate_text)
    return Text.assemble(
        (format_percent(estimate.primary_metric), "bold"),
        f" estimated on {estimate.sample_count:,} held-out documents",
        "" if estimate.macro_f1 is None else f"; macro F1 {format_percent(estimate.macro_f1)}",
    )


def _describe_duplicates(model: Model) -> str:
    """Return the accuracy on duplicates of training documents and on new ones, or "" if unknown."""
    estimate = model.quality_estimate
    stats = model.validation_stats
    if (
        not estimate
        or not stats
        or estimate.duplicate_accuracy is None
        or estimate.novel_accuracy is None
    ):
        return ""
    duplicate_rate = format_percent(stats.duplicate_strata[1, 1])
    duplicate_accuracy = format_percent(estimate.duplicate_accuracy)
    novel_accuracy = format_percent(estimate.novel_accuracy)
    return (
        f"{duplicate_accuracy} accuracy on the {duplicate_rate} that resemble training texts, "
        f"and {novel_accuracy} on new ones"
    )


def _describe_columns(model: Model) -> str:
    columns_by_role = {
        "text": model.training_columns.text_columns,
        "features": model.training_columns.feature_columns,
        "label": model.training_columns.label_columns,
    }
    return "; ".join(
        f"{role} from {format_list(names)}" for role, names in columns_by_role.items() if names
    )


def _get_primary_metric_name(model: Model) -> str:
    return "Micro F1" if model.is_multi_label else "Accuracy"


def _describe_calibration(model: Model) -> str:
    return (
        "calibrated"
        if model.calibrator.is_fitted
        else "not calibrated; conservative defaults apply"
    )


def _describe_features(config: TokenizerConfig) -> str:
    """Return the types of feature that `config` counts, and those that it excludes."""
    ngram_size = config.max_ngram_size
    feature_types = [_NGRAM_DESCRIPTIONS.get(ngram_size, f"n-grams of 1 to {ngram_size} words")]
    if config.has_start_tokens:
        feature_types.append("first words")
    optional_types = []
    if config.has_short_text_trigrams:
        optional_types.append("trigrams")
    if config.has_char_ngrams:
        optional_types.append("character n-grams")
    if optional_types:
        scope = " of short texts" if config.max_short_text_tokens else ""
        feature_types.append(" and ".join(optional_types) + scope)
    clauses = [", ".join(feature_types)]
    if config.is_binary:
        clauses.append("each once per document")
    if config.stop_words:
        clauses.append(f"{format_count(len(config.stop_words), 'stop word')} excluded")
    if not config.has_numeric_tokens:
        clauses.append("numbers excluded as noise")
    return "; ".join(clauses)
