"""A ball inside the interior-point method.

A ball has a few variables u that all rows share, and `sides` conditions on each row's level. `coupling` holds, for each
of u and each row, the c of the row's equations in `epigraph`; `corner` and `pulls` give u's own rows of the system.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats
from ...program.balls.base import Ball
from ...program.balls.forms import Band, Divergence, drop_smallest
from ..linear.system import Curvature
from ..scaling import Candidate, Scaled
from .epigraph import Epigraph
from .pairs import Pairs


class BallBlock:
    """A ball's part of the Newton system.

    Attributes:
        sides: How many conditions it puts on each level.
        prices: Each level's own cost in the objective.
        shapes: Those of its other pairs.
        idle: How many of the conditions are equalities, whose `ratio` and `pull` it fills in itself.
        leading: The shapes of pairs that come before the rows', because the idle ones are among them.
        limits: Its own blocks on the coefficients.
        cones: Its second-order cones, which take their steps with the pairs.
    """

    sides: int
    prices: Any
    shapes: tuple[tuple[int, ...], ...]
    idle: int
    coupling: Floats
    rows: Epigraph
    leading: tuple[tuple[int, ...], ...] = ()
    limits: Sequence[Any] = ()
    cones: Sequence[Any] = ()

    def sees(self, program: Scaled, theta: Floats) -> Scaled:
        """The program whose rows have levels, given the first point."""
        return program

    def begin(
        self, rows: Epigraph, blocks: list[Pairs], losses: Floats, room: float, known: Floats | None
    ) -> tuple[Floats, Floats]:
        """Start with `room` to spare, and return the first levels and q. `known` is q at an optimum nearby."""
        raise NotImplementedError

    def share(self, slack: Floats, weights: Floats) -> None:
        """Start the pairs of the rows' own pieces."""
        self.rows.begin(slack, weights)

    def measure(self, levels: Floats, weights: Floats) -> float:
        """Fill in the room, and return the ball's part of the objective."""
        raise NotImplementedError

    def curvature(self) -> Curvature:
        """Eliminate the levels, and return W."""
        return self.rows.eliminate()

    def across(self) -> Floats:
        """`slope c`: minus the derivative of the duals in u."""
        return self.rows.along(self.coupling)

    def cross(self) -> Floats | None:
        """The Hessian between u and the coefficients that does not pass through the rows."""
        return None

    def corner(self) -> Floats:
        """The Hessian in u."""
        raise NotImplementedError

    def pulls(self) -> Floats:
        """The gradient in u, if no level moved."""
        raise NotImplementedError

    def forces(self) -> tuple[Floats, Floats]:
        """The duals and the gradient in u, if neither theta nor u moved."""
        force, duals = self.pulls(), self.rows.pulls()
        return duals, force - self.coupling.dot(self.rows.slip)

    def lifts(self, shift: Floats, drift: Floats) -> Floats:
        """Fill in the moves that follow from a `shift` of the scores and a `drift` of u, and return the levels'."""
        lift = self.rows.follow(shift, drift.dot(self.coupling))
        self.follow(lift, drift)
        return lift

    def follow(self, lift: Floats, drift: Floats) -> None:
        """Fill in the moves of its own conditions."""
        raise NotImplementedError

    def advance(self, change: Floats, step: float) -> None:
        """Move u by `change`, which is this `step` along the last direction."""
        raise NotImplementedError

    def complete(self, candidate: Candidate) -> Candidate:
        """An answer with the ball's own multipliers in it."""
        return candidate

    def anticipate(self, trust: float) -> None:
        """Allow for the second-order terms of the last direction, which linear conditions do not have."""
        return

    def misfit(self, value: float) -> float:
        """The part of the duality gap that the pairs do not show."""
        return 0.0


class BandBlock(BallBlock):
    """The constraints `floor <= level <= ceiling`, whichever of the two the band has."""

    idle = 0
    shapes = ()

    def __init__(self, band: Band, shares: Floats) -> None:
        self.band = band
        self.shares = shares
        self.prices = band.mass * shares
        self.credits = np.array([mass for mass in (band.dropped, -band.raised) if mass])
        self.sides, self.ones = len(self.credits), np.ones(len(shares))

    def begin(
        self, rows: Epigraph, blocks: list[Pairs], losses: Floats, room: float, known: Floats | None
    ) -> tuple[Floats, Floats]:
        self.rows = rows
        self.pairs = rows.pairs[: self.sides]
        self.shared = np.empty(self.sides)
        self.coupling = self.pairs.ratio
        self.others = 1 - np.eye(self.sides, len(rows.slopes))
        # A side with little mass starts far out. The numbers, found by trial, keep it from blocking the early steps.
        band = self.band
        prices = self.prices
        levels = losses + room
        multipliers = self.pairs.multiplier
        if band.dropped:
            floor = drop_smallest(losses, prices, band.dropped)[1]
            if known is None:
                floor -= 0.6 * room * (prices.dot(self.ones) / (2 * band.dropped) - 1)
            self.shared[0] = floor
            levels = np.maximum(levels, floor + room)
            taken = prices * (levels - losses) / (2 * levels - losses - floor)
            multipliers[0] = taken * min(band.dropped / taken.dot(self.ones), 1)
        if band.raised:
            reach = room * min(band.raised / self.shares.dot(self.ones), 1) ** -0.6
            self.shared[-1] = ceiling = levels.max() + reach
            nearness = reach / (ceiling - levels)
            given = self.shares * nearness * nearness * nearness
            if known is not None and (raised := np.maximum(known - prices, 0)).any():
                given += raised * (9 * given.dot(self.ones) / raised.dot(self.ones))
            multipliers[-1] = given * (-band.raised / given.dot(self.ones))
        self.pairs.begin(levels - self.shared[:, None], multipliers)
        return levels, prices - multipliers.sum(axis=0)

    def measure(self, levels: Floats, weights: Floats) -> float:
        np.subtract(levels, self.shared[:, None], out=self.pairs.room)
        return self.prices.dot(levels) - self.credits.dot(self.shared)

    def corner(self) -> Floats:
        # diag(sum c) - sum c c' / R, with the diagonal added up from the other conditions so that nothing cancels.
        links = (self.pairs.ratio / self.rows.stiffness).dot(self.rows.pairs.ratio.T) * self.others
        corner = -links[:, : self.sides]
        corner.flat[:: self.sides + 1] = self.rows.total(links.T)
        return corner

    def pulls(self) -> Floats:
        return self.pairs.pull.dot(self.ones) - self.credits

    def follow(self, lift: Floats, drift: Floats) -> None:
        np.subtract(lift, drift[:, None], out=self.pairs.move)

    def advance(self, change: Floats, step: float) -> None:
        self.shared += change


