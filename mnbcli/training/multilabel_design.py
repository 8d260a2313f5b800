"""The leave-one-out features of a tuned multi-label model, and the regression on them.

Class 0 of the counts is the total over all documents, so label i is class i + 1.
"""

from copy import replace
from typing import NamedTuple

import numpy as np

from mnbcli.model.linear import (
    TERM_GROUP_COUNT,
    LinearModel,
    TermGroups,
    compute_length_scale,
)
from mnbcli.model.model import Model
from mnbcli.model.multilabel.linear import (
    MULTI_LABEL_COEFFICIENT_COUNT,
    TermLabelCounts,
    compute_smoothed_prior_log_odds,
)
from mnbcli.training.leave_one_out import HoldoutScores
from mnbcli.training.multilabel_holdout import (
    MultiLabelBatch,
    map_holdout_batches,
    split_into_blocks,
)
from mnbcli.training.solvers.logistic import DocumentLabelEntries, fit_logistic_regression
from mnbcli.training.solvers.newton import Gaussian
from mnbcli.training.validation_set import ValidationSet
from mnbcli.utils.arrays import Array, concatenate_columns, find_nonzero, take_column_rows

_COEFFICIENT_COUNT = TERM_GROUP_COUNT * MULTI_LABEL_COEFFICIENT_COUNT
# There are few coefficients, so a prefix of the sample within these limits suffices to fit them.
_MAX_DESIGN_DOCUMENTS = 6_000
_MAX_DESIGN_NONZEROS = 800_000
_MAX_DESIGN_ELEMENTS = 2 * 10**8  # nonzeros × labels
_MAX_DESIGN_BATCH_ELEMENTS = 2**26  # bounds the memory of the transforms
# The L2 penalties were chosen on splits of three training files.
_COEFFICIENT_RIDGE = 40.0
_BIAS_RIDGE = 1.0
# A floor on a feature's mean square, relative to the median, so that tiny features are penalized.
_MIN_RELATIVE_MEAN_SQUARE = 0.01
# The design starts with two features that shift all biases together: 1, and the prior log odds.
_INTERCEPT_INDEX = 0
_PRIOR_INDEX = 1
_BIAS_FEATURE_COUNT = 2


class _BatchDesign(NamedTuple):
    """Sampled entries, and their features in each term group that the batch uses."""

    group_features: dict[int, Array]  # each (MULTI_LABEL_COEFFICIENT_COUNT, n_entries)
    entries: DocumentLabelEntries

    def get_features(self, group: int) -> Array:
        """Return the features in `group`, which are 0 if the batch does not use it."""
        if group in self.group_features:
            return self.group_features[group]
        return np.zeros((MULTI_LABEL_COEFFICIENT_COUNT, len(self.entries.targets)), np.float32)


