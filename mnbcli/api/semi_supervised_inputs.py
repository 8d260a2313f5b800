"""Conversion of the arguments for partly labelled input: `classes`, `encoder` and `pairs`."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from mnbcli.api.arguments import format_label
from mnbcli.api.corpus import Corpus
from mnbcli.api.table_input import create_table_reader, extract_pairs, iter_pair_blocks
from mnbcli.io.schema import InputSchema
from mnbcli.semi_supervised.class_descriptions import SemiSupervisedResources
from mnbcli.utils.example_texts import Theme
from mnbcli.workflows.batches import BlockStreamFactory, WorkflowContext
from mnbcli.workflows.semi_supervised_resources import (
    load_semi_supervised_resources,
    read_class_descriptions,
)

# Class names, themes, a mapping from names to descriptions or examples, or the path of a file.
type Classes = Iterable[Any] | Mapping[Any, str | Iterable[str]] | str | os.PathLike[str] | None


def load_resources(
    encoder: str | None, classes: Classes, context: WorkflowContext
) -> SemiSupervisedResources:
    """Return the resources that the arguments `encoder` and `classes` specify."""
    descriptions = None
    if isinstance(classes, str | os.PathLike):
        descriptions = read_class_descriptions(os.fspath(classes), context)
    elif classes is not None:
        entries = classes.items() if isinstance(classes, Mapping) else map(_unpack_class, classes)
        descriptions = [
            (texts if isinstance(texts, str) else "\n".join(texts), format_label(class_name))
            for class_name, texts in entries
        ]
    encoder_name = None if encoder is None else os.fspath(encoder)
    return load_semi_supervised_resources(encoder_name, descriptions, context)


def create_partly_labelled_reader(
    pairs: Any, labels: Any, schema: InputSchema
) -> BlockStreamFactory:
    """Return a reader that can be called repeatedly. A string in `pairs` is an unlabelled text."""
    if isinstance(pairs, Corpus):
        if labels is None:
            return pairs.create_reader(schema).iter_blocks
        pairs = pairs.texts
    elif table_reader := create_table_reader(pairs, labels, schema):
        return table_reader
    rows = [(row, None) if isinstance(row, str) else row for row in extract_pairs(pairs, labels)]
    return partial(iter_pair_blocks, rows)


def _unpack_class(name_or_theme: Any) -> tuple[Any, Iterable[str]]:
    """Return the class name and the example texts of an element of `classes`."""
    if isinstance(name_or_theme, Theme):
        return name_or_theme.label, name_or_theme.quotes
    return name_or_theme, ()
