"""The tokenizer, which converts documents to term ids according to a `TokenizerConfig`.

It removes markup, extracts entities, normalizes and splits the text, removes stop words,
generates n-grams, and looks up the terms. Every step processes a whole batch, without creating a
Python object per token.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from mnbcli.features import token_types
from mnbcli.features.markup import remove_html_markup
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.splitter import Tokens, split_tokens
from mnbcli.features.stop_words import remove_stop_words
from mnbcli.features.string_array import StringArray
from mnbcli.features.text_buffer import HeaderFields, TextBuffer
from mnbcli.features.tokenizer_versions import (
    LATEST_TOKENIZER_VERSION,
    TOKENIZER_SPECS,
    TokenizerSpec,
)
from mnbcli.kernels.entities import EntityScanner
from mnbcli.kernels.strings import add_prefixes
from mnbcli.utils.arrays import Array, compute_lengths, compute_offsets
lazy from mnbcli.kernels.ngrams import NgramGenerator

_SKIPPED_TERM_ID = -2  # distinct from `OOV_ID`
# N-grams are generated for this many tokens at a time, so that they stay in the CPU cache.
_NGRAM_CHUNK_TOKENS = 2**14

type TermLookup = Callable[[StringArray], Array]  # returns the int32 id of each term


class TokenizerConfig(NamedTuple):
    """The tokenizer settings that a model stores."""

    max_ngram_size: int = 1
    is_binary: bool = False  # count a term at most once per document
    stop_words: tuple[str, ...] = ()
    has_start_tokens: bool = False  # add marked copies of a text's first unigram and bigram
    has_char_ngrams: bool = False
    is_markup_kept: bool = False
    tokenizer_version: int = LATEST_TOKENIZER_VERSION
    max_short_text_tokens: int | None = None  # a longer text has no character n-grams
    has_short_text_trigrams: bool | None = None  # for short texts, with `max_ngram_size` 2
    has_numeric_tokens: bool = True  # if False, only entities and field tokens may have digits

    @property
    def spec(self) -> TokenizerSpec:
        """The behaviour of `tokenizer_version`."""
        return TOKENIZER_SPECS[self.tokenizer_version]


class CountedDocuments(NamedTuple):
    """Documents that were read as term counts."""

    terms: StringArray
    term_counts: RaggedArray  # its ids index `terms`

    @property
    def document_count(self) -> int:
        """The number of documents."""
        return self.term_counts.row_count


type Documents = TextBuffer | CountedDocuments


class TermLayer(NamedTuple):
    """The terms of one type, such as the entities, of a batch of documents."""

    terms: StringArray
    offsets: Array  # (n_documents + 1,) into `terms`


class PretokenizedTexts(NamedTuple):
    """Texts split into tokens once, from which several configs can generate their terms."""

    tokens: Tokens
    column_count: int
    fixed_layers: list[TermLayer]  # entities, mail headers and feature columns

    @classmethod
    def from_texts(cls, documents: TextBuffer, config: TokenizerConfig) -> PretokenizedTexts:
        """Remove markup from `documents`, extract their entities, and split the remaining text."""
        texts = _strip_text_markup(documents, config)
        fixed_layers: list[TermLayer] = []
        max_token_counts = None
        if header_fields := documents.header_fields:
            # The mail parser generates its own terms for URLs and addresses.
            fixed_layers += _iter_header_layers(header_fields, config.spec)
            max_token_counts = header_fields.max_body_tokens
        elif config.spec.has_entity_tokens:
            texts, entities = extract_entities(texts)
            if entities:
                fixed_layers.append(entities)
        if features := documents.column_features:
            terms = StringArray.from_strings(features.terms).take_strings(features.term_ids.ids)
            fixed_layers.append(TermLayer(terms, features.term_ids.offsets))
        tokens = split_tokens(texts, config.spec, max_token_counts)
        return cls(tokens, documents.column_count, fixed_layers)


def extract_entities(texts: TextBuffer) -> tuple[TextBuffer, TermLayer | None]:
    """Return `texts` with spaces for its entities, such as URLs, and their terms if it has any."""
    blanked = bytearray(texts.data)
    lines, term_counts = EntityScanner(texts.data, texts.ends).extract_terms(blanked)
    if not len(lines):
        return texts, None
    offsets = compute_offsets(term_counts)[:: texts.column_count]
    entities = TermLayer(StringArray.from_lines(lines), offsets)
    return texts._replace(data=blanked.take_bytes()), entities


def tokenize_documents(
    documents: Documents | PretokenizedTexts, config: TokenizerConfig, lookup_ids: TermLookup
) -> RaggedArray:
    """Return one row of term ids per document, binarized if `config.is_binary`."""
    return apply_binarization(extract_term_ids(documents, config, lookup_ids), config)


def apply_binarization(term_ids: RaggedArray, config: TokenizerConfig) -> RaggedArray:
    """Return `term_ids`, with each term at most once per row if `config.is_binary`."""
    return RaggedArray(*term_ids.merge_duplicates()[:2]) if config.is_binary else term_ids


def extract_term_ids(
    documents: Documents | PretokenizedTexts, config: TokenizerConfig, lookup_ids: TermLookup
) -> RaggedArray:
    """Return one row of term ids per document, with repetitions even if `config.is_binary`."""
    if not config.has_numeric_tokens:
        term_ids = extract_term_ids(
            documents,
            config._replace(has_numeric_tokens=True),
            partial(_lookup_non_numeric_ids, lookup_ids),
        )
        return term_ids.filter_entries(term_ids.ids != _SKIPPED_TERM_ID)
    if isinstance(documents, CountedDocuments):
        terms = _normalize_count_table_terms(documents.terms, config.spec)
        return documents.term_counts.remap_ids(lookup_ids(terms))
    # The tokens of a long text use more memory than its ids, so they are freed before the merge.
    return RaggedArray.merge_layers(_extract_id_layers(documents, config, lookup_ids))


def strip_markup(documents: Documents, config: TokenizerConfig) -> Documents:
    """Return `documents` without HTML markup, if `config` removes it."""
    return _strip_text_markup(documents, config) if isinstance(documents, TextBuffer) else documents


def get_token_types(terms: StringArray, spec: TokenizerSpec) -> Array:
    """Return the `TokenType` value of each term, with shape (n_terms,)."""
    lines = terms.compact_strings()
    texts = TextBuffer(lines.buffer.tobytes(), np.add(lines.starts, lines.lengths, dtype=np.intp))
    return token_types.classify_terms(lines, compute_lengths(split_tokens(texts, spec).offsets))


def _lookup_non_numeric_ids(lookup_ids: TermLookup, terms: StringArray) -> Array:
    """Return the ids of `terms`, with `_SKIPPED_TERM_ID` for numeric terms."""
    is_retained = ~token_types.get_numeric_term_mask(terms)
    ids = np.full(terms.size, _SKIPPED_TERM_ID, np.int32)
    ids[is_retained] = lookup_ids(terms.take_strings(is_retained))
    return ids


def _strip_text_markup(texts: TextBuffer, config: TokenizerConfig) -> TextBuffer:
    if config.is_markup_kept or not config.spec.has_markup_removal:
        return texts
    return remove_html_markup(texts)


def _normalize_count_table_terms(terms: StringArray, spec: TokenizerSpec) -> StringArray:
    """Fold the column names of a count table like text, unless all are ASCII."""
    if terms.buffer.max(initial=0) < 0x80:
        return terms
    return StringArray.from_strings(
        spec.fold_text(term).strip() or term for term in terms.to_list()
    )


def _extract_id_layers(
    texts: TextBuffer | PretokenizedTexts, config: TokenizerConfig, lookup_ids: TermLookup
) -> list[RaggedArray]:
    """Return the ids of the unigrams, of the other n-grams and of the fixed layers, by document."""
    if isinstance(texts, TextBuffer):
        texts = PretokenizedTexts.from_texts(texts, config)
    tokens = texts.tokens
    if config.stop_words:
        tokens = remove_stop_words(config.stop_words, tokens, config.spec)
    layers = [RaggedArray(lookup_ids(tokens.strings), tokens.offsets[:: texts.column_count])]
    has_ngrams = config.max_ngram_size > 1 or config.has_start_tokens or config.has_char_ngrams
    if tokens.strings.size and (has_ngrams or tokens.is_adjacent.any()):
        ids, offsets, _ = _extract_ngram_ids(tokens, config, lookup_ids)
        layers.append(RaggedArray(ids, offsets[:: texts.column_count]))
    layers += [RaggedArray(lookup_ids(terms), offsets) for terms, offsets in texts.fixed_layers]
    return layers


def _extract_ngram_ids(
    tokens: Tokens, config: TokenizerConfig, lookup_ids: TermLookup
) -> RaggedArray:
    """Return one row per text, with the ids of the n-grams other than unigrams."""
    token_count = tokens.strings.size
    max_short_text_size = config.max_ngram_size
    if config.has_short_text_trigrams and config.max_ngram_size > 1:
        max_short_text_size += 1
    generator = NgramGenerator(
        *tokens.strings,
        tokens.offsets,
        tokens.is_adjacent.view(np.uint8),
        max_size=config.max_ngram_size,
        max_short_text_size=max_short_text_size,
        max_short_text_tokens=config.max_short_text_tokens or token_count,
        has_start_tokens=config.has_start_tokens,
        char_ngram_length=token_types.CHAR_NGRAM_LENGTH if config.has_char_ngrams else 0,
        markers=token_types.NGRAM_MARKERS,
    )
    id_chunks = []
    for start in range(0, token_count, _NGRAM_CHUNK_TOKENS):
        stop = min(start + _NGRAM_CHUNK_TOKENS, token_count)
        id_chunks.append(lookup_ids(StringArray(*generator.generate_terms(start, stop))))
    ids = np.concatenate(id_chunks) if len(id_chunks) > 1 else id_chunks[0]
    return RaggedArray(ids, compute_offsets(generator.term_counts))


def _iter_header_layers(header_fields: HeaderFields, spec: TokenizerSpec) -> Iterator[TermLayer]:
    """Yield the already encoded terms, and then a `field:token` term for each token of a field."""
    encoded_terms = header_fields.prefixed_tokens
    yield TermLayer(
        StringArray.from_strings(chain.from_iterable(encoded_terms)),
        compute_offsets(np.array([*map(len, encoded_terms)])),
    )
    tokens = split_tokens(header_fields.texts, spec)
    prefixes = [
        token_types.encode_field_token(field_name, "").encode()
        for field_name in header_fields.field_names
    ]
    terms = StringArray.from_lines(add_prefixes(*tokens.strings, tokens.offsets, prefixes))
    yield TermLayer(terms, tokens.offsets[:: len(prefixes)])
