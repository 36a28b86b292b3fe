"""The settled form of a column, and the cast that brings any later column to it."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import compress
from typing import Any

import narwhals as nw
import numpy as np

from ...storage import Stored
from . import native, reading, spelling
from .columns import Column
from .reading import NO_HINTS, Hints

# The first rows show what a column holds, unless they are blank or Python objects.
_HEAD = 100
# With fewer rows, a few categories can all differ by chance.
_ID_ROWS = 20
# Stand-ins for forgotten categories count down from here. Floats hold these exactly.
_UNUSED_NUMBER = -(2**52)


@dataclass(frozen=True, eq=False)
class Form(Stored, record="form"):
    """A column without its cells.

    Attributes:
        holds: As for `Column.holds`.
        dtype: The native dtype, or None for a categorical column.
        levels: The categories of a categorical dtype, in the order of their codes.
        ordered: Whether that order means something.
        binary: Whether the cells were booleans or began as zeros and ones, so that later ones may say yes and no.
    """

    holds: str
    dtype: Any
    levels: tuple[Any, ...] = ()
    ordered: bool = False
    binary: bool = False

    @classmethod
    def of(cls, column: Column) -> "Form":
        """The form of a column. Categories that name single rows are left out, since models keep their forms."""
        cells = column.cells
        if column.declared == "category":
            levels, ordered = native.levels(cells)
            names_rows = not ordered and len(cells) >= _ID_ROWS and 0.9 * len(cells) < len(levels)
            names_rows = names_rows and 0.9 * len(cells) < cells.n_unique()
            return cls("category", None, () if names_rows else tuple(levels), ordered)
        head = Column(column.name, cells.head(_HEAD)) if len(cells) > _HEAD else column
        holds = head.holds
        if holds == "blank" or (holds != "text" and native.is_object(cells)):
            holds = column.holds
        binary = holds == "boolean" or (holds == "number" and head.typed is not None and _are_bits(head.typed))
        return cls(holds, native.dtype(cells), binary=binary)

    def widened(self, column: Column) -> "Form":
        """This form, with any categories that a later column declares."""
        if self.holds != "category" or column.declared != "category":
            return self
        (levels, ordered), known = native.levels(column.cells), set(self.levels)
        if self.ordered and ordered and tuple(level for level in levels if level in known) == self.levels:
            return replace(self, levels=tuple(levels))
        return replace(self, levels=tuple(_matched(column, levels, self.levels)[1]))

    def among(self, column: Column, keep_codes: bool) -> "Form":
        """This form, without the categories that no cell of the column holds.

        With `keep_codes`, one that is text or a number leaves a stand-in, so that the others keep their codes.
        """
        if not self.levels:
            return self
        used = set(column.keys)
        kept = [spelling.category(level) in used for level in self.levels]
        if not keep_codes:
            return replace(self, levels=tuple(compress(self.levels, kept)))
        pairs = enumerate(zip(self.levels, kept, strict=True))
        return replace(self, levels=tuple(level if stays else _stand_in(level, at) for at, (level, stays) in pairs))


def _stand_in(level: Any, code: int) -> Any:
    if isinstance(level, str):
        return f"(forgotten {code})"
    return type(level)(_UNUSED_NUMBER - code) if isinstance(level, int | float) and type(level) is not bool else level


def tidy(column: Column, library: nw.Implementation, hints: Hints = NO_HINTS) -> nw.Series[Any]:
    """A column that has no form to follow, in the dtype of what it holds."""
    at_home = _is_in(column, library)
    if at_home and hints.kind != "category" and _has_number_dtype(column):
        return column.cells
    if hints.kind == "category" and column.holds in ("number", "boolean", "date"):
        return cast(column, Form("text", None), library)
    return _tidied_in_place(column, library) if at_home else _imported(column, library)


def _imported(column: Column, library: nw.Implementation) -> nw.Series[Any]:
    """A column of an array or of another library."""
    if column.declared == "category":
        return cast(column, Form.of(column), library)
    if column.holds in ("number", "text"):
        return cast(column, Form(column.holds, None), library)
    return native.series(_each(column, column.distinct[1]), None, library)


def _tidied_in_place(column: Column, library: nw.Implementation) -> nw.Series[Any]:
    """Only decimals, and objects that are all of one type, have a better dtype."""
    cells, holds = column.cells, column.holds
    if str(native.dtype(cells)) == "string_view":  # Arrow cannot take rows of these
        return cells.cast(nw.String)
    if holds == "other" or not (holds == "number" or native.is_object(cells)):
        return cells
    if holds in ("boolean", "date", "blank") or (holds == "text" and _all_text(column)):
        return nw.from_native(cells.to_native().infer_objects(), series_only=True)
    return cast(column, Form(holds, None), library)


def cast(column: Column, form: Form, library: nw.Implementation, hints: Hints = NO_HINTS) -> nw.Series[Any]:
    """The column in this form and library. A cell that the form cannot hold is an error."""
    if _is_in(column, library) and _has_form(column, form):
        return column.cells
    if form.holds == "category":
        places, levels = _matched(column, column.distinct[1], form.levels)
        return native.categorical(column.spread(np.array(places, np.intp), -1), levels, form.ordered, library)
    if form.holds in ("blank", "other"):
        return tidy(column, library, hints)
    if column.holds == "blank":
        return blank(form, len(column.cells), library)
    if form.holds == "text":
        return native.series(_each(column, list(map(_text, column.distinct[1]))), form.dtype, library)
    return (_dates if form.holds == "date" else _numbers)(column, form, library, hints)


def _is_in(column: Column, library: nw.Implementation) -> bool:
    return not isinstance(column.cells, np.ndarray) and column.cells.implementation == library


def _has_number_dtype(column: Column) -> bool:
    return column.cells.dtype.is_integer() or column.cells.dtype.is_float()


def _has_form(column: Column, form: Form) -> bool:
    """Whether a column that is in the form's library needs no cast."""
    cells = column.cells
    if form.holds == "category":
        return column.declared == "category" and native.levels(cells) == (list(form.levels), form.ordered)
    if form.holds in ("blank", "other"):
        return form.holds == "other"
    if form.dtype is None or native.dtype(cells) != form.dtype:
        return form.holds == "number" and _has_number_dtype(column) and column.holds != "blank"
    if not native.is_object(cells):
        return True
    return column.holds == form.holds and (form.holds != "text" or _all_text(column))


