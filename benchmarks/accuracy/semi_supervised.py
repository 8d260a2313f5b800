"""Encoder distillation, zero-shot classification and clustering, through the Python API.

mnbcli and the baselines share one cache of sentence embeddings.
"""

import random
import warnings
from collections import Counter
from functools import cache
from unittest.mock import patch

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import mnbcli
from benchmarks.datasets import list_corpus_names, read_samples
from benchmarks.evaluation import evaluate_model
from benchmarks.markdown import print_corpus_table
from mnbcli.api.inputs import create_context, iter_unlabelled_blocks
from mnbcli.features.batch import EMPTY_COLUMN_NAMES
from mnbcli.features.labels import LabelConfig
from mnbcli.semi_supervised.encoder import MAX_INPUT_CHARACTERS, SentenceEncoder
from mnbcli.semi_supervised.pool import DocumentPool
from mnbcli.semi_supervised.topics import find_topics
from mnbcli.workflows import semi_supervised_resources
from mnbcli.workflows.batches import load_batches

CORPORA_WITH_DESCRIPTIVE_CLASS_NAMES = "banking77", "clinc150", "agnews-7600"
TOPIC_CORPORA = "agnews-7600", "20news"
NON_ENGLISH_CORPORA = "sib200-hi", "th-wisesight", "zh-hotel"
MAX_POOL_SIZE = 12_000
MAX_TEST_SAMPLES = 2_000
ENCODER_THREAD_COUNT = 2


class CachingEncoder:
    """A replacement for `SentenceEncoder` that embeds each distinct text once."""

    def __init__(self, encoder_name):
        self._encoder = SentenceEncoder(encoder_name, ENCODER_THREAD_COUNT)
        self._embeddings = {}

    def embed_texts(self, texts, progress=None):
        """Return the embeddings of `texts`, of shape (n_texts, n_dimensions)."""
        texts = [" ".join(text.split())[:MAX_INPUT_CHARACTERS] for text in texts]
        uncached_texts = [text for text in dict.fromkeys(texts) if text not in self._embeddings]
        if uncached_texts:
            embeddings = self._encoder.embed_texts(uncached_texts)
            self._embeddings.update(zip(uncached_texts, embeddings, strict=True))
        return np.array([self._embeddings[text] for text in texts])


@cache
def get_encoder(encoder_name):
    """Return the shared `CachingEncoder` for `encoder_name`."""
    return CachingEncoder(encoder_name)


def split_pool(train_samples, pool_size, label_budget):
    """Shuffle the first `pool_size` samples. Return `label_budget` of them, and the other texts."""
    pool_samples = train_samples[:pool_size]
    pool_samples = random.Random(0).sample(pool_samples, len(pool_samples))
    return pool_samples[:label_budget], [text for text, _ in pool_samples[label_budget:]]


def compare_with_linear_probe(labelled_samples, unlabelled_texts, test_samples, encoder_name):
    """Return the evaluation of `--encoder`, and the accuracy of the baseline in percent.

    The baseline is a logistic regression on embeddings that are centred on the mean of the pool.
    """
    model = mnbcli.train(labelled_samples, unlabelled=unlabelled_texts, encoder=encoder_name)
    result = evaluate_model(model, test_samples)

    encoder = get_encoder(encoder_name)
    labelled_texts, labels = zip(*labelled_samples, strict=True)
    test_texts, test_labels = zip(*test_samples, strict=True)
    pool_embeddings = encoder.embed_texts([*labelled_texts, *unlabelled_texts])
    mean_embedding = pool_embeddings.mean(axis=0)
    baseline = LogisticRegression(alpha=0.1, max_iter=500)
    baseline.fit(pool_embeddings[: len(labels)] - mean_embedding, labels)
    baseline_score = baseline.score(encoder.embed_texts(test_texts) - mean_embedding, test_labels)
    return result, 100 * baseline_score


def measure_encoder_distillation(train_samples, test_samples, encoder_name):
    """Label 100 rows or 5 per class, in a pool of 12,000 and in one of 500 or 10 per class."""
    class_count = len({label for _, label in train_samples})
    label_budget = max(100, 5 * class_count)

    labelled_samples, unlabelled_texts = split_pool(train_samples, MAX_POOL_SIZE, label_budget)
    result, baseline_accuracy = compare_with_linear_probe(
        labelled_samples, unlabelled_texts, test_samples, encoder_name
    )
    no_encoder_model = mnbcli.train(labelled_samples, tune=True, unlabelled=unlabelled_texts)

    small_pool = split_pool(train_samples, max(500, 10 * class_count), label_budget)
    small_pool_result, small_pool_baseline_accuracy = compare_with_linear_probe(
        *small_pool, test_samples, encoder_name
    )
    return {
        "baseline": baseline_accuracy,
        "no encoder": evaluate_model(no_encoder_model, test_samples).accuracy,
        "`--encoder`": result.accuracy,
        "calibration error": result.calibration_error,
        "small pool: baseline": small_pool_baseline_accuracy,
        "small pool: `--encoder`": small_pool_result.accuracy,
    }


def measure_zero_shot(train_samples, test_samples, encoder_name):
    """Train on class names and unlabelled texts. The baseline is the nearest embedded name."""
    classes = sorted({label for _, label in train_samples})
    texts = [text for text, _ in train_samples[:MAX_POOL_SIZE]]
    encoder = get_encoder(encoder_name)
    test_embeddings = encoder.embed_texts([text for text, _ in test_samples])
    class_embeddings = encoder.embed_texts([name.replace("_", " ") for name in classes])
    nearest_classes = np.array(classes)[(test_embeddings @ class_embeddings.T).argmax(axis=1)]
    is_correct = nearest_classes == [label for _, label in test_samples]
    model = mnbcli.train(texts, classes=classes)
    encoder_model = mnbcli.train(texts, classes=classes, encoder=encoder_name)
    return {
        "nearest class name": 100 * is_correct.mean(),
        "`--classes`": evaluate_model(model, test_samples).accuracy,
        "with `--encoder`": evaluate_model(encoder_model, test_samples).accuracy,
    }


