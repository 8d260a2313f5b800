"""Reading the corpora, and writing input files to the working directory.

A row is (label, text), the column order of the corpus files. A sample is (text, label), the
order that the Python API takes.
"""

import csv
import gzip
import json
import random
from pathlib import Path

MAX_CSV_FIELD_SIZE = 2**30


def list_corpus_names(corpora_directory):
    """Return the sorted names of the single-label corpora in `corpora_directory`."""
    return sorted(path.parent.name for path in corpora_directory.glob("*/train.csv.gz"))


def read_rows(corpora_directory, *corpus_names, splits=("train", "test")):
    """Return the concatenated rows of the `splits` of each of `corpus_names`."""
    csv.field_size_limit(MAX_CSV_FIELD_SIZE)
    rows = []
    for corpus_name in corpus_names:
        for split in splits:
            path = corpora_directory / corpus_name / f"{split}.csv.gz"
            with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
                rows += list(csv.reader(file))[1:]
    return rows


def read_samples(corpora_directory, corpus_name, split):
    """Return the (text, label) samples of one split of a corpus."""
    rows = read_rows(corpora_directory, corpus_name, splits=[split])
    return [(text, label) for label, text in rows]


def shuffle_rows(rows, repeat_count=1):
    """Return a new list of `repeat_count` copies of `rows`, shuffled with a fixed seed."""
    repeated_rows = rows * repeat_count
    random.Random(0).shuffle(repeated_rows)
    return repeated_rows


def mask_labels(rows, labelled_indices):
    """Return `rows` with an empty label wherever the index is not in `labelled_indices`."""
    return [
        (label if index in labelled_indices else "", text)
        for index, (label, text) in enumerate(rows)
    ]


def write_csv(path, rows, opener=open):
    """Write `rows` as CSV with the header `label,text`. `opener` may be `gzip.open`."""
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("label", "text"), *rows])


def write_jsonl(path, rows):
    """Write `rows` as JSON Lines with the keys `label` and `text`."""
    write_lines(path, (json.dumps({"label": label, "text": text}) for label, text in rows))


def write_lines(path, lines):
    """Write each of `lines` in UTF-8, followed by a newline."""
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