class MultiLabelFeatures:
    """The transforms of the remaining counts, for one batch of held-out documents."""

    def __init__(self, model: Model, token_types: Array, batch: MultiLabelBatch) -> None:
        self._model = model
        self._batch = batch
        self._term_groups = TermGroups.from_frequencies(
            batch.term_totals, token_types.take(batch.term_ids), model.documents
        )
        self._class_counts = model.counts.class_counts.astype(np.float32)
        self._length_scales = compute_length_scale(batch.document_lengths)

    def compute_scores(self, weights: LinearModel) -> HoldoutScores:
        """Return the (n_documents, n_labels) log odds under `weights`, without term weights."""
        intercepts = weights.bias + compute_smoothed_prior_log_odds(self._model.counts.class_counts)
        term_coefficients = self._term_groups.interpolate_coefficients(weights.coefficients)
        term_coefficients = term_coefficients.T.astype(np.float32, order="C")

        def score_terms(counts: Array, term_rows: Array, classes: Array) -> Array:
            label_counts = self._build_label_counts(counts, term_rows, classes)
            return label_counts.combine_transforms(term_coefficients, term_rows)

        sums = self._batch.sum_term_scores(score_terms)
        log_odds = sums * self._length_scales[:, None] + intercepts
        return self._batch.build_holdout_scores(log_odds)

    def compute_logit_offsets(self, term_weights: Array) -> Array:
        """Return what (n_term_rows, n_labels) `term_weights` add to the documents' log odds."""

        def score_terms(counts: Array, term_rows: Array, classes: Array) -> Array:
            label_counts = self._build_label_counts(counts, term_rows, classes)
            return term_weights[term_rows, classes - 1] * label_counts.compute_sqrt_precision()

        return self._batch.sum_term_scores(score_terms) * self._length_scales[:, None]

    def build_design(self, y_true: Array, sample_weights: Array, row_offset: int) -> _BatchDesign:
        """Sample (document, label) entries, whose documents are numbered from `row_offset`."""
        entries = self._sample_entries(y_true, sample_weights)

        def transform_cells(counts: Array, term_rows: Array, classes: Array) -> list[Array]:
            return self._build_label_counts(counts, term_rows, classes).compute_transforms()

        entries = take_column_rows(entries, entries.document_indices.argsort(kind="stable"))
        sums = self._batch.sum_transforms_by_group(
            transform_cells, self._term_groups, entries.document_indices, entries.label_indices
        )
        length_scales = self._length_scales.take(entries.document_indices).astype(np.float32)
        return _BatchDesign(
            group_features={
                group: np.multiply(sums[group].T, length_scales, order="C")
                for group in self._list_used_groups()
            },
            entries=entries.shift_documents(row_offset),
        )

    def _list_used_groups(self) -> list[int]:
        """Return the term groups to which a term of the batch may contribute."""
        lower_groups = find_nonzero(np.bincount(self._term_groups.lower_indices))
        return sorted({*lower_groups.tolist(), *(lower_groups + 1).tolist()})

    def _sample_entries(self, y_true: Array, sample_weights: Array) -> DocumentLabelEntries:
        """Sample entries by an approximate score, except of labels with no remaining document."""

        def score_terms(counts: Array, term_rows: Array, classes: Array) -> Array:
            return self._build_label_counts(counts, term_rows, classes).compute_approximate_scores()

        approximate_scores = self._batch.sum_term_scores(score_terms)
        is_label_empty = self._batch.holdout.class_document_counts[:, 1:] == 0
        # Each block is sampled separately, so that the size of the batches has no effect.
        block_entries = []
        for start, stop in split_into_blocks(self._batch.holdout):
            rows = slice(start, stop)
            entries = DocumentLabelEntries.sample_entries(
                approximate_scores[rows], y_true[rows], sample_weights[rows], is_label_empty[rows]
            )
            block_entries.append(entries.shift_documents(start))
        return concatenate_columns(block_entries)

    def _build_label_counts(
        self, counts: Array, term_rows: Array, classes: Array
    ) -> TermLabelCounts:
        """Return the inputs of the transforms, for the `counts` of (term row, class) pairs."""
        term_totals = self._batch.term_totals.take(term_rows)
        return TermLabelCounts(
            counts=np.minimum(counts, term_totals, dtype=np.float32),
            term_totals=term_totals,
            label_counts=self._class_counts.take(classes),
            document_count=self._model.documents,
            alpha=self._model.alpha,
        )


