"""Training and prediction time on large inputs, vs scikit-learn, fastText and Vowpal Wabbit."""

import re
import shutil
import subprocess

from benchmarks.datasets import write_lines
from benchmarks.harness import Command, build_mnbcli_command, measure_median_seconds
from benchmarks.markdown import format_ratio, format_seconds
from benchmarks.speed.context import (
    COMPARISON_COLUMNS,
    MEMORY_COLUMNS,
    MODEL_PATH,
    describe_fasttext,
)


def benchmark_csv(context):
    """Compare the time and memory of `train` and `predict --brief` with scikit-learn on CSV."""
    table = context.create_comparison_table(
        "CSV throughput", "input", *COMPARISON_COLUMNS, *MEMORY_COLUMNS
    )
    for workload in ("long", "short"):
        path = context.write_workload(workload)
        for subcommand in ("train", "predict --brief"):
            commands = context.build_command_pair(f"{subcommand} {path}", workload)
            context.add_comparison(table, f"{subcommand}, {workload}", *commands, has_memory=True)
    return table


def write_pretokenized_files(stem, rows):
    """Write `rows` as lower-case ASCII words in each tool's format, and return the class count."""
    classes = sorted({label for label, _ in rows})
    class_numbers = {label: number for number, label in enumerate(classes, start=1)}
    distinct_texts = {text for _, text in rows}
    cleaned_texts = {
        text: " ".join(re.findall("[a-z0-9]+", text.lower())) for text in distinct_texts
    }
    rows = [(label, cleaned_texts[text]) for label, text in rows]
    write_lines(f"{stem}.txt", (text for _, text in rows))
    write_lines(f"{stem}.tsv", ["label\ttext", *map("\t".join, rows)])
    write_lines(f"{stem}.ft", (f"__label__{label} {text}" for label, text in rows))
    write_lines(f"{stem}.vw", (f"{class_numbers[label]} | {text}" for label, text in rows))
    write_lines(f"{stem}.test.vw", (f"| {text}" for _, text in rows))
    return len(classes)


def benchmark_pretokenized_lines(context):
    """Compare mnbcli with fastText and Vowpal Wabbit. The speedup is over the faster of them."""
    has_fasttext = shutil.which("fasttext") is not None
    import_arguments = [context.baseline_python, "-c", "import vowpalwabbit"]
    has_vw = subprocess.run(import_arguments, capture_output=True).returncode == 0
    baseline_versions = []
    if has_fasttext:
        baseline_versions.append(describe_fasttext())
    else:
        print("\nfastText is not installed, and is skipped.")
    if has_vw:
        baseline_versions.append(context.describe_baseline_package("vowpalwabbit"))
    else:
        print("\nVowpal Wabbit is not installed, and is skipped.")
    vw_arguments = [context.baseline_python, "-m", "vowpalwabbit", "--quiet", "--probabilities"]
    column_names = "mnbcli, s", "fastText, s", "Vowpal Wabbit, s", "speedup"
    table = context.create_comparison_table(
        "Pre-tokenized input", "input", *column_names, baseline_versions=baseline_versions
    )
    for workload in ("long", "short"):
        class_count = write_pretokenized_files(workload, context.read_workload(workload))
        command_lines = {
            "train": (
                f"train {workload}.tsv",
                f"supervised -input {workload}.ft -output ft -thread 2 -verbose 0",
                f"-d {workload}.vw --oaa {class_count} -b 22 --loss_function logistic -f vw.model",
            ),
            "predict --brief": (
                f"predict {workload}.txt --input-format lines --brief",
                f"predict-prob ft.bin {workload}.txt",
                f"-d {workload}.test.vw -t -i vw.model -p /dev/stdout",
            ),
        }
        for subcommand, (mnbcli_line, fasttext_line, vw_line) in command_lines.items():
            mnbcli_command = build_mnbcli_command(f"{mnbcli_line} -m {MODEL_PATH}")
            baseline_commands = [
                Command(["fasttext", *fasttext_line.split()]) if has_fasttext else None,
                Command([*vw_arguments, *vw_line.split()]) if has_vw else None,
            ]
            timings = context.measure_comparison([mnbcli_command], baseline_commands)
            mnbcli_seconds, *baseline_timings = timings
            fastest_baseline_seconds = min(filter(None, baseline_timings), default=None)
            speedup = format_ratio(fastest_baseline_seconds, mnbcli_seconds)
            table.add_row(f"{subcommand}, {workload}", *map(format_seconds, timings), speedup)
    return table


def build_bigram_commands(context):
    """Return the command pairs of bigram training on imdb's training split, and of prediction."""
    train_line = f"train {context.write_training_csv('imdb')} --ngrams 2"
    predict_line = f"predict {context.write_workload('imdb')} --brief"
    return [context.build_command_pair(line, "bigrams") for line in (train_line, predict_line)]


def benchmark_tuning(context):
    """Compare `--tune` with an SVM, and a tuned `predict` with Naive Bayes. Both use bigrams."""
    table = context.create_comparison_table("Tuning", "case", *COMPARISON_COLUMNS, *MEMORY_COLUMNS)
    for corpus_name in ("20news", "imdb"):
        path = context.write_training_csv(corpus_name)
        context.add_comparison(
            table,
            f"`--tune` vs SVM, {corpus_name}",
            build_mnbcli_command(f"train {path} --tune -m {corpus_name}-tuned.joblib"),
            context.build_baseline_command(f"train {path} --svm --ngrams 2", "svm"),
            has_memory=True,
        )
    if not context.is_quick:
        (_, baseline_train), (_, baseline_predict) = build_bigram_commands(context)
        context.measure_baseline(baseline_train)
        predict_line = f"predict {context.write_workload('imdb')} --brief -m imdb-tuned.joblib"
        context.add_comparison(
            table,
            "predict vs unigram and bigram NB",
            build_mnbcli_command(predict_line),
            baseline_predict,
            has_memory=True,
        )
    return table


def benchmark_alpha_search(context):
    """Compare the time of `train --alpha auto` with that of `train --alpha 1`."""
    column_names = "`--alpha auto`, s", "`--alpha 1`, s", "overhead"
    table = context.create_table("Cost of the α search", "input", *column_names)
    for workload in ("long", "short"):
        path = context.write_workload(workload)
        commands = [
            build_mnbcli_command(f"train {path} -m {MODEL_PATH} --alpha {alpha}")
            for alpha in ("auto", 1)
        ]
        timings = measure_median_seconds(commands, context.round_count)
        search_seconds, fixed_seconds = timings
        overhead = f"{search_seconds / fixed_seconds - 1:+.0%}"
        table.add_row(workload, *map(format_seconds, timings), overhead)
    return table
