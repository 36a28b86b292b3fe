"""Running sums over the rows, so that a decision takes no longer as the rows grow."""

import numpy as np

from ...data.tables.arrays import Floats


class Sums:
    """Of `loss(h, z_i) - base(z_i)` over the first `rows` rows, for every hypothesis h."""

    def __init__(self, hypotheses: int) -> None:
        self.rows = 0
        self.base_total = 0.0
        self.totals, self.squares = np.zeros(hypotheses), np.zeros(hypotheses)
        self.lowest, self.highest = np.full(hypotheses, np.inf), np.full(hypotheses, -np.inf)

    def add(self, block: Floats, base: Floats | None = None, variances: Floats | None = None) -> None:
        """Take in a column of losses per row. A random base adds its `variances` to the squares."""
        if base is not None:
            block = block - base
            self.base_total += float(base.sum())
            self.squares += np.einsum("hi,hi->h", block, block) + (0 if variances is None else variances.sum())
        self.rows += block.shape[1]
        self.totals += block.sum(axis=1)
        np.minimum(self.lowest, block.min(axis=1), out=self.lowest)
        np.maximum(self.highest, block.max(axis=1), out=self.highest)
