"""Mehrotra's predictor-corrector method."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...program.losses.base import Pieces
from .pairs import AllPairs
from .point import Direction, Point


class Pace(NamedTuple):
    """How hard to push.

    Attributes:
        fraction: How much of the way to the nearest boundary a step goes, if that is about a whole step away.
        overshoot: How much further it goes if the boundary is near. The few pairs that this would take past zero are
            stopped short of it, so that they do not hold back the rest.
        daring: Whether slacks and multipliers take steps of their own lengths, and the predictor is trusted further.
    """

    fraction: float
    overshoot: float
    daring: bool

    def plan(self, pairs: AllPairs) -> tuple[float, float, float]:
        """After a predictor: the part of the gap to aim for, and how far to trust its two second-order terms."""
        reach, dual_reach = self._reach(pairs)
        left, trust = 1 - (min(reach, 1) + min(dual_reach, 1)) / 2, min(reach, dual_reach, 1)
        centring = min(max(left**2.5 / (2 if self.daring else 1), 1e-3), 0.3)
        return (centring, trust**0.5, 1) if self.daring else (centring, trust, trust)

    def steps(self, pairs: AllPairs) -> tuple[float, float, float]:
        """After a corrector: the step, the dual step, and the least part of its size that a pair may keep."""
        reach, dual_reach = self._reach(pairs)
        least = max((1 - min(reach, dual_reach)) / 8, 0.001) if self.overshoot else 0
        return self._step(reach), self._step(dual_reach), least

    def _reach(self, pairs: AllPairs) -> tuple[float, float]:
        reach, dual_reach = pairs.reach()
        return (reach, dual_reach) if self.daring else (min(reach, dual_reach),) * 2

    def _step(self, reach: float) -> float:
        return min(reach * (self.fraction + self.overshoot * max(1 - reach, 0)), 1)


BOLD = Pace(0.999, 1.5, daring=True)
STEADY = Pace(0.99, 0.0, daring=True)
CAREFUL = Pace(0.9, 0.0, daring=False)


def iterate(point: Point, pace: Pace, enough: float) -> Iterator[float]:
    """Improve the point for ever, and yield an estimate of its duality gap after each step.

    No step aims far below the relative gap `enough`. That saves steps, but leaves rows near the floor partly dropped.
    """
    # The dual equalities are missed by a part of the first point's miss, and by weight from pairs that were stopped.
    pairs = point.pairs
    unmet = 1.0
    stray = 0.0
    while True:
        point.factorise()

        # Predict: head straight for a gap of zero, and see how far that gets.
        predictor = point.direction(0.0)
        centring, trust_in_bends, trust_in_pairs = pace.plan(pairs)

        # Correct: aim at the central path, allowing for the terms that the prediction showed to be missing.
        point.anticipate(predictor, trust_in_bends)
        aim, goal = centring * pairs.gap, enough * abs(point.value)
        corrector = point.direction(pairs.corrected(max(aim, min(0.6 * goal, pairs.gap)), trust_in_pairs))
        dual_step, added = _move(point, corrector, *(pace._replace(overshoot=0) if aim < goal else pace).steps(pairs))

        unmet, stray = unmet * (1 - dual_step), stray * (1 - dual_step) + added
        levels = point.levels
        gap = pairs.gap + pairs.infeasibility + point.ball.misfit(point.value)
        gap += unmet * abs(point.weights.dot(levels)) + stray * levels[levels.argmax()]
        yield gap
        enough /= 100 if gap < goal else 1  # the caller wants more after all


def _move(point: Point, direction: Direction, step: float, dual_step: float, least: float) -> tuple[float, float]:
    """Step, halving until the losses follow Newton's model as closely as the gap requires.

    Return the dual step, and what was added to the multipliers to keep them above `least` times their size.
    """
    program = point.program
    rows = point.rows
    gap = point.pairs.gap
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
