"""A rough inverse of the Hessian: `T' (I + Z'Z)^-1 T`.

T whitens the ordinary rows, by the diagonal or the Cholesky factor of their Gram matrix. Z holds a few stiff rows,
whitened, which Woodbury's formula takes exactly. A T with one row for each column of X serves all classes alike.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...data.matrices.table import as_dense, with_entries
from ...data.tables.arrays import Floats, Indices, Matrix, scale_rows
from ..linear.curvature import Coupled
from ..linear.direct import factorise, inverse_factor
from .hessian import Hessian

JITTER = 1e-6, 1e-4, 1e-2  # of the diagonal, to cover the rounding of a Gram matrix in single precision
CLASS_SUM = 1e-3  # of a column's curvature: the least that a preconditioner gives to the sum of its classes
SINGLE_STIFFNESS = 1e5  # of a whitened row; past it, Woodbury's difference needs double precision to stay positive


def gram_factor(hessian: Hessian, sizes: Floats, count: int, shared: bool, mask: Floats | None) -> Floats:
    """T from about `count` rows, drawn by their part of the trace. A `shared` one serves all classes alike."""
    rows, chances = _drawn((hessian.loads * sizes).astype(float), count)
    design = hessian.design if len(rows) == len(sizes) else hessian.design.take(rows)
    weights = (hessian.loads[rows] / chances).astype(np.float32)
    ridge = hessian.ridge
    if hessian.chances is None:
        gram = design.gram(weights)
    elif shared:
        gram = design.gram(weights / (ridge.shape[1] - 1))
        ridge = ridge.mean(axis=1)
    else:
        weights *= hessian.curvature[rows] / (hessian.loads[rows] + CLASS_SUM * hessian.curvature[rows])
        gram = Coupled(weights, hessian.chances[rows], 0 * weights, hessian.chances[rows]).gram(design)
        _stiffen_sums(gram.reshape(*ridge.shape, *ridge.shape), mask)
    gram = gram.astype(float)
    diagonal = gram.diagonal() + ridge.ravel() + 1e-30
    if mask is not None:
        gram *= np.outer(mask, mask)
    np.fill_diagonal(gram, diagonal)
    return inverse_factor(gram, diagonal, JITTER, np.float32)


def _drawn(worth: Floats, count: int) -> tuple[Indices, Floats]:
    """About `count` rows at even steps through their worth, and the chance that each had."""
    if count >= len(worth):
        chances = np.sign(worth)
    else:
        chances = worth
        for _ in range(2):  # the second pass hands on what the heaviest rows could not take
            chances = np.minimum(chances * (count / (chances.sum() + 1e-300)), 1)
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
    return rows, chances[rows]


def _stiffen_sums(blocks: Floats, mask: Floats | None) -> None:
    """The classes' sum has next to no curvature, and no gradient either, so a step must not wander along it."""
    width, classes = blocks.shape[:2]
    whole = np.arange(width) if mask is None else np.flatnonzero(mask.all(axis=1))
    blocks[whole, :, whole, :] += np.einsum("jkjk->j", blocks)[whole, None, None] * (CLASS_SUM / classes**2)


class Preconditioner:
    """Applies the inverse to the entries that `mask` leaves free.

    Args:
        factor: T, or its diagonal.
        means: What T takes off the columns, and leaves to the intercept. It halves the iterations on sparse rows.
        every_row: Whether Z is to hold each row's whole term, for one score. Then T must whiten only the ridge.
    """

    def __init__(
        self,
        hessian: Hessian,
        factor: Floats,
        mask: Floats | None,
        means: Floats | None = None,
        every_row: bool = False,
    ) -> None:
        self.factor = factor
        self.mask = mask
        self.means = means
        if every_row:
            stiff = _every_row(hessian)
        elif hessian.is_pooled:
            stiff = _stiff_groups(hessian, means)
        else:
            stiff = _stiff_rows(hessian)
        self.woodbury = Woodbury(self._whitened(stiff)) if len(stiff.slopes) else None

    def is_whole(self, size: int) -> bool:
        """Whether T is a full triangle over all of so many entries."""
        return self.mask is None and self.factor.shape == (size, size)

    def __call__(self, residual: Floats) -> Floats:
        factor, means = self.factor, self.means
        if means is not None:
            residual = residual - np.multiply.outer(means, residual[-1])
        white = (residual if self.mask is None else residual * self.mask).reshape(len(factor), -1)
        white = factor[:, None] * white if factor.ndim == 1 else factor @ white
        if self.woodbury is not None:
            white -= self.woodbury.held(white)
        step = (factor[:, None] * white if factor.ndim == 1 else factor.T @ white).reshape(residual.shape)
        if self.mask is not None:
            step *= self.mask
        if means is not None:
            step[-1] -= means @ step
        return step

    def _whitened(self, stiff: "Stiff") -> "Stiff":
        rows = stiff.rows
        slopes = stiff.slopes.reshape(len(stiff.slopes), -1)
        if len(self.factor) > rows.shape[1]:  # T has a row for each class of each column
            rows = _by_class(rows, slopes)
            slopes = np.ones((len(slopes), 1), np.float32)
        if self.mask is not None:
            rows = scale_columns(rows, self.mask.reshape(rows.shape[1], -1).max(axis=1))
        rows = scale_columns(rows, self.factor) if self.factor.ndim == 1 else rows @ self.factor.T
        return Stiff(rows, slopes, stiff.couplings)


