"""The Kullback-Leibler ball."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq

from ...data.tables.arrays import Floats, in_slices
from .base import Ball, WorstCase
from .forms import MAXIMUM, MEAN, Band, Divergence, confidence_radius, on_largest


@dataclass(frozen=True)
class KL(Ball):
    """`sum q log(q / p) <= radius`, in nats. The worst case tilts p by `exp(value / multiplier)`."""

    name = "kl"

    @classmethod
    def for_confidence(cls, rows: float, level: float = 0.95, parameters: int = 1) -> Self:
        """As `ChiSquare.for_confidence`, with half the radius. It also needs losses with light tails."""
        return cls(confidence_radius(rows, level, parameters) / 2)

    def reply(self, values: Floats, shares: Floats) -> WorstCase:
        top = on_largest(values, shares)
        if self.distance(top, shares) <= self.radius * (1 + 1e-14) or values.min() == values.max():
            return WorstCase(float(values.max()), top, 0.0)
        if self.radius < 1e-28:  # the tilt is lost in rounding
            return WorstCase(float(shares @ values), shares.copy(), np.inf)
        del top
        span = float(values.max() - values.min())
        below = (values - values.max()) / span

        def tilted(log_tilt: float) -> Floats:
            weights = shares * np.exp(math.exp(log_tilt) * below)
            return weights / weights.sum()

        @cache
        def excess(log_tilt: float) -> float:
            """Nearly a line of slope 2, whose root takes few steps to find."""
            if self.radius < 1e-5:  # the quick form below is a difference, which would lose its digits
                return math.log(max(self.distance(tilted(log_tilt), shares) / self.radius, 1e-6))
            weights = shares * np.exp((tilt := math.exp(log_tilt)) * below)
            total = weights.sum()
            return math.log(max((tilt * (weights @ below) / total - np.log(total)) / self.radius, 1e-6))

        # Values that span 1 give a distance of at most tilt^2 / 8, so the search starts inside the ball.
        low = math.log(self.radius) / 2
        variance = float(shares @ (below - shares @ below) ** 2)
        high = low + math.log(2 / max(variance, 1e-8)) / 2  # the root, if the radius is small
        while excess(high) < 0 and high < 700:
            low, high = high, high + 2
        log_tilt = brentq(excess, low, high, xtol=1e-12) if high < 700 else high
        # SciPy keeps `excess` in a cycle, which would hold the rows' values until the next collection.
        weights, below = self.pull_in(tilted(log_tilt), shares), np.empty(0)
        return WorstCase(float(weights @ values), weights, span / math.exp(log_tilt))

    def distance(self, weights: Floats, shares: Floats) -> float:
        return float(shares @ in_slices(lambda q, p: _generator(np.maximum(q / p, 1e-300))[0], weights, shares))

    def form(self, shares: Floats) -> Band | Divergence:
        if self.radius >= -math.log(shares.min()):
            return MAXIMUM
        return Divergence(self.radius, _generator) if self.radius else MEAN

    def to_cvxpy(self, losses: Any, shares: Floats) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        if isinstance(self.form(shares), Band):
            return super().to_cvxpy(losses, shares)
        # The least centre + multiplier * radius with sum p exp((loss - centre) / multiplier) <= 1.
        centre, multiplier = cp.Variable(name="centre"), cp.Variable(name="multiplier")
        terms = cp.Variable(len(shares))
        cone = cp.ExpCone(losses - centre, multiplier * np.ones(len(shares)), terms)
        return centre + self.radius * multiplier, [cone, shares @ terms <= multiplier]


def _generator(ratios: Floats) -> tuple[Floats, Floats, Floats]:
    logs = np.log(ratios)
    return ratios * logs - (ratios - 1), logs, 1 / ratios
