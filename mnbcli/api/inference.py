"""The API functions `predict` and `explain`."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from typing import Any, overload

from mnbcli.api.arguments import format_label
from mnbcli.api.corpus import Corpus
from mnbcli.api.inputs import Thresholds, create_context, create_text_reader, parse_decision_policy
from mnbcli.api.predictions import Predictions
from mnbcli.features.batch import Batch, RowMetadata
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.model.decision import BatchPredictions
from mnbcli.model.model import Model
from mnbcli.utils.arrays import concatenate_columns
from mnbcli.workflows.predict import PredictionRequest, explain_batches, predict_batches
lazy from mnbcli.analysis.explanation import Explanation, iter_all_class_contributions


def predict(
    model: Model,
    texts: Iterable[Any],
    *,
    min_confidence: float = 0,
    thresholds: Thresholds = None,
    jobs: int | None = None,
) -> Predictions:
    """Classify each text, as `mnbcli predict` does.

    One call with many texts is much faster than one call per text.

    Parameters
    ----------
    model : Model
        A trained model.
    texts : iterable of str, table or Corpus
        The documents to classify.
    min_confidence : float, default 0
        A prediction with a lower confidence has no label, and the status "unsure".
    thresholds : dict of label to float, optional
        Predict each of these labels whenever its probability reaches its threshold, and only then.
    jobs : int, optional
        The number of worker processes, as for `train`.

    Returns
    -------
    Predictions
        One prediction per text, in input order. A label is None unless its status is "ok".

    Raises
    ------
    MnbError
        If an argument or a row is invalid, or `thresholds` names an unknown label.
    """
    policy = parse_decision_policy(model, min_confidence, thresholds)
    context = create_context(jobs)
    has_ids = isinstance(texts, Corpus)
    open_input = create_text_reader(model, texts)
    if isinstance(texts, list | tuple) and len(texts) == 1 and isinstance(texts[0], str):
        # A single text needs no executor, whose overhead would be a quarter of the call's time.
        (block,) = filter(None, open_input(1))
        term_ids = model.extract_term_ids(block.parse_batch().documents)
        return Predictions(model.classes, model.predict_batch(term_ids, policy), None)
    format_batch = partial(_attach_row_ids, has_ids)
    results = predict_batches(model, open_input, format_batch, context, PredictionRequest(policy))

    batch_predictions = []
    ids = []
    for first_row_number, (predictions, row_metadata) in results:
        batch_predictions.append(predictions)
        ids.extend(row_metadata.resolve_ids(first_row_number))
    if not batch_predictions:
        # An empty batch gives the arrays their shapes and dtypes.
        term_ids = model.extract_term_ids(TextBuffer.from_strings([]))
        batch_predictions.append(model.predict_batch(term_ids))
    all_predictions = concatenate_columns(batch_predictions)
    return Predictions(model.classes, all_predictions, ids if has_ids else None)


@overload
def explain(model: Model, text: str, *, against: Any = None) -> Explanation: ...
@overload
def explain(
    model: Model, text: Iterable[Any], *, against: Any = None
) -> list[Explanation | None]: ...
def explain(model: Model, text: str | Iterable[Any], *, against: Any = None) -> Any:
    """Decompose a prediction into the contribution of each word, as `mnbcli explain` does.

    Parameters
    ----------
    model : Model
        A trained model.
    text : str, dict, iterable of them, table or Corpus
        One document, or many. A dict is one row of a table.
    against : str or number, optional
        The class to compare the predicted class with, instead of the runner-up. With a multi-label
        model, the label to explain.

    Returns
    -------
    Explanation, or list of Explanation
        A list if `text` contains many documents, with None for an invalid row.

    Raises
    ------
    MnbError
        If `text` is invalid, or `against` is not a class of `model`.
    """
    is_single_document = isinstance(text, str | Mapping) or not isinstance(text, Iterable)
    open_input = create_text_reader(model, [text] if is_single_document else text)
    contrast_label = None if against is None else format_label(against)
    results = explain_batches(
        model,
        open_input,
        lambda explanations, batch: explanations,
        create_context(1),
        contrast_label,
    )
    all_explanations = [
        None if explanation is None else _add_all_class_contributions(model, explanation)
        for _, explanations in results
        for explanation in explanations
    ]
    return all_explanations[0] if is_single_document else all_explanations


def _attach_row_ids(
    has_ids: bool, predictions: BatchPredictions, batch: Batch
) -> tuple[BatchPredictions, RowMetadata]:
    """Return `predictions`, and the metadata of all rows if `has_ids`, or else of none."""
    rows = range(batch.row_count if has_ids else 0)
    return predictions, batch.get_row_metadata(rows, include_excerpts=False)


def _add_all_class_contributions(model: Model, explanation: Explanation) -> Explanation:
    """Return `explanation` with each word's contribution to every class."""
    chunks = iter_all_class_contributions(model, explanation)
    return explanation._replace(words=list(chain.from_iterable(chunks)))
