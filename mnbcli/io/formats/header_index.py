"""Lookup of a table's columns by name or number."""

from collections.abc import Iterable, Sequence

from mnbcli.io.formats.column_names import normalize_column_name

_MAX_COLUMN_NUMBER_DIGITS = 8


class HeaderIndex:
    """The columns of a header, indexed by normalized name. Column indices start at 0.

    Attributes:
        names: The column names, without surrounding whitespace.
        assigned_indices: The columns that already have a role, or cannot have one.
    """

    def __init__(self, header: Sequence[str]) -> None:
        self.names = [name.strip() for name in header]
        self.assigned_indices: set[int] = set()
        self._indices_by_key: dict[str, list[int]] = {}
        for index, name in enumerate(header):
            self._indices_by_key.setdefault(normalize_column_name(name), []).append(index)

    def has_column(self, column: str) -> bool:
        """Return whether `column` is the name of a column, or its number from 1."""
        is_column_number = (
            column.isdecimal()
            and len(column) <= _MAX_COLUMN_NUMBER_DIGITS
            and 1 <= int(column) <= len(self.names)
        )
        return is_column_number or bool(self.find_by_name(column))

    def have_same_name(self, indices: Iterable[int]) -> bool:
        """Return whether the columns at `indices` all have the same normalized name."""
        return len({normalize_column_name(self.names[index]) for index in indices}) <= 1

    def find_by_name(self, name: str) -> list[int]:
        """Return the columns named exactly `name`, or else those with its normalized name."""
        normalized_matches = self._indices_by_key.get(normalize_column_name(name), [])
        exact_matches = [index for index in normalized_matches if self.names[index] == name.strip()]
        return exact_matches or normalized_matches

    def find_unassigned_by_name(self, name: str | None) -> list[int]:
        """Return the unassigned columns among `find_by_name(name)`; none for an empty `name`."""
        return self.filter_unassigned(self.find_by_name(name)) if name else []

    def find_unassigned_by_tier(self, tiers: Sequence[Sequence[str]]) -> list[int]:
        """Return the unassigned columns of the first tier of normalized names that has any."""
        for tier in tiers:
            matches = [index for key in tier for index in self._indices_by_key.get(key, [])]
            if indices := self.filter_unassigned(matches):
                return sorted(indices)
        return []

    def list_unassigned(self, excluded_indices: Sequence[int] = ()) -> list[int]:
        """Return the unassigned columns that have a name, except `excluded_indices`."""
        return self.filter_unassigned(
            index for index, name in enumerate(self.names) if name and index not in excluded_indices
        )

    def filter_unassigned(self, indices: Iterable[int]) -> list[int]:
        """Return those of `indices` that are unassigned."""
        return [index for index in indices if index not in self.assigned_indices]
