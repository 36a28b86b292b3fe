"""The hinge loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats
from .base import Loss, Pieces, signs


@dataclass(frozen=True)
class Hinge(Loss):
    """`max(0, 1 - y z)`."""

    name = "hinge"
    task = "binary"

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        values, slopes = np.zeros((2, 2, len(y)))
        np.negative(y, out=slopes[0])
        np.subtract(1, y * scores, out=values[0])
        return Pieces(values, slopes)

    def value(self, scores: Floats, y: Floats) -> Floats:
        return np.maximum(1 - signs(y) * scores, 0)

    def domain(self, y: Floats) -> tuple[Floats, Floats]:
        high = 0.5 - 0.5 * y
        return high - 1, high

    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        return slopes * y

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        import cvxpy as cp

        return cp.pos(1 - cp.multiply(signs(y), scores))
