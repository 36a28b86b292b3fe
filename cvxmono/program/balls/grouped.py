"""Any ball over the mean losses of groups."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ...data.tables.arrays import Floats
from ..groups import Groups
from .base import Ball, WorstCase


@dataclass(frozen=True, eq=False)
class Pooling:
    """The form of a `Grouped` ball: that of the ball over the groups, whose shares are `totals`."""

    ball: "Grouped"
    inner: Any
    totals: Floats

    def excess(self, shares: Floats) -> float:
        return self.inner.excess(self.totals)


@dataclass(frozen=True, eq=False, repr=False)
class Grouped(Ball):
    """`q_i = Q_g p_i / P_g` for row i of group g, with Q in `ball` around the groups' shares P."""

    ball: Ball
    groups: Groups

    def __repr__(self) -> str:
        return f"{self.ball} over {len(self.groups.labels)} groups"

    def reply(self, values: Floats, shares: Floats) -> WorstCase:
        totals = self.groups.totals(shares)
        worst = self.ball.reply(self.groups.totals(shares * values) / totals, totals)
        return WorstCase(worst.value, self.spread(worst.weights, shares), worst.multiplier)

    def distance(self, weights: Floats, shares: Floats) -> float:
        pooled = self.groups.totals(weights)
        if not np.all(np.abs(self.spread(pooled, shares) - weights) <= 1e-10 * weights + 1e-300):
            return np.inf
        # One row tells its group's weight without the rounding of a long sum.
        ratios = np.empty(len(pooled))
        ratios[self.groups.codes] = weights / shares
        totals = self.groups.totals(shares)
        return self.ball.distance(ratios * totals, totals)

    def given(self, weights: Floats, duals: Floats) -> Ball:
        return replace(self, ball=self.ball.given(self.groups.totals(weights), duals))

    def pull_in(self, weights: Floats, shares: Floats) -> Floats:
        return self.spread(self.ball.pull_in(self.groups.totals(weights), self.groups.totals(shares)), shares)

    def spread(self, pooled: Floats, shares: Floats) -> Floats:
        """From the groups' weights to the rows'."""
        return shares * (pooled / self.groups.totals(shares))[self.groups.codes]

    def form(self, shares: Floats) -> Any:
        inner = self.ball.form(totals := self.groups.totals(shares))
        return None if inner is None else Pooling(self, inner, totals)

    def to_cvxpy(self, losses: Any, shares: Floats) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        totals, codes = self.groups.totals(shares), self.groups.codes
        means = cp.Variable(len(totals), name="means")
        objective, constraints = self.ball.to_cvxpy(means, totals)
        pooling = sparse.csr_array((shares / totals[codes], (codes, np.arange(len(codes)))))
        return objective, [*constraints, pooling @ losses <= means]
