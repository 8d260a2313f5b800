"""The API function `train`."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any, Literal

from mnbcli.api.arguments import format_label, validate_bool, validate_float, validate_int
from mnbcli.api.corpus import get_input_options, parse_column_argument
from mnbcli.api.inputs import (
    Labels,
    Pairs,
    build_label_config,
    create_context,
    create_labelled_reader,
    iter_unlabelled_blocks,
    restrict_read_permission,
)
from mnbcli.features.batch import ColumnNames
from mnbcli.features.stop_words import normalize_stop_words
from mnbcli.io.blocks import MAX_BLOCK_ROWS
from mnbcli.io.options import InputOptions
from mnbcli.io.schema import PARTLY_LABELLED_INPUT, TRAINING_INPUT, build_input_schema
from mnbcli.model.model import Model
from mnbcli.model.prior import Prior
from mnbcli.training.options import TrainingOptions
from mnbcli.utils.errors import ArgumentTypeError
from mnbcli.workflows.batches import BlockStream, BlockStreamFactory
from mnbcli.workflows.train import UnlabelledReader, train_model
lazy from mnbcli.api.semi_supervised_inputs import (
    Classes,
    create_partly_labelled_reader,
    load_resources,
)

type Columns = str | int | Iterable[str | int]


def train(
    pairs: Pairs,
    labels: Labels = None,
    *,
    alpha: float | Literal["auto"] = "auto",
    prior: Prior = "data",
    tune: bool = False,
    ngrams: int | None = None,
    binary: bool | None = None,
    stop_words: Iterable[str] = (),
    min_count: int = 1,
    max_words: int | None = None,
    exact_labels: bool = False,
    keep_markup: bool = False,
    multi_label: bool = False,
    label_separator: str | None = None,
    text_column: Columns = (),
    feature_column: Columns = (),
    label_column: Columns = (),
    unlabelled: Iterable[Any] | None = None,
    classes: Classes = None,
    encoder: str | None = None,
    jobs: int | None = None,
) -> Model:
    """Train a model on labelled documents, as `mnbcli train` does.

    With the defaults, the model is multinomial Naive Bayes.

    Parameters
    ----------
    pairs : iterable of (text, label), table or Corpus
        The training documents, or only their texts if `labels` is passed. A label is a string or a
        number; None and NaN mean no label. With `multi_label`, it is a list or a set of labels.
    labels : iterable, optional
        The label of each text in `pairs`.
    alpha : float or "auto", default "auto"
        The additive smoothing, from 0 to 1e9. 0 is the exact maximum-likelihood estimate, and
        "auto" selects the value by validation. With `tune`, the minimum is 1e-6.
    prior : "data", "uniform" or dict, default "data"
        The class prior: the proportions in the training data, equal probabilities, or a
        probability for every label, summing to 1. It must be "data" with `multi_label`.
    tune : bool, default False
        Whether to use more features and fit their weights for accuracy. If validation favours
        plain Naive Bayes, that is returned instead, with a warning.
    ngrams : int, optional
        Count sequences of 1 to this many words, at most 5. The default is 1; with `tune` it is 2,
        and short texts may also have trigrams.
    binary : bool, optional
        Whether to count a word at most once per document. The default is true only with `tune`.
    stop_words : iterable of str, default ()
        Words to exclude.
    min_count : int, default 1
        Drop words that occur fewer times than this in the whole input.
    max_words : int, optional
        Keep only this many of the most frequent words. If `min_count` or `max_words` drops any
        word, the model cannot be updated.
    exact_labels : bool, default False
        Whether labels that differ only in case or form are separate classes.
    keep_markup : bool, default False
        Whether to count HTML as it is written, instead of removing it.
    multi_label : bool, default False
        Whether a document may have several labels.
    label_separator : str, optional
        The character between the labels in a multi-label string. By default it is inferred from
        "|;,".
    text_column : str, int or a list of them, optional
        The text columns of a table, by name or by number from 1. By default they are detected.
    feature_column : str, int or a list of them, optional
        Columns of a table whose values are features in their own right.
    label_column : str, int or a list of them, optional
        The label column of a table, or several columns of 0 and 1 with `multi_label`.
    unlabelled : iterable of str, table or Corpus, optional
        Unlabelled documents to self-train on, unless that lowers the estimated accuracy. This is
        incompatible with `multi_label`, `min_count` and `max_words`.
    classes : list, dict or path, optional
        Class names, the result of `themes`, a dict from names to descriptions or example texts, or
        the path of a file of classes. With these, `pairs` needs no labels.
    encoder : str, optional
        A pretrained sentence encoder for pseudo-labelling: "english", "multilingual", a Hugging
        Face model name or a directory. Both `classes` and `encoder` imply `tune`, and add the
        unlabelled rows of `pairs` to `unlabelled`.
    jobs : int, optional
        The number of worker processes; 1 never forks. The default is the number of usable cores,
        at most 4, or 1 if the program has other threads.

    Returns
    -------
    Model

    Raises
    ------
    MnbError
        If an argument or a row is invalid, or the input has fewer than two classes or no words.
    """
    stop_word_list = _validate_stop_words(stop_words)
    prior = _parse_prior(prior)
    label_config = build_label_config(pairs, exact_labels, multi_label, label_separator)
    options = TrainingOptions(
        alpha=alpha if isinstance(alpha, str) else validate_float("alpha", alpha),
        prior=prior,
        tune=validate_bool("tune", tune) or classes is not None or bool(encoder),
        ngrams=None if ngrams is None else validate_int("ngrams", ngrams),
        binary=None if binary is None else validate_bool("binary", binary),
        stop_words=normalize_stop_words(stop_word_list),
        min_count=validate_int("min_count", min_count),
        max_words=None if max_words is None else validate_int("max_words", max_words),
        exact_labels=label_config.is_exact,
        keep_markup=validate_bool("keep_markup", keep_markup),
        multi_label=label_config.is_multi_label,
        label_separator=label_config.separator,
    )
    input_options = _override_columns(
        get_input_options(pairs), text_column, feature_column, label_column
    )
    requires_labels = classes is None and encoder is None
    requirements = TRAINING_INPUT if requires_labels else PARTLY_LABELLED_INPUT
    requirements = requirements._replace(reads_ids=False, sorts_sources=options.tune)
    schema = build_input_schema(input_options, requirements, multi_label=options.multi_label)
    context = create_context(jobs)

    open_unlabelled: UnlabelledReader | None
    if requires_labels:
        open_input = create_labelled_reader(pairs, labels, schema)
        resources = None
        open_unlabelled = (
            None if unlabelled is None else partial(iter_unlabelled_blocks, unlabelled)
        )
    else:
        open_input = create_partly_labelled_reader(pairs, labels, schema)
        resources = load_resources(encoder, classes, context)
        open_unlabelled = partial(_chain_unlabelled_inputs, open_input, unlabelled)
    model = train_model(open_input(MAX_BLOCK_ROWS), options, context, open_unlabelled, resources)
    return restrict_read_permission(model, pairs, unlabelled)


def _validate_stop_words(stop_words: Iterable[str]) -> list[str]:
    """Return `stop_words` as a list. A single string is one entry."""
    entries = [stop_words] if isinstance(stop_words, str) else list(stop_words)
    for entry in entries:
        if not isinstance(entry, str):
            raise ArgumentTypeError(
                f"`stop_words` must contain only strings, got {type(entry).__name__}."
            )
    return entries


def _parse_prior(prior: Prior) -> Prior:
    """Convert a mapping, such as a Series, to a dict. The workflow validates any other value."""
    if isinstance(prior, str) or not hasattr(prior, "items"):
        return prior
    return {
        format_label(label): validate_float("prior", probability)
        for label, probability in prior.items()
    }


def _override_columns(
    options: InputOptions, text_column: Columns, feature_column: Columns, label_column: Columns
) -> InputOptions:
    """Return `options` with each column argument that is not empty."""
    return options._replace(
        text_columns=parse_column_argument(text_column) or options.text_columns,
        feature_columns=parse_column_argument(feature_column) or options.feature_columns,
        label_columns=parse_column_argument(label_column) or options.label_columns,
    )


def _chain_unlabelled_inputs(
    open_input: BlockStreamFactory, unlabelled: Iterable[Any] | None, training_columns: ColumnNames
) -> BlockStream:
    """Return the main input again, for its unlabelled rows, followed by `unlabelled`."""
    blocks = open_input(MAX_BLOCK_ROWS)
    if unlabelled is None:
        return blocks
    return chain(blocks, iter_unlabelled_blocks(unlabelled, training_columns))