def cluster_texts(texts, cluster_count, encoder_name):
    """Return the theme index of each of `texts`. A `cluster_count` of None is chosen by mnbcli."""
    context = create_context(1)
    batches = load_batches(iter_unlabelled_blocks(texts, EMPTY_COLUMN_NAMES), context)
    resources = semi_supervised_resources.load_semi_supervised_resources(
        encoder_name, None, context
    )
    pool = DocumentPool(batches, LabelConfig(), resources)
    return find_topics(pool, cluster_count).topic_indices


def build_contingency_table(cluster_indices, labels):
    """Return the percentage of documents by cluster and class, of shape (n_clusters, n_classes)."""
    classes = sorted(set(labels))
    counts = np.zeros((max(cluster_indices) + 1, len(classes)))
    for (cluster_index, label), count in Counter(zip(cluster_indices, labels, strict=True)).items():
        counts[cluster_index, classes.index(label)] = count
    return 100 * counts / len(labels)


def compute_matched_accuracy(cluster_indices, labels):
    """Return the accuracy under the best one-to-one assignment of clusters to classes."""
    table = build_contingency_table(cluster_indices, labels)
    return table[linear_sum_assignment(-table)].sum()


def compute_purity(cluster_indices, labels):
    """Return the percentage of documents that have the most frequent class of their cluster."""
    return build_contingency_table(cluster_indices, labels).max(axis=1).sum()


def measure_clustering_with_known_k(train_samples, test_samples, encoder_name):
    """Compare the matched accuracy of `themes` and k-means, with one cluster per class."""
    texts, labels = zip(*train_samples[:MAX_POOL_SIZE], strict=True)
    class_count = len(set(labels))
    kmeans = KMeans(class_count, random_state=0)
    tfidf_matrix = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    clusterings = {
        "k-means on TF-IDF": kmeans.fit_predict(tfidf_matrix),
        "`themes`": cluster_texts(texts, class_count, None),
        "k-means on embeddings": kmeans.fit_predict(get_encoder(encoder_name).embed_texts(texts)),
        "with `--encoder`": cluster_texts(texts, class_count, encoder_name),
    }
    return {
        method: compute_matched_accuracy(cluster_indices, labels)
        for method, cluster_indices in clusterings.items()
    }


def measure_clustering_with_automatic_k(train_samples, test_samples, encoder_name):
    """Compare the purity of `themes` with one cluster per class and with its own cluster count."""
    texts, labels = zip(*train_samples[:MAX_POOL_SIZE], strict=True)
    metrics = {}
    for prefix, variant_encoder_name in (("", None), ("`--encoder`: ", encoder_name)):
        known_k_indices = cluster_texts(texts, len(set(labels)), variant_encoder_name)
        automatic_k_indices = cluster_texts(texts, None, variant_encoder_name)
        metrics[f"{prefix}purity, known k"] = compute_purity(known_k_indices, labels)
        metrics[f"{prefix}purity, automatic k"] = compute_purity(automatic_k_indices, labels)
        metrics[f"{prefix}themes"] = int(max(automatic_k_indices)) + 1
    return metrics


def print_results(title, measure_corpus, corpora_directory, included_corpora=None):
    """Print `measure_corpus(train_samples, test_samples, encoder_name)` for each corpus.

    `included_corpora` restricts the corpora by name. None includes all of them.
    """

    def iter_corpus_results():
        for corpus_name in list_corpus_names(corpora_directory):
            if included_corpora is not None and corpus_name not in included_corpora:
                continue
            train_samples = read_samples(corpora_directory, corpus_name, "train")
            test_samples = read_samples(corpora_directory, corpus_name, "test")
            test_size = min(len(test_samples), MAX_TEST_SAMPLES)
            test_samples = random.Random(0).sample(test_samples, test_size)
            encoder_name = "multilingual" if corpus_name in NON_ENGLISH_CORPORA else "english"
            yield corpus_name, measure_corpus(train_samples, test_samples, encoder_name)

    def get_cached_encoder(encoder_name, thread_count):
        return get_encoder(encoder_name)

    with (
        warnings.catch_warnings(action="ignore"),
        patch.object(semi_supervised_resources, "SentenceEncoder", get_cached_encoder),
    ):
        print_corpus_table(title, iter_corpus_results())


def benchmark_encoder_distillation(options):
    """Print `measure_encoder_distillation` for every corpus."""
    print_results("Encoder distillation", measure_encoder_distillation, options.corpora)


def benchmark_zero_shot(options):
    """Print `measure_zero_shot` for the corpora whose class names describe their classes."""
    print_results(
        "Zero-shot classification",
        measure_zero_shot,
        options.corpora,
        CORPORA_WITH_DESCRIPTIVE_CLASS_NAMES,
    )


def benchmark_clustering_with_known_k(options):
    """Print `measure_clustering_with_known_k` for the corpora of the zero-shot benchmark."""
    print_results(
        "Clustering with known k",
        measure_clustering_with_known_k,
        options.corpora,
        CORPORA_WITH_DESCRIPTIVE_CLASS_NAMES,
    )


def benchmark_clustering_with_automatic_k(options):
    """Print `measure_clustering_with_automatic_k` for `TOPIC_CORPORA`."""
    print_results(
        "Clustering with automatic k",
        measure_clustering_with_automatic_k,
        options.corpora,
        TOPIC_CORPORA,
    )
