"""Linear constraints on the coefficients."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint

from ..data.tables.arrays import Floats, Indices, Mask, Matrix
from ..errors import InputError
from ..storage import Stored
from .terms import Box, Dual

ROUNDING = 1e-13  # of the terms of A w, by which a point may miss a constraint
SMALL = 100_000  # entries, up to which products are quicker with a dense A


@dataclass(frozen=True, eq=False)
class Linear(Stored, record="linear constraints"):
    """`lower <= A w <= upper` for the flattened coefficients w, with A in CSR form.

    A multiplier m is positive where the upper end binds, and negative where the lower one does. Any m bounds the
    constraints' indicator from below by `m . A w - support(m)`, where `support(m) = sum max(m lower, m upper)`.
    """

    matrix: Matrix
    lower: Floats
    upper: Floats

    @classmethod
    def checked(cls, constraints: Any, shape: tuple[int, ...]) -> Self | None:
        """Stack a user's constraints. One with a column per column of X holds for each class, class by class."""
        given = constraints if isinstance(constraints, list | tuple) else [] if constraints is None else [constraints]
        size, parts = math.prod(shape), []
        for each in given:
            if not isinstance(each, LinearConstraint):
                raise InputError(f"constraints must be scipy.optimize.LinearConstraint, or a list of them: {each!r}.")
            matrix = sparse.csr_array(each.A, dtype=float, copy=True)
            if matrix.shape[1] not in (shape[0], size):
                raise InputError(
                    f"A constraint's matrix has {matrix.shape[1]} columns, but X has {shape[0]}. "
                    "The intercept has no column: it is always free."
                )
            repeats = size // matrix.shape[1]
            ends = (np.broadcast_to(end, matrix.shape[:1]).astype(float).repeat(repeats) for end in (each.lb, each.ub))
            parts.append((sparse.kron(matrix, sparse.eye_array(repeats), "csr") if repeats > 1 else matrix, *ends))
        if not sum(len(part[1]) for part in parts):
            return None
        matrices, lowers, uppers = zip(*parts, strict=True)
        matrix = matrices[0] if len(parts) == 1 else sparse.vstack(matrices, format="csr")
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        linear = cls(matrix, np.concatenate(lowers), np.concatenate(uppers))
        if not np.abs(matrix.data).max(initial=0) < 1e100:
            raise InputError("The matrix of the constraints must hold finite numbers below 1e100.")
        if len(wrong := np.flatnonzero(~((linear.lower < np.inf) & (linear.upper > -np.inf)))):
            raise InputError(f"Constraint {wrong[0]} has an end that is NaN, or infinite on the wrong side.")
        return linear

    @cached_property
    def rows(self) -> Matrix:
        """A, in whichever form multiplies quicker."""
        return self.matrix.toarray() if np.prod(self.matrix.shape) <= max(SMALL, 4 * self.matrix.nnz) else self.matrix

    @cached_property
    def sizes(self) -> Matrix:
        """`|A|`."""
        return abs(self.rows)

    def rooms(self, coef: Floats) -> tuple[Floats, Floats]:
        """How far each value is above its lower end and below its upper one, and how much of that may be rounding."""
        values = self.rows @ coef.ravel()
        return np.stack([values - self.lower, self.upper - values]), ROUNDING * (self.sizes @ np.abs(coef.ravel()))

    def value(self, coef: Floats) -> float:
        rooms, rounding = self.rooms(coef)
        return 0.0 if np.all(rooms >= -rounding) and np.isfinite(rounding).all() else np.inf

    def push(self, multipliers: Floats, shape: tuple[int, ...]) -> Floats:
        """`A'm`, in the shape of the coefficients."""
        return (multipliers @ self.rows).reshape(shape)

    def dual(self, rest: Dual, multiplier: Floats | None) -> Dual:
        if multiplier is None:
            return rest
        shape, rounding = rest.force.shape, np.finfo(float).eps * (4 + len(multiplier) ** 0.5)
        terms = multiplier * np.where(multiplier > 0, self.upper, np.where(multiplier < 0, self.lower, 0))
        return rest._replace(
            force=rest.force - self.push(multiplier, shape),
            error=rest.error + rounding * (np.abs(multiplier) @ self.sizes).reshape(shape),
            constant=rest.constant + float(terms.sum() + rounding * np.abs(terms).sum()),
        )

    def touches(self, shape: tuple[int, ...]) -> Mask:
        """The columns of X whose coefficients appear in any constraint."""
        return np.bincount(self.matrix.indices // math.prod(shape[1:]), minlength=shape[0]) > 0

    def columns(self, which: Indices, shape: tuple[int, ...]) -> "Linear":
        """The same constraints on the coefficients of some columns, while the others are zero."""
        entries = np.arange(math.prod(shape)).reshape(shape)[which].ravel()
        return Linear(self.matrix[:, entries], self.lower, self.upper)

    def rescaled(self, stretch: Floats) -> tuple["Linear", Floats]:
        """The same constraints on `stretch * w`, each divided by the length of its row, and those lengths."""
        matrix = self.matrix.copy()
        matrix.data /= stretch.ravel()[matrix.indices]
        owners = np.repeat(np.arange(len(self.lower)), np.diff(matrix.indptr))
        lengths = np.sqrt(np.bincount(owners, matrix.data**2, len(self.lower)))
        lengths += lengths == 0
        matrix.data /= lengths[owners]
        return Linear(matrix, self.lower / lengths, self.upper / lengths), lengths

    def to_cvxpy(self, flat: Any) -> tuple[Any, list[Any]]:
        """The multipliers of the last constraint are m."""
        import cvxpy as cp

        values = cp.Variable(len(self.lower), name="values")
        return 0.0, [*Box(self.lower, self.upper).to_cvxpy(values)[1], self.matrix @ flat - values == 0]
