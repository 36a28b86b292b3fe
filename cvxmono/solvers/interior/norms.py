"""`|v| <= top` inside the interior-point method, for an affine v of the coefficients and a variable `top` of the ball.

Besides what a `Limit` gives, each has its Hessian `cross` between the two, and its `corner` and `force` in `top`.
"""

import math
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats
from ...program.losses.base import Pieces
from .cones import Cones
from .epigraph import Epigraph
from .limits import SIGNS, Limit
from .pairs import Pairs


class Norm(Limit):
    """`v = scale * w`. The ball sets `top`, the `price` of it to start from, and its `drift` along each direction."""

    top: float
    price: float
    drift: float
    cross: Floats
    corner: float

    def size(self, coef: Floats) -> float:
        """`|v|`."""
        raise NotImplementedError

    def force(self) -> float:
        """The gradient in `top`."""
        raise NotImplementedError

    def shift(self) -> Floats:
        """The multipliers' force on the coefficients."""
        raise NotImplementedError


class Largest(Norm):
    """`-top <= v <= top`."""

    def __init__(self, scale: Floats) -> None:
        self.scale, self.shape = scale, (2, len(scale))

    def size(self, coef: Floats) -> float:
        return float(np.abs(self.scale * coef).max())

    def begin(self, pairs: Pairs, coef: Floats, room: float) -> None:
        self.pairs, slack = pairs, self.top - SIGNS * self.scale * coef
        pairs.begin(slack, self.price / slack / (1 / slack).sum())

    def measure(self, coef: Floats) -> float:
        self.pairs.room[...] = self.top - SIGNS * self.scale * coef
        return 0.0

    def eliminate(self) -> tuple[Floats, None]:
        above, below = self.pairs.ratio
        self.cross, self.corner = self.scale * (below - above), float((above + below).sum())
        return self.scale**2 * (above + below), None

    def gradient(self) -> Floats:
        return self.scale * (self.pairs.pull[0] - self.pairs.pull[1])

    def force(self) -> float:
        return -float(self.pairs.pull.sum())

    def follow(self, change: Floats) -> None:
        self.pairs.move[...] = self.drift - SIGNS * self.scale * change

    def shift(self) -> Floats:
        return self.scale * (self.pairs.multiplier[0] - self.pairs.multiplier[1])


class Sum(Norm):
    """`|v_j| <= level_j` and `sum level <= top`, whose multiplier prices the levels as a group's does in `groups`."""

    def __init__(self, scale: Floats) -> None:
        self.scale, self.shape = scale, (2 * len(scale) + 1,)

    def size(self, coef: Floats) -> float:
        return float(self.scale @ np.abs(coef))

    def begin(self, pairs: Pairs, coef: Floats, room: float) -> None:
        self.total, spare = pairs[-1:], (self.top - self.size(coef)) / (len(coef) + 1)
        self.rows = Epigraph(Pairs(pairs.buffer[:, :-1].reshape(8, 2, -1)), self.price)
        self.slopes = SIGNS * self.scale
        self.levels = np.abs(self.scale * coef) + spare
        self.rows.begin(self.levels - self.slopes * coef, np.full(len(coef), self.price))
        self.total.begin(spare, self.price)

    def measure(self, coef: Floats) -> float:
        self.rows.measure(Pieces(self.slopes * coef, self.slopes), self.levels)
        self.rows.prices, self.total.room[0] = self.total.multiplier.item(), self.top - self.levels.sum()
        return 0.0

    def eliminate(self) -> tuple[Floats, Floats]:
        diagonal = self.rows.eliminate().diagonal
        self.softness = self.total.ratio.item() * float((1 / self.rows.stiffness).sum())
        self.corner = self.total.ratio.item() / (1 + self.softness)
        self.cross = -self.corner * self.rows.slope
        return diagonal, math.sqrt(self.corner) * self.rows.slope

    def gradient(self) -> Floats:
        gradient = self.rows.pulls()
        total = self.total
        price = self.total.multiplier.item()
        pull = total.pull.item() + total.ratio.item() * self.rows.slip.sum()
        self.ahead = (pull + self.softness * price) / (1 + self.softness)
        return gradient + self.rows.slope * (self.ahead - price)

    def force(self) -> float:
        return -self.ahead

    def follow(self, change: Floats) -> None:
        total, ahead = self.total, self.ahead - self.corner * (self.drift - self.rows.slope @ change)
        self.lift = self.rows.follow(change, total.multiplier.item() - ahead)
        total.move[0] = (total.pull.item() - ahead) / total.ratio.item()

    def advance(self, step: float, dual_step: float) -> None:
        self.levels += step * self.lift

    def shift(self) -> Floats:
        return (self.rows.own.multiplier * self.slopes).sum(axis=0)


class Cone(Norm):
    """The Euclidean norm, with `v = scale * w - offset`: one second-order cone."""

    shape = (0,)

    def __init__(self, scale: Floats, offset: Any = 0.0) -> None:
        self.scale = scale
        self.offset = offset
        self.cone = Cones(np.zeros(len(scale), np.intp), 1)

    def size(self, coef: Floats) -> float:
        return float(np.linalg.norm(self.scale * coef - self.offset))

    def begin(self, pairs: Pairs, coef: Floats, room: float) -> None:
        self.cone.begin(np.append(self.top, self.scale * coef - self.offset), np.array([self.price]))

    def measure(self, coef: Floats) -> float:
        self.cone.measure(np.append(self.top, self.scale * coef - self.offset))
        return 0.0

    def eliminate(self) -> tuple[Any, Floats]:
        self.cone.linearise()
        self.stiffness = self.cone.stiffness.item()
        head = self.cone.k[0]
        bent = self.scale * self.cone.k[1:]
        self.cross = 2 * self.stiffness * head * bent
        self.corner = self.stiffness * (2 * head**2 - 1)
        return self.stiffness * self.scale**2, np.sqrt(2 * self.stiffness) * bent

    def gradient(self) -> Floats:
        return -self.scale * self.cone.pull[1:]

    def force(self) -> float:
        return -float(self.cone.pull[0])

    def follow(self, change: Floats) -> None:
        self.cone.follow(np.append(self.drift, self.scale * change))

    def shift(self) -> Floats:
        return -self.scale * self.cone.multiplier[1:]
