"""Writing an annotated copy of the input: its records, with columns added."""

from typing import Any

import numpy as np

from mnbcli.features.batch import Batch
from mnbcli.io.formats.annotation import (
    AnnotationColumn,
    AnnotationFields,
    AnnotationSchema,
    AnnotationTarget,
    Annotator,
)
from mnbcli.io.formats.base import FileFormat
from mnbcli.io.formats.layout import SourceLayout
from mnbcli.io.formats.lines import LINES_FORMAT
from mnbcli.io.formats.workbook import WORKBOOK_FORMAT
from mnbcli.io.formats.workbook.xlsx import reject_macro_extension
from mnbcli.io.inputs import InputReader
from mnbcli.io.output import Output
from mnbcli.io.output_columns import MODEL_ID_COLUMN, PREDICTION_COLUMNS
from mnbcli.io.paths import get_display_name
from mnbcli.kernels.posterior import find_top_classes
from mnbcli.model.decision import (
    STATUS_NAMES,
    STATUS_OK,
    STATUS_UNSURE,
    BatchPredictions,
    DecisionPolicy,
)
from mnbcli.model.model import Model
from mnbcli.model.serialization import compute_model_id
from mnbcli.utils.arrays import Array
from mnbcli.utils.errors import MnbError, UsageError, WarningCallback
from mnbcli.utils.message_format import format_option, format_subcommand
from mnbcli.workflows.batches import WorkflowContext
from mnbcli.workflows.predict import PredictionRequest, predict_batches
lazy from mnbcli.io.formats import conversion

# A delivery agent files mail by its label, and a false positive costs more than a missed spam.
DEFAULT_MAIL_MIN_CONFIDENCE = 0.99
# The copy of an empty input is empty in any of these formats.
_EMPTY_INPUT_FORMAT_NAMES = ("tsv", "csv", "jsonl")
_CONFIDENCE_COLUMN = PREDICTION_COLUMNS[1]


class AnnotationInput:
    """An input to annotate. The layout of its first source determines how the copy is written.

    `blocks` yields its blocks, and `layouts` grows as each source is opened.
    """

    def __init__(
        self,
        inputs: InputReader,
        max_block_rows: int,
        requested_format: str | None,
        output_extension: str,
        is_table_required: bool = False,
    ) -> None:
        """Read `inputs` up to its first layout.

        `requested_format` is the output format that the user chose, possibly by means of
        `output_extension`. With `is_table_required`, an input without columns is converted.
        """
        _reject_single_documents(inputs)
        if requested_format == "table":
            raise UsageError(
                f"{format_option('annotate')} cannot write a terminal table: it writes records."
            )
        if requested_format == "jsonl" and output_extension == "json":
            requested_format = "json"
        self._inputs = inputs
        self._requested_format = requested_format
        self._output_extension = output_extension
        self._is_table_required = is_table_required
        self._input_format: FileFormat[Any] = LINES_FORMAT
        self.layouts: list[SourceLayout[Any]] = []
        self.blocks = inputs.iter_blocks(max_block_rows, self._add_layout)
        for _ in self.blocks:
            if self.layouts:
                break

        if self.native_format_name != WORKBOOK_FORMAT.name:
            reject_macro_extension(output_extension)
        if self.is_mail and not self.native_format_name:
            raise UsageError(
                f"{format_option('annotate')} writes mail only as mail, not as {requested_format}.",
                f"Omit {format_option('annotate')} to write a table of predictions.",
            )

    @property
    def is_mail(self) -> bool:
        """Whether the input consists of mail messages."""
        return self._input_format.is_mail

    @property
    def native_format_name(self) -> str | None:
        """The name of the input's format, or None if the copy is converted to another."""
        if self._is_table_required and not self._input_format.has_columns:
            return None
        names = self.layouts[0].native_format_names if self.layouts else _EMPTY_INPUT_FORMAT_NAMES
        if self._requested_format and self._requested_format not in names:
            return None
        return names[0]

    def create_annotator(
        self, schema: AnnotationSchema, output: Output, warn: WarningCallback
    ) -> Annotator:
        """Return the annotator that adds the columns of `schema` and writes to `output`."""
        if self.is_mail and _CONFIDENCE_COLUMN not in schema.column_names:
            raise UsageError(
                f"Only {format_subcommand('predict')} can write an annotated copy of mail.",
                f"Omit {format_option('annotate')}.",
            )
        target = AnnotationTarget(
            self.layouts or [SourceLayout((), [], None)],
            schema,
            output.formatter,
            output.sink,
            output.is_input_pipe,
            warn,
            self._output_extension,
        )
        if self.native_format_name and self._input_format.annotator_factory:
            return self._input_format.annotator_factory(target, target.first_layout.details)
        column_names = self._collect_column_names(target.first_layout)
        return conversion.create_annotator(target, column_names, self._requested_format == "json")

    def _collect_column_names(self, layout: SourceLayout[Any]) -> list[str]:
        """Return the input's column names, reading files again if any record may add a column."""
        column_names = layout.column_names
        if layout.extend_column_names and not self._inputs.pipe_paths:
            for block in filter(None, self._inputs.iter_blocks()):
                column_names = layout.extend_column_names(block.parse_batch(), column_names)
        return column_names

    def _add_layout(
        self, file_format: FileFormat[Any], layout: SourceLayout[Any], source_name: str
    ) -> None:
        if not self.layouts:
            self._input_format = file_format
        elif not self._can_append_source(file_format, layout):
            raise MnbError(
                f"{source_name} differs from the first input in format or columns, so the two "
                "cannot share an annotated copy.",
                "Annotate one file at a time.",
            )
        self.layouts.append(layout)

    def _can_append_source(self, file_format: FileFormat[Any], layout: SourceLayout[Any]) -> bool:
        """Return whether a source with `layout` can follow the first source in one copy."""
        if file_format.annotator_factory is not self._input_format.annotator_factory:
            return False
        first_layout = self.layouts[0]
        has_same_dialect = (
            first_layout.dialect is not None and first_layout.dialect == layout.dialect
        )
        has_compatible_columns = (
            first_layout.column_names == layout.column_names
            or first_layout.extend_column_names is not None
        )
        return has_compatible_columns and (has_same_dialect or not self.native_format_name)


