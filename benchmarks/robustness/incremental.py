"""Scenarios that change a model with `update`, `forget` and `merge` instead of retraining it."""

from collections import Counter
from statistics import median_high

import mnbcli
from benchmarks.evaluation import compute_accuracy_overestimate, evaluate_model
from benchmarks.robustness.scenario import (
    MODEL_VARIANTS,
    Metric,
    split_into_chunks,
    train_model,
    train_on_prefix,
    update_model,
)

DAY_COUNT = 90
CLASS_ADDITION_DAY = 30
CLASS_REMOVAL_DAY = 60


def compare_with_retraining(model, train_samples, test_samples, tune):
    """Return the accuracy loss and calibration error increase of `model`, and its evaluation.

    Both differences are relative to a model that is trained on `train_samples` in one step.
    """
    result = evaluate_model(model, test_samples)
    retrained_result = evaluate_model(train_model(train_samples, tune=tune), test_samples)
    accuracy_loss = retrained_result.accuracy - result.accuracy
    error_increase = result.calibration_error - retrained_result.calibration_error
    return accuracy_loss, error_increase, result


def measure_large_update(dataset):
    """Train on 40 or 20 rows, then add all remaining rows in one update."""
    samples = dataset.train_samples
    model = update_model(*train_on_prefix(samples, 40, tune=True))
    accuracy_loss, _, _ = compare_with_retraining(model, samples, dataset.test_samples, tune=True)
    yield Metric("tuned on 40 rows: accuracy loss", accuracy_loss, tolerance=1.5)

    model = update_model(*train_on_prefix(samples, 20))
    _, error_increase, _ = compare_with_retraining(model, samples, dataset.test_samples, tune=False)
    yield Metric("untuned on 20 rows: calibration error increase", error_increase, tolerance=3)


def measure_small_updates(dataset):
    """Train on 100 rows, then apply up to 60 updates of 50 rows."""
    samples = dataset.train_samples[:3100]
    batch_size = 50
    for variant, tune in MODEL_VARIANTS.items():
        model, remaining_samples = train_on_prefix(samples, 100, tune=tune)
        for start in range(0, len(remaining_samples) - batch_size, batch_size):
            # The last update takes all remaining rows, up to two batches.
            is_last = start + 2 * batch_size >= len(remaining_samples)
            end = None if is_last else start + batch_size
            model = update_model(model, remaining_samples[start:end])
        accuracy_loss, error_increase, _ = compare_with_retraining(
            model, samples, dataset.test_samples, tune
        )
        yield Metric(f"{variant}: accuracy loss vs retraining", accuracy_loss, tolerance=2)
        yield Metric(f"{variant}: calibration error increase", error_increase, tolerance=4)


def measure_merged_shards(dataset):
    """Merge the models of 20 interleaved shards, with and without `--fit-on`."""
    samples = dataset.train_samples
    shard_count = 20
    models = [train_model(samples[index::shard_count]) for index in range(shard_count)]
    fitted_model = mnbcli.merge(*models, fit_on=samples[:3000])
    accuracy_loss, error_increase, _ = compare_with_retraining(
        fitted_model, samples, dataset.test_samples, tune=False
    )
    yield Metric("`--fit-on` 3,000 rows: accuracy loss", accuracy_loss, tolerance=1.5)
    yield Metric("`--fit-on` 3,000 rows: calibration error increase", error_increase, tolerance=3)

    # Only the overconfident bins count, so that underconfident bins cannot cancel them.
    result = evaluate_model(mnbcli.merge(*models), dataset.test_samples)
    overconfidence = result.compute_calibration_gaps().clip(0).sum()
    yield Metric("no `--fit-on`: overconfidence", overconfidence, tolerance=3)


def select_misclassified(model, samples):
    """Return the `samples` whose most probable class under `model` is incorrect."""
    correct_mask = evaluate_model(model, samples).is_correct
    return [
        sample for sample, is_correct in zip(samples, correct_mask, strict=True) if not is_correct
    ]


