"""`TextBuffer`, which stores a batch of documents as one byte string."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mnbcli.features.text_buffer import TextBuffer
from tests.strategies import unicode_texts


@given(st.lists(st.tuples(unicode_texts, unicode_texts, st.booleans()), min_size=1, max_size=6))
def test_clear_documents_preserves_other_documents(rows):
    cells = []
    expected_cells = []
    for *row_cells, is_cleared in rows:
        cells += row_cells
        expected_cells += ["", ""] if is_cleared else row_cells
    mask = np.array([is_cleared for *_, is_cleared in rows])

    actual = TextBuffer.from_strings(cells, column_count=2).clear_documents(mask)
    expected = TextBuffer.from_strings(expected_cells, column_count=2)
    assert (actual.data, actual.ends.tolist()) == (expected.data, expected.ends.tolist())
