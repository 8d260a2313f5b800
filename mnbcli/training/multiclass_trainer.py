"""The `Trainer` for multiclass models, whose objective is the softmax log loss.

For Naive Bayes, it evaluates each alpha by leave-one-out. For tuning (see `tuning.py`), it:

1. builds the (n_documents, n_classes, n_coefficients) leave-one-out design matrix
   (`multiclass_design.py`);
2. fits the coefficients and the biases by constrained softmax regression (`solvers/softmax.py`);
3. computes the (n_documents, n_classes) leave-one-out logits, from which AdaGrad continues.
"""

from copy import replace
from functools import cache, partial

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.token_types import TokenType
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.linear import (
    TERM_GROUP_COUNT,
    LinearModel,
    TermFeatures,
    TermGroups,
    compute_class_balance_factors,
    compute_sqrt_proportions,
)
from mnbcli.model.model import Model
from mnbcli.model.naive_bayes import compute_log_prior
from mnbcli.model.term_weights import TermWeights
from mnbcli.training.alpha_search import AlphaSearchConfig, NaiveBayesEvaluator
from mnbcli.training.bottom_k_sample import SampleLimits
from mnbcli.training.calibration import calibrate_model as calibrate_model  # part of `Trainer`
from mnbcli.training.leave_one_out import (
    HoldoutScores,
    HoldoutSet,
    build_holdout_set,
    build_log_likelihood_function,
)
from mnbcli.training.metrics import compute_accuracy, compute_class_stats, compute_macro_f1
from mnbcli.training.solvers.newton import Gaussian
from mnbcli.training.validation_set import ValidationSet, compute_sample_limits
from mnbcli.utils.arrays import Array, find_nonzero
lazy from mnbcli.training.adagrad import FitState, RefitFunction, TermWeightLearner
lazy from mnbcli.training.multiclass_design import build_design_matrix, compute_holdout_logits
lazy from mnbcli.training.solvers.softmax import compute_softmax_and_loss, fit_softmax_regression

# Term weights could infer the labels from the counts that leave-one-out subtracts.
REQUIRES_CROSS_VALIDATION = True

# These bound the time and memory of leave-one-out.
_MAX_UNTUNED_ELEMENTS = 30_000_000  # nonzeros × classes
_MAX_TUNED_ELEMENTS = 100_000_000
_MAX_SCORES = 4_000_000  # documents × classes
# Both were chosen on splits of twelve corpora, unchanged and with one class reduced to 2%.
_ACCURACY_WEIGHT = 3
_SOFT_MARGIN_WIDTH = 0.1  # relative to the mean absolute margin
# The number of term frequencies, from lowest to highest, at which the constraint is enforced.
_CONSTRAINT_FREQUENCY_COUNT = 7
_LEARNING_RATE = 2.0  # of the term weights; chosen on splits of twelve training files


def _compute_alpha_objective(class_stats: Array) -> float:
    """Return macro F1 + `_ACCURACY_WEIGHT` · (1 - largest class proportion) · accuracy."""
    support = class_stats[2]
    minority_proportion = 1 - support.max() / (support.sum() or 1)
    weighted_accuracy = _ACCURACY_WEIGHT * minority_proportion * compute_accuracy(class_stats)
    return round(compute_macro_f1(class_stats) + weighted_accuracy, 9)


ALPHA_SEARCH = AlphaSearchConfig(
    grid=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0),
    initial_alphas=(0.01, 0.1, 1.0),
    objective=_compute_alpha_objective,
)


def get_validation_limits(counts: CountMatrix, is_tuning: bool) -> SampleLimits:
    """Return the size limits of the validation set."""
    max_elements = _MAX_TUNED_ELEMENTS if is_tuning else _MAX_UNTUNED_ELEMENTS
    return compute_sample_limits(counts, max_elements, _MAX_SCORES)


