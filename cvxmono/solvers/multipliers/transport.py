"""A Wasserstein ball in the method of multipliers: the mean loss, and a price on a norm N of the coefficients.

The price is fixed while labels stay, and follows the error for the squared loss. Otherwise the adversary shares its
radius between N and the targets, and pays for any change of those shares as it does for a change of weights.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from ...data.tables.arrays import Floats, Indices
from ...program.balls.wasserstein import DUAL_NORMS, Transport
from ..adversaries import Response
from ..adversaries.filling import cut_of, fill
from ..orthant import Orthant
from ..scaling import Candidate
from ..task import Task
from .smoothing import EASY, HARD, Losses, Smoothed, Smoothing
from .terms import AugmentedNorm, Smooth, WalledNorm

NO_ROWS: Indices = np.empty(0, np.intp)
FLIPS_STEP = 0.1  # of the first step of a floor, since a flip changes a row's slope by more


def smoothing_of(task: Task, scores: Floats) -> Smoothing:
    """The kind that the task's ball needs."""
    ball = task.adversary.form
    if not isinstance(ball, Transport):
        return Smoothing(task, scores)
    return (Flipping if ball.flips else Transporting)(task, scores)


class Transporting(Smoothing):
    """The rows keep their labels. `memory` is the part of the radius that goes to N."""

    def __init__(self, task: Task, scores: Floats) -> None:
        super().__init__(task, scores)
        self.ball = ball = cast(Transport, task.program.ball)
        self.norm = WalledNorm(ball.scale) if ball.norm == np.inf else AugmentedNorm(ball.scale, DUAL_NORMS[ball.norm])
        self.kinks = ball.scale if ball.norm == np.inf else None
        self.memory = ball.radius

    def at(self, scores: Floats, coef: Floats) -> Smoothed:
        ball, shares, norm = self.ball, self.program.shares, self.norm.at(coef)
        losses = self._losses(scores, self.program.y, self.mixture)
        mean, fixed = float(shares @ losses.smooth), (NO_ROWS, np.empty(0), np.empty((0, 0)))
        if ball.loss.quadratic:
            # The Hessian leaves out how the two weights follow the error, which the line search makes up for.
            error = math.sqrt(mean) + 1e-100
            root = error + ball.radius * norm.value
            price, response = 2 * ball.radius * root, Response(root**2, shares * (root / error), *fixed)
            return Smoothed(scores, losses, response, root**2 + price * norm.cost, price, norm)
        step = self.steps[2] * ball.radius**2 / self.level * 100
        lead = ball.steepness * (norm.value - ball.floor)
        spent = min(max(self.memory + step * lead, 0), ball.radius) if ball.floor else ball.radius
        rest = ball.radius * ball.steepness * ball.floor + spent * lead
        value, price = mean + rest - (spent - self.memory) ** 2 / (2 * step), ball.steepness * spent
        bridge = np.full(1, step * ball.steepness**2 * (0 < spent < ball.radius))
        response = Response(value, shares, NO_ROWS, bridge, np.empty((0, 1)), spent, bridged=True)
        bound = float(shares @ losses.mixed) + rest + price * norm.cost
        return Smoothed(scores, losses, response, bound, price, norm)

    def gaps(self, rows: Smoothed) -> Floats:
        """The kinks, the flips, and all that concerns N."""
        assert rows.norm
        shares, losses, ball = self.program.shares, rows.losses, self.ball
        size = rows.norm.value + rows.norm.cost + rows.norm.gap
        short = rows.price * rows.norm.gap
        if ball.loss.quadratic:  # the weights were set for the smooth norm
            short += (ball.radius * rows.norm.cost) ** 2
        if ball.floor:
            lead = size - ball.floor
            short += ball.radius * ball.steepness * max(lead, 0) - rows.price * lead
        return np.maximum([float(shares @ (losses.true - losses.mixed)) if self.kinked else 0.0, 0.0, short], 0)

    def adopt(self, rows: Smoothed, goal: float, level: float, tries: int) -> None:
        assert rows.norm
        super().adopt(rows, goal, level, tries)
        price = rows.price + 1e-300
        if self.ball.norm != 1:
            self.norm.adopt(rows.norm, goal / 10 / price if tries <= 2 else np.inf)
            return
        # The largest entry has kinks everywhere, so a longer step is worth it only if that holds the gap open.
        enough = max(goal / 10, self.last_gaps.sum() / 2) / price
        self.norm.adopt(rows.norm, enough if tries <= EASY else np.inf)
        if tries > HARD:
            self.norm.step /= 3

    def absorbed(self, rows: Smoothed, orthant: Orthant, value: float) -> float:
        """The shift takes the miss, and then all duals shrink until it is within the radius."""
        if not rows.price:
            return np.inf
        width, miss = orthant.width, orthant.gradient * orthant.free
        shift = self._shift(rows, orthant) - miss[:width]
        loose = float(np.abs(miss[width:]).sum())
        over = max(self.ball.spent(shift) / rows.price - 1, 0) + loose / value
        held = rows.price * self.ball.size(orthant.theta[:width])
        worth = 2 * value if self.ball.loss.quadratic else value if self.kinked else held + over * value
        return (
            over * (worth + 2 * orthant.value) + abs(float(miss[:width] @ orthant.theta[:width])) + self.kinked * loose
        )

    def candidate(self, rows: Smoothed, orthant: Orthant) -> Candidate:
        return Candidate(orthant.theta, self.program.shares, rows.duals, shift=self._shift(rows, orthant))

    def _shift(self, rows: Smoothed, orthant: Orthant) -> Floats:
        assert rows.norm
        if self.kinks is None:
            return rows.price * rows.norm.gradient
        width, most = orthant.width, rows.price * self.kinks
        return np.where(
            orthant.theta[:width], rows.price * rows.norm.gradient, np.clip(-orthant.pull[:width], -most, most)
        )


