"""Mehrotra's predictor-corrector method."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..losses.base import Pieces
from .pairs import AllPairs
from .point import Direction, Point


class Pace(NamedTuple):
    """How hard to push.

    Attributes:
        fraction: How much of the way to the nearest boundary a step goes, if that is about a whole step away.
        overshoot: How much further it goes if the boundary is near. The few pairs that this would take past zero are
            held back, so that they do not hold back the rest.
        daring: Whether slacks and multipliers take steps of their own lengths, and the predictor is trusted further.
    """

    fraction: float
    overshoot: float
    daring: bool

    def reach(self, pairs: AllPairs) -> tuple[float, float]:
        """How far along the last direction the slacks, and the multipliers, stay positive."""
        reach, dual_reach = pairs.reach()
        return (reach, dual_reach) if self.daring else (min(reach, dual_reach),) * 2

    def step(self, reach: float) -> float:
        return min(reach * (self.fraction + self.overshoot * max(1 - reach, 0)), 1)


BOLD = Pace(0.999, 1.5, daring=True)
STEADY = Pace(0.99, 0.0, daring=True)
CAREFUL = Pace(0.9, 0.0, daring=False)


def iterate(point: Point, pace: Pace) -> Iterator[float]:
    """Improve the point for ever, and yield an estimate of its duality gap after each step."""
    # The dual equalities are missed by a part of the first point's miss, and by weight from pairs that were held back.
    pairs, unmet, stray = point.pairs, 1.0, 0.0
    while True:
        point.factorise()

        # Predict: head straight for a gap of zero, and see how far that gets.
        predictor = point.direction(0.0)
        reach, dual_reach = pace.reach(pairs)
        left = 1 - (min(reach, 1) + min(dual_reach, 1)) / 2
        centring = min(max(left**2.5 / (2 if pace.daring else 1), 1e-3), 0.3)

        # Correct: aim at the central path, allowing for the terms that the prediction showed to be missing.
        trust = min(reach, dual_reach, 1)
        point.anticipate(predictor, trust**0.5 if pace.daring else trust)
        corrector = point.direction(pairs.corrected(centring * pairs.gap, 1 if pace.daring else trust))
        reach, dual_reach = pace.reach(pairs)
        least = max((1 - min(reach, dual_reach)) / 8, 0.001) if pace.overshoot else 0
        dual_step, added = _move(point, corrector, pace.step(reach), pace.step(dual_reach), least)

        unmet, stray = unmet * (1 - dual_step), stray * (1 - dual_step) + added
        levels = point.levels
        yield pairs.gap + pairs.infeasibility + unmet * abs(point.weights.dot(levels)) + stray * levels[levels.argmax()]


def _move(point: Point, direction: Direction, step: float, dual_step: float, least: float) -> tuple[float, float]:
    """Step, halving until the losses follow Newton's model as closely as the gap requires.

    Return the dual step, and what was added to the multipliers to keep them above `least` times their size.
    """
    program, rows, gap = point.program, point.rows, point.pairs.gap
    for _ in range(40):
        shift = step * direction.true_scores
        scores, tangents = point.scores + shift, rows.tangents(shift)
        if rows.bends is None:
            pieces = Pieces(tangents, rows.pieces.slopes)
            break
        pieces = program.loss.pieces(scores, program.y)
        error = np.vdot(rows.own.multiplier, pieces.values - tangents)
        if error <= step * gap or error <= step * (0.9 * point.curvature(direction) + gap) + 1e-14 * abs(point.value):
            break
        step /= 2
        dual_step = min(dual_step, step)
    return dual_step, point.advance(direction, step, dual_step, least, scores, pieces)
