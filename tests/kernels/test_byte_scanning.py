"""`byte_scanning` against the methods of `bytes`."""

from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnbcli.kernels.byte_scanning import (
    count_byte,
    count_line_ends,
    count_lines_before,
    is_valid_utf8,
)

# The runs cross the boundaries of the chunks in which bytes are counted.
RUNS = st.tuples(st.sampled_from([b"\n", b"\r", b"\r\n", b"a"]), st.sampled_from([1, 2, 239, 300]))
BLOCKS = st.lists(RUNS, max_size=8).map(lambda runs: b"".join(run * count for run, count in runs))
BOUNDARY_BYTES = b"\x00\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5\xff"


def is_decodable(data):
    """Return whether `data` is valid UTF-8."""
    return data.decode(errors="ignore").encode() == data


@given(data=BLOCKS)
def test_counts_match_bytes_methods(data):
    assert count_byte(data, ord("\n")) == data.count(b"\n")
    assert count_line_ends(data) == len((data + b"a").splitlines()) - 1


@given(data=BLOCKS, step=st.integers(1, 3))
def test_count_lines_before_returns_line_indices(data, step):
    offsets = np.array([0, *accumulate(map(len, data.splitlines(keepends=True)))], np.int32)
    expected = list(range(0, len(offsets), step))
    assert count_lines_before(data, offsets[::step].copy()).tolist() == expected


def test_count_lines_before_rejects_offset_beyond_data():
    with pytest.raises(IndexError):
        count_lines_before(b"a\n", np.array([0, 3], np.int32))


@given(
    padding=st.integers(0, 300), prefix=st.text(), middle=st.binary(max_size=4), suffix=st.text()
)
def test_is_valid_utf8_matches_decoder(padding, prefix, middle, suffix):
    data = b"a" * padding + prefix.encode() + middle + suffix.encode()
    assert is_valid_utf8(data) == is_decodable(data)


@pytest.mark.parametrize("suffix", [b"", b"\x80", b"a", b"\x80\xbf", b"\x80a", b"\xc2\x80"])
def test_is_valid_utf8_at_range_boundaries(suffix):
    for lead in BOUNDARY_BYTES:
        for second in BOUNDARY_BYTES:
            data = bytes([lead, second]) + suffix
            assert is_valid_utf8(data) == is_decodable(data), data
