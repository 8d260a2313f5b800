"""The attribution of a tuned model's log odds to the words of a document."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mnbcli
from mnbcli.analysis.attribution import Attribution
from tests.helpers import load_samples

WORDS = [
    "team",
    "teams",
    "teammate",
    "school",
    "schooling",
    "the",
    "of",
    "Goal!",
    "退款",
    "zzz",
    "é",
]


@pytest.fixture(scope="module")
def tuned_model():
    """Return a tuned model whose vocabulary includes character n-grams and non-ASCII tokens."""
    non_ascii_samples = [("退款 the teams", "news"), ("退款了 é", "sports")]
    model = mnbcli.train(load_samples() + non_ascii_samples, tune=True)
    assert model.weights.is_tuned
    assert model.tokenizer_config.has_char_ngrams
    return model


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=12).map(" ".join))
def test_word_contributions_sum_to_change_in_log_odds(tuned_model, suffix):
    text = f"the school team {suffix}"
    tokenizer_spec = tuned_model.tokenizer_config.spec
    explanation = mnbcli.explain(tuned_model, text)

    attribution = Attribution.from_explanation(explanation, tokenizer_spec)

    total = math.fsum(entry.log_odds_contribution for entry in attribution.terms)
    expected_total = math.fsum(map(explanation.pull, explanation.words))
    assert total == pytest.approx(expected_total, abs=1e-9)
    if label := explanation.label:
        base_log_odds = explanation.base[label] - explanation.base[explanation.runner_up]
        log_odds = explanation.log_probs[label] - explanation.log_probs[explanation.runner_up]
        assert base_log_odds + total == pytest.approx(log_odds, abs=1e-9)

    normalized_text = text.lower().replace("!", " !").replace("é", "e")
    assert all(entry.term in normalized_text for entry in attribution.terms)
    assert set(attribution.oov_tokens) <= {"zzz", "!"}

    segment_contributions = attribution.compute_segment_contributions(text.split(), tokenizer_spec)
    assert math.fsum(segment_contributions) == pytest.approx(total, abs=1e-9)
