"""Products with a tall design, kept from round to round and corrected through the few rows that changed."""

import numpy as np

from ..arrays import Floats
from ..matrix import Design
from .curvature import Coupled, Separate


class Products:
    """The last scores, gradient and Gram matrix of a design, each beside what it was made from."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._scores: tuple[Floats, Floats] | None = None
        self._gradient: tuple[Floats, Floats] | None = None
        self._gram: tuple[Floats, Floats] | None = None

    def scores(self, theta: Floats) -> Floats:
        """`A theta`, to the last few digits."""
        if self._scores is None or not np.abs(theta - self._scores[0]).max() <= 1e-14 * np.abs(theta).max():
            self._scores = theta, self.design.scores(theta)
        return self._scores[1]

    def gradient(self, duals: Floats) -> Floats:
        """`A' duals`. With a piecewise linear loss, the duals change only where a row has crossed a kink."""
        if self._gradient is not None and duals.ndim == 1:
            old, gradient = self._gradient
            if np.count_nonzero(changed := duals != old) < len(duals) / 16:
                rows = np.flatnonzero(changed)
                self._gradient = duals, gradient + self.design.take(rows).gradient(duals[rows] - old[rows])
                return self._gradient[1]
        self._gradient = duals, self.design.gradient(duals)
        return self._gradient[1]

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
                gram += self.design.take(grown).gram(change[grown]) - self.design.take(shrunk).gram(-change[shrunk])
                old[grown], old[shrunk] = weights[grown], weights[shrunk]
                return Separate(old), gram
        self._gram = weights, self.design.gram(weights)
        return curvature, self._gram[1]
