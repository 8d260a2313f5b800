"""Optional resources for pseudo-labelling: a sentence encoder, and descriptions of the classes."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mnbcli.features.batch import Batch
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.features.tokenizer import TokenizerConfig, strip_markup
from mnbcli.semi_supervised.embeddings import Embeddings
from mnbcli.utils.arrays import Array
lazy from mnbcli.semi_supervised.encoder import MAX_INPUT_CHARACTERS, SentenceEncoder

# Matches the word boundaries of snake_case and camelCase names.
_NAME_BOUNDARY_PATTERN = r"[_\s]+|(?<=[a-z])(?=[A-Z])"
_MAX_UTF8_BYTES_PER_CHARACTER = 4


class SemiSupervisedResources(NamedTuple):
    """The resources that semi-supervised learning may use in addition to the documents."""

    encoder: SentenceEncoder | None = None
    # (text, class) samples, where the text is the class's name, a description or an example.
    class_descriptions: Sequence[tuple[str, str]] = ()

    def embed_documents(
        self, texts: Sequence[str], progress: Callable[[float], None]
    ) -> Embeddings | None:
        """Encode `texts`, each distinct one once. An empty text gets the zero vector.

        Return None if there is no encoder, or there are fewer than two distinct nonempty texts.
        """
        distinct_texts = list(dict.fromkeys(["", *texts]))
        if self.encoder is None or len(distinct_texts) < 3:
            return None
        vectors: Array = self.encoder.embed_texts(distinct_texts, progress)
        vectors[0] = 0
        index_by_text = {text: index for index, text in enumerate(distinct_texts)}
        return Embeddings.from_vectors(vectors[np.array([index_by_text[text] for text in texts])])


NO_RESOURCES = SemiSupervisedResources()


def expand_class_descriptions(rows: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """Expand (description, class) `rows` into distinct (text, class) samples.

    The samples are each class name, split into words, and each nonblank line of a description.
    """
    names = [(re.sub(_NAME_BOUNDARY_PATTERN, " ", label), label) for _, label in rows]
    lines = [(line, label) for text, label in rows for line in text.splitlines() if line.strip()]
    return list(dict.fromkeys([*names, *lines]))


def extract_text_prefixes(
    batch: Batch, rows: Sequence[int], tokenizer_config: TokenizerConfig
) -> list[str]:
    """Return the prefix of each of `rows` that an encoder reads, without markup.

    Whitespace is collapsed. Input that consists of counts has no text, and yields empty strings.
    """
    documents = strip_markup(batch.documents, tokenizer_config)
    if not isinstance(documents, TextBuffer):
        return [""] * len(rows)
    max_bytes = _MAX_UTF8_BYTES_PER_CHARACTER * MAX_INPUT_CHARACTERS
    return [
        " ".join(documents.get_document_text(row, max_bytes).split())[:MAX_INPUT_CHARACTERS]
        for row in rows
    ]
