"""Training time, time and memory on mbox files, and the byte-exactness of the mail filter."""

import re
import shutil
import sys
from pathlib import Path

from benchmarks.harness import (
    Command,
    build_mnbcli_command,
    measure_median_seconds,
    measure_resource_cells,
)
from benchmarks.mail.corpus import LABELS, SPLITS, extract_messages, get_label, link_by_label
from benchmarks.markdown import format_ratio, format_seconds
from benchmarks.reporting import ResultTable
from benchmarks.speed.context import query_version
from mnbcli.cli.main import run_command_line

BOGOFILTER_TRAIN_SCRIPT = (
    "rm -rf db; mkdir db; bogofilter -d db -s -B train/spam/*\nbogofilter -d db -n -B train/ham/*"
)
BOGOFILTER_TRAIN_COMMAND = Command(["sh", "-ec", BOGOFILTER_TRAIN_SCRIPT])
MBOX_FROM_LINE = b"From someone Mon Jan  1 00:00:00 2001\n"
SCALE_FACTORS = 1, 10
ADDED_HEADER_PATTERN = re.compile(rb"(?m)^X-Mnb-(?:Label|Confidence|Status): .*\n")
ADDED_HEADER_COUNT = 3


def benchmark_mail_training(context):
    """Compare `train` with bogofilter, on a directory of the training messages of each split."""
    if not shutil.which("bogofilter"):
        print("\nbogofilter is not installed, so training on mail is skipped.")
        return None
    message_paths = extract_messages(context.corpora_directory)
    column_names = "split", "mnbcli, s", "bogofilter, s", "speedup", "`--tune`, s"
    table = ResultTable(
        "Training on mail",
        *column_names,
        run_counts=f"{context.round_count} of mnbcli and of bogofilter, 1 of `--tune`",
        baseline_versions=[query_version("bogofilter", "-V").replace(" version ", " ")],
    )
    for split, is_in_test_set in SPLITS.items():
        link_by_label([path for path in message_paths if not is_in_test_set(path)], "train")
        tuned_seconds = build_mnbcli_command("train train --tune").measure_seconds()
        commands = [build_mnbcli_command("train train"), BOGOFILTER_TRAIN_COMMAND]
        timings = measure_median_seconds(commands, context.round_count)
        mnbcli_seconds, bogofilter_seconds = timings
        speedup = format_ratio(bogofilter_seconds, mnbcli_seconds)
        table.add_row(split, *map(format_seconds, timings), speedup, format_seconds(tuned_seconds))
    return table


def format_mbox_entry(message_bytes):
    """Return the message with a From_ line, unless it has one, and a final newline."""
    if not message_bytes.startswith(b"From "):
        message_bytes = MBOX_FROM_LINE + message_bytes
    return message_bytes + b"\n"


def benchmark_mbox_throughput(context):
    """Measure `train` and `predict --annotate` on one mbox per class, at each scale factor."""
    message_paths = extract_messages(context.corpora_directory)
    column_names = "command", "1×, s", "1×, MB", "10×, s", "10×, MB"
    table = ResultTable("mbox throughput", *column_names, run_counts="1")
    for label in LABELS:
        class_paths = [path for path in message_paths if get_label(path) == label]
        mbox_bytes = b"".join(format_mbox_entry(path.read_bytes()) for path in class_paths)
        for scale in SCALE_FACTORS:
            Path(str(scale)).mkdir(exist_ok=True)
            Path(f"{scale}/{label}.mbox").write_bytes(mbox_bytes * scale)
    for subcommand in ("train", "predict --annotate"):
        commands = [
            build_mnbcli_command(f"{subcommand} {scale}/ham.mbox {scale}/spam.mbox")
            for scale in SCALE_FACTORS
        ]
        table.add_row(subcommand, *measure_resource_cells(commands))
    return table


def is_preserved_by_filter(message_path):
    """Filter one message in this process, and return whether only mnbcli's headers were added."""
    arguments = ["predict", str(message_path), "--input-format", "mail", "--annotate"]
    exit_status = run_command_line([*arguments, "-o", "out.eml"])
    if exit_status:
        sys.exit(f"predict --annotate {message_path} exited with status {exit_status}.")
    stripped_bytes, header_count = ADDED_HEADER_PATTERN.subn(b"", Path("out.eml").read_bytes())
    return header_count == ADDED_HEADER_COUNT and stripped_bytes == message_path.read_bytes()


def check_filter_round_trip(message_paths, training_directory):
    """Print how many messages the filter preserves, with a model of `training_directory`."""
    # The model is loaded once per message, so it is kept small.
    build_mnbcli_command(f"train {training_directory} --max-words 1000").run()
    preserved_count = sum(map(is_preserved_by_filter, message_paths))
    print(
        f"\n{preserved_count:,} of {len(message_paths):,} messages are byte-identical "
        "apart from the added headers."
    )
