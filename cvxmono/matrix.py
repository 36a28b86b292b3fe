"""The products that the solvers need from a design matrix, dense or sparse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .arrays import Floats, Matrix

BLOCK = 50_000  # entries in a block of rows that stays in the cache


def column_norms(X: Matrix) -> Floats:
    """The Euclidean norm of each column."""
    with np.errstate(over="ignore"):
        if sparse.issparse(X):
            return np.sqrt(np.bincount(X.indices, X.data**2, minlength=X.shape[1]))
        return np.sqrt(np.einsum("ij,ij->j", X, X))


@dataclass(frozen=True, eq=False)
class Design:
    """A matrix that is held as it is used, with a last column of ones if the model has an intercept."""

    X: Matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    @cached_property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    def scores(self, theta: Floats) -> Floats:
        """`A theta`."""
        return self.X @ theta

    def gradient(self, duals: Floats) -> Floats:
        """`A' duals`."""
        return self.X.T @ duals

    def gram(self, weights: Floats) -> Floats:
        """`A' diag(weights) A`, for weights that are not negative."""
        if self.is_sparse:
            return (self.X.T @ self.X.multiply(weights[:, None]).tocsr()).toarray()
        roots, step = np.sqrt(weights)[:, None], max(BLOCK // self.shape[1], 512)
        total = self._block_gram(slice(step), roots)
        for start in range(step, len(roots), step):
            total += self._block_gram(slice(start, start + step), roots)
        return total

    def row_squares(self, weights: Floats) -> Floats:
        """The diagonal of `A diag(weights) A'`."""
        return self._squares @ weights

    def column_squares(self, weights: Floats) -> Floats:
        """The diagonal of `A' diag(weights) A`."""
        return self._squares.T @ weights

    def take(self, rows: Any) -> "Design":
        """Some of the rows, held explicitly."""
        return Design(self.X[rows])

    @cached_property
    def _squares(self) -> Matrix:
        return self.take(slice(None)).X ** 2

    def _block_gram(self, rows: slice, roots: Floats) -> Floats:
        block = self.X[rows] * roots[rows]
        return block.T @ block


@dataclass(frozen=True, eq=False)
class Standardised(Design):
    """`[(X - centre) / scale, 1]` for a dense X that is not copied. Without `ones` there is no last column."""

    centre: Floats
    scale: Floats
    ones: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape[0], self.X.shape[1] + self.ones

    def scores(self, theta: Floats) -> Floats:
        coef = (theta[: len(self.scale)].T / self.scale).T
        scores = self.X @ coef
        if self.ones:
            scores += theta[-1] - self.centre @ coef
        return scores

    def gradient(self, duals: Floats) -> Floats:
        total = duals.sum(axis=0)
        gradient = ((duals.T @ self.X - np.multiply.outer(total, self.centre)) / self.scale).T
        return np.concatenate([gradient, [total]]) if self.ones else gradient

    def gram(self, weights: Floats) -> Floats:
        scale = np.append(self.scale, [1.0] * self.ones)
        return super().gram(weights) / np.outer(scale, scale)

    def take(self, rows: Any) -> Design:
        block = self.X[rows]
        # Column-major, because scaling the rows for each Gram matrix is then one long loop per column.
        taken = np.ones((len(block), self.shape[1]), order="F")
        columns = taken[:, : len(self.scale)]
        np.subtract(block, self.centre, out=columns)
        columns /= self.scale
        return Design(taken)

    def _block_gram(self, rows: slice, roots: Floats) -> Floats:
        roots, width = roots[rows], len(self.scale)
        block = (self.X[rows] - self.centre if self.centre.any() else self.X[rows]) * roots
        total = np.empty((self.shape[1],) * 2)
        total[:width, :width] = block.T @ block
        if self.ones:
            total[-1] = total[:, -1] = np.append(roots.T @ block, roots.T @ roots)
        return total
