"""The search along a Newton step. The scores change linearly there, so it needs no product with X."""

from typing import NamedTuple

import numpy as np

from ...data.tables.arrays import Floats
from .objective import Place, SmoothObjective

TRIALS = 12  # in one search
FLAT_ENOUGH = 0.2  # of the first slope, at which it stops
FURTHEST = 4.0  # times Newton's step, where no wall is in the way
ROUNDING = 1e-12  # of the objective, by which it may seem to rise
# The least share of a bracket that a trial cuts off. A step that overshoots at once is often far too long.
LEAST_CUT, LEAST_LATER_CUT = 0.1, 0.3


class Direction(NamedTuple):
    """A step within the orthant's walls, the change of the scores along it, and the objective's first slope."""

    step: Floats
    shift: Floats
    slope: float


class Probe(NamedTuple):
    """The objective's slope and change at some length of the step."""

    length: float
    slope: float
    change: float = 0.0


class Line:
    """The objective along a direction from the `origin`, where its orthant must be."""

    def __init__(self, objective: SmoothObjective, origin: Place, direction: Direction) -> None:
        self.objective = objective
        self.origin = origin
        self.direction = direction
        self.penalty_along = objective.orthant.along(direction.step)
        self.kinked_rise = objective.orthant.kinked_rise(direction.step)

    def search(self, value: float) -> tuple[float, Place]:
        """The length at which little is left of the slope, by secants, and the place there."""
        longest = 1.0 if self.objective.orthant.walled else FURTHEST
        low = Probe(0.0, self.direction.slope)
        high: Probe | None = None
        length = 1.0
        for _ in range(TRIALS):
            place = self._place(length)
            probe = self._probe(length, place)
            is_flat = abs(probe.slope) <= -FLAT_ENOUGH * self.direction.slope
            if (is_flat and probe.change <= ROUNDING * abs(value)) or (probe.slope < 0 and length >= longest):
                return length, place
            del place  # its arrays are as large as those of the next trial
            if probe.slope < 0:
                low = probe
            else:
                high = probe
            length = _between(low, high) if high else min(self._beyond(low), longest)
        return low.length, self._place(low.length)

    def _place(self, length: float) -> Place:
        step, shift, _ = self.direction
        theta = self.objective.orthant.clip(self.origin.theta + length * step)
        return self.objective.at(theta, self.origin.rows.scores + (shift if length == 1 else length * shift))

    def _probe(self, length: float, place: Place) -> Probe:
        move = self.direction.step[: self.objective.program.width].ravel()
        change, slope = self.penalty_along(length)
        slope += _inner(place.rows.duals, self.direction.shift) + place.rows.price * self.kinked_rise
        slope += sum(float(term.gradient @ move) for term in self.objective.terms_at(place))
        return Probe(length, slope, change + (place.value - self.origin.value))

    def _beyond(self, low: Probe) -> float:
        """Where the secant from the origin reaches zero, if that is not too far."""
        first = self.direction.slope
        return low.length * first / min(first - low.slope, first / FURTHEST)


def _between(low: Probe, high: Probe) -> float:
    """Where the secant reaches zero, kept away from both ends."""
    part = low.slope / (low.slope - high.slope) if np.isfinite(high.slope) else 0
    least = LEAST_LATER_CUT if low.length else LEAST_CUT
    return low.length + (high.length - low.length) * min(max(part, least), 1 - LEAST_CUT)


def _inner(some: Floats, others: Floats) -> float:
    """Unlike `vdot`, it copies no array whose classes lie apart."""
    return float(some @ others if some.ndim == 1 else np.einsum("ik,ik->", some, others))
