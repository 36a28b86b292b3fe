"""How cvxpy's solvers are driven to an answer that the judge can certify."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..errors import InputError, SolverError
from .conic import solved_theta, state_scaled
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


def candidates(
    program: Scaled, solver: str, tol: float, max_iter: int | None, tick: Callable[[], object]
) -> Iterator[Candidate]:
    """Yield the solver's answer whatever its status, then a more exact one."""
    if solver not in installed():
        raise InputError(f'The solver {solver!r} is not installed. Choose "auto", "native" or one of {installed()}.')
    if program.design.table.entries > LARGEST[0] or min(len(program.y), program.size) > LARGEST[1]:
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
