"""The slacks and multipliers of an interior-point method's inequalities, kept in flat arrays.

An inequality `room(x) >= 0` has a positive slack and multiplier; for `room(x) <= 0` both are negative. Newton's method
on `slack = room(x)` and a chosen `slack * multiplier` makes the next multiplier `pull - ratio * move`, where `move` is
the change in `room`. Blocks fill in `room` and `move` through views, so each step of the method is one NumPy call for
all of them. On small programs those calls are the whole cost, which is why sums and products here are written with
`dot`: it has a third of the overhead of `sum`, and half that of `@`.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...data.tables.arrays import Floats


class Pairs:
    """One block's view of the buffer.

    Attributes:
        weight: Each pair's part of the duality gap on the central path.
        miss: `room / slack - 1`.
    """

    def __init__(self, buffer: Floats) -> None:
        self.buffer = buffer
        self.slack, self.multiplier, self.weight, self.room, self.miss, self.ratio, self.pull, self.move = buffer

    def __getitem__(self, rows: slice) -> "Pairs":
        return Pairs(self.buffer[:, rows])

    def begin(self, slack: Floats | float, multiplier: Floats | float) -> None:
        """Set the starting values."""
        self.slack[...], self.multiplier[...] = slack, multiplier


class AllPairs(Pairs):
    """The whole buffer, with the steps of the method.

    Args:
        idle: How many of the first entries are no inequality, and are left to their block.

    Attributes:
        growth: The changes of the slacks and of the multipliers along the last direction, relative to their sizes.
    """

    def __init__(self, shapes: Sequence[tuple[int, ...]], idle: int) -> None:
        buffer = np.zeros((8, sum(map(math.prod, shapes))))
        self.blocks = []
        start = 0
        super().__init__(buffer[:, idle:])
        for shape in shapes:
            stop = start + math.prod(shape)
            self.blocks.append(Pairs(buffer[:, start:stop].reshape(8, *shape)))
            start = stop
        self.both, self.growth = self.buffer[:2], np.zeros((2, len(self.slack)))
        self.slack_growth, self.multiplier_growth = self.growth

    def settle(self) -> None:
        """Let each slack be its constraint's room where that is safe, so that curvature leaves no miss behind."""
        np.putmask(self.slack, self.room / self.slack > 0.5, self.room)
        np.divide(self.room - self.slack, self.slack, out=self.miss)
        np.divide(self.multiplier, self.slack, out=self.ratio)
        self.products = self.slack * self.multiplier
        self.gap = float(self.slack.dot(self.multiplier))
        self.infeasibility = -float(self.products.dot(self.miss))  # what the constraints that are broken are worth

    def set_aim(self, aim: Floats | float) -> None:
        """Fill in `pull`, given the factor by which each pair's product is to change."""
        np.multiply(self.multiplier, aim - self.miss, out=self.pull)
        self.aim = aim

    def follow(self) -> None:
        """Work out the growth, once the blocks have filled in `move`."""
        np.add(self.miss, self.move / self.slack, out=self.slack_growth)
        np.subtract(self.aim - 1.0, self.slack_growth, out=self.multiplier_growth)

    def reach(self) -> tuple[float, float]:
        """The steps at which the first slack and the first multiplier come to zero, or 2 if that is less."""
        slacks, multipliers = self.slack_growth, self.multiplier_growth
        return 1 / max(-slacks.item(slacks.argmin()), 0.5), 1 / max(-multipliers.item(multipliers.argmin()), 0.5)

    def corrected(self, gap: float, trust: float) -> Floats:
        """The aim for the point of the central path with this gap, less the second-order term of the last direction."""
        # A pair that the last direction took far below zero will stop short of it, so its term counts only in part.
        np.maximum(self.growth, -1.5, out=self.growth)
        return gap * self.weight / self.products - trust * self.slack_growth * self.multiplier_growth

    def advance(self, step: float, dual_step: float, least: float) -> float:
        """Move, but let nothing fall below `least` times its size. Return what that added to the multipliers."""
        self.slack_growth *= step
        self.multiplier_growth *= dual_step
        held = np.maximum(self.growth, least - 1)
        added = float(np.abs(self.multiplier).dot(held[1] - self.multiplier_growth))
        self.both += self.both * held
        return added
