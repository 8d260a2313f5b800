"""The interface of the training steps that differ between multiclass and multi-label models."""

from typing import Protocol

from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.linear import LinearModel
from mnbcli.model.model import Model
from mnbcli.training.alpha_search import AlphaSearchConfig, NaiveBayesEvaluator
from mnbcli.training.bottom_k_sample import SampleLimits
from mnbcli.training.leave_one_out import HoldoutScores
from mnbcli.training.validation_history import ValidationHistory
from mnbcli.training.validation_set import ValidationSet
from mnbcli.utils.arrays import Array
lazy from mnbcli.training import multiclass_trainer, multilabel_trainer
lazy from mnbcli.training.adagrad import FitState, RefitFunction


class Trainer(Protocol):
    """A protocol that the modules `multiclass_trainer` and `multilabel_trainer` implement.

    `token_types` has shape (n_terms,). `min_count` is the vocabulary's frequency threshold, which
    is applied again after a document is subtracted from the counts.
    """

    ALPHA_SEARCH: AlphaSearchConfig
    # Whether term weights need k-fold cross-validation instead of progressive validation. The
    # latter scores each document just before training on it, so it allows only one epoch.
    REQUIRES_CROSS_VALIDATION: bool

    def get_validation_limits(self, counts: CountMatrix, is_tuning: bool) -> SampleLimits:
        """Return the size limits of the validation set."""

    def build_naive_bayes_evaluator(
        self, model: Model, sample: ValidationSet, min_count: int
    ) -> NaiveBayesEvaluator:
        """Return functions that evaluate untuned Naive Bayes on `sample` by leave-one-out."""

    def fit_coefficients(
        self,
        model: Model,
        sample: ValidationSet,
        token_types: Array,
        min_count: int,
        max_documents: int,
    ) -> FitState:
        """Fit the coefficients to at most the first `max_documents`, and score all of `sample`."""

    def prepare_refit(
        self, model: Model, weights: LinearModel, sample: ValidationSet, token_types: Array
    ) -> tuple[FitState, RefitFunction]:
        """Score `sample` with `weights`, and also return a function that refits them to it."""

    def calibrate_model(
        self,
        model: Model,
        scores: HoldoutScores,
        sample: ValidationSet,
        history: ValidationHistory,
        /,
    ) -> Model:
        """Return `model` with the calibrator, estimate and validation statistics of `scores`."""


def get_trainer(model: Model) -> Trainer:
    """Return the module that trains `model`."""
    return multilabel_trainer if model.is_multi_label else multiclass_trainer
