"""`record_serialization`, through `StringColumn`, against Python's string formatting."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnbcli.io.string_columns import NumberFormat, StringColumn, join_records, join_rows
from mnbcli.kernels.record_serialization import replace_placeholders

MILLIONTHS = st.integers(-(10**15), 10**15) | st.integers(-(10**9), 10**6)
LARGE_NUMBERS = st.floats(1e13, 9e18) | st.floats(-9e18, -1e13)
STRINGS = st.lists(st.binary(max_size=40), min_size=1)


@given(st.lists(MILLIONTHS.map(lambda number: number / 1e6) | LARGE_NUMBERS))
def test_floats_match_python_format(numbers):
    values = np.array([*numbers, -1e-9, 0.9999996, -9.9999996, -math.inf, math.nan])
    column = NumberFormat(infinity_text=b"-inf", nan_text=b"").format_column(values)
    expected = "".join(f"{value:z.6f} " for value in values).replace("nan", "")
    assert join_records([column, b" "], len(values)).decode() == expected


@given(
    keys=STRINGS,
    rows=st.lists(st.lists(st.integers(-(2**53), 2**53))),
    separator=st.binary(max_size=3),
)
def test_integer_lists_have_keys_and_separators(keys, rows, separator):
    values = np.array([value for row in rows for value in row], np.int64)
    key_column = StringColumn.from_strings(keys).select_strings(values % len(keys))
    row_offsets = np.cumsum([0, *map(len, rows)])
    column = NumberFormat(False).format_lists(values, row_offsets, key_column, separator)
    assert join_rows([column], len(rows)) == [
        separator.join(b"%s%d" % (keys[value % len(keys)], value) for value in row) for row in rows
    ]


@given(strings=STRINGS, constant=st.binary(), data=st.data())
def test_rows_concatenate_selected_strings(strings, constant, data):
    indices = data.draw(st.lists(st.integers(-1, len(strings) - 1)))
    column = StringColumn.from_strings(strings).select_strings(np.array(indices, np.intp))
    expected = [strings[index] + constant + strings[index] for index in indices]
    assert join_rows([column, constant, column], len(indices)) == expected


@given(pairs=st.lists(st.tuples(st.text(), st.integers(0, 2**53))), suffix=st.text())
def test_placeholders_are_replaced_in_order(pairs, suffix):
    template = b"".join(text.encode() + b"\xfe" for text, _ in pairs) + suffix.encode()
    numbers = np.array([number for _, number in pairs], np.intp)
    expected = "".join(f"{text}{number}" for text, number in pairs) + suffix
    assert replace_placeholders(template, 0xFE, numbers).decode() == expected


@pytest.mark.parametrize(("offsets", "index"), [([0, 4], 0), ([-1, 2], 0), ([0, 3], 1), ([0], -1)])
def test_string_outside_contents_raises_index_error(offsets, index):
    column = StringColumn(np.zeros(3, np.uint8), np.array(offsets), np.array([index]))
    with pytest.raises(IndexError):
        join_records([column], 1)


def test_number_beyond_int64_raises_overflow_error():
    with pytest.raises(OverflowError):
        NumberFormat().format_column(np.array([1e19]))
