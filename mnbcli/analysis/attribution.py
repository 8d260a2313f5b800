"""Attribution of an explanation's term contributions to the words and phrases of the text."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from mnbcli.analysis.explanation import Explanation
from mnbcli.features.splitter import split_tokens
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.token_types import (
    decode_start_token,
    has_field_separator,
    is_char_ngram,
    is_derived_term,
    list_char_ngram_terms,
)
from mnbcli.features.tokenizer_versions import TokenizerSpec

type _Phrase = tuple[str, ...]


class TermAttribution(NamedTuple):
    """A word or phrase, and its contribution including that of the terms derived from it."""

    term: str
    occurrence_count: int
    log_odds_contribution: float


class Attribution(NamedTuple):
    """The contributions of the words and phrases of one document."""

    terms: list[TermAttribution]  # in descending order of contribution
    oov_tokens: list[str]  # the unigrams to which no contribution is attributed

    @classmethod
    def from_explanation(
        cls, explanation: Explanation, tokenizer_spec: TokenizerSpec, label: str | None = None
    ) -> Attribution:
        """Sum the contributions by word or phrase. `label` is as for `Explanation.pull`.

        A start token is attributed to its words. A character n-gram is divided equally among the
        unigrams that contain it.
        """
        terms = [entry.word for entry in explanation.words] + explanation.unknown_words
        unigrams = [
            term
            for term, tokens in zip(terms, tokenize_strings(terms, tokenizer_spec), strict=True)
            if len(tokens) == 1 and not is_derived_term(term)
        ]
        unigrams_by_char_ngram: dict[str, set[str]] = defaultdict(set)
        if any(map(is_char_ngram, terms)):
            for unigram in unigrams:
                for char_ngram in list_char_ngram_terms(unigram):
                    unigrams_by_char_ngram[char_ngram].add(unigram)

        contributions: dict[str, float] = defaultdict(float)
        for entry in explanation.words:
            term = decode_start_token(entry.word)
            parent_terms = [term]
            if is_char_ngram(term):
                parent_terms = sorted(unigrams_by_char_ngram.get(term, parent_terms))
            for parent_term in parent_terms:
                contributions[parent_term] += explanation.pull(entry, label) / len(parent_terms)

        counts = {entry.word: entry.count for entry in explanation.words}
        attributions = [
            TermAttribution(term, counts.get(term, 1), contribution)
            for term, contribution in contributions.items()
        ]
        attributions.sort(key=lambda attribution: -attribution.log_odds_contribution)
        return cls(attributions, sorted(set(unigrams) - set(contributions)))

    def compute_segment_contributions(
        self, segments: Sequence[str], tokenizer_spec: TokenizerSpec
    ) -> list[float]:
        """Return the contribution of each of the consecutive `segments` of the text.

        The contribution of a phrase is divided equally among its occurrences and their tokens.
        """
        tokens_by_segment = tokenize_strings(segments, tokenizer_spec)
        tokens = [token for segment_tokens in tokens_by_segment for token in segment_tokens]
        segment_indices = [
            index for index, segment_tokens in enumerate(tokens_by_segment) for _ in segment_tokens
        ]
        phrase_contributions = self._sum_by_phrase(tokenizer_spec)
        occurrences = [
            (start, phrase)
            for length in set(map(len, phrase_contributions)) - {0}
            for start in range(len(tokens) - length + 1)
            if (phrase := tuple(tokens[start : start + length])) in phrase_contributions
        ]
        occurrence_counts = Counter(phrase for _, phrase in occurrences)
        contributions = [0.0] * len(segments)
        for start, phrase in occurrences:
            per_token = phrase_contributions[phrase] / occurrence_counts[phrase] / len(phrase)
            for segment_index in segment_indices[start : start + len(phrase)]:
                contributions[segment_index] += per_token
        return contributions

    def _sum_by_phrase(self, tokenizer_spec: TokenizerSpec) -> dict[_Phrase, float]:
        """Sum the contributions by token sequence. A term with a field name has weight 0."""
        phrases = tokenize_strings([attribution.term for attribution in self.terms], tokenizer_spec)
        contributions: dict[_Phrase, float] = defaultdict(float)
        for attribution, phrase in zip(self.terms, phrases, strict=True):
            weight = 0 if has_field_separator(attribution.term) else 1
            contributions[tuple(phrase)] += weight * attribution.log_odds_contribution
        return contributions


def tokenize_strings(texts: Sequence[str], tokenizer_spec: TokenizerSpec) -> list[list[str]]:
    """Return the tokens of each of `texts`."""
    token_array, offsets, _ = split_tokens(TextBuffer.from_strings(texts), tokenizer_spec)
    tokens = token_array.to_list()
    return [tokens[start:stop] for start, stop in pairwise(offsets.tolist())]
