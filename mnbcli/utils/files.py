"""Atomic file replacement, and permissions that keep an output as private as its inputs."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Literal

from mnbcli.utils import signals
from mnbcli.utils.errors import MnbError, UsageError

# Who may read a file: everyone, only its owner, or the group with this id.
type ReadPermission = Literal["everyone", "owner"] | int

_STDIN_DESCRIPTOR = 0
_WORLD_READABLE_BITS = stat.S_IRGRP | stat.S_IROTH


def get_read_permission(
    paths: Iterable[str], permission: ReadPermission = "everyone"
) -> ReadPermission:
    """Restrict `permission` to those who may read all `paths`. The path "-" is stdin."""
    for path in paths:
        with suppress(OSError):
            status = _stat_input(path)
            is_on_disk = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
            if is_on_disk and status.st_mode & _WORLD_READABLE_BITS != _WORLD_READABLE_BITS:
                is_group_readable = status.st_mode & stat.S_IRGRP
                permission = combine_read_permissions(
                    permission, status.st_gid if is_group_readable else "owner"
                )
    return permission


def combine_read_permissions(*permissions: ReadPermission) -> ReadPermission:
    """Return the intersection of `permissions`. That of two different groups is "owner"."""
    restrictions = set(permissions) - {"everyone"}
    return "owner" if len(restrictions) > 1 else next(iter(restrictions), "everyone")


def build_write_error(path: str, error: OSError) -> MnbError:
    """Return the user-facing error for a failure to write `path`."""
    if isinstance(error, FileNotFoundError):
        hint = "Create its directory, or pass another path."
    else:
        hint = "Check the path and the free disk space."
    return MnbError(f"Cannot write {path}: {error.strerror}.", hint)


def is_special_file(path: str) -> bool:
    """Return whether `path` is a device, a named pipe or an alias of an open descriptor."""
    if os.path.abspath(path).startswith(("/dev/fd/", "/dev/stdout", "/dev/stderr", "/proc/")):
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def reject_input_overwrite(
    output: str | int, input_paths: Iterable[str], option: str = "-o"
) -> None:
    """Raise `UsageError` if `output`, a path or a descriptor, is one of `input_paths`.

    The input path "-" is stdin. `option` is the option that named the output.
    """
    try:
        output_status = os.stat(output)
    except OSError:
        return
    if not stat.S_ISREG(output_status.st_mode):
        return
    for input_path in input_paths:
        with suppress(OSError):
            if os.path.samestat(output_status, _stat_input(input_path)):
                name = output if isinstance(output, str) else input_path
                problem = f"Cannot overwrite {name}: it is an input of this run."
                raise UsageError(problem, f"Pass a different path to {option}.")


def check_writable(path: str) -> None:
    """Raise `MnbError` if `path` cannot be replaced, so that a command can fail early."""
    if not is_special_file(path):
        with _open_temporary_sibling(path, "owner"):
            pass


@contextmanager
def open_atomic_writer(
    path: str, permission: ReadPermission, is_final_output: bool = True
) -> Iterator[BinaryIO]:
    """Yield a temporary file that atomically replaces `path` if the block raises no exception.

    A special file is written directly. `permission` applies to a new file; an existing one keeps
    its mode. With `is_final_output`, stop signals are ignored from the replacement onwards.
    """
    try:
        if is_special_file(path):
            with open(path, "ab") as file:
                yield file
            return
        with _open_temporary_sibling(path, permission) as (file, real_path):
            yield file
            file.flush()
            os.fsync(file.fileno())
            if is_final_output:
                signals.mark_committed()
            os.replace(file.name, real_path)
        _sync_directory(os.path.dirname(real_path))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise build_write_error(path, error) from None


def _stat_input(path: str) -> os.stat_result:
    return os.stat(_STDIN_DESCRIPTOR if path == "-" else path)


@contextmanager
def _open_temporary_sibling(
    path: str, permission: ReadPermission
) -> Iterator[tuple[BinaryIO, str]]:
    """Yield a temporary file in the directory of `path`, and `path` with symlinks resolved."""
    real_path = os.path.realpath(path)
    if os.path.isdir(real_path) or path.endswith(os.sep) or not path:
        raise MnbError(f"Cannot write {path}: it is a directory.", "Pass the path of a file.")
    existing_status = os.stat(real_path) if os.path.exists(real_path) else None
    if existing_status and not os.access(real_path, os.W_OK):
        raise MnbError(
            f"Cannot write {path}: it is read-only.",
            "Change its permissions, or pass a different path.",
        )
    directory = os.path.dirname(real_path)
    # `tempfile` would create the file with mode 0o600, regardless of the umask.
    temporary_path = os.path.join(directory, f".mnbcli-{os.urandom(6).hex()}.tmp")

    def open_descriptor(name: str, flags: int) -> int:
        try:
            mode = 0o600 if existing_status else _get_creation_mode(permission, directory)
            return os.open(name, flags, mode)
        except OSError as error:
            raise build_write_error(path, error) from None

    try:
        with open(temporary_path, "xb", opener=open_descriptor) as file:
            if existing_status:
                _copy_ownership_and_mode(existing_status, file.fileno())
            yield file, real_path
    finally:
        with suppress(OSError):
            os.unlink(temporary_path)


def _copy_ownership_and_mode(status: os.stat_result, descriptor: int) -> None:
    # Only root may change the owner, but a member of the group may set the group.
    user_id = status.st_uid if os.geteuid() == 0 else -1
    with suppress(OSError):
        os.fchown(descriptor, user_id, status.st_gid)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def _get_creation_mode(permission: ReadPermission, directory: str) -> int:
    """Return the mode, before the umask, of a new file in `directory`."""
    # A new file inherits the group of a set-group-ID directory, otherwise that of the process.
    status = os.stat(directory)
    group_id = status.st_gid if status.st_mode & stat.S_ISGID else os.getegid()
    if permission == "everyone":
        return 0o666
    return 0o660 if permission == group_id else 0o600


def _sync_directory(directory: str) -> None:
    """Make a rename in `directory` durable, if the file system supports that."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
