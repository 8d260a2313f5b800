"""Pseudo-labelling a fixed set of unlabelled documents, from any subset of the labelled ones."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mnbcli.features.labels import UNLABELLED_ID
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.string_array import StringArray
from mnbcli.model.document_hashes import hash_pseudo_labels
from mnbcli.model.document_sample import DocumentSample
from mnbcli.model.model import Model
from mnbcli.semi_supervised.class_descriptions import SemiSupervisedResources
from mnbcli.semi_supervised.clustering import compute_lsa_embeddings
from mnbcli.semi_supervised.em import compute_margins, run_em
from mnbcli.semi_supervised.embeddings import Embeddings
from mnbcli.semi_supervised.tfidf import TfIdfMatrix
from mnbcli.training.pseudo_labels import assign_pseudo_labels
from mnbcli.utils.arrays import Array, find_nonzero


class PseudoLabellingResult(NamedTuple):
    """The result of one run of EM."""

    documents: DocumentSample  # the unlabelled documents that got a pseudo-label, with that label
    labelled_predictions: Array  # (n_labelled,): the most probable class of each labelled document
    encoder_weight: float


class PseudoLabeller:
    """The inputs of EM, with the labelled documents first and the unlabelled ones after them."""

    def __init__(
        self,
        model: Model,
        terms: StringArray,
        labelled: DocumentSample,
        unlabelled: DocumentSample,
        description_hashes: Array,
    ) -> None:
        """Concatenate both samples, whose ids index `terms`.

        `description_hashes` are the content hashes of the class descriptions in `labelled`.
        """
        self._terms = terms
        self._tokenizer_spec = model.tokenizer_config.spec
        self._class_count = len(model.classes)
        self._label_hashes = hash_pseudo_labels(model.classes, model.label_config)
        self._labels = labelled.labels
        labelled_count = len(labelled.labels)
        self._content_hashes = np.append(labelled.content_hashes, unlabelled.content_hashes)
        self._is_description = np.isin(self._content_hashes, description_hashes)
        self._term_counts = RaggedArray.concatenate_rows(
            [labelled.term_counts, unlabelled.term_counts]
        )
        # The slice is a view, so the unlabelled term counts are stored only once.
        self._unlabelled = unlabelled._replace(
            term_counts=self._term_counts.slice_rows(labelled_count, self._term_counts.row_count)
        )
        self._embeddings: Embeddings | None = None
        self._has_encoder_embeddings = False
        # (n_labelled,): whether a labelled document is real data, and not a class description.
        self.is_annotated = ~self._is_description[:labelled_count]

    @cached_property
    def _tfidf(self) -> TfIdfMatrix:
        return TfIdfMatrix.from_term_counts(
            self._term_counts, self._terms, self._tokenizer_spec, self._class_count
        )

    def extract_features(
        self,
        resources: SemiSupervisedResources,
        texts_by_hash: Mapping[int, str],
        progress: Callable[[float], None],
    ) -> None:
        """Compute the TF-IDF vectors and the encoder's embeddings.

        Without an encoder, use latent semantic analysis if there are class descriptions and fewer
        annotated documents than classes.
        """
        tfidf = self._tfidf
        texts = [texts_by_hash.get(key, "") for key in self._content_hashes.tolist()]
        self._embeddings = resources.embed_documents(texts, progress)
        if self._embeddings is not None:
            self._has_encoder_embeddings = True
        elif self.is_annotated.sum() < self._class_count and self._is_description.any():
            self._embeddings = compute_lsa_embeddings(tfidf, self._class_count)

    def predict_labels(
        self,
        train_indices: Array,
        progress: Callable[[float], None],
        max_documents: int | None = None,
    ) -> PseudoLabellingResult:
        """Run EM with the labels of `train_indices` only. `max_documents` is as in `run_em`."""
        labelled_count = len(self._labels)
        labels = np.full(len(self._content_hashes), UNLABELLED_ID)
        labels[train_indices] = self._labels[train_indices]
        result = run_em(
            self._tfidf,
            labels,
            self._class_count,
            embeddings=self._embeddings,
            is_class_description=self._is_description,
            max_documents=max_documents,
            on_progress=progress,
        )
        # A document with no features would be assigned only to fill a class quota.
        features = self._term_counts if self._has_encoder_embeddings else self._tfidf.rows
        has_evidence = (features.lengths > 0) & (compute_margins(result.probabilities) > 0)
        retained_rows = find_nonzero(has_evidence[labelled_count:])
        predictions = result.probabilities.argmax(axis=1)
        documents = self.assign_labels(
            self._unlabelled.take_rows(retained_rows), predictions[labelled_count:][retained_rows]
        )
        return PseudoLabellingResult(documents, predictions[:labelled_count], result.encoder_weight)

    def assign_labels(self, documents: DocumentSample, labels: Array) -> DocumentSample:
        """Return `documents` with `labels`, and with the fingerprints of pseudo-labels."""
        return assign_pseudo_labels(documents, labels, self._label_hashes)
