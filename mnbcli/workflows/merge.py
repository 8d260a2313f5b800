"""The `merge` workflow: summing the counts of several models."""

from collections.abc import Sequence
from copy import replace

from mnbcli.model import count_updates
from mnbcli.model.model import Model
from mnbcli.utils.errors import MnbError, UsageError
from mnbcli.utils.message_format import format_option
from mnbcli.workflows.batches import BlockStream, WorkflowContext
from mnbcli.workflows.refit import fit_on_documents


def merge_and_refit(
    models: Sequence[Model],
    model_names: Sequence[str],
    calibration_blocks: BlockStream | None,
    context: WorkflowContext,
) -> Model:
    """Return the sum of `models`, fitted to `calibration_blocks` unless that is None.

    `model_names` identify the models in error messages. Tuned models require `calibration_blocks`.
    """
    if len(models) < 2:
        raise UsageError(f"Merging needs at least 2 models, got {len(models)}.")
    for model, name in zip(models, model_names, strict=True):
        if model.weights.is_tuned and calibration_blocks is None:
            raise MnbError(
                f"{name} is tuned, and tuned weights cannot be summed.",
                f"Pass {format_option('fit_on')} with labelled documents to fit new weights on.",
            )
    merged_model = count_updates.merge_models(models, model_names)
    if calibration_blocks is None:
        return merged_model
    merged_model = replace(
        merged_model, is_tuning_enabled=any(model.is_tuning_enabled for model in models)
    )
    return fit_on_documents(merged_model, calibration_blocks, context)
