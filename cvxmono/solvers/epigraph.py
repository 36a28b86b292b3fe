"""The rows' constraints `piece(score) <= level`, with their multipliers eliminated.

What remains for each row, with q the sum of its multipliers and a the gradient in its score, is

    next q = pull - stiffness * (d level - slope . d score)
    next a = tilt + slope * next q + curvature * d score
"""

from typing import Any

import numpy as np

from ..arrays import Floats
from ..losses.base import Pieces
from .curvature import Coupled, Separate
from .pairs import Pairs

total = np.add.reduce


class Epigraph:
    """One score per row, and a loss that is a single smooth piece."""

    slope: Floats
    stiffness: Floats
    curvature: Any

    def __init__(self, pairs: Pairs) -> None:
        self.pairs = pairs

    @staticmethod
    def of(pieces: Pieces, scores: Floats, pairs: Pairs) -> "Epigraph":
        """The simplest kind that fits a loss."""
        if scores.ndim == 2:
            return Multiclass(pairs)
        return Epigraph(pairs) if len(pieces.values) == 1 and pieces.curvatures is not None else Kinked(pairs)

    def begin(self, slack: Floats, weights: Floats) -> None:
        """Share each row's weight among its pieces, so that their products with the slacks are equal."""
        self.pairs.begin(slack, weights / (slack * total(1 / slack)))

    def measure(self, pieces: Pieces, levels: Floats) -> None:
        """Linearise at new scores."""
        self.pieces = pieces
        self.bends: Any = pieces.curvatures
        np.subtract(levels, pieces.values, out=self.pairs.room)

    def eliminate(self) -> None:
        """Work out `slope`, `stiffness` and `curvature`."""
        self.slope, self.stiffness = self.pieces.slopes[0], self.pairs.ratio[0]
        self.curvature = (self.pairs.multiplier * self.bends)[0]

    def pulls(self) -> tuple[Floats, Any]:
        """`pull` and `tilt`."""
        return self.pairs.pull[0], 0.0

    def hessian(self, give: Floats) -> Separate | Coupled:
        """The rows' Hessian in their scores, once `next q` has become `give * slope . d score`."""
        return Separate(self.curvature + give * self.slope**2)

    def along(self, factors: Floats) -> Floats:
        """`slope * factors`."""
        return self.slope * factors

    def rise(self, shift: Floats) -> Floats:
        """`slope . d score`."""
        return self.slope * shift

    def tangents(self, shift: Floats) -> Floats:
        """The pieces' linear models after a shift of the scores."""
        return self.pieces.values + self.pieces.slopes * shift

    def bend(self, shift: Floats) -> Floats:
        """`d score . piece'' d score`, for each piece."""
        return self.bends * shift**2

    def follow(self, shift: Floats, rise: Floats, lift: Floats) -> None:
        """Fill in the moves that follow from `shift` in the scores and `lift` in the levels."""
        np.subtract(lift, rise, out=self.pairs.move[0])


class Kinked(Epigraph):
    """One score per row, and any number of pieces."""

    def eliminate(self) -> None:
        ratio, (_, slopes, curvatures) = self.pairs.ratio, self.pieces
        self.stiffness = total(ratio)
        self.slope = total(ratio * slopes) / self.stiffness
        self.deviations = slopes - self.slope
        self.curvature = total(ratio * self.deviations**2)
        if curvatures is not None:
            self.curvature += total(self.pairs.multiplier * curvatures)

    def pulls(self) -> tuple[Floats, Floats]:
        return total(self.pairs.pull), total(self.pairs.pull * self.deviations)

    def follow(self, shift: Floats, rise: Floats, lift: Floats) -> None:
        np.subtract(lift, self.pieces.slopes * shift, out=self.pairs.move)


class Multiclass(Epigraph):
    """A score per class, and one smooth piece."""

    def eliminate(self) -> None:
        self.slope, self.stiffness = self.pieces.slopes, self.pairs.ratio[0]

    def hessian(self, give: Floats) -> Coupled:
        return Coupled(self.pairs.multiplier[0], self.bends, give, self.slope)

    def along(self, factors: Floats) -> Floats:
        return self.slope * factors[..., None]

    def rise(self, shift: Floats) -> Floats:
        return np.einsum("ik,ik->i", self.slope, shift)

    def tangents(self, shift: Floats) -> Floats:
        return self.pieces.values + self.rise(shift)

    def bend(self, shift: Floats) -> Floats:
        weighted = self.bends * shift
        return np.maximum(np.einsum("ik,ik->i", weighted, shift) - weighted.sum(axis=1) ** 2, 0)[None]
