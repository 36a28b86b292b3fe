"""How cvxpy's solvers are driven to an answer that the judge can certify."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..data.tables.arrays import Floats
from ..errors import InputError, SolverError
from ..program.balls.expression import DUALS
from ..program.expressions import domain_of
from ..program.losses.base import Loss, highest
from .conic import ConvexProgram, solved_candidate, state_scaled
from .cvxpy_call import installed, run_solver
from .log import Log
from .scaling import Candidate, Scaled


class Options(NamedTuple):
    """What a solver calls its iteration `limit` and its `tolerances`."""

    limit: str | None = None
    tolerances: tuple[str, ...] = ()


OPTIONS = {
    "CLARABEL": Options("max_iter", ("tol_gap_abs", "tol_gap_rel", "tol_feas")),
    "ECOS": Options("max_iters", ("abstol", "reltol", "feastol")),
    "OSQP": Options("max_iter", ("eps_abs", "eps_rel")),
    "SCS": Options("max_iters", ("eps_abs", "eps_rel")),
}
# Past these, cvxpy or the factorisation runs out of memory.
MOST_ENTRIES, LONGEST_SIDE = 10_000_000, 20_000
LIMITS = (
    f"the limits for cvxpy, which are {MOST_ENTRIES:,} stored entries, and {LONGEST_SIDE:,} for the lesser of rows and "
    "coefficients"
)
NEWTON_STEPS = 40  # Most programs take under 10. Nearly separable rows gain about one unit of margin a step.
SHORT_STEP = 0.8  # of the way to the boundary. Clarabel stalls less on exponential cones when it stays further in.
LIGHTLY_REGULARISED = {"static_regularization_constant": 1e-12, "iterative_refinement_max_iter": 30}
STEP_LENGTHS = 0.5 ** np.arange(20)  # Trying one costs nothing beside a solve.


def is_too_large(program: Scaled) -> bool:
    return program.design.table.entries > MOST_ENTRIES or min(len(program.y), program.size) > LONGEST_SIDE


def candidates(
    program: Scaled, solver: str, tol: float, log: Log, best_value: Callable[[], float] = lambda: np.inf
) -> Iterator[Candidate]:
    """Yield the solver's answers at which every loss is finite. `best_value` is that of the best answer so far."""
    for candidate in _answers(program, _Caller.checked(program, solver, log), tol, best_value):
        if np.isfinite(program.loss.value(program.scores(candidate.theta), program.y)).all():
            yield candidate


@dataclass(frozen=True, eq=False)
class _Caller:
    """Calls one solver, on programs whose rows have these shares."""

    solver: str
    names: Options
    shares: Floats
    log: Log

    @classmethod
    def checked(cls, program: Scaled, solver: str, log: Log) -> "_Caller":
        if solver not in installed():
            raise InputError(
                f'The solver {solver!r} is not installed. Choose "auto", "native" or one of {installed()}.'
            )
        if is_too_large(program):
            raise SolverError(f"the program is past {LIMITS}")
        names = OPTIONS.get(solver, Options())
        if log.limit and not names.limit:
            raise InputError(f"max_iter works with the native solver and {', '.join(OPTIONS)}, but not with {solver}.")
        return cls(solver, names, program.shares, log)

    def solve(self, stated: ConvexProgram, accuracy: float, unit: float = 1.0, **more: float) -> Candidate:
        """Its answer, whatever the status. It sees the objective in this `unit`."""
        options = dict.fromkeys(self.names.tolerances, accuracy) | more
        if self.log.limit and self.names.limit:
            options[self.names.limit] = self.log.limit
        if self.solver == "CLARABEL":  # where it stalls, its last point is often good enough, and the judge will tell
            options["accept_unknown"] = True
        problem = stated.problem
        if unit != 1:
            problem = type(problem)(problem.objective / unit, problem.constraints)
        run_solver(problem, self.solver, **options)
        self.log.tick()
        if stated.scores.dual_value is None:
            raise SolverError(f"{self.solver} returned no duals")
        return solved_candidate(stated, self.shares, unit)


