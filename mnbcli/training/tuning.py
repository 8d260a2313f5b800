"""What `train --tune` computes: a linear classifier over transforms of the Naive Bayes counts.

For a document with term counts x and length N, the logit of a class c is

    bias[c] + sum over terms t of x[t] * w[t, c] / sqrt(N + 1)
    w[t, c] = coefficients[group of t] @ transforms[t, c] + term_weights[t, c] * feature[t, c]

`model/linear.py` defines the transforms of a term's class counts (`feature` is one of them), and
the term groups (token type × frequency level). The shapes are `bias` (n_classes,), `coefficients`
(n_term_groups, n_transforms), and `term_weights` (n_terms, n_classes), which is sparse.
The transforms are smoothed by alpha, which tuning does not search: it is 1 unless the user sets it.

The objective is the log loss of the logits: softmax for a multiclass model, and one-vs-rest sigmoid
for a multi-label one. As in leave-one-out target encoding, a training document's transforms are
computed with the document and its near-duplicates subtracted from the counts. The steps are:

1. Fit the coefficients and the biases by L2-regularized logistic regression
   (`Trainer.fit_coefficients`).
2. With those fixed, fit the term weights by AdaGrad (`adagrad.py`).
3. Obtain held-out scores for calibration and the accuracy estimate: by k-fold cross-validation of
   steps 1 and 2 for a multiclass model, which also selects a scale for the term weights, and by
   progressive validation during step 2 for a multi-label one.
"""

from collections.abc import Callable
from copy import replace
from dataclasses import dataclass

import numpy as np

from mnbcli.features.tokenizer import get_token_types
from mnbcli.model.linear import LinearModel
from mnbcli.model.model import Model
from mnbcli.training.adagrad import FitState, RefitFunction
from mnbcli.training.cross_validated_tuning import EPOCH_COUNT, SOFTMAX_MARGIN, CrossValidatedTuner
from mnbcli.training.document_terms import find_candidate_terms
from mnbcli.training.leave_one_out import HoldoutScores
from mnbcli.training.trainer import get_trainer
from mnbcli.training.validation_history import ValidationHistory
from mnbcli.training.validation_set import ValidationSet
from mnbcli.utils.arrays import Array, take_column_rows
from mnbcli.utils.parallel.threads import map_id_chunks

# Previous term weights corrected counts that have since grown, so an update divides them by this
# power of the growth factor. On splits of twelve training files, 0.5 was better than 0 or 1.
_GROWTH_DISCOUNT_EXPONENT = 0.5
# Progressive validation uses the last documents, which were scored with nearly final weights.
_PROGRESSIVE_FRACTION = 0.7
_MIN_PROGRESSIVE_DOCUMENTS = 700
_MAX_PROGRESSIVE_DOCUMENTS = 12_000
_MAX_PROGRESSIVE_SCORES = 6_000_000  # documents × labels

# Called periodically with the completed fraction of the work.
type ProgressCallback = Callable[[float], None]


@dataclass(frozen=True)
class TuningResult:
    """Tuned weights, and the held-out scores that validate them."""

    weights: LinearModel
    hessian: Array  # of the mean loss per document, with respect to the coefficients
    validation_indices: Array  # the documents of the sample whose scores are valid for evaluation
    holdout_scores: HoldoutScores


def tune_weights(
    model: Model, sample: ValidationSet, min_count: int, progress: ProgressCallback
) -> TuningResult:
    """Tune from scratch. The result has one row of scores per validation index."""
    progress(0.1)
    if get_trainer(model).REQUIRES_CROSS_VALIDATION:
        return _tune_with_cross_validation(model, sample, min_count, progress)
    result = tune_with_progressive_validation(model, sample, min_count, progress)
    validation_scores = take_column_rows(result.holdout_scores, result.validation_indices)
    return replace(result, holdout_scores=validation_scores)


def _tune_with_cross_validation(
    model: Model, sample: ValidationSet, min_count: int, progress: ProgressCallback
) -> TuningResult:
    """Cross-validate, and then fit the final weights with the selected term weight scale."""
    tuner = CrossValidatedTuner(model, sample, compute_token_types(model, sample), min_count)
    validation = tuner.cross_validate()
    progress(0.7)
    weights, hessian = tuner.fit_final_weights(validation)
    return TuningResult(
        weights=weights,
        hessian=hessian,
        validation_indices=validation.document_indices,
        holdout_scores=validation.scores,
    )


