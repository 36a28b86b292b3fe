"""The hinge loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats
from .base import Loss, Pieces


@dataclass(frozen=True)
class Hinge(Loss):
    """`max(0, 1 - y z)`."""

    name = "hinge"
    task = "binary"

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        values, slopes = np.zeros((2, 2, len(y)))
        values[0] = 1 - y * scores
        slopes[0] = -y
        return Pieces(values, slopes)

    def domain(self, y: Floats) -> tuple[Floats, Floats]:
        return np.minimum(-y, 0), np.maximum(-y, 0)

    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        return slopes * y

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        import cvxpy as cp

        return cp.pos(1 - cp.multiply(y, scores))
