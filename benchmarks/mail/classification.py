"""Errors and ROC AUC on two train/test splits. Spam is the positive class.

A score is a number that is positive for a message that is predicted to be spam.
"""

import base64
import email
import json
import shutil
import subprocess
from pathlib import Path

from sklearn.metrics import roc_auc_score

from benchmarks.harness import build_mnbcli_command
from benchmarks.mail.corpus import SPLITS, get_label, link_by_label
from benchmarks.mail.throughput import BOGOFILTER_TRAIN_COMMAND
from benchmarks.markdown import print_row, print_table_header

BOGOFILTER_THRESHOLD = 0.5


def compute_error_cells(scores_by_path):
    """Return the error count, the false positive count, and 1 - ROC AUC in percent."""
    is_spam = [get_label(Path(path)) == "spam" for path in scores_by_path]
    scores = list(scores_by_path.values())
    outcomes = [(actual, score > 0) for actual, score in zip(is_spam, scores, strict=True)]
    false_positive_count = outcomes.count((False, True))
    error_count = false_positive_count + outcomes.count((True, False))
    return error_count, false_positive_count, f"{100 * (1 - roc_auc_score(is_spam, scores)):.3f}"


def score_with_mnbcli(directory):
    """Return the log-odds of spam for each message path in `directory`."""
    output = build_mnbcli_command(f"predict {directory} --format jsonl").capture_output()
    return {
        record["id"]: record["log_probs"]["spam"] - record["log_probs"]["ham"]
        for record in map(json.loads, output.splitlines())
    }


def score_with_bogofilter(directory):
    """Return bogofilter's spamicity minus its threshold for each message path in `directory`."""
    arguments = ["bogofilter", "-d", "db", "-TT", "-B", *Path(directory).glob("*/*")]
    lines = subprocess.run(arguments, capture_output=True, text=True).stdout.splitlines()
    return {path: float(score) - BOGOFILTER_THRESHOLD for path, score in map(str.split, lines)}


def encode_text_parts(message_bytes):
    """Return the message with each of its text parts in base64."""
    message = email.message_from_bytes(message_bytes)
    for part in message.walk():
        if part.get_content_maintype() == "text":
            payload = part.get_payload(decode=True)
            del part["Content-Transfer-Encoding"]
            part["Content-Transfer-Encoding"] = "base64"
            part.set_payload(base64.encodebytes(payload).decode())
    return message.as_bytes(policy=message.policy.clone(max_line_length=None))


def count_base64_changes(scores_by_path):
    """Return the number of mnbcli's predictions that change when the bodies are in base64."""
    shutil.rmtree("encoded", ignore_errors=True)
    for path in map(Path, scores_by_path):
        Path("encoded", path.parent).mkdir(parents=True, exist_ok=True)
        Path("encoded", path).write_bytes(encode_text_parts(path.read_bytes()))
    encoded_scores = score_with_mnbcli("encoded")
    return sum(
        (score > 0) != (encoded_scores[f"encoded/{path}"] > 0)
        for path, score in scores_by_path.items()
    )


def print_mnbcli_row(name):
    """Print the results of the saved model on the directory `test`."""
    scores_by_path = score_with_mnbcli("test")
    change_count = count_base64_changes(scores_by_path)
    print_row(name, *compute_error_cells(scores_by_path), change_count)


def benchmark_classification(message_paths):
    """Compare the filters on each split. The last stays in the directories `train` and `test`."""
    column_names = "errors", "false positives", "1 − ROC AUC, %", "changed by base64"
    print_table_header("Comparison with bogofilter", "split and filter", *column_names)
    for split, is_in_test_set in SPLITS.items():
        link_by_label([path for path in message_paths if not is_in_test_set(path)], "train")
        link_by_label(filter(is_in_test_set, message_paths), "test")
        BOGOFILTER_TRAIN_COMMAND.run()
        print_row(f"{split}, bogofilter", *compute_error_cells(score_with_bogofilter("test")), "")
        build_mnbcli_command("train train").run()
        print_mnbcli_row(f"{split}, mnbcli")
        build_mnbcli_command("train train --tune").run()
        print_mnbcli_row(f"{split}, `--tune`")
