"""Exact duplicates and near-duplicates do not bias the estimated accuracy or the confidence."""

import random
from collections import Counter
from string import ascii_lowercase

import pytest

import mnbcli
from tests.generated import (
    SYNTHETIC_WORDS,
    compute_accuracy,
    compute_overconfidence,
    evaluate_predictions,
    generate_samples,
)
from tests.training.support import (
    allow_untuned_fallback,
    generate_overlapping_samples,
    parametrize_tune,
)

pytestmark = allow_untuned_fallback


def append_ticket_numbers(samples, seed=0):
    """Return `samples` with a random ticket number after each text."""
    rng = random.Random(seed)
    return [(f"{text} ticket {rng.randrange(10**6)}", label) for text, label in samples]


def append_signatures(samples, seed=0):
    """Return `samples` with one of 50 rare words after each text."""
    rng = random.Random(seed)
    return [(f"{text} {rng.choice(SYNTHETIC_WORDS[-50:])}", label) for text, label in samples]


def append_replies(samples, rng):
    """Return `samples` with eight random words after each text."""
    return [
        (f"{text} {' '.join(rng.sample(SYNTHETIC_WORDS, 8))}", label) for text, label in samples
    ]


def add_conflicting_duplicates(samples):
    """Return `samples`, followed by one constant text with each of their labels."""
    return samples + [("Please see the attached file", label) for _, label in samples]


def test_exact_duplicates_do_not_change_the_quality_estimate():
    samples = generate_overlapping_samples(300, seed=3)
    expected = mnbcli.train(samples, alpha=1).quality_estimate
    # Scaling both the counts and alpha by 5 leaves the probabilities unchanged.
    assert mnbcli.train(samples * 5, alpha=5).quality_estimate == expected


@parametrize_tune
@pytest.mark.parametrize("perturb_samples", [append_ticket_numbers, append_signatures])
def test_near_duplicates_do_not_inflate_estimated_accuracy(tune, perturb_samples):
    samples = perturb_samples(generate_samples(300, words_per_document=20) * 10)
    test_samples = perturb_samples(generate_samples(3000, seed=99, words_per_document=20), seed=1)
    model = mnbcli.train(samples, tune=tune)
    accuracy = compute_accuracy(model, test_samples)
    assert model.estimated_accuracy == pytest.approx(accuracy, abs=0.08)
    assert abs(compute_overconfidence(model, test_samples)) < 0.08


@pytest.mark.parametrize(
    ("text_count", "copy_count", "perturb_samples"),
    [(6000, 2, append_ticket_numbers), (500, 40, append_signatures)],
)
def test_near_duplicates_outside_the_validation_sample_do_not_inflate_estimated_accuracy(
    text_count, copy_count, perturb_samples
):
    """The texts are independent of the three labels, so the true accuracy is 1/3."""
    options = {"signal_probability": 0, "words_per_document": 20}
    samples = perturb_samples(generate_samples(text_count, **options) * copy_count)
    test_samples = perturb_samples(generate_samples(2000, seed=99, **options), seed=1)
    model = mnbcli.train(samples)
    assert model.estimated_accuracy < 1 / 3 + 0.08
    assert compute_overconfidence(model, test_samples) < 0.08


@parametrize_tune
def test_reply_threads_do_not_inflate_estimated_accuracy(tune):
    rng = random.Random(0)
    options = {"signal_probability": 0.1, "words_per_document": 35}
    samples = append_replies(generate_samples(200, **options) * 8, rng)
    test_samples = append_replies(generate_samples(2000, seed=99, **options), rng)
    model = mnbcli.train(samples, tune=tune)
    accuracy = compute_accuracy(model, test_samples)
    assert model.estimated_accuracy == pytest.approx(accuracy, abs=0.08)


def test_shared_footer_does_not_make_documents_near_duplicates():
    footer = " ".join(SYNTHETIC_WORDS[-80:])
    model = mnbcli.train([(f"{text} {footer}", label) for text, label in generate_samples(500)])
    assert model.quality_estimate.sample_count == 500


def test_conflicting_duplicates_are_weighted_by_row_count():
    samples = add_conflicting_duplicates(generate_samples(1000, signal_probability=0.5))
    with pytest.warns(
        UserWarning, match="1,000 rows of 2,000 have a text that also occurs with another label"
    ):
        model = mnbcli.train(samples)
    test_samples = generate_samples(3000, seed=99, signal_probability=0.5)
    accuracy = compute_accuracy(model, add_conflicting_duplicates(test_samples))
    assert model.estimated_accuracy == pytest.approx(accuracy, abs=0.05)
    assert accuracy < 0.7


@parametrize_tune
def test_heavy_tailed_duplicates_are_estimated_separately_from_novel_texts(tune):
    """Payees have random labels and Zipf frequencies, so only a duplicate is predictable."""
    rng = random.Random(0)
    payees = []
    for _ in range(60):
        name = "".join(rng.choices(ascii_lowercase, k=7))
        suffix = rng.choice(["Store", "Ltd", "Market", "Online"])
        payees.append((f"{name} {suffix}", f"c{rng.randrange(6)}"))
    zipf_weights = [rank**-1.3 for rank in range(1, 61)]
    samples = rng.choices(payees, zipf_weights, k=300)
    test_samples = rng.choices(payees, zipf_weights, k=1000)

    model = mnbcli.train(samples, tune=tune)
    accuracy = compute_accuracy(model, test_samples)
    assert model.estimated_accuracy == pytest.approx(accuracy, abs=0.08)
    assert model.quality_estimate.duplicate_accuracy > 0.9
    assert model.quality_estimate.novel_accuracy < 0.5

    frequent_samples = [sample for sample, count in Counter(samples).items() if count > 2]
    is_correct, predictions = evaluate_predictions(model, frequent_samples)
    min_confidence = predictions.confidences.min()
    assert is_correct.all()
    assert min_confidence > 0.8
    assert mnbcli.predict(model, ["Zorblax Store"]).confidences[0] < min_confidence
