"""Feature selection for numeric tokens, by leave-one-out validation with and without them."""

import numpy as np

from mnbcli.features.token_types import get_numeric_term_mask
from mnbcli.features.tokenizer import TokenizerConfig
from mnbcli.model.document_hashes import DocumentHasher
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.exact_duplicates import LABEL_CONFLICT_THRESHOLD
from mnbcli.training.fit import fit_model
from mnbcli.training.metrics import compute_standard_error, is_significantly_greater
from mnbcli.training.options import TrainingOptions
from mnbcli.utils.arrays import count_occurrences

# A smaller proportion of numeric tokens cannot outweigh the others, so it is not tested.
_MIN_NUMERIC_PROPORTION = 0.1
# Both models are validated on the same documents, so this is about two standard errors of the
# paired difference.
_CRITICAL_Z = 1


def should_drop_numeric_tokens(
    training_set: TrainingSet, tokenizer_config: TokenizerConfig, options: TrainingOptions
) -> bool:
    """Return whether untuned Naive Bayes is significantly better without numeric tokens."""
    term_totals = training_set.counts.compute_term_totals()
    if not len(term_totals):
        return False
    numeric_total = term_totals @ get_numeric_term_mask(training_set.counts.terms)
    if not _MIN_NUMERIC_PROPORTION <= numeric_total / term_totals.sum() < 1:
        return False
    reduced_set = training_set.remove_numeric_terms()
    conflict_increase = _compute_conflict_rate(reduced_set) - _compute_conflict_rate(training_set)
    if conflict_increase > LABEL_CONFLICT_THRESHOLD:
        return False
    unpruned_options = options._replace(min_count=1, max_words=None)
    full_estimate, reduced_estimate = (
        fit_model(candidate, tokenizer_config, unpruned_options, lambda _: None).quality_estimate
        for candidate in (training_set, reduced_set)
    )
    if not full_estimate or not reduced_estimate:
        return False
    standard_error = compute_standard_error(
        full_estimate.primary_metric, full_estimate.sample_count
    )
    return is_significantly_greater(
        reduced_estimate.primary_metric, full_estimate.primary_metric, standard_error, _CRITICAL_Z
    )


def _compute_conflict_rate(training_set: TrainingSet) -> float:
    """Return the proportion of sampled documents that have a duplicate with different labels."""
    sample = training_set.sample
    content_hashes = DocumentHasher().compute_content_hashes(
        sample.term_counts, training_set.counts.terms
    )
    label_hashes = sample.fingerprints - sample.content_hashes
    fingerprints = content_hashes + label_hashes
    same_content_counts = count_occurrences(content_hashes, np.sort(content_hashes))
    same_label_counts = count_occurrences(fingerprints, np.sort(fingerprints))
    return float((same_content_counts > same_label_counts).mean())
