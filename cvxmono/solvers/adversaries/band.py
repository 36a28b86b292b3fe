"""The adversary of a `Band`: `q = mass p - (dropped, from the smallest losses) + (raised, on the largest)`."""

import numpy as np

from ...data.arrays import Floats
from ...program.balls.forms import drop_smallest
from ..interior.balls import BandBlock
from .base import Adversary, Weighing


class BandAdversary(Adversary):
    bold = True

    @property
    def raised(self) -> float:
        return self.form.raised

    @property
    def screening_cost(self) -> float:
        return 1.0

    def block(self) -> BandBlock:
        return BandBlock(self.form, self.shares)

    def weigh(self, losses: Floats, keys: Floats) -> Weighing:
        band, kept, floor = self.form, self.form.mass * self.shares, -np.inf
        if band.dropped:
            kept, floor = drop_smallest(keys, kept, band.dropped)
        value = float(kept @ losses + band.raised * losses.max())
        return Weighing(value, band, self.shares, kept, floor if floor > losses.min() else -np.inf)
