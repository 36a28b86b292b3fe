"""The program in cvxpy, for any of its solvers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.arrays import Floats, Matrix
from ..errors import InputError, SolverError
from ..program.balls.base import Ball
from ..program.balls.forms import Band
from ..program.losses.base import Loss
from ..program.penalty import Penalty
from .cvxpy_call import installed, run_solver
from .scaling import Candidate, Scaled

# What each solver calls its iteration limit and its tolerances.
OPTIONS = {
    "CLARABEL": ("max_iter", "tol_gap_abs", "tol_gap_rel", "tol_feas"),
    "ECOS": ("max_iters", "abstol", "reltol", "feastol"),
    "OSQP": ("max_iter", "eps_abs", "eps_rel"),
    "SCS": ("max_iters", "eps_abs", "eps_rel"),
}
LARGEST = 10_000_000, 20_000  # past these, cvxpy or the factorisation runs out of memory


@dataclass(frozen=True, eq=False)
class ConvexProgram:
    """A robust program as cvxpy objects.

    Attributes:
        problem: The DCP program.
        coef: The variable for the coefficients.
        intercept: The variable for the intercept, or None.
        scores: The constraint that defines the scores; its multipliers are the duals a.
        losses: The constraint that bounds the losses; its multipliers are the adversary's weights q.
    """

    problem: Any
    coef: Any
    intercept: Any
    scores: Any
    losses: Any

    def constrain(self, *constraints: Any) -> Any:
        """The cvxpy problem with more constraints. Solving it fills in `coef` and `intercept`."""
        return type(self.problem)(self.problem.objective, [*self.problem.constraints, *constraints])


def state(
    X: Matrix, y: Floats, shares: Floats, loss: Loss, ball: Ball | Band, penalty: Penalty, fit_intercept: bool
) -> ConvexProgram:
    """Write the program down."""
    import cvxpy as cp

    classes = penalty.scale.shape[1:]
    coef = cp.Variable(penalty.scale.shape, name="coef")
    intercept = cp.Variable(classes, name="intercept") if fit_intercept else None
    scores, levels = cp.Variable((len(y), *classes), name="scores"), cp.Variable(len(y), name="levels")
    linear = X @ coef
    if fit_intercept:
        linear += cp.outer(np.ones(len(y)), intercept) if classes else intercept
    defined, bounded = linear - scores == 0, loss.to_cvxpy(scores, y) <= levels
    worst_case, ball_constraints = ball.to_cvxpy(levels, shares)
    cost, limits = penalty.to_cvxpy(coef)
    problem = cp.Problem(cp.Minimize(worst_case + cost), [defined, bounded, *ball_constraints, *limits])
    return ConvexProgram(problem, coef, intercept, defined, bounded)


def state_scaled(program: Scaled, ball: Ball | Band) -> ConvexProgram:
    """Write a scaled program down, over its own ball or another."""
    X = program.design.explicit[:, : program.width]
    return state(X, program.y, program.shares, program.loss, ball, program.penalty, program.has_intercept)


def solved_theta(stated: ConvexProgram) -> Floats:
    """The coefficients that a solver found, with the intercept last."""
    coef = stated.coef.value
    return coef if stated.intercept is None else np.concatenate([coef, [stated.intercept.value]])


def candidates(
    program: Scaled, solver: str, tol: float, max_iter: int | None, tick: Callable[[], object]
) -> Iterator[Candidate]:
    """Yield the solver's answer whatever its status, then a more exact one."""
    if solver not in installed():
        raise InputError(f'The solver {solver!r} is not installed. Choose "auto", "native" or one of {installed()}.')
    if program.design.X.size > LARGEST[0] or min(len(program.y), program.size) > LARGEST[1]:
        limits = f"{LARGEST[0]:,} stored entries, and {LARGEST[1]:,} for the lesser of rows and coefficients"
        raise SolverError(f"the program is past the limits for cvxpy, which are {limits}")
    stated = state_scaled(program, program.ball)
    limit, *tolerances = OPTIONS.get(solver, (None,))
    if max_iter and not limit:
        raise InputError(f"max_iter works with the native solver and {', '.join(OPTIONS)}, but not with {solver}.")

    for accuracy in tol / 100, tol / 100_000:
        options: dict[Any, float] = dict.fromkeys(tolerances, accuracy) | ({limit: max_iter} if max_iter else {})
        run_solver(stated.problem, solver, **options)
        tick()
        if stated.scores.dual_value is None:
            raise SolverError(f"{solver} returned no duals")
        duals = np.reshape(stated.scores.dual_value, stated.scores.shape)
        yield Candidate(solved_theta(stated), np.reshape(stated.losses.dual_value, -1), duals)
        if not tolerances:
            return
