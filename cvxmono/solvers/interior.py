"""Mehrotra's predictor-corrector method."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .point import Direction, Point


class Pace(NamedTuple):
    """How hard to push.

    Attributes:
        fraction: How much of the way to the boundary a step may go.
        doubt: The power of the predictor's step length by which its second-order terms are discounted.
        split: Whether slacks and multipliers take steps of their own lengths.
    """

    fraction: float
    doubt: float
    split: bool


BOLD = Pace(0.99, 0.5, split=True)
CAREFUL = Pace(0.9, 1.0, split=False)


def iterate(point: Point, pace: Pace) -> Iterator[float]:
    """Improve the point for ever, and yield an estimate of its duality gap after each step."""
    pairs, unmet = point.pairs, 1.0  # the part that is left of the first point's miss of the dual equalities
    while True:
        gap = pairs.gap
        point.factorise()

        # Predict: head straight for a gap of zero, and see how far that gets.
        predictor = point.direction(0.0)
        step, dual_step = pairs.longest_steps(1.0, pace.split)
        centring = min(max((pairs.gap_after(step, dual_step) / gap) ** 3, 1e-3), 0.3)

        # Correct: aim at the central path, allowing for the terms that the prediction showed to be missing.
        trust = min(step, dual_step) ** pace.doubt
        point.anticipate(predictor, trust)
        corrector = point.direction(pairs.aim(centring * gap, trust))
        unmet *= 1 - _move(point, corrector, *pairs.longest_steps(pace.fraction, pace.split), gap)
        yield pairs.gap + pairs.infeasibility + unmet * abs(point.weights.dot(point.levels))


def _move(point: Point, direction: Direction, step: float, dual_step: float, gap: float) -> float:
    """Step, halving until the losses follow Newton's model as closely as the gap requires. Return the dual step."""
    program, rows = point.program, point.rows
    for _ in range(40):
        scores = point.scores + step * direction.true_scores
        pieces = program.loss.pieces(scores, program.y)
        if pieces.curvatures is None:
            break
        error = np.vdot(rows.pairs.multiplier, pieces.values - rows.tangents(step * direction.true_scores))
        if error <= step * gap or error <= step * (0.9 * point.curvature(direction) + gap) + 1e-14 * abs(point.value):
            break
        step /= 2
        dual_step = min(dual_step, step)
    point.advance(direction, step, dual_step, scores, pieces)
    return dual_step
