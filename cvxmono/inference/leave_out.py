"""One Newton step from the optimum to the optimum without a row, whose own curvature leaves the Hessian with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data.matrices.table import BLOCK, as_dense
from ..data.tables.arrays import Floats, Indices, smallest
from . import limits
from .expansion import Expansion, Pulls
from .gradients import outer
from .point import Point
from .reweighting import Reweighting
from .transport import Moving

_ALONE = 1e-8  # the least share of the curvature, in any direction, that the other rows must hold


class Steps(NamedTuple):
    """Some `rows`, their `block` of the design, and the step without each."""

    rows: slice | Indices
    block: Floats
    steps: Floats


@dataclass(frozen=True, eq=False)
class LeaveOut:
    """The steps are NaN for a row that alone settles some parameter."""

    point: Point
    adversary: Reweighting | Moving

    def influence(self) -> Floats:
        """The caller's parameters, less those without each row."""
        influence, back = np.empty((len(self.point.scores), self.point.size)), -as_dense(self.point.to_caller).T
        for part in self._parts():
            influence[part.rows] = part.steps @ back
        return influence

    def held_out(self) -> Floats:
        """Each row's loss under the fit without it."""
        point = self.point
        scores = np.empty_like(point.scores)
        for part in self._parts():
            scores[part.rows] = point.scores[part.rows] + _times(part.block, part.steps, scores.shape[1:])
        with np.errstate(over="ignore", invalid="ignore"):
            return point.objective.loss.value(scores, point.rows.y)

    def _parts(self) -> Iterator[Steps]:
        """Every row's step under the smoothed Hessian, and then better ones for some rows."""
        for start in range(0, len(self.point.scores), self._at_once):
            rows = slice(start, start + self._at_once)
            block = as_dense(self.point.design.table.take(rows))
            yield Steps(rows, block, self._steps(rows, block))
        yield from filter(None, [self._across_kinks, self._raised])

    @cached_property
    def _expansion(self) -> Expansion:
        return self.adversary.nearby().stratified(self.point)

    @cached_property
    def _root(self) -> Floats:
        return limits.inverse_root(self._expansion, self.point)

    @cached_property
    def _inverse(self) -> Floats:
        return self._root @ self._root.T

    @cached_property
    def _pulls(self) -> Pulls:
        return self._expansion.unshrunk(self._inverse)

    @cached_property
    def _across_kinks(self) -> Steps | None:
        """The rows that pull hardest, which on a small table are all."""
        if (crossings := self._expansion.crossings) is None:
            return None
        pulls = self._pulls.direct.squares()
        rows = np.sort(smallest(-pulls, min(crossings.affordable, len(pulls))))
        pieces = np.array_split(rows, len(rows) // self._at_once + 1)
        block = np.vstack([as_dense(self.point.design.table.take(piece)) for piece in pieces])
        steps = crossings.followed(rows, self._steps(rows, block), self._expansion.hessian, self._root)
        return Steps(rows, block, steps)

    @cached_property
    def _raised(self) -> Steps | None:
        """The rows whose extra weight goes to others when they leave."""
        if (found := self.adversary.ceiling()) is None:
            return None
        ceiling, rest = found
        rows, root = ceiling.units[ceiling.active], limits.inverse_root(rest, self.point)
        extra = ceiling.raised[ceiling.active, None] * ceiling.gradients[ceiling.active]
        steps = ceiling.without(root @ root.T, rest.stratified(self.point).pulls.take(rows) + extra)
        return Steps(rows, as_dense(self.point.design.table.take(rows)), steps)

    @property
    def _at_once(self) -> int:
        """The rows of one block."""
        point, table = self.point, self.point.design.table
        return max(BLOCK // (point.size * point.scores[0].size), 64) if table.is_local else table.few

    def _steps(self, rows: slice | Indices, block: Floats) -> Floats:
        """`(H - x W x')^-1 pull` for each row, by Woodbury's identity."""
        point = self.point
        expansion = self._expansion
        inverse = self._inverse
        pulls = self._pulls
        slopes = point.slopes[rows]
        curvatures = point.curvatures[rows]
        own = expansion.own[rows]
        answers = pulls.terms[rows] @ self._moved_vectors
        if slopes.ndim == 1:
            moves = block @ inverse
            bend = own * curvatures
            reach, duals = np.einsum("ij,ij->i", moves, block), pulls.direct.slopes[rows]
            others = 1 - bend * reach
            others[others < _ALONE] = np.nan
            moves *= ((duals - bend * np.einsum("ij,ij->i", answers, block)) / others)[:, None]
            return np.subtract(moves, answers, out=moves)

        classes = slopes.shape[1]
        steps = outer(block, pulls.direct.slopes[rows]) @ inverse - answers
        moves = (block @ inverse.reshape(block.shape[1], -1)).reshape(len(block), classes, -1, classes)
        reach = np.einsum("ikjl,ij->ikl", moves, block)
        bend = own[:, None, None] * curvatures[:, :, None] * (np.eye(classes) - curvatures[:, None, :])
        others = np.eye(classes) - bend @ reach
        alone = np.linalg.det(others) < _ALONE**classes
        others[alone] = np.eye(classes)
        extra = np.linalg.solve(others, bend @ _times(block, steps, (classes,))[:, :, None])[:, :, 0]
        extra[alone] = np.nan
        return steps + np.einsum("ikjl,ik->ijl", moves, extra).reshape(steps.shape)

    @cached_property
    def _moved_vectors(self) -> Floats:
        return self._expansion.pulls.vectors @ self._inverse


def _times(block: Floats, steps: Floats, classes: tuple[int, ...]) -> Floats:
    """The change in each row's scores under its own step."""
    return np.einsum("ij,ij...->i...", block, steps.reshape(*block.shape, *classes))
