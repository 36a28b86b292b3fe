"""Each row's gradient `x_i (x) s_i`, reached through sums, so that no array holds all of them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..data.matrices.matrix import Design, lengths
from ..data.matrices.table import Table, as_dense
from ..data.tables.arrays import Floats, Indices, Matrix, scale_rows
from ..solvers.linear.curvature import Coupled


@dataclass(frozen=True, eq=False)
class Gradients:
    """The rows of a design, each times its slope or its vector of slopes. Entries go by column, then by class."""

    design: Design
    slopes: Floats

    @classmethod
    def of(cls, matrix: Floats) -> "Gradients":
        """Gradients that are given outright, one a row."""
        return cls(Design(Table(matrix)), np.ones(len(matrix)))

    def scaled(self, factors: Floats) -> "Gradients":
        return Gradients(self.design, scale_rows(self.slopes, factors))

    def take(self, rows: Indices) -> Floats:
        """Some of the gradients, one a row."""
        return outer(self.design.table.take(rows), self.slopes[rows])

    def total(self, weights: Floats) -> Floats:
        """`sum_i weights_i g_i`."""
        return self.design.gradient(scale_rows(self.slopes, weights)).ravel()

    def totals(self, weights: Matrix) -> Floats:
        """One such sum for each column of weights."""
        if not sparse.issparse(weights):
            return np.array([self.total(column) for column in weights.T])
        by_class = [as_dense((weights.T * slopes) @ self.design.explicit) for slopes in self._by_class()]
        return np.stack(by_class, axis=-1).reshape(weights.shape[1], -1)

    def pooled(self, codes: Indices, count: int) -> Floats:
        """The sum over each of `count` groups."""
        by_class = [as_dense(self.design.pooled(codes, count, slopes)) for slopes in self._by_class()]
        return np.stack(by_class, axis=-1).reshape(count, -1)

    def gram(self, weights: Floats) -> Floats:
        """`sum_i weights_i g_i g_i'`, for weights that are not negative."""
        if self.slopes.ndim == 1:
            return self.design.gram(weights * self.slopes**2)
        return Coupled(np.zeros_like(weights), np.zeros_like(self.slopes), weights, self.slopes).gram(self.design)

    def squares(self) -> Floats:
        """The squared length of each gradient."""
        return self.design.table.stack(_row_squares) * lengths(self.slopes) ** 2

    def _by_class(self) -> Floats:
        return np.atleast_2d(self.slopes.T)


def _row_squares(rows: Matrix) -> Floats:
    return rows.power(2).sum(axis=1) if sparse.issparse(rows) else np.einsum("ij,ij->i", rows, rows)


def outer(rows: Matrix, slopes: Floats) -> Floats:
    """The gradients of a block of rows."""
    rows = as_dense(rows)
    if slopes.ndim == 1:
        return rows * slopes[:, None]
    return (rows[:, :, None] * slopes[:, None, :]).reshape(len(rows), -1)
