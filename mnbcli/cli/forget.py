"""The `forget` subcommand."""

from mnbcli.cli.help import define_command
from mnbcli.cli.options.execution import add_session_options
from mnbcli.cli.options.inputs import add_input_options, add_paths_argument, add_text_option
from mnbcli.cli.options.model import add_model_option
from mnbcli.cli.session import Session
from mnbcli.cli.update import modify_model_file
from mnbcli.model.model import Model
from mnbcli.workflows.update import forget_documents


@define_command(
    common_options="--model --text --label",
    examples=['mnbcli forget --text "A late penalty won it" --label sports'],
)
@add_paths_argument
@add_model_option()
@add_text_option
@add_input_options(has_label_options=True)
@add_session_options()
def forget(model_path: str, session: Session) -> None:
    """Remove training documents from a model.

    The model must have been trained on each, with the same label. Otherwise nothing is removed.
    """

    def remove_documents(model: Model) -> Model:
        blocks = session.open_labelled_inputs(model).iter_blocks()
        return forget_documents(model, blocks, session.context)

    modify_model_file(remove_documents, model_path, session)
