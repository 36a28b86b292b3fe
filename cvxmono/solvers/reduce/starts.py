"""Where a solve starts when similar programs have been solved."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...data.matrices.matrix import Design
from ...data.tables.arrays import Floats
from ..scaling import Scaled
from .gram import KeptGram


@dataclass(eq=False)
class Kept:
    """What one solve of a path leaves for the next.

    Attributes:
        gram: That of screening's settled rows.
        narrow: The same for the program without its empty columns.
        newton: The last linear solver of the method of multipliers, with its copy of the columns and its factor.
    """

    gram: KeptGram
    narrow: "Kept | None" = None
    newton: Any = None


class Start(NamedTuple):
    """A guess at theta, and about how far its scores are from the optimum's. A path also knows the rest."""

    theta: Floats
    distance: float = 0.2
    scores: Floats | None = None
    weights: Floats | None = None
    kept: Kept | None = None


class Optimum(NamedTuple):
    position: float
    theta: Floats
    scores: Floats
    weights: Floats


class PathStarts:
    """The last two optima along a path whose radii or penalties come in order."""

    def __init__(self, design: Design) -> None:
        self.kept = Kept(KeptGram(design))
        self.optima: list[Optimum] = []
        self.misses: list[float] = []  # of the last two predictions, per unit of position

    def start(self, position: float, program: Scaled) -> Start | None:
        """Continue the line through the optima, for no more than twice their distance."""
        if not self.optima:
            return None
        before, last = self.optima[0], self.optima[-1]
        if before.position == last.position:
            change = abs(position - last.position) / (last.position or 1)
            return Start(last.theta, min(max(change, 0.05), 0.5), last.scores, last.weights, self.kept)
        ahead = min((position - last.position) / (last.position - before.position), 2)
        step = ahead * (last.theta - before.theta)
        distance = max(self.misses) * abs(position - last.position) if self.misses else float(np.linalg.norm(step))
        theta, scores = continued(program, last.theta, step), last.scores + ahead * (last.scores - before.scores)
        is_on_line = np.array_equal(theta, last.theta + step)
        return Start(theta, min(max(distance, 1e-4), 1), scores if is_on_line else None, last.weights, self.kept)

    def add(self, optimum: Optimum, start: Start | None) -> None:
        """Record the optimum that was found from `start`."""
        if start and len(self.optima) == 2 and optimum.position != self.optima[1].position:
            miss = float(np.linalg.norm(optimum.theta - start.theta)) / abs(optimum.position - self.optima[1].position)
            self.misses = [*self.misses[-1:], miss]
        self.optima = [*self.optima[-1:], optimum]


def continued(program: Scaled, theta: Floats, step: Floats) -> Floats:
    """`theta + step` within the bounds, where what the shrinkage holds at zero stays there, and nothing passes zero."""
    ahead, penalty = theta + step, program.penalty
    coef = ahead[: program.width]
    if shrinkage := penalty.shrinkage:
        coef *= ~shrinkage.priced | (shrinkage.sizes(coef * (coef * theta[: program.width] > 0)) > 0)
    coef[...] = penalty.clip(coef)
    return ahead
