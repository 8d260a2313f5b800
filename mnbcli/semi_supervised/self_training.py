"""What `train --unlabelled` computes: self-training, validated on the labelled documents only.

1. Pseudo-label the unlabelled documents by expectation maximization (`em.py`).
2. Add them to the counts under their pseudo-labels, and fit alpha, or the coefficients of a tuned
   model (`training/tuning.py`, step 1), to the labelled and pseudo-labelled documents together.
3. Cross-validate: for each fold of the labelled documents, repeat step 1 without its labels,
   rebuild the counts, and compute the fold's (n_documents, n_classes) logits.
4. For a tuned model, add to the bias the multiple of the log prior that minimizes the out-of-fold
   log loss.
5. Fit the calibrator, and estimate the accuracy, on the out-of-fold logits. A second calibrator is
   for documents that are in the counts under a pseudo-label.

Class descriptions count as labelled documents, except that they are never used for validation.
"""

from collections.abc import Callable, Mapping
from copy import replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.string_array import StringArray
from mnbcli.model.calibrator import DEFAULT_CALIBRATOR
from mnbcli.model.count_matrix import (
    CountMatrix,
    IndexMapping,
    normalize_count_matrix,
    select_terms,
)
from mnbcli.model.count_merging import merge_counts
from mnbcli.model.document_sample import DocumentSample
from mnbcli.model.linear import LinearModel
from mnbcli.model.model import Model
from mnbcli.model.naive_bayes import compute_log_prior
from mnbcli.model.sparse import build_csr
from mnbcli.semi_supervised.class_descriptions import SemiSupervisedResources
from mnbcli.semi_supervised.pseudo_labelling import PseudoLabeller
from mnbcli.training.bottom_k_sample import MIN_SAMPLE_DOCUMENTS, SampleLimits, select_bottom_k
from mnbcli.training.calibration import search_temperature_grid
from mnbcli.training.count_accumulator import TrainingSet
from mnbcli.training.cross_validation import split_group_k_fold
from mnbcli.training.fit import apply_validation_scores, refit_model
from mnbcli.training.leave_one_out import HoldoutScores, subtract_validation_set
from mnbcli.training.multiclass_trainer import get_validation_limits
from mnbcli.training.pseudo_labels import build_sample_counts
from mnbcli.training.solvers.softmax import compute_softmax_and_loss
from mnbcli.training.tuning import ProgressCallback, tune_coefficients
from mnbcli.training.validation_history import ValidationHistory
from mnbcli.training.validation_set import ValidationSet, build_validation_set
from mnbcli.utils.arrays import (
    Array,
    compute_lengths,
    concatenate_columns,
    count_occurrences,
    find_nonzero,
)

# Each fold repeats EM, so cross-validation stops once it has scored this many labelled groups.
_REQUIRED_VALIDATION_SIZE = 1_000
# A fold runs EM on a sample, whose size is the larger of these two. On large inputs, that cost a
# fold up to two points of accuracy, so the model's own pseudo-labels use every document.
_FOLD_SAMPLE_SIZE = 20_000
_FOLD_SAMPLE_SIZE_PER_CLASS = 500
# The grids are wide: the log prior may need several times its weight, and logits that were fitted
# to pseudo-labels are very overconfident.
_LOG_PRIOR_MULTIPLIERS = (0, 0.5, 1, 2, 4, 8)
_INVERSE_TEMPERATURES = np.geomspace(0.03, 1.5, 12)
# A small sample suffices for the few parameters of step 2.
_FIT_SAMPLE_LIMITS = SampleLimits(3_000, 1_000_000, MIN_SAMPLE_DOCUMENTS)


class LabelledData(NamedTuple):
    """The labelled input of self-training."""

    training_set: TrainingSet  # including the class descriptions
    description_hashes: Array  # the content hashes of the class descriptions
    texts_by_hash: Mapping[int, str]  # the encoder's input, by content hash; empty without one


