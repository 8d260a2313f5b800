"""Replacement of substrings of a `TextBuffer`, which normalization and markup removal share."""

from collections.abc import Callable

import numpy as np

from mnbcli.features.string_array import StringArray
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.vocabulary import Vocabulary
from mnbcli.kernels.strings import replace_substrings
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array
from mnbcli.utils.errors import MnbError


def replace_with_constant(
    texts: TextBuffer, starts: Array, lengths: Array, replacement: bytes
) -> TextBuffer:
    """Return `texts` with each of the ordered, disjoint substrings replaced by `replacement`."""
    if not len(starts):
        return texts
    size = len(texts.data) - int(lengths.sum()) + len(starts) * len(replacement)
    return _apply_replacements(
        texts, starts, lengths, np.zeros(len(starts), np.int32), [replacement], size
    )


def replace_with_function(
    texts: TextBuffer, starts: Array, lengths: Array, transform: Callable[[str], str]
) -> TextBuffer:
    """Return `texts` with `transform` applied to each of the ordered, disjoint substrings.

    It is called once for each distinct substring.
    """
    if not len(starts):
        return texts
    vocabulary = Vocabulary()
    ids = vocabulary.add_terms(StringArray(np.frombuffer(texts.data, np.uint8), starts, lengths))
    # A Python string can contain a lone surrogate, which the splitter treats as a separator.
    originals = vocabulary.terms.to_lines().decode("utf-8", "surrogatepass").split("\n")[:-1]
    transformed = list(map(transform, originals))
    if transformed == originals:
        return texts
    replacements = [string.encode("utf-8", "surrogatepass") for string in transformed]
    replacement_lengths = np.array(list(map(len, replacements)), np.uint32)
    size = len(texts.data) - int(lengths.sum()) + int(replacement_lengths[ids].sum())
    if size > limits.MAX_NORMALIZED_BYTES:
        raise MnbError(
            f"A document exceeds the limit of {limits.MAX_NORMALIZED_BYTES >> 20} MB after "
            "Unicode normalization.",
            "Split it into smaller documents.",
        )
    return _apply_replacements(texts, starts, lengths, ids, replacements, size)


def _apply_replacements(
    texts: TextBuffer,
    starts: Array,
    lengths: Array,
    replacement_ids: Array,
    replacements: list[bytes],
    size: int,
) -> TextBuffer:
    data = bytearray(size)
    ends = replace_substrings(
        texts.data, texts.ends, starts, lengths, replacement_ids, replacements, data
    )
    return texts._replace(data=data.take_bytes(), ends=ends)
