"""Single-label accuracy and calibration, measured through the command line.

Accuracy is that of the most probable class, whatever the status of the prediction, because the
baselines never abstain.
"""

import json
import re
import unicodedata
from html import escape
from statistics import mean
from typing import NamedTuple

from benchmarks.datasets import list_corpus_names, read_rows, write_csv
from benchmarks.harness import BASELINE_MODEL_PATH, BASELINE_SCRIPT, MNBCLI_EXECUTABLE, Command
from benchmarks.markdown import print_corpus_table, print_row, print_table_header

MAIL_HTML_TEMPLATE = (
    '<html><head><style>p {{margin: 0}}</style></head><body lang="EN-GB"><div dir="ltr" '
    'style="font-family: Calibri"><p class="MsoNormal"><span>{}&nbsp;</span><o:p></o:p></p><br>'
    "</div></body></html>"
)


class ModelQuality(NamedTuple):
    """Test metrics as proportions. `estimate_error` is |estimated accuracy - `accuracy`|."""

    accuracy: float
    calibration_error: float
    estimate_error: float


def run_mnbcli(*arguments):
    """Run mnbcli with `arguments` on the benchmark's model, and return its stdout."""
    command = Command([MNBCLI_EXECUTABLE, *map(str, arguments), "-m", "mnbcli.joblib"])
    return command.capture_output()


def predict_top_class(path):
    """Return the JSON records of `predict`. Their `log_probs` hold only the most probable class."""
    output = run_mnbcli("predict", path, "--top", "1", "--format", "jsonl")
    return [json.loads(line) for line in output.splitlines()]


def measure_accuracy(path, rows):
    """Return the accuracy of the saved model on the file `path`, which contains `rows`."""
    records = predict_top_class(path)
    return mean(
        label in record["log_probs"] for record, (label, _) in zip(records, rows, strict=True)
    )


def read_estimated_accuracy():
    """Return the accuracy that `train` estimated for the saved model."""
    return json.loads(run_mnbcli("inspect", "--format", "jsonl"))["estimated_accuracy"]


def read_split(corpus_directory, split):
    """Return the rows of one split of the corpus in `corpus_directory`."""
    return read_rows(corpus_directory.parent, corpus_directory.name, splits=[split])


def evaluate_mnbcli(corpus_directory, *train_options):
    """Train with `train_options`, and return the `ModelQuality` on the test split."""
    run_mnbcli("train", corpus_directory / "train.csv.gz", *train_options)
    test_path = corpus_directory / "test.csv.gz"
    accuracy = measure_accuracy(test_path, read_split(corpus_directory, "test"))
    report = json.loads(run_mnbcli("evaluate", test_path, "--format", "jsonl"))
    estimate_error = abs(read_estimated_accuracy() - accuracy)
    return ModelQuality(accuracy, report["calibration_error"], estimate_error)


def evaluate_baseline(baseline_python, corpus_directory, *train_options):
    """Train the scikit-learn baseline with `train_options`, and return its test accuracy."""
    arguments = [baseline_python, BASELINE_SCRIPT, "-m", BASELINE_MODEL_PATH]
    Command([*arguments, "train", corpus_directory / "train.csv.gz", *train_options]).run()
    report = Command([*arguments, "evaluate", corpus_directory / "test.csv.gz"]).capture_output()
    return float(re.search(r"^ *accuracy +([\d.]+)", report, re.MULTILINE)[1])


def format_percentages(*proportions):
    """Return each of `proportions` as a percentage with one decimal."""
    return [f"{100 * proportion:.1f}" for proportion in proportions]


