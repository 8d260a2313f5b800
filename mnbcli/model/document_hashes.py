"""64-bit hashes of documents. Each derives from a sum over terms, so it ignores their order.

- The content hash identifies a document's term counts, which are all that a model sees of it.
- The fingerprint is the content hash plus the hash of the label.
- The number-masked hash ignores numbers and ids, so documents that differ only in them share it.
- The duplicate key packs, from the most significant bit: the high bits of the number-masked hash,
  `CLASS_INDEX_BITS` of the content hash, and the class index in another `CLASS_INDEX_BITS`.
"""

from collections.abc import Sequence

import numpy as np

from mnbcli.features.labels import LabelConfig, hash_labels
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.string_array import StringArray
from mnbcli.features.token_types import get_unigram_and_number_masks
from mnbcli.features.vocabulary import Vocabulary
from mnbcli.kernels.ragged_rows import sum_term_values
from mnbcli.model.count_matrix import CLASS_INDEX_BITS
from mnbcli.utils.arrays import Array, ensure_capacity, hash_splitmix64

NUMBER_MASKED_HASH_SHIFT = 2 * CLASS_INDEX_BITS  # its bit offset in a duplicate key
CLASS_INDEX_MASK = 2**CLASS_INDEX_BITS - 1

# The low bits of a number-masked sum are a two's-complement counter, to which a number adds -2 and
# every other unigram adds 1. It is negative if more than a third of the unigrams are numbers.
_COUNTER_BITS = 24
_COUNTER_SIGN_BIT = 2 ** (_COUNTER_BITS - 1)
_NUMBER_SUMMAND = 2**64 - 2  # -2 as uint64

# Added to a pseudo-label's hash, so that its fingerprint differs from that under a true label.
_PSEUDO_LABEL_SALT = np.uint64(0x6775657373)


class DocumentHasher:
    """A hasher of documents that caches the hash of each term.

    Every call must pass the same vocabulary, to which terms may be appended between calls.
    """

    def __init__(self) -> None:
        # Two values per term: its hash, and its part in a number-masked sum.
        self._term_values = np.zeros(0, np.uint64)
        self._term_count = 0

    def compute_content_hashes(
        self, documents: RaggedArray, vocabulary: StringArray | Vocabulary
    ) -> Array:
        """Return the content hash of each of `documents`, whose ids index `vocabulary`."""
        return self.compute_hashes(documents, vocabulary)[0]

    def compute_hashes(
        self, documents: RaggedArray, vocabulary: StringArray | Vocabulary
    ) -> tuple[Array, Array]:
        """Return the content hash and the number-masked hash of each of `documents`.

        Numbers are masked only if they are at most a third of the document's unigrams. Otherwise,
        the number-masked hash derives from the content hash.
        """
        self._extend_term_values(vocabulary)
        content_sums, sums = sum_term_values(*documents.to_kernel_arrays(), self._term_values)
        content_hashes = hash_splitmix64(content_sums)
        is_maskable = ((sums & _COUNTER_SIGN_BIT) == 0) & (sums != 0)
        masked_keys = np.where(is_maskable, sums >> _COUNTER_BITS, content_hashes)
        return content_hashes, hash_splitmix64(masked_keys)

    def _extend_term_values(self, vocabulary: StringArray | Vocabulary) -> None:
        """Hash the terms that were appended to `vocabulary` since the previous call."""
        start = self._term_count
        stop = self._term_count = vocabulary.size
        if start == stop:
            return
        terms = _get_terms_from(vocabulary, start)
        term_hashes = terms.compute_hashes()
        is_unigram, is_number = get_unigram_and_number_masks(terms)
        summands = (term_hashes << _COUNTER_BITS) | 1
        summands[is_number] = _NUMBER_SUMMAND
        summands *= is_unigram
        self._term_values = ensure_capacity(self._term_values, 2 * stop)
        self._term_values[2 * start : 2 * stop : 2] = term_hashes
        self._term_values[2 * start + 1 : 2 * stop : 2] = summands


def encode_duplicate_keys(content_hashes: Array, masked_hashes: Array, labels: Array) -> Array:
    """Return the duplicate key of each document, given its two hashes and its class index."""
    masked_bits = masked_hashes >> NUMBER_MASKED_HASH_SHIFT
    text_keys = (masked_bits << CLASS_INDEX_BITS) | (content_hashes & CLASS_INDEX_MASK)
    return (text_keys << CLASS_INDEX_BITS) | labels.astype(np.uint64)


def remap_duplicate_key_classes(duplicate_keys: Array, new_class_indices: Array) -> Array:
    """Return `duplicate_keys` with each class index i replaced by `new_class_indices[i]`."""
    xor_masks = (np.arange(len(new_class_indices)) ^ new_class_indices).view(np.uint64)
    return duplicate_keys ^ xor_masks.take((duplicate_keys & CLASS_INDEX_MASK).view(np.intp))


def hash_pseudo_labels(classes: Sequence[str], label_config: LabelConfig) -> Array:
    """Return, for each class, the hash that it adds to a fingerprint as a pseudo-label."""
    return hash_labels(classes, label_config) + _PSEUDO_LABEL_SALT


def _get_terms_from(vocabulary: StringArray | Vocabulary, start: int) -> StringArray:
    """Return the terms whose ids are at least `start`."""
    if isinstance(vocabulary, StringArray):
        return vocabulary.take_strings(slice(start, None))
    return vocabulary.get_terms_from(start)
