"""Solve a tall program through a few of its rows.

Near the optimum most rows are settled: they stay on one piece of the loss and on one side of the floor, far below the
ceiling. Their sum is then a quadratic in theta, and only the rest need the interior-point method. Rough rounds get
near, by blurring the kinks into curvature. Exact rounds then keep the rows that are close to a kink.
A divergence ball has no floor or ceiling. It is smooth in the losses, and so adds only curvature.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...data.matrices.matrix import Design, lengths, union
from ...data.tables.arrays import Floats, Indices, scale_rows, smallest
from ...errors import SolverError
from .. import costs
from ..adversaries import Adversary
from ..interior.loop import BOLD, iterate
from ..interior.method import InteriorMethod, quickest_solver
from ..interior.point import Point
from ..interior.start import least_squares
from ..linear.direct import Direct
from ..log import Log
from ..scaling import Candidate, Scaled
from ..task import Task
from .gram import KeptGram
from .settled import Exact, Settled
from .starts import Start
from .survey import Survey, row_gap

ROWS = 30, 1500  # for each coefficient, and besides; with fewer, a third of the rows stay unsettled
WARM = 0.6  # of those rows are enough when the start is near


class ScreeningMethod:
    """For tall programs whose Newton matrix can be factorised, and whose adversary leaves most rows settled."""

    handicap = 0.0

    def accepts(self, task: Task) -> bool:
        needed = (ROWS[0] * task.program.size + ROWS[1]) * (WARM if task.start else 1)
        return len(task.program.y) >= needed * task.adversary.screening_cost and quickest_solver(task) is Direct

    def cost(self, task: Task) -> float:
        """A few passes and Gram matrices, and some twenty steps on the unsettled rows."""
        program, table = task.program, task.program.design.table
        classes = program.classes
        count = len(program.y)
        size = program.size
        rows = 4 * min(50 * size, count) + (20 * 8 * size if task.kinked else 20 * 2 * size + 2 * count)
        passes = 4 * (4 * costs.product(table, classes) + costs.SCORE * count * (20 + 15 * classes))
        steps = 2 * min(classes, 2) * costs.gram(table, rows, size) + 20 * (3 * costs.CALL + costs.cholesky(size))
        return min(1.4 * (passes + steps), InteriorMethod().cost(task) / 2)

    def candidates(self, task: Task) -> Iterator[Candidate]:
        return task.log.trying("screening", rounds(task.program, task.adversary, task.tol, task.start, task.log))


def rounds(program: Scaled, adversary: Adversary, tol: float, start: Start | None, log: Log) -> Iterator[Candidate]:
    """Yield answers that are likely to be within `tol`. Stop when too many rows stay unsettled for this to pay."""
    count = len(program.y)
    screen = Screen(program, adversary, start or _first_guess(program, adversary, log), log)
    if not screen.approach() and not log.spent:
        raise SolverError("the rough rounds did not settle, as when many rows tie at a kink")
    caution, active = 1, screen.contenders
    for attempt in range(12):
        if log.spent:
            survey = screen.survey
            weights = program.ball.reply(survey.losses, program.shares).weights
            yield Candidate(survey.theta, weights, scale_rows(survey.slopes, weights))
            return
        size, active = len(active), union(active, screen.unsettled(caution, tol))
        if len(active) > count / 3 or (caution >= 9 and len(active) == size):
            raise SolverError(f"{len(active):,} rows stayed unsettled")
        candidate, scores, value = screen.exact_round(active, tol)
        crossed = np.flatnonzero(lengths(scores - screen.survey.scores) > screen.survey.distances)
        screen.forget()
        # The gap is negative if the weights have left a curved ball, and a little of that can be repaired.
        allowed = tol * value + program.negligible / 2
        if -4 * allowed <= row_gap(program, candidate, scores) <= 0.8 * allowed:
            yield candidate
        theta = candidate.theta
        del candidate
        if screen.move(theta, scores) and len(crossed) <= 2 * len(active):
            active = union(active, crossed)
            caution *= 2 if attempt > 1 else 1
        else:
            caution *= 3


def _first_guess(program: Scaled, adversary: Adversary, log: Log) -> Start:
    """The least-squares guess from a sample, or for a very tall program the rough optimum of a tenth of it."""
    count = len(program.y)
    very_tall = count >= 400 * program.size + 15_000
    if not very_tall and len(program.shape) == 2:
        return Start(np.zeros(program.shape), 1.0)
    size = min(count // 10, program.design.table.few) if very_tall else min(40 * program.size, count)
    sample = program.take(np.sort(np.random.default_rng(0).integers(count, size=size)))
    sample = replace(sample, shares=sample.shares / sample.shares.sum())
    adversary = replace(adversary, shares=sample.shares)
    if not very_tall:
        guess = least_squares(sample, adversary)
        return Start(guess.theta, 1.0 if guess.room is None else 0.5)
    screen = Screen(sample, adversary, _first_guess(sample, adversary, log), log)
    screen.approach()
    return Start(screen.survey.theta)


class Place(NamedTuple):
    """What is kept of a survey while its vectors make room for those of the next, or of the judge."""

    theta: Floats
    scores: Floats
    value: float


class Screen:
    """The best point so far, and what is known about the rows there.

    Attributes:
        budget: How many rows near a kink an exact round may keep at first.
        stride: How far the average score moved in the last round, which bounds how far it has still to go.
        contenders: The rows that have, or may soon have, the largest loss.
        raised: The rows to which the last round added weight.
        known: The weights at the last radius of a path.
    """

    def __init__(self, program: Scaled, adversary: Adversary, start: Start, log: Log) -> None:
        self.program = program
        self.adversary = adversary
        self.log = log
        self.leverage = program.design.leverage
        self.budget = 14 * program.size + len(program.y) // 50
        self.sample = slice(None, None, max(len(program.y) // (50 * program.size + self.budget), 1))
        if program.penalty.value(start.theta[: program.width]) == np.inf:  # or no later point could beat its value
            start = start._replace(theta=program.within_limits(start.theta), scores=None)
        self.known = start.weights
        self.kept_gram = start.kept.gram if start.kept else KeptGram(program.design)
        scores = program.scores(start.theta) if start.scores is None else start.scores
        self.survey, self.stride = Survey(program, adversary, start.theta, scores), start.distance
        self.contenders = self.raised = self.survey.contenders(self.stride)

    @cached_property
    def survey(self) -> Survey:
        """The rows at the best point. It is made again only if no better point was found after `forget`."""
        return Survey(self.program, self.adversary, self.place.theta, self.place.scores)

    def forget(self) -> Place:
        """Free the survey."""
        if survey := vars(self).pop("survey", None):
            self.place = Place(survey.theta, survey.scores, survey.value)
        return self.place

    def approach(self) -> bool:
        """Take rough rounds until a step is about as short as the reach of the rows that an exact round keeps.

        Return False if that does not happen, as when a quarter of the rows are tied at a kink.
        """
        damping = 0.002
        for _ in range(16):
            if self.log.spent:
                break
            leverage = self.leverage[self.sample]
            ranks = [self.budget * len(leverage) // len(self.leverage), len(leverage) // 4]
            narrow, wide = np.partition(self.survey.distances[self.sample] / leverage, ranks)[ranks]
            if self.stride <= 1.5 * min(narrow, 0.1) or self.survey.value < self.program.negligible:
                return True
            if self.survey.curvatures is None and wide < 0.01 * (self.program.shares @ self.survey.losses):
                break
            window = min(max(1.01 * wide, 1e-6), 1.5) if wide < np.inf else 0.1
            hessian = self.survey.blurred_hessian(self.sample, window * leverage).gram(self._sampled)
            # The sample may miss a rare column altogether. Damping grows while the steps overshoot.
            hessian += damping * hessian.trace() / len(hessian) * np.eye(len(hessian))
            theta = self._solve(self.contenders, Settled(self.survey, self.contenders, hessian), 1e-9, slop=0.15).theta
            self.move(theta, self.program.scores(theta))
            damping = max(damping / 3, 0.001) if self.survey.theta is theta else 5 * damping
        return False

    def unsettled(self, caution: int, tol: float) -> Indices:
        """The contenders, and the rows nearest to a kink or the floor."""
        survey, stride = self.survey, self.stride
        reach = survey.distances / self.leverage
        # What the rows that cross could add to the gap falls about exponentially with the reach of those kept.
        close = np.flatnonzero(reach < stride)
        worth = stride * float(survey.weighing.shares[close] @ lengths(survey.slopes[close]))
        strides = np.log1p(worth / (tol * survey.value + self.program.negligible))
        least = self.program.size
        if survey.curvatures is None:  # then only kinks hold theta in place
            least, strides = 6 * least, max(strides, 4)
        count = min(max(int(np.count_nonzero(reach < strides * stride)), least), self.budget)
        nearest = smallest(reach, min(caution * count, len(reach) - 1))
        return np.concatenate([nearest[reach[nearest] < np.inf], self.contenders])

    def exact_round(self, active: Indices, tol: float) -> tuple[Candidate, Floats, float]:
        """The optimum if no row outside `active` changes its ways, with its scores and its value."""
        vars(self).pop("_sampled", None)  # which only the rough rounds use
        # An error in a row's curvature costs its square times the square of the row's move.
        slack = min(3 * tol**0.5 / (self.stride + 1e-100), 0.3)
        settled = Exact(self.survey, active, self.kept_gram, slack)
        point = self._solve(active, settled, tol / 2, slop=0.0)
        scores = self.program.scores(point.theta)
        candidate = settled.at(point.theta, scores)
        candidate.weights[active], candidate.duals[active] = point.weights, point.duals
        candidate = point.candidate._replace(weights=candidate.weights, duals=candidate.duals)
        return candidate, scores, min(float(point.value), self.survey.value)

    def move(self, theta: Floats, scores: Floats) -> bool:
        """Go to a new point, or part of the way if only that is better than here. Return whether anything was."""
        here, survey = self.forget(), Survey(self.program, self.adversary, theta, scores)
        step, change = theta - here.theta, scores[self.sample] - here.scores[self.sample]
        self.stride = float(np.mean(lengths(change) / self.leverage[self.sample]))
        self.contenders = union(survey.contenders(self.stride), self.raised)
        for part in 0.4, 0.1, 0.01:
            if survey.value <= here.value:
                break
            del survey
            between = here.scores + part * (scores - here.scores)
            survey = Survey(self.program, self.adversary, here.theta + part * step, between)
        if survey.value <= here.value:
            self.survey = survey
            del self.place
        return survey.value <= here.value

    @cached_property
    def _sampled(self) -> Design:
        return self.program.design.take(self.sample)

    def _solve(self, active: Indices, settled: Settled, tol: float, slop: float) -> Point:
        """Solve on the active rows, until the gap is `tol` times the objective plus `slop` times the gain."""
        survey = self.survey
        band = self.survey.weighing.band
        program = self.program.take(active)
        program = replace(program, shares=np.maximum(survey.weighing.shares[active], 1e-9 * program.shares))
        prices = band.mass * program.shares
        dropped = min(
            float((prices - survey.weighing.kept[active]).sum()), (1 - 1e-6) * float(prices.sum()), band.dropped
        )
        band = replace(band, dropped=dropped if dropped > 1e-15 else 0.0)

        known = None if self.known is None or slop else self.known[active]
        part = 0.8 if known is None or survey.curvatures is None else 0.3
        room = part * max(self.stride, 1e-4) * float(lengths(survey.slopes[active]).mean())
        point = Point(
            program=program,
            ball=self.adversary.active_block(band, program.shares),
            linear=Direct,
            theta=survey.theta,
            room=room,
            known=known,
            extra=settled.quadratic,
        )
        for gap in islice(iterate(point, BOLD, 0 if known is None else tol), 60):
            self.log.tick()
            if np.abs(point.theta - survey.theta).max() > 100 * max(self.stride, 0.1):
                break  # too few rows to hold it
            gained = max(survey.value - float(point.value), 0.0)
            if not gap > program.negligible / 10 + tol * survey.value + slop * gained or self.log.spent:
                break
        if not np.isfinite(point.theta).all():
            raise np.linalg.LinAlgError("the active rows' program diverged")
        self.raised = active[point.weights > prices + (0.01 * band.raised / program.size or np.inf)]
        return point
