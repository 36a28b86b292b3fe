"""Newton steps on the smooth objective, and new multipliers whenever the old ones are what holds the gap open."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...data.tables.arrays import Floats, Mask
from ...errors import SolverError
from ...program.balls.wasserstein import Transport
from ..scaling import Candidate
from ..task import Task
from .flips import Flipping
from .hessian import single
from .line import Direction, Line
from .newton import Newton, System
from .objective import Standing, is_chained, objective_of
from .smoothing import Smoothing
from .terms import Limits
from .transport import Transporting

STEPS = 300  # at most; a smooth loss takes about 10, and one with kinks about 50
STALLED = 40  # steps in which the gap must halve
SETTLING = 3  # steps in which it must halve once the point is right
SETTLED = 1e-4  # of the goal: a gain below which the point is right, whatever its duals prove
OFFERS = 5  # if the judge refuses so many, rounding is in the way
FIRST_AIM = 0.9  # of the tolerance, since the gap is only estimated. Each refusal takes three quarters off it.
SPARE_TRIES = 2  # Newton steps that the first round may take without counting as hard
BINDINGS = 20  # choices of the constraints that bind, for one step
FARTHEST_AHEAD = 3.0  # times the work done: the most that is expected to be left

# The relative gain down to which a gradient in single precision will do. Sparse sums are not taken pairwise.
SINGLE_DENSE, SINGLE_SPARSE = 1e-11, 1e-8

# Of the cost of the multipliers' move, which the inner problem may miss its optimum by. It is more with a few groups,
# which the preconditioner takes exactly, so that what a step leaves hardly concerns their weights.
SOLVED, SOLVED_IN_GROUPS = 0.5, 3.0
SHORT = 0.2  # but not once a step has been cut to less than this, which shows kinks that no preconditioner knows of
WHOLE = 0.3  # a step whose length is within this of 1 has followed Newton's model
LEFT = 0.05  # of its gain, which such a step leaves for the next

# Of the residual's square, which a step may leave.
ROUGH, ROUGH_WITH_KINKS = 0.06, 0.03
FINEST = 1e-4  # below which single precision would be in the way


def descend(task: Task) -> Iterator[Candidate]:
    """Yield answers that are likely to be within `tol`. Give up if the rest would cost more than the budget."""
    yield from Descent(task).answers()


class Estimate(NamedTuple):
    """The objective's value, and the two parts of the duality gap.

    Attributes:
        outer_gap: What new multipliers would close.
        own_gap: What Newton's steps would close.
        needs_projection: Whether no penalty can hold the gradient, so that the repair must cancel it.
    """

    standing: Standing
    value: float
    outer_gap: float
    own_gap: float
    needs_projection: bool

    @property
    def gap(self) -> float:
        return self.outer_gap + self.own_gap


class Progress:
    """The least gap so far after each step, in units of the goal."""

    def __init__(self) -> None:
        self.gaps: list[float] = []

    def add(self, gap: float) -> None:
        self.gaps.append(min([gap, *self.gaps[-1:]]))

    def has_stalled(self, steps: int) -> bool:
        """Whether the gap has not halved in so many steps."""
        return len(self.gaps) > steps and self.gaps[-1] > self.gaps[-steps] / 2

    @property
    def ahead(self) -> float:
        """The work still to do, over that done, if the gap goes on falling as it has."""
        first = next((gap for gap in self.gaps if gap < np.inf), 1.0)
        last = self.gaps[-1]
        done = np.log(max(first / (last or 1), 2))
        return min(np.log(max(last, 2)) / done, FARTHEST_AHEAD)


class Descent:
    """One run of the method.

    Attributes:
        gain: What the last step was expected to gain.
        is_precise: Whether the gradient is taken in double precision.
        tries: The Newton steps since the multipliers were last changed.
        shortest: The least length that a line search has left of a step.
    """

    def __init__(self, task: Task) -> None:
        program = task.program
        theta = task.start.theta.copy() if task.start else np.zeros(program.shape)
        theta[: program.width] = program.penalty.clip(theta[: program.width])
        scores = program.scores(theta)
        self.task = task
        self.program = program
        self.smoothing = _smoothing_of(task, scores)
        self.objective = objective_of(program, self.smoothing)
        self.place = self.objective.at(theta, scores)
        self.progress = Progress()
        self.gain = np.inf
        self.is_precise = False
        self.tries = -SPARE_TRIES
        self.shortest = 1.0
        self.newton = Newton(program, self.objective.orthant, self.smoothing.kinked)
        if task.start and (kept := task.start.kept):
            if kept.newton is not None:
                self.newton.inherit(kept.newton)
            kept.newton = self.newton

    def answers(self) -> Iterator[Candidate]:
        log = self.task.log
        offers = 0
        has_projected = False
        for _ in range(STEPS):
            estimate = self._estimate()
            goal = FIRST_AIM * self.task.tol / 4**offers * abs(estimate.value) + self.program.negligible / 2
            if estimate.gap <= goal or log.spent or (self._has_settled(estimate, goal) and not has_projected):
                # Projecting the duals takes the Gram matrix that this method avoids, so it is the last resort.
                has_projected = estimate.needs_projection or estimate.gap > goal
                log.projects = has_projected
                yield self.objective.candidate(self.place, estimate.standing)
                offers += 1
                if offers == OFFERS or log.spent:
                    raise SolverError(f"{offers} answers were not certified")
                self._shed_rounding()
                estimate = self._estimate()
            self.progress.add(estimate.gap / goal)
            if not np.isfinite(estimate.value) or self._is_hopeless():
                break
            self._step(estimate, goal)
            log.tick()
        raise SolverError(f"its progress was poor after {len(self.progress.gaps)} steps")

    def _has_settled(self, estimate: Estimate, goal: float) -> bool:
        """A penalty that is next to nothing cannot pay for the last digits of the gradient."""
        return estimate.outer_gap + self.gain / SETTLED <= goal and self.progress.has_stalled(SETTLING)

    def _is_hopeless(self) -> bool:
        if self.newton.damping.is_stuck or self.smoothing.is_at_a_kink(self.place.rows):
            return True
        work, budget = self.newton.upkeep.work, self.task.budget
        if self.progress.has_stalled(STALLED):
            # A stall may pass, which is worth waiting for if the next method is dear.
            return budget == np.inf or work > budget / 2
        return work > budget / 2 and self.progress.ahead * work > budget

    def _shed_rounding(self) -> None:
        """The scores have gathered the rounding of single precision."""
        theta = self.place.theta
        self.place = self.objective.at(theta, self.program.scores(theta))
        self.is_precise = True

    def _estimate(self) -> Estimate:
        """Take the gradient at the present place, and see what it proves."""
        rows = self.place.rows
        if self.is_precise:
            pull = self.program.design.gradient(rows.duals)
        else:
            pull = self.newton.whole.gradient(single(rows.duals)).astype(float)
        standing = self.objective.stand_at(self.place, pull)
        row_gap = self.smoothing.gap(rows)
        value = rows.bound + row_gap + standing.orthant.value
        own_gap = self._gap_of_gradient(standing, abs(value) + 1e-300)
        needs_projection = own_gap == np.inf
        return Estimate(
            standing=standing,
            value=value,
            outer_gap=row_gap + sum(term.gap for term in self.place.terms),
            own_gap=self.gain if needs_projection else own_gap,  # a projection costs about one more step's gain
            needs_projection=needs_projection,
        )

    def _gap_of_gradient(self, standing: Standing, size: float) -> float:
        """With the penalty to hold the gradient, or a ball that moves the rows, whichever does it for less."""
        orthant, shape = standing.orthant, self.program.penalty.shape
        diagonals = [np.reshape(term.diagonal, shape) for term in standing.terms if np.ndim(term.diagonal)]
        by_penalty = orthant.gap(size, self.smoothing.kinked, firmness=sum(map(orthant.padded, diagonals)))
        return min(by_penalty, self.smoothing.absorbed(self.place.rows, orthant, size))

    def _step(self, estimate: Estimate, goal: float) -> None:
        size = abs(estimate.value)
        direction, expected, is_pooled = self._direction(self._accuracy(estimate, goal))
        length = 0.0
        if direction.slope < 0:
            length, self.place = Line(self.objective, self.place, direction).search(size)
        if abs(expected) > np.finfo(float).eps / 2 * size:
            self.newton.damping.adapt(-length * direction.slope / 2, expected)
        self.gain = min(expected, abs(direction.slope))
        if self.gain < (SINGLE_SPARSE if self.newton.whole.table.is_sparse else SINGLE_DENSE) * size:
            self.is_precise = True
        self.tries += 1
        self.shortest = min(self.shortest, length)

        left = LEFT * self.gain if abs(length - 1) < WHOLE else self.gain
        solved = SOLVED_IN_GROUPS if is_pooled and self.shortest > SHORT else SOLVED
        if left < solved * self.place.cost + 1e-6 * goal:
            self._renew(estimate, goal)

    def _accuracy(self, estimate: Estimate, goal: float) -> float:
        """The share of the residual's square to leave: less near the end, but no less than will reach the goal."""
        rough = ROUGH_WITH_KINKS if self.smoothing.kinked else ROUGH
        if estimate.outer_gap > goal or not estimate.own_gap < np.inf:
            return rough
        needed = min(goal / (estimate.own_gap + 1e-300), 1) / 10
        if not self.program.penalty.curved:  # the gap then follows the residual, and not its square
            needed **= 2
        superlinear = (estimate.own_gap / abs(estimate.value)) ** 0.5
        return max(min(rough, superlinear), needed, FINEST)

    def _direction(self, accuracy: float) -> tuple[Direction, float, bool]:
        """Newton's direction, its expected gain, and whether its equations took the groups exactly."""
        orthant = self.objective.orthant
        free = orthant.admitted()
        matrices = self.newton.matrices(self.place.rows, free)
        system = System(self.newton, matrices, self.objective.terms_at(self.place), accuracy, self.progress.ahead)
        step = orthant.step(system.solve, free)
        slope, expected = self._slope(step), system.gain
        if self.program.penalty.constraints:
            bound_step = self._constrained(system, step, free)
            if (bound_slope := self._slope(bound_step)) < 0:
                step = bound_step
                slope = bound_slope
                expected = -slope / 2
        return Direction(step, system.scores(step), slope), expected, matrices.hessian.is_pooled

    def _slope(self, step: Floats) -> float:
        orthant = self.objective.orthant
        _, own = orthant.along(step)(0.0)
        return float(np.vdot(orthant.pull, step)) + (own + self.place.rows.price * orthant.kinked_rise(step))

    def _constrained(self, system: System, step: Floats, free: Mask) -> Floats:
        """The step once more with the limits that bind at its end, until those stay the same.

        Otherwise the line search would stop at the first that a step meets, and a chain of them would take hundreds.
        """
        orthant, width = self.objective.orthant, self.program.width
        limits = {at: each for at, each in enumerate(self.objective.augmented) if isinstance(each, Limits)}
        here = self.objective.terms_at(self.place)
        terms = here
        coef = self.place.theta[:width].ravel()
        fewest = np.inf
        for _ in range(BINDINGS):
            move = step[:width].ravel()
            ahead = {at: each.ahead(coef + move, terms[at]) for at, each in limits.items()}
            changes = sum(limits[at].changes(term, terms[at]) for at, term in ahead.items())
            # Choices that stop closing in may go round in a circle, so from then on none lets a constraint go.
            # A chain cannot be left so, since its links give way one after another.
            fewest = changes if changes < fewest else 0
            if changes and not fewest and not is_chained(self.program):
                ahead = {at: each.holding(coef + move, terms[at]) for at, each in limits.items()}
                changes = sum(limits[at].changes(term, terms[at]) for at, term in ahead.items())
            if not changes:
                break
            terms = [ahead.get(at, term) for at, term in enumerate(terms)]
            # Each of those quadratics is followed back to the step's start.
            change = sum(term.gradient - term.times(move) - here[at].gradient for at, term in ahead.items())
            system.revise(orthant.gradient + orthant.padded(np.reshape(change, orthant.penalty.shape)), terms)
            step = orthant.step(system.solve, free, step)
        return step

    def _renew(self, estimate: Estimate, goal: float) -> None:
        """Adopt the present multipliers, unless the last ones are already good enough."""
        place = self.place
        if self.smoothing.gap(place.rows) + sum(term.gap for term in place.terms) < goal / 3:
            return
        self.smoothing.adopt(place.rows, goal, abs(estimate.value), self.tries)
        for each, term in zip(self.objective.augmented, place.terms, strict=True):
            each.adopt(term, max(goal, estimate.outer_gap) / 5)
        self.place = self.objective.at(place.theta, place.rows.scores)
        self.tries = 0


def _smoothing_of(task: Task, scores: Floats) -> Smoothing:
    """The kind that the task's ball needs."""
    ball = task.adversary.form
    if not isinstance(ball, Transport):
        return Smoothing(task, scores)
    return Flipping(task, scores) if ball.flips else Transporting(task, scores)
