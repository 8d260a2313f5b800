"""The container of a model file: a pickle of {"mnbcli": JSON header, "data": bytes}.

`data` holds the concatenated arrays, followed by a CRC-32 of the header and the arrays. joblib
writes the pickle. It is read by disassembling its opcodes, which are never executed.
"""

import json
import pickletools
import re
import warnings
import zlib
from itertools import islice
from typing import Any, BinaryIO

lazy import joblib

from mnbcli.features.tokenizer_versions import LATEST_TOKENIZER_VERSION
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_option, format_subcommand

FORMAT_VERSION = 3
SIGNATURE_BYTES = 64  # the length of the prefix to read for `check_signature`

_CHECKSUM_BYTES = 4
_PICKLE_PROTOCOL = 4
# PROTO 4, an optional FRAME, EMPTY_DICT, MEMOIZE, MARK, and the string "mnbcli".
_SIGNATURE_PATTERN = re.compile(rb"\x80\x04(\x95.{8})?}\x94\(\x8c\x06mnbcli", re.DOTALL)
_FRAMED_SIGNATURE_LENGTH = 22
_FRAME_HEADER_BYTES = 9  # the opcode and a 64-bit length

# The opcodes that push a value, with the type of that value.
_VALUE_TYPES = {
    "SHORT_BINUNICODE": "str",
    "BINUNICODE": "str",
    "SHORT_BINBYTES": "bytes",
    "BINBYTES": "bytes",
    "BINBYTES8": "bytes",
}
# The opcodes of every model file, without FRAME and with value types for value opcodes.
_EXPECTED_OPCODES = (
    "PROTO EMPTY_DICT MEMOIZE MARK str MEMOIZE str MEMOIZE str MEMOIZE bytes MEMOIZE SETITEMS STOP"
)
_MAX_OPCODE_COUNT = 32  # more than a model file has
# The opcodes that import or call an object.
_EXECUTABLE_OPCODES = frozenset(
    ("GLOBAL", "STACK_GLOBAL", "REDUCE", "INST", "OBJ", "NEWOBJ", "NEWOBJ_EX", "BUILD")
)
_RESTORE_HINT = "Restore it from a backup, or retrain the model."


def write_envelope(file: BinaryIO, header: dict[str, Any], arrays: list[bytes]) -> None:
    """Write `header` and `arrays` to `file`, with the format version and a checksum."""
    header_json = json.dumps({"format_version": FORMAT_VERSION, **header})
    checksum = zlib.crc32(header_json.encode())
    for array in arrays:
        checksum = zlib.crc32(array, checksum)
    data = b"".join([*arrays, checksum.to_bytes(_CHECKSUM_BYTES, "little")])
    joblib.dump({"mnbcli": header_json, "data": data}, file, protocol=_PICKLE_PROTOCOL)


def has_model_signature(prefix: bytes) -> bool:
    """Return whether a file that starts with `prefix` is a model file."""
    return _SIGNATURE_PATTERN.match(prefix) is not None


def check_signature(prefix: bytes, path: str) -> None:
    """Unless `prefix` has the model signature, raise an MnbError that says what the file is."""
    if has_model_signature(prefix):
        return
    if len(prefix) < _FRAMED_SIGNATURE_LENGTH:
        state = "truncated" if prefix else "empty"
        raise MnbError(f"{path} is not a valid model: the file is {state}.", _RESTORE_HINT)
    if b"mnbcli" in prefix:
        raise _create_corruption_error(path)
    # A pickle of protocol 2 or later starts with PROTO, and an earlier one may start with GLOBAL.
    if prefix.startswith(b"\x80") or re.match(rb"c[\w.]+\n\w+\n", prefix):
        raise _create_foreign_pickle_error(prefix, path)
    hint = f"Check {format_option('model')}, or create one with {format_subcommand('train')}."
    raise MnbError(f"{path} is not an mnbcli model.", hint)


