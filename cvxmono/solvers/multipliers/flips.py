"""A Wasserstein ball whose rows can change their class, in the method of multipliers.

A unit of radius earns `L N` on the columns, or `gain / label_cost` on a row. Only a row that is classed rightly gains
from a flip, and the other label has no kink there. So its loss is not smoothed, and is held for those rows alone.
"""

import math
from typing import NamedTuple

import numpy as np

from ...data.tables.arrays import Floats, Indices, in_slices
from ...program.losses.base import highest
from ..adversaries.base import NO_ROWS, Response
from ..adversaries.filling import cut_of, fill
from ..orthant import Orthant
from ..scaling import Candidate
from ..task import Task
from .smoothing import Losses, Parts, Smoothed
from .terms import Smooth
from .transport import Transporting, true_size

FLIPS_STEP = 0.1  # of the first step of a floor, since a flip changes a row's slope by more
LIKELY = 3  # times as many rows as the radius could flip whole: about how many get a part


class Spending(NamedTuple):
    """The `parts` of some `rows` whose label is changed, and the radius that is left for N."""

    rows: Indices
    parts: Floats
    on_norm: float


class Flips(NamedTuple):
    """What a response keeps.

    Attributes:
        turns: How much the other label's slope exceeds the own one's, in the rows of `spending`.
        best: The true worst case.
    """

    spending: Spending
    turns: Floats
    best: float