def _answers(program: Scaled, caller: _Caller, tol: float, best_value: Callable[[], float]) -> Iterator[Candidate]:
    """Yield the answers of each way to call the solver. If the last way fails, that is the error."""
    stated = _inside_the_domain(state_scaled(program, program.ball), program, tol)
    ways = [_ever_more_exact(stated, caller, tol, _first_accuracy(stated, program, tol))]
    if caller.solver == "CLARABEL":
        ways.append(_by_short_steps(stated, caller, tol))
    if caller.solver in ("ECOS", "CLARABEL"):  # only an interior-point solver is exact enough for Newton's steps
        ways.append(_newton(program, caller, tol))
    if caller.solver == "CLARABEL":
        ways.append(_in_units_of_the_optimum(stated, caller, tol, best_value))
    failure = None
    for way in ways:
        try:
            for candidate in way:
                failure = None
                yield candidate
        except SolverError as error:
            failure = error
    if failure:
        raise failure


def _inside_the_domain(stated: ConvexProgram, program: Scaled, tol: float) -> ConvexProgram:
    """A solver misses its constraints a little, and just outside a loss's domain the objective is infinite."""
    if not program.loss.has_edges(program.y):
        return stated
    margins = [edge <= -tol / 100 for edge in domain_of(stated.losses.expr) if edge.is_convex()]
    return replace(stated, problem=stated.constrain(*margins))


def _first_accuracy(stated: ConvexProgram, program: Scaled, tol: float) -> float:
    """The duals of a ball in cvxpy fit only the solver's own point, so a lasso's zeros must be nearly exact there."""
    return tol / 10_000 if program.penalty.shrinkage and DUALS in stated.problem.var_dict else tol / 100


def _ever_more_exact(stated: ConvexProgram, caller: _Caller, tol: float, first: float) -> Iterator[Candidate]:
    yield caller.solve(stated, first)
    if caller.names.tolerances and stated.problem.status == "optimal":  # if it stalled, it would stall again
        yield caller.solve(stated, tol / 100_000)


def _by_short_steps(stated: ConvexProgram, caller: _Caller, tol: float) -> Iterator[Candidate]:
    yield caller.solve(stated, tol / 1000, max_step_fraction=SHORT_STEP)


def _in_units_of_the_optimum(
    stated: ConvexProgram, caller: _Caller, tol: float, best_value: Callable[[], float]
) -> Iterator[Candidate]:
    """Clarabel's tolerances and regularisation suit an optimum near 1, and a near fit or a hard limit is far off."""
    for accuracy, more in (tol / 1e4, {}), (tol / 1e6, LIGHTLY_REGULARISED):
        if 0 < (unit := best_value()) < np.inf:
            with suppress(SolverError):
                yield caller.solve(stated, accuracy, unit, **more)


def _needs_exponential_cones(program: Scaled) -> bool:
    import cvxpy as cp

    losses = program.loss.to_cvxpy(cp.Variable((len(program.y), *program.shape[1:])), program.y)
    return not {cp.exp, cp.log, cp.logistic, cp.log_sum_exp, cp.entr, cp.rel_entr, cp.kl_div}.isdisjoint(losses.atoms())


def _newton(program: Scaled, caller: _Caller, tol: float) -> Iterator[Candidate]:
    """Solve the program with each loss replaced by its second-order expansion, and move towards that answer.

    This is for exponential cones, on some hundreds of which ECOS stalls. The ball and the penalty stay as they are. So
    near the optimum the answer and its duals are the program's own, up to an error that is squared at each step.
    """
    if not _needs_exponential_cones(program):
        return
    theta = program.within_limits(np.zeros(program.shape))
    for _ in range(NEWTON_STEPS):
        model: Any = _Expansion(program.loss, program.scores(theta))
        candidate = caller.solve(state_scaled(replace(program, loss=model), program.ball), tol / 100)
        yield candidate
        target = program.within_limits(candidate.theta)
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
