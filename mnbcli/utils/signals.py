"""Stop signals as exceptions, so that cleanup runs and the exit status identifies the signal."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_PERIOD_SECONDS = 1

_received_signal: int | None = None
_is_deferring = False
_is_committed = False


class SignalInterrupt(BaseException):
    """A stop signal. It is not a `KeyboardInterrupt`, which click would map to exit status 1."""

    def __init__(self, signal_number: int) -> None:
        self.exit_status = 128 + signal_number


def install_handlers() -> None:
    """Make each of `STOP_SIGNALS` raise `SignalInterrupt`."""
    for signal_number in STOP_SIGNALS:
        # Under nohup, SIGHUP must stay ignored.
        if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _handle_stop_signal)
    signal.signal(signal.SIGALRM, _handle_grace_period_timeout)


def get_exit_status() -> int | None:
    """Return the exit status for the stop signal received, or None.

    Interrupted code may replace `SignalInterrupt` with another exception.
    """
    if _received_signal is None:
        return None
    return SignalInterrupt(_received_signal).exit_status


def mark_committed() -> None:
    """Ignore later stop signals: the result is taking effect, and a retry would apply it twice."""
    global _is_committed
    _is_committed = True


def ignore_stop_signals() -> None:
    """Block the stop signals and the grace period's alarm, immediately before exit."""
    signal.pthread_sigmask(signal.SIG_BLOCK, (*STOP_SIGNALS, signal.SIGALRM))


@contextmanager
def defer_interrupts() -> Iterator[Callable[[], bool]]:
    """Defer `SignalInterrupt` until the block exits or the grace period ends.

    Yield a function that returns whether a signal is pending.
    """
    global _is_deferring
    _is_deferring = True
    try:
        yield lambda: _received_signal is not None
    finally:
        _is_deferring = False
        if _received_signal is not None:
            raise SignalInterrupt(_received_signal)


def _handle_stop_signal(signal_number: int, _frame: object) -> None:
    global _received_signal
    # A second signal must not interrupt the cleanup. If the cleanup hangs, the alarm ends it.
    if _received_signal is None and not _is_committed:
        _received_signal = signal_number
        signal.alarm(_GRACE_PERIOD_SECONDS)
        if not _is_deferring:
            raise SignalInterrupt(signal_number)


def _handle_grace_period_timeout(signal_number: int, _frame: object) -> None:
    signal.alarm(_GRACE_PERIOD_SECONDS)
    raise SignalInterrupt(_received_signal or signal_number)
