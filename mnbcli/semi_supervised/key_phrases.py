"""Extraction of the phrases that distinguish each cluster of texts from the others.

A phrase is an n-gram of lowercased words or, in a script without spaces, of characters. Unlike the
tokenizer's terms, it keeps its spelling, so that it can serve as the name of a topic.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from mnbcli.features.tokenizer_versions import TOKENIZER_SPECS, is_in_ranges

type Phrase = tuple[str, ...]

_MAX_PHRASE_WORDS = 3
_MAX_PHRASE_CHARACTERS = 10  # in an unsegmented script
_UNSEGMENTED_RANGES = TOKENIZER_SPECS[1].unsegmented_script_ranges
_CLAUSE_SEPARATOR_PATTERN = re.compile(r"[.,;:!?()\[\]\"“”|]+(?:\s|$)|[，。！？；：、（）]")
_WORD_PATTERN = r"[^\d@/\\#&;=<>]{1,30}"
# The first and last words of a key phrase must satisfy these three limits.
_MIN_LIFT = 2.5
_MIN_WORD_BYTES = 3
_MAX_BACKGROUND_PROPORTION = 0.1  # a word in more of the other clusters' texts is a stop word
_UNPENALIZED_PHRASE_BYTES = 6  # shorter phrases are mostly function words
_MAX_CANDIDATE_COUNT = 200
# A longer phrase replaces one that it contains if it has this fraction of that one's frequency.
_MIN_EXTENSION_FREQUENCY_RATIO = 0.6
_STEM_LENGTH = 5  # words with an equal prefix of this length count as the same word


@dataclass(frozen=True)
class _PhraseStats:
    """The document frequencies of phrases in one cluster, and in all clusters together."""

    cluster_frequencies: Counter[Phrase]
    total_frequencies: Counter[Phrase]
    cluster_size: int
    background_size: int  # the number of texts in the other clusters

    def get_background_frequency(self, phrase: Phrase) -> int:
        return self.total_frequencies[phrase] - self.cluster_frequencies[phrase]

    def compute_lift(self, phrase: Phrase) -> float:
        """Return the rate of `phrase` in the cluster, divided by its smoothed rate outside it."""
        background_rate = (self.get_background_frequency(phrase) + 1) / (self.background_size + 1)
        return self.cluster_frequencies[phrase] / self.cluster_size / background_rate

    def is_discriminative(self, word: str) -> bool:
        """Return whether `word` may start or end a key phrase."""
        if _has_unsegmented_script(word[0]):
            return True
        max_background_frequency = _MAX_BACKGROUND_PROPORTION * self.background_size + 1
        return (
            self.compute_lift((word,)) >= _MIN_LIFT
            and self.get_background_frequency((word,)) <= max_background_frequency
            and len(word.encode()) >= _MIN_WORD_BYTES
        )

    def compute_score(self, phrase: Phrase) -> float:
        """Return the log-likelihood ratio, frequency × log(lift), penalized for a short phrase."""
        length_factor = min(len(_join_phrase(phrase).encode()) / _UNPENALIZED_PHRASE_BYTES, 1)
        log_lift = math.log(max(self.compute_lift(phrase), 1))
        return self.cluster_frequencies[phrase] * log_lift * length_factor**2


def extract_key_phrases(clusters: Sequence[Sequence[str]], max_phrases: int) -> list[list[str]]:
    """Return up to `max_phrases` for each cluster of texts, best first, with no word in common."""
    frequencies_by_cluster = [
        Counter(phrase for text in texts for phrase in set(_iter_phrases(text)))
        for texts in clusters
    ]
    total_frequencies = Counter[Phrase]()
    for frequencies in frequencies_by_cluster:
        total_frequencies.update(frequencies)
    text_count = sum(map(len, clusters))
    key_phrases = []
    for frequencies, texts in zip(frequencies_by_cluster, clusters, strict=True):
        stats = _PhraseStats(
            cluster_frequencies=frequencies,
            total_frequencies=total_frequencies,
            cluster_size=len(texts),
            background_size=text_count - len(texts),
        )
        key_phrases.append(_select_phrases(_rank_candidates(stats), frequencies, max_phrases))
    return key_phrases


def _rank_candidates(stats: _PhraseStats) -> list[Phrase]:
    """Return the highest-scoring discriminative phrases or, if there are none, of all phrases."""
    min_frequency = min(2, stats.cluster_size)
    candidates = [
        phrase
        for phrase, frequency in stats.cluster_frequencies.items()
        if frequency >= min_frequency
        and stats.is_discriminative(phrase[0])
        and stats.is_discriminative(phrase[-1])
        and (len(phrase) > 1 or not _has_unsegmented_script(phrase[0][0]))
    ]
    if not candidates:
        candidates = list(stats.cluster_frequencies)
    candidates.sort(key=lambda phrase: (-stats.compute_score(phrase), phrase))
    return candidates[:_MAX_CANDIDATE_COUNT]


def _select_phrases(
    candidates: list[Phrase], frequencies: Counter[Phrase], max_phrases: int
) -> list[str]:
    """Select the longest frequent extension of each candidate, unless it repeats a stem."""
    key_phrases: list[str] = []
    used_stems: set[str] = set()
    for phrase in candidates:
        if len(key_phrases) >= max_phrases:
            break
        extensions = (
            extension
            for extension in candidates
            if frequencies[extension] >= _MIN_EXTENSION_FREQUENCY_RATIO * frequencies[phrase]
            and _join_phrase(phrase) in _join_phrase(extension)
            and set(phrase) <= set(extension)
        )
        longest_extension = max(extensions, key=len)
        stems = {word[:_STEM_LENGTH] for word in longest_extension}
        if used_stems.isdisjoint(stems):
            key_phrases.append(_join_phrase(longest_extension))
            used_stems |= stems
    return key_phrases


def _iter_phrases(text: str) -> Iterator[Phrase]:
    """Yield the n-grams of `text` that do not cross a clause boundary or a non-word."""
    for clause in _CLAUSE_SEPARATOR_PATTERN.split(text.lower()):
        for tokens in _iter_token_runs(clause):
            for start, token in enumerate(tokens):
                is_unsegmented = _has_unsegmented_script(token[0])
                max_length = _MAX_PHRASE_CHARACTERS if is_unsegmented else _MAX_PHRASE_WORDS
                for stop in range(start + 1, min(start + max_length, len(tokens)) + 1):
                    yield tuple(tokens[start:stop])


def _iter_token_runs(clause: str) -> Iterator[list[str]]:
    """Yield runs of consecutive words, or of unsegmented characters. A run may be empty."""
    words: list[str] = []
    for raw_token in clause.split():
        punctuation = "".join(
            character for character in raw_token if unicodedata.category(character)[0] in "PS"
        )
        token = raw_token.strip(punctuation)
        if any(map(_has_unsegmented_script, token)):
            yield words
            words = []
            yield _split_unsegmented_text(token)
        elif token[:1].isalpha() and re.fullmatch(_WORD_PATTERN, token):
            words.append(token)
        else:
            yield words
            words = []
    yield words


def _split_unsegmented_text(text: str) -> list[str]:
    """Split `text` into characters with their combining marks, and words of other scripts."""
    tokens = [""]
    for character in text:
        is_combining_mark = unicodedata.category(character)[0] == "M"
        previous_character = tokens[-1][-1:]
        if is_combining_mark or not _has_unsegmented_script(character + previous_character):
            tokens[-1] += character
        else:
            tokens.append(character)
    return [token for token in tokens if token]


@lru_cache(2**14)
def _has_unsegmented_script(text: str) -> bool:
    return any(is_in_ranges(character, _UNSEGMENTED_RANGES) for character in text)


def _join_phrase(phrase: Phrase) -> str:
    separator = "" if any(map(_has_unsegmented_script, phrase)) else " "
    return separator.join(phrase)
