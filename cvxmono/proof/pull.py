"""The penalty's term of the lower bound: its conjugate at the duals' pull `-X'a`, which floats give only to rounding.

Where the penalty can pay for that rounding, the worse end of it counts. But floats cannot meet an equality exactly, as
a column with no penalty asks. There a miss that is only rounding is let through, and charged at the returned point.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.tables.arrays import Floats
from ..program.balls import Ball
from ..program.objective import Objective, Rows
from ..program.terms import Dual
from . import limits, rounding
from .answer import Answer
from .rounding import EPSILON, Force


class Term(NamedTuple):
    """An upper bound on the conjugate.

    Attributes:
        residual: The largest miss that was let through, relative to the size of its terms.
        origin: What was taken off each column.
        pull: What the duals leave for the penalty to hold.
    """

    value: float
    residual: float
    origin: Floats
    pull: Dual


@dataclass(frozen=True, eq=False)
class Pull:
    """That of one answer, whose objective has this `size`. The `rest` of its lower bound is already known."""

    objective: Objective
    ball: Ball
    rows: Rows
    answer: Answer
    size: float
    rest: float

    def term(self, negligible: float) -> Term:
        """By the quickest route that gives away no more than is `negligible`."""
        objective = self.objective
        rows = self.rows
        answer = self.answer
        penalty = self.objective.penalty
        force = rounding.quick_force(rows, answer, objective.fit_intercept)
        dual = self._relaxed(force)
        value = penalty.conjugate(dual)
        if value - penalty.conjugate(dual._replace(error=0.0)) <= negligible:
            return Term(value, 0.0, force.origin, dual)

        # A second look at every cell takes several passes over X, and often only the unpenalised columns need one.
        held = penalty.held
        if held.any() and not held.all():
            others = dual._replace(force=dual.force * held, error=dual.error * held)
            if penalty.conjugate(others) - penalty.conjugate(others._replace(error=0.0)) <= negligible:
                columns = np.flatnonzero(~held.reshape(len(held), -1)[:, 0])
                if found := rounding.careful_in(columns, force, rows, answer, objective.fit_intercept):
                    return self._with_excuse(*found)

        force = rounding.careful_force(rows, answer, objective.fit_intercept)
        return self._with_excuse(force, rounding.excusable(objective, rows, answer, force, self.size))

    def _relaxed(self, force: Force) -> Dual:
        shift = self.answer.moves.shift if self.answer.moves else 0.0
        error = force.error + EPSILON * np.abs(shift)
        return self.objective.penalty.dual(force.value - shift, error, self.answer.multipliers)

    def _with_excuse(self, force: Force, allowed: Floats) -> Term:
        """The lesser of the term that pays for all rounding, and the one in which `allowed` is excused."""
        dual = self._relaxed(force)
        moves = self.answer.moves
        of_a_sum = rounding.of_a_sum(len(self.rows.y))
        if moves:
            allowed = allowed + self.ball.leeway(moves) + 4 * EPSILON * np.abs(moves.shift)
        if self.objective.penalty.constraints:
            # The multipliers' rounding is excused only as far as it is negligible beside the bound that it would prove.
            of_multipliers = 4 * (dual.error - force.error)
            at_stake = min(self.size, self.rest - self._excused(dual, allowed + of_multipliers)[0])
            allowed = allowed + np.minimum(of_multipliers, limits.excusable_pull(self.objective, self.rows, at_stake))
        excused, used = self._excused(dual, allowed)
        # The point stands in for the optimum. A poor one is far from it, and pays in proportion to its objective.
        excused += 100 * of_a_sum * self.size
        paid = self.objective.penalty.conjugate(dual)
        return (
            Term(excused, used * of_a_sum, force.origin, dual)
            if excused < paid
            else Term(paid, 0.0, force.origin, dual)
        )

    def _excused(self, dual: Dual, allowed: Floats) -> tuple[float, float]:
        """The conjugate if so much of the force is rounding, and the largest part of that allowance which it takes."""
        # The excuse goes first to the sum's own error, and what is left of it to the miss.
        spare = np.maximum(allowed - dual.error, 0)
        missed = np.clip(dual.force, -spare, spare)
        left = dual._replace(force=dual.force - missed, error=np.maximum(dual.error - allowed, 0))
        value = self.objective.penalty.conjugate(left) + float(np.vdot(np.abs(missed), np.abs(self.answer.coef)))
        return value, float((np.abs(missed) / (spare + 1e-300)).max())
