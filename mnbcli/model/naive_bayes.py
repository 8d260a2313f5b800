"""Multinomial Naive Bayes with additive (Lidstone) smoothing.

A document is a vector x of counts over the V terms of the vocabulary. For a class y:

    P(y)        = documents of y / all documents
    P(term | y) = (count of the term in y + α) / (count of all terms in y + α·V)
    P(y | x)    ∝ P(y) · ∏ᵢ P(termᵢ | y) ^ xᵢ

The multinomial coefficient is the same for every class, so it cancels. In natural logarithms, the
model is linear in x, which is the form that `scorer.Scorer` evaluates:

    log P(y | x) = log P(y) + Σᵢ xᵢ · log P(termᵢ | y) − log of the normalizing constant

`kernels.posterior.compute_log_posterior` subtracts that constant. docs/maths.md has a worked
example.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from mnbcli.features.tokenizer_versions import TokenizerSpec
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.protocols import ScoringFunction
from mnbcli.utils.arrays import Array, compute_log


def compute_log_prior(class_counts: Array) -> Array:
    """Return log P(y), given the documents per class. Both have shape (..., n_classes)."""
    return compute_log(class_counts / class_counts.sum(axis=-1, keepdims=True))


def compute_log_likelihood(
    term_counts: Array, class_totals: Array, vocabulary_size: int, alpha: float
) -> Array:
    """Return log P(term | y), with shape (n_terms, n_classes).

    Args:
        term_counts: The count of each requested term in each class, as (n_terms, n_classes).
        class_totals: The count of all terms in each class, as (n_classes,).
        vocabulary_size: V, the number of terms in the whole vocabulary.
        alpha: α, the pseudo-count that is added to every count.
    """
    log_denominator = compute_log_denominator(class_totals, vocabulary_size, alpha)
    return compute_log(term_counts + alpha) - log_denominator


def compute_log_denominator(
    class_totals: Array, vocabulary_size: Array | int, alpha: float
) -> Array:
    """Return log(class_totals + α·V), the log of the denominator of P(term | y)."""
    denominator = class_totals + alpha * vocabulary_size
    # With α = 0, a class without terms would have P(term | y) = 0/0. Dividing by 1 makes that 0.
    return compute_log(np.where(denominator > 0, denominator, 1))


@dataclass(frozen=True)
class NaiveBayes:
    """The `ModelWeights` of multinomial Naive Bayes, which follow from the counts and `alpha`.

    Attributes:
        alpha: The smoothing pseudo-count α. 0 is the maximum-likelihood estimate, and 1 is
            Laplace smoothing.
    """

    alpha: float
    is_tuned: ClassVar[bool] = False
    model_type: ClassVar[str] = "naive_bayes"
    array_names: ClassVar[tuple[str, ...]] = ()

    def build_scoring_function(
        self, counts: CountMatrix, tokenizer_spec: TokenizerSpec, log_prior: Array
    ) -> ScoringFunction:
        """Return the function log P(y) + Σᵢ xᵢ · log P(termᵢ | y)."""
        class_totals = counts.compute_class_totals()
        vocabulary_size = counts.terms.size

        def compute_term_weights(term_ids: Array) -> Array:
            term_counts = counts.get_dense_rows(term_ids)
            return compute_log_likelihood(term_counts, class_totals, vocabulary_size, self.alpha)

        return ScoringFunction(
            intercept=log_prior,
            compute_term_weights=compute_term_weights,
            compute_length_scale=np.ones_like,
        )

    def get_description(self) -> str:
        """Return the description of the model type that `inspect` prints."""
        return "multinomial Naive Bayes"

    def adjust_to_counts(self, old_counts: CountMatrix, new_counts: CountMatrix) -> Self:
        """Return `self`, which stores nothing that depends on the counts."""
        return self

    def to_arrays(self) -> Sequence[Array]:
        """Return no arrays: the model file already holds the counts and `alpha`."""
        return ()

    @classmethod
    def from_arrays(cls, alpha: float, arrays: Sequence[Array], class_count: int) -> Self:
        """Return the weights of a saved model, for which `alpha` is sufficient."""
        return cls(alpha)
