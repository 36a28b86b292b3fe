"""Solve a tall program through a few of its rows.

Near the optimum most rows are settled: they stay on one piece of the loss and on one side of the floor, far below the
ceiling. Their sum is then a quadratic in theta, and only the rest need the interior-point method. Rough rounds get
near, by blurring the kinks into curvature. Exact rounds then keep the rows that are close to a kink.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.linalg import solve_triangular

from ..arrays import Floats, Indices
from ..balls.forms import Band
from .direct import Direct
from .interior import BOLD, iterate
from .point import Point, Quadratic
from .scaling import Candidate, Scaled
from .survey import Survey

K = dict(win=1.5, few=6, log=0, near=8, frac=50, top=2, room=1.0, xroom=0.5, switch=1.5, sample=60, loose=0.15)


def rounds(
    program: Scaled, band: Band, tol: float, start: Floats | None, tick: Callable[[], object]
) -> Iterator[Candidate]:
    """Yield answers that are likely to be within `tol`. Stop when too many rows stay unsettled for this to pay."""
    count, size = len(program.y), int(np.prod(program.shape))
    if count < 40 * size + 2000:
        return
    screen = Screen(program, band, _first_guess(program, band, tick) if start is None else start, tick)
    screen.approach()
    wanted, working = 1, screen.contenders
    for _ in range(12):
        working = np.union1d(working, screen.unsettled(wanted))
        if len(working) > count / 3:
            return
        candidate, before = screen.exact_round(working, tol), screen.survey
        after = screen.look(candidate.theta)
        gap = _row_gap(after, candidate)
        if K["log"]:
            print(
                "exact",
                len(working),
                f"gap {gap / after.value:.1e} val {after.value:.8f} from {before.value:.8f} stride {screen.stride:.3g}",
            )
        if gap <= tol / 2 * after.value:
            yield candidate
        crossed = np.flatnonzero(_lengths(after.scores - before.scores) > before.distances)
        if screen.move(after) and len(crossed) <= 2 * len(working):
            working = np.union1d(working, crossed)
        else:
            wanted *= 3


def _first_guess(program: Scaled, band: Band, tick: Callable[[], object]) -> Floats:
    """Zero, or for a very tall program the rough optimum of a sample of it."""
    count = len(program.y)
    if count < 600 * np.prod(program.shape) + 20_000:
        return np.zeros(program.shape)
    sample = program.take(np.sort(np.random.default_rng(0).integers(count, size=count // 10)))
    sample = replace(sample, shares=sample.shares / sample.shares.sum())
    screen = Screen(sample, band, _first_guess(sample, band, tick), tick)
    screen.approach()
    return screen.survey.theta


class Screen:
    """The best point so far, and what is known about the rows there.

    Attributes:
        leverage: How far each row's score moves, compared with the average row's.
        stride: How far the average score moved in the last round.
        contenders: The rows that have had, or may soon have, the largest loss.
    """

    def __init__(self, program: Scaled, band: Band, theta: Floats, tick: Callable[[], object]) -> None:
        self.program, self.band, self.tick = program, band, tick
        self.near = K["near"] * theta.size + len(program.y) // K["frac"]
        self.survey, self.stride = self.look(theta), 1.0 if not theta.any() else 0.2
        self.sample = slice(None, None, max(len(program.y) // (K["sample"] * theta.size + self.near), 1))
        self.design = program.design.take(self.sample)
        self.leverage = self._leverage()
        self.contenders = self._highest(self.survey)

    def look(self, theta: Floats) -> Survey:
        return Survey(self.program, self.band, theta, self.program.design.scores(theta))

    def approach(self) -> None:
        """Take rough rounds until a step is shorter than the band of rows that an exact round keeps."""
        for _ in range(12):
            survey = self.survey
            reach = survey.distances[self.sample] / self.leverage[self.sample]
            nearest = np.array([self.near / len(self.leverage), 0.25]) * len(reach)
            narrow, wide = np.partition(reach, nearest.astype(int))[nearest.astype(int)]
            window = min(max(1.01 * wide, 1e-6), 1.5) if wide < np.inf else 0.1
            hessian = survey.blurred_hessian(self.sample, window * self.leverage[self.sample]).gram(self.design)
            self.damping = 0.002 * hessian.trace() / len(hessian) * np.eye(len(hessian))
            point, _ = self._solve(
                self.contenders, max(self.band.mass, 0.1) * hessian + self.damping, 1e-9, K["loose"], K["room"]
            )
            moved = self.move(self.look(point.theta))
            if K["log"]:
                print(
                    "rough",
                    len(self.leverage),
                    len(self.contenders),
                    f"val {self.survey.value:.8f} stride {self.stride:.3g} narrow {narrow:.3g} wide {wide:.3g}",
                    moved,
                )
            if not moved or self.stride <= K["switch"] * min(narrow, 0.1):
                return

    def unsettled(self, caution: int) -> Indices:
        """The contenders, and the rows nearest to a kink or the floor."""
        reach = self.survey.distances / self.leverage
        count = int(
            np.clip(np.count_nonzero(reach < K["win"] * self.stride), K["few"] * self.survey.theta.size, self.near)
        )
        count = min(caution * count, len(reach) - 1)
        nearest = np.argpartition(reach, count)[:count]
        return np.concatenate([nearest[reach[nearest] < np.inf], self.contenders])

    def exact_round(self, working: Indices, tol: float) -> Candidate:
        """The optimum if no row outside `working` changes its ways."""
        survey, design = self.survey, self.program.design
        settled = survey.kept.copy()
        settled[working] = 0
        rows = survey.hessian(settled)
        hessian = 1e-4 * self.damping + (rows.gram(design) if rows else 0)
        point, duals = self._solve(working, hessian, tol / 4, 0.0, K["xroom"])
        if rows:
            duals += rows.times(design.scores(point.theta - survey.theta))
        settled[working], duals[working] = point.weights, point.duals
        return Candidate(point.theta, settled, duals)

    def move(self, survey: Survey) -> bool:
        """Go to a new point, or part of the way if that is better than here. Return whether anything was."""
        here, change = self.survey, survey.scores - self.survey.scores
        self.stride = float(np.mean(_lengths(change[self.sample]) / self.leverage[self.sample]))
        self.contenders = np.union1d(self._highest(survey), self.strained)
        step = survey.theta - here.theta
        for part in 0.4, 0.1, 0.01:
            if survey.value <= here.value:
                break
            survey = Survey(self.program, self.band, here.theta + part * step, here.scores + part * change)
        self.survey = survey if survey.value <= here.value else here
        return self.survey is survey

    def _solve(self, working: Indices, hessian: Floats, tol: float, loose: float, room: float) -> tuple[Point, Floats]:
        """Solve on the working rows, with the others as a quadratic. Also return the others' duals."""
        survey, program = self.survey, self.program.take(working)
        kept = survey.kept.copy()
        dropped = float((self.band.mass * program.shares - kept[working]).sum())
        dropped = min(dropped, (1 - 1e-6) * self.band.mass * program.shares.sum()) if dropped > 1e-15 else 0.0
        kept[working] = 0
        duals = (kept * survey.slopes.T).T
        gradient = self.program.design.gradient(duals).ravel()
        bulk = Quadratic(survey.theta.ravel(), float(kept @ survey.losses), gradient, hessian)
        room *= max(self.stride, 1e-4) * float(survey.steepness[working].mean())
        point = Point(program, replace(self.band, dropped=dropped), survey.theta, Direct, room, bulk)
        for n, gap in enumerate(islice(iterate(point, BOLD), 60)):
            self.tick()
            if not gap > tol * survey.value + loose * max(survey.value - point.value, 0):
                break
        if K["log"]:
            print("   its", n + 1, end=" ")
        if not np.isfinite(point.theta).all():
            raise np.linalg.LinAlgError("the working rows' program diverged")
        self.strained = working[
            point.weights > self.band.mass * program.shares + 0.01 * self.band.raised / len(gradient)
        ]
        return point, duals

    def _highest(self, survey: Survey) -> Indices:
        count = K["top"] * survey.theta.size + 10
        return np.argpartition(survey.losses + min(self.stride, 0.3) * survey.steepness * self.leverage, -count)[
            -count:
        ]

    def _leverage(self) -> Floats:
        """The lengths of the whitened rows, estimated from a few random directions."""
        count, width = self.design.shape
        gram = self.design.gram(np.full(count, 1 / count)) + 1e-3 * np.eye(width)
        directions = np.random.default_rng(0).normal(size=(width, 6))
        lengths = _lengths(self.program.design.scores(solve_triangular(np.linalg.cholesky(gram).T, directions)))
        return np.maximum(lengths / lengths.mean(), 1e-3)


def _lengths(scores: Floats) -> Floats:
    return np.abs(scores) if scores.ndim == 1 else np.sqrt(np.einsum("ik,ik->i", scores, scores))


def _row_gap(survey: Survey, candidate: Candidate) -> float:
    """The part of the duality gap that comes from rows whose weights or slopes do not fit their scores."""
    program, (theta, weights, duals) = survey.program, candidate
    slopes = program.loss.clip(candidate.slopes, program.y)
    tangents = np.vdot((weights * slopes.T).T, survey.scores) - weights @ program.loss.conjugate(slopes, program.y)
    return survey.value - program.penalty.value(program.penalty.pull_in(theta[: program.width])) - float(tangents)
