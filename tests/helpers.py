"""Paths, file builders and process runners that several test modules use."""

import csv
import io
import json
import os
import pty
import re
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

lazy import openpyxl
lazy import pyarrow.parquet

import mnbcli

PROJECT_ROOT = Path(__file__).parent.parent
SAMPLE_DATA_DIRECTORY = PROJECT_ROOT / "sample_data"
SAVED_MODELS_DIRECTORY = PROJECT_ROOT / "tests/saved"
WORKBOOKS_DIRECTORY = PROJECT_ROOT / "tests/workbooks"  # saved by LibreOffice
_CORPORA_PATH = os.environ.get("MNBCLI_CORPORA")
CORPORA_DIRECTORY = Path(_CORPORA_PATH).resolve() if _CORPORA_PATH else None
CLI_COMMAND = [sys.executable, "-m", "mnbcli"]
PIPED_STDIO = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


class CommandResult(NamedTuple):
    """The stdout and stderr of one command."""

    out: str
    err: str

    @property
    def records(self):
        """The rows of TSV output, as dicts keyed by column name."""
        header, *rows = (line.split("\t") for line in self.out.split("\n")[:-1])
        return [dict(zip(header, row, strict=True)) for row in rows]

    @property
    def objects(self):
        """The objects of JSON Lines output."""
        return [json.loads(line) for line in self.out.split("\n")[:-1]]

    def get_column(self, name):
        """Return the values of the TSV column `name`."""
        return [record[name] for record in self.records]


def write_file(path, content):
    """Write `content` (str or bytes) to `path`, creating its directories, and return the Path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def make_csv(rows, header=("text", "label"), **dialect):
    """Return `rows` as CSV text, below `header` unless that is empty."""
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows([header, *rows] if header else rows)
    return buffer.getvalue()


def make_workbook(**sheets):
    """Return the bytes of an xlsx file with one sheet of rows per keyword argument."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def make_parquet(objects, **writer_options):
    """Return the bytes of a Parquet file with one row per dict in `objects`."""
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(objects), buffer, **writer_options)
    return buffer.getvalue()


def make_pdf(text, is_encrypted=False):
    """Return a one-page PDF. Readers rebuild its missing cross-reference table."""
    lines = (line.replace("\\", "").replace("(", "").replace(")", "") for line in text.splitlines())
    page = "BT /F 9 Tf 11 TL 20 780 Td " + " ".join(f"({line}) '" for line in lines) + " ET"
    font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Resources{font}>>",
        f"<</Length {len(page)}>>stream\n{page}\nendstream",
        f"<</Filter/Standard/V 1/R 2/P -4/O<{'1' * 64}>/U<{'2' * 64}>>>",
    ]
    body = "".join(
        f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1)
    )
    trailer = "/Encrypt 5 0 R/ID[<00><00>]" if is_encrypted else ""
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R{trailer}>>\n%%EOF".encode("ascii", "replace")


def make_zip(members):
    """Return the bytes of a zip archive. `members` maps names to contents."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def load_samples(name="articles.csv"):
    """Return the (text, label) rows of a CSV file in `sample_data/`."""
    with open(SAMPLE_DATA_DIRECTORY / name, newline="") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


def get_model_state(model="model.joblib"):
    """Return all counts of `model` (a Model or a path) as comparable Python values.

    The tuple holds the document count of each class, the terms, the three CSR arrays of the count
    matrix, and the fingerprints.
    """
    if not isinstance(model, mnbcli.Model):
        model = mnbcli.load(model)
    counts = model.counts
    arrays = counts.matrix.indptr, counts.matrix.indices, counts.matrix.data, counts.fingerprints
    return (
        dict(counts.list_label_counts()),
        counts.terms.to_list(),
        *(array.tolist() for array in arrays),
    )


def get_class_document_counts(model="model.joblib"):
    """Return {class name: document count} for `model` (a Model or a path)."""
    return get_model_state(model)[0]


def start_cli(*arguments, **popen_options):
    """Start mnbcli as a subprocess. Its standard streams default to pipes."""
    return subprocess.Popen([*CLI_COMMAND, *map(str, arguments)], **PIPED_STDIO | popen_options)


def wait_for_process(process, stdin=None):
    """Send `stdin` to `process`, and return its (exit status, stdout, stderr)."""
    stdout, stderr = process.communicate(stdin, timeout=120)
    return process.returncode, stdout, stderr


def run_in_terminal(*arguments, keystrokes=b"", **environment):
    """Run mnbcli on an 80-column pseudo-terminal, and return its output. It must exit with 0."""
    master_fd, slave_fd = pty.openpty()
    environment = {"TERM": "xterm", "COLUMNS": "80", **environment}
    process = start_cli(
        *arguments, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd, env=environment
    )
    os.close(slave_fd)
    os.write(master_fd, keystrokes)
    output = b""
    # Linux reports the end of a pseudo-terminal's output as EIO.
    with suppress(OSError):
        while chunk := os.read(master_fd, 2**16):
            output += chunk
    os.close(master_fd)
    assert process.wait() == 0, output
    return output.decode().replace("\r\n", "\n")


def strip_ansi_styles(text):
    """Return `text` without SGR escape sequences."""
    return re.sub(r"\x1b\[[0-9;]*m", "", text)
