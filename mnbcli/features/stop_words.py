"""Normalization and removal of user-supplied stop words."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mnbcli.features.splitter import Tokens, split_tokens, to_canonical_text
from mnbcli.features.string_array import StringArray
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.tokenizer_versions import (
    LATEST_TOKENIZER_VERSION,
    TOKENIZER_SPECS,
    TokenizerSpec,
)
from mnbcli.features.vocabulary import OOV_ID, Vocabulary
from mnbcli.utils.arrays import (
    Array,
    compute_offsets,
    concatenate_ranges,
    find_nonzero,
    sum_segments,
)


def normalize_stop_words(entries: Sequence[str]) -> tuple[str, ...]:
    """Return the sorted unique tokens of `entries`. A run of unsegmented characters stays whole."""
    text = to_canonical_text(" ".join(entries), TOKENIZER_SPECS[LATEST_TOKENIZER_VERSION])
    return tuple(sorted(set(text.split())))


def remove_stop_words(stop_words: tuple[str, ...], tokens: Tokens, spec: TokenizerSpec) -> Tokens:
    """Return `tokens` without `stop_words`, which may span several unsegmented characters."""
    vocabulary, ngram_sizes = _index_stop_words(stop_words, spec)
    strings = tokens.strings
    is_stop_word = vocabulary.lookup_ids(strings) != OOV_ID
    ends = strings.starts + strings.lengths
    # The first token of every run of `ngram_size` adjacent characters.
    first_tokens = find_nonzero(tokens.is_adjacent)
    for ngram_size in range(2, max(ngram_sizes, default=1) + 1):
        last_tokens = first_tokens + (ngram_size - 1)
        if ngram_size in ngram_sizes:
            starts = strings.starts.take(first_tokens)
            ngrams = StringArray(strings.buffer, starts, ends.take(last_tokens) - starts)
            matches = first_tokens[vocabulary.lookup_ids(ngrams) != OOV_ID]
            is_stop_word[concatenate_ranges(matches, np.full(len(matches), ngram_size))] = True
        first_tokens = first_tokens[tokens.is_adjacent.take(last_tokens)]
    is_retained = ~is_stop_word
    is_adjacent: Array = tokens.is_adjacent & np.roll(is_retained, -1)
    offsets = compute_offsets(sum_segments(is_retained, tokens.offsets, np.intp))
    return Tokens(strings.take_strings(is_retained), offsets, is_adjacent[is_retained])


@lru_cache(4)
def _index_stop_words(
    stop_words: tuple[str, ...], spec: TokenizerSpec
) -> tuple[Vocabulary, set[int]]:
    """Return the vocabulary of `stop_words`, and the set of their lengths in tokens."""
    token_counts = np.diff(split_tokens(TextBuffer.from_strings(stop_words), spec).offsets)
    vocabulary = Vocabulary()
    vocabulary.add_terms(StringArray.from_strings(stop_words))
    return vocabulary, set(token_counts.tolist())
