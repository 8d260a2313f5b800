"""Inputs and terminal interactions for the tests of the `label` command."""

import json
import re
from functools import cache

from tests.helpers import load_samples, make_csv, make_workbook, write_file
from tests.terminal import PseudoTerminal

SAMPLES = load_samples()
UNLABELLED_ROWS = [(row_id, text) for row_id, (text, _) in enumerate(SAMPLES)]
HEADER = ("id", "text")


@cache
def make_input(name):
    """Return the content of the input file `name`, which contains `UNLABELLED_ROWS`."""
    match name:
        case "a.csv":  # with a preamble line
            return "Export\n" + make_csv(UNLABELLED_ROWS, HEADER, delimiter=";")
        case "b.csv":  # with an empty label column
            rows = [(row_id, "", text) for row_id, text in UNLABELLED_ROWS]
            return make_csv(rows, ("id", "Category", "text"))
        case "a.jsonl":
            objects = ({"id": row_id, "text": text} for row_id, text in UNLABELLED_ROWS)
            return "".join(json.dumps(row) + "\n" for row in objects)
        case "a.xlsx":
            return make_workbook(Data=[HEADER, *UNLABELLED_ROWS])
    raise ValueError(f"There is no input named {name!r}.")


def write_input(name):
    """Write the input file `name`, and return its path."""
    return write_file(name, make_input(name))


def parse_row_id(screen):
    """Return the id of the row that the prompt `screen` displays."""
    return int(re.search(r"(?m)^(\d+)$", screen)[1])


def get_true_label(row_id):
    """Return the label of the sample with index `row_id`."""
    _, label = SAMPLES[row_id]
    return label


def submit_true_label(terminal, screen):
    """Select or type the true label of the row on `screen`, and return the next screen."""
    label = get_true_label(parse_row_id(screen))
    menu_entry = re.search(rf"(\d)  {label}", screen)
    return terminal.send_keys(menu_entry[1] if menu_entry else f"n{label}\n")


def label_five_rows(input_path, output_path):
    """Label five rows in an interactive session, and return {row id: label}."""
    entered_labels = {}
    with PseudoTerminal("label", input_path, "-o", output_path) as terminal:
        screen = terminal.send_keys()
        for _ in range(5):
            row_id = parse_row_id(screen)
            entered_labels[row_id] = get_true_label(row_id)
            screen = submit_true_label(terminal, screen)
    return entered_labels