def measure_error_driven_updates(dataset):
    """Train on up to 1,000 rows, then update with only the misclassified rows of 20 batches.

    Finally, recalibrate with `--fit-on` on up to 500 held-out rows.
    """
    initial_row_count = min(1000, len(dataset.train_samples) // 3)
    for variant, tune in MODEL_VARIANTS.items():
        model, remaining_samples = train_on_prefix(
            dataset.train_samples, initial_row_count, tune=tune
        )
        initial_result = evaluate_model(model, dataset.test_samples)
        holdout_size = min(500, len(remaining_samples) // 3)
        holdout_samples = remaining_samples[:holdout_size]
        stream_samples = remaining_samples[holdout_size:][:4000]
        for batch in split_into_chunks(stream_samples, len(stream_samples) // 20):
            if misclassified_samples := select_misclassified(model, batch):
                model = update_model(model, misclassified_samples, allow_class_changes=True)
        result = evaluate_model(model, dataset.test_samples)
        accuracy_loss = initial_result.accuracy - result.accuracy
        yield Metric(f"{variant}: accuracy loss", accuracy_loss, tolerance=0)
        yield Metric(f"{variant}: overconfidence", result.overconfidence, tolerance=3)
        yield Metric(f"{variant}: underconfidence", -result.overconfidence, tolerance=10)

        fit_samples = [(text, label) for text, label in holdout_samples if label in model.classes]
        fitted_model = update_model(model, fit_on=fit_samples)
        fitted_result = evaluate_model(fitted_model, dataset.test_samples)
        case = f"{variant}, `--fit-on` 500 rows"
        accuracy_loss = result.accuracy - fitted_result.accuracy
        confidence_bias = abs(fitted_result.overconfidence)
        yield Metric(f"{case}: accuracy loss", accuracy_loss, tolerance=1.5)
        yield Metric(f"{case}: absolute confidence bias", confidence_bias, tolerance=3)


def measure_class_ordered_updates(dataset):
    """Tune on a tenth of up to 5,000 rows, then add the rest in one update per class."""
    samples = dataset.train_samples[:5000]
    model, remaining_samples = train_on_prefix(samples, len(samples) // 10, tune=True)
    for class_name in sorted({label for _, label in remaining_samples}):
        batch = [(text, label) for text, label in remaining_samples if label == class_name]
        model = update_model(model, batch, allow_class_changes=True)
    accuracy_loss, _, result = compare_with_retraining(
        model, samples, dataset.test_samples, tune=True
    )
    yield Metric("accuracy loss vs tuned retraining", accuracy_loss, tolerance=4)
    yield Metric("accuracy overestimate", compute_accuracy_overestimate(model, result), tolerance=5)
    yield Metric("overconfidence", result.overconfidence, tolerance=5)


def measure_representative_updates(dataset):
    """Tune on a tenth of up to 5,000 rows, then add the rest in 18 updates, in corpus order."""
    samples = dataset.train_samples[:5000]
    model, remaining_samples = train_on_prefix(samples, len(samples) // 10, tune=True)
    for batch in split_into_chunks(remaining_samples, len(samples) // 20):
        model = update_model(model, batch, allow_class_changes=True)
    accuracy_loss, error_increase, _ = compare_with_retraining(
        model, samples, dataset.test_samples, tune=True
    )
    yield Metric("accuracy loss vs tuned retraining", accuracy_loss, tolerance=1.5)
    yield Metric("calibration error increase", error_increase, tolerance=3)


def measure_daily_updates(dataset):
    """Apply 90 daily updates of up to 30 rows. Add a class on day 30, and forget one on day 60.

    Those two classes are the longer halves of the texts of the two most frequent classes.
    """
    samples = dataset.train_samples
    label_counts = Counter(label for _, label in samples)
    median_lengths = {
        class_name: median_high(len(text) for text, label in samples if label == class_name)
        for class_name, _ in label_counts.most_common(2)
    }
    added_class, removed_class = (f"long {class_name}" for class_name in median_lengths)

    def relabel_samples(source_samples, excluded_classes):
        relabelled_samples = []
        for text, label in source_samples:
            if label in median_lengths and len(text) > median_lengths[label]:
                label = f"long {label}"
            if label not in excluded_classes:
                relabelled_samples.append((text, label))
        return relabelled_samples

    initial_row_count = min(500, len(samples) // 4)
    batch_size = min(30, (len(samples) - initial_row_count) // DAY_COUNT)
    daily_batches = split_into_chunks(samples[initial_row_count:], batch_size)[:DAY_COUNT]
    test_samples = relabel_samples(dataset.test_samples, [removed_class])
    for variant, tune in MODEL_VARIANTS.items():
        model_samples = relabel_samples(samples[:initial_row_count], [added_class])
        model = train_model(model_samples, tune=tune)
        excluded_classes = [added_class]
        for day, batch in enumerate(daily_batches):
            if day == CLASS_ADDITION_DAY:
                excluded_classes = []
            elif day == CLASS_REMOVAL_DAY:
                excluded_classes = [removed_class]
                removed_samples = [
                    (text, label) for text, label in model_samples if label == removed_class
                ]
                model = mnbcli.forget(model, removed_samples, jobs=1)
                model_samples = [
                    (text, label) for text, label in model_samples if label != removed_class
                ]
            if new_samples := relabel_samples(batch, excluded_classes):
                model = update_model(model, new_samples, allow_class_changes=True)
                model_samples = model_samples + new_samples
        accuracy_loss, error_increase, result = compare_with_retraining(
            model, model_samples, test_samples, tune
        )
        estimate_error = abs(compute_accuracy_overestimate(model, result))
        yield Metric(f"{variant}: accuracy loss vs retraining", accuracy_loss, tolerance=4)
        yield Metric(f"{variant}: estimate error", estimate_error, tolerance=8)
        yield Metric(f"{variant}: calibration error increase", error_increase, tolerance=4)
