"""The API function `report`."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from mnbcli.analysis.gates import check_estimated_accuracy
from mnbcli.analysis.grouping import PERIOD_FORMATTERS
from mnbcli.analysis.report import Report
from mnbcli.api.corpus import Corpus, get_input_options
from mnbcli.api.inputs import create_context, validate_model
from mnbcli.api.semi_supervised_inputs import create_partly_labelled_reader
from mnbcli.api.table_input import ObjectTable
from mnbcli.io.schema import REPORT_INPUT
from mnbcli.model.model import Model
from mnbcli.utils.errors import UsageError
from mnbcli.utils.message_format import format_list
from mnbcli.workflows.batches import BlockStreamFactory
from mnbcli.workflows.model_schema import build_model_schema
from mnbcli.workflows.report import ReportGrouping, build_report


def report(
    model: Model,
    texts: Iterable[Any],
    *,
    by: str | None = None,
    period: str | None = None,
    against: Iterable[Any] | None = None,
    min_accuracy: float | None = None,
    jobs: int | None = None,
) -> Report:
    """Estimate the proportion of each class among documents, as `mnbcli report` does.

    The proportions are corrected for the model's errors. A labelled row counts under its label.

    Parameters
    ----------
    model : Model
        A trained model.
    texts : iterable of str or of (text, label), table or Corpus
        The documents to report on.
    by : str, optional
        A column of `texts`, which must then be a table or a Corpus. Each of its values also gets a
        report of its own.
    period : {"day", "week", "month", "quarter", "year"}, optional
        How to group the dates in the column `by`. By default it is selected automatically.
    against : iterable, table or Corpus, optional
        Earlier documents. Each class is tested for a change from its proportion in those.
    min_accuracy : float, optional
        The minimum estimated accuracy on `texts`.
    jobs : int, optional
        The number of worker processes, as for `train`.

    Returns
    -------
    Report
        It has `documents`, `estimated_accuracy`, `classes`, `unknown_words` and `groups`.

    Raises
    ------
    MnbError
        If the input is invalid or empty, or the estimated accuracy is below `min_accuracy`.
    """
    if period is not None and (period not in PERIOD_FORMATTERS or by is None):
        periods = format_list(list(PERIOD_FORMATTERS))
        raise UsageError(
            f"`period` requires `by`, and must be one of {periods}, got {period!r:.40}."
        )
    model = validate_model(model)
    open_baseline = None if against is None else _create_reader(model, against, group_column=None)
    open_input = _create_reader(model, texts, group_column=by)
    grouping = ReportGrouping(by is not None, period)
    result = build_report(model, open_input, grouping, open_baseline, create_context(jobs))
    check_estimated_accuracy(result.estimated_accuracy, min_accuracy)
    return result


def _create_reader(model: Model, data: Any, group_column: str | None) -> BlockStreamFactory:
    """Return a reader of `data` that has `group_column` as its passthrough column."""
    passthrough_columns = () if group_column is None else (str(group_column),)
    options = get_input_options(data)._replace(keep=passthrough_columns)
    schema = build_model_schema(model, options, REPORT_INPUT)
    if table := ObjectTable.from_data(data):
        return partial(table.iter_blocks, None, schema)
    if passthrough_columns and not isinstance(data, Corpus):
        raise UsageError("`by` requires a table.", "Pass a DataFrame, dicts, or mnbcli.read(path).")
    return create_partly_labelled_reader(data, None, schema)
