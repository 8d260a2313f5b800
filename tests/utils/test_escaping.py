"""The escaping of spreadsheet formulas and TSV fields."""

from hypothesis import given
from hypothesis import strategies as st

from mnbcli.utils.escaping import escape_formula, escape_tsv, unescape_formula, unescape_tsv


@given(st.text("'\"=+-@ \t\r\n\\a1.tn,;"), st.booleans())
def test_unescape_inverts_escape(cell, is_csv):
    assert unescape_formula(escape_formula(cell, is_csv), is_csv) == cell
    assert unescape_tsv(escape_tsv(cell)) == cell