def build_naive_bayes_evaluator(
    model: Model, sample: ValidationSet, min_count: int
) -> NaiveBayesEvaluator:
    """Return functions that evaluate untuned Naive Bayes on `sample` by leave-one-out."""
    holdout = build_holdout_set(model.counts, sample, min_count)
    compute_log_likelihoods = build_log_likelihood_function(
        model.counts, holdout, 2 * _MAX_UNTUNED_ELEMENTS
    )
    # Alpha is selected under the empirical prior, so that another prior only shifts the logits.
    log_priors = compute_log_prior(holdout.class_document_counts)

    @cache
    def compute_logits(alpha: float) -> Array:
        return compute_log_likelihoods(alpha) + log_priors

    return NaiveBayesEvaluator(
        compute_scores=lambda alpha: HoldoutScores.from_logits(compute_logits(alpha), holdout),
        compute_class_stats=lambda alpha: _compute_soft_class_stats(
            compute_logits(alpha), holdout.labels, sample.sample_weights
        ),
    )


def _compute_soft_class_stats(logits: Array, labels: Array, sample_weights: Array) -> Array:
    """Return (3, n_classes) class statistics of soft predictions.

    A tanh of its margin divides each document between its true class and the best other class.
    """
    class_count = logits.shape[1]
    rows = np.arange(len(labels))
    incorrect_logits = logits.copy()
    incorrect_logits[rows, labels] = -np.inf
    competitors = incorrect_logits.argmax(axis=1)
    with np.errstate(invalid="ignore"):
        margins = logits[rows, labels] - incorrect_logits[rows, competitors]
    absolute_margins = np.abs(margins[np.isfinite(margins)])
    width = _SOFT_MARGIN_WIDTH * absolute_margins.sum() / max(len(absolute_margins), 1) + 1e-9
    correctness = np.tanh(np.nan_to_num(margins, posinf=1e9, neginf=-1e9) / width) / 2 + 0.5
    correct_stats = compute_class_stats(labels, labels, sample_weights * correctness, class_count)
    incorrect_stats = compute_class_stats(
        labels, competitors, sample_weights * (1 - correctness), class_count
    )
    return correct_stats + incorrect_stats


def fit_coefficients(
    model: Model, sample: ValidationSet, token_types: Array, min_count: int, max_documents: int
) -> FitState:
    """Fit the coefficients to at most the first `max_documents`, and score all of `sample`."""
    counts = model.counts
    holdout = build_holdout_set(counts, sample, min_count)
    design = build_design_matrix(counts, holdout, max_documents, token_types, model.alpha)
    document_count, class_count, coefficient_count = design.shape
    # The only document of a class cannot be classified correctly, and would distort the fit.
    labels = holdout.labels[:document_count]
    remaining_class_sizes = holdout.class_document_counts[np.arange(document_count), labels]
    usable_indices = find_nonzero(remaining_class_sizes > 0)
    if 0 < len(usable_indices) < document_count:
        design = design[usable_indices]
        labels = labels[usable_indices]
    prior = Gaussian(
        shared_mean=np.zeros(coefficient_count),
        # The bias of a class with few documents stays near its log prior.
        per_class_mean=compute_log_prior(counts.class_counts + 1)[:, None],
        shared_hessian=np.zeros((coefficient_count, coefficient_count)),
        per_class_hessian=np.zeros((class_count, 1, 1)),
    )
    constraint_matrix = build_margin_constraints(counts, model.alpha)
    posterior = fit_softmax_regression(design, labels, prior, constraint_matrix)
    del design
    weights = LinearModel(
        alpha=model.alpha,
        coefficients=posterior.shared_mean.reshape(TERM_GROUP_COUNT, -1),
        bias=posterior.per_class_mean[:, 0],
        term_weights=TermWeights.create_empty(class_count),
    )
    return _build_fit_state(
        counts, weights, posterior.shared_hessian, sample, holdout, token_types, warm_start=False
    )


