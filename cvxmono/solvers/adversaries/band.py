"""The adversary of a `Band`: `q = mass p - (dropped, from the smallest losses) + (raised, on the largest)`."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...data.matrices.matrix import union
from ...data.tables.arrays import Floats, Indices, Mask, smallest
from ...program.balls.forms import drop_smallest
from ..interior.balls import BandBlock
from .base import Adversary, Response, Weighing

FIRST_ROWS = 200  # among which the ceiling is sought first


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
        weights, sides, cost, moving = self._prices.copy(), [], 0.0, []
        for sign, mass, last, step in zip((-1, 1), (self.form.dropped, self.form.raised), memory, steps, strict=True):
            if not mass:
                sides.append(last)
                continue
            # Each row gets `step p (key - cut)`, but no less than 0, and no more than it has to give.
            keys, before = sign * losses, last.masses / (step * self.shares[last.rows])
            keys[last.rows] += before
            cap = self.form.mass / step if sign < 0 else np.inf
            rows, depths, free = self._fill(keys, mass / step, cap, len(last.rows))
            masses = step * self.shares[rows] * depths
            weights[rows] += sign * masses
            keys[...] = 0
            keys[last.rows] = before
            cost += (masses @ (depths - 2 * keys[rows]) + last.masses @ before) / 2
            sides.append(Side(rows, masses))
            moving.append((rows[free], step))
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
        return dropped @ losses[low] - least, band.raised * losses.max() - raised @ losses[high]

    @cached_property
    def _prices(self) -> Floats:
        return self.form.mass * self.shares

    @cached_property
    def _least(self) -> float:
        return float(self.shares.min())

    def _fill(self, keys: Floats, total: float, cap: float, expected: int) -> tuple[Indices, Floats, Mask]:
        """Find the cut at which `sum p clip(key - cut, 0, cap) = total`. About `expected` rows lie above it.

        Return the rows above it, their clipped depths, and which of them are not at the cap.
        """
        # Rows that could hold the total by themselves bound the cut from below, and leave few keys to sort.
        count = int(min(FIRST_ROWS + max(2 * total / (cap * self._least), 1.3 * expected), len(keys)))
        rows = smallest(-keys, count)
        cut = _cut(keys[rows], self.shares[rows], total, cap)
        if cut < keys[rows[-1]] and count < len(keys):
            rows = np.flatnonzero(keys > cut)
            cut = _cut(keys[rows], self.shares[rows], total, cap)
        rows = rows[keys[rows] > cut]
        depths = np.minimum(keys[rows] - cut, cap)
        return rows, depths, depths < cap


def _cut(keys: Floats, shares: Floats, total: float, cap: float) -> float:
    """The sum is piecewise linear in the cut, and bends where a row starts to fill and where it is full."""
    if cap < np.inf:
        keys, shares = np.concatenate([keys, keys - cap]), np.concatenate([shares, -shares])
    order = np.argsort(-keys)
    keys, rates = keys[order], shares[order].cumsum()
    sums = np.append(0, (rates[:-1] * (keys[:-1] - keys[1:])).cumsum())
    last = max(int(np.searchsorted(sums, total)) - 1, 0)
    return keys[last] - (total - sums[last]) / max(rates[last], 1e-300)
