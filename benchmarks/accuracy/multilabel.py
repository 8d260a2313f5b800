"""Multi-label F1 of mnbcli and of a one-vs-rest SVM, measured through the command line."""

import json
import re
from collections import Counter
from statistics import mean

from benchmarks.datasets import read_rows
from benchmarks.harness import build_baseline_command, build_mnbcli_command
from benchmarks.markdown import print_row, print_table_header
from benchmarks.multilabel_data import iter_multilabel_corpora, write_multilabel_splits

HEADLINE_WORD_COUNT = 6
MIN_LABEL_LENGTH = 4
MIN_LABEL_FREQUENCY = 8


def build_headline_corpus(corpora_directory):
    """Return training and test rows of agnews-7600 with a long-tailed label distribution.

    The labels of a story are taken from its first words, which are removed from its text.
    """
    stories = [
        re.findall("[a-z]+", text.lower())
        for _, text in read_rows(corpora_directory, "agnews-7600")
    ]
    label_counts = Counter(
        word
        for words in stories
        for word in set(words[:HEADLINE_WORD_COUNT])
        if len(word) >= MIN_LABEL_LENGTH
    )
    rows = []
    for words in stories:
        headline_words = set(words[:HEADLINE_WORD_COUNT])
        labels = sorted(
            word for word in headline_words if label_counts[word] >= MIN_LABEL_FREQUENCY
        )
        text = " ".join(words[HEADLINE_WORD_COUNT:])
        if labels and text:
            rows.append((labels, text))
    split_index = len(rows) * 4 // 5
    return rows[:split_index], rows[split_index:]


def compute_f1_scores(jsonl_output, true_label_sets):
    """Return micro and macro F1 in percent. Macro F1 covers the labels in `true_label_sets`."""
    true_positives = Counter()
    predicted_plus_true = Counter()
    for line, true_labels in zip(jsonl_output.splitlines(), true_label_sets, strict=True):
        predicted_labels = set(json.loads(line)["labels"])
        true_positives.update(predicted_labels & true_labels)
        predicted_plus_true.update([*predicted_labels, *true_labels])
    macro_f1 = mean(
        2 * true_positives[label] / predicted_plus_true[label]
        for label in set().union(*true_label_sets)
    )
    return 200 * true_positives.total() / predicted_plus_true.total(), 100 * macro_f1


def compare_classifiers(baseline_python, train_rows, test_rows):
    """Return the (micro F1, macro F1) of the SVM, of untuned mnbcli and of tuned mnbcli."""
    write_multilabel_splits(train_rows, test_rows)
    build_baseline_command(baseline_python, "train train.jsonl --svm").run()
    outputs = [build_baseline_command(baseline_python, "predict test.jsonl --svm").capture_output()]
    predict_command = build_mnbcli_command("predict test.jsonl --brief --format jsonl")
    for tune_option in ("", "--tune"):
        build_mnbcli_command(f"train --multi-label train.jsonl {tune_option}").run()
        outputs.append(predict_command.capture_output())
    true_label_sets = [set(labels) for labels, _ in test_rows]
    return [compute_f1_scores(output, true_label_sets) for output in outputs]


def print_f1_row(name, f1_scores):
    """Print a row with one cell for each (micro F1, macro F1) in `f1_scores`."""
    print_row(name, *(f"{micro_f1:.1f} / {macro_f1:.1f}" for micro_f1, macro_f1 in f1_scores))


def benchmark_multilabel_f1(options):
    """Compare the classifiers on the multi-label corpora, and on the derived headline corpus."""
    print_table_header("Multi-label micro / macro F1 (%)", "corpus", "SVM", "mnbcli", "`--tune`")
    scores_by_corpus = []
    for corpus_name, train_rows, test_rows in iter_multilabel_corpora(options.corpora):
        f1_scores = compare_classifiers(options.baseline_python, train_rows, test_rows)
        print_f1_row(corpus_name, f1_scores)
        scores_by_corpus.append(f1_scores)
    mean_scores = [
        tuple(map(mean, zip(*classifier_scores, strict=True)))
        for classifier_scores in zip(*scores_by_corpus, strict=True)
    ]
    print_f1_row("**mean**", mean_scores)

    train_rows, test_rows = build_headline_corpus(options.corpora)
    f1_scores = compare_classifiers(options.baseline_python, train_rows, test_rows)
    # `inspect` writes a header and one line per label.
    label_count = len(build_mnbcli_command("inspect").capture_output().splitlines()) - 1
    print_f1_row(f"headline words, {label_count} labels", f1_scores)
