"""Rows that belong together."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..data.tables import frames
from ..data.tables.arrays import Floats, Indices, Mask, check_complete, unpadded
from ..errors import InputError
from ..storage import Stored


@dataclass(frozen=True, eq=False)
class Groups(Stored, record="groups"):
    """The sorted `labels`, and for each row the position of its label."""

    labels: NDArray[Any]
    codes: Indices

    @classmethod
    def checked(cls, groups: Any, count: int, name: str = "groups") -> Self | None:
        """From a user's labels, one for each of `count` rows. Several columns of labels give their crossings."""
        if groups is None:
            return None
        columns = _label_columns(groups)
        labels, codes = _crossings(columns, name) if len(columns) > 1 else _distinct(columns[0], name)
        if len(codes) != count:
            raise InputError(f"{name} has {len(codes)} entries for {count} rows.")
        return cls(labels, codes)

    def totals(self, values: Floats) -> Floats:
        """The sum of a value per row over each group."""
        return np.bincount(self.codes, values, len(self.labels)).astype(float, copy=False)

    def among(self, present: Mask) -> "Groups":
        """The groups that some of the rows still have."""
        if present.all():
            return self
        kept, codes = np.unique(self.codes[present], return_inverse=True)
        return Groups(self.labels[kept], codes)


def crossed(groups: Any) -> Any:
    """One label for each row. Rows of several labels become text such as `('Oslo', 2024)`, the same in any batch."""
    if groups is None:
        return None
    columns = _label_columns(groups)
    if len(columns) == 1:
        return columns[0]
    labels, codes = _crossings(columns, "groups")
    return labels.astype(object)[codes]


def _label_columns(groups: Any) -> list[Any]:
    """The columns of a table, of a 2-D array, or of a sequence of tuples such as a `MultiIndex`."""
    groups = frames.unwrapped(groups)
    if frames.is_frame(groups):
        columns = [column.cells.to_native() for column in frames.columns(groups)]
    else:
        cells = unpadded(groups)
        if cells.ndim == 1 and len(cells) and isinstance(cells[0], tuple):
            cells = np.array(cells.tolist(), dtype=object)
        columns = list(cells.T) if cells.ndim == 2 else [groups]
    if not columns:
        raise InputError("groups has no columns.")
    return columns


def _distinct(column: Any, name: str) -> tuple[NDArray[Any], Indices]:
    """The sorted labels of one column, and each row's position among them."""
    check_complete(column, name)
    try:
        values = np.asarray(column)
        if values.ndim != 1:
            raise ValueError(f"they have the shape {values.shape}")
        if np.any(values != values):
            raise ValueError("some are missing")
        return np.unique(values, return_inverse=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be one label per row, of one type and with none missing: {error}") from error


def _crossings(columns: list[Any], name: str) -> tuple[NDArray[Any], Indices]:
    """The combinations of labels that occur, as sorted text, and each row's position among them."""
    parts = [_distinct(column, name) for column in columns]
    combined = np.zeros(len(parts[0][1]), np.intp)
    for labels, codes in parts:
        # Numbering afresh after each column keeps the product below the square of the number of rows.
        _, first_rows, combined = np.unique(combined * len(labels) + codes, return_index=True, return_inverse=True)
    spelt = [_spelt(labels)[codes[first_rows]] for labels, codes in parts]
    names, order = np.unique([f"({', '.join(each)})" for each in zip(*spelt, strict=True)], return_inverse=True)
    return names, order[combined]


def _spelt(labels: NDArray[Any]) -> NDArray[Any]:
    """Each label as text that does not depend on its dtype: 3.0 is 3, and a date has no unit."""
    if labels.dtype.kind == "M":
        return np.datetime_as_string(labels, unit="auto")
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels.tolist()]
    plain = [int(label) if isinstance(label, float) and label.is_integer() else label for label in plain]
    return np.array([repr(label) if isinstance(label, str) else str(label) for label in plain], dtype=object)
