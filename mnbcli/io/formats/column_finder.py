"""The rules that find the columns of each role: text, label, feature and id.

An explicit option takes precedence over the columns that the model was trained on, and those over
conventional names.
"""

import re
from collections.abc import Collection
from itertools import chain

from mnbcli.io.formats.column_names import (
    FALLBACK_ID_COLUMN_NAMES,
    HELPDESK_TITLE_COLUMN_NAMES,
    LABEL_COLUMN_NAME_TIERS,
    NON_LABEL_COLUMN_PATTERN,
    TEXT_COLUMN_NAME_TIERS,
    TITLE_COLUMN_NAMES,
    count_recognized_names,
    is_annotation_column,
    normalize_column_name,
)
from mnbcli.io.formats.header_index import HeaderIndex
from mnbcli.io.output_columns import COUNT_TABLE_ID_COLUMN, COUNT_TABLE_LABEL_COLUMN
from mnbcli.io.schema import DEFAULT_SCHEMA, InputSchema
from mnbcli.utils.errors import MnbError, UsageError
from mnbcli.utils.message_format import format_list, format_option, quote_text

_MAX_LISTED_COLUMNS = 24


class ColumnResolutionError(MnbError):
    """The table is readable, but a required column is missing or ambiguous."""


class ColumnFinder:
    """Finds column indices by role. The caller records each result in `header.assigned_indices`."""

    def __init__(
        self, header: HeaderIndex, schema: InputSchema, location: str, is_count_table: bool
    ) -> None:
        self._header = header
        self._schema = schema
        self._location = location
        self._is_count_table = is_count_table

    def find_explicit_column(self, column: str, option_name: str) -> int:
        """Return the index of `column`, a name or number passed to the option `option_name`."""
        option = format_option(option_name)
        indices = self._header.find_by_name(column)
        if len(indices) > 1:
            raise self.make_error(
                f"multiple columns are named {quote_text(column)}",
                f"Pass a column number to {option}.",
            )
        if indices:
            return indices[0]
        if self._header.has_column(column):
            return int(column) - 1
        hint = f"Pass a column name, or a number from 1, to {option}."
        if self._schema.options.delimiter:
            hint += f" Check {format_option('delimiter')}, or omit it."
        raise self.make_error(f"no column {quote_text(column)}", hint)

    def find_feature_columns(self) -> dict[int, str]:
        """Return the feature name for each feature column index.

        A column that substitutes for one of the model's feature columns takes that column's name.
        """
        requested_columns = self._schema.feature_columns
        training_names = self._schema.training_columns.feature_columns
        option = format_option("feature_column")
        for column in requested_columns:
            if column in training_names and not self._header.has_column(column):
                raise self.make_error(
                    f"the model's feature column {quote_text(column)} is missing",
                    f"If it has another name, pass {option} for each feature column.",
                )
        indices = [
            self.find_explicit_column(column, "feature_column") for column in requested_columns
        ]
        names_by_index = {index: self._header.names[index] or str(index + 1) for index in indices}
        if not training_names and not self._schema.training_columns.text_columns:
            return names_by_index
        if len(names_by_index) != len(training_names):
            raise UsageError(
                f"The model's feature columns are {format_list(training_names) or 'none'}.",
                f"Omit {option}.",
            )
        # Columns are matched by name where possible, and the rest in order.
        training_names_by_key = {normalize_column_name(name): name for name in training_names}
        matched_names = {
            index: training_names_by_key.get(normalize_column_name(name), "")
            for index, name in names_by_index.items()
        }
        unmatched_names = (name for name in training_names if name not in matched_names.values())
        return {index: name or next(unmatched_names) for index, name in matched_names.items()}

    def requires_text_column(self) -> bool:
        """Return False if the model, or else the table, has only feature columns as its input."""
        training_columns = self._schema.training_columns
        if training_columns.feature_columns:
            return bool(training_columns.text_columns)
        return bool(self._header.list_unassigned())

    def find_label_columns(self) -> list[int]:
        """Return the indices of the label columns, which may be none."""
        schema = self._schema
        header = self._header
        if schema.label_columns:
            return self._find_explicit_label_columns()
        if self._is_count_table and COUNT_TABLE_LABEL_COLUMN in header.names:
            return [header.names.index(COUNT_TABLE_LABEL_COLUMN)]
        training_names = schema.training_columns.label_columns
        training_matches = list(map(header.find_unassigned_by_name, training_names))
        if len(training_names) > 1:
            if all(training_matches):
                return [matches[0] for matches in training_matches]
            if any(training_matches) and schema.reads_label_column:
                missing_names = [
                    name for name in training_names if not header.find_unassigned_by_name(name)
                ]
                raise self.make_error(
                    f"the model's label column {format_list(missing_names, 3)} is missing",
                    f"Pass {format_option('label_column')} for each label column.",
                )
        if len(training_names) == 1 and training_matches[0]:
            indices = training_matches[0]
        else:
            indices = header.find_unassigned_by_tier(LABEL_COLUMN_NAME_TIERS)
        have_same_name = header.have_same_name(indices)
        if schema.multi_label and have_same_name:
            return indices
        if len(indices) > 1 and (self._is_count_table or schema.reads_label_column):
            hint = f"Select one with {format_option('label_column')}"
            if have_same_name:
                hint += f", or train with {format_option('multi_label')}"
            raise self._make_ambiguity_error(indices, "label", f"{hint}.")
        return indices[:1]

    def _find_explicit_label_columns(self) -> list[int]:
        schema = self._schema
        has_all_columns = all(map(self._header.has_column, schema.label_columns))
        if schema.requirements.allows_unlabelled and not has_all_columns:
            return []
        indices: list[int] = []
        for column in schema.label_columns:
            # In multi-label input, a name selects every column that has it.
            matches = self._header.find_by_name(column) if schema.multi_label else []
            indices += matches or [self.find_explicit_column(column, "label_column")]
        return list(dict.fromkeys(indices))

    def find_nested_label_column(self, nested_indices: Collection[int]) -> list[int]:
        """Return at most one column of objects whose name marks it as the label column."""
        for name in chain(self._schema.training_columns.label_columns, *LABEL_COLUMN_NAME_TIERS):
            for index in self._header.find_by_name(name):
                if index in nested_indices:
                    return [index]
        return []

    def find_label_by_elimination(self, text_indices: list[int]) -> list[int]:
        """Return the other column of a two-column table whose text column is conventional."""
        names = self._header.names
        candidates = self._header.list_unassigned(text_indices)
        data_names = [name for name in names if name and not is_annotation_column(name)]
        if len(data_names) != 2 or len(candidates) != 1:
            return []
        if NON_LABEL_COLUMN_PATTERN.search(names[candidates[0]]):
            return []
        return (
            candidates if count_recognized_names([names[text_indices[0]]], DEFAULT_SCHEMA) else []
        )

    def find_id_column(self) -> int | None:
        """Return the index of the id column, or None."""
        schema = self._schema
        header = self._header
        if schema.id_column is not None:
            return self.find_explicit_column(schema.id_column, "id_column")
        if self._is_count_table:
            # In a count table with either reserved column, a column named "id" is a term.
            if COUNT_TABLE_ID_COLUMN in header.names:
                return header.names.index(COUNT_TABLE_ID_COLUMN)
            if COUNT_TABLE_LABEL_COLUMN in header.names:
                return None
        indices = header.find_unassigned_by_name(schema.training_columns.id_column)
        if not indices:
            indices = header.find_unassigned_by_name("id")
        if len(indices) > 1 and schema.requirements.reads_ids:
            hint = f"Select one with {format_option('id_column')}."
            raise self._make_ambiguity_error(indices, "id", hint)
        if not indices and not self._is_count_table and not schema.options.no_input_header:
            indices = header.find_unassigned_by_tier([[name] for name in FALLBACK_ID_COLUMN_NAMES])
        return indices[0] if indices else None

    def infer_text_columns(self, has_label_column: bool) -> list[int]:
        """Return the indices of the text columns, where no option specifies them."""
        header = self._header
        training_names = self._schema.training_columns.text_columns
        training_matches = map(self._find_training_text_column, training_names)
        training_indices = [matches[0] for matches in training_matches if len(matches) == 1]
        if training_names and len(training_indices) == len(training_names):
            return training_indices
        title_indices = header.find_unassigned_by_tier([TITLE_COLUMN_NAMES])
        body_indices = header.find_unassigned_by_tier(TEXT_COLUMN_NAME_TIERS)
        if len(body_indices) > 1:
            hint = f"Pass {format_option('text_column')} for each column to read."
            raise self._make_ambiguity_error(body_indices, "text", hint)
        if not header.find_unassigned_by_tier(TEXT_COLUMN_NAME_TIERS[:1]):
            helpdesk_indices = header.find_unassigned_by_tier([HELPDESK_TITLE_COLUMN_NAMES])
            title_indices = sorted(title_indices + helpdesk_indices)
        remaining_indices = header.list_unassigned(title_indices)
        if body_indices or (title_indices and not remaining_indices):
            return title_indices + training_indices + body_indices
        if self._schema.options.no_input_header and len(remaining_indices) == 1:
            return remaining_indices
        raise self._make_missing_text_error(has_label_column)

    def _find_training_text_column(self, name: str) -> list[int]:
        """Return the columns that match the model's text column `name`.

        If the model has several text columns, a name may differ by one leading word.
        """
        indices = self._header.find_unassigned_by_name(name)
        if indices or len(self._schema.training_columns.text_columns) < 2:
            return indices
        return self._header.filter_unassigned(
            index
            for index, header_name in enumerate(self._header.names)
            if _differ_by_leading_word(header_name, name)
        )

    def make_error(self, message: str, hint: str) -> ColumnResolutionError:
        """Return an error that states `message` and lists the table's columns."""
        names = format_list([name for name in self._header.names if name], _MAX_LISTED_COLUMNS)
        return ColumnResolutionError(
            f"{self._location}: {message}. The columns are {names}.\n", hint
        )

    def _make_ambiguity_error(self, indices: list[int], role: str, hint: str) -> MnbError:
        names = format_list([self._header.names[index] for index in indices])
        return self.make_error(f"each of {names} could be the {role} column", hint)

    def _make_missing_text_error(self, has_label_column: bool) -> MnbError:
        options = format_option("text_column")
        if self._schema.options.no_input_header:
            return self.make_error(
                "cannot infer the text column without a header", f"Pass {options}."
            )
        if has_label_column:
            return self.make_error("no text column", f"Pass {options}.")
        if self._schema.requires_label_column:
            options += f" and {format_option('label_column')}"
        return self.make_error(
            "no text column",
            f"Pass {options}; or see {format_option('delimiter')}, "
            f"{format_option('no_input_header')} and {format_option('input_format', 'counts')}.",
        )


def _differ_by_leading_word(left_name: str, right_name: str) -> bool:
    """Return whether the longer name, without its first word, matches the shorter one."""
    shorter_name, longer_name = sorted((left_name, right_name), key=len)
    shorter_key = normalize_column_name(shorter_name)
    longer_key = normalize_column_name(re.sub(r"^[^\W_]+[ _.]", "", longer_name))
    return bool(shorter_key) and longer_key == shorter_key
