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


class Parts(NamedTuple):
    """A number for each kind of multiplier: the pieces', and the weight that the adversary takes and gives."""

    kinks: float
    floor: float
    ceiling: float


FIRST_STEPS_WITH_KINKS = Parts(kinks=1.2, floor=2.0, ceiling=1.5)
FIRST_STEPS = Parts(
    kinks=1.0, floor=20.0, ceiling=1.5
)  # a smooth loss is flat at the floor, so a long step is harmless
GROWTH = Parts(kinks=1.7, floor=2.5, ceiling=2.5)
SHRINKING = 0.6  # of every step, after a hard round
SLOW = 0.35  # of its last size: a part of the gap that stays above this needs a longer step
MINOR = 0.2  # of the gap or the goal: a part below this needs none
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

    @classmethod
    def exact(cls, values: Floats, slopes: Floats, curvatures: Floats) -> "Losses":
        """Those that need no smoothing."""
        return cls(true=values, mixed=values, smooth=values, slopes=slopes, curvatures=curvatures, mixture=None)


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
        steps: With `level` as the unit of loss.
        kinks: The prices of a lasso that the ball adds to the penalty, per unit of `Smoothed.price`.
    """

    def __init__(self, task: Task, scores: Floats) -> None:
        program, start = task.program, task.start
        pieces = program.loss.pieces(scores, program.y)
        self.program = program
        self.adversary = task.adversary
        self.kinks: Floats | None = None
        self.kinked = has_kinks(pieces)
        self.level = float(program.shares @ np.abs(pieces.values.max(axis=0))) or 1.0
        self.memory = task.adversary.recall(start.weights if start else None)
        self.mixture = np.full(pieces.values.shape, 1 / len(pieces.values)) if self.kinked else None
        if start and self.mixture is not None:  # rows further from a kink than the start's error are on the right piece
            self.mixture = _mix(pieces, self.mixture, 2 / start.distance)[0]
        self.last_gaps = Parts(0.0, 0.0, 0.0)
        # Groups that differ only by chance need steps as long as there are rows to a coefficient. Others need about 1.
        longer = min(task.adversary.spacing, max(len(program.y) / program.size, 1)) ** 0.5
        steps = FIRST_STEPS_WITH_KINKS if self.kinked else FIRST_STEPS
        self.steps = steps._replace(floor=longer * steps.floor, ceiling=longer * steps.ceiling)

    def at(self, scores: Floats, coef: Floats) -> Smoothed:
        losses = self.losses_at(scores)
        steps = np.array([self.steps.floor, self.steps.ceiling]) / self.level
        response = self.adversary.respond(losses.smooth, self.memory, steps)
        return Smoothed(scores, losses, response, float(response.weights @ losses.mixed))

    def gaps(self, rows: Smoothed) -> Parts:
        """What each kind of multiplier adds to the duality gap."""
        losses = rows.losses
        kinks = 0.0
        if self.kinked:  # a row counts even with no weight, which it may owe to a wrong mixture
            kinks = float(np.maximum(rows.response.weights, self.program.shares) @ (losses.true - losses.mixed))
            kinks += self.adversary.raised * (losses.true.max() - losses.mixed.max())
        floor, ceiling = self.adversary.shortfalls(losses.mixed, rows.response)
        return Parts(max(kinks, 0), max(floor, 0), max(ceiling, 0))

    def gap(self, rows: Smoothed) -> float:
        """Their sum."""
        return float(sum(self.gaps(rows)))

    def adopt(self, rows: Smoothed, goal: float, level: float, tries: int) -> None:
        """Take the rows' multipliers, after a round of so many Newton steps."""
        gaps = self.gaps(rows)
        steps = np.array(self.steps)
        if tries <= EASY:
            too_large = np.maximum(SLOW * np.array(self.last_gaps), MINOR * max(goal, sum(gaps)))
            steps *= np.where(np.array(gaps) > too_large, GROWTH, 1)
        elif tries > HARD:
            steps *= SHRINKING
        self.steps = Parts(*steps)
        self.mixture = rows.losses.mixture
        self.memory = rows.response.memory
        self.last_gaps = gaps
        self.level = level or self.level

    def is_at_a_kink(self, rows: Smoothed) -> bool:
        """Whether the rows are at a kink that is not smoothed, from where Newton's method gets no further."""
        return False

    def absorbed(self, rows: Smoothed, orthant: Orthant, value: float) -> float:
        """The gap if the ball, and not the penalty, is to take up the gradient. Only one that moves rows can."""
        return np.inf

    def candidate(self, rows: Smoothed, orthant: Orthant) -> Candidate:
        return Candidate(orthant.theta, rows.response.weights, rows.duals)

    def losses_at(self, scores: Floats) -> Losses:
        y = self.program.y
        if self.mixture is None:
            return Losses.exact(*in_slices(self._first_piece, scores, y))
        losses = Losses(*in_slices(self._mixed, scores, y, self.mixture.T))
        assert losses.mixture is not None
        return losses._replace(mixture=losses.mixture.T)

    def _mixed(self, scores: Floats, y: Floats, last: Floats) -> Losses:
        """Its mixtures are transposed, so that they can be sliced by row."""
        pieces = self.program.loss.pieces(scores, y)
        step = self.steps.kinks / self.level
        mixture, slopes, curvatures = _mix(pieces, last.T, step)
        mixed = _total(mixture, pieces.values)
        change = mixture - last.T
        return Losses(
            true=pieces.values.max(axis=0),
            mixed=mixed,
            smooth=mixed - _total(change, change) / (2 * step),
            slopes=slopes,
            curvatures=curvatures,
            mixture=mixture.T,
        )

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
        spread = np.sign(mixture[0] * mixture[1]) * (slopes[0] - slopes[1]) ** 2 / 2
    else:
        keys = last + step * (values - values.max(axis=0))
        held = np.ones(values.shape)
        for _ in values:  # Michelot's method: each pass drops a piece, or changes nothing
            mixture = np.maximum(keys - (_total(held, keys) - 1) / held.sum(axis=0), 0)
            held = np.sign(mixture)
        spread = _total(held, (slopes - _total(held, slopes) / held.sum(axis=0)) ** 2)
    own = 0 if curvatures is None else _total(mixture, curvatures)
    return mixture, _total(mixture, slopes), own + step * spread


def _total(some: Floats, others: Floats) -> Floats:
    return np.einsum("ki,ki->i", some, others)
