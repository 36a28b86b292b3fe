"""Prove that linear constraints contradict one another, by Farkas's lemma."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from ..data.tables.arrays import Floats
from ..display import listed
from ..errors import InfeasibleError
from ..program.constraints import Linear
from ..program.penalty import Penalty
from ..program.terms import Dual
from .cvxpy_call import run_solver

NOISE = 1e-9  # of the largest multiplier, below which one is meant to be zero


def refuse_if_infeasible(penalty: Penalty, scaled: Penalty, lengths: Floats) -> None:
    """Raise if the limits contradict one another. `scaled` is the same penalty with rows of these `lengths` made 1."""
    linear = penalty.constraints
    if linear is None or scaled.value(scaled.pull_in(np.zeros(scaled.shape))) < np.inf:
        return
    if len(crossed := np.flatnonzero(linear.lower > linear.upper)):
        message = f"No coefficients meet constraint {crossed[0]}: its lower end is above its upper one."
        raise InfeasibleError(message, crossed[:1], np.zeros(len(lengths)), penalty)
    for found in _separators(scaled):
        multipliers = np.where(np.abs(found) > NOISE * np.abs(found).max(), found, 0) / lengths
        if penalty.refuted_by(multipliers):
            message = _explained(linear, multipliers, penalty.shape)
            conflict = np.flatnonzero(multipliers)
            raise InfeasibleError(message, conflict, multipliers / np.abs(multipliers).max(), penalty)


def _explained(linear: Linear, multipliers: Floats, shape: tuple[int, ...]) -> str:
    """If the constraints do not cancel one another, the other limits are a part of the conflict."""
    alone = linear.dual(Dual(np.zeros(shape)), multipliers)
    within = " within the bounds and the norm bound" if np.any(np.abs(alone.force) > 100 * alone.error) else ""
    conflict = np.flatnonzero(multipliers).tolist()
    noun = "constraints" if len(conflict) > 1 else "constraint"
    return f"No coefficients{within} meet {noun} {listed(conflict, 20)}."


def _separators(penalty: Penalty) -> Iterator[Floats]:
    """Multipliers that may prove it."""
    linear = penalty.constraints
    assert linear is not None
    if (multipliers := _at_the_least_miss(penalty, linear)) is not None:
        yield multipliers
    elif penalty.sphere:
        yield _at_the_least_norm(penalty, linear)


def _at_the_least_miss(penalty: Penalty, linear: Linear) -> Floats | None:
    """The duals of the point in the bounds whose largest miss is least, or None if it misses nothing."""
    ends = np.stack([linear.lower, linear.upper])
    sides, rows = np.nonzero(np.isfinite(ends))
    signs = np.where(sides, 1.0, -1.0)
    faces = sparse.diags_array(signs) @ linear.matrix[rows]
    limits = signs * ends[sides, rows]
    # The last variable is the miss.
    bounds = np.vstack([np.column_stack([penalty.lower.ravel(), penalty.upper.ravel()]), [0, np.inf]])
    costs = np.append(np.zeros(len(bounds) - 1), 1)
    if 0 < (unit := np.abs(np.append(limits, bounds[np.isfinite(bounds)])).max()) < 1:
        limits, bounds = limits / unit, bounds / unit  # the solver's tolerances are absolute
    table = sparse.hstack([faces, sparse.csr_array(-np.ones((len(rows), 1)))])
    found = linprog(costs, table, limits, bounds=bounds, method="highs-ds")
    if not (found.success and found.fun > 0):
        return None
    return np.bincount(rows, -signs * found.ineqlin.marginals, len(linear.lower)).astype(float)


def _at_the_least_norm(penalty: Penalty, linear: Linear) -> Floats:
    """The duals of the point of least norm that meets the other limits."""
    import cvxpy as cp

    coef = cp.Variable(penalty.shape)
    _, limits, relaxed = penalty.limits().to_cvxpy(coef)
    norm = cp.norm(cp.vec(cp.multiply(penalty.scale, coef), order="C"))
    run_solver(cp.Problem(cp.Minimize(norm), limits), "CLARABEL")
    multipliers = np.reshape(relaxed.dual_value, -1)
    has_end = np.isfinite(np.where(multipliers > 0, linear.upper, linear.lower))
    return np.where(has_end, multipliers, 0)
