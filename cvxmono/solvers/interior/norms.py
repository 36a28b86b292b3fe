"""`|v| <= top` inside the interior-point method, for an affine v of the coefficients and a variable `top` of the ball.

Besides what a `Limit` gives, each has its Hessian `cross` between the two, and its `corner` and `force` in `top`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats
from ...program.losses.base import Pieces
from .epigraph import Epigraph
from .limits import SIGNS, Limit
from .pairs import AllPairs, Pairs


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
        gradient, total, price = self.rows.pulls(), self.total, self.total.multiplier.item()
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
    """The Euclidean norm, with `v = scale * w - offset`: a second-order cone.

    Its slack s = (top, v) and multiplier z have Nesterov and Todd's scaling W, for which `W z = s / W`. Newton's method
    on their Jordan product gives `next z = pull - W^-2 move`, with `W^-2 = (2 k k' - J) / eta^2` and J = diag(1, -I).
    """

    shape = (0,)
    move: Floats
    change: Floats

    def __init__(self, scale: Floats, offset: Any = 0.0) -> None:
        self.scale, self.offset, self.signs = scale, offset, np.append(1.0, -np.ones(len(scale)))

    def size(self, coef: Floats) -> float:
        return float(np.linalg.norm(self.scale * coef - self.offset))

    def begin(self, pairs: Pairs, coef: Floats, room: float) -> None:
        self.slack = np.append(self.top, self.scale * coef - self.offset)
        self.multiplier = self.signs * self.slack * (self.price / self.top)

    def measure(self, coef: Floats) -> float:
        self.miss = np.append(self.top, self.scale * coef - self.offset) - self.slack
        return 0.0

    def eliminate(self) -> tuple[Any, Floats]:
        primal, dual = self._length(self.slack), self._length(self.multiplier)
        s, z = self.slack / primal, self.multiplier / dual
        self.k, self.stiffness = (self.signs * s + z) / np.sqrt(2 + 2 * s @ z), dual / primal
        self.scaled = self._unscaled(self.slack, 1)
        bent = self.scale * self.k[1:]
        self.cross = 2 * self.stiffness * self.k[0] * bent
        self.corner = self.stiffness * (2 * self.k[0] ** 2 - 1)
        return self.stiffness * self.scale**2, np.sqrt(2 * self.stiffness) * bent

    def set_aim(self, gap: float, trust: float) -> None:
        """Aim at the central point with this gap, less `trust` times the second-order term of the last direction."""
        wanted, point = np.zeros(len(self.signs)), self.scaled
        wanted[0] = gap
        if trust:
            move, change = self._unscaled(self.move, 1), self._unscaled(self.change, -1)
            wanted -= trust * np.append(move @ change, move[0] * change[1:] + change[0] * move[1:])
        first = (self.signs * point) @ wanted / self._length(point) ** 2
        self.pull = self._unscaled(np.append(first, (wanted[1:] - first * point[1:]) / point[0]), 1) - self._hessian(
            self.miss
        )

    def gradient(self) -> Floats:
        return -self.scale * self.pull[1:]

    def force(self) -> float:
        return -float(self.pull[0])

    def follow(self, change: Floats) -> None:
        move = np.append(self.drift, self.scale * change)
        self.move, self.change = move + self.miss, self.pull - self._hessian(move) - self.multiplier
        self.reach = self._reach(self.slack, self.move), self._reach(self.multiplier, self.change)

    def step(self, step: float, dual_step: float) -> None:
        """Move, but stop short of the boundary."""
        self.slack = self.slack + min(step, 0.99 * self.reach[0]) * self.move
        self.multiplier = self.multiplier + min(dual_step, 0.99 * self.reach[1]) * self.change

    def shift(self) -> Floats:
        return -self.scale * self.multiplier[1:]

    def _hessian(self, vector: Floats) -> Floats:
        return self.stiffness * (2 * (self.k @ vector) * self.k - self.signs * vector)

    def _unscaled(self, vector: Floats, sign: int) -> Floats:
        """`W^-sign vector`."""
        head, tail = self.k[0], sign * self.k[1:]
        inner = tail @ vector[1:]
        rotated = np.append(head * vector[0] + inner, vector[1:] + (vector[0] + inner / (1 + head)) * tail)
        return self.stiffness ** (sign / 2) * rotated

    def _length(self, vector: Floats) -> Any:
        tail = np.sqrt(vector[1:] @ vector[1:])
        return np.sqrt(np.maximum(vector[0] - tail, 1e-16 * vector[0]) * (vector[0] + tail))

    def _reach(self, point: Floats, move: Floats) -> float:
        """The step to the boundary, or 2 if that is less."""
        length = self._length(point)
        point, move = point / length, move / length
        head = (self.signs * point) @ move
        tail = move[1:] - (head + move[0]) / (point[0] + 1) * point[1:]
        return 1 / max(float(np.sqrt(tail @ tail) - head), 0.5)


class ConicPairs(AllPairs):
    """Pairs and cones, which share the gap as they did at the first point."""

    def __init__(self, shapes: Sequence[tuple[int, ...]], idle: int, cones: Sequence[Cone]) -> None:
        super().__init__(shapes, idle)
        self.cones = cones
        self.parts: Floats | None = None

    def settle(self) -> None:
        super().settle()
        gaps = np.array([cone.slack @ cone.multiplier for cone in self.cones])
        self.gap += float(gaps.sum())
        self.infeasibility += sum(abs(float(cone.miss @ cone.multiplier)) for cone in self.cones)
        self.parts = gaps / self.gap if self.parts is None else self.parts

    def set_aim(self, aim: Floats | float) -> None:
        super().set_aim(aim)
        for cone in self.cones if np.ndim(aim) == 0 else ():
            cone.set_aim(0.0, 0.0)

    def reach(self) -> tuple[float, float]:
        steps, dual_steps = zip(super().reach(), *(cone.reach for cone in self.cones), strict=True)
        return min(steps), min(dual_steps)

    def corrected(self, gap: float, trust: float) -> Floats:
        assert self.parts is not None
        for cone, part in zip(self.cones, self.parts, strict=True):
            cone.set_aim(gap * part, trust)
        return super().corrected(gap * (1 - self.parts.sum()), trust)

    def advance(self, step: float, dual_step: float, least: float) -> float:
        for cone in self.cones:
            cone.step(step, dual_step)
        return super().advance(step, dual_step, least)
