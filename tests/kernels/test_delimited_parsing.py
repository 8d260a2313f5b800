"""`DelimitedParser` against the `csv` module."""

import re
from itertools import accumulate, pairwise

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mnbcli.io.formats.delimited.dialect import Dialect, csv
from mnbcli.kernels.delimited_parsing import DelimitedParser
from tests.helpers import make_csv

DIALECTS = [
    Dialect(","),
    Dialect(" "),
    Dialect("\t", None),
    Dialect(",", "'", should_skip_initial_space=True),
    Dialect(",", should_skip_initial_space=True, escape_char="\\"),
    Dialect(",", escape_char="\\"),
    Dialect("\t", None, escape_char="\\"),
]
FRAGMENTS = [*'a\0\\\\ ,,\t\'""\r\n\n', "é", "\r\n", '""', ',"', '",', '"\n', "longer than a word"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join)
parametrize_dialect = pytest.mark.parametrize("dialect", DIALECTS, ids=repr)


def parse_with_csv_module(data, dialect):
    """Return the fields of each row, or None if it is malformed, with its end offset."""
    lines = data.splitlines(keepends=True)
    line_offsets = [0, *accumulate(map(len, lines))]
    reader = dialect.create_reader(map(bytes.decode, lines))
    rows = []
    while reader.line_num < len(lines):
        try:
            fields = next(reader)
        except csv.Error:
            fields = None
        rows.append((fields, line_offsets[reader.line_num]))
    return rows


def parse_with_kernel(data, dialect):
    """Return what `parse_with_csv_module` does."""
    rows = dialect.parse_rows(data)
    contents = rows.contents.tobytes()
    fields = [contents[start:end].decode() for start, end in pairwise(rows.field_offsets)]
    return [
        (None if index in rows.malformed_rows else fields[start:end], rows.row_offsets[index + 1])
        for index, (start, end) in enumerate(pairwise(rows.row_field_offsets))
    ]


@parametrize_dialect
@given(text=TEXTS)
def test_rows_match_csv_module(dialect, text):
    # csv rejects an unterminated last line that follows an escaped line terminator.
    assume(not (dialect.escape_char and re.search(r"\\[\r\n][^\r\n]+\Z", text)))
    data = text.encode()
    assert parse_with_kernel(data, dialect) == parse_with_csv_module(data, dialect)


def test_unterminated_last_line_may_follow_escaped_line_terminator():
    assert parse_with_kernel(b"a,b\\\nc", Dialect(",", escape_char="\\")) == [(["a", "b\nc"], 6)]


@given(rows=st.lists(st.lists(TEXTS, min_size=1, max_size=3), max_size=4))
def test_written_rows_round_trip_and_end_at_unquoted_line_feeds(rows):
    lines = [make_csv([row], None) for row in rows]
    data = "".join(lines).encode()
    row_ends = list(accumulate(len(line.encode()) for line in lines))
    assert parse_with_kernel(data, Dialect(",")) == list(zip(rows, row_ends, strict=True))
    is_line_feed = np.frombuffer(data, np.uint8) == ord("\n")
    is_unquoted = DelimitedParser(data, *Dialect(",")).get_unquoted_mask(is_row_start=True)
    assert (np.flatnonzero(is_line_feed & is_unquoted) + 1).tolist() == row_ends


@parametrize_dialect
@given(text=TEXTS, is_row_start=st.booleans())
def test_unquoted_mask_follows_odd_quote_runs(dialect, text, is_row_start):
    data = text.encode()
    separators = dialect.delimiter.encode() + b"\r\n"
    skipped_bytes = b" " if dialect.should_skip_initial_space else b""
    is_outside = True if is_row_start else None
    expected = []
    for run in re.finditer(f"{dialect.quote_char}+".encode(), data) if dialect.quote_char else ():
        if len(run[0]) % 2:
            expected += [bool(is_outside)] * (run.start() + 1 - len(expected))
            # An empty slice, at either end of the data, is in every bytes object.
            if data[: run.start()].rstrip(skipped_bytes)[-1:] not in separators:
                is_outside = True
            elif data[run.end() : run.end() + 1] not in separators:
                is_outside = False
            elif is_outside is not None:
                is_outside = not is_outside
    expected += [bool(is_outside)] * (len(data) - len(expected))
    assert DelimitedParser(data, *dialect).get_unquoted_mask(is_row_start).tolist() == expected


@given(text=TEXTS)
def test_escape_sequences_are_masked(text):
    data = text.encode()
    expected = re.sub(rb'\\[\\,"\r\n]', b"\1\1", data)
    assert Dialect(",", escape_char="\\").mask_escape_sequences(data) == expected


def test_offset_arrays_grow_beyond_initial_capacity():
    data = b'a,b\n"c"d\n' * 3000
    assert parse_with_kernel(data, Dialect(",")) == parse_with_csv_module(data, Dialect(","))
