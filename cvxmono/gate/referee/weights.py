"""The bound on the weights. A row's loss is multiplied by its weight over that bound, so that it stays in [0, 1].

The bound must be fixed before a row comes. A heavier row counts as the bound, and the duels start again after it.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ...data.tables.arrays import Floats, Indices
from ...storage import Stored
from .piece import Piece

HEADROOM = 1.25  # the least factor by which the bound rises, so that a slowly rising record starts few duels again
MOST_HEADROOM = 16  # for weights that keep growing, as those for recency do
SOON = 1.25  # times the rows at the last rise; independent weights seldom set another record before
PEAKS = 16  # heavy rows that are remembered, so that the bound can fall to the next if one is corrected
SHORTEST_MEMORY = 20_000  # rows; a weight is remembered for that long, and until the stream has doubled


@dataclass(frozen=True, eq=False)
class WeightBound(Stored, record="weight_bound"):
    """The bound in force, and the heaviest recent rows. One huge weight must not slow every duel for ever.

    Attributes:
        declared: Whether the user has given the bound, which then never moves.
        headroom: The least factor of its last rise, which was at the row count `raised_at`.
    """

    value: float = 1.0
    declared: bool = False
    positions: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    peaks: Floats = field(default_factory=lambda: np.empty(0))
    headroom: float = HEADROOM
    raised_at: int = 0

    def first_above(self, piece: Piece) -> int | None:
        """The offset of the first row that exceeds the bound, if one does."""
        if piece.weights is None:
            return 0 if self.value < 1 and len(piece) else None
        above = piece.weights > self.value
        return int(above.argmax()) if above.any() else None

    def raised(self, piece: Piece) -> Self:
        """Above every weight of a piece."""
        heaviest = 1.0 if piece.weights is None else float(piece.weights.max())
        headroom = min(self.headroom**2, MOST_HEADROOM) if piece.stop < SOON * self.raised_at else HEADROOM
        return replace(self, value=max(heaviest, headroom * self.value), headroom=headroom, raised_at=piece.stop)

    def seeing(self, piece: Piece) -> Self:
        """With the piece's heaviest rows remembered, and the oldest forgotten."""
        if self.declared or (piece.weights is None and self.value == 1 and not len(self.peaks)):
            return self
        weights = np.ones(len(piece)) if piece.weights is None else piece.weights
        recent = piece.stop < 2 * self.positions + SHORTEST_MEMORY
        candidates = np.flatnonzero(weights >= (np.partition(weights, -PEAKS)[-PEAKS] if len(piece) > PEAKS else 0))
        positions = np.concatenate([self.positions[recent], piece.start + candidates])
        peaks = np.concatenate([self.peaks[recent], weights[candidates]])
        heaviest = np.argsort(peaks, kind="stable")[-PEAKS:]
        return replace(self, positions=positions[heaviest], peaks=peaks[heaviest])

    def revised(self, positions: Indices, weights: Floats) -> Self:
        """With other weights at some rising positions. A row that is gone has the weight 0."""
        places = np.searchsorted(positions, self.positions).clip(max=len(positions) - 1)
        return replace(self, peaks=np.where(positions[places] == self.positions, weights[places], self.peaks))

    def followed(self) -> Self:
        """Lowered, if it is far above every recent weight."""
        heaviest = float(self.peaks.max(initial=0))
        if 0 < 2 * heaviest * self.headroom / HEADROOM < self.value:
            return replace(self, value=heaviest, headroom=HEADROOM)
        return self
