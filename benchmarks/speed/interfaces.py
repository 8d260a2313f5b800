"""The time of each subcommand, input format, output format and script, and of the Python API."""

import gzip
import random
import re
import shutil
import sys
from compression import zstd
from functools import partial
from pathlib import Path

from benchmarks.datasets import read_rows, shuffle_rows, write_csv, write_jsonl, write_lines
from benchmarks.harness import (
    Command,
    build_mnbcli_command,
    compute_upper_median,
    measure_median_seconds,
)
from benchmarks.markdown import format_seconds
from benchmarks.speed.context import COMPARISON_COLUMNS, MODEL_PATH
from benchmarks.speed.throughput import build_bigram_commands

ACCENT_TRANSLATION = str.maketrans("aeiouncAEIOU", "àéîöüñçÀÉÎÖÜ")
EMOJI = ["😀", "😂", "🙏", "🔥", "❤️", "👍🏽", "🎉", "😭", "👩‍💻", "✨"]
NON_ASCII_INPUT_BYTES = 10**7
FILE_COUNT = 20_000
# For each non-ASCII input, the baseline's --tokenizer that produces the same tokens as mnbcli.
BASELINE_TOKENIZERS = {
    "accented": "unicode",
    "emoji": "unicode",
    "Chinese": "unicode-bigrams",
    "Thai": "unicode-bigrams",
    "Hindi": "unicode",
}
# The formats with the lowest speedups have the larger input, on which start-up time matters less.
FORMAT_WORKLOADS = {
    ".json": "imdb-half",
    ".xlsx": "imdb-half",
    ".jsonl.zst": "imdb-quarter",
    ".parquet": "imdb-quarter",
    ".zip": "imdb-quarter",
    ".ft": "imdb-quarter",
}

API_TRAIN_SCRIPT = f"""
import csv, mnbcli
rows = csv.DictReader(open("imdb-half.csv", encoding="utf-8", newline=""))
mnbcli.save(mnbcli.train((row["text"], row["label"]) for row in rows), "{MODEL_PATH}")
"""
# Prints the seconds from the import of mnbcli to the predicted labels.
API_PREDICT_SCRIPT = f"""
import time
texts = open("imdb-half.txt", encoding="utf-8").read().split("\\n")[:-1]
start_time = time.perf_counter()
import mnbcli
labels = mnbcli.predict(mnbcli.load("{MODEL_PATH}"), texts).labels
print(time.perf_counter() - start_time)
"""
API_TRAIN_COMMAND = Command([sys.executable, "-c", API_TRAIN_SCRIPT])
API_PREDICT_COMMAND = Command([sys.executable, "-c", API_PREDICT_SCRIPT])

COMMAND_LINES_WITHOUT_BASELINE = {
    "predict, CLI on the same texts as lines": (
        f"predict imdb-half.txt --input-format lines --brief -m {MODEL_PATH}"
    ),
    "predict, table, small CSV": f"predict sms-spam.csv --format table -m {MODEL_PATH}",
    "explain, JSON Lines, small CSV": f"explain sms-spam.csv --format jsonl -m {MODEL_PATH}",
    "explain, table, one text": f"explain --text great --format table -m {MODEL_PATH}",
    "vectorize, CSV, small CSV": "vectorize sms-spam.csv --format csv",
    "vectorize, JSON Lines": "vectorize imdb-half.csv --format jsonl",
    "inspect": f"inspect --format table -m {MODEL_PATH}",
    "update, half of the reviews": "update imdb-quarter.csv -m changed.joblib",
    "forget, half of the reviews": "forget imdb-quarter.csv -m changed.joblib",
    "merge": f"merge {MODEL_PATH} changed.joblib -o merged.joblib",
}


def write_lines_of_text(path, rows):
    """Write the text of each of `rows` as one line."""
    write_lines(path, (" ".join(text.split()) for _, text in rows))


def write_class_directories(directory, rows):
    """Write `FILE_COUNT` of `rows` as files, in one subdirectory of `directory` per label."""
    for index, (label, text) in enumerate(rows[:FILE_COUNT]):
        Path(directory, label).mkdir(parents=True, exist_ok=True)
        Path(directory, label, f"{index}.txt").write_text(text, encoding="utf-8")
    # The first read of a file updates its atime, which would slow down the first command.
    for path in Path(directory).glob("*/*"):
        path.read_bytes()


