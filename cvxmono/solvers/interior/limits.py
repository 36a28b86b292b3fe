"""The l1 penalty, the bounds and the norm bound inside the interior-point method.

Each block adds to the gradient and Hessian in the flattened coefficients, once its own unknowns are eliminated.
"""

from typing import Protocol

import numpy as np

from ...data.arrays import Floats
from ...program.losses.base import Pieces
from ...program.penalty import Penalty
from .epigraph import Epigraph
from .pairs import Pairs

SIGNS = np.array([[1.0], [-1.0]])


class Limit(Protocol):
    shape: tuple[int, ...]

    def begin(self, pairs: Pairs, coef: Floats, room: float) -> None: ...
    def measure(self, coef: Floats) -> float:
        """Fill in the room, and return the block's part of the objective."""

    def eliminate(self) -> tuple[Floats, Floats | None]:
        """The Hessian as a diagonal, and a vector whose outer product is added to it."""

    def gradient(self) -> Floats: ...
    def follow(self, change: Floats) -> None: ...
    def advance(self, step: float) -> None: ...


class Lasso:
    """`prices . |coef|`, which is a kinked loss of each coefficient."""

    def __init__(self, penalty: Penalty) -> None:
        self.prices = penalty.l1 * penalty.scale.ravel()
        self.shape: tuple[int, ...] = (2, len(self.prices))

    def begin(self, pairs: Pairs, coef: Floats, room: float) -> None:
        weights = np.minimum(self.prices, 1 / len(coef))
        self.epigraph, self.levels = Epigraph(pairs, self.prices), np.abs(coef) + room * weights / self.prices
        self.epigraph.begin(self.levels - SIGNS * coef, self.prices)

    def measure(self, coef: Floats) -> float:
        self.epigraph.measure(Pieces(SIGNS * coef, SIGNS), self.levels)
        return float(self.prices @ self.levels)

    def eliminate(self) -> tuple[Floats, None]:
        return self.epigraph.eliminate().diagonal, None

    def gradient(self) -> Floats:
        return self.epigraph.pulls()

    def follow(self, change: Floats) -> None:
        self.lift = self.epigraph.follow(change, 0.0)

    def advance(self, step: float) -> None:
        self.levels += step * self.lift


class Box:
    """`lower <= coef <= upper`, where finite."""

    def __init__(self, penalty: Penalty) -> None:
        bounds = np.stack([penalty.lower.ravel(), penalty.upper.ravel()])
        sides, self.index = np.nonzero(np.isfinite(bounds))
        self.signs, self.bounds, self.size = SIGNS[sides, 0], bounds[sides, self.index], bounds.shape[1]
        self.shape: tuple[int, ...] = self.index.shape

    def begin(self, pairs: Pairs, coef: Floats, room: float) -> None:
        self.pairs = pairs
        self.measure(coef)
        slack = np.maximum(pairs.room, min(room, 1))
        pairs.begin(slack, room / (self.size * slack))

    def measure(self, coef: Floats) -> float:
        self.pairs.room[:] = self.signs * (coef[self.index] - self.bounds)
        return 0.0

    def eliminate(self) -> tuple[Floats, None]:
        return self._per_coefficient(self.pairs.ratio), None

    def gradient(self) -> Floats:
        return -self._per_coefficient(self.signs * self.pairs.pull)

    def follow(self, change: Floats) -> None:
        self.pairs.move[:] = self.signs * change[self.index]

    def advance(self, step: float) -> None:
        pass

    def _per_coefficient(self, values: Floats) -> Floats:
        return np.bincount(self.index, values, self.size).astype(float)


class Sphere:
    """`(1 - |scale * coef / norm_bound|^2) / 2 >= 0`."""

    shape: tuple[int, ...] = (1,)

    def __init__(self, penalty: Penalty) -> None:
        self.metric = (penalty.scale.ravel() / penalty.norm_bound) ** 2

    def begin(self, pairs: Pairs, coef: Floats, room: float) -> None:
        self.pairs = pairs
        pairs.begin(0.5, 2 * room)

    def measure(self, coef: Floats) -> float:
        self.normal = self.metric * coef
        self.pairs.room[0] = (1 - self.normal @ coef) / 2
        return 0.0

    def eliminate(self) -> tuple[Floats, Floats]:
        return self.pairs.multiplier * self.metric, np.sqrt(self.pairs.ratio) * self.normal

    def gradient(self) -> Floats:
        return self.pairs.pull * self.normal

    def follow(self, change: Floats) -> None:
        self.pairs.move[0] = -self.normal @ change

    def advance(self, step: float) -> None:
        pass


def limits_of(penalty: Penalty) -> list[Limit]:
    """The blocks that a penalty needs besides its l2 term."""
    kinds = (Lasso, penalty.l1 > 0), (Box, penalty.boxed), (Sphere, penalty.norm_bound < np.inf)
    return [kind(penalty) for kind, needed in kinds if needed]
