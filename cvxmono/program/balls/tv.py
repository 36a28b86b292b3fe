"""The total-variation ball."""

from dataclasses import dataclass

import numpy as np

from ...data.tables.arrays import Floats
from .base import Ball, WorstCase
from .forms import MAXIMUM, Band, drop_smallest


@dataclass(frozen=True)
class TV(Ball):
    """`sum |q - p| / 2 <= radius`: the adversary moves that much mass from the smallest losses to the largest.

    The worst case is `radius * max + (1 - radius) * CVaR`. Radius 1 is the largest loss.
    """

    name = "tv"
    largest_radius = 1.0

    def reply(self, values: Floats, shares: Floats) -> WorstCase:
        weights, floor = drop_smallest(values, shares, self.radius)
        top = np.flatnonzero(values == (largest := values.max()))
        weights[top] += self.radius * (shares[top] / shares[top].sum())
        return WorstCase(float(weights @ values), weights, float(largest) - floor)

    def distance(self, weights: Floats, shares: Floats) -> float:
        return float(np.abs(weights - shares).sum()) / 2

    def form(self, shares: Floats) -> Band:
        return MAXIMUM if self.radius >= 1 - shares.min() else Band(dropped=self.radius, raised=self.radius)