def run_self_training(
    model: Model,
    labelled: LabelledData,
    unlabelled: TrainingSet,
    resources: SemiSupervisedResources,
    progress: Callable[[str, float], None],
) -> tuple[Model, float] | None:
    """Return the self-trained model and the encoder's weight in EM.

    `model` must be trained on `labelled`. Return None if no document gets a pseudo-label.
    """
    merged_counts, (labelled_mapping, unlabelled_mapping) = merge_counts(
        [model.counts, unlabelled.counts._replace(classes=model.classes[:1])]
    )
    counts = _expand_vocabulary(model.counts, merged_counts.terms, labelled_mapping.term_ids)
    limits = get_validation_limits(counts, is_tuning=True)
    sample = build_validation_set(counts, labelled.training_set, labelled_mapping, limits)
    pool = _remove_documents(
        unlabelled.sample.remap_ids(unlabelled_mapping), labelled.training_set.sample
    )
    if not pool.term_counts.row_count:
        return None
    labeller = PseudoLabeller(
        model, counts.terms, sample.documents, pool, labelled.description_hashes
    )
    del pool  # the labeller has a copy
    labeller.extract_features(resources, labelled.texts_by_hash, partial(progress, "encoding"))
    fold_masks = _split_folds(sample, labeller.is_annotated)

    # Stage 0 is the model's EM, stage 1 is the fit, and each fold is a further stage.
    def report_stage_progress(stage_index: int, fraction: float) -> None:
        progress("pseudo-labelling", (stage_index + fraction) / (len(fold_masks) + 2))

    result = labeller.predict_labels(
        np.arange(len(sample.group_ids)), partial(report_stage_progress, 0)
    )
    if not len(result.documents.labels):
        return None
    encoder_weight = result.encoder_weight
    model = _fit_with_pseudo_labels(model, counts, sample.documents, result.documents)
    # Class descriptions are not annotations, so they are reported as pseudo-labelled.
    description_labels = sample.documents.labels[~labeller.is_annotated]
    pseudo_labels = np.append(result.documents.labels, description_labels)
    del result
    class_counts = np.bincount(pseudo_labels, minlength=len(model.classes))
    model = replace(
        model,
        calibrator=DEFAULT_CALIBRATOR,
        quality_estimate=None,
        pseudo_label_class_counts=model.to_class_dict(class_counts),
        pseudo_label_count=len(pseudo_labels),
    )
    if not fold_masks:
        return replace(model, validation_stats=None), encoder_weight

    fold_scores = [
        _score_fold(model, counts, sample, labeller, mask, partial(report_stage_progress, index))
        for index, mask in enumerate(fold_masks, start=2)
    ]
    scores, pseudo_labelled_scores = map(concatenate_columns, zip(*fold_scores, strict=True))
    validation_indices = np.concatenate([find_nonzero(mask) for mask in fold_masks])
    sample = replace(sample.take_rows(validation_indices), duplicate_stratum=None)
    return _calibrate_on_folds(model, sample, scores, pseudo_labelled_scores), encoder_weight


def _expand_vocabulary(counts: CountMatrix, terms: StringArray, new_term_ids: Array) -> CountMatrix:
    """Return `counts` over the larger vocabulary `terms`. `new_term_ids` must be ascending."""
    matrix = counts.matrix
    indptr = matrix.indptr.take(new_term_ids.searchsorted(np.arange(terms.size + 1)))
    expanded_matrix = build_csr(matrix.data, matrix.indices, indptr, matrix.shape[1])
    return counts._replace(terms=terms, matrix=expanded_matrix)


def _remove_documents(documents: DocumentSample, excluded: DocumentSample) -> DocumentSample:
    """Return the `documents` whose content is not in `excluded`."""
    match_counts = count_occurrences(documents.content_hashes, np.sort(excluded.content_hashes))
    return documents.take_rows(find_nonzero(match_counts == 0))


def _split_folds(sample: ValidationSet, is_annotated: Array) -> list[Array]:
    """Return the held-out masks of the nonempty folds, restricted to `is_annotated`."""
    masks = split_group_k_fold(sample.group_ids, _REQUIRED_VALIDATION_SIZE)
    annotated_masks = (mask & is_annotated for mask in masks)
    return [mask for mask in annotated_masks if mask.any()]


def _fit_with_pseudo_labels(
    model: Model,
    labelled_counts: CountMatrix,
    labelled: DocumentSample,
    pseudo_labelled: DocumentSample,
) -> Model:
    """Add `pseudo_labelled` to the counts, and fit alpha or the coefficients to both samples.

    The fit includes the pseudo-labels because they far outnumber the labels.
    """
    counts, (id_mapping, _) = merge_counts(
        [
            labelled_counts,
            build_sample_counts(pseudo_labelled, labelled_counts.terms, labelled_counts.classes),
        ]
    )
    documents = select_bottom_k([labelled, pseudo_labelled], _FIT_SAMPLE_LIMITS)
    documents = documents.remap_ids(id_mapping)
    training_set = TrainingSet(counts, documents, np.sort(documents.duplicate_keys))
    identity = IndexMapping.create_identity(counts)
    model = replace(model, counts=counts, validation_stats=None)
    if not model.is_tuning_enabled:
        return refit_model(model, training_set, identity, lambda _: None)
    limits = get_validation_limits(counts, is_tuning=True)
    sample = build_validation_set(counts, training_set, identity, limits)
    state = tune_coefficients(model, sample, len(sample.group_ids))
    model = replace(model, weights=state.weights)
    history = ValidationHistory.from_validation_set(None, 0, sample)
    return apply_validation_scores(
        model, state.holdout_scores, sample, history, coefficient_hessian=state.hessian
    )


