"""A ball inside the interior-point method, with its own multipliers eliminated.

The ball has a few variables `shared` by all rows, such as a floor and a ceiling. What remains is

    next q = base + stiffness * stretch,  where  stretch = d level - basis' d shared,  for each row
    0      = force - basis (stiffness * stretch) + hessian d shared
"""

import math

import numpy as np

from ..arrays import Floats
from ..balls.forms import Band, Divergence, drop_smallest
from .epigraph import total
from .pairs import Pairs


class BandAdversary:
    """The constraints `floor <= level <= ceiling`, whichever of the two the band has."""

    def __init__(self, band: Band, shares: Floats) -> None:
        sides = [(sign, mass) for sign, mass in ((1.0, band.dropped), (-1.0, band.raised)) if mass]
        self.signs, masses = np.array(sides).reshape(-1, 2).T
        self.column_signs, self.shares, self.prices = self.signs[:, None], shares, band.mass * shares
        self.band, self.credits = band, self.signs * masses
        self.shape = (len(sides), len(shares))
        self.opposite = 1 - np.eye(len(sides))

    def begin(self, pairs: Pairs, losses: Floats, room: float) -> tuple[Floats, Floats]:
        """Start with `room` to spare, and return the first levels and q."""
        # A side with little mass starts far out. The power, found by trial, keeps it from blocking the early steps.
        band, prices, levels, shared, multipliers = self.band, self.prices, losses + room, [], []
        if band.dropped:
            floor = drop_smallest(losses, prices, band.dropped)[1]
            floor -= room * (prices.sum() / (2 * band.dropped) - 1)
            levels = np.maximum(levels, floor + room)
            taken = prices * (levels - losses) / (2 * levels - losses - floor)
            shared.append(floor)
            multipliers.append(taken * min(band.dropped / taken.sum(), 1))
        if band.raised:
            reach = room * min(band.raised / self.shares.sum(), 1) ** -0.75
            shared.append(levels.max() + reach)
            given = self.shares * (reach / (shared[-1] - levels)) ** 3
            multipliers.append(given * (band.raised / given.sum()))
        self.pairs, self.shared = pairs, np.array(shared)
        pairs.begin(self.column_signs * (levels - self.shared[:, None]), np.reshape(multipliers, self.shape))
        return levels, prices - self.signs @ pairs.multiplier

    def measure(self, levels: Floats, weights: Floats) -> float:
        """Fill in the room, and return the ball's part of the objective."""
        np.multiply(self.column_signs, levels - self.shared[:, None], out=self.pairs.room)
        return self.prices.dot(levels) - self.credits.dot(self.shared)

    def eliminate(self) -> None:
        ratio = self.pairs.ratio
        self.stiffness = total(ratio)
        self.basis = ratio / self.stiffness
        coupling = self.basis.dot(ratio.T) * self.opposite
        self.hessian = coupling.dot(self.opposite) - coupling

    def pulls(self) -> tuple[Floats, Floats]:
        """`base` and `force`."""
        return self.prices - self.signs.dot(self.pairs.pull), self.signs * total(self.pairs.pull, 1) - self.credits

    def follow(self, lift: Floats, drift: Floats, stretch: Floats) -> None:
        np.multiply(self.column_signs, lift - drift[:, None], out=self.pairs.move)

    def advance(self, change: Floats) -> None:
        self.shared += change

    def anticipate(self, trust: float) -> None:
        """The constraints are linear, so there is no second-order term."""


class DivergenceAdversary:
    """The conditions `level = centre + multiplier * f'(q / p)`, `sum q = 1` and `divergence(q) <= radius`."""

    shape = (1,)

    def __init__(self, form: Divergence, shares: Floats) -> None:
        self.form, self.shares = form, shares
        self.basis, self.hessian = np.ones((2, len(shares))), np.zeros((2, 2))

    def begin(self, pairs: Pairs, losses: Floats, room: float) -> tuple[Floats, Floats]:
        self.pairs, radius, levels = pairs, self.form.radius, losses + room
        self.centre = self.shares @ levels
        spread = math.sqrt(self.shares @ (levels - self.centre) ** 2) + room
        pairs.begin(radius, spread * min(math.sqrt(radius), 1) / radius)
        return levels, self.shares

    def measure(self, levels: Floats, weights: Floats) -> float:
        terms, self.basis[1], bends = self.form.generator(weights / self.shares)
        self.levels, self.weights, self.bends = levels, weights, bends / self.shares
        self.pairs.room[0] = self.form.radius - self.shares @ terms
        return float(weights @ levels)

    def eliminate(self) -> None:
        multiplier = self.pairs.multiplier[0]
        self.stiffness = 1 / (multiplier * self.bends)
        self.hessian[1, 1] = 1 / self.pairs.ratio[0]
        self.miss = self.levels - self.centre - multiplier * self.basis[1]

    def pulls(self) -> tuple[Floats, Floats]:
        pairs = self.pairs
        change = self.stiffness * self.miss
        force = np.array([1 - self.weights.sum(), (pairs.multiplier[0] - pairs.pull[0]) / pairs.ratio[0]])
        return self.weights + change, force - self.basis @ change

    def follow(self, lift: Floats, drift: Floats, stretch: Floats) -> None:
        pairs = self.pairs
        self.change, self.drift = self.stiffness * (self.miss + stretch), drift
        pairs.move[0] = (pairs.pull[0] - pairs.multiplier[0] - drift[1]) / pairs.ratio[0]

    def advance(self, change: Floats) -> None:
        self.centre += change[0]

    def anticipate(self, trust: float) -> None:
        """Allow for the second-order terms of the last direction."""
        turn = self.bends * self.change
        self.pairs.room[0] -= trust * (turn @ self.change) / 2
        self.miss = self.miss - trust * self.drift[1] * turn


def adversary_for(form: Band | Divergence, shares: Floats) -> BandAdversary | DivergenceAdversary:
    return BandAdversary(form, shares) if isinstance(form, Band) else DivergenceAdversary(form, shares)
