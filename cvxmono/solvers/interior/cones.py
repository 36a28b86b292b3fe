"""Second-order cones `|v| <= top` inside the interior-point method.

A slack s = (top, v) and its multiplier z have Nesterov and Todd's scaling W, for which `W z = s / W`. Newton's method
on their Jordan product gives `next z = pull - W^-2 move`, with `W^-2 = stiffness (2 k k' - J)` and J = diag(1, -I).
"""

from collections.abc import Sequence

import numpy as np

from ...data.tables.arrays import Floats, Indices
from .pairs import AllPairs


class Cones:
    """Several cones at once. A vector holds each cone's top, and then the entries of v, whose cones are `owners`."""

    move: Floats
    change: Floats

    def __init__(self, owners: Indices, count: int) -> None:
        self.owners, self.count = owners, count

    def inner(self, tail: Floats, other: Floats) -> Floats:
        """The inner product of two v within each cone."""
        if self.count == 1:
            return np.array([tail @ other])
        return np.bincount(self.owners, tail * other, self.count).astype(float, copy=False)

    def spread(self, values: Floats) -> Floats:
        """Each cone's value at each entry of its v."""
        return values if self.count == 1 else values[self.owners]

    def split(self, vector: Floats) -> tuple[Floats, Floats]:
        """The tops, and the entries of v."""
        return vector[: self.count], vector[self.count :]

    def begin(self, slack: Floats, prices: Floats) -> None:
        """Start on the central path, with these multipliers of the tops."""
        self.slack = slack
        self.multiplier = self._scaled(self._mirrored(slack), prices / slack[: self.count])
        gaps = self._dot(self.slack, self.multiplier)
        self.parts = gaps / gaps.sum()

    def measure(self, room: Floats) -> None:
        self.miss = room - self.slack

    def linearise(self) -> None:
        """Work out `k` and `stiffness`."""
        primal, dual = self._length(self.slack), self._length(self.multiplier)
        s, z = self._scaled(self.slack, 1 / primal), self._scaled(self.multiplier, 1 / dual)
        self.k = self._scaled(self._mirrored(s) + z, 1 / np.sqrt(2 + 2 * self._dot(s, z)))
        self.stiffness = dual / primal
        self.point = self._unscaled(self.slack, 1)

    def set_aim(self, gap: float, trust: float) -> None:
        """Aim at the central point with this gap, less `trust` times the second-order term of the last direction."""
        top, tail = self.split(self.point)
        wanted, wanted_tail = gap * self.parts, np.zeros(len(tail))
        if trust:
            move, move_tail = self.split(self._unscaled(self.move, 1))
            change, change_tail = self.split(self._unscaled(self.change, -1))
            wanted = wanted - trust * (move * change + self.inner(move_tail, change_tail))
            wanted_tail = -trust * (self.spread(move) * change_tail + self.spread(change) * move_tail)
        first = (top * wanted - self.inner(tail, wanted_tail)) / self._length(self.point) ** 2
        quotient = np.concatenate([first, (wanted_tail - self.spread(first) * tail) / self.spread(top)])
        self.pull = self._unscaled(quotient, 1) - self._hessian(self.miss)

    def follow(self, move: Floats) -> None:
        """Work out the changes that follow from a move of the room."""
        self.move, self.change = move + self.miss, self.pull - self._hessian(move) - self.multiplier
        self.reach = self._reach(self.slack, self.move), self._reach(self.multiplier, self.change)

    def step(self, step: float, dual_step: float) -> None:
        """Move, but stop short of the boundary."""
        self.slack = self.slack + min(step, 0.99 * self.reach[0]) * self.move
        self.multiplier = self.multiplier + min(dual_step, 0.99 * self.reach[1]) * self.change

    def _dot(self, vector: Floats, other: Floats) -> Floats:
        count = self.count
        return vector[:count] * other[:count] + self.inner(vector[count:], other[count:])

    def _scaled(self, vector: Floats, factors: Floats) -> Floats:
        return vector * (factors if self.count == 1 else np.concatenate([factors, factors[self.owners]]))

    def _mirrored(self, vector: Floats) -> Floats:
        """`J vector`."""
        return np.concatenate([vector[: self.count], -vector[self.count :]])

    def _hessian(self, vector: Floats) -> Floats:
        along = self._scaled(self.k, 2 * self._dot(self.k, vector))
        return self._scaled(along - self._mirrored(vector), self.stiffness)

    def _unscaled(self, vector: Floats, sign: int) -> Floats:
        """`W^-sign vector`."""
        (head, axis), (top, tail) = self.split(self.k), self.split(vector)
        inner = sign * self.inner(axis, tail)
        rotated = np.concatenate([head * top + inner, tail + self.spread(sign * (top + inner / (1 + head))) * axis])
        return self._scaled(rotated, self.stiffness ** (sign / 2))

    def _length(self, vector: Floats) -> Floats:
        top, tail = self.split(vector)
        size = np.sqrt(self.inner(tail, tail))
        return np.sqrt(np.maximum(top - size, 1e-16 * top) * (top + size))

    def _reach(self, point: Floats, move: Floats) -> float:
        """The step to the nearest boundary, or 2 if that is less."""
        unit = 1 / self._length(point)
        (top, tail), (rise, turn) = self.split(self._scaled(point, unit)), self.split(self._scaled(move, unit))
        head = top * rise - self.inner(tail, turn)
        rest = turn - self.spread((head + rise) / (top + 1)) * tail
        return 1 / float((np.sqrt(self.inner(rest, rest)) - head).max(initial=0.5))


class ConicPairs(AllPairs):
    """Pairs and cones, which share the gap as they did at the first point."""

    def __init__(self, shapes: Sequence[tuple[int, ...]], idle: int, cones: Sequence[Cones]) -> None:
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
