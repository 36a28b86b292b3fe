"""The logistic loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats, x_log_x
from .base import Loss, Pieces
from .hinge import Hinge


@dataclass(frozen=True)
class Logistic(Loss):
    """`log(1 + exp(-y z))`."""

    name = "logistic"
    task = "binary"
    vanishes = True

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        # One exponential serves all three, which is several times quicker than logaddexp and expit.
        against = -y
        deficit = (against * scores)[None]
        excess = np.maximum(deficit, 0)
        tail = np.exp(-np.abs(deficit))
        larger = 1 / (1 + tail)
        miss = np.maximum(tail, deficit > 0) * larger
        return Pieces(excess + np.log1p(tail), against * miss, tail * larger * larger)

    def domain(self, y: Floats) -> tuple[Floats, Floats]:
        return Hinge().domain(y)

    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        miss = -slopes * y
        return x_log_x(miss) + x_log_x(1 - miss)

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        import cvxpy as cp

        return cp.logistic(-cp.multiply(y, scores))
