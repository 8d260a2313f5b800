"""The API functions that expose a model's vocabulary: `inspect` and `vectorize`."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from mnbcli.analysis.top_terms import find_top_terms
from mnbcli.api.arguments import validate_int
from mnbcli.api.inputs import create_context, create_text_reader, validate_model
from mnbcli.io.blocks import MAX_BLOCK_ROWS
from mnbcli.model.model import Model
from mnbcli.workflows.vectorize import vectorize_batches


def inspect(model: Model, *, words: int = 10) -> dict[str, list[str]]:
    """Return the most discriminative words of each class, as `mnbcli inspect` does.

    Parameters
    ----------
    model : Model
        A trained model.
    words : int, default 10
        The maximum number of words per class.

    Returns
    -------
    dict of str to list of str
        The words of each class, the most discriminative first.
    """
    counts = validate_model(model).counts
    top_terms = find_top_terms(counts, max(validate_int("words", words), 0))
    return dict(zip(model.classes, top_terms, strict=True))


def vectorize(model: Model, texts: Iterable[Any]) -> list[dict[str, int]]:
    """Return the word counts of each text, as `mnbcli vectorize --model` does.

    Parameters
    ----------
    model : Model
        The model whose tokenizer and vocabulary to use.
    texts : iterable of str, table or Corpus
        The documents to count.

    Returns
    -------
    list of dict of str to int
        The nonzero counts of each text. Out-of-vocabulary words are omitted.
    """
    blocks = create_text_reader(model, texts)(MAX_BLOCK_ROWS)
    terms = model.counts.terms
    results = vectorize_batches(
        terms,
        model.tokenizer_config,
        blocks,
        lambda term_counts, batch: term_counts,
        create_context(1),
    )
    vectors = []
    for _, term_counts in results:
        batch_terms = terms.take_strings(term_counts.ids).to_list()
        entries = list(zip(batch_terms, term_counts.values.tolist(), strict=True))
        for start, end in pairwise(term_counts.offsets.tolist()):
            vectors.append(dict(entries[start:end]))
    return vectors