def blank(form: Form, rows: int, library: nw.Implementation) -> nw.Series[Any]:
    """A column of gaps."""
    return native.series([None] * rows, form.dtype, library)


def _numbers(column: Column, form: Form, library: nw.Implementation, hints: Hints) -> nw.Series[Any]:
    read = reading.numbers(column, hints.decimal, words=form.binary)
    if read.strays and not hints.kind:
        raise column.refuse(
            f"held {form.holds}s so far, but now holds {read.strays[0]!r}. If it is a column of codes, read it as "
            f'one from the first row on, as with dtype={{{column.name!r}: "category"}}. If that cell marks a gap, '
            "list it in na_values."
        )
    values = read.values
    if form.holds == "boolean" and _are_bits(values):
        cells = [None if value != value else bool(value) for value in values.tolist()]
        return native.series(cells, form.dtype, library)
    if column.typed is None and all(type(cell) in (int, np.int64) and abs(cell) < 2**63 for cell in column.distinct[1]):
        return native.series(_each(column, column.distinct[1]), None, library)
    return native.floats(values, library)


def _dates(column: Column, form: Form, library: nw.Implementation, hints: Hints) -> nw.Series[Any]:
    read = reading.dates(column, hints.convention("date"))
    if read.strays and not hints.kind:
        raise column.refuse(
            f"held dates so far, but now holds {read.strays[0]!r}. {reading.date_advice(read.strays[0])}"
        )
    target: Any = native.series([], form.dtype, library).dtype
    start = datetime(1970, 1, 1, tzinfo=UTC if getattr(target, "time_zone", None) else None)
    makers: dict[Any, Any] = {
        nw.Duration: lambda span: span,
        nw.Time: lambda span: (start + span).time(),
        nw.Date: lambda span: (start + span).date(),
    }
    # A day or a whole second cannot hold a finer moment, which then keeps a dtype of its own.
    step = 86_400 if target == nw.Date else {"s": 1, "ms": 1e-3}.get(getattr(target, "time_unit", ""), 0)
    fits = not step or not np.any(np.abs(read.values - step * np.round(read.values / step)) > 1e-6)
    if target == nw.Time and np.any((read.values < 0) | (read.values >= 86_400)):
        # The column was durations all along, whose first ones were shorter than a day.
        target, fits = nw.Duration(), False
    make = makers.get(type(target) if fits or target == nw.Duration else None, start.__add__)
    cells = [None if value != value else make(timedelta(seconds=value)) for value in read.values.tolist()]
    return native.series(cells, form.dtype if fits else None, library)


def _matched(column: Column, cells: list[Any], known: tuple[Any, ...]) -> tuple[list[int], list[Any]]:
    """The code of each cell, and the known categories followed by the new ones."""
    levels, exact = list(known), {level: code for code, level in enumerate(known)}
    if exact.keys() >= set(cells):
        return [exact[cell] for cell in cells], levels
    loose = {"": -1} | {spelling.category(level): code for level, code in exact.items()}
    for cell in cells:
        if cell not in exact:
            exact[cell] = loose.get(spelling.category(cell), len(levels))
            if exact[cell] == len(levels):
                levels.append(_like(column, cell, levels[0]) if levels else cell)
                loose[spelling.category(cell)] = exact[cell]
    return [exact[cell] for cell in cells], levels


def _like(column: Column, cell: Any, level: Any) -> Any:
    """A new category, in the type of the others."""
    if isinstance(level, str):
        return spelling.spell(cell)
    if not isinstance(level, spelling.NUMBER_TYPES):
        return cell
    if np.isnan(value := spelling.number(cell)[0]):
        raise column.refuse(f"had numbers as its categories so far, but now holds {cell!r}. Make them all text.")
    return int(value) if value.is_integer() else value


def _text(cell: Any) -> str:
    text = spelling.spell(cell)
    # Among decimal commas, the text 1.234 would be a thousand times the number.
    return text + "0" if isinstance(cell, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text


def _are_bits(values: Any) -> bool:
    return bool(np.all((values == 0) | (values == 1) | np.isnan(values)))


def _all_text(column: Column) -> bool:
    return all(isinstance(cell, str) for cell in column.distinct[1])


def _each(column: Column, values: list[Any]) -> list[Any]:
    return list(map([*values, None].__getitem__, column.distinct[0].tolist()))