def annotate_predictions(
    model: Model,
    annotation_input: AnnotationInput,
    output: Output,
    context: WorkflowContext,
    request: PredictionRequest,
    *,
    has_explicit_min_confidence: bool,
    should_add_model_id: bool = False,
) -> None:
    """Write a copy of `annotation_input` with `PREDICTION_COLUMNS` added.

    Mail is labelled only from `DEFAULT_MAIL_MIN_CONFIDENCE`, unless there is an explicit minimum
    confidence or a class threshold, or the model is multi-label.
    """
    uses_mail_policy = annotation_input.is_mail and not (
        has_explicit_min_confidence or request.policy.class_thresholds or model.is_multi_label
    )
    if uses_mail_policy:
        request = request._replace(policy=DecisionPolicy(DEFAULT_MAIL_MIN_CONFIDENCE))
    schema = _build_schema(model, should_add_model_id, request.label_filter is not None)
    format_batch, write_chunks = annotation_input.create_annotator(schema, output, context.warn)
    current_model = model

    def reload_model() -> tuple[Model, DecisionPolicy]:
        nonlocal current_model
        assert request.model_provider is not None
        current_model, policy = request.model_provider()
        return current_model, request.policy if uses_mail_policy else policy

    def annotate_batch(predictions: BatchPredictions, batch: Batch) -> Any:
        return format_batch(_build_fields(current_model, predictions, should_add_model_id), batch)

    results = predict_batches(
        model,
        lambda max_block_rows: annotation_input.blocks,
        annotate_batch,
        context,
        request._replace(model_provider=reload_model if request.model_provider else None),
    )
    write_chunks(chunk for _, chunk in results)


def _reject_single_documents(inputs: InputReader) -> None:
    """Raise if a source is a single document, which has no records to annotate."""
    if inputs.texts:
        source_name = format_option("text")
    else:
        document_paths = (
            source.path for source in inputs.iter_sources() if source.file_format.reader is None
        )
        source_name = get_display_name(next(document_paths, ""))
    if source_name:
        raise UsageError(
            f"{format_option('annotate')} needs records, but {source_name} is a single document.",
            f"Omit it, or pass {format_option('input_format', 'lines')} for one document per line.",
        )


def _build_schema(
    model: Model, should_add_model_id: bool, should_filter_rows: bool
) -> AnnotationSchema:
    """Return the names and the categories of the columns that `_build_fields` fills."""
    classes = model.classes
    column_names = [*PREDICTION_COLUMNS]
    categories: list[tuple[str, ...] | None] = [classes, None, STATUS_NAMES, classes, classes]
    if should_add_model_id:
        column_names.append(MODEL_ID_COLUMN)
        categories.append((compute_model_id(model),))
    return AnnotationSchema(column_names, categories, should_filter_rows)


def _build_fields(
    model: Model, predictions: BatchPredictions, should_add_model_id: bool
) -> AnnotationFields:
    """Return the label, confidence, status and two top classes of each predicted row."""
    top_classes, runner_up_classes = _find_top_two_classes(predictions, len(model.classes))
    columns = [
        AnnotationColumn(*predictions.decode_labels(model.classes)),
        AnnotationColumn(None, predictions.confidences),
        AnnotationColumn(STATUS_NAMES, predictions.statuses),
        AnnotationColumn(model.classes, top_classes),
        AnnotationColumn(model.classes, runner_up_classes),
    ]
    if should_add_model_id:
        category_indices = np.zeros(len(predictions.row_indices), np.intp)
        columns.append(AnnotationColumn((compute_model_id(model),), category_indices))
    return AnnotationFields(predictions.row_indices, columns)


def _find_top_two_classes(predictions: BatchPredictions, class_count: int) -> tuple[Array, Array]:
    """Return the (n_rows,) indices of the two most probable classes, with -1 for none."""
    scores = predictions.probabilities if predictions.is_multi_label else predictions.log_probs
    # Every score is made finite, so that the top class cannot also be the runner-up.
    scores = np.maximum(scores, -np.finfo(float).max, dtype=np.float64, order="C")
    top_classes = find_top_classes(scores)
    scores[np.arange(len(top_classes)), top_classes] = -np.inf
    runner_up_classes = find_top_classes(scores) if class_count > 1 else -1
    is_ranked = (predictions.statuses == STATUS_OK) | (predictions.statuses == STATUS_UNSURE)
    return np.where(is_ranked, top_classes, -1), np.where(is_ranked, runner_up_classes, -1)
