"""What the single cells of X are like, for the tables in which a few of them dwarf the rest."""

from typing import NamedTuple

import numpy as np

from ..tables.arrays import Floats, Indices, Matrix
from .table import Table, as_dense, centred, in_cache

MOST_COLUMNS = 1000  # that are examined one by one; those with the largest norms come first


class HugeCells(NamedTuple):
    """Cells that dwarf the others of their column, as fill values do, and the `typical` size of those others."""

    rows: Indices
    columns: Indices
    values: Floats
    typical: Floats

    def __len__(self) -> int:
        return len(self.rows)

    def describe(self, positions: Indices, names: tuple[str, ...] | None) -> str:
        """Name the largest. `positions` are the rows' places in the caller's table."""
        at = int(np.argmax(np.abs(self.values) / self.typical))
        column = repr(names[self.columns[at]]) if names else self.columns[at]
        others = f", like {len(self) - 1:,} more" if len(self) > 1 else ""
        return (
            f"The cell of X in row {positions[self.rows[at]]}, column {column}, is {self.values[at]:.3g}{others}, "
            f"where other cells are about {self.typical[at]:.3g}."
        )


def typical_size(values: Floats) -> float:
    """The lower quartile of the distinct sizes above zero, or 0. A fill value counts once, however common it is."""
    sizes = np.unique(np.abs(values[:: len(values) // 2000 + 1]))
    if len(sizes) < 8 and len(values) >= 2000:
        sizes = np.unique(np.abs(values))
    sizes = sizes[sizes > 0]
    return float(sizes[len(sizes) // 4]) if len(sizes) else 0.0


def find_huge_cells(table: Table, ratio: float, least: float = 0.0) -> HugeCells:
    """The cells that are `ratio` times as large as is typical, in the columns whose norm is above `least`."""
    found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0), np.empty(0))]
    columns = np.flatnonzero(table.norms > least)
    if len(columns) > 8:
        columns = columns[(table.norms > ratio * harmonic_sizes(table, 0 * table.norms))[columns]]
    for column in columns[np.argsort(-table.norms[columns])[:MOST_COLUMNS]]:
        values = column_of(table, column)
        if table.norms[column] > ratio * (typical := typical_size(values)):
            rows = np.flatnonzero(np.abs(values) > ratio * typical)
            found.append((rows, np.full(len(rows), column), values[rows], np.full(len(rows), typical)))
    return HugeCells(*map(np.concatenate, zip(*found, strict=True)))


def column_of(table: Table, column: int) -> Floats:
    """One column, dense."""
    return table.stack(lambda X: as_dense(X[:, column : column + 1]))[:, 0]


def with_cells(table: Table, rows: Indices, columns: Indices, values: Floats) -> Matrix:
    """A copy of X in which some stored cells have other values. Rows that lie elsewhere stay there, as a table."""

    def changed(X: Matrix, positions: Indices) -> Matrix:
        X, inside = X.copy(), (rows >= positions[0]) & (rows <= positions[-1])
        X[rows[inside] - positions[0], columns[inside]] = values[inside]
        return X

    copy = table.converted(changed, np.arange(table.shape[0]))
    return copy.whole() if copy.is_local else copy


def origins(table: Table) -> Floats:
    """Each column's mean under weights `1 / x^2`. It lies among the small cells, and is 0 if any cell is."""

    def sums(X: Matrix) -> Floats:
        inverse = 1 / _entries(X)
        return np.stack([_column_sums(X, each) for each in (inverse, inverse * inverse, np.ones(inverse.shape))])

    with np.errstate(all="ignore"):
        first, second, stored = table.total(in_cache(sums))
        return np.nan_to_num(first / second, posinf=0, neginf=0) * (stored == table.shape[0])


def harmonic_sizes(table: Table, origin: Floats) -> Floats:
    """The harmonic mean of each column's distances from `origin`, zeros aside. It follows the smallest cells."""

    def sums(X: Matrix) -> Floats:
        sizes = np.abs(_entries(centred(X, origin)))
        stored = np.sign(sizes)
        return np.stack([_column_sums(X, stored), _column_sums(X, stored / (sizes + 1e-290))])

    counts, totals = table.total(in_cache(sums))
    return np.divide(counts, totals, out=np.zeros(len(counts)), where=counts > 0)


def _entries(X: Matrix) -> Floats:
    return X if isinstance(X, np.ndarray) else X.data


def _column_sums(X: Matrix, entries: Floats) -> Floats:
    return np.ones(len(X)) @ entries if entries.ndim == 2 else np.bincount(X.indices, entries, X.shape[1]).astype(float)
