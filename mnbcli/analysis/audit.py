"""The results of a label audit, and their derivation from a `LabelAssessment` for each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, overload

import numpy as np

from mnbcli.features.batch import Batch, RowMetadata
from mnbcli.features.label_sets import create_label_encoder, format_label_cell
from mnbcli.features.labels import LabelList
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.string_array import StringArray
from mnbcli.features.tokenizer import tokenize_documents
from mnbcli.model.document_hashes import DocumentHasher
from mnbcli.model.document_sample import DocumentSample
from mnbcli.utils.arrays import Array, compute_offsets, concatenate_ranges, find_nonzero
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_list, quote_text
lazy from mnbcli.analysis.label_noise import SUSPECT_THRESHOLD, LabelAssessment

_MAX_TERMS_PER_REASON = 4

# (vocabulary, term ids) -> a mask of the terms that may be listed in a reason.
type TermFilter = Callable[[StringArray, Array], Array]


class Finding(NamedTuple):
    """One audited row. The field names are the output columns.

    Attributes:
        id: The row's identifier.
        label: The observed label, or list of labels.
        suggested: The most probable label, or list of labels.
        chance: The posterior probability that `label` is correct.
        reason: The evidence for the suggestion, such as its most discriminative words.
        text: The text of the row.
    """

    id: str
    label: str | LabelList
    suggested: str | LabelList
    chance: float
    reason: str
    text: str


@dataclass(frozen=True)
class Audit(Sequence[Finding]):
    """The result of an audit, which is also the sequence of its findings.

    Attributes:
        document_count: The number of audited documents.
        findings: The reported rows, in ascending order of `chance`.
        suspect_count: The number of rows whose label is more probably incorrect than correct.
        conflict_count: The number of rows whose text also occurs with another label.
        confusable_class_pairs: Two class names and their pairwise ROC AUC, lowest AUC first.
    """

    document_count: int
    findings: list[Finding]
    suspect_count: int
    conflict_count: int
    confusable_class_pairs: list[tuple[str, str, float]]

    def __len__(self) -> int:
        return len(self.findings)

    @overload
    def __getitem__(self, index: int) -> Finding: ...
    @overload
    def __getitem__(self, index: slice) -> list[Finding]: ...
    def __getitem__(self, index: int | slice) -> Any:
        return self.findings[index]


class BatchFindings(NamedTuple):
    """The findings of one batch. Their `id` is empty, because it depends on earlier batches."""

    row_metadata: RowMetadata  # of the rows that have a finding
    findings: list[Finding]
    suspect_count: int
    conflict_count: int


class LabelSuggestions(NamedTuple):
    """The suggested label of every row of a batch, as a categorical column."""

    labels: tuple[str | LabelList, ...]  # the distinct suggestions
    label_indices: Array  # shape (n_rows,): an index into `labels`, or -1 for a skipped row
    probabilities: Array  # shape (n_rows,): that the observed label is correct, or NaN


class _MatchedRows(NamedTuple):
    """The labelled rows of a batch, matched with the documents of the sample."""

    token_ids: RaggedArray  # of every row; the other fields have one entry per labelled row
    rows: Array
    raw_labels: list[str]  # empty for a multi-label model
    content_hashes: Array
    sample_indices: Array


class _LabelChange(NamedTuple):
    """The class indices by which a suggestion differs from the observed labels."""

    added: list[int]
    removed: list[int]


class LabelAuditor:
    """Looks up input rows in an assessment of `sample`, and explains the suggested labels."""

    def __init__(
        self, assessment: LabelAssessment, sample: DocumentSample, select_terms: TermFilter
    ) -> None:
        self.model = assessment.model
        self._assessment = assessment
        # Rows are tokenized again when they are looked up, so the sample's tokens can be freed.
        self._sample = sample._replace(term_counts=DocumentSample.create_empty().term_counts)
        self._observed_labels = self._sample.document_classes
        self._select_terms = select_terms
        self._hasher = DocumentHasher()
        self._fingerprint_order = sample.fingerprints.argsort()
        self._sorted_fingerprints = sample.fingerprints.take(self._fingerprint_order)

    def get_confusable_class_pairs(self) -> list[tuple[str, str, float]]:
        """Return the names and ROC AUC of each confusable pair of classes, lowest AUC first."""
        names = self.model.counts.classes
        return [
            (names[left], names[right], auc)
            for left, right, auc in self._assessment.confusable_class_pairs
        ]

    def suggest_labels(self, batch: Batch) -> LabelSuggestions:
        """Return each row's suggested label, and the probability of its observed label."""
        matched = self._match_rows(batch)
        suggestions = [
            tuple(self._assessment.suggested_labels.get_row_ids(sample_index))
            for sample_index in matched.sample_indices.tolist()
        ]
        index_by_suggestion = {
            suggestion: index for index, suggestion in enumerate(dict.fromkeys(suggestions))
        }
        labels = tuple(self._format_label(suggestion) for suggestion in index_by_suggestion)
        label_indices = np.full(batch.row_count, -1)
        label_indices[matched.rows] = [index_by_suggestion[classes] for classes in suggestions]
        probabilities = np.full(batch.row_count, np.nan)
        probabilities[matched.rows] = self._assessment.probabilities[matched.sample_indices]
        return LabelSuggestions(labels, label_indices, probabilities)

    def audit_batch(self, batch: Batch, include_all_rows: bool) -> BatchFindings:
        """Return findings for suspect rows, and for conflicting rows with a different suggestion.

        If `include_all_rows` is true, every labelled row has a finding.
        """
        assessment = self._assessment
        matched = self._match_rows(batch)
        is_suspect = assessment.probabilities.take(matched.sample_indices) < SUSPECT_THRESHOLD
        # The sample is sorted by content hash, and has one entry per distinct text and label.
        same_text_starts = self._sample.content_hashes.searchsorted(matched.content_hashes)
        same_text_stops = self._sample.content_hashes.searchsorted(matched.content_hashes, "right")
        has_tokens = matched.token_ids.lengths.take(matched.rows) > 0
        has_conflict = (same_text_stops - same_text_starts > 1) & has_tokens

        reported = [
            index
            for index in find_nonzero(is_suspect | has_conflict | include_all_rows).tolist()
            if is_suspect[index]
            or include_all_rows
            or self._is_changed(matched.sample_indices[index])
        ]
        reported_rows = matched.rows[reported]
        sample_indices = matched.sample_indices[reported]
        explanations = self._explain_changes(
            matched.token_ids.take_rows(reported_rows), sample_indices
        )

        findings = []
        for index, sample_index, explanation in zip(
            reported, sample_indices.tolist(), explanations, strict=True
        ):
            reasons = []
            if assessment.is_singleton[sample_index]:
                reasons.append("no other document has this label")
            if has_conflict[index]:
                same_text_indices = range(same_text_starts[index], same_text_stops[index])
                reasons.append(self._describe_conflict(sample_index, same_text_indices))
            if self.model.is_multi_label:
                label = self._format_label(self._observed_labels.get_row_ids(sample_index))
            else:
                label = matched.raw_labels[index]
            finding = Finding(
                id="",
                label=label,
                suggested=self._format_label(assessment.suggested_labels.get_row_ids(sample_index)),
                chance=float(assessment.probabilities[sample_index]),
                reason="; ".join(reasons + explanation),
                text=batch.get_text(matched.rows[index]),
            )
            findings.append(finding)
        row_metadata = batch.get_row_metadata(reported_rows, include_excerpts=False)
        return BatchFindings(row_metadata, findings, int(is_suspect.sum()), int(has_conflict.sum()))

    def _match_rows(self, batch: Batch) -> _MatchedRows:
        """Find each labelled row in the sample by its fingerprint, and raise if one is absent."""
        model = self.model
        token_ids = tokenize_documents(
            batch.documents, model.tokenizer_config, model.vocabulary.lookup_ids
        )
        label_encoder = create_label_encoder(model.label_config)
        rows, label_ids = label_encoder.encode_labels(
            batch.mask_labels(batch.find_blank_rows(token_ids))
        )
        content_hashes = self._hasher.compute_content_hashes(
            token_ids.take_rows(rows), model.counts.terms
        )
        fingerprints = content_hashes + label_encoder.get_hashes(label_ids)
        sorted_indices = self._sorted_fingerprints.searchsorted(fingerprints)
        sample_indices = self._fingerprint_order.take(sorted_indices, mode="clip")
        if (self._sample.fingerprints.take(sample_indices) != fingerprints).any():
            raise MnbError("The input changed while it was read.", "Run the audit again.")
        raw_labels = []
        if not model.is_multi_label:
            raw_labels = [label_encoder.raw_labels[label_id] for label_id in label_ids.tolist()]
        return _MatchedRows(token_ids, rows, raw_labels, content_hashes, sample_indices)

    def _get_change(self, sample_index: int) -> _LabelChange:
        observed = self._observed_labels.get_row_ids(sample_index)
        suggested = self._assessment.suggested_labels.get_row_ids(sample_index)
        return _LabelChange(
            added=[class_index for class_index in suggested if class_index not in observed],
            removed=[class_index for class_index in observed if class_index not in suggested],
        )

    def _is_changed(self, sample_index: int) -> bool:
        change = self._get_change(sample_index)
        return bool(change.added or change.removed)

    def _format_label(self, class_indices: Sequence[int]) -> str | LabelList:
        names = LabelList(sorted(self.model.counts.classes[index] for index in class_indices))
        return names if self.model.is_multi_label else names[0]

    def _describe_conflict(self, sample_index: int, same_text_indices: range) -> str:
        other_labels = [
            format_label_cell(self._format_label(self._observed_labels.get_row_ids(other_index)))
            for other_index in same_text_indices
            if other_index != sample_index
        ]
        return f"the same text is also {format_list(other_labels, 3)}"

    def _explain_changes(self, documents: RaggedArray, sample_indices: Array) -> list[list[str]]:
        """Return, per document, how the suggestion differs from its label, and the evidence."""
        is_multi_label = self.model.is_multi_label
        names = self.model.counts.classes
        changes = [self._get_change(sample_index) for sample_index in sample_indices.tolist()]
        additions = [
            (row, class_index) for row, change in enumerate(changes) for class_index in change.added
        ]
        rows, added_classes = np.array(additions, np.intp).reshape(-1, 2).T
        if is_multi_label:
            # The weights have no column for the pseudo-class at index 0.
            weight_columns = added_classes[:, None] - 1
        else:
            observed_classes = self._sample.labels[sample_indices[rows]]
            weight_columns = np.column_stack([added_classes, observed_classes])
        top_terms = self._list_top_terms(documents.take_rows(rows), weight_columns)

        explanations: list[list[str]] = [[] for _ in changes]
        for (row, class_index), terms in zip(additions, top_terms, strict=True):
            name = quote_text(names[class_index])
            if is_multi_label:
                explanations[row].append(f"{name} is missing: {terms}".removesuffix(": "))
            elif terms:
                explanations[row].append(f"{name} words: {terms}")
        if is_multi_label:
            for explanation, change in zip(explanations, changes, strict=True):
                for class_index in change.removed:
                    explanation.append(f"{quote_text(names[class_index])} is one too many")
        return explanations

    def _list_top_terms(self, documents: RaggedArray, weight_columns: Array) -> list[str]:
        """Return, per document, the terms with the largest positive log-odds contributions.

        `weight_columns` has shape (n_documents, 1) or (n_documents, 2). A contribution is the
        weight in the first column, minus the weight in the second if there is one.
        """
        vocabulary = self.model.counts.terms
        documents = documents.filter_entries(self._select_terms(vocabulary, documents.ids))
        weights = self.model.scorer.get_term_weights(
            documents.ids, weight_columns.repeat(documents.lengths, axis=0)
        )
        contributions = weights[:, 0] - weights[:, 1:].sum(axis=1)
        documents = documents._replace(counts=contributions).filter_entries(contributions > 0)
        order = np.lexsort((documents.ids, -documents.values, documents.get_row_indices()))
        term_counts = documents.lengths.clip(max=_MAX_TERMS_PER_REASON)
        top_term_ids = documents.ids[order[concatenate_ranges(documents.offsets[:-1], term_counts)]]
        terms = vocabulary.take_strings(top_term_ids).to_list()
        offsets = compute_offsets(term_counts).tolist()
        return [", ".join(terms[start:stop]) for start, stop in pairwise(offsets)]
