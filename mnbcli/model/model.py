"""The trained model: term counts, and the parameters that turn them into predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mnbcli.features.batch import EMPTY_COLUMN_NAMES, ColumnNames
from mnbcli.features.labels import LabelConfig, find_class_index
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.token_types import contains_mail_field_token
from mnbcli.features.tokenizer import (
    Documents,
    TermLookup,
    TokenizerConfig,
    apply_binarization,
    extract_term_ids,
)
from mnbcli.features.tokenizer_versions import fold_text
from mnbcli.features.vocabulary import FrozenVocabulary
from mnbcli.kernels.posterior import find_top_classes
from mnbcli.model.calibrator import DEFAULT_CALIBRATOR, Calibrator
from mnbcli.model.count_matrix import CountMatrix
from mnbcli.model.decision import (
    DEFAULT_POLICY,
    BatchPredictions,
    DecisionPolicy,
    predict_multiclass,
)
from mnbcli.model.multilabel.calibrator import (
    MultiLabelCalibrator,
    predict_label_probabilities,
    predict_multi_label,
)
from mnbcli.model.prior import Prior, resolve_log_prior
from mnbcli.model.protocols import ModelWeights
from mnbcli.model.scorer import BatchScores, Scorer
from mnbcli.model.validation_stats import QualityEstimate, ValidationStats
from mnbcli.utils.arrays import Array, compute_log, count_occurrences, find_nonzero
from mnbcli.utils.files import ReadPermission
from mnbcli.utils.parallel.threads import run_in_background
lazy from mnbcli.model.document_hashes import DocumentHasher, hash_pseudo_labels


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained text classifier, as `mnbcli.train` and `mnbcli.load` return it.

    A model is immutable, so threads may share it, and it can be pickled. Only the attributes
    below are public.

    Attributes:
        classes: The class names, as a sorted tuple.
        documents: The number of training documents, including pseudo-labelled ones.
        vocabulary_size: The number of distinct words and n-grams in the model.
        alpha: The smoothing pseudo-count α.
        estimated_accuracy: The accuracy on held-out training documents. For a multi-label model,
            it is the proportion whose whole label set is correct. None if there were too few
            documents to measure it, or if the model has changed too much since.
        baseline_accuracy: The accuracy of always predicting the most frequent class or label set.
    """

    counts: CountMatrix
    tokenizer_config: TokenizerConfig
    weights: ModelWeights
    prior: Prior = "data"
    has_exact_labels: bool = False  # whether labels are compared without normalization
    is_pruned: bool = False  # whether `min_count` or `max_words` removed terms
    training_columns: ColumnNames = EMPTY_COLUMN_NAMES
    calibrator: Calibrator = DEFAULT_CALIBRATOR
    quality_estimate: QualityEstimate | None = None
    validation_stats: ValidationStats | None = None
    # The training options `alpha="auto"` and `tune`, which also apply to later updates.
    is_alpha_search_enabled: bool = False
    is_tuning_enabled: bool = False
    pseudo_label_count: int = 0  # the unlabelled documents that are counted under a pseudo-label
    multi_label_calibrator: MultiLabelCalibrator | None = None  # None for a single-label model
    label_separator: str | None = None  # between the labels in a multi-label cell
    pseudo_label_class_counts: Mapping[str, int] = frozendict()  # `pseudo_label_count` by class
    pseudo_label_calibrator: Calibrator | None = None  # for the pseudo-labelled documents
    read_permission: ReadPermission = "everyone"  # that of the source files; not serialized

    @property
    def is_multi_label(self) -> bool:
        """Whether a document may have any number of labels."""
        return self.counts.is_multi_label

    @property
    def classes(self) -> tuple[str, ...]:
        """The sorted class names."""
        return self.counts.classes[self.counts.label_slice]

    @property
    def class_counts(self) -> Array:
        """The number of training documents in each of `classes`."""
        return self.counts.class_counts[self.counts.label_slice]

    @property
    def labelled_class_counts(self) -> Array:
        """`class_counts` without the pseudo-labelled documents."""
        if self.pseudo_label_count and not self.pseudo_label_class_counts and self.validation_stats:
            # A model file before format 3 has only the total, so the classes' counts are estimated.
            _, _, support = self.validation_stats.class_stats
            labelled_count = self.documents - self.pseudo_label_count
            return np.rint(support / support.sum() * labelled_count).astype(np.intp)
        pseudo_label_counts = [self.pseudo_label_class_counts.get(name, 0) for name in self.classes]
        return self.class_counts - pseudo_label_counts

    @property
    def documents(self) -> int:
        """The number of training documents."""
        return self.counts.document_count

    @property
    def vocabulary_size(self) -> int:
        """The number of distinct terms."""
        return self.counts.terms.size

    @property
    def alpha(self) -> float:
        """The smoothing pseudo-count α."""
        return self.weights.alpha

    @property
    def estimated_accuracy(self) -> float | None:
        """The accuracy on held-out training documents, or None if there is no valid estimate."""
        return self.quality_estimate.accuracy if self.quality_estimate else None

    @property
    def baseline_accuracy(self) -> float:
        """The accuracy of always predicting the most frequent class or label set."""
        if not self.is_multi_label:
            return int(self.counts.class_counts.max()) / self.documents
        return self.validation_stats.majority_label_set_proportion if self.validation_stats else 0

    @cached_property
    def label_config(self) -> LabelConfig:
        """The configuration for parsing labels and matching them to `classes`."""
        legacy_classes = () if self.tokenizer_config.spec.normalizes_labels else self.classes
        config = LabelConfig(self.has_exact_labels, frozenset(map(fold_text, legacy_classes)))
        if not self.is_multi_label:
            return config
        return config._replace(
            is_multi_label=True,
            separator=self.label_separator,
            class_keys=frozenset(map(config.get_class_key, self.classes)),
        )

    @cached_property
    def log_prior(self) -> Array:
        """log P(y) for each of `classes`."""
        if self.is_multi_label:
            return compute_log(self.class_counts / self.documents)
        return resolve_log_prior(self.prior, self.classes, self.counts.class_counts)

    @cached_property
    def vocabulary(self) -> FrozenVocabulary:
        """The index from terms to their ids."""
        return FrozenVocabulary(self.counts.terms)

    @cached_property
    def scorer(self) -> Scorer:
        """The evaluator of the model's scoring function."""
        scoring_function = self.weights.build_scoring_function(
            self.counts, self.tokenizer_config.spec, self.log_prior
        )
        return Scorer(scoring_function, self.vocabulary_size, self.log_prior)

    def find_class_index(self, label: str, option_name: str) -> int:
        """Return the index of the class `label`, or raise a UsageError that names `option_name`."""
        return find_class_index(label, self.classes, self.label_config, option_name)

    def encode_labels(self, labels: Sequence[str]) -> Array:
        """Return the class index of each of the raw `labels`, or -1 where no class matches."""
        keys = map(self.label_config.get_class_key, labels)
        return np.array([self._class_index_by_key.get(key, -1) for key in keys], np.intp)

    @cached_property
    def _class_index_by_key(self) -> dict[str, int]:
        keys = map(self.label_config.get_class_key, self.classes)
        return {key: index for index, key in enumerate(keys)}

    def to_class_dict(self, values: Array) -> dict[str, Any]:
        """Return `values`, of shape (n_classes,), as a dict by class name."""
        return dict(zip(self.classes, values.tolist(), strict=True))

    @cached_property
    def has_mail_header_terms(self) -> bool:
        """Whether the vocabulary has a term from a mail header."""
        return contains_mail_field_token(self.counts.terms)

    def drop_unused_headers(self, documents: Documents) -> Documents:
        """Remove mail headers if the model has no header terms: they would only lower coverage."""
        if (
            isinstance(documents, TextBuffer)
            and documents.header_fields
            and not self.has_mail_header_terms
        ):
            return documents._replace(header_fields=None)
        return documents

    def extract_term_ids(
        self, documents: Documents, lookup: TermLookup | None = None
    ) -> RaggedArray:
        """Tokenize `documents`, and map terms to ids by `lookup` or else by `vocabulary`."""
        return extract_term_ids(
            self.drop_unused_headers(documents),
            self.tokenizer_config,
            lookup or self.vocabulary.lookup_ids,
        )

    def compute_scores(self, term_ids: RaggedArray) -> BatchScores:
        """Return the uncalibrated scores for a result of `extract_term_ids`."""
        oov_counts = term_ids.count_oov()
        documents = apply_binarization(term_ids, self.tokenizer_config)
        if documents is term_ids and documents.counts is None:
            document_lengths = documents.lengths - oov_counts
        else:
            document_lengths = documents.count_in_vocabulary()
        return self.scorer.compute_scores(documents, document_lengths, oov_counts)

    def compute_content_hashes(self, term_ids: RaggedArray) -> tuple[Array, Array]:
        """Return the indices and content hashes of the rows without out-of-vocabulary terms."""
        row_indices = find_nonzero(term_ids.count_oov() == 0)
        used_term_ids, documents = apply_binarization(
            term_ids.take_rows(row_indices), self.tokenizer_config
        ).compact_ids()
        used_terms = self.counts.terms.take_strings(used_term_ids)
        return row_indices, DocumentHasher().compute_content_hashes(documents, used_terms)

    def predict_batch(
        self, term_ids: RaggedArray, policy: DecisionPolicy = DEFAULT_POLICY
    ) -> BatchPredictions:
        """Return the predictions under `policy` for a result of `extract_term_ids`."""
        scores = self.compute_scores(term_ids)
        if self.pseudo_label_calibrator:
            # A document that is counted under its predicted class inflates that class's score.
            pseudo_labelled_rows = self._find_pseudo_labelled_rows(term_ids, scores)
            calibrator_override = (pseudo_labelled_rows, self.pseudo_label_calibrator)
            return predict_multiclass(scores, self.calibrator, policy, calibrator_override)
        if self.multi_label_calibrator is None:
            return predict_multiclass(scores, self.calibrator, policy)
        probabilities = predict_label_probabilities(
            scores, self.log_prior, self.calibrator, self.multi_label_calibrator
        )
        return predict_multi_label(
            scores=scores,
            probabilities=probabilities,
            has_sufficient_coverage=self.calibrator.has_sufficient_coverage(scores),
            thresholds=self.multi_label_calibrator.thresholds,
            is_label_required=not self.counts.empty_label_set_count,
            policy=policy,
        )

    def _find_pseudo_labelled_rows(self, term_ids: RaggedArray, scores: BatchScores) -> Array:
        """Return the rows that are in the counts with their top class as the pseudo-label."""
        row_indices, content_hashes = self.compute_content_hashes(term_ids)
        top_classes = find_top_classes(scores.log_probs[row_indices])
        label_hashes = hash_pseudo_labels(self.classes, self.label_config)
        fingerprints = content_hashes + label_hashes[top_classes]
        return row_indices[count_occurrences(fingerprints, self.counts.fingerprints) > 0]

    def initialize_caches(self) -> None:
        """Compute the weights and index the vocabulary, so that forked processes share them."""
        with run_in_background(self.vocabulary.build_table) as wait_for_table:
            self.scorer.prefetch_weights()
            wait_for_table()

    def __repr__(self) -> str:
        return f"<Model of {len(self.classes):,} classes and {self.vocabulary_size:,} words>"
