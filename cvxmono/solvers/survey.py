"""What every row is doing at one point: its loss, its weight, and how far it is from changing its ways."""

from functools import cached_property

import numpy as np

from ..arrays import Floats, scale_rows
from ..balls.forms import Band, drop_smallest
from ..losses.base import highest
from ..matrix import lengths
from .curvature import Coupled, Separate
from .scaling import Candidate, Scaled


class Survey:
    """The rows at theta.

    Attributes:
        slopes: The slope of each row's highest piece.
        kept: The adversary's weights, apart from the mass that it puts on the largest loss.
        value: The objective.
    """

    def __init__(self, program: Scaled, band: Band, theta: Floats, scores: Floats) -> None:
        self.program, self.theta, self.scores = program, theta, scores
        pieces = program.loss.pieces(scores, program.y)
        self.losses, self.slopes, self.curvatures = highest(pieces, scores)
        self.kinks: Floats | float = np.inf
        if len(pieces.values) > 1:
            for values, slopes in zip(pieces.values, pieces.slopes, strict=True):
                self.kinks = np.fmin(self.kinks, (self.losses - values) / np.abs(self.slopes - slopes))

        self.kept, self.floor = band.mass * program.shares, -np.inf
        if band.dropped:
            # Among equal losses, drop the rows that are least likely to change.
            self.kept, floor = drop_smallest(self.losses - 1e-16 * np.minimum(self.kinks, 100), self.kept, band.dropped)
            self.floor = floor if floor > self.losses.min() else -np.inf
        self.risk = float(self.kept @ self.losses + band.raised * self.losses.max())
        self.value = self.risk + program.penalty.value(program.penalty.pull_in(theta[: program.width]))

    @cached_property
    def distances(self) -> Floats:
        """How far each score must move to meet a kink of the loss, or to cross the floor."""
        return np.fmin(self.kinks, np.abs(self.losses - self.floor) / lengths(self.slopes))

    def row_gap(self, candidate: Candidate) -> float:
        """The part of the duality gap that comes from rows whose weights or slopes do not fit their scores."""
        loss, y, weights = self.program.loss, self.program.y, candidate.weights
        slopes = loss.clip(candidate.slopes, y)
        return self.risk - float(
            np.vdot(scale_rows(slopes, weights), self.scores) - weights @ loss.conjugate(slopes, y)
        )

    def hessian(self, weights: Floats) -> Separate | Coupled | None:
        """The weighted curvature of the highest pieces."""
        if self.curvatures is None:
            return None
        if self.scores.ndim == 2:
            return Coupled(weights, self.curvatures, np.zeros(len(weights)), self.slopes)
        return Separate(weights * self.curvatures)

    def blurred_hessian(self, rows: slice, windows: Floats) -> Separate | Coupled:
        """The mean curvature of some rows within a window of their scores, kinks and floor included."""
        shares = self.program.shares[rows] / self.program.shares[rows].sum()
        if self.scores.ndim == 2:
            assert self.curvatures is not None
            return Coupled(shares, self.curvatures[rows], np.zeros(len(shares)), self.slopes[rows])
        ends = []
        for scores in self.scores[rows] - windows, self.scores[rows] + windows:
            losses, slopes, _ = highest(self.program.loss.pieces(scores, self.program.y[rows]), scores)
            ends.append(slopes * (losses > self.floor))
        return Separate(shares * np.maximum(ends[1] - ends[0], 0) / (2 * windows))
