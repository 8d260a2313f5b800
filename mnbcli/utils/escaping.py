"""Escaping of user text for TSV, CSV, spreadsheets and terminals."""

import re
from collections.abc import Callable
from functools import reduce

FORMULA_PREFIXES = "=+-@＝＋－＠"
_FORMULA_PREFIX_REGEX = f"[{re.escape(FORMULA_PREFIXES)}]"
# A spreadsheet strips quotes and whitespace before it looks for a formula. The pattern includes
# apostrophes so that a cell that starts with one is distinguishable from an escaped cell.
_FORMULA_PATTERN = re.compile(rf"""['"\s]*{_FORMULA_PREFIX_REGEX}|'*[\t\r]""")
# The characters at which a spreadsheet that is set to another delimiter would split a cell.
_TSV_FOREIGN_DELIMITERS = ",;"
_CSV_FOREIGN_DELIMITERS = ";\t\r\n"
# A formula after such a delimiter. It is matched against the reversed cell, which keeps the time
# linear on long runs of whitespace.
_REVERSED_FORMULA_REGEXES = {
    delimiters: rf"""{_FORMULA_PREFIX_REGEX}['"\s]*[{delimiters}]"""
    for delimiters in (_TSV_FOREIGN_DELIMITERS, _CSV_FOREIGN_DELIMITERS)
}
_NUMBER_PATTERN = re.compile(r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_TSV_ESCAPE_PATTERN = re.compile(r"\\([tnr\\])")
_TSV_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}
# Control characters except tab and LF, line separators, bidirectional controls and surrogates.
_CONTROL_PATTERN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def is_number_literal(cell: str) -> bool:
    """Return whether `cell` is a decimal number, with an optional sign and exponent."""
    return _NUMBER_PATTERN.fullmatch(cell) is not None


def escape_formula(cell: str, is_csv: bool) -> str:
    """Insert an apostrophe wherever a spreadsheet could read the following text as a formula.

    That is at the start of `cell`, and after a delimiter of another dialect.
    """
    escaped = _replace_before_formulas(
        cell, is_csv, lambda text, delimiter: text.replace(delimiter, "'" + delimiter)
    )
    if _FORMULA_PATTERN.match(cell) and not is_number_literal(cell):
        return f"'{escaped}"
    return escaped


def unescape_formula(cell: str, is_csv: bool) -> str:
    """Invert `escape_formula`."""
    cell = _replace_before_formulas(
        cell, is_csv, lambda text, delimiter: text.replace("'" + delimiter, delimiter)
    )
    if cell.startswith("'") and _FORMULA_PATTERN.match(cell, 1) and not is_number_literal(cell[1:]):
        return cell[1:]
    return cell


def _replace_before_formulas(cell: str, is_csv: bool, replace: Callable[[str, str], str]) -> str:
    """Apply `replace(reversed_text, delimiter)` from each foreign delimiter to a formula prefix."""
    delimiters = _CSV_FOREIGN_DELIMITERS if is_csv else _TSV_FOREIGN_DELIMITERS
    regex = _REVERSED_FORMULA_REGEXES[delimiters]
    return re.sub(regex, lambda match: reduce(replace, delimiters, match[0]), cell[::-1])[::-1]


def escape_tsv(cell: str) -> str:
    """Replace backslash, tab, LF and CR with backslash escapes."""
    return cell.replace("\\", r"\\").replace("\t", r"\t").replace("\n", r"\n").replace("\r", r"\r")


def unescape_tsv(cell: str) -> str:
    """Invert `escape_tsv`."""
    return _TSV_ESCAPE_PATTERN.sub(lambda match: _TSV_ESCAPES[match[1]], cell)


def quote_csv(cell: str) -> str:
    """Quote `cell` if it contains a quote, a line break or any common delimiter."""
    # `csv.writer` does not quote ";" or tab, at which a spreadsheet may split the cell.
    if '"' in cell or "," in cell or "\n" in cell or "\r" in cell or ";" in cell or "\t" in cell:
        return '"' + cell.replace('"', '""') + '"'
    return cell


def escape_control_characters(text: str) -> str:
    r"""Replace terminal control characters with `\uXXXX` escapes, which are also valid JSON."""
    return _CONTROL_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def replace_surrogates(text: str, errors: str = "backslashreplace") -> str:
    """Replace lone surrogates, using the codec error handler `errors`.

    They occur in JSON, and represent undecoded bytes in file names and arguments. Such bytes are
    decoded as UTF-8 first, so that the result does not depend on the locale.
    """
    if text.isascii():
        return text
    try:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", errors)
    except UnicodeEncodeError:
        return text.encode("utf-8", errors).decode()
