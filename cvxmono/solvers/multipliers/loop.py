"""Newton steps on the smooth objective, and new multipliers whenever the old ones are what holds the gap open."""

from collections.abc import Iterator

import numpy as np

from ...data.tables.arrays import Floats
from ...errors import SolverError
from ..adversaries import Adversary
from ..log import Log
from ..reduce.starts import Start
from ..scaling import Candidate, Scaled
from ..task import Task
from .hessian import single
from .newton import Newton
from ..orthant import Orthant
from .smoothing import Smoothed, Smoothing

STEPS = 300  # at most; a smooth loss takes about 10, and one with kinks about 50
STALLED = 40  # steps in which the gap must halve
OFFERS = 5  # if the judge refuses so many, rounding is in the way
SINGLE = 1e-11  # the relative gain down to which a gradient in single precision will do
SETTLED = 1e-4  # of the goal: a gain below which the point is right, whatever its duals prove
ROUGH = 0.06, 0.03  # of the residual's square, which a step may leave: for a smooth loss, and for one with kinks
LEFT = 0.05  # of its gain, which a whole step leaves for the next
FLAT_ENOUGH = 0.2  # of the first slope, at which a line search stops
TRIALS = 12  # in one line search


def descend(task: Task) -> Iterator[Candidate]:
    """Yield answers that are likely to be within `tol`. Give up if the rest would cost more than the budget."""
    yield from Descent(task.program, task.adversary, task.start).answers(task.tol, task.log, task.budget)


