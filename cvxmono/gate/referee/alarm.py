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
    """The bets so far. The first axis of each array is the kind of error.

    Attributes:
        threshold: The wealth that rings.
        edges: The ends of the cells, once enough errors have come.
        counts: One more than the number of later errors in each cell.
        wealth: The logarithm of each bet's best stake, and `began` the position at which that was placed.
        waiting: The errors that have not been bet on yet, and `positions` those of their rows.
    """

    threshold: float
    edges: Floats | None = None
    counts: Floats = field(default_factory=lambda: np.ones((2, CELLS)))
    blocks: int = 0
    wealth: Floats = field(default_factory=lambda: np.full((2, len(BETS)), -np.inf))
    began: Floats = field(default_factory=lambda: np.zeros((2, len(BETS))))
    waiting: Floats = field(default_factory=lambda: np.empty((2, 0)))
    positions: Indices = field(default_factory=lambda: np.empty(0, np.intp))

    def primed(self, errors: Floats) -> Self:
        """New bets that take these errors as the earlier ones, and bet on none of them."""
        keys = _keys(errors, -2 - np.arange(errors.shape[1]))
        edges = np.sort(keys[:, : CELLS - 1])
        cells = _cells(edges, keys[:, CELLS - 1 :]) + CELLS * _KINDS
        counts = np.bincount(cells.ravel(), minlength=2 * CELLS).astype(float) + 1
        return replace(self, edges=edges, counts=counts.reshape(2, -1))

    def noting(self, errors: Floats, positions: Indices) -> Self:
        """With more errors waiting."""
        waiting = np.concatenate([self.waiting, _keys(errors, positions)], axis=1)
        return replace(self, waiting=waiting, positions=np.concatenate([self.positions, positions]))

    def settled(self) -> tuple[Self, Ring | None]:
        """The bets after each full block of the waiting errors, and the first ring among them."""
        if self.edges is None:
            if len(self.positions) < CELLS - 1:
                return self, None
            return self._after(CELLS - 1, edges=np.sort(self.waiting[:, : CELLS - 1])).settled()
        blocks = len(self.positions) // BLOCK
        if not blocks:
            return self, None

        # From here on the axes are the kind of error, the bet and the block.
        steps, counts = self._winnings(self.edges, blocks)
        grown = steps.cumsum(axis=2)
        # Each stake is taken back to before the first block, so that the best so far is a running maximum.
        placed = _log_prior(np.arange(self.blocks, self.blocks + blocks)) - grown + steps
        stakes = np.concatenate([self.wealth[:, :, None], placed], axis=2)
        wealth = grown + np.maximum.accumulate(stakes, axis=2)[:, :, 1:]
        if wealth.max() >= math.log(self.threshold):
            return self, self._first_ring(wealth, stakes)

        leading = stakes.argmax(axis=2)
        began = np.where(leading > 0, self.positions[(leading - 1) * BLOCK], self.began)
        settled = replace(self, counts=counts, blocks=self.blocks + blocks, wealth=wealth[:, :, -1].copy(), began=began)
        return settled._after(blocks * BLOCK, self.edges), None

    def _after(self, used: int, edges: Floats) -> Self:
        """Without the first few of the waiting errors."""
        return replace(self, edges=edges, waiting=self.waiting[:, used:].copy(), positions=self.positions[used:].copy())

    def _winnings(self, edges: Floats, blocks: int) -> tuple[Floats, Floats]:
        """The logarithm of what each bet wins in each of the next blocks, and the cells' counts after the last."""
        block_of = np.arange(blocks * BLOCK) // BLOCK
        slots = _cells(edges, self.waiting[:, : blocks * BLOCK]) + CELLS * (block_of + blocks * _KINDS)
        fresh = np.bincount(slots.ravel(), minlength=2 * blocks * CELLS).reshape(2, blocks, CELLS)
        counts = self.counts[:, None] + fresh.cumsum(axis=1)
        # Comparisons within a block cancel, so its ranks add up to this, each over the total at the block's end.
        totals = self.counts[0].sum() + BLOCK * np.arange(1, blocks + 1)
        ranks = np.einsum("kbc,kbc->kb", fresh, counts @ _AHEAD) / totals
        return BETS * ranks[:, None] - _COSTS, counts[:, -1].copy()

    def _first_ring(self, wealth: Floats, stakes: Floats) -> Ring:
        block = int(np.argmax(wealth.max(axis=(0, 1)) >= math.log(self.threshold)))
        bet = np.unravel_index(wealth[:, :, block].argmax(), self.wealth.shape)
        starts = np.append(self.began[bet], self.positions[::BLOCK])  # of each of the `stakes`
        return Ring(
            rows=int(self.positions[(block + 1) * BLOCK - 1]) + 1,
            change=int(starts[stakes[bet][: block + 2].argmax()]),
            evidence=max(math.exp(wealth[bet][block]), self.threshold),
        )


def _log_prior(blocks: Indices | int) -> Floats:
    """The stake of each bet at a block. Over all blocks, bets and both kinds of error they sum to 1."""
    return np.log(PATIENCE / (2 * len(BETS)) / ((blocks + PATIENCE) * (blocks + PATIENCE + 1.0)))


def _keys(errors: Floats, positions: Indices) -> Floats:
    """The errors with their ties broken at random."""
    errors = np.minimum(np.maximum(errors, -1e300), 1e300)
    return errors + (1e-6 * np.abs(errors) + 1e-200) * uniform(positions)


def _cells(edges: Floats, keys: Floats) -> Indices:
    return (keys[:, None] > edges[:, :, None]).sum(axis=1, dtype=np.uint8)