def write_non_ascii_files(corpora_directory):
    """Write a CSV file of about `NON_ASCII_INPUT_BYTES` for each key of `BASELINE_TOKENIZERS`."""
    rng = random.Random(0)
    english_rows = read_rows(corpora_directory, "mr")

    def transform_random_words(transform):
        rows = []
        for label, text in english_rows:
            words = [transform(word) if rng.random() < 0.2 else word for word in text.split()]
            rows.append((label, " ".join(words)))
        return rows

    rows_by_name = {
        "accented": transform_random_words(lambda word: word.translate(ACCENT_TRANSLATION)),
        "emoji": transform_random_words(lambda word: word + rng.choice(EMOJI)),
        "Chinese": read_rows(corpora_directory, "zh-hotel"),
        "Thai": read_rows(corpora_directory, "th-wisesight"),
        "Hindi": read_rows(corpora_directory, "sib200-hi"),
    }
    for name, rows in rows_by_name.items():
        text_bytes = sum(len(text.encode()) for _, text in rows)
        repeat_count = max(1, round(NON_ASCII_INPUT_BYTES / text_bytes))
        write_csv(f"{name}.csv", shuffle_rows(rows, repeat_count))


def compare_train_and_predict(context, table, name, path, train_options="", baseline_options=""):
    """Add comparisons of `train` and of `predict --brief` on `path`.

    The model name is `path` followed by `train_options`.
    """
    model_name = path + train_options
    train_commands = context.build_command_pair(
        f"train {path} {train_options}", model_name, baseline_options=baseline_options
    )
    context.add_comparison(table, f"train, {name}", *train_commands)
    predict_commands = context.build_command_pair(f"predict {path} --brief", model_name)
    context.add_comparison(table, f"predict, {name}", *predict_commands)


def compare_output_formats(context, table, name, path, model_name):
    """Add a comparison of `predict` on `path` for each output format."""
    for output_format in ("tsv", "csv", "jsonl"):
        commands = context.build_command_pair(
            f"predict {path} --format {output_format}", model_name
        )
        context.add_comparison(table, f"all log-probabilities, {name}, {output_format}", *commands)


def compare_imdb_interfaces(context, table):
    """Add comparisons of the options, inputs and subcommands on imdb, and of the Python API."""
    quarter_path = context.write_workload("imdb-quarter")
    compare_train_and_predict(context, table, "`--binary`", quarter_path, "--binary")
    directory = context.write_workload("imdb", "-files", write_class_directories)
    compare_train_and_predict(context, table, f"{FILE_COUNT:,} files", directory)
    gzip_path = context.write_workload(
        "imdb-quarter", ".csv.gz", partial(write_csv, opener=gzip.open)
    )
    compare_train_and_predict(context, table, "compressed CSV", gzip_path)
    jsonl_path = context.write_workload("imdb-quarter", ".jsonl", write_jsonl)
    compare_train_and_predict(context, table, "JSON Lines", jsonl_path)

    csv_path = context.write_workload("imdb-half")
    compare_train_and_predict(context, table, "CSV", csv_path)
    _, baseline_train = context.build_command_pair(f"train {csv_path}", csv_path)
    context.add_comparison(table, "train, Python API", API_TRAIN_COMMAND, baseline_train)
    lines_path = context.write_workload("imdb-half", ".txt", write_lines_of_text)
    mnbcli_predict, baseline_predict = context.build_command_pair(
        "predict --brief", csv_path, lines_path
    )
    context.add_comparison(table, "predict, stdin", mnbcli_predict, baseline_predict)
    context.add_comparison(table, "predict, Python API", API_PREDICT_COMMAND, baseline_predict)
    compare_output_formats(context, table, "2 classes", quarter_path, csv_path)
    evaluate_commands = context.build_command_pair(f"evaluate {csv_path}", csv_path)
    context.add_comparison(table, "evaluate", *evaluate_commands)
    vectorize_line = f"vectorize {csv_path} --format svmlight"
    context.add_comparison(
        table,
        "vectorize, svmlight",
        build_mnbcli_command(vectorize_line),
        context.build_baseline_command(vectorize_line, csv_path),
    )


def benchmark_interfaces(context):
    """Compare each interface with scikit-learn, on other corpora than those of `benchmark_csv`."""
    table = context.create_comparison_table("Interfaces", "case", *COMPARISON_COLUMNS)
    train_commands, predict_commands = build_bigram_commands(context)
    context.add_comparison(table, "train, `--ngrams 2`", *train_commands)
    context.add_comparison(table, "predict, `--ngrams 2`", *predict_commands)
    compare_imdb_interfaces(context, table)
    compare_train_and_predict(context, table, "small CSV", context.write_workload("sms-spam"))
    intents_path = context.write_workload("clinc150-tenfold")
    compare_train_and_predict(context, table, "150 classes", intents_path)
    compare_output_formats(
        context, table, "150 classes", context.write_workload("clinc150"), intents_path
    )
    write_non_ascii_files(context.corpora_directory)
    for name, tokenizer in BASELINE_TOKENIZERS.items():
        compare_train_and_predict(
            context, table, name, f"{name}.csv", baseline_options=f"--tokenizer {tokenizer}"
        )
    return table


