"""TF-IDF vectors, the sparse document representation for EM, clustering and active learning."""

from typing import NamedTuple, Self

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.string_array import StringArray
from mnbcli.features.token_types import TokenType
from mnbcli.features.tokenizer import get_token_types
from mnbcli.features.tokenizer_versions import TokenizerSpec
from mnbcli.utils.arrays import Array, find_nonzero, sum_segments

# Chosen on splits of the training files of twelve corpora. Other token types are dropped.
_WEIGHT_BY_TOKEN_TYPE = {
    TokenType.UNIGRAM: 1,
    TokenType.BIGRAM: 0.5,
    TokenType.START_TOKEN: 1,
    TokenType.CHAR_NGRAM: 0.5,
    TokenType.FIELD_TOKEN: 1,
}
_MAX_TABLE_ELEMENTS = 2**25  # terms × classes; bounds the memory of EM


class TfIdfMatrix(NamedTuple):
    """A sparse (n_documents, term_count) matrix of L2-normalized TF-IDF, with binary TF."""

    rows: RaggedArray
    term_count: int

    @classmethod
    def from_term_counts(
        cls,
        term_counts: RaggedArray,
        terms: StringArray,
        tokenizer_spec: TokenizerSpec,
        class_count: int,
    ) -> Self:
        """Vectorize `term_counts`, in which a term has at most one entry per document.

        A term of a single document is dropped, because it relates no two documents. So are the
        least frequent terms, if a table of terms × `class_count` would be too large.
        """
        document_frequencies = term_counts.count_entries_by_id(terms.size)
        shared_ids = find_nonzero(document_frequencies > 1)
        type_weights = np.array(
            [_WEIGHT_BY_TOKEN_TYPE.get(token_type, 0) for token_type in TokenType]
        )
        weights = np.zeros(terms.size)
        weights[shared_ids] = type_weights.take(
            get_token_types(terms.take_strings(shared_ids), tokenizer_spec)
        )
        frequency_order = (-document_frequencies * (weights > 0)).argsort(kind="stable")
        weights[frequency_order[_MAX_TABLE_ELEMENTS // class_count :]] = 0
        weights *= np.log((term_counts.row_count + 1) / document_frequencies.clip(1))
        is_retained = weights > 0
        column_by_term_id = np.where(is_retained, is_retained.cumsum() - 1, -1).astype(np.int32)
        weights = weights[is_retained].astype(np.float32)

        def vectorize_chunk(chunk: RaggedArray) -> RaggedArray:
            chunk = chunk.remap_ids(column_by_term_id)
            chunk = chunk.filter_entries(chunk.ids >= 0)
            values = weights.take(chunk.ids)
            norms = np.sqrt(sum_segments(values**2, chunk.offsets))
            return chunk._replace(counts=values / norms.repeat(chunk.lengths))

        return cls(term_counts.map_chunks(vectorize_chunk), len(weights))

    def take_rows(self, indices: Array) -> Self:
        """Return the matrix of the documents at `indices`."""
        return self._replace(rows=self.rows.take_rows(indices))
