"""A column of numbers, booleans or dates, as one column of floats."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data.tables import kinds, reading, spelling
from ...data.tables.arrays import Floats
from ...data.tables.columns import Column
from ...errors import CvxmonoWarning
from ...storage import Stored

_DAY = 86_400


@dataclass(frozen=True)
class Quantity(Stored, record="quantity"):
    """`value if it is there else median`, with 1 for true and dates in days since 1970.

    Attributes:
        kind: "number", "boolean", "date", or "blank" for a column that taught nothing and encodes as zeros.
        convention: The decimal mark, or whether "day" or "month" comes first, if that is known.
        strays: What becomes of a cell that cannot be read. "refuse" raises, and "drop" makes it a gap. Text that
            more rows may yet show to be categories gets a gap and a warning: for any cell with "warn", and for a
            code such as `2A` with "codes".
    """

    name: str
    kind: str
    median: float = 0.0
    convention: str | None = None
    strays: str = "refuse"

    @classmethod
    def fitted(cls, name: str, column: Column, kind: str, convention: str | None, declared: bool) -> "Quantity":
        """Learn the median and the convention. `declared` says that the user chose the kind."""
        first = cls(name, kind, 0.0, convention, "drop" if declared else "refuse")
        values, convention = first._read(column)
        if not len(values := values[~np.isnan(values)]):
            return first
        if kind == "number" and np.all((values == 0) | (values == 1)):
            first = replace(first, kind="boolean")
        if column.holds == "text" and not declared:
            few = len(np.unique(values)) <= kinds.FEW_VALUES
            first = replace(first, strays="warn" if few else "refuse" if np.any(values % 1) else "codes")
        return replace(first, median=float(np.median(values)), convention=convention or first.convention)

    def encode(self, column: Column) -> Floats:
        """One float for each row."""
        values = self._read(column)[0]
        return np.where(np.isnan(values), self.median, values)

    def _read(self, column: Column) -> tuple[Floats, str | None]:
        if self.kind == "blank":
            return np.full(len(column.cells), np.nan), None
        if self.kind == "date":
            read = reading.dates(column, self.convention)
        else:
            read = reading.numbers(column, self.convention, words=self.kind == "boolean", whole=self.strays == "codes")
        if read.strays and self.strays != "drop":
            self._report(column, read.strays)
        elif len(read.strays) > kinds.FEW_VALUES and np.isnan(read.values).all():
            # A declared kind makes gaps of a few odd cells. A whole column of them is written in another way.
            advice = reading.date_advice(read.strays[0]) if self.kind == "date" else "Check how it is written."
            message = f"Column {column.name!r} holds no {self.kind}, so cells such as {read.strays[0]!r} are all gaps."
            warnings.warn(f"{message} {advice}", CvxmonoWarning, stacklevel=2)
        if (infinite := np.isinf(read.values)).any():
            raise column.refuse(f"holds infinity, at row {infinite.argmax()}. Clip it, or make it a gap.")
        return read.values / _DAY if self.kind == "date" else read.values, read.convention

    def _report(self, column: Column, strays: tuple[Any, ...]) -> None:
        refused = [cell for cell in strays if not self._may_be_a_name(cell)]
        problem = f"held {self.kind}s so far, but now holds {(refused or strays)[0]!r}"
        remedy = f'If these are names, fit with TableEncoder(kinds={{{column.name!r}: "category"}}).'
        if refused and self.kind == "date":
            raise column.refuse(f"{problem}. {reading.date_advice(refused[0])} {remedy}")
        if refused:
            raise column.refuse(f"{problem}. Mend that cell or, if it marks a gap, list it in na_values. {remedy}")
        warnings.warn(
            f"Column {column.name!r} {problem}, which counts as a gap. {remedy}", CvxmonoWarning, stacklevel=2
        )

    def _may_be_a_name(self, cell: Any) -> bool:
        if self.kind == "date" and not np.isnan(spelling.number(cell)[0]):
            return False  # a serial date
        return self.strays == "warn" or (self.strays == "codes" and kinds.is_code(cell))
