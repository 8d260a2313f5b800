"""The delimiter, quoting and escaping rules of a table, and the row boundaries that they imply."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from importlib.util import find_spec, module_from_spec
from typing import Any, NamedTuple

import numpy as np

from mnbcli.io.block_reader import RowBoundaryFinder, find_last_line_end
from mnbcli.kernels.byte_scanning import count_line_ends
from mnbcli.kernels.delimited_parsing import DelimitedParser
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array
from mnbcli.utils.message_format import format_option

UNCLOSED_QUOTE_HINT = (
    f"Close the quote, or pass {format_option('no_quotes')} if quotes are literal text."
)
_INITIAL_LOOKBACK_BYTES = 2**13
_LOOKBACK_GROWTH_FACTOR = 8


def _load_private_csv_module() -> Any:
    """Return a second instance of the `_csv` module, with a larger field size limit.

    The limit is module state, so changing it in the shared instance would affect the caller.
    """
    spec: Any = find_spec("_csv")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(limits.MAX_ROW_BYTES + 1)
    return module


csv = _load_private_csv_module()


class ParsedRows(NamedTuple):
    """The rows and fields of delimited text. A blank line and a malformed row have no fields.

    Attributes:
        contents: The bytes of all fields, without quoting and escaping.
        field_offsets: The field boundaries in `contents`, with shape (n_fields + 1,).
        row_field_offsets: The index of each row's first field, with shape (n_rows + 1,).
        row_offsets: The row boundaries in the source, with shape (n_rows + 1,).
        malformed_rows: The indices of the rows that have a quoting error.
    """

    contents: Array
    field_offsets: Array
    row_field_offsets: Array
    row_offsets: Array
    malformed_rows: Array


class Dialect(NamedTuple):
    """The syntax of a delimited table.

    Attributes:
        delimiter: The character between fields.
        quote_char: The character that encloses a field, or None if quotes are literal text.
        should_skip_initial_space: Spaces after a delimiter are ignored, as in `a, "b, c"`.
        escape_char: The character that makes a following special character literal, or None.
    """

    delimiter: str
    quote_char: str | None = '"'
    should_skip_initial_space: bool = False
    escape_char: str | None = None

    def parse_rows(self, data: bytes) -> ParsedRows:
        """Split `data` into rows and fields."""
        return ParsedRows(*DelimitedParser(data, *self).parse_rows())

    def create_reader(self, lines: Iterable[str], strict: bool = True) -> Iterator[list[str]]:
        """Return a `csv.reader` of `lines`, to inspect the few rows of a header or footer.

        If `strict`, malformed quoting raises `csv.Error`.
        """
        if self.escape_char:
            # csv drops the escape character before any character, so that `\n` becomes `n`. Keep
            # each escape sequence (group 1), and double any other escape character (group 2).
            pattern = re.compile(f"({self._escape_pattern})|({re.escape(self.escape_char)})")
            lines = map(partial(pattern.sub, r"\1\2\2"), lines)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote_char,
            quoting=csv.QUOTE_MINIMAL if self.quote_char else csv.QUOTE_NONE,
            escapechar=self.escape_char,
            skipinitialspace=self.should_skip_initial_space,
            strict=strict,
        )

    @property
    def boundary_finder(self) -> RowBoundaryFinder:
        """The finder of row boundaries, which ignores line breaks in quoted fields."""
        if self.quote_char:
            hint = f"The row may have an unclosed quote. {UNCLOSED_QUOTE_HINT}"
        else:
            hint = "Split the row."
        return RowBoundaryFinder(self._find_last_row_end, count_line_ends, hint)

    def has_complete_row(self, data: bytes) -> bool:
        """Return whether a row ends in `data`, counting the end of `data` as a line break."""
        return self._find_last_row_end(data.rstrip(b"\r\n") + b"\n") > 0

    def mask_escape_sequences(self, data: bytes) -> bytes:
        """Replace each escape sequence with two bytes that have no syntactic meaning."""
        if not self.escape_char:
            return data
        return DelimitedParser(data, *self).mask_escape_sequences()

    def are_outside_quotes(self, buffer: Array, offsets: Array) -> Array:
        """Return, for each of `offsets`, whether it is outside a quoted field.

        `buffer` begins at the start of a row, and its escape sequences are masked.
        """
        return DelimitedParser(buffer, *self).get_unquoted_mask(is_row_start=True).take(offsets)

    @property
    def _escape_pattern(self) -> str:
        """The escape character followed by a delimiter, a quote, itself or a line break."""
        special_characters = f"{self.delimiter}{self.quote_char or ''}{self.escape_char}\r\n"
        return f"{re.escape(self.escape_char or '')}[{re.escape(special_characters)}]"

    def _find_last_row_end(self, data: bytes) -> int:
        """Return the offset after the last complete row of `data`, or 0 if there is none.

        The last few rows usually determine the quoting state, so the scan starts near the end.
        """
        data = self.mask_escape_sequences(data)
        if not self.quote_char or self.quote_char.encode() not in data:
            return find_last_line_end(data)
        lookback = _INITIAL_LOOKBACK_BYTES
        while True:
            start = find_last_line_end(data, max(len(data) - lookback, 0))
            tail = np.frombuffer(data, np.uint8, offset=start)
            is_unquoted = DelimitedParser(tail, *self).get_unquoted_mask(is_row_start=start == 0)
            if row_end := find_last_line_end((tail * is_unquoted).tobytes()):
                return start + row_end
            if start == 0:
                return 0
            # A tail with no quote determines nothing, so look back at least to the last quote.
            last_quote_distance = len(data) - data.rfind(self.quote_char.encode())
            lookback = max(_LOOKBACK_GROWTH_FACTOR * lookback, last_quote_distance)
