"""The logistic loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats, x_log_x
from .base import Loss, Pieces, signs
from .hinge import Hinge
from .multinomial import Multinomial


@dataclass(frozen=True)
class Logistic(Loss):
    """`log(1 + exp(-y z))`."""

    name = "logistic"
    task = "binary"
    vanishes = likelihood = True
    many = Multinomial
    temperature = 1.0

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        # One exponential serves all three, which is several times quicker than logaddexp and expit.
        against = -y
        deficit = (against * scores)[None]
        values, tail = _softplus(deficit)
        larger = 1 / (1 + tail)
        miss = np.maximum(tail, deficit > 0) * larger
        return Pieces(values, against * miss, tail * larger * larger)

    def value(self, scores: Floats, y: Floats) -> Floats:
        return _softplus(-signs(y) * scores)[0]

    def domain(self, y: Floats) -> tuple[Floats, Floats]:
        return Hinge().domain(y)

    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        miss = -slopes * y
        return x_log_x(miss) + x_log_x(1 - miss)

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        import cvxpy as cp

        return cp.logistic(-cp.multiply(signs(y), scores))


def _softplus(x: Floats) -> tuple[Floats, Floats]:
    """`log(1 + exp(x))` and `exp(-|x|)`."""
    tail = np.exp(-np.abs(x))
    return np.maximum(x, 0) + np.log1p(tail), tail
