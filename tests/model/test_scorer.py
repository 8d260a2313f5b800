"""The log-probabilities of single-label models, and their decomposition by term."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

import mnbcli
from mnbcli.model import scorer
from tests import reference
from tests.generated import generate_samples
from tests.helpers import load_samples
from tests.strategies import short_texts, text_options, training_sets, unicode_texts

ARTICLES = load_samples()
ARTICLE_TEXTS = [text for text, _ in ARTICLES]
TEST_TEXTS = [text for text, _ in load_samples("unseen.csv")]

alphas = st.sampled_from([0, 0.01, 1, 7.5])
unicode_sample_lists = st.lists(
    st.tuples(unicode_texts.filter(str.strip), st.sampled_from("xy")), max_size=4
)


def assert_explanation_matches_prediction(model, text):
    """Assert that the base scores and term contributions for `text` give its log-probabilities."""
    explanation = mnbcli.explain(model, text)
    prediction = mnbcli.predict(model, [text])[0]
    assert explanation[:4] == prediction
    if prediction.status == "ok":
        scores = [
            base_score + math.fsum(term.contributions[label] for term in explanation.words)
            for label, base_score in explanation.base.items()
        ]
        assert log_softmax(scores) == pytest.approx(list(prediction.log_probs.values()), abs=1e-9)


@given(
    training_sets,
    unicode_sample_lists,
    st.lists(short_texts | unicode_texts, max_size=5),
    alphas,
    text_options,
)
def test_log_probs_match_reference(samples, unicode_samples, texts, alpha, options):
    samples = [(text.replace("\0", "-"), label) for text, label in samples + unicode_samples]
    texts = texts + [text for text, _ in unicode_samples]
    model = mnbcli.train(samples, alpha=alpha, **options)
    log_priors = dict(zip(model.classes, model.log_prior, strict=True))
    for text, prediction in zip(texts, mnbcli.predict(model, texts), strict=True):
        expected = reference.compute_log_probs(samples, text, alpha, **options)
        assert prediction.status == ("no_evidence" if expected is None else "ok")
        assert prediction.log_probs == pytest.approx(expected or log_priors, abs=1e-9)


def test_log_probs_match_scikit_learn():
    vectorizer = CountVectorizer(token_pattern=r"\w+")
    labels = [label for _, label in ARTICLES]
    estimator = MultinomialNB().fit(vectorizer.fit_transform(ARTICLE_TEXTS), labels)
    expected = estimator.predict_log_proba(vectorizer.transform(TEST_TEXTS))
    predictions = mnbcli.predict(mnbcli.train(ARTICLES, alpha=1), TEST_TEXTS)
    assert predictions.log_probs == pytest.approx(expected, rel=1e-6, abs=1e-12)


@given(training_sets, short_texts | unicode_texts, alphas, text_options)
def test_explanation_matches_prediction_of_naive_bayes_model(samples, text, alpha, options):
    assert_explanation_matches_prediction(mnbcli.train(samples, alpha=alpha, **options), text)


@pytest.mark.parametrize("options", [{}, {"prior": "uniform", "binary": False, "ngrams": 1}])
def test_explanation_matches_prediction_of_tuned_model(options):
    model = mnbcli.train(ARTICLES[:-4], tune=True, **options)
    assert model.weights.is_tuned
    for text in TEST_TEXTS:
        assert_explanation_matches_prediction(model, text)


def test_log_probs_are_independent_of_cache_and_slice_size(monkeypatch):
    texts = [text * 3 for text in ARTICLE_TEXTS]
    expected = mnbcli.predict(mnbcli.train(ARTICLES, alpha=1), texts).log_probs
    monkeypatch.setattr(scorer, "_MAX_SLICE_ELEMENTS", 60)
    monkeypatch.setattr(scorer, "_MAX_CACHE_ELEMENTS", 90)
    # A model retains its scorer, so the reduced limits require a new model.
    log_probs = mnbcli.predict(mnbcli.train(ARTICLES, alpha=1), texts).log_probs
    assert log_probs == pytest.approx(expected, abs=1e-9)


def test_log_probs_are_independent_of_batch():
    model = mnbcli.train(ARTICLES)
    expected = [mnbcli.predict(model, [text]).log_probs[0] for text in ARTICLE_TEXTS]
    assert np.array_equal(mnbcli.predict(model, ARTICLE_TEXTS).log_probs, expected)


def test_ties_resolve_to_first_label_in_sort_order():
    """Token order must not break the tie through floating-point rounding."""
    model = mnbcli.train([("p q q r r r", "b"), ("r q q p p p", "a")], alpha=0.3)
    tokens = ["p", "q", "r"] * 7
    texts = [" ".join(random.Random(seed).sample(tokens, len(tokens))) for seed in range(50)]
    assert set(mnbcli.predict(model, texts).labels) == {"a"}


@pytest.mark.parametrize(
    ("samples", "options", "text", "expected_label"),
    [
        ([("我要退款", "billing"), ("无法登录", "tech")], {}, "请给我退款", "billing"),
        ([("plan A", "a"), ("plan B", "b")], {}, "plan B", "b"),
        ([("refund", "a"), ("crash", "b")], {"alpha": 0}, "refund crash", None),
        ([("refund", "a"), ("...", "b")], {"alpha": 0}, "refund", "a"),
        (
            [("refund please", "billing")] * 99 + [("lawsuit please", "legal")],
            {"prior": "uniform"},
            "lawsuit",
            "legal",
        ),
    ],
    ids=["unsegmented", "single-letter", "zero-likelihood", "class-without-terms", "rare-class"],
)
def test_predict_returns_expected_label_without_nan(samples, options, text, expected_label):
    prediction = mnbcli.predict(mnbcli.train(samples, **options), [text])[0]
    assert prediction.label == expected_label
    assert not any(map(math.isnan, [prediction.confidence, *prediction.log_probs.values()]))


def test_out_of_vocabulary_tokens_lower_confidence_but_not_log_probs():
    model = mnbcli.train(ARTICLES)
    with_oov, without_oov = mnbcli.predict(model, ["crash zzz qqq", "crash"])
    assert with_oov.log_probs == without_oov.log_probs
    assert with_oov.confidence < without_oov.confidence
    assert mnbcli.explain(model, "crash zzz qqq").unknown_words == ["qqq", "zzz"]


def test_single_text_calls_match_one_batch_while_weights_are_prefetched(monkeypatch):
    monkeypatch.setattr("mnbcli.model.scorer._MAX_FILL_ELEMENTS", 200)
    samples = generate_samples(200)
    texts = [text for text, _ in generate_samples(100, seed=1)]
    expected = list(mnbcli.predict(mnbcli.train(samples), texts))
    model = mnbcli.train(samples)
    assert [mnbcli.predict(model, [text])[0] for text in texts] == expected
