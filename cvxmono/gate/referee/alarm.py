"""The drift alarm: bets on the ranks of one frozen model's errors among its earlier errors.

The first errors cut the line into cells. For exchangeable rows, a later error falls into each cell with a chance in
proportion to one more than the count there, so its centred mid-rank s has mean 0 and `E exp(b s) <= sinh(b) / b`.
A fresh stake from a summable prior starts at each block of rows, and the alarm rings when one has grown to
`1 / level`. The proof is in docs/guarantee.md.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from ...data.identity.marks import uniform
from ...data.tables.arrays import Floats, Indices
from ...storage import Stored

CELLS = 16
BLOCK = 20  # rows for each stake
PATIENCE = 50  # blocks that share half of the prior
_SIZES = 2.4 * 0.45 ** np.arange(5)  # the best bet is about three times the mean rank
BETS = np.concatenate([_SIZES, -_SIZES])[:, None]
_COSTS = BLOCK * np.log(np.sinh(BETS) / BETS)
_AHEAD = np.sign(np.subtract.outer(np.arange(CELLS), np.arange(CELLS))).T.astype(float)
_KINDS = np.arange(2)[:, None]  # the signed error, and its size


class Ring(NamedTuple):
    """The position after the error that rang, where the winning stake began, and that stake's wealth."""

    rows: int
    change: int
    evidence: float


@dataclass(frozen=True, eq=False)
class RankBets(Stored, record="rank_bets"):
    """The bets so far.

    Attributes:
        threshold: The wealth that rings.
        edges: The ends of the cells, once enough errors have come.
        counts: One more than the number of later errors in each cell.
        wealth: The logarithm of each bet's best stake, and `began` the position at which that was placed.
        waiting: The errors that have not been bet on yet, over their positions.
    """

    threshold: float
    edges: Floats | None = None
    counts: Floats = field(default_factory=lambda: np.ones((2, CELLS)))
    blocks: int = 0
    wealth: Floats = field(default_factory=lambda: np.full((2, len(BETS)), -np.inf))
    began: Floats = field(default_factory=lambda: np.zeros((2, len(BETS))))
    waiting: Floats = field(default_factory=lambda: np.empty((3, 0)))

    def primed(self, errors: Floats) -> Self:
        """New bets that take these errors as the earlier ones, and bet on none of them."""
        keys = _keys(errors, -2 - np.arange(errors.shape[1]))
        edges = np.sort(keys[:, : CELLS - 1])
        cells = _cells(edges, keys[:, CELLS - 1 :]) + CELLS * _KINDS
        counts = np.bincount(cells.ravel(), minlength=2 * CELLS).astype(float) + 1
        return replace(self, edges=edges, counts=counts.reshape(2, -1))

    def noting(self, errors: Floats, positions: Indices) -> Self:
        """With more errors waiting."""
        new = np.concatenate([_keys(errors, positions), positions[None]])
        return replace(self, waiting=np.concatenate([self.waiting, new], axis=1))

    def settled(self) -> tuple[Self, Ring | None]:
        """The bets after each full block of the waiting errors, and the first ring among them."""
        rows, edges = self.waiting, self.edges
        if edges is None and rows.shape[1] >= CELLS - 1:
            edges, rows = np.sort(rows[:2, : CELLS - 1]), rows[:, CELLS - 1 :]
        if edges is None or not (blocks := rows.shape[1] // BLOCK):
            return replace(self, edges=edges, waiting=rows), None

        full = blocks * BLOCK
        slots = _cells(edges, rows[:2, :full]) + CELLS * (np.arange(full) // BLOCK + blocks * _KINDS)
        fresh = np.bincount(slots.ravel(), minlength=2 * blocks * CELLS).reshape(2, blocks, CELLS)
        counts = self.counts[:, None] + fresh.cumsum(axis=1)
        # Comparisons within a block cancel, so its ranks add up to this, each over the total at the block's end.
        totals = self.counts[0].sum() + BLOCK * np.arange(1, blocks + 1)
        steps = BETS * (np.einsum("kbc,kbc->kb", fresh, counts @ _AHEAD) / totals)[:, None] - _COSTS
        grown = steps.cumsum(axis=2)
        placed = _log_prior(np.arange(self.blocks, self.blocks + blocks)) - grown + steps
        stakes = np.concatenate([self.wealth[:, :, None], placed], axis=2)
        wealth = grown + np.maximum.accumulate(stakes, axis=2)[:, :, 1:]

        starts = rows[2, :full:BLOCK]
        if wealth.max() >= math.log(self.threshold):
            block = int(np.argmax(wealth.max(axis=(0, 1)) >= math.log(self.threshold)))
            best = np.unravel_index(wealth[:, :, block].argmax(), self.wealth.shape)
            return self, Ring(
                rows=int(rows[2, (block + 1) * BLOCK - 1]) + 1,
                change=int(np.append(self.began[best], starts)[stakes[best][: block + 2].argmax()]),
                evidence=max(math.exp(wealth[best][block]), self.threshold),
            )
        leading = stakes.argmax(axis=2)
        settled = replace(
            self,
            edges=edges,
            counts=counts[:, -1].copy(),
            blocks=self.blocks + blocks,
            wealth=wealth[:, :, -1].copy(),
            began=np.where(leading > 0, starts[leading - 1], self.began),
            waiting=rows[:, full:].copy(),
        )
        return settled, None


def _log_prior(blocks: Indices | int) -> Floats:
    """The stake of each bet at a block. Over all blocks, bets and both kinds of error they sum to 1."""
    return np.log(PATIENCE / (2 * len(BETS)) / ((blocks + PATIENCE) * (blocks + PATIENCE + 1.0)))


def _keys(errors: Floats, positions: Indices) -> Floats:
    """The errors with their ties broken at random."""
    errors = np.minimum(np.maximum(errors, -1e300), 1e300)
    return errors + (1e-6 * np.abs(errors) + 1e-200) * uniform(positions)


def _cells(edges: Floats, keys: Floats) -> Indices:
    return (keys[:, None] > edges[:, :, None]).sum(axis=1, dtype=np.uint8)
