"""Splitting of text into tokens: words, symbols, and single characters of unsegmented scripts."""

from typing import NamedTuple

from mnbcli.features.characters import get_flag_source
from mnbcli.features.normalization import normalize_texts
from mnbcli.features.string_array import StringArray
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.tokenizer_versions import TokenizerSpec
from mnbcli.kernels.splitter import lowercase_ascii, split_texts
from mnbcli.utils.arrays import Array


class Tokens(NamedTuple):
    """The tokens of a batch of texts, in order."""

    strings: StringArray
    offsets: Array  # (n_texts + 1,) into `strings`
    # (n_tokens,) whether a token and the next are adjacent characters of an unsegmented script
    is_adjacent: Array


def split_tokens(
    texts: TextBuffer, spec: TokenizerSpec, max_token_counts: Array | None = None
) -> Tokens:
    """Normalize and lowercase `texts`, and return up to `max_token_counts[i]` tokens of text i."""
    texts = normalize_texts(texts, spec)
    buffer = lowercase_ascii(texts.data)
    starts, lengths, offsets, is_adjacent = split_texts(
        buffer, texts.ends, max_token_counts, *get_flag_source(spec.version)
    )
    return Tokens(StringArray(buffer, starts, lengths), offsets, is_adjacent)


def to_canonical_text(text: str, spec: TokenizerSpec) -> str:
    """Return the tokens of `text` joined by spaces, except between unsegmented characters."""
    tokens = split_tokens(TextBuffer.from_strings([text]), spec)
    pairs = zip(tokens.strings.to_list(), tokens.is_adjacent.tolist(), strict=True)
    return "".join(token if is_adjacent else f"{token} " for token, is_adjacent in pairs).rstrip(
        " "
    )
