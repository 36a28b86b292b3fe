"""The adversary of a `Band`: `q = mass p - (dropped, from the smallest losses) + (raised, on the largest)`."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...data.matrices.matrix import union
from ...data.tables.arrays import Floats, Indices
from ...program.balls.forms import drop_smallest
from ..interior.balls import BandBlock
from .base import Adversary, Response, Weighing
from .filling import fill


class Side(NamedTuple):
    """The mass that one side of a band has moved, which lies on a few rows."""

    rows: Indices
    masses: Floats


class BandAdversary(Adversary):
    bold = responds = True

    @property
    def raised(self) -> float:
        return self.form.raised

    @property
    def screening_cost(self) -> float:
        return 1.0

    def block(self) -> BandBlock:
        return BandBlock(self.form, self.shares)

    def weigh(self, losses: Floats, keys: Floats) -> Weighing:
        band, kept, floor = self.form, self.form.mass * self.shares, -np.inf
        if band.dropped:
            kept, floor = drop_smallest(keys, kept, band.dropped)
        value = float(kept @ losses + band.raised * losses.max())
        return Weighing(value, band, self.shares, kept, floor if floor > losses.min() else -np.inf)

    def recall(self, weights: Floats | None) -> Any:
        change = np.zeros(len(self.shares)) if weights is None else weights - self._prices
        dropped, raised = np.flatnonzero(change < -1e-3 * self.shares), np.flatnonzero(change > 1e-3 * self.shares)
        return Side(dropped, -change[dropped]), Side(raised, change[raised])

    def respond(self, losses: Floats, memory: Any, steps: Floats) -> Response:
        if not (self.form.dropped or self.form.raised):
            nothing = np.empty(0, int), np.empty(0), np.empty((0, 0))
            return Response(float(self._prices @ losses), self._prices, *nothing, memory)
        weights, sides, cost, moving = self._prices.copy(), [], 0.0, []
        for sign, mass, last, step in zip((-1, 1), (self.form.dropped, self.form.raised), memory, steps, strict=True):
            if not mass:
                sides.append(last)
                continue
            # Each row gets `step p (key - cut)`, but no less than 0, and no more than it has to give.
            keys, before = sign * losses, last.masses / (step * self.shares[last.rows])
            keys[last.rows] += before
            cap = self.form.mass / step if sign < 0 else np.inf
            expected = max(2 * mass / (step * cap * self._least), 1.3 * len(last.rows))
            rows, depths, _ = fill(keys, self.shares, mass / step, cap, expected)
            masses = step * self.shares[rows] * depths
            weights[rows] += sign * masses
            keys[...] = 0
            keys[last.rows] = before
            cost += (masses @ (depths - 2 * keys[rows]) + last.masses @ before) / 2
            sides.append(Side(rows, masses))
            moving.append((rows[depths < cap], step))
        rows = union(np.empty(0, int), *(part for part, _ in moving))
        couplings = np.zeros((len(moving), len(rows)))
        for coupling, (part, step) in zip(couplings, moving, strict=True):
            coupling[np.searchsorted(rows, part)] = step * self.shares[part]
        sensitivity = couplings.sum(axis=0)
        couplings /= np.sqrt(couplings.sum(axis=1, keepdims=True) + 1e-300)
        np.maximum(weights, 0, out=weights)
        return Response(float(weights @ losses - cost), weights, rows, sensitivity, couplings, sides)

    def shortfalls(self, losses: Floats, response: Response) -> tuple[float, float]:
        ((low, dropped), (high, raised)), band = response.memory, self.form
        least = (self._prices - drop_smallest(losses, self._prices, band.dropped)[0]) @ losses if band.dropped else 0
        return dropped @ losses[low] - least, band.raised * losses.max() - raised @ losses[high] if band.raised else 0

    @cached_property
    def _prices(self) -> Floats:
        return self.form.mass * self.shares

    @cached_property
    def _least(self) -> float:
        return float(self.shares.min())
