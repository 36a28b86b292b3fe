"""The terms of the penalty inside the interior-point method. The ridge is smooth, and needs no block.

Each block adds to the gradient and Hessian in the flattened coefficients, once its own unknowns are eliminated.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ...data.tables.arrays import Floats
from ...program.constraints import Linear
from ...program.losses.base import Pieces
from ...program.shrinkage import Lasso
from ...program.terms import Box, Sphere
from ..scaling import Candidate
from .epigraph import Epigraph
from .pairs import Pairs

SIGNS = np.array([[1.0], [-1.0]])
YIELDING = 1e-3, 1e-10  # how far an equality gives per unit of force: this part of the gap, and at least


class Limit:
    """One term's block.

    Attributes:
        shape: That of its pairs.
        coupled: Whether its Hessian is more than a diagonal and one outer product.
        cones: Its second-order cones, which take their steps with the pairs.
        relief: Sparse rows whose outer products are taken off the Hessian that `eliminate` gave.
    """

    shape: tuple[int, ...]
    coupled = False
    cones: Sequence[Any] = ()
    relief: Any = None
    gap: float  # of the whole point

    def begin(self, pairs: Pairs, coef: Floats, room: float) -> None:
        raise NotImplementedError

    def measure(self, coef: Floats) -> float:
        """Fill in the room, and return the block's part of the objective."""
        raise NotImplementedError

    def eliminate(self) -> tuple[Floats, Any]:
        """The Hessian as a diagonal, and a vector or the rows of a matrix whose outer products are added to it."""
        raise NotImplementedError

    def gradient(self) -> Floats:
        raise NotImplementedError

    def follow(self, change: Floats) -> None:
        raise NotImplementedError

    def advance(self, step: float, dual_step: float) -> None:
        """Move the unknowns that are not in pairs."""

    def complete(self, candidate: Candidate) -> Candidate:
        """An answer with the multipliers that the judge needs from this block."""
        return candidate


class LassoBlock(Limit):
    """`prices . |coef|`, which is a kinked loss of each coefficient that has a price."""

    def __init__(self, term: Lasso) -> None:
        self.priced, self.size = np.flatnonzero(term.prices), term.prices.size
        self.prices, self.shape = term.prices.ravel()[self.priced], (2, len(self.priced))

    def begin(self, pairs: Pairs, coef: Floats, room: float) -> None:
        weights, coef = np.minimum(self.prices, 1 / len(coef)), coef[self.priced]
        self.epigraph, self.levels = Epigraph(pairs, self.prices), np.abs(coef) + room * weights / self.prices
        self.epigraph.begin(self.levels - SIGNS * coef, self.prices)

    def measure(self, coef: Floats) -> float:
        self.epigraph.measure(Pieces(SIGNS * coef[self.priced], SIGNS), self.levels)
        return float(self.prices @ self.levels)

    def eliminate(self) -> tuple[Floats, None]:
        return np.bincount(self.priced, self.epigraph.eliminate().diagonal, self.size).astype(float), None

    def gradient(self) -> Floats:
        return np.bincount(self.priced, self.epigraph.pulls(), self.size).astype(float)

    def follow(self, change: Floats) -> None:
        self.lift = self.epigraph.follow(change[self.priced], 0.0)

    def advance(self, step: float, dual_step: float) -> None:
        self.levels += step * self.lift


class BoxBlock(Limit):
    """`lower <= coef <= upper`, where finite."""

    def __init__(self, term: Box) -> None:
        bounds = np.stack([term.lower.ravel(), term.upper.ravel()])
        sides, self.index = np.nonzero(np.isfinite(bounds))
        self.signs = SIGNS[sides, 0]
        self.bounds = bounds[sides, self.index]
        self.size = bounds.shape[1]
        self.shape = self.index.shape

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

    def _per_coefficient(self, values: Floats) -> Floats:
        return np.bincount(self.index, values, self.size).astype(float)


class SphereBlock(Limit):
    """`(1 - |scale * coef / norm_bound|^2) / 2 >= 0`."""

    shape = (1,)

    def __init__(self, term: Sphere) -> None:
        self.metric = (term.scale.ravel() / term.radius) ** 2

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


class LinearBlock(Limit):
    """`lower <= A coef <= upper`. An equality has no pair: its next multiplier is `m + stiffness (A coef - end)`.

    That is the method of multipliers, which needs no independent rows. The stiffness grows as the gap closes.
    """

    coupled = True

    def __init__(self, term: Linear) -> None:
        ends = np.stack([term.lower, term.upper])
        self.rows, self.equal = term.rows, np.isclose(term.lower, term.upper, rtol=1e-12, atol=1e-100)
        sides, self.index = np.nonzero(np.isfinite(ends) & ~self.equal)
        self.signs = SIGNS[sides, 0]
        self.ends = ends[sides, self.index]
        self.shape = self.index.shape
        self.targets, self.multipliers = np.where(self.equal, term.lower, 0), np.zeros(len(term.lower))

    def begin(self, pairs: Pairs, coef: Floats, room: float) -> None:
        self.pairs = pairs
        self.measure(coef)
        slack = np.maximum(pairs.room, min(room, 1))
        pairs.begin(slack, room / (max(len(coef), len(slack)) * slack))

    def measure(self, coef: Floats) -> float:
        self.values = self.rows @ coef
        self.pairs.room[:] = self.signs * (self.values[self.index] - self.ends)
        return 0.0

    def eliminate(self) -> tuple[Floats, Any]:
        self.stiffness = self.equal / max(YIELDING[0] * min(self.gap, 1), YIELDING[1])
        roots = np.sqrt(self._per_row(self.pairs.ratio) + self.stiffness)
        factor = sparse.diags_array(roots) @ self.rows if sparse.issparse(self.rows) else roots[:, None] * self.rows
        return np.zeros(self.rows.shape[1]), factor

    def gradient(self) -> Floats:
        self.pull = self.multipliers + self.stiffness * (self.values - self.targets)
        return (self.pull - self._per_row(self.signs * self.pairs.pull)) @ self.rows

    def follow(self, change: Floats) -> None:
        moves = self.rows @ change
        self.pairs.move[:], self.ahead = self.signs * moves[self.index], self.pull + self.stiffness * moves

    def advance(self, step: float, dual_step: float) -> None:
        self.multipliers = self.multipliers + dual_step * (self.ahead - self.multipliers)

    def complete(self, candidate: Candidate) -> Candidate:
        return candidate._replace(multipliers=self.multipliers - self._per_row(self.signs * self.pairs.multiplier))

    def _per_row(self, values: Floats) -> Floats:
        return np.bincount(self.index, values, len(self.equal)).astype(float)
