"""A column as numbers or as dates. Its cells vote on the convention, and a cell that they leave open is an error."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import spelling
from .columns import Column

# Decimals that drop their final zeros seldom keep all three digits this often, and the others have no bare integers.
_GROUPED_CELLS = 5
_NAME_THE_MARK = 'Name the decimal mark, as in TableEncoder(decimal=","), or give it to the reader of the file.'


@dataclass(frozen=True)
class Hints:
    """What the user has said about a column, or None: its kind, its decimal mark, and whether the day comes first."""

    kind: str | None = None
    decimal: str | None = None
    day_first: bool | None = None

    def convention(self, kind: str) -> str | None:
        """The convention for cells of this kind."""
        return {None: None, True: "day", False: "month"}[self.day_first] if kind == "date" else self.decimal


NO_HINTS = Hints()


@dataclass(frozen=True, eq=False)
class Reading:
    """The values of a column.

    Attributes:
        values: One for each row, with NaN for the gaps and the strays.
        convention: The decimal mark, or "day" or "month" for what comes first; None if no cell depends on it.
        strays: The distinct cells that could not be read, and are no gaps.
    """

    values: NDArray[np.float64]
    convention: str | None = None
    strays: tuple[Any, ...] = ()


def numbers(
    column: Column,
    convention: str | None = None,
    *,
    words: bool = False,
    whole: bool = False,
    remedy: str = _NAME_THE_MARK,
) -> Reading:
    """The cells as numbers, given any decimal mark that is already known.

    `words` allows yes and no, and `whole` says that earlier cells were many whole numbers. `remedy` ends the error
    for an ambiguous column.
    """
    if column.typed is not None and column.holds != "date":
        return Reading(column.typed)
    return _read(
        column,
        spelling.truth if words else spelling.number,
        (".", ","),
        convention,
        remedy,
        partial(_likely_mark, whole=whole),
    )


def dates(column: Column, convention: str | None = None) -> Reading:
    """The cells as seconds, given any order of day and month that is already known."""
    if column.typed is not None and column.holds in ("date", "blank"):
        return Reading(column.typed)
    remedy = "Say whether the day comes first, as in TableEncoder(day_first=True), or parse the dates beforehand."
    return _read(column, spelling.seconds, ("day", "month"), convention, remedy, lambda *_: set())


def date_advice(cell: Any) -> str:
    """What to do about a cell that is no date, in a column of dates."""
    if math.isnan(np.fmax(*spelling.number(cell))):
        return "Write it as in 2024-01-31, or empty it if it marks a gap."
    return (
        "If that is a spreadsheet's serial date, format its column as dates and export it again, or convert it with "
        'pandas.to_datetime(pandas.to_numeric(column), unit="D", origin="1899-12-30"). '
        "Otherwise write it as in 2024-01-31."
    )


def _read(
    column: Column,
    read: Callable[[Any], spelling.Pair],
    conventions: tuple[str, str],
    known: str | None,
    remedy: str,
    guess: Callable[[list[Any], list[Any]], set[str]],
) -> Reading:
    cells = column.distinct[1]
    first, second = column.read(read)
    no_first, no_second = np.isnan(first), np.isnan(second)
    witnesses = dict(zip(conventions, (no_second & ~no_first, no_first & ~no_second), strict=True))
    votes = {name for name, found in witnesses.items() if found.any()} | ({known} if known else set())
    if doubtful := [cells[at] for at in np.flatnonzero(~no_first & ~no_second & (first != second))]:
        votes = votes or guess(cells, doubtful)
        if len(votes) > 1:
            shown = " and ".join(repr(cells[found.argmax()]) for found in witnesses.values() if found.any())
            raise column.refuse(
                f"is written in two ways (see {shown}), so {doubtful[0]!r} has two meanings. Write all rows one way."
            )
        if not votes:
            raise column.refuse(f"is ambiguous: {doubtful[0]!r} has two meanings, and no cell shows which. {remedy}")
    convention = votes.pop() if len(votes) == 1 else None
    values = np.where(no_first | (~no_second & (convention == conventions[1])), second, first)
    return Reading(column.spread(values, np.nan), convention, tuple(column.strays(read)))


def _likely_mark(cells: list[Any], doubtful: list[Any], whole: bool) -> set[str]:
    """The other mark, if one plainly groups whole numbers. Otherwise a lone point is decimal, as for every reader."""
    commas = sum("," in spelling.fold(cell) for cell in doubtful)
    bare = sum(bool(re.fullmatch(r"-?[1-9]\d{0,2}", spelling.fold(cell))) for cell in cells)
    grouped = bare and len(doubtful) >= _GROUPED_CELLS
    if not commas:
        return {"," if grouped else "."}
    return {"."} if commas == len(doubtful) and (grouped or whole or bare >= 2 * _GROUPED_CELLS) else set()
