"""The API function `annotate`."""

import os
from contextlib import ExitStack

from mnbcli.api.corpus import Corpus, read
from mnbcli.api.inputs import Thresholds, create_context, parse_decision_policy, validate_model
from mnbcli.io.formats.registry import (
    ANNOTATION_ONLY_FORMAT_NAMES,
    OUTPUT_FORMAT_NAMES,
    create_formatter,
    get_output_extension,
    resolve_output_format,
)
from mnbcli.io.output import Output
from mnbcli.io.schema import InputRequirements
from mnbcli.io.sink import open_sink
from mnbcli.model.model import Model
from mnbcli.utils.files import combine_read_permissions, get_read_permission, reject_input_overwrite
from mnbcli.workflows.batches import compute_max_block_rows
from mnbcli.workflows.model_schema import build_model_schema
from mnbcli.workflows.predict import PredictionRequest
lazy from mnbcli.workflows.annotate import AnnotationInput, annotate_predictions


def annotate(
    model: Model,
    source: Corpus | str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    min_confidence: float | None = None,
    thresholds: Thresholds = None,
    only: str | None = None,
    model_id: bool = False,
    raw_cells: bool = False,
    jobs: int | None = None,
) -> None:
    """Write a copy of a table or of mail with predictions, as `mnbcli predict --annotate` does.

    Parameters
    ----------
    model : Model
        A trained model.
    source : str, path-like or Corpus
        The input. Pass the result of `read` to set reading options.
    destination : str or path-like
        The file to write. If its extension names another format, the records are converted.
    min_confidence : float, optional
        A prediction with a lower confidence has no label, and the status "unsure". The default is
        0, or 0.99 for mail with a single-label model and no `thresholds`.
    thresholds : dict of label to float, optional
        Per-label probability thresholds, as for `predict`.
    only : str, optional
        Write only the records with this predicted label.
    model_id : bool, default False
        Whether to add the id of `model` to every record.
    raw_cells : bool, default False
        Whether to omit the apostrophe that escapes a cell that resembles a spreadsheet formula.
    jobs : int, optional
        The number of worker processes, as for `train`.

    Raises
    ------
    MnbError
        If `source` is invalid or is a single document, or `destination` is an input file.
    """
    policy = parse_decision_policy(model, min_confidence or 0, thresholds)
    corpus = source if isinstance(source, Corpus) else read(source)
    path = os.fspath(destination)
    requirements = InputRequirements(reads_ids=False, retains_records=True)
    schema = build_model_schema(validate_model(model), corpus.options, requirements)
    reader = corpus.create_reader(schema)
    reject_input_overwrite(path, reader.iter_paths())

    format_names = (*OUTPUT_FORMAT_NAMES, *ANNOTATION_ONLY_FORMAT_NAMES)
    requested_format = resolve_output_format(path, None, format_names)
    max_block_rows = compute_max_block_rows(len(model.classes))
    annotation_input = AnnotationInput(
        reader, max_block_rows, requested_format, get_output_extension(path)
    )
    native_format = annotation_input.native_format_name
    formatter = create_formatter(native_format or requested_format or "tsv", raw_cells=raw_cells)
    read_permission = combine_read_permissions(
        model.read_permission, get_read_permission(reader.iter_paths())
    )
    with ExitStack() as stack:
        sink = stack.enter_context(
            open_sink(path, "writes", read_permission, is_final_output=False)
        )
        if not native_format:
            sink = stack.enter_context(formatter.wrap_sink(sink, path))
        annotate_predictions(
            model,
            annotation_input,
            Output(path, sink, formatter),
            create_context(jobs),
            PredictionRequest(policy, label_filter=only),
            has_explicit_min_confidence=min_confidence is not None,
            should_add_model_id=model_id,
        )
