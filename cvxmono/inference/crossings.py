"""The step to the optimum without a row, where it crosses a few kinks and so meets no smooth curvature.

The objective is taken as a quadratic, plus the kinks that lie nearest. For a row whose pull is u, the step x minimises

    x'Hx / 2 - u . x + sum_j max(low_j t_j, high_j t_j),   where t_j = gap_j + direction_j . x.

Douglas and Rachford's splitting solves this for many rows at once, since they share all but u.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from ..data.matrices.table import as_dense
from ..data.tables.arrays import Floats, Indices, Mask, smallest
from .kinks import Secant
from .point import Point

_KINKS_EACH, _KINKS_MORE = 4, 20  # for each parameter and in all. As many as there are parameters hold the optimum.
# The splitting converges for any of these; they only set how soon.
_ROUNDS, _RELAXATION = 40, 1.7
_SPRING = 14  # typical steps, over which a spring takes up a kink's whole jump
_SETTLED = 1e-2  # of a kink's jump, within which the solver's dual lies at one end of it
_MOST_PASSED = 0.2  # of the further half of the kinks, that a step may be long enough to pass
_WORK = 200_000  # rows times kinks that are followed; the cost then stays below that of a solve on tall data


@dataclass(frozen=True, eq=False)
class Crossings:
    """The nearest kinks, each of which belongs to one of the `rows`.

    Attributes:
        directions: The derivative of each gap in the parameters, and then in the floor if that is the kink.
        low: How far the slope along each direction can fall, as `high` is how far it can rise.
        smoothed: The part of the expansion's Hessian that stands for all the kinks.
        floor_pulls: Every row's pull on the floor, if there is one.
    """

    rows: Indices
    gaps: Floats
    directions: Floats
    low: Floats
    high: Floats
    smoothed: Floats
    floor_pulls: Floats | None = None

    @classmethod
    def of_loss(cls, point: Point, secant: Secant, weights: Floats, smoothed: Floats) -> "Crossings | None":
        """Those of a loss of straight pieces, whose rows have these weights. None for any other loss."""
        near = secant.crosses & (weights > 0)
        if not (secant.is_straight and near.any()):
            return None
        past = secant.step - secant.to_kink()
        rows = _nearest(np.where(near, past, np.inf), point.size)
        jumps, duals = secant.rises[rows], point.weights[rows] * point.certificate.slopes[point.rows.present][rows]
        low = (weights[rows] * secant.below.slopes[rows] - duals) / jumps
        return cls(
            rows=rows,
            gaps=past[rows] * jumps,
            directions=as_dense(point.design.table.take(rows)) * jumps[:, None],
            low=low,
            high=low + weights[rows],
            smoothed=smoothed,
        )

    @classmethod
    def of_floor(cls, point: Point, floor: float, caps: Floats, mean_gradient: Floats, smoothed: Floats) -> "Crossings":
        """Those of a band, which gives a row the weight in `caps` if its loss is above the floor, and else none."""
        gaps, kept = point.losses - floor, np.minimum(point.weights, caps)
        # A steep row reaches the floor from further away.
        squares = point.gradients.squares()
        rows = _nearest(gaps / np.sqrt(squares + squares.mean() / 100), point.size)
        return cls(
            rows=rows,
            gaps=gaps[rows],
            directions=np.column_stack([point.gradients.take(rows) - mean_gradient, np.full(len(rows), -1.0)]),
            low=-kept[rows],
            high=caps[rows] - kept[rows],
            smoothed=smoothed,
            floor_pulls=point.rows.shares * point.stratum_means(kept) - kept,
        )

    @property
    def affordable(self) -> int:
        """How many rows' steps to follow."""
        return _WORK // len(self.rows) + 1

    def followed(self, rows: Indices, steps: Floats, hessian: Floats, allowed: Floats) -> Floats:
        """Better steps for some rows, given those under the smoothed `hessian`.

        Args:
            allowed: Columns that span the changes of the parameters that the program allows.
        """
        # A step that leaves these kinks behind crosses so many that smoothing describes it well.
        moves = steps @ self.directions[:, : len(hessian)].T
        short = np.flatnonzero(self._stay_among(moves))
        if not moves[short].any():
            return steps

        pulls, curvature = steps[short] @ hessian, hessian - self.smoothed
        if self.floor_pulls is not None:
            pulls = np.column_stack([pulls, self.floor_pulls[rows[short]]])
            curvature, allowed = np.pad(curvature, (0, 1)), block_diag(allowed, 1)
        reach = float(np.linalg.norm(moves[short], axis=1).mean()) / len(self.rows) ** 0.5
        found = self._split(rows[short], pulls, curvature, allowed, reach)
        within = self._stay_among(found @ self.directions.T)
        steps = steps.copy()
        steps[short[within]] = found[within, : len(hessian)]
        return steps

    def _stay_among(self, moves: Floats) -> Mask:
        """Which steps, each of which moves the gaps by a line of `moves`, fall short of the further kinks."""
        outer = np.abs(self.gaps) >= np.median(np.abs(self.gaps))
        return np.mean(np.abs(moves[:, outer]) > np.abs(self.gaps[outer]), axis=1) < _MOST_PASSED

    def _split(self, rows: Indices, pulls: Floats, curvature: Floats, allowed: Floats, reach: float) -> Floats:
        """Alternate between the quadratic and the kinks, which are tied together by springs of this `reach`."""
        jumps, directions = self.high - self.low, self.directions
        stiffness = jumps / (_SPRING * reach)
        matrix = allowed.T @ (curvature + directions.T * stiffness @ directions) @ allowed
        inverse = allowed @ np.linalg.pinv(matrix, hermitian=True) @ allowed.T
        free, response = pulls @ inverse, stiffness[:, None] * directions @ inverse

        # The solver's duals are only as good as its tolerance. Made to agree with the gaps, they hold a step of 0.
        below, above = self.low > -_SETTLED * jumps, self.high < _SETTLED * jumps
        gaps = np.select([below, above], [np.minimum(self.gaps, 0), np.maximum(self.gaps, 0)], 0)
        low = np.select([below, above], [0, -jumps], self.low)
        others = rows[:, None] != self.rows  # a row's own kink leaves with it
        least, most = others * (low / stiffness), others * ((low + jumps) / stiffness)

        steps, moves = free, free @ directions.T
        for _ in range(_ROUNDS):
            duals = np.minimum(np.maximum(moves + gaps, least), most)
            steps = free + (moves - 2 * duals) @ response
            moves += _RELAXATION * (steps @ directions.T + duals - moves)
        return steps


def _nearest(gaps: Floats, size: int) -> Indices:
    return smallest(np.abs(gaps), min(_KINKS_EACH * size + _KINKS_MORE, int(np.isfinite(gaps).sum())))
