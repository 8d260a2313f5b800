"""The kernels that hash, sort, merge and join strings, against Python's own string operations."""

import random
from itertools import batched

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mnbcli.features.string_array import StringArray, merge_sorted_strings, sort_unique_strings
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.kernels.strings import add_prefixes, combine_byte_flags
from mnbcli.utils.arrays import compute_offsets
from tests.strategies import common_prefix_terms, unicode_texts

SPLITMIX64_INCREMENT = 0x9E3779B97F4A7C15
SPLITMIX64_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))

term_lists = st.lists(common_prefix_terms)


def hash_splitmix64(value):
    """Apply the SplitMix64 finalizer to the integer `value`."""
    for shift, multiplier in SPLITMIX64_ROUNDS:
        value = (value ^ (value >> shift)) * multiplier % 2**64
    return value


def compute_reference_hash(term):
    """Return the hash that the model format specifies: a sum over salted 8-byte blocks."""
    total = 0
    for index, block in enumerate(batched(term.encode(), 8, strict=False)):
        salted_block = (int.from_bytes(block, "little") + index * SPLITMIX64_INCREMENT) % 2**64
        total += hash_splitmix64(salted_block)
    return total % 2**64


@given(term_lists)
def test_string_hashes_match_model_format(terms):
    hashes = StringArray.from_strings(terms).compute_hashes()
    assert hashes.tolist() == list(map(compute_reference_hash, terms))


@given(term_lists, st.integers(0, 2000), st.integers(0, 2**32))
def test_sort_unique_strings_returns_sorted_values_and_inverse_indices(prefixes, count, seed):
    rng = random.Random(seed)
    terms = prefixes + [
        rng.choice([*prefixes, ""]) + "".join(rng.choices("abz é中", k=rng.randint(1, 9)))
        for _ in range(count)
    ]
    unique_terms, inverse_indices = sort_unique_strings(StringArray.from_strings(terms))
    assert unique_terms.to_list() == sorted(set(terms))
    assert unique_terms.take_strings(inverse_indices).to_list() == terms


@given(term_lists, term_lists, term_lists)
def test_merge_sorted_strings_returns_the_union_and_indices_into_it(left, right, shared):
    left = sorted({*left, *shared})
    right = sorted({*right, *shared})
    union, left_indices, right_indices = merge_sorted_strings(
        StringArray.from_strings(left), StringArray.from_strings(right)
    )
    assert union.to_list() == sorted({*left, *right})
    assert union.take_strings(left_indices).to_list() == left
    assert union.take_strings(right_indices).to_list() == right


@given(st.lists(term_lists), st.lists(st.text("xy:"), min_size=1))
def test_add_prefixes_cycles_through_the_prefixes_by_row(rows, prefixes):
    strings = StringArray.from_strings(term for row in rows for term in row)
    offsets = compute_offsets(np.array(list(map(len, rows)), np.intp))
    lines = add_prefixes(*strings, offsets, list(map(str.encode, prefixes)))
    expected = [
        prefixes[index % len(prefixes)] + term for index, row in enumerate(rows) for term in row
    ]
    assert StringArray.from_lines(lines).to_list() == expected


@given(st.lists(st.text("ab", min_size=1)))
def test_combine_byte_flags_finds_single_bytes_and_runs_of_three(terms):
    flags_by_byte = np.zeros(256, np.uint8)
    flags_by_byte[ord("a")] = 1
    any_flags, run_flags = combine_byte_flags(*StringArray.from_strings(terms), flags_by_byte)
    assert any_flags.tolist() == ["a" in term for term in terms]
    assert run_flags.tolist() == ["aaa" in term for term in terms]


@given(st.lists(unicode_texts))
def test_encoded_texts_end_in_their_only_nul(strings):
    texts = TextBuffer.from_strings(strings)
    expected = "".join(string.replace("\0", " ") + "\0" for string in strings)
    assert texts.data == expected.encode("utf-8", "surrogatepass")
    assert texts.ends.tolist() == [index for index, byte in enumerate(texts.data) if not byte]