def read_envelope(file: BinaryIO, file_size: int, path: str) -> tuple[dict[str, Any], memoryview]:
    """Return the header and the concatenated arrays, after checking the version and checksum."""
    _, header_json, data_key, data = _read_pickle_values(file, file_size, path)
    try:
        header = json.loads(header_json)
        is_newer_version = (
            header["format_version"] > FORMAT_VERSION
            or header["word_rules"] > LATEST_TOKENIZER_VERSION
        )
    except ValueError, TypeError, KeyError, RecursionError:
        raise _create_corruption_error(path) from None
    if is_newer_version:
        raise MnbError(
            f"{path} was saved by a newer version of mnbcli.", "Upgrade mnbcli to load it."
        )
    array_data = memoryview(data)[:-_CHECKSUM_BYTES]
    checksum = zlib.crc32(array_data, zlib.crc32(header_json.encode(errors="replace")))
    stored_checksum = data[-_CHECKSUM_BYTES:]
    if data_key != "data" or checksum.to_bytes(_CHECKSUM_BYTES, "little") != stored_checksum:
        raise _create_corruption_error(path, "its checksum does not match")
    return header, array_data


def _read_pickle_values(file: BinaryIO, file_size: int, path: str) -> list[Any]:
    """Return the keys and values of the pickled dict in file order, without unpickling it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            instructions = [
                (opcode.name, argument, offset)
                for opcode, argument, offset in islice(pickletools.genops(file), _MAX_OPCODE_COUNT)
            ]
    except ValueError, OverflowError, MemoryError:
        raise _create_corruption_error(path, "it is truncated or malformed") from None
    if any(name in _EXECUTABLE_OPCODES for name, _, _ in instructions):
        raise _create_executable_pickle_error(path)
    if not _has_expected_structure(instructions, file_size):
        raise _create_corruption_error(path)
    return [argument for name, argument, _ in instructions if name in _VALUE_TYPES]


def _has_expected_structure(instructions: list[tuple[str, Any, Any]], file_size: int) -> bool:
    """Return whether the (opcode name, argument, byte offset) are exactly those of a model file."""
    opcodes = " ".join(
        _VALUE_TYPES.get(name, name) for name, _, _ in instructions if name != "FRAME"
    )
    if opcodes != _EXPECTED_OPCODES:
        return False
    _, _, stop_offset = instructions[-1]
    # A frame ends at the next frame, at a value that is too large for a frame, or with the file.
    valid_frame_ends = {file_size} | {
        offset for name, _, offset in instructions if name == "FRAME" or name in _VALUE_TYPES
    }
    frame_ends = {
        offset + _FRAME_HEADER_BYTES + frame_length
        for name, frame_length, offset in instructions
        if name == "FRAME"
    }
    return stop_offset == file_size - 1 and frame_ends <= valid_frame_ends


def _create_corruption_error(path: str, reason: str = "it is malformed") -> MnbError:
    return MnbError(f"{path} is corrupt: {reason}.", _RESTORE_HINT)


def _create_foreign_pickle_error(prefix: bytes, path: str) -> MnbError:
    """Return the error for a pickle that is not a model, according to the module that it names."""
    module = re.search(rb"sklearn|posix|\bnt\b|\bos\b|subprocess|builtins|pathlib|_io", prefix)
    if module and module[0] != b"sklearn":
        return _create_executable_pickle_error(path)
    origin = "scikit-learn" if module else "another program"
    return MnbError(
        f"{path} is not an mnbcli model, but a pickle from {origin}. "
        "It was not loaded, because a pickle can execute code.",
        f"Create a model with {format_subcommand('train')}.",
    )


def _create_executable_pickle_error(path: str) -> MnbError:
    return MnbError(
        f"{path} contains pickle opcodes that execute code, which no mnbcli model does. "
        "Nothing was executed.",
        "Do not trust this file. Retrain the model.",
    )
