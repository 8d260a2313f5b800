"""The messages that describe the decisions of `update`, for both the CLI and the API."""

from mnbcli.training.selection_bias import SelectionBias
from mnbcli.utils.message_format import format_option, format_subcommand
from mnbcli.workflows.batches import WorkflowContext
from mnbcli.workflows.update_states import InputOverlap, UpdateOutcome

# Each completes the subject "The rows".
_BIAS_DESCRIPTIONS = {
    SelectionBias.UNDETERMINED: "are too few to test for selection bias",
    SelectionBias.LABEL_SHIFT: "are mostly of a few classes",
    SelectionBias.MOSTLY_ERRORS: "are mostly misclassified by the model",
    SelectionBias.LOW_CONFIDENCE: "are mostly predicted with low confidence",
    SelectionBias.ONLY_CORRECT: "are all classified correctly by the model",
}


def report_overlap(overlap: InputOverlap, context: WorkflowContext) -> None:
    """Warn if the input contains no new document."""
    if overlap is InputOverlap.IDENTICAL:
        context.warn("The model is already trained on exactly these documents, so none was added.")
    elif overlap is InputOverlap.ONLY_DUPLICATES:
        context.warn(
            "The model was already trained on all of these documents, so each is now counted at "
            f"least twice. To undo this, run {format_subcommand('forget')} on them once."
        )


def report_outcome(
    outcome: UpdateOutcome, bias: SelectionBias, had_estimate: bool, context: WorkflowContext
) -> None:
    """Explain any outcome other than an ordinary refit."""
    if outcome is UpdateOutcome.REFIT:
        return
    if outcome is UpdateOutcome.FIT_FROM_SCRATCH:
        context.log_info(
            "The input contains all of the model's training documents, so only new rows were added."
        )
        return
    reason = f"The rows {_BIAS_DESCRIPTIONS[bias]}"
    context.log_info(f"{reason}, so they were used for training but not for validation.")
    loses_estimate = had_estimate and outcome is UpdateOutcome.CLEAR_ESTIMATE
    if loses_estimate and bias is not SelectionBias.UNDETERMINED:
        context.warn(
            f"{reason}, and the stale estimated accuracy was cleared. To estimate it again, pass "
            f"{format_option('fit_on')} with a representative sample of labelled documents."
        )
