"""The adversary of a ball over groups: that of the ball itself, facing the groups' mean losses."""

from dataclasses import dataclass

from ...data.tables.arrays import Floats
from ...program.balls.grouped import Grouped
from ..interior.groups import GroupBlock
from .base import Adversary


@dataclass(frozen=True, eq=False)
class PooledAdversary(Adversary):
    by_rows = False
    ball: Grouped
    inner: Adversary

    @property
    def bold(self) -> bool:  # type: ignore[override]
        return self.inner.bold

    def block(self) -> GroupBlock:
        return GroupBlock(self.inner.block(), self.ball.groups, self.shares)

    def pull_in(self, weights: Floats) -> Floats:
        return self.ball.spread(self.inner.pull_in(self.ball.groups.totals(weights)), self.shares)
