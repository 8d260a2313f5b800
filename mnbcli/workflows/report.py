"""The `report` workflow: class proportions of an input, overall and by group.

1. `_summarize_input` streams the input once. Workers predict each batch, sum labels and
   probabilities by group key, count out-of-vocabulary tokens and propose example texts.
2. `build_group_reports` estimates the class proportions from those sums, correcting for the
   model's errors. A labelled row counts under its label instead.
3. A baseline input is summarized in the same way, and each class is tested for a change.
4. `_report_on_groups` repeats the estimate and the test, for all groups or periods at once.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mnbcli.analysis.drift import BatchDriftStats, DriftAccumulator, OovTracker
from mnbcli.analysis.grouping import assign_group_names, parse_group_key
from mnbcli.analysis.prevalence_accumulator import BatchTotals, GroupTotals
from mnbcli.analysis.report import ExampleTexts, Report, build_group_reports
from mnbcli.features.batch import Batch
from mnbcli.features.label_sets import create_label_encoder
from mnbcli.features.labels import serialize_cell
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.model.decision import DEFAULT_POLICY, STATUS_ERROR
from mnbcli.model.model import Model
from mnbcli.utils.arrays import Array
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_count, format_list
from mnbcli.workflows.batches import (
    BlockStreamFactory,
    WorkflowContext,
    compute_max_block_rows,
    map_batches,
)
from mnbcli.workflows.predict import predict_batch
from mnbcli.workflows.report_examples import ExampleCandidate, ExampleCollector, ExampleSelector

_MAX_REPORTED_OOV_TOKENS = 20
_MAX_LISTED_UNKNOWN_LABELS = 5


class ReportGrouping(NamedTuple):
    """How a report is divided into groups, by the first passthrough column of the input."""

    is_enabled: bool = False
    period: str | None = None  # for a column of dates; None selects one automatically


class _InputSummary(NamedTuple):
    drift: DriftAccumulator  # the sums by group key, and the out-of-vocabulary counts
    totals: GroupTotals  # the whole input, as one group
    examples: list[ExampleCandidate]  # in descending order of score


class _BatchSummary(NamedTuple):
    drift_stats: BatchDriftStats
    examples: list[ExampleCandidate]
    unknown_label_counts: Counter[str]


def build_report(
    model: Model,
    open_input: BlockStreamFactory,
    grouping: ReportGrouping,
    open_baseline: BlockStreamFactory | None,
    context: WorkflowContext,
) -> Report:
    """Return the report on an input, compared with a baseline input if there is one."""
    summary = _summarize_input(model, open_input, context, collect_examples=True)
    drift = summary.drift
    # A group can have several keys: the dates of a period, or values that differ in case.
    group_name_by_key, is_time_series = assign_group_names(
        drift.prevalence.group_index_by_key, grouping.period
    )
    baseline = None
    if open_baseline:
        baseline = _summarize_input(model, open_baseline, context, collect_examples=False).totals
    examples = _group_examples(summary.examples, lambda _: 0)
    (report,) = build_group_reports(model, [None], summary.totals, baseline, examples)

    group_reports = []
    if grouping.is_enabled:
        group_reports = _report_on_groups(model, summary, group_name_by_key, is_time_series)
    return replace(
        report,
        unknown_words=[token for token, _ in drift.get_top_oov_tokens(_MAX_REPORTED_OOV_TOKENS)],
        oov_rate=drift.oov_count / max(drift.token_count, 1),
        groups=group_reports,
        is_time_series=is_time_series,
    )


def _summarize_input(
    model: Model,
    open_input: BlockStreamFactory,
    context: WorkflowContext,
    *,
    collect_examples: bool,
) -> _InputSummary:
    """Sum the summaries of all batches, and warn about labels that are not classes of `model`."""
    drift = DriftAccumulator()
    example_collector = ExampleCollector()
    unknown_label_counts: Counter[str] = Counter()
    blocks = open_input(compute_max_block_rows(len(model.classes)))
    create_summarizer = partial(_BatchSummarizer, model, collect_examples)
    worker_context = context.add_prefork_hook(model.initialize_caches)
    for _, summary in map_batches(create_summarizer, blocks, worker_context):
        drift.add_batch(summary.drift_stats)
        example_collector.add_candidates(summary.examples)
        unknown_label_counts.update(summary.unknown_label_counts)

    totals = drift.prevalence.merge_all_groups(len(model.classes))
    if not totals.document_counts[0]:
        raise MnbError("The input has no documents to report on.", "Check the file.")
    if unknown_label_counts:
        unknown_labels = format_list(sorted(unknown_label_counts), _MAX_LISTED_UNKNOWN_LABELS)
        label_count = format_count(unknown_label_counts.total(), "label")
        context.warn(f"Ignored {label_count}: the model has no class {unknown_labels}.")
    return _InputSummary(drift, totals, example_collector.list_candidates())


def _report_on_groups(
    model: Model, summary: _InputSummary, name_by_key: Mapping[str, str], is_time_series: bool
) -> list[Report]:
    """Return a report for each group in name order, with the group of empty values last.

    A period is compared with the previous period, and any other group with all remaining rows.
    """
    names = sorted(set(name_by_key.values()), key=lambda name: (not name, name))
    index_by_name = {name: index for index, name in enumerate(names)}
    accumulator = summary.drift.prevalence
    index_by_key = {key: index_by_name[name_by_key[key]] for key in accumulator.group_index_by_key}
    totals = accumulator.merge_groups(list(index_by_key.values()), len(names))
    if is_time_series:
        references = totals.take_groups(np.arange(len(names)) - 1)
        # The first period and the rows without a date have no reference.
        references.totals[[0, index_by_name.get("", 0)]] = 0
    else:
        references = summary.totals.subtract_groups(totals)
    examples = _group_examples(summary.examples, index_by_key.__getitem__)
    return build_group_reports(model, names, totals, references, examples)


def _group_examples(
    examples: Iterable[ExampleCandidate], get_group_index: Callable[[str], int]
) -> ExampleTexts:
    texts_by_bucket: dict[tuple[int, int], list[str]] = {}
    for example in examples:
        bucket = get_group_index(example.group_key), example.class_index
        texts_by_bucket.setdefault(bucket, []).append(example.text)
    return texts_by_bucket


class _BatchSummarizer:
    """The batch function of one worker."""

    def __init__(self, model: Model, collect_examples: bool) -> None:
        self._model = model
        self._example_selector = ExampleSelector(len(model.classes)) if collect_examples else None

    def __call__(self, batch: Batch) -> _BatchSummary:
        model = self._model
        oov_tracker = OovTracker(model)
        term_ids = model.extract_term_ids(batch.documents, oov_tracker.lookup_ids)
        predictions = predict_batch(model, DEFAULT_POLICY, batch, term_ids)
        # A blank row is excluded like an invalid one, or it would be divided among the classes.
        predictions.statuses[batch.find_blank_rows(term_ids)] = STATUS_ERROR

        group_keys, group_indices = _encode_groups(batch)
        label_matrix, unknown_label_counts = _build_label_matrix(model, batch)
        examples = []
        if self._example_selector is not None:
            examples = self._example_selector.select_candidates(
                batch, predictions, group_keys, group_indices, label_matrix
            )
        batch_totals = BatchTotals.from_predictions(
            model, predictions, group_keys, group_indices, label_matrix
        )
        drift_stats = oov_tracker.summarize_batch(predictions, batch_totals)
        return _BatchSummary(drift_stats, examples, unknown_label_counts)


def _encode_groups(batch: Batch) -> tuple[list[str], Array]:
    """Return the sorted group keys of `batch`, and the (n_rows,) index of each row's key."""
    if not batch.passthrough_columns:
        return [""], np.zeros(batch.row_count, np.intp)
    cells = [
        cell if type(cell) is str else _format_group_cell(cell)
        for cell in batch.passthrough_columns[0]
    ]
    key_by_cell = {cell: parse_group_key(cell) for cell in set(cells)}
    group_keys = sorted(set(key_by_cell.values()))
    index_by_key = {key: index for index, key in enumerate(group_keys)}
    return group_keys, np.array([index_by_key[key_by_cell[cell]] for cell in cells], np.intp)


