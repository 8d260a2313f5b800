"""The `predict` and `explain` workflows, which stream one result per batch."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mnbcli.features.batch import Batch
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.model.decision import DEFAULT_POLICY, STATUS_ERROR, BatchPredictions, DecisionPolicy
from mnbcli.model.model import Model
from mnbcli.utils.arrays import find_nonzero, take_column_rows
from mnbcli.utils.errors import UsageError
from mnbcli.utils.message_format import format_option, quote_text
from mnbcli.workflows.batches import (
    BatchFormatter,
    BlockStream,
    BlockStreamFactory,
    WorkflowContext,
    compute_max_block_rows,
    map_batches,
)
lazy from mnbcli.analysis.drift import BatchDriftStats, DriftAccumulator, OovTracker
lazy from mnbcli.analysis.explanation import Explanation, explain_documents
lazy from mnbcli.analysis.prevalence_accumulator import BatchTotals

# The estimated size of an explanation: its number of terms, and the memory of each term, in
# values, in addition to one value per class.
_TERMS_PER_EXPLANATION = 100
_OVERHEAD_VALUES_PER_TERM = 10
# With more classes, one explanation can be too large to transfer from a worker.
_MAX_CLASSES_FOR_PARALLEL_EXPLAIN = 200

# An alias keeps the import lazy. The annotation of a NamedTuple field would trigger it.
type OptionalDriftAccumulator = DriftAccumulator | None


class PredictionRequest(NamedTuple):
    """The options of `predict_batches`."""

    policy: DecisionPolicy = DEFAULT_POLICY
    label_filter: str | None = None  # if set, only the rows with this predicted label are output
    drift_accumulator: OptionalDriftAccumulator = None  # receives the statistics of all rows
    # Returns the model and the policy for each block. If it is set, no workers are used.
    model_provider: Callable[[], tuple[Model, DecisionPolicy]] | None = None


def build_decision_policy(
    model: Model, min_confidence: float, thresholds: Iterable[tuple[str, float]]
) -> DecisionPolicy:
    """Validate the (label, probability) `thresholds` against `model`, and return the policy."""
    threshold_by_class: dict[int, float] = {}
    for label, threshold in thresholds:
        class_index = model.find_class_index(label, "threshold")
        first_threshold = threshold_by_class.setdefault(class_index, threshold)
        if first_threshold != threshold or not 0 <= threshold <= 1:
            raise UsageError(
                f"{format_option('threshold')} for {quote_text(label)} must be a single "
                f"probability from 0 to 1, got {threshold:g}."
            )
    return DecisionPolicy(min_confidence, tuple(sorted(threshold_by_class.items())))


def predict_batch(
    model: Model, policy: DecisionPolicy, batch: Batch, term_ids: RaggedArray
) -> BatchPredictions:
    """Return the predictions for the `term_ids` of `batch`. Invalid rows get `STATUS_ERROR`."""
    predictions = model.predict_batch(term_ids, policy)
    if invalid_rows := batch.invalid_row_indices:
        predictions.statuses[invalid_rows] = STATUS_ERROR
        predictions.predicted_label_mask[invalid_rows] = False
        predictions.confidences[invalid_rows] = np.nan
        predictions.log_probs[invalid_rows] = np.nan
    return predictions


def predict_batches[Result](
    model: Model,
    open_input: BlockStreamFactory,
    format_batch: BatchFormatter[BatchPredictions, Result],
    context: WorkflowContext,
    request: PredictionRequest,
) -> Iterator[tuple[int, Result]]:
    """Return an iterator of each batch's first row number and formatted predictions.

    The label filter is validated before iteration starts.
    """
    # `process_batch` is sent to the workers, so it captures these and not the whole request.
    policy = request.policy
    label_filter = request.label_filter
    model_provider = request.model_provider
    tracks_drift = request.drift_accumulator is not None
    if label_filter is not None:
        model.find_class_index(label_filter, "only")
    if model_provider:
        context = context.disable_workers()

    def process_batch(batch: Batch) -> tuple[Result, BatchDriftStats | None]:
        batch_model, batch_policy = model_provider() if model_provider else (model, policy)
        predictions, drift_stats = _predict_with_drift_stats(
            batch_model, batch_policy, batch, tracks_drift
        )
        if label_filter is not None:
            class_index = batch_model.find_class_index(label_filter, "only")
            matching_rows = find_nonzero(predictions.get_class_mask(class_index))
            predictions = take_column_rows(predictions, matching_rows)
        return format_batch(predictions, batch), drift_stats

    def iter_results(blocks: BlockStream) -> Iterator[tuple[int, Result]]:
        results = map_batches(
            lambda: process_batch, blocks, context.add_prefork_hook(model.initialize_caches)
        )
        for first_row_number, (result, drift_stats) in results:
            if request.drift_accumulator is not None and drift_stats is not None:
                request.drift_accumulator.add_batch(drift_stats)
            yield first_row_number, result

    return iter_results(open_input(compute_max_block_rows(len(model.classes))))


def explain_batches[Result](
    model: Model,
    open_input: BlockStreamFactory,
    format_batch: BatchFormatter[list[Explanation | None], Result],
    context: WorkflowContext,
    contrast_label: str | None = None,
) -> Iterator[tuple[int, Result]]:
    """Return an iterator of each batch's first row number and formatted explanations.

    The explanation of an invalid row is None. `format_batch` may return an iterator of chunks,
    which stays lazy unless there are worker processes.
    """
    contrast_class = None
    if contrast_label is not None:
        contrast_class = model.find_class_index(contrast_label, "against")
    if len(model.classes) > _MAX_CLASSES_FOR_PARALLEL_EXPLAIN:
        context = context.disable_workers()

    def explain_batch(batch: Batch) -> Any:
        invalid_rows = set(batch.invalid_row_indices)
        explanations = [
            None if row in invalid_rows else explanation
            for row, explanation in enumerate(
                explain_documents(model, batch.documents, contrast_class)
            )
        ]
        result = format_batch(explanations, batch)
        if isinstance(result, Iterator) and context.workers.process_count > 1:
            return list(result)
        return result

    values_per_row = (len(model.classes) + _OVERHEAD_VALUES_PER_TERM) * _TERMS_PER_EXPLANATION
    blocks = open_input(compute_max_block_rows(values_per_row))
    return map_batches(
        lambda: explain_batch, blocks, context.add_prefork_hook(model.initialize_caches)
    )


def _predict_with_drift_stats(
    model: Model, policy: DecisionPolicy, batch: Batch, tracks_drift: bool
) -> tuple[BatchPredictions, BatchDriftStats | None]:
    """Return the predictions for `batch`, and its drift statistics if `tracks_drift` is true.

    This is at module level because a closure that names a lazy import cannot be sent to Dask.
    """
    if not tracks_drift:
        return predict_batch(model, policy, batch, model.extract_term_ids(batch.documents)), None
    oov_tracker = OovTracker(model)
    term_ids = model.extract_term_ids(batch.documents, oov_tracker.lookup_ids)
    predictions = predict_batch(model, policy, batch, term_ids)
    batch_totals = BatchTotals.from_predictions(model, predictions)
    return predictions, oov_tracker.summarize_batch(predictions, batch_totals)
