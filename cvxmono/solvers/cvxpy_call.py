"""Which solvers cvxpy has, and the call to one of them."""

import warnings
from functools import cache
from typing import Any

from ..errors import InputError, SolverError


@cache
def installed() -> list[str]:
    """The names of cvxpy's solvers."""
    import cvxpy as cp

    return cp.installed_solvers()


def as_solver(solver: Any) -> str:
    """Check the name of a cvxpy solver."""
    if not isinstance(solver, str) or solver.upper() not in installed():
        raise InputError(f"solver must be one of {', '.join(installed())}, not {solver!r}.")
    return solver.upper()


def run_solver(problem: Any, solver: str, **options: Any) -> None:
    """Fill in the variables of a cvxpy problem that has an optimum, or raise. The caller must check the answer."""
    import cvxpy as cp

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about accuracy, which the caller judges
            problem.solve(solver=as_solver(solver), **options)
    except cp.SolverError as error:
        raise SolverError(f"{str(error).split('. Try')[0].rstrip('.')}; try another solver") from error
    if any(variable.value is None for variable in problem.variables()):
        raise SolverError(f'{solver} returned no point, with status "{problem.status}"; try another solver')
