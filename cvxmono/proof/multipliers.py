"""The multipliers of the bounds and of the norm bound: the part of the duals' pull that those limits hold."""

from typing import NamedTuple

import numpy as np

from ..data.tables.arrays import Floats
from ..program.objective import Objective, Rows
from ..program.terms import Dual
from .limits import effects_of

BINDING = 1e-2  # of a limit's room, both in units of the objective: a smaller multiplier is only the solver's noise


class LimitMultipliers(NamedTuple):
    """Raising a limit by h changes the optimum by about `-multiplier * h`. A limit with room has 0."""

    bounds: Floats
    norm: float


def limit_multipliers(objective: Objective, rows: Rows, coef: Floats, dual: Dual, size: float) -> LimitMultipliers:
    """From the pull that `dual` leaves to the penalty, at a point whose objective has this size."""
    penalty, bounds = objective.penalty, np.zeros(coef.shape)
    if not (penalty.boxed or penalty.sphere):
        return LimitMultipliers(bounds, 0.0)
    joined = penalty.joined(dual._replace(error=0.0, constant=0.0))

    # The norm bound joins as a ridge t, with the constant t R^2 / 2. Its multiplier is t R.
    norm = 2 * joined.constant / penalty.norm_bound
    if not norm * penalty.norm_bound > BINDING * size * (1 - penalty.norm(coef) / penalty.norm_bound):
        norm = 0.0

    if penalty.boxed:
        with np.errstate(all="ignore"):
            best = joined.maximiser(joined.force)
            held = np.where(best == 0, joined.pull(joined.force), joined.force - joined.price * np.sign(best))
            held -= joined.ridge * best
            end = np.where(held > 0, penalty.upper, penalty.lower)
            stiffness = size * effects_of(objective, rows, size).reshape(coef.shape) ** 2
            bounds = np.where((best == end) & (np.abs(held) > BINDING * stiffness * np.abs(end - coef)), held, 0.0)
    return LimitMultipliers(bounds, float(np.nan_to_num(norm)))
