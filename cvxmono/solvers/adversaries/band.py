"""The adversary of a `Band`: `q = mass p - (dropped, from the smallest losses) + (raised, on the largest)`."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...data.matrices.matrix import union
from ...data.tables.arrays import Floats, Indices
from ...program.balls.forms import drop_smallest
from ..interior.balls import BandBlock
from .base import NO_ROWS, Adversary, Response, Weighing
from .filling import fill

MORE_ROWS = 1.3  # times as many as the last time: about the most that a side will lie on


class Side(NamedTuple):
    """The mass that one side of a band has moved, which lies on a few rows."""

    rows: Indices
    masses: Floats


class Move(NamedTuple):
    """A side's new masses, the rows in which they follow the losses, and what the move was charged."""

    side: Side
    moving: Indices
    step: float
    cost: float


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
        band = self.form
        kept = self.form.mass * self.shares
        floor = -np.inf
        if band.dropped:
            kept, floor = drop_smallest(keys, kept, band.dropped)
        value = float(kept @ losses + band.raised * losses.max())
        return Weighing(value, band, self.shares, kept, floor if floor > losses.min() else -np.inf)

    def recall(self, weights: Floats | None) -> Any:
        change = np.zeros(len(self.shares)) if weights is None else weights - self._prices
        dropped, raised = np.flatnonzero(change < -1e-3 * self.shares), np.flatnonzero(change > 1e-3 * self.shares)
        return Side(dropped, -change[dropped]), Side(raised, change[raised])

    def respond(self, losses: Floats, memory: Any, steps: Floats) -> Response:
        band = self.form
        dropped, raised = memory
        floor_step, ceiling_step = steps
        if not (band.dropped or band.raised):
            return Response(
                value=float(self._prices @ losses),
                weights=self._prices,
                rows=NO_ROWS,
                sensitivity=np.empty(0),
                couplings=np.empty((0, 0)),
                memory=memory,
            )
        weights = self._prices.copy()
        moves = []
        if band.dropped:  # a row can lose no more than it has
            moves.append(self._move(-losses, band.dropped, dropped, floor_step, cap=band.mass / floor_step))
            dropped = moves[-1].side
            weights[dropped.rows] -= dropped.masses
        if band.raised:
            moves.append(self._move(losses.copy(), band.raised, raised, ceiling_step, cap=np.inf))
            raised = moves[-1].side
            weights[raised.rows] += raised.masses
        weights[dropped.rows] = np.maximum(weights[dropped.rows], 0)

        rows = union(*(move.moving for move in moves))
        rates = np.zeros((len(moves), len(rows)))
        for of_side, move in zip(rates, moves, strict=True):
            of_side[np.searchsorted(rows, move.moving)] = move.step * self.shares[move.moving]
        return Response(
            value=float(weights @ losses - sum(move.cost for move in moves)),
            weights=weights,
            rows=rows,
            sensitivity=rates.sum(axis=0),
            couplings=rates / np.sqrt(rates.sum(axis=1, keepdims=True) + 1e-300),
            memory=(dropped, raised),
        )

    def shortfalls(self, losses: Floats, response: Response) -> tuple[float, float]:
        band = self.form
        dropped, raised = response.memory
        at_floor = dropped.masses @ losses[dropped.rows]
        if band.dropped:
            at_floor -= (self._prices - drop_smallest(losses, self._prices, band.dropped)[0]) @ losses
        at_ceiling = band.raised * losses.max() - raised.masses @ losses[raised.rows] if band.raised else 0.0
        return at_floor, at_ceiling

    def _move(self, keys: Floats, mass: float, last: Side, step: float, cap: float) -> Move:
        """Each row gets `step p (key - cut)` of the mass, from 0 up to `step p cap`. The keys are overwritten."""
        before = last.masses / (step * self.shares[last.rows])
        keys[last.rows] += before
        expected = max(2 * mass / (step * cap * self._least), MORE_ROWS * len(last.rows))
        rows, depths, _ = fill(keys, self.shares, mass / step, cap, expected)
        masses = step * self.shares[rows] * depths
        keys[rows] = 0
        keys[last.rows] = before
        cost = float(masses @ (depths - 2 * keys[rows]) + last.masses @ before) / 2
        return Move(Side(rows, masses), moving=rows[depths < cap], step=step, cost=cost)

    @cached_property
    def _prices(self) -> Floats:
        return self.form.mass * self.shares

    @cached_property
    def _least(self) -> float:
        return float(self.shares.min())
