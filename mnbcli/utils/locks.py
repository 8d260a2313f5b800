"""Mutual exclusion between the processes that write one file.

The lock is an `flock` on a sibling file. Where locks are mandatory, as on SMB, locking the file
itself would block its readers and the writer. Without `flock`, the lock is a directory.

The `filelock` library is not used because it has no fallback when `flock` fails with ENOLCK, as
it can on NFS, and importing it takes a sixth of the time of an `update`.
"""

import errno
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

from mnbcli.utils.errors import MnbError
from mnbcli.utils.files import build_write_error, is_special_file

_UNSUPPORTED_ERRNOS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL}
_MAX_NAME_LENGTH = 60
_POLL_INTERVAL_SECONDS = 0.05
# Without `flock`, there is no way to detect that a holder on another host has died.
_REMOTE_HOLDER_TIMEOUT_SECONDS = 60


@contextmanager
def lock_file(path: str, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold the exclusive write lock of `path`, if that is an existing regular file.

    `on_wait` is called before blocking on another holder.
    """
    directory, name = os.path.split(os.path.realpath(path))
    lock_path = os.path.join(directory, f".{name[:_MAX_NAME_LENGTH]}.lock")
    with ExitStack() as stack:
        try:
            if os.path.isfile(path) and not is_special_file(path):
                _acquire_lock(lock_path, stack, on_wait)
        except OSError as error:
            raise build_write_error(path, error) from None
        yield


def _acquire_lock(lock_path: str, stack: ExitStack, on_wait: Callable[[], None]) -> None:
    """Lock `lock_path` until `stack` exits. The kernel releases an `flock` if its holder dies."""
    while True:
        with ExitStack() as attempt_stack:
            descriptor = _open_lock_file(lock_path)
            attempt_stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                if error.errno in _UNSUPPORTED_ERRNOS:
                    _remove_file(lock_path)
                    _acquire_directory_lock(f"{lock_path}ed", stack, on_wait)
                    return
                on_wait()
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            # Retry if the previous holder unlinked this file: another writer may lock a new one.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), os.stat(lock_path)):
                    attempt_stack.callback(_remove_file, lock_path)
                    stack.enter_context(attempt_stack.pop_all())
                    return


def _open_lock_file(lock_path: str) -> int:
    """Open or create the lock file, read-only if it is not writable."""
    try:
        return os.open(lock_path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    except PermissionError:
        return os.open(lock_path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)


def _acquire_directory_lock(lock_path: str, stack: ExitStack, on_wait: Callable[[], None]) -> None:
    """Hold the directory `lock_path`, which contains an entry PID@HOST, until `stack` exits.

    Acquisition is atomic, because renaming a directory onto a non-empty one fails.
    """
    hostname = os.uname().nodename
    holder = f"{os.getpid()}@{hostname}"
    staging_path = f"{lock_path}-{os.urandom(4).hex()}"
    os.makedirs(os.path.join(staging_path, holder))
    stack.callback(_release_directory_lock, staging_path, holder)
    deadline = time.monotonic() + _REMOTE_HOLDER_TIMEOUT_SECONDS
    for attempt in count():
        try:
            os.rename(staging_path, lock_path)
            break
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
        if attempt == 0:
            on_wait()
        with suppress(FileNotFoundError):
            _break_stale_lock(lock_path, hostname, deadline)
        time.sleep(_POLL_INTERVAL_SECONDS)
    stack.callback(_release_directory_lock, lock_path, holder)


def _break_stale_lock(lock_path: str, hostname: str, deadline: float) -> None:
    """Release the lock of a dead local holder. Raise for a remote holder after `deadline`."""
    for holder in os.listdir(lock_path):
        pid, _, holder_hostname = holder.partition("@")
        if holder_hostname == hostname:
            if not _is_process_running(int(pid)):
                _release_directory_lock(lock_path, holder)
        elif time.monotonic() > deadline:
            raise MnbError(
                f"Process {pid} on {holder_hostname} holds the lock {lock_path}.",
                "Retry later, or delete the lock if that process has exited.",
            )


def _is_process_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return error.errno != errno.ESRCH
    return True


def _release_directory_lock(lock_path: str, holder: str) -> None:
    """Remove the lock if `holder` has it. Neither `rmdir` can remove another holder's lock."""
    with suppress(OSError):
        os.rmdir(os.path.join(lock_path, holder))
        os.rmdir(lock_path)


def _remove_file(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
