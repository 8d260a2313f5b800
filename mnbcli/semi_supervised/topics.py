"""Clustering unlabelled documents into topics, each with a name, key phrases and example texts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mnbcli.features.tokenizer_versions import fold_text
from mnbcli.semi_supervised.clustering import cluster_documents
from mnbcli.semi_supervised.embeddings import Embeddings
from mnbcli.semi_supervised.key_phrases import extract_key_phrases
from mnbcli.semi_supervised.pool import DocumentPool
from mnbcli.utils.arrays import Array, find_nonzero
from mnbcli.utils.errors import MnbError
from mnbcli.utils.example_texts import Theme, select_diverse_examples

# Survey responses without content form a topic with this label, and are not clustered.
_NON_RESPONSE_LABEL = "no answer"
_NON_RESPONSE_LIST = """
    na|n a|none|nothing|no|nope|nil|null|nan|no comment|no comments|not applicable|idk|not sure
    |i don t know|don t know|dont know|nothing to add|x|xxx|test|nada|ninguno|no se|no sé|rien|ras
    |aucun|nichts|keine|nein|k a|niente|nessuno
    |нет|ничего|не знаю|无|没有|無|なし|特になし|없음|ไม่มี|لا|नहीं
"""
_NON_RESPONSES = {"", *(response.strip() for response in _NON_RESPONSE_LIST.split("|"))}
_MAX_NON_RESPONSE_LENGTH = 39
_SEPARATOR_PATTERN = r"[\s!-/:-@\[-`{-~’…—–。]+"

_MAX_EXAMPLES = 10
_MAX_EXAMPLE_CANDIDATES = 100
_MAX_KEY_PHRASES = 6
# Key phrases are extracted from the prefixes of a sample of texts.
_PHRASE_SAMPLE_SIZE = 3_000  # over all topics
_MIN_PHRASE_SAMPLE_SIZE_PER_TOPIC = 50
_PHRASE_PREFIX_LENGTH = 400


class TopicAssignment(NamedTuple):
    """The topics of a pool, and the assignment of its rows."""

    topics: list[Theme]  # in descending order of size, followed by that of the non-responses
    topic_indices: Array  # shape (n_rows,): an index into `topics`, or -1 for an invalid row


def find_topics(pool: DocumentPool, topic_count: int | None) -> TopicAssignment:
    """Cluster `pool` into `topic_count` topics. If it is None, select the number automatically.

    Each distinct text is clustered once, in hash order, so the result is independent of row order.
    """
    texts = pool.text_prefixes
    is_invalid = _get_invalid_row_mask(pool)
    valid_row_count = pool.row_count - is_invalid.sum()
    is_non_response = np.array([_is_non_response(text) for text in texts]) & ~is_invalid
    content_rows = np.array(
        sorted(find_nonzero(~is_non_response & ~is_invalid).tolist(), key=texts.__getitem__),
        np.intp,
    )
    _, first_indices, distinct_indices = np.unique(
        pool.content_hashes[content_rows], return_index=True, return_inverse=True
    )
    distinct_rows = content_rows[first_indices]

    cluster_ids, centroid_similarity = _cluster_rows(pool, distinct_rows, topic_count)
    row_cluster_ids = cluster_ids[distinct_indices]
    cluster_sizes = np.bincount(row_cluster_ids)
    size_order = (-cluster_sizes).argsort(kind="stable")
    topic_indices = np.full(pool.row_count, -1)
    topic_indices[content_rows] = np.argsort(size_order)[row_cluster_ids]

    ranked_clusters = [cluster for cluster in size_order.tolist() if cluster_sizes[cluster]]
    members = [find_nonzero(cluster_ids == cluster) for cluster in ranked_clusters]
    key_phrases = _extract_key_phrases(texts, [distinct_rows[indices] for indices in members])
    topics: list[Theme] = []
    for cluster, indices, phrases in zip(ranked_clusters, members, key_phrases, strict=True):
        size = cluster_sizes[cluster]
        label = _build_topic_label(phrases, topics)
        examples = _select_examples(texts, distinct_rows[indices], centroid_similarity[indices])
        topics.append(Theme(label, int(size), float(size / valid_row_count), phrases, examples))

    non_response_rows = find_nonzero(is_non_response)
    if len(non_response_rows):
        topic_indices[non_response_rows] = len(topics)
        proportion = float(len(non_response_rows) / valid_row_count)
        examples = sorted({texts[row] for row in non_response_rows} - {""})[:_MAX_EXAMPLES]
        topics.append(Theme(_NON_RESPONSE_LABEL, len(non_response_rows), proportion, [], examples))
    return TopicAssignment(topics, topic_indices)


def _get_invalid_row_mask(pool: DocumentPool) -> Array:
    is_invalid = np.zeros(pool.row_count, bool)
    for offset, (_, batch) in zip(pool.batch_offsets, pool.batches, strict=False):
        is_invalid[offset:][batch.invalid_row_indices] = True
    return is_invalid


def _is_non_response(text: str) -> bool:
    """Return whether `text` is empty or a placeholder such as "N/A", ignoring punctuation."""
    if len(text) > _MAX_NON_RESPONSE_LENGTH:
        return False
    tokens = re.sub(_SEPARATOR_PATTERN, " ", fold_text(text)).split()
    return " ".join(tokens) in _NON_RESPONSES


def _cluster_rows(
    pool: DocumentPool, rows: Array, cluster_count: int | None
) -> tuple[Array, Array]:
    """Return the cluster id of each of `rows`, and its similarity to the cluster's centroid."""
    if len(rows) < max(cluster_count or 2, 2) or not pool.tfidf.rows.ids.size:
        raise MnbError(
            f"The input has too few distinct texts with shared words to cluster ({len(rows):,}).",
            "Pass more texts, or request fewer themes.",
        )
    tfidf = pool.tfidf.take_rows(rows)
    embeddings = Embeddings.from_vectors(pool.embeddings.vectors[rows]) if pool.embeddings else None
    return cluster_documents(tfidf, embeddings, cluster_count)


def _extract_key_phrases(texts: Sequence[str], rows_by_topic: list[Array]) -> list[list[str]]:
    """Return the most discriminative phrases of each topic."""
    sample_size = max(_PHRASE_SAMPLE_SIZE // len(rows_by_topic), _MIN_PHRASE_SAMPLE_SIZE_PER_TOPIC)
    samples = [
        [texts[row][:_PHRASE_PREFIX_LENGTH] for row in rows[:sample_size]] for rows in rows_by_topic
    ]
    return extract_key_phrases(samples, _MAX_KEY_PHRASES)


def _select_examples(texts: Sequence[str], rows: Array, centroid_similarity: Array) -> list[str]:
    """Return diverse texts from among the `rows` that are closest to the centroid."""
    closest = (-centroid_similarity).argsort(kind="stable")[:_MAX_EXAMPLE_CANDIDATES]
    return select_diverse_examples([texts[row] for row in rows[closest]], _MAX_EXAMPLES)


def _build_topic_label(phrases: list[str], earlier_topics: list[Theme]) -> str:
    """Join the first two `phrases`, or more if needed to make the label unique."""
    used_labels = {topic.label for topic in earlier_topics} | {_NON_RESPONSE_LABEL}
    if phrases:
        for phrase_count in range(2, _MAX_KEY_PHRASES + 1):
            label = ", ".join(phrases[:phrase_count])
            if label not in used_labels:
                return label
    return f"theme {len(earlier_topics) + 1}"
