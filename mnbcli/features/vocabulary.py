"""Vocabularies, which map terms to ids: a growing one, and a frozen one for a fixed list."""

import numpy as np

from mnbcli.features.string_array import StringArray, check_term_bytes
from mnbcli.kernels.strings import search_sorted_strings
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array
from mnbcli.utils.errors import check_limit
from mnbcli.utils.message_format import format_option
lazy from mnbcli.kernels.term_table import TermTable

OOV_ID = -1  # the id of an out-of-vocabulary term
# A binary search takes about as long as this many insertions into a hash table.
_INSERTIONS_PER_SEARCH = 16


def check_vocabulary_size(term_count: int) -> None:
    """Raise `MnbError` if `term_count` exceeds `MAX_VOCABULARY_SIZE`."""
    hint = f"Pass a lower {format_option('ngrams')}, or use fewer documents."
    check_limit(term_count, limits.MAX_VOCABULARY_SIZE, "distinct words", hint)


class Vocabulary:
    """A growing set of terms, with consecutive ids in order of first occurrence."""

    def __init__(self) -> None:
        self._table = TermTable()

    @property
    def size(self) -> int:
        """The number of terms."""
        return self._table.size

    @property
    def terms(self) -> StringArray:
        """All terms, in id order."""
        return self.get_terms_from(0)

    def get_terms_from(self, first_id: int) -> StringArray:
        """Return the terms whose ids are at least `first_id`, in id order."""
        lines, offsets = self._table.get_lines(first_id)
        check_term_bytes(len(lines))
        offsets = (offsets - offsets[0]).astype(np.uint32)
        return StringArray(lines, offsets[:-1], offsets[1:] - offsets[:-1] - 1)

    def add_terms(self, terms: StringArray) -> Array:
        """Return the int32 id of each of `terms`, after adding the new ones."""
        ids = self._table.resolve_ids(*terms, True)
        check_vocabulary_size(self.size)
        return ids

    def lookup_ids(self, terms: StringArray) -> Array:
        """Return the int32 id of each of `terms`, or `OOV_ID`."""
        return self._table.resolve_ids(*terms, False)


class FrozenVocabulary:
    """A fixed, sorted list of terms, whose ids are their indices. Lookups are thread-safe.

    Lookups are binary searches until their total cost would exceed that of building a hash table,
    so that a few documents do not wait for a million insertions.
    """

    def __init__(self, terms: StringArray) -> None:
        self._terms = terms
        self._table: TermTable | None = None
        self._search_count = 0

    def lookup_ids(self, terms: StringArray) -> Array:
        """Return the int32 id of each of `terms`, or `OOV_ID`."""
        if self._table is None:
            self._search_count += terms.size
            if self._search_count * _INSERTIONS_PER_SEARCH <= self._terms.size:
                return search_sorted_strings(*self._terms, *terms)
        return self.build_table().resolve_ids(*terms, False)

    def build_table(self) -> TermTable:
        """Return the hash table, which is built on the first call."""
        if self._table is None:
            table = TermTable(self._terms.size)
            table.resolve_ids(*self._terms, True)
            self._table = table
        return self._table

    def __reduce__(self) -> tuple[type[FrozenVocabulary], tuple[StringArray]]:
        """Pickle the terms without the table, which a cluster's worker rebuilds."""
        return FrozenVocabulary, (self._terms,)
