"""Check mnbcli's input limits, and measure time and memory at them.

Input that exceeds a limit must be rejected within 2 GB of address space and 20 seconds. Input at
a limit must be accepted. The tables that docs/limits.md shows are written into it.
"""

import argparse
import gzip
import io
import random
import resource
import subprocess
import time
import zipfile
from compression import zstd
from functools import partial
from pathlib import Path

import openpyxl

from benchmarks.datasets import write_csv, write_lines
from benchmarks.harness import (
    ENVIRONMENT,
    MNBCLI_EXECUTABLE,
    CommandError,
    build_mnbcli_command,
    enter_temporary_directory,
    measure_resource_cells,
)
from benchmarks.markdown import print_row, print_table_header
from benchmarks.repeated_patterns import benchmark_repeated_patterns
from benchmarks.reporting import DOCS_DIRECTORY, ResultTable, run_benchmarks
from mnbcli.utils import limits

MAX_ADDRESS_SPACE_BYTES = 2 * 10**9
TIMEOUT_SECONDS = 20
CHUNK_BYTES = 2**26

# Each case is (description, shell script, substring expected in the error message).
REJECTION_CASES = (
    ("a file over 64 MB", "mnbcli predict document.txt", "64 MB"),
    ("a cell over 64 MB", "mnbcli train cell.csv", "64 MB"),
    ("an unterminated line on stdin", "yes | tr -d '\\n' | mnbcli predict", "64 MB"),
    ("an unterminated quoted cell", "(echo 'label,text\na,\"'; yes) | mnbcli train", "64 MB"),
    ("an archive of one 16 GB line", "mnbcli train bomb.csv.gz", "64 MB"),
    ("a header of 1,000,001 columns", "mnbcli train header.csv", "columns"),
    ("a row of 22 million fields", "mnbcli train row.csv", "line 2"),
    ("10,001 classes", "mnbcli train classes.csv", "10,000"),
    ("JSON nested ten million deep", "mnbcli train nested.jsonl", "nesting"),
    ("a .zst of one 16 GB line", "mnbcli train bomb.csv.zst", "64 MB"),
    ("a JSON object over 128 MB", "mnbcli train object.json", "limit"),
    ("a zip over 4 GB", "mnbcli train bomb.zip", "limit"),
    ("a zip of a million members", "mnbcli train members.zip", "limit"),
    ("a workbook over 512 MB", "mnbcli train bomb.xlsx", "limit"),
    ("a sheet of 79 million empty cells", "mnbcli train sparse.xlsx", "limit"),
)


def limit_address_space():
    """Limit the virtual memory of the calling process to `MAX_ADDRESS_SPACE_BYTES`."""
    resource.setrlimit(resource.RLIMIT_AS, (MAX_ADDRESS_SPACE_BYTES, MAX_ADDRESS_SPACE_BYTES))


def check_rejection(description, script, expected_message):
    """Print the time of the shell `script`. It must fail with `expected_message`."""
    start_time = time.perf_counter()
    result = subprocess.run(
        ["sh", "-c", script.replace("mnbcli", MNBCLI_EXECUTABLE)],
        capture_output=True,
        text=True,
        env=ENVIRONMENT,
        preexec_fn=limit_address_space,
        timeout=TIMEOUT_SECONDS,
    )
    if result.returncode != 1 or expected_message not in result.stderr:
        raise CommandError(
            f"{description}: expected exit status 1 and {expected_message!r} in stderr, "
            f"got status {result.returncode} and: {result.stderr[-500:]}"
        )
    print_row(description, f"{time.perf_counter() - start_time:.1f}")


