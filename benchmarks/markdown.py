"""Printing benchmark results as Markdown tables."""

from statistics import mean

MISSING_VALUE = "–"
FAILED_VALUE = "failed"


def format_row(cells):
    """Return one table row."""
    return "| " + " | ".join(map(str, cells)) + " |"


def format_header(column_names):
    """Return the two lines of a table header. All columns but the first are right-aligned."""
    return format_row(column_names) + "\n|---|" + "--:|" * (len(column_names) - 1)


def print_table_header(title, *column_names):
    """Print `title` and a table header."""
    print(f"\n### {title}\n\n{format_header(column_names)}")


def print_row(*cells):
    """Print one table row, and flush it so that a long run shows its progress."""
    print(format_row(cells), flush=True)


def print_corpus_table(title, corpus_results):
    """Print one row per (corpus name, {column name: value}) item, then the column means."""
    value_rows = []
    for corpus_name, metrics in corpus_results:
        if not value_rows:
            print_table_header(title, "corpus", *metrics)
        value_rows.append(list(metrics.values()))
        print_row(corpus_name, *(f"{value:.1f}" for value in metrics.values()))
    column_means = map(mean, zip(*value_rows, strict=True))
    print_row("**mean**", *(f"**{value:.1f}**" for value in column_means))


def format_seconds(seconds):
    """Return `seconds` with two decimals, or three below 0.2. None is a missing value."""
    if seconds is None:
        return MISSING_VALUE
    return f"{seconds:.2f}" if seconds >= 0.2 else f"{seconds:.3f}"


def format_ratio(numerator, denominator):
    """Return the quotient as "2.5×". A `numerator` of None is a missing value."""
    if numerator is None:
        return MISSING_VALUE
    return f"{numerator / denominator:.1f}×"
