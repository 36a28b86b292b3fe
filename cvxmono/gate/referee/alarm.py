"""The drift alarm: bets on the ranks of one frozen model's errors among its earlier errors.

The first errors cut the line into cells. For exchangeable rows, a later error falls into each cell with a chance in
proportion to one more than the count there, so its centred mid-rank s has mean 0 and `E exp(b s) <= sinh(b) / b`.
A fresh stake from a summable prior starts at each block of rows, and the alarm rings when one has grown to
`1 / level`. The proof is in docs/guarantee.md.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ...data.identity.marks import uniform
from ...data.tables.arrays import Floats, Indices
from ...storage import Stored
from ..rules.driver import Proposal
from ..scoring.scorer import Model

CELLS = 16
BLOCK = 20  # rows for each stake, and so how exactly a change is placed
OUTGROWN = 8  # times the rows of the watched model
OVERLAP = 400  # units for which a watch goes on beside the next, which at first has too little to compare with
SETTLING, TENURE = 2, 4000  # handovers after an alarm, and the units that each later watch has to show a slow change
PATIENCE = 50  # blocks that share half of the prior
_SIZES = 2.4 * 0.45 ** np.arange(5)  # the best bet is about three times the mean rank
BETS = np.concatenate([_SIZES, -_SIZES])[:, None]
_COSTS = BLOCK * np.log(np.sinh(BETS) / BETS)
_AHEAD = np.sign(np.subtract.outer(np.arange(CELLS), np.arange(CELLS))).T.astype(float)
_KINDS = np.arange(2)[:, None]  # the signed error, and its size


class Alarm(NamedTuple):
    """When the alarm rang, where the winning stake began, that stake's wealth, and the wealth that rings."""

    rows: int
    change: int
    evidence: float
    threshold: float


