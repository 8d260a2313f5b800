"""Tests for reading JSON arrays and nested records."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnbcli.io import blocks
from tests.helpers import get_class_document_counts, make_parquet, write_file
from tests.io.readers import read_passthrough_rows

# The strings and keys contain the characters that delimit JSON values.
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.text('a"\\[]{},:\n é', max_size=6),
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(st.text('k"}', max_size=2), children, max_size=3)
    ),
)


@given(
    values=st.lists(JSON_VALUES, min_size=1, max_size=6),
    indent=st.sampled_from([None, 1]),
    block_bytes=st.integers(1, 80),
    is_wrapped=st.booleans(),
)
def test_json_array_round_trips_at_any_block_size(
    monkeypatch, values, indent, block_bytes, is_wrapped
):
    monkeypatch.setattr(blocks, "TARGET_BLOCK_BYTES", block_bytes)
    records = [{"more": value, "text": "a"} for value in values]
    document = {"a": "[{", "b": records} if is_wrapped else records
    path = write_file("a.json", json.dumps(document, indent=indent))
    assert read_passthrough_rows(path, keep=("more",)) == [[value] for value in values]


@pytest.mark.parametrize("file_name", ["a.jsonl", "a.parquet"])
def test_nested_values_are_selected_by_dotted_path(cli, file_name):
    records = [
        {"data": {"text": text}, "label": [label], "notes": [{"by": [label]}, {"by": [text]}]}
        for text, label in (("refund", "billing"), ("crash", "bug"))
    ]
    if file_name.endswith(".parquet"):
        path = write_file(file_name, make_parquet(records))
    else:
        path = write_file(file_name, "\n".join(map(json.dumps, records)))
    message = cli("train", path, status=1).err
    assert "'data.text'" in message
    assert "'notes.0.by'" in message
    cli("train", path, "--text-column", "data.text")
    assert cli("predict", path).get_column("label") == ["billing", "bug"]
    cli("train", path, "--text-column", "data.text", "--label-column", "notes.1.by")
    assert get_class_document_counts() == {"crash": 1, "refund": 1}


@pytest.mark.parametrize("output_format", ["tsv", "jsonl", "table"])
def test_passthrough_value_exceeding_depth_limit_is_bad_row(cli, trained, output_format):
    """The first row is exactly at the limit of 200 levels."""
    lines = [f'{{"text": "team", "deep": {"[" * depth}{"]" * depth}}}\n' for depth in (200, 600)]
    path = write_file("a.jsonl", "".join(lines))
    arguments = ("predict", path, "--keep", "deep", "--format", output_format)
    assert "line 2: 'deep' exceeds the nesting limit" in cli(*arguments, status=1).err
    output = cli(*arguments, "--skip-bad").out
    assert "sports" in output
    assert "error" in output