def prepare_refit(
    model: Model, weights: LinearModel, sample: ValidationSet, token_types: Array
) -> tuple[FitState, RefitFunction]:
    """Score `sample` with `weights`, and also return a function that refits them to it."""
    counts = model.counts
    holdout = build_holdout_set(counts, sample)
    state = _build_fit_state(
        counts, weights, np.zeros(0), sample, holdout, token_types, warm_start=True
    )
    logits = state.holdout_scores.logits
    initial_coefficients = weights.coefficients.ravel()

    def refit_coefficients(
        hessian: Array, previous_to_new_ratio: float
    ) -> tuple[LinearModel, Array]:
        design = build_design_matrix(
            counts, holdout, holdout.term_counts.row_count, token_types, model.alpha
        )
        document_count = len(design)
        class_proportions = (counts.class_counts / model.documents)[:, None, None]
        prior = Gaussian(
            shared_mean=initial_coefficients,
            per_class_mean=weights.bias[:, None],
            shared_hessian=hessian * document_count * previous_to_new_ratio,
            per_class_hessian=class_proportions * document_count * previous_to_new_ratio,
        )
        # The contribution of the term weights is a fixed offset.
        coefficient_logits = design @ initial_coefficients.astype(np.float32)
        offsets = logits[:document_count] - coefficient_logits - weights.bias
        constraint_matrix = build_margin_constraints(counts, model.alpha)
        posterior = fit_softmax_regression(
            design, holdout.labels[:document_count], prior, constraint_matrix, offsets
        )
        new_weights = replace(
            weights,
            coefficients=posterior.shared_mean.reshape(TERM_GROUP_COUNT, -1),
            bias=posterior.per_class_mean[:, 0],
        )
        return new_weights, posterior.shared_hessian

    return state, refit_coefficients


def _build_fit_state(
    counts: CountMatrix,
    weights: LinearModel,
    hessian: Array,
    sample: ValidationSet,
    holdout: HoldoutSet,
    token_types: Array,
    warm_start: bool,
) -> FitState:
    """Score `holdout` with `weights`, and define the features and the gradient for AdaGrad."""
    logits = compute_holdout_logits(counts, holdout, token_types, weights)
    scores = HoldoutScores.from_logits(logits, holdout)
    class_totals = counts.compute_class_totals()
    balance_factors = compute_class_balance_factors(class_totals).astype(np.float32)

    def compute_features(term_class_counts: Array) -> Array:
        return compute_sqrt_proportions(term_class_counts * balance_factors, weights.alpha)

    def compute_residuals(batch: Array, batch_logits: Array, margin: float) -> Array:
        labels = sample.documents.labels.take(batch)
        one_hot = labels[:, None] == np.arange(batch_logits.shape[1])
        margin_logits = batch_logits - np.float32(margin) * one_hot
        probabilities, _ = compute_softmax_and_loss(margin_logits, labels)
        return probabilities - one_hot

    create_learner = partial(
        TermWeightLearner,
        counts=counts,
        term_counts=holdout.term_counts,
        document_lengths=scores.document_lengths,
        token_types=token_types,
        compute_features=compute_features,
        learning_rate=_LEARNING_RATE,
        warm_start=warm_start,
    )
    return FitState(
        weights=weights,
        hessian=hessian,
        holdout_scores=scores,
        group_ids=sample.group_ids,
        create_learner=create_learner,
        compute_residuals=compute_residuals,
    )


def build_margin_constraints(counts: CountMatrix, alpha: float) -> Array:
    """Return the matrix A of the constraints `A @ coefficients >= 0`.

    Each row is a synthetic term, of one token type and frequency, that occurs in a single class.
    Its product with the coefficients is the term's margin for that class. Leave-one-out hides the
    terms that are unique to a document, so an unconstrained fit can give rare terms a negative
    margin, and then misclassify its own training documents.
    """
    document_count = counts.class_counts.sum()
    frequencies = np.geomspace(1, max(document_count, 1), _CONSTRAINT_FREQUENCY_COUNT).round()
    token_types = np.arange(len(TokenType)).repeat(_CONSTRAINT_FREQUENCY_COUNT)
    term_totals = np.tile(frequencies, len(TokenType))
    synthetic_counts = RaggedArray.from_single_ids(np.zeros_like(token_types))
    groups = TermGroups.from_frequencies(term_totals, token_types, document_count)
    features = TermFeatures(synthetic_counts._replace(counts=term_totals), groups, alpha)
    transform_margins = features.compute_transforms()
    group_weights = groups.interpolate_coefficients(np.eye(TERM_GROUP_COUNT))
    return (group_weights[:, :, None] * transform_margins[:, None, :]).reshape(len(token_types), -1)
