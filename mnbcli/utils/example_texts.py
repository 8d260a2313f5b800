"""Selecting diverse example texts for a group of documents."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mnbcli.utils.message_format import truncate_text
lazy from mnbcli.kernels.ngram_set import NGRAM_LENGTH, NgramSet

MAX_EXAMPLE_CHARACTERS = 300  # the maximum length of an example
# The maximum fraction of an example's character n-grams that an earlier example may contain.
_MAX_OVERLAP = 0.6


def select_diverse_examples(texts: Sequence[str], max_count: int) -> list[str]:
    """Return up to `max_count` truncated `texts`, skipping near-duplicates of earlier ones.

    Repetitive texts are considered last: they get the highest scores, but are poor examples.
    """
    if len(texts) == 1:
        return [truncate_text(texts[0], MAX_EXAMPLE_CHARACTERS)]
    examples: list[str] = []
    example_ngrams: list[NgramSet] = []
    for text, ngrams in _iter_candidates(texts):
        if max(map(ngrams.count_shared, example_ngrams), default=0) <= _MAX_OVERLAP * len(ngrams):
            examples.append(text)
            example_ngrams.append(ngrams)
        if len(examples) == max_count:
            break
    return examples


def _iter_candidates(texts: Sequence[str]) -> Iterator[tuple[str, NgramSet]]:
    """Yield each truncated text with its character n-grams, the repetitive texts last."""
    repetitive_candidates = []
    for full_text in texts:
        text = truncate_text(full_text, MAX_EXAMPLE_CHARACTERS)
        ngrams = _extract_char_ngrams(text)
        if len(ngrams) < (1 - _MAX_OVERLAP) * len(text):
            repetitive_candidates.append((text, ngrams))
        else:
            yield text, ngrams
    yield from repetitive_candidates


def _extract_char_ngrams(text: str) -> NgramSet:
    """Return the lowercase character n-grams, which need no word segmentation in any script."""
    # Lowercasing can lengthen a text.
    return NgramSet(text.lower()[: max(len(text), NGRAM_LENGTH)])


class Theme(NamedTuple):
    """A cluster of documents. The field names are the output columns of `themes`."""

    label: str
    documents: int
    share: float  # the proportion of all valid rows
    phrases: list[str]
    quotes: list[str]  # example texts, the closest to the centroid first
