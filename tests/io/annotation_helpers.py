"""Functions that run `predict --annotate` and inspect its output."""

import io
import re
from pathlib import Path

lazy import openpyxl

from mnbcli.io.output_columns import PREDICTION_COLUMNS

_LABEL_PATTERN = "(?:education|news|sports|)"
# One regular expression per prediction column, for the model of the `trained` fixture.
PREDICTION_PATTERNS = (
    _LABEL_PATTERN,
    r"[01]\.\d{6}",
    "(?:ok|unsure|no_evidence)",
    _LABEL_PATTERN,
    _LABEL_PATTERN,
)


def annotate_file(cli, path, *options, output_path=None):
    """Annotate `path`, and return the bytes of `output_path` (default: "out" and its extension)."""
    output_path = output_path or "out" + Path(path).suffix
    cli("predict", path, "--annotate", "-j1", *options, "-o", output_path)
    return Path(output_path).read_bytes()


def mask_predictions(text):
    """Return CSV or TSV `text` with the prediction fields of each row replaced by one "@"."""
    for delimiter in ",\t":
        text = text.replace(delimiter.join(PREDICTION_COLUMNS), "@")
    return re.sub("[,\t]".join(PREDICTION_PATTERNS) + "(?![a-z])", "@", text)


def read_sheet_rows(content):
    """Return the cell values of the active sheet of the xlsx file `content`, as lists."""
    sheet = openpyxl.load_workbook(io.BytesIO(content)).active
    return [list(row) for row in sheet.values]
