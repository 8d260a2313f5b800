"""Counting documents under pseudo-labels, and removing them when a true label arrives."""

from collections import Counter
from copy import replace

import numpy as np

from mnbcli.features.labels import LabelConfig
from mnbcli.features.string_array import StringArray
from mnbcli.model.count_matrix import CountMatrix, count_terms_by_class, normalize_count_matrix
from mnbcli.model.count_updates import merge_with_model_counts, replace_counts
from mnbcli.model.document_hashes import hash_pseudo_labels
from mnbcli.model.document_sample import DocumentSample
from mnbcli.model.model import Model
from mnbcli.utils.arrays import Array, count_occurrences, find_nonzero, find_run_offsets


def assign_pseudo_labels(
    documents: DocumentSample, labels: Array, class_hashes: Array
) -> DocumentSample:
    """Return `documents` with the class indices `labels`, and the fingerprints that follow."""
    fingerprints = documents.content_hashes + class_hashes[labels]
    return documents._replace(labels=labels, fingerprints=fingerprints)


def build_sample_counts(
    documents: DocumentSample, terms: StringArray, classes: tuple[str, ...]
) -> CountMatrix:
    """Return the counts of `documents`, whose ids index `terms` and `classes`."""
    matrix = normalize_count_matrix(
        count_terms_by_class(documents.term_counts, documents.labels, terms.size, len(classes))
    )
    return CountMatrix(
        terms=terms,
        matrix=matrix,
        classes=classes,
        class_counts=np.bincount(documents.labels, minlength=len(classes)),
        fingerprints=np.sort(documents.fingerprints),
    )


def find_pseudo_labelled_documents(
    documents: DocumentSample, counts: CountMatrix, label_config: LabelConfig
) -> DocumentSample:
    """Return the distinct `documents` that `counts` holds under a pseudo-label, with that label.

    `documents` must be sorted by content hash.
    """
    documents = documents.take_rows(find_run_offsets(documents.content_hashes)[:-1])
    class_hashes = hash_pseudo_labels(counts.classes, label_config)
    labels = np.full(len(documents.content_hashes), -1)
    for class_index, class_hash in enumerate(class_hashes):
        fingerprints = documents.content_hashes + class_hash
        labels[count_occurrences(fingerprints, counts.fingerprints) > 0] = class_index
    rows = find_nonzero(labels >= 0)
    return assign_pseudo_labels(documents.take_rows(rows), labels[rows], class_hashes)


def remove_pseudo_labels(model: Model, documents: DocumentSample, terms: StringArray) -> Model:
    """Subtract the pseudo-labelled counts of `documents`, so that true labels can replace them."""
    if not model.pseudo_label_count:
        return model
    matches = find_pseudo_labelled_documents(documents, model.counts, model.label_config)
    if not len(matches.labels):
        return model
    remaining_counts, _ = merge_with_model_counts(
        model, build_sample_counts(matches, terms, model.classes).to_negated()
    )
    removed_class_counts = Counter(model.classes[index] for index in matches.labels.tolist())
    return replace(
        replace_counts(model, remaining_counts),
        pseudo_label_count=model.pseudo_label_count - len(matches.labels),
        pseudo_label_class_counts=Counter(model.pseudo_label_class_counts) - removed_class_counts,
    )
