"""Latency for one document: cold start, streaming, the Python API and interactive labelling."""

import re
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.datasets import read_rows, shuffle_rows, write_csv, write_lines
from benchmarks.harness import (
    ENVIRONMENT,
    MNBCLI_EXECUTABLE,
    Command,
    build_baseline_command,
    build_mnbcli_command,
    compute_upper_median,
    measure_median_seconds,
)
from benchmarks.markdown import format_ratio, format_seconds
from benchmarks.reporting import ResultTable
from benchmarks.speed.context import MODEL_NAME, MODEL_PATH
from tests.terminal import PseudoTerminal

COLD_START_ROUNDS = 5
IMPORT_COMPARISON_ROUNDS = 15
STREAMED_LINE_COUNT = 2000
LABELLING_POOL_SIZE = 20_000
KEYSTROKE_COUNT = 30
THINK_TIME_SECONDS = 0.3

# Prints the median milliseconds per call with each model, on every tenth text. The warm-up uses
# other texts, so that no cache holds the words of a timed one.
SINGLE_TEXT_SCRIPT = """
import csv, statistics, sys, time
_, library, csv_path, *model_paths = sys.argv
texts = [row["text"] for row in csv.DictReader(open(csv_path, encoding="utf-8"))]
for model_path in model_paths:
    if library == "mnbcli":
        import mnbcli
        model = mnbcli.load(model_path)
        predict = lambda batch: mnbcli.predict(model, batch)
    else:
        import joblib
        predict = joblib.load(model_path).predict
    for text in texts[5::10]:
        predict([text])
    timings = []
    for text in texts[::10]:
        start_time = time.perf_counter()
        predict([text])
        timings.append(time.perf_counter() - start_time)
    print(statistics.median(timings) * 1000)
"""


def measure_streaming_latency(texts):
    """Return the median round-trip seconds of a line through the pipes of one `predict`."""
    arguments = [MNBCLI_EXECUTABLE, "predict", "-m", MODEL_PATH, "--no-output-header"]
    timings = []
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT
    ) as process:
        for text in texts:
            start_time = time.perf_counter()
            process.stdin.write(f"{text}\n".encode())
            process.stdin.flush()
            output_line = process.stdout.readline()
            timings.append(time.perf_counter() - start_time)
            assert output_line, "predict closed its stdout"
    return compute_upper_median(timings)


def add_slowdown_row(table, name, mnbcli_seconds, baseline_seconds):
    """Add both times, and `mnbcli_seconds` divided by `baseline_seconds`."""
    ratio = format_ratio(mnbcli_seconds, baseline_seconds)
    table.add_row(name, format_seconds(mnbcli_seconds), format_seconds(baseline_seconds), ratio)


def benchmark_cold_start(context):
    """Time whole processes that handle one document with a model of 20news.

    The ratio is the speedup in the first row, and mnbcli's time over the baseline's in the others.
    """
    train_path = context.write_training_csv("20news")
    for command in context.build_command_pair(f"train {train_path}", MODEL_NAME):
        command.run()
    texts = [" ".join(text.split()) for _, text in read_rows(context.corpora_directory, "20news")]
    write_lines("one.txt", texts[-1:])
    commands = [
        *context.build_command_pair("predict", MODEL_NAME, "one.txt"),
        build_mnbcli_command(f"update --label sci.space -m {MODEL_PATH}", "one.txt"),
    ]
    predict_seconds, baseline_seconds, update_seconds = measure_median_seconds(
        commands, COLD_START_ROUNDS
    )
    table = ResultTable(
        "Single-document latency, 20news model",
        "case",
        "mnbcli, s",
        "baseline, s",
        "ratio",
        run_counts=f"{COLD_START_ROUNDS} in the first two rows, {IMPORT_COMPARISON_ROUNDS} in the "
        f"next two, and 1 of {STREAMED_LINE_COUNT:,} lines in the last",
        baseline_versions=[context.describe_baseline_package("scikit-learn")],
    )
    table.add_row(
        "cold start vs scikit-learn",
        format_seconds(predict_seconds),
        format_seconds(baseline_seconds),
        format_ratio(baseline_seconds, predict_seconds),
    )
    add_slowdown_row(table, "update vs cold predict", update_seconds, predict_seconds)

    build_mnbcli_command(f"train {train_path} --tune -m tuned.joblib").run()
    import_command = Command([sys.executable, "-c", "import numpy, click"])
    for variant, model_path in (("untuned", MODEL_PATH), ("tuned", "tuned.joblib")):
        commands = [build_mnbcli_command(f"predict -m {model_path}", "one.txt"), import_command]
        timings = measure_median_seconds(commands, IMPORT_COMPARISON_ROUNDS)
        add_slowdown_row(table, f"cold start, {variant}, vs importing numpy and click", *timings)

    streaming_seconds = measure_streaming_latency(texts[-STREAMED_LINE_COUNT:])
    table.add_row("streaming, median per line", f"{streaming_seconds * 1000:.2f} ms", "", "")
    return table


