"""User-facing exceptions, and the checks that raise them."""

import sys
from collections.abc import Callable, Sequence
lazy from importlib.util import find_spec

from mnbcli.utils.message_format import render_api_message

type WarningCallback = Callable[[str], None]


class MnbError(Exception):
    """A fatal error that the user can fix.

    `problem` states the error and its location, and `advice` how to fix it. The arguments may
    contain placeholders from `format_option`. The properties and `str` render those for the
    Python API; `template_parts` and `message_template` keep them unrendered.
    """

    exit_status = 1

    def __init__(self, problem: str, advice: str = "") -> None:
        self.template_parts = problem, advice
        self.message_template = f"{problem} {advice}".replace("\n ", "\n").rstrip()

    @property
    def problem(self) -> str:
        """The description of the error."""
        return render_api_message(self.template_parts[0])

    @property
    def advice(self) -> str:
        """The suggested fix, or an empty string."""
        return render_api_message(self.template_parts[1])

    def __str__(self) -> str:
        return render_api_message(self.message_template)


class UsageError(MnbError):
    """The options conflict with each other or with the model."""

    exit_status = 2


class ArgumentTypeError(UsageError, TypeError):
    """An argument of the Python API has the wrong type."""


class QualityGateError(MnbError):
    """The command completed, but its result failed a quality gate."""

    exit_status = 3


def check_limit(count: int, limit: int, plural_noun: str, advice: str) -> None:
    """Raise `MnbError` if `count` exceeds `limit`. `plural_noun` names what was counted."""
    if count > limit:
        raise MnbError(f"Exceeded the limit of {limit:,} {plural_noun}.", advice)


def require_extra(library: str, extra: str, packages: Sequence[str] = ()) -> None:
    """Raise `MnbError` unless `library`, of the optional dependency group `extra`, is installed.

    A lazy import would fail only at its first use. `packages` are the distributions that the
    message recommends installing; the default is `library`.
    """
    if find_spec(library) is None:
        advice = f"Install it with: {sys.executable} -m pip install {' '.join(packages) or library}"
        raise MnbError(
            f"The required package {library} (mnbcli's extra `{extra}`) is not installed.", advice
        )


def require_valid(condition: object, message: str) -> None:
    """Raise `ValueError(message)` unless `condition`, an invariant of stored data, is true."""
    if not condition:
        raise ValueError(message)
