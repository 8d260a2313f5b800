"""A scikit-learn estimator for raw text. No other module requires scikit-learn."""

from collections.abc import Sequence, Set
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from mnbcli import api
from mnbcli.api.corpus import parse_column_argument
from mnbcli.api.inputs import create_context, prepare_labelled_input
from mnbcli.api.table_input import ObjectTable, extract_rows
from mnbcli.features.label_sets import parse_label_cell
from mnbcli.features.labels import LabelCell, LabelConfig, LabelList, get_class_indices
from mnbcli.io.blocks import MAX_BLOCK_ROWS
from mnbcli.model.multilabel.calibrator import apply_label_thresholds
from mnbcli.utils.arrays import Array
from mnbcli.utils.errors import UsageError
from mnbcli.workflows.update import UpdateOptions, update_model
lazy from mnbcli.model.serialization.legacy_pickles import migrate_estimator_state

# A class name, or the class names of a multi-label document. Pending labels are pickled, so they
# have built-in types only.
type _PendingLabel = str | tuple[str, ...]


class InvalidTargetError(UsageError, ValueError):
    """Invalid training input, for which scikit-learn expects a ValueError."""


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A Naive Bayes classifier of raw text, which needs no vectorizer.

    `X` is a sequence of texts, an `mnbcli.Corpus`, or a table if columns are named. `y` has one
    label per document. A multi-label `y` is a binary indicator matrix, or has a list of labels per
    document. Predictions have the same form as `y`.

    Each parameter has the meaning that it has in `mnbcli.train`.

    Args:
        alpha: The smoothing pseudo-count, or "auto" to select it by leave-one-out validation.
        prior: The class prior: "data", "uniform", or a dict from label to probability.
        tune: Whether to fit a linear model over the counts, which is slower to train and usually
            more accurate.
        ngrams: The maximum number of words in an n-gram. None means 1, or 2 with `tune`.
        binary: Whether to count a word at most once per document. None means only with `tune`.
        stop_words: The words to ignore.
        min_count: The minimum total count of a word in the vocabulary.
        max_words: The maximum size of the vocabulary, or None for no limit.
        keep_markup: Whether to tokenize HTML as it is, instead of only its visible text.
        multi_label: Whether to treat `y` as multi-label in any case, so that a string in `y` may
            hold delimited labels. An indicator matrix or a list per document implies it.
        text_column: The name or names of the columns of `X` that hold text.
        feature_column: The name or names of the columns of `X` that hold categories or numbers.
        jobs: The maximum number of processes. None selects it automatically, and 1 never forks.

    Attributes:
        classes_: The sorted labels, in the type that `y` had. For an indicator matrix, they are
            its column indices.
        model_: The fitted `mnbcli.Model`. It is None until `partial_fit` has received two distinct
            labels or label sets.
    """

    def __init__(
        self,
        *,
        alpha: Any = "auto",
        prior: Any = "data",
        tune: bool = False,
        ngrams: int | None = None,
        binary: bool | None = None,
        stop_words: Sequence[str] = (),
        min_count: int = 1,
        max_words: int | None = None,
        keep_markup: bool = False,
        multi_label: bool = False,
        text_column: Any = (),
        feature_column: Any = (),
        jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.prior = prior
        self.tune = tune
        self.ngrams = ngrams
        self.binary = binary
        self.stop_words = stop_words
        self.min_count = min_count
        self.max_words = max_words
        self.keep_markup = keep_markup
        self.multi_label = multi_label
        self.text_column = text_column
        self.feature_column = feature_column
        self.jobs = jobs

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickle of any version. Renaming an attribute requires a migration."""
        super().__setstate__(migrate_estimator_state(state))

    def fit(self, X: Any, y: Any = None, unlabelled: Any = None) -> Self:
        """Train a new model, which is semi-supervised if `unlabelled` documents are passed.

        `y` may be omitted if `X` is a labelled `mnbcli.Corpus`.
        """
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._add_pending_documents(X, y, classes=None)
        if len(self.classes_) < 2 and not self._has_multi_label_target:
            del self.model_, self.classes_
            raise InvalidTargetError("`y` must have at least 2 classes, got one class.")
        return self._fit_pending_documents(unlabelled)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Add documents to the model. The resulting counts equal those of a single `fit`.

        Any call may introduce new classes, so `classes`, which extends `classes_`, is optional.
        """
        self._add_pending_documents(X, y, classes)
        # A model needs two distinct labels or label sets. Until then, the documents stay pending.
        if self.model_ is None and len({label for _, label in self._pending_documents}) < 2:
            return self
        return self._fit_pending_documents(unlabelled=None)

    def predict_proba(self, X: Any) -> Array:
        """Return the calibrated probabilities, with shape (n_documents, n_classes).

        Each row sums to 1, unless the target is multi-label.
        """
        check_is_fitted(self)
        documents = self._parse_documents(X)
        class_names = self._get_class_names()
        probabilities = np.zeros((len(documents), len(class_names)))
        if self.model_ is None:
            # All pending documents have the same labels, which are therefore predicted.
            _, pending_label = self._pending_documents[0]
            label_config = LabelConfig(is_exact=True, is_multi_label=self._has_multi_label_target)
            labels = parse_label_cell(_to_label_cell(pending_label), label_config) or []
            probabilities[:, [name in labels for name in class_names]] = 1
            return probabilities
        model_probabilities = api.predict(self.model_, documents, jobs=self.jobs).chances
        if not self._has_multi_label_target:
            # At low coverage, a row sums to less than 1. The remainder is distributed uniformly.
            remainder = (1 - model_probabilities.sum(axis=1, keepdims=True)).clip(0)
            model_probabilities = model_probabilities + remainder / model_probabilities.shape[1]
        probabilities[:, self._get_model_class_indices()] = model_probabilities
        return probabilities

    def predict_log_proba(self, X: Any) -> Array:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> Any:
        """Return a prediction for every document, in the form that `y` had.

        A document without an in-vocabulary word is classified by the prior.
        """
        probabilities = self.predict_proba(X)
        if not self._has_multi_label_target:
            return self.classes_[probabilities.argmax(axis=1)]
        label_mask = self._predict_label_mask(probabilities)
        if self._indicator_dtype is not None:
            return label_mask.astype(self._indicator_dtype)
        rankings = (-probabilities).argsort(axis=1, kind="stable")
        return [
            self.classes_[ranking[row_mask[ranking]]].tolist()
            for row_mask, ranking in zip(label_mask, rankings, strict=True)
        ]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. A multi-label prediction is correct if the whole set matches."""
        if not self._has_multi_label_target or self._indicator_dtype is not None:
            return super().score(X, y, sample_weight)
        pairs = zip(self.predict(X), _parse_target(y, multi_label=True).label_sets, strict=True)
        is_correct = [set(predicted) == set(expected) for predicted, expected in pairs]
        return float(np.average(is_correct, weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        """Declare one-dimensional string input and multi-label support."""
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = True
        return tags

    def _add_pending_documents(self, X: Any, y: Any, classes: Any) -> None:
        """Validate `X` and `y`, append them to the pending documents, and extend `classes_`."""
        if y is None and isinstance(X, api.Corpus):
            y = X.labels
        if y is None:
            # scikit-learn's estimator checks match this wording.
            raise InvalidTargetError(
                "TextClassifier requires y to be passed, but the target y is None."
            )
        documents = self._parse_documents(X)
        target = _parse_target(y, self.multi_label)
        if len(documents) != len(target.label_sets) or not documents:
            raise InvalidTargetError(
                "`X` and `y` must have the same nonzero length, "
                f"got {len(documents):,} and {len(target.label_sets):,}."
            )
        if not hasattr(self, "classes_"):
            self.model_: api.Model | None = None
            self.classes_ = target.classes
            self._pending_documents: list[tuple[Any, _PendingLabel]] = []
            self._indicator_dtype = target.indicator_dtype
            self._has_multi_label_target = target.is_multi_label
        if target.is_multi_label != self._has_multi_label_target:
            expected_form = "multi-label" if self._has_multi_label_target else "single-label"
            raise InvalidTargetError(f"`y` must be {expected_form}, as in the previous calls.")
        self._add_classes(target.classes)
        if classes is not None:
            self._add_classes(classes)
        pending_labels = (
            tuple(map(_to_class_name, labels)) if target.is_multi_label else _to_class_name(*labels)
            for labels in target.label_sets
        )
        self._pending_documents += zip(documents, pending_labels, strict=True)

    def _add_classes(self, classes: Any) -> None:
        """Merge `classes` into `classes_`, ignoring the dtype of an empty array."""
        if not len(classes):
            return
        if len(self.classes_):
            self.classes_ = np.union1d(self.classes_, classes)
        else:
            self.classes_ = np.unique(classes)

    def _fit_pending_documents(self, unlabelled: Any) -> Self:
        """Train or update `model_` on the pending documents, and clear them."""
        documents, labels = zip(*self._pending_documents, strict=True)
        self._pending_documents = []
        labels = tuple(map(_to_label_cell, labels))
        try:
            if self.model_ is None:
                options = self.get_params() | {"multi_label": self._has_multi_label_target}
                self.model_ = api.train(
                    documents, labels, exact_labels=True, unlabelled=unlabelled, **options
                )
            else:
                _, iter_blocks = prepare_labelled_input(self.model_, documents, labels)
                self.model_ = update_model(
                    self.model_,
                    iter_blocks(MAX_BLOCK_ROWS),
                    create_context(self.jobs),
                    UpdateOptions(should_skip_known_documents=False),
                )
        except api.MnbError as error:
            if self.model_ is None:
                del self.model_, self.classes_
            raise InvalidTargetError(*error.template_parts) from None
        return self

    def _predict_label_mask(self, probabilities: Array) -> Array:
        """Apply the model's multi-label thresholds to (n_documents, n_classes) `probabilities`."""
        thresholds = np.ones(len(self.classes_))
        fallback_labels = np.zeros(0, np.intp)
        if self.model_ and self.model_.multi_label_calibrator:
            class_indices = self._get_model_class_indices()
            thresholds[class_indices] = self.model_.multi_label_calibrator.thresholds
            if not self.model_.counts.empty_label_set_count:
                fallback_labels = class_indices
        return apply_label_thresholds(probabilities, thresholds, fallback_labels)

    def _parse_documents(self, X: Any) -> list[Any]:
        """Return the texts in `X` or, if columns are named, each of its rows as a dict."""
        if isinstance(X, api.Corpus):
            return X.texts
        has_named_columns = any(map(parse_column_argument, (self.text_column, self.feature_column)))
        if has_named_columns and (frame := ObjectTable.from_data(X)):
            return [dict(zip(frame.names, row, strict=True)) for row in frame.cells]
        return list(extract_rows("X", X, 1))

    def _get_class_names(self) -> list[str]:
        """Return the name that each of `classes_` has in the model."""
        return list(map(_to_class_name, self.classes_.tolist()))

    def _get_model_class_indices(self) -> Array:
        """Return the index in `classes_` of each of the model's classes."""
        assert self.model_ is not None
        return get_class_indices(self.model_.classes, self._get_class_names())


class _Target(NamedTuple):
    """A parsed `y`."""

    label_sets: list[list[Any]]  # the labels of each document
    classes: Array  # the sorted distinct labels
    is_multi_label: bool
    indicator_dtype: Any = None  # the dtype of `y` if it is an indicator matrix


def _parse_target(y: Any, multi_label: bool) -> _Target:
    """Parse `y`. With `multi_label`, it is multi-label even if it has one value per document."""
    if hasattr(y, "toarray"):
        y = y.toarray()
    rows = np.asarray(y) if hasattr(y, "shape") or hasattr(y, "__array__") else list(y)
    is_nested = any(isinstance(row, list | tuple | Set | np.ndarray) for row in rows)
    if is_nested and _is_indicator_matrix(rows):
        matrix = np.asarray(rows)
        return _Target(
            label_sets=[row.nonzero()[0].tolist() for row in matrix],
            classes=np.arange(matrix.shape[1]),
            is_multi_label=True,
            indicator_dtype=matrix.dtype,
        )
    is_column_vector = getattr(rows, "shape", ())[1:] == (1,)
    if multi_label or (is_nested and not is_column_vector):
        label_sets = list(map(_parse_label_set, rows))
        classes = np.unique([label for labels in label_sets for label in labels])
        return _Target(label_sets, classes, is_multi_label=True)
    y_1d = column_or_1d(rows, warn=True)
    check_classification_targets(y_1d.tolist() if y_1d.dtype == object else y_1d)
    return _Target([[label] for label in y_1d.tolist()], np.unique(y_1d), is_multi_label=False)


def _is_indicator_matrix(rows: Any) -> bool:
    """Return whether `rows` has two or more columns and only 0 and 1, as scikit-learn requires."""
    if any(isinstance(row, Set | str) or np.ndim(row) != 1 for row in rows):
        return False
    widths = set(map(len, rows))
    return len(widths) == 1 and min(widths) > 1 and set(np.asarray(rows).ravel().tolist()) <= {0, 1}


def _parse_label_set(row: Any) -> list[Any]:
    """Return the labels in a row of a multi-label `y`: a delimited string, collection or scalar."""
    if isinstance(row, str):
        return parse_label_cell(row, LabelConfig(is_exact=True, is_multi_label=True)) or []
    return np.array(list(row) if isinstance(row, Set) else row).ravel().tolist()


def _to_class_name(label: Any) -> str:
    """Return the name of `label` in the model.

    The model strips whitespace from labels and treats "" as unlabelled, so such names are quoted.
    """
    name = str(label).removesuffix(".0") if isinstance(label, float) else str(label)
    return name if name and name == name.strip() else repr(name)


def _to_label_cell(label: _PendingLabel) -> LabelCell:
    return label if isinstance(label, str) else LabelList(label)
