"""The slacks and multipliers of an interior-point method's inequalities, kept in flat arrays.

Each inequality `room(x) >= 0` has a slack and a multiplier, both positive. Newton's method on `slack = room(x)` and
`slack * multiplier = aim` makes the next multiplier `pull - ratio * move`, where `move` is the change in `room`.
Blocks fill in `room` and `move` through views, so each step of the method is one NumPy call for all of them.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..arrays import Floats


class Pairs:
    """Views of one buffer. `weight` says how the central path shares the duality gap among the pairs."""

    def __init__(self, buffer: Floats) -> None:
        self.buffer = buffer
        self.slack, self.multiplier, self.weight, self.room, self.ratio, self.pull, self.move = buffer

    @classmethod
    def allocate(cls, shapes: Sequence[tuple[int, ...]]) -> tuple["Pairs", list["Pairs"]]:
        """All pairs, and a view of each shape."""
        buffer, views, start = np.zeros((7, sum(map(math.prod, shapes)))), [], 0
        for shape in shapes:
            stop = start + math.prod(shape)
            views.append(cls(buffer[:, start:stop].reshape(7, *shape)))
            start = stop
        return cls(buffer), views

    def begin(self, slack: Floats | float, multiplier: Floats | float, weight: Floats | float) -> None:
        """Set the starting values."""
        self.slack[...], self.multiplier[...], self.weight[...] = slack, multiplier, weight