class DivergenceBlock(BallBlock):
    """The conditions `level = centre + multiplier * f'(q / p)`, `sum q = 1` and `divergence(q) <= radius`.

    The first is an equality whose multiplier is -q.
    """

    sides = 1
    prices = 0.0
    shapes = ((1,),)

    def __init__(self, form: Divergence, shares: Floats, ball: Ball) -> None:
        self.form = form
        self.shares = shares
        self.ball = ball
        self.idle, self.basis = len(shares), np.ones((2, len(shares)))

    def begin(
        self, rows: Epigraph, blocks: list[Pairs], losses: Floats, room: float, known: Floats | None
    ) -> tuple[Floats, Floats]:
        self.rows = rows
        self.pairs = blocks.pop(0)
        radius = self.form.radius
        levels = losses + room
        self.stiffness, self.pull = rows.pairs.ratio[0], rows.pairs.pull[0]
        self.warm = known is not None
        # Near the optimum the best reply, pulled just inside the ball, is a better guess than q at another radius.
        if self.warm and 0 < (reply := self.ball.reply(losses, self.shares)).multiplier < np.inf:
            inside = min(room / reply.multiplier / radius, 0.5)
            weights = reply.weights + inside / 2 * (self.shares - reply.weights)
            offsets = reply.multiplier * self.form.generator(weights / self.shares)[1]
            self.centre = weights @ (levels - offsets)
            self.pairs.begin(inside * radius, reply.multiplier)
            return np.maximum(levels, self.centre + offsets), weights
        self.centre = self.shares @ levels
        spread = math.sqrt(self.shares @ (levels - self.centre) ** 2) + room
        self.pairs.begin(radius, spread * min(math.sqrt(radius), 1) / radius)
        return levels, self.shares

    def measure(self, levels: Floats, weights: Floats) -> float:
        terms, self.basis[1], bends = self.form.generator(weights / self.shares)
        self.weights = weights
        self.bends = bends / self.shares
        multiplier = self.pairs.multiplier[0]
        self.pairs.room[0] = self.form.radius - self.shares @ terms
        np.divide(1 / multiplier, self.bends, out=self.stiffness)
        self.coupling, self.miss = self.basis * self.stiffness, levels - self.centre - multiplier * self.basis[1]
        return float(weights @ levels)

    def corner(self) -> Floats:
        rows = self.rows
        corner = (self.coupling * (rows.own_total(rows.own.ratio) / rows.stiffness)).dot(self.basis.T)
        corner[1, 1] += 1 / self.pairs.ratio[0]
        return corner

    def pulls(self) -> Floats:
        pairs = self.pairs
        np.subtract(-self.weights, self.stiffness * self.miss, out=self.pull)
        force = np.array([1 - self.weights.sum(), (pairs.multiplier[0] - pairs.pull[0]) / pairs.ratio[0]])
        return force - self.coupling.dot(self.miss)

    def follow(self, lift: Floats, drift: Floats) -> None:
        pairs = self.pairs
        self.change, self.drift = self.stiffness * (self.miss + lift - drift.dot(self.basis)), drift
        pairs.move[0] = (pairs.pull[0] - pairs.multiplier[0] - drift[1]) / pairs.ratio[0]

    def advance(self, change: Floats, step: float) -> None:
        self.centre += change[0]

    def anticipate(self, trust: float) -> None:
        turn = self.bends * self.change
        self.pairs.miss[0] -= trust * (turn @ self.change) / (2 * self.pairs.slack[0])
        self.miss = self.miss - trust * self.drift[1] * turn

    def misfit(self, value: float) -> float:
        """What q gives away by not being the best reply to the levels, or by lying outside the ball."""
        if not self.warm:
            return 0.0  # from a start with much room, the pairs are the last to close
        # A multiplier near zero puts no price on the second, though the way back upsets the dual equalities.
        radius = self.form.radius
        outside = math.sqrt(radius + max(-self.pairs.room.item(), 0)) - math.sqrt(radius)
        return float(self.stiffness.dot(self.miss * self.miss)) / 2 + abs(value) * outside * outside
