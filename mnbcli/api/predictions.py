"""The result types of `predict`."""

from collections.abc import Sequence
from typing import Any, NamedTuple, overload

from mnbcli.model.decision import STATUS_NAMES, BatchPredictions
from mnbcli.utils.arrays import Array


class Prediction(NamedTuple):
    """The prediction for one text.

    Attributes
    ----------
    label : str or None
        The predicted class. It is None unless `status` is "ok".
    confidence : float
        The calibrated probability that the prediction is correct.
    status : str
        "ok", "unsure", "no_evidence" or "error".
    log_probs : dict of str to float
        The uncalibrated log-probability of each class.
    """

    label: str | None
    confidence: float
    status: str
    log_probs: dict[str, float]

    @property
    def labels(self) -> list[str]:
        """A list of `label`, or an empty list if that is None."""
        return [] if self.label is None else [self.label]


class MultiLabelPrediction(NamedTuple):
    """The prediction of a multi-label model for one text.

    Attributes
    ----------
    labels : list of str
        The predicted labels.
    confidence, status, log_probs
        See `Prediction`.
    chances : dict of str to float
        The calibrated probability of each predicted label.
    """

    labels: list[str]
    confidence: float
    status: str
    log_probs: dict[str, float]
    chances: dict[str, float]

    @property
    def label(self) -> str | None:
        """The first of `labels`, or None if there are none."""
        return self.labels[0] if self.labels else None


class Predictions(Sequence[Prediction | MultiLabelPrediction]):
    """A sequence with one prediction per text. For many texts, the attributes are faster.

    Attributes
    ----------
    classes : tuple of str
        The model's classes, in the order of the columns of `log_probs` and `chances`.
    ids : list of str or None
        The id of each text, if the texts were read from files.
    labels : list
        The label of each text, or None. With a multi-label model, each element is a list.
    statuses : list of str
        The status of each text.
    confidences : ndarray of shape (n_texts,)
        The confidence of each prediction.
    log_probs : ndarray of shape (n_texts, n_classes)
        The uncalibrated log-probabilities.
    chances : ndarray of shape (n_texts, n_classes)
        The calibrated probabilities.
    """

    def __init__(
        self, classes: tuple[str, ...], predictions: BatchPredictions, ids: list[str] | None
    ) -> None:
        self.classes = classes
        self.ids = ids
        self._multi_label = predictions.is_multi_label
        categories, category_indices = predictions.decode_labels(classes)
        label_by_index = [*categories, None]  # the index -1 means no label
        self._labels: list[Any] = list(map(label_by_index.__getitem__, category_indices.tolist()))
        if self._multi_label:
            self._labels = list(map(list, self._labels))
        self.labels: list[str | None] | list[list[str]] = self._labels
        self.statuses: list[str] = list(
            map(STATUS_NAMES.__getitem__, predictions.statuses.tolist())
        )
        self.confidences: Array = predictions.confidences
        self.log_probs: Array = predictions.log_probs
        self.chances: Array = predictions.probabilities

    def __len__(self) -> int:
        return len(self.labels)

    @overload
    def __getitem__(self, index: int) -> Prediction | MultiLabelPrediction: ...
    @overload
    def __getitem__(self, index: slice) -> list[Prediction | MultiLabelPrediction]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        log_probs = dict(zip(self.classes, self.log_probs[index].tolist(), strict=True))
        confidence = float(self.confidences[index])
        status = self.statuses[index]
        if not self._multi_label:
            return Prediction(self._labels[index], confidence, status, log_probs)
        labels = self._labels[index]
        probabilities = dict(zip(self.classes, self.chances[index].tolist(), strict=True))
        return MultiLabelPrediction(
            labels=labels,
            confidence=confidence,
            status=status,
            log_probs=log_probs,
            chances={label: probabilities[label] for label in labels},
        )

    def __repr__(self) -> str:
        return f"<Predictions for {len(self):,} texts>"
