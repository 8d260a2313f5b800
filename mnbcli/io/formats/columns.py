"""Resolution of an input schema against a header: which columns have which role."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from mnbcli.features.batch import ColumnNames
from mnbcli.io.formats.column_finder import ColumnFinder
from mnbcli.io.formats.column_names import is_annotation_column, is_count_table
from mnbcli.io.formats.header_index import HeaderIndex
from mnbcli.io.output_columns import QUERY_COLUMNS
from mnbcli.io.schema import InputSchema
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_option

# In Prodigy's exports, this column records whether the label was accepted.
_REVIEW_STATUS_COLUMN = "answer"


class ColumnSelection(NamedTuple):
    """The column indices, from 0, of each role.

    Attributes:
        text_indices: The text columns; in a count table, the term columns.
        indicator_names: The names of the label columns, if there are several different ones.
        review_status_index: The column that records whether the label was accepted.
        feature_names: The feature name for each of `feature_indices`.
    """

    text_indices: tuple[int, ...]
    label_indices: tuple[int, ...]
    id_index: int | None
    passthrough_indices: tuple[int, ...]
    indicator_names: tuple[str, ...] = ()
    review_status_index: int | None = None
    feature_indices: tuple[int, ...] = ()
    feature_names: tuple[str, ...] = ()

    @property
    def primary_index(self) -> int:
        """The first column that documents are read from."""
        return (*self.text_indices, *self.feature_indices)[0]

    @property
    def input_indices(self) -> tuple[int, ...]:
        """All columns that have a role, other than passthrough."""
        optional_indices = (self.id_index, self.review_status_index)
        return (
            *self.text_indices,
            *self.feature_indices,
            *self.label_indices,
            *(index for index in optional_indices if index is not None),
        )

    def get_passthrough_names(
        self, header: Sequence[str], requested_columns: Sequence[str]
    ) -> tuple[str, ...]:
        """Return the output names of the passthrough columns.

        A column requested by number takes its name in `header`, unless that is empty or in use.
        """
        names = list(requested_columns)
        for position, column_index in enumerate(self.passthrough_indices):
            if requested_columns[position].isdecimal():
                header_name = header[column_index].strip()
                if header_name and header_name not in names:
                    names[position] = header_name
        return tuple(names)

    def get_column_names(self, header: Sequence[str], is_count_table: bool = False) -> ColumnNames:
        """Return the names in `header` of the selected columns, as a model stores them."""

        def get_name(index: int | None) -> str | None:
            return None if index is None else header[index].strip() or None

        text_names = () if is_count_table else tuple(filter(None, map(get_name, self.text_indices)))
        label_name = get_name(self.label_indices[0]) if self.label_indices else None
        return ColumnNames(
            text_columns=text_names,
            label_column=self.indicator_names or label_name,
            id_column=get_name(self.id_index),
            feature_columns=self.feature_names,
        )


def resolve_columns(
    header: Sequence[str], schema: InputSchema, location: str, nested_indices: Collection[int] = ()
) -> ColumnSelection:
    """Resolve `schema` against the `header` of a file or an in-memory table.

    The columns at `nested_indices` hold objects. Roles are inferred for the key paths into them,
    and for such a column itself only as the label column.
    """
    if list(header) == list(QUERY_COLUMNS):
        schema = _build_query_schema(schema)
    has_counts = is_count_table(header, schema)
    header_index = HeaderIndex(header)
    finder = ColumnFinder(header_index, schema, location, has_counts)
    assigned_indices = header_index.assigned_indices
    assigned_indices.update(nested_indices)
    assigned_indices.update(
        index for index, name in enumerate(header) if is_annotation_column(name)
    )

    text_indices = [
        finder.find_explicit_column(name, "text_column") for name in schema.text_columns
    ]
    passthrough_indices = tuple(
        finder.find_explicit_column(name, schema.requirements.passthrough_option)
        for name in schema.passthrough_columns
    )
    feature_names = {} if has_counts else finder.find_feature_columns()
    assigned_indices.update(text_indices, feature_names)

    label_indices = finder.find_label_columns()
    if not label_indices and nested_indices:
        label_indices = finder.find_nested_label_column(nested_indices)
    _reject_overlapping_roles(label_indices, text_indices, feature_names, location)
    assigned_indices.update(label_indices)

    id_index = finder.find_id_column()
    if id_index is not None:
        assigned_indices.add(id_index)

    if not text_indices and has_counts:
        text_indices = header_index.list_unassigned()
        if not text_indices:
            raise finder.make_error("no count columns", f"Check {format_option('delimiter')}.")
    elif not text_indices and (not feature_names or finder.requires_text_column()):
        text_indices = finder.infer_text_columns(has_label_column=bool(label_indices))

    can_infer_label = not (has_counts or nested_indices or schema.requirements.allows_unlabelled)
    if not schema.reads_label_column:
        label_indices = []
    elif text_indices and not label_indices and can_infer_label:
        label_indices = finder.find_label_by_elimination(text_indices)
    if not label_indices and schema.requires_label_column:
        raise finder.make_error(
            "no label column",
            f"Pass {format_option('label_column')}, or {format_option('label', 'NAME')}.",
        )

    indicator_names: tuple[str, ...] = ()
    if not header_index.have_same_name(label_indices):
        indicator_names = tuple(header_index.names[index] for index in label_indices)
    review_status_index = None
    if label_indices and not has_counts:
        review_status_index = _find_review_status_column(header, [*label_indices, *text_indices])
    return ColumnSelection(
        text_indices=tuple(dict.fromkeys(text_indices)),
        label_indices=tuple(label_indices),
        id_index=id_index,
        passthrough_indices=passthrough_indices,
        indicator_names=indicator_names,
        review_status_index=review_status_index,
        feature_indices=tuple(feature_names),
        feature_names=tuple(feature_names.values()),
    )


def _build_query_schema(schema: InputSchema) -> InputSchema:
    """Return `schema` for the output of `label --next`, which has fixed column names."""
    return schema._replace(
        text_columns=(),
        label_columns=(),
        id_column=None,
        feature_columns=(),
        training_columns=ColumnNames(text_columns=("text",), label_column="label", id_column="id"),
    )


def _reject_overlapping_roles(
    label_indices: Collection[int],
    text_indices: Collection[int],
    feature_indices: Collection[int],
    location: str,
) -> None:
    if set(label_indices) & set(text_indices):
        raise MnbError(
            f"{location}: {format_option('text_column')} and {format_option('label_column')} "
            "refer to the same column."
        )
    if set(label_indices) & set(feature_indices):
        raise MnbError(f"{location}: {format_option('feature_column')} refers to the label column.")


def _find_review_status_column(header: Sequence[str], excluded_indices: list[int]) -> int | None:
    for index, name in enumerate(header):
        if name == _REVIEW_STATUS_COLUMN and index not in excluded_indices:
            return index
    return None
