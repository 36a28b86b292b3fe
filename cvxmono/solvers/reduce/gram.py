"""A Gram matrix of a tall design, kept from round to round and corrected through the few rows that changed."""

import numpy as np

from ...data.matrices.matrix import Design
from ...data.tables.arrays import Floats
from ..linear.curvature import Coupled, Separate


class KeptGram:
    """The last Gram matrix of a design, beside the weights that it was made from."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._gram: tuple[Floats, Floats] | None = None

    def gram(self, curvature: Separate | Coupled, slack: float) -> tuple[Separate | Coupled, Floats]:
        """A curvature that is within a relative `slack` of the one given in every row, and its Gram matrix."""
        if isinstance(curvature, Coupled):
            return curvature, curvature.gram(self.design)
        weights = curvature.diagonal
        if self._gram is not None:
            old, gram = self._gram
            change, allowed = weights - old, slack * weights
            grown, shrunk = np.flatnonzero(change > allowed), np.flatnonzero(change < -allowed)
            if len(grown) + len(shrunk) < len(weights) / 2:
                gram += self.design.gram_of(grown, change[grown]) - self.design.gram_of(shrunk, -change[shrunk])
                old[grown], old[shrunk] = weights[grown], weights[shrunk]
                return Separate(old), gram
        self._gram = weights, self.design.gram(weights)
        return curvature, self._gram[1]
