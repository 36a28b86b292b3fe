"""What every row is doing at one point: its loss, its weight, and how far it is from changing its ways."""

import numpy as np

from ...data.arrays import Floats, Indices, scale_rows, smallest
from ...data.matrix import lengths
from ...program.balls.forms import MEAN, Band, Divergence, drop_smallest
from ...program.losses.base import Pieces, highest
from ..linear.curvature import Coupled, Separate
from ..scaling import Candidate, Scaled


class Survey:
    """The rows at theta.

    Attributes:
        slopes: The slope of each row's highest piece.
        band: With `shares`, the ball as a few rows see it. A divergence is the mean under its best reply.
        kept: The adversary's weights, apart from the mass that a band puts on the largest loss.
        give: How fast a divergence's weights grow with their own losses. None for a band.
        value: The objective.
        distances: How far each score must move to cross the floor, or to meet a kink of the loss above it.
    """

    def __init__(self, program: Scaled, form: Band | Divergence, theta: Floats, scores: Floats) -> None:
        self.program, self.theta, self.scores = program, theta, scores
        pieces = program.loss.pieces(scores, program.y)
        self.losses, self.slopes, self.curvatures = highest(pieces, scores)
        self.floor = -np.inf
        self.give: Floats | None = None
        self.risk = self._weigh_band(form, pieces) if isinstance(form, Band) else self._weigh_divergence(form)
        self.value = self.risk + program.penalty.value(program.penalty.pull_in(theta[: program.width]))
        self.distances = self._distances(pieces)

    def contenders(self, stride: float) -> Indices:
        """The rows that may have the largest loss once the average score has moved by `stride`."""
        if self.give is not None:  # there is no ceiling, but a program needs rows, and typical ones do least harm
            return smallest(np.abs(self.losses[:1000] - self.risk), 10)
        moves = min(stride, 0.3) * self.program.design.leverage
        return smallest(-(self.losses + moves * lengths(self.slopes)), 3 * self.program.size // 2 + 10)

    def hessian(self, weights: Floats, give: Floats | None) -> Separate | Coupled | None:
        """The weighted curvature of the highest pieces, and the curvature that comes from the weights' `give`."""
        return self._hessian(slice(None), weights, self.curvatures, give)

    def blurred_hessian(self, rows: slice, windows: Floats) -> Separate | Coupled:
        """The mean curvature of some rows within a window of their scores, kinks and floor included."""
        if self.scores.ndim == 2:
            assert self.curvatures is not None
            curvatures = self.curvatures[rows]
        else:
            ends = []
            for scores in self.scores[rows] - windows, self.scores[rows] + windows:
                losses, slopes, _ = highest(self.program.loss.pieces(scores, self.program.y[rows]), scores)
                ends.append(slopes * (losses > self.floor))
            curvatures = np.maximum(ends[1] - ends[0], 0) / (2 * windows)
        factor = max(self.band.mass, 0.1) / self.program.shares[rows].sum()
        give = None if self.give is None else factor * self.give[rows]
        hessian = self._hessian(rows, factor * self.shares[rows], curvatures, give)
        assert hessian is not None
        return hessian

    def _hessian(
        self, rows: slice, weights: Floats, curvatures: Floats | None, give: Floats | None
    ) -> Separate | Coupled | None:
        slopes = self.slopes[rows]
        if curvatures is None:
            return None if give is None else Separate(give * slopes**2)
        if slopes.ndim == 2:
            return Coupled(weights, curvatures, np.zeros(len(weights)) if give is None else give, slopes)
        return Separate(weights * curvatures if give is None else weights * curvatures + give * slopes**2)

    def _weigh_band(self, band: Band, pieces: Pieces) -> float:
        self.band, self.shares, losses = band, self.program.shares, self.losses
        self.kept = band.mass * self.shares
        if band.dropped:
            # Among equal losses, drop the rows that are furthest from another piece.
            keys = losses + 1e-16 * pieces.values.min(axis=0) if len(pieces.values) > 1 else losses
            self.kept, floor = drop_smallest(keys, self.kept, band.dropped)
            self.floor = floor if floor > losses.min() else -np.inf
        return float(self.kept @ losses + band.raised * losses.max())

    def _weigh_divergence(self, form: Divergence) -> float:
        shares = self.program.shares
        reply = self.program.ball.reply(self.losses, shares)
        self.band, self.shares, self.kept = MEAN, reply.weights, reply.weights
        bends = form.generator(reply.weights / shares)[2]
        self.give = shares * (reply.weights > 0) / (bends * (reply.multiplier or np.inf))
        return reply.value

    def _distances(self, pieces: Pieces) -> Floats:
        levels, slopes, floored = self.losses, self.slopes, self.floor > -np.inf
        distances = np.abs(levels - self.floor) / lengths(slopes) if floored else np.full(len(levels), np.inf)
        if len(pieces.values) > 1:
            if floored:
                levels, slopes = np.maximum(levels, self.floor), slopes * (levels > self.floor)
            for values, others in zip(pieces.values, pieces.slopes, strict=True):
                np.fmin(distances, np.abs((levels - values) / (slopes - others)), out=distances)
        return distances


def row_gap(program: Scaled, candidate: Candidate, scores: Floats) -> float:
    """The part of the duality gap that comes from rows whose weights or slopes do not fit their scores."""
    loss, y, weights = program.loss, program.y, candidate.weights
    risk, slopes = program.ball.reply(loss.value(scores, y), program.shares).value, loss.clip(candidate.slopes, y)
    return risk - float(np.vdot(scale_rows(slopes, weights), scores) - weights @ loss.conjugate(slopes, y))
