"""Streaming sums of predictions by group, from which class proportions are estimated.

A worker reduces each batch to `BatchTotals`. `PrevalenceAccumulator` adds those up and keeps a
bounded random sample of the probabilities, which EM needs. `GroupTotals` is the result.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np

from mnbcli.analysis.prevalence import PrevalenceEstimate, estimate_prevalence
from mnbcli.model.decision import STATUS_ERROR, BatchPredictions
from mnbcli.model.model import Model
from mnbcli.model.validation_stats import MIN_VALIDATION_SAMPLES
from mnbcli.utils.arrays import Array, find_nonzero, find_run_offsets
from mnbcli.utils.errors import check_limit
from mnbcli.utils.message_format import format_option

_MAX_SAMPLE_ELEMENTS = 2**21  # rows × classes
_MAX_SAMPLE_ROWS = 2**16
_MAX_COMPLEMENT_SAMPLE_ROWS = 2_000
_MAX_EM_BATCH_ELEMENTS = 2**15  # groups × rows × classes, so that an EM step stays in the cache
_BIAS_PSEUDO_COUNT = 8  # unbiased documents per class, added to the validation documents
_MAX_GROUP_ELEMENTS = 5_000_000  # groups × classes
_MIN_ELEMENTS_PER_GROUP = 500  # a group counts as at least this many classes towards that limit

# The indices of `totals`.
DOCUMENT_COUNT_INDEX = 0
LABELLED_COUNT_INDEX = 1
EXPECTED_CORRECT_INDEX = 2  # the summed probability that the prediction is correct
_TOTAL_COUNT = 3
# The row indices of `class_totals`. The probability sums cover only the unlabelled rows.
PREDICTED_COUNT_INDEX = 0
SUPPORT_INDEX = 1
PROBABILITY_SUM_INDEX = 2
SQUARED_PROBABILITY_SUM_INDEX = 3
_CLASS_TOTAL_COUNT = 4


class BatchTotals(NamedTuple):
    """The sums of one batch by group, and the probabilities of its unlabelled rows."""

    group_keys: list[str]
    totals: Array  # (n_groups, 3)
    class_totals: Array  # (n_groups, 4, n_classes)
    probabilities: Array  # (n_unlabelled, n_classes)
    group_indices: Array  # (n_unlabelled,): indices into `group_keys`

    @classmethod
    def from_predictions(
        cls,
        model: Model,
        predictions: BatchPredictions,
        group_keys: Sequence[str] = ("",),
        group_indices: Array | None = None,
        label_matrix: Array | None = None,
    ) -> BatchTotals:
        """Sum `predictions` by `group_indices`, skipping the rows with an error status.

        `label_matrix` has shape (n_rows, 1 + n_classes). Column 0 is whether the row is labelled,
        and the other columns are its labels.
        """
        class_count = len(model.classes)
        rows = find_nonzero(predictions.statuses != STATUS_ERROR)
        row_groups = np.zeros(len(rows), np.intp) if group_indices is None else group_indices[rows]
        order = row_groups.argsort(kind="stable")
        rows = rows[order]
        row_groups = row_groups[order]

        probabilities = predictions.probabilities[rows].astype(np.float32)
        if predictions.is_multi_label:
            y_pred = predictions.predicted_label_mask[rows]
        else:
            y_pred = predictions.predicted_classes[rows, None] == np.arange(class_count)
            # Low coverage leaves some probability unassigned, which is distributed as the prior.
            unassigned = (1 - probabilities.sum(axis=1, keepdims=True)).clip(0)
            probabilities += unassigned * (model.class_counts / model.documents).astype(np.float32)
        if label_matrix is None:
            row_labels = np.zeros((len(rows), 1 + class_count), bool)
        else:
            row_labels = label_matrix[rows]
        is_labelled = row_labels[:, 0]
        probabilities *= ~is_labelled[:, None]

        totals = np.zeros((len(group_keys), _TOTAL_COUNT))
        class_totals = np.zeros((len(group_keys), _CLASS_TOTAL_COUNT, class_count))
        if len(rows):
            starts = find_run_offsets(row_groups)[:-1]
            present_groups = row_groups[starts]
            expected_correct = (
                predictions.exact_match_probabilities * predictions.has_sufficient_coverage
            )
            row_totals = np.column_stack([np.ones(len(rows)), is_labelled, expected_correct[rows]])
            totals[present_groups] = np.add.reduceat(row_totals, starts)
            values_by_index = {
                PREDICTED_COUNT_INDEX: y_pred,
                SUPPORT_INDEX: row_labels[:, 1:],
                PROBABILITY_SUM_INDEX: probabilities,
                SQUARED_PROBABILITY_SUM_INDEX: probabilities**2,
            }
            for index, values in values_by_index.items():
                class_totals[present_groups, index] = np.add.reduceat(values, starts, dtype=float)
        return cls(
            group_keys=list(group_keys),
            totals=totals,
            class_totals=class_totals,
            probabilities=probabilities[~is_labelled],
            group_indices=row_groups[~is_labelled],
        )


class GroupTotals(NamedTuple):
    """The sums over the documents of each group. The whole input is a single group.

    Attributes:
        totals: Shape (n_groups, 3).
        class_totals: Shape (n_groups, 4, n_classes).
        samples: Probabilities of unlabelled rows, each of shape (n_sampled, n_classes).
        sample_indices: Each group's index into `samples`. Groups may share a sample.
    """

    totals: Array
    class_totals: Array
    samples: list[Array]
    sample_indices: Array

    @property
    def document_counts(self) -> Array:
        """The (n_groups,) numbers of documents, labelled or not."""
        return self.totals[:, DOCUMENT_COUNT_INDEX].round().astype(np.intp)

    @property
    def labelled_counts(self) -> Array:
        """The (n_groups,) numbers of labelled documents."""
        return self.totals[:, LABELLED_COUNT_INDEX].round().astype(np.intp)

    @property
    def estimated_accuracies(self) -> list[float | None]:
        """Each group's mean probability that a prediction is correct, or None if it is empty."""
        pairs = self.totals[:, [EXPECTED_CORRECT_INDEX, DOCUMENT_COUNT_INDEX]].tolist()
        return [correct / count if count else None for correct, count in pairs]

    def take_groups(self, indices: Array) -> GroupTotals:
        """Return the groups at `indices`."""
        return self._replace(
            totals=self.totals[indices],
            class_totals=self.class_totals[indices],
            sample_indices=self.sample_indices[indices],
        )

    def subtract_groups(self, groups: GroupTotals) -> GroupTotals:
        """Return the complement of each of `groups` in this single group.

        All complements share a subsample of the whole, which suffices for their EM step.
        """
        (sample,) = self.samples
        stride = len(sample) // _MAX_COMPLEMENT_SAMPLE_ROWS + 1
        return GroupTotals(
            totals=self.totals - groups.totals,
            class_totals=self.class_totals - groups.class_totals,
            samples=[sample[::stride]],
            sample_indices=np.zeros(len(groups.totals), np.intp),
        )

    def estimate_prevalence(self, model: Model) -> PrevalenceEstimate:
        """Estimate the class proportions. A labelled row counts under its label, exactly."""
        document_counts = self.document_counts.clip(1)[:, None]
        prevalence = self.class_totals[:, SUPPORT_INDEX] / document_counts
        variance = np.zeros(prevalence.shape)
        unlabelled_counts = self.document_counts - self.labelled_counts
        groups = find_nonzero(unlabelled_counts)
        unlabelled = self.take_groups(groups)._estimate_unlabelled_prevalence(
            model, unlabelled_counts[groups]
        )
        row_counts = unlabelled_counts[groups, None]
        prevalence[groups] += unlabelled.prevalence * row_counts / document_counts[groups]
        variance[groups] = unlabelled.variance * (row_counts / document_counts[groups]) ** 2
        return PrevalenceEstimate(prevalence, variance)

    def _estimate_unlabelled_prevalence(
        self, model: Model, row_counts: Array
    ) -> PrevalenceEstimate:
        """Estimate the class proportions of each group's `row_counts` unlabelled rows.

        Only the top class is calibrated, so a class's mean probability differs from its proportion
        by the factor `bias` even without a shift. EM therefore starts from the training prior times
        that factor, and its result is divided by it.
        """
        is_exclusive = not model.is_multi_label
        prior = model.class_counts / model.documents
        bias = _estimate_probability_bias(model)
        biased_prior = prior * bias
        if is_exclusive:
            biased_prior = biased_prior / (prior @ bias)
        validation_size = get_validation_size(model)

        mean_probabilities = self.class_totals[:, PROBABILITY_SUM_INDEX] / row_counts[:, None]
        source_groups = self._find_equivalent_groups(row_counts)
        sample_means, sample_prevalence, variance = np.zeros((3, *mean_probabilities.shape))
        for groups, samples in self._iter_sample_batches(source_groups, mean_probabilities):
            sample_means[groups] = samples.mean(axis=1)
            sample_prevalence[groups], variance[groups] = estimate_prevalence(
                samples, row_counts[groups], biased_prior, validation_size, is_exclusive
            )
        # The correction is estimated on the sample, and added to the mean of all rows.
        corrected = sample_prevalence[source_groups] + mean_probabilities
        prevalence = (corrected - sample_means[source_groups]).clip(0, 1) / bias
        if is_exclusive:
            prevalence = prevalence / prevalence.sum(axis=1, keepdims=True)
        return PrevalenceEstimate(prevalence, variance[source_groups])

    def _find_equivalent_groups(self, row_counts: Array) -> Array:
        """Return, per group, the first one with its sample and row count, and so its EM result."""
        first_group_by_key: dict[tuple[int, int], int] = {}
        keys = zip(self.sample_indices.tolist(), row_counts.tolist(), strict=True)
        first_groups = [first_group_by_key.setdefault(key, group) for group, key in enumerate(keys)]
        return np.array(first_groups, np.intp)

    def _iter_sample_batches(
        self, groups: Array, mean_probabilities: Array
    ) -> Iterator[tuple[list[int], Array]]:
        """Yield the distinct `groups` in batches of equal sample size, with their stacked samples.

        A group without sampled rows is represented by its row of `mean_probabilities`.
        """
        groups_by_size: dict[int, list[tuple[int, Array]]] = {}
        for group in dict.fromkeys(groups.tolist()):
            sample = self.samples[self.sample_indices[group]]
            if not len(sample):
                sample = mean_probabilities[group, None].astype(np.float32)
            groups_by_size.setdefault(len(sample), []).append((group, sample))
        for pairs in groups_by_size.values():
            batch_size = max(_MAX_EM_BATCH_ELEMENTS // pairs[0][1].size, 1)
            for batch in batched(pairs, batch_size, strict=False):
                yield [group for group, _ in batch], np.array([sample for _, sample in batch])


def _estimate_probability_bias(model: Model) -> Array:
    """Return each class's mean probability divided by its true proportion, in validation."""
    stats = model.validation_stats
    if stats is None or not stats.class_prevalence.size:
        return np.ones(len(model.classes))
    probability_sums, supports = (
        stats.class_prevalence * stats.effective_sample_size + _BIAS_PSEUDO_COUNT
    )
    return probability_sums / supports


def get_validation_size(model: Model) -> float:
    """Return the sample size that determines the uncertainty of the model's error rates.

    With a quality estimate, it is normally the larger of that estimate's sample size and a quarter
    of the labelled training documents.
    """
    stats = model.validation_stats
    if stats is not None and not model.is_multi_label and not stats.class_prevalence.size:
        # The model was saved without the bias of its probabilities, so it counts as unvalidated.
        return MIN_VALIDATION_SAMPLES
    if model.quality_estimate is not None:
        labelled_count = model.documents - model.pseudo_label_count
        return max(model.quality_estimate.sample_count, labelled_count / 4)
    return MIN_VALIDATION_SAMPLES if stats is None else stats.effective_sample_size


class _SampledRows(NamedTuple):
    probabilities: Array  # (n_rows, n_classes)
    group_indices: Array  # (n_rows,)
    random_keys: Array  # (n_rows,): uniform in [0, 1)


def _grow_array(array: Array, shape: tuple[int, ...]) -> Array:
    """Return the rows of `array`, followed by rows of zeros up to `shape`."""
    grown = np.zeros(shape)
    grown.reshape(-1)[: array.size] = array.reshape(-1)
    return grown


@dataclass
class PrevalenceAccumulator:
    """The sum of `BatchTotals` by group key, with a Bernoulli sample of the probabilities.

    The sampling rate is halved whenever the sample exceeds its size limit.
    """

    group_index_by_key: dict[str, int] = field(default_factory=dict)
    # These have one row per group, followed by spare rows of zeros.
    _totals: Array = field(default_factory=lambda: np.zeros(0))
    _class_totals: Array = field(default_factory=lambda: np.zeros(0))
    _sample_chunks: list[_SampledRows] = field(default_factory=list)
    _sample_size: int = 0
    _sampling_rate: float = 1
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def add_batch(self, batch: BatchTotals) -> None:
        """Add the sums of `batch`, and sample its probabilities."""
        class_count = batch.class_totals.shape[2]
        group_indices = self._register_groups(batch.group_keys, class_count)
        self._totals[group_indices] += batch.totals
        self._class_totals[group_indices] += batch.class_totals

        random_keys = self._rng.random(len(batch.group_indices))
        self._sample_rows(
            _SampledRows(batch.probabilities, group_indices[batch.group_indices], random_keys)
        )
        if self._sample_size > min(_MAX_SAMPLE_ELEMENTS // class_count, _MAX_SAMPLE_ROWS):
            self._halve_sample()

    def _register_groups(self, group_keys: list[str], class_count: int) -> Array:
        """Return the index of each of `group_keys`, and create zero totals for the new ones."""
        index_by_key = self.group_index_by_key
        group_indices = [index_by_key.setdefault(key, len(index_by_key)) for key in group_keys]
        check_limit(
            len(index_by_key) * max(class_count, _MIN_ELEMENTS_PER_GROUP),
            _MAX_GROUP_ELEMENTS,
            "groups × classes",
            f"Pass a column with fewer distinct values to {format_option('by')}.",
        )
        if len(self._totals) <= len(index_by_key):
            capacity = 2 * len(index_by_key) + 1
            self._totals = _grow_array(self._totals, (capacity, _TOTAL_COUNT))
            self._class_totals = _grow_array(
                self._class_totals, (capacity, _CLASS_TOTAL_COUNT, class_count)
            )
        return np.array(group_indices, np.intp)

    def _sample_rows(self, chunk: _SampledRows) -> None:
        rows = find_nonzero(chunk.random_keys < self._sampling_rate)
        self._sample_chunks.append(
            _SampledRows(
                chunk.probabilities[rows], chunk.group_indices[rows], chunk.random_keys[rows]
            )
        )
        self._sample_size += len(rows)

    def _halve_sample(self) -> None:
        chunks = self._sample_chunks
        self._sample_chunks = []
        self._sample_size = 0
        self._sampling_rate /= 2
        for chunk in chunks:
            self._sample_rows(chunk)

    def merge_groups(self, target_indices: Sequence[int], group_count: int) -> GroupTotals:
        """Return the totals of `group_count` groups, which requires at least one batch.

        `target_indices` has the index of the group for each key of `group_index_by_key`.
        """
        targets = np.array(target_indices, np.intp)
        totals = np.zeros((group_count, _TOTAL_COUNT))
        class_totals = np.zeros((group_count, *self._class_totals.shape[1:]))
        np.add.at(totals, targets, self._totals[: len(targets)])
        np.add.at(class_totals, targets, self._class_totals[: len(targets)])

        probabilities = np.concatenate([chunk.probabilities for chunk in self._sample_chunks])
        row_groups = targets[np.concatenate([chunk.group_indices for chunk in self._sample_chunks])]
        order = row_groups.argsort(kind="stable")
        probabilities = probabilities[order]
        offsets = row_groups[order].searchsorted(np.arange(group_count + 1)).tolist()
        samples = [probabilities[start:end] for start, end in pairwise(offsets)]
        return GroupTotals(totals, class_totals, samples, np.arange(group_count))

    def merge_all_groups(self, class_count: int) -> GroupTotals:
        """Return the totals of all documents as one group. They are zeros if there are none."""
        if self.group_index_by_key:
            return self.merge_groups([0] * len(self.group_index_by_key), group_count=1)
        return GroupTotals(
            totals=np.zeros((1, _TOTAL_COUNT)),
            class_totals=np.zeros((1, _CLASS_TOTAL_COUNT, class_count)),
            samples=[np.zeros((0, class_count), np.float32)],
            sample_indices=np.zeros(1, np.intp),
        )
