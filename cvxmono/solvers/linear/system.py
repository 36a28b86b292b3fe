"""The Newton system that is left once every row's own unknowns are eliminated."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from ...data.matrices.matrix import Design
from ...data.matrices.table import as_dense
from ...data.tables.arrays import Floats


class Curvature(Protocol):
    """W."""

    @property
    def diagonal(self) -> Floats: ...
    def times(self, shift: Floats) -> Floats: ...
    def gram(self, design: Design) -> Floats:
        """`A'WA`."""


class System(NamedTuple):
    """Newton's equations in the flattened theta and the ball's shared variables u. With W, `duals` and
    `coupling = slope c` from `interior.epigraph`, and the penalties' gradient and Hessian P:

        [ A'WA + P        -A' coupling' ] [ d theta ]       [ gradient + A' duals ]
        [ -coupling A      corner       ] [ d u     ]  =  - [ force               ]

        P = diag(diagonal) + outer outer' + dense + factor' factor - relief' relief

    Attributes:
        shape: The shape of theta.
        width: How many rows of theta are coefficients; one more is the intercept.
        rows: W.
        tolerance: The square of the error that a solution may have: the duality gap or less.
        factor: Dense or sparse, with a column for each of the first entries of theta. So has `relief`.
        cross: What the two off-diagonal blocks hold besides, with a column per shared variable.
    """

    design: Design
    shape: tuple[int, ...]
    width: int
    rows: Curvature
    coupling: Floats
    corner: Floats
    diagonal: Floats
    outer: Floats | None
    dense: Floats | None
    tolerance: float
    factor: Any = None
    cross: Floats | None = None
    relief: Any = None

    def border(self) -> Floats:
        """`A' coupling' - cross`, with a column per shared variable."""
        count, size = self.design.shape[0], len(self.diagonal)
        columns = self.coupling.T if len(self.shape) == 1 else self.coupling.transpose(1, 2, 0).reshape(count, -1)
        border = self.design.gradient(columns).reshape(size, len(self.corner))
        return border if self.cross is None else border - self.cross

    def add_own(self, matrix: Floats) -> Floats:
        """Add to a matrix, in place, the part of the first block that does not come from the rows."""
        matrix.flat[:: len(matrix) + 1] += self.diagonal
        if self.outer is not None:
            matrix += np.outer(self.outer, self.outer)
        if self.dense is not None:
            matrix += self.dense
        for sign, rows in (1, self.factor), (-1, self.relief):
            if rows is not None:
                matrix[: rows.shape[1], : rows.shape[1]] += sign * as_dense(rows.T @ rows)
        return matrix


class Step(NamedTuple):
    """A solution of the system.

    Attributes:
        scores: The change in the scores that the rows' multipliers should follow.
        true_scores: `A theta`, which differs from that when the solution is inexact.
    """

    theta: Floats
    shared: Floats
    scores: Floats
    true_scores: Floats


class Linear(Protocol):
    """A way to solve the system."""

    def solve(self, gradient: Floats, duals: Floats, force: Floats, guess: Floats) -> Step:
        """The step that cancels `(gradient + A' duals, force)`. `guess` is near what the duals will be after it."""
