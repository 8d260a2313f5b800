"""Heuristics that distinguish a table's header from its preamble and from its data rows.

A data row may contain conventional column names, so names alone never make a row the header: the
lines above it must also not resemble a table.
"""

from collections.abc import Sequence
from itertools import islice

from mnbcli.io.block_reader import BlockReader
from mnbcli.io.errors import format_location
from mnbcli.io.formats.column_names import normalize_column_name
from mnbcli.io.formats.columns import ColumnSelection, resolve_columns
from mnbcli.io.formats.delimited.header_candidates import (
    CELL_CONTENT_PATTERN,
    MAX_SAMPLED_ROWS,
    HeaderCandidate,
)
from mnbcli.io.schema import InputSchema
from mnbcli.utils.errors import MnbError, WarningCallback
from mnbcli.utils.message_format import format_option

# This many recognized names are strong evidence of a header, and more add nothing.
SUFFICIENT_NAME_COUNT = 2
# A header and one data row.
_MIN_TABLE_ROWS = 2


class HeaderDetector:
    """Selects the header among the candidates in `lines`, the first lines of a table."""

    def __init__(self, lines: list[str], schema: InputSchema, block_reader: BlockReader) -> None:
        self._lines = lines
        self._schema = schema
        self._block_reader = block_reader

    def select_header(
        self, candidates: list[HeaderCandidate], warn: WarningCallback
    ) -> tuple[HeaderCandidate, ColumnSelection]:
        """Return the first candidate whose columns resolve, unless it is clearly a preamble line.

        Raises MnbError if no candidate resolves, or if the header appears to be inside a table.
        """
        (header, columns), *alternatives = self._resolve_candidates(candidates)
        for alternative, alternative_columns in alternatives:
            name_count = min(alternative.recognized_name_count, SUFFICIENT_NAME_COUNT)
            if name_count <= header.recognized_name_count:
                continue
            if self._is_better_header(alternative, header):
                header = alternative
                columns = alternative_columns
            elif self._can_start_table(alternative):
                warn(
                    f"{self.get_location(alternative)} also looks like a header, but was read as a "
                    f"data row. If it is the header, pass {format_option('text_column')} with one "
                    "of its column names."
                )
        self._check_rows_above(header, warn)
        return header, columns

    def get_location(self, candidate: HeaderCandidate) -> str:
        """Return the source name and line number of `candidate`, for messages."""
        line_number = self._block_reader.line_number + candidate.start_line_index
        return format_location(self._block_reader.stream.name, line_number)

    def _check_rows_above(self, header: HeaderCandidate, warn: WarningCallback) -> None:
        """Warn or raise if the preamble resembles a table, and no text column is named."""
        row_count = self._count_rows_above(header)
        has_named_column = any(not column.isdecimal() for column in self._schema.text_columns)
        if row_count < _MIN_TABLE_ROWS or has_named_column:
            return
        message = (
            f"{self.get_location(header)} looks like the header, but has {row_count} rows above it."
        )
        if not self._can_start_table(header):
            raise MnbError(
                message,
                f"Pass {format_option('text_column')} and {format_option('label_column')} with "
                "column names, or with column numbers and "
                f"{format_option('no_input_header')}.",
            )
        warn(
            f"{message} They were skipped as a preamble. Pass {format_option('text_column')} "
            "with a column name to select the header."
        )

    def _filter_candidates(self, candidates: list[HeaderCandidate]) -> list[HeaderCandidate]:
        """Return the `candidates` that are neither title lines nor data rows."""
        precedes_multiple_fields = any(later.nonempty_name_count > 1 for later in candidates[1:3])
        plausible_candidates = []
        max_field_count = 0
        for candidate in candidates:
            is_title = (
                candidate.nonempty_name_count == 1
                and bool(candidate.names[0].strip())
                and candidate.recognized_name_count == 0
                and candidate is not candidates[-1]
                and precedes_multiple_fields
            )
            # Below a row that is at least as wide, one recognized name does not make a header.
            is_data_row = (
                max_field_count >= max(candidate.nonempty_name_count, 2)
                and candidate.recognized_name_count < SUFFICIENT_NAME_COUNT
            )
            if (
                self._is_after_empty_row(candidate)
                and self._count_rows_above(candidate) < _MIN_TABLE_ROWS
            ):
                is_data_row = False
            if not is_title and not is_data_row:
                plausible_candidates.append(candidate)
            max_field_count = max(max_field_count, candidate.nonempty_name_count)
        return plausible_candidates

    def _resolve_candidates(
        self, candidates: list[HeaderCandidate]
    ) -> list[tuple[HeaderCandidate, ColumnSelection]]:
        """Return each plausible candidate that has the required columns, with those columns.

        If there is none, raise the error of the candidate that most resembles a header.
        """
        resolved_candidates = []
        scored_errors = []
        for candidate in self._filter_candidates(candidates) or candidates:
            location = self.get_location(candidate)
            try:
                columns = resolve_columns(candidate.names, self._schema, location)
            except MnbError as error:
                name_count = min(candidate.recognized_name_count, SUFFICIENT_NAME_COUNT)
                score = name_count if self._can_start_table(candidate) else 0
                scored_errors.append((score, error))
            else:
                resolved_candidates.append((candidate, columns))
        if resolved_candidates:
            return resolved_candidates
        if candidates[0].names[0].lstrip().startswith(("{", "[")):
            raise MnbError(
                f"{self._block_reader.stream.name} looks like JSON.",
                f"Pass {format_option('input_format', 'json')}.",
            )
        _, best_error = max(scored_errors, key=lambda scored_error: scored_error[0])
        raise best_error

    def _is_better_header(self, alternative: HeaderCandidate, header: HeaderCandidate) -> bool:
        """Return whether the later candidate `alternative` shows `header` to be a preamble line."""
        text_columns = self._schema.training_columns.text_columns
        label_columns = self._schema.training_columns.label_columns
        is_only_match_for_model = (
            bool(text_columns)
            and _has_columns(alternative, [*text_columns, *label_columns])
            and not _has_columns(header, text_columns)
        )
        has_better_names = is_only_match_for_model or header.recognized_name_count == 0
        if has_better_names and self._can_start_table(alternative):
            return True
        return self._is_table_wider(alternative, header)

    def _is_table_wider(self, alternative: HeaderCandidate, header: HeaderCandidate) -> bool:
        """Return whether `alternative` and at least half of its rows are wider than `header`."""
        header_width = max(
            (number for number, name in enumerate(header.names, 1) if name.strip()), default=0
        )

        def is_wider(row: list[str]) -> bool:
            return any(map(str.strip, row[header_width:]))

        lines_between = self._lines[header.end_line_index : alternative.end_line_index]
        rows_between = list(header.dialect.create_reader(lines_between, strict=False))
        alternative_row = rows_between[-1] if rows_between else []
        lines_below = self._lines[alternative.end_line_index :]
        rows_below = header.dialect.create_reader(lines_below, strict=False)
        sampled_rows = list(islice(filter(None, rows_below), MAX_SAMPLED_ROWS))
        wider_row_count = sum(map(is_wider, sampled_rows))
        return is_wider(alternative_row) and 2 * wider_row_count >= len(sampled_rows)

    def _count_rows_above(self, candidate: HeaderCandidate) -> int:
        """Count the rows above `candidate` that have its width and content in two fields.

        In a table with one column, one field with content is sufficient.
        """
        width = len(candidate.names)
        lines_above = self._lines[: candidate.start_line_index]
        return sum(
            1
            for row in candidate.dialect.create_reader(lines_above, strict=False)
            if len(row) == width
            and sum(1 for field in row if CELL_CONTENT_PATTERN.search(field)) >= min(width, 2)
        )

    def _can_start_table(self, candidate: HeaderCandidate) -> bool:
        """Return whether `candidate` follows an empty row, or too few rows to form a table."""
        has_table_above = self._count_rows_above(candidate) >= _MIN_TABLE_ROWS
        return not has_table_above or self._is_after_empty_row(candidate)

    def _is_after_empty_row(self, candidate: HeaderCandidate) -> bool:
        return not CELL_CONTENT_PATTERN.search(self._lines[candidate.start_line_index - 1])


def _has_columns(candidate: HeaderCandidate, names: Sequence[str]) -> bool:
    """Return whether `candidate` has all of `names`, after normalization."""
    required_names = {normalize_column_name(name) for name in names if name}
    return required_names <= set(map(normalize_column_name, candidate.names))
