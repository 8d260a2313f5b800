"""A tokenizer wrapper for the tests of `mnbcli.features`."""

from collections import Counter

from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.tokenizer import TokenizerConfig, tokenize_documents
from mnbcli.features.vocabulary import Vocabulary


def count_document_terms(texts, column_count=1, **config_fields):
    """Return a Counter of terms per document. A document is `column_count` consecutive texts."""
    vocabulary = Vocabulary()
    documents = TextBuffer.from_strings(texts, column_count)
    term_ids = tokenize_documents(documents, TokenizerConfig(**config_fields), vocabulary.add_terms)
    terms = vocabulary.terms.to_list()
    return [
        Counter(terms[term_id] for term_id in term_ids.slice_rows(row, row + 1).ids)
        for row in range(term_ids.row_count)
    ]
