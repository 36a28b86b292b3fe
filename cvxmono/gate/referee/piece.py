"""Consecutive rows of a stream as the referee sees them: each model's losses, with the weights, units and segments."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...data.identity.names import coded
from ...data.identity.units import IDLE, OPENS, Roles, boundary
from ...data.tables.arrays import Floats, Indices, Mask
from ..scoring.answers import Answers
from ..scoring.risks import Risk
from ..scoring.scorer import Scorer

_GOLDEN = (math.sqrt(5) - 1) / 2


class SegmentCodes(NamedTuple):
    """For each row, the place of its segment among the `labels`."""

    codes: Indices
    labels: list[str]

    @classmethod
    def of(cls, names: NDArray[Any] | None) -> "SegmentCodes | None":
        """From a name for each row."""
        return None if names is None else cls(*coded(names))

    def take(self, rows: Any) -> "SegmentCodes":
        """Of some rows."""
        return SegmentCodes(self.codes[rows], self.labels)

    def among(self, labels: Collection[str]) -> Mask:
        """Which rows are in one of these segments."""
        return np.array([label in labels for label in self.labels])[self.codes]


@dataclass(frozen=True, eq=False)
class Units:
    """The rows of a piece that are evidence in one test.

    Attributes:
        weights: Theirs, over the bound on the weights; None if all are 1.
        starts: For groups, where each begins among `rows`. A group's loss is a mean over all its `sizes` rows.
    """

    rows: Indices | slice
    count: int
    weights: Floats | None
    starts: Indices | None = None
    sizes: Indices | None = None

    def losses(self, risk: Risk, outputs: Floats) -> Floats:
        """A loss in [0, 1] for each unit."""
        return self._by_unit(risk.units(outputs[self.rows], self.weights))

    @cached_property
    def mass(self) -> float:
        """The sum of the units' losses, if every row's were 1."""
        if self.weights is None and self.starts is None:
            return self.count
        return float(self._by_unit(np.ones(self.count) if self.weights is None else self.weights).sum())

    def _by_unit(self, losses: Floats) -> Floats:
        if self.starts is None or not self.count:
            return losses
        return np.minimum(np.add.reduceat(losses, self.starts) / self.sizes, 1)


@dataclass(frozen=True, eq=False)
class Piece:
    """The stream's rows from `start` up to `stop`.

    Attributes:
        answers: What the models say about a batch, of which these are the `rows`.
        weights: Like `roles` and `segments`, one for each row of the piece, or None.
        batch_start: Where the batch that they came in starts.
    """

    start: int
    stop: int
    answers: Answers
    rows: Indices | slice
    batch_start: int
    weights: Floats | None = None
    roles: Roles | None = None
    segments: SegmentCodes | None = None

    def __len__(self) -> int:
        return self.stop - self.start

    def part(self, start: int, stop: int) -> Self:
        """Some of these rows, which share the predictions."""
        if (start, stop) == (self.start, self.stop):
            return self
        inside = slice(start - self.start, stop - self.start)
        return replace(
            self,
            start=start,
            stop=stop,
            rows=self._within_batch(inside),
            weights=None if self.weights is None else self.weights[inside],
            roles=None if self.roles is None else self.roles[inside],
            segments=self.segments and self.segments.take(inside),
        )

    def boundary(self, rows: int) -> int:
        """The first row count from this one on that does not cut a unit."""
        return self.start + boundary(self.roles, rows - self.start)

    @property
    def targets(self) -> NDArray[Any]:
        """The targets of these rows."""
        return self.answers.y[self.rows]

    def outputs(self, model: Scorer, risk: Risk) -> Floats:
        """What the risk keeps of each row."""
        return self.answers.outputs(model, risk)[self.rows]

    def plain(self, model: Scorer, risk: Risk, asked: Risk) -> Floats:
        """The same, as the user would compute it."""
        return self.answers.plain(model, risk, asked)[self.rows]

    def errors(self, model: Scorer, risk: Risk, most: int) -> Floats:
        """The signed error and its size on the first row of at most so many units, taken from all over the piece."""
        firsts = np.arange(len(self)) if self.roles is None else np.flatnonzero(self.roles == OPENS)
        return self.answers.errors(model, risk, self._within_batch(firsts[scattered(len(firsts), most)]))

    def units(self, bound: float, chosen: Mask | None = None) -> Units:
        """The evidence among all rows, or the `chosen` ones. A weight above the bound counts as the bound."""
        weights = self.weights
        if weights is not None or bound != 1:
            weights = np.minimum(np.ones(len(self)) if weights is None else weights, bound) / bound
        if self.roles is None and chosen is None:
            return Units(slice(None), len(self), weights)
        active = np.ones(len(self), bool) if self.roles is None else self.roles != IDLE
        rows = np.flatnonzero(active if chosen is None else active & chosen)
        units = Units(rows, len(rows), None if weights is None else weights[rows])
        if self.roles is None or np.count_nonzero(self.roles == OPENS) == np.count_nonzero(active):
            return units
        groups = np.cumsum(self.roles == OPENS)
        starts = np.flatnonzero(np.diff(groups[rows], prepend=-1))
        return replace(units, starts=starts, sizes=np.bincount(groups[active])[groups[rows[starts]]])

    def _within_batch(self, inside: Any) -> Any:
        if not isinstance(self.rows, slice):
            return self.rows[inside]
        if isinstance(inside, slice):
            return slice(self.rows.start + inside.start, self.rows.start + inside.stop)
        return self.rows.start + inside


def scattered(count: int, most: int | None = None) -> Indices:
    """An order of so many rows in which neighbours lie far apart, or its first rows. It does not depend on them."""
    step = round(count * _GOLDEN) or 1
    while math.gcd(step, count) > 1 and count:
        step += 1
    return np.arange(min(count, most or count)) * step % max(count, 1)
