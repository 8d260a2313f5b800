"""The API functions for input with few labels or none: `label` and `themes`."""

from collections.abc import Iterable
from typing import Any

from mnbcli.api.arguments import validate_int
from mnbcli.api.corpus import get_input_options
from mnbcli.api.inputs import build_label_config, create_context, iter_unlabelled_blocks
from mnbcli.api.semi_supervised_inputs import Classes, create_partly_labelled_reader, load_resources
from mnbcli.features.batch import EMPTY_COLUMN_NAMES
from mnbcli.features.labels import LabelConfig
from mnbcli.io.blocks import MAX_BLOCK_ROWS
from mnbcli.io.schema import PARTLY_LABELLED_INPUT, build_input_schema
from mnbcli.semi_supervised.pool import DocumentPool, Query
from mnbcli.utils.errors import UsageError
from mnbcli.utils.example_texts import Theme
from mnbcli.workflows.batches import load_batches
lazy from mnbcli.semi_supervised.topics import find_topics


def label(
    pairs: Iterable[Any],
    labels: Iterable[Any] | None = None,
    *,
    next: int,
    exact_labels: bool = False,
    multi_label: bool = False,
    classes: Classes = None,
    encoder: str | None = None,
) -> list[Query]:
    """Select the unlabelled rows that are most useful to label, as `mnbcli label --next` does.

    Parameters
    ----------
    pairs : iterable of (text, label) or of str, table or Corpus
        All the documents. A row is unlabelled if its label is None, or if it is only a text.
    labels : iterable, optional
        The label of each text, if `pairs` contains only texts.
    next : int
        The maximum number of rows to return.
    exact_labels : bool, default False
        Whether labels that differ only in case or form are separate classes.
    multi_label : bool, default False
        Whether a document may have several labels.
    classes : list, dict or path, optional
        Class names or descriptions, as for `train`.
    encoder : str, optional
        A pretrained sentence encoder, as for `train`.

    Returns
    -------
    list of Query
        The rows to label, in order. Each has an `id`, its `text`, and the two most probable
        classes `first` and `second`, which may be None. The default id is the row number from 1.
    """
    label_config = build_label_config(pairs, exact_labels, multi_label, None)
    schema = build_input_schema(
        get_input_options(pairs), PARTLY_LABELLED_INPUT, multi_label=label_config.is_multi_label
    )
    blocks = create_partly_labelled_reader(pairs, labels, schema)(MAX_BLOCK_ROWS)
    batches = load_batches(blocks, create_context(1))
    resources = load_resources(encoder, classes, create_context(None))
    pool = DocumentPool(batches, label_config, resources)
    return list(pool.iter_queries(max(validate_int("next", next), 0)))


def themes(
    texts: Iterable[Any], *, count: int | None = None, encoder: str | None = None
) -> list[Theme]:
    """Cluster unlabelled texts and name each cluster, as `mnbcli themes` does.

    Parameters
    ----------
    texts : iterable of str, table or Corpus
        The documents to cluster.
    count : int, optional
        The number of themes. By default it is selected automatically.
    encoder : str, optional
        A pretrained sentence encoder, as for `train`.

    Returns
    -------
    list of Theme
        Each has `label`, `documents`, `share`, `phrases` and `quotes`. The list can be passed to
        `train` as `classes`.
    """
    if count is not None and validate_int("count", count) < 1:
        raise UsageError(f"`count` must be at least 1, got {count}.")
    blocks = iter_unlabelled_blocks(texts, EMPTY_COLUMN_NAMES)
    context = create_context(None)
    batches = load_batches(blocks, context)
    with context.enable_threads():
        pool = DocumentPool(batches, LabelConfig(), load_resources(encoder, None, context))
        return find_topics(pool, count).topics
