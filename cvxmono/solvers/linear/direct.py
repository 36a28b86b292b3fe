"""Solve the Newton system by one Cholesky factorisation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf, dtrtri

from ...data.matrices.matrix import Design
from ...data.matrices.table import Table, as_dense
from ...data.tables.arrays import Floats
from .system import Step, System


class Direct:
    """For up to a few thousand coefficients."""

    def __init__(self, system: System) -> None:
        self.design = system.design
        self.shape = system.shape
        size = len(system.diagonal)
        matrix = np.zeros((size + len(system.corner),) * 2)
        matrix[:size, :size] = system.add_own(system.rows.gram(self.design))
        matrix[:size, size:] = -system.border()
        matrix[size:, size:] = system.corner
        self.inverse = factorise(matrix)

    def solve(self, gradient: Floats, duals: Floats, force: Floats, guess: Floats) -> Step:
        change = -self.inverse(np.concatenate([gradient + self.design.gradient(duals).ravel(), force]))
        theta = change[: len(gradient)].reshape(self.shape)
        scores = self.design.scores(theta)
        return Step(theta, change[len(gradient) :], scores, scores)


class Whitened:
    """`Direct` in a basis where the weighted columns are orthonormal, for when a Gram matrix would lose all digits."""

    def __init__(self, system: System) -> None:
        columns, (count, width) = as_dense(system.design.explicit), system.design.shape
        weighted = np.sqrt(system.rows.diagonal.reshape(count, -1).mean(axis=1))[:, None] * columns
        damping = 1e-23 * (weighted**2).sum(axis=0) + 1e-100
        own = system.add_own(np.zeros((len(system.diagonal),) * 2))
        penalties = np.diag(np.sqrt(own.diagonal().reshape(width, -1).mean(axis=1) + damping))
        basis = np.linalg.inv(np.linalg.qr(np.vstack([weighted, penalties]), mode="r"))

        classes = len(own) // width
        self.basis = np.kron(basis, np.eye(classes))
        dense = self.basis.T @ (own + np.diag(np.repeat(damping, classes))) @ self.basis
        cross = None if system.cross is None else self.basis.T @ system.cross
        system = system._replace(factor=None, relief=None, cross=cross)
        self.direct = Direct(
            system._replace(design=Design(Table(columns @ basis)), diagonal=np.zeros(len(own)), outer=None, dense=dense)
        )

    def solve(self, gradient: Floats, duals: Floats, force: Floats, guess: Floats) -> Step:
        step = self.direct.solve(gradient @ self.basis, duals, force, guess)
        return step._replace(theta=(self.basis @ step.theta.ravel()).reshape(step.theta.shape))


def factorise(matrix: Floats) -> Callable[[Floats], Floats]:
    """The inverse of a positive semidefinite matrix, given by its upper triangle. The matrix's diagonal is changed.

    Collinear columns make it singular, so the diagonal is raised by as few digits as let the factorisation through.
    """
    diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
    for jitter in 1e-14, 1e-14, 1e-12, 1e-10, 1e-7, 1e-3:
        diagonal *= 1 + jitter
        if (upper := _cholesky(matrix)) is not None:
            return lambda vector: dtrsv(upper, dtrsv(upper, vector, trans=1))
        diagonal += diagonal == 0  # an empty column is rare, so it is sought only now, and the least jitter repeated
    raise np.linalg.LinAlgError("rounding made the Newton system indefinite")


def inverse_factor(
    matrix: Floats, sizes: Floats, jitters: tuple[float, ...] = (0.0, 1e-10, 1e-7, 1e-4), dtype: Any = float
) -> Floats:
    """The lower triangle T for which `T' T` is the inverse, with the least jitter times `sizes` that it needs."""
    diagonal = matrix.diagonal().copy()
    for jitter in jitters:
        matrix.flat[:: len(matrix) + 1] = diagonal + jitter * sizes
        try:
            return _inverse(np.linalg.cholesky(matrix).astype(dtype, copy=False))
        except np.linalg.LinAlgError:
            continue
    raise np.linalg.LinAlgError("rounding made a Gram matrix indefinite")


def _inverse(lower: Floats) -> Floats:
    """Of a lower triangle, by halves. SciPy's routine would start a second pool of threads, which fights NumPy's."""
    half = len(lower) // 2
    if half < 32:  # so small that it starts none
        return np.asarray(dtrtri(lower, lower=True)[0], lower.dtype)
    inverse = np.zeros_like(lower)
    first = inverse[:half, :half] = _inverse(lower[:half, :half])
    second = inverse[half:, half:] = _inverse(lower[half:, half:])
    inverse[half:, :half] = -second @ (lower[half:, :half] @ first)
    return inverse


def _cholesky(matrix: Floats) -> Floats | None:
    # NumPy and SciPy each bring a BLAS, whose threads fight if both work. SciPy's has the cheaper call, and starts no
    # threads for `dtrsv` or for so small a matrix.
    if len(matrix) < 64:
        upper, failed = dpotrf(matrix)
        return None if failed else upper
    try:
        return np.asarray(np.linalg.cholesky(matrix.T).T, float)
    except np.linalg.LinAlgError:
        return None
