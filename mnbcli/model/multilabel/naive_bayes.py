"""One-vs-rest Naive Bayes: for each label, a two-class model of the label and its complement.

The last axis of every count array starts with `TOTAL_PSEUDO_CLASS`, which contains all documents.
"""

import numpy as np

from mnbcli.features.tokenizer_versions import TokenizerSpec
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.naive_bayes import NaiveBayes, compute_log_likelihood
from mnbcli.model.protocols import ScoringFunction
from mnbcli.utils.arrays import Array, compute_log


def split_one_vs_rest(counts: Array) -> tuple[Array, Array]:
    """Split (..., 1 + n_labels) `counts` into the counts inside and outside each label."""
    positive_counts = counts[..., 1:]
    negative_counts = (counts[..., :1] - positive_counts).clip(0)
    return positive_counts, negative_counts


def compute_prior_log_odds(class_counts: Array) -> Array:
    """Return log(documents with the label / documents without it), as (..., n_labels)."""
    positive_counts, negative_counts = split_one_vs_rest(class_counts)
    return compute_log(positive_counts) - compute_log(negative_counts)


class OneVsRestNaiveBayes(NaiveBayes):
    """The `ModelWeights` of an untuned multi-label model."""

    model_type = "one_vs_rest_naive_bayes"

    def build_scoring_function(
        self, counts: CountMatrix, tokenizer_spec: TokenizerSpec, log_prior: Array
    ) -> ScoringFunction:
        """Return the function prior log odds + Σᵢ xᵢ · log(P(termᵢ | y) / P(termᵢ | not y))."""
        positive_totals, negative_totals = split_one_vs_rest(counts.compute_class_totals())
        vocabulary_size = counts.terms.size

        def compute_term_weights(term_ids: Array) -> Array:
            positive_counts, negative_counts = split_one_vs_rest(counts.get_dense_rows(term_ids))
            positive_log_likelihood = compute_log_likelihood(
                positive_counts, positive_totals, vocabulary_size, self.alpha
            )
            negative_log_likelihood = compute_log_likelihood(
                negative_counts, negative_totals, vocabulary_size, self.alpha
            )
            return positive_log_likelihood - negative_log_likelihood

        return ScoringFunction(
            intercept=compute_prior_log_odds(counts.class_counts),
            compute_term_weights=compute_term_weights,
            compute_length_scale=np.ones_like,
            is_one_vs_rest=True,
        )

    def get_description(self) -> str:
        """Return the description of the model type that `inspect` prints."""
        return f"{super().get_description()}, one-vs-rest"
