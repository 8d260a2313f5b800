"""Scenarios for `report`: prevalence estimates, their intervals, change detection and the gate."""

from collections import Counter
from itertools import product
from statistics import mean

import numpy as np

import mnbcli
from benchmarks.robustness.scenario import MODEL_VARIANTS, Metric, train_model
from mnbcli.utils.errors import MnbError

BATCH_SIZE = 2_000
# Tolerances for the total variation distance, by (training rows, whether the batch is shifted).
DISTANCE_TOLERANCES = {(3000, False): 2.5, (3000, True): 3.5, (300, False): 6, (300, True): 13}


def estimate_prevalence(model, samples, reference_samples=()):
    """Return the per-class estimates of `report`, compared with any `reference_samples`."""
    texts = [text for text, _ in samples]
    reference_texts = [text for text, _ in reference_samples] if reference_samples else None
    return mnbcli.report(model, texts, against=reference_texts, jobs=1).classes


def draw_batch(samples, class_weights, rng):
    """Draw `BATCH_SIZE` of `samples` with replacement, weighted by `class_weights[label]`."""
    weights = np.array([class_weights[label] for _, label in samples], float)
    indices = rng.choice(len(samples), BATCH_SIZE, p=weights / weights.sum())
    return [samples[index] for index in indices]


def measure_prevalence_errors(model, test_samples, is_shifted):
    """Return the mean errors of `report` on five batches, in percent.

    They are the total variation distance between the estimated and the true class proportions,
    that distance for classify-and-count, and the miss rate of the intervals. If `is_shifted`, the
    weight of each class is standard log-normal.
    """
    classes = sorted({label for _, label in test_samples})
    distances = []
    count_distances = []
    interval_misses = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        # The weights are drawn in both cases, so that the batch uses the same generator state.
        log_weights = rng.normal(size=len(classes))
        weights = np.exp(log_weights) if is_shifted else np.ones(len(classes))
        batch = draw_batch(test_samples, dict(zip(classes, weights, strict=True)), rng)
        label_counts = Counter(label for _, label in batch)
        overlaps = []
        count_overlaps = []
        for estimate in estimate_prevalence(model, batch):
            true_proportion = label_counts[estimate.label] / BATCH_SIZE
            overlaps.append(min(estimate.share, true_proportion))
            count_overlaps.append(min(estimate.answers / BATCH_SIZE, true_proportion))
            interval_misses.append(not estimate.low <= true_proportion <= estimate.high)
        distances.append(1 - sum(overlaps))
        count_distances.append(1 - sum(count_overlaps))
    return 100 * mean(distances), 100 * mean(count_distances), 100 * mean(interval_misses)


def measure_prevalence_estimation(dataset):
    """Estimate class proportions with and without label shift, for two training set sizes."""
    for (variant, tune), row_count in product(MODEL_VARIANTS.items(), (3000, 300)):
        model = train_model(dataset.train_samples[:row_count], tune=tune)
        for is_shifted in (False, True):
            distance, count_distance, miss_rate = measure_prevalence_errors(
                model, dataset.test_samples, is_shifted
            )
            case = f"{variant}, {row_count:,} rows"
            if is_shifted:
                case += ", shifted"
            tolerance = DISTANCE_TOLERANCES[row_count, is_shifted]
            yield Metric(f"{case}: total variation distance, %", distance, tolerance)
            yield Metric(f"{case}: classify-and-count distance, %", count_distance, tolerance)
            yield Metric(f"{case}: 90% interval miss rate, %", miss_rate, tolerance=15)


def measure_change_detection(dataset):
    """Compare ten pairs of random halves, and ten pairs in which a class grows from 5% to 10%.

    The growing class cycles through the ten most frequent classes.
    """
    samples = dataset.test_samples
    model = train_model(dataset.train_samples[:3000], tune=True)
    rng = np.random.default_rng(0)
    label_counts = Counter(label for _, label in samples)
    frequent_labels = [label for label, _ in label_counts.most_common(10)]

    def draw_with_proportion(label, proportion):
        odds_against = (label_counts.total() - label_counts[label]) / label_counts[label]
        class_weights = dict.fromkeys(label_counts, 1)
        class_weights[label] = odds_against * proportion / (1 - proportion)
        return draw_batch(samples, class_weights, rng)

    false_positives = []
    false_negatives = []
    for repetition in range(10):
        batch = [samples[index] for index in rng.permutation(len(samples))[: 2 * BATCH_SIZE]]
        estimates = estimate_prevalence(model, batch[::2], batch[1::2])
        false_positives.append(any(estimate.changed for estimate in estimates))

        label = frequent_labels[repetition % len(frequent_labels)]
        reference_batch = draw_with_proportion(label, 0.05)
        current_batch = draw_with_proportion(label, 0.1)
        estimates = estimate_prevalence(model, current_batch, reference_batch)
        is_detected = any(estimate.changed for estimate in estimates if estimate.label == label)
        false_negatives.append(not is_detected)
    false_positive_rate = 100 * mean(false_positives)
    miss_rate = 100 * mean(false_negatives)
    yield Metric("false positive rate on random halves, %", false_positive_rate, tolerance=10)
    yield Metric("miss rate for a doubling from 5%, %", miss_rate, tolerance=10)


def measure_accuracy_gate(dataset):
    """Set `min_accuracy` ten points below the estimated accuracy. Each metric is 0 or 1."""
    model = train_model(dataset.train_samples, tune=True)

    def passes_gate(texts):
        try:
            mnbcli.report(model, texts, min_accuracy=model.estimated_accuracy - 0.1, jobs=1)
        except MnbError:
            return False
        return True

    test_texts = [text for text, _ in dataset.test_samples]
    failures = {
        "fails on in-distribution data (1 = yes)": not passes_gate(test_texts),
        "passes on another corpus": passes_gate(dataset.other_english_texts),
        "passes on a corpus in another script": passes_gate(dataset.other_script_texts),
    }
    for name, is_failure in failures.items():
        yield Metric(name, int(is_failure), tolerance=0)
