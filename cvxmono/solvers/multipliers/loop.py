"""Newton steps on the smooth objective, and new multipliers whenever the old ones are what holds the gap open."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...data.tables.arrays import Floats, Mask
from ...errors import SolverError
from ..orthant import orthant_of
from ..scaling import Candidate
from ..task import Task
from .hessian import single
from .newton import Newton
from .smoothing import Smoothed
from .terms import AugmentedLinear, Smooth, augmented
from .transport import smoothing_of

STEPS = 300  # at most; a smooth loss takes about 10, and one with kinks about 50
STALLED = 40  # steps in which the gap must halve
OFFERS = 5  # if the judge refuses so many, rounding is in the way
SINGLE = 1e-11, 1e-8  # the relative gain down to which a gradient in single precision will do: dense, and sparse
SETTLED = 1e-4  # of the goal: a gain below which the point is right, whatever its duals prove
# Of the cost of the multipliers' move, which the inner problem may miss its optimum by. It is more with a few groups,
# which the preconditioner takes exactly, so that what a step leaves hardly concerns their weights.
SOLVED = 0.5, 3.0
ROUGH = 0.06, 0.03  # of the residual's square, which a step may leave: for a smooth loss, and for one with kinks
LEFT = 0.05  # of its gain, which a whole step leaves for the next
FLAT_ENOUGH = 0.2  # of the first slope, at which a line search stops
BINDINGS = 20  # choices of the constraints that bind, for one step
TRIALS = 12  # in one line search


def descend(task: Task) -> Iterator[Candidate]:
    """Yield answers that are likely to be within `tol`. Give up if the rest would cost more than the budget."""
    yield from Descent(task).answers()


class Place(NamedTuple):
    """The smooth parts of the objective at one point: the rows, and the terms that couple coefficients."""

    theta: Floats
    rows: Smoothed
    terms: list[Smooth]

    @property
    def value(self) -> float:
        return self.rows.response.value + sum(term.value for term in self.terms)

    @property
    def cost(self) -> float:
        """What the move of all multipliers was charged."""
        return self.rows.bound - self.rows.response.value + sum(term.cost for term in self.terms)


class Descent:
    """One run of the method.

    Attributes:
        gap: An estimate of the duality gap: `outer_gap` from the multipliers, and `own_gap` from the gradient.
        gain: What the last step was expected to gain.
        precise: Whether the gradient is taken in double precision.
        tries: The Newton steps since the multipliers were last changed. The first round has two to spare.
    """

    def __init__(self, task: Task) -> None:
        self.task, self.program = task, (program := task.program)
        theta = task.start.theta.copy() if task.start else np.zeros(program.shape)
        theta[: program.width] = program.penalty.clip(theta[: program.width])
        scores = program.scores(theta)
        self.smoothing = smoothing_of(task, scores)
        self.orthant = orthant_of(program, self.smoothing.kinks)
        self.augmented = augmented(program.penalty, self.smoothing.level)
        self.place, self.gain, self.precise, self.tries = self._at(theta, scores), np.inf, False, -2
        self.newton = Newton(program, self.orthant, restless=self.smoothing.kinked)
        if task.start and (kept := task.start.kept):
            self.newton.inherit(kept.newton)
            kept.newton = self.newton

    def answers(self) -> Iterator[Candidate]:
        program, log = self.program, self.task.log
        gaps: list[float] = []  # the least so far, over the goal
        aim, offers, projected = 0.9 * self.task.tol, 0, False
        while len(gaps) < STEPS:
            self._measure()
            goal = aim * abs(self.value) + program.negligible / 2
            # A penalty that is next to nothing cannot pay for the last digits of the gradient.
            stuck = self.outer_gap + self.gain / SETTLED <= goal and _stalled(gaps, 3) and not projected
            if self.gap <= goal or stuck or log.spent:
                # Projecting the duals takes the Gram matrix that this method avoids, so it is the last resort.
                projected = self.own_gap == self.gain or self.gap > goal
                log.projects = projected
                yield self._candidate()
                aim, offers = aim / 4, offers + 1
                if offers == OFFERS or log.spent:
                    raise SolverError(f"{offers} answers were not certified")
                # The scores have gathered the rounding of single precision.
                self.place, self.precise = self._at(self.place.theta, program.scores(self.place.theta)), True
                self._measure()
            gaps.append(min([self.gap / goal, *gaps[-1:]]))
            ahead, work = _ahead(gaps), self.newton.work
            if not np.isfinite(self.value) or self.newton.stuck or _stalled(gaps, STALLED):
                break
            if work > self.task.budget / 2 and ahead * work > self.task.budget:
                break
            self._step(goal, ahead)
            log.tick()
        raise SolverError(f"its progress was poor after {len(gaps)} steps")

    def _at(self, theta: Floats, scores: Floats) -> Place:
        coef = theta[: self.program.width]
        return Place(theta, self.smoothing.at(scores, coef), [each.at(coef.ravel()) for each in self.augmented])

    def _candidate(self) -> Candidate:
        found = zip(self.augmented, self.place.terms, strict=True)
        multipliers = next((term.multipliers for each, term in found if isinstance(each, AugmentedLinear)), None)
        return self.smoothing.candidate(self.place.rows, self.orthant)._replace(multipliers=multipliers)

    def _terms(self, place: Place) -> list[Smooth]:
        """The smooth terms in the coefficients, with a Wasserstein ball's norm among them."""
        rows = place.rows
        if rows.norm is None or self.smoothing.kinks is not None:
            return place.terms
        norm, price = rows.norm, rows.price
        relief = None if norm.relief is None else price**0.5 * norm.relief
        return [
            *place.terms,
            norm._replace(gradient=price * norm.gradient, diagonal=price * norm.diagonal, relief=relief),
        ]

    def _measure(self) -> None:
        place, orthant, design = self.place, self.orthant, self.newton.whole
        if self.precise:
            pull = self.program.design.gradient(place.rows.duals)
        else:
            pull = design.gradient(single(place.rows.duals)).astype(float)
        shape = self.program.penalty.shape
        for term in self._terms(place):
            pull[: orthant.width] += term.gradient.reshape(shape)
        orthant.place(place.theta, pull, place.rows.price)

        row_gap = float(self.smoothing.gaps(place.rows).sum())
        self.value = place.rows.bound + row_gap + orthant.value
        self.outer_gap = row_gap + sum(term.gap for term in place.terms)
        firmness = sum(
            orthant.padded(np.reshape(term.diagonal, shape)) for term in place.terms if np.ndim(term.diagonal)
        )
        size = abs(self.value) + 1e-300
        self.own_gap = min(
            orthant.gap(size, self.smoothing.kinked, firmness), self.smoothing.absorbed(place.rows, orthant, size)
        )
        if self.own_gap == np.inf:  # the repair will project the duals, at about the cost of one more step's gain
            self.own_gap = self.gain
        self.gap = self.outer_gap + self.own_gap

    def _step(self, goal: float, ahead: float) -> None:
        orthant, newton = self.orthant, self.newton
        free = orthant.admitted()
        newton.prepare(self.place.rows, self._terms(self.place), free, self._accuracy(goal), ahead)
        step = orthant.step(newton.solve, free)
        slope = self._slope(step)
        if self.program.penalty.constraints and (other := self._slope(better := self._constrained(step, free))) < 0:
            step, slope, newton.gain = better, other, -other / 2
        length = self._search(step, newton.scores(step), slope) if slope < 0 else 0.0
        if abs(newton.gain) > 1e-16 * abs(self.value):
            newton.adapt(-length * slope / 2)
        self.gain = min(newton.gain, abs(slope))
        self.precise |= self.gain < SINGLE[newton.whole.table.is_sparse] * abs(self.value)
        self._renew(self.gain * (LEFT if abs(length - 1) < 0.3 else 1), goal)

    def _slope(self, step: Floats) -> float:
        orthant = self.orthant
        own = orthant.along(step)(0.0)[1] + self.place.rows.price * orthant.kinked_rise(step)
        return float(np.vdot(orthant.pull, step)) + own

    def _constrained(self, step: Floats, free: Mask) -> Floats:
        """The step once more with the constraints that bind at its end, until those stay the same.

        Otherwise the line search would stop at the first that a step meets, and a chain of them would take hundreds.
        """
        at = next(at for at, each in enumerate(self.augmented) if isinstance(each, AugmentedLinear))
        orthant, terms, penalty = self.orthant, self._terms(self.place).copy(), self.program.penalty
        here, coef = terms[at], self.place.theta[: orthant.width].ravel()
        for _ in range(BINDINGS):
            move = step[: orthant.width].ravel()
            ahead = self.augmented[at].at(coef + move)
            if np.array_equal(np.sign(ahead.multipliers), np.sign(terms[at].multipliers)):
                break
            terms[at], change = ahead, ahead.gradient - ahead.times(move) - here.gradient
            self.newton.revise(orthant.gradient + orthant.padded(change.reshape(penalty.shape)), terms)
            step = orthant.step(self.newton.solve, free, step)
        return step

    def _renew(self, left: float, goal: float) -> None:
        """Adopt the multipliers, if their move is worth more than what is `left` for Newton's method to gain."""
        place, self.tries = self.place, self.tries + 1
        if not left < SOLVED[self.newton.hessian.is_pooled] * place.cost + 1e-6 * goal:
            return
        if self.smoothing.gaps(place.rows).sum() + sum(term.gap for term in place.terms) < goal / 3:
            return
        self.smoothing.adopt(place.rows, goal, abs(self.value), self.tries)
        for each, term in zip(self.augmented, place.terms, strict=True):
            each.adopt(term, max(goal, self.outer_gap) / 5)
        self.place, self.tries = self._at(place.theta, place.rows.scores), 0

    def _accuracy(self, goal: float) -> float:
        """The share of the residual's square to leave: less near the end, but no less than will reach the goal."""
        rough = ROUGH[self.smoothing.kinked]
        if self.outer_gap > goal or not self.own_gap < np.inf:
            return rough
        needed = min(0.1 * goal / (self.own_gap + 1e-300), 0.1) ** (1 if self.program.penalty.curved else 2)
        return max(min(rough, (self.own_gap / abs(self.value)) ** 0.5), needed, 1e-4)

    def _search(self, step: Floats, shift: Floats, slope: float) -> float:
        """Move to where little is left of the slope along a step, by secants. Return how far that is."""
        orthant, origin, move = self.orthant, self.place, step[: self.program.width].ravel()
        along, longest = orthant.along(step), 1.0 if orthant.walled else 4.0
        kinked = orthant.kinked_rise(step)
        low, low_slope, high, high_slope, length = 0.0, slope, np.inf, np.inf, 1.0
        for _ in range(TRIALS):
            theta = orthant.clip(origin.theta + length * step)
            trial = self._at(theta, origin.rows.scores + (shift if length == 1 else length * shift))
            change, here = along(length)
            change += trial.value - origin.value
            here += _inner(trial.rows.duals, shift) + trial.rows.price * kinked
            here += sum(float(term.gradient @ move) for term in self._terms(trial))
            near = abs(here) <= -FLAT_ENOUGH * slope and change <= 1e-12 * abs(self.value)
            if near or here < 0:
                low, low_slope, self.place = length, here, trial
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


def _inner(some: Floats, others: Floats) -> float:
    """Unlike `vdot`, it copies no array whose classes lie apart."""
    return float(some @ others if some.ndim == 1 else np.einsum("ik,ik->", some, others))


def _stalled(gaps: list[float], steps: int) -> bool:
    return len(gaps) > steps and gaps[-1] > gaps[-steps] / 2


def _ahead(gaps: list[float]) -> float:
    """The work still to do, over that done, if the gap goes on falling as it has. A gap of 1 is the goal."""
    first = next((gap for gap in gaps if gap < np.inf), 1.0)
    return min(np.log(max(gaps[-1], 2)) / np.log(max(first / (gaps[-1] or 1), 2)), 3.0)
