"""Unicode normalization of a whole buffer, which processes only the characters that may change.

A cluster is a character with those that combine with it. Normalization never crosses a cluster
boundary, so each distinct cluster is normalized once and substituted at every occurrence. ASCII
capitals outside such clusters are lowercased by the splitter instead.
"""

from functools import lru_cache, partial

from mnbcli.features.characters import get_flag_source, is_ignorable_character
from mnbcli.features.substitution import replace_with_function
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.tokenizer_versions import TOKENIZER_SPECS, TokenizerSpec
from mnbcli.kernels.splitter import find_clusters

# Python sorts combining marks in quadratic time, so a longer cluster is normalized in chunks.
# Natural text has no such cluster.
_MAX_CLUSTER_LENGTH = 128


def normalize_texts(texts: TextBuffer, spec: TokenizerSpec) -> TextBuffer:
    """Return `texts` with every cluster normalized and case-folded."""
    if texts.data.isascii():
        return texts
    starts, lengths = find_clusters(texts.data, *get_flag_source(spec.version))
    return replace_with_function(texts, starts, lengths, partial(_normalize_cluster, spec.version))


def _normalize_cluster(tokenizer_version: int, cluster: str) -> str:
    if len(cluster) <= _MAX_CLUSTER_LENGTH:
        return _normalize_chunk(tokenizer_version, cluster)
    return "".join(
        _normalize_chunk(tokenizer_version, cluster[start : start + _MAX_CLUSTER_LENGTH])
        for start in range(0, len(cluster), _MAX_CLUSTER_LENGTH)
    )


@lru_cache(2**14)
def _normalize_chunk(tokenizer_version: int, chunk: str) -> str:
    spec = TOKENIZER_SPECS[tokenizer_version]
    retained = (character for character in chunk if not is_ignorable_character(character, spec))
    return spec.fold_text("".join(retained))
