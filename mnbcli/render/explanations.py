"""The machine-readable records of `explain`."""

from collections.abc import Iterator, Sequence
from json.encoder import encode_basestring
from typing import Any

import numpy as np

from mnbcli.analysis.explanation import ContributionTable, Explanation, iter_all_class_contributions
from mnbcli.features.batch import Batch
from mnbcli.io.record_formatter import (
    ROW_NUMBER_PLACEHOLDER,
    VALUE_PLACEHOLDER,
    RecordFormatter,
    RecordTemplate,
    encode_utf8,
)
from mnbcli.io.string_columns import NumberFormat, StringColumn, join_records
from mnbcli.model.model import Model

EXPLANATION_COLUMNS = ("id", "label", "confidence", "status", "runner_up", "word", "count", "pull")
_EMPTY_TERM_CELLS = (None, None, None)  # word, count and pull
# The JSON fields of a row that --skip-bad skipped, in output order.
_ERROR_FIELDS: frozendict[str, Any] = frozendict(
    {
        "labels": (),
        "verdicts": None,
        "label": None,
        "confidence": None,
        "status": "error",
        "log_probs": None,
        "runner_up": None,
        "base": None,
        "words": (),
        "unknown_words": (),
    }
)
_MAX_BUFFER_BYTES = 2**24
# A row index in the batch, a chunk of that row's output, and the number of ids in the chunk.
type _Chunks = Iterator[tuple[int, bytes, int]]


class ExplanationFormatter:
    """Formats explanations as JSON objects, or as table rows with one row per term."""

    def __init__(self, formatter: RecordFormatter, model: Model) -> None:
        self._formatter = formatter
        self._model = model
        self._class_keys = StringColumn.from_strings(list(map(formatter.format_key, model.classes)))

    def format_batch(
        self, explanations: Sequence[Explanation | None], batch: Batch
    ) -> Iterator[RecordTemplate]:
        """Yield the records of `batch` in chunks of about `_MAX_BUFFER_BYTES`.

        An explanation is None for an invalid row.
        """
        ids, _ = self._formatter.format_ids(batch.ids, batch.id_prefix, np.arange(batch.row_count))
        iter_chunks = self._iter_json_chunks if self._formatter.is_json else self._iter_table_chunks
        buffered_chunks: list[bytes] = []
        buffered_size = 0
        numbered_rows: list[int] = []  # the row index of each row number placeholder
        for row_index, chunk, id_count in iter_chunks(explanations, ids):
            buffered_chunks.append(chunk)
            buffered_size += len(chunk)
            if ROW_NUMBER_PLACEHOLDER in ids[row_index]:
                numbered_rows += [row_index] * id_count
            if buffered_size > _MAX_BUFFER_BYTES:
                yield RecordTemplate(b"".join(buffered_chunks), np.array(numbered_rows, int))
                buffered_chunks = []
                buffered_size = 0
                numbered_rows = []
        yield RecordTemplate(b"".join(buffered_chunks), np.array(numbered_rows, int))

    def _iter_table_chunks(
        self, explanations: Sequence[Explanation | None], ids: list[bytes]
    ) -> _Chunks:
        """Yield one chunk per explained label, with one line per term."""
        formatter = self._formatter
        delimiter = formatter.separator.encode()
        for row_index, explanation in enumerate(explanations):
            for label_cells, term_rows in _iter_label_rows(explanation):
                label_fields = formatter.format_row(label_cells)[:-1]  # without the newline
                prefix = delimiter.join([ids[row_index], label_fields, b""])
                chunk = b"".join([prefix + formatter.format_row(cells) for cells in term_rows])
                yield row_index, chunk, len(term_rows)

    def _iter_json_chunks(
        self, explanations: Sequence[Explanation | None], ids: list[bytes]
    ) -> _Chunks:
        """Yield each object in chunks, because its `words` array can be very large."""
        for row_index, explanation in enumerate(explanations):
            fields = _build_json_fields(explanation, self._model.is_multi_label)
            template = {"id": VALUE_PLACEHOLDER, **fields, "words": [VALUE_PLACEHOLDER]}
            before_id, before_terms, after_terms = self._formatter.split_template(template)
            yield row_index, before_id + ids[row_index] + before_terms, 1
            tables = iter_all_class_contributions(self._model, explanation) if explanation else ()
            for table_index, table in enumerate(tables):
                excess_prefix = b", " if table_index == 0 else b""
                yield row_index, self._format_terms(table).removeprefix(excess_prefix), 0
            yield row_index, after_terms, 0

    def _format_terms(self, table: ContributionTable) -> bytes:
        """Return the JSON object of each term in `table`, each preceded by a comma."""
        numbers = NumberFormat().format_matrix(table.contributions, self._class_keys, b", ")
        term_prefixes = [
            encode_utf8(
                f', {{"word": {encode_basestring(term)}, "count": {count}, "contributions": {{'
            )
            for term, count in zip(table.terms, table.counts.tolist(), strict=True)
        ]
        fields = [StringColumn.from_strings(term_prefixes), numbers]
        return join_records([*fields, b"}}"], len(term_prefixes))


def _build_json_fields(explanation: Explanation | None, is_multi_label: bool) -> dict[str, Any]:
    """Return the JSON fields of `explanation`, or those of a skipped row if it is None."""
    fields = dict(_ERROR_FIELDS) if explanation is None else _serialize_explanation(explanation)
    excluded_keys = ("label", "runner_up") if is_multi_label else ("labels", "verdicts")
    for key in excluded_keys:
        del fields[key]
    return fields


def _serialize_explanation(explanation: Explanation) -> dict[str, Any]:
    """Return the single-label and multi-label fields. The formatter fills in `words`."""
    verdicts = None
    if explanation.verdicts is not None:
        verdicts = {
            label: {"chance": decision.chance, "threshold": decision.threshold}
            for label, decision in explanation.verdicts.items()
        }
    fields: dict[str, Any] = {
        "labels": explanation.labels,
        "verdicts": verdicts,
        "label": explanation.label,
        "confidence": explanation.confidence,
        "status": explanation.status,
        "log_probs": explanation.log_probs,
        "runner_up": explanation.runner_up,
        "base": explanation.base,
        "words": [],
        "unknown_words": explanation.unknown_words,
    }
    if explanation.log_coefficient is not None:
        fields["log_likelihoods"] = explanation.log_likelihoods
        fields["log_coefficient"] = explanation.log_coefficient
    return fields


def _iter_label_rows(
    explanation: Explanation | None,
) -> Iterator[tuple[list[Any], Sequence[Sequence[Any]]]]:
    """Yield, per explained label, its cells from `label` to `runner_up`, and its terms' cells.

    For a multi-label model, `confidence` is the probability of that label.
    """
    if explanation is None:
        yield [None, None, "error", None], [_EMPTY_TERM_CELLS]
        return
    label_confidences: list[tuple[str | None, float]]
    if explanation.verdicts:
        label_confidences = [
            (label, decision.chance) for label, decision in explanation.verdicts.items()
        ]
    else:
        label_confidences = [(explanation.label, explanation.confidence)]
    for label, confidence in label_confidences:
        status = explanation.status
        if explanation.verdicts and label not in (explanation.labels or ()):
            status = "not_given"
        term_rows = [
            (term.word, term.count, explanation.pull(term, label)) for term in explanation.words
        ]
        yield [label, confidence, status, explanation.runner_up], term_rows or [_EMPTY_TERM_CELLS]
