"""Few-shot learning, active learning and label noise detection, through the command line."""

import csv
import io
import json
import random
import time
from functools import partial
from statistics import mean

from benchmarks.datasets import list_corpus_names, mask_labels, read_rows, write_csv
from benchmarks.harness import Command, build_mnbcli_command
from benchmarks.markdown import print_corpus_table

# Prints the row indices of noisy.csv in ascending order of label quality.
CLEANLAB_SCRIPT = """
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
table = pd.read_csv("noisy.csv", dtype=str, keep_default_na=False)
labels = pd.factorize(table["label"], sort=True)[0]
vectors = TfidfVectorizer(sublinear_tf=True).fit_transform(table["text"])
probabilities = cross_val_predict(
    LogisticRegression(), vectors, labels, cv=5, method="predict_proba"
)
print(*get_label_quality_scores(labels, probabilities).argsort())
"""
ACTIVE_LEARNING_ROUNDS = 8


def prepare_corpus(corpora_directory, corpus_name, use_validation_split):
    """Write the test rows to test.csv, and return the training rows.

    `use_validation_split` tests on the last fifth of the training file, up to 2,000 rows.
    """
    train_rows = read_rows(corpora_directory, corpus_name, splits=["train"])
    if use_validation_split:
        split_index = len(train_rows) - min(len(train_rows) // 5, 2000)
        test_rows = train_rows[split_index:]
        train_rows = train_rows[:split_index]
    else:
        test_rows = read_rows(corpora_directory, corpus_name, splits=["test"])
    write_csv("test.csv", test_rows)
    return train_rows


def compute_label_budget(rows):
    """Return 100, or 5 per class in `rows` if that is more."""
    return max(100, 5 * len({label for label, _ in rows}))


def write_pool(rows, labelled_indices):
    """Write `rows` to pool.csv, with labels only at `labelled_indices`."""
    write_csv("pool.csv", mask_labels(rows, set(labelled_indices)))


def evaluate_pool_model(train_options=""):
    """Tune on pool.csv, and return the top-1 accuracy and calibration error on test.csv, in %."""
    build_mnbcli_command(f"train pool.csv --tune {train_options}").run()
    predict_command = build_mnbcli_command("predict test.csv --top 1 --keep label --format jsonl")
    records = map(json.loads, predict_command.capture_output().splitlines())
    accuracy = mean(record["kept"]["label"] in record["log_probs"] for record in records)
    report = json.loads(build_mnbcli_command("evaluate test.csv --format jsonl").capture_output())
    return 100 * accuracy, 100 * report["calibration_error"]


def list_row_indices(command_line):
    """Run mnbcli, and return the zero-based input row index of each output record."""
    output = build_mnbcli_command(f"{command_line} --format csv").capture_output()
    records = csv.DictReader(io.StringIO(output))
    return [int(record["id"].rpartition(":")[2]) - 1 for record in records]


def measure_few_shot(train_rows, rng):
    """Label a random sample of the first 12,000 rows, and tune with and without the others."""
    rows = train_rows[:12_000]
    write_pool(rows, rng.sample(range(len(rows)), compute_label_budget(train_rows)))
    accuracy, calibration_error = evaluate_pool_model("--unlabelled pool.csv")
    supervised_accuracy, _ = evaluate_pool_model()
    return {
        "`--tune`": supervised_accuracy,
        "`--tune --unlabelled`": accuracy,
        "calibration error": calibration_error,
    }


def measure_active_learning(train_rows, rng):
    """Spend twice the label budget on the first 5,000 rows, at random and by active learning.

    Active learning starts with a random fifth of the labels, and adds a tenth per round.
    """
    rows = train_rows[:5_000]
    label_budget = 2 * compute_label_budget(train_rows)
    random_indices = rng.sample(range(len(rows)), label_budget)
    write_pool(rows, random_indices)
    random_accuracy, _ = evaluate_pool_model("--unlabelled pool.csv")

    labelled_indices = set(random_indices[: label_budget // 5])
    for _ in range(ACTIVE_LEARNING_ROUNDS):
        write_pool(rows, labelled_indices)
        labelled_indices.update(list_row_indices(f"label pool.csv --next {label_budget // 10}"))
    write_pool(rows, labelled_indices)
    active_accuracy, _ = evaluate_pool_model("--unlabelled pool.csv")
    return {"random sampling": random_accuracy, "`label --next`": active_accuracy}


def measure_label_noise(baseline_python, train_rows, rng):
    """Flip a random tenth of the labels of the first 5,000 rows, and detect them.

    "Precision at 10%" is that of the top tenth of the ranking. "Flagged" rows are those that
    `audit` lists without `--all`.
    """
    rows = train_rows[:5_000]
    classes = sorted({label for label, _ in train_rows})
    write_csv("clean.csv", rows)
    flipped_indices = set(rng.sample(range(len(rows)), len(rows) // 10))
    for index in sorted(flipped_indices):
        label, text = rows[index]
        rows[index] = rng.choice([name for name in classes if name != label]), text
    write_csv("noisy.csv", rows)

    def compute_ranking_precision(ranking):
        return 100 * mean(index in flipped_indices for index in ranking[: len(flipped_indices)])

    start_time = time.perf_counter()
    audit_ranking = list_row_indices("audit noisy.csv --all")
    audit_seconds = time.perf_counter() - start_time

    start_time = time.perf_counter()
    cleanlab_output = Command([baseline_python, "-c", CLEANLAB_SCRIPT]).capture_output()
    cleanlab_ranking = list(map(int, cleanlab_output.split()))
    cleanlab_seconds = time.perf_counter() - start_time

    flagged_indices = list_row_indices("audit noisy.csv")
    true_positive_count = len(flipped_indices.intersection(flagged_indices))
    return {
        "precision at 10%": compute_ranking_precision(audit_ranking),
        "cleanlab precision at 10%": compute_ranking_precision(cleanlab_ranking),
        "flagged: precision": 100 * true_positive_count / max(len(flagged_indices), 1),
        "flagged: recall": 100 * true_positive_count / len(flipped_indices),
        "flagged in clean corpus": 100 * len(list_row_indices("audit clean.csv")) / len(rows),
        "seconds": audit_seconds,
        "cleanlab seconds": cleanlab_seconds,
    }


def iter_corpus_results(measure_corpus, options, seed_count=1):
    """Yield each corpus name, and the mean of `measure_corpus(train_rows, rng)` over the seeds."""
    for corpus_name in list_corpus_names(options.corpora):
        train_rows = prepare_corpus(options.corpora, corpus_name, options.validation_split)
        results = [measure_corpus(train_rows, random.Random(seed)) for seed in range(seed_count)]
        yield corpus_name, {name: mean(result[name] for result in results) for name in results[0]}


def benchmark_few_shot(options):
    """Print `measure_few_shot` for every corpus, averaged over `--seeds` label samples."""
    corpus_results = iter_corpus_results(measure_few_shot, options, options.seeds)
    print_corpus_table("Few-shot learning", corpus_results)


def benchmark_active_learning(options):
    """Print `measure_active_learning` for every corpus."""
    print_corpus_table("Active learning", iter_corpus_results(measure_active_learning, options))


def benchmark_label_noise(options):
    """Print `measure_label_noise` for every corpus."""
    measure_corpus = partial(measure_label_noise, options.baseline_python)
    print_corpus_table("Label noise detection", iter_corpus_results(measure_corpus, options))