def tune_with_progressive_validation(
    model: Model, sample: ValidationSet, min_count: int, progress: ProgressCallback
) -> TuningResult:
    """Tune in one epoch, scoring each document just before training on it.

    The result has scores for all of `sample`, not only for the validation indices.
    """
    token_types = compute_token_types(model, sample)
    document_count = len(sample.group_ids)
    state = get_trainer(model).fit_coefficients(
        model, sample, token_types, min_count, document_count
    )
    progress(0.7)
    learner = state.create_learner()
    logits = state.train_term_weights(learner, np.arange(document_count), epoch_count=1, margin=0)
    max_validation_size = min(
        document_count * _PROGRESSIVE_FRACTION,
        _MAX_PROGRESSIVE_DOCUMENTS,
        _MAX_PROGRESSIVE_SCORES / len(model.classes),
    )
    validation_size = int(max(max_validation_size, _MIN_PROGRESSIVE_DOCUMENTS))
    training_order = sample.group_ids.argsort(kind="stable")
    return TuningResult(
        weights=replace(state.weights, term_weights=learner.get_term_weights()),
        hessian=state.hessian,
        validation_indices=training_order[-validation_size:],
        holdout_scores=state.holdout_scores._replace(logits=logits),
    )


def tune_coefficients(model: Model, sample: ValidationSet, max_documents: int) -> FitState:
    """Fit only the coefficients and biases, to at most the first `max_documents` of `sample`.

    These parameters are too few to memorize the labels, so they need no cross-validation.
    """
    token_types = compute_token_types(model, sample)
    return get_trainer(model).fit_coefficients(
        model, sample, token_types, min_count=1, max_documents=max_documents
    )


def compute_holdout_scores(model: Model, sample: ValidationSet) -> HoldoutScores:
    """Return the leave-one-out scores of `sample` under the weights of the tuned `model`."""
    state, _ = _prepare_refit(model, sample)
    return state.holdout_scores


def tune_incrementally(model: Model, sample: ValidationSet) -> TuningResult:
    """Score `sample` with the current weights, and then update them (test-then-train).

    The previous documents are not stored. Their loss is represented by a Gaussian prior on the
    coefficients, whose mean is the current value and whose precision is proportional to the stored
    Hessian (a Laplace approximation). Without that Hessian, the weights are unchanged.

    AdaGrad learns increments to the term weights, from the logits before the coefficients are
    refitted. The increments are added to the previous term weights, which are first scaled down.
    """
    state, refit_coefficients = _prepare_refit(model, sample)
    all_indices = np.arange(len(sample.group_ids))
    previous_stats = model.validation_stats
    history = ValidationHistory.from_validation_set(previous_stats, model.documents, sample)
    result = TuningResult(
        weights=state.weights,
        hessian=np.zeros((0, 0)),
        validation_indices=all_indices,
        holdout_scores=state.holdout_scores,
    )
    coefficient_count = state.weights.coefficients.size
    if not previous_stats or len(previous_stats.coefficient_hessian) < coefficient_count:
        return result

    previous_to_new_ratio = history.previous_weight / (1 - history.previous_weight)
    weights, sample_hessian = refit_coefficients(
        previous_stats.coefficient_hessian, previous_to_new_ratio
    )
    learner = state.create_learner()
    if get_trainer(model).REQUIRES_CROSS_VALIDATION:
        state.train_term_weights(learner, all_indices, EPOCH_COUNT, SOFTMAX_MARGIN)
    else:
        state.train_term_weights(learner, all_indices, epoch_count=1, margin=0)
    inverse_growth = min(previous_stats.model_document_count / model.documents, 1)
    discounted_weights = weights.term_weights.scale_weights(
        inverse_growth**_GROWTH_DISCOUNT_EXPONENT
    )
    term_weights = discounted_weights.add_weights(learner.get_term_weights())
    hessian = history.average_with_previous(lambda stats: stats.coefficient_hessian, sample_hessian)
    return replace(result, weights=replace(weights, term_weights=term_weights), hessian=hessian)


def _prepare_refit(model: Model, sample: ValidationSet) -> tuple[FitState, RefitFunction]:
    """Call `Trainer.prepare_refit` with the current weights of the tuned `model`."""
    assert isinstance(model.weights, LinearModel)
    token_types = compute_token_types(model, sample)
    return get_trainer(model).prepare_refit(model, model.weights, sample, token_types)


def compute_token_types(model: Model, sample: ValidationSet) -> Array:
    """Return the `TokenType` of each term, with shape (n_terms,).

    It is valid only for the terms of `sample` that can remain in the vocabulary when their
    document is subtracted.
    """
    counts = model.counts
    token_types = np.zeros(model.vocabulary_size, np.int16)
    has_uncounted_documents = (sample.held_out_class_counts.sum(axis=1) == 0).any()
    can_remain = (counts.compute_term_totals() > 1) | has_uncounted_documents
    candidate_ids = find_candidate_terms(sample.documents.term_counts, len(token_types))
    term_ids = candidate_ids[can_remain.take(candidate_ids)]
    token_types[term_ids] = map_id_chunks(
        lambda ids: get_token_types(counts.terms.take_strings(ids), model.tokenizer_config.spec),
        term_ids,
    )
    return token_types
