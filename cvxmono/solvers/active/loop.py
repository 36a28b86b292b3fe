"""Solve on a working set, and let in the columns whose pull beats their price, for one penalty after another."""

from typing import NamedTuple

import numpy as np

from ...data.tables.arrays import Floats, Indices, Mask, smallest
from ...errors import SolverError
from ...program.shrinkage import GroupLasso
from .. import costs
from ..log import Log
from ..orthant import Orthant, orthant_of
from ..reduce.columns import FIRST_COLUMNS, pressure
from ..scaling import Candidate, Scaled
from .model import Model, derivatives
from .quadratic import Quadratic

STEPS = 40  # for one penalty
AIM = 0.3  # of the tolerance
INNER = 0.01  # of the gap, which a step on a Hessian that is only roughly right need not go below
GROWTH = 0.25  # the working set grows by at least this part, since near misses would otherwise trickle in
LARGEST = 2500  # columns in a working set
SMALL = 300  # columns, whose factor costs no more than the interpreter's overhead
SLOW = 0.03  # a step that leaves more of the gap than this would have gained from a new Hessian


class Found(NamedTuple):
    """An optimum, and by what its duals are to be divided so that no force exceeds its price."""

    theta: Floats
    excess: float

    def candidate(self, program: Scaled) -> Candidate:
        slopes = derivatives(program.loss, program.scores(self.theta), program.y)[1]
        return Candidate(self.theta, program.shares, program.shares / self.excess * slopes, is_clean=True)


class ActiveSet:
    """Keeps its working set, Gram matrix and factor from one penalty to the next.

    Attributes:
        points: How many penalties are to come.
        wasted: The seconds of the steps that a new Hessian would have saved.
    """

    def __init__(self, points: int = 1) -> None:
        self.points, self.wasted = points, 0.0
        self.quadratic: Quadratic | None = None

    def solve(self, program: Scaled, guess: Floats, tol: float, log: Log) -> Found:
        """The optimum, from a guess within the bounds."""
        quadratic = self.quadratic = self.quadratic or Quadratic(Model(program, self._first(program, guess), guess))
        model, theta = quadratic.model, guess.copy()
        needed = _needed(program, theta)
        needed[model.columns] = False
        if needed.any():
            self._grow(program, np.flatnonzero(needed))
        while True:
            orthant = self._descend(model.narrowed(program), theta[model.entries], tol, log)
            theta[model.entries] = orthant.theta
            if model.is_whole or log.spent:
                break
            pressures = pressure(program, model.whole_force(orthant.theta))
            pressures[model.columns] = 0
            if not (missing := int(np.count_nonzero(pressures > 1))):
                break
            count = len(model.columns)
            wanted = min(max(min(2 * missing, count), int(GROWTH * count)), program.width - count)
            self._grow(program, smallest(-pressures, wanted))
        return Found(theta, _excess(orthant, tol))

    def _first(self, program: Scaled, guess: Floats) -> Indices:
        penalty, table = program.penalty, program.design.table
        # For least squares the whole Gram matrix saves a pass over X at each point.
        checks = self.points * 2 * costs.product(table, 1) * program.loss.quadratic
        is_cheap = program.size <= largest(program) and costs.gram(table, len(program.y), program.size) < checks
        if is_cheap or not penalty.shrinkage:
            return np.arange(program.width)
        slopes = derivatives(program.loss, program.scores(guess), program.y)[1]
        pressures = pressure(
            program, program.force(program.shares, slopes - program.has_intercept * program.shares @ slopes)
        )
        needed = np.flatnonzero(_needed(program, guess))
        return penalty.with_groups(np.union1d(needed, smallest(-pressures, min(FIRST_COLUMNS, program.width))))

    def _grow(self, program: Scaled, columns: Indices) -> None:
        assert self.quadratic
        model = self.quadratic.model
        more = np.setdiff1d(program.penalty.with_groups(columns), model.columns, assume_unique=True)
        if len(more) + len(model.columns) > (most := largest(program)):
            raise SolverError(f"more than {most:,} columns were needed")
        model.grow(more)

    def _descend(self, program: Scaled, theta: Floats, tol: float, log: Log) -> Orthant:
        """Newton's steps on the working set."""
        assert self.quadratic
        model = self.quadratic.model
        orthant = orthant_of(program)
        last = np.inf
        risk, pull = model.at(theta)
        orthant.place(theta, pull)
        for _ in range(STEPS):
            value = risk + orthant.value + 1e-300
            gap, goal = orthant.gap(value, kinked=False), AIM * tol * value + program.negligible / 2
            if gap <= goal or log.spent:
                return orthant
            self._renew_if_slow(program, theta, SLOW * last < gap < np.inf)
            self.quadratic.descend(orthant, value, goal / 2 if program.loss.quadratic else max(goal / 2, INNER * gap))
            log.tick()
            step, last = orthant.theta - theta, gap
            gain = -float(step @ (pull + orthant.pull)) / 2 + value - risk - orthant.value
            theta, risk, pull = self._search(orthant, theta, step, value)
            if gain <= (1e-4 * goal if gap == np.inf else 0) and (gap == np.inf or not step.any()):
                return orthant
            if gap == np.inf:
                self._renew_if_slow(program, theta, True)
        raise SolverError(f"it had not converged after {STEPS} steps")

    def _search(self, orthant: Orthant, origin: Floats, step: Floats, value: float) -> tuple[Floats, float, Floats]:
        """Place the orthant at the end of a step, or as far along it as is no worse than `value`."""
        assert self.quadratic
        model, theta = self.quadratic.model, orthant.theta
        for _ in range(30):
            risk, pull = model.at(theta)
            orthant.place(theta, pull)
            if risk + orthant.value <= value * (1 + 1e-12) or model.program.loss.quadratic:
                return theta, risk, pull
            step, self.wasted = step / 2, np.inf
            theta = origin + step
        raise SolverError("no step lowered the objective")

    def _renew_if_slow(self, program: Scaled, theta: Floats, is_slow: bool) -> None:
        """Take a new Hessian once the old one has wasted as much time as that takes."""
        assert self.quadratic
        if program.loss.quadratic:
            return
        table, count = program.design.table, len(program.y)
        self.wasted += is_slow * (8 * costs.CALL + 4 * costs.product(table, 1) + 20 * costs.SCORE * count)
        if self.wasted > 3 * (costs.gram(table, count, program.size) + costs.cholesky(program.size)):
            self.quadratic.model.measure(theta)
            self.wasted = 0.0


def _needed(program: Scaled, theta: Floats) -> Mask:
    """The columns that are not zero at a point, or that nothing holds at zero."""
    shrinkage = program.penalty.shrinkage
    return (theta[: program.width] != 0) | (~shrinkage.priced if shrinkage else True)


def largest(program: Scaled) -> int:
    """The most columns in a working set. Under a group lasso the factor soon ages, and a large one never pays."""
    if not isinstance(program.penalty.shrinkage, GroupLasso):
        return LARGEST // (1 + program.design.table.is_sparse)  # products with sparse rows are the cheaper rival
    return int(min(max(len(program.y) / 4, SMALL), LARGEST))


def _excess(orthant: Orthant, tol: float) -> float:
    """Balancing the duals for the intercept moves each force by about the intercept's miss."""
    penalty, width = orthant.penalty, orthant.width
    if penalty.curved or not penalty.shrinkage:
        return 1.0
    force = -orthant.pull[:width]
    blurred = force + np.copysign(2 * np.abs(orthant.pull[width:]).sum(), force)
    return max(float(penalty.overload(blurred).max()) * (1 + tol / 100), 1.0)