class Descent:
    """One run of the method.

    Attributes:
        gap: An estimate of the duality gap.
        gain: What the last step was expected to gain.
        precise: Whether the gradient is taken in double precision.
    """

    def __init__(self, program: Scaled, adversary: Adversary, start: Start | None) -> None:
        self.program, self.orthant = program, Orthant(program)
        self.theta = self.orthant.clip(start.theta if start else np.zeros(program.shape))
        scores = program.scores(self.theta)
        self.smoothing = Smoothing(program, adversary, scores, start)
        self.rows, self.gain, self.precise = self.smoothing.at(scores), np.inf, False
        self.newton = Newton(program, self.orthant.ridge, restless=self.smoothing.kinked)

    def answers(self, tol: float, log: Log, budget: float) -> Iterator[Candidate]:
        gaps: list[float] = []  # the least so far, over the goal
        aim, offers, projected = 0.9 * tol, 0, False
        while len(gaps) < STEPS:
            self._measure()
            goal = aim * abs(self.value) + self.program.negligible / 2
            # A penalty that is next to nothing cannot pay for the last digits of the gradient.
            stuck = self.row_gap + self.gain / SETTLED <= goal and _stalled(gaps, 3) and not projected
            if self.gap <= goal or stuck or log.spent:
                # Projecting the duals takes the Gram matrix that this method avoids, so it is the last resort.
                projected = self.own_gap == self.gain or self.gap > goal
                log.repairs = None if projected else 1
                yield Candidate(self.theta, self.rows.response.weights, self.duals)
                aim, offers = aim / 4, offers + 1
                if offers == OFFERS or log.spent:
                    raise SolverError(f"{offers} answers were not certified")
                # The scores have gathered the rounding of single precision.
                self.rows, self.precise = self.smoothing.at(self.program.scores(self.theta)), True
                self._measure()
            gaps.append(min([self.gap / goal, *gaps[-1:]]))
            ahead, work = _ahead(gaps), self.newton.work
            if not np.isfinite(self.value) or self.newton.stuck or _stalled(gaps, STALLED):
                break
            if work > budget / 2 and ahead * work > budget:
                break
            self._step(goal, ahead)
            log.tick()
        raise SolverError(f"its progress was poor after {len(gaps)} steps")

    def _measure(self) -> None:
        rows, orthant = self.rows, self.orthant
        self.duals = rows.duals
        design = self.newton.whole
        if self.precise or design.table.is_sparse:  # a sparse product gains nothing, and its sums lose more digits
            orthant.place(self.theta, self.program.design.gradient(self.duals))
        else:
            orthant.place(self.theta, design.gradient(single(self.duals)).astype(float))
        self.row_gap = float(self.smoothing.gaps(rows).sum())
        self.value = float(rows.response.weights @ rows.mixed) + self.row_gap + orthant.value
        self.own_gap = orthant.gap(abs(self.value) + 1e-300, self.smoothing.kinked)
        if self.own_gap == np.inf:  # the repair will project the duals, at about the cost of one more step's gain
            self.own_gap = self.gain
        self.gap = self.row_gap + self.own_gap

    def _step(self, goal: float, ahead: float) -> None:
        orthant, newton, smoothing = self.orthant, self.newton, self.smoothing
        free = orthant.admitted()
        newton.prepare(self.rows, -orthant.gradient, free, self._accuracy(goal), ahead)
        step = orthant.step(newton.solve, free)
        slope, length = float(np.vdot(orthant.gradient, step)), 0.0
        if slope < 0:
            length = self._search(step, newton.scores(step), slope)
            self.theta = orthant.clip(self.theta + length * step)
        if abs(newton.gain) > 1e-16 * abs(self.value):
            newton.adapt(-length * slope / 2)
        self.gain = min(newton.gain, abs(slope))
        self.precise |= self.gain < SINGLE * abs(self.value)
        left = self.gain * (LEFT if abs(length - 1) < 0.3 else 1)
        if smoothing.renew(self.rows, left, goal, abs(self.value)):
            self.rows = smoothing.at(self.rows.scores)

    def _accuracy(self, goal: float) -> float:
        """The share of the residual's square to leave: less near the end, but no less than will reach the goal."""
        rough = ROUGH[self.smoothing.kinked]
        if self.row_gap > goal or not self.own_gap < np.inf:
            return rough
        needed = min(0.1 * goal / (self.own_gap + 1e-300), 0.1) ** (1 if self.program.penalty.curved else 2)
        return max(min(rough, (self.own_gap / abs(self.value)) ** 0.5), needed, 1e-4)

    def _search(self, step: Floats, shift: Floats, slope: float) -> float:
        """Move the rows to where little is left of the slope along a step, by secants. Return how far that is."""
        rise, bend = np.vdot(self.orthant.own, step), np.vdot(self.orthant.ridge * step, step)
        origin, longest = self.rows, 1.0 if self.orthant.walled else 4.0
        low, low_slope, high, high_slope, length = 0.0, slope, np.inf, np.inf, 1.0
        for _ in range(TRIALS):
            trial = self.smoothing.at(origin.scores + (shift if length == 1 else length * shift))
            here = _slope(trial, shift) + rise + length * bend
            change = trial.response.value - origin.response.value + length * (rise + length * bend / 2)
            near = abs(here) <= -FLAT_ENOUGH * slope and change <= 1e-12 * abs(self.value)
            if near or here < 0:
                low, low_slope, self.rows = length, here, trial
                if near or length >= longest:
                    break
            else:
                high, high_slope = length, here
            if high == np.inf:
                length = min(length * slope / min(slope - here, slope / 4), longest)
            else:
                part = low_slope / (low_slope - high_slope) if np.isfinite(high_slope) else 0
                length = low + (high - low) * min(max(part, 0.3 if low else 0.1), 0.9)
        return low


def _slope(rows: Smoothed, shift: Floats) -> float:
    rises = rows.slopes * shift if shift.ndim == 1 else np.einsum("ik,ik->i", rows.slopes, shift)
    return float(rows.response.weights @ rises)


def _stalled(gaps: list[float], steps: int) -> bool:
    return len(gaps) > steps and gaps[-1] > gaps[-steps] / 2


def _ahead(gaps: list[float]) -> float:
    """The work still to do, over that done, if the gap goes on falling as it has. A gap of 1 is the goal."""
    first = next((gap for gap in gaps if gap < np.inf), 1.0)
    return min(np.log(max(gaps[-1], 2)) / np.log(max(first / (gaps[-1] or 1), 2)), 3.0)
