"""Prove that linear constraints contradict one another, by Farkas's lemma."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from ..data.tables.arrays import Floats
from ..errors import InfeasibleError
from ..program.terms import Dual
from .cvxpy_call import run_solver


def refuse_if_infeasible(penalty: Any, scaled: Any, lengths: Floats) -> None:
    """Raise if the limits contradict one another. `scaled` is the same penalty with rows of these `lengths` made 1."""
    if scaled.value(scaled.pull_in(np.zeros(scaled.shape))) < np.inf:
        return
    linear = penalty.constraints
    if len(crossed := np.flatnonzero(linear.lower > linear.upper)):
        message = f"No coefficients meet constraint {crossed[0]}: its lower end is above its upper one."
        raise InfeasibleError(message, crossed[:1], np.zeros(len(lengths)), penalty)
    for multipliers in _separators(scaled):
        multipliers = multipliers * (np.abs(multipliers) > 1e-9 * np.abs(multipliers).max()) / lengths
        if penalty.refuted_by(multipliers):
            conflict = np.flatnonzero(multipliers)
            alone = linear.dual(Dual(np.zeros(penalty.shape)), multipliers)
            within = " within the bounds and the norm bound" * bool(np.any(np.abs(alone.force) > 100 * alone.error))
            listed = ", ".join(map(str, conflict[:20])) + f" and {len(conflict) - 20} more" * (len(conflict) > 20)
            message = f"No coefficients{within} meet constraint{'s' * (len(conflict) > 1)} {listed}."
            raise InfeasibleError(message, conflict, multipliers / np.abs(multipliers).max(), penalty)


def _separators(penalty: Any) -> Iterator[Floats]:
    """Multipliers that may prove it: from the least largest miss, and then from the point of least norm."""
    linear = penalty.constraints
    sides, rows = np.nonzero(np.isfinite(ends := np.stack([linear.lower, linear.upper])))
    signs, count = 2.0 * sides - 1, len(linear.lower)
    faces, limits = sparse.diags_array(signs) @ linear.matrix[rows], signs * ends[sides, rows]
    bounds = np.vstack([np.column_stack([penalty.lower.ravel(), penalty.upper.ravel()]), [0, np.inf]])
    if 0 < (unit := np.abs(np.append(limits, bounds[np.isfinite(bounds)])).max()) < 1:
        limits, bounds = limits / unit, bounds / unit  # the solver's tolerances are absolute
    table = sparse.hstack([faces, sparse.csr_array(-np.ones((len(rows), 1)))])
    found = linprog(np.eye(1, len(bounds))[0, ::-1], table, limits, bounds=bounds, method="highs-ds")
    if found.success and found.fun > 0:
        yield np.bincount(rows, -signs * found.ineqlin.marginals, count).astype(float)
    elif penalty.sphere:
        import cvxpy as cp

        coef = cp.Variable(penalty.shape)
        _, limits, relaxed = penalty.limits().to_cvxpy(coef)
        run_solver(
            cp.Problem(cp.Minimize(cp.norm(cp.vec(cp.multiply(penalty.sphere.scale, coef), order="C"))), limits),
            "CLARABEL",
        )
        multipliers = np.reshape(relaxed.dual_value, -1)
        yield multipliers * np.isfinite(np.where(multipliers > 0, linear.upper, linear.lower))
