"""One parallel pass over the input that counts tokens by class."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from mnbcli.features.batch import EMPTY_COLUMN_NAMES, Batch, ColumnNames
from mnbcli.features.label_sets import check_inferred_separators
from mnbcli.features.labels import LabelCell, LabelConfig, strip_label_cell
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.tokenizer import (
    Documents,
    PretokenizedTexts,
    TokenizerConfig,
    tokenize_documents,
)
from mnbcli.io.blocks import Block
from mnbcli.training.bottom_k_sample import EMPTY_SAMPLE_LIMITS, SampleLimits
from mnbcli.training.count_accumulator import CountAccumulator, TrainingSet
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array
from mnbcli.utils.errors import WarningCallback
from mnbcli.utils.message_format import format_count
from mnbcli.workflows.batches import BlockStream, WorkflowContext, accumulate_batches
lazy from mnbcli.semi_supervised.class_descriptions import extract_text_prefixes

# Partial results are summed only when the pending ones exceed both this size and this number.
_MAX_UNMERGED_NONZEROS = 2**22
_MAX_PENDING_PARTS = 4
# The class of every counted row when the labels are ignored.
_PLACEHOLDER_CLASS = "all"

# (batch, indices of the counted rows, their content hashes, their fingerprints) -> warning or None.
type RowCheck = Callable[[Batch, Array, Array, Array], str | None]


class RowSelection(Enum):
    """Which rows of the input are counted."""

    LABELLED = auto()  # by class, with a warning about rows that have no label
    LABELLED_SUBSET = auto()  # by class, in an input that is expected to have unlabelled rows
    UNLABELLED_SUBSET = auto()  # the rows that have no label, as one class
    ALL = auto()  # every row, as one class

    @property
    def is_subset(self) -> bool:
        """Whether the input is expected to have many rows that are not counted."""
        return self in (RowSelection.LABELLED_SUBSET, RowSelection.UNLABELLED_SUBSET)


class Representation(NamedTuple):
    """How documents are tokenized, and how many are sampled for validation."""

    tokenizer_config: TokenizerConfig
    sample_limits: SampleLimits = EMPTY_SAMPLE_LIMITS


class CountingPlan(NamedTuple):
    """What one pass over the input counts.

    Every representation counts the same rows. The first is the primary one: row checks, skipped
    row totals and collected texts are based on it.
    """

    representations: Sequence[Representation]
    label_config: LabelConfig = LabelConfig()
    row_selection: RowSelection = RowSelection.LABELLED
    create_row_check: Callable[[], RowCheck] | None = None  # called once in each worker
    collect_texts: bool = False


class CountingResult(NamedTuple):
    """The partial counts of one pass, in which each raw label is still a separate class."""

    parts: list[list[TrainingSet]]  # for each representation; `merge_parts` sums them
    columns: ColumnNames
    ignored_labels: Counter[LabelCell]  # empty unless the selection is `RowSelection.ALL`
    row_warning: str | None  # the first that the row check returned
    texts: dict[int, str]  # text prefixes by content hash; empty unless `collect_texts` is set


class _BatchSummary(NamedTuple):
    """What a worker reports for each batch. The counts stay in the worker until its task ends."""

    unlabelled_row_count: int
    blank_row_count: int
    ignored_labels: Counter[LabelCell]
    row_warning: str | None
    label_separators: dict[str, str]
    texts: list[tuple[int, str]]


def count_documents(
    blocks: BlockStream, plan: CountingPlan, context: WorkflowContext
) -> CountingResult:
    """Count the rows of `blocks` that `plan` selects, and warn about skipped rows."""
    parts: list[list[TrainingSet]] = [[] for _ in plan.representations]
    columns = EMPTY_COLUMN_NAMES

    def record_columns() -> Iterator[Block | None]:
        nonlocal columns
        for block in blocks:
            if block is not None and columns == EMPTY_COLUMN_NAMES:
                columns = block.column_names
            yield block

    def collect_parts(new_parts: list[TrainingSet]) -> None:
        for index, representation in enumerate(plan.representations):
            _append_part(parts[index], new_parts[index], representation.sample_limits)

    unlabelled_row_count = 0
    blank_row_count = 0
    ignored_labels: Counter[LabelCell] = Counter()
    row_warning = None
    label_separators: dict[str, str] = {}
    texts: dict[int, str] = {}
    create_counter = partial(_BatchCounter, plan)
    summaries = accumulate_batches(create_counter, record_columns(), context, collect_parts)
    for _, summary in summaries:
        unlabelled_row_count += summary.unlabelled_row_count
        blank_row_count += summary.blank_row_count
        ignored_labels.update(summary.ignored_labels)
        row_warning = row_warning or summary.row_warning
        label_separators = summary.label_separators | label_separators
        check_inferred_separators(label_separators)
        _retain_lowest_hashes(texts, summary.texts)

    if plan.row_selection.is_subset:
        unlabelled_row_count = 0
    _warn_about_skipped_rows(unlabelled_row_count, blank_row_count, context.warn)
    return CountingResult(parts, columns, ignored_labels, row_warning, texts)


class _BatchCounter:
    """The `BatchAccumulator` of one worker, with counts for each representation of a plan."""

    def __init__(self, plan: CountingPlan) -> None:
        self._plan = plan
        # Document hashes always cover numeric tokens; `get_total` removes those from the counts.
        self._tokenizer_configs = [
            representation.tokenizer_config._replace(has_numeric_tokens=True)
            for representation in plan.representations
        ]
        self._accumulators = [
            CountAccumulator(plan.label_config, representation.sample_limits)
            for representation in plan.representations
        ]
        self._check_rows = plan.create_row_check() if plan.create_row_check else None

    def __call__(self, batch: Batch) -> _BatchSummary:
        relabelled_batch = self._apply_row_selection(batch)
        documents = self._split_documents(relabelled_batch)

        # The primary representation comes last, so the summary describes its rows and hashes.
        for index in reversed(range(len(self._accumulators))):
            accumulator = self._accumulators[index]
            token_ids = tokenize_documents(
                documents, self._tokenizer_configs[index], accumulator.vocabulary.add_terms
            )
            blank_rows = batch.find_blank_rows(token_ids)
            rows, labels = accumulator.label_encoder.encode_labels(
                relabelled_batch.mask_labels(blank_rows)
            )
            if len(rows) < batch.row_count:
                token_ids = token_ids.take_rows(rows)
            content_hashes, fingerprints = accumulator.add_documents(token_ids, labels)

        ignored_labels: Counter[LabelCell] = Counter()
        if self._plan.row_selection is RowSelection.ALL:
            ignored_labels.update(map(strip_label_cell, batch.labels or ()))
        row_warning = None
        if self._check_rows:
            row_warning = self._check_rows(batch, rows, content_hashes, fingerprints)
        texts = []
        if self._plan.collect_texts:
            prefixes = extract_text_prefixes(batch, rows.tolist(), self._tokenizer_configs[0])
            texts = list(zip(content_hashes.tolist(), prefixes, strict=True))
        valid_row_count = batch.row_count - len(batch.row_errors)
        return _BatchSummary(
            unlabelled_row_count=valid_row_count - len(rows) - len(blank_rows),
            blank_row_count=len(blank_rows),
            ignored_labels=ignored_labels,
            row_warning=row_warning,
            label_separators=self._accumulators[0].label_encoder.inferred_separators,
            texts=texts,
        )

    def get_total(self) -> list[TrainingSet]:
        """Return the accumulated counts for each representation."""
        parts = []
        for accumulator, representation in zip(
            self._accumulators, self._plan.representations, strict=True
        ):
            part = accumulator.build_training_set()
            if not representation.tokenizer_config.has_numeric_tokens:
                part = part.remove_numeric_terms()
            parts.append(part)
        return parts

    def _apply_row_selection(self, batch: Batch) -> Batch:
        """Return `batch` relabelled so that exactly the selected rows have a label."""
        match self._plan.row_selection:
            case RowSelection.LABELLED | RowSelection.LABELLED_SUBSET:
                return batch
            case RowSelection.ALL:
                return batch._replace(labels=[_PLACEHOLDER_CLASS] * batch.row_count)
            case RowSelection.UNLABELLED_SUBSET:
                cells = batch.mask_labels()
                parse_label = self._plan.label_config.parse_single_label
                new_labels = {
                    cell: "" if parse_label(cell) else _PLACEHOLDER_CLASS for cell in set(cells)
                }
                return batch._replace(labels=[new_labels[cell] for cell in cells])

    def _split_documents(self, batch: Batch) -> Documents | PretokenizedTexts:
        """Return the selected documents. Texts are split now if representations share them."""
        documents = batch.documents
        if not isinstance(documents, TextBuffer):
            return documents
        if self._plan.row_selection.is_subset:
            # Most rows may be unselected, and emptying them is cheaper than splitting them.
            is_unselected = np.array([label == "" for label in batch.mask_labels()], bool)
            documents = documents.clear_documents(is_unselected)
        if len(self._accumulators) == 1:
            return documents
        primary_config = self._plan.representations[0].tokenizer_config
        return PretokenizedTexts.from_texts(documents, primary_config)


def _append_part(
    parts: list[TrainingSet], new_part: TrainingSet, sample_limits: SampleLimits
) -> None:
    """Append `new_part` to `parts`, and sum them in place when the later ones exceed the first.

    A cluster returns one part per task. This rule bounds memory and keeps the total time linear.
    """
    parts.append(new_part)
    first_size, *pending_sizes = (
        part.counts.matrix.nnz + len(part.sample.term_counts.ids) for part in parts
    )
    size_threshold = max(first_size, _MAX_UNMERGED_NONZEROS)
    if len(pending_sizes) > _MAX_PENDING_PARTS and sum(pending_sizes) > size_threshold:
        parts[:] = [TrainingSet.merge_parts(parts, sample_limits)]


def _retain_lowest_hashes(texts: dict[int, str], new_texts: list[tuple[int, str]]) -> None:
    """Add `new_texts` to `texts`, evicting the highest content hashes to bound its size.

    The `limits.MAX_ENCODED_DOCUMENTS` lowest entries do not depend on the order of the input.
    """
    for content_hash, text in new_texts:
        texts[content_hash] = min(texts.get(content_hash, text), text)
    if len(texts) > 2 * limits.MAX_ENCODED_DOCUMENTS:
        for content_hash in sorted(texts)[limits.MAX_ENCODED_DOCUMENTS :]:
            del texts[content_hash]


def _warn_about_skipped_rows(
    unlabelled_row_count: int, blank_row_count: int, warn: WarningCallback
) -> None:
    descriptions = []
    if unlabelled_row_count:
        descriptions.append(f"{format_count(unlabelled_row_count, 'row')} with no label")
    if blank_row_count:
        descriptions.append(f"{format_count(blank_row_count, 'row')} with no text")
    if descriptions:
        warn(f"Skipped {' and '.join(descriptions)}.")
