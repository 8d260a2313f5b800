"""Exact changes to a model's counts: adding documents, subtracting them, and merging models."""

from collections.abc import Sequence
from copy import replace

import numpy as np

from mnbcli.features.column_features import normalize_feature_name
from mnbcli.features.labels import resolve_class_names
from mnbcli.features.token_types import get_numeric_term_mask
from mnbcli.model.count_matrix import CountMatrix, IndexMapping, select_terms
from mnbcli.model.count_merging import merge_counts
from mnbcli.model.linear import LinearModel
from mnbcli.model.model import Model
from mnbcli.utils.arrays import count_occurrences, sum_by_key
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_count, format_list, format_option

_MAX_GROWTH_FACTOR = 1.25  # 25% more documents change the accuracy by about one percentage point
_RETRAIN_HINT = "Retrain on all the documents."


def reject_pruned_model(model: Model, model_name: str = "The model") -> None:
    """Raise MnbError if the vocabulary of `model` was pruned, so its counts are incomplete."""
    if model.is_pruned:
        raise MnbError(
            f"{model_name} was pruned by {format_option('min_count')} or "
            f"{format_option('max_words')}, so its counts cannot be updated exactly.",
            _RETRAIN_HINT,
        )


def reject_pseudo_labelled_model(model: Model, model_name: str = "The model") -> None:
    """Raise MnbError if `model` has pseudo-labels, which depend on all its labelled documents."""
    if model.pseudo_label_count:
        raise MnbError(
            f"{model_name} was trained with {format_option('unlabelled')}. Its pseudo-labels "
            "depend on all its labelled documents, so this operation would not be exact.",
            _RETRAIN_HINT,
        )


def add_counts(
    model: Model, counts: CountMatrix, is_cumulative: bool = False
) -> tuple[Model, IndexMapping]:
    """Return `model` with `counts` added, and the mapping from the ids of `counts` to its ids.

    No parameter is refitted. If `is_cumulative`, `counts` already includes the model's counts.
    """
    if is_cumulative:
        total_counts = counts
        index_mapping = IndexMapping.create_identity(counts)
    else:
        total_counts, index_mapping = merge_with_model_counts(model, counts)
    new_classes = sorted(set(total_counts.classes) - set(model.classes))
    if new_classes and not isinstance(model.prior, str):
        raise MnbError(
            f"The model's explicit {format_option('prior')} has no probability for the new class "
            f"{format_list(new_classes)}.",
            _RETRAIN_HINT,
        )
    return replace_counts(model, total_counts), index_mapping


def is_calibration_stale(model: Model, previous_model: Model) -> bool:
    """Return whether `model` grew or shrank by over `_MAX_GROWTH_FACTOR` since its validation.

    A model that was never validated is compared with `previous_model`.
    """
    if model.validation_stats:
        reference_size = model.validation_stats.model_document_count
    else:
        reference_size = previous_model.documents
    growth_factor = model.documents / reference_size
    return not 1 / _MAX_GROWTH_FACTOR <= growth_factor <= _MAX_GROWTH_FACTOR


def mark_calibration_if_stale(model: Model, previous_model: Model) -> Model:
    """If the calibration is stale, clear the quality estimate and lower the confidence."""
    if not is_calibration_stale(model, previous_model):
        return model
    return replace(model, quality_estimate=None, calibrator=model.calibrator.to_stale())


def subtract_counts(model: Model, counts: CountMatrix) -> Model:
    """Return `model` without the documents in `counts`.

    Raise MnbError if the model does not contain them, or would be unusable without them.
    """
    _check_document_multiplicities(model, counts)
    remaining_counts, _ = merge_with_model_counts(model, counts.to_negated())
    _check_remaining_counts(remaining_counts)
    new_model = replace_counts(model, remaining_counts)
    weights = new_model.weights
    if isinstance(weights, LinearModel):
        # Term weights store their terms as text, so a forgotten term must be removed there too.
        term_weights = weights.term_weights.filter_by_vocabulary(new_model.vocabulary)
        new_model = replace(new_model, weights=replace(weights, term_weights=term_weights))
    return mark_calibration_if_stale(new_model, model)


def _check_document_multiplicities(model: Model, counts: CountMatrix) -> None:
    """Raise MnbError if a document occurs more often in `counts` than in `model`."""
    fingerprints, multiplicities = sum_by_key(counts.fingerprints)
    model_multiplicities = count_occurrences(fingerprints, model.counts.fingerprints)
    excess_count = int((multiplicities - model_multiplicities).clip(0).sum())
    if excess_count:
        raise MnbError(
            f"Nothing was forgotten: {format_count(excess_count, 'document')} "
            "would be subtracted more times than the model counted them.",
            "Remove the duplicate rows from the input.",
        )


def _check_remaining_counts(counts: CountMatrix) -> None:
    """Raise MnbError if the result of a subtraction is not a valid model."""
    if counts.matrix.data.min(initial=1) < 0:
        raise MnbError("Nothing was forgotten: subtracting the documents gives negative counts.")
    if (
        len(counts.classes) < 2
        or not counts.terms.size
        # Every document has every label.
        or (counts.class_counts == counts.document_count).all()
    ):
        raise MnbError(
            "Nothing was forgotten: the model would have fewer than 2 classes or an empty "
            "vocabulary.",
            "Train a new model instead.",
        )