class Flips(NamedTuple):
    """The part of each row whose label is changed, the radius that is left for N, and both labels' losses."""

    parts: Floats
    spent: float
    own: Losses
    other: Losses


class Flipping(Transporting):
    """Labels can change. A unit of radius earns `L N` on the columns, or `gain / label_cost` on a row."""

    def __init__(self, task: Task, scores: Floats) -> None:
        super().__init__(task, scores)
        self.parts, self.spent, self.other_mixture = np.zeros(len(scores)), self.ball.radius, self.mixture
        if self.mixture is not None:
            self.other_mixture = np.full(self.mixture.shape, 1 / len(self.mixture))
        # About a row for each coefficient ties for the last flips. If that leaves each a small part, so is the step.
        flipped = len(scores) * self.ball.radius / self.ball.label_cost
        self.steps[1] *= FLIPS_STEP * min(flipped / task.program.size, 1)

    def at(self, scores: Floats, coef: Floats) -> Smoothed:
        ball, shares, y, norm = self.ball, self.program.shares, self.program.y, self.norm.at(coef)
        own, other = self._losses(scores, y, self.mixture), self._losses(scores, -y, self.other_mixture)
        step, norm_step = self.steps[1] / self.level, self.steps[1] / self.level * ball.radius * ball.label_cost
        parts, spent = self._shared_out(other.smooth - own.smooth, norm, step, norm_step)

        flipped = np.flatnonzero(parts)
        losses = _blended(own, other, parts, flipped)
        cost = shares @ (parts - self.parts) ** 2 / (2 * step) + (spent - self.spent) ** 2 / (2 * norm_step)
        price, moving = ball.steepness * spent, flipped[parts[flipped] < 1]
        # In units of N's slope, a row's gain rises by its change of slope over L times the label's cost.
        unit = ball.steepness * ball.label_cost
        sensitivity = np.append(step * unit**2 * shares[moving], norm_step * ball.steepness**2 * (spent > 0))
        response = Response(
            value=float(shares @ losses.smooth + price * norm.value - cost),
            weights=shares,
            rows=moving,
            sensitivity=sensitivity,
            couplings=sensitivity[None] / math.sqrt(sensitivity.sum() + 1e-300),
            memory=Flips(parts, spent, own, other),
            bridged=True,
        )
        bound = float(shares @ losses.mixed) + price * (norm.value + norm.cost)
        rises = (other.slopes[moving] - own.slopes[moving]) / unit
        return Smoothed(scores, losses, response, bound, price, norm, rises)

    def gaps(self, rows: Smoothed) -> Floats:
        assert rows.norm
        ball, shares, (_, _, own, other) = self.ball, self.program.shares, rows.response.memory
        size = rows.norm.value + rows.norm.cost + rows.norm.gap
        best = float(shares @ own.true) + ball.flipped(other.true - own.true, shares, ball.steepness * size)[0]
        gaps = super().gaps(rows)
        gaps[1] = max(best - rows.bound - gaps.sum(), 0)
        return gaps

    def adopt(self, rows: Smoothed, goal: float, level: float, tries: int) -> None:
        super().adopt(rows, goal, level, tries)
        self.parts, self.spent, _, other = self.memory
        self.other_mixture, self.memory = other.mixture, None

    def candidate(self, rows: Smoothed, orthant: Orthant) -> Candidate:
        parts, _, own, other = rows.response.memory
        weights = np.tile(self.program.shares, 2) * np.append(1 - parts, parts)
        duals = weights * np.append(own.slopes, other.slopes)
        return Candidate(orthant.theta, weights, duals, shift=self._shift(rows, orthant))

    def _shared_out(self, gains: Floats, norm: Smooth, step: float, norm_step: float) -> tuple[Floats, float]:
        """The parts and what is spent on N, at the level of gain at which they use up the radius."""
        ball, shares, cost = self.ball, self.program.shares, self.ball.label_cost
        keys, total = gains + self.parts / step, ball.radius / (cost * step)
        key, share = cost * (ball.steepness * norm.value + self.spent / norm_step), norm_step / (cost**2 * step)
        # Either side alone would set a lower cut, so only the rows above both of those can take part.
        rows = np.flatnonzero(keys > key - total / share)
        if len(rows) and (held := shares[rows].sum()) > total * step:
            expected = 3 * total * step / held * len(rows) + np.count_nonzero(self.parts)
            rows = rows[fill(keys[rows], shares[rows], total, 1 / step, expected).rows]
        caps = np.append(np.full(len(rows), 1 / step), 2 * total / share)
        cut = cut_of(np.append(keys[rows], key), np.append(shares[rows], share), total, caps)
        parts = np.zeros(len(keys))
        parts[rows] = np.clip(step * (keys[rows] - cut), 0, 1)
        return parts, max(ball.radius - cost * float(shares[rows] @ parts[rows]), 0) * (key > cut)


def _blended(own: Losses, other: Losses, parts: Floats, flipped: Indices) -> Losses:
    """The losses of rows that have these `parts` of the other label."""

    def blend(ours: Floats, theirs: Floats) -> Floats:
        both = ours.copy()
        both[flipped] += parts[flipped] * (theirs[flipped] - ours[flipped])
        return both

    true, has_kinks = blend(own.true, other.true), own.mixture is not None
    return Losses(
        true=true,
        mixed=blend(own.mixed, other.mixed) if has_kinks else true,
        smooth=blend(own.smooth, other.smooth) if has_kinks else true,
        slopes=blend(own.slopes, other.slopes),
        curvatures=blend(own.curvatures, other.curvatures),
        mixture=own.mixture,
    )
