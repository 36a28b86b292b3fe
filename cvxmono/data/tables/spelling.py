"""What one cell says, however it is typed or spelled.

A spelling can have two meanings, as `1,234` and `01/02/2024` do. So a number or a date is read as a pair of values,
one for each convention, with NaN where that convention cannot have written the cell.
"""

import math
import re
import unicodedata
from datetime import date, time, timedelta
from decimal import MAX_EMAX, MIN_EMIN, ROUND_HALF_EVEN, Context, Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from . import dates

Pair: TypeAlias = tuple[float, float]
NEITHER: Pair = (math.nan, math.nan)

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
# Not the thread's own context, which a user may have narrowed.
_DIGITS = Context(prec=28, rounding=ROUND_HALF_EVEN, Emin=MIN_EMIN, Emax=MAX_EMAX, clamp=0, traps=[])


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
        return f"{_DIGITS.plus(_DIGITS.normalize(Decimal(text))):f}"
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
    return _dressed_number(text)


def _dressed_number(text: str) -> Pair:
    """Digits with marks of thousands, a sign, brackets, a currency or a percent sign."""
    if not (parts := _DRESSED.fullmatch(text.removesuffix("."))):
        return NEITHER
    bracket, sign, before, late_sign, digits, after, last_sign = parts.groups()
    divisor = 100 if after == "%" else 1
    if bracket or "-" in (sign, late_sign, last_sign):
        divisor = -divisor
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
    return dates.seconds(fold(cell))
