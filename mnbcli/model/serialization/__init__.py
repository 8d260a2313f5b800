"""Saving, loading and pickling of models. docs/model-file.md describes the file format.

`payload` converts between a model and a JSON header with flat arrays, and `envelope` writes and
reads the file that contains them. `migrations` and `legacy_pickles` support earlier versions.
"""

import copyreg
import io
import json
import os
from collections.abc import Callable
from copy import replace
from functools import lru_cache
from typing import BinaryIO
lazy import hashlib

from mnbcli.model.model import Model
from mnbcli.model.serialization import envelope, payload
from mnbcli.utils import files, limits
from mnbcli.utils.errors import MnbError, UsageError
from mnbcli.utils.message_format import format_option, format_subcommand

_MODEL_ID_LENGTH = 12  # hexadecimal digits


def check_destination(path: str) -> None:
    """Raise MnbError unless `path` is writable, and saving would overwrite only a model."""
    if path == "-":
        raise UsageError("A model cannot be saved to stdout.", "Pass a file path instead of '-'.")
    files.check_writable(path)
    if os.path.isfile(path) and not files.is_special_file(path):
        with open(path, "rb") as file:
            prefix = file.read(envelope.SIGNATURE_BYTES)
        if prefix and not envelope.has_model_signature(prefix):
            message = f"{path} exists and is not a model, so it will not be overwritten."
            raise MnbError(message, "Pass a different path.")


def save_model(model: Model, path: str) -> None:
    """Write `model` to `path` atomically. The caller must hold the lock on `path`."""
    check_destination(path)
    with files.open_atomic_writer(path, model.read_permission) as file:
        _write_model(file, model)


def load_model(path: str) -> Model:
    """Return the model saved at `path`. Raise MnbError if it is missing, unreadable or invalid."""
    try:
        with open(path, "rb") as file:
            prefix = file.read(envelope.SIGNATURE_BYTES)
            envelope.check_signature(prefix, path)
            if os.fstat(file.fileno()).st_size > limits.MAX_MODEL_BYTES:
                raise MnbError(
                    f"{path} exceeds the model size limit of {limits.MAX_MODEL_BYTES:,} bytes.",
                    "Retrain the model.",
                )
            # A pipe cannot be rewound, so it is buffered in memory.
            model = _read_model(file if file.seekable() else io.BytesIO(prefix + file.read()), path)
    except FileNotFoundError:
        hint = f"Create one with {format_subcommand('train')}, or check {format_option('model')}."
        raise MnbError(f"There is no model at {path}.", hint) from None
    except OSError as error:
        message = f"Cannot read the model {path}: {error.strerror}."
        raise MnbError(message, f"Check {format_option('model')}.") from None
    return replace(model, read_permission=files.get_read_permission([path]))


@lru_cache(maxsize=2)
def compute_model_id(model: Model) -> str:
    """Return a truncated SHA-256 digest of the model's serialized header and arrays."""
    header, arrays = payload.serialize_model(model)
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for array in arrays:
        digest.update(array)
    return digest.hexdigest()[:_MODEL_ID_LENGTH]


def unpickle_model(data: bytes) -> Model:
    """Return the model whose file has the contents `data`.

    Every pickle of a model names this function, so its module and its name must never change.
    """
    return _read_model(io.BytesIO(data), "The pickled model")


def _reduce_model(model: Model) -> tuple[Callable[[bytes], Model], tuple[bytes]]:
    """Pickle `model` as the contents of its file, so that the pickle names no internal class."""
    file = io.BytesIO()
    _write_model(file, model)
    return unpickle_model, (file.getvalue(),)


def _write_model(file: BinaryIO, model: Model) -> None:
    header, arrays = payload.serialize_model(model)
    envelope.write_envelope(file, header, arrays)


def _read_model(file: BinaryIO, source_name: str) -> Model:
    """Read a model from the whole of the seekable `file`. Error messages name `source_name`."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header, array_data = envelope.read_envelope(file, file_size, source_name)
    try:
        return payload.deserialize_model(header, array_data)
    except (ValueError, TypeError, KeyError, IndexError, OverflowError, AttributeError) as error:
        raise MnbError(
            f"{source_name} has a valid checksum but invalid contents ({error}).",
            "It was not saved by mnbcli. Retrain the model.",
        ) from None


copyreg.pickle(Model, _reduce_model)
