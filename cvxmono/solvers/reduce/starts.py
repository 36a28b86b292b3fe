"""Where a solve starts when similar programs have been solved."""

from typing import NamedTuple

import numpy as np

from ...data.matrices.matrix import Design
from ...data.tables.arrays import Floats
from .gram import KeptGram


class Start(NamedTuple):
    """A guess at theta, and about how far its scores are from the optimum's. A path also knows the rest."""

    theta: Floats
    distance: float = 0.2
    scores: Floats | None = None
    weights: Floats | None = None
    kept_gram: KeptGram | None = None


class Optimum(NamedTuple):
    radius: float
    theta: Floats
    scores: Floats
    weights: Floats


class PathStarts:
    """The last two optima along a path whose radii come in order."""

    def __init__(self, design: Design) -> None:
        self.kept_gram = KeptGram(design)
        self.optima: list[Optimum] = []
        self.misses: list[float] = []  # of the last two predictions, per unit of radius

    def start(self, radius: float) -> Start | None:
        """Continue the line through the optima, for no more than twice their distance."""
        if not self.optima:
            return None
        before, last = self.optima[0], self.optima[-1]
        if before.radius == last.radius:
            change = abs(radius - last.radius) / (last.radius or 1)
            return Start(last.theta, min(max(change, 0.05), 0.5), last.scores, last.weights, self.kept_gram)
        ahead = min((radius - last.radius) / (last.radius - before.radius), 2)
        step = ahead * (last.theta - before.theta)
        distance = max(self.misses) * abs(radius - last.radius) if self.misses else float(np.linalg.norm(step))
        scores = last.scores + ahead * (last.scores - before.scores)
        return Start(last.theta + step, min(max(distance, 1e-4), 1), scores, last.weights, self.kept_gram)

    def add(self, optimum: Optimum, start: Start | None) -> None:
        """Record the optimum that was found from `start`."""
        if start and len(self.optima) == 2 and optimum.radius != self.optima[1].radius:
            miss = float(np.linalg.norm(optimum.theta - start.theta)) / abs(optimum.radius - self.optima[1].radius)
            self.misses = [*self.misses[-1:], miss]
        self.optima = [*self.optima[-1:], optimum]
