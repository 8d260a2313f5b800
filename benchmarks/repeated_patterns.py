"""Time and memory on one document that repeats a pattern, the worst case of many scanners."""

from pathlib import Path

from benchmarks.harness import MNBCLI_EXECUTABLE, Command, CommandError
from benchmarks.markdown import FAILED_VALUE, format_ratio
from benchmarks.reporting import ResultTable

SIZE_RATIO = 4
# A linear algorithm has a time ratio of at most SIZE_RATIO, and a quadratic one has its square.
MAX_TIME_RATIO = 6
MAX_MEMORY_MB = 2048
TIMEOUT_SECONDS = 120
# This limit only protects the machine. It is far above MAX_MEMORY_MB, so that the peak is reported.
MAX_ADDRESS_SPACE_KB = 8 * 2**20

LITERAL_PATTERNS = (
    "www.",
    "a@",
    "a.",
    "1:",
    "1.",
    "<",
    "<a ",
    "<!--",
    "<style>",
    "&",
    "&amp;",
    ":-",
    "+",
    "!",
)
PATTERNS = {f"`{pattern}`": pattern for pattern in LITERAL_PATTERNS} | {
    "hexadecimal digits": "0123456789abcdef",
    "URLs without spaces": "https://example.com/a?b=1",
    "one letter": "a",
    "one-letter words": "a ",
    "double quotes": '"',
    "apostrophes": "a'",
    "combining marks": "\N{COMBINING ACUTE ACCENT}",
    # Normalization sorts these two by their combining classes, 230 and 220.
    "unordered combining marks": "\N{COMBINING ACUTE ACCENT}\N{COMBINING DOT BELOW}",
    "Chinese": "退款",
    "emoji": "😀",
    "accented capitals": "É",
}


def write_documents(pattern, document_bytes):
    """Write two classes of one word each, and a document of at most `document_bytes`."""
    for label in ("a", "b"):
        Path("documents", label).mkdir(parents=True, exist_ok=True)
        Path("documents", label, "small.txt").write_text(f"word{label}")
    pattern_bytes = pattern.encode()
    repeat_count = document_bytes // len(pattern_bytes)
    Path("documents/a/large.txt").write_bytes(pattern_bytes * repeat_count)


def measure_train_and_predict(pattern, document_bytes, ngram_length):
    """Return the `Measurement`s of `train` and of `predict` on a document of `pattern`."""
    write_documents(pattern, document_bytes)
    prefix = ["sh", "-c", f'ulimit -v {MAX_ADDRESS_SPACE_KB}; exec "$@"', "sh", MNBCLI_EXECUTABLE]
    return [
        Command([*prefix, *command_line.split()], timeout_seconds=TIMEOUT_SECONDS).measure()
        for command_line in (
            f"train documents --ngrams {ngram_length}",
            "predict documents --brief",
        )
    ]


def measure_pattern_cells(pattern, document_bytes, ngram_length):
    """Return the result, then the seconds, time ratio and memory of `train` and of `predict`."""
    small_runs = measure_train_and_predict(pattern, document_bytes // SIZE_RATIO, ngram_length)
    large_runs = measure_train_and_predict(pattern, document_bytes, ngram_length)
    result = "passed"
    cells = []
    for small, large in zip(small_runs, large_runs, strict=True):
        if large.seconds > MAX_TIME_RATIO * small.seconds or large.peak_rss > MAX_MEMORY_MB:
            result = FAILED_VALUE
        time_ratio = format_ratio(large.seconds, small.seconds)
        cells += [f"{large.seconds:.1f}", time_ratio, large.peak_rss]
    return [result, *cells]


def benchmark_repeated_patterns(document_bytes):
    """Measure a document of each of `PATTERNS`, with a unigram and a bigram model."""
    column_names = [
        f"{subcommand}, {unit}"
        for subcommand in ("train", "predict")
        for unit in ("s", "ratio", "MB")
    ]
    table = ResultTable("Repeated patterns", "pattern", "result", *column_names, run_counts="1")
    for pattern_name, pattern in PATTERNS.items():
        for name, ngram_length in ((pattern_name, 1), (f"{pattern_name}, bigrams", 2)):
            try:
                table.add_row(name, *measure_pattern_cells(pattern, document_bytes, ngram_length))
            except CommandError as error:
                table.add_failed_row(name, error)
    return table
