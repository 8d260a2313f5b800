"""A typical scikit-learn text classification script, the baseline of the benchmarks.

It runs in the baselines' virtual environment. Imports that only some subcommands need are local,
so that they do not add to the measured time of the others.
"""

import argparse
import os
import sys
import unicodedata

import joblib
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

# Scripts that are written without spaces between words.
UNSEGMENTED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
TOKEN_PATTERN = (
    rf"(?V1)[{UNSEGMENTED}]\p{{M}}*"
    rf"|[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSEGMENTED}]]+"
    r"|[\p{So}\p{Sc}!?]"
)
CHARACTER_BIGRAM_PATTERN = rf"(?V1)(?:[[{UNSEGMENTED}]--\p{{M}}]\p{{M}}*){{2}}"


def normalize_text(text):
    """Return `text` in NFKC, case-folded."""
    return unicodedata.normalize("NFKC", text).casefold()


class UnicodeTokenizer:
    """Splits text in any script into words, symbols and characters of unsegmented scripts.

    `add_character_bigrams` adds the character bigrams of unsegmented scripts, as mnbcli does.
    """

    def __init__(self, add_character_bigrams):
        import regex

        self.token_regex = regex.compile(TOKEN_PATTERN)
        self.bigram_regex = None
        if add_character_bigrams:
            self.bigram_regex = regex.compile(CHARACTER_BIGRAM_PATTERN)

    def __call__(self, text):
        tokens = self.token_regex.findall(text)
        if self.bigram_regex is None:
            return tokens
        return tokens + self.bigram_regex.findall(text, overlapped=True)


def read_table(path):
    """Return the file or directory `path` as a DataFrame. "-" reads lines from stdin."""
    if path == "-":
        return pd.DataFrame({"text": sys.stdin.read().split("\n")[:-1]})
    if os.path.isdir(path):
        from sklearn.datasets import load_files

        files = load_files(path, encoding="utf-8", shuffle=False)
        labels = [files.target_names[class_index] for class_index in files.target]
        return pd.DataFrame({"text": files.data, "label": labels})
    if ".json" in path:
        return pd.read_json(path, lines=".jsonl" in path, dtype=False)
    if path.endswith(".xlsx"):
        return pd.read_excel(path, dtype=str, keep_default_na=False)
    if path.endswith(".parquet"):
        return pd.read_parquet(path)
    if path.endswith(".ft"):
        with open(path, encoding="utf-8") as file:
            rows = [line.removeprefix("__label__").split(" ", 1) for line in file]
        return pd.DataFrame(rows, columns=["label", "text"])
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def create_vectorizer(options):
    """Return a sublinear TF-IDF vectorizer for --svm, and a count vectorizer otherwise."""
    parameters = {"ngram_range": (1, options.ngrams), "binary": options.binary}
    if options.tokenizer:
        parameters |= {
            "preprocessor": normalize_text,
            "tokenizer": UnicodeTokenizer(options.tokenizer == "unicode-bigrams"),
            "token_pattern": None,
        }
    if options.svm:
        return TfidfVectorizer(sublinear_tf=True, **parameters)
    return CountVectorizer(**parameters)


def train_model(table, options):
    """Fit and save a pipeline. A column named `labels` selects multi-label training."""
    if "labels" in table:
        train_multilabel_model(table, options)
        return
    if options.svm:
        from sklearn.svm import LinearSVC

        classifier = LinearSVC()
    else:
        classifier = MultinomialNB()
    pipeline = make_pipeline(create_vectorizer(options), classifier)
    joblib.dump(pipeline.fit(table["text"], table["label"]), options.model)


def train_multilabel_model(table, options):
    """Fit a one-vs-rest SVM, and save it with its label binarizer."""
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import MultiLabelBinarizer
    from sklearn.svm import LinearSVC

    binarizer = MultiLabelBinarizer()
    pipeline = make_pipeline(create_vectorizer(options), OneVsRestClassifier(LinearSVC()))
    pipeline.fit(table["text"], binarizer.fit_transform(table["labels"]))
    joblib.dump((pipeline, binarizer), options.model)


def write_multilabel_predictions(table, pipeline, binarizer):
    """Write each row's top label and all labels with a positive score, as JSON Lines."""
    scores = pipeline.decision_function(table["text"])
    is_predicted = (scores > 0) | (scores == scores.max(axis=1, keepdims=True))
    records = pd.DataFrame({"labels": binarizer.inverse_transform(is_predicted)})
    records.to_json(sys.stdout, orient="records", lines=True)


def write_predictions(table, options):
    """Write each row's label, confidence and, without --brief, log-probabilities."""
    import numpy as np

    model = joblib.load(options.model)
    if isinstance(model, tuple):
        write_multilabel_predictions(table, *model)
        return
    log_probs = model.predict_log_proba(table["text"])
    labels = model.classes_[log_probs.argmax(axis=1)]
    confidences = np.exp(log_probs.max(axis=1))
    records = pd.DataFrame({"label": labels, "confidence": confidences})
    if not options.brief:
        records = records.join(pd.DataFrame(log_probs, columns=model.classes_).add_prefix("logp:"))
    if options.format == "jsonl":
        records.to_json(sys.stdout, orient="records", lines=True, double_precision=6)
    else:
        delimiter = "," if options.format == "csv" else "\t"
        records.to_csv(sys.stdout, sep=delimiter, float_format="%.6f")


def write_classification_report(table, options):
    """Write scikit-learn's classification report for the labelled `table`."""
    from sklearn.metrics import classification_report

    predicted_labels = joblib.load(options.model).predict(table["text"])
    print(classification_report(table["label"], predicted_labels, digits=4, zero_division=0))


def write_vectors(table, options):
    """Write the document-term matrix of `table` in svmlight format."""
    from sklearn.datasets import dump_svmlight_file

    counts = create_vectorizer(options).fit_transform(table["text"])
    dump_svmlight_file(counts, pd.factorize(table["label"])[0], sys.stdout.buffer)


SUBCOMMANDS = {
    "train": train_model,
    "predict": write_predictions,
    "evaluate": write_classification_report,
    "vectorize": write_vectors,
}


def main():
    """Run the baseline command that the arguments name."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subcommand", choices=SUBCOMMANDS)
    parser.add_argument("input", nargs="?", default="-")
    parser.add_argument("-m", "--model")
    parser.add_argument("--ngrams", type=int, default=1)
    parser.add_argument("--tokenizer", choices=["unicode", "unicode-bigrams"])
    parser.add_argument("--format")
    for flag in ("--binary", "--brief", "--svm"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    SUBCOMMANDS[options.subcommand](read_table(options.input), options)


if __name__ == "__main__":
    main()