def merge_models(models: Sequence[Model], model_names: Sequence[str]) -> Model:
    """Return a model with the summed counts of `models` and the parameters of the largest.

    `model_names` identifies the models in error messages.
    """
    for model, model_name in zip(models, model_names, strict=True):
        reject_pruned_model(model, model_name)
        reject_pseudo_labelled_model(model, model_name)
        _check_compatibility(models[0], model, f"{model_names[0]} and {model_name}")
    if not all(model.tokenizer_config.has_numeric_tokens for model in models):
        models = list(map(_remove_numeric_terms, models))
    # Ties are broken by content, so that the result does not depend on the order of `models`.
    largest_model, *smaller_models = sorted(
        models, key=lambda model: (-model.documents, model.counts.fingerprints.tobytes())
    )
    label_counts = [pair for model in smaller_models for pair in model.counts.list_label_counts()]
    class_renames = resolve_class_names(
        label_counts, largest_model.label_config, largest_model.classes
    )
    added_counts = merge_counts([model.counts for model in smaller_models], class_renames)[0]
    merged_model, _ = add_counts(largest_model, added_counts)
    return mark_calibration_if_stale(merged_model, largest_model)


def _check_compatibility(left: Model, right: Model, model_names: str) -> None:
    """Raise MnbError, naming `model_names`, unless the counts of the two models can be summed."""
    left_version = left.tokenizer_config.tokenizer_version
    right_version = right.tokenizer_config.tokenizer_version
    if left_version != right_version:
        raise MnbError(
            f"{model_names} have different tokenizer versions "
            f"({left_version} and {right_version}), so they tokenize the same text differently.",
            "Retrain the older model.",
        )
    left_options = _get_counting_options(left)
    right_options = _get_counting_options(right)
    differences = [name for name, value in left_options.items() if value != right_options[name]]
    if differences:
        raise MnbError(
            f"{model_names} differ in {', '.join(differences)}, so their counts cannot be summed.",
            "Retrain them with the same options.",
        )


def _get_counting_options(model: Model) -> dict[str, object]:
    """Return the options that determine what `model` counts, keyed by their names in messages."""
    config = model.tokenizer_config
    feature_names = map(normalize_feature_name, model.training_columns.feature_columns)
    return {
        format_option("ngrams"): config.max_ngram_size,
        format_option("binary"): config.is_binary,
        format_option("stop_words"): config.stop_words,
        format_option("tune"): config.has_start_tokens,
        f"the n-gram features of {format_option('tune')} (which differ for mail)": (
            config.has_char_ngrams,
            config.max_short_text_tokens,
            config.has_short_text_trigrams,
        ),
        format_option("feature_column"): sorted(feature_names),
        format_option("keep_markup"): config.is_markup_kept,
        format_option("exact_labels"): model.has_exact_labels,
        format_option("multi_label"): model.is_multi_label,
    }


def _remove_numeric_terms(model: Model) -> Model:
    """Return `model` without its numeric terms, and with a tokenizer that skips them."""
    counts, _ = select_terms(model.counts, ~get_numeric_term_mask(model.counts.terms))
    tokenizer_config = model.tokenizer_config._replace(has_numeric_tokens=False)
    return replace(model, counts=counts, tokenizer_config=tokenizer_config)


def replace_counts(model: Model, counts: CountMatrix) -> Model:
    """Return `model` with `counts`, and with every per-class parameter reindexed to match."""
    weights = model.weights.adjust_to_counts(model.counts, counts)
    prior = model.prior
    if not isinstance(prior, str) and len(counts.classes) < len(prior):
        # An explicit prior is renormalized over the remaining classes.
        probabilities = np.array([prior[name] for name in counts.classes])
        probabilities = probabilities / probabilities.sum()
        prior = dict(zip(counts.classes, probabilities.tolist(), strict=True))
    new_classes = counts.classes[counts.label_slice]
    validation_stats = model.validation_stats
    if validation_stats is not None:
        validation_stats = validation_stats.reindex_classes(model.classes, new_classes)
    multi_label_calibrator = model.multi_label_calibrator
    if multi_label_calibrator is not None:
        multi_label_calibrator = multi_label_calibrator.reindex_classes(model.classes, new_classes)
    return replace(
        model,
        counts=counts,
        prior=prior,
        weights=weights,
        validation_stats=validation_stats,
        multi_label_calibrator=multi_label_calibrator,
    )


def merge_with_model_counts(model: Model, counts: CountMatrix) -> tuple[CountMatrix, IndexMapping]:
    """Return the sum of the model's counts and `counts`, and the new ids of the latter.

    A label in `counts` that matches a class of the model takes the name of that class.
    """
    reject_pruned_model(model)
    class_renames = resolve_class_names(
        counts.list_label_counts(), model.label_config, model.classes
    )
    total_counts, (_, index_mapping) = merge_counts([model.counts, counts], class_renames)
    return total_counts, index_mapping