class Woodbury:
    """`Z' (I + Z Z')^-1 Z`, by which the inverse of `I + Z'Z` falls short of I."""

    def __init__(self, white: "Stiff") -> None:
        self.couplings = white.couplings
        rows, slopes = white.rows.astype(float), white.slopes.astype(float)
        kernel = self._balanced(self._balanced(as_dense(rows @ rows.T) * (slopes @ slopes.T)).T)
        needs_double = kernel.diagonal().max() > SINGLE_STIFFNESS
        self.rows = rows if needs_double else white.rows
        self.slopes = slopes if needs_double else white.slopes
        self.across = self.rows.T
        self.inverse = factorise(np.add(kernel, np.eye(len(kernel)), order="C"))

    def held(self, white: Floats) -> Floats:
        """The part of a whitened residual that the stiff rows hold."""
        rises = self._balanced(np.einsum("ik,ik->i", self.rows @ white, self.slopes).astype(float))
        pulls = self._balanced(self.inverse(rises)).astype(self.rows.dtype)
        return self.across @ scale_rows(self.slopes, pulls)

    def _balanced(self, values: Floats) -> Floats:
        """Rows that share a floor or a ceiling are stiff only against each other."""
        return values - self.couplings.T @ (self.couplings @ values) if len(self.couplings) else values


class Stiff(NamedTuple):
    """Z, whitened or not: each of `rows` times its `slopes`, less what they have in common by the `couplings`."""

    rows: Matrix
    slopes: Floats
    couplings: Floats


def _stiff_rows(hessian: Hessian) -> Stiff:
    stiff, roots = hessian.stiff, np.sqrt(hessian.sensitivity[hessian.stiff])
    rows = hessian.design.table.take(_positions(hessian)) if len(stiff) else None
    return Stiff(rows, scale_rows(hessian.slopes[stiff], roots), hessian.couplings[:, stiff] / roots)


def _stiff_groups(hessian: Hessian, means: Floats | None) -> Stiff:
    rows, roots = hessian.bridges, np.sqrt(hessian.sensitivity)
    assert rows is not None
    return Stiff(rows if means is None else rows - np.outer(rows[:, -1], means), roots, hessian.couplings / roots)


def _every_row(hessian: Hessian) -> Stiff:
    loads, stiff = hessian.loads.copy(), hessian.stiff
    loads[_positions(hessian)] += hessian.sensitivity[stiff] * hessian.slopes[stiff] ** 2
    return Stiff(hessian.design.table.take(np.arange(len(loads))), np.sqrt(loads), np.empty((0, len(loads))))


def _positions(hessian: Hessian) -> Indices:
    """Those of the stiff rows among all."""
    return hessian.stiff if isinstance(hessian.moving, slice) else hessian.moving[hessian.stiff]


def scale_columns(rows: Matrix, factors: Any) -> Matrix:
    """Multiply each column, dense or sparse, by its factor."""
    return with_entries(rows, rows.data * factors[rows.indices]) if sparse.issparse(rows) else rows * factors


def _by_class(rows: Matrix, slopes: Floats) -> Matrix:
    """The rows `x_i (x) slopes_i`."""
    count, classes = slopes.shape
    if not sparse.issparse(rows):
        return (rows[:, :, None] * slopes[:, None, :]).reshape(count, -1)
    entries = scale_rows(slopes.repeat(np.diff(rows.indptr), axis=0), rows.data).ravel()
    places = (rows.indices[:, None] * classes + np.arange(classes)).ravel()
    return sparse.csr_array((entries, places, rows.indptr * classes), (count, rows.shape[1] * classes))
