"""The input schema: what a reader must know besides the bytes of its input.

`build_input_schema` combines the user's options, the command's requirements and the model's
settings. `formats.columns.resolve_columns` resolves the result against the header of a file or of
an in-memory table.
"""

from enum import Enum, auto
from typing import NamedTuple

from mnbcli.features.batch import EMPTY_COLUMN_NAMES, ColumnNames
from mnbcli.features.tokenizer_versions import (
    LATEST_TOKENIZER_VERSION,
    TOKENIZER_SPECS,
    TokenizerSpec,
)
from mnbcli.io.options import InputOptions
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_list


class LabelRequirement(Enum):
    """Whether the input must supply labels."""

    REQUIRED = auto()
    OPTIONAL = auto()
    IGNORED = auto()


class InputRequirements(NamedTuple):
    """What a command requires of its input, independently of the user's options.

    Attributes:
        labels: Whether labels are required, optional or ignored.
        allows_unlabelled: The input may be an unlabelled collection: a named label column may be
            absent, and a plain text file has one document per line.
        applies_label_options: The options `label` and `label_from` apply to this input.
        reads_ids: Document ids are parsed.
        retains_records: Batches retain their source records, to write an annotated copy.
        reads_all_columns: Columnar formats also load the columns that have no role.
        sorts_sources: Sources are sorted, so that the result is independent of argument order.
        passthrough_option: The option that names the passthrough columns, for messages.
    """

    labels: LabelRequirement = LabelRequirement.IGNORED
    allows_unlabelled: bool = False
    applies_label_options: bool = True
    reads_ids: bool = True
    retains_records: bool = False
    reads_all_columns: bool = False
    sorts_sources: bool = False
    passthrough_option: str = "keep"


# Documents to classify.
PREDICTION_INPUT = InputRequirements()
# Labelled documents that are identified in the results.
EVALUATION_INPUT = InputRequirements(LabelRequirement.REQUIRED)
# Labelled documents that are only counted.
TRAINING_INPUT = InputRequirements(LabelRequirement.REQUIRED, reads_ids=False)
# Documents of which any number may have a label.
PARTLY_LABELLED_INPUT = InputRequirements(LabelRequirement.OPTIONAL, allows_unlabelled=True)
# Partly labelled documents whose passthrough column is the one to group by.
REPORT_INPUT = PARTLY_LABELLED_INPUT._replace(passthrough_option="by")
# The pool of documents for semi-supervised training.
UNLABELLED_INPUT = PARTLY_LABELLED_INPUT._replace(applies_label_options=False, reads_ids=False)


class InputSchema(NamedTuple):
    """The immutable configuration of a reader. Create it with `build_input_schema`.

    A column is given by name or by its number from 1. A role with no explicit column is inferred
    from `training_columns` or from conventional names when the schema is resolved.

    Attributes:
        options: The user's options, for the format, dialect, encoding and constant label. Column
            roles and `multi_label` must be read from the schema's own fields.
        requirements: What the command requires of the input.
        text_columns: The explicit text columns.
        label_columns: The explicit label columns.
        feature_columns: The explicit feature columns, or else those of the model.
        id_column: The explicit id column.
        passthrough_columns: The columns that are copied to the output.
        multi_label: A label cell may be a list, and labels may span several columns.
        training_columns: The columns that the model was trained on.
        tokenizer_version: The model's tokenizer version, which determines how mail is read.
    """

    options: InputOptions
    requirements: InputRequirements
    text_columns: tuple[str, ...]
    label_columns: tuple[str, ...]
    feature_columns: tuple[str, ...]
    id_column: str | None
    passthrough_columns: tuple[str, ...]
    multi_label: bool
    training_columns: ColumnNames
    tokenizer_version: int

    @property
    def tokenizer_spec(self) -> TokenizerSpec:
        """The specification of `tokenizer_version`."""
        return TOKENIZER_SPECS[self.tokenizer_version]

    @property
    def reads_label_column(self) -> bool:
        """Whether labels are read from a column, if there is one."""
        labels = self.requirements.labels
        return labels is not LabelRequirement.IGNORED and self.options.label is None

    @property
    def requires_label_column(self) -> bool:
        """Whether a table with no label column is an error."""
        return self.requirements.labels is LabelRequirement.REQUIRED and self.reads_label_column

    @property
    def referenced_columns(self) -> list[str]:
        """Every column that the user or the model names."""
        names = (
            *self.text_columns,
            *self.label_columns,
            self.id_column,
            *self.passthrough_columns,
            *self.feature_columns,
            *self.training_columns.text_columns,
            *self.training_columns.label_columns,
            self.training_columns.id_column,
        )
        return [name for name in names if name]

    @property
    def implies_table(self) -> bool:
        """Whether a column or a dialect is specified, so that the input must be a table."""
        options = self.options
        return bool(
            self.text_columns
            or self.label_columns
            or self.id_column
            or self.passthrough_columns
            or self.feature_columns
            or options.delimiter
            or options.quote_char
            or options.escape_char
            or options.no_input_header
            or options.quotes is not None
        )

    @property
    def requires_table(self) -> bool:
        """Whether input of unknown format must be read as a table."""
        return self.implies_table or (self.requires_label_column and not self.options.label_from)


def build_input_schema(
    options: InputOptions,
    requirements: InputRequirements = PREDICTION_INPUT,
    *,
    training_columns: ColumnNames = EMPTY_COLUMN_NAMES,
    tokenizer_spec: TokenizerSpec = TOKENIZER_SPECS[LATEST_TOKENIZER_VERSION],
    multi_label: bool | None = None,
) -> InputSchema:
    """Combine the user's `options` and the command's `requirements` with a model's settings.

    The keyword arguments describe the model that is loaded or being trained. If `multi_label` is
    None, `options.multi_label` applies.
    """
    if not requirements.applies_label_options:
        options = options._replace(label=None, label_from=None)
    explicit_features = tuple(dict.fromkeys(options.feature_columns))
    return InputSchema(
        options=options,
        requirements=requirements,
        text_columns=options.text_columns,
        label_columns=options.label_columns,
        feature_columns=explicit_features or training_columns.feature_columns,
        id_column=options.id_column,
        passthrough_columns=options.keep,
        multi_label=options.multi_label if multi_label is None else multi_label,
        training_columns=training_columns,
        tokenizer_version=tokenizer_spec.version,
    )


DEFAULT_SCHEMA = build_input_schema(InputOptions())


def make_missing_features_error(source_name: str, schema: InputSchema) -> MnbError:
    """Return the error for a source that has no columns to read features from."""
    return MnbError(
        f"The feature column {format_list(schema.feature_columns)} is required, "
        f"but {source_name} has no columns.",
        "Pass a table that has the column. Its cells may be empty.",
    )
