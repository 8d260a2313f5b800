"""Scenarios with imbalanced, duplicated, scarce or out-of-distribution data.

"Estimate error" is the absolute difference between the estimated and the measured accuracy.
"""

import random
from collections import Counter
from string import ascii_lowercase

import numpy as np

from benchmarks.evaluation import compute_accuracy_overestimate, evaluate_model
from benchmarks.robustness.scenario import (
    MODEL_VARIANTS,
    Metric,
    tokenize_text,
    train_model,
    train_on_prefix,
)
from mnbcli.training.multiclass_trainer import ALPHA_SEARCH

RUSSIAN_TEMPLATES = [
    "Здравствуйте, я хотел бы перенести встречу на {} число следующего месяца",
    "Поезд отправляется с третьего пути через {} минут, не опаздывайте",
]
MINORITY_PERCENT = 2
MAJORITY_PERCENT = 100 - MINORITY_PERCENT


def measure_class_imbalance(dataset):
    """Train the most frequent class against the rest, subsampled to 2% of the training set.

    The test metrics are reweighted to the same class proportions.
    """
    [(minority_label, _)] = Counter(label for _, label in dataset.train_samples).most_common(1)
    minority_texts = [text for text, label in dataset.train_samples if label == minority_label]
    majority_texts = [text for text, label in dataset.train_samples if label != minority_label]
    imbalance_ratio = MAJORITY_PERCENT // MINORITY_PERCENT
    minority_texts = minority_texts[: len(majority_texts) // imbalance_ratio]
    majority_texts = majority_texts[: len(minority_texts) * imbalance_ratio]
    train_samples = [(text, "rare") for text in minority_texts]
    train_samples += [(text, "rest") for text in majority_texts]
    test_samples = [
        (text, "rare" if label == minority_label else "rest")
        for text, label in dataset.test_samples
    ]
    is_minority = np.array([label == "rare" for _, label in test_samples])

    def measure_f1_and_recall(**options):
        result = evaluate_model(train_model(train_samples, **options), test_samples)
        is_predicted_minority = result.predicted_labels == "rare"
        recall = is_predicted_minority[is_minority].mean()
        false_positive_rate = is_predicted_minority[~is_minority].mean()
        true_positives = np.array(
            [MINORITY_PERCENT * recall, MAJORITY_PERCENT * (1 - false_positive_rate)]
        )
        errors = MINORITY_PERCENT * (1 - recall) + MAJORITY_PERCENT * false_positive_rate
        macro_f1 = (2 * true_positives / (2 * true_positives + errors)).mean()
        return 100 * macro_f1, 100 * recall

    best_f1 = max(measure_f1_and_recall(alpha=alpha)[0] for alpha in ALPHA_SEARCH.grid)
    default_f1, default_recall = measure_f1_and_recall()
    tuned_f1, _ = measure_f1_and_recall(tune=True)
    _, uniform_recall = measure_f1_and_recall(prior="uniform")
    yield Metric("macro F1 loss vs best fixed α", best_f1 - default_f1, tolerance=2)
    yield Metric("macro F1 loss vs best fixed α, `--tune`", best_f1 - tuned_f1, tolerance=2)
    yield Metric("recall loss from `--prior uniform`", default_recall - uniform_recall, tolerance=0)


def measure_out_of_distribution(dataset):
    """Count confident predictions on the worst of three sets of out-of-distribution texts.

    The sets are Russian sentences with a number, 300 random words followed by one word of a test
    text, and a corpus in another script.
    """
    rng = random.Random(0)

    def generate_random_text(source_text):
        words = ["".join(rng.choices(ascii_lowercase, k=7)) for _ in range(300)]
        return " ".join([*words, *source_text.split()[:1]])[:2420]

    def measure_confident_rate(model, texts):
        result = evaluate_model(model, [(text, "") for text in texts])
        return ((result.statuses == "ok") & (result.confidences >= 0.9)).mean()

    text_sets = (
        [template.format(number) for template in RUSSIAN_TEMPLATES for number in range(1, 51)],
        [generate_random_text(text) for text, _ in dataset.test_samples[:200]],
        dataset.other_script_texts,
    )
    for variant, tune in MODEL_VARIANTS.items():
        model = train_model(dataset.train_samples, tune=tune)
        confident_rate = max(measure_confident_rate(model, texts) for texts in text_sets)
        yield Metric(f"{variant}: % `ok` with confidence ≥ 0.9", 100 * confident_rate, tolerance=1)
        unsure_rate = (evaluate_model(model, dataset.test_samples).statuses == "unsure").mean()
        yield Metric(
            f"{variant}: % of in-distribution rows `unsure`", 100 * unsure_rate, tolerance=0.5
        )


def measure_near_duplicates(dataset):
    """Train on copies that differ only in a ticket number, and test on held-out training rows."""
    rng = random.Random(0)
    classes = sorted({label for _, label in dataset.train_samples})

    def add_ticket_numbers(samples):
        return [(f"{text} Ticket {rng.randrange(10**6)}", label) for text, label in samples]

    def randomize_labels(samples):
        return [(text, rng.choice(classes)) for text, _ in samples]

    split_index = min(len(dataset.train_samples) // 2, 3000)
    source_samples = dataset.train_samples[:split_index]
    holdout_samples = dataset.train_samples[split_index:][:5000]
    cases = {
        "100 texts × 20": (source_samples[:100] * 20, holdout_samples),
        "random labels, each text twice": (
            randomize_labels(source_samples) * 2,
            randomize_labels(holdout_samples),
        ),
    }
    for case, (train_samples, test_samples) in cases.items():
        for variant, tune in MODEL_VARIANTS.items():
            model = train_model(add_ticket_numbers(train_samples), tune=tune)
            result = evaluate_model(model, add_ticket_numbers(test_samples))
            estimate_error = abs(100 * model.estimated_accuracy - result.accuracy)
            yield Metric(f"{case}, {variant}: estimate error", estimate_error, tolerance=8)
            yield Metric(f"{case}, {variant}: overconfidence", result.overconfidence, tolerance=8)


def measure_conflicting_labels(dataset):
    """Make half of the rows copies of one text, with random labels."""
    rng = random.Random(0)
    labels = [label for _, label in dataset.train_samples]

    def add_conflicting_samples(samples):
        return samples + [("Please see the attached file", rng.choice(labels)) for _ in samples]

    split_index = len(dataset.train_samples) // 2
    model = train_model(add_conflicting_samples(dataset.train_samples[:split_index]))
    result = evaluate_model(model, add_conflicting_samples(dataset.train_samples[split_index:]))
    estimate_error = abs(100 * model.estimated_accuracy - result.accuracy)
    yield Metric("estimate error", estimate_error, tolerance=5)


def measure_tiny_training_set(dataset):
    """Pool the confident predictions of ten models for each training set size."""
    for row_count, tune in ((4, True), (19, False), (30, False), (30, True)):
        is_correct = []
        for start in range(0, 300, 30):
            model, _ = train_on_prefix(dataset.train_samples[start:], row_count, tune=tune)
            result = evaluate_model(model, dataset.test_samples[:1000])
            is_confident = (result.confidences > 0.9) & (result.statuses == "ok")
            is_correct += result.is_correct[is_confident].tolist()
        error_rate = 100 * (1 - np.mean(is_correct)) if is_correct else 0
        case = f"{row_count} rows, tuned" if tune else f"{row_count} rows"
        yield Metric(f"{case}: error rate above confidence 0.9, %", error_rate, tolerance=20)


def measure_zipf_duplicates(dataset):
    """Draw 600 training rows and 1,000 test rows from 600 texts with Zipfian frequencies."""
    rng = random.Random(0)
    population = dataset.train_samples[:600]
    weights = [1 / rank for rank in range(1, len(population) + 1)]
    samples = rng.choices(population, weights, k=1600)
    for variant, tune in MODEL_VARIANTS.items():
        model = train_model(samples[:600], tune=tune)
        result = evaluate_model(model, samples[600:])
        estimate_error = abs(compute_accuracy_overestimate(model, result))
        yield Metric(f"{variant}: estimate error", estimate_error, tolerance=8)
        yield Metric(f"{variant}: calibration error", result.calibration_error, tolerance=8)


def measure_reply_threads(dataset):
    """Train on eight copies of 200 texts, each lengthened by 20% with random words."""
    rng = random.Random(0)
    words = [word for text, _ in dataset.train_samples[200:1000] for word in tokenize_text(text)]

    def generate_replies(samples):
        replies = []
        for text, label in samples:
            added_words = rng.choices(words, k=max(len(tokenize_text(text)) // 5, 1))
            replies.append((f"{text} {' '.join(added_words)}", label))
        return replies

    for variant, tune in MODEL_VARIANTS.items():
        model = train_model(generate_replies(dataset.train_samples[:200] * 8), tune=tune)
        result = evaluate_model(model, generate_replies(dataset.train_samples[200:][-3000:]))
        estimate_error = abs(compute_accuracy_overestimate(model, result))
        yield Metric(f"{variant}: estimate error", estimate_error, tolerance=8)


def measure_pseudo_labels(dataset):
    """Train on 150 labelled rows and up to 3,000 unlabelled rows."""
    labelled_samples = dataset.train_samples[:150]
    pool_samples = dataset.train_samples[150:3150]
    unlabelled_texts = [text for text, _ in pool_samples]
    for variant, tune in MODEL_VARIANTS.items():
        model = train_model(labelled_samples, tune=tune, unlabelled=unlabelled_texts)
        for subset, samples in (("pseudo-labelled", pool_samples), ("test", dataset.test_samples)):
            error = evaluate_model(model, samples).calibration_error
            yield Metric(f"{variant}: calibration error on {subset} rows", error, tolerance=8)


def measure_few_shot_classes(dataset):
    """Train on 500 synthetic classes of two documents each.

    A document has 3 of the 12 keywords of its class, and 8 of the 100 most frequent words.
    """
    rng = random.Random(0)
    word_counts = Counter(
        word for text, _ in dataset.train_samples[:3000] for word in tokenize_text(text.lower())
    )
    words = [word for word, _ in word_counts.most_common() if word.isalpha()]
    class_keywords = [rng.sample(words[100:3100], 12) for _ in range(500)]

    def generate_samples(samples_per_class):
        return [
            (" ".join(rng.sample(keywords, 3) + rng.sample(words[:100], 8)), f"class {class_index}")
            for _ in range(samples_per_class)
            for class_index, keywords in enumerate(class_keywords)
        ]

    train_samples = generate_samples(2)
    test_samples = generate_samples(4)
    accuracies = {}
    for variant, tune in MODEL_VARIANTS.items():
        model = train_model(train_samples, tune=tune)
        result = evaluate_model(model, test_samples)
        accuracies[variant] = result.accuracy
        estimate_error = abs(compute_accuracy_overestimate(model, result))
        yield Metric(f"{variant}: estimate error", estimate_error, tolerance=8)
    accuracy_loss = accuracies["untuned"] - accuracies["tuned"]
    yield Metric("accuracy loss from `--tune`", accuracy_loss, tolerance=1)
