"""Training with `tune=True`, and the selection between the tuned and the untuned model."""

import random

import pytest

import mnbcli
from mnbcli.model.validation_stats import QualityEstimate
from mnbcli.training.fit import should_prefer_untuned
from tests.generated import SYNTHETIC_WORDS, compute_accuracy
from tests.helpers import load_samples


def generate_correlated_samples(sample_count, seed):
    """Return samples with one 97% accurate word, and ten copies of a 70% accurate feature."""
    rng = random.Random(seed)
    samples = []
    for _ in range(sample_count):
        label, wrong_label = rng.sample("ab", 2)
        weak_signal = label if rng.random() < 0.7 else wrong_label
        strong_signal = label if rng.random() < 0.97 else wrong_label
        words = [f"sign{strong_signal}"]
        words += [f"echo{weak_signal}{letter}" for letter in "klmnopqrst"]
        words += [rng.choice(SYNTHETIC_WORDS[:300]) for _ in range(5)]
        samples.append((" ".join(rng.sample(words, len(words))), label))
    return samples


def generate_unsegmented_samples():
    """Return (texts, labels) of CJK words without spaces. Most character bigrams occur once."""
    rng = random.Random(1)

    def generate_words(word_count):
        return [
            "".join(chr(rng.randint(0x4E00, 0x5200)) for _ in range(2)) for _ in range(word_count)
        ]

    keywords_by_label = {}
    for _ in range(150):
        label, *keywords = generate_words(9)
        keywords_by_label[label] = keywords
    common_words = generate_words(200)
    labels = [label for label in keywords_by_label for _ in range(6)]
    texts = [
        "".join(rng.sample(keywords_by_label[label], 2) + rng.sample(common_words, 18))
        for label in labels
    ]
    return texts, labels


def test_tuned_model_outperforms_untuned_on_correlated_features():
    samples = generate_correlated_samples(1500, seed=0)
    test_samples = generate_correlated_samples(1000, seed=1)
    assert compute_accuracy(mnbcli.train(samples), test_samples) < 0.8
    assert compute_accuracy(mnbcli.train(samples, tune=True), test_samples) > 0.93


@pytest.mark.parametrize("multi_label", [False, True])
def test_tuned_model_has_high_training_accuracy(multi_label):
    texts, labels = generate_unsegmented_samples()
    if multi_label:
        labels = [[label] for label in labels]
    model = mnbcli.train(texts, labels, tune=True, multi_label=multi_label)
    predicted_labels = mnbcli.predict(model, texts).labels
    correct_count = sum(
        predicted == expected for predicted, expected in zip(predicted_labels, labels, strict=True)
    )
    assert model.weights.is_tuned
    assert correct_count > 0.98 * len(labels)


@pytest.mark.parametrize("common_word_count", [20, 100])
def test_tuning_helps_with_500_few_shot_classes(common_word_count):
    rng = random.Random(0)
    common_words = SYNTHETIC_WORDS[:common_word_count]
    keywords_by_class = [rng.sample(SYNTHETIC_WORDS[100:], 12) for _ in range(500)]

    def generate_few_shot_samples(samples_per_class):
        samples = []
        for _ in range(samples_per_class):
            for class_index, keywords in enumerate(keywords_by_class):
                words = rng.sample(keywords, 3) + rng.choices(common_words, k=8)
                samples.append((" ".join(words), f"c{class_index}"))
        return samples

    training_samples = generate_few_shot_samples(2)
    test_samples = generate_few_shot_samples(5)
    tuned_model = mnbcli.train(training_samples, tune=True)
    tuned_accuracy = compute_accuracy(tuned_model, test_samples)
    assert tuned_model.estimated_accuracy == pytest.approx(tuned_accuracy, abs=0.08)
    assert tuned_accuracy > compute_accuracy(mnbcli.train(training_samples), test_samples)


def test_tuning_preserves_explicit_options():
    options = {"alpha": 0.5, "ngrams": 1, "binary": False, "stop_words": ["the"], "max_words": 900}
    model = mnbcli.train(load_samples(), tune=True, **options)
    assert model.alpha == 0.5
    assert model.vocabulary_size == 900
    assert model.tokenizer_config.max_ngram_size == 1
    assert not model.tokenizer_config.is_binary
    assert model.tokenizer_config.stop_words == ("the",)


def test_terms_of_a_text_are_independent_of_the_other_texts(tiny_blocks):
    """Only a short text has trigrams and character n-grams, whatever the size of the input."""
    short_text = "refund my order"
    long_text = " ".join(f"word{index}" for index in range(70))
    samples = [(short_text, "a"), (long_text, "b")]
    small_input_terms = set(mnbcli.train(samples, tune=True).counts.terms.to_list())
    large_input_terms = set(mnbcli.train(samples * 500, tune=True).counts.terms.to_list())
    assert small_input_terms == large_input_terms
    assert small_input_terms > {short_text, "~efun", "word1 word2"}
    assert small_input_terms.isdisjoint({"word1 word2 word3", "~word"})


def test_train_returns_untuned_model_if_tuning_is_worse():
    """Only term frequency separates the classes, and tuning uses binary counts."""
    rng = random.Random(0)
    samples = []
    for label, other_label in [("up", "down"), ("down", "up")] * 200:
        words = [label] * 9 + [other_label] * 7 + rng.sample(SYNTHETIC_WORDS, 40)
        samples.append((" ".join(rng.sample(words, len(words))), label))

    with pytest.warns(UserWarning, match="so the model is plain Naive Bayes"):
        model = mnbcli.train(samples, tune=True, alpha=1000)
    assert not model.weights.is_tuned
    assert model.estimated_accuracy > 0.95


def test_tuning_on_few_samples_per_class_must_be_significantly_better():
    model = mnbcli.train([(f"w{index}", f"c{index % 100}") for index in range(4000)])
    untuned = QualityEstimate(accuracy=0.80, sample_count=1000, macro_f1=0.3)
    slightly_better = untuned._replace(accuracy=0.81, sample_count=300)
    significantly_better = untuned._replace(accuracy=0.85, sample_count=300)
    slightly_worse_on_large_sample = untuned._replace(accuracy=0.79, sample_count=2000)
    assert should_prefer_untuned(model, slightly_better, untuned)
    assert not should_prefer_untuned(model, significantly_better, untuned)
    assert not should_prefer_untuned(model, slightly_worse_on_large_sample, untuned)
