"""Line 7 of Algorithm 3, as printed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats
from .base import Ball, WorstCase
from .forms import Band, on_largest
from .tv import TV


@dataclass(frozen=True)
class Spread(Ball):
    """`mean + radius * (max - min)`: the TV ball without the condition that weights stay non-negative.

    It equals `TV(radius)` while the radius is at most the mass on the smallest value, and exceeds it after that.
    It is convex in the values but not increasing in them, so a convex loss need not give a convex program.
    """

    name = "spread"

    def reply(self, values: Floats, shares: Floats) -> WorstCase:
        weights = shares + self.radius * (on_largest(values, shares) - on_largest(-values, shares))
        spread = float(np.ptp(values))
        return WorstCase(float(shares @ values) + self.radius * spread, weights, spread)

    def distance(self, weights: Floats, shares: Floats) -> float:
        return self.relaxation.distance(weights, shares)

    def to_cvxpy(self, losses: Any, shares: Floats) -> tuple[Any, list[Any]]:
        """The epigraph `mean + radius * (t - m)` with `m <= losses <= t`, which is DCP for affine `losses`."""
        return Band(dropped=self.radius, raised=self.radius).to_cvxpy(losses, shares)

    @property
    def relaxation(self) -> TV:
        """The TV ball of this radius, whose worst case is never larger."""
        return TV(min(self.radius, 1.0))

    def is_convex(self, shares: Floats) -> bool:
        """Whether it equals its relaxation for all values, because no weight can turn negative."""
        return bool(self.radius <= shares.min() * (1 + 1e-12))
