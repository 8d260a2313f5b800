"""The lines at the start of a table that may be its header, each with an inferred dialect."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from mnbcli.io.block_reader import BlockReader
from mnbcli.io.errors import format_location, make_too_many_columns_error
from mnbcli.io.formats.column_names import count_recognized_names
from mnbcli.io.formats.delimited.dialect import Dialect, csv
from mnbcli.io.output_columns import PREDICTION_COLUMNS
from mnbcli.io.schema import InputSchema
from mnbcli.utils import limits
from mnbcli.utils.errors import UsageError
from mnbcli.utils.message_format import quote_text

# The number of rows below a candidate that heuristics inspect.
MAX_SAMPLED_ROWS = 20
MAX_PREAMBLE_LINES = 30
# Any character other than white space, a common delimiter or a double quote.
CELL_CONTENT_PATTERN = re.compile(r'[^\s,;|"]')
# The confidence and the status of a prediction, joined by a space.
_CONFIDENCE_AND_STATUS = re.compile(r"[01](?:\.[0-9]+)? (?:ok|unsure|no_evidence)")


class HeaderCandidate(NamedTuple):
    """A row that may be the header.

    Attributes:
        start_line_index: Its first line.
        end_line_index: The line after it. A quoted name may span lines.
        names: Its fields, or column numbers if the input has no header.
        dialect: The dialect that it was parsed with.
        recognized_name_count: The number of names that are conventional or in the schema.
    """

    start_line_index: int
    end_line_index: int
    names: list[str]
    dialect: Dialect
    recognized_name_count: int

    @property
    def nonempty_name_count(self) -> int:
        """The number of names that are not blank."""
        return sum(1 for name in self.names if name.strip())


def iter_header_candidates(
    lines: list[str], schema: InputSchema, default_delimiter: str, block_reader: BlockReader
) -> Iterator[HeaderCandidate]:
    """Yield a candidate for each non-empty row of `lines`, up to the first convincing header.

    `block_reader` supplies the location of the first line, for messages.
    """
    options = schema.options
    delimiters = options.delimiter or "".join(dict.fromkeys("\t" + default_delimiter + ";,|"))
    nonempty_indices = [
        index for index, line in enumerate(lines) if CELL_CONTENT_PATTERN.search(line)
    ]
    max_candidates = 1 if options.no_input_header else MAX_PREAMBLE_LINES
    next_row_start = 0
    for line_index in nonempty_indices[:max_candidates]:
        if line_index < next_row_start:
            continue
        line = lines[line_index]
        line_delimiters = [delimiter for delimiter in delimiters if delimiter in line]
        if any(line.count(delimiter) >= limits.MAX_COLUMNS for delimiter in line_delimiters):
            if line_index != nonempty_indices[0]:
                return
            location = format_location(block_reader.stream.name, block_reader.line_number)
            raise make_too_many_columns_error(location)
        candidate = _select_delimiter(
            lines, line_index, line_delimiters, options.delimiter or default_delimiter, schema
        )
        yield candidate
        # Skip the continuation lines of this row, unless its quoting is malformed.
        with suppress(csv.Error):
            next(candidate.dialect.create_reader(lines[line_index:]))
            next_row_start = candidate.end_line_index
        is_count_header = options.input_format == "counts" and candidate.nonempty_name_count > 2
        if candidate.recognized_name_count > 1 or is_count_header:
            return


def _select_delimiter(
    lines: list[str],
    line_index: int,
    delimiters: list[str],
    fallback_delimiter: str,
    schema: InputSchema,
) -> HeaderCandidate:
    """Parse the row at `line_index` with each of `delimiters`, and return the best result.

    A row with one field gets `fallback_delimiter`.
    """
    has_header = not schema.options.no_input_header
    candidates = [
        _parse_candidate(lines, line_index, delimiter, schema)
        for delimiter in delimiters or [fallback_delimiter]
    ]
    best = max(candidates, key=lambda candidate: _score_candidate(candidate, lines, has_header))
    if len(best.names) == 1:
        return _parse_candidate(lines, line_index, fallback_delimiter, schema)
    return best


def _score_candidate(
    candidate: HeaderCandidate, lines: list[str], has_header: bool
) -> tuple[int, bool, int]:
    """Return a sort key: recognized names, then multiple fields, then consistent later lines.

    A later line is consistent if it has as many delimiters as the candidate.
    """
    delimiter = candidate.dialect.delimiter
    delimiter_count = lines[candidate.start_line_index].count(delimiter)
    sampled_lines = lines[candidate.end_line_index :][:MAX_SAMPLED_ROWS]
    histogram = Counter(line.count(delimiter) for line in sampled_lines)
    # Unlike a header, a first data row may also have delimiters in its text.
    consistent_counts = [delimiter_count] if has_header else range(1, delimiter_count + 1)
    consistent_line_count = max(
        (frequency for count, frequency in histogram.items() if count in consistent_counts),
        default=0,
    )
    return candidate.recognized_name_count, len(candidate.names) > 1, consistent_line_count


def _parse_candidate(
    lines: list[str], line_index: int, delimiter: str, schema: InputSchema
) -> HeaderCandidate:
    """Parse the row that starts at `line_index` with `delimiter`."""
    dialect = _infer_dialect(lines[line_index], delimiter, schema)
    remaining_lines = iter(lines[line_index:])
    fields = next(dialect.create_reader(remaining_lines, strict=False))
    has_header = not schema.options.no_input_header
    return HeaderCandidate(
        start_line_index=line_index,
        end_line_index=len(lines) - sum(1 for _ in remaining_lines),
        names=fields if has_header else _generate_column_names(fields),
        dialect=dialect,
        recognized_name_count=count_recognized_names(fields, schema) if has_header else 0,
    )


def _infer_dialect(line: str, delimiter: str, schema: InputSchema) -> Dialect:
    """Return the dialect that the options specify, completed from the header `line`."""
    options = schema.options
    has_header = not options.no_input_header
    if options.quote_char:
        quote_char = options.quote_char
    elif has_header and _is_single_quoted(line, delimiter):
        quote_char = "'"
    else:
        quote_char = '"'
    # A quote that escapes a quote is ordinary RFC 4180 doubling.
    escape_char = None if options.escape_char == quote_char else options.escape_char
    if delimiter in (quote_char, escape_char):
        raise UsageError(
            f"{quote_text(delimiter)} cannot be both the delimiter and the quote or escape "
            "character."
        )
    return Dialect(
        delimiter=delimiter,
        quote_char=None if options.quotes is False else quote_char,
        should_skip_initial_space=has_header and delimiter != " " and f"{delimiter} " in line,
        escape_char=escape_char,
    )


def _is_single_quoted(line: str, delimiter: str) -> bool:
    """Return whether `line` is two or more fields that are all enclosed in single quotes."""
    field = f"'[^'{re.escape(delimiter)}]*'"
    return bool(re.fullmatch(f"{field}({re.escape(delimiter)} ?{field})+", line.rstrip()))


def _generate_column_names(row: list[str]) -> list[str]:
    """Name the columns of `row` by number, except prediction columns, which their values show."""
    names = [str(number) for number in range(1, len(row) + 1)]
    for label_index in range(1, len(row) - 2):
        confidence = row[label_index + 1].strip()
        status = row[label_index + 2]
        if _CONFIDENCE_AND_STATUS.fullmatch(f"{confidence} {status}"):
            names[label_index : label_index + len(PREDICTION_COLUMNS)] = PREDICTION_COLUMNS
            break
    # A worksheet omits trailing empty columns, so the last prediction columns may be absent.
    return names[: len(row)]
