"""How time and memory scale with the input size, the class count and the number of processes."""

import os
import random
from collections import defaultdict

from benchmarks.cluster import run_local_cluster
from benchmarks.datasets import mask_labels, read_rows, write_csv
from benchmarks.harness import build_mnbcli_command, measure_median_seconds, measure_resource_cells
from benchmarks.markdown import format_ratio, format_seconds
from benchmarks.reporting import ResultTable
from benchmarks.speed.context import MODEL_PATH

ROW_COUNTS = 10_000, 100_000
CLASS_COUNTS = 100, 1000
AUDIT_TEMPLATE = "audit {size}.csv"
SEMI_SUPERVISED_TEMPLATE = "train {size}-few.csv --tune --unlabelled {size}-few.csv"


def benchmark_input_scaling(context):
    """Measure `train` and `predict` on each workload, and on ten concatenated copies of it."""
    column_names = "1×, s", "10×, s", "ratio", "1×, MB", "10×, MB"
    table = context.create_table("Scaling with input size", "case", *column_names)
    for workload in ("long", "short"):
        base_path = context.write_workload(workload)
        write_csv("tenfold.csv", context.read_workload(workload) * 10)
        for subcommand, options in (("train", ""), ("predict", "--brief")):
            commands = [
                build_mnbcli_command(f"{subcommand} {path} {options}")
                for path in (base_path, "tenfold.csv")
            ]
            base_seconds, scaled_seconds = measure_median_seconds(commands, context.round_count)
            table.add_row(
                f"{subcommand}, {workload}",
                format_seconds(base_seconds),
                format_seconds(scaled_seconds),
                format_ratio(scaled_seconds, base_seconds),
                *(command.measure_memory().total_pss for command in commands),
            )
    return table


def benchmark_row_scaling(context):
    """Measure `audit`, and `--unlabelled` with 100 labels, on each of `ROW_COUNTS`.

    To avoid duplicates, each text combines alternate words of two stories of one class.
    """
    column_names = [f"{count:,} rows, {unit}" for count in ROW_COUNTS for unit in ("s", "MB")]
    table = ResultTable("Scaling with row count", "command", *column_names, run_counts="1")
    rng = random.Random(0)
    stories_by_label = defaultdict(list)
    for label, text in read_rows(context.corpora_directory, "agnews-7600"):
        stories_by_label[label].append(text.split())
    for row_count in ROW_COUNTS:
        rows = []
        for label in rng.choices(list(stories_by_label), k=row_count):
            stories = stories_by_label[label]
            rows.append((label, " ".join(rng.choice(stories)[::2] + rng.choice(stories)[1::2])))
        write_csv(f"{row_count}.csv", rows)
        write_csv(f"{row_count}-few.csv", mask_labels(rows, range(100)))
    templates = {"`audit`": AUDIT_TEMPLATE, "`--tune --unlabelled`": SEMI_SUPERVISED_TEMPLATE}
    for name, template in templates.items():
        commands = [build_mnbcli_command(template.format(size=count)) for count in ROW_COUNTS]
        table.add_row(name, *measure_resource_cells(commands))
    return table


def generate_class_rows(class_count, background_words, rng):
    """Return 20 rows per class. A text has 3 of its class's 20 keywords and 9 background words."""
    vocabulary = sorted(filter(str.isalpha, set(background_words)))
    class_keywords = [rng.sample(vocabulary, 20) for _ in range(class_count)]
    rows = []
    for _ in range(20):
        for class_index, keywords in enumerate(class_keywords):
            words = rng.sample(keywords, 3) + rng.choices(background_words, k=9)
            rows.append((f"c{class_index}", " ".join(words)))
    return rows


