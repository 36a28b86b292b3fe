"""The products that the solvers need from a design matrix A, each as a sum over the rows of a table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from ..tables.arrays import Floats, Indices, Matrix
from .table import BLOCK, Table, as_dense, centred, in_cache, take_columns, with_entries

GRAM_ROWS = 512  # at least, in each slice of a Gram matrix, so that adding up the slices costs little
DENSE_ENOUGH = 0.17  # the share of stored entries from which a dense copy in single precision is at most twice X


def lengths(rows: Floats) -> Floats:
    """The size of each row's one score, or of its vector of scores."""
    return np.abs(rows) if rows.ndim == 1 else np.sqrt(np.einsum("ik,ik->i", rows, rows))


def union(*rows: Indices) -> Indices:
    """`np.union1d`, whose hashing is several times slower on thousands of rows."""
    both = np.sort(np.concatenate(rows))
    return both[np.diff(both, prepend=-1) > 0]


@dataclass(frozen=True, eq=False)
class Design:
    """A table that is held as it is used, with a last column of ones if the model has an intercept."""

    table: Table

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape

    @cached_property
    def explicit(self) -> Matrix:
        """A itself, in memory."""
        return self.of_block(self.table.whole())

    def of_block(self, X: Matrix, dtype: Any = float) -> Matrix:
        """The rows of A that a block of the table stands for."""
        return X.astype(dtype, copy=False)

    def scores(self, theta: Floats) -> Floats:
        """`A theta`."""
        if theta.ndim == 1 or self.table.is_sparse:
            return self.table.stack(lambda X: X.dot(theta))
        return self.table.stack(lambda X: (theta.T @ X.T).T)

    def gradient(self, duals: Floats) -> Floats:
        """`A' duals`."""
        return self.table.transposed_times(duals)

    def gram(self, weights: Floats) -> Floats:
        """`A' diag(weights) A`, for weights that are not negative."""
        if self.table.is_sparse:
            return self.table.total(lambda X, part: _sparse_gram(self.of_block(X), part), weights)
        if self.table.entries < 8000 and self.table.is_local:  # too small to gain from the product's symmetry
            return (self.explicit.T * weights).dot(self.explicit)
        if len(weights) and weights[0] == weights[-1] and weights.min() == weights.max():
            return weights[0] * self._plain_gram()
        return self._sliced_gram(np.sqrt(weights)[:, None])

    def pooled(self, groups: Indices, count: int, weights: Floats) -> Matrix:
        """The weighted sum of the rows of A in each of `count` groups."""
        return self.table.total(partial(_pooled, count), groups, weights)

    def pooler(self, groups: Indices, count: int) -> Callable[[Floats], Floats]:
        """`pooled` for many weights in turn, and for so few groups that their sums can be dense."""
        if not self.table.is_sparse:
            return partial(self.pooled, groups, count)
        # With each group's rows in columns of their own, one product with a vector gives all the sums.
        apart = self.table.converted(lambda X, part: _apart(count, self.of_block(X, X.dtype), part), groups)
        return lambda weights: apart.transposed_times(weights).reshape(count, -1)

    def gram_of(self, rows: Indices, weights: Floats) -> Floats:
        """The Gram matrix of some rows, without the explicit copy that `take` would make."""
        return replace(self, table=self.table.part(rows)).gram(weights)

    def take(self, rows: Any) -> "Design":
        """Some of the rows, held explicitly."""
        return Design(self.table.copied(rows, self.of_block))

    def columns(self, which: Indices) -> "Design":
        """Some of the columns, held explicitly."""
        return Design(self.table.converted(lambda X: take_columns(X, which)))

    @cached_property
    def single(self) -> "Design":
        """A in single precision, whose products take half as long. They must be given such numbers too."""
        hold = as_dense if self.table.entries >= DENSE_ENOUGH * self.shape[0] * self.shape[1] else lambda X: X
        return Design(self.table.converted(lambda X: hold(self.of_block(X, np.float32))))

    @cached_property
    def row_sizes(self) -> Floats:
        """The sum of squares of each row of the table."""
        if self.table.is_sparse:
            return self.table.stack(lambda X: with_entries(X, X.data**2) @ np.ones(X.shape[1], X.dtype))
        return self.table.stack(lambda X: np.einsum("ij,ij->i", X, X))

    @cached_property
    def leverage(self) -> Floats:
        """The length of each row once the columns are whitened, over the mean length, from a few random directions."""
        sample = self.take(slice(None, None, max(self.shape[0] // (20 * self.shape[1]), 1)))
        count, width = sample.shape
        factor = np.linalg.cholesky(sample.gram(np.full(count, 1 / count)) + 1e-3 * np.eye(width), upper=True)
        directions = np.linalg.solve(factor, np.random.default_rng(0).normal(size=(width, 6)))
        sizes = self.table.stack(lambda X: lengths(replace(self, table=Table(X)).scores(directions)))
        return np.maximum(sizes / (sizes.mean() or 1), 1e-3)

    @cached_property
    def squares(self) -> "Design":
        """A with each entry squared, which gives the diagonals of both its Gram matrices."""
        return Design(self.table.converted(lambda X: self.of_block(X) ** 2))

    @cached_property
    def sums(self) -> Floats:
        """Of each column."""
        return self.gradient(np.ones(self.shape[0]))

    def kernel(self, weights: Floats) -> Floats:
        """`A diag(weights) A'`. Under a ridge each step asks for a multiple of the same one, so the last is kept."""
        unit = weights.max() or 1.0
        if not (self._kernel and np.allclose(weights / unit, self._kernel[0], rtol=1e-14, atol=0)):
            scaled = self.explicit * np.sqrt(weights / unit)
            self._kernel[:] = weights / unit, as_dense(scaled @ scaled.T)
        return unit * self._kernel[1]

    @cached_property
    def _kernel(self) -> list[Floats]:
        return []

    def dense_columns(self, which: Indices) -> Floats:
        """A few of the columns, as dense rows. Each step asks for the same ones, so the last are kept."""
        if not np.array_equal(which, self._kept[0]):
            self._kept[:] = which, np.ascontiguousarray(as_dense(self.explicit[:, which]).T)
        return self._kept[1]

    @cached_property
    def _kept(self) -> list[Any]:
        return [None, None]

    def _plain_gram(self) -> Floats:
        """`A'A`, which needs no copy of any row."""
        return self.table.total(lambda X: X.T.dot(X))

    def _sliced_gram(self, *roots: Floats) -> Floats:
        return self.table.total(in_cache(self._block_gram, max(GRAM_ROWS, 2 * self.shape[1])), *roots)

    def _block_gram(self, X: Floats, roots: Floats) -> Floats:
        block = X * roots
        return block.T.dot(block)


@dataclass(frozen=True, eq=False)
class Standardised(Design):
    """`[(X - centre) / scale, 1]`, without a copy of X. A sparse column has a centre only if it is full.

    Attributes:
        ones: Whether the last column is there.
        unit: Products with X are made for coefficients in the caller's units, which are this many times as large.
    """

    centre: Floats
    scale: Floats
    ones: bool
    unit: float = 1.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape[0], len(self.scale) + self.ones

    def of_block(self, X: Matrix, dtype: Any = float) -> Matrix:
        if self.table.is_sparse:
            X = centred(X, self.centre)
            X = with_entries(X, _scaled_entries(X, 1 / self.scale, dtype))
            return sparse.hstack([X, sparse.csr_array(np.ones((X.shape[0], int(self.ones)), dtype))], format="csr")
        # Scaling the rows for each Gram matrix is quicker column by column, and picking rows is quicker row by row.
        rows = np.empty((len(X), self.shape[1]), dtype, order="F" if dtype is float else "C")
        factors, step = 1 / self.scale, max(BLOCK // len(self.scale), 1)
        for start in range(0, len(X), step):
            part = slice(start, start + step)
            np.multiply(centred(X[part], self.centre), factors, out=rows[part, : len(factors)])
        rows[:, len(self.scale) :] = 1
        return rows

    def columns(self, which: Indices) -> Design:
        # The intercept's column comes last. Picking before scaling saves a pass over all the others.
        own = which[which < len(self.scale)]
        narrow = replace(self, centre=self.centre[own], scale=self.scale[own], ones=len(own) < len(which))
        return Design(self.table.converted(lambda X: narrow.of_block(take_columns(X, own))))

    def scores(self, theta: Floats) -> Floats:
        coef = (theta[: len(self.scale)].T / (self.scale / self.unit)).T
        scores = self.table.times(coef) * (1 / self.unit)
        if self.ones:
            scores += theta[-1] - self.centre @ coef / self.unit
        return scores

    def gradient(self, duals: Floats) -> Floats:
        gradient = (self.table.centred_product(self.centre, self.scale, duals).T / self.scale).T
        return np.concatenate([gradient, [duals.sum(axis=0)]]) if self.ones else gradient

    def pooled(self, groups: Indices, count: int, weights: Floats) -> Matrix:
        sums = self.table.total(lambda X, *parts: _pooled(count, centred(X, self.centre), *parts), groups, weights)
        ones = np.bincount(groups, weights, count)[:, None][:, : int(self.ones)]
        if self.table.is_sparse:
            return sparse.hstack([sums * (1 / self.scale), sparse.csr_array(ones)], format="csr")
        return np.hstack([sums / self.scale, ones])

    def _plain_gram(self) -> Floats:
        if self.centre.any():
            return self._sliced_gram()
        return self._assembled(self.table.total(lambda X: X.T.dot(X)), self.table.sums, self.shape[0])

    def _block_gram(self, X: Floats, roots: Floats | None = None) -> Floats:
        block, ones = centred(X, self.centre), np.ones(len(X)) if roots is None else roots[:, 0]
        block = block if roots is None else block * roots
        return self._assembled(block.T @ block, ones @ block, float(ones @ ones))

    def _assembled(self, products: Floats, sums: Floats, total: float) -> Floats:
        """The Gram matrix from that of the centred columns, their sums and the total weight."""
        gram, width = np.empty((self.shape[1],) * 2), len(self.scale)
        np.multiply(products, 1 / self.scale, out=gram[:width, :width])
        gram[:width, :width] /= self.scale[:, None]
        if self.ones:
            gram[-1] = gram[:, -1] = np.append(sums / self.scale, total)
        return gram


def _pooled(count: int, X: Matrix, groups: Indices, weights: Floats) -> Matrix:
    return sparse.csc_array((weights, groups, np.arange(len(groups) + 1)), (count, len(groups))) @ X


def _apart(count: int, X: Matrix, groups: Indices) -> Matrix:
    places = (groups * X.shape[1]).astype(X.indices.dtype).repeat(np.diff(X.indptr))
    places += X.indices
    return sparse.csr_array((X.data, places, X.indptr), (X.shape[0], count * X.shape[1]))


def _scaled_entries(X: Matrix, factors: Floats, dtype: Any) -> Floats:
    entries = np.empty(X.nnz, dtype)
    for start in range(0, X.nnz, BLOCK):
        part = slice(start, start + BLOCK)
        np.multiply(X.data[part], factors.take(X.indices[part]), out=entries[part])
    return entries


def _sparse_gram(A: Matrix, weights: Floats) -> Floats:
    return as_dense(A.T @ with_entries(A, A.data * np.repeat(weights, np.diff(A.indptr))))
