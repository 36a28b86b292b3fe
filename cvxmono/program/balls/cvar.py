"""The conditional-value-at-risk ball."""

from dataclasses import dataclass

import numpy as np

from ...data.tables.arrays import Floats
from .base import Ball, WorstCase
from .forms import MAXIMUM, Band, drop_smallest, on_largest


@dataclass(frozen=True)
class CVaR(Ball):
    """`q <= p / (1 - radius)`: the adversary discards that share of the rows, and the rest are averaged.

    So `CVaR(0.9)` is the mean of the worst tenth, and radius 1 is the largest loss.
    """

    name = "cvar"
    largest_radius = 1.0

    def reply(self, values: Floats, shares: Floats) -> WorstCase:
        if self.form(shares) is MAXIMUM:
            return WorstCase(float(values.max()), on_largest(values, shares), 0.0)
        weights, floor = drop_smallest(values, shares, self.radius)
        weights /= weights.sum()
        value = float(weights @ values)
        return WorstCase(value, weights, (value - floor) / (1 - self.radius))

    def distance(self, weights: Floats, shares: Floats) -> float:
        return 1 - 1 / float((weights / shares).max())

    def form(self, shares: Floats) -> Band:
        if self.radius >= 1 - shares.min():
            return MAXIMUM
        return Band(mass=1 / (1 - self.radius), dropped=self.radius / (1 - self.radius))

    def pull_in(self, weights: Floats, shares: Floats) -> Floats:
        if self.radius == 1:
            return weights
        cap = shares / (1 - self.radius)
        capped = np.minimum(weights, cap)
        room, missing = cap - capped, float((weights - capped).sum())
        return capped + room * (missing / max(room.sum(), missing)) if missing else weights
