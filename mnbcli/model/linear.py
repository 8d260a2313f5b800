"""The tuned model (`--tune`): a linear model over transforms of each term's class counts.

For a document with term counts x, whose sum is N:

    logit(class)        = bias(class) + Σᵢ xᵢ · weight(termᵢ, class) / √(N + 1)
    weight(term, class) = Σₖ coefficientₖ(term) · transformₖ(term, class)
                          + term_weight(term, class) · transform₂(term, class)

`kernels/count_transforms.py` defines the transforms, which are numbered from 0. Their input is the
term's counts, scaled as if all classes had the same total count (`compute_class_balance_factors`).
A term's coefficients depend only on its token type and its frequency (`TermGroups`), and only
frequent terms have a `term_weight`. As in Naive Bayes, a logit is an intercept plus one
contribution per term.

`TermWeights` holds only `term_weight`, whereas `ScoringFunction.compute_term_weights` returns the
whole of `weight`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from mnbcli.features.labels import get_class_indices
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.token_types import TokenType
from mnbcli.features.tokenizer import get_token_types
from mnbcli.features.tokenizer_versions import TokenizerSpec
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.naive_bayes import compute_log_prior
from mnbcli.model.protocols import ScoringFunction
from mnbcli.model.sparse import get_sparse_rows
from mnbcli.model.term_weights import MAX_ABS_WEIGHT, TERM_WEIGHT_ARRAY_NAMES, TermWeights
from mnbcli.utils.arrays import Array, sum_segments
from mnbcli.utils.errors import require_valid
from mnbcli.utils.message_format import format_count
lazy from mnbcli.kernels import count_transforms

TRANSFORM_COUNT = 6
# Coefficients are fitted at the lowest, middle and highest log frequency, and interpolated between.
FREQUENCY_LEVEL_COUNT = 3
TERM_GROUP_COUNT = len(TokenType) * FREQUENCY_LEVEL_COUNT
MIN_TUNED_ALPHA = 1e-6  # the transforms divide by α


class TermGroups(NamedTuple):
    """The position of each term between two adjacent groups.

    A group is a token type at one frequency level, and has one row of coefficients. Its index is
    `token_type * FREQUENCY_LEVEL_COUNT + level`.

    Attributes:
        lower_indices: The index of the lower of the two groups, with shape (n_terms,).
        upper_fractions: The interpolation weight, from 0 to 1, of the group `lower_indices + 1`.
    """

    lower_indices: Array
    upper_fractions: Array

    @classmethod
    def from_frequencies(
        cls, term_totals: Array, token_types: Array, document_count: Array | int
    ) -> Self:
        """Group terms by type and by log(term_totals) / log(document_count + 1), capped at 1."""
        levels: Array = np.log(term_totals.clip(1))
        max_log_total: np.float64 = np.log(document_count + 1)
        levels = levels / max_log_total
        levels = np.minimum(levels, 1)
        levels *= FREQUENCY_LEVEL_COUNT - 1
        lower_levels = np.minimum(levels.astype(np.intp), FREQUENCY_LEVEL_COUNT - 2)
        return cls(token_types * FREQUENCY_LEVEL_COUNT + lower_levels, levels - lower_levels)

    def interpolate_coefficients(self, coefficients: Array) -> Array:
        """Interpolate `coefficients` from shape (n_groups, n_columns) to (n_terms, n_columns)."""
        lower = coefficients.take(self.lower_indices, axis=0)
        upper = coefficients.take(self.lower_indices + 1, axis=0)
        return lower + (upper - lower) * self.upper_fractions[:, None]


class TermFeatures(NamedTuple):
    """The inputs from which the tuned model computes the weights of a set of terms.

    Attributes:
        balanced_counts: One row per term, with classes as ids, and as float64 counts the term's
            counts times `compute_class_balance_factors`. An absent class has the weight 0.
        groups: The groups whose coefficients apply to each term.
        alpha: The smoothing pseudo-count α.
    """

    balanced_counts: RaggedArray
    groups: TermGroups
    alpha: float

    def compute_transforms(self) -> Array:
        """Return the transforms of each balanced count, as (n_entries, TRANSFORM_COUNT)."""
        counts = self.balanced_counts
        return count_transforms.compute_transforms(counts.values, counts.offsets, self.alpha)

    def compute_weights(self, coefficients: Array, term_weights: Array | None = None) -> Array:
        """Return `weight(term, class)` for each balanced count, with shape (n_entries,).

        `term_weights` has shape (n_terms, n_classes).
        """
        counts = self.balanced_counts
        if term_weights is not None:
            term_weights = term_weights[counts.get_row_indices(), counts.ids].astype(np.float64)
        return count_transforms.combine_transforms(
            counts.values, counts.offsets, self.alpha, coefficients, *self.groups, term_weights
        )


def compute_sqrt_proportions(counts: Array, alpha: float) -> Array:
    """Return the transform that term weights multiply, for (n_terms, n_classes) `counts`."""
    proportions = counts / (np.einsum("tc->t", counts)[:, None] + alpha)
    return np.sqrt(proportions, out=proportions)


def compute_length_scale(document_lengths: Array) -> Array:
    """Return 1 / √(N + 1) for each document length N."""
    return 1 / np.sqrt(document_lengths + 1)


def compute_class_balance_factors(class_totals: Array) -> Array:
    """Return the factors that scale every class to the mean total, as (..., n_classes)."""
    return (class_totals.mean(axis=-1, keepdims=True) + 1) / (class_totals + 1)


def reindex_bias(bias: Array, old_classes: Sequence[str], new_classes: Sequence[str]) -> Array:
    """Return `bias` in the order of `new_classes`. An added class gets the mean bias."""
    # An added class has the index -1, which selects the appended value.
    return np.append(bias, bias.mean())[get_class_indices(new_classes, old_classes)]


@dataclass(frozen=True, eq=False)
class LinearModel:
    """The `ModelWeights` of a tuned single-label model. The module docstring has the formula.

    Attributes:
        alpha: The smoothing pseudo-count α of the transforms, at least `MIN_TUNED_ALPHA`.
        coefficients: The coefficient of each transform in each term group, with shape
            (TERM_GROUP_COUNT, coefficients_per_group).
        bias: The intercept of each class under the empirical prior, with shape (n_classes,).
        term_weights: The additional per-class weights of frequent terms.
        coefficients_per_group: The number of columns in `coefficients`.
    """

    alpha: float
    coefficients: Array
    bias: Array
    term_weights: TermWeights
    coefficients_per_group: ClassVar[int] = TRANSFORM_COUNT
    is_tuned: ClassVar[bool] = True
    model_type: ClassVar[str] = "linear"
    array_names: ClassVar[tuple[str, ...]] = ("coefficients", "bias", *TERM_WEIGHT_ARRAY_NAMES)

    def build_scoring_function(
        self, counts: CountMatrix, tokenizer_spec: TokenizerSpec, log_prior: Array
    ) -> ScoringFunction:
        """Return the tuned scoring function, with each term's weights centred over the classes."""
        balance_factors = compute_class_balance_factors(counts.compute_class_totals())
        document_count = counts.class_counts.sum()
        lookup_term_weights = self.term_weights.build_lookup(len(counts.classes))

        def compute_term_weights(term_ids: Array) -> Array:
            terms = counts.terms.take_strings(term_ids)
            rows = get_sparse_rows(counts.matrix, term_ids)
            groups = TermGroups.from_frequencies(
                sum_segments(rows.values, rows.offsets),
                get_token_types(terms, tokenizer_spec),
                document_count,
            )
            balanced_counts = rows._replace(counts=rows.values * balance_factors.take(rows.ids))
            features = TermFeatures(balanced_counts, groups, self.alpha)
            weights = np.zeros((len(term_ids), len(counts.classes)))
            weights[rows.get_row_indices(), rows.ids] = features.compute_weights(
                self.coefficients, lookup_term_weights(terms)
            )
            return weights - weights.mean(axis=1, keepdims=True)

        # The bias was fitted under the empirical prior, so a different prior shifts it.
        prior_shift = log_prior - compute_log_prior(counts.class_counts)
        return ScoringFunction(self.bias + prior_shift, compute_term_weights, compute_length_scale)

    def get_description(self) -> str:
        """Return the description of the model type that `inspect` prints."""
        description = "tuned: counts are weighted by token type, frequency and class distribution"
        term_count = self.term_weights.terms.size
        if not term_count:
            return description
        weighted_terms = format_count(term_count, "frequent word")
        return f"{description}, with individual weights for {weighted_terms}"

    def adjust_to_counts(self, old_counts: CountMatrix, new_counts: CountMatrix) -> Self:
        """Return the weights for the classes of `new_counts`.

        Each bias keeps its offset from the empirical log prior. An added class gets the mean
        offset, and no term weights.
        """
        old_classes = old_counts.classes[old_counts.label_slice]
        new_classes = new_counts.classes[new_counts.label_slice]
        old_offsets = self.bias - self.compute_bias_log_prior(old_counts)
        new_offsets = reindex_bias(old_offsets, old_classes, new_classes)
        return replace(
            self,
            bias=new_offsets + self.compute_bias_log_prior(new_counts),
            term_weights=self.term_weights.reindex_classes(old_classes, new_classes),
        )

    def compute_bias_log_prior(self, counts: CountMatrix) -> Array | int:
        """Return the part of `bias` that is the empirical log prior of `counts`."""
        return compute_log_prior(counts.class_counts)

    def to_arrays(self) -> Sequence[Array]:
        """Return the arrays to store in the model file, in the order of `array_names`."""
        return (
            self.coefficients.astype("<f8").ravel(),
            self.bias.astype("<f8"),
            *self.term_weights.to_arrays(),
        )

    @classmethod
    def from_arrays(cls, alpha: float, arrays: Sequence[Array], class_count: int) -> Self:
        """Invert `to_arrays`. Raise ValueError if the arguments are inconsistent."""
        coefficients, bias, *term_weight_arrays = arrays
        require_valid(
            alpha >= MIN_TUNED_ALPHA, f"'alpha' of a tuned model must be at least {MIN_TUNED_ALPHA}"
        )
        require_valid(
            len(bias) == class_count, f"expected {class_count} values in 'bias', got {len(bias)}"
        )
        is_in_range = np.abs(np.append(coefficients, bias)) < MAX_ABS_WEIGHT
        require_valid(is_in_range.all(), "a value in 'coefficients' or 'bias' is out of range")
        coefficient_shape = (TERM_GROUP_COUNT, cls.coefficients_per_group)
        return cls(
            alpha=alpha,
            coefficients=coefficients.astype(float).reshape(coefficient_shape),
            bias=bias.astype(float),
            term_weights=TermWeights.from_arrays(term_weight_arrays, class_count),
        )
