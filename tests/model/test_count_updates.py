"""`update`, `forget` and `merge`, which add and subtract a model's counts."""

from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mnbcli
from mnbcli import MnbError
from tests.helpers import get_class_document_counts, get_model_state, load_samples
from tests.strategies import sample_lists, short_texts, text_options, training_sets

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ARTICLES = load_samples()
TICKETS = [("app crash today", "tech"), ("refund please", "billing"), ("app slow", "tech")]

operation_lists = st.lists(
    st.tuples(st.sampled_from(["update", "merge", "forget"]), sample_lists), max_size=5
)


@cache
def train_ticket_model():
    """Return the model of `TICKETS` with default options."""
    return mnbcli.train(TICKETS)


@given(training_sets, operation_lists, text_options, short_texts, st.randoms(use_true_random=True))
def test_any_sequence_of_operations_equals_retraining(samples, operations, options, text, rng):
    options = {"alpha": 0.5, **options}
    model = mnbcli.train(samples, **options)
    # The first two samples are never forgotten, so the model always has two classes.
    permanent_samples = samples[:2]
    removable_samples = samples[2:]
    for operation, batch in operations:
        if operation == "forget":
            rng.shuffle(removable_samples)
            removed_samples = removable_samples[: len(batch)]
            removable_samples = removable_samples[len(batch) :]
            if removed_samples:
                model = mnbcli.forget(model, removed_samples)
            continue
        added_samples = [*batch, ("new", "w"), ("a", "x")]
        removable_samples += added_samples
        if operation == "update":
            model = mnbcli.update(model, added_samples)
        else:
            models = [model, mnbcli.train(added_samples, **options)]
            model = mnbcli.merge(*rng.sample(models, 2))

    expected_model = mnbcli.train(permanent_samples + removable_samples, **options)
    assert get_model_state(model) == get_model_state(expected_model)
    expected_log_probs = mnbcli.predict(expected_model, [text])[0].log_probs
    assert mnbcli.predict(model, [text])[0].log_probs == expected_log_probs


def test_update_adds_and_forget_removes_terms_and_classes():
    model = train_ticket_model()
    new_samples = [("subpoena", "legal")]
    updated_model = mnbcli.update(model, new_samples)
    assert get_model_state(updated_model) == get_model_state(mnbcli.train(TICKETS + new_samples))
    assert get_model_state(mnbcli.forget(updated_model, new_samples)) == get_model_state(model)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([("app crash", "tech")], "not trained on 'app crash' as 'tech'"),
        ([("app slow", "billing")], "not trained on"),
        ([("app slow", "tech")] * 2, "more times than the model counted"),
        ([("refund please", "billing")], "fewer than 2 classes"),
    ],
)
def test_forget_rejects_invalid_subtraction(samples, message):
    model = train_ticket_model()
    with pytest.raises(MnbError, match=message):
        mnbcli.forget(model, samples)


def test_class_name_keeps_its_original_case():
    model = train_ticket_model()
    updated_model = mnbcli.update(model, [("a", "TECH")] * 5)
    assert get_class_document_counts(updated_model) == {"billing": 1, "tech": 7}
    uppercase_model = mnbcli.train([("a", "TECH"), ("b", "legal")])
    assert mnbcli.merge(uppercase_model, model).classes == ("billing", "legal", "tech")


@pytest.mark.parametrize("tune", [False, True])
def test_forget_clears_estimate_and_calibration_only_after_large_removal(tune):
    model = mnbcli.train(ARTICLES, tune=tune)
    reduced_model = mnbcli.forget(model, ARTICLES[:3])
    assert model.quality_estimate
    assert reduced_model.quality_estimate == model.quality_estimate
    assert (reduced_model.alpha, reduced_model.calibrator) == (model.alpha, model.calibrator)

    halved_model = mnbcli.forget(model, ARTICLES[:30])
    assert halved_model.quality_estimate is None
    assert not halved_model.calibrator.is_fitted


def test_merge_uses_alpha_and_calibrator_of_largest_model():
    small_model = mnbcli.train(TICKETS, alpha=3)
    large_model = mnbcli.train(ARTICLES, alpha=0.2)
    merged_model = mnbcli.merge(small_model, large_model)
    assert (merged_model.alpha, merged_model.calibrator) == (0.2, large_model.calibrator)


def test_explicit_prior_allows_removing_but_not_adding_classes():
    model = mnbcli.train(ARTICLES, prior={"news": 0.5, "sports": 0.25, "education": 0.25})
    with pytest.raises(MnbError, match="new class 'legal'"):
        mnbcli.update(model, [("subpoena", "legal")])
    news_samples = [(text, label) for text, label in ARTICLES if label == "news"]
    reduced_model = mnbcli.forget(model, news_samples)
    assert mnbcli.predict(reduced_model, ["the team won"]).labels == ["sports"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_count": 2}, "pruned"),
        ({"max_words": 5}, "pruned"),
        ({"tune": True}, "tuned"),
        ({"ngrams": 2}, "in ngrams"),
        ({"binary": True, "stop_words": ["a"]}, "binary, stop_words"),
        ({"exact_labels": True}, "exact_labels"),
    ],
)
def test_merge_rejects_incompatible_model(options, message):
    models = train_ticket_model(), mnbcli.train(ARTICLES, **options)
    with pytest.raises(MnbError, match=message):
        mnbcli.merge(*models)


@pytest.mark.parametrize("operation", [mnbcli.update, mnbcli.forget], ids=["update", "forget"])
def test_update_and_forget_reject_pruned_model(operation):
    model = mnbcli.train(TICKETS, min_count=2)
    with pytest.raises(MnbError, match="pruned"):
        operation(model, TICKETS[:1])


def test_update_warns_about_documents_already_in_model():
    with pytest.warns(UserWarning, match="already trained on"):
        mnbcli.update(train_ticket_model(), TICKETS[:2])
