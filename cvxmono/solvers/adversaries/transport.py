"""The adversary of a Wasserstein ball, which moves the rows or changes their labels, and leaves their weights."""

import numpy as np

from ...data.tables.arrays import Floats
from ...program.balls.forms import MEAN, Band
from ..interior.transport import FlipBlock, RootBlock, TransportBlock
from .base import Adversary, Weighing


class TransportAdversary(Adversary):
    bold = responds = True
    by_rows = False

    def block(self) -> TransportBlock:
        kind = RootBlock if self.form.loss.quadratic else FlipBlock if self.form.flips else TransportBlock
        return kind(self.form, self.shares)

    @property
    def screening_cost(self) -> float:
        """While classes stay, the worst case is the mean and a term in the coefficients."""
        return np.inf if self.form.flips or self.form.loss.quadratic else 1.0

    def weigh(self, losses: Floats, keys: Floats) -> Weighing:
        return Weighing(float(self.shares @ losses), MEAN, self.shares, self.shares)

    def active_block(self, band: Band, shares: Floats) -> TransportBlock:
        return TransportBlock(self.form, shares)

    def surcharge(self, coef: Floats) -> float:
        return self.form.radius * self.form.steepness * max(self.form.size(coef), self.form.floor)

    def pull_in(self, weights: Floats) -> Floats:
        if len(weights) == len(self.shares):
            return self.shares
        flipped = self.shares * weights[len(self.shares) :] / (weights.reshape(2, -1).sum(axis=0) + 1e-300)
        return np.append(self.shares - flipped, flipped)