def write_oversized_text_files():
    """Write the text, CSV and JSON files of `REJECTION_CASES`."""
    oversized_text = "word " * (limits.MAX_DOCUMENT_BYTES // 5 + 1)
    Path("document.txt").write_text(oversized_text)
    write_csv("cell.csv", [("a", oversized_text)])
    write_lines("header.csv", [",".join(f"c{index}" for index in range(limits.MAX_COLUMNS + 1))])
    write_lines("row.csv", ["label,text", "ab," * (limits.MAX_DOCUMENT_BYTES // 3)])
    row_count = 2 * (limits.MAX_CLASSES + 1)
    write_csv("classes.csv", [(f"c{index // 2}", "word") for index in range(row_count)])
    write_lines("nested.jsonl", ["[" * 10**7])
    object_count = limits.MAX_JSON_OBJECT_BYTES // 3 + 1
    Path("object.json").write_bytes(b'{"rows": [' + b"{}," * object_count)


def write_oversized_archives():
    """Write the compressed files, zip archives and workbooks of `REJECTION_CASES`."""
    Path("bomb.csv.gz").write_bytes(gzip.compress(b"a" * 2**24) * 1000)
    Path("bomb.csv.zst").write_bytes(zstd.compress(b"a" * 2**24) * 1000)
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for index in range(limits.MAX_ARCHIVE_BYTES // CHUNK_BYTES + 1):
            archive.writestr(f"a/{index}", b"a" * CHUNK_BYTES)
    with zipfile.ZipFile("members.zip", "w") as archive:
        for index in range(4 * limits.MAX_ARCHIVE_MEMBERS):
            archive.writestr(f"{index:x}", b"")
    chunk_count = limits.MAX_WORKBOOK_BYTES // CHUNK_BYTES + 1
    write_workbook("bomb.xlsx", [b" " * CHUNK_BYTES] * chunk_count)
    row_xml = b'<row r="%d"><c r="%s%d"><v>1</v></c></row>'
    write_workbook("sparse.xlsx", [row_xml % (1, b"A", 1), row_xml % (10**6, b"CA", 10**6)])


def write_workbook(path, xml_chunks):
    """Write a workbook with one sheet, whose <sheetData> element contains `xml_chunks`."""
    empty_workbook = io.BytesIO()
    openpyxl.Workbook().save(empty_workbook)
    with (
        zipfile.ZipFile(empty_workbook) as template,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as workbook,
    ):
        for member_name in template.namelist():
            prefix, start_tag, suffix = template.read(member_name).partition(b"<sheetData>")
            inserted_chunks = xml_chunks if start_tag else ()
            with workbook.open(member_name, "w") as member:
                member.writelines([prefix, start_tag, *inserted_chunks, suffix])


def benchmark_rejected_input():
    """Check and time each of `REJECTION_CASES`."""
    write_oversized_text_files()
    write_oversized_archives()
    write_csv("small.csv", [("a", "one"), ("b", "two")])
    build_mnbcli_command("train -m model.joblib", "small.csv").run()
    print_table_header("Rejected input", "input", "seconds")
    for case in REJECTION_CASES:
        check_rejection(*case)


def measure_large_csv(table, description, options=""):
    """Add the time and memory of `train` and `predict` on large.csv."""
    train_command = build_mnbcli_command(f"train large.csv {options}")
    predict_command = build_mnbcli_command(f"predict large.csv --brief {options}")
    table.add_row(description, *measure_resource_cells([train_command, predict_command]))


def generate_vocabulary_rows(vocabulary_size, copy_count):
    """Yield `copy_count` copies of texts of 1,000 unique words. Each copy has two classes."""
    texts = [
        " ".join(f"{word_index:x}" for word_index in range(start, start + 1000))
        for start in range(0, vocabulary_size, 1000)
    ]
    for copy_index in range(copy_count):
        for text_index, text in enumerate(texts):
            yield f"c{copy_index}-{text_index % 2}", text


def benchmark_input_at_limits():
    """Measure `train` and `predict` on the largest input that each limit allows."""
    rng = random.Random(0)
    words = [f"w{index}" for index in range(10**5)]
    column_names = "train, s", "train, MB", "predict, s", "predict, MB"
    table = ResultTable("Input at the limits", "input", *column_names, run_counts="1")

    text = " ".join(rng.choices(words, k=10**7))[: limits.MAX_DOCUMENT_BYTES]
    write_csv("large.csv", [("a", text), ("b", "word")])
    measure_large_csv(table, "a document of 64 MB")

    write_csv("large.csv", [("a", "退款，" * (limits.MAX_DOCUMENT_BYTES // 9)), ("b", "word")])
    measure_large_csv(table, "a document of 64 MB in Chinese")

    rows = [
        (index % limits.MAX_CLASSES, " ".join(rng.choices(words, k=20))) for index in range(30_000)
    ]
    write_csv("large.csv", rows)
    measure_large_csv(table, "10,000 classes, 100,000 words, 30,000 documents")

    term_count = limits.MAX_COLUMNS - 1
    header = "label," + ",".join(f"w{index}" for index in range(term_count))
    write_lines("large.csv", [header, *(label + ",1" * term_count for label in "ab")])
    measure_large_csv(table, "a million columns", "--input-format counts")

    write_csv("large.csv", generate_vocabulary_rows(limits.MAX_VOCABULARY_SIZE, copy_count=1))
    measure_large_csv(table, "30 million words")

    write_csv("large.csv", generate_vocabulary_rows(limits.MAX_NONZEROS // 100, copy_count=100))
    measure_large_csv(table, "100 million nonzero word-class counts")
    return table


def main():
    """Run the selected parts. Exit with status 1 if any failed."""
    parser = argparse.ArgumentParser(description=__doc__)
    part_names = ["rejected", "at_limits", "patterns"]
    parser.add_argument("--only", nargs="+", choices=part_names, default=part_names)
    parser.add_argument(
        "--document-bytes",
        type=int,
        default=limits.MAX_DOCUMENT_BYTES,
        help="the size of a document in `patterns`; with another size, the tables are only printed",
    )
    options = parser.parse_args()
    benchmarks = {
        "rejected": benchmark_rejected_input,
        "at_limits": benchmark_input_at_limits,
        "patterns": partial(benchmark_repeated_patterns, options.document_bytes),
    }
    is_full_size = options.document_bytes == limits.MAX_DOCUMENT_BYTES
    page_path = DOCS_DIRECTORY / "limits.md" if is_full_size else None
    with enter_temporary_directory():
        run_benchmarks({name: benchmarks[name] for name in options.only}, page_path)


if __name__ == "__main__":
    main()
