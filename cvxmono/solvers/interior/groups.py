"""A ball over groups inside the interior-point method.

Group g has a level S >= sum pi_i s_i, where pi is a row's share of its group, and the ball holds S as it would a row's
level. The multiplier Q of that condition prices each row's level at pi Q. By `epigraph`, when Q changes,

    ds = slip + slope dz - pi dQ / R        next a = duals + W dz + slope pi dQ

So the condition acts as a piece of slope 1 in `rise = sum pi slope dz`, whose ratio r is in series with the rows':

    next Q = (pull + r sum pi slip + r C Q - r (dS - rise)) / (1 + r C)        C = sum pi^2 / R
"""

import numpy as np

from ...data.tables.arrays import Floats, scale_rows
from ...program.groups import Groups
from ...program.losses.base import Pieces
from ..linear.pooled import Pooled
from ..linear.system import Curvature
from .balls import BallBlock
from .epigraph import Epigraph
from .pairs import Pairs


class GroupBlock(BallBlock):
    """The block of the `inner` ball, one level above the rows."""

    sides, prices = 0, 0.0

    def __init__(self, inner: BallBlock, groups: Groups, shares: Floats) -> None:
        self.inner = inner
        self.groups = groups
        totals = groups.totals(shares)
        self.within, self.idle = shares / totals[groups.codes], inner.idle
        self.leading, self.shapes = ((inner.sides + 1, len(totals)),), inner.shapes

    def begin(
        self, rows: Epigraph, blocks: list[Pairs], losses: Floats, room: float, known: Floats | None
    ) -> tuple[Floats, Floats]:
        self.rows, self.outer = rows, Epigraph(blocks.pop(0), self.inner.prices, self.inner.sides)
        self.own, self.slopes = self.outer.own, np.ones((1, len(self.groups.labels)))
        # Found by trial: the rows need more room than usual, and the groups' pairs must not take most of the gap.
        room *= 3
        means = self.groups.totals(self.within * losses) + room
        known = None if known is None else self.groups.totals(known)
        self.levels, weights = self.inner.begin(self.outer, blocks, means, room / 4, known)
        self.outer.begin((self.levels - means)[None], weights)
        return losses + room, self.within * weights[self.groups.codes]

    def measure(self, levels: Floats, weights: Floats) -> float:
        self.outer.measure(Pieces(self.groups.totals(self.within * levels)[None], self.slopes), self.levels)
        self.rows.prices = self.within * self.own.multiplier[0][self.groups.codes]
        return self.inner.measure(self.levels, self.own.multiplier[0])

    def curvature(self) -> Curvature:
        curvature, self.ratio = self.rows.eliminate(), self.own.ratio[0].copy()
        self.softness = self.ratio * self.groups.totals(self.within**2 / self.rows.stiffness)
        self.own.ratio /= 1 + self.softness
        self.pooled = Pooled(curvature, self.groups, self.rows.along(self.within), self.outer.eliminate().diagonal)
        return self.pooled

    def across(self) -> Floats:
        return self.rows.along(self.within * self.inner.across()[:, self.groups.codes])

    def corner(self) -> Floats:
        return self.inner.corner()

    def forces(self) -> tuple[Floats, Floats]:
        duals = self.rows.pulls()
        weights = self.own.multiplier[0]
        self.pull = self.own.pull[0].copy()
        slips = self.groups.totals(self.within * self.rows.slip)
        self.own.pull[0] = (self.pull + self.ratio * slips + self.softness * weights) / (1 + self.softness)
        ahead, force = self.inner.forces()
        return duals + scale_rows(self.pooled.slopes, (ahead - weights)[self.groups.codes]), force

    def lifts(self, shift: Floats, drift: Floats) -> Floats:
        self.lift = self.inner.lifts(self.pooled.rises(shift), drift)
        ahead = self.own.pull[0] - self.own.ratio[0] * self.own.move[0]
        self.own.move[0] = (self.pull - ahead) / self.ratio
        return self.rows.follow(shift, -self.within * (ahead - self.own.multiplier[0])[self.groups.codes])

    def advance(self, change: Floats, step: float) -> None:
        self.levels = self.levels + step * self.lift
        self.inner.advance(change, step)

    def anticipate(self, trust: float) -> None:
        self.inner.anticipate(trust)

    def misfit(self, value: float) -> float:
        return self.inner.misfit(value)