def benchmark_commands_without_baseline(context):
    """Time the commands that the baseline lacks."""
    for workload_name in ("imdb-half", "imdb-quarter", "sms-spam"):
        context.write_workload(workload_name)
    context.write_workload("imdb-half", ".txt", write_lines_of_text)
    build_mnbcli_command(f"train imdb-half.csv -m {MODEL_PATH}").run()
    shutil.copy(MODEL_PATH, "changed.joblib")

    table = context.create_table("Commands without a baseline", "case", "seconds")
    api_seconds = compute_upper_median(
        float(API_PREDICT_COMMAND.capture_output()) for _ in range(context.round_count)
    )
    table.add_row("predict, Python API on a list, including import", format_seconds(api_seconds))
    commands = [build_mnbcli_command(line) for line in COMMAND_LINES_WITHOUT_BASELINE.values()]
    timings = measure_median_seconds(commands, context.round_count)
    for name, seconds in zip(COMMAND_LINES_WITHOUT_BASELINE, timings, strict=True):
        table.add_row(name, format_seconds(seconds))
    return table


def write_table_file(path, rows):
    """Write `rows` in the format that the extension of `path` names."""
    import pandas as pd

    rows = [(label, re.sub("[\0-\x1f]", " ", text)) for label, text in rows]
    frame = pd.DataFrame(rows, columns=["label", "text"])
    match Path(path).suffix:
        case ".json":
            frame.to_json(path, orient="records")
        case ".zst":
            jsonl_bytes = frame.to_json(orient="records", lines=True).encode()
            Path(path).write_bytes(zstd.compress(jsonl_bytes))
        case ".xlsx":
            frame.to_excel(path, index=False)
        case ".parquet":
            frame.to_parquet(path)
        case ".zip":
            frame.to_csv(path, index=False, compression={"method": "zip", "archive_name": "a.csv"})
        case ".ft":
            write_lines(path, (f"__label__{label} {text}" for label, text in rows))


def benchmark_input_formats(context):
    """Compare `train` and `predict` with scikit-learn and pandas, on imdb in each format."""
    table = context.create_comparison_table("Input formats", "case", *COMPARISON_COLUMNS)
    for extension, workload_name in FORMAT_WORKLOADS.items():
        path = context.write_workload(workload_name, extension, write_table_file)
        compare_train_and_predict(context, table, extension, path)
    return table


def benchmark_annotation(context):
    """Compare the time of `predict --annotate` with that of `predict --brief`."""
    table = context.create_table(
        "Annotated copies", "input", "`--annotate`, s", "`--brief`, s", "ratio"
    )
    for workload_name in ("imdb", "long", "short"):
        rows = context.read_workload(workload_name)
        rows = rows[: len(rows) // 2]
        write_csv("rows.csv", rows)
        write_jsonl("rows.jsonl", rows)
        build_mnbcli_command("train rows.csv").run()
        for extension in (".csv", ".jsonl"):
            commands = [
                build_mnbcli_command(f"predict rows{extension} {option}")
                for option in ("--annotate", "--brief")
            ]
            timings = measure_median_seconds(commands, context.round_count)
            annotate_seconds, brief_seconds = timings
            ratio = f"{annotate_seconds / brief_seconds:.2f}×"
            table.add_row(f"{workload_name}, {extension}", *map(format_seconds, timings), ratio)
    return table


def benchmark_terminal_table(context):
    """Time `predict --format table` on 100,000 rows, with 2 and with 77 classes."""
    table = context.create_table("Terminal table of 100,000 rows", "corpus", "seconds")
    for corpus_name, repeat_count in (("imdb", 2), ("banking77", 8)):
        rows = shuffle_rows(read_rows(context.corpora_directory, corpus_name), repeat_count)
        write_csv("rows.csv", [(label, text[:200]) for label, text in rows[:100_000]])
        build_mnbcli_command(f"train rows.csv -m {MODEL_PATH}").run()
        command = build_mnbcli_command(f"predict rows.csv --format table -m {MODEL_PATH}")
        [seconds] = measure_median_seconds([command], context.round_count)
        table.add_row(corpus_name, format_seconds(seconds))
    return table