def compare_classifiers(baseline_python, corpus_directory):
    """Return the metrics of both baselines and both mnbcli variants on one corpus, in percent."""
    svm_options = "--svm", "--ngrams", "2", "--tokenizer", "unicode"
    naive_bayes_accuracy = evaluate_baseline(baseline_python, corpus_directory)
    svm_accuracy = evaluate_baseline(baseline_python, corpus_directory, *svm_options)
    untuned = evaluate_mnbcli(corpus_directory)
    tuned = evaluate_mnbcli(corpus_directory, "--tune")
    proportions = {
        "scikit-learn NB": naive_bayes_accuracy,
        "SVM": svm_accuracy,
        "mnbcli": untuned.accuracy,
        "`--tune`": tuned.accuracy,
        "calibration error, untuned": untuned.calibration_error,
        "calibration error, tuned": tuned.calibration_error,
        "estimate error, untuned": untuned.estimate_error,
        "estimate error, tuned": tuned.estimate_error,
    }
    return {name: 100 * proportion for name, proportion in proportions.items()}


def benchmark_test_accuracy(options):
    """Compare mnbcli with MultinomialNB, and with LinearSVC on unigram and bigram TF-IDF."""
    corpus_results = (
        (name, compare_classifiers(options.baseline_python, options.corpora / name))
        for name in list_corpus_names(options.corpora)
    )
    print_corpus_table("Test accuracy (%)", corpus_results)


def compute_acceptance_rate(records, min_confidence):
    """Return the proportion of prediction `records` that `--min-confidence` would accept."""
    return mean(
        record["status"] == "ok" and record["confidence"] >= min_confidence for record in records
    )


def benchmark_out_of_scope_rejection(options):
    """Measure the out-of-scope texts rejected and the correct predictions retained by threshold."""
    corpus_directory = options.corpora / "clinc150"
    column_names = "untuned: rejected", "untuned: retained", "tuned: rejected", "tuned: retained"
    print_table_header("Out-of-scope rejection, clinc150 (%)", "`--min-confidence`", *column_names)
    test_rows = read_split(corpus_directory, "test")
    records_by_variant = []
    for train_options in ([], ["--tune"]):
        run_mnbcli("train", corpus_directory / "train.csv.gz", *train_options)
        test_records = predict_top_class(corpus_directory / "test.csv.gz")
        correct_records = [
            record
            for record, (label, _) in zip(test_records, test_rows, strict=True)
            if record["label"] == label
        ]
        out_of_scope_records = predict_top_class(corpus_directory / "out_of_scope.csv.gz")
        records_by_variant.append((out_of_scope_records, correct_records))
    for min_confidence in (0.3, 0.5, 0.7, 0.9):
        rates = []
        for out_of_scope_records, correct_records in records_by_variant:
            rates.append(1 - compute_acceptance_rate(out_of_scope_records, min_confidence))
            rates.append(compute_acceptance_rate(correct_records, min_confidence))
        print_row(min_confidence, *format_percentages(*rates))


def remove_diacritics(text):
    """Return `text` in NFD, without combining diacritical marks."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))


def wrap_in_html(text):
    """Return `text` in the HTML that a mail client would generate."""
    return MAIL_HTML_TEMPLATE.format(escape(text))


def print_orthography_row(description, corpus_directory, transform_train=str, transform_test=str):
    """Print the measured and estimated accuracy on a corpus whose texts are transformed."""
    train_rows = read_split(corpus_directory, "train")
    test_rows = read_split(corpus_directory, "test")
    write_csv("train.csv", [(label, transform_train(text)) for label, text in train_rows])
    write_csv("test.csv", [(label, transform_test(text)) for label, text in test_rows])
    run_mnbcli("train", "train.csv")
    accuracy = measure_accuracy("test.csv", test_rows)
    print_row(description, *format_percentages(accuracy, read_estimated_accuracy()))


def benchmark_orthography(options):
    """Measure the untuned model on other orthographies, without diacritics, and inside HTML."""
    print_table_header("Orthography and markup (%)", "corpus", "accuracy", "estimated accuracy")
    for corpus_directory in sorted(options.corpora.glob("spellings/*/")):
        print_orthography_row(corpus_directory.name, corpus_directory)
    print_orthography_row(
        "sib200-es, tested without accents",
        options.corpora / "spellings/sib200-es",
        transform_test=remove_diacritics,
    )
    print_orthography_row(
        "banking77 in a mail client's HTML",
        options.corpora / "banking77",
        transform_train=wrap_in_html,
        transform_test=wrap_in_html,
    )
