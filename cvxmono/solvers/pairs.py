"""The slacks and multipliers of an interior-point method's inequalities, kept in flat arrays.

Each inequality `room(x) >= 0` has a slack and a multiplier, both positive. Newton's method on `slack = room(x)` and
`slack * multiplier = aim` makes the next multiplier `pull - ratio * move`, where `move` is the change in `room`.
Blocks fill in `room` and `move` through views, so each step of the method is one NumPy call for all of them.
On small programs those calls are the whole cost, which is why the steps use `dot`: it has half the overhead of `@`.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..arrays import Floats


class Pairs:
    """One block's view of the buffer. `weight` is each pair's part of the duality gap on the central path."""

    def __init__(self, buffer: Floats) -> None:
        self.slack, self.multiplier, self.weight, self.room, self.ratio, self.pull, self.move = buffer

    def begin(self, slack: Floats | float, multiplier: Floats | float) -> None:
        """Set the starting values, and lead the central path through them."""
        self.slack[...], self.multiplier[...] = slack, multiplier
        products = self.slack * self.multiplier
        # A pair with next to no part of the gap would hug its boundary and block every step.
        least = np.add.reduce(products, -1, keepdims=True) / (20 * products.shape[-1])
        np.maximum(products, least, out=self.weight)


class AllPairs(Pairs):
    """The whole buffer, with the steps of the method."""

    def __init__(self, shapes: Sequence[tuple[int, ...]]) -> None:
        buffer, self.blocks, start = np.zeros((7, sum(map(math.prod, shapes)))), [], 0
        super().__init__(buffer)
        for shape in shapes:
            stop = start + math.prod(shape)
            self.blocks.append(Pairs(buffer[:, start:stop].reshape(7, *shape)))
            start = stop
        self.both, self.changes = buffer[:2], np.zeros_like(buffer[:2])
        self.slack_change, self.multiplier_change = self.changes

    def settle(self) -> None:
        """Let each slack be its constraint's room where that is safe, so that curvature leaves no miss behind."""
        np.copyto(self.slack, self.room, where=self.room + self.room > self.slack)
        self.gap = float(self.slack.dot(self.multiplier))

    @property
    def infeasibility(self) -> float:
        """What the constraints that are still broken are worth."""
        return float(self.multiplier.dot(np.abs(self.room - self.slack)))

    def set_aim(self, aim: Floats | float) -> None:
        """Fill in `pull`, given each pair's aim divided by its slack."""
        np.subtract(self.room, self.slack, out=self.slack_change)
        np.subtract(aim, self.ratio * self.slack_change, out=self.pull)

    def follow(self) -> None:
        """Work out the changes, once the blocks have filled in `move`."""
        self.slack_change += self.move
        np.subtract(self.pull - self.multiplier, self.ratio * self.move, out=self.multiplier_change)

    def longest_steps(self, fraction: float, split: bool) -> tuple[float, float]:
        """The steps, at most 1, that take slacks and multipliers `fraction` of the way to zero."""
        falls = np.minimum.reduce(self.changes / self.both, 1).tolist()
        step, dual_step = (fraction / max(-fall, fraction) for fall in falls)
        return (step, dual_step) if split else (min(step, dual_step),) * 2

    def gap_after(self, step: float, dual_step: float) -> float:
        return float((self.slack + step * self.slack_change).dot(self.multiplier + dual_step * self.multiplier_change))

    def aim(self, gap: float, trust: float) -> Floats:
        """The argument of `set_aim` for the point of the central path with this gap."""
        return (gap * self.weight - trust * self.slack_change * self.multiplier_change) / self.slack

    def advance(self, step: float, dual_step: float) -> None:
        self.slack += step * self.slack_change
        self.multiplier += dual_step * self.multiplier_change
