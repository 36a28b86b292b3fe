"""Dates, times of day and durations in folded text, as seconds. No setting of the process changes how they are read."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_NEITHER = math.nan, math.nan
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, None)} | {"sept": 9}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun|(mon|tues|wednes|thurs|fri|satur|sun)day)\W+")

_MOMENT = re.compile(r"(.*?)[ t,]*(?<![\d:])(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?(?:utc|gmt)?(z|[+-][\d:]+)?")
_HOURS = re.compile(r"(-?)(\d{1,7}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?")
_DAYS = re.compile(r"(-?\d{1,9}) days?")
# P1D alone is as likely a code, so the time must be there.
_ISO_SPAN = re.compile(r"(-?)p(?:(\d{1,9})d)?t(?=\d)(?:(\d{1,9})h)?(?:(\d{1,9})m)?(?:(\d{1,12}(?:\.\d+)?)s)?")

_YEAR, _SHORT_YEAR = r"(?P<year>\d{4})", r"(?P<year>\d\d)"
_ANY_YEAR, _MODERN_YEAR = r"(?P<year>\d{4}|\d\d)", r"(?P<year>(19|20)\d\d)"
_DAY = r"(?P<day>\d\d?)(st|nd|rd|th)?"
_MONTH, _QUARTER = r"(?P<month>\d\d?)", r"q(?P<quarter>[1-4])"
_NAME, _GAP = r"(?P<month>[a-z]{3,9})", r"[-/.,' ]+"
_ONE_MEANING = [
    re.compile(form)
    for form in (
        rf"{_YEAR}(?P<mark>[-/.]){_MONTH}(?P=mark){_DAY}",
        rf"{_DAY}{_GAP}{_NAME}{_GAP}{_ANY_YEAR}",
        rf"{_DAY}{_NAME}{_ANY_YEAR}",
        rf"{_NAME}{_GAP}{_DAY}{_GAP}{_ANY_YEAR}",
        rf"{_YEAR}{_GAP}{_NAME}({_GAP}{_DAY})?",
        rf"{_NAME}({_GAP})?{_YEAR}",
        # As spreadsheets write a month. After a bare space, two digits are as likely a day.
        rf"{_NAME}\.?([-/]| ?')?{_SHORT_YEAR}",
        rf"{_MODERN_YEAR}[-/m](?P<month>\d\d)",
        rf"{_MONTH}[-/]{_MODERN_YEAR}",
        rf"{_MODERN_YEAR}[-/ ]?{_QUARTER}",
        rf"{_QUARTER}[-/ ]{_MODERN_YEAR}",
    )
]
_TWO_MEANINGS = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")


def seconds(text: str) -> tuple[float, float]:
    """Seconds since 1970 in UTC, or in a duration or a time of day: if the day comes first, and if the month does."""
    if text[4:5] == "-" == text[7:8]:
        with suppress(ValueError):
            return (_since_epoch(datetime.fromisoformat(text.upper())),) * 2
    if not math.isnan(span := _duration(text)):
        return span, span
    if not (parts := _MOMENT.fullmatch(text)):
        return _day(text)
    day, clock = parts[1].rstrip(" +"), _clock(*parts.groups("")[1:])
    first, second = _day(day) if day else (0.0, 0.0)
    return first + clock, second + clock


def _since_epoch(moment: datetime) -> float:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH).total_seconds()


def _duration(text: str) -> float:
    """Any number of hours, as in `124:24:00` or `PT124H24M`."""
    if parts := _HOURS.fullmatch(text):
        units: tuple[int, ...] = 3600, 60, 1
    elif parts := _ISO_SPAN.fullmatch(text):
        units = 86_400, 3600, 60, 1
    else:
        return math.nan
    sign, *counts = parts.groups("0")
    total = sum(unit * float(count.replace(",", ".")) for unit, count in zip(units, counts, strict=True))
    return -total if sign else total


# Even a column of distinct moments has few distinct days.
@lru_cache(maxsize=2**14)
def _day(text: str) -> tuple[float, float]:
    if span := _DAYS.fullmatch(text):
        return (timedelta(int(span[1])).total_seconds(),) * 2
    text = _WEEKDAY.sub("", text)
    if parts := _TWO_MEANINGS.fullmatch(text):
        first, mark, second, year = parts.groups()
        if mark != ".":
            return _midnight(year, second, first), _midnight(year, first, second)
        # Nobody writes the month first with points, and 1.2.10 is a version.
        return (_midnight(year, second, first), math.nan) if len(year) == 4 or len(text) == 8 else _NEITHER
    for form in _ONE_MEANING:
        if parts := form.fullmatch(text):
            found = parts.groupdict()
            month = found.get("month") or str(3 * int(found["quarter"]) - 2)
            return (_midnight(found["year"], month, found.get("day") or "1"),) * 2
    return _NEITHER


def _midnight(year: str, month: str, day: str) -> float:
    """A year of two digits lies from 1969 to 2068, as in POSIX."""
    full_year = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
    try:
        return _since_epoch(datetime(full_year, _MONTHS.get(month) or int(month), int(day)))
    except ValueError:
        return math.nan


def _clock(digits: str, half: str, zone: str) -> float:
    hour, rest = digits.split(":", 1)
    hours = int(hour)
    if half and hours <= 12:
        hours = hours % 12 + (12 if half == "pm" else 0)
    # Meters and timetables end a day at 24:00.
    days, hours = divmod(hours, 24) if hours == 24 else (0, hours)
    try:
        return _since_epoch(datetime.fromisoformat(f"1970-01-{1 + days:02}T{hours:02}:{rest}{zone.upper()}"))
    except ValueError:
        return math.nan