def _format_group_cell(cell: object) -> str:
    return "" if cell is None else str(serialize_cell(cell))


def _build_label_matrix(model: Model, batch: Batch) -> tuple[Array | None, Counter[str]]:
    """Return the labels of `batch`, or None if it has none, and the counts of unknown labels.

    The matrix has shape (n_rows, 1 + n_classes), and column 0 is whether the row is labelled. A
    row whose label is not a class of `model` is unlabelled, unless the model is multi-label.
    """
    if batch.labels is None:
        return None, Counter()
    label_encoder = create_label_encoder(model.label_config)
    labelled_rows, label_ids = label_encoder.encode_labels(batch.mask_labels())
    label_sets = label_encoder.get_label_sets(label_ids)
    if label_sets is None:
        label_sets = RaggedArray.from_single_ids(label_ids)
    # These have one entry per occurrence of a label.
    class_indices = model.encode_labels(label_encoder.raw_labels)[label_sets.ids]
    row_indices = labelled_rows[label_sets.get_row_indices()]
    is_known = class_indices >= 0

    label_matrix = np.zeros((batch.row_count, 1 + len(model.classes)), bool)
    label_matrix[row_indices[is_known], class_indices[is_known] + 1] = True
    label_matrix[labelled_rows, 0] = label_matrix[labelled_rows].any(axis=1) | model.is_multi_label
    unknown_ids = label_sets.ids[~is_known].tolist()
    return label_matrix, Counter(label_encoder.raw_labels[label_id] for label_id in unknown_ids)
