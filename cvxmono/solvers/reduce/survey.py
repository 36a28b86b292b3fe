"""What every row is doing at one point: its loss, its weight, and how far it is from changing its ways."""

import numpy as np

from ...data.matrices.matrix import lengths
from ...data.tables.arrays import Floats, Indices, in_slices, scale_rows, smallest
from ...program.losses.base import highest
from ..adversaries import Adversary
from ..linear.curvature import Coupled, Separate
from ..scaling import Candidate, Scaled


class Survey:
    """The rows at theta.

    Attributes:
        slopes: The slope of each row's highest piece.
        value: The objective.
        distances: How far each score must move to cross the floor, or to meet a kink of the loss above it.
    """

    def __init__(self, program: Scaled, adversary: Adversary, theta: Floats, scores: Floats) -> None:
        self.program = program
        self.theta = theta
        self.scores = scores
        self.losses, self.slopes, self.curvatures, keys = in_slices(self._highest, scores, program.y)
        self.weighing = adversary.weigh(self.losses, self.losses if keys is None else keys)
        coef = program.penalty.pull_in(theta[: program.width])
        self.value = self.weighing.value + adversary.surcharge(coef) + program.penalty.value(coef)
        self.distances = in_slices(self._distances, scores, program.y, self.losses, self.slopes)
        del self._pieces

    def contenders(self, stride: float) -> Indices:
        """The rows that may have the largest loss once the average score has moved by `stride`."""
        if self.weighing.sensitivity is not None:
            # There is no ceiling, but a program needs rows, and typical ones do least harm.
            return smallest(np.abs(self.losses[:1000] - self.weighing.value), 10)
        moves = min(stride, 0.3) * self.program.design.leverage
        return smallest(-(self.losses + moves * lengths(self.slopes)), 3 * self.program.size // 2 + 10)

    def hessian(self, weights: Floats, sensitivity: Floats | None) -> Separate | Coupled | None:
        """The weighted curvature of the highest pieces, and the curvature from the weights' `sensitivity`."""
        return self._hessian(slice(None), weights, self.curvatures, sensitivity)

    def blurred_hessian(self, rows: slice, windows: Floats) -> Separate | Coupled:
        """The mean curvature of some rows within a window of their scores, kinks and floor included."""
        if self.scores.ndim == 2:
            assert self.curvatures is not None
            curvatures = self.curvatures[rows]
        else:
            ends = []
            for scores in self.scores[rows] - windows, self.scores[rows] + windows:
                losses, slopes, _ = highest(self.program.loss.pieces(scores, self.program.y[rows]), scores)
                ends.append(slopes * (losses > self.weighing.floor))
            curvatures = np.maximum(ends[1] - ends[0], 0) / (2 * windows)
        factor = max(self.weighing.band.mass, 0.1) / self.program.shares[rows].sum()
        sensitivity = None if self.weighing.sensitivity is None else factor * self.weighing.sensitivity[rows]
        hessian = self._hessian(rows, factor * self.weighing.shares[rows], curvatures, sensitivity)
        assert hessian is not None
        return hessian

    def _hessian(
        self, rows: slice, weights: Floats, curvatures: Floats | None, sensitivity: Floats | None
    ) -> Separate | Coupled | None:
        slopes = self.slopes[rows]
        if curvatures is None:
            return None if sensitivity is None else Separate(sensitivity * slopes**2)
        if slopes.ndim == 2:
            return Coupled(weights, curvatures, np.zeros(len(weights)) if sensitivity is None else sensitivity, slopes)
        return Separate(weights * curvatures if sensitivity is None else weights * curvatures + sensitivity * slopes**2)

    def _highest(self, scores: Floats, y: Floats) -> tuple[Floats, Floats, Floats | None, Floats | None]:
        self._pieces = pieces = self.program.loss.pieces(scores, y)
        found = highest(pieces, scores)
        # Among equal losses, drop the rows that are furthest from another piece.
        return *found, found[0] + 1e-16 * pieces.values.min(axis=0) if len(pieces.values) > 1 else None

    def _distances(self, scores: Floats, y: Floats, levels: Floats, slopes: Floats) -> Floats:
        floored = self.weighing.floor > -np.inf
        distances = np.abs(levels - self.weighing.floor) / lengths(slopes) if floored else np.full(len(levels), np.inf)
        if len(self._pieces.values) > 1:
            pieces = self._pieces if scores is self.scores else self.program.loss.pieces(scores, y)
            if floored:
                levels, slopes = np.maximum(levels, self.weighing.floor), slopes * (levels > self.weighing.floor)
            for values, others in zip(pieces.values, pieces.slopes, strict=True):
                np.fmin(distances, np.abs((levels - values) / (slopes - others)), out=distances)
        return distances


def row_gap(program: Scaled, candidate: Candidate, scores: Floats) -> float:
    """The part of the duality gap that comes from rows whose weights or slopes do not fit their scores."""
    loss = program.loss
    y = program.y
    weights = candidate.weights
    risk, slopes = program.ball.reply(in_slices(loss.value, scores, y), program.shares).value, candidate.slopes
    slopes = in_slices(loss.clip, slopes, y)
    return risk - float(np.vdot(scale_rows(slopes, weights), scores) - weights @ in_slices(loss.conjugate, slopes, y))
