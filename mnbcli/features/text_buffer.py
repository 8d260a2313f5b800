"""A batch of texts in one UTF-8 buffer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mnbcli.features.column_features import ColumnFeatures
from mnbcli.kernels.strings import encode_texts
from mnbcli.utils.arrays import Array, compute_lengths, find_nonzero


class TextBuffer(NamedTuple):
    """Concatenated texts, each followed by a terminator byte that cannot be part of a token.

    A document consists of `column_count` consecutive texts.
    """

    data: bytes
    ends: Array  # (n_texts,) the position of each terminator
    column_count: int = 1
    header_fields: HeaderFields | None = None
    column_features: ColumnFeatures | None = None

    @classmethod
    def from_strings(cls, strings: Sequence[str], column_count: int = 1) -> TextBuffer:
        """Encode `strings`, replacing any NUL with a space."""
        data, ends = encode_texts(strings)
        return cls(data, ends, column_count)

    @classmethod
    def from_terminated(cls, data: bytes, terminator: bytes, column_count: int = 1) -> TextBuffer:
        """Wrap `data`, in which each text ends with the single byte `terminator`."""
        return cls(data, find_nonzero(np.frombuffer(data, np.uint8) == terminator[0]), column_count)

    @property
    def document_count(self) -> int:
        """The number of documents."""
        return len(self.ends) // self.column_count

    @property
    def offsets(self) -> Array:
        """The (n_texts + 1,) byte offsets of the texts, including their terminators."""
        return np.concatenate([[0], self.ends + 1])

    def clear_documents(self, mask: Array) -> TextBuffer:
        """Return the buffer with empty texts for the documents in the (n_documents,) `mask`."""
        if not mask.any():
            return self
        is_text_retained = ~mask.repeat(self.column_count)
        lengths = compute_lengths(self.offsets)
        is_byte_retained = is_text_retained.repeat(lengths)
        is_byte_retained[self.ends] = True
        data = np.frombuffer(self.data, np.uint8)[is_byte_retained].tobytes()
        return self._replace(data=data, ends=np.where(is_text_retained, lengths, 1).cumsum() - 1)

    def get_document_text(self, index: int, max_bytes: int | None = None) -> str:
        """Return the text of one document for display, truncated to `max_bytes`."""
        start = self.ends[index * self.column_count - 1] + 1 if index else 0
        end = self.ends[(index + 1) * self.column_count - 1]
        if max_bytes is not None:
            end = min(end, start + max_bytes)
        return self.data[start:end].decode("utf-8", "ignore").replace("\0", " ")


class HeaderFields(NamedTuple):
    """Fields outside the body text, such as mail headers. Their terms include the field name."""

    field_names: tuple[str, ...]
    texts: TextBuffer  # one column per field, to be tokenized
    prefixed_tokens: list[list[str]]  # per document, the terms that are already encoded
    max_body_tokens: Array  # (n_documents,) the number of body tokens that are counted
