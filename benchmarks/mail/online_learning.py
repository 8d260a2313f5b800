"""Prequential evaluation: each message is classified in date order before it is trained on.

Spam is the positive class, and an abstention counts as a negative.
"""

import email
import email.utils
import subprocess
import warnings
from itertools import batched
from pathlib import Path

import mnbcli
from benchmarks.mail.corpus import LABELS, get_label, link_by_label
from benchmarks.markdown import print_row, print_table_header
from mnbcli.workflows.annotate import DEFAULT_MAIL_MIN_CONFIDENCE

INITIAL_MESSAGES_PER_CLASS = 100
MESSAGES_PER_DAY = 25
MESSAGES_PER_RETRAINING = 400
BOGOFILTER_DATABASE = "online-db"
BOGOFILTER_LABELS = {"S": "spam", "H": "ham"}


def read_arrival_time(message_path):
    """Return the timestamp of the first Received header, or else of the Date header, or 0."""
    message = email.message_from_bytes(message_path.read_bytes())
    received_date = str(message.get("Received", "")).rpartition(";")[2]
    for date in (received_date, str(message.get("Date", ""))):
        if parsed_date := email.utils.parsedate_tz(date):
            return email.utils.mktime_tz(parsed_date)
    return 0


def split_by_date(message_paths):
    """Return the initial training messages, and the stream of later messages in date order.

    The stream starts once each class has `INITIAL_MESSAGES_PER_CLASS` messages. The initial set
    has that many of the most recent messages of each class.
    """
    sorted_paths = sorted(message_paths, key=read_arrival_time)
    indices_by_class = [
        [index for index, path in enumerate(sorted_paths) if get_label(path) == label]
        for label in LABELS
    ]
    stream_start = max(indices[INITIAL_MESSAGES_PER_CLASS - 1] for indices in indices_by_class) + 1
    initial_paths = []
    for label in LABELS:
        class_paths = [path for path in sorted_paths[:stream_start] if get_label(path) == label]
        initial_paths += class_paths[-INITIAL_MESSAGES_PER_CLASS:]
    return initial_paths, sorted_paths[stream_start:]


def read_labelled_corpus(message_paths):
    """Return the messages as a labelled corpus, which is valid until the next call."""
    link_by_label(message_paths, "labelled")
    return mnbcli.read("labelled", input_format="mail")


def predict_labels(model, message_paths):
    """Return the predicted labels at the mail filter's default confidence threshold."""
    corpus = mnbcli.read(*message_paths, input_format="mail")
    return list(mnbcli.predict(model, corpus, min_confidence=DEFAULT_MAIL_MIN_CONFIDENCE).labels)


def select_errors(message_paths, predicted_labels):
    """Return the messages whose prediction is incorrect or an abstention."""
    return [
        path
        for path, predicted_label in zip(message_paths, predicted_labels, strict=True)
        if predicted_label != get_label(path)
    ]


def simulate_training_on_errors(initial_paths, stream_paths, tune):
    """Yield mnbcli's predictions, updating it daily with its errors and abstentions."""
    model = mnbcli.train(read_labelled_corpus(initial_paths), tune=tune)
    for batch in batched(stream_paths, MESSAGES_PER_DAY, strict=False):
        predicted_labels = predict_labels(model, batch)
        yield from predicted_labels
        if error_paths := select_errors(batch, predicted_labels):
            model = mnbcli.update(model, read_labelled_corpus(error_paths))


def simulate_periodic_retraining(initial_paths, stream_paths, tune):
    """Yield mnbcli's predictions, retraining it periodically on all earlier messages."""
    for start in range(0, len(stream_paths), MESSAGES_PER_RETRAINING):
        model = mnbcli.train(read_labelled_corpus(initial_paths + stream_paths[:start]), tune=tune)
        yield from predict_labels(model, stream_paths[start : start + MESSAGES_PER_RETRAINING])


def run_bogofilter(*arguments):
    """Run bogofilter on `BOGOFILTER_DATABASE`, and return its stdout."""
    command = ["bogofilter", "-d", BOGOFILTER_DATABASE, *arguments]
    return subprocess.run(command, capture_output=True, text=True).stdout


def train_bogofilter(message_paths):
    """Register each message with bogofilter under its true label."""
    for label, option in (("spam", "-s"), ("ham", "-n")):
        if class_paths := [path for path in message_paths if get_label(path) == label]:
            run_bogofilter(option, "-B", *class_paths)


def simulate_bogofilter(initial_paths, stream_paths):
    """Yield bogofilter's predictions, training it daily on its errors and abstentions."""
    Path(BOGOFILTER_DATABASE).mkdir()
    train_bogofilter(initial_paths)
    for batch in batched(stream_paths, MESSAGES_PER_DAY, strict=False):
        lines = run_bogofilter("-T", "-B", *batch).splitlines()
        predicted_labels = [BOGOFILTER_LABELS.get(line.split()[1]) for line in lines]
        yield from predicted_labels
        train_bogofilter(select_errors(batch, predicted_labels))


def count_errors(message_paths, predicted_labels):
    """Return the numbers of false positives and false negatives."""
    outcomes = list(zip(map(get_label, message_paths), predicted_labels, strict=True))
    false_negative_count = sum(
        label == "spam" and predicted_label != "spam" for label, predicted_label in outcomes
    )
    return outcomes.count(("ham", "spam")), false_negative_count


def benchmark_online_learning(message_paths):
    """Print the errors of bogofilter, and of mnbcli under each training policy."""
    warnings.simplefilter("ignore")
    initial_paths, stream_paths = split_by_date(message_paths)
    ham_count = sum(get_label(path) == "ham" for path in stream_paths)
    print_table_header(
        "Online learning in date order",
        "filter and training policy",
        f"false positives, of {ham_count:,} ham",
        f"false negatives, of {len(stream_paths) - ham_count:,} spam",
    )
    error_counts = count_errors(stream_paths, simulate_bogofilter(initial_paths, stream_paths))
    print_row("bogofilter, trained on errors and abstentions", *error_counts)
    policies = {
        "trained on errors and abstentions": simulate_training_on_errors,
        f"retrained every {MESSAGES_PER_RETRAINING}": simulate_periodic_retraining,
    }
    for policy, simulate_policy in policies.items():
        for variant, tune in (("`--tune`", True), ("untuned", False)):
            predicted_labels = simulate_policy(initial_paths, stream_paths, tune)
            print_row(f"{variant}, {policy}", *count_errors(stream_paths, predicted_labels))
