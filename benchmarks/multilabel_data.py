"""Input files of the multi-label benchmarks. A row is (list of labels, text)."""

import gzip
import json
import re

from benchmarks.datasets import write_lines


def iter_multilabel_corpora(corpora_directory):
    """Yield the name, training rows and test rows of each multi-label corpus."""
    for directory in sorted(corpora_directory.glob("several-labels/*/")):
        train_rows = _read_multilabel_rows(directory / "train.jsonl.gz")
        test_rows = _read_multilabel_rows(directory / "test.jsonl.gz")
        yield directory.name, train_rows, test_rows


def _read_multilabel_rows(path):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [(record["labels"], record["text"]) for record in map(json.loads, file)]


def write_multilabel_splits(train_rows, test_rows):
    """Write train.jsonl and test.jsonl, and train.ft and test.ft in fastText's format."""
    for split, rows in (("train", train_rows), ("test", test_rows)):
        json_lines = (json.dumps({"labels": labels, "text": text}) for labels, text in rows)
        write_lines(f"{split}.jsonl", json_lines)
        write_lines(f"{split}.ft", (_format_fasttext_line(labels, text) for labels, text in rows))


def _format_fasttext_line(labels, text):
    tokens = re.findall(r"\w+|[^\w\s]", text.lower())
    return " ".join([*(f"__label__{label}" for label in labels), *tokens])
