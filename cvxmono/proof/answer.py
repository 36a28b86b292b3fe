"""What a backend, or a certificate, puts before the judge."""

from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np

from ..data.tables.arrays import Floats, scale_rows
from ..program.balls.wasserstein import Moves


@dataclass(frozen=True, eq=False)
class Answer:
    """A point and the dual variables that are meant to prove it optimal."""

    coef: Floats
    intercept: Any
    weights: Floats
    slopes: Floats
    multipliers: Floats | None = field(default=None, kw_only=True)
    moves: Moves | None = field(default=None, kw_only=True)
    ball_duals: Floats | None = field(default=None, kw_only=True)

    @cached_property
    def duals(self) -> Floats:
        """`a = q g`."""
        return reduce(np.add, (scale_rows(slopes, weights) for weights, slopes, _ in self.parts))

    @cached_property
    def terms(self) -> Floats:
        """What sets the rounding of each dual: itself, or the sizes of a row's two parts, which can cancel."""
        if len(self.parts) == 1:
            return self.duals
        return reduce(np.add, (weights * np.abs(slopes) for weights, slopes, _ in self.parts))

    @property
    def parts(self) -> list[tuple[Floats, Floats, int]]:
        """The weights and slopes of the rows as they are, and of any with changed labels, with a sign for the label."""
        if self.moves is None or self.moves.flips is None or self.moves.slopes is None:
            return [(self.weights, self.slopes, 1)]
        flipped = self.weights * self.moves.flips
        return [(self.weights - flipped, self.slopes, 1), (flipped, self.moves.slopes, -1)]
