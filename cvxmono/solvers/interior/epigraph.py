"""Each row's level s, and the conditions that hold it, with their multipliers eliminated.

Condition k keeps s above a piece of the loss, of slope g_k and curvature h_k in the score z, or on one side of a shared
variable u_k of the ball, for which g_k = 0. By `pairs`, its next multiplier is m_k = pull_k - r_k (ds - g_k dz - du_k),
and these must add up to the price of s. With R = sum r_k, c the r_k of the ball, and a = sum m_k g_k:

    ds     = slip + slope dz + c . du / R         slope = sum r_k g_k / R,    slip = (sum pull_k - price) / R
    next a = duals + W dz - slope c . du          W = sum r_k (g_k - slope)^2 + sum m_k h_k

`linear.system` puts these into the equations for theta and u.
"""

from typing import Any

import numpy as np

from ...data.tables.arrays import Floats
from ...program.losses.base import Pieces
from ..linear.curvature import Coupled, Separate
from .pairs import Pairs


class Epigraph:
    """One score per row.

    Args:
        pairs: A row per condition. The first `sides` are the ball's, and the rest, `own`, are `piece(score) <= level`.
    """

    def __init__(self, pairs: Pairs, prices: Floats | float, sides: int = 0) -> None:
        self.pairs = pairs
        self.own = pairs[sides:]
        self.prices = prices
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
        """Work out `stiffness`, which is R, and `slope`. Return W."""
        self.own_slopes[...] = self.pieces.slopes
        curvature = self._kink_curvature()
        if self.bends is not None:
            curvature += self.own_total(self.own.multiplier * self.bends)
        return Separate(curvature)

    def pulls(self) -> Floats:
        """Work out `slip`, and return `duals`."""
        pull = self.pairs.pull
        self.slip = (self.total(pull) - self.prices) / self.stiffness
        return self.total(pull * self.deviations) + self.priced

    def follow(self, shift: Floats, shared_force: Floats | float) -> Floats:
        """Fill in the moves that follow from `shift` in the scores and `shared_force = c . du`, and return ds."""
        lift = self.slip + self.slope * shift + shared_force / self.stiffness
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

    def _kink_curvature(self) -> Floats:
        """The curvature that comes from the conditions' different slopes."""
        ratio = self.pairs.ratio
        self.stiffness = self.total(ratio)
        self.slope = self.total(ratio * self.slopes) / self.stiffness
        self.deviations, self.priced = self.slopes - self.slope, self.slope * self.prices
        return self.total(ratio * self.deviations * self.deviations)


class Multiclass(Epigraph):
    """A score per class, and one smooth piece. The conditions see the rise of that piece as their one score."""

    def eliminate(self) -> Coupled:
        self.own_slopes[...] = 1
        return Coupled(self.own.multiplier[0], self.bends, self._kink_curvature(), self.pieces.slopes)

    def pulls(self) -> Floats:
        return self.pieces.slopes * super().pulls()[:, None]

    def follow(self, shift: Floats, shared_force: Floats | float) -> Floats:
        return super().follow(self._rise(shift), shared_force)

    def along(self, factors: Floats) -> Floats:
        return self.pieces.slopes * super().along(factors)[..., None]

    def tangents(self, shift: Floats) -> Floats:
        return self.pieces.values + self._rise(shift)

    def bend(self, shift: Floats) -> Floats:
        weighted = self.bends * shift
        return np.maximum(np.einsum("ik,ik->i", weighted, shift) - weighted.sum(axis=1) ** 2, 0)[None]

    def _rise(self, shift: Floats) -> Floats:
        return np.einsum("ik,ik->i", self.pieces.slopes, shift)
