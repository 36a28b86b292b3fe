"""The Huber loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats, as_number
from .base import Loss, Pieces


@dataclass(frozen=True)
class Huber(Loss):
    """`e^2 / 2` for an error `e = z - y` up to `threshold`, and `threshold (|e| - threshold / 2)` beyond it."""

    name = "huber"
    task = "regression"
    threshold: float = 1.35

    def __post_init__(self) -> None:
        object.__setattr__(self, "threshold", as_number(self.threshold, "The Huber threshold", strict=True))

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        # The two asymptotes add nothing to the maximum, but show Newton's method the far side of a narrow valley.
        errors = scores - y
        slopes, curvatures = np.zeros((2, 3, len(y)))
        slopes[0], slopes[1], slopes[2] = self.clip(errors, y), -self.threshold, self.threshold
        curvatures[0] = slopes[0] == errors
        return Pieces(slopes * (errors - slopes / 2), slopes, curvatures)

    def value(self, scores: Floats, y: Floats) -> Floats:
        slopes = self.clip(errors := scores - y, y)
        return slopes * (errors - slopes / 2)

    def domain(self, y: Floats) -> tuple[float, float]:
        return -self.threshold, self.threshold

    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        return slopes * (y + slopes / 2)

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        import cvxpy as cp

        return cp.huber(scores - y, self.threshold) / 2

    def in_units(self, unit: float) -> tuple[Loss, float]:
        return Huber(self.threshold / unit), unit**2
