"""One column of any table, in a form that no longer depends on its library or its dtype."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from . import native, spelling

_DTYPES: dict[Any, str] = {
    nw.Boolean: "boolean",
    nw.Date: "date",
    nw.Datetime: "date",
    nw.Duration: "date",
    nw.Time: "date",
    nw.Categorical: "category",
    nw.Enum: "category",
}
_BOXED = nw.Time, nw.Decimal, nw.Int128  # NumPy has no dtype for these
_NUMPY_KINDS = {"b": "boolean", "i": "number", "u": "number", "f": "number", "M": "date", "m": "date"}
# Up to this many rows, a dictionary finds the distinct cells sooner than a call to the table's library.
_FEW_ROWS = 200


@dataclass(frozen=True, eq=False)
class Column:
    """A named narwhals series or NumPy vector. Text is read once for each distinct cell, not once for each row."""

    name: Any
    cells: Any
    _readings: dict[Any, NDArray[np.float64]] = field(default_factory=dict, repr=False)

    @cached_property
    def declared(self) -> str:
        """What the dtype promises: "number", "boolean", "date", "category", or "" for text and objects."""
        if isinstance(self.cells, np.ndarray):
            return _NUMPY_KINDS.get(self.cells.dtype.kind, "")
        dtype = self.cells.dtype
        return "number" if dtype.is_numeric() else _DTYPES.get(type(dtype), "")

    @cached_property
    def typed(self) -> NDArray[np.float64] | None:
        """Numbers and booleans as floats and dates as seconds, with NaN for gaps. None if each cell must be read."""
        cells = self.cells
        if self.declared in ("", "category"):
            return None
        if not isinstance(cells, np.ndarray):
            dtype = cells.dtype
            if isinstance(dtype, _BOXED) or (self.declared == "boolean" and cells.null_count()):
                return None
            if isinstance(dtype, nw.Date):
                cells = cells.cast(nw.Datetime("us"))
            elif isinstance(dtype, nw.Datetime) and dtype.time_zone:
                cells = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
            cells = cells.to_numpy()
        if cells.dtype.kind in "mM":
            start = np.datetime64(0, "s") if cells.dtype.kind == "M" else np.timedelta64(0, "s")
            return (cells - start) / np.timedelta64(1, "s")
        return None if cells.dtype == object else cells.astype(np.float64, copy=False)

    @cached_property
    def distinct(self) -> tuple[NDArray[np.integer], list[Any]]:
        """A code for each row, which is -1 for a null, and the cell that each other code stands for."""
        cells = self.cells
        try:
            if isinstance(cells, np.ndarray):
                return numbered(list(cells) if cells.dtype.kind in "mM" else cells.tolist())
            if len(cells) <= _FEW_ROWS:
                return numbered(cells.to_list())
            if cells.implementation.is_pandas_like():
                codes, values = cells.to_native().factorize()
                return codes.astype(np.int32), values.tolist()
            if cells.dtype not in (nw.String, nw.Categorical, nw.Enum) or cells.null_count() == len(cells):
                return numbered(cells.to_list())
            cells = cells.cast(nw.String)
            values = cells.drop_nulls().unique()
            codes = cells.replace_strict(values.to_list(), range(len(values)), return_dtype=nw.Int32)
            return codes.fill_null(-1).to_numpy(), values.to_list()
        except TypeError:
            # Lists and dictionaries cannot be hashed, so they stand for their text.
            cells = cells.tolist() if isinstance(cells, np.ndarray) else cells.to_list()
            return numbered([cell if is_null(cell) else _Compound(cell) for cell in cells])

    @cached_property
    def holds(self) -> str:
        """The type of the cells: that of `declared`, or "text", "other", or "blank" if every one is null."""
        if self.typed is not None:
            return "blank" if np.isnan(self.typed).all() else self.declared
        cells = self.cells
        uniform = not isinstance(cells, np.ndarray) and not native.is_object(cells)
        if uniform and (self.declared or cells.dtype == nw.String):
            return "blank" if cells.null_count() == len(cells) else self.declared or "text"
        values = self.distinct[1]
        types = set(map(type, values))
        if len(types) > 1 and all(spelling.fold(cell) in spelling.LIKELY_GAPS for cell in values if type(cell) is str):
            types.discard(str)
        for name, allowed in _TYPES.items():
            if all(issubclass(each, allowed) for each in types):
                return name
        return "other"

    @cached_property
    def keys(self) -> list[str]:
        """The category of each distinct cell."""
        return list(map(spelling.category, self.distinct[1]))

    def read(self, reader: Callable[[Any], spelling.Pair]) -> NDArray[np.float64]:
        """Two rows: the first and the second meaning of each distinct cell."""
        if reader not in self._readings:
            cells = self.distinct[1]
            pairs = np.fromiter(chain.from_iterable(map(reader, cells)), float, 2 * len(cells))
            self._readings[reader] = pairs.reshape(-1, 2).T
        return self._readings[reader]

    def strays(self, reader: Callable[[Any], spelling.Pair]) -> list[Any]:
        """The distinct cells that have no meaning to a reader, and are no gaps."""
        unread = compress(self.distinct[1], np.isnan(np.fmax(*self.read(reader))).tolist())
        return [cell for cell in unread if spelling.fold(cell) not in spelling.LIKELY_GAPS]

    def spread(self, values: Any, null: Any) -> NDArray[Any]:
        """One value for each row, from one for each distinct cell."""
        return np.append(values, null)[self.distinct[0]]

    def refuse(self, problem: str) -> InputError:
        """An error that names this column."""
        return InputError(f"Column {self.name!r} {problem}")


class _Compound(str):
    """The text of a cell that is a list or the like."""


_TYPES: dict[str, Any] = {
    "blank": (),
    "boolean": (bool, np.bool_),
    "date": spelling.TIME_TYPES,
    "number": spelling.NUMBER_TYPES,
    "other": _Compound,
    "text": (str, *spelling.NUMBER_TYPES, *spelling.TIME_TYPES),
}


def is_null(cell: Any) -> bool:
    """Whether a cell is None, NaN, NaT or pandas' NA."""
    if isinstance(cell, float):
        return math.isnan(cell)
    if isinstance(cell, spelling.NUMBER_TYPES + spelling.TIME_TYPES):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ == "NAType"


def numbered(cells: list[Any]) -> tuple[NDArray[np.intp], list[Any]]:
    """A code for each cell, which is -1 for a null, and the distinct cells in the order of their codes."""
    codes = dict.fromkeys(cells, -1)
    values = [cell for cell in codes if type(cell) is str or not is_null(cell)]
    codes.update(zip(values, range(len(values)), strict=True))
    return np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells)), values
