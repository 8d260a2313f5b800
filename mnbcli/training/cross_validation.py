"""Group k-fold splits, which keep each group of near-duplicates in a single fold."""

import numpy as np

from mnbcli.training.validation_set import ValidationSet
from mnbcli.utils.arrays import Array

_FOLD_COUNT = 5
_UNLIMITED = 2**62


def split_group_k_fold(
    group_ids: Array, required_group_count: int = _UNLIMITED, is_contiguous: bool = False
) -> list[Array]:
    """Return the held-out mask of each fold, stopping once they cover `required_group_count`.

    Groups are assigned round-robin or, if `is_contiguous`, in consecutive ranges from the last
    group backwards. The first fold then has none of the first documents, and about
    `required_group_count` groups at most.
    """
    group_count = int(group_ids.max()) + 1
    if is_contiguous:
        range_count = max(_FOLD_COUNT, group_count // required_group_count)
        fold_indices = (group_count - 1 - group_ids) * range_count // group_count
    else:
        fold_indices = group_ids % _FOLD_COUNT
    required_fold_count = -(-required_group_count * _FOLD_COUNT // group_count)  # rounded up
    fold_count = min(_FOLD_COUNT, group_count, required_fold_count)
    return [fold_indices == fold_index for fold_index in range(fold_count)]


def rank_groups_by_class(sample: ValidationSet) -> Array:
    """Return group ids renumbered in class order, so that round-robin folds are stratified."""
    group_labels = np.zeros(sample.group_count, np.intp)
    group_labels[sample.group_ids] = sample.documents.labels
    return group_labels.argsort(kind="stable").argsort()[sample.group_ids]


def select_padding_samples(sample: ValidationSet, is_held_out: Array) -> Array:
    """Return a mask of one group per class that the fold lacks, to be removed but not scored.

    Without this padding, the classes that lost a document would be exactly the fold's true
    classes, which leaks the labels when there are many small classes. If the padding would leave
    no training document, return `is_held_out`.
    """
    labels = sample.documents.labels
    class_sizes = np.bincount(labels)
    last_group_by_class = np.zeros(labels.max() + 1, np.intp)
    last_group_by_class[labels] = sample.group_ids
    held_out_sizes = np.bincount(labels[is_held_out], minlength=len(class_sizes))
    needs_padding = (held_out_sizes == 0) & (class_sizes > 1)
    is_padding = np.isin(sample.group_ids, last_group_by_class[needs_padding])
    has_training_documents = (~is_padding & ~is_held_out).any()
    return is_padding if has_training_documents else is_held_out