def _score_fold(
    model: Model,
    labelled_counts: CountMatrix,
    sample: ValidationSet,
    labeller: PseudoLabeller,
    is_held_out: Array,
    progress: ProgressCallback,
) -> tuple[HoldoutScores, HoldoutScores]:
    """Score a fold as unseen documents, and as documents that are counted under pseudo-labels.

    EM is repeated without the fold's labels, which would otherwise leak through the pseudo-labels.
    """
    terms = labelled_counts.terms
    fold = sample.take_rows(find_nonzero(is_held_out))
    max_documents = max(_FOLD_SAMPLE_SIZE, _FOLD_SAMPLE_SIZE_PER_CLASS * len(model.classes))
    result = labeller.predict_labels(find_nonzero(~is_held_out), progress, max_documents)
    train_counts = subtract_validation_set(labelled_counts, fold)
    pool_counts = build_sample_counts(result.documents, terms, model.classes)
    pseudo_labelled_fold = labeller.assign_labels(
        fold.documents, result.labelled_predictions[is_held_out]
    )
    fold_counts = build_sample_counts(pseudo_labelled_fold, terms, model.classes)
    term_counts = fold.documents.term_counts
    return (
        _score_documents(model, train_counts, [pool_counts], term_counts),
        _score_documents(model, train_counts, [pool_counts, fold_counts], term_counts),
    )


def _score_documents(
    model: Model,
    labelled_counts: CountMatrix,
    pseudo_labelled_counts: list[CountMatrix],
    term_counts: RaggedArray,
) -> HoldoutScores:
    """Score `term_counts` with the weights of `model` and the sum of the count matrices.

    All the matrices must have the same terms and classes.
    """
    # A class whose only document is held out must remain in the model.
    labelled_class_counts = labelled_counts.class_counts.clip(1)
    addends = [labelled_counts, *pseudo_labelled_counts]
    matrix = normalize_count_matrix(
        reduce(add, (addend.matrix.astype(np.int64) for addend in addends))
    )
    pseudo_class_counts = sum(addend.class_counts for addend in pseudo_labelled_counts)
    total_counts = labelled_counts._replace(
        matrix=matrix, class_counts=labelled_class_counts + pseudo_class_counts
    )
    counts, new_term_ids = select_terms(total_counts, compute_lengths(matrix.indptr) > 0)
    term_counts = term_counts.remap_ids(new_term_ids)
    scores = replace(model, counts=counts, prior="data").compute_scores(term_counts)
    return HoldoutScores(
        logits=scores.log_probs,
        document_lengths=scores.document_lengths,
        oov_counts=term_counts.count_oov(),
        class_document_counts=np.tile(labelled_class_counts, (term_counts.row_count, 1)),
    )


def _calibrate_on_folds(
    model: Model,
    sample: ValidationSet,
    scores: HoldoutScores,
    pseudo_labelled_scores: HoldoutScores,
) -> Model:
    """Correct the bias of a tuned model, and fit both calibrators to the out-of-fold scores."""
    if isinstance(model.weights, LinearModel):
        log_prior = compute_log_prior(model.counts.class_counts)
        shift = _fit_bias_shift(scores.logits, sample, log_prior)
        model = replace(model, weights=replace(model.weights, bias=model.weights.bias + shift))
        scores = scores._replace(logits=scores.logits + shift)
        pseudo_labelled_scores = pseudo_labelled_scores._replace(
            logits=pseudo_labelled_scores.logits + shift
        )
    assert model.validation_stats is not None
    hessian = model.validation_stats.coefficient_hessian
    history = ValidationHistory.from_validation_set(None, 0, sample)
    pseudo_label_calibrator = apply_validation_scores(
        model, pseudo_labelled_scores, sample, history
    ).calibrator
    model = apply_validation_scores(model, scores, sample, history, coefficient_hessian=hessian)
    return replace(model, pseudo_label_calibrator=pseudo_label_calibrator)


def _fit_bias_shift(logits: Array, sample: ValidationSet, log_prior: Array) -> Array:
    """Return the multiple of the centred `log_prior` that minimizes the log loss of `logits`.

    Coefficients that were fitted to pseudo-labels overweight the terms relative to the prior.
    """
    centred_log_prior = log_prior - log_prior.mean()
    labels = sample.documents.labels
    weights = sample.sample_weights

    def compute_loss(multiplier: float) -> float:
        shifted_logits = logits + multiplier * centred_log_prior
        loss, _ = search_temperature_grid(
            lambda scale: compute_softmax_and_loss(shifted_logits * scale, labels, weights)[1],
            _INVERSE_TEMPERATURES,
        )
        return loss

    return min(_LOG_PRIOR_MULTIPLIERS, key=compute_loss) * centred_log_prior
