"""Which solvers cvxpy has, and the call to one of them."""

from functools import cache
from typing import Any

from ..errors import InputError, SolverError


@cache
def installed() -> list[str]:
    """The names of cvxpy's solvers."""
    import cvxpy as cp

    return cp.installed_solvers()


def as_solver(solver: object) -> str:
    """Check the name of a cvxpy solver."""
    if not isinstance(solver, str) or solver.upper() not in installed():
        raise InputError(f"solver must be one of {', '.join(installed())}, not {solver!r}.")
    return solver.upper()


def run_solver(problem: Any, solver: str, **options: Any) -> None:
    """Fill in the variables of a cvxpy problem that has an optimum, or raise. The caller must check the answer."""
    import cvxpy as cp

    # `problem.solve` would warn about accuracy, and to silence a warning is to change every thread's filters.
    try:
        data, chain, inverse = problem.get_problem_data(as_solver(solver), solver_opts=options)
        solution = chain.invert(chain.solve_via_data(problem, data, solver_opts=options), inverse)
        if solution.status in cp.settings.ERROR:
            raise cp.SolverError(f"Solver '{solver}' failed")
        problem.unpack(solution)
    except cp.SolverError as error:
        raise SolverError(f"{str(error).split('. Try')[0].rstrip('.')}; try another solver") from error
    if any(variable.value is None for variable in problem.variables()):
        raise SolverError(f'{solver} returned no point, with status "{problem.status}"; try another solver')
