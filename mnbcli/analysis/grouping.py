"""Grouping by the values of a column, with dates grouped by day, week, month, quarter or year."""

import datetime
import re
from collections.abc import Callable, Collection
lazy from email.utils import parsedate

from mnbcli.features.tokenizer_versions import fold_text
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_option, quote_text

# From the shortest period to the longest.
PERIOD_FORMATTERS: dict[str, Callable[[datetime.date], str]] = {
    "day": datetime.date.isoformat,
    "week": lambda date: "{}-W{:02}".format(*date.isocalendar()),
    "month": lambda date: date.isoformat()[:7],
    "quarter": lambda date: f"{date.year}-Q{(date.month + 2) // 3}",
    "year": lambda date: str(date.year),
}
_MAX_DEFAULT_PERIOD_COUNT = 24
_NUMERIC_DATE = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?=$|[T ,])")
_MAIL_DATE = re.compile(r"(?:\w{3}, )?\d\d? [A-Z][a-z]{2} \d{4}(?=$| \d)")


def parse_group_key(cell: str) -> str:
    """Return `cell` without surrounding whitespace, or only its date if it starts with one."""
    value = cell.strip()
    if match := _NUMERIC_DATE.match(value):
        return match[0]
    if (match := _MAIL_DATE.match(value)) and (date_fields := parsedate(f"{match[0]} 00:00")):
        return "{:04}-{:02}-{:02}".format(*date_fields)
    return value


def assign_group_names(keys: Collection[str], period: str | None) -> tuple[dict[str, str], bool]:
    """Return the group name of each of `keys`, and whether the groups are periods.

    If all nonempty keys are dates, they are grouped by `period`. Otherwise the keys that are equal
    after `fold_text` form a group, which is named after the first in sorted order.
    """
    nonempty_keys = sorted(key for key in keys if key)
    dates = _infer_dates(nonempty_keys)
    if dates:
        format_period = PERIOD_FORMATTERS[period or _select_period(dates.values())]
        return {key: format_period(dates[key]) if key else "" for key in keys}, True
    if period and nonempty_keys:
        invalid_key = next((key for key in nonempty_keys if not _is_date(key)), nonempty_keys[0])
        raise MnbError(
            f"{format_option('period')} requires dates in the {format_option('by')} column, "
            f"got {quote_text(invalid_key)}.",
            "Format the dates as YYYY-MM-DD, such as 2026-01-31.",
        )
    name_by_folded_key: dict[str, str] = {}
    return {key: name_by_folded_key.setdefault(fold_text(key), key) for key in sorted(keys)}, False


def _select_period(dates: Collection[datetime.date]) -> str:
    """Return the shortest period that gives at most _MAX_DEFAULT_PERIOD_COUNT groups, or "year"."""
    for period, format_period in PERIOD_FORMATTERS.items():
        if len(set(map(format_period, dates))) <= _MAX_DEFAULT_PERIOD_COUNT:
            return period
    return "year"


def _infer_dates(keys: list[str]) -> dict[str, datetime.date] | None:
    """Parse `keys` as all day-first or all month-first, and raise if the order is ambiguous."""
    day_first = _parse_dates(keys, is_month_first=False)
    month_first = _parse_dates(keys, is_month_first=True)
    if day_first and month_first and day_first != month_first:
        ambiguous_key = next(key for key in keys if day_first[key] != month_first[key])
        raise MnbError(
            f"The date {quote_text(ambiguous_key)} is ambiguous: day-first or month-first.",
            "Format the dates as YYYY-MM-DD, such as 2026-01-31.",
        )
    return day_first or month_first


def _is_date(key: str) -> bool:
    return any(_parse_date(key, is_month_first) for is_month_first in (False, True))


def _parse_dates(keys: list[str], is_month_first: bool) -> dict[str, datetime.date] | None:
    """Return the date of each of `keys`, or None if any is not a date."""
    dates = {}
    for key in keys:
        date = _parse_date(key, is_month_first)
        if date is None:
            return None
        dates[key] = date
    return dates


def _parse_date(key: str, is_month_first: bool) -> datetime.date | None:
    """Parse a numeric date. `is_month_first` is ignored if it starts with a year or has dots."""
    match = _NUMERIC_DATE.fullmatch(key)
    if match is None:
        return None
    first, separator, second, third = match.groups()
    if len(first) == 4:
        year, month, day = map(int, (first, second, third))
    else:
        day, month, year = map(int, (first, second, third))
        if is_month_first and separator != ".":
            day, month = month, day
        if year < 100:
            year += 2000
    try:
        return datetime.date(year, month, day)
    except ValueError:
        return None
