"""Reloading a model file that is replaced while `predict` reads from a pipe."""

import os
from collections.abc import Callable

from mnbcli.model.decision import DecisionPolicy
from mnbcli.model.model import Model
from mnbcli.model.serialization import load_model
from mnbcli.utils.errors import MnbError, WarningCallback


class ModelReloader:
    """Holds the latest model at a path that is compatible with the running command.

    Set `has_fixed_classes` if the output has a column or a total for each class.
    """

    def __init__(
        self,
        path: str,
        load_initial_model: Callable[[], Model],
        build_policy: Callable[[Model], DecisionPolicy],
        warn: WarningCallback,
    ) -> None:
        """Load the model. `build_policy` raises `MnbError` if a model conflicts with an option."""
        self._path = path
        # The signature is read before the model, so that a replacement in between is detected.
        self._file_signature = _get_file_signature(path)
        self._build_policy = build_policy
        self._warn = warn
        self.model = load_initial_model()
        self._policy = build_policy(self.model)
        self.has_fixed_classes = False

    def reload_if_changed(self) -> tuple[Model, DecisionPolicy]:
        """Return the current model and its policy. An unusable replacement causes a warning."""
        file_signature = _get_file_signature(self._path)
        if file_signature != self._file_signature:
            self._file_signature = file_signature
            try:
                new_model = load_model(self._path)
                self._validate_compatibility(new_model)
                self._policy = self._build_policy(new_model)
                self.model = new_model
            except MnbError as error:
                self._warn(f"Continuing with the previous model. {error.message_template}")
        return self.model, self._policy

    def _validate_compatibility(self, new_model: Model) -> None:
        """Raise if `new_model` needs another input schema or another output layout."""
        feature_columns = self.model.training_columns.feature_columns
        if (
            new_model.training_columns.feature_columns != feature_columns
            or new_model.is_multi_label != self.model.is_multi_label
        ):
            raise MnbError(
                f"{self._path} has different feature columns, or differs in being multi-label."
            )
        if self.has_fixed_classes and new_model.classes != self.model.classes:
            raise MnbError(
                f"{self._path} has different classes, and this run has per-class columns or totals."
            )


def _get_file_signature(path: str) -> tuple[int, int, int] | None:
    """Return the inode, modification time and size of `path`, or None if it is inaccessible."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
