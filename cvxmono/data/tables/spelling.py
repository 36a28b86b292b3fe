"""What one cell says, however it is typed or spelled.

A spelling can have two meanings, as `1,234` and `01/02/2024` do. So a number or a date is read as a pair of values,
one for each convention, with NaN where that convention cannot have written the cell.
"""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

Pair: TypeAlias = tuple[float, float]
NEITHER: Pair = (math.nan, math.nan)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NUMBER_TYPES = (Real, Decimal, np.bool_)
TIME_TYPES = (date, time, timedelta, np.datetime64, np.timedelta64)

GAPS = frozenset(["", "?", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"])
# Among numbers and dates these are gaps too. Among categories they may be Namibia, a sign or an answer.
LIKELY_GAPS = GAPS | {
    *("na", "n.a.", "none", "nil", "missing", "unknown", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", ".."),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "...", "-nan"),
}
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "t": 1.0, "f": 0.0, "y": 1.0, "n": 0.0}
_SYNONYMS = dict.fromkeys(GAPS, "") | {"true": "1", "false": "0"}

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
# The commonest spelling, and the quickest to read: a point that cannot be grouping thousands.
_POINTED = re.compile(r"-?\d+\.(?:\d{4,}|\d\d?)")
_DRESSED = re.compile(r"(\()?([+-]?)([$£¥€₹]?) ?([+-]?)([\d.,' ]*\d(?:e[+-]?\d+)?) ?([$£¥€₹%]?)(-?)(?(1)\))")
# Digits in threes, or in twos before the last three as in India; then the decimal mark.
_CONVENTIONS = [
    (re.compile(rf"(\d*|[1-9]\d{{0,2}}([{group}' ])((\d{{3}}\2)*|(\d\d\2)*)\d{{3}})([{mark}]\d+)?(e[+-]?\d+)?"), table)
    for group, mark in (",.", ".,")
    for table in [str.maketrans(mark, ".", f"{group}' ")]
]
_MOMENT = re.compile(r"(.*?)[ t,]*(?<![\d:])(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?(?:utc|gmt)?(z|[+-][\d:]+)?")
_DAYS = re.compile(r"(-?\d+) days?")
_DAY_SHAPE = re.compile(r"\d{4}([-/.])\d\d?(\1\d\d?)?|\d\d?([-/.])\d\d?\3(\d\d){1,2}|(?=.*[a-z]{3})(?=.*\d\d).{6,32}")
_NAMED_DAYS = [
    weekday + form.replace("%b", month)
    for weekday in ("", "%a ", "%A ")
    for month in ("%b", "%B")
    for form in ("%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d", "%b %Y", "%d%b%Y")
]


def spell(cell: Any) -> str:
    """A cell as text. A gap turns a chunk's whole numbers into floats, and "12" must not become "12.0"."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def fold(cell: Any) -> str:
    """A cell as text, without its case, its spare spaces or its choice among equivalent Unicode forms."""
    text = cell if type(cell) is str else cell.decode(errors="replace") if isinstance(cell, bytes) else spell(cell)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate({0x2212: "-", 0x2019: "'", 0xFEFF: None, 0x200B: None})
    return " ".join(text.casefold().rstrip("\0").split())


def category(cell: Any) -> str:
    """What all spellings of a category share: `Oslo` and `OSLO `, `01` and 1.0, True and 1. A gap gives ""."""
    text = fold(cell)
    if text >= "a":
        return _SYNONYMS.get(text, text)
    if text.isdigit():
        return text.lstrip("0") or "0"
    if _PLAIN.fullmatch(text):
        return f"{Decimal(text).normalize() + 0:f}"
    return _SYNONYMS.get(text, text.removesuffix(" 00:00:00"))


def number(cell: Any) -> Pair:
    """A cell's value if the decimal mark is a point, and if it is a comma."""
    if type(cell) is str:
        if _POINTED.fullmatch(cell):
            return float(cell), math.nan
    elif isinstance(cell, NUMBER_TYPES) and not isinstance(cell, np.timedelta64):
        return float(cell), float(cell)
    text = fold(cell)
    if text.isdecimal() or text.lstrip("+-") in ("inf", "infinity"):
        return (float(text),) * 2 if text[1:2] not in ("+", "-") else NEITHER
    if text in ("true", "false"):
        return _TRUTHS[text], _TRUTHS[text]
    if not (parts := _DRESSED.fullmatch(text.removesuffix("."))):
        return NEITHER
    bracket, sign, before, late_sign, digits, after, last_sign = parts.groups()
    divisor = (-1 if bracket or "-" in (sign, late_sign, last_sign) else 1) * (100 if after == "%" else 1)
    point, comma = (
        float(digits.translate(table)) / divisor if shape.fullmatch(digits) else math.nan
        for shape, table in _CONVENTIONS
    )
    # These currencies are written first where the decimal mark is a point.
    return (point, math.nan) if before in ("$", "£", "¥", "₹") and abs(point - comma) > 0 else (point, comma)


def truth(cell: Any) -> Pair:
    """As `number`, with 1 and 0 for yes and no, and for their initials and those of true and false."""
    meanings = number(cell)
    return (_TRUTHS.get(fold(cell), math.nan),) * 2 if meanings is NEITHER else meanings


def seconds(cell: Any) -> Pair:
    """Seconds since 1970 in UTC, or in a duration or a time of day: if the day comes first, and if the month does."""
    if type(cell) is not str:
        if isinstance(cell, np.datetime64 | np.timedelta64):
            cell = cell.astype(f"{cell.dtype.char}8[us]").item()
        if isinstance(cell, timedelta):
            return cell.total_seconds(), cell.total_seconds()
    text = fold(cell)
    if text[4:5] == "-" == text[7:8]:
        with suppress(ValueError):
            return (_since_epoch(datetime.fromisoformat(text.upper())),) * 2
    if not (parts := _MOMENT.fullmatch(text)):
        return _day(text)
    day, clock = parts[1].rstrip(" +"), _clock(*parts.groups("")[1:])
    first, second = _day(day) if day else (0.0, 0.0)
    return first + clock, second + clock


def _since_epoch(moment: datetime) -> float:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH).total_seconds()


# `strptime` is slow, and even a column of distinct moments has few distinct days.
@lru_cache(maxsize=2**14)
def _day(text: str) -> Pair:
    if span := _DAYS.fullmatch(text):
        return (timedelta(int(span[1][:9])).total_seconds(),) * 2
    if not _DAY_SHAPE.fullmatch(text):
        return NEITHER
    words = " ".join(re.split(r"[-/., ]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)))
    if not words.replace(" ", "").isdigit():
        named = re.search(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", words)
        return (_parsed(words.replace("sept ", "sep "), _NAMED_DAYS if named else []),) * 2
    if words[:4].isdigit():
        return (_parsed(words, ["%Y %m %d"] + ["%Y %m"] * bool(re.fullmatch(r"(19|20)\d\d[-/]\d\d", text))),) * 2
    if "." in text and not re.fullmatch(r"\d\d\.\d\d\.\d\d|.*\d{4}", text):
        return NEITHER  # 1.2.10 is a version
    # Nobody writes the month first with points.
    return _parsed(words, ["%d %m %Y", "%d %m %y"]), _parsed(words, [] if "." in text else ["%m %d %Y", "%m %d %y"])


def _clock(digits: str, half: str, zone: str) -> float:
    hour, rest = digits.split(":", 1)
    hours = int(hour) % 12 + 12 * (half == "pm") if half and int(hour) <= 12 else int(hour)
    try:
        return _since_epoch(datetime.fromisoformat(f"1970-01-01T{hours:02}:{rest}{zone.upper()}"))
    except ValueError:
        return math.nan


def _parsed(text: str, forms: list[str]) -> float:
    for form in forms:
        with suppress(ValueError):
            return _since_epoch(datetime.strptime(text, form))
    return math.nan
