"""A ball over the whole sample space: `sup E_q values`, where q may put mass on points that have not arrived.

A `Ball` reweights rows, and leaves out a point of weight 0. Here each such point gets a share too small to change any
mean, so that a ball like TV can move mass there. Where the space is unknown, one more point has the value 1.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.tables.arrays import Floats, as_floats, as_shares
from ..program.balls.base import WorstCase
from ..storage import Stored

TRACE = 1e-100


@dataclass(frozen=True)
class WholeSpace(Stored, record="whole_space"):
    """A ball that covers the points that have not arrived.

    Attributes:
        ball: The ball around the rows.
        reaches: Whether it can move mass to such a point, as TV can. If not, as for KL, any mass may lie there.
    """

    ball: Any
    reaches: bool

    @property
    def radius(self) -> float:
        return self.ball.radius

    def worst_case(self, values: ArrayLike, weights: ArrayLike | None = None) -> WorstCase:
        """With `weights`, the values are those of the whole space. Without, the last weight is the unseen point's."""
        checked = as_floats(values, "values")
        if weights is None:
            checked, weights = np.append(checked, 1.0), np.append(np.ones(len(checked)), 0.0)
        shares = as_shares(weights, len(checked), "weights")
        worst = self.ball.worst_case(checked, shares + TRACE * self.reaches)
        unseen = np.where(shares > 0, -np.inf, checked)
        if not self.reaches and unseen.max() > worst.value:
            return WorstCase(float(unseen.max()), 1.0 * (np.arange(len(shares)) == unseen.argmax()), 0.0)
        return WorstCase(
            worst.value, np.where(np.abs(worst.weights) > math.sqrt(TRACE), worst.weights, 0), worst.multiplier
        )

    def to_cvxpy(self, losses: Any, shares: Floats) -> tuple[Any, list[Any]]:
        """As for a ball that `reaches`."""
        return self.ball.to_cvxpy(losses, shares + TRACE)

    def pull_in(self, weights: Floats, shares: Floats) -> Floats:
        """As for a ball that `reaches`."""
        return self.ball.pull_in(weights, shares + TRACE)


def reaches(ball: Any) -> bool:
    """Whether the mass that a ball can move to a point stays the same as that point's share vanishes."""
    if getattr(ball, "through_cvxpy", False):  # no solver can work at such shares, but its distance tells the same
        moved = np.array([0.5, 0.5])
        near, far = (ball.distance(moved, np.array([1.0, share])) for share in (math.sqrt(TRACE), TRACE))
        return far <= 1.01 * near < np.inf
    small, smaller = (ball.worst_case([0.0, 1.0], [1.0, share]).value for share in (math.sqrt(TRACE), TRACE))
    return smaller > max(0.99 * small, 1e-6)


def on_rows(ball: Any) -> Any:
    """The ball that reweights the rows, without its cover of the other points."""
    return ball.ball if isinstance(ball, WholeSpace) else ball
