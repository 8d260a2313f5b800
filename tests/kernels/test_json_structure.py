"""`scan_top_level` against a regular expression tokenizer."""

import re

from hypothesis import given
from hypothesis import strategies as st

from mnbcli.kernels.json_structure import scan_top_level

# An escaped quote or backslash, or a string, which may be unterminated; or else one byte.
TOKEN_PATTERN = re.compile(rb'\\["\\]|"(?:\\.|[^"])*+"?|.', re.DOTALL)


def scan_with_regex(data, separator):
    """Return what `scan_top_level` must, with a list of separator offsets."""
    separator_offsets = []
    first_value_end = None
    depth = 0
    for token in TOKEN_PATTERN.finditer(data):
        if token[0] in (b"[", b"{"):
            depth += 1
        elif token[0] in (b"]", b"}"):
            depth -= 1
            if depth < 0:
                return separator_offsets, first_value_end, token.start()
            if depth == 0:
                first_value_end = first_value_end or token.end()
        elif token[0] == separator and depth == 0:
            separator_offsets.append(token.start())
    return separator_offsets, first_value_end, None


@given(
    text=st.text('[]{}"\\,\naé', max_size=40),
    separator=st.sampled_from([b",", b"\n"]),
    leading_separator_count=st.sampled_from([0, 1023, 1024, 3000]),
)
def test_structure_matches_tokenizer(text, separator, leading_separator_count):
    data = separator * leading_separator_count + text.encode()
    separator_offsets, *ends = scan_top_level(data, separator[0])
    assert (separator_offsets.tolist(), *ends) == scan_with_regex(data, separator)
