"""Solve a tall program through a few of its rows.

Near the optimum most rows are settled: they stay on one piece of the loss and on one side of the floor, far below the
ceiling. Their sum is then a quadratic in theta, and only the rest need the interior-point method. Rough rounds get
near, by blurring the kinks into curvature. Exact rounds then keep the rows that are close to a kink.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from ..arrays import Floats, Indices, scale_rows, smallest
from ..balls.forms import Band
from ..matrix import Design, lengths
from .direct import Direct
from .interior import BOLD, iterate
from .point import Point, Quadratic
from .products import Products
from .scaling import Candidate, Scaled
from .start import least_squares
from .survey import Survey
from .trail import Start


def rounds(
    program: Scaled, band: Band, tol: float, start: Start | None, tick: Callable[[], object]
) -> Iterator[Candidate]:
    """Yield answers that are likely to be within `tol`. Stop when too many rows stay unsettled for this to pay."""
    count = len(program.y)
    if count < 30 * program.size + 1500:
        return
    screen = Screen(program, band, start or _first_guess(program, band, tick), tick)
    if not screen.approach():
        return
    caution, working = 1, screen.contenders
    for attempt in range(12):
        size, working = len(working), _union(working, screen.unsettled(caution))
        if len(working) > count / 3 or (caution >= 9 and len(working) == size):
            return
        before = screen.survey
        candidate, after = screen.exact_round(working, tol)
        if after.row_gap(candidate) <= 0.8 * tol * after.value + program.negligible / 2:
            del after  # the judge can use the memory, and seldom asks for more
            yield candidate
            after = screen.look(candidate.theta)
        crossed = np.flatnonzero(lengths(after.scores - before.scores) > before.distances)
        if screen.move(after) and len(crossed) <= 2 * len(working):
            working = _union(working, crossed)
            caution *= 2 if attempt > 1 else 1
        else:
            caution *= 3


def _first_guess(program: Scaled, band: Band, tick: Callable[[], object]) -> Start:
    """The least-squares guess from a sample, or for a very tall program the rough optimum of a tenth of it."""
    count = len(program.y)
    very_tall = count >= 400 * program.size + 15_000
    if not very_tall and len(program.shape) == 2:
        return Start(np.zeros(program.shape), 1.0)
    size = count // 10 if very_tall else min(40 * program.size, count)
    sample = program.take(np.sort(np.random.default_rng(0).integers(count, size=size)))
    sample = replace(sample, shares=sample.shares / sample.shares.sum())
    if not very_tall:
        guess = least_squares(sample, band)
        return Start(guess.theta, 1.0 if guess.room is None else 0.5)
    screen = Screen(sample, band, _first_guess(sample, band, tick), tick)
    screen.approach()
    return Start(screen.survey.theta)


def _union(some: Indices, others: Indices) -> Indices:
    """`np.union1d`, whose hashing is several times slower on thousands of rows."""
    both = np.sort(np.concatenate([some, others]))
    return both[np.diff(both, prepend=-1) > 0]


class Screen:
    """The best point so far, and what is known about the rows there.

    Attributes:
        budget: How many rows near a kink an exact round may keep at first.
        stride: How far the average score moved in the last round, which bounds how far it has still to go.
        contenders: The rows that have, or may soon have, the largest loss.
        raised: The rows to which the last round added weight.
    """

    def __init__(self, program: Scaled, band: Band, start: Start, tick: Callable[[], object]) -> None:
        self.program, self.band, self.tick, self.leverage = program, band, tick, program.design.leverage
        self.budget = 14 * program.size + len(program.y) // 50
        self.sample = slice(None, None, max(len(program.y) // (50 * program.size + self.budget), 1))
        self.known = start.weights
        self.products = start.products or Products(program.design)
        scores = self.products.scores(start.theta) if start.scores is None else start.scores
        self.survey, self.stride = Survey(program, band, start.theta, scores), start.doubt
        self.contenders = self.raised = self._highest(self.survey)

    def approach(self) -> bool:
        """Take rough rounds until a step is about as short as the reach of the rows that an exact round keeps.

        Return False if that does not happen, as when a quarter of the rows are tied at a kink.
        """
        damping = 0.002
        for _ in range(16):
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
            point, _ = self._solve(self.contenders, max(self.band.mass, 0.1) * hessian, 1e-9, slop=0.15)
            proposed = self.look(point.theta)
            self.move(proposed)
            damping = max(damping / 3, 0.001) if self.survey is proposed else 5 * damping
        return False

    def unsettled(self, caution: int) -> Indices:
        """The contenders, and the rows nearest to a kink or the floor."""
        reach = self.survey.distances / self.leverage
        # Without curvature, only kinks hold theta in place.
        least = 6 * self.program.size if self.survey.curvatures is None else self.program.size
        count = min(max(int(np.count_nonzero(reach < 4 * self.stride)), least), self.budget)
        count = min(caution * count, len(reach) - 1)
        nearest = smallest(reach, count)
        return np.concatenate([nearest[reach[nearest] < np.inf], self.contenders])

    def exact_round(self, working: Indices, tol: float) -> tuple[Candidate, Survey]:
        """The optimum if no row outside `working` changes its ways, and what the rows really do there."""
        weights = self.survey.kept.copy()
        weights[working] = 0
        # The small multiple of the identity keeps the program bounded when the working rows do not.
        hessian = 1e-7 * self.survey.value * np.eye(self.program.size)
        if rows := self.survey.hessian(weights):
            # An error in a row's curvature costs its square times the square of the row's move.
            rows, gram = self.products.gram(rows, min(3 * tol**0.5 / (self.stride + 1e-100), 0.3))
            hessian += gram
        point, duals = self._solve(working, hessian, tol / 2, slop=0.0)
        after = self.look(point.theta)
        duals = duals + (rows.times(after.scores - self.survey.scores) if rows else 0)  # `products` keeps the old ones
        weights[working], duals[working] = point.weights, point.duals
        return Candidate(point.theta, weights, duals), after

    def move(self, survey: Survey) -> bool:
        """Go to a new point, or part of the way if only that is better than here. Return whether anything was."""
        here = self.survey
        step, change = survey.theta - here.theta, survey.scores - here.scores
        self.stride = float(np.mean(lengths(change[self.sample]) / self.leverage[self.sample]))
        self.contenders = _union(self._highest(survey), self.raised)
        for part in 0.4, 0.1, 0.01:
            if survey.value <= here.value:
                break
            survey = Survey(self.program, self.band, here.theta + part * step, here.scores + part * change)
        self.survey = survey if survey.value <= here.value else here
        return self.survey is survey

    def look(self, theta: Floats) -> Survey:
        """What the rows do at theta."""
        return Survey(self.program, self.band, theta, self.products.scores(theta))

    @cached_property
    def _sampled(self) -> Design:
        return self.program.design.take(self.sample)

    def _solve(self, working: Indices, hessian: Floats, tol: float, slop: float) -> tuple[Point, Floats]:
        """Solve on the working rows, with the others as a quadratic. Also return the others' duals.

        The solve stops at a gap of `tol` times the objective plus `slop` times what it has gained.
        """
        survey, band, program = self.survey, self.band, self.program.take(working)
        prices, kept = band.mass * program.shares, survey.kept.copy()
        dropped = float((prices - kept[working]).sum())
        band = replace(band, dropped=min(dropped, (1 - 1e-6) * float(prices.sum())) if dropped > 1e-15 else 0.0)
        kept[working] = 0
        duals = scale_rows(survey.slopes, kept)
        gradient = self.products.gradient(duals).ravel()
        others = Quadratic(survey.theta.ravel(), float(kept @ survey.losses), gradient, hessian)

        known = None if self.known is None or slop else self.known[working]
        room = (
            (0.8 if known is None or survey.curvatures is None else 0.3)
            * max(self.stride, 1e-4)
            * float(lengths(survey.slopes[working]).mean())
        )
        point = Point(program, band, Direct, survey.theta, room, known, others)
        for gap in islice(iterate(point, BOLD, tol), 60):
            self.tick()
            if np.abs(point.theta - survey.theta).max() > 100 * max(self.stride, 0.1):
                break  # too few rows to hold it
            gained = max(survey.value - float(point.value), 0.0)
            if not gap > program.negligible / 10 + tol * survey.value + slop * gained:
                break
        if not np.isfinite(point.theta).all():
            raise np.linalg.LinAlgError("the working rows' program diverged")
        self.raised = working[point.weights > prices + 0.01 * band.raised / program.size]
        return point, duals

    def _highest(self, survey: Survey) -> Indices:
        count = 3 * self.program.size // 2 + 10
        soon = survey.losses + min(self.stride, 0.3) * lengths(survey.slopes) * self.leverage
        return smallest(-soon, count)
