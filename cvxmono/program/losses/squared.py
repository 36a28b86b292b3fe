"""The squared loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats
from .base import Loss, Pieces


@dataclass(frozen=True)
class Squared(Loss):
    """`(z - y)^2`, with no half."""

    name = "squared"
    task = "regression"
    quadratic = True

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        errors = (scores - y)[None]
        return Pieces(errors**2, 2 * errors, np.full(errors.shape, 2.0))

    def value(self, scores: Floats, y: Floats) -> Floats:
        return (scores - y) ** 2

    def domain(self, y: Floats) -> tuple[float, float]:
        return -np.inf, np.inf

    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        return slopes * (y + slopes / 4)

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        return (scores - y) ** 2

    def in_units(self, unit: float) -> tuple[Loss, float]:
        return self, unit**2
