"""The default penalties of a path."""

from dataclasses import replace

import numpy as np

from ..data.matrices.matrix import Design
from ..data.tables.arrays import Floats
from ..errors import InputError, SolverError
from ..program.balls import TV
from . import choice, external
from .log import Log
from .scaling import Scaling

RIDGE_ENDS = 1e2, 1e-5  # l2 over the curvature that the rows give a typical column
MARGIN = 1.001  # on the largest l1, so that the first point is zero beyond doubt


def lasso_grid(scaling: Scaling, count: int) -> Floats:
    """From the least l1 that leaves no penalised coefficient, in equal ratios."""
    largest = _largest_l1(scaling)
    return np.geomspace(largest, lasso_span(len(scaling.rows.y), scaling.program.width) * largest, count)


def lasso_span(rows: float, columns: int) -> float:
    """The least l1 of a grid over the largest. With few rows, a small one would only fit their noise."""
    return 1e-3 if rows > columns else 1e-2


def ridge_grid(scaling: Scaling, count: int) -> Floats:
    """From an l2 that leaves little of the coefficients to one that changes little, in equal ratios."""
    penalty, spreads = scaling.objective.penalty, scaling.rows.centring(scaling.objective.fit_intercept)[1]
    ridge = replace(penalty, l2=1.0).ridge.reshape(len(spreads), -1)[:, 0]
    counted = (ridge > 0) & (spreads > 0)
    typical = float(np.median(spreads[counted] ** 2 / ridge[counted])) if counted.any() else 1.0
    return np.geomspace(*RIDGE_ENDS, count) * (typical * scaling.factor / scaling.unit**2)


def _largest_l1(scaling: Scaling) -> float:
    """The pressure on the penalised columns when the others are fitted without them, and with no limits."""
    program = scaling.program
    penalty = replace(program.penalty, l2=0.0, l1=1 / scaling.factor, norm_bound=np.inf, constraints=None)
    shrinkage = penalty.shrinkage
    assert shrinkage
    priced = shrinkage.priced.reshape(program.width, -1)[:, 0]
    if not priced.any():
        raise InputError("penalty_scale leaves every column unpenalised, so there is no path over l1.")
    # A program needs a coefficient, so one penalised column stays, and is blanked.
    columns = np.append(priced.argmax(), np.flatnonzero(~priced))
    entries = np.append(columns, np.arange(program.width, program.shape[0]))
    kept = (np.arange(len(entries)) > 0).astype(float)
    design = Design(program.design.columns(entries).table.converted(lambda X: _scaled_columns(X, kept)))
    free = replace(penalty.columns(columns), l2=1.0, l1=0.0)
    free = replace(free, lower=np.full(free.shape, -np.inf), upper=np.full(free.shape, np.inf))
    ball = TV(0.0) if program.ball.moves_rows else program.ball.relaxation
    rest = replace(program, design=design, penalty=free, ball=ball, blur=program.blur[columns])
    with np.errstate(all="ignore"):
        if scaling.objective.in_cvxpy:
            found = next(external.candidates(rest, "CLARABEL", 1e-6, Log()), None)
        else:
            found = next(choice.candidates(rest, 1e-9, None, Log()), None)
    if found is None:
        raise SolverError("The fit without penalised columns failed, so there is no default grid. Pass the values.")
    force = -program.design.gradient(found.duals)[: program.width]
    return MARGIN * float(shrinkage.pressure(force).max()) or 1.0


def _scaled_columns(X: Floats, factors: Floats) -> Floats:
    return X * factors if isinstance(X, np.ndarray) else X.multiply(factors).tocsr()
