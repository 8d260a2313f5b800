"""The API functions that compare predictions with labels: `evaluate` and `audit`."""

from contextlib import ExitStack
from functools import partial

from mnbcli.analysis.audit import Audit
from mnbcli.analysis.evaluation import Evaluation
from mnbcli.api.arguments import validate_bool, validate_int
from mnbcli.api.corpus import Corpus
from mnbcli.api.inputs import (
    Labels,
    Pairs,
    Thresholds,
    build_label_config,
    create_context,
    parse_decision_policy,
    prepare_labelled_input,
    validate_model,
)
from mnbcli.api.table_input import extract_pairs, iter_pair_blocks
from mnbcli.io.blocks import MAX_BLOCK_ROWS
from mnbcli.io.schema import EVALUATION_INPUT, build_input_schema
from mnbcli.model.model import Model
from mnbcli.workflows.batches import BlockStreamFactory
from mnbcli.workflows.evaluate import evaluate_model
lazy from mnbcli.workflows.audit import audit_labels


def evaluate(
    model: Model,
    pairs: Pairs,
    labels: Labels = None,
    *,
    thresholds: Thresholds = None,
    mistakes: int = 5,
    against: Model | None = None,
    jobs: int | None = None,
) -> Evaluation:
    """Measure a model on labelled documents, as `mnbcli evaluate` does.

    Parameters
    ----------
    model : Model
        A trained model.
    pairs : iterable of (text, label), table or Corpus
        Documents that `model` was not trained on, as for `train`.
    labels : iterable, optional
        The label of each text, if `pairs` contains only texts.
    thresholds : dict of label to float, optional
        Per-label probability thresholds, as for `predict`.
    mistakes : int, default 5
        How many of the most confident misclassifications to list.
    against : Model, optional
        A second model, to compare on the documents that neither was trained on.
    jobs : int, optional
        The number of worker processes, as for `train`.

    Returns
    -------
    Evaluation
        It has `accuracy`, `macro_f1`, `mistakes`, `classes()` and `overall()`.

    Raises
    ------
    MnbError
        If an argument or a row is invalid, or the input has no labelled documents.
    """
    model, open_input = prepare_labelled_input(model, pairs, labels)
    max_mistakes = max(validate_int("mistakes", mistakes), 0)
    policy = parse_decision_policy(model, 0, thresholds)
    context = create_context(jobs)
    baseline_model = validate_model(against) if against else None
    return evaluate_model(model, open_input, policy, max_mistakes, context, baseline_model)


def audit(
    pairs: Pairs,
    labels: Labels = None,
    *,
    all: bool = False,
    exact_labels: bool = False,
    multi_label: bool = False,
    label_separator: str | None = None,
    jobs: int | None = None,
) -> Audit:
    """Find the labels that are probably wrong, as `mnbcli audit` does.

    Each row is scored by a model that is trained on neither it nor its near-duplicates.

    Parameters
    ----------
    pairs : iterable of (text, label), table or Corpus
        The documents to audit, as for `train`.
    labels : iterable, optional
        The label of each text, if `pairs` contains only texts.
    all : bool, default False
        Whether to rank every labelled row, instead of only the suspect ones.
    exact_labels : bool, default False
        Whether labels that differ only in case or form are separate classes.
    multi_label : bool, default False
        Whether a document may have several labels.
    label_separator : str, optional
        The character between the labels in a multi-label string, as for `train`.
    jobs : int, optional
        The number of worker processes, as for `train`.

    Returns
    -------
    Audit
        A sequence of findings, each with `id`, `label`, `suggested`, `chance`, `reason` and `text`,
        in ascending order of `chance`, the probability that `label` is correct.

    Raises
    ------
    MnbError
        If the input is invalid, too small to cross-validate, or too large to hold in memory.
    """
    label_config = build_label_config(pairs, exact_labels, multi_label, label_separator)
    # The input is read twice.
    open_input: BlockStreamFactory
    with ExitStack() as stack:
        if isinstance(pairs, Corpus) and labels is None:
            schema = build_input_schema(
                pairs.options, EVALUATION_INPUT, multi_label=label_config.is_multi_label
            )
            reader = pairs.create_reader(schema)
            stack.enter_context(reader.enable_rereading())
            open_input = reader.iter_blocks
        else:
            open_input = partial(iter_pair_blocks, list(extract_pairs(pairs, labels)))
        include_all = validate_bool("all", all)
        return audit_labels(
            partial(open_input, MAX_BLOCK_ROWS), label_config, include_all, create_context(jobs)
        )
