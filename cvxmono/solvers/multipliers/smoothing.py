"""The rows' part of the objective, made smooth by keeping its multipliers near their last values.

    smooth loss_i = max over the simplex of  m . pieces_i - |m - last m_i|^2 / (2 step)
    smooth risk   = max over the ball of     q . smooth losses - sum (q - last q)^2 / (2 step p)

The gradient in the scores is the plain one under the maximisers, which are the next multipliers.
"""

from typing import NamedTuple

import numpy as np

from ...data.tables.arrays import Floats, scale_rows
from ...program.losses.base import Pieces, highest
from ..adversaries import Adversary, Response
from ..reduce.starts import Start
from ..scaling import Scaled
from ..task import has_kinks

# For the kinks, the floor and the ceiling. A smooth loss has little slope at the floor, so a long step does no harm.
FIRST_STEPS = {False: (1.0, 20.0, 1.5), True: (1.2, 2.0, 1.5)}
GROWTH = 1.7, 2.5, 2.5
SLOW = 0.35  # of its last size: a part of the gap that stays above this needs a longer step
EASY, HARD = 1, 4  # Newton steps in a round, up to which steps may grow, and past which they shrink
SOLVED = 0.5  # of the cost of the multipliers' move, which the inner problem may miss its optimum by


class Smoothed(NamedTuple):
    """The rows at some scores.

    Attributes:
        losses: The true losses.
        mixed: Their lower bounds under `mixture`, the multipliers of the pieces.
    """

    scores: Floats
    losses: Floats
    mixed: Floats
    slopes: Floats
    curvatures: Floats
    mixture: Floats | None
    response: Response

    @property
    def duals(self) -> Floats:
        return scale_rows(self.slopes, self.response.weights)


class Smoothing:
    """The last multipliers, and how far the next may go from them.

    Long steps need few rounds, but leave Newton's method a nearly kinked function. So a step grows only while its
    own part of the gap is slow to fall and the rounds are easy.

    Attributes:
        mixture: Each row's multipliers of its pieces. None for a loss with no kink.
        memory: What the adversary keeps of its last response.
        tries: The Newton steps of this round. The first round has two to spare.
        steps: For the kinks, the floor and the ceiling, with `level` as the unit of loss.
    """

    def __init__(self, program: Scaled, adversary: Adversary, scores: Floats, start: Start | None) -> None:
        self.program, self.adversary, self.memory = (
            program,
            adversary,
            adversary.recall(start.weights if start else None),
        )
        pieces = program.loss.pieces(scores, program.y)
        self.kinked, self.level = has_kinks(pieces), float(program.shares @ np.abs(pieces.values.max(axis=0))) or 1.0
        self.mixture = np.full(pieces.values.shape, 1 / len(pieces.values)) if self.kinked else None
        self.steps, self.last_gaps, self.tries = np.array(FIRST_STEPS[self.kinked]), np.zeros(3), -2
        if start and self.mixture is not None:  # rows further from a kink than the start's error are on the right piece
            self.mixture = _mix(pieces, self.mixture, 2 / start.distance)[0]

    def at(self, scores: Floats) -> Smoothed:
        pieces, steps = self.program.loss.pieces(scores, self.program.y), self.steps / self.level
        if self.mixture is None:
            losses, slopes, curvatures = highest(pieces._replace(values=pieces.values[:1]), scores)
            smooth, mixed, mixture = losses, losses, None
        else:
            mixture, slopes, curvatures = _mix(pieces, self.mixture, steps[0])
            losses, mixed = pieces.values.max(axis=0), _total(mixture, pieces.values)
            change = mixture - self.mixture
            smooth = mixed - _total(change, change) / (2 * steps[0])
        response = self.adversary.respond(smooth, self.memory, steps[1:])
        assert curvatures is not None
        return Smoothed(scores, losses, mixed, slopes, curvatures, mixture, response)

    def gaps(self, rows: Smoothed) -> Floats:
        """The parts of the duality gap that come from the kinks, the floor and the ceiling."""
        kinks = 0.0
        if self.kinked:  # a row counts even with no weight, which it may owe to a wrong mixture
            kinks = float(np.maximum(rows.response.weights, self.program.shares) @ (rows.losses - rows.mixed))
            kinks += self.adversary.raised * (rows.losses.max() - rows.mixed.max())
        return np.maximum([kinks, *self.adversary.shortfalls(rows.mixed, rows.response)], 0)

    def renew(self, rows: Smoothed, left: float, goal: float, level: float) -> bool:
        """Adopt the rows' multipliers, if their move is worth more than what is `left` for Newton's method to gain."""
        self.tries += 1
        if not left < SOLVED * (rows.response.weights @ rows.mixed - rows.response.value) + 1e-6 * goal:
            return False
        gaps = self.gaps(rows)
        if gaps.sum() < goal / 3:
            return False
        slow = (gaps > SLOW * self.last_gaps) & (gaps > max(goal, gaps.sum()) / 5)
        if self.tries <= EASY:
            self.steps *= np.where(slow, GROWTH, 1)
        elif self.tries > HARD:
            self.steps *= 0.6
        self.mixture, self.memory = rows.mixture, rows.response.memory
        self.last_gaps, self.tries, self.level = gaps, 0, level or self.level
        return True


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
