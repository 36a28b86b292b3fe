"""Solve the reduced Newton system by one Cholesky factorisation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ..arrays import Floats
from ..matrix import Design
from .curvature import Coupled, Separate


@dataclass(frozen=True, eq=False)
class System:
    """The Hessian in (flattened theta, shared variables), once the rows' own unknowns are eliminated:

    [ A'WA + diag(diagonal) + outer outer' + dense     -A' coupling ]
    [ -coupling' A                                      corner      ]
    """

    design: Design
    rows: Separate | Coupled
    coupling: Floats
    corner: Floats
    diagonal: Floats
    outer: Floats | None
    dense: Floats | None


class Direct:
    """For up to a few thousand coefficients."""

    def __init__(self, system: System, shape: tuple[int, ...]) -> None:
        self.design, self.shape, size = system.design, shape, len(system.diagonal)
        matrix = np.zeros((size + len(system.corner),) * 2, order="F")
        matrix[:size, :size] = system.rows.gram(system.design)
        if system.dense is not None:
            matrix[:size, :size] += system.dense
        if system.outer is not None:
            matrix[:size, :size] += np.outer(system.outer, system.outer)
        matrix.T.reshape(-1)[: size * (len(matrix) + 1) : len(matrix) + 1] += system.diagonal
        for index, coupling in enumerate(system.coupling, size):
            matrix[index, :size] = -system.design.gradient(coupling).ravel()
        matrix[size:, size:] = system.corner
        self.inverse = factorise(matrix)

    def solve(self, gradient: Floats, duals: Floats, force: Floats) -> tuple[Floats, Floats, Floats]:
        """The changes in theta, the shared variables and the scores that cancel `(gradient + A' duals, force)`."""
        change = -self.inverse(np.concatenate([gradient + self.design.gradient(duals).ravel(), force]))
        theta = change[: len(gradient)].reshape(self.shape)
        return theta, change[len(gradient) :], self.design.scores(theta)


def factorise(matrix: Floats) -> Callable[[Floats], Floats]:
    """The inverse of a positive semidefinite matrix, given by its lower triangle.

    Collinear columns make it singular, so the diagonal is raised by as few digits as let the factorisation through.
    """
    diagonal = matrix.diagonal().copy()
    diagonal[diagonal == 0] = 1
    for jitter in 1e-14, 1e-12, 1e-10, 1e-7, 1e-3:
        np.fill_diagonal(matrix, diagonal * (1 + jitter))
        factor, failed = lapack.dpotrf(matrix, lower=True, clean=False)
        if not failed:
            return lambda vector: lapack.dpotrs(factor, vector, lower=True)[0]  # noqa: B023
    raise np.linalg.LinAlgError("the Newton system is not positive semidefinite")
