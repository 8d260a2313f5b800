"""The exact additive decomposition of a document's scores into an intercept and term contributions.

The model is linear, so a term's contribution to a class is count · weight · length scale.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mnbcli.features.token_types import is_derived_term
from mnbcli.features.tokenizer import Documents, apply_binarization, extract_term_ids
from mnbcli.features.vocabulary import Vocabulary
from mnbcli.kernels.posterior import TIE_TOLERANCE
from mnbcli.model.decision import STATUS_NAMES, STATUS_OK
from mnbcli.model.model import Model
from mnbcli.utils.arrays import Array, find_nonzero

_MAX_CHUNK_ELEMENTS = 2**15  # terms × classes


class TermContribution(NamedTuple):
    """One in-vocabulary term of a document.

    Attributes:
        word: The term, which may be an n-gram.
        count: Its count in the document.
        contributions: Its additive contribution to the logit of each explained class.
    """

    word: str
    count: int  # type: ignore[assignment]  # a public field name that shadows tuple.count
    contributions: dict[str, float]


@dataclass(frozen=True, eq=False)
class ContributionTable(Sequence[TermContribution]):
    """Term contributions stored by column. The row objects are created on first access."""

    term_ids: Array  # (n_terms,): in the model's vocabulary
    terms: list[str]
    counts: Array  # (n_terms,)
    classes: Sequence[str]
    contributions: Array  # (n_terms, len(classes))

    def __len__(self) -> int:
        return len(self.term_ids)

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    @cached_property
    def _rows(self) -> list[TermContribution]:
        columns = zip(self.terms, self.counts.tolist(), self.contributions.tolist(), strict=True)
        return [
            TermContribution(term, count, dict(zip(self.classes, contributions, strict=True)))
            for term, count, contributions in columns
        ]


class LabelDecision(NamedTuple):
    """The decision on one label of a multi-label model.

    Attributes:
        chance: The calibrated probability of the label.
        threshold: The probability at or above which the label is predicted.
    """

    chance: float
    threshold: float


class Explanation(NamedTuple):
    """A prediction, decomposed by term.

    `log_probs` is the log-softmax of `base` plus the contributions of `words`. For a multi-label
    model, that sum is the log odds of each label.

    Attributes:
        label: The predicted class, or None if there is no prediction.
        confidence: The calibrated probability of the top class.
        status: The prediction status, such as "ok" or "unsure".
        log_probs: The uncalibrated log posterior probability of each class.
        runner_up: The class that `label` is compared with. None if multi-label or unpredicted.
        base: The intercept of each class, which for Naive Bayes is its log prior.
        words: The in-vocabulary terms, in descending order of `pull` if there is a prediction.
        unknown_words: The out-of-vocabulary terms, sorted.
        log_likelihoods: log P(x | y) of each class. None for a tuned or multi-label model.
        log_coefficient: The log multinomial coefficient that `log_likelihoods` includes.
        labels: The predicted labels. None for a single-label model.
        verdicts: The decision on each explained label. None for a single-label model.
    """

    label: str | None
    confidence: float
    status: str
    log_probs: dict[str, float]
    runner_up: str | None
    base: dict[str, float]
    words: Sequence[TermContribution]
    unknown_words: list[str]
    log_likelihoods: dict[str, float] | None
    log_coefficient: float | None
    labels: list[str] | None = None
    verdicts: dict[str, LabelDecision] | None = None

    def pull(self, word: TermContribution, label: str | None = None) -> float:
        """Return the contribution of `word` to the log odds of the prediction over the runner-up.

        For a multi-label model, return its contribution to the log odds of `label`, which defaults
        to the first explained label.
        """
        if self.verdicts:
            if label is None:
                label = next(iter(self.verdicts))
            return word.contributions[label]
        if self.label is None or self.runner_up is None:
            return 0.0
        return word.contributions[self.label] - word.contributions[self.runner_up]


def explain_documents(
    model: Model, documents: Documents, against: int | None = None
) -> Iterator[Explanation]:
    """Yield the explanation of each of `documents`.

    `against` is the index of the class to compare with instead of the runner-up, or for a
    multi-label model the label to explain instead of the predicted ones. Only those classes have
    contributions; `iter_all_class_contributions` computes the others.
    """
    # A separate vocabulary preserves the strings of the out-of-vocabulary terms.
    batch_vocabulary = Vocabulary()
    token_ids = extract_term_ids(
        model.drop_unused_headers(documents), model.tokenizer_config, batch_vocabulary.add_terms
    )
    term_counts = apply_binarization(token_ids, model.tokenizer_config).sum_duplicates()
    batch_terms = np.array(batch_vocabulary.terms.to_list(), object)
    model_term_ids = model.vocabulary.lookup_ids(batch_vocabulary.terms)
    intercepts = model.to_class_dict(model.scorer.scoring_function.intercept)
    predictions = model.predict_batch(token_ids.remap_ids(model_term_ids))
    predicted_sets = predictions.get_label_sets()

    for row in range(term_counts.row_count):
        document = term_counts.slice_rows(row, row + 1)
        term_ids = model_term_ids.take(document.ids)
        known_entries = find_nonzero(term_ids >= 0)
        known_entries = known_entries.take(term_ids.take(known_entries).argsort())
        counts = document.values.take(known_entries)
        oov_terms = batch_terms[document.ids[term_ids < 0]].tolist()

        has_prediction = predictions.statuses[row] == STATUS_OK
        top_class = int(predictions.top_classes[row])
        predicted_classes = predicted_sets.get_row_ids(row)
        class_indices = _select_explained_classes(
            model, predictions.log_probs[row], top_class, predicted_classes, against
        )
        class_names = [model.classes[index] for index in class_indices]
        contributions, class_totals = _compute_contributions(
            model, term_ids.take(known_entries), counts, class_indices
        )
        log_likelihoods = None
        log_coefficient = None
        if not (model.weights.is_tuned or model.is_multi_label):
            log_coefficient = compute_log_multinomial_coefficient(counts.tolist())
            log_likelihoods = model.to_class_dict(class_totals + log_coefficient)

        if has_prediction:
            order = _rank_terms(contributions, model.is_multi_label)
            known_entries = known_entries[order]
            counts = counts[order]
            contributions = contributions[order]
        explanation = Explanation(
            label=model.classes[top_class] if has_prediction else None,
            confidence=float(predictions.confidences[row]),
            status=STATUS_NAMES[predictions.statuses[row]],
            log_probs=model.to_class_dict(predictions.log_probs[row]),
            runner_up=class_names[1] if has_prediction and not model.is_multi_label else None,
            base=intercepts.copy(),
            words=ContributionTable(
                term_ids=term_ids[known_entries],
                terms=batch_terms[document.ids[known_entries]].tolist(),
                counts=counts,
                classes=class_names,
                contributions=contributions,
            ),
            unknown_words=sorted(term for term in oov_terms if not is_derived_term(term)),
            log_likelihoods=log_likelihoods,
            log_coefficient=log_coefficient,
        )
        if model.multi_label_calibrator is not None:
            thresholds = model.multi_label_calibrator.thresholds
            decisions = {
                model.classes[index]: LabelDecision(
                    float(predictions.probabilities[row, index]), float(thresholds[index])
                )
                for index in class_indices
            }
            explanation = explanation._replace(
                label=explanation.label if predicted_classes else None,
                labels=[model.classes[index] for index in predicted_classes],
                verdicts=decisions if has_prediction else {},
            )
        yield explanation


def _select_explained_classes(
    model: Model,
    log_probs: Array,
    top_class: int,
    predicted_classes: list[int],
    against: int | None,
) -> list[int]:
    """Return the indices of the labels to explain, or of the top class and its alternative."""
    if model.is_multi_label:
        if against is not None:
            return [against]
        return predicted_classes or [top_class]
    if against is None or against == top_class:
        return [top_class, _find_runner_up(log_probs, top_class)]
    return [top_class, against]


def _find_runner_up(log_probs: Array, top_class: int) -> int:
    """Return the most probable class other than `top_class`, or the first of those in a tie."""
    candidates = np.delete(np.arange(len(log_probs)), top_class)
    is_maximum = log_probs[candidates] >= log_probs[candidates].max() - TIE_TOLERANCE
    return int(candidates[is_maximum.argmax()])


def _compute_contributions(
    model: Model, term_ids: Array, counts: Array, class_indices: list[int]
) -> tuple[Array, Array]:
    """Return the (n_terms, len(class_indices)) contributions, and the total of every class."""
    class_totals = np.zeros(len(model.classes))
    selected_chunks = [np.zeros((0, len(class_indices)))]
    for chunk in _iter_contribution_chunks(model, term_ids, counts):
        with np.errstate(invalid="ignore"):
            class_totals += chunk.sum(axis=0)
        selected_chunks.append(chunk[:, class_indices])
    return np.concatenate(selected_chunks), class_totals


def _rank_terms(contributions: Array, is_multi_label: bool) -> Array:
    """Return the term indices by descending contribution to the log odds of the first class."""
    reference = 0 if is_multi_label else contributions[:, 1]
    return (reference - contributions[:, 0]).argsort(kind="stable")


def iter_all_class_contributions(
    model: Model, explanation: Explanation
) -> Iterator[ContributionTable]:
    """Yield the terms of `explanation` with contributions to all classes, in bounded chunks."""
    table = explanation.words
    assert isinstance(table, ContributionTable)
    start = 0
    for chunk in _iter_contribution_chunks(model, table.term_ids, table.counts):
        rows = slice(start, start + len(chunk))
        yield ContributionTable(
            term_ids=table.term_ids[rows],
            terms=table.terms[rows],
            counts=table.counts[rows],
            classes=model.classes,
            contributions=chunk,
        )
        start += len(chunk)


def _iter_contribution_chunks(model: Model, term_ids: Array, counts: Array) -> Iterator[Array]:
    """Yield the contributions of one document's terms, as (chunk size, n_classes) arrays."""
    length_scale = model.scorer.scoring_function.compute_length_scale(counts.sum(keepdims=True))
    scaled_counts = counts * length_scale
    chunk_size = max(1, _MAX_CHUNK_ELEMENTS // len(model.classes))
    for start in range(0, len(term_ids), chunk_size):
        rows = slice(start, start + chunk_size)
        yield model.scorer.get_term_weights(term_ids[rows]) * scaled_counts[rows, None]


def compute_log_multinomial_coefficient(counts: list[int]) -> float:
    """Return log(N! / ∏ xᵢ!), where the xᵢ are `counts` and N is their sum."""
    return math.lgamma(sum(counts) + 1) - math.fsum(math.lgamma(count + 1) for count in counts)
