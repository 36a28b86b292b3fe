"""The squared hinge loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats
from .base import Loss, Pieces
from .hinge import Hinge


@dataclass(frozen=True)
class SquaredHinge(Loss):
    """`max(0, 1 - y z)^2`."""

    name = "squared_hinge"
    task = "binary"
    temperature = 12.0

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        shortfall = np.maximum(1 - y * scores, 0)[None]
        return Pieces(shortfall**2, -2 * y * shortfall, 2 * np.sign(shortfall))

    def domain(self, y: Floats) -> tuple[Floats, Floats]:
        return np.where(y > 0, -np.inf, 0), np.where(y > 0, 0, np.inf)

    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        return slopes * (y + slopes / 4)

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        return Hinge().to_cvxpy(scores, y) ** 2
