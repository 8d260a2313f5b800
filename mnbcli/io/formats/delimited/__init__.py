"""Delimited text, such as CSV (RFC 4180) and TSV: one document per row."""

from collections.abc import Iterator

from mnbcli.io.formats.base import FileFormat
from mnbcli.io.formats.column_names import (
    TEXT_COLUMN_NAME_TIERS,
    count_recognized_names,
    is_count_table,
    normalize_column_name,
)
from mnbcli.io.record_formatter import RecordFormatter
from mnbcli.io.schema import InputSchema
from mnbcli.utils.escaping import escape_formula, escape_tsv, quote_csv
lazy from mnbcli.io.formats.delimited.annotator import create_annotator
lazy from mnbcli.io.formats.delimited.dialect import Dialect
lazy from mnbcli.io.formats.delimited.formula_escaping import escape_formulas
lazy from mnbcli.io.formats.delimited.header import TableHeader
lazy from mnbcli.io.formats.delimited.reader import read_delimited_source

_SNIFFED_DELIMITERS = ",;\t|"
_MAX_SNIFFED_LINES = 5
_MAX_COLUMN_NAME_LENGTH = 80


class TsvFormatter(RecordFormatter):
    """Formats records as TSV, with backslash escapes and no quoting."""

    @staticmethod
    def is_formula_escaping_required(is_file: bool) -> bool:
        """Return True only for a file, which a spreadsheet may open."""
        return is_file

    def escape_formulas(self, records: bytes) -> bytes:
        """Escape the fields of the serialized `records` that a spreadsheet would evaluate."""
        return escape_formulas(records, Dialect("\t", quote_char=None))

    def escape_text(self, text: str) -> str:
        """Return `text` as a TSV field."""
        return escape_tsv(escape_formula(text, False) if self.should_escape_formulas else text)


class CsvFormatter(RecordFormatter):
    """Formats records as CSV, with RFC 4180 quoting."""

    separator = ","
    framing = "csv"

    @staticmethod
    def is_formula_escaping_required(is_file: bool) -> bool:
        """Return True: a spreadsheet may open any CSV output."""
        return True

    def escape_formulas(self, records: bytes) -> bytes:
        """Escape the fields of the serialized `records` that a spreadsheet would evaluate."""
        return escape_formulas(records, Dialect(","))

    def escape_text(self, text: str) -> str:
        """Return `text` as a CSV field."""
        return quote_csv(escape_formula(text, True) if self.should_escape_formulas else text)


def is_delimited_table(start: str, schema: InputSchema) -> bool:
    """Return whether an input that begins with the text `start` has a recognizable header.

    The header is the first line, or a tab-delimited line below a short preamble.
    """
    first_line, *later_lines = start.splitlines()[:_MAX_SNIFFED_LINES] or [""]
    later_headers = (
        line
        for line in later_lines
        if "\t" in line and count_recognized_names(line.split("\t"), schema) > 1
    )
    for line in (first_line, *later_headers):
        for fields in iter_header_splits(line, schema):
            # A sentence has spaces after its commas, so one recognized name is not sufficient.
            may_be_prose = any(field.startswith(" ") for field in fields)
            if not may_be_prose or count_recognized_names(fields, schema) > 1:
                return True
    return False


def iter_header_splits(line: str, schema: InputSchema) -> Iterator[list[str]]:
    """Yield the fields of `line` for each delimiter with which it is a plausible header."""
    for delimiter in _SNIFFED_DELIMITERS:
        fields = line.split(delimiter)
        if len(fields) < 2 or max(map(len, fields)) > _MAX_COLUMN_NAME_LENGTH:
            continue
        if _has_text_column(fields, schema) or is_count_table(fields, schema):
            yield fields


def _has_text_column(fields: list[str], schema: InputSchema) -> bool:
    """Return whether `fields` include a text column of the model, or a conventional one."""
    names = set(map(normalize_column_name, fields))
    training_names = schema.training_columns.text_columns
    if not names.isdisjoint(map(normalize_column_name, training_names)):
        return True
    if names.isdisjoint(TEXT_COLUMN_NAME_TIERS[0]):
        return False
    # If the model has other text columns, a single conventional name may be an ordinary word.
    return not training_names or count_recognized_names(fields, schema) > 1


COUNT_TABLE_FORMAT: FileFormat[TableHeader] = FileFormat(
    name="counts",
    reader=lambda context: read_delimited_source(context),
    annotator_factory=lambda target, header: create_annotator(target, header),
    has_columns=True,
    has_labels=True,
)
CSV_FORMAT = COUNT_TABLE_FORMAT._replace(
    name="csv", extensions=(".csv",), formatter_class=CsvFormatter, sniffer=is_delimited_table
)
TSV_FORMAT = COUNT_TABLE_FORMAT._replace(
    name="tsv", extensions=(".tsv", ".tab"), formatter_class=TsvFormatter
)
