"""Token types, and how a term's string encodes its type.

| term             | encoding                                                   |
|------------------|------------------------------------------------------------|
| `refund`         | a unigram has no marker                                    |
| `my refund`      | a space separates the tokens of an n-gram                  |
| `^please`        | a prefix marks the first unigram and bigram of a text      |
| `~_ref`          | a prefix marks a character n-gram; `_` is a token boundary |
| `subject:free`   | a separator follows the name of a mail field               |
| `channel=web`    | a separator follows the name of a feature column           |
| `<time>`, `//a.b`| an entity, which is a unigram                              |

The splitter drops these characters, so they occur in no ordinary token. Saved models contain
the encoded terms, so the encoding never changes.
"""

import re
from enum import IntEnum

import numpy as np

from mnbcli.features.string_array import StringArray
from mnbcli.kernels.strings import combine_byte_flags
from mnbcli.utils.arrays import Array, build_byte_mask

START_TOKEN_PREFIX = "^"
CHAR_NGRAM_PREFIX = "~"
FIELD_SEPARATOR = ":"
FEATURE_SEPARATOR = "="
NGRAM_SEPARATOR = " "
TOKEN_BOUNDARY = "_"
CHAR_NGRAM_LENGTH = 4
# Every entity starts with one of these, except a name such as `c++`. No other term does.
_ENTITY_PREFIXES = b"</@:;"
# A derived term repeats the characters of other terms of the same text.
_DERIVED_PREFIXES = START_TOKEN_PREFIX + CHAR_NGRAM_PREFIX
# The `markers` argument of `kernels.ngrams.NgramGenerator`.
NGRAM_MARKERS = (NGRAM_SEPARATOR + START_TOKEN_PREFIX + CHAR_NGRAM_PREFIX + TOKEN_BOUNDARY).encode()

_DIGIT_FLAG = 1
_NON_DIGIT_FLAG = 2
_FIELD_SEPARATOR_FLAG = 4
_NGRAM_SEPARATOR_FLAG = 8
_FLAGS_BY_BYTE = np.full(256, _NON_DIGIT_FLAG, np.uint8)
_FLAGS_BY_BYTE[list(b"0123456789")] = _DIGIT_FLAG
_FLAGS_BY_BYTE[[ord(FIELD_SEPARATOR), ord(FEATURE_SEPARATOR)]] |= _FIELD_SEPARATOR_FLAG
_FLAGS_BY_BYTE[ord(NGRAM_SEPARATOR)] |= _NGRAM_SEPARATOR_FLAG


class TokenType(IntEnum):
    """The type of a term. The values index the coefficients in saved models: only append."""

    UNIGRAM = 0
    BIGRAM = 1
    LONG_NGRAM = 2  # three tokens or more
    START_TOKEN = 3
    CHAR_NGRAM = 4
    FIELD_TOKEN = 5  # of a mail field or a feature column


def encode_field_token(field_name: str, token: str) -> str:
    """Return the term for `token` in the mail field `field_name`."""
    return f"{field_name}{FIELD_SEPARATOR}{token}"


def encode_feature_token(feature_name: str, value: str) -> str:
    """Return the term for `value` in the feature column `feature_name`."""
    return f"{feature_name}{FEATURE_SEPARATOR}{value}"


def list_char_ngram_terms(token: str) -> list[str]:
    """Return the encoded character n-grams of `token`: `~_ref`, `~refu`, ... for `refund`."""
    padded = f"{TOKEN_BOUNDARY}{token}{TOKEN_BOUNDARY}"
    starts = range(len(padded) - CHAR_NGRAM_LENGTH + 1)
    return [CHAR_NGRAM_PREFIX + padded[start : start + CHAR_NGRAM_LENGTH] for start in starts]


def decode_start_token(term: str) -> str:
    """Return the n-gram of a start token. Any other term is returned unchanged."""
    return term.removeprefix(START_TOKEN_PREFIX)


def is_char_ngram(term: str) -> bool:
    """Return whether `term` is a character n-gram."""
    return term[0] == CHAR_NGRAM_PREFIX


def is_derived_term(term: str) -> bool:
    """Return whether `term` is a start token or a character n-gram."""
    return term[0] in _DERIVED_PREFIXES


def has_field_separator(term: str) -> bool:
    """Return whether `term` contains the separator of a mail field or of a feature column."""
    return FIELD_SEPARATOR in term or FEATURE_SEPARATOR in term


def contains_mail_field_token(terms: StringArray) -> bool:
    """Return whether any of `terms` belongs to a mail field."""
    return bool(re.search(rf"(?m)^[a-z-]++{FIELD_SEPARATOR}".encode(), terms.to_lines()))


def get_derived_term_mask(terms: StringArray) -> Array:
    """Return the (n_terms,) mask of start tokens and character n-grams."""
    return build_byte_mask(_DERIVED_PREFIXES.encode()).take(terms.buffer.take(terms.starts))


def classify_terms(terms: StringArray, token_counts: Array) -> Array:
    """Return the `TokenType` value of each term, with shape (n_terms,).

    `token_counts` is the number of tokens that the splitter finds in each term.
    """
    token_types = token_counts.clip(1, 3) - 1  # UNIGRAM, BIGRAM or LONG_NGRAM
    flags, _ = combine_byte_flags(*terms, _FLAGS_BY_BYTE)
    token_types[(flags & _FIELD_SEPARATOR_FLAG) != 0] = TokenType.FIELD_TOKEN
    first_bytes = terms.buffer.take(terms.starts)
    token_types[build_byte_mask(_ENTITY_PREFIXES).take(first_bytes)] = TokenType.UNIGRAM
    token_types[first_bytes == ord(START_TOKEN_PREFIX)] = TokenType.START_TOKEN
    token_types[first_bytes == ord(CHAR_NGRAM_PREFIX)] = TokenType.CHAR_NGRAM
    return token_types


def get_numeric_term_mask(terms: StringArray) -> Array:
    """Return the mask of terms that contain a digit, excluding entities and field tokens."""
    flags, _ = combine_byte_flags(*terms, _FLAGS_BY_BYTE)
    is_entity = build_byte_mask(_ENTITY_PREFIXES).take(terms.buffer[terms.starts])
    return ((flags & (_DIGIT_FLAG | _FIELD_SEPARATOR_FLAG)) == _DIGIT_FLAG) & ~is_entity


def get_unigram_and_number_masks(terms: StringArray) -> tuple[Array, Array]:
    """Return two masks: single tokens without a type marker, and numbers or ids.

    A number or an id consists of digits only, or contains three consecutive digits.
    """
    flags, consecutive_flags = combine_byte_flags(*terms, _FLAGS_BY_BYTE)
    has_separator = (flags & (_FIELD_SEPARATOR_FLAG | _NGRAM_SEPARATOR_FLAG)) != 0
    is_number = (flags == _DIGIT_FLAG) | ((consecutive_flags & _DIGIT_FLAG) != 0)
    return ~(get_derived_term_mask(terms) | has_separator), is_number
