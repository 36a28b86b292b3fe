"""Products with a tall design, kept from round to round and corrected through the few rows that changed."""

import numpy as np

from ...data.arrays import Floats
from ...data.matrix import Design
from ..linear.curvature import Coupled, Separate


class Products:
    """The last gradient and Gram matrix of a design, each beside what it was made from."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._gradient: tuple[Floats, Floats, Floats, Floats] | None = None
        self._gram: tuple[Floats, Floats] | None = None

    def gradient(self, duals: Floats, theta: Floats, scores: Floats) -> Floats:
        """`A' duals`, for duals at theta. On a linear or quadratic piece they follow the last ones' tangents."""
        gradient = self._corrected(duals, theta, scores)
        if gradient is None:
            gradient = self.design.gradient(duals)
        self._gradient = duals, theta, scores, gradient
        return gradient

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

    def _corrected(self, duals: Floats, theta: Floats, scores: Floats) -> Floats | None:
        """The last gradient, corrected through the rows that left their tangents. None unless those are few."""
        if self._gradient is None or duals.ndim == 2:
            return None
        old, old_theta, old_scores, gradient = self._gradient
        if self._gram is None:
            changed = duals != old
        else:
            old = old + self._gram[0] * (scores - old_scores)
            gradient = gradient + self._gram[1] @ (theta - old_theta)
            changed = np.abs(duals - old) > 1e-12 * np.abs(duals[::64]).mean()
        if np.count_nonzero(changed) >= len(duals) / 16:
            return None
        rows = np.flatnonzero(changed)
        return gradient + self.design.take(rows).gradient(duals[rows] - old[rows])