class CoefficientRegression:
    """The logistic regression problem of a prefix of a sample, which several fits can share."""

    def __init__(
        self,
        model: Model,
        sample: ValidationSet,
        token_types: Array,
        min_count: int,
        max_documents: int,
    ) -> None:
        label_count = len(model.classes)
        max_nonzeros = min(_MAX_DESIGN_NONZEROS, _MAX_DESIGN_ELEMENTS // label_count)
        self._document_count = min(
            int(sample.documents.term_counts.offsets.searchsorted(max_nonzeros)),
            _MAX_DESIGN_DOCUMENTS,
            max_documents,
        )
        self._prior_log_odds = compute_smoothed_prior_log_odds(model.counts.class_counts)
        self._label_proportions = model.class_counts / model.documents
        y_true = sample.build_label_matrix(label_count)
        sample_weights = sample.sample_weights / (sample.sample_weights.mean() or 1)

        def build_batch_design(batch: MultiLabelBatch, rows: slice) -> _BatchDesign:
            features = MultiLabelFeatures(model, token_types, batch)
            return features.build_design(y_true[rows], sample_weights[rows], rows.start)

        batch_designs = map_holdout_batches(
            build_batch_design,
            model.counts,
            sample,
            min_count,
            self._document_count,
            _MAX_DESIGN_BATCH_ELEMENTS,
        )
        design, feature_indices, self._entries = _merge_designs(batch_designs, self._prior_log_odds)
        del batch_designs

        mean_squares = np.zeros(_BIAS_FEATURE_COUNT + _COEFFICIENT_COUNT)
        mean_squares[feature_indices] = np.vecdot(design, design) / max(design.shape[1], 1)
        mean_squares[:_BIAS_FEATURE_COUNT] = mean_squares[:_BIAS_FEATURE_COUNT].clip(1)
        self._nonzero_features = find_nonzero(mean_squares > 0)
        is_nonzero = mean_squares.take(feature_indices) > 0
        self._design = design if is_nonzero.all() else design[is_nonzero]
        # A penalty proportional to the mean square is equivalent to standardizing the features.
        floor = _MIN_RELATIVE_MEAN_SQUARE * _compute_median(mean_squares[self._nonzero_features])
        self._ridge = _COEFFICIENT_RIDGE * np.diag(mean_squares.clip(floor))

    def fit_weights(
        self,
        initial_weights: LinearModel,
        previous_hessian: Array | int = 0,
        previous_count: float = 0,
        is_held_out: Array | None = None,
    ) -> tuple[LinearModel, Array]:
        """Return the fitted coefficients and biases, and the Hessian of the loss per document.

        The prior is centred on `initial_weights`. It includes the loss of `previous_count`
        documents, each with `previous_hessian`. `is_held_out` masks documents out of the fit.
        """
        coefficients = np.append(np.zeros(_BIAS_FEATURE_COUNT), initial_weights.coefficients)
        nonzero_block = np.ix_(self._nonzero_features, self._nonzero_features)
        bias_precisions = _BIAS_RIDGE + previous_count * self._label_proportions
        prior = Gaussian(
            shared_mean=coefficients[self._nonzero_features],
            per_class_mean=initial_weights.bias[:, None],
            shared_hessian=(self._ridge + previous_hessian * previous_count)[nonzero_block],
            per_class_hessian=bias_precisions[:, None, None],
        )
        entries = self._entries
        if is_held_out is not None:
            entries = entries.mask_documents(is_held_out)
        posterior = fit_logistic_regression(
            self._design, entries, prior, offsets=self._design[_PRIOR_INDEX]
        )

        coefficients[self._nonzero_features] = posterior.shared_mean
        hessian = np.zeros_like(self._ridge)
        loss_hessian = posterior.shared_hessian - prior.shared_hessian
        hessian[nonzero_block] = loss_hessian / self._document_count
        bias = (
            posterior.per_class_mean[:, 0]
            + coefficients[_INTERCEPT_INDEX]
            + coefficients[_PRIOR_INDEX] * self._prior_log_odds
        )
        group_coefficients = coefficients[_BIAS_FEATURE_COUNT:].reshape(TERM_GROUP_COUNT, -1)
        return replace(initial_weights, coefficients=group_coefficients, bias=bias), hessian


def _merge_designs(
    batch_designs: list[_BatchDesign], prior_log_odds: Array
) -> tuple[Array, Array, DocumentLabelEntries]:
    """Return the (n_features, n_entries) design, its feature indices, and the entries by label.

    The design has the bias features, and those of the term groups that any batch uses.
    """
    entries = concatenate_columns([batch.entries for batch in batch_designs])
    label_order = entries.label_indices.astype(np.int16).argsort(kind="stable")
    entries = take_column_rows(entries, label_order)
    groups = sorted({group for batch in batch_designs for group in batch.group_features})
    group_feature_indices = np.arange(_COEFFICIENT_COUNT).reshape(TERM_GROUP_COUNT, -1)[groups]
    feature_indices = np.append(
        np.arange(_BIAS_FEATURE_COUNT), group_feature_indices + _BIAS_FEATURE_COUNT
    )

    design = np.empty((len(feature_indices), len(label_order)), np.float32)
    design[_INTERCEPT_INDEX] = 1
    design[_PRIOR_INDEX] = prior_log_odds.take(entries.label_indices)
    for index, group in enumerate(groups):
        blocks = [batch.get_features(group) for batch in batch_designs]
        start = _BIAS_FEATURE_COUNT + index * MULTI_LABEL_COEFFICIENT_COUNT
        stop = start + MULTI_LABEL_COEFFICIENT_COUNT
        design[start:stop] = np.hstack(blocks).take(label_order, axis=1)
    return design, feature_indices, entries


def _compute_median(values: Array) -> float:
    """Return `np.median(values)`, without its import of `numpy.ma`, which takes 9 ms."""
    sorted_values = np.sort(values)
    return float(sorted_values[(len(values) - 1) // 2] + sorted_values[len(values) // 2]) / 2
