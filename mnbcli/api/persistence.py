"""The API functions `save` and `load`."""

import os

from mnbcli.api.inputs import validate_model
from mnbcli.model.model import Model
from mnbcli.model.serialization import load_model, save_model
from mnbcli.utils.locks import lock_file


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model file atomically, after waiting for any other writer of `path`.

    No lock is held between `load` and `save`. If several programs change one model, use
    `mnbcli update`, which holds the lock throughout.

    Parameters
    ----------
    model : Model
        The model to save.
    path : str or path-like
        The file to create or replace.

    Raises
    ------
    MnbError
        If the file cannot be written.
    """
    model_path = os.fspath(path)
    with lock_file(model_path):
        save_model(validate_model(model), model_path)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file. No code in the file is executed.

    Parameters
    ----------
    path : str or path-like
        A file that `save` or a command has written.

    Returns
    -------
    Model

    Raises
    ------
    MnbError
        If the file is missing, corrupt or not a model.
    """
    return load_model(os.fspath(path))
