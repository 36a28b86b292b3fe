"""The products that the solvers need from a design matrix A, dense or sparse."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .arrays import Floats, Indices, Matrix

BLOCK = 50_000  # entries in a block of rows that stays in the cache


def column_norms(X: Matrix) -> Floats:
    """The Euclidean norm of each column."""
    with np.errstate(over="ignore"):
        if sparse.issparse(X):
            return np.sqrt(np.ones(X.shape[0]) @ _with_entries(X, X.data**2))
        return np.sqrt(np.einsum("ij,ij->j", X, X))


def column_centres(X: Matrix, norms: Floats) -> tuple[Floats, Floats]:
    """What to subtract from each column, and the root mean square that is left. Only columns far from zero move."""
    count = X.shape[0]
    squares, means = norms**2 / count, np.full(count, 1 / count) @ X
    far = means**2 > 0.9 * squares
    if not np.count_nonzero(far):
        return np.zeros(len(far)), np.sqrt(squares)
    if sparse.issparse(X):
        far &= np.bincount(X.indices, minlength=len(far)) == count
    centre = means * far
    variances = squares - centre**2
    # Beyond this the subtraction has lost its digits. Starting from the first row makes a constant column exactly zero.
    for column in np.flatnonzero(far & (variances < 1e-8 * squares)):
        values = X[:, [column]].data if sparse.issparse(X) else X[:, column]
        centre[column] = values[0] + (values - values[0]).mean()
        variances[column] = np.mean((values - centre[column]) ** 2)
    return centre, np.sqrt(variances)


def centred_product(X: Matrix, centre: Floats, spreads: Floats, duals: Floats) -> Floats:
    """`(X - centre)' duals`, where columns whose centre dwarfs their spread are centred before they are summed."""
    if not np.count_nonzero(centre):
        return (duals.T @ X).T
    if np.all(np.abs(centre) <= 30 * spreads):
        return (duals.T @ X).T - np.multiply.outer(centre, duals.sum(axis=0))
    step = X.shape[0] if sparse.issparse(X) else max(BLOCK // len(centre), 64)
    blocks = (slice(start, start + step) for start in range(0, X.shape[0], step))
    return np.sum([duals[rows].T @ _centred(X[rows], centre) for rows in blocks], axis=0).T


def _centred(X: Matrix, centre: Floats) -> Matrix:
    if not np.count_nonzero(centre):
        return X
    return _with_entries(X, X.data - centre[X.indices]) if sparse.issparse(X) else X - centre


def as_dense(X: Matrix) -> Floats:
    """For blocks and Gram matrices whose size is known to be small."""
    return X.toarray() if sparse.issparse(X) else X


def lengths(rows: Floats) -> Floats:
    """The size of each row's one score, or of its vector of scores."""
    return np.abs(rows) if rows.ndim == 1 else np.sqrt(np.einsum("ik,ik->i", rows, rows))


def _with_entries(X: Matrix, entries: Floats) -> Matrix:
    return sparse.csr_array((entries, X.indices, X.indptr), X.shape)


class LastProduct:
    """`X @ coef`, read-only. The last one is kept, because the judge asks for the one that a solver has just made."""

    def __init__(self, X: Matrix) -> None:
        self.X = X
        self._last: tuple[Floats, Floats] | None = None

    def __call__(self, coef: Floats) -> Floats:
        last = self._last
        if last is None or not np.array_equal(coef, last[0]):
            self._last = last = coef.copy(), self.X @ coef
            last[1].flags.writeable = False
        return last[1]


