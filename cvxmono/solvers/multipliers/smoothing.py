"""The rows' part of the objective, made smooth by keeping its multipliers near their last values.

    smooth loss_i = max over the simplex of  m . pieces_i - |m - last m_i|^2 / (2 step)
    smooth risk   = max over the ball of     q . smooth losses - sum (q - last q)^2 / (2 step p)

The gradient in the scores is the plain one under the maximisers, which are the next multipliers.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...data.tables.arrays import Floats, in_slices, scale_rows
from ...program.losses.base import Pieces
from ..adversaries import Response
from ..orthant import Orthant
from ..scaling import Candidate
from ..task import Task, has_kinks
from .terms import Smooth

# For the kinks, the floor and the ceiling. A smooth loss has little slope at the floor, so a long step does no harm.
FIRST_STEPS = {False: (1.0, 20.0, 1.5), True: (1.2, 2.0, 1.5)}
GROWTH = 1.7, 2.5, 2.5
SLOW = 0.35  # of its last size: a part of the gap that stays above this needs a longer step
EASY, HARD = 1, 4  # Newton steps in a round, up to which steps may grow, and past which they shrink


class Losses(NamedTuple):
    """Each row's loss at some scores, with the slope and curvature of the `smooth` one.

    Attributes:
        mixed: Lower bounds on the `true` losses under `mixture`, the multipliers of the pieces.
    """

    true: Floats
    mixed: Floats
    smooth: Floats
    slopes: Floats
    curvatures: Floats
    mixture: Floats | None


@dataclass(frozen=True, eq=False)
class Smoothed:
    """The rows at some scores.

    Attributes:
        bound: The value under these multipliers, without the charge for their move.
        price: The weight of a Wasserstein ball's `norm` of the coefficients.
        rises: The slopes of what the adversary weighs in the response's rows, if that is not their losses.
    """

    scores: Floats
    losses: Losses
    response: Response
    bound: float
    price: float = 0.0
    norm: Smooth | None = None
    rises: Floats | None = None

    @cached_property
    def duals(self) -> Floats:
        return scale_rows(self.losses.slopes, self.response.weights)


class Smoothing:
    """The last multipliers, and how far the next may go from them.

    Long steps need few rounds, but leave Newton's method a nearly kinked function. So a step grows only while its
    own part of the gap is slow to fall and the rounds are easy.

    Attributes:
        mixture: Each row's multipliers of its pieces. None for a loss with no kink.
        memory: What the adversary keeps of its last response.
        steps: For the kinks, the floor and the ceiling, with `level` as the unit of loss.
        kinks: The prices of a lasso that the ball adds to the penalty, per unit of `Smoothed.price`.
    """

    kinks: Floats | None = None

    def __init__(self, task: Task, scores: Floats) -> None:
        program, start = task.program, task.start
        self.program, self.adversary = program, task.adversary
        self.memory = task.adversary.recall(start.weights if start else None)
        pieces = program.loss.pieces(scores, program.y)
        self.kinked, self.level = has_kinks(pieces), float(program.shares @ np.abs(pieces.values.max(axis=0))) or 1.0
        self.mixture = np.full(pieces.values.shape, 1 / len(pieces.values)) if self.kinked else None
        self.steps, self.last_gaps = np.array(FIRST_STEPS[self.kinked]), np.zeros(3)
        # Groups that differ only by chance need steps as long as there are rows to a coefficient. Others need about 1.
        rows_each = min(task.adversary.spacing, max(len(program.y) / program.size, 1))
        self.steps[1:] *= rows_each**0.5
        if start and self.mixture is not None:  # rows further from a kink than the start's error are on the right piece
            self.mixture = _mix(pieces, self.mixture, 2 / start.distance)[0]

    def at(self, scores: Floats, coef: Floats) -> Smoothed:
        losses = self._losses(scores, self.program.y, self.mixture)
        response = self.adversary.respond(losses.smooth, self.memory, self.steps[1:] / self.level)
        return Smoothed(scores, losses, response, float(response.weights @ losses.mixed))

    def gaps(self, rows: Smoothed) -> Floats:
        """The parts of the duality gap that come from the kinks, the floor and the ceiling."""
        kinks, losses = 0.0, rows.losses
        if self.kinked:  # a row counts even with no weight, which it may owe to a wrong mixture
            kinks = float(np.maximum(rows.response.weights, self.program.shares) @ (losses.true - losses.mixed))
            kinks += self.adversary.raised * (losses.true.max() - losses.mixed.max())
        return np.maximum([kinks, *self.adversary.shortfalls(losses.mixed, rows.response)], 0)

    def adopt(self, rows: Smoothed, goal: float, level: float, tries: int) -> None:
        """Take the rows' multipliers, after a round of so many Newton steps."""
        gaps = self.gaps(rows)
        slow = (gaps > SLOW * self.last_gaps) & (gaps > max(goal, gaps.sum()) / 5)
        if tries <= EASY:
            self.steps *= np.where(slow, GROWTH, 1)
        elif tries > HARD:
            self.steps *= 0.6
        self.mixture, self.memory = rows.losses.mixture, rows.response.memory
        self.last_gaps, self.level = gaps, level or self.level

    def absorbed(self, rows: Smoothed, orthant: Orthant, value: float) -> float:
        """The gap if the ball, and not the penalty, is to take up the gradient. Only one that moves rows can."""
        return np.inf

    def candidate(self, rows: Smoothed, orthant: Orthant) -> Candidate:
        return Candidate(orthant.theta, rows.response.weights, rows.duals)

    def _losses(self, scores: Floats, y: Floats, last: Floats | None) -> Losses:
        if last is None:
            values, slopes, curvatures = in_slices(self._first_piece, scores, y)
            return Losses(values, values, values, slopes, curvatures, None)
        pieces, step = self.program.loss.pieces(scores, y), self.steps[0] / self.level
        mixture, slopes, curvatures = _mix(pieces, last, step)
        mixed, change = _total(mixture, pieces.values), mixture - last
        smooth = mixed - _total(change, change) / (2 * step)
        return Losses(pieces.values.max(axis=0), mixed, smooth, slopes, curvatures, mixture)

    def _first_piece(self, scores: Floats, y: Floats) -> tuple[Floats, Floats, Any]:
        values, slopes, curvatures = self.program.loss.pieces(scores, y)
        assert curvatures is not None
        return (values[0], slopes, curvatures) if scores.ndim == 2 else (values[0], slopes[0], curvatures[0])


def _mix(pieces: Pieces, last: Floats, step: float) -> tuple[Floats, Floats, Floats]:
    """Project onto the simplex, and return the mixture with the smooth loss's slope and curvature."""
    values, slopes, curvatures = pieces
    if len(values) == 2:
        mixture = np.empty_like(last)
        np.clip(last[0] + step / 2 * (values[0] - values[1]), 0, 1, out=mixture[0])
        np.subtract(1, mixture[0], out=mixture[1])
        spread = (mixture[0] * mixture[1] > 0) * (slopes[0] - slopes[1]) ** 2 / 2
    else:
        keys, held = last + step * (values - values.max(axis=0)), np.ones(values.shape)
        for _ in values:  # Michelot's method: each pass drops a piece, or changes nothing
            mixture = np.maximum(keys - (_total(held, keys) - 1) / held.sum(axis=0), 0)
            held = np.sign(mixture)
        spread = _total(held, (slopes - _total(held, slopes) / held.sum(axis=0)) ** 2)
    own = 0 if curvatures is None else _total(mixture, curvatures)
    return mixture, _total(mixture, slopes), own + step * spread


def _total(some: Floats, others: Floats) -> Floats:
    return np.einsum("ki,ki->i", some, others)
