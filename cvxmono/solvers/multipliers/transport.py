"""A Wasserstein ball in the method of multipliers: the mean loss, and a price on a norm N of the coefficients.

The price is fixed while labels stay, and follows the error for the squared loss. Where targets can move, the adversary
shares its radius between N and them, and pays for any change of those shares as it does for a change of weights.
"""

import math
from typing import cast

import numpy as np

from ...data.tables.arrays import Floats
from ...program.balls.wasserstein import DUAL_NORMS, Transport
from ..adversaries.base import NO_ROWS, Response
from ..orthant import Orthant
from ..scaling import Candidate
from ..task import Task
from .smoothing import EASY, HARD, Losses, Parts, Smoothed, Smoothing
from .terms import Augmented, AugmentedNorm, Smooth, WalledNorm

SPENDING_STEP = 100  # times the step of a ceiling, for the radius's share: there is one such multiplier, so few kinks
EASY_FOR_A_NORM = 2  # Newton steps in a round, up to which the step of a Euclidean norm may grow
EXACT_FIT = 1e-6  # of the worst case: a mean squared error below this is on its way to zero
SHORTENED = 3  # times, the step of the largest norm after a hard round


class Transporting(Smoothing):
    """The rows keep their classes. `memory` is the part of the radius that goes to N."""

    def __init__(self, task: Task, scores: Floats) -> None:
        super().__init__(task, scores)
        self.ball = ball = cast(Transport, task.program.ball)
        self.memory = ball.radius
        self.norm: Augmented
        if ball.norm == np.inf:
            self.norm = WalledNorm(ball.scale)
            self.kinks = ball.scale
        else:
            self.norm = AugmentedNorm(ball.scale, DUAL_NORMS[ball.norm])

    def at(self, scores: Floats, coef: Floats) -> Smoothed:
        losses, norm = self.losses_at(scores), self.norm.at(coef)
        if self.ball.loss.quadratic:
            return self._squared(scores, losses, norm)
        return self._steep(scores, losses, norm)

    def gaps(self, rows: Smoothed) -> Parts:
        """Here the floor is that of the flips, and the ceiling stands for all that concerns N."""
        assert rows.norm
        ball, losses = self.ball, rows.losses
        of_norm = rows.price * rows.norm.gap
        if ball.loss.quadratic:  # the weights were set for the smooth norm
            of_norm += (ball.radius * rows.norm.cost) ** 2
        if ball.floor:
            lead = true_size(rows.norm) - ball.floor
            of_norm += ball.radius * ball.steepness * max(lead, 0) - rows.price * lead
        of_kinks = float(self.program.shares @ (losses.true - losses.mixed)) if self.kinked else 0.0
        return Parts(kinks=max(of_kinks, 0), floor=0.0, ceiling=max(of_norm, 0))

    def adopt(self, rows: Smoothed, goal: float, level: float, tries: int) -> None:
        assert rows.norm
        super().adopt(rows, goal, level, tries)
        price = rows.price + 1e-300
        if self.ball.norm != 1:
            self.norm.adopt(rows.norm, goal / 10 / price if tries <= EASY_FOR_A_NORM else np.inf)
            return
        # The largest entry has kinks everywhere, so a longer step is worth it only if that holds the gap open.
        enough = max(goal / 10, sum(self.last_gaps) / 2) / price
        self.norm.adopt(rows.norm, enough if tries <= EASY else np.inf)
        if tries > HARD:
            self.norm.step /= SHORTENED

    def is_at_a_kink(self, rows: Smoothed) -> bool:
        """The root of the mean squared error has one where the rows are fitted exactly, as wide ones can be."""
        if not self.ball.loss.quadratic:
            return False
        return bool(self.program.shares @ rows.losses.true < EXACT_FIT * rows.response.value)

    def absorbed(self, rows: Smoothed, orthant: Orthant, value: float) -> float:
        """The shift takes the miss, and then all duals shrink until it is within the radius."""
        if not rows.price:
            return np.inf
        miss, intercept_miss = np.split(orthant.gradient * orthant.free, [orthant.width])
        coef = orthant.theta[: orthant.width]
        loose = float(np.abs(intercept_miss).sum())
        over = max(self.ball.spent(self.shift(rows, orthant) - miss) / rows.price - 1, 0) + loose / value
        # What the lower bound loses for each part by which the duals shrink.
        if self.ball.loss.quadratic:
            worth = 2 * value
        elif self.kinked:
            worth = value
        else:
            worth = rows.price * self.ball.size(coef) + over * value
        gap = over * (worth + 2 * orthant.value) + abs(float(miss @ coef))
        return gap + loose if self.kinked else gap

    def candidate(self, rows: Smoothed, orthant: Orthant) -> Candidate:
        return Candidate(orthant.theta, self.program.shares, rows.duals, shift=self.shift(rows, orthant))

    def shift(self, rows: Smoothed, orthant: Orthant) -> Floats:
        """The ball's u. At a kink of N, it holds as much of the pull as it can."""
        assert rows.norm
        shift = rows.price * rows.norm.gradient
        if self.kinks is None:
            return shift
        most = rows.price * self.kinks
        held = np.clip(-orthant.pull[: orthant.width], -most, most)
        return np.where(orthant.theta[: orthant.width] != 0, shift, held)

    def _squared(self, scores: Floats, losses: Losses, norm: Smooth) -> Smoothed:
        """`(error + radius N)^2`. The Hessian leaves out how the two weights follow the error."""
        radius, shares = self.ball.radius, self.program.shares
        error = math.sqrt(float(shares @ losses.smooth)) + 1e-100
        root = error + radius * norm.value
        price = 2 * radius * root
        response = Response(
            value=root**2,
            weights=shares * (root / error),
            rows=NO_ROWS,
            sensitivity=np.empty(0),
            couplings=np.empty((0, 0)),
        )
        return Smoothed(scores, losses, response, bound=root**2 + price * norm.cost, price=price, norm=norm)

    def _steep(self, scores: Floats, losses: Losses, norm: Smooth) -> Smoothed:
        """For a loss of bounded slope, where a unit of radius earns L N on the columns and L floor on the targets."""
        ball, shares = self.ball, self.program.shares
        step = SPENDING_STEP * self.steps.ceiling * ball.radius**2 / self.level
        lead = ball.steepness * (norm.value - ball.floor)
        spent = min(max(self.memory + step * lead, 0), ball.radius) if ball.floor else ball.radius
        earned = ball.radius * ball.steepness * ball.floor + spent * lead
        is_shared = 0 < spent < ball.radius
        response = Response(
            value=float(shares @ losses.smooth) + earned - (spent - self.memory) ** 2 / (2 * step),
            weights=shares,
            rows=NO_ROWS,
            sensitivity=np.array([step * ball.steepness**2 if is_shared else 0.0]),
            couplings=np.empty((0, 1)),
            memory=spent,
            bridged=True,
        )
        price = ball.steepness * spent
        bound = float(shares @ losses.mixed) + earned + price * norm.cost
        return Smoothed(scores, losses, response, bound=bound, price=price, norm=norm)


def true_size(norm: Smooth) -> float:
    """N, from its smooth stand-in."""
    return norm.value + norm.cost + norm.gap
