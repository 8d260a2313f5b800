"""The tuned multi-label model: a one-vs-rest linear model over transforms of term counts.

For a document with term counts x, whose sum is N:

    log_odds(label)     = bias(label) + smoothed prior log odds(label)
                          + Σᵢ xᵢ · weight(termᵢ, label) / √(N + 1)
    weight(term, label) = coefficient₀(term) + Σₖ coefficientₖ(term) · transformₖ(term, label)
                          + term_weight(term, label) · transform₁(term, label)

As in `model.linear`, the coefficients depend on a term's type and frequency, and only frequent
terms have a `term_weight`. The transforms, k = 1 to 6, measure how well the term alone would
predict the label: see `TermLabelCounts.compute_transforms`.
"""

from typing import NamedTuple

import numpy as np

from mnbcli.features.tokenizer import get_token_types
from mnbcli.features.tokenizer_versions import TokenizerSpec
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.linear import LinearModel, TermGroups, compute_length_scale
from mnbcli.model.multilabel.naive_bayes import compute_prior_log_odds
from mnbcli.model.protocols import ScoringFunction
from mnbcli.utils.arrays import Array, compute_log1p, find_nonzero

# Per term group: a constant that its terms add to every label, and one coefficient per transform.
MULTI_LABEL_COEFFICIENT_COUNT = 7


class TermLabelCounts(NamedTuple):
    """The counts for a set of (term, label) pairs. The three arrays broadcast to one shape.

    Every transform of a count of 0 is 0, so such pairs can be omitted.

    Attributes:
        counts: n, the count of the term in documents that have the label.
        term_totals: T, the count of the term in all documents.
        label_counts: L, the number of documents that have the label.
        document_count: D, the number of documents.
        alpha: The smoothing pseudo-count α.
    """

    counts: Array
    term_totals: Array
    label_counts: Array
    document_count: int
    alpha: float

    def compute_sqrt_precision(self) -> Array:
        """Return transform 1, which is the one that a term weight multiplies."""
        return np.sqrt(self.counts / (self.term_totals + self.alpha))

    def compute_approximate_scores(self) -> Array:
        """Return smoothed precision × recall, which identifies hard negatives before any fit."""
        return self.counts**2 / ((self.term_totals + 1) * (self.label_counts + 1))

    def compute_transforms(self) -> list[Array]:
        """Return the six transforms of each pair.

        With precision P = n / (T + α), recall R = n / (L + 1) and the label's prevalence
        π = (L + 0.5) / (D + 1), they are:

            1. √P                4. √(P·R)
            2. (n / (T + 2α))²   5. R · log((n + 0.3α) / (T·π + 0.3α))
            3. P·R               6. log(1 + n / ((T − n + 2α) · π))
        """
        counts = self.counts
        term_totals = self.term_totals
        alpha = self.alpha
        precision = counts / (term_totals + alpha)
        recall = counts / (self.label_counts + 1)
        prevalence = (self.label_counts + 0.5) / (self.document_count + 1)
        return [
            np.sqrt(precision),
            (counts / (term_totals + 2 * alpha)) ** 2,
            precision * recall,
            np.sqrt(precision * recall),
            recall * np.log((counts + 0.3 * alpha) / (term_totals * prevalence + 0.3 * alpha)),
            compute_log1p(counts / ((term_totals - counts + 2 * alpha) * prevalence)),
        ]

    def combine_transforms(self, coefficients: Array, term_indices: Array) -> Array:
        """Return each pair's weight, without the term weight.

        `coefficients` has shape (MULTI_LABEL_COEFFICIENT_COUNT, n_terms), and `term_indices` is
        each pair's column in it.
        """
        weights = coefficients[0].take(term_indices)
        for row, transform in zip(coefficients[1:], self.compute_transforms(), strict=True):
            weights += row.take(term_indices) * transform
        return weights


def compute_smoothed_prior_log_odds(class_counts: Array) -> Array:
    """Return each label's prior log odds, with half a document added to both sides.

    They are finite even for a label of every document. `class_counts` has shape (1 + n_labels,).
    """
    pseudo_counts = np.append(1, np.full(len(class_counts) - 1, 0.5))
    return compute_prior_log_odds(class_counts + pseudo_counts)


class OneVsRestLinearModel(LinearModel):
    """The `ModelWeights` of a tuned multi-label model. The module docstring has the formula.

    The fields are those of `LinearModel`, except that `bias` excludes the prior log odds.
    """

    coefficients_per_group = MULTI_LABEL_COEFFICIENT_COUNT
    model_type = "one_vs_rest_linear"

    def build_scoring_function(
        self, counts: CountMatrix, tokenizer_spec: TokenizerSpec, log_prior: Array
    ) -> ScoringFunction:
        """Return the function that computes each label's tuned log odds."""
        lookup_term_weights = self.term_weights.build_lookup(len(self.bias))
        label_counts = counts.class_counts[1:]

        def compute_term_weights(term_ids: Array) -> Array:
            terms = counts.terms.take_strings(term_ids)
            dense_counts = counts.get_dense_rows(term_ids)
            term_totals = dense_counts[:, 0]
            counts_by_label = dense_counts[:, 1:]
            groups = TermGroups.from_frequencies(
                term_totals, get_token_types(terms, tokenizer_spec), counts.document_count
            )
            coefficients = groups.interpolate_coefficients(self.coefficients).T
            term_indices, label_indices = np.divmod(
                find_nonzero((counts_by_label > 0).ravel()), len(label_counts)
            )
            pairs = TermLabelCounts(
                counts=counts_by_label[term_indices, label_indices],
                term_totals=term_totals[term_indices],
                label_counts=label_counts[label_indices],
                document_count=counts.document_count,
                alpha=self.alpha,
            )
            # Where the count is 0, the weight is only the constant coefficient.
            weights = coefficients[0, :, None].repeat(len(label_counts), axis=1)
            pair_term_weights = lookup_term_weights(terms)[term_indices, label_indices]
            weights[term_indices, label_indices] = (
                pairs.combine_transforms(coefficients, term_indices)
                + pair_term_weights * pairs.compute_sqrt_precision()
            )
            return weights

        return ScoringFunction(
            intercept=self.bias + compute_smoothed_prior_log_odds(counts.class_counts),
            compute_term_weights=compute_term_weights,
            compute_length_scale=compute_length_scale,
            is_one_vs_rest=True,
        )

    def get_description(self) -> str:
        """Return the description of the model type that `inspect` prints."""
        return "tuned, one-vs-rest: counts are weighted by their precision and recall for a label"

    def compute_bias_log_prior(self, counts: CountMatrix) -> int:
        """Return 0, because `bias` excludes the prior."""
        return 0
