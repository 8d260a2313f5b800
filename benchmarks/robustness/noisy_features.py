"""Scenarios that add numbers, URLs and feature columns, informative or not, to the texts."""

import random
import re
import uuid

import numpy as np

import mnbcli
from benchmarks.evaluation import evaluate_model
from benchmarks.robustness.scenario import MODEL_VARIANTS, Metric, tokenize_text, train_model

UNSEEN_SUFFIXES = {
    "a timestamp": "2026-03-14 09:26:53",
    "a URL": "https://www.example.com/shop/offers/item?id=48213&ref=free-mobile-150&page=2",
}


def add_log_prefixes(samples, rng):
    """Return `samples` with a random timestamp, IP address and UUID before each text."""
    prefixed_samples = []
    for text, label in samples:
        day, hour, minute, second = (rng.randrange(1, stop) for stop in (29, 24, 60, 60))
        timestamp = f"2026-03-{day:02}T{hour:02}:{minute:02}:{second:02}Z"
        ip_address = ".".join(str(rng.randrange(256)) for _ in range(4))
        request_id = uuid.UUID(int=rng.getrandbits(128), version=4)
        prefixed_samples.append((f"{timestamp} {ip_address} {request_id} {text}", label))
    return prefixed_samples


def measure_log_prefix(dataset):
    """Compare a model of texts that have log prefixes with a model of the original texts."""
    rng = random.Random(0)
    train_samples = dataset.train_samples[:5000]
    clean_model = train_model(train_samples)
    noisy_model = train_model(add_log_prefixes(train_samples, rng))
    clean_result = evaluate_model(clean_model, dataset.test_samples)
    noisy_result = evaluate_model(noisy_model, add_log_prefixes(dataset.test_samples, rng))
    yield Metric("accuracy loss", clean_result.accuracy - noisy_result.accuracy, tolerance=2)
    vocabulary_growth = noisy_model.vocabulary_size / clean_model.vocabulary_size - 1
    yield Metric("vocabulary growth, %", 100 * vocabulary_growth, tolerance=100)


def measure_unseen_suffix(dataset):
    """Append a timestamp or a long URL to the test texts, but not to the training texts."""
    model = train_model(dataset.train_samples[:5000])
    clean_accuracy = evaluate_model(model, dataset.test_samples).accuracy
    for description, suffix in UNSEEN_SUFFIXES.items():
        test_samples = [(f"{text} {suffix}", label) for text, label in dataset.test_samples]
        accuracy_loss = clean_accuracy - evaluate_model(model, test_samples).accuracy
        yield Metric(f"accuracy loss from {description}", accuracy_loss, tolerance=2.5)


def remove_numeric_tokens(samples):
    """Return `samples` without the whitespace-delimited tokens that contain a digit."""
    return [(re.sub(r"\S*\d\S*", "", text), label) for text, label in samples]


def measure_bank_transactions(dataset):
    """Classify synthetic transactions, with and without their numbers.

    A transaction has a date, one of 400 payees, a store number, a town, a reference and an amount.
    Only the payee determines the class.
    """
    rng = random.Random(0)
    tokens = {token for text, _ in dataset.train_samples[:2000] for token in tokenize_text(text)}
    words = sorted(filter(str.isalpha, tokens))
    payees = [(" ".join(rng.sample(words, 2)), f"c{rng.randrange(12)}") for _ in range(400)]
    payee_weights = [rank**-0.8 for rank in range(1, len(payees) + 1)]
    towns = rng.sample(words, 40)

    def generate_transactions(sample_count):
        samples = []
        for payee, label in rng.choices(payees, payee_weights, k=sample_count):
            date = f"{rng.randint(1, 28):02}/{rng.randint(1, 12):02}"
            store_number = rng.randrange(10**4)
            town = rng.choice(towns)
            reference = f"{rng.getrandbits(32):08x}"
            amount = f"{rng.uniform(1, 300):.2f}"
            samples.append((f"{date} {payee} #{store_number} {town} {reference} {amount}", label))
        return samples

    train_samples = generate_transactions(3000)
    test_samples = generate_transactions(2000)
    for variant, tune in MODEL_VARIANTS.items():
        clean_model = train_model(remove_numeric_tokens(train_samples), tune=tune)
        clean_result = evaluate_model(clean_model, remove_numeric_tokens(test_samples))
        result = evaluate_model(train_model(train_samples, tune=tune), test_samples)
        accuracy_loss = clean_result.accuracy - result.accuracy
        yield Metric(
            f"{variant}: accuracy loss vs text without numbers", accuracy_loss, tolerance=2
        )


def add_feature_columns(samples, classes, seed):
    """Return `samples` as records with four synthetic feature columns.

    `channel` names the label with probability 0.6, and a random class otherwise. `amount` is
    log-normal with a mean that depends on the class. `shop` and `clerk` are noise.
    """
    rng = random.Random(seed)
    log_amount_means = np.random.default_rng(0).normal(4, 1, len(classes))
    return [
        {
            "text": text,
            "channel": f"via {label if rng.random() < 0.6 else rng.choice(classes)}",
            "amount": f"{rng.lognormvariate(log_amount_means[classes.index(label)], 0.7):.2f}",
            "shop": f"s{rng.randrange(8)}",
            "clerk": f"k{rng.randrange(300)}",
            "label": label,
        }
        for text, label in samples
    ]


def measure_svm_accuracy(train_table, test_table):
    """Return the accuracy of LinearSVC on TF-IDF, one-hot categories and deciles of `amount`."""
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder
    from sklearn.svm import LinearSVC

    transformer = make_column_transformer(
        (TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), "text"),
        (OneHotEncoder(handle_unknown="ignore"), ["channel", "shop", "clerk"]),
        (KBinsDiscretizer(10), ["amount"]),
    )
    pipeline = make_pipeline(transformer, LinearSVC())
    pipeline.fit(train_table.astype({"amount": float}), train_table["label"])
    return 100 * pipeline.score(test_table.astype({"amount": float}), test_table["label"])


def measure_feature_columns(dataset):
    """Compare tuned models that use `--feature-column` with an SVM, and with the text alone."""
    import pandas as pd

    classes = sorted({label for _, label in dataset.train_samples + dataset.test_samples})
    train_table = pd.DataFrame(add_feature_columns(dataset.train_samples[:6000], classes, seed=0))
    test_table = pd.DataFrame(add_feature_columns(dataset.test_samples[:3000], classes, seed=1))

    def measure_accuracy(*feature_columns):
        model = train_model(
            train_table, tune=True, text_column="text", feature_column=feature_columns
        )
        class_indices = mnbcli.predict(model, test_table, jobs=1).log_probs.argmax(axis=1)
        return 100 * np.mean(np.array(model.classes)[class_indices] == test_table["label"])

    svm_accuracy = measure_svm_accuracy(train_table, test_table)
    accuracy_loss = svm_accuracy - measure_accuracy("channel", "amount", "shop", "clerk")
    yield Metric("accuracy loss vs SVM baseline", accuracy_loss, tolerance=0)
    accuracy_loss = measure_accuracy() - measure_accuracy("shop", "clerk")
    yield Metric("accuracy loss from noise columns", accuracy_loss, tolerance=0.3)
