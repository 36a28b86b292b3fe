"""How cvxpy's solvers are driven to an answer that the judge can certify."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.tables.arrays import Floats
from ..errors import InputError, SolverError
from ..program.expressions import domain_of
from ..program.losses.base import Loss, highest
from .conic import ConvexProgram, solved_candidate, state_scaled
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
NEWTON_STEPS = 40  # Most programs take under 10. Nearly separable rows gain about one unit of margin a step.
SHORT_STEP = 0.8  # of the way to the boundary. Clarabel stalls less on exponential cones when it stays further in.
STEP_LENGTHS = 0.5 ** np.arange(20)  # Trying one costs nothing beside a solve.


def candidates(
    program: Scaled, solver: str, tol: float, max_iter: int | None, tick: Callable[[], object]
) -> Iterator[Candidate]:
    """Yield the solver's answers at which every loss is finite."""
    for candidate in _answers(program, solver, tol, max_iter, tick):
        if np.isfinite(program.loss.value(program.scores(candidate.theta), program.y)).all():
            yield candidate


def _answers(
    program: Scaled, solver: str, tol: float, max_iter: int | None, tick: Callable[[], object]
) -> Iterator[Candidate]:
    """Yield the solver's answer whatever its status, then a more exact one, then those of easier programs.

    ECOS stalls on some hundreds of exponential cones, which the logistic loss needs. Every call goes to `solver`.
    """
    if solver not in installed():
        raise InputError(f'The solver {solver!r} is not installed. Choose "auto", "native" or one of {installed()}.')
    if program.design.table.entries > LARGEST[0] or min(len(program.y), program.size) > LARGEST[1]:
        limits = f"{LARGEST[0]:,} stored entries, and {LARGEST[1]:,} for the lesser of rows and coefficients"
        raise SolverError(f"the program is past the limits for cvxpy, which are {limits}")
    limit, *tolerances = OPTIONS.get(solver, (None,))
    if max_iter and not limit:
        raise InputError(f"max_iter works with the native solver and {', '.join(OPTIONS)}, but not with {solver}.")

    def solve(stated: ConvexProgram, accuracy: float, **more: float) -> Candidate:
        options: dict[Any, float] = dict.fromkeys(tolerances, accuracy) | ({limit: max_iter} if max_iter else {})
        if solver == "CLARABEL":  # where it stalls, its last point is often good enough, and the judge will tell
            options["accept_unknown"] = True
        run_solver(stated.problem, solver, **options, **more)
        tick()
        if stated.scores.dual_value is None:
            raise SolverError(f"{solver} returned no duals")
        return solved_candidate(stated, program.shares)

    stated, start = state_scaled(program, program.ball), np.zeros(program.shape)
    # A solver misses its constraints a little, and just outside a loss's domain the objective is infinite.
    if program.loss.has_edges(program.y):
        edges = domain_of(stated.losses.expr)
        stated = replace(stated, problem=stated.constrain(*(each <= -tol / 100 for each in edges if each.is_convex())))
    # Only an interior-point solver is exact enough for Newton's steps, and only exponential cones call for them.
    curved = solver in ("ECOS", "CLARABEL") and _needs_exponential_cones(program)
    try:
        yield solve(stated, tol / 100)
        if tolerances and stated.problem.status == "optimal":  # if it stalled, it would stall again
            yield solve(stated, tol / 100_000)
    except SolverError:
        if not (curved or solver == "CLARABEL"):
            raise
    if solver == "CLARABEL":
        try:
            yield solve(stated, tol / 1000, max_step_fraction=SHORT_STEP)
        except SolverError:
            if not curved:
                raise
    if curved:
        start[: program.width] = program.penalty.pull_in(start[: program.width])
        yield from _newton(program, start, lambda model: solve(model, tol / 100))


def _needs_exponential_cones(program: Scaled) -> bool:
    import cvxpy as cp

    losses = program.loss.to_cvxpy(cp.Variable((len(program.y), *program.shape[1:])), program.y)
    return not {cp.exp, cp.log, cp.logistic, cp.log_sum_exp, cp.entr, cp.rel_entr, cp.kl_div}.isdisjoint(losses.atoms())


def _newton(program: Scaled, theta: Floats, solve: Callable[[ConvexProgram], Candidate]) -> Iterator[Candidate]:
    """Solve the program with each loss replaced by its second-order expansion, and move towards that answer.

    The ball and the penalty stay as they are. So near the optimum the answer and its duals are the program's own, up
    to an error that is squared at each step.
    """
    for _ in range(NEWTON_STEPS):
        model: Any = _Expansion(program.loss, program.scores(theta))
        candidate = solve(state_scaled(replace(program, loss=model), program.ball))
        yield candidate
        target = candidate.theta.copy()
        target[: program.width] = program.penalty.pull_in(target[: program.width])
        best = min((theta + length * (target - theta) for length in STEP_LENGTHS), key=program.value)
        if not program.value(best) < program.value(theta):
            return
        theta = best


@dataclass(frozen=True)
class _Expansion:
    """`loss(s) + loss'(s) (z - s) + loss''(s) (z - s)^2 / 2` around the scores s: only second-order cones."""

    loss: Loss
    scores: Floats

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        import cvxpy as cp

        values, slopes, curvatures = highest(self.loss.pieces(self.scores, y), self.scores)
        assert curvatures is not None
        move = scores - self.scores
        if self.scores.ndim == 1:
            return values + cp.multiply(slopes, move) + cp.square(cp.multiply(np.sqrt(curvatures / 2), move))
        # The Hessian diag(c) - c c' gives the variance of the move under the probabilities c.
        centred = move - cp.sum(cp.multiply(curvatures, move), axis=1, keepdims=True) @ np.ones((1, move.shape[1]))
        spread = cp.norm(cp.multiply(np.sqrt(curvatures / 2), centred), axis=1)
        return values + cp.sum(cp.multiply(slopes, move), axis=1) + cp.square(spread)