def benchmark_class_scaling(context):
    """Time one run on each of `ROW_COUNTS` one-word rows, or on each of `CLASS_COUNTS` classes.

    `label` and `--unlabelled` get three labelled rows per class.
    """
    rng = random.Random(0)
    story_rows = read_rows(context.corpora_directory, "agnews-7600")
    for row_count in ROW_COUNTS:
        sampled_rows = rng.choices(story_rows, k=row_count)
        rows = [(label, rng.choice(text.split())) for label, text in sampled_rows]
        write_csv(f"{row_count}.csv", rows)
    background_words = [word for _, text in story_rows for word in text.split()]
    for class_count in CLASS_COUNTS:
        rows = generate_class_rows(class_count, background_words, rng)
        write_csv(f"{class_count}.csv", rows)
        write_csv(f"{class_count}-few.csv", mask_labels(rows, range(3 * class_count)))

    table = ResultTable(
        "Scaling with row or class count", "case", "1×, s", "10×, s", "ratio", run_counts="1"
    )
    for name, template, sizes in (
        ("`audit`, 10,000 rows of one word", AUDIT_TEMPLATE, ROW_COUNTS),
        ("`audit`, 100 classes", AUDIT_TEMPLATE, CLASS_COUNTS),
        ("`label --next`, 100 classes", "label {size}-few.csv --next 20", CLASS_COUNTS),
        ("`--tune --unlabelled`, 100 classes", SEMI_SUPERVISED_TEMPLATE, CLASS_COUNTS),
    ):
        commands = [build_mnbcli_command(template.format(size=size)) for size in sizes]
        base_seconds, scaled_seconds = measure_median_seconds(commands, round_count=1)
        ratio = f"{scaled_seconds / base_seconds:.0f}×"
        table.add_row(name, f"{base_seconds:.1f}", f"{scaled_seconds:.1f}", ratio)
    return table


def benchmark_many_classes(context):
    """Measure `train --tune` on 20news, with each class split into 100."""
    rows = read_rows(context.corpora_directory, "20news")
    subclass_rows = [(f"{label}{index % 100}", text) for index, (label, text) in enumerate(rows)]
    write_csv("many.csv", subclass_rows)
    table = ResultTable("2,000 classes", "command", "seconds", "total PSS, MB", run_counts="1")
    command = build_mnbcli_command("train many.csv --tune")
    table.add_row("train --tune", *measure_resource_cells([command]))
    return table


def measure_cpu_seconds(command):
    """Run `command`, and return the user and system CPU time of it and its children."""
    start_times = os.times()
    command.run()
    end_times = os.times()
    user_seconds = end_times.children_user - start_times.children_user
    system_seconds = end_times.children_system - start_times.children_system
    return user_seconds + system_seconds


def benchmark_cluster(context):
    """Compare one and two local processes with a Dask cluster on the same machine.

    The client's CPU time is the serial work that more workers cannot reduce.
    """
    context.write_workload("long")
    context.write_workload("sms-spam")
    column_names = "`--jobs 1`, s", "`--jobs 2`, s", "`--scheduler`, s", "client CPU time, s"
    table = context.create_table("Local Dask cluster, two workers", "case", *column_names)
    # Each `predict` uses the model of the preceding `train`.
    command_lines = {
        "train, small CSV": "train sms-spam.csv",
        "train, long": "train long.csv",
        "predict, long": "predict long.csv --brief",
        "train, long, `--ngrams 2`": "train long.csv --ngrams 2",
        "predict, long, `--ngrams 2`": "predict long.csv --brief",
    }
    with run_local_cluster() as (address, _):
        for name, command_line in command_lines.items():
            commands = [
                build_mnbcli_command(f"{command_line} -m {MODEL_PATH} {parallelism_option}")
                for parallelism_option in ("--jobs 1", "--jobs 2", f"--scheduler {address}")
            ]
            timings = measure_median_seconds(commands, context.round_count)
            client_cpu_seconds = measure_cpu_seconds(commands[-1])
            table.add_row(name, *map(format_seconds, timings), format_seconds(client_cpu_seconds))
    return table
