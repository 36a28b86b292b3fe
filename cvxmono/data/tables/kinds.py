"""What a column is, judged by its cells: numbers, booleans, dates or categories."""

import math
import re
from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from . import spelling
from .columns import Column

KINDS = ("number", "boolean", "date", "category")
# So few distinct values lose nothing as categories.
FEW_VALUES = 10
# Where numbers or dates outnumber the other distinct cells, those are faults. Whole numbers, which may be names, must
# outnumber them this many times.
_ODDS = 4
# Plain text shows in a sample of the distinct cells, which saves parsing the others.
_SAMPLE = 50
# No list of codes that is longer than this has only one or two with a letter.
_CODES = 100

_READERS: dict[Callable[[Any], spelling.Pair], str] = {spelling.number: "number", spelling.seconds: "date"}
_CODE = re.compile(r"(?=.*\d)(?=.*[a-z])[a-z\d][a-z\d./-]*")
_PADDED = re.compile(r"0\d+")
_MEASURE = re.compile(r"(?:(?:usd|eur|gbp|chf) ?)?-?\d[\d.,]*( [^\d\s]{1,6})?|-?\d+[.,]\d+([^\d\s]{1,6})")
# A year and a time of day among few other characters, or a day, a foreign month and a year.
_DATED = re.compile(r"(?=.*\b(19|20)\d\d\b)(?=.*\d:\d\d).{,40}|\d\d?\.? (de )?[^\d\s]{3,10} (de )?(19|20)\d\d")


def kind_of(column: Column) -> str:
    """One of `KINDS`, or "blank". A column that is nearly numbers or nearly dates is an error."""
    if column.holds not in ("text", "other"):
        return column.holds
    cells = column.distinct[1]
    sample = _present(cells[:: len(cells) // _SAMPLE + 1])
    if len(cells) < _SAMPLE:
        if not sample:
            return "category" if any(column.keys) else "blank"
        if _are_booleans(column, sample):
            return "boolean"
    for read in _READERS:
        is_likely = len(sample) <= FEW_VALUES or _half(sample, partial(_reads, read))
        if is_likely and (kind := _kind_by(read, column)):
            return kind
    if len(cells) > 2 * FEW_VALUES:
        _refuse_unread_quantities(column, sample)
    return "category"


def _kind_by(read: Callable[[Any], spelling.Pair], column: Column) -> str | None:
    """The kind that the cells have by this reader, or None if it reads too few of them."""
    kind, strays = _READERS[read], column.strays(read)
    good = list(compress(column.distinct[1], ~np.isnan(np.fmax(*column.read(read)))))
    if kind == "number" and good and _are_codes(good, strays):
        return "category"
    if not strays:
        return kind
    odds = _ODDS if kind == "number" and _are_whole(good) else 1
    if len(good) > max(FEW_VALUES, odds * len(strays)):
        raise _unclear(column, f"holds {kind}s such as {good[0]!r}, but also {strays[0]!r}. Mend that cell", kind)
    return None


def _refuse_unread_quantities(column: Column, sample: list[Any]) -> None:
    """Numbers with a unit, and dates in an unknown form, would be useless as categories."""
    like_measures = _half(sample, lambda cell: _MEASURE.fullmatch(spelling.fold(cell)))
    if like_measures and _are_measures(_present(column.distinct[1])):
        example = column.strays(spelling.number)[0]
        raise _unclear(column, f"holds numbers with a unit, such as {example!r}. Take the unit off")
    if _half(sample, lambda cell: _DATED.fullmatch(spelling.fold(cell))):
        example = column.strays(spelling.seconds)[0]
        raise _unclear(column, f"holds dates in an unknown form, such as {example!r}. Parse them beforehand")


def is_code(cell: Any) -> bool:
    """Whether a cell mixes digits and letters as a code does, like `2A` or `V57.1`."""
    return bool(_CODE.fullmatch(spelling.fold(cell)))


def _present(cells: list[Any]) -> list[Any]:
    return [cell for cell in cells if spelling.fold(cell) not in spelling.LIKELY_GAPS]


def _reads(read: Callable[[Any], spelling.Pair], cell: Any) -> bool:
    first, second = read(cell)
    return not (math.isnan(first) and math.isnan(second))


def _half(cells: list[Any], test: Callable[[Any], Any]) -> bool:
    return 2 * sum(bool(test(cell)) for cell in cells) >= len(cells)


def _are_booleans(column: Column, present: list[Any]) -> bool:
    if not all(spelling.truth(cell)[0] in (0, 1) for cell in present):
        return False
    words = set(map(spelling.fold, present))
    letters = {word for word in words if word.isalpha() and len(word) == 1}
    # A lone F may be a sex or a grade, "unknown" beside yes and no is a third answer, and 00 and 01 are codes.
    paired = letters in (set(), {"t", "f"}, {"y", "n"})
    return paired and "unknown" not in column.keys and not any(map(_PADDED.fullmatch, words))


def _are_whole(numbers: list[Any]) -> bool:
    return all(spelling.fold(cell).isdecimal() for cell in numbers)


def _are_codes(numbers: list[Any], strays: list[Any]) -> bool:
    """Whether digits are names: some have leading zeros, or they stand among codes with letters."""
    whole = _are_whole(numbers)
    if whole and any(_PADDED.fullmatch(spelling.fold(cell)) for cell in numbers):
        return True
    # One or two such cells among hundreds of values, or among fractions, are slips of the hand.
    likely = len(strays) > 2 or (whole and len(strays) > 0 and len(numbers) <= _CODES)
    return likely and all(map(is_code, strays)) and not _are_measures(numbers + strays)


def _are_measures(cells: list[Any]) -> bool:
    found = [match for cell in cells if (match := _MEASURE.fullmatch(spelling.fold(cell)))]
    units = {match[1] or match[2] for match in found} - {None}
    return len(found) > 2 * FEW_VALUES and len(found) == len(cells) and len(units) <= 2


def _unclear(column: Column, problem: str, kind: str | None = None) -> Exception:
    gaps = f', or pass TableEncoder(kinds={{{column.name!r}: "{kind}"}}) to make gaps of such cells' if kind else ""
    return column.refuse(
        f'{problem}{gaps}. If these are names, pass TableEncoder(kinds={{{column.name!r}: "category"}}).'
    )
