"""The adversary of a ball over groups: that of the ball itself, facing the groups' mean losses."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats
from ...program.balls.grouped import Grouped
from ..interior.groups import GroupBlock
from .base import Adversary, Response


@dataclass(frozen=True, eq=False)
class PooledAdversary(Adversary):
    by_rows = False
    ball: Grouped
    inner: Adversary

    @property
    def bold(self) -> bool:  # type: ignore[override]
        return self.inner.bold

    @property
    def responds(self) -> bool:  # type: ignore[override]
        return self.inner.responds

    @property
    def spacing(self) -> float:
        return len(self.shares) / len(self.inner.shares)

    def recall(self, weights: Floats | None) -> Any:
        return self.inner.recall(None if weights is None else self.ball.groups.totals(weights))

    def respond(self, losses: Floats, memory: Any, steps: Floats) -> Response:
        codes, found = self.ball.groups.codes, self.inner.respond(self._means(losses), memory, steps)
        sensitivity, couplings = np.zeros(len(found.weights)), np.zeros((len(found.couplings), len(found.weights)))
        sensitivity[found.rows], couplings[:, found.rows] = found.sensitivity, found.couplings
        weights = self._within * found.weights[codes]
        return Response(
            value=found.value,
            weights=weights,
            rows=slice(None),
            sensitivity=sensitivity,
            couplings=couplings,
            memory=found.memory,
            pooling=(codes, self._within),
        )

    def shortfalls(self, losses: Floats, response: Response) -> tuple[float, float]:
        return self.inner.shortfalls(self._means(losses), response)

    def _means(self, losses: Floats) -> Floats:
        return self.ball.groups.totals(self._within * losses)

    @cached_property
    def _within(self) -> Floats:
        """Each row's share of its group."""
        return self.shares / self.inner.shares[self.ball.groups.codes]

    def block(self) -> GroupBlock:
        return GroupBlock(self.inner.block(), self.ball.groups, self.shares)

    def pull_in(self, weights: Floats) -> Floats:
        return self.ball.spread(self.inner.pull_in(self.ball.groups.totals(weights)), self.shares)