class Flipping(Transporting):
    """`last` holds the multipliers."""

    def __init__(self, task: Task, scores: Floats) -> None:
        super().__init__(task, scores)
        self.last = Spending(NO_ROWS, np.empty(0), self.ball.radius)
        # About a row for each coefficient ties for the last flips. If that leaves each a small part, so is the step.
        flipped = len(scores) * self.ball.radius / self.ball.label_cost
        self.steps = self.steps._replace(floor=self.steps.floor * FLIPS_STEP * min(flipped / task.program.size, 1))

    def at(self, scores: Floats, coef: Floats) -> Smoothed:
        ball, shares = self.ball, self.program.shares
        own, norm = self.losses_at(scores), self.norm.at(coef)
        others = in_slices(lambda part, y: self.program.loss.value(part, -y), scores, self.program.y)
        best = float(shares @ own.true) + ball.flipped(others - own.true, shares, ball.steepness * true_size(norm))[0]
        others -= own.smooth
        spending = self._spending(others, norm)
        other = self._other_label(scores, spending.rows)
        flips = Flips(spending, other.slopes - own.slopes[spending.rows], best)
        losses = _blended(own, other, spending)

        price = ball.steepness * spending.on_norm
        is_moving = spending.parts < 1
        # In units of N's slope, a row's gain rises by its change of slope over L times the label's cost.
        unit = ball.steepness * ball.label_cost
        of_norm = self._norm_step * ball.steepness**2 if spending.on_norm > 0 else 0.0
        sensitivity = np.append(self._row_step * unit**2 * shares[spending.rows[is_moving]], of_norm)
        response = Response(
            value=float(shares @ losses.smooth) + price * norm.value - self._cost(spending),
            weights=shares,
            rows=spending.rows[is_moving],
            sensitivity=sensitivity,
            couplings=sensitivity[None] / math.sqrt(sensitivity.sum() + 1e-300),
            memory=flips,
            bridged=True,
        )
        bound = float(shares @ losses.mixed) + price * (norm.value + norm.cost)
        return Smoothed(scores, losses, response, bound, price=price, norm=norm, rises=flips.turns[is_moving] / unit)

    def gaps(self, rows: Smoothed) -> Parts:
        gaps = super().gaps(rows)
        return gaps._replace(floor=max(rows.response.memory.best - rows.bound - sum(gaps), 0))

    def adopt(self, rows: Smoothed, goal: float, level: float, tries: int) -> None:
        super().adopt(rows, goal, level, tries)
        self.last = rows.response.memory.spending

    def candidate(self, rows: Smoothed, orthant: Orthant) -> Candidate:
        """It has a second entry for each row, for its flipped part."""
        shares, flips = self.program.shares, rows.response.memory
        flipped, parts, _ = flips.spending
        own_slopes = rows.losses.slopes[flipped] - parts * flips.turns
        weights = np.append(shares, np.zeros(len(shares)))
        duals = np.append(rows.duals, np.zeros(len(shares)))
        for entries, masses, slopes in (
            (flipped, shares[flipped] * (1 - parts), own_slopes),
            (flipped + len(shares), shares[flipped] * parts, own_slopes + flips.turns),
        ):
            weights[entries] = masses
            duals[entries] = masses * slopes
        return Candidate(orthant.theta, weights, duals, shift=self.shift(rows, orthant))

    @property
    def _row_step(self) -> float:
        return self.steps.floor / self.level

    @property
    def _norm_step(self) -> float:
        return self._row_step * self.ball.radius * self.ball.label_cost

    def _spending(self, gains: Floats, norm: Smooth) -> Spending:
        """At the level of gain at which the rows and N use up the radius. The `gains` are overwritten."""
        ball = self.ball
        shares = self.program.shares
        step = self._row_step
        keys = gains
        keys[self.last.rows] += self.last.parts / step
        total = ball.radius / (ball.label_cost * step)
        # N takes part as one more row.
        norm_key = ball.label_cost * (ball.steepness * norm.value + self.last.on_norm / self._norm_step)
        norm_share = self._norm_step / (ball.label_cost**2 * step)

        # Either side alone would set a lower cut, so only the rows above both of those can take part.
        rows = np.flatnonzero(keys > norm_key - total / norm_share)
        if (held := shares[rows].sum()) > total * step:
            expected = LIKELY * total * step / held * len(rows) + len(self.last.rows)
            rows = np.sort(rows[fill(keys[rows], shares[rows], total, 1 / step, expected).rows])
        caps = np.append(np.full(len(rows), 1 / step), 2 * total / norm_share)
        cut = cut_of(np.append(keys[rows], norm_key), np.append(shares[rows], norm_share), total, caps)

        rows = rows[keys[rows] > cut]
        parts = np.minimum(step * (keys[rows] - cut), 1)
        left = max(ball.radius - ball.label_cost * float(shares[rows] @ parts), 0)
        return Spending(rows, parts, on_norm=left if norm_key > cut else 0.0)

    def _cost(self, spending: Spending) -> float:
        """What the move from the last multipliers is charged."""
        changes = np.zeros(len(self.program.y))
        changes[spending.rows] = spending.parts
        changes[self.last.rows] -= self.last.parts
        of_rows = float(self.program.shares @ np.square(changes, out=changes)) / (2 * self._row_step)
        return of_rows + (spending.on_norm - self.last.on_norm) ** 2 / (2 * self._norm_step)

    def _other_label(self, scores: Floats, rows: Indices) -> Losses:
        pieces = self.program.loss.pieces(scores[rows], -self.program.y[rows])
        values, slopes, curvatures = highest(pieces, scores[rows])
        return Losses.exact(values, slopes, np.zeros(len(rows)) if curvatures is None else curvatures)


def _blended(own: Losses, other: Losses, spending: Spending) -> Losses:
    """The losses of rows that have a part of the other label."""

    def blend(ours: Floats, theirs: Floats) -> Floats:
        both = ours.copy()
        both[spending.rows] += spending.parts * (theirs - ours[spending.rows])
        return both

    losses = Losses.exact(
        blend(own.true, other.true), blend(own.slopes, other.slopes), blend(own.curvatures, other.curvatures)
    )
    if own.mixture is None:
        return losses
    return losses._replace(
        mixed=blend(own.mixed, other.true), smooth=blend(own.smooth, other.true), mixture=own.mixture
    )
