"""The `update` subcommand, and the steps that it shares with `forget` and `merge`."""

from collections.abc import Callable

from mnbcli.cli.help import define_command
from mnbcli.cli.options.execution import add_session_options
from mnbcli.cli.options.gates import add_class_changes_option
from mnbcli.cli.options.inputs import add_input_options, add_paths_argument, add_text_option
from mnbcli.cli.options.model import add_fit_on_option, add_model_option
from mnbcli.cli.session import Session
from mnbcli.io.schema import TRAINING_INPUT
from mnbcli.model import serialization
from mnbcli.model.count_updates import reject_pruned_model
from mnbcli.model.model import Model
from mnbcli.workflows.model_schema import build_model_schema
from mnbcli.workflows.update import UpdateOptions, update_model
lazy from mnbcli.render.views.models import render_update_summary


@define_command(
    common_options="--model --text --label --fit-on",
    examples=['mnbcli update --text "A late penalty won it" --label sports'],
)
@add_paths_argument
@add_model_option()
@add_text_option
@add_fit_on_option
@add_class_changes_option("Accept a new class even if its name looks like a typo.")
@add_input_options(has_label_options=True)
@add_session_options(has_scheduler=True)
def update(
    model_path: str, fit_on: tuple[str, ...], allow_class_changes: bool, session: Session
) -> None:
    """Add labelled documents to a model.

    The counts equal those of training on all the documents. α, the calibration and tuned weights
    are refitted if the new documents are a representative sample. With --fit-on, stdin is read
    only if INPUT is -.
    """

    def add_documents(model: Model) -> Model:
        has_new_documents = bool(session.paths or session.texts or not fit_on)
        blocks = session.open_labelled_inputs(model).iter_blocks() if has_new_documents else None
        # --label applies to the new documents, not to those of --fit-on.
        calibration_options = session.input_options._replace(label=None)
        calibration_schema = build_model_schema(model, calibration_options, TRAINING_INPUT)
        calibration_blocks = None
        if fit_on:
            calibration_blocks = session.open_inputs(calibration_schema, fit_on).iter_blocks()
        options = UpdateOptions(calibration_blocks, allow_class_changes)
        return update_model(model, blocks, session.context, options)

    modify_model_file(add_documents, model_path, session)


def modify_model_file(
    transform: Callable[[Model], Model], model_path: str, session: Session
) -> None:
    """Replace the model at `model_path` with `transform(model)`, holding its write lock."""
    with session.lock_for_writing(model_path):
        old_model = session.load_model(model_path)
        reject_pruned_model(old_model, model_path)
        serialization.check_destination(model_path)
        new_model = transform(old_model)
        session.save_model(new_model, model_path)
    show_update_summary(old_model, new_model, model_path, session)


def show_update_summary(old_model: Model, new_model: Model, path: str, session: Session) -> None:
    """Show how the model at `path` has changed, if the run is interactive."""
    if session.messages.is_interactive:
        session.messages.show_summary(
            lambda _width: render_update_summary(old_model, new_model, path)
        )
