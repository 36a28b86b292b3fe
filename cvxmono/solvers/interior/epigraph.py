"""Each row's level, and the constraints that hold it, with their multipliers eliminated.

Each constraint ties the level to an anchor like a spring: to a piece of the loss, or to a variable of the ball. The
multipliers of a row's springs add up to the price of its level, so with a the gradient in its score

    d level = slip + slope * d score + (the ball's anchors, weighted by their part of the stiffness)
    next a  = duals + curvature * d score - slope * (the ball's anchors, weighted by their stiffness)
"""

from typing import Any

import numpy as np

from ...data.arrays import Floats
from ...program.losses.base import Pieces
from ..linear.curvature import Coupled, Separate
from .pairs import Pairs


class Epigraph:
    """One score per row.

    Args:
        pairs: A row per spring. The first `sides` are the ball's, and the rest, `own`, are `piece(score) <= level`.
    """

    def __init__(self, pairs: Pairs, prices: Floats | float, sides: int = 0) -> None:
        self.pairs, self.own, self.prices = pairs, pairs[sides:], prices
        self.total, self.own_total = np.ones(len(pairs.slack)).dot, np.ones(len(self.own.slack)).dot
        self.slopes = np.zeros(pairs.slack.shape)
        self.own_slopes = self.slopes[sides:]

    def begin(self, slack: Floats, weights: Floats) -> None:
        """Share each row's weight among its pieces, so that their products with the slacks are equal."""
        nearness = 1 / slack
        self.own.begin(slack, nearness * (weights / self.own_total(nearness)))

    def measure(self, pieces: Pieces, levels: Floats) -> None:
        """Linearise at new scores."""
        self.pieces = pieces
        self.bends: Any = pieces.curvatures
        np.subtract(levels, pieces.values, out=self.own.room)

    def eliminate(self) -> Separate | Coupled:
        """Work out `stiffness` and `slope`, and return the rows' Hessian in their scores."""
        self.own_slopes[...] = self.pieces.slopes
        curvature = self._give()
        if self.bends is not None:
            curvature += self.own_total(self.own.multiplier * self.bends)
        return Separate(curvature)

    def pulls(self) -> Floats:
        """Work out `slip`, and return `duals`."""
        pull = self.pairs.pull
        self.slip = (self.total(pull) - self.prices) / self.stiffness
        return self.total(pull * self.deviations) + self.priced

    def follow(self, shift: Floats, tug: Floats | float) -> Floats:
        """Fill in the moves that follow from `shift` in the scores and the ball's `tug`, and return the levels' own."""
        lift = self.slip + self.slope * shift + tug / self.stiffness
        np.subtract(lift, self.own_slopes * shift, out=self.own.move)
        return lift

    def along(self, factors: Floats) -> Floats:
        """`slope * factors`."""
        return self.slope * factors

    def tangents(self, shift: Floats) -> Floats:
        """The pieces' linear models after a shift of the scores."""
        return self.pieces.values + self.pieces.slopes * shift

    def bend(self, shift: Floats) -> Floats:
        """`d score . piece'' d score`, for each piece."""
        return self.bends * (shift * shift)

    def _give(self) -> Floats:
        """The curvature that comes from the springs' different slopes."""
        ratio = self.pairs.ratio
        self.stiffness = self.total(ratio)
        self.slope = self.total(ratio * self.slopes) / self.stiffness
        self.deviations, self.priced = self.slopes - self.slope, self.slope * self.prices
        return self.total(ratio * self.deviations * self.deviations)


class Multiclass(Epigraph):
    """A score per class, and one smooth piece. The springs see the rise of that piece as their one score."""

    def eliminate(self) -> Coupled:
        self.own_slopes[...] = 1
        return Coupled(self.own.multiplier[0], self.bends, self._give(), self.pieces.slopes)

    def pulls(self) -> Floats:
        return self.pieces.slopes * super().pulls()[:, None]

    def follow(self, shift: Floats, tug: Floats | float) -> Floats:
        return super().follow(self._rise(shift), tug)

    def along(self, factors: Floats) -> Floats:
        return self.pieces.slopes * super().along(factors)[..., None]

    def tangents(self, shift: Floats) -> Floats:
        return self.pieces.values + self._rise(shift)

    def bend(self, shift: Floats) -> Floats:
        weighted = self.bends * shift
        return np.maximum(np.einsum("ik,ik->i", weighted, shift) - weighted.sum(axis=1) ** 2, 0)[None]

    def _rise(self, shift: Floats) -> Floats:
        return np.einsum("ik,ik->i", self.pieces.slopes, shift)
