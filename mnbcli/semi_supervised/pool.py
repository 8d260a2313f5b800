"""The in-memory pool of a table's documents, for active learning and topic clustering."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from copy import replace
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from mnbcli.features.batch import Batch
from mnbcli.features.label_sets import (
    EMPTY_LABEL_SET_CELL,
    check_inferred_separators,
    create_label_encoder,
    infer_label_config,
)
from mnbcli.features.labels import UNLABELLED_ID, LabelConfig, resolve_class_names
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.tokenizer import tokenize_documents
from mnbcli.features.vocabulary import Vocabulary
from mnbcli.model.document_hashes import DocumentHasher
from mnbcli.semi_supervised.active_learning import select_query_rows
from mnbcli.semi_supervised.class_descriptions import (
    NO_RESOURCES,
    SemiSupervisedResources,
    extract_text_prefixes,
)
from mnbcli.semi_supervised.em import run_em
from mnbcli.semi_supervised.embeddings import Embeddings
from mnbcli.semi_supervised.tfidf import TfIdfMatrix
from mnbcli.training.options import build_interactive_tokenizer_config
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array, compute_offsets, find_nonzero
from mnbcli.utils.errors import MnbError, check_limit
from mnbcli.utils.message_format import format_option

_MIN_CLASS_CAPACITY = 20  # memory limits allow for classes that are added during labelling
_EM_ITERATION_COUNT = 3
_SIZE_LIMIT_HINT = "Pass a subset of the rows."

type LabelsByRow = dict[int, list[int]]  # the class indices of each labelled row


class Query(NamedTuple):
    """A document to label, with its two most probable classes if at least two have labels."""

    id: str
    first: str | None
    second: str | None
    text: str


class QueryPlan(NamedTuple):
    """The rows to label next, and the class probabilities from which they were selected."""

    row_indices: list[int]  # in query order
    probabilities: Array | None  # (n_rows, n_classes); None until two classes have labels

    def rank_classes(self, row: int) -> list[int]:
        """Return the class indices in descending order of probability for `row`."""
        if self.probabilities is None:
            return []
        return (-self.probabilities[row]).argsort(kind="stable").tolist()


class DocumentPool:
    """All rows of a table, with their labels, TF-IDF vectors and optional embeddings.

    In `tfidf` and `embeddings`, the class descriptions follow the `row_count` rows of the table.
    """

    def __init__(
        self,
        batches: list[tuple[int, Batch]],
        label_config: LabelConfig,
        resources: SemiSupervisedResources = NO_RESOURCES,
        progress: Callable[[str, float], None] = lambda *_: None,
    ) -> None:
        """Vectorize `batches`, each of which is paired with the number of its first row."""
        self.batches = batches
        first_labels = {cell for _, batch in batches[:1] for cell in batch.mask_labels()}
        self.label_config = infer_label_config(label_config, first_labels)
        batch_sizes = np.array([batch.row_count for _, batch in batches], int)
        self.batch_offsets: list[int] = compute_offsets(batch_sizes).tolist()
        if not self.row_count:
            raise MnbError(
                "The input has no documents.",
                f"Check the input and {format_option('text_column')}.",
            )
        text_byte_count = sum(
            len(batch.documents.data)
            for _, batch in batches
            if isinstance(batch.documents, TextBuffer)
        )
        self._tokenizer_config = build_interactive_tokenizer_config(
            "text" if text_byte_count else "counts", text_byte_count
        )

        vocabulary = Vocabulary()
        description_texts = [text for text, _ in resources.class_descriptions]
        description_labels = [label for _, label in resources.class_descriptions]
        term_counts, raw_labels_by_row = self._parse_batches(vocabulary, description_texts)
        self.classes, class_index_by_label = _resolve_classes(
            raw_labels_by_row, description_labels, self.label_config
        )
        self.labels_by_row: LabelsByRow = {
            row: [class_index_by_label[label] for label in raw_labels]
            for row, raw_labels in raw_labels_by_row.items()
        }
        self.description_classes = [class_index_by_label[label] for label in description_labels]
        class_capacity = max(len(self.classes), _MIN_CLASS_CAPACITY)
        score_count = term_counts.row_count * class_capacity
        check_limit(score_count, limits.MAX_IN_MEMORY_SCORES, "rows × classes", _SIZE_LIMIT_HINT)

        content_hashes = DocumentHasher().compute_content_hashes(term_counts, vocabulary.terms)
        self.content_hashes = content_hashes[: self.row_count]
        self._has_terms = term_counts.lengths[: self.row_count] > 0
        self.tfidf = TfIdfMatrix.from_term_counts(
            term_counts, vocabulary.terms, self._tokenizer_config.spec, class_capacity
        )
        self.embeddings: Embeddings | None = None
        if resources.encoder:
            texts = self._select_encoder_texts() + description_texts
            self.embeddings = resources.embed_documents(texts, partial(progress, "encoding"))

    def _parse_batches(
        self, vocabulary: Vocabulary, description_texts: list[str]
    ) -> tuple[RaggedArray, dict[int, list[str]]]:
        """Return the term counts of the rows and the descriptions, and the rows' raw labels."""
        config = self._tokenizer_config
        label_encoder = create_label_encoder(self.label_config)
        chunks = []
        nonzero_count = 0
        raw_labels_by_row: dict[int, list[str]] = {}
        for offset, (_, batch) in zip(self.batch_offsets, self.batches, strict=False):
            chunk = tokenize_documents(
                batch.documents, config, vocabulary.add_terms
            ).sum_duplicates()
            chunks.append(chunk)
            nonzero_count += len(chunk.ids)
            check_limit(
                nonzero_count,
                limits.MAX_IN_MEMORY_NONZEROS,
                "(document, word) pairs in memory",
                _SIZE_LIMIT_HINT,
            )
            labelled_rows, label_ids = label_encoder.encode_labels(batch.mask_labels())
            label_sets = label_encoder.get_label_sets(label_ids)
            if label_sets is None:
                label_sets = RaggedArray.from_single_ids(label_ids)
            for index, row in enumerate((offset + labelled_rows).tolist()):
                raw_labels = [
                    label_encoder.raw_labels[label_id] for label_id in label_sets.get_row_ids(index)
                ]
                raw_labels_by_row[row] = raw_labels or [EMPTY_LABEL_SET_CELL]
        check_inferred_separators(label_encoder.inferred_separators)
        if description_texts:
            descriptions = TextBuffer.from_strings(description_texts)
            chunks.append(
                tokenize_documents(descriptions, config, vocabulary.add_terms).sum_duplicates()
            )
        return RaggedArray.concatenate_rows(chunks), raw_labels_by_row

    def _select_encoder_texts(self) -> list[str]:
        """Return the text of the labelled rows and of a bottom-k sample, and "" for other rows."""
        sampled_rows = self.content_hashes.argsort(kind="stable")[: limits.MAX_ENCODED_DOCUMENTS]
        encoded_rows = {*self.labels_by_row, *sampled_rows.tolist()}
        return [text if row in encoded_rows else "" for row, text in enumerate(self.text_prefixes)]

    @property
    def row_count(self) -> int:
        """The number of rows in the table."""
        return self.batch_offsets[-1]

    @cached_property
    def text_prefixes(self) -> list[str]:
        """The prefix of each row's text, without markup."""
        return [
            prefix
            for _, batch in self.batches
            for prefix in extract_text_prefixes(
                batch, range(batch.row_count), self._tokenizer_config
            )
        ]

    def locate_row(self, row: int) -> tuple[int, int]:
        """Return the index of the batch that contains `row`, and the row's index in that batch."""
        batch_index = bisect_right(self.batch_offsets, row) - 1
        return batch_index, row - self.batch_offsets[batch_index]

    def get_id_and_text(self, row: int) -> tuple[str, str]:
        """Return the document id and the full text of `row`."""
        batch_index, index_in_batch = self.locate_row(row)
        first_row_number, batch = self.batches[batch_index]
        document_id = batch.get_row_metadata([index_in_batch]).resolve_ids(first_row_number)[0]
        return document_id, batch.get_text(index_in_batch)

    def get_candidate_rows(self) -> Array:
        """Return one row for each distinct nonempty text that has no label, in hash order."""
        labelled_hashes = self.content_hashes[list(self.labels_by_row)]
        rows = find_nonzero(self._has_terms & ~np.isin(self.content_hashes, labelled_hashes))
        _, first_indices = np.unique(self.content_hashes[rows], return_index=True)
        return rows[first_indices]

    def build_query_plan(
        self, labels_by_row: LabelsByRow, class_count: int, candidate_rows: Array, query_count: int
    ) -> QueryPlan:
        """Run EM from `labels_by_row`, and select up to `query_count` of `candidate_rows`.

        A multi-label document is repeated once per label, and the empty label set is a class.
        """
        labels = np.append(
            np.full(self.row_count, UNLABELLED_ID), np.array(self.description_classes, int)
        )
        labels[list(labels_by_row)] = [row_labels[0] for row_labels in labels_by_row.values()]
        tfidf = self.tfidf
        embeddings = self.embeddings
        source_rows = np.arange(len(labels))
        extra_entries = [
            (row, label) for row, row_labels in labels_by_row.items() for label in row_labels[1:]
        ]
        if extra_entries:
            extra_rows, extra_labels = np.array(extra_entries).T
            labels = np.append(labels, extra_labels)
            source_rows = np.append(source_rows, extra_rows)
            tfidf = tfidf.take_rows(source_rows)
            if embeddings:
                embeddings = replace(embeddings, vectors=embeddings.vectors[source_rows])
        probabilities = None
        labelled_class_count = np.count_nonzero(np.bincount(labels[labels != UNLABELLED_ID]))
        if labelled_class_count > 1:
            probabilities = run_em(
                tfidf,
                labels,
                class_count,
                embeddings=embeddings,
                is_class_description=source_rows >= self.row_count,
                iteration_count=_EM_ITERATION_COUNT,
            ).probabilities
        rows = select_query_rows(
            tfidf, embeddings, labels, probabilities, candidate_rows, query_count
        )
        return QueryPlan(rows, probabilities)

    def iter_queries(self, query_count: int) -> Iterator[Query]:
        """Yield up to `query_count` documents to label, given the labels in the table."""
        plan = self.build_query_plan(
            self.labels_by_row, len(self.classes), self.get_candidate_rows(), query_count
        )
        for row in plan.row_indices:
            document_id, text = self.get_id_and_text(row)
            top_classes = [self.classes[index] for index in plan.rank_classes(row)[:2]]
            first, second = top_classes or (None, None)
            yield Query(id=document_id, first=first, second=second, text=text)


def _resolve_classes(
    raw_labels_by_row: dict[int, list[str]], description_labels: list[str], config: LabelConfig
) -> tuple[list[str], dict[str, int]]:
    """Return the sorted class names, and the class index of each raw label."""
    described_labels = list(dict.fromkeys(description_labels))
    label_counts = Counter(chain(described_labels, *raw_labels_by_row.values()))
    class_by_label = resolve_class_names(label_counts.items(), config, described_labels)
    classes = sorted(set(class_by_label.values()))
    index_by_class = {name: index for index, name in enumerate(classes)}
    return classes, {label: index_by_class[name] for label, name in class_by_label.items()}