@dataclass(frozen=True, eq=False)
class Watch(Stored, record="watch", version=2):
    """The bets so far.

    Attributes:
        trained_on: The rows behind the model. 0 after an alarm or a model from outside: it then follows the promotions.
        level: The chance that any watch rings falsely before the next alarm.
        number: How many watches there were before this one since the last alarm. Each has its own share of `level`.
        edges: The ends of the cells, once enough errors have come.
        counts: One more than the number of later errors in each cell.
        wealth: The logarithm of each bet's best stake, and `began` the row count at which that was placed.
        waiting: The errors that do not fill a block yet, over their positions.
        previous: The watch before this one, while it goes on, and `overlap` the units that it has left.
    """

    model: Model
    trained_on: int
    level: float
    number: int = 0
    edges: Floats | None = None
    counts: Floats = field(default_factory=lambda: np.ones((2, CELLS)))
    blocks: int = 0
    wealth: Floats = field(default_factory=lambda: np.full((2, len(BETS)), -np.inf))
    began: Floats = field(default_factory=lambda: np.zeros((2, len(BETS))))
    waiting: Floats = field(default_factory=lambda: np.empty((3, 0)))
    previous: "Watch | None" = None
    overlap: int = 0

    @property
    def threshold(self) -> float:
        """The wealth that rings."""
        return (self.number + 1) * (self.number + 2) / self.level

    def outgrown(self, served: Proposal[Model]) -> bool:
        """Whether the served model should take over: a poor model's errors show little, but a long watch shows most.

        Once the stream has changed, another model's errors may not move with those of the served one.
        """
        better = served.model is not self.model and served.trained_on >= OUTGROWN * self.trained_on
        better &= bool(self.trained_on) or self.number < SETTLING or self.blocks * BLOCK >= TENURE
        # A stake that has grown may be about to ring, and one that grows slowly would outlast the overlap.
        return better and not self.previous and bool(self.wealth.max() < _log_prior(self.blocks) + 4)

    def handed_to(self, served: Proposal[Model], overlap: int = OVERLAP) -> "Watch":
        """A new watch, on the next share of the level."""
        new = served.model, self.trained_on and served.trained_on, self.level, self.number + 1
        return Watch(*new, previous=self if overlap else None, overlap=overlap)

    def shown(self, errors_of: Callable[[Model], Floats], positions: Indices) -> tuple["Watch", Alarm | None]:
        """As `after`, for this watch and any previous one, given any model's errors."""
        watch, alarm = self.after(errors_of(self.model), positions)
        if self.previous is None:
            return watch, alarm
        count = min(self.overlap, len(positions))
        previous, other = self.previous.after(errors_of(self.previous.model)[:, :count], positions[:count])
        watch = replace(watch, previous=previous if count < self.overlap else None, overlap=self.overlap - count)
        return watch, min(filter(None, (alarm, other)), default=None)

    def primed(self, errors: Floats) -> "Watch":
        """A new watch that takes these errors, in a random order, as the earlier ones, and bets on none of them."""
        keys = _keys(errors, -2 - np.arange(errors.shape[1]))
        edges = np.sort(keys[:, : CELLS - 1])
        cells = _cells(edges, keys[:, CELLS - 1 :]) + CELLS * _KINDS
        counts = np.bincount(cells.ravel(), minlength=2 * CELLS).astype(float) + 1
        return replace(self, edges=edges, counts=counts.reshape(2, -1))

    def after(self, errors: Floats, positions: Indices) -> tuple["Watch", Alarm | None]:
        """The watch after the errors of the rows at these positions, and the first alarm among them."""
        new: Floats = np.concatenate([_keys(errors, positions), positions[None]])
        rows, edges = np.concatenate([self.waiting, new], axis=1), self.edges
        if edges is None and rows.shape[1] >= CELLS - 1:
            edges, rows = np.sort(rows[:2, : CELLS - 1]), rows[:, CELLS - 1 :]
        if edges is None or not (count := rows.shape[1] // BLOCK):
            return replace(self, edges=edges, waiting=rows), None

        full = count * BLOCK
        slots = _cells(edges, rows[:2, :full]) + CELLS * (np.arange(full) // BLOCK + count * _KINDS)
        fresh = np.bincount(slots.ravel(), minlength=2 * count * CELLS).reshape(2, count, CELLS)
        counts = self.counts[:, None] + fresh.cumsum(axis=1)
        # Comparisons within a block cancel, so its ranks add up to this, each over the total at the block's end.
        totals = self.counts[0].sum() + BLOCK * np.arange(1, count + 1)
        steps = BETS * (np.einsum("kbc,kbc->kb", fresh, counts @ _AHEAD) / totals)[:, None] - _COSTS
        grown = steps.cumsum(axis=2)
        placed = _log_prior(np.arange(self.blocks, self.blocks + count)) - grown + steps
        stakes = np.concatenate([self.wealth[:, :, None], placed], axis=2)
        wealth = grown + np.maximum.accumulate(stakes, axis=2)[:, :, 1:]

        starts = rows[2, :full:BLOCK]
        if wealth.max() >= math.log(self.threshold):
            block = int(np.argmax(wealth.max(axis=(0, 1)) >= math.log(self.threshold)))
            best = np.unravel_index(wealth[:, :, block].argmax(), self.wealth.shape)
            change = np.append(self.began[best], starts)[stakes[best][: block + 2].argmax()]
            evidence = max(math.exp(wealth[best][block]), self.threshold)
            return self, Alarm(int(rows[2, (block + 1) * BLOCK - 1]) + 1, int(change), evidence, self.threshold)
        leading = stakes.argmax(axis=2)
        began = np.where(leading > 0, starts[leading - 1], self.began)
        state = edges, counts[:, -1].copy(), self.blocks + count, wealth[:, :, -1].copy(), began, rows[:, full:].copy()
        return Watch(self.model, self.trained_on, self.level, self.number, *state), None


def _log_prior(blocks: Indices | int) -> Floats:
    """The stake of each bet at a block. Over all blocks, bets and both kinds of error they sum to 1."""
    return np.log(PATIENCE / (2 * len(BETS)) / ((blocks + PATIENCE) * (blocks + PATIENCE + 1.0)))


def _keys(errors: Floats, positions: Indices) -> Floats:
    """The errors with their ties broken at random."""
    errors = np.minimum(np.maximum(errors, -1e300), 1e300)
    return errors + (1e-6 * np.abs(errors) + 1e-200) * uniform(positions)


def _cells(edges: Floats, keys: Floats) -> Indices:
    return (keys[:, None] > edges[:, :, None]).sum(axis=1, dtype=np.uint8)
