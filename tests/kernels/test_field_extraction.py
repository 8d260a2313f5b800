"""`field_extraction` against slices of `bytes`."""

from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnbcli.kernels.field_extraction import decode_fields, get_short_field_mask, join_fields

FIELDS = st.binary(max_size=80) | st.text("ab\0é", max_size=3).map(str.encode)


def pack_fields(fields):
    """Return the contents and offsets of `fields`."""
    return b"".join(fields), np.array([0, *accumulate(map(len, fields))], np.int32)


@given(fields=st.lists(FIELDS), data=st.data())
def test_selected_fields_match_slices(fields, data):
    indices = data.draw(st.lists(st.integers(-1, len(fields) - 1)))
    arguments = (*pack_fields(fields), np.array(indices, np.intp))
    expected = [[*fields, b""][index] for index in indices]
    assert decode_fields(*arguments) == [field.decode(errors="replace") for field in expected]
    joined, ends = join_fields(*arguments)
    assert joined == b"".join(field.replace(b"\0", b" ") + b"\0" for field in expected)
    assert ends.tolist() == [offset for offset, byte in enumerate(joined) if byte == 0]


@given(texts=st.lists(st.text()), max_length=st.integers(0, 8))
def test_short_fields_are_measured_in_characters(texts, max_length):
    fields = pack_fields([text.encode() for text in texts])
    mask = get_short_field_mask(*fields, np.arange(-1, len(texts)), max_length)
    assert mask.tolist() == [len(text) <= max_length for text in ["", *texts]]


def test_equal_labels_are_the_same_object():
    strings = decode_fields(*pack_fields([b"spam", b"ham"] * 500), np.arange(1000))
    assert len(set(map(id, strings))) == 2


@pytest.mark.parametrize("function", [decode_fields, join_fields])
@pytest.mark.parametrize("offsets", [[0, 4], [-1, 2], [2, 1], [0]])
def test_field_outside_contents_raises_index_error(function, offsets):
    with pytest.raises(IndexError):
        function(b"abc", np.array(offsets, np.int32), np.arange(1))
