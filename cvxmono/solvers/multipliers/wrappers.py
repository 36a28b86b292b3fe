"""What a preconditioner is wrapped in where the penalty couples coefficients: by groups, or by constraints."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ...data.matrices.matrix import DENSE_ENOUGH
from ...data.matrices.table import take_columns
from ...data.tables.arrays import Floats, Indices, Matrix
from ...program.feasible import shifted_inverse
from ..linear.gradients import Map
from .preconditioner import scale_columns


class WithGroups:
    """Gives back the direction in which each group of a group lasso grows, where the diagonal is far too stiff."""

    def __init__(self, inner: Map, relief: Matrix, softness: Floats) -> None:
        self.inner = inner
        self.rows = scale_columns(sparse.csr_array(relief), softness)
        self.across = self.rows.T
        self.factors = 1 / np.maximum(1 - relief**2 @ softness, 1e-9)  # by Sherman and Morrison's formula

    def __call__(self, residual: Floats) -> Floats:
        step = self.inner(residual)
        step += (self.across @ (self.factors * (self.rows @ residual.ravel()))).reshape(step.shape)
        return step


class WithRoots:
    """For a Hessian that also has `U'U`, from constraints. S is a rough inverse of the rest, and `K = S^-1 + U'U`.

    The inner preconditioner B acts only on what U leaves free: the inverse is `K^-1 (S^-1 B S^-1 + U'U) K^-1`. That is
    exact if B is S, and needs one factorisation with an equation for each row of U, sparse if U is.

    Args:
        entries: Where the vectors' entries lie in a flattened theta. U has no columns for the intercept.
        softness: The diagonal part of S.
        together: With several classes, what S and B add to each class of a column for the sum over its classes.
    """

    def __init__(self, inner: Map, roots: Matrix, entries: Indices, softness: Floats, together: Floats | None) -> None:
        self.inner = inner
        self.count = np.count_nonzero(entries < roots.shape[1])
        self.roots = roots if self.count == roots.shape[1] else take_columns(roots, entries[: self.count])
        self.softness = softness
        self.together = together
        self.across = self.roots.T
        self.inverse = shifted_inverse(self._kernel(), 1.0)

    def __call__(self, residual: Floats) -> Floats:
        pulls = self.inverse(self._soft_rises(residual))
        step = self._inner_step(residual - self._push(pulls))
        step += self._soft_push(self.inverse(pulls - self._rises(step)))
        return step.astype(residual.dtype)

    def _kernel(self) -> Matrix:
        """`U S U'`."""
        softness = self.softness
        kernel = scale_columns(self.roots, softness.ravel()[: self.count]) @ self.across
        if self.together is None:
            return kernel
        sums = _class_sums(self.roots, softness.shape[1])
        return kernel + scale_columns(sums, self.together[: sums.shape[1]]) @ sums.T

    def _soft_rises(self, force: Floats) -> Floats:
        """`U S force`."""
        return self._rises(self._soft(force))

    def _soft_push(self, pulls: Floats) -> Floats:
        """`S U' pulls`."""
        return self._soft(self._push(pulls))

    def _inner_step(self, force: Floats) -> Floats:
        return self._with_sums(self.inner(force.astype(np.float32)), force)

    def _rises(self, step: Floats) -> Floats:
        return self.roots @ step.ravel()[: self.count]

    def _push(self, pulls: Floats) -> Floats:
        force = np.zeros(self.softness.shape)
        force.reshape(-1)[: self.count] = self.across @ pulls
        return force

    def _soft(self, force: Floats) -> Floats:
        return self._with_sums(self.softness * force, force)

    def _with_sums(self, step: Floats, force: Floats) -> Floats:
        if self.together is None:
            return step.astype(float, copy=False)
        return step + (self.together * (force @ np.ones(force.shape[1])))[:, None]


class WithFewRoots(WithRoots):
    """With B itself for S, which takes one use of it for each row of U.

    No row of X resists a move among collinear columns, such as a category's, and a diagonal does not know that.
    """

    @cached_property
    def bent(self) -> Floats:
        """`U B`."""
        return np.array([self._inner_step(self._push(unit)).ravel() for unit in np.eye(self.roots.shape[0])])

    def _kernel(self) -> Matrix:
        kernel = self.roots @ self.bent[:, : self.count].T
        return (kernel + kernel.T) / 2

    def _soft_rises(self, force: Floats) -> Floats:
        return self.bent @ force.ravel()

    def _soft_push(self, pulls: Floats) -> Floats:
        return (pulls @ self.bent).reshape(self.softness.shape)


def _class_sums(rows: Matrix, classes: int) -> Matrix:
    """Add up the entries that belong to one column of X."""
    if not sparse.issparse(rows):
        return rows.reshape(len(rows), -1, classes).sum(axis=2)
    shape = rows.shape[0], rows.shape[1] // classes
    sums = sparse.csr_array((rows.data, rows.indices // classes, rows.indptr), shape)
    return sums.toarray() if sums.nnz > DENSE_ENOUGH * shape[0] * shape[1] else sums
