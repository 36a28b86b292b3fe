"""The adversary of a Wasserstein ball, which moves the rows or changes their labels, and leaves their weights."""

import numpy as np

from ...data.arrays import Floats
from ..interior.transport import FlipBlock, RootBlock, TransportBlock
from .base import Adversary


class TransportAdversary(Adversary):
    bold = True
    by_rows = False

    def block(self) -> TransportBlock:
        kind = RootBlock if self.form.loss.quadratic else FlipBlock if self.form.flips else TransportBlock
        return kind(self.form, self.shares)

    def pull_in(self, weights: Floats) -> Floats:
        if len(weights) == len(self.shares):
            return self.shares
        flipped = self.shares * weights[len(self.shares) :] / (weights.reshape(2, -1).sum(axis=0) + 1e-300)
        return np.append(self.shares - flipped, flipped)
