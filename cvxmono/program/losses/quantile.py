"""The losses that are linear on each side of the target: pinball and absolute."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats, as_number
from .base import Loss, Pieces


class _TwoSlopes(Loss):
    task = "regression"

    @abstractmethod
    def domain(self, y: Floats) -> tuple[float, float]:
        """The slope below the target, and the slope above it."""

    def pieces(self, scores: Floats, y: Floats) -> Pieces:
        slopes = np.empty((2, len(y)))
        slopes[0], slopes[1] = self.domain(y)
        return Pieces(slopes * (scores - y), slopes)

    def conjugate(self, slopes: Floats, y: Floats) -> Floats:
        return slopes * y

    def to_cvxpy(self, scores: Any, y: Floats) -> Any:
        import cvxpy as cp

        return cp.maximum(*(slope * (scores - y) for slope in self.domain(y)))

    def in_units(self, unit: float) -> tuple[Loss, float]:
        return self, unit


@dataclass(frozen=True)
class Absolute(_TwoSlopes):
    """`|z - y|`."""

    name = "absolute"

    def domain(self, y: Floats) -> tuple[float, float]:
        return -1.0, 1.0


@dataclass(frozen=True)
class Quantile(_TwoSlopes):
    """The pinball loss `max(level (y - z), (1 - level) (z - y))`, whose minimiser is the `level` quantile."""

    name = "quantile"
    level: float = 0.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", as_number(self.level, "The quantile level", high=1, strict=True))

    def domain(self, y: Floats) -> tuple[float, float]:
        return -self.level, 1 - self.level
