"""Multi-label training and prediction time, vs a one-vs-rest SVM and fastText."""

import random
import shutil
from contextlib import chdir
from itertools import accumulate
from pathlib import Path

from benchmarks.harness import Command, build_mnbcli_command, measure_resource_cells
from benchmarks.markdown import MISSING_VALUE, format_ratio
from benchmarks.multilabel_data import iter_multilabel_corpora, write_multilabel_splits
from benchmarks.reporting import ResultTable
from benchmarks.speed.context import describe_fasttext

TRAIN_COMMAND_LINE = "train --multi-label train.jsonl"
FASTTEXT_TRAIN_COMMAND_LINE = (
    "supervised -loss ova -lr 0.5 -epoch 25 -wordNgrams 2 -dim 50 -thread 2 -verbose 0 "
    "-input train.ft -output ft"
)
LABEL_COUNT = 1000
DOCUMENT_COUNT = 100_000
VOCABULARY_SIZE = 50_000


def build_fasttext_command(command_line):
    """Return the command that runs fastText with `command_line`, or None if it is not installed."""
    if not shutil.which("fasttext"):
        return None
    return Command(["fasttext", *command_line.split()])


def add_speedup_row(table, name, mnbcli_seconds, baseline_timings):
    """Add `mnbcli_seconds`, then each of `baseline_timings` and the speedup over it."""
    cells = [f"{mnbcli_seconds:.2f}"]
    for seconds in baseline_timings:
        cells.append(MISSING_VALUE if seconds is None else f"{seconds:.2f}")
        cells.append(format_ratio(seconds, mnbcli_seconds))
    table.add_row(name, *cells)


def compare_on_corpus(context, table, corpus_name):
    """Add the rows of `train`, `train --tune` and `predict`, on the files of one corpus."""
    untuned_seconds, tuned_seconds, *baseline_timings = context.measure_comparison(
        [
            build_mnbcli_command(TRAIN_COMMAND_LINE),
            build_mnbcli_command(f"{TRAIN_COMMAND_LINE} --tune -m tuned"),
        ],
        [
            context.build_baseline_command("train train.jsonl --svm", "svm"),
            build_fasttext_command(FASTTEXT_TRAIN_COMMAND_LINE),
        ],
    )
    add_speedup_row(table, f"train, {corpus_name}", untuned_seconds, baseline_timings)
    add_speedup_row(table, f"`--tune`, {corpus_name}", tuned_seconds, baseline_timings)
    predict_seconds, *baseline_timings = context.measure_comparison(
        [build_mnbcli_command("predict train.jsonl --brief")],
        [
            context.build_baseline_command("predict train.jsonl --svm", "svm"),
            build_fasttext_command("predict-prob ft.bin train.ft -1 0.5"),
        ],
    )
    add_speedup_row(table, f"predict, {corpus_name}", predict_seconds, baseline_timings)


def benchmark_multilabel_speed(context):
    """Time `train`, `train --tune` and `predict` on the training split of each corpus."""
    column_names = "mnbcli, s", "SVM, s", "speedup vs SVM", "fastText, s", "speedup vs fastText"
    baseline_versions = [context.describe_baseline_package("scikit-learn")]
    if shutil.which("fasttext"):
        baseline_versions.append(describe_fasttext())
    table = context.create_comparison_table(
        "Multi-label speed", "case", *column_names, baseline_versions=baseline_versions
    )
    for corpus_name, train_rows, test_rows in iter_multilabel_corpora(context.corpora_directory):
        Path(corpus_name).mkdir()
        with chdir(corpus_name):
            write_multilabel_splits(train_rows, test_rows)
            compare_on_corpus(context, table, corpus_name)
        shutil.rmtree(corpus_name)
    return table


def compute_cumulative_zipf_weights(item_count):
    """Return the cumulative sums of 1/2, 1/3, ... for `item_count` items."""
    return list(accumulate(1 / (rank + 2) for rank in range(item_count)))


def generate_zipf_rows():
    """Return synthetic multi-label rows whose words and labels have Zipfian frequencies.

    A row has up to 3 labels, 50 background words, and 3 of the 30 keywords of each label.
    """
    rng = random.Random(0)
    label_weights = compute_cumulative_zipf_weights(LABEL_COUNT)
    word_weights = compute_cumulative_zipf_weights(VOCABULARY_SIZE)
    label_keywords = [rng.sample(range(300, VOCABULARY_SIZE), 30) for _ in range(LABEL_COUNT)]
    rows = []
    for _ in range(DOCUMENT_COUNT):
        label_ids = set(rng.choices(range(LABEL_COUNT), cum_weights=label_weights, k=3))
        word_ids = rng.choices(range(VOCABULARY_SIZE), cum_weights=word_weights, k=50)
        for label_id in label_ids:
            word_ids += rng.sample(label_keywords[label_id], 3)
        rng.shuffle(word_ids)
        labels = [f"l{label_id}" for label_id in sorted(label_ids)]
        rows.append((labels, " ".join(f"w{word_id:x}" for word_id in word_ids)))
    return rows


def benchmark_many_labels(context):
    """Measure the time and memory of `train` and `train --tune` on `generate_zipf_rows`."""
    rows = generate_zipf_rows()
    write_multilabel_splits(rows, rows[:1])
    title = f"{LABEL_COUNT:,} labels on {DOCUMENT_COUNT:,} documents"
    table = ResultTable(title, "command", "seconds", "total PSS, MB", run_counts="1")
    for name, tune_option in (("train", ""), ("train --tune", "--tune")):
        command = build_mnbcli_command(f"{TRAIN_COMMAND_LINE} {tune_option}")
        table.add_row(name, *measure_resource_cells([command]))
    return table
