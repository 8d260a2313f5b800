"""Conversion of the API's arguments to the block streams and options of the workflows."""

import threading
from collections.abc import Iterable, Mapping
from copy import replace
from functools import partial
from typing import Any

from mnbcli.api.arguments import (
    format_label,
    parse_optional_string,
    validate_bool,
    validate_float,
    validate_int,
)
from mnbcli.api.corpus import Corpus, emit_warning, get_input_options
from mnbcli.api.table_input import (
    create_table_reader,
    extract_pairs,
    extract_rows,
    iter_pair_blocks,
)
from mnbcli.features.batch import ColumnNames
from mnbcli.features.labels import LabelConfig
from mnbcli.io.blocks import MAX_BLOCK_ROWS, iter_string_blocks
from mnbcli.io.options import InputOptions, parse_label_separator
from mnbcli.io.schema import EVALUATION_INPUT, UNLABELLED_INPUT, InputSchema, build_input_schema
from mnbcli.model.decision import DecisionPolicy
from mnbcli.model.model import Model
from mnbcli.utils import limits
from mnbcli.utils.errors import ArgumentTypeError, UsageError
from mnbcli.utils.files import get_read_permission
from mnbcli.utils.parallel.executor import ParallelConfig
from mnbcli.workflows.batches import (
    BlockStream,
    BlockStreamFactory,
    WorkflowContext,
    discard_message,
)
from mnbcli.workflows.model_schema import build_model_schema
from mnbcli.workflows.predict import build_decision_policy

# (text, label) pairs, a table or a `Corpus`; or only the texts, if `labels` is passed too.
type Pairs = Iterable[Any]
type Labels = Iterable[Any] | None
type Thresholds = Mapping[Any, float] | None


def validate_model(model: Any) -> Model:
    """Return the argument `model` if it is a `Model`."""
    if not isinstance(model, Model):
        raise ArgumentTypeError(
            f"`model` must be a Model, got {type(model).__name__}.",
            "Pass the result of mnbcli.train() or mnbcli.load(path).",
        )
    return model


def create_text_reader(model: Model, texts: Iterable[Any]) -> BlockStreamFactory:
    """Return a reader of `texts` that uses the columns of `model`."""
    schema = build_model_schema(validate_model(model), get_input_options(texts))
    if isinstance(texts, Corpus):
        return texts.create_reader(schema).iter_blocks
    if table_reader := create_table_reader(texts, None, schema):
        return table_reader
    return partial(iter_string_blocks, extract_rows("texts", texts, 1), None)


def create_labelled_reader(pairs: Any, labels: Any, schema: InputSchema) -> BlockStreamFactory:
    """Return a reader of labelled documents. `labels`, if not None, replaces any in `pairs`."""
    if isinstance(pairs, Corpus):
        if labels is None:
            return pairs.create_reader(schema).iter_blocks
        pairs = pairs.texts
    elif table_reader := create_table_reader(pairs, labels, schema):
        return table_reader
    return partial(iter_pair_blocks, extract_pairs(pairs, labels))


def prepare_labelled_input(
    model: Model, pairs: Any, labels: Any
) -> tuple[Model, BlockStreamFactory]:
    """Return `model`, and a reader of labelled documents that uses its columns.

    The returned model has the label separator of `pairs`, if that is a `Corpus` that sets one.
    """
    schema = build_model_schema(validate_model(model), get_input_options(pairs), EVALUATION_INPUT)
    open_input = create_labelled_reader(pairs, labels, schema)
    if isinstance(pairs, Corpus) and pairs.options.label_separator:
        label_config = build_label_config(pairs, model.has_exact_labels, model.is_multi_label, None)
        separator = label_config.separator if model.is_multi_label else None
        model = replace(model, label_separator=separator)
    return model, open_input


def iter_unlabelled_blocks(texts: Iterable[Any], training_columns: ColumnNames) -> BlockStream:
    """Return the blocks of `texts`, with the columns of the labelled input if it is a table."""
    if isinstance(texts, Corpus):
        schema = build_input_schema(
            texts.options, UNLABELLED_INPUT, training_columns=training_columns
        )
        return texts.create_reader(schema).iter_blocks()
    schema = build_input_schema(InputOptions(), training_columns=training_columns)
    if table_reader := create_table_reader(texts, None, schema):
        return table_reader(MAX_BLOCK_ROWS)
    return iter_string_blocks(extract_rows("unlabelled", texts, 1), None)


def build_label_config(
    pairs: Any, exact_labels: Any, multi_label: Any, label_separator: Any
) -> LabelConfig:
    """Validate the label arguments, and combine them with the options of a `Corpus` in `pairs`."""
    is_multi_label = validate_bool("multi_label", multi_label)
    separator = parse_optional_string("label_separator", label_separator, parse_label_separator)
    if isinstance(pairs, Corpus):
        is_multi_label = is_multi_label or pairs.options.multi_label
        separator = separator or pairs.options.label_separator
    is_exact = validate_bool("exact_labels", exact_labels)
    return LabelConfig.from_options(is_exact, is_multi_label, separator)


def parse_decision_policy(model: Model, min_confidence: Any, thresholds: Any) -> DecisionPolicy:
    """Validate the arguments `min_confidence` and `thresholds`, and return their policy."""
    if not 0 <= validate_float("min_confidence", min_confidence) <= 1:
        raise UsageError(
            f"`min_confidence` must be a probability from 0 to 1, got {min_confidence}."
        )
    if thresholds is None:
        thresholds = {}
    if not hasattr(thresholds, "items"):
        raise ArgumentTypeError(
            f"`thresholds` must map labels to probabilities, got {type(thresholds).__name__}."
        )
    label_thresholds = [
        (format_label(label), validate_float("thresholds", threshold))
        for label, threshold in thresholds.items()
    ]
    return build_decision_policy(validate_model(model), min_confidence, label_thresholds)


def create_context(jobs: int | None) -> WorkflowContext:
    """Return a context with `jobs` processes, whose warnings go to the `warnings` module."""
    if jobs is not None and not 1 <= validate_int("jobs", jobs) <= limits.MAX_JOBS:
        raise UsageError(f"`jobs` must be from 1 to {limits.MAX_JOBS}, got {jobs}.")
    # A forked process would inherit the locks that other threads hold, and could deadlock.
    if jobs is None and threading.active_count() > 1:
        jobs = 1
    return WorkflowContext(ParallelConfig(jobs), emit_warning)


def restrict_read_permission(model: Model, *inputs: object) -> Model:
    """Return `model`, to be saved no more readable than the files of any `Corpus` in `inputs`."""
    readers = (
        corpus.create_reader(build_input_schema(corpus.options), discard_message)
        for corpus in inputs
        if isinstance(corpus, Corpus)
    )
    paths = (*reader.iter_paths() for reader in readers)
    return replace(model, read_permission=get_read_permission(paths, model.read_permission))