@dataclass(frozen=True, eq=False)
class Design:
    """A matrix that is held as it is used, with a last column of ones if the model has an intercept."""

    X: Matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.X, np.ndarray)

    @property
    def explicit(self) -> Matrix:
        """A itself."""
        return self.X

    def scores(self, theta: Floats) -> Floats:
        """`A theta`."""
        return self.X.dot(theta)

    def gradient(self, duals: Floats) -> Floats:
        """`A' duals`."""
        return self.X.T.dot(duals)

    def gram(self, weights: Floats) -> Floats:
        """`A' diag(weights) A`, for weights that are not negative."""
        if self.is_sparse:
            X = self.explicit
            return as_dense(X.T @ _with_entries(X, X.data * np.repeat(weights, np.diff(X.indptr))))
        if self.X.size < 8000:
            X = self.explicit  # too small to gain from the product's symmetry
            return (X.T * weights).dot(X)
        roots, step = np.sqrt(weights)[:, None], max(BLOCK // self.shape[1], 512)
        total = self._block_gram(slice(step), roots)
        for start in range(step, len(roots), step):
            total += self._block_gram(slice(start, start + step), roots)
        return total

    def gram_of(self, rows: Indices, weights: Floats) -> Floats:
        """The Gram matrix of some rows, without the explicit copy that `take` would make."""
        return replace(self, X=self.X[rows]).gram(weights)

    def take(self, rows: Any) -> "Design":
        """Some of the rows, held explicitly."""
        return Design(self.X[rows])

    def columns(self, which: Indices) -> Floats:
        """A few of the coefficients' columns, as dense rows. Each step asks for the same ones, so the last are kept."""
        if (key := which.tobytes()) not in self._kept:
            self._kept.clear()
            self._kept[key] = np.ascontiguousarray(self._columns(which))
        return self._kept[key]

    @cached_property
    def leverage(self) -> Floats:
        """The length of each row once the columns are whitened, over the mean length, from a few random directions."""
        sample = self.take(slice(None, None, max(self.shape[0] // (20 * self.shape[1]), 1)))
        count, width = sample.shape
        factor = np.linalg.cholesky(sample.gram(np.full(count, 1 / count)) + 1e-3 * np.eye(width), upper=True)
        sizes = lengths(self.scores(np.linalg.solve(factor, np.random.default_rng(0).normal(size=(width, 6)))))
        return np.maximum(sizes / (sizes.mean() or 1), 1e-3)

    @cached_property
    def column_sizes(self) -> Floats:
        """Each column's sum of squares."""
        return self.squares.gradient(np.ones(self.shape[0]))

    @cached_property
    def squares(self) -> "Design":
        """A with each entry squared, which gives the diagonals of both its Gram matrices."""
        return Design(self.X**2)

    @cached_property
    def _kept(self) -> dict[bytes, Floats]:
        return {}

    def _columns(self, which: Indices) -> Floats:
        return as_dense(self.X[:, which].T)

    def _block_gram(self, rows: slice, roots: Floats) -> Floats:
        block = self.X[rows] * roots[rows]
        return block.T.dot(block)


@dataclass(frozen=True, eq=False)
class Standardised(Design):
    """`[(X - centre) / scale, 1]`, without a copy of X. A sparse column has a centre only if it is full.

    Attributes:
        ones: Whether the last column is there.
        times: Makes the products with X, for coefficients in the caller's units: `unit` times as large.
    """

    centre: Floats
    scale: Floats
    ones: bool
    unit: float = 1.0
    times: LastProduct | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape[0], self.X.shape[1] + self.ones

    @cached_property
    def explicit(self) -> Matrix:
        return self._standardise(self.X)

    def scores(self, theta: Floats) -> Floats:
        coef = (theta[: len(self.scale)].T / (self.scale / self.unit)).T
        scores = (self.times(coef) if self.times else self.X @ coef) * (1 / self.unit)
        if self.ones:
            scores += theta[-1] - self.centre @ coef / self.unit
        return scores

    def gradient(self, duals: Floats) -> Floats:
        gradient = (centred_product(self.X, self.centre, self.scale, duals).T / self.scale).T
        return np.concatenate([gradient, [duals.sum(axis=0)]]) if self.ones else gradient

    def take(self, rows: Any) -> Design:
        return Design(self._standardise(self.X[rows]))

    def _columns(self, which: Indices) -> Floats:
        return (super()._columns(which) - self.centre[which, None]) / self.scale[which, None]

    @cached_property
    def squares(self) -> Design:
        centred = _centred(self.X, self.centre)
        squares = _with_entries(centred, centred.data**2) if self.is_sparse else centred**2
        return Standardised(squares, 0 * self.centre, self.scale**2, self.ones)

    def _standardise(self, X: Matrix) -> Matrix:
        X = _centred(X, self.centre)
        if self.is_sparse:
            X = _with_entries(X, X.data / self.scale[X.indices])
            return sparse.hstack([X, sparse.csr_array(np.ones((X.shape[0], int(self.ones))))], format="csr")
        # Column-major, because scaling the rows for each Gram matrix is then one long loop per column.
        rows = np.empty((len(X), self.shape[1]), order="F")
        np.divide(X, self.scale, out=rows[:, : len(self.scale)])
        rows[:, len(self.scale) :] = 1
        return rows

    def _block_gram(self, rows: slice, roots: Floats) -> Floats:
        roots, width = roots[rows], len(self.scale)
        block = _centred(self.X[rows], self.centre) * roots
        total = np.empty((self.shape[1],) * 2)
        total[:width, :width] = block.T @ block / self.scale / self.scale[:, None]
        if self.ones:
            total[-1] = total[:, -1] = np.append(roots.T @ block / self.scale, roots.T @ roots)
        return total