def measure_single_text_milliseconds(python_executable, library, csv_path, *model_paths):
    """Return the results of `SINGLE_TEXT_SCRIPT` for `library`, "mnbcli" or "baseline"."""
    arguments = [python_executable, "-c", SINGLE_TEXT_SCRIPT, library, csv_path, *model_paths]
    return list(map(float, Command(arguments).capture_output().split()))


def benchmark_per_document(context):
    """Time `explain` per document, and API calls with one text vs scikit-learn with bigrams."""
    table = ResultTable(
        "Per-document latency, tuned model",
        "corpus",
        "`explain` to JSON Lines, ms",
        "`mnbcli.predict`, ms",
        "scikit-learn NB, ms",
        "scikit-learn SVM, ms",
        "speedup vs SVM",
        run_counts="1",
        baseline_versions=[context.describe_baseline_package("scikit-learn")],
    )
    baseline_options = {"nb.joblib": "--ngrams 2", "svm.joblib": "--ngrams 2 --svm"}
    for corpus_name in ("sms-spam", "agnews-7600", "banking77"):
        path = context.write_training_csv(corpus_name)
        row_count = len(read_rows(context.corpora_directory, corpus_name, splits=["train"]))
        build_mnbcli_command(f"train {path} --tune -m {MODEL_PATH}").run()
        for model_path, options in baseline_options.items():
            build_baseline_command(
                context.baseline_python, f"train {path} {options}", model_path=model_path
            ).run()
        explain_command = build_mnbcli_command(f"explain {path} --format jsonl -m {MODEL_PATH}")
        explain_ms = 1000 * explain_command.measure_seconds() / row_count
        [mnbcli_ms] = measure_single_text_milliseconds(sys.executable, "mnbcli", path, MODEL_PATH)
        naive_bayes_ms, svm_ms = measure_single_text_milliseconds(
            context.baseline_python, "baseline", path, *baseline_options
        )
        cells = [f"{value:.2f}" for value in (explain_ms, mnbcli_ms, naive_bayes_ms, svm_ms)]
        table.add_row(corpus_name, *cells, format_ratio(svm_ms, mnbcli_ms))
    return table


def measure_labelling_session(rows):
    """Enter the true labels of `rows` in an interactive `label` session on a pseudo-terminal.

    Return the start-up seconds, and the seconds from each Enter key to the next document.
    """
    write_csv("pool.csv", [("", text) for _, text in rows])
    Path("done.csv").unlink(missing_ok=True)
    timings = []
    start_time = time.perf_counter()
    with PseudoTerminal("label", "pool.csv", "-o", "done.csv") as terminal:
        screen = terminal.send_keys()
        startup_seconds = time.perf_counter() - start_time
        for _ in range(KEYSTROKE_COUNT):
            row_number = int(re.search(r"done.csv:(\d+)", screen)[1])
            label, _ = rows[row_number - 1]
            terminal.send_keys(f"n{label}", until=f": {label}")
            time.sleep(THINK_TIME_SECONDS)
            start_time = time.perf_counter()
            screen = terminal.send_keys("\n")
            timings.append(time.perf_counter() - start_time)
    return startup_seconds, timings


def benchmark_keystroke_latency(context):
    """Measure the latency of `label` on short texts in many classes, and on long texts in two."""
    title = f"`label` keystroke latency, {LABELLING_POOL_SIZE:,} rows"
    column_names = "corpora", "median, ms", "maximum, ms", "start-up, ms"
    table = ResultTable(title, *column_names, run_counts=f"1 of {KEYSTROKE_COUNT} labels")
    for corpus_names in (["clinc150", "banking77"], ["imdb"]):
        rows = shuffle_rows(read_rows(context.corpora_directory, *corpus_names))
        startup_seconds, timings = measure_labelling_session(rows[:LABELLING_POOL_SIZE])
        statistics = compute_upper_median(timings), max(timings), startup_seconds
        cells = [round(1000 * seconds) for seconds in statistics]
        table.add_row(" and ".join(corpus_names), *cells)
    return table
