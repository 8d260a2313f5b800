"""Checks of input rows against a model's fingerprints, which run in the counting workers.

A fingerprint is a document's content hash plus the hash of its labels. Each `prepare_*` function
returns a picklable factory that holds only the parts of the model that its check needs.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mnbcli.features.batch import Batch
from mnbcli.features.label_sets import format_label_cell
from mnbcli.features.labels import hash_labels
from mnbcli.model.model import Model
from mnbcli.utils.arrays import Array, count_occurrences, find_nonzero
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_subcommand, quote_text
from mnbcli.workflows.counting import RowCheck

# The prefilter has 16 to 32 slots per fingerprint, up to 2**26 slots.
_PREFILTER_EXTRA_BITS = 4
_MAX_PREFILTER_BITS = 26
_MAX_EXCERPT_LENGTH = 60


def prepare_label_conflict_check(model: Model) -> Callable[[], RowCheck]:
    """Return the factory of a check that warns if `model` has a row's text under another label."""
    label_hashes = hash_labels(model.counts.classes, model.label_config)
    if model.is_multi_label:
        # The hash of a set with one label includes that of the pseudo-class at index 0.
        label_hashes = label_hashes[1:] + label_hashes[0]
    return partial(_LabelConflictCheck, model.counts.fingerprints, model.classes, label_hashes)


def prepare_known_document_check(model: Model) -> Callable[[], RowCheck]:
    """Return the factory of a check that raises if `model` has not counted a row."""
    return partial(_KnownDocumentCheck, model.counts.fingerprints)


class _LabelConflictCheck:
    """Looks up each row under every class. A table of hash prefixes avoids most of the searches."""

    def __init__(
        self, model_fingerprints: Array, classes: Sequence[str], label_hashes: Array
    ) -> None:
        self._model_fingerprints = model_fingerprints
        self._classes = classes
        self._label_hashes = label_hashes
        prefix_bits = len(model_fingerprints).bit_length() + _PREFILTER_EXTRA_BITS
        prefix_bits = min(prefix_bits, _MAX_PREFILTER_BITS)
        self._shift = 64 - prefix_bits
        self._has_prefix = np.zeros(2**prefix_bits, bool)
        self._has_prefix[model_fingerprints >> self._shift] = True

    def __call__(
        self, batch: Batch, rows: Array, content_hashes: Array, fingerprints: Array
    ) -> str | None:
        for class_name, label_hash in zip(self._classes, self._label_hashes, strict=True):
            class_fingerprints = content_hashes + label_hash
            may_be_known = self._has_prefix.take((class_fingerprints >> self._shift).view(np.intp))
            candidates = find_nonzero(may_be_known & (class_fingerprints != fingerprints))
            is_known = (
                count_occurrences(class_fingerprints[candidates], self._model_fingerprints) > 0
            )
            has_tokens = content_hashes[candidates] != 0
            conflicts = candidates[is_known & has_tokens]
            if len(conflicts):
                description = _describe_row(batch, rows[conflicts[0]])
                return (
                    f"Trained on {description}, but the model also has it as "
                    f"{quote_text(class_name)}. To correct a label, run "
                    f"{format_subcommand('forget')} with the old label."
                )
        return None


class _KnownDocumentCheck:
    """Raises at the first row whose fingerprint is not among the model's."""

    def __init__(self, model_fingerprints: Array) -> None:
        self._model_fingerprints = model_fingerprints

    def __call__(
        self, batch: Batch, rows: Array, content_hashes: Array, fingerprints: Array
    ) -> None:
        unknown_rows = rows[count_occurrences(fingerprints, self._model_fingerprints) == 0]
        if len(unknown_rows):
            description = _describe_row(batch, unknown_rows[0])
            raise MnbError(
                f"Nothing was forgotten: the model was not trained on {description}.",
                "Pass the same text and label as in training.",
            )


def _describe_row(batch: Batch, row: int) -> str:
    """Return the quoted excerpt and label of `row`, for a message."""
    excerpt = batch.get_excerpt(row)
    label = format_label_cell(batch.mask_labels()[row]).strip()
    subject = quote_text(excerpt, _MAX_EXCERPT_LENGTH) if excerpt else "a row"
    return f"{subject} as {quote_text(label)}"
