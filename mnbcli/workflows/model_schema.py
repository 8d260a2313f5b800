"""The input schema of a command that uses a trained model."""

from mnbcli.io.options import InputOptions
from mnbcli.io.schema import PREDICTION_INPUT, InputRequirements, InputSchema, build_input_schema
from mnbcli.model.model import Model


def build_model_schema(
    model: Model, options: InputOptions, requirements: InputRequirements = PREDICTION_INPUT
) -> InputSchema:
    """Return the schema that reads input with the columns and the tokenizer of `model`."""
    return build_input_schema(
        options,
        requirements,
        training_columns=model.training_columns,
        tokenizer_spec=model.tokenizer_config.spec,
        multi_label=model.is_multi_label,
    )
