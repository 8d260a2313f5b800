"""Closed-form leave-one-out scores equal those of a model trained without the document."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

import mnbcli
from mnbcli.features.tokenizer import TokenizerConfig, get_token_types
from mnbcli.model.count_matrix import IndexMapping, prune_vocabulary
from mnbcli.model.prior import resolve_log_prior
from mnbcli.model.term_weights import TermWeights
from mnbcli.training.bottom_k_sample import FULL_SAMPLE_LIMITS
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.leave_one_out import build_holdout_set, build_log_likelihood_function
from mnbcli.training.multiclass_design import build_design_matrix, compute_holdout_logits
from mnbcli.training.validation_set import build_validation_set
from tests import reference
from tests.helpers import load_samples
from tests.strategies import sample_lists, text_options
from tests.training.support import LARGE_SAMPLE_LIMITS, count_samples

# Two documents per class, so that a class remains when one of them is held out.
BASE_SAMPLES = [(f"d d e{index // 2} f{index}", label) for index, label in enumerate("xyzxyz")]


def prepare_holdout(samples, tokenizer_config, min_count=1):
    """Return the count matrix, the `HoldoutSet` and its texts, for `samples` of three classes."""
    part, texts_by_fingerprint = count_samples(samples, tokenizer_config)
    training_set = TrainingSet.merge_parts([part], LARGE_SAMPLE_LIMITS)
    counts, new_term_ids = prune_vocabulary(training_set.counts, min_count, None)
    mapping = IndexMapping(new_term_ids, np.arange(3))
    validation_set = build_validation_set(counts, training_set, mapping, FULL_SAMPLE_LIMITS)
    fingerprints = validation_set.documents.fingerprints
    texts = [texts_by_fingerprint[fingerprint] for fingerprint in fingerprints]
    return counts, build_holdout_set(counts, validation_set, min_count), texts


@given(sample_lists, text_options, st.sampled_from([0, 0.1, 1]), st.integers(1, 2))
def test_leave_one_out_equals_retraining(monkeypatch, extra_samples, options, alpha, min_count):
    # No Jaccard similarity reaches 2, so similar documents are not grouped.
    monkeypatch.setattr("mnbcli.training.near_duplicates._MIN_JACCARD_SIMILARITY", 2)
    samples = BASE_SAMPLES + extra_samples + extra_samples[:2]
    tokenizer_config = TokenizerConfig(
        max_ngram_size=options["ngrams"], is_binary=options["binary"]
    )
    counts, holdout, holdout_texts = prepare_holdout(samples, tokenizer_config, min_count)
    compute_log_likelihoods = build_log_likelihood_function(counts, holdout, max_elements=60)
    log_prior = resolve_log_prior("data", counts.classes, holdout.class_document_counts)
    joint_log_likelihoods = compute_log_likelihoods(alpha) + log_prior

    terms = {text: reference.count_terms(text, **options) for text, _ in samples}
    unigrams = {text: reference.count_terms(text, binary=options["binary"]) for text in terms}
    for holdout_text, logits in zip(holdout_texts, joint_log_likelihoods, strict=True):
        remaining = [(text, label) for text, label in samples if terms[text] != terms[holdout_text]]
        has_every_class = len({label for _, label in remaining}) == 3
        # The same words in another order are a near-duplicate, which is also held out.
        has_permutation = any(unigrams[text] == unigrams[holdout_text] for text, _ in remaining)
        if has_permutation or not has_every_class:
            continue
        retrained = mnbcli.train(remaining, alpha=alpha, min_count=min_count, **options)
        expected = mnbcli.predict(retrained, [holdout_text])
        if expected.statuses == ["ok"]:
            assert log_softmax(logits) == pytest.approx(expected.log_probs[0], abs=1e-9)


def test_tuned_leave_one_out_equals_forgetting_the_document():
    samples = load_samples()
    labels_by_text = dict(samples)
    model = mnbcli.train(samples, tune=True)
    # Term weights are not a function of the counts, so leave-one-out does not apply to them.
    weights = replace(model.weights, term_weights=TermWeights.create_empty(len(model.classes)))
    model = replace(model, weights=weights)
    counts, holdout, holdout_texts = prepare_holdout(samples, model.tokenizer_config)
    token_types = get_token_types(counts.terms, model.tokenizer_config.spec)

    # Documents that are scored together share their mean class sizes, so score one at a time.
    for index, text in enumerate(holdout_texts[:5]):
        document = holdout.slice_rows(index, index + 1)
        (logits,) = compute_holdout_logits(counts, document, token_types, weights)
        (design,) = build_design_matrix(counts, document, 1, token_types, model.alpha)
        design_logits = design @ weights.coefficients.ravel() + weights.bias
        assert log_softmax(design_logits) == pytest.approx(log_softmax(logits), abs=1e-3)

        reduced_model = mnbcli.forget(model, [(text, labels_by_text[text])])
        expected = mnbcli.predict(replace(reduced_model, weights=weights), [text])
        assert log_softmax(logits) == pytest.approx(expected.log_probs[0], abs=1e-3)
