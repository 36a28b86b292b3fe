"""The chi-square ball."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...data.tables.arrays import Floats
from .base import Ball, WorstCase
from .forms import MAXIMUM, MEAN, Band, Divergence, confidence_radius, on_largest


@dataclass(frozen=True)
class ChiSquare(Ball):
    """`sum (q - p)^2 / p <= radius`, with no half.

    While no weight reaches zero, the worst case is `mean + sqrt(radius * variance)`.
    """

    name = "chi_square"

    @classmethod
    def for_confidence(cls, rows: float, level: float = 0.95, parameters: int = 1) -> Self:
        """The ball whose worst case is above a model's true risk with a chance of at least about `level`.

        That is a limit for many independent `rows` (or groups) whose losses have a finite variance. One parameter
        covers only a model that was fixed beforehand. A fit flatters its own rows, so for the optimum to cover the
        risk of the fitted model, or of the best one, set `parameters` to its number of coefficients plus one.
        """
        return cls(confidence_radius(rows, level, parameters))

    def reply(self, values: Floats, shares: Floats) -> WorstCase:
        top = on_largest(values, shares)
        if self.distance(top, shares) <= self.radius:
            return WorstCase(float(values.max()), top, 0.0)
        # The best weights are affine in the values where they are positive. Dropping the rows that come out
        # negative and solving again only ever shrinks the support, and stops at the right one.
        span = float(values.max() - values.min()) or 1.0  # the unit, since squared losses are squared again
        support, below = shares, (values - shares @ values) / span
        while True:
            mass = support.sum()
            centred = below - support @ below / mass
            # Where one row has nearly all the weight, the mean's rounding is not small beside the spread.
            centred -= support @ centred / mass
            spread = math.sqrt(support @ centred**2)
            spare = math.sqrt(max(self.radius - (shares - support).sum() / mass, 0))
            weights = support * (1 / mass + spare / spread * centred) if spread else support / mass
            if not weights.min() < 0:  # NaN, from an iterate that overflowed, must end the loop too
                return WorstCase(float(weights @ values), weights, span * spread / (2 * spare) if spare else np.inf)
            support = support * (weights > 0)

    def distance(self, weights: Floats, shares: Floats) -> float:
        return float(((weights - shares) ** 2 / shares).sum())

    def form(self, shares: Floats) -> Band | Divergence:
        if self.radius >= 1 / shares.min() - 1:
            return MAXIMUM
        return Divergence(self.radius, _generator) if self.radius else MEAN

    def to_cvxpy(self, losses: Any, shares: Floats) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        if isinstance(self.form(shares), Band):
            return super().to_cvxpy(losses, shares)
        # mean + sqrt(radius) * deviation, at its least over all values that lie above the losses.
        deviations = cp.multiply(np.sqrt(shares), losses - cp.Variable(name="centre"))
        return shares @ losses + math.sqrt(self.radius) * cp.norm(deviations), []


def _generator(ratios: Floats) -> tuple[Floats, Floats, Floats]:
    excess = ratios - 1
    return excess**2, 2 * excess, np.full(len(ratios), 2.0)
